//! The thread behind an [`Appender`](super::Appender).

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use super::appender::{Request, Shared, Step};
use super::writer::{awaits_rewrite, rewrite_is_over};
use super::{Coverage, Fsync, LogWriter, Progress, Settings, SyncTicket};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// So much is synced without waiting for the interval, since writers wait for all that is unsynced when the
/// log moves on to a new file.
const EARLY_SYNC_BYTES: u64 = 4 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// A reader holds a batch whole, so buffers stop joining one at this size.
const BATCH_BYTES: usize = 1 << 20;
/// Well under the 1,024 parts that one write may have.
const BATCH_BUFFERS: usize = 256;
/// More than this is worth a hand-over, so that the loop can go on meanwhile.
const LOOP_BYTES: usize = 64 << 10;
/// After a write has held the loop up, the loop makes none for this many times as long.
const SLOW_WRITE: Duration = Duration::from_millis(1);
const REST_FACTOR: u32 = 50;
const SPARE_BUFFERS: usize = 4;
const SPARE_BUFFER_BYTES: usize = 1 << 20;

pub struct Worker {
    writer: LogWriter,
    settings: Settings,
    shared: Arc<Shared>,
    wake: Box<dyn Fn() + Send>,
    steps: VecDeque<Step>,
    used_buffers: Vec<Vec<u8>>,
    /// The latest rewrite's serial, and how its beginning went.
    rewrite: Option<(u64, io::Result<()>)>,
    tickets: mpsc::Sender<SyncTicket>,
    sync_thread_is_busy: bool,
    next_sync: Instant,
    loop_rests_until: Instant,
    progress: Progress,
    failure: Option<String>,
}

impl Worker {
    pub fn spawn(
        writer: LogWriter,
        settings: Settings,
        shared: Arc<Shared>,
        wake: Box<dyn Fn() + Send>,
    ) -> io::Result<JoinHandle<io::Result<()>>> {
        let (tickets, queue) = mpsc::channel::<SyncTicket>();
        let inbox = Arc::clone(&shared);
        let sync_thread = thread::Builder::new().name("log-sync".into()).spawn(move || {
            for ticket in queue {
                // The writer finds a failure, and reports it if it cannot repair it.
                let _ = ticket.sync();
                inbox.request(Request::Synced { by_sync_thread: true });
            }
        })?;
        let mut worker = Self {
            writer,
            settings,
            shared: Arc::clone(&shared),
            wake,
            steps: VecDeque::new(),
            used_buffers: Vec::new(),
            rewrite: None,
            tickets,
            sync_thread_is_busy: false,
            next_sync: Instant::now() + SYNC_INTERVAL,
            loop_rests_until: Instant::now(),
            progress: Progress { written: 0, synced: 0 },
            failure: None,
        };
        worker.publish(None);
        *shared.worker.lock() = Some(worker);
        let for_thread = Arc::clone(&shared);
        let spawned = thread::Builder::new().name("log-write".into()).spawn(move || {
            let outcome = Self::run(&for_thread);
            let _ = sync_thread.join();
            outcome
        });
        spawned.inspect_err(|_| *shared.worker.lock() = None)
    }

    fn run(shared: &Shared) -> io::Result<()> {
        loop {
            let mut held = shared.worker.lock();
            if let Some(closing) = held.take_if(|worker| !worker.work()) {
                return closing.close();
            }
            let deadline = held.as_ref().and_then(Self::deadline);
            drop(held);
            let mut inbox = shared.inbox.lock();
            if inbox.steps.is_empty() && inbox.requests.is_empty() {
                match deadline {
                    Some(deadline) => _ = shared.has_work.wait_until(&mut inbox, deadline),
                    None => shared.has_work.wait(&mut inbox),
                }
            }
        }
    }

    /// Does all that is waiting. False if the log is to be closed.
    fn work(&mut self) -> bool {
        let mut inbox = self.shared.inbox.lock();
        self.steps.append(&mut inbox.steps);
        let requests = mem::take(&mut inbox.requests);
        drop(inbox);
        // New settings count for appends that were submitted after them, which may be here already.
        for request in &requests {
            if let Request::Configure(settings) = request {
                self.settings = *settings;
            }
        }
        self.review();
        let goes_on = !requests.iter().any(|request| matches!(request, Request::Close));
        requests.into_iter().for_each(|request| self.serve(request));
        self.start_due_sync(Instant::now());
        self.return_buffers();
        goes_on
    }

