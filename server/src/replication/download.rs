//! A replica takes in its primary's snapshot. A thread loads it into a second store as it arrives, and writes it
//! to a file. Only when it has proved whole do those take the place of the old data and files.
//!
//! Where both data sets might not fit in memory, the thread only checks it, and the loop then loads the file.
//! A cache whose disk cannot take that file holds both after all.

use std::error::Error;
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;

use slabline_persistence::disk::PendingFile;
use slabline_persistence::rdb::{Reader, Record};
use slabline_storage::{Store, give_way, run_in_background};

use super::Checkpoint;
use super::upstream::Stage;
use crate::durability::{Incoming, Wake};
use crate::engine::{Engine, Input, SavedRules};
use crate::rdb_value::Loader;
use crate::scripting::Policy;

const MAX_QUEUED_PIECES: usize = 16;
const END_MARK_BYTES: usize = 40;

/// So much old data can always stay in memory while the new arrives.
const SMALL_STORE_BYTES: usize = 64 << 20;

/// How the snapshot's end shows.
pub(super) enum Ending {
    After {
        bytes_left: u64,
    },
    /// The last bytes so far are held back, since they may be the mark.
    Mark {
        mark: Vec<u8>,
        held: Vec<u8>,
    },
    Reached,
}

impl Ending {
    pub fn parse(line: &str) -> Option<Self> {
        match line.strip_prefix("$EOF:") {
            Some(mark) => {
                (mark.len() == END_MARK_BYTES).then(|| Self::Mark { mark: mark.into(), held: Vec::new() })
            }
            None => {
                Some(Self::After { bytes_left: line.strip_prefix('$')?.parse().ok().filter(|&len| len > 0)? })
            }
        }
    }

    /// Leaves in `piece` what belongs to the snapshot, and returns what follows it.
    fn cut(&mut self, piece: &mut Vec<u8>) -> Vec<u8> {
        let (is_reached, rest) = match self {
            Self::After { bytes_left } => {
                let rest = piece.split_off((*bytes_left).min(piece.len() as u64) as usize);
                *bytes_left -= piece.len() as u64;
                (*bytes_left == 0, rest)
            }
            Self::Mark { mark, held } => {
                piece.splice(..0, held.drain(..));
                *held = piece.split_off(piece.len().saturating_sub(END_MARK_BYTES));
                (held == mark, Vec::new())
            }
            Self::Reached => (true, std::mem::take(piece)),
        };
        if is_reached {
            *self = Self::Reached;
        }
        rest
    }
}

/// A snapshot that has proved whole.
struct Received {
    /// `None` if it was only checked.
    store: Option<Store>,
    file: Option<Incoming>,
    libraries: Vec<Vec<u8>>,
    rules: SavedRules,
    db: usize,
}

pub(super) struct Download {
    /// The id and offset of its data.
    position: (String, u64),
    ending: Ending,
    pub received_bytes: u64,
    /// Whether it is loaded as it arrives, beside the old data.
    pub is_loading: bool,
    /// An empty piece marks the end.
    pieces: mpsc::Sender<Vec<u8>>,
    queued_count: Arc<AtomicUsize>,
    outcome: mpsc::Receiver<Result<Received, String>>,
}

impl Download {
    pub fn start(position: (String, u64), ending: Ending, engine: &mut Engine<'_>) -> io::Result<Self> {
        let Engine { store, server, .. } = engine;
        let upstream = server.replication.upstream.as_ref();
        let disk_failed = upstream.map(|it| Arc::clone(&it.disk_failed)).unwrap_or_default();
        let mut keeps_data =
            store.memory_bytes() <= SMALL_STORE_BYTES || server.config.replication.loads_beside_old_data();
        let mut file = server.file_for_sync(false)?;
        if file.is_none() && !keeps_data {
            if !disk_failed.load(Relaxed) {
                file = server.file_for_sync(true).ok().flatten();
            }
            keeps_data = file.is_none();
        }
        let store = store.empty_twin();
        let ((pieces, queue), (answer, outcome)) = (mpsc::channel(), mpsc::channel());
        let (queued_count, wake) = (Arc::default(), server.durability.wake().clone());
        let mut source = Source {
            queue,
            queued_count: Arc::clone(&queued_count),
            wake,
            piece: Default::default(),
            has_ended: false,
            file,
            disk_failed,
        };
        thread::Builder::new().name("download".into()).spawn(move || {
            run_in_background();
            _ = answer.send(source.load(store, keeps_data).map_err(|error| error.to_string()));
            (source.wake)();
        })?;
        Ok(Self {
            position,
            ending,
            received_bytes: 0,
            is_loading: keeps_data,
            pieces,
            queued_count,
            outcome,
        })
    }

    pub fn has_all(&self) -> bool {
        matches!(self.ending, Ending::Reached)
    }

    pub fn wants_input(&self) -> bool {
        !self.has_all() && self.queued_count.load(Relaxed) < MAX_QUEUED_PIECES
    }

