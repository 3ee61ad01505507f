//! Keeping the data on disk: loading it, feeding the log, and taking snapshots.
//!
//! The loop decides and the helper threads wait: nothing here blocks on the disk while clients are served,
//! other than switching the log off and stopping.

mod checkpoint;
mod claims;
mod comparison;
mod flushing;
mod load;
mod reload;
mod replacing;
mod save;
mod snapshot_job;
mod source;
mod staging;

use std::error::Error as AnyError;
use std::io;
use std::sync::Arc;

use load::Load;
pub use reload::Reload;
pub use replacing::Incoming;
pub use save::{History, Purpose, Shutdown};
use slabline_persistence::Names;
use slabline_persistence::custody::Custody;
use slabline_persistence::disk::{Access, Disk};
use slabline_persistence::log::{self as append_log, Appender, Fsync, LogWriter, Queued};
use slabline_storage::Store;
use snapshot_job::Job;
pub use source::rehearse;
pub use staging::MIN_STAGED_BYTES;

use crate::config::{AppendFsync, Config, set_failure};
use crate::engine::{ClientKey, Engine, Gates, Server};
use crate::error::Error;

/// Interrupts the loop's sleep, from any thread.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

struct Log {
    appender: Appender,
    settings: append_log::Settings,
    /// The log's offsets less the effect stream's.
    offset_shift: u64,
}

pub struct Durability {
    disk: Arc<dyn Disk>,
    wake: Wake,
    claims: claims::Claims,
    custody: Arc<Custody>,
    log: Option<Log>,
    /// False until a new log's first rewrite is done.
    log_has_base: bool,
    load: Option<Box<Load>>,
    load_failure: Option<Box<dyn AnyError>>,
    job: Option<Job>,
    stagings: staging::Stagings,
    pub saves: History,
    pub rewrites: History,
    syncs: History,
    /// The count of changes at the instant of the last good snapshot, and of the running one.
    saved_change_count: u64,
    saving_change_count: u64,
    flushes: flushing::Flushes,
    /// Clients in `SAVE`, and whether the running snapshot began after they asked.
    savers: Vec<(ClientKey, bool)>,
    /// Writers that wait for the snapshot's thread to catch up.
    throttled: Vec<ClientKey>,
    /// Only the first is logged.
    pub has_replayed_script_error: bool,
    pub keys_loaded: u64,
    pub keys_expired_on_load: u64,
}

fn names(config: &Config) -> Names {
    let text = |name: &std::path::Path| name.to_string_lossy().into_owned();
    Names {
        folder: config.dir.clone(),
        snapshot: text(&config.dbfilename),
        log_folder: text(&config.appenddirname),
        log: text(&config.appendfilename),
    }
}

fn access_for(config: &Config) -> Access {
    if config.appendonly || !config.save.is_empty() { Access::Write } else { Access::Read }
}

impl Durability {
    pub fn new(disk: Arc<dyn Disk>, wake: Wake, now_ms: i64) -> Self {
        Self {
            custody: Arc::new(Custody::new(Arc::clone(&disk))),
            disk,
            wake,
            claims: Default::default(),
            log: None,
            log_has_base: false,
            load: None,
            load_failure: None,
            job: None,
            stagings: Default::default(),
            saves: History::since(now_ms),
            rewrites: History::since(now_ms),
            syncs: History::since(now_ms),
            saved_change_count: 0,
            saving_change_count: 0,
            flushes: Default::default(),
            savers: Vec::new(),
            throttled: Vec::new(),
            has_replayed_script_error: false,
            keys_loaded: 0,
            keys_expired_on_load: 0,
        }
    }

    pub fn log(&self) -> Option<&Appender> {
        self.log.as_ref().map(|log| &log.appender)
    }

    pub fn wake(&self) -> &Wake {
        &self.wake
    }

    pub fn take_load_failure(&mut self) -> Option<Box<dyn AnyError>> {
        self.load_failure.take()
    }

    /// Whether the loop should come straight back.
    #[inline]
    pub fn has_pending_work(&self) -> bool {
        self.load.is_some() || self.job.as_ref().is_some_and(Job::can_walk)
    }

    pub fn forget_client(&mut self, client: ClientKey) {
        self.savers.retain(|&(key, _)| key != client);
    }

    /// Claims the files that `config` uses.
    fn claim(&mut self, config: &Config) -> io::Result<()> {
        let names = names(config);
        self.claims.take_snapshot(&*self.disk, &names, access_for(config))?;
        if config.appendonly { self.claims.take_aof(&*self.disk, &names) } else { Ok(()) }
    }

    /// Does what can fail of a change of config, which [`Engine::tend_files`] then follows.
    pub fn prepare_for(&mut self, old: &Config, new: &Config) -> Result<(), String> {
        if old.dir != new.dir && (self.log.is_some() || self.job.is_some() || self.load.is_some()) {
            return Err(set_failure("dir", "it cannot change while the log is on, or a snapshot is in use"));
        }
        let name = match () {
            _ if old.dir != new.dir => "dir",
            _ if old.dbfilename != new.dbfilename => "dbfilename",
            _ if new.appendonly => "appendonly",
            _ => "save",
        };
        self.claim(new).map_err(|error| {
            _ = self.claim(old);
            set_failure(name, &error.to_string())
        })
    }

