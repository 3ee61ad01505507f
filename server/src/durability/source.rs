//! Reads a snapshot or an AOF into the store, a step at a time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slabline_persistence::disk::{Disk, FileReader, SimDisk};
use slabline_persistence::log::{LogEnd, Replay};
use slabline_persistence::rdb::{Reader, Record};
use slabline_persistence::recovery::{Doubt, Likeness};
use slabline_persistence::snapshot;
use slabline_storage::Store;

use super::comparison::Comparison;
use crate::config::Config;
use crate::engine::{Engine, NoSockets, Replayer, SavedRules, Server};
use crate::rdb_value::Loader;
use crate::scripting::Policy;

pub type Loaded<T = ()> = Result<T, Box<dyn Error>>;

/// No key takes less of a file, so a size that a file claims can be no more than its length over this.
const MIN_KEY_BYTES: u64 = 4;

pub fn loader_for(file_bytes: u64) -> Loader {
    let mut loader = Loader::default();
    loader.max_keys_hint = (file_bytes / MIN_KEY_BYTES) as _;
    loader
}

pub struct SnapshotSource {
    reader: Reader<FileReader>,
    pub path: PathBuf,
    pub total_bytes: u64,
    pub loader: Loader,
}

impl SnapshotSource {
    pub fn open(disk: &dyn Disk, path: PathBuf) -> Loaded<Self> {
        let total_bytes = disk.stat(&path)?.map_or(0, |stat| stat.len);
        Ok(Self { reader: snapshot::open(disk, &path)?, path, total_bytes, loader: loader_for(total_bytes) })
    }

    pub fn bytes_read(&self) -> u64 {
        self.reader.offset()
    }

    /// False at the end.
    pub fn step(&mut self, engine: &mut Engine<'_>) -> Loaded<bool> {
        load_keys(&mut self.loader, &mut self.reader, &self.path, engine)
    }
}

/// The snapshot that an AOF is compared with.
enum Rival {
    Loading {
        source: Box<SnapshotSource>,
        store: Box<Store>,
        libraries: Vec<Vec<u8>>,
        searches: bool,
    },
    Loaded(Box<Comparison>),
    /// Neither the same data nor earlier.
    Unreadable,
}

pub struct AofSource {
    replay: Replay,
    replayer: Replayer,
    has_base_left: bool,
    rival: Option<Rival>,
    search_from_offset: u64,
    pub total_bytes: u64,
    pub loader: Loader,
}

impl AofSource {
    /// Nothing expires from here on, since a later command may prolong it.
    pub fn new(replay: Replay, store: &mut Store) -> Loaded<Self> {
        store.pause_expiry(true);
        let total_bytes = replay.total_bytes()?;
        Ok(Self {
            replay,
            replayer: Replayer::default(),
            has_base_left: true,
            rival: None,
            search_from_offset: 0,
            total_bytes,
            loader: loader_for(total_bytes),
        })
    }

    pub fn compare_with(&mut self, source: SnapshotSource, doubt: &Doubt, own: &Store) {
        log::info!("Comparing the data of {} with the AOF's", source.path.display());
        let mut store = Box::new(Store::new(own.databases()));
        store.set_time(own.now_ms());
        let (source, searches) = (Box::new(source), doubt.harmless.is_some());
        self.rival = Some(Rival::Loading { source, store, libraries: Vec::new(), searches });
        self.search_from_offset = doubt.from_offset;
    }

    pub fn bytes_read(&self) -> u64 {
        self.replay.bytes_read()
    }

    /// False at the end.
    pub fn step(&mut self, engine: &mut Engine<'_>) -> Loaded<bool> {
        if matches!(self.rival, Some(Rival::Loading { .. })) {
            self.rival = self.rival.take().map(|rival| rival.load_some(self.total_bytes));
        } else if self.has_base_left {
            let path = self.replay.path().to_owned();
            let load = |base| load_keys(&mut self.loader, base, &path, engine);
            self.has_base_left = self.replay.base().map_or(Ok(false), load)?;
        } else {
            return self.run_chunk(engine);
        }
        Ok(true)
    }

