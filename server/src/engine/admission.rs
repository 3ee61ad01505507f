//! Whether a command may run now, when the client or the server is in some special state.

use slabline_storage::Key;

use super::{Context, Mode, Server, Session};
use crate::error::{Error, Outcome};
use crate::table::Command;
use crate::table::flags::*;

bitflags::bitflags! {
    /// States of the server that change how every client's commands are handled.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Gates: u32 {
        const LOADING = 1;
        /// A script has run for long, and is letting other clients in.
        const BUSY = 1 << 1;
        /// The disk is failing.
        const WRITES_REFUSED = 1 << 2;
        const WRITES_PAUSED = 1 << 3;
        const ALL_PAUSED = 1 << 4;
        const STOPPING = 1 << 5;
        /// This server is a replica.
        const READ_ONLY = 1 << 6;
        /// Its link is down, and it may not serve what it has.
        const STALE = 1 << 7;
        /// Fewer than `min-replicas-to-write` are healthy.
        const LACKS_REPLICAS = 1 << 8;
        /// A client runs `MONITOR`.
        const MONITORED = 1 << 12;
    }
}

/// The script that is keeping the server busy.
#[derive(Clone, Copy, Debug)]
pub struct Busy {
    pub is_function: bool,
    pub has_written: bool,
}

impl Busy {
    pub fn error(self) -> Error {
        if self.is_function { BUSY_FUNCTION } else { BUSY_SCRIPT }
    }
}