    /// The reply to a write while the disk is failing.
    pub fn refusal(&self) -> Error {
        match self.log().and_then(Appender::failure) {
            Some(cause) => Error::new(format!("MISCONF Errors writing to the AOF file: {cause}")),
            None => Error::fixed(
                "MISCONF The last snapshot could not be saved, so writes are refused until one can \
                 (stop-writes-on-bgsave-error). The server's log has the cause.",
            ),
        }
    }
}

impl Server {
    fn log_settings(&self) -> append_log::Settings {
        let fsync = match self.config.appendfsync {
            AppendFsync::Always => Fsync::Always,
            AppendFsync::EverySecond => Fsync::EverySecond,
            AppendFsync::Never => Fsync::Never,
        };
        append_log::Settings {
            fsync,
            stamps_time: self.config.aof_timestamps,
            pause_syncs: self.config.no_appendfsync_on_rewrite && self.durability.job.is_some(),
        }
    }

    fn start_log(&mut self, writer: LogWriter, store: &mut Store) -> io::Result<()> {
        self.submit_effects();
        let (settings, wake) = (self.log_settings(), Arc::clone(&self.durability.wake));
        let appender = Appender::start(writer, settings, move || wake())?;
        let offset_shift = appender.position().offset.wrapping_sub(self.effects.offset());
        self.durability.log = Some(Log { appender, settings, offset_shift });
        self.effects.logged_offset = self.effects.offset();
        self.want_effects(store);
        Ok(())
    }

    /// Starts or stops the effect stream, when the log or replicas have come or gone.
    pub fn want_effects(&mut self, store: &mut Store) {
        if self.durability.log.is_none() {
            self.effects.logged_offset = u64::MAX;
        }
        self.effects.set_wanted(self.durability.log.is_some() || self.replication.takes_effects());
        self.update_listeners(store);
    }

    /// How much of the effect stream would outlast a power cut, if the log is on.
    pub fn synced_effects_offset(&self) -> Option<u64> {
        let log = self.durability.log.as_ref().filter(|_| self.durability.log_has_base)?;
        Some(log.appender.synced().wrapping_sub(log.offset_shift))
    }

    /// Waits until all effects are written and synced. If that fails, their clients get no reply.
    fn close_log(&mut self, store: &mut Store) -> io::Result<()> {
        self.submit_effects();
        let Some(log) = self.durability.log.take() else { return Ok(()) };
        self.durability.log_has_base = false;
        let end = log.appender.position().offset.wrapping_sub(log.offset_shift);
        let closed = log.appender.close();
        self.durability.custody.adopt_log(&names(&self.config));
        let logged_offset = if closed.is_ok() { end } else { self.effects.logged_offset };
        let unlogged = self.clients.iter().filter(|client| client.session.awaited_offset > logged_offset);
        unlogged
            .map(|client| client.session.key)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.clients.kill(key));
        self.want_effects(store);
        closed
    }

    #[inline]
    pub fn submit_effects(&mut self) {
        drop(self.queue_effects());
    }

    /// The same, but the caller may write the AOF's part itself.
    #[inline]
    pub fn queue_effects(&mut self) -> Option<Queued> {
        let (settings, end) = (self.log_settings(), self.effects.whole_units_offset());
        let Self { durability: Durability { log, .. }, effects, replication, .. } = self;
        if log.is_none() && !replication.takes_effects() {
            return None;
        }
        if let Some(log) = log
            && std::mem::replace(&mut log.settings, settings) != settings
        {
            log.appender.configure(settings);
        }
        let mut queued = None;
        effects.hand_over(|effects| {
            replication.record(effects, end);
            match log {
                Some(log) => queued = log.appender.queue(effects),
                None => effects.clear(),
            }
        });
        queued
    }

    /// Takes note of what the log's thread has achieved.
    #[inline]
    pub fn follow_log(&mut self) {
        let Durability { log, saves, .. } = &self.durability;
        if let Some(log) = log {
            self.effects.logged_offset = log.appender.acknowledged().wrapping_sub(log.offset_shift);
        }
        let log_fails = log.as_ref().is_some_and(|log| log.appender.is_failing());
        let saves_fail =
            saves.has_failed && self.config.stop_writes_on_bgsave_error && !self.config.save.is_empty();
        if self.gates.contains(Gates::WRITES_REFUSED) != (log_fails || saves_fail) {
            self.gates.toggle(Gates::WRITES_REFUSED);
            if log_fails || saves_fail {
                log::error!("Refusing writes: {}", String::from_utf8_lossy(self.durability.refusal().text()));
            } else {
                log::info!("The disk works again; accepting writes");
            }
        }
    }
}

impl Engine<'_> {
    /// Comes at the end of each turn of the loop.
    #[inline]
    pub(crate) fn tend_files(&mut self) {
        if self.server.durability.load.is_some() {
            return self.continue_loading();
        }
        let Durability { log, rewrites, .. } = &mut self.server.durability;
        if log.is_none() && self.server.config.appendonly && !rewrites.has_failed {
            rewrites.is_scheduled = true;
        }
        // A rewrite that is under way needs the AOF until its base is written.
        if log.is_some()
            && !self.server.config.appendonly
            && self.server.durability.running() != Some(Purpose::Rewrite)
        {
            match self.server.close_log(self.store) {
                Ok(()) => log::info!("The log is off"),
                Err(error) => log::error!("The log is off, and its last writes were lost: {error}"),
            }
        }
        self.server.submit_effects();
        self.tend_job();
        self.follow_stagings();
        self.server.follow_log();
    }
}
