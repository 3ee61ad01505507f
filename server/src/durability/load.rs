//! Loading at start-up, in slices, so that clients are told `LOADING` meanwhile.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slabline_persistence::disk::{Access, FileReader};
use slabline_persistence::log::{LogWriter, Replay};
use slabline_persistence::rdb::{Reader, Record};
use slabline_persistence::recovery::{self, Conflict, Plan};
use slabline_persistence::snapshot;
use slabline_storage::Store;

use super::{Durability, Purpose, access_for, names};
use crate::engine::{Engine, Gates, Replayer, Server};
use crate::rdb_value::{Loader, same_data};
use crate::replication::Checkpoint;
use crate::scripting::Policy;

pub(super) type Loaded<T = ()> = Result<T, Box<dyn Error>>;

/// A small data set is loaded before any client is answered.
const FIRST_SLICE: Duration = Duration::from_millis(100);
const SLICE: Duration = Duration::from_millis(5);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// No key takes less of a file, so a size that a file claims can be no more than its length over this.
const MIN_KEY_BYTES: u64 = 4;

enum Source {
    Nothing,
    Snapshot(Box<Reader<FileReader>>, PathBuf),
    /// A primary's snapshot, on a server that is running.
    Synced(Box<Reader<FileReader>>),
    Log {
        replay: Box<Replay>,
        replayer: Replayer,
        must_equal_snapshot: Option<Box<Conflict>>,
        has_base_left: bool,
    },
}

pub struct Load {
    source: Source,
    checkpoint: Checkpoint,
    loader: Loader,
    total_bytes: u64,
    started: Instant,
    last_report: Instant,
}

impl Load {
    fn of(source: Source, total_bytes: u64) -> Self {
        let (mut loader, now) = (Loader::default(), Instant::now());
        loader.max_keys_hint = (total_bytes / MIN_KEY_BYTES) as _;
        Self {
            source,
            checkpoint: Checkpoint::default(),
            loader,
            total_bytes,
            started: now,
            last_report: now,
        }
    }

    fn loaded_bytes(&self) -> u64 {
        match &self.source {
            Source::Nothing => 0,
            Source::Snapshot(reader, _) | Source::Synced(reader) => reader.offset(),
            Source::Log { replay, .. } => replay.bytes_read(),
        }
    }

    /// False at the end.
    pub(super) fn step(&mut self, engine: &mut Engine<'_>) -> Loaded<bool> {
        match &mut self.source {
            Source::Nothing => Ok(false),
            Source::Snapshot(reader, path) => {
                load_keys(&mut self.loader, reader, path, engine.store, engine.server)
            }
            Source::Synced(reader) => {
                let has_more = self.loader.step(reader, engine.store, |_| {})?;
                // Watchers and caches were told when the old data went.
                engine.store.journal().clear();
                Ok(has_more)
            }
            Source::Log { replay, has_base_left: has_base_left @ true, .. } => {
                let path = replay.path().to_owned();
                let load = |base| load_keys(&mut self.loader, base, &path, engine.store, engine.server);
                *has_base_left = replay.base().map_or(Ok(false), load)?;
                Ok(true)
            }
            Source::Log { replay, replayer, .. } => {
                let Some(chunk) = replay.next_chunk()? else { return Ok(false) };
                if chunk.starts_file {
                    replayer.begin_file();
                }
                replayer.run(engine, chunk.commands).map_err(|error| {
                    let (path, cause) = (chunk.path.display(), error.text().escape_ascii());
                    format!(
                        "{path}, offset {}: a command at or after this offset fails: {cause}",
                        chunk.offset
                    )
                })?;
                Ok(true)
            }
        }
    }
}

