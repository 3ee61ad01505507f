//! Loading at start-up, in slices, so that clients are told `LOADING` meanwhile.

use std::time::{Duration, Instant};

use slabline_persistence::Names;
use slabline_persistence::custody::Standing;
use slabline_persistence::disk::{Access, FileReader};
use slabline_persistence::log::{LogWriter, Replay};
use slabline_persistence::rdb::Reader;
use slabline_persistence::recovery::{self, Doubt, Likeness, Plan};
use slabline_persistence::snapshot;

use super::source::{AofSource, Loaded, SnapshotSource, load_apart, loader_for};
use super::{Durability, Purpose, access_for, names};
use crate::engine::{Engine, Gates, Server};
use crate::rdb_value::Loader;
use crate::replication::Checkpoint;

/// A small data set is loaded before any client is answered.
const FIRST_SLICE: Duration = Duration::from_millis(100);
const SLICE: Duration = Duration::from_millis(5);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

enum Source {
    Nothing,
    Snapshot(Box<SnapshotSource>, Checkpoint),
    /// A primary's snapshot, on a server that is running.
    Synced {
        reader: Box<Reader<FileReader>>,
        loader: Box<Loader>,
        total_bytes: u64,
    },
    Aof(Box<AofSource>, Option<Box<Doubt>>),
}

pub struct Load {
    source: Source,
    started: Instant,
    last_report: Instant,
}

impl Load {
    fn of(source: Source) -> Box<Self> {
        let now = Instant::now();
        Box::new(Self { source, started: now, last_report: now })
    }

    fn progress(&self) -> (u64, u64) {
        match &self.source {
            Source::Nothing => (0, 0),
            Source::Snapshot(source, _) => (source.bytes_read(), source.total_bytes),
            Source::Synced { reader, total_bytes, .. } => (reader.offset(), *total_bytes),
            Source::Aof(source, _) => (source.bytes_read(), source.total_bytes),
        }
    }

    /// False at the end.
    fn step(&mut self, engine: &mut Engine<'_>) -> Loaded<bool> {
        match &mut self.source {
            Source::Nothing => Ok(false),
            Source::Snapshot(source, _) => source.step(engine),
            Source::Synced { reader, loader, .. } => {
                let has_more = loader.step(reader, engine.store, |_| {})?;
                // Watchers and caches were told when the old data went.
                engine.store.journal().clear();
                Ok(has_more)
            }
            Source::Aof(source, _) => source.step(engine),
        }
    }
}

impl Durability {
    /// The bytes loaded so far, and in all, while loading.
    pub fn load_progress(&self) -> Option<(u64, u64)> {
        self.load.as_ref().map(|load| load.progress())
    }
}

