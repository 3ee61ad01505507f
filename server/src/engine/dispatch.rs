//! The dispatcher: the one way in which a command runs, whether it comes from a socket, a transaction,
//! a script or the log.

use slabline_protocol::Reply;
use slabline_storage::KeyHash;

use super::admission::Verdict;
use super::{Context, Gates, Mode};
use crate::args::Args;
use crate::error::{Error, Outcome};
use crate::table::flags::{
    EDITS_STRING, GROWS, MAY_WRITE, PROTECTED, PUBSUB, SKIP_SLOWLOG, WHILE_SUBSCRIBED, WRITE,
};
use crate::table::{Command, TABLE};

impl Context<'_> {
    /// Checks a request, runs it, and replies. `command` is what the table resolved it to.
    #[inline(always)]
    pub fn dispatch(&mut self, command: Option<&'static Command>, request: &[&[u8]], hashes: &[KeyHash]) {
        self.session.last_command = command;
        match command {
            Some(command) if command.accepts_len(request.len()) && self.is_ordinary(command, request) => {
                match self.make_room(command, request) {
                    Ok(()) => self.run(command, request, hashes),
                    Err(error) => self.reject(Some(command), &error),
                }
            }
            _ => self.dispatch_with_care(command, request, hashes),
        }
    }

    /// Whether neither the client nor the server is in a state that changes how commands are handled.
    #[inline(always)]
    fn is_ordinary(&self, command: &Command, request: &[&[u8]]) -> bool {
        let (mode, gates) = (self.session.mode, self.server.gates);
        let is_open = gates.is_empty() || (gates == Gates::READ_ONLY && !command.is(WRITE));
        (mode.is_empty() & is_open
            || (mode == Mode::RESTRICTED && is_open && self.session.may_run(command, request)))
            && !(command.is(EDITS_STRING | PROTECTED)
                && (command.is(PROTECTED) || self.store.may_have_huge_strings()))
    }

    #[inline(never)]
    fn dispatch_with_care(
        &mut self,
        command: Option<&'static Command>,
        request: &[&[u8]],
        hashes: &[KeyHash],
    ) {
        let original = self.under_original_name(request);
        let (command, request) = original.as_ref().map_or((command, request), |it| (TABLE.resolve(it), it));
        let verdict = self.admit(command, request);
        // Of keys that were evicted to make room.
        self.take_invalidations();
        let (start, was_skipping) = (self.reply.mark(), self.session.mode.contains(Mode::SKIP_REPLY));
        match verdict {
            Ok(Verdict::Run(command)) => {
                self.session.mode.remove(Mode::SKIP_REPLY);
                self.run_observed(command, request, hashes);
                if command.is(PUBSUB) && command.is(WHILE_SUBSCRIBED) {
                    // Confirmations are pushes, which nothing silences.
                    return self.take_deferred_pushes();
                }
            }
            Ok(Verdict::Queue(command)) => {
                self.session.mode.remove(Mode::SKIP_REPLY);
                self.session.transaction.push(command, request, hashes);
                self.reply.raw(b"+QUEUED\r\n");
            }
            Ok(Verdict::Postpone) => return self.postpone(),
            Err(error) => {
                self.session.mode.remove(Mode::SKIP_REPLY);
                self.reject(command, &error);
            }
        }
        if self.session.mode & (Mode::CACHING | Mode::MULTI | Mode::BLOCKED) == Mode::CACHING
            && !command.is_some_and(|command| command.name.starts_with("client|"))
        {
            self.session.mode -= Mode::CACHING;
        }
        let turns_replies_on = || {
            !self.session.mode.contains(Mode::MULTI)
                && command.is_some_and(|command| command.name == "client|reply")
                && matches!(request, [_, _, word] if word.eq_ignore_ascii_case(b"on"))
        };
        if self.session.mode.contains(Mode::NO_REPLIES) || (was_skipping && !turns_replies_on()) {
            super::long_reply::discard_since(self.reply, start, self.store);
        }
        if was_skipping && self.session.mode.contains(Mode::BLOCKED) {
            // The reply to skip is yet to come.
            self.session.mode |= Mode::SKIP_REPLY;
        }
        self.take_deferred_pushes();
    }

    /// Runs a command for a script, with its reply going to `reply`.
    pub fn call(&mut self, command: &'static Command, request: &[&[u8]], reply: &mut Reply) {
        std::mem::swap(self.reply, reply);
        self.run_nested(command, request, &[]);
        self.count_for_hot_keys(self.session.db, Some(command), request);
        super::long_reply::complete(self.reply, self.store);
        std::mem::swap(self.reply, reply);
    }

    /// Runs a command inside the running one.
    #[inline]
    pub fn run_nested(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        let outer = self.command;
        match self.admit_nested(command, request) {
            Ok(()) => self.run_observed(command, request, hashes),
            Err(error) => {
                self.server.stats.commands[command.id].rejected += 1;
                self.fail(&error);
            }
        }
        self.command = outer;
    }

    /// Makes all that `work` changes one transaction: in the log, and for clients that are blocked.
    #[inline]
    pub fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.server.atomic_depth += 1;
        let outcome = work(self);
        self.server.atomic_depth -= 1;
        outcome
    }

    /// Whether the command is part of a transaction or a script.
    #[inline]
    pub fn is_nested(&self) -> bool {
        self.server.atomic_depth > 0
    }

    /// As [`Self::run`], and then shows the command to those who follow commands, not changes.
    #[inline(never)]
    pub(super) fn run_observed(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        if self.server.gates.contains(Gates::MONITORED) {
            self.run_monitored(command, request, hashes);
        } else {
            self.run(command, request, hashes);
        }
        if self.session.mode.contains(Mode::TRACKING) {
            self.remember_reads(command, request);
        }
    }

    #[inline(always)]
    pub(super) fn make_room(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if command.is(GROWS | MAY_WRITE) {
            let room = self.store.make_room(|| request.iter().map(|arg| arg.len()).sum());
            // Evictions are no part of the command.
            if !self.store.journal().is_empty() {
                self.server.follow_changes(self.store, None);
            }
            if command.is(GROWS) {
                room?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn run(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        self.command = command;
        let writes_before = self.store.journal().write_count();
        let args = Args::new(request, hashes, command.first_arg);
        let outcome = if command.is(self.server.limited_flags) {
            self.run_within_limits(command, args)
        } else {
            (command.handler)(self, args)
        };
        if let Err(error) = outcome {
            self.server.stats.commands[command.id].failed += 1;
            self.fail(&error);
        }
        self.server.stats.commands[command.id].calls += 1;
        self.session.commands_run += 1;
        if self.server.has_listeners {
            let wrote = command.is(WRITE) && self.store.journal().write_count() != writes_before;
            self.finish(command, request, wrote);
        }
    }

    /// Lets everybody who listens know what the command did.
    #[inline(never)]
    fn finish(&mut self, command: &'static Command, request: &[&[u8]], wrote: bool) {
        if !std::mem::take(&mut self.has_logged) && wrote && self.is_logging() {
            self.append_effect(request);
        }
        self.server.follow_changes(self.store, Some((command, request, self.session)));
        if self.server.atomic_depth == 0 {
            if self.server.blocking.has_ready_keys() {
                self.engine().serve_blocked();
                self.resume();
            }
            if (self.session.mode - Mode::RESTRICTED).is_empty() {
                self.take_deferred_pushes();
            }
        }
    }

    /// Charges the time since the last call to a command. If that was long, the slow log gets its request.
    #[inline]
    pub fn charge_time(&mut self, command: &'static Command, request: &[&[u8]]) {
        self.charge_time_among(1, [(Some(command), 1)].into_iter(), request);
    }

    /// The same for `count` commands, given as how often each ran in a row. The slow log gets the last.
    #[inline]
    pub(super) fn charge_time_among(
        &mut self,
        count: usize,
        commands: impl Iterator<Item = (Option<&'static Command>, u64)>,
        request: &[&[u8]],
    ) {
        let now = self.server.stopwatch.now();
        let ticks = now.saturating_sub(std::mem::replace(&mut self.last_tick, now));
        let share = ticks / count as u64;
        let (bucket, mut last) = (self.latency_bucket(share), None);
        for (command, calls) in commands {
            last = command.inspect(|command| {
                let stats = &mut self.server.stats.commands[command.id];
                stats.ticks += share * calls;
                if let Some(bucket) = bucket {
                    stats.histogram.add(bucket, calls);
                }
            });
        }
        if ticks >= self.server.latency.threshold_ticks {
            self.record_command_spike(last, ticks);
        }
        if ticks >= self.server.slow_ticks
            && let Some(command) = last
            && !command.is(SKIP_SLOWLOG)
            && command.accepts_len(request.len())
            && !self.session.mode.intersects(Mode::BLOCKED | Mode::POSTPONED | Mode::REPLAYING)
            && (self.session.transaction.is_empty() || command.name == "multi")
        {
            let duration_us = self.server.stopwatch.micros(ticks);
            self.server.slowlog.record(command, request, self.session, self.server.now_us, duration_us);
        }
    }

    /// Replies with an error, and counts it.
    #[cold]
    pub fn fail(&mut self, error: &Error) {
        if self.session.speaks_memcached() {
            return self.fail_in_memcached(error);
        }
        self.server.stats.count_error(error.code());
        self.reply.error(error.text());
        if self.session.mode.contains(Mode::REPLAYING) {
            let error =
                if self.server.config.hides_user_data { error.without_user_data() } else { error.clone() };
            self.session.replay_error.get_or_insert(error);
            self.session.mode |= Mode::CLOSING;
        }
    }

    /// Refuses a command that has not run. That dooms an open transaction.
    #[cold]
    fn reject(&mut self, command: Option<&Command>, error: &Error) {
        if let Some(command) = command {
            self.server.stats.commands[command.id].rejected += 1;
        }
        if command.is_some_and(|command| command.name == "exec") {
            self.end_transaction();
            let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            return self.fail(&Error::quoting("EXECABORT Transaction discarded because of: ", cause, ""));
        }
        self.session.transaction.is_doomed |= self.session.mode.contains(Mode::MULTI);
        self.fail(error);
    }
}