fn load_keys(
    loader: &mut Loader,
    reader: &mut Reader<FileReader>,
    path: &Path,
    store: &mut Store,
    server: &mut Server,
) -> Loaded<bool> {
    let mut libraries = Vec::new();
    let on_other = |record: Record<'_>| match record {
        Record::Library(source) => libraries.push(source.to_vec()),
        Record::ModuleState { module } => {
            log::warn!("{} holds settings of the module {module}, which are left out", path.display());
        }
        _ => {}
    };
    let progress =
        loader.step(reader, store, on_other).map_err(|error| format!("{}, {error}", path.display()))?;
    for source in libraries {
        server.scripting.load_library(&source, Policy::Replace, false, &server.config).map_err(|error| {
            format!("{} holds a function library that fails: {}", path.display(), error.text().escape_ascii())
        })?;
    }
    Ok(progress)
}

impl Durability {
    /// The bytes loaded so far, and in all, while loading.
    pub fn load_progress(&self) -> Option<(u64, u64)> {
        self.load.as_ref().map(|load| (load.loaded_bytes(), load.total_bytes))
    }
}

impl Engine<'_> {
    /// Claims the files, decides what to load, and loads for a moment. The loop's turns load the rest.
    pub fn begin_loading(&mut self) -> Loaded {
        let Server { config, durability, .. } = &mut *self.server;
        durability.claim(config)?;
        let plan = recovery::plan(&durability.disk, &names(config), config.appendonly)?;
        self.server.durability.load = Some(Box::new(self.open_load(plan)?));
        self.server.gates |= Gates::LOADING;
        self.server.resume_replication(Checkpoint::default(), self.store);
        self.load_for(FIRST_SLICE)
    }

    pub(super) fn open_load(&mut self, plan: Plan) -> Loaded<Load> {
        let Server { config, durability, .. } = &*self.server;
        let (disk, names) = (&durability.disk, names(config));
        let mut checkpoint = Checkpoint::default();
        let (source, total_bytes) = match plan {
            Plan::Nothing => (Source::Nothing, 0),
            Plan::Snapshot => {
                let path = names.snapshot_path();
                let len = disk.stat(&path)?.map_or(0, |stat| stat.len);
                checkpoint = Checkpoint::read(snapshot::open(&**disk, &path)?);
                // A key that has expired must go from replicas too, so it is loaded and then removed.
                self.store.pause_expiry(checkpoint.is_whole());
                (Source::Snapshot(Box::new(snapshot::open(&**disk, &path)?), path), len)
            }
            plan => {
                let replay = Box::new(Replay::open(disk, &names, config.aof_load_truncated)?);
                let must_equal_snapshot =
                    if let Plan::LogIfSameData(conflict) = plan { Some(conflict) } else { None };
                self.store.pause_expiry(true);
                let len = replay.total_bytes()?;
                (
                    Source::Log {
                        replay,
                        replayer: Replayer::default(),
                        must_equal_snapshot,
                        has_base_left: true,
                    },
                    len,
                )
            }
        };
        Ok(Load { checkpoint, ..Load::of(source, total_bytes) })
    }

    pub(super) fn begin_loading_synced(&mut self, reader: Reader<FileReader>, total_bytes: u64) {
        self.store.pause_expiry(true);
        self.server.durability.load = Some(Box::new(Load::of(Source::Synced(Box::new(reader)), total_bytes)));
        self.server.gates |= Gates::LOADING;
    }

    pub(super) fn continue_loading(&mut self) {
        if !self.server.is_stopping()
            && let Err(error) = self.load_for(SLICE)
        {
            self.server.durability.load_failure = Some(error);
            self.server.gates |= Gates::STOPPING;
        }
    }

    fn load_for(&mut self, slice: Duration) -> Loaded {
        let Some(mut load) = self.server.durability.load.take() else { return Ok(()) };
        let end = Instant::now() + slice;
        while load.step(self)? {
            let now = Instant::now();
            if now >= load.last_report + PROGRESS_INTERVAL {
                load.last_report = now;
                log::info!("Loading: {}% done", load.loaded_bytes() * 100 / load.total_bytes.max(1));
            }
            if now >= end {
                self.server.durability.load = Some(load);
                return Ok(());
            }
        }
        self.finish_loading(*load)
    }

    /// Up to here, no file has changed.
    fn finish_loading(&mut self, Load { source, mut checkpoint, loader, started, .. }: Load) -> Loaded {
        self.store.pause_expiry(false);
        let (disk, names) = (self.server.durability.disk.clone(), names(&self.server.config));
        let (origin, log_end) = match source {
            Source::Nothing => (None, None),
            Source::Snapshot(_, path) => (Some(path), None),
            Source::Synced(_) => {
                log::info!("Loaded the primary's snapshot in {:.3} s", started.elapsed().as_secs_f64());
                self.server.open_gates(Gates::LOADING);
                self.server.update_listeners(self.store);
                return Ok(());
            }
            Source::Log { replayer, .. } if replayer.is_in_transaction() => {
                return Err(
                    format!("{} holds a transaction with no end", names.log_folder_path().display()).into()
                );
            }
            Source::Log { replay, must_equal_snapshot, .. } => {
                let end = replay.finish()?;
                if let Some(conflict) = must_equal_snapshot
                    && !self.equals_snapshot(&names.snapshot_path())?
                {
                    return Err(conflict.to_string().into());
                }
                (Some(names.log_folder_path()), Some(end))
            }
        };
        if access_for(&self.server.config) == Access::Write {
            for path in recovery::remove_litter(&*disk, &names)? {
                log::info!("Removed {}, which an interrupted save left behind", path.display());
            }
        }
        if let Some(end) = log_end {
            checkpoint = end.position.and_then(|end| self.server.saved_checkpoint(end)).unwrap_or_default();
            end.torn_tail.iter().for_each(|tail| log::warn!("Cutting off a torn tail: {tail}"));
            self.server.start_log(LogWriter::resume(&disk, &names, end)?, self.store)?;
            self.server.durability.log_has_base = true;
        } else if self.server.config.appendonly {
            self.run_job_now(Purpose::Rewrite).map_err(|error| format!("cannot create the log: {error}"))?;
            self.server.durability.rewrites = Default::default();
        }

        let durability = &mut self.server.durability;
        (durability.keys_loaded, durability.keys_expired_on_load) = (loader.keys_loaded, loader.keys_expired);
        durability.saved_write_count = self.store.write_count();
        self.server.stats.forget_commands();
        self.store.reset_stats();
        self.server.open_gates(Gates::LOADING);
        self.server.resume_replication(checkpoint, self.store);
        let loaded =
            origin.map_or(format!("found no data in {}", self.server.config.dir.display()), |origin| {
                let keys: usize = (0..self.store.databases()).map(|db| self.store.summary(db).keys).sum();
                let (noun, secs) = (if keys == 1 { "key" } else { "keys" }, started.elapsed().as_secs_f64());
                format!("loaded {keys} {noun} from {} in {secs:.3} s", origin.display())
            });
        self.server.announce(&loaded);
        Ok(())
    }

    fn equals_snapshot(&mut self, path: &Path) -> Loaded<bool> {
        log::info!("Checking that {} holds the same data as the log", path.display());
        let (mut other, mut loader) = (Store::new(self.store.databases()), Loader::default());
        other.set_time(self.store.now_ms());
        let mut reader = snapshot::open(&*self.server.durability.disk, path)?;
        while loader
            .step(&mut reader, &mut other, |_| {})
            .map_err(|error| format!("{}, {error}", path.display()))?
        {}
        let is_same = same_data(self.store, &mut other);
        self.store.reclaimer().discard(other);
        Ok(is_same)
    }
}

impl Server {
    fn announce(&self, loaded: &str) {
        use crate::config::AppendFsync::*;
        let durability = match (self.config.appendonly, self.config.appendfsync) {
            (true, Always) => "every write is synced to disk before its reply",
            (true, EverySecond) => "every write is logged before its reply, and synced within a second",
            (true, Never) => "every write is logged before its reply, and synced when the system chooses",
            (false, _) if self.config.save.is_empty() => "nothing is saved",
            (false, _) => "data is saved in snapshots only",
        };
        let addresses = self.listeners.iter().flat_map(|listeners| listeners.addresses()).collect::<Vec<_>>();
        log::info!(
            "Slabline {}. Ready to accept connections on {}; {loaded}; {durability}",
            crate::VERSION,
            addresses.join(", ")
        );
    }
}