pub(super) enum Verdict {
    Run(&'static Command),
    Queue(&'static Command),
    /// It stays unread until the gate that stopped it opens.
    Postpone,
}

pub const LOADING: Error = Error::fixed("LOADING Redis is loading the dataset in memory");
const READ_ONLY: Error = Error::fixed("READONLY You can't write against a read only replica.");
const STALE: Error =
    Error::fixed("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
const LACKS_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
const BUSY_SCRIPT: Error =
    Error::fixed("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.");
const BUSY_FUNCTION: Error =
    Error::fixed("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.");

impl Context<'_> {
    #[inline]
    pub(super) fn admit(&mut self, command: Option<&'static Command>, request: &[&[u8]]) -> Outcome<Verdict> {
        let Some(command) = command else { return Err(self.unknown(request)) };
        if !command.accepts_len(request.len()) {
            return Err(Error::arity(command.name));
        }
        let mode = self.session.mode;
        let is_queued = mode.contains(Mode::MULTI) && !command.is(NEVER_QUEUED);
        let verdict = if is_queued { Verdict::Queue(command) } else { Verdict::Run(command) };
        if mode.contains(Mode::REPLAYING) {
            return Ok(verdict);
        }
        if command.is(PROTECTED) {
            self.check_exposure(command)?;
        }
        if self.session.needs_password(&self.server.config) && !command.is(NO_AUTH) {
            return Err(Error::NOT_AUTHENTICATED);
        }
        if mode.contains(Mode::MULTI) && command.is(NO_MULTI) {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        self.authorize(command, request)?;
        if mode.contains(Mode::SUBSCRIBED) && !self.reply.is_resp3() && !command.is(WHILE_SUBSCRIBED) {
            let allowed =
                "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            return Err(Error::new(format!("ERR Can't execute '{}': {allowed}", command.name)));
        }
        // EXEC stands for all that it will run.
        let is_exec = mode.contains(Mode::MULTI) && !is_queued && command.name == "exec";
        let flags = command.flags | if is_exec { self.session.transaction.flags } else { 0 };
        if mode.intersects(Mode::MONITORING | Mode::REPLICA)
            && flags & (READ | WRITE | MAY_WRITE | PUBLISHES) != 0
        {
            return Err(Error::fixed("ERR Replica can't interact with the keyspace"));
        }
        if !self.server.gates.is_empty() && !self.passes_gates(command, request, flags)? {
            return Ok(Verdict::Postpone);
        }
        let appended_bytes = || if command.keys[0].flags & INSERT != 0 { request[2].len() } else { 0 };
        if command.is(EDITS_STRING)
            && !is_queued
            && self.store.must_unshare(Key::new(request[1]), appended_bytes())
        {
            self.server.tasks.await_unsharing();
            return Ok(Verdict::Postpone);
        }
        if !self.server.gates.intersects(Gates::BUSY | Gates::WRITES_PAUSED) {
            self.make_room(command, request)?;
            if is_exec && flags & GROWS != 0 {
                self.store.make_room(|| 0)?;
                self.server.follow_changes(self.store, None);
            }
        }
        Ok(verdict)
    }

    fn passes_gates(&mut self, command: &Command, request: &[&[u8]], flags: u32) -> Outcome<bool> {
        let gates = self.server.gates;
        self.server.check_state(flags & WRITE != 0, command.is(WHILE_STALE))?;
        if gates.contains(Gates::LOADING) && !command.is(WHILE_LOADING) {
            return Err(LOADING);
        }
        if let Some(busy) = self.server.busy.filter(|_| !command.is(WHILE_BUSY)) {
            return Err(busy.error());
        }
        if self.session.mode.contains(Mode::REPLICA) {
            return Ok(true);
        }
        let is_paused_write = gates.contains(Gates::WRITES_PAUSED) && self.could_write(command, request);
        Ok(!(is_paused_write || gates.intersects(Gates::ALL_PAUSED | Gates::STOPPING)))
    }

    /// The checks for a command of a script or a transaction, whose outer command has been admitted.
    #[inline]
    pub(super) fn admit_nested(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if !command.accepts_len(request.len()) {
            return Err(Error::arity(command.name));
        }
        self.authorize(command, request)?;
        if !self.server.gates.is_empty() && !self.session.mode.contains(Mode::REPLAYING) {
            self.server.check_state(command.is(WRITE), command.is(WHILE_STALE))?;
        }
        Ok(())
    }

    #[cold]
    fn unknown(&mut self, request: &[&[u8]]) -> Error {
        // A web page can make a browser send an HTTP request here, with commands in its body.
        if [&b"post"[..], b"host:"].iter().any(|http| request[0].eq_ignore_ascii_case(http)) {
            self.server.stats.http_requests += 1;
            if self.server.stats.http_requests.is_power_of_two() {
                log::warn!("Closing client {}: it sent an HTTP request", self.session.peer.address);
            }
            self.session.mode |= Mode::KILLED;
        }
        if self.session.speaks_memcached() {
            return self.refusal_of_memcached_request(request);
        }
        self.server.config.commands.unknown(request)
    }

    pub(super) fn postpone(&mut self) {
        self.session.mode |= Mode::POSTPONED;
        self.server.postponed.push(self.session.key);
    }

    /// Serves other clients for a moment, from inside a script that has run for long. True if it must stop.
    pub fn serve_while_busy(&mut self, busy: Busy) -> bool {
        self.server.busy = Some(busy);
        self.server.gates |= Gates::BUSY;
        self.server.submit_effects();
        self.sockets.serve_while_busy(self.store, self.server);
        self.server.gates -= Gates::BUSY;
        self.server.busy = None;
        self.resume();
        std::mem::take(&mut self.server.kill_script) || self.server.is_stopping()
    }
}

impl Server {
    /// Refuses what the disk, or this server's place in replication, does not allow.
    pub fn check_state(&self, writes: bool, may_be_stale: bool) -> Outcome {
        match self.gates {
            gates if writes && gates.contains(Gates::WRITES_REFUSED) => Err(self.durability.refusal()),
            gates if writes && gates.contains(Gates::LACKS_REPLICAS) => Err(LACKS_REPLICAS),
            gates if writes && gates.contains(Gates::READ_ONLY) => Err(READ_ONLY),
            gates if !may_be_stale && gates.contains(Gates::STALE) => Err(STALE),
            _ => Ok(()),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.gates.contains(Gates::STOPPING)
    }

    pub fn postponed_count(&self) -> usize {
        self.postponed.len()
    }

    /// Opens gates, and lets the clients that were postponed try again, in their order.
    pub fn open_gates(&mut self, gates: Gates) {
        self.gates -= gates;
        for key in std::mem::take(&mut self.postponed) {
            if let Some(client) = self.clients.get_mut(key) {
                client.session.mode -= Mode::POSTPONED;
                self.clients.wake(key);
            }
        }
    }

    /// Whether the client has written something that the log does not hold yet.
    #[inline]
    pub fn holds_output_of(&self, session: &Session) -> bool {
        session.awaited_offset > self.effects.logged_offset
    }

    /// The most input that may wait for a client.
    #[inline]
    pub fn input_limit_bytes(&self, session: &Session) -> usize {
        match session.mode {
            _ if session.needs_password(&self.config) => 1 << 20,
            mode if mode.contains(Mode::PRIMARY) => usize::MAX,
            _ => self.config.client_query_buffer_limit,
        }
    }

    /// The length at which a client's output is thrown away and the client closed.
    #[inline]
    pub fn output_limit_bytes(&self, session: &Session) -> usize {
        let budget = if session.no_evict { usize::MAX } else { self.clients.budget_bytes() };
        match session.output_limit(&self.config).hard_bytes {
            0 => budget,
            hard_bytes => budget.min(hard_bytes as usize),
        }
    }
}