    fn run_chunk(&mut self, engine: &mut Engine<'_>) -> Loaded<bool> {
        let is_late_enough = self.replay.position().map_or(0, |at| at.offset) >= self.search_from_offset;
        let Some(chunk) = self.replay.next_chunk()? else { return Ok(false) };
        if chunk.starts_file {
            self.replayer.begin_file();
        }
        let mut rest = chunk.commands;
        while !rest.is_empty() {
            let mut len = rest.len();
            if let Some(Rival::Loaded(comparison)) = &mut self.rival
                && is_late_enough
                && comparison.is_searching()
            {
                if !self.replayer.is_in_transaction() {
                    comparison.look(engine.store);
                }
                let concerning = Replayer::find(rest, |_, request| comparison.is_concerned_by(request));
                len = concerning.map_or(len, |command| command.end);
            }
            let offset = chunk.offset + (chunk.commands.len() - rest.len()) as u64;
            self.replayer
                .run(engine, &rest[..len])
                .map_err(|failure| failure.describe(chunk.path, offset))?;
            rest = &rest[len..];
        }
        Ok(true)
    }

    /// Also says how the snapshot compared, if one was.
    pub fn finish(self, engine: &mut Engine<'_>) -> Loaded<(LogEnd, Likeness)> {
        if self.replayer.is_in_transaction() {
            return Err(format!("{} holds a transaction with no end", self.replay.path().display()).into());
        }
        let libraries = engine.server.scripting.libraries.iter().map(|library| library.source.to_vec());
        let likeness = match self.rival {
            Some(Rival::Loaded(comparison)) => comparison.finish(engine.store, libraries.collect()),
            _ => Likeness::Different,
        };
        Ok((self.replay.finish()?, likeness))
    }

    pub fn load_all(mut self, engine: &mut Engine<'_>) -> Loaded<Likeness> {
        while self.step(engine)? {}
        Ok(self.finish(engine)?.1)
    }
}

impl Rival {
    fn load_some(self, aof_bytes: u64) -> Self {
        let Self::Loading { mut source, mut store, mut libraries, searches } = self else { return self };
        let on_other = |record: Record<'_>| {
            if let Record::Library(text) = record {
                libraries.push(text.to_vec());
            }
        };
        match source.loader.step(&mut source.reader, &mut store, on_other) {
            Ok(true) => Self::Loading { source, store, libraries, searches },
            Ok(false) => {
                let file_bytes = searches.then_some(aof_bytes + source.total_bytes);
                Self::Loaded(Box::new(Comparison::new(*store, libraries, file_bytes)))
            }
            Err(error) => {
                log::warn!("{}, {error}", source.path.display());
                Self::Unreadable
            }
        }
    }
}

fn load_keys(
    loader: &mut Loader,
    reader: &mut Reader<FileReader>,
    path: &Path,
    Engine { store, server, .. }: &mut Engine<'_>,
) -> Loaded<bool> {
    let (mut libraries, mut rules) = (Vec::new(), SavedRules::default());
    let on_other = |record: Record<'_>| match record {
        Record::Library(source) => libraries.push(source.to_vec()),
        Record::ModuleState { module } => {
            log::warn!("{} holds settings of the module {module}, which are left out", path.display());
        }
        other => rules.take_field(&other),
    };
    let progress =
        loader.step(reader, store, on_other).map_err(|error| format!("{}, {error}", path.display()))?;
    server.load_rules(&rules, store);
    for source in libraries {
        server.scripting.load_library(&source, Policy::Replace, false, &server.config).map_err(|error| {
            format!("{} holds a function library that fails: {}", path.display(), error.text().escape_ascii())
        })?;
    }
    Ok(progress)
}

/// Loads files into a server of their own, which has no sockets and no real disk.
pub fn load_apart<T>(
    config: &Config,
    now_us: i64,
    load: impl FnOnce(&mut Engine<'_>) -> Loaded<T>,
) -> Loaded<(Store, Server, T)> {
    let (mut config, disk) = (config.clone(), SimDisk::new(0, &config.dir));
    config.file = None;
    let (mut store, mut server) = Server::new(config, now_us, disk.shared(), Arc::new(|| {}));
    let outcome = load(&mut Engine { store: &mut store, server: &mut server, sockets: &mut NoSockets })?;
    Ok((store, server, outcome))
}

/// Fails as a start with this config would.
pub fn rehearse(replay: Replay, config: &Config, now_us: i64) -> Loaded {
    load_apart(config, now_us, |engine| AofSource::new(replay, engine.store)?.load_all(engine)).map(drop)
}
