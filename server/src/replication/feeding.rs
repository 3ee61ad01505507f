//! Sending replicas the stream, and bounding what is kept of it for them.

use slabline_protocol::Reply;
use slabline_storage::Store;

use super::Replication;
use super::replicas::{Replica, Stage};
use super::spool::Spool;
use crate::engine::{Engine, Mode, Server};

/// A replica's output is topped up to this. All else that it has yet to get is shared with the others.
const OUTPUT_BYTES: usize = 512 << 10;

/// So many bytes of effects do not wait for the end of the turn, or many writers could outrun one link.
const URGENT_BYTES: u64 = 256 << 10;

/// The most that a replica is sent while clients wait.
const MAX_SHARE_BYTES: u64 = 2 << 20;

/// Adds to `output` from `cursor` on, until it is long enough or has all that `spool` can give.
pub(super) fn top_up(output: &mut Reply, spool: &mut Spool, cursor: &mut u64) {
    while output.len() < OUTPUT_BYTES
        && let len @ 1.. = spool.send(*cursor, output)
    {
        *cursor += len as u64;
    }
}

impl Server {
    /// Keeps the backlog as short as its replicas and `repl-backlog-size` allow, and its memory within bounds.
    fn bound_backlog(&mut self, store: &mut Store) {
        let Self { replication, config, durability, stats, .. } = self;
        let Some(backlog) = &mut replication.backlog else { return };
        let (limit, kept_bytes) = (config.output_limits.replica, config.replication.backlog_bytes);
        let cursors = replication.replicas.iter().filter_map(|replica| replica.cursor);
        backlog.trim(cursors.fold(backlog.end().saturating_sub(kept_bytes), u64::min), store.reclaimer());
        let Some(bytes) = [limit.soft_bytes, limit.hard_bytes].into_iter().filter(|&bytes| bytes > 0).min()
        else {
            return;
        };
        let max_memory_bytes = bytes.max(kept_bytes) as usize;
        let spilled = backlog.spill_past(max_memory_bytes, &config.dir, durability.wake());
        // The disk may be a few of the largest values behind.
        let tolerated_bytes = max_memory_bytes.saturating_add(config.proto_max_bulk_len.saturating_mul(4));
        let hard_bytes = limit.hard_bytes.max(kept_bytes);
        let (cause, start) = match spilled {
            Err(error) => {
                (format!("what it has yet to get cannot be kept on the disk: {error}"), backlog.start())
            }
            Ok(())
                if backlog.lacks_disk()
                    && limit.hard_bytes > 0
                    && backlog.memory_bytes() as u64 > hard_bytes =>
            {
                (
                    "it is past client-output-buffer-limit, and the disk cannot keep the rest".into(),
                    backlog.end() - hard_bytes,
                )
            }
            Ok(()) if backlog.memory_bytes() > tolerated_bytes => (
                "writes come faster than the disk can keep them for it".into(),
                backlog.end() - max_memory_bytes as u64,
            ),
            Ok(()) => return,
        };
        let is_behind = |replica: &Replica| replica.cursor.is_some_and(|cursor| cursor < start);
        stats.output_limit_disconnections +=
            replication.replicas.iter().filter(|it| is_behind(it)).count() as u64;
        self.drop_replicas_if(&cause, is_behind);
    }

    /// False if the replica's output is empty even so.
    fn fill_output(&mut self, number: usize) -> bool {
        let Replication { replicas, backlog, transfers, .. } = &mut self.replication;
        let replica = &mut replicas[number];
        let Some(client) = self.clients.get_mut(replica.client) else { return false };
        let output = &mut client.reply;
        output.raw(&std::mem::take(&mut replica.preface));
        transfers.iter_mut().for_each(|transfer| transfer.send_to(replica, output));
        match (replica.stage, backlog, &mut replica.cursor) {
            (Stage::Online, Some(backlog), Some(cursor)) => top_up(output, backlog, cursor),
            (Stage::Loads | Stage::Online, _, None) => client.session.mode |= Mode::CLOSING,
            _ => {}
        }
        !output.is_empty()
    }
}

impl Engine<'_> {
    /// Comes between clients.
    #[inline]
    pub(crate) fn feed_replicas_if_urgent(&mut self) {
        let Server { replication, effects, .. } = &*self.server;
        if replication.takes_effects()
            && effects.offset() > replication.recorded_effects_offset + URGENT_BYTES
        {
            self.server.submit_effects();
            self.send_to_replicas();
        }
    }

    /// Comes at the end of a turn.
    pub(super) fn feed_replicas(&mut self) {
        if std::mem::take(&mut self.server.replication.wants_acks) {
            self.server.replication.send_aside(&[b"REPLCONF", b"GETACK", b"*"]);
        }
        self.server.submit_effects();
        self.server.bound_backlog(self.store);
        self.tend_transfers();
        self.send_to_replicas();
    }

    /// Each gets up to twice what is new, so that one that is behind catches up.
    #[inline(never)]
    fn send_to_replicas(&mut self) {
        let offset = self.server.replication.offset();
        let new_bytes =
            offset.saturating_sub(std::mem::replace(&mut self.server.replication.fed_offset, offset));
        let share_bytes = new_bytes.saturating_mul(2).clamp(OUTPUT_BYTES as u64, MAX_SHARE_BYTES) as usize;
        for number in 0..self.server.replication.replicas.len() {
            let replica = &self.server.replication.replicas[number];
            let (client, is_online, mut sent_bytes) = (replica.client, replica.is_online(), 0);
            while sent_bytes < share_bytes
                && self.server.fill_output(number)
                && let len @ 1.. = self.sockets.send_now(client, self.store, self.server)
            {
                sent_bytes += len;
            }
            // A snapshot's next pieces are taken in the next turn.
            if sent_bytes >= share_bytes || (sent_bytes > 0 && !is_online) {
                self.server.clients.wake(client);
            }
        }
    }
}