    pub fn take(&mut self, input: &mut Input) {
        let mut piece = input.take_front();
        input.put_back(self.ending.cut(&mut piece));
        self.received_bytes += piece.len() as u64;
        for piece in [Some(piece).filter(|piece| !piece.is_empty()), self.has_all().then(Vec::new)]
            .into_iter()
            .flatten()
        {
            self.queued_count.fetch_add(1, Relaxed);
            // A thread that has failed says so through its outcome.
            _ = self.pieces.send(piece);
        }
    }
}

/// The thread's side.
struct Source {
    queue: mpsc::Receiver<Vec<u8>>,
    queued_count: Arc<AtomicUsize>,
    wake: Wake,
    piece: io::Cursor<Vec<u8>>,
    has_ended: bool,
    file: Option<Incoming>,
    disk_failed: Arc<AtomicBool>,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() && !self.has_ended {
            let piece = self.queue.recv().map_err(io::Error::other)?;
            if self.queued_count.fetch_sub(1, Relaxed) == MAX_QUEUED_PIECES / 2 {
                (self.wake)();
            }
            self.with_file(|file| file.write_all(&piece))?;
            (self.has_ended, self.piece) = (piece.is_empty(), io::Cursor::new(piece));
        }
        self.piece.read(buffer)
    }
}

impl Source {
    fn with_file(&mut self, work: impl FnOnce(&mut PendingFile) -> io::Result<()>) -> io::Result<()> {
        let outcome = self.file.as_mut().map_or(Ok(()), |incoming| work(&mut incoming.file));
        outcome.inspect_err(|_| self.disk_failed.store(true, Relaxed))
    }

    fn load(&mut self, mut store: Store, keeps_data: bool) -> Result<Received, Box<dyn Error>> {
        /// No key takes less memory.
        const MIN_KEY_BYTES: usize = 16;
        let (mut loader, mut libraries, mut checkpoint) =
            (Loader::default(), Vec::new(), Checkpoint::default());
        loader.max_keys_hint =
            if keeps_data { crate::system::usable_memory_bytes() / MIN_KEY_BYTES } else { 0 };
        let (mut reader, mut rules) = (Reader::new(&mut *self), SavedRules::default());
        while loader.step(&mut reader, &mut store, |record| match record {
            Record::Library(source) => libraries.push(source.to_vec()),
            other => {
                checkpoint.take_field(&other);
                rules.take_field(&other);
            }
        })? {
            if !keeps_data && store.memory_bytes() > SMALL_STORE_BYTES / 4 {
                store = store.empty_twin();
            }
            give_way();
        }
        if !reader.read_ahead().is_empty() || self.read(&mut [0])? > 0 {
            return Err("it goes on past its end".into());
        }
        if checkpoint.db >= store.databases() {
            return Err(format!("the primary writes to database {}; raise 'databases'", checkpoint.db).into());
        }
        self.with_file(PendingFile::sync)?;
        Ok(Received {
            store: keeps_data.then_some(store),
            file: self.file.take(),
            libraries,
            rules,
            db: checkpoint.db,
        })
    }
}

impl Engine<'_> {
    pub(super) fn tend_download(&mut self) -> Result<(), String> {
        let Some(upstream) = &mut self.server.replication.upstream else { return Ok(()) };
        let Stage::Downloads(download) = &mut upstream.stage else { return Ok(()) };
        let Ok(outcome) = download.outcome.try_recv() else { return Ok(()) };
        let Received { store, file, libraries, rules, db } =
            outcome.map_err(|cause| format!("its snapshot cannot be loaded: {cause}"))?;
        let (id, offset) = download.position.clone();

        let old_libraries =
            Vec::from_iter(self.server.scripting.libraries.iter().map(|library| library.source.to_vec()));
        let server = &mut *self.server;
        let loaded = server.scripting.load_libraries(&libraries, Policy::Flush, false, &server.config);
        loaded.map_err(|error| format!("its functions cannot be loaded: {}", error.text().escape_ascii()))?;
        if let Err(error) = self.replace_data(store, file) {
            _ = self.server.scripting.load_libraries(
                &old_libraries,
                Policy::Flush,
                false,
                &self.server.config,
            );
            return Err(format!("its snapshot cannot be stored: {error}"));
        }
        log::info!("The primary's snapshot has replaced the data, at offset {offset}");
        self.server.replication.upstream.iter_mut().for_each(|upstream| upstream.db = db);
        self.server.restart_stream(id, Some(offset), self.store);
        self.server.take_primarys_rules(&rules, self.store);
        self.server.begin_following();
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn the_end_is_found_however_the_bytes_are_cut() {
    let (snapshot, mark) =
        (b"REDIS0011 and so on, for longer than any mark is".as_slice(), "m".repeat(END_MARK_BYTES));
    for (line, after, rest) in
        [(format!("$EOF:{mark}"), &*mark, ""), (format!("${}", snapshot.len()), "PING", "PING")]
    {
        for len in 1..100 {
            let (mut ending, mut taken, mut left) = (Ending::parse(&line).unwrap(), Vec::new(), Vec::new());
            for mut piece in [snapshot, after.as_bytes()].concat().chunks(len).map(<[u8]>::to_vec) {
                left.extend(ending.cut(&mut piece));
                taken.extend(piece);
            }
            assert!(matches!(ending, Ending::Reached) && taken == snapshot && left == rest.as_bytes());
        }
    }
}