impl Engine<'_> {
    /// Claims the files, decides what to load, and loads for a moment. The loop's turns load the rest.
    pub fn begin_loading(&mut self) -> Loaded {
        let Server { config, durability, .. } = &mut *self.server;
        let names = names(config);
        if config.appendonly_follows_folder {
            config.appendonly = recovery::has_log(&durability.disk, &names)?;
        }
        durability.claim(config)?;
        let plan = recovery::plan(&durability.custody, &names, config.appendonly)?;
        self.server.durability.load = Some(Load::of(self.open_source(plan, &names)?));
        self.server.gates |= Gates::LOADING;
        self.server.resume_replication(Checkpoint::default(), self.store);
        self.load_for(FIRST_SLICE)
    }

    fn open_source(&mut self, plan: Plan, names: &Names) -> Loaded<Source> {
        let Server { config, durability: Durability { disk, custody, .. }, now_us, .. } = &*self.server;
        let open_snapshot = || SnapshotSource::open(&**disk, names.snapshot_path());
        let open_aof = |store: &mut _, doubt: Option<&Doubt>| -> Loaded<_> {
            let mut source = AofSource::new(Replay::open(disk, names, config.aof_load_truncated)?, store)?;
            if let Some(doubt) = doubt {
                source.compare_with(open_snapshot()?, doubt, store);
            }
            Ok(Box::new(source))
        };
        match plan {
            Plan::Nothing => return Ok(Source::Nothing),
            Plan::Log => return Ok(Source::Aof(open_aof(self.store, None)?, None)),
            Plan::LogUnless(doubt) => {
                return Ok(Source::Aof(open_aof(self.store, Some(&doubt))?, Some(doubt)));
            }
            Plan::Snapshot => {}
            Plan::SnapshotUnless(doubt) => {
                let compared =
                    load_apart(config, *now_us, |it| open_aof(it.store, Some(&doubt))?.load_all(it));
                doubt.settle(
                    compared.map_or(Likeness::Different, |(.., likeness)| likeness),
                    custody,
                    names,
                )?;
            }
        }
        custody.adopt_snapshot(names, Standing::Replaceable)?;
        let checkpoint = Checkpoint::read(snapshot::open(&**disk, &names.snapshot_path())?);
        // A key that has expired must go from replicas too, so it is loaded and then removed.
        self.store.pause_expiry(checkpoint.is_whole());
        Ok(Source::Snapshot(Box::new(open_snapshot()?), checkpoint))
    }

    pub(super) fn begin_loading_synced(&mut self, reader: Reader<FileReader>, total_bytes: u64) {
        self.store.pause_expiry(true);
        let (reader, loader) = (Box::new(reader), Box::new(loader_for(total_bytes)));
        self.server.durability.load = Some(Load::of(Source::Synced { reader, loader, total_bytes }));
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
                let (loaded_bytes, total_bytes) = load.progress();
                log::info!("Loading: {}% done", loaded_bytes * 100 / total_bytes.max(1));
            }
            if now >= end {
                self.server.durability.load = Some(load);
                return Ok(());
            }
        }
        self.finish_loading(*load)
    }

    /// Up to here, no file has changed.
    fn finish_loading(&mut self, Load { source, started, .. }: Load) -> Loaded {
        let (disk, names) = (self.server.durability.disk.clone(), names(&self.server.config));
        let (custody, mut checkpoint) = (self.server.durability.custody.clone(), Checkpoint::default());
        let counts_of = |loader: &Loader| (loader.keys_loaded, loader.keys_expired);
        self.store.pause_expiry(false);
        let (origin, counts, log_end) = match source {
            Source::Nothing => (None, (0, 0), None),
            Source::Snapshot(source, saved) => {
                checkpoint = saved;
                (Some(source.path), counts_of(&source.loader), None)
            }
            Source::Synced { .. } => {
                log::info!("Loaded the primary's snapshot in {:.3} s", started.elapsed().as_secs_f64());
                self.server.open_gates(Gates::LOADING);
                self.server.update_listeners(self.store);
                return Ok(());
            }
            Source::Aof(source, doubt) => {
                let counts = counts_of(&source.loader);
                let (end, likeness) = source.finish(self)?;
                doubt.map_or(Ok(()), |doubt| doubt.settle(likeness, &custody, &names))?;
                (Some(names.log_folder_path()), counts, Some(end))
            }
        };
        if self.server.config.appendonly {
            custody.set_aside_strays(&names, log_end.as_ref().and_then(|end| end.position))?;
        }
        if access_for(&self.server.config) == Access::Write {
            for path in recovery::remove_litter(&*disk, &names, self.server.config.appendonly)? {
                log::info!("Removed {}, which an interrupted save left behind", path.display());
            }
        }
        if let Some(end) = log_end {
            checkpoint = end.position.and_then(|end| self.server.saved_checkpoint(end)).unwrap_or_default();
            end.torn_tail.iter().for_each(|tail| log::warn!("Cutting off a torn tail: {tail}"));
            let writer = LogWriter::resume(&disk, &names, end)?;
            custody.try_to_record(&names, writer.position());
            self.server.start_log(writer, self.store)?;
            self.server.durability.log_has_base = true;
        } else if self.server.config.appendonly {
            self.run_job_now(Purpose::Rewrite).map_err(|error| format!("cannot create the log: {error}"))?;
            self.server.durability.rewrites = Default::default();
        }

        let durability = &mut self.server.durability;
        (durability.keys_loaded, durability.keys_expired_on_load) = counts;
        durability.saved_change_count = durability.change_count(self.store);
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
