//! The dispatcher: the one way in which a command runs, wherever it came from.

use slabline_storage::KeyHash;

use super::{Context, Mode, Server, Session};
use crate::args::Args;
use crate::error::{Error, Outcome};
use crate::table::flags::{GROWS, NO_AUTH, SKIP_SLOWLOG, WRITE};
use crate::table::{Command, TABLE};

impl Context<'_> {
    /// Checks a request, runs it, and replies. `command` is what the table resolved it to.
    #[inline(always)]
    pub fn dispatch(&mut self, command: Option<&'static Command>, request: &[&[u8]], hashes: &[KeyHash]) {
        self.session.last_command = command;
        let Some(command) = command else { return self.refuse_unknown(request) };
        match self.admit(command, request) {
            Ok(()) => self.run(command, request, hashes),
            Err(error) => {
                self.server.stats.commands[command.id].rejected += 1;
                self.fail(&error);
            }
        }
    }

    #[inline(always)]
    fn admit(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if !command.accepts_len(request.len()) {
            return Err(Error::arity(command.name));
        }
        if !self.session.mode.is_empty() {
            self.admit_in_mode(command)?;
        }
        if command.is(GROWS) {
            self.store.make_room(|| request.iter().map(|arg| arg.len()).sum())?;
        }
        Ok(())
    }

    #[cold]
    fn admit_in_mode(&mut self, command: &Command) -> Outcome {
        if self.server.demands_password(self.session) && !command.is(NO_AUTH) {
            return Err(Error::NOT_AUTHENTICATED);
        }
        Ok(())
    }

    #[inline(always)]
    fn run(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        self.command = command;
        let writes_before = self.store.journal().write_count();
        let outcome = (command.handler)(self, Args::new(request, hashes, command.first_arg));
        if self.server.effects.is_wanted() {
            let wrote = command.is(WRITE) && self.store.journal().write_count() != writes_before;
            self.finish_effects(wrote.then_some(request));
        }
        if let Err(error) = outcome {
            self.server.stats.commands[command.id].failed += 1;
            self.fail(&error);
        }
        self.server.stats.commands[command.id].calls += 1;
        self.session.commands_run += 1;
    }

    /// Shares the time since the last call among the commands that have run in it. If that was long, the
    /// slow log gets `request`, the last of them.
    #[inline]
    pub(super) fn charge_time(
        &mut self,
        commands: impl ExactSizeIterator<Item = Option<&'static Command>>,
        request: &[&[u8]],
    ) {
        let now = self.server.stopwatch.now();
        let ticks = now.saturating_sub(std::mem::replace(&mut self.last_tick, now));
        let share = ticks / commands.len() as u64;
        let last = commands.inspect(|command| {
            if let Some(command) = command {
                self.server.stats.commands[command.id].ticks += share;
            }
        });
        if let Some(Some(command)) = last.last()
            && ticks >= self.server.slow_ticks
            && !command.is(SKIP_SLOWLOG)
            && command.accepts_len(request.len())
        {
            let duration_us = self.server.stopwatch.micros(ticks);
            self.server.slowlog.record(command, request, self.session, self.server.now_us, duration_us);
        }
    }

    /// Replies with an error, and counts it.
    #[cold]
    pub fn fail(&mut self, error: &Error) {
        self.server.stats.count_error(error.code());
        self.reply.error(error.text());
    }

    #[cold]
    fn refuse_unknown(&mut self, request: &[&[u8]]) {
        // A web page can make a browser send an HTTP request here, with commands in its body.
        if [&b"post"[..], b"host:"].iter().any(|http| request[0].eq_ignore_ascii_case(http)) {
            self.server.stats.http_requests += 1;
            if self.server.stats.http_requests.is_power_of_two() {
                log::warn!("Closing client {}: it sent an HTTP request", self.session.peer.address);
            }
            self.session.mode |= Mode::KILLED;
        } else {
            self.fail(&TABLE.unknown(request));
        }
    }
}

impl Server {
    #[inline]
    pub fn demands_password(&self, session: &Session) -> bool {
        session.needs_password(&self.config)
    }

    /// The most input that may wait for a client.
    #[inline]
    pub fn input_limit_bytes(&self, session: &Session) -> usize {
        if self.demands_password(session) { 1 << 20 } else { self.config.client_query_buffer_limit }
    }

    /// The length at which a client's output is thrown away and the client closed.
    #[inline]
    pub fn output_limit_bytes(&self, session: &Session) -> usize {
        let budget = if session.no_evict { usize::MAX } else { self.clients.budget_bytes() };
        match self.config.output_limits.normal.hard_bytes {
            0 => budget,
            hard_bytes => budget.min(hard_bytes as usize),
        }
    }
}
