//! The log as an event loop sees it: no call here waits for the disk, except where it says so.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::{io, mem};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::worker::Worker;
use super::{LogPosition, LogWriter, Obsolete, Sizes, Staged, SyncTicket, create_base};
use crate::Names;
use crate::disk::{Disk, PendingFile};

/// `appendfsync`
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fsync {
    Always,
    #[default]
    EverySecond,
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Settings {
    pub fsync: Fsync,
    /// Acts as `Never` for now. Set it during a rewrite or snapshot under `no-appendfsync-on-rewrite`.
    pub pause_syncs: bool,
    /// `aof-timestamp-enabled`
    pub stamps_time: bool,
}

/// Commands in RESP. Large values are not copied in, but stand beside the place where they belong.
#[derive(Default)]
pub struct Effects {
    pub bytes: Vec<u8>,
    /// In order, and at most [`Self::MAX_INSERTS`].
    pub inserts: Vec<(usize, Bytes)>,
    /// One of the inserts, by its number, that is on the disk already.
    pub staged: Option<(usize, Box<Staged>)>,
}

impl Effects {
    pub const MAX_INSERTS: usize = 64;

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() + self.inserts.iter().map(|(_, value)| value.len()).sum::<usize>()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Keeps the buffer, unless it has grown large.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(1 << 20);
        self.inserts.clear();
        self.staged = None;
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let (mut start, last) = (0, self.inserts.last().map_or(0, |&(at, _)| at));
        let with_text_before = self
            .inserts
            .iter()
            .flat_map(move |(at, value)| [&self.bytes[mem::replace(&mut start, *at)..*at], value]);
        with_text_before.chain([&self.bytes[last..]])
    }
}

impl From<Vec<u8>> for Effects {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

/// Work that must happen in the order of the effect stream.
pub(super) enum Step {
    Append(Effects),
    BeginRewrite { serial: u64 },
}

pub(super) type Answer<T> = mpsc::Sender<io::Result<T>>;

/// Work that goes on while appends are failing. An install may be what frees the disk.
pub(super) enum Request {
    Configure(Settings),
    Install {
        serial: u64,
        base: PendingFile,
        instant: LogPosition,
        answer: Answer<Obsolete>,
    },
    AbortRewrite {
        serial: u64,
    },
    Ticket {
        offset: u64,
        answer: Answer<SyncTicket>,
    },
    /// A ticket was used, by the sync thread or by another.
    Synced {
        by_sync_thread: bool,
    },
    /// Another thread has appended, after which a sync or a retry is owed.
    Review,
    Close,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub steps: VecDeque<Step>,
    pub requests: Vec<Request>,
    pub spare_buffers: Vec<Vec<u8>>,
    pub is_closed: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Held by whichever thread is writing. `None` once the log is closed.
    pub worker: Mutex<Option<Worker>>,
    pub inbox: Mutex<Inbox>,
    pub has_work: Condvar,
    pub acknowledged: AtomicU64,
    pub written: AtomicU64,
    pub synced: AtomicU64,
    pub current_bytes: AtomicU64,
    pub baseline_bytes: AtomicU64,
    pub needs_rewrite: AtomicBool,
    pub is_failing: AtomicBool,
    pub failure: Mutex<Option<String>>,
}

impl Shared {
    pub fn request(&self, request: Request) {
        let mut inbox = self.inbox.lock();
        if !inbox.is_closed {
            inbox.requests.push(request);
        }
        drop(inbox);
        self.has_work.notify_one();
    }

