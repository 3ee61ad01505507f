//! One snapshot on its way to a file: the loop walks the store, and a thread encodes and writes.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use slabline_persistence::custody::Custody;
use slabline_persistence::log::{LogPosition, LogWriter, Rewrite, SyncPoint, create_base};
use slabline_persistence::rdb::{Version, Writer};
use slabline_persistence::{Names, snapshot};
use slabline_storage::{Item, SavedItems, Store};

use super::{Purpose, Wake};
use crate::engine::{SavedRules, Server};
use crate::rdb_value::write_item;
use crate::replication::{Checkpoint, Sink};

const BATCH_BYTES: usize = 128 * 1024;

/// The walk rests while the thread has this much to write.
const WALK_AHEAD_BYTES: usize = 8 * BATCH_BYTES;

/// Writers wait while it has this much, or a fortieth of the store.
const MIN_BACKLOG_BYTES: usize = 3 * WALK_AHEAD_BYTES;

pub enum Target {
    /// With the log's position at the snapshot's instant, if the log is on.
    Snapshot(Arc<Custody>, Names, Option<SyncPoint>),
    LogBase(Arc<Custody>, Names, Rewrite),
    /// For `BGREWRITEAOF` with the AOF off: one that takes no appends.
    OneOffAof(Arc<Custody>, Names),
    Replicas(Sink),
}

/// What a file holds besides keys, as of the snapshot's instant.
pub struct Preamble {
    version: Version,
    compresses: bool,
    /// Their sources.
    libraries: Vec<Arc<[u8]>>,
    rules: SavedRules,
    unix_secs: i64,
    is_one_off: bool,
    checkpoint: Checkpoint,
    /// The keys, and those with deadlines, of each database that has any.
    sizes: Vec<(usize, usize, usize)>,
}

impl Preamble {
    pub fn of(store: &Store, server: &Server) -> Self {
        let sizes =
            (0..store.databases()).map(|db| (db, store.summary(db))).filter(|(_, summary)| summary.keys > 0);
        let libraries: Vec<_> =
            server.scripting.libraries.iter().map(|library| library.source.clone()).collect();
        Self {
            version: Version::lowest(
                store.has_field_deadlines(),
                store.has_streams() || !libraries.is_empty(),
            ),
            libraries,
            rules: server.saved_rules(),
            compresses: server.config.rdbcompression,
            unix_secs: store.now_ms() / 1000,
            is_one_off: false,
            checkpoint: server.checkpoint(),
            sizes: sizes.map(|(db, summary)| (db, summary.keys, summary.expiring_keys)).collect(),
        }
    }

    fn write<W: Write>(&self, sink: W, position: Option<LogPosition>) -> io::Result<Writer<Yielding<W>>> {
        let mut writer = Writer::new(Yielding(sink), self.version).with_compression(self.compresses);
        snapshot::write_header(&mut writer, position, self.unix_secs)?;
        if self.is_one_off {
            snapshot::mark_one_off(&mut writer)?;
        }
        self.checkpoint.write(&mut writer)?;
        self.rules.write(&mut writer)?;
        self.libraries.iter().try_for_each(|source| writer.library(source))?;
        for &(db, keys, deadlines) in &self.sizes {
            writer.select_db(db as u64)?;
            writer.resize_db(keys as u64, deadlines as u64)?;
        }
        Ok(writer)
    }
}

impl Server {
    pub fn snapshot_of_functions(&self, store: &Store) -> Vec<u8> {
        let preamble =
            Preamble { sizes: Vec::new(), checkpoint: Checkpoint::default(), ..Preamble::of(store, self) };
        preamble.write(Vec::new(), None).and_then(Writer::finish).map(|written| written.0).unwrap_or_default()
    }
}

/// Lets the loop have the core between the pieces of a file.
struct Yielding<W>(W);

