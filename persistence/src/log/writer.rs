//! Every change to a log's files, as blocking calls in an order that a crash may cut anywhere.
//!
//! The manifest is the commit point. All that it lists is durable before it is renamed into place, and
//! nothing is appended to a newly listed file, or removed, until that rename is durable too.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::increment::{Increment, Repair, SyncTicket};
use super::layout::{self, Role, building_marker};
use super::manifest::{Listed, Manifest};
use super::{LogEnd, LogPosition, Staged};
use crate::Names;
use crate::disk::{Access, Disk, PendingFile};

/// Whether a restart would find all that was appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// A new log, which counts once its first base is installed.
    Starting,
    /// The disk lost appended bytes, or the first base failed. Only a rewrite helps, and until one is
    /// installed no append may be acknowledged.
    Broken,
}

/// Log offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub written: u64,
    pub synced: u64,
}

/// Bytes on disk, for deciding when to rewrite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sizes {
    pub current: u64,
    /// At start-up or just after the latest rewrite.
    pub baseline: u64,
}

/// Files that a rewrite replaced. Dropping this removes them, which is slow, so any thread may do it.
pub struct Obsolete {
    disk: Arc<dyn Disk>,
    paths: Vec<PathBuf>,
}

impl Drop for Obsolete {
    /// What cannot be removed now goes after the next rewrite or start.
    fn drop(&mut self) {
        for path in &self.paths {
            let _ = self.disk.remove(path);
        }
    }
}

/// The file for a rewrite's base, which any thread may create and fill.
pub fn create_base(disk: &Arc<dyn Disk>, names: &Names) -> io::Result<PendingFile> {
    disk.create_folder(&names.log_folder_path())?;
    PendingFile::create(disk, &names.manifest_path())
}

/// After any error, the same call can simply be made again.
pub struct LogWriter {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) names: Names,
    manifest: Manifest,
    /// The manifest was renamed into place, but its folder failed to sync.
    manifest_is_unsure: bool,
    /// Listed in the manifest when the coverage is whole, and only then.
    increment: Option<Increment>,
    position: LogPosition,
    coverage: Coverage,
    /// The instant of the rewrite under way.
    rewrite: Option<LogPosition>,
    /// How many listed increments, and how many bytes, its base will replace.
    replaced: (usize, u64),
    closed_bytes: u64,
    baseline_bytes: u64,
    /// Whether batches are preceded by the time.
    pub(super) stamps_time: bool,
}

impl LogWriter {
    /// A new log with a new id. This touches no file: begin a rewrite at once, and install its base.
    /// Until then, any older log in the folder stands.
    pub fn create(disk: &Arc<dyn Disk>, names: &Names) -> Self {
        Self {
            disk: Arc::clone(disk),
            names: names.clone(),
            manifest: Manifest::default(),
            manifest_is_unsure: false,
            increment: None,
            position: LogPosition::of_new_log(),
            coverage: Coverage::Starting,
            rewrite: None,
            replaced: (0, 0),
            closed_bytes: 0,
            baseline_bytes: 0,
            stamps_time: false,
        }
    }

    /// Continues a log that was just replayed: cuts its torn tail, moves an old single file into the
    /// log's folder, and makes all that was read durable.
    pub fn resume(disk: &Arc<dyn Disk>, names: &Names, end: LogEnd) -> io::Result<Self> {
        let LogEnd { position, torn_tail, layout } = end;
        let mut log = Self { coverage: Coverage::Whole, ..Self::create(disk, names) };
        log.position = position.unwrap_or(log.position);
        if let Some(last) = layout.paths().last() {
            let file = disk.open(last, Access::Write)?;
            torn_tail.map_or(Ok(()), |tail| file.truncate(tail.offset))?;
            file.sync()?;
        }
        let folder = names.log_folder_path();
        if layout.is_single_file {
            disk.create_folder(&folder)?;
            disk.sync_folder(&names.folder)?;
            log.publish(layout.manifest.clone())?;
            disk.rename(&names.single_log_path(), &folder.join(&names.log))?;
        }
        disk.sync_folder(&folder)?;
        disk.sync_folder(&names.folder)?;
        log.manifest = layout.manifest;
        for listed in log.manifest.files() {
            log.closed_bytes += disk.stat(&folder.join(&listed.name))?.map_or(0, |stat| stat.len);
        }
        match log.manifest.increments.last() {
            Some(last) => {
                let file = disk.open(&folder.join(&last.name), Access::Write)?;
                log.closed_bytes -= file.size()?;
                log.increment = Some(Increment::adopt(last.clone(), file, log.position, position.is_none())?);
            }
            None => log.rotate()?,
        }
        log.baseline_bytes = log.sizes().current;
        Ok(log)
    }

