//! A disk in memory that is as hostile as `docs/formats.md` allows a real one to be.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Access, Disk, File, Lock, Stat, folder_of};

/// Clones share one disk. The seed decides all that a fault leaves behind.
#[derive(Clone)]
pub struct SimDisk(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Folder,
    File(usize),
}

/// Entries that change together or not at all: one, or the two of a rename.
type Change = Vec<(PathBuf, Option<Node>)>;

#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// Where the bytes start that the next sync will write.
    dirty_from: Option<usize>,
}

#[derive(Default)]
struct State {
    rng: fastrand::Rng,
    files: Vec<Contents>,
    entries: BTreeMap<PathBuf, Node>,
    durable_entries: BTreeMap<PathBuf, Node>,
    unsynced_changes: Vec<Change>,
    locks: Vec<(PathBuf, Access, Weak<()>)>,
    operations: u64,
    failing: std::ops::Range<u64>,
    capacity: Option<usize>,
    evicts_on_failed_sync: bool,
    holds_syncs: bool,
    holds_writes: bool,
    /// Counts restarts, so that older handles go dead.
    run: u64,
}

impl SimDisk {
    /// A disk with the one folder `root`.
    pub fn new(seed: u64, root: impl Into<PathBuf>) -> Self {
        let entries = BTreeMap::from([(root.into(), Node::Folder)]);
        let rng = fastrand::Rng::with_seed(seed);
        let state = State { rng, durable_entries: entries.clone(), entries, ..State::default() };
        Self(Arc::new(Shared { state: Mutex::new(state), released: Condvar::new() }))
    }

    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    /// How many operations that change or sync something have been tried.
    pub fn operations(&self) -> u64 {
        self.state().operations
    }

    /// Lets `after` more operations succeed and fails the `count` that follow.
    pub fn fail(&self, after: u64, count: u64) {
        let mut state = self.state();
        let first = state.operations.saturating_add(after);
        state.failing = first..first.saturating_add(count);
    }

    /// Lets `after` more operations succeed and fails all others, until `heal` or a restart.
    pub fn crash_after(&self, after: u64) {
        self.fail(after, u64::MAX);
    }

    pub fn heal(&self) {
        self.fail(0, 0);
    }

    /// Limits the sum of all files' lengths.
    pub fn set_capacity(&self, bytes: Option<usize>) {
        self.state().capacity = bytes;
    }

    pub fn used_bytes(&self) -> usize {
        self.state().used_bytes()
    }

    /// A failed sync always drops its bytes from later syncs. With this, reads lose them too.
    pub fn set_evicts_on_failed_sync(&self, evicts: bool) {
        self.state().evicts_on_failed_sync = evicts;
    }

    /// Makes syncs of files wait, as on a slow disk.
    pub fn hold_syncs(&self, hold: bool) {
        self.state().holds_syncs = hold;
        self.0.released.notify_all();
    }

    /// Makes writes wait, as on a disk that has hung.
    pub fn hold_writes(&self, hold: bool) {
        self.state().holds_writes = hold;
        self.0.released.notify_all();
    }

    /// As after `kill -9`: handles and locks are gone, and what is unsynced stays so.
    pub fn restart_process(&self) {
        let mut state = self.state();
        state.run += 1;
        state.failing = 0..0;
        state.locks.clear();
    }

    /// As after a power cut: each unsynced entry may be lost, and unsynced bytes are lost, torn or zeroed.
    pub fn restart_machine(&self) {
        self.restart_process();
        let state = &mut *self.state();
        for change in std::mem::take(&mut state.unsynced_changes) {
            if state.rng.bool() {
                apply(&mut state.durable_entries, &change);
            }
        }
        let survivors = state.durable_entries.clone();
        let is_reachable =
            |path: &Path, node| node == Node::Folder || survivors.contains_key(folder_of(path));
        state.durable_entries.retain(|path, node| is_reachable(path, *node));
        state.entries = state.durable_entries.clone();
        for file in &mut state.files {
            if let Some(from) = file.dirty_from.take().filter(|_| state.rng.u8(..4) > 0) {
                let len = file.cached.len();
                let cut = if state.rng.u8(..4) == 0 { len } else { state.rng.usize(from..=len) };
                file.persist(from, cut);
                if state.rng.bool() {
                    file.durable.resize(state.rng.usize(cut..=len), 0);
                }
            }
            file.cached.clone_from(&file.durable);
        }
    }