    /// Writes the appends that are waiting, on the loop's thread, if they are short and the disk has nothing else
    /// to do for the log. False if the log's thread must.
    pub(super) fn append_for_loop(&mut self) -> bool {
        let start = Instant::now();
        let is_calm = self.failure.is_none() && !self.sync_thread_is_busy && start >= self.loop_rests_until;
        let mut inbox = self.shared.inbox.lock();
        let is_short =
            |step: &Step| matches!(step, Step::Append(it) if it.len() <= LOOP_BYTES && it.staged.is_none());
        let is_simple = inbox.requests.is_empty() && inbox.steps.len() == 1 && is_short(&inbox.steps[0]);
        if !(is_calm && is_simple && self.steps.is_empty() && self.fsync() != Fsync::Always) {
            return false;
        }
        self.steps.append(&mut inbox.steps);
        drop(inbox);
        let had_deadline = self.deadline().is_some();
        let failure = self.advance().err();
        // The loop looks at the outcome next anyway.
        self.store_state(failure);
        let end = Instant::now();
        if end - start > SLOW_WRITE {
            self.loop_rests_until = end + (end - start) * REST_FACTOR;
        }
        self.start_due_sync(end);
        self.return_buffers();
        if self.failure.is_some() || (!had_deadline && self.deadline().is_some()) {
            self.shared.request(Request::Review);
        }
        true
    }

    fn close(mut self) -> io::Result<()> {
        let mut inbox = self.shared.inbox.lock();
        inbox.is_closed = true;
        let unserved = mem::take(&mut inbox.requests);
        drop(inbox);
        drop(unserved);
        let outcome = self.advance().and_then(|()| self.writer.sync());
        self.writer.abort_rewrite();
        outcome
    }

    /// When a sync is due, or it is time for a retry.
    fn deadline(&self) -> Option<Instant> {
        match self.failure {
            Some(_) => Some(Instant::now() + RETRY_INTERVAL),
            None => self.owes_timed_sync().then_some(self.next_sync),
        }
    }

    fn return_buffers(&mut self) {
        let spare_buffers = &mut self.shared.inbox.lock().spare_buffers;
        let count = self.used_buffers.len().min(SPARE_BUFFERS - spare_buffers.len());
        spare_buffers.extend(self.used_buffers.drain(..count));
    }

    /// Takes the steps in order, up to the first append that fails.
    fn advance(&mut self) -> io::Result<()> {
        self.writer.repair()?;
        while let Some(step) = self.steps.front() {
            match *step {
                Step::Append(_) => self.append_batch()?,
                Step::BeginRewrite { serial } => {
                    // Writes before this point need not wait for the syncs of a rotation.
                    self.publish_offsets();
                    self.rewrite = Some((serial, self.writer.begin_rewrite().map(drop)));
                    self.steps.pop_front();
                }
            }
        }
        self.writer.repair()?;
        match self.writer.progress() {
            Some(Progress { written, synced }) if synced < written && self.fsync() == Fsync::Always => {
                self.writer.sync()
            }
            _ if self.writer.coverage() == Coverage::Broken => Err(awaits_rewrite()),
            _ => Ok(()),
        }
    }

