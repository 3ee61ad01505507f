//! Blocked clients. A command that has to wait is kept, and run again when one of its keys has changed.
//! Clients on the same key are served in the order in which they blocked.

use std::collections::{BTreeSet, VecDeque};

use slabline_protocol::Reply;
use slabline_storage::{Key, Store, Value};

use super::key_clients::KeyClients;
use super::transaction::Transaction;
use super::{Client, ClientKey, Context, Engine, Mode, Server, Session};
use crate::error::Error;

/// What a command waits for.
#[derive(Clone, Copy)]
pub struct Wait {
    /// Zero is for ever.
    pub timeout_ms: i64,
    /// Whether the command is worth running again, given what one of its keys now holds.
    pub is_ready: fn(Option<Value<'_>>) -> bool,
    /// The reply when time is up, and when the command may not block.
    pub give_up: fn(&mut Reply),
}

pub struct Blocked {
    wait: Wait,
    deadline_us: Option<i64>,
    keys: Vec<Box<[u8]>>,
    request: Transaction,
    memory_bytes: usize,
    can_give_up: bool,
}

impl Blocked {
    /// False for a client that waits for the server's own work, which `CLIENT UNBLOCK` cannot cut short.
    pub fn can_give_up(&self) -> bool {
        self.can_give_up
    }
}

#[derive(Default)]
pub struct Blocking {
    waiters: KeyClients,
    deadlines: BTreeSet<(i64, ClientKey)>,
    ready: VecDeque<(usize, Box<[u8]>)>,
    is_serving: bool,
    /// How many clients want to know that a key is gone. Without any, its other waiters need no look.
    removal_waiters: usize,
    client_count: usize,
}

impl Blocking {
    pub fn client_count(&self) -> usize {
        self.client_count
    }

    pub fn timed_client_count(&self) -> usize {
        self.deadlines.len()
    }

    pub fn key_count(&self) -> usize {
        self.waiters.key_count()
    }

    #[inline]
    pub(super) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    #[inline]
    pub(super) fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    pub(super) fn next_deadline_us(&self) -> Option<i64> {
        self.deadlines.first().map(|&(deadline_us, _)| deadline_us)
    }

    #[inline]
    pub(super) fn note_key(&mut self, db: usize, key: &[u8]) {
        let is_repeat = || self.ready.back().is_some_and(|(last_db, last)| (*last_db, &**last) == (db, key));
        if self.waiters.of(db, key).next().is_some() && !is_repeat() {
            self.ready.push_back((db, key.into()));
        }
    }

    pub(super) fn note_db(&mut self, db: usize) {
        self.ready.extend(self.waiters.keys_in(db).map(|key| (db, key.into())));
    }
}

impl Context<'_> {
    /// Makes the client wait on `keys`, to run `request` again when one is ready. In a transaction or
    /// a script, it gives up at once.
    pub fn block(&mut self, keys: &[&[u8]], request: &[&[u8]], wait: Wait) {
        if self.is_nested() || self.session.mode.contains(Mode::REPLAYING) {
            return (wait.give_up)(self.reply);
        }
        self.session.mode |= Mode::BLOCKED;
        if self.session.blocked.is_some() {
            // It was run again in vain, and keeps its place and its deadline.
            return;
        }
        let (client, blocking) = (self.session.key, &mut self.server.blocking);
        let mut keys: Vec<Box<[u8]>> = keys.iter().map(|&key| key.into()).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.iter().for_each(|key| blocking.waiters.add(self.session.db, key, client));
        let timeout_us = wait.timeout_ms.saturating_mul(1000);
        let deadline_us = (timeout_us > 0).then(|| self.server.now_us.saturating_add(timeout_us));
        blocking.deadlines.extend(deadline_us.map(|deadline_us| (deadline_us, client)));
        blocking.client_count += 1;
        blocking.removal_waiters += usize::from((wait.is_ready)(None));
        let mut kept = Transaction::default();
        kept.push(self.command, request, &[]);
        let memory_bytes =
            kept.memory_bytes() + keys.iter().map(|key| KeyClients::entry_bytes(key)).sum::<usize>();
        self.session.interest_bytes += memory_bytes;
        self.session.blocked = Some(Box::new(Blocked {
            wait,
            deadline_us,
            keys,
            request: kept,
            memory_bytes,
            can_give_up: true,
        }));
        self.server.update_listeners(self.store);
    }

    /// Makes the client wait until somebody calls [`Server::unblock`].
    pub fn block_until_told(&mut self) {
        self.block_until_told_or(0);
        self.session.blocked.iter_mut().for_each(|blocked| blocked.can_give_up = false);
    }

    /// The same, or until its time is up.
    pub fn block_until_told_or(&mut self, timeout_ms: i64) {
        self.block(&[], &[], Wait { timeout_ms, is_ready: |_| false, give_up: Reply::null });
    }
}

