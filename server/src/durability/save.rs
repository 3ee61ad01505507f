//! When snapshots and rewrites start, and what follows their end. One runs at a time; the other waits.

use std::io;
use std::sync::Arc;

use slabline_persistence::disk::Access;
use slabline_persistence::log::{Appender, LogWriter};
use slabline_protocol::Reply;
use slabline_storage::Store;

use super::snapshot_job::{Job, Preamble, Target};
use super::{Durability, names};
use crate::engine::{ClientKey, Engine, Gates, Server};

/// After a failure, nothing starts of its own accord for this long.
const RETRY_MS: i64 = 1000;

/// A writer that makes a snapshot save less than this in a turn is throttled last.
const LIGHT_WRITER_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Save,
    Rewrite,
    /// For replicas.
    Sync,
}

impl Purpose {
    /// The most pressing first.
    pub const ALL: [Self; 3] = [Self::Rewrite, Self::Sync, Self::Save];
}

/// Of saves, or of rewrites.
#[derive(Default)]
pub struct History {
    pub is_scheduled: bool,
    pub has_failed: bool,
    pub count: u64,
    pub last_start_ms: i64,
    pub last_end_ms: i64,
    pub last_success_ms: i64,
    pub last_duration_ms: Option<i64>,
}

impl History {
    pub(super) fn since(now_ms: i64) -> Self {
        Self { last_success_ms: now_ms, ..Self::default() }
    }

    fn earliest_start_ms(&self) -> i64 {
        if self.has_failed { self.last_end_ms + RETRY_MS } else { 0 }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shutdown {
    /// By default, a snapshot is saved if there are save points.
    pub saves: Option<bool>,
    /// Stop even if data would be lost.
    pub is_forced: bool,
    /// Do not wait for replicas.
    pub is_immediate: bool,
}

impl Shutdown {
    /// False if the word, in lower case, is no option, or contradicts an earlier one.
    pub fn take_option(&mut self, word: &[u8]) -> bool {
        match word {
            b"save" | b"nosave" => return *self.saves.get_or_insert(word == b"save") == (word == b"save"),
            b"force" => self.is_forced = true,
            b"now" => self.is_immediate = true,
            _ => return false,
        }
        true
    }
}

impl Durability {
    pub fn history(&mut self, purpose: Purpose) -> &mut History {
        match purpose {
            Purpose::Save => &mut self.saves,
            Purpose::Rewrite => &mut self.rewrites,
            Purpose::Sync => &mut self.syncs,
        }
    }

    pub fn running(&self) -> Option<Purpose> {
        self.job.as_ref().map(|job| job.purpose)
    }

    pub fn unsaved_changes(&self, store: &Store) -> u64 {
        self.change_count(store) - self.saved_change_count
    }

    /// Schedules a snapshot, and tells the client when it is on disk.
    pub fn save_for(&mut self, client: ClientKey) {
        self.saves.is_scheduled = true;
        self.savers.push((client, false));
    }

    #[inline]
    pub fn is_walking(&self) -> bool {
        self.job.as_ref().is_some_and(Job::is_walking)
    }

    /// Whether writers should wait for the snapshot's thread.
    #[inline]
    pub fn is_overrun(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.overrun() > 0)
    }

    /// Whether writers soon would, or another snapshot is waiting.
    pub fn is_pressed(&self) -> bool {
        let is_awaited =
            [&self.saves, &self.rewrites, &self.syncs].iter().any(|history| history.is_scheduled);
        self.job.as_ref().is_some_and(|job| is_awaited || job.is_half_overrun())
    }

    /// False if there is nothing to do for now.
    #[inline]
    pub fn walk_step(&mut self, store: &mut Store) -> bool {
        self.job.as_mut().is_some_and(|job| job.step(store))
    }

    /// Whether a client whose turn made the snapshot save this much should wait before its next.
    pub fn must_throttle(&mut self, saved_bytes: usize, store: &mut Store) -> bool {
        let Some(job) = &mut self.job else { return false };
        job.pass_on(store, false);
        job.overrun() > usize::from(saved_bytes < LIGHT_WRITER_BYTES)
    }

    /// Lists a throttled client to be woken, unless the snapshot has caught up.
    pub fn wait_for_snapshot(&mut self, client: ClientKey) -> bool {
        let is_behind = self.is_overrun();
        self.throttled.extend(is_behind.then_some(client));
        is_behind
    }
}

impl Engine<'_> {
    /// When a save point or a rewrite may next be due.
    pub(crate) fn next_file_duty_ms(&self) -> Option<i64> {
        let rewrite_ms = self.needs_rewrite().then(|| self.server.durability.rewrites.earliest_start_ms());
        self.next_save_ms()
            .into_iter()
            .chain(rewrite_ms)
            .min()
            .filter(|_| self.server.durability.job.is_none())
    }