impl<W: Write> Write for Yielding<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        slabline_storage::give_way();
        self.0.write(&bytes[..bytes.len().min(BATCH_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[derive(Default)]
struct Shared {
    backlog_bytes: AtomicUsize,
    is_aborted: AtomicBool,
    is_done: AtomicBool,
}

pub struct Job {
    pub purpose: Purpose,
    /// `None` marks the end. The sender is gone once the walk is.
    sender: Option<mpsc::Sender<Option<SavedItems>>>,
    shared: Arc<Shared>,
    max_backlog_bytes: usize,
    thread: JoinHandle<io::Result<()>>,
}

impl Job {
    pub fn start(store: &mut Store, mut preamble: Preamble, target: Target, wake: Wake) -> io::Result<Self> {
        if let Target::Replicas(sink) = &target {
            preamble.version = sink.version;
        }
        let purpose = match target {
            Target::Snapshot(..) => Purpose::Save,
            Target::LogBase(..) | Target::OneOffAof(..) => Purpose::Rewrite,
            Target::Replicas(_) => Purpose::Sync,
        };
        let ((sender, receiver), shared) = (mpsc::channel(), Arc::<Shared>::default());
        let feed = Feed { receiver, shared: Arc::clone(&shared), wake };
        let thread = thread::Builder::new().name("snapshot".into()).spawn(move || {
            slabline_storage::run_in_background();
            let outcome = feed.write_to(target, preamble);
            feed.shared.is_done.store(true, Relaxed);
            (feed.wake)();
            outcome
        })?;
        let max_backlog_bytes = MIN_BACKLOG_BYTES.max(store.memory_bytes() / 40);
        store.begin_snapshot(max_backlog_bytes / 2);
        Ok(Self { purpose, sender: Some(sender), shared, max_backlog_bytes, thread })
    }

    #[inline]
    pub fn is_walking(&self) -> bool {
        self.sender.is_some()
    }

    #[inline]
    fn backlog_bytes(&self) -> usize {
        if self.shared.is_done.load(Relaxed) { 0 } else { self.shared.backlog_bytes.load(Relaxed) }
    }

    #[inline]
    pub fn can_walk(&self) -> bool {
        self.is_walking() && self.backlog_bytes() < WALK_AHEAD_BYTES
    }

    /// How many times over its bound the thread's backlog is.
    #[inline]
    pub fn overrun(&self) -> usize {
        self.backlog_bytes() / self.max_backlog_bytes
    }

    pub fn is_half_overrun(&self) -> bool {
        self.backlog_bytes() > self.max_backlog_bytes / 2
    }

    pub fn is_aborted(&self) -> bool {
        self.shared.is_aborted.load(Relaxed)
    }

    /// Saves a page if the thread can take it, and passes on what has been saved. False if it could not.
    pub fn step(&mut self, store: &mut Store) -> bool {
        if self.shared.is_done.load(Relaxed) && !self.is_aborted() && self.is_walking() {
            // The thread has failed, and the walk has only its bits left to set.
            store.abandon_snapshot();
        }
        let can_walk = self.can_walk();
        let is_end = can_walk && !store.snapshot_step();
        self.pass_on(store, is_end);
        can_walk && !is_end
    }

    #[inline]
    pub fn pass_on(&mut self, store: &mut Store, is_end: bool) {
        let saved = store.saved_items();
        let Some(sender) = self.sender.as_ref().filter(|_| is_end || saved.pinned_bytes() >= BATCH_BYTES)
        else {
            return;
        };
        self.shared.backlog_bytes.fetch_add(saved.pinned_bytes(), Relaxed);
        // A thread that has failed says so through its outcome.
        _ = sender.send(Some(saved.take()));
        if is_end {
            _ = sender.send(None);
            self.sender = None;
        }
    }

    pub fn abort(&mut self, store: &mut Store) {
        self.shared.is_aborted.store(true, Relaxed);
        if let Some(sender) = &self.sender {
            store.abandon_snapshot();
            _ = sender.send(None);
        }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        !self.is_walking() && self.shared.is_done.load(Relaxed)
    }

    /// Finishes the walk and waits for the thread.
    pub fn finish(mut self, store: &mut Store) -> io::Result<()> {
        while self.is_walking() {
            if !self.step(store) && self.is_walking() {
                thread::sleep(std::time::Duration::from_micros(200));
            }
        }
        self.thread.join().map_err(|_| io::Error::other("the snapshot's thread panicked"))?
    }
}

/// The thread's side.
struct Feed {
    receiver: mpsc::Receiver<Option<SavedItems>>,
    shared: Arc<Shared>,
    wake: Wake,
}

impl Feed {
    fn write_to(&self, target: Target, mut preamble: Preamble) -> io::Result<()> {
        match target {
            Target::Snapshot(custody, names, sync_point) => {
                let position = sync_point.as_ref().map(SyncPoint::position);
                let file = self.fill(preamble.write(snapshot::create(custody.disk(), &names)?, position)?)?;
                sync_point.as_ref().map_or(Ok(()), SyncPoint::wait)?;
                custody.commit_snapshot(&names, file, position)
            }
            Target::LogBase(custody, names, rewrite) => {
                let base = self.fill(preamble.write(rewrite.create_base()?, Some(rewrite.position()))?)?;
                custody.record(&names, rewrite.position())?;
                rewrite.install(base)
            }
            Target::OneOffAof(custody, names) => {
                preamble.is_one_off = true;
                let mut log = LogWriter::create(custody.disk(), &names);
                let written = log.begin_rewrite().and_then(|instant| {
                    let base =
                        self.fill(preamble.write(create_base(custody.disk(), &names)?, Some(instant))?)?;
                    custody.record(&names, instant)?;
                    log.install(base, instant)
                });
                log.abort_rewrite();
                written.map(drop)
            }
            Target::Replicas(sink) => self.fill(preamble.write(sink, None)?)?.finish(),
        }
    }

    fn fill<W: Write>(&self, mut writer: Writer<Yielding<W>>) -> io::Result<W> {
        let (mut selected, mut written_last) = (None, SavedItems::default());
        let mut write = |db: usize, item: Item<'_>| {
            if selected.replace(db) != Some(db) {
                writer.select_db(db as u64)?;
            }
            write_item(&mut writer, item)
        };
        while let Some(batch) = self.receiver.recv().map_err(io::Error::other)? {
            self.check_not_aborted()?;
            for (db, item) in batch.iter() {
                // RDB cannot interleave keys, so a huge value would hold up all old values behind it. It goes
                // last, when no more can come; until then it shares the store's memory.
                if batch.is_huge(item) { written_last.push(db, item) } else { write(db, item)? }
            }
            let bytes = batch.pinned_bytes();
            drop(batch);
            let before = self.shared.backlog_bytes.fetch_sub(bytes, Relaxed);
            // Waking the loop for every batch would make the two threads take turns in small steps.
            if before >= WALK_AHEAD_BYTES / 4
                && (before - bytes < WALK_AHEAD_BYTES / 4 || before >= MIN_BACKLOG_BYTES)
            {
                (self.wake)();
            }
        }
        for (db, item) in written_last.iter() {
            self.check_not_aborted()?;
            write(db, item)?;
        }
        self.check_not_aborted()?;
        Ok(writer.finish()?.0)
    }

    fn check_not_aborted(&self) -> io::Result<()> {
        if self.shared.is_aborted.load(Relaxed) { Err(io::Error::other("it was called off")) } else { Ok(()) }
    }
}