    /// A file's contents, for a test to look at.
    pub fn contents(&self, path: impl AsRef<Path>) -> Option<Vec<u8>> {
        let state = self.state();
        Some(state.files[state.file_at(path.as_ref()).ok()?].cached.clone())
    }

    /// Sets a file's contents durably, making its folder if need be.
    pub fn put(&self, path: impl AsRef<Path>, bytes: &[u8]) {
        let (state, path) = (&mut *self.state(), path.as_ref());
        state.operations += 1;
        let change = vec![
            (folder_of(path).into(), Some(Node::Folder)),
            (path.into(), Some(Node::File(state.files.len()))),
        ];
        state.files.push(Contents { cached: bytes.into(), durable: bytes.into(), dirty_from: None });
        state.sync_folder(folder_of(path));
        apply(&mut state.entries, &change);
        apply(&mut state.durable_entries, &change);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.count_operation()?;
        Ok(state)
    }

    fn handle(&self, index: usize, run: u64) -> Arc<dyn File> {
        Arc::new(SimFile { disk: self.clone(), index, run })
    }
}

fn apply(entries: &mut BTreeMap<PathBuf, Node>, change: &Change) {
    for (path, node) in change {
        match node {
            Some(node) => entries.insert(path.clone(), *node),
            None => entries.remove(path),
        };
    }
}

impl Contents {
    fn touch(&mut self, from: usize) {
        self.dirty_from = Some(self.dirty_from.unwrap_or(from).min(from));
    }

    fn persist(&mut self, from: usize, to: usize) {
        self.durable.resize(from, 0);
        self.durable.extend_from_slice(&self.cached[from..to]);
    }
}

impl State {
    fn count_operation(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.failing.contains(&(self.operations - 1)) {
            true => Err(io::Error::other("simulated input/output error")),
            false => Ok(()),
        }
    }

    fn change(&mut self, change: Change) {
        apply(&mut self.entries, &change);
        self.unsynced_changes.push(change);
    }

    fn sync_folder(&mut self, folder: &Path) {
        let is_here = |change: &mut Change| change.iter().any(|(path, _)| folder_of(path) == folder);
        for change in self.unsynced_changes.extract_if(.., is_here) {
            apply(&mut self.durable_entries, &change);
        }
    }

    fn file_at(&self, path: &Path) -> io::Result<usize> {
        match self.entries.get(path) {
            Some(&Node::File(index)) => Ok(index),
            _ => Err(io::Error::new(ErrorKind::NotFound, format!("no file {}", path.display()))),
        }
    }

    fn expect_folder(&self, path: &Path) -> io::Result<()> {
        match self.entries.get(path) {
            Some(Node::Folder) => Ok(()),
            _ => Err(io::Error::new(ErrorKind::NotFound, format!("no folder {}", path.display()))),
        }
    }

    fn used_bytes(&self) -> usize {
        let files = self.entries.keys().filter_map(|path| self.file_at(path).ok());
        files.map(|index| self.files[index].cached.len()).sum()
    }
}