    fn next_save_ms(&self) -> Option<i64> {
        let (saves, changes) =
            (&self.server.durability.saves, self.server.durability.unsaved_changes(self.store));
        let reached = self.server.config.save.iter().filter(|point| changes >= point.changes.max(1));
        let due_ms = reached
            .map(|point| saves.last_success_ms.saturating_add((point.secs as i64).saturating_mul(1000)))
            .min();
        // Writes may be refused until a save succeeds, so no more changes can be waited for.
        if saves.has_failed && !self.server.config.save.is_empty() {
            Some(saves.earliest_start_ms())
        } else {
            due_ms
        }
    }

    fn needs_rewrite(&self) -> bool {
        let config = &self.server.config;
        let Some(log) = self.server.durability.log() else { return config.appendonly };
        let (sizes, percent) = (log.sizes(), u64::from(config.auto_aof_rewrite_percentage));
        let has_grown = sizes.current >= config.auto_aof_rewrite_min_size
            && sizes.current.saturating_sub(sizes.baseline) * 100
                >= sizes.baseline.max(1).saturating_mul(percent);
        log.needs_rewrite() || (percent > 0 && has_grown)
    }

    /// Comes with each tick.
    pub(crate) fn start_due_file_work(&mut self) {
        if self.server.durability.job.is_some()
            || self.server.gates.intersects(Gates::LOADING | Gates::STOPPING)
        {
            return;
        }
        let now_ms = self.server.now_ms();
        let save_is_due = self.next_save_ms().is_some_and(|due_ms| due_ms <= now_ms);
        let rewrite_is_due =
            self.needs_rewrite() && self.server.durability.rewrites.earliest_start_ms() <= now_ms;
        self.server.durability.saves.is_scheduled |= save_is_due;
        self.server.durability.rewrites.is_scheduled |= rewrite_is_due;
    }

    /// Ends a job that is done, and starts one that is scheduled.
    #[inline]
    pub fn tend_job(&mut self) {
        let durability = &mut self.server.durability;
        if !durability.throttled.is_empty() && !durability.is_overrun() {
            durability.throttled.drain(..).for_each(|client| self.server.clients.wake(client));
        }
        if durability.job.as_ref().is_some_and(Job::is_done) {
            _ = self.finish_job();
        }
        let Server { durability, gates, .. } = &mut *self.server;
        if let Some(purpose) =
            Purpose::ALL.into_iter().find(|&purpose| durability.history(purpose).is_scheduled)
            && durability.job.is_none()
            && !gates.intersects(Gates::LOADING | Gates::STOPPING)
        {
            _ = self.start_job(purpose);
        }
    }

    /// Only between commands, so that the snapshot's instant is not inside a transaction.
    fn start_job(&mut self, purpose: Purpose) -> io::Result<()> {
        let now_ms = self.server.now_ms();
        let history = self.server.durability.history(purpose);
        (history.is_scheduled, history.last_start_ms) = (false, now_ms);
        if purpose == Purpose::Save {
            self.server.durability.savers.iter_mut().for_each(|(_, is_served)| *is_served = true);
            self.server.durability.saving_change_count = self.server.durability.change_count(self.store);
        }
        let job = self.target_for(purpose).and_then(|target| {
            let (preamble, wake) =
                (Preamble::of(self.store, self.server), Arc::clone(&self.server.durability.wake));
            Job::start(self.store, preamble, target, wake)
        });
        match job {
            Ok(job) => self.server.durability.job = Some(job),
            Err(error) => return self.conclude(purpose, Err(error)),
        }
        Ok(())
    }

    fn target_for(&mut self, purpose: Purpose) -> io::Result<Target> {
        let server = &mut *self.server;
        if purpose == Purpose::Sync {
            server.submit_effects();
            return Ok(Target::Replicas(server.begin_transfer(self.store)));
        }
        let (disk, names) = (Arc::clone(&server.durability.disk), names(&server.config));
        match purpose {
            Purpose::Rewrite => server.durability.claims.take_aof(&*disk, &names),
            _ => server.durability.claims.take_snapshot(&*disk, &names, Access::Write),
        }?;
        let custody = Arc::clone(&server.durability.custody);
        if purpose == Purpose::Rewrite && server.durability.log.is_none() {
            custody.make_way_for_log(&names)?;
            if !server.config.appendonly {
                return Ok(Target::OneOffAof(custody, names));
            }
            server.durability.log_has_base = false;
            server.start_log(LogWriter::create(&disk, &names), self.store)?;
        }
        server.submit_effects();
        Ok(match (purpose, &mut server.durability.log) {
            (Purpose::Rewrite, Some(log)) => {
                server.effects.restate_database();
                Target::LogBase(custody, names, log.appender.begin_rewrite())
            }
            _ => Target::Snapshot(custody, names, server.durability.log().map(Appender::sync_point)),
        })
    }