    fn append_batch(&mut self) -> io::Result<()> {
        self.writer.stamps_time = self.settings.stamps_time;
        if let Some(Step::Append(effects)) = self.steps.front_mut()
            && let Some((insert, staged)) = effects.staged.take()
        {
            let parts = Vec::from_iter(effects.parts());
            let (before, after) = (parts[..=2 * insert].concat(), parts[2 * insert + 2..].concat());
            // If this fails, the next try writes the value like any other.
            if self.writer.append_staged(&before, *staged, &after).is_ok() {
                self.steps.pop_front();
                self.publish_offsets();
            }
            return Ok(());
        }
        let (mut parts, mut len, mut count) = (Vec::new(), 0, 0);
        for step in self.steps.iter().take(BATCH_BUFFERS) {
            match step {
                Step::Append(effects)
                    if len < BATCH_BYTES && parts.len() < BATCH_BUFFERS && effects.staged.is_none() =>
                {
                    parts.extend(effects.parts());
                    (len, count) = (len + effects.len(), count + 1);
                }
                _ => break,
            }
        }
        self.writer.append(&parts)?;
        for step in self.steps.drain(..count) {
            if let Step::Append(super::Effects { bytes: mut buffer, .. }) = step
                && buffer.capacity() <= SPARE_BUFFER_BYTES
                && self.used_buffers.len() < SPARE_BUFFERS
            {
                buffer.clear();
                self.used_buffers.push(buffer);
            }
        }
        Ok(())
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Install { serial, base, instant, answer } => {
                let installed = self.take_rewrite(serial).and_then(|()| self.writer.install(base, instant));
                self.review();
                let _ = answer.send(installed);
            }
            Request::AbortRewrite { serial } => {
                if self.take_rewrite(serial).is_ok() {
                    self.writer.abort_rewrite();
                    self.review();
                }
            }
            Request::Ticket { offset, answer } => {
                let is_written = self.writer.position().offset >= offset;
                let _ =
                    answer.send(if is_written { self.writer.sync_ticket() } else { Err(self.obstacle()) });
            }
            Request::Synced { by_sync_thread } => self.sync_thread_is_busy &= !by_sync_thread,
            Request::Configure(_) | Request::Review | Request::Close => {}
        }
    }

    /// Ends our record of a rewrite, and succeeds if it is the one that the writer has begun.
    fn take_rewrite(&mut self, serial: u64) -> io::Result<()> {
        if let Some((_, begun)) = self.rewrite.take_if(|(latest, _)| *latest == serial) {
            return begun;
        }
        self.steps.retain(|step| !matches!(step, Step::BeginRewrite { serial: queued } if *queued == serial));
        Err(self.obstacle())
    }

    fn obstacle(&self) -> io::Error {
        self.failure.clone().map_or_else(rewrite_is_over, io::Error::other)
    }

    /// Does all that can be done, and reports the outcome.
    fn review(&mut self) {
        let failure = self.advance().err();
        self.publish(failure);
    }

    fn fsync(&self) -> Fsync {
        if self.settings.pause_syncs { Fsync::Never } else { self.settings.fsync }
    }

    fn owes_timed_sync(&self) -> bool {
        self.fsync() == Fsync::EverySecond
            && !self.sync_thread_is_busy
            && self.progress.synced < self.progress.written
    }

    fn start_due_sync(&mut self, now: Instant) {
        let is_much = || self.progress.written - self.progress.synced >= EARLY_SYNC_BYTES;
        if self.owes_timed_sync() && ((is_much() && self.failure.is_none()) || now >= self.next_sync) {
            self.next_sync = now + SYNC_INTERVAL;
            match self.writer.sync_ticket() {
                Ok(ticket) => self.sync_thread_is_busy = self.tickets.send(ticket).is_ok(),
                Err(error) => self.publish(Some(error)),
            }
        }
    }

    /// Tells the event loop how things stand, with at most one wake-up.
    fn publish(&mut self, failure: Option<io::Error>) {
        if self.store_state(failure) {
            (self.wake)();
        }
    }

    /// Returns whether anything changed that the event loop waits for.
    fn store_state(&mut self, failure: Option<io::Error>) -> bool {
        let sizes = self.writer.sizes();
        self.shared.current_bytes.store(sizes.current, Ordering::Relaxed);
        self.shared.baseline_bytes.store(sizes.baseline, Ordering::Relaxed);
        let needs_rewrite = self.writer.coverage() == Coverage::Broken && !self.writer.is_rewriting();
        let mut changed = self.shared.needs_rewrite.swap(needs_rewrite, Ordering::AcqRel) != needs_rewrite;
        let failure = failure.map(|error| error.to_string());
        if failure != self.failure {
            self.shared.failure.lock().clone_from(&failure);
            self.shared.is_failing.store(failure.is_some(), Ordering::Release);
            (self.failure, changed) = (failure, true);
        }
        self.store_offsets() || changed
    }

    fn publish_offsets(&mut self) {
        if self.store_offsets() {
            (self.wake)();
        }
    }

    /// Returns whether any offset moved.
    fn store_offsets(&mut self) -> bool {
        let Some(progress) = self.writer.progress() else { return false };
        self.shared.written.store(progress.written, Ordering::Release);
        self.shared.synced.store(progress.synced, Ordering::Release);
        let acknowledged = if self.fsync() == Fsync::Always { progress.synced } else { progress.written };
        let earlier = self.shared.acknowledged.fetch_max(acknowledged, Ordering::AcqRel);
        mem::replace(&mut self.progress, progress) != progress || earlier < acknowledged
    }
}
