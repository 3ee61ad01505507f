//! A snapshot on its way to replicas.
//!
//! It is made only as fast as the slowest of them reads, with no file. If that would hold up writers, or another
//! snapshot, it is made at full speed instead, and waits on the disk. Where the disk cannot take it, it waits in
//! memory up to the replicas' output limit, and only then do writers wait.

use std::io::{self, Write};
use std::sync::mpsc::{self, TryRecvError};

use bytes::Bytes;
use slabline_persistence::rdb::Version;
use slabline_protocol::Reply;
use slabline_storage::Store;

use super::feeding::top_up;
use super::formats::Needs;
use super::random_id;
use super::replicas::{Replica, Stage};
use super::spool::Spool;
use crate::durability::{Purpose, Wake};
use crate::engine::{Engine, Server};

const QUEUED_PIECES: usize = 8;
const MEMORY_BYTES: usize = 2 << 20;

/// Where the snapshot's thread writes.
pub struct Sink {
    /// `None` marks the end.
    pieces: mpsc::SyncSender<Option<Bytes>>,
    wake: Wake,
    /// The format that its replicas can read.
    pub version: Version,
}

impl Sink {
    fn send(&self, piece: Option<Bytes>) -> io::Result<()> {
        self.pieces.send(piece).map_err(|_| io::Error::other("its replicas have gone"))?;
        (self.wake)();
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.send(None)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Transfer {
    number: u64,
    /// `None` once the snapshot is whole.
    pieces: Option<mpsc::Receiver<Option<Bytes>>>,
    snapshot: Spool,
    end_mark: String,
    is_hurried: bool,
}

impl Transfer {
    pub fn spool(&self) -> &Spool {
        &self.snapshot
    }

    /// How much of it a replica has been sent, if it is one of its receivers.
    fn progress_of(&self, replica: &Replica) -> Option<u64> {
        let Stage::GetsSnapshot { transfer, sent } = replica.stage else { return None };
        (transfer == self.number).then_some(sent.unwrap_or(0))
    }

    /// `spare_bytes` is how much may wait in memory for want of a disk.
    fn take_pieces(&mut self, spare_bytes: usize) -> io::Result<()> {
        let max_memory_bytes = match self.is_hurried {
            true if self.snapshot.lacks_disk() => spare_bytes.max(2 * MEMORY_BYTES),
            true => 2 * MEMORY_BYTES,
            false => MEMORY_BYTES,
        };
        while let Some(pieces) = &self.pieces
            && self.snapshot.memory_bytes() < max_memory_bytes
        {
            match pieces.try_recv() {
                Ok(Some(piece)) => self.snapshot.push(piece),
                Ok(None) => self.pieces = None,
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return Err(io::Error::other("it was called off")),
            }
        }
        Ok(())
    }

    pub fn send_to(&mut self, replica: &mut Replica, output: &mut Reply) {
        let Stage::GetsSnapshot { transfer, sent } = &mut replica.stage else { return };
        let (is_whole, has_mark) = (self.pieces.is_none(), replica.introduction.knows_end_mark);
        if *transfer != self.number || !(is_whole || has_mark) {
            return;
        }
        let sent = sent.get_or_insert_with(|| {
            let length =
                if has_mark { format!("EOF:{}", self.end_mark) } else { self.snapshot.end().to_string() };
            output.raw(format!("${length}\r\n").as_bytes());
            0
        });
        top_up(output, &mut self.snapshot, sent);
        if is_whole && *sent == self.snapshot.end() {
            output.raw(if has_mark { self.end_mark.as_bytes() } else { b"" });
            replica.stage = if has_mark { Stage::Loads } else { Stage::Online };
        }
    }
}

impl Server {
    /// Comes at the snapshot's instant, with all effects in the backlog. The replica that has waited longest
    /// gets it, and all others that wait for the same format.
    pub(crate) fn begin_transfer(&mut self, store: &Store) -> Sink {
        let (needs, assumed) = (Needs::of(store, self), self.config.replication.assumed_rdb_version);
        let version_for = |replica: &Replica| {
            let is_waiting = matches!(replica.stage, Stage::AwaitsSnapshot { .. });
            is_waiting.then(|| needs.version_for(&replica.introduction, replica.acknowledges, assumed))
        };
        self.drop_replicas_if("it cannot read what has been written since it asked", |replica| {
            version_for(replica).is_some_and(|version| version.is_err())
        });
        let version = self.replication.replicas.iter().find_map(|replica| version_for(replica)?.ok());
        let version = version.unwrap_or(Version::FieldDeadlines);
        self.effects.restate_database();
        self.replication.transfer_count += 1;
        let (number, offset) = (self.replication.transfer_count, self.replication.offset());
        for replica in &mut self.replication.replicas {
            if version_for(replica) == Some(Ok(version)) {
                replica.stage = Stage::GetsSnapshot { transfer: number, sent: None };
                replica.cursor = (!replica.introduction.wants_snapshot_only).then_some(offset);
                if replica.acknowledges {
                    replica
                        .preface
                        .extend(format!("+FULLRESYNC {} {offset}\r\n", self.replication.id).bytes());
                }
            }
        }
        let (pieces, receiver) = mpsc::sync_channel(QUEUED_PIECES);
        let (snapshot, end_mark) = (Spool::starting_at(0), random_id());
        let transfer = Transfer { number, pieces: Some(receiver), snapshot, end_mark, is_hurried: false };
        self.replication.transfers.push(transfer);
        Sink { pieces, wake: self.durability.wake().clone(), version }
    }

    /// Lets the snapshot's thread go, which may be waiting for the loop to take a piece.
    pub(crate) fn call_off_transfer(&mut self) {
        let latest = self.replication.transfer_count;
        if let Some(transfer) =
            self.replication.transfers.pop_if(|it| it.number == latest && it.pieces.is_some())
        {
            self.drop_replicas_if("its snapshot was called off", |replica| {
                transfer.progress_of(replica).is_some()
            });
        }
    }
}

impl Engine<'_> {
    pub(super) fn tend_transfers(&mut self) {
        for mut transfer in std::mem::take(&mut self.server.replication.transfers) {
            let Server { replication, durability, config, .. } = &*self.server;
            let mut receivers =
                replication.replicas.iter().filter(|replica| transfer.progress_of(replica).is_some());
            let Some(slowest) = receivers.clone().filter_map(|replica| transfer.progress_of(replica)).min()
            else {
                self.give_up(transfer);
                continue;
            };
            let needs_length = receivers.any(|it| !it.introduction.knows_end_mark);
            transfer.is_hurried |= durability.is_pressed() || needs_length;
            let spare_bytes = match config.output_limits.replica.hard_bytes {
                // Nothing is sent before the length is known, so nothing would make room.
                _ if needs_length => usize::MAX,
                _ if !durability.is_pressed() => 0,
                0 => usize::MAX,
                hard_bytes => hard_bytes as usize,
            };
            transfer.snapshot.trim(slowest, self.store.reclaimer());
            let max_memory_bytes = if transfer.is_hurried { MEMORY_BYTES } else { usize::MAX };
            let spill = |it: &mut Spool| it.spill_past(max_memory_bytes, &config.dir, durability.wake());
            // The first call frees what the disk has taken, and the second gives it what is new.
            let outcome = spill(&mut transfer.snapshot)
                .and_then(|()| transfer.take_pieces(spare_bytes))
                .and_then(|()| spill(&mut transfer.snapshot));
            if let Err(error) = outcome {
                let cause = format!("its snapshot failed: {error}");
                self.server.drop_replicas_if(&cause, |replica| transfer.progress_of(replica).is_some());
                self.give_up(transfer);
            } else {
                self.server.replication.transfers.push(transfer);
            }
        }
        self.schedule_snapshot();
        self.tend_job();
    }

    fn give_up(&mut self, transfer: Transfer) {
        if transfer.pieces.is_some() && transfer.number == self.server.replication.transfer_count {
            self.abort_job_for(Purpose::Sync);
        }
    }
}
