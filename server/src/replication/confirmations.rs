//! `WAIT` and `WAITAOF`: a client waits until enough copies of its writes exist.

use slabline_protocol::Reply;

use super::replicas::Replica;
use crate::engine::{ClientKey, Context, Engine, Mode, Server};
use crate::error::Error;

pub const LOG_IS_OFF: Error =
    Error::fixed("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

/// What a client waits for.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// The ends of its writes, in the effect stream and in the replicas'.
    effects_offset: u64,
    offset: u64,
    replica_count: i64,
    /// For `WAITAOF`, which counts synced logs: whether this server's own must be one.
    own_log: Option<bool>,
}

impl Wanted {
    /// For a new stream, whose every snapshot holds the writes.
    pub fn forget_offset(&mut self) {
        self.offset = 0;
    }
}

impl Server {
    /// Whether this server's log has synced the writes, and how many replicas count.
    fn confirmations(&self, wanted: &Wanted) -> (bool, usize) {
        let reached = |replica: &Replica| {
            if wanted.own_log.is_some() { replica.synced } else { Some(replica.acknowledged) }
        };
        let replicas = self
            .replication
            .replicas
            .iter()
            .filter(|it| it.is_online() && it.acknowledges && reached(it) >= Some(wanted.offset));
        (self.synced_effects_offset() >= Some(wanted.effects_offset), replicas.count())
    }

    fn is_confirmed(&self, wanted: &Wanted) -> bool {
        let (is_synced, count) = self.confirmations(wanted);
        count as i64 >= wanted.replica_count && (is_synced || wanted.own_log != Some(true))
    }

    fn write_confirmations(&self, wanted: &Wanted, reply: &mut Reply) {
        let (is_synced, count) = self.confirmations(wanted);
        if wanted.own_log.is_some() {
            reply.array(2);
            reply.flag(is_synced);
        }
        reply.count(count);
    }

    /// Gives a client the counts so far. False if it waits for something else.
    pub(crate) fn answer_waiter(&self, client: ClientKey, reply: &mut Reply) -> bool {
        self.replication.waiters.get(&client).map(|wanted| self.write_confirmations(wanted, reply)).is_some()
    }

    #[inline]
    pub(crate) fn forget_waiter(&mut self, client: ClientKey) {
        self.replication.waiters.remove(&client);
    }
}

impl Context<'_> {
    pub fn await_confirmations(&mut self, replica_count: i64, own_log: Option<bool>, timeout_ms: i64) {
        let effects_offset = self.session.awaited_offset;
        let replication = &self.server.replication;
        // Counted back from the end, so it is too high by any pings since, and never too low.
        let offset = match &replication.backlog {
            Some(backlog) if effects_offset > 0 => {
                (backlog.end() + effects_offset).saturating_sub(replication.recorded_effects_offset)
            }
            _ => 0,
        };
        let wanted = Wanted { effects_offset, offset, replica_count, own_log };
        if self.server.is_confirmed(&wanted)
            || self.is_nested()
            || self.session.mode.contains(Mode::REPLAYING)
        {
            return self.server.write_confirmations(&wanted, self.reply);
        }
        // A pause is there to let the offset stand still, and replicas report each second in any case.
        self.server.replication.wants_acks |= replica_count > 0 && !self.server.is_paused();
        self.server.replication.waiters.insert(self.session.key, wanted);
        self.block_until_told_or(timeout_ms);
    }
}

impl Engine<'_> {
    pub(super) fn answer_waiters(&mut self) {
        let server = &*self.server;
        let is_in_vain = |wanted: &Wanted| wanted.own_log == Some(true) && !server.config.appendonly;
        let waiters =
            server.replication.waiters.iter().filter(|(_, it)| server.is_confirmed(it) || is_in_vain(it));
        for (client, fails) in Vec::from_iter(waiters.map(|(&client, wanted)| (client, is_in_vain(wanted)))) {
            if fails {
                self.server.fail_blocked(client, self.store, &LOG_IS_OFF);
            } else {
                self.server.unblock(client, self.store, None);
            }
        }
    }
}