impl Disk for SimDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.operate()?;
        state.expect_folder(folder_of(path))?;
        if state.entries.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let index = state.files.len();
        state.files.push(Contents::default());
        state.change(vec![(path.into(), Some(Node::File(index)))]);
        Ok(self.handle(index, state.run))
    }

    fn open(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        let state = self.state();
        Ok(self.handle(state.file_at(path)?, state.run))
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        let state = self.state();
        Ok(state.entries.get(path).map(|&node| match node {
            Node::Folder => Stat { len: 0, is_folder: true },
            Node::File(index) => Stat { len: state.files[index].cached.len() as u64, is_folder: false },
        }))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let paths = state.entries.keys().filter(|path| path.parent() == Some(folder));
        Ok(paths.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.expect_folder(folder_of(to))?;
        let node = Node::File(state.file_at(from)?);
        state.change(vec![(from.into(), None), (to.into(), Some(node))]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.file_at(path)?;
        state.change(vec![(path.into(), None)]);
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        if !state.entries.contains_key(path) {
            state.change(vec![(path.into(), Some(Node::Folder))]);
        }
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.expect_folder(folder)?;
        state.sync_folder(folder);
        Ok(())
    }

    fn lock(&self, folder: &Path, name: &str, access: Access) -> io::Result<Lock> {
        let (mut state, wanted) = (self.state(), folder.join(name));
        state.locks.retain(|(.., holder)| holder.strong_count() > 0);
        if state
            .locks
            .iter()
            .any(|(path, held, _)| *path == wanted && [*held, access].contains(&Access::Write))
        {
            return Err(super::in_use(&wanted));
        }
        let holder = Arc::new(());
        state.locks.push((wanted, access, Arc::downgrade(&holder)));
        Ok(Box::new(holder))
    }
}

struct SimFile {
    disk: SimDisk,
    index: usize,
    run: u64,
}

impl SimFile {
    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.state();
        if state.run == self.run { Ok(state) } else { Err(io::Error::other("the handle predates a restart")) }
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.state()?;
        io::Read::read(&mut state.files[self.index].cached.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        self.disk.0.released.wait_while(&mut self.disk.state(), |state| state.holds_writes);
        let state = &mut *self.state()?;
        let mut bytes = parts.iter().map(|part| &**part).collect::<Vec<&[u8]>>().concat();
        // The operation just before a failure is a short write, as when a disk gives out midway.
        if state.failing.start == state.operations + 1 && !state.failing.is_empty() && !bytes.is_empty() {
            bytes.truncate(state.rng.usize(1..=bytes.len()));
        }
        state.count_operation()?;
        let (offset, old_len) = (offset as usize, state.files[self.index].cached.len());
        if let Some(capacity) = state.capacity {
            bytes.truncate((old_len + capacity.saturating_sub(state.used_bytes())).saturating_sub(offset));
            if bytes.is_empty() {
                return Err(ErrorKind::StorageFull.into());
            }
        }
        let file = &mut state.files[self.index];
        file.cached.resize(old_len.max(offset + bytes.len()), 0);
        file.cached[offset..offset + bytes.len()].copy_from_slice(&bytes);
        file.touch(offset.min(old_len));
        Ok(bytes.len())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.state()?.files[self.index].cached.len() as u64)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let state = &mut *self.state()?;
        state.count_operation()?;
        let file = &mut state.files[self.index];
        file.touch(file.cached.len().min(len as usize));
        file.cached.resize(len as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.0.released.wait_while(&mut self.disk.state(), |state| state.holds_syncs);
        let state = &mut *self.state()?;
        let outcome = state.count_operation();
        // A process that has crashed never makes the call, so its bytes stay dirty.
        if outcome.is_err() && state.failing.end == u64::MAX {
            return outcome;
        }
        let file = &mut state.files[self.index];
        let len = file.cached.len();
        match (file.dirty_from.take(), &outcome) {
            (Some(from), Ok(())) => file.persist(from, len),
            (Some(from), Err(_)) if state.evicts_on_failed_sync => {
                file.cached.truncate(from);
                file.cached.extend(file.durable.get(from..).unwrap_or_default());
                file.cached.resize(len, 0);
            }
            _ => {}
        }
        outcome
    }
}