    /// The end of all that was appended.
    pub fn position(&self) -> LogPosition {
        self.position
    }

    /// How far writes may be acknowledged. `None` means no further than before.
    pub fn progress(&self) -> Option<Progress> {
        let is_sound = self.coverage != Coverage::Broken && !self.manifest_is_unsure;
        let increment = self.increment.as_ref().filter(|_| is_sound)?;
        Some(Progress { written: self.position.offset, synced: increment.synced_offset() })
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn is_rewriting(&self) -> bool {
        self.rewrite.is_some()
    }

    pub fn sizes(&self) -> Sizes {
        let open_bytes = self.increment.as_ref().map_or(0, |increment| increment.len);
        Sizes { current: self.closed_bytes + open_bytes, baseline: self.baseline_bytes }
    }

    /// Appends `parts`, which hold whole commands and whole transactions, as one batch.
    ///
    /// A broken log only counts them, as its next base will hold their effect; so it is
    /// [`progress`](Self::progress) that says what to acknowledge.
    pub fn append(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.repair()?;
        let len = parts.iter().map(|part| part.len() as u64).sum();
        let unix_secs = self.time_to_stamp();
        match &mut self.increment {
            _ if len == 0 => {}
            None => self.coverage = Coverage::Broken,
            Some(increment) => increment.append(parts, len, unix_secs).inspect_err(|_| _ = self.repair())?,
        }
        self.position.offset += len;
        Ok(())
    }

    fn time_to_stamp(&self) -> Option<u64> {
        self.stamps_time.then(|| std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
    }

    /// As [`Self::append`], for a staged value and the bytes around it. Later appends go to its file.
    pub fn append_staged(&mut self, before: &[u8], mut staged: Staged, after: &[u8]) -> io::Result<()> {
        self.sync()?;
        if self.coverage != Coverage::Whole {
            return Err(awaits_rewrite());
        }
        staged.frame(self.position, self.time_to_stamp(), before, after)?;
        let offset = self.position.offset + (before.len() + staged.value_bytes() + after.len()) as u64;
        let (end, listed) = (LogPosition { offset, ..self.position }, self.next_file(Role::Increment)?);
        let folder = self.names.log_folder_path();
        let path = folder.join(&listed.name);
        let (file, marker) = staged.rename(&path);
        let next = file.and_then(|file| Increment::adopt(listed.clone(), file, end, false));
        let outcome = next.and_then(|next| self.switch_increment(next));
        let is_listed = self.manifest.lists(&listed.name);
        let is_settled = if is_listed {
            outcome.is_ok()
        } else {
            self.discard(&listed.name);
            self.disk.sync_folder(&folder).and_then(|()| self.disk.stat(&path)).is_ok_and(|it| it.is_none())
        };
        if !is_settled {
            marker.keep();
        }
        if !is_listed {
            return outcome;
        }
        self.position = end;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.sync_ticket()?.sync()
    }

    pub fn sync_ticket(&mut self) -> io::Result<SyncTicket> {
        self.repair()?;
        let increment = self.increment.as_ref().filter(|_| self.coverage != Coverage::Broken);
        Ok(increment.ok_or_else(awaits_rewrite)?.ticket(self.position.offset))
    }

    /// Undoes what a failed call left behind. The other calls start with this.
    pub fn repair(&mut self) -> io::Result<()> {
        if let Some(increment) = &mut self.increment
            && let Repair::LostData = increment.repair(self.position.offset)?
        {
            self.abort_rewrite();
            (self.increment, self.coverage) = (None, Coverage::Broken);
        }
        if self.manifest_is_unsure {
            self.publish(self.manifest.clone())?;
        }
        Ok(())
    }

    /// Sends later appends to a new file, and returns the instant whose data the base must hold.
    /// An earlier rewrite is aborted.
    pub fn begin_rewrite(&mut self) -> io::Result<LogPosition> {
        self.abort_rewrite();
        self.repair()?;
        if self.coverage == Coverage::Whole {
            self.sync()?;
            // A run of failing rewrites should not leave a run of empty files.
            if !self.increment.as_ref().is_some_and(|increment| increment.holds_only_mark) {
                self.rotate()?;
            }
        } else {
            self.start_unlisted().inspect_err(|_| self.coverage = Coverage::Broken)?;
        }
        self.replaced = (self.manifest.increments.len().saturating_sub(1), self.closed_bytes);
        self.rewrite = Some(self.position);
        Ok(self.position)
    }

    /// Makes `base`, which holds the data at `instant`, replace all before it. Sync the base first, on
    /// the thread that wrote it. Either way, the rewrite is over.
    pub fn install(&mut self, base: PendingFile, instant: LogPosition) -> io::Result<Obsolete> {
        self.repair().inspect_err(|_| self.abort_rewrite())?;
        if self.rewrite != Some(instant) {
            return Err(rewrite_is_over());
        }
        let installed = self.switch_base(base);
        self.abort_rewrite();
        installed?;
        let paths = layout::unlisted(&*self.disk, &self.names, &self.manifest).unwrap_or_default();
        Ok(Obsolete { disk: Arc::clone(&self.disk), paths })
    }

    pub fn abort_rewrite(&mut self) {
        if self.rewrite.take().is_some() && self.coverage != Coverage::Whole {
            self.coverage = Coverage::Broken;
            if let Some(increment) = self.increment.take() {
                self.discard(&increment.listed.name);
            }
        }
    }

    fn switch_base(&mut self, base: PendingFile) -> io::Result<()> {
        let (listed, base_bytes) = (self.next_file(Role::Base)?, base.size());
        let increment = self.increment.as_ref().ok_or_else(rewrite_is_over)?;
        let was_unlisted = self.coverage != Coverage::Whole;
        if was_unlisted {
            increment.ticket(self.position.offset).sync()?;
        }
        let increments = if was_unlisted {
            vec![increment.listed.clone()]
        } else {
            self.manifest.increments[self.replaced.0..].to_vec()
        };
        let manifest = Manifest { base: Some(listed.clone()), increments };
        base.rename(&self.names.log_folder_path().join(&listed.name))?;
        let published = self.publish(manifest);
        if self.manifest.lists(&listed.name) {
            self.closed_bytes = self.closed_bytes - self.replaced.1 + base_bytes;
            self.coverage = Coverage::Whole;
            self.baseline_bytes = self.sizes().current;
        } else {
            self.discard(&listed.name);
        }
        if was_unlisted && published.is_ok() {
            self.discard(&building_marker(&self.names));
        }
        published
    }

    /// Closes the current increment, which must be synced, and lists a new one.
    fn rotate(&mut self) -> io::Result<()> {
        let next = self.new_increment()?;
        self.switch_increment(next)
    }

    fn switch_increment(&mut self, next: Increment) -> io::Result<()> {
        let mut manifest = self.manifest.clone();
        manifest.increments.push(next.listed.clone());
        let published = self.publish(manifest);
        if self.manifest.lists(&next.listed.name) {
            self.closed_bytes = self.sizes().current;
            self.increment = Some(next);
        } else {
            self.discard(&next.listed.name);
        }
        published
    }

    fn start_unlisted(&mut self) -> io::Result<()> {
        let folder = self.names.log_folder_path();
        self.disk.create_folder(&folder)?;
        self.disk.sync_folder(&self.names.folder)?;
        let marker = folder.join(building_marker(&self.names));
        if self.disk.stat(&marker)?.is_none() {
            self.disk.create(&marker)?;
        }
        self.disk.sync_folder(&folder)?;
        self.increment = Some(self.new_increment()?);
        Ok(())
    }

    fn new_increment(&self) -> io::Result<Increment> {
        let listed = self.next_file(Role::Increment)?;
        let file = self.disk.create(&self.names.log_folder_path().join(&listed.name))?;
        Increment::adopt(listed.clone(), file, self.position, true)
            .inspect_err(|_| self.discard(&listed.name))
    }

    /// A name past all of that role in the folder, so that nothing an older manifest lists is touched.
    fn next_file(&self, role: Role) -> io::Result<Listed> {
        let found = self.disk.list(&self.names.log_folder_path())?;
        let found = found.iter().filter_map(|name| Role::of(&self.names, name));
        let listed =
            if role == Role::Base { self.manifest.base.as_ref() } else { self.manifest.increments.last() };
        let sequences = found.filter(|&(other, _)| other == role).map(|(_, sequence)| sequence);
        let last = sequences.chain(listed.map(|file| file.sequence)).max().unwrap_or(0);
        if last >= u32::MAX.into() {
            return Err(io::Error::other("the log's files have the highest number that a manifest can hold"));
        }
        Ok(role.file(&self.names, last + 1))
    }

    /// From the rename on, the new manifest is ours even if this fails.
    fn publish(&mut self, manifest: Manifest) -> io::Result<()> {
        manifest.replace(&self.disk, &self.names.manifest_path())?;
        (self.manifest, self.manifest_is_unsure) = (manifest, true);
        self.disk.sync_folder(&self.names.log_folder_path())?;
        self.manifest_is_unsure = false;
        Ok(())
    }

    /// Removes a file that would otherwise be litter at the next start.
    fn discard(&self, name: &str) {
        let _ = self.disk.remove(&self.names.log_folder_path().join(name));
    }
}

pub(super) fn awaits_rewrite() -> io::Error {
    io::Error::other("the log is incomplete until it has been rewritten")
}

pub(super) fn rewrite_is_over() -> io::Error {
    io::Error::other("the rewrite was abandoned")
}