    fn ask<T>(&self, request: impl FnOnce(Answer<T>) -> Request) -> io::Result<T> {
        let (answer, answered) = mpsc::channel();
        self.request(request(answer));
        answered.recv().map_err(|_| io::Error::other("the log was closed"))?
    }
}

/// Runs a [`LogWriter`] on one thread, with a second for the syncs of `everysec`.
///
/// All that is submitted while the thread is busy goes out as one batch, with one write and, under
/// `always`, one sync. After a failure the thread retries by itself, and drops nothing.
pub struct Appender {
    shared: Arc<Shared>,
    disk: Arc<dyn Disk>,
    names: Names,
    position: LogPosition,
    rewrites: u64,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Appender {
    /// `wake` is called from the log's thread when an offset, the failure or `needs_rewrite` has changed.
    pub fn start(
        writer: LogWriter,
        settings: Settings,
        wake: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let (disk, names, position) = (Arc::clone(&writer.disk), writer.names.clone(), writer.position());
        let shared = Arc::new(Shared::default());
        let thread = Worker::spawn(writer, settings, Arc::clone(&shared), Box::new(wake))?;
        Ok(Self { shared, disk, names, position, rewrites: 0, thread: Some(thread) })
    }

    /// Takes whole commands and transactions, leaves an empty buffer in their place, and returns the
    /// offset of their end.
    pub fn submit(&mut self, effects: &mut Effects) -> u64 {
        drop(self.queue(effects));
        self.position.offset
    }

    /// As [`Self::submit`], but the caller may write them itself.
    #[inline]
    pub fn queue(&mut self, effects: &mut Effects) -> Option<Queued> {
        if effects.is_empty() {
            return None;
        }
        self.position.offset += effects.len() as u64;
        let mut inbox = self.shared.inbox.lock();
        let spare = inbox.spare_buffers.pop().unwrap_or_default();
        inbox.steps.push_back(Step::Append(mem::replace(effects, spare.into())));
        Some(Queued(Some(Arc::clone(&self.shared))))
    }

    /// The end of all that was submitted.
    pub fn position(&self) -> LogPosition {
        self.position
    }

    /// Replies to writes up to this offset may be sent: it is `synced` under `always`, else `written`.
    #[inline]
    pub fn acknowledged(&self) -> u64 {
        self.shared.acknowledged.load(Ordering::Acquire)
    }

    pub fn written(&self) -> u64 {
        self.shared.written.load(Ordering::Acquire)
    }

    pub fn synced(&self) -> u64 {
        self.shared.synced.load(Ordering::Acquire)
    }

    /// Submitted but not yet written. Bound it by holding back writers.
    #[inline]
    pub fn backlog_bytes(&self) -> u64 {
        self.position.offset - self.written()
    }

    /// While this holds, refuse new writes.
    #[inline]
    pub fn is_failing(&self) -> bool {
        self.shared.is_failing.load(Ordering::Acquire)
    }

    pub fn failure(&self) -> Option<String> {
        self.shared.failure.lock().clone()
    }

    /// The failure is one that only a rewrite clears, and none is under way.
    pub fn needs_rewrite(&self) -> bool {
        self.shared.needs_rewrite.load(Ordering::Acquire)
    }

    pub fn sizes(&self) -> Sizes {
        let (current, baseline) = (&self.shared.current_bytes, &self.shared.baseline_bytes);
        Sizes { current: current.load(Ordering::Relaxed), baseline: baseline.load(Ordering::Relaxed) }
    }

    pub fn configure(&self, settings: Settings) {
        self.shared.request(Request::Configure(settings));
    }

    /// Starts a rewrite whose base holds the effect of all that was submitted, and no more.
    /// An earlier rewrite is aborted.
    pub fn begin_rewrite(&mut self) -> Rewrite {
        self.rewrites += 1;
        self.shared.inbox.lock().steps.push_back(Step::BeginRewrite { serial: self.rewrites });
        self.shared.has_work.notify_one();
        Rewrite {
            shared: Arc::clone(&self.shared),
            disk: Arc::clone(&self.disk),
            names: self.names.clone(),
            serial: self.rewrites,
            instant: self.position,
        }
    }

    /// The end of all that was submitted, as something that another thread can wait on.
    pub fn sync_point(&self) -> SyncPoint {
        SyncPoint { shared: Arc::clone(&self.shared), position: self.position }
    }

    /// Waits while the rest is written and synced, in one attempt. Dropping does the same.
    pub fn close(mut self) -> io::Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> io::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.shared.request(Request::Close);
        thread.join().map_err(|_| io::Error::other("the log's thread panicked"))?
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// Appends that the log's thread has not been told of. Dropping this tells it.
pub struct Queued(Option<Arc<Shared>>);

impl Queued {
    /// Writes them on the calling thread, which costs a tenth of a hand-over and nearly always takes
    /// microseconds. It can wait for the disk, though. If that is likely, they are left to the log's thread.
    pub fn write(mut self) {
        self.0.take_if(|shared| {
            shared
                .worker
                .try_lock()
                .is_some_and(|mut worker| worker.as_mut().is_some_and(Worker::append_for_loop))
        });
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.has_work.notify_one();
        }
    }
}

/// A rewrite under way, for the thread that writes its base. Dropping it aborts the rewrite.
pub struct Rewrite {
    shared: Arc<Shared>,
    disk: Arc<dyn Disk>,
    names: Names,
    serial: u64,
    instant: LogPosition,
}

impl Rewrite {
    /// For the base's [header](crate::snapshot::write_header).
    pub fn position(&self) -> LogPosition {
        self.instant
    }

    /// Waits for the disk.
    pub fn create_base(&self) -> io::Result<PendingFile> {
        create_base(&self.disk, &self.names)
    }

    /// Waits until the base is durable and listed, and the files that it replaces are gone.
    pub fn install(self, mut base: PendingFile) -> io::Result<()> {
        base.sync()?;
        let (serial, instant) = (self.serial, self.instant);
        self.shared.ask(|answer| Request::Install { serial, base, instant, answer }).map(drop)
    }
}

impl Drop for Rewrite {
    fn drop(&mut self) {
        self.shared.request(Request::AbortRewrite { serial: self.serial });
    }
}

pub struct SyncPoint {
    shared: Arc<Shared>,
    position: LogPosition,
}

impl SyncPoint {
    pub fn position(&self) -> LogPosition {
        self.position
    }

    /// Syncs the log through this point on the calling thread, whatever the settings. It fails, rather
    /// than waits, while the log is failing.
    pub fn wait(&self) -> io::Result<()> {
        let offset = self.position.offset;
        if self.shared.synced.load(Ordering::Acquire) >= offset {
            return Ok(());
        }
        let synced = self.shared.ask(|answer| Request::Ticket { offset, answer })?.sync();
        self.shared.request(Request::Synced { by_sync_thread: false });
        synced
    }
}