    /// Waits for the running job.
    pub(super) fn finish_job(&mut self) -> io::Result<()> {
        // Replicas take their snapshot only while the loop turns.
        if self.server.durability.job.as_ref().is_some_and(|job| !job.is_done()) {
            self.abort_job_for(Purpose::Sync);
        }
        let Some(job) = self.server.durability.job.take() else { return Ok(()) };
        let (purpose, is_aborted) = (job.purpose, job.is_aborted());
        let outcome = job.finish(self.store);
        if outcome.is_ok() && purpose == Purpose::Save {
            self.server.durability.saved_change_count = self.server.durability.saving_change_count;
        }
        let has_log = self.server.durability.log.is_some();
        self.server.durability.log_has_base |= outcome.is_ok() && purpose == Purpose::Rewrite && has_log;
        if is_aborted && outcome.is_err() { Ok(()) } else { self.conclude(purpose, outcome) }
    }

    fn conclude(&mut self, purpose: Purpose, outcome: io::Result<()>) -> io::Result<()> {
        let now_ms = self.server.now_ms();
        let history = self.server.durability.history(purpose);
        let duration_ms = now_ms - history.last_start_ms;
        (history.has_failed, history.last_end_ms, history.last_duration_ms) =
            (outcome.is_err(), now_ms, Some(duration_ms));
        history.count += 1;
        let work = match purpose {
            Purpose::Save => "Saving the snapshot",
            Purpose::Rewrite => "Rewriting the log",
            Purpose::Sync => "Making a snapshot for replicas",
        };
        match &outcome {
            Ok(()) => {
                history.last_success_ms = now_ms;
                log::info!("{work} is done");
            }
            Err(error) => log::error!("{work} failed: {error}"),
        }
        let reply = |reply: &mut Reply| match &outcome {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(format!("ERR {work} failed: {error}")),
        };
        let served = self
            .server
            .durability
            .savers
            .extract_if(.., |(_, is_served)| *is_served && purpose == Purpose::Save);
        for (client, _) in served.collect::<Vec<_>>() {
            self.server.unblock(client, self.store, Some(&reply));
        }
        outcome
    }

    pub fn abort_job_for(&mut self, purpose: Purpose) {
        self.server.durability.history(purpose).is_scheduled = false;
        if let Some(job) = self.server.durability.job.as_mut().filter(|job| job.purpose == purpose) {
            job.abort(self.store);
            if purpose == Purpose::Sync {
                self.server.call_off_transfer();
            }
        }
    }

    /// Saves or rewrites while everybody waits.
    pub fn run_job_now(&mut self, purpose: Purpose) -> io::Result<()> {
        _ = self.finish_job();
        self.start_job(purpose)?;
        self.finish_job()
    }

    /// Puts the data on disk and stops the server. False, with the server going on, if data would be lost.
    pub fn shut_down(&mut self, options: Shutdown) -> bool {
        self.save_after_flush();
        let durability = &self.server.durability;
        let is_loaded = durability.load.is_none();
        let saves = options.saves.unwrap_or(!self.server.config.save.is_empty()) && is_loaded;
        // A log that was just switched on holds nothing until its first rewrite is done.
        let lacks_base = self.server.config.appendonly
            && is_loaded
            && !durability.log_has_base
            && self.server.busy.is_none();
        self.abort_job_for(Purpose::Save);
        if !lacks_base || self.server.durability.log.is_none() {
            self.abort_job_for(Purpose::Rewrite);
        }
        _ = self.finish_job();
        let has_log =
            !lacks_base || self.server.durability.log_has_base || self.run_job_now(Purpose::Rewrite).is_ok();
        let has_saved = !saves || self.run_job_now(Purpose::Save).is_ok();
        if !(has_log && has_saved || options.is_forced) {
            log::error!("Not stopping, as data would be lost. SHUTDOWN NOSAVE FORCE stops in any case");
            return false;
        }
        self.server.submit_effects();
        let position = self.server.durability.log().map(Appender::position);
        if let Err(error) = self.server.close_log(self.store) {
            log::error!("The last writes could not be logged, and were not acknowledged: {error}");
        } else if let Some(Err(error)) = position.map(|position| self.server.save_checkpoint(position)) {
            log::warn!("Replication will need a full sync, as its offset cannot be saved: {error}");
        }
        self.server.gates |= Gates::STOPPING;
        true
    }
}