impl Server {
    pub fn forget_blocked(&mut self, session: &mut Session, store: &mut Store) {
        let Some(blocked) = session.blocked.take() else { return };
        session.mode -= Mode::BLOCKED | Mode::SKIP_REPLY | Mode::CACHING;
        session.interest_bytes -= blocked.memory_bytes;
        session.last_active_ms = self.now_ms();
        blocked.keys.iter().for_each(|key| self.blocking.waiters.remove(session.db, key, session.key));
        blocked.deadline_us.map(|deadline_us| self.blocking.deadlines.remove(&(deadline_us, session.key)));
        self.blocking.client_count -= 1;
        self.forget_waiter(session.key);
        self.blocking.removal_waiters -= usize::from((blocked.wait.is_ready)(None));
        self.update_listeners(store);
    }

    /// Ends a client's wait with `reply`, or else as if its time were up. False if it is not blocked.
    pub fn unblock(&mut self, key: ClientKey, store: &mut Store, reply: Option<&dyn Fn(&mut Reply)>) -> bool {
        let Some(mut client) = self.clients.check_out(key) else { return false };
        let give_up = client.session.blocked.as_ref().map(|blocked| blocked.wait.give_up);
        if let Some(give_up) = give_up {
            if !client.session.mode.intersects(Mode::SILENT)
                && (reply.is_some() || !self.answer_waiter(key, &mut client.reply))
            {
                reply.unwrap_or(&give_up)(&mut client.reply);
            }
            self.forget_blocked(&mut client.session, store);
        }
        self.clients.check_in(client);
        self.clients.wake(key);
        give_up.is_some()
    }

    /// Ends the wait of a client that is blocked with an error, which counts against its command.
    pub fn fail_blocked(&mut self, key: ClientKey, store: &mut Store, error: &Error) {
        if let Some(command) = self.clients.get_mut(key).and_then(|client| client.session.last_command) {
            self.stats.commands[command.id].failed += 1;
        }
        self.stats.count_error(error.code());
        self.unblock(key, store, Some(&|reply| reply.error(error.text())));
    }

    /// How many keys have a client that wants to know if they go.
    pub fn keys_awaiting_removal(&self) -> usize {
        let waits = self.clients.iter().filter_map(|it| Some((it.session.db, it.session.blocked.as_ref()?)));
        let waits = waits.filter(|(_, blocked)| (blocked.wait.is_ready)(None));
        let keys = waits.flat_map(|(db, blocked)| blocked.keys.iter().map(move |key| (db, key)));
        keys.collect::<BTreeSet<_>>().len()
    }
}

impl Engine<'_> {
    pub(super) fn end_overdue_waits(&mut self) {
        while let Some(&(deadline_us, key)) = self.server.blocking.deadlines.first()
            && deadline_us <= self.server.now_us
        {
            self.server.blocking.deadlines.pop_first();
            self.server.unblock(key, self.store, None);
        }
    }

    /// Runs again the commands whose keys have changed, and those that they in turn make ready.
    pub(super) fn serve_blocked(&mut self) {
        if self.server.is_paused() || std::mem::replace(&mut self.server.blocking.is_serving, true) {
            return;
        }
        while let Some((db, key)) = self.server.blocking.ready.pop_front() {
            let mut position = 0;
            while let Some((at, waiter)) = self.server.blocking.waiters.next_of(db, &key, position) {
                let Some(mut client) = self.server.clients.check_out(waiter) else { break };
                self.store.select(db);
                let value = self.store.inspect(Key::new(&key)).map(|item| item.value());
                let is_ready =
                    client.session.blocked.as_ref().is_some_and(|blocked| (blocked.wait.is_ready)(value));
                let is_gone = value.is_none();
                if is_ready {
                    self.run_again(&mut client);
                }
                position = at + usize::from(client.session.blocked.is_some());
                self.server.clients.check_in(client);
                if is_ready {
                    self.server.clients.wake(waiter);
                } else if is_gone && self.server.blocking.removal_waiters == 0 {
                    break;
                }
            }
        }
        self.server.blocking.is_serving = false;
    }

    fn run_again(&mut self, client: &mut Client) {
        // Whatever it took would be lost with it.
        if client.session.is_closing() || !self.sockets.is_connected(client.session.key) {
            client.session.mode |= Mode::KILLED;
            return self.server.forget_blocked(&mut client.session, self.store);
        }
        let Some(blocked) = client.session.blocked.as_mut() else { return };
        let kept = std::mem::take(&mut blocked.request);
        client.session.mode -= Mode::BLOCKED;
        let mut cx = self.context(client, None);
        cx.last_tick = cx.server.stopwatch.now();
        let start = cx.reply.mark();
        kept.for_each(|command, request, hashes| {
            // It was counted when it blocked.
            let calls = &mut cx.server.stats.commands[command.id].calls;
            *calls = calls.saturating_sub(1);
            cx.session.commands_run -= 1;
            cx.run_nested(command, request, hashes);
            cx.charge_time(command, request);
        });
        if cx.session.mode.intersects(Mode::SILENT) {
            super::long_reply::discard_since(cx.reply, start, cx.store);
        }
        cx.take_deferred_pushes();
        match client.session.blocked.as_mut().filter(|_| client.session.mode.contains(Mode::BLOCKED)) {
            Some(blocked) => blocked.request = kept,
            None => self.server.forget_blocked(&mut client.session, self.store),
        }
    }
}
