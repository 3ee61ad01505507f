//! Which files make up a log, and which are litter.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::frame::MARK_BYTES;
use super::manifest::{Listed, Manifest};
use super::{LogPosition, Replay};
use crate::disk::{Disk, folder_of, is_temporary_of, name_of, remove_temporaries, temporary_name};
use crate::snapshot::{self, Header};
use crate::{Error, Names};

const MARKER_KIND: &str = "new-log";

/// While a file whose name starts with this exists, the log's folder may hold data that the manifest does not list yet.
pub fn building_marker(names: &Names) -> String {
    temporary_name(&format!("{MARKER_KIND}-"), &names.manifest())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Base,
    Increment,
}

impl Role {
    pub fn file(self, names: &Names, sequence: u64) -> Listed {
        let ending = if self == Self::Base { "base.rdb" } else { "incr.aof" };
        Listed { name: format!("{}.{sequence}.{ending}", names.log), sequence }
    }

    /// The role and sequence number in a name that we or a peer gave to a file of this log.
    pub fn of(names: &Names, name: &str) -> Option<(Self, u64)> {
        if name == names.log {
            return Some((Self::Base, 1));
        }
        let (sequence, ending) = name.strip_prefix(&names.log)?.strip_prefix('.')?.split_once('.')?;
        let role = match ending {
            "base.rdb" | "base.aof" => Self::Base,
            "incr.aof" => Self::Increment,
            _ => return None,
        };
        Some((role, sequence.parse::<u32>().ok()?.into()))
    }
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub manifest: Manifest,
    /// Where the listed files are.
    pub folder: PathBuf,
    /// An old single file, which is yet to move into the log's folder.
    pub is_single_file: bool,
}

impl Layout {
    /// The server's log, if it has one.
    pub fn find(disk: &dyn Disk, names: &Names) -> Result<Option<Self>, Error> {
        let manifest = read_manifest(disk, names)?;
        refuse_unlisted_data(disk, names, manifest.as_ref())?;
        let single = Self::single_file(&names.single_log_path());
        // The move writes the manifest first, and may have been interrupted.
        let is_unmoved = match &manifest {
            None => true,
            Some(manifest) => {
                *manifest == single.manifest
                    && disk.stat(&names.log_folder_path().join(&names.log))?.is_none()
            }
        };
        if is_unmoved && disk.stat(&names.single_log_path())?.is_some() {
            return Ok(Some(single));
        }
        Ok(manifest.map(|manifest| Self { manifest, folder: names.log_folder_path(), is_single_file: false }))
    }

    /// As [`Self::find`], but an old single file takes the place of an AOF that was never written to.
    pub fn to_load(disk: &Arc<dyn Disk>, names: &Names) -> Result<Option<Self>, Error> {
        let Some(found) = Self::find(&**disk, names)? else { return Ok(None) };
        let single = names.single_log_path();
        let gives_way = disk.stat(&single)?.is_some_and(|stat| stat.len > 0)
            && disk.stat(&names.log_folder_path().join(&names.log))?.is_none()
            && found.base_header(&**disk)?.position.is_none_or(|at| at.offset == 0)
            && found.holds_nothing(disk)?;
        Ok(Some(if gives_way { Self::single_file(&single) } else { found }))
    }

    pub fn single_file(path: &Path) -> Self {
        let name = name_of(path);
        let manifest = Manifest { base: Some(Listed { name, sequence: 1 }), increments: Vec::new() };
        Self { manifest, folder: folder_of(path).into(), is_single_file: true }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.manifest.files().map(|file| self.folder.join(&file.name)).collect()
    }

    /// The folder, or the single file.
    pub fn path(&self, names: &Names) -> PathBuf {
        if self.is_single_file { names.single_log_path() } else { names.log_folder_path() }
    }

    /// All of the AOF's in its folder, listed or not, with the manifest last.
    pub fn all_files(disk: &dyn Disk, names: &Names) -> io::Result<Vec<PathBuf>> {
        let (folder, manifest) = (names.log_folder_path(), read_manifest(disk, names).ok().flatten());
        let is_data = |name: &String| {
            Role::of(names, name).is_some() || manifest.as_ref().is_some_and(|it| it.lists(name))
        };
        let mut paths =
            Vec::from_iter(disk.list(&folder)?.into_iter().filter(is_data).map(|it| folder.join(it)));
        for path in [names.checkpoint_path(), names.ledger_path(), names.manifest_path()] {
            paths.extend(disk.stat(&path)?.map(|_| path));
        }
        Ok(paths)
    }

    /// Says nothing if the AOF does not open with RDB data.
    pub fn base_header(&self, disk: &dyn Disk) -> Result<Header, Error> {
        let first = &self.paths()[0];
        disk.stat(first)?.map_or(Ok(Header::default()), |_| Header::read(disk, first))
    }

    pub fn base_has_data(&self, disk: &Arc<dyn Disk>) -> Result<bool, Error> {
        let mut replay = Replay::of(disk, self.clone(), true)?;
        let path = replay.path().to_owned();
        replay.base().map_or(Ok(false), |base| snapshot::has_data(base, &path))
    }

    /// No key, no library and no command.
    pub fn holds_nothing(&self, disk: &Arc<dyn Disk>) -> Result<bool, Error> {
        Ok(!self.base_has_data(disk)? && Replay::of(disk, self.clone(), true)?.next_chunk()?.is_none())
    }

    /// Whether `BGREWRITEAOF` wrote it with `appendonly no`, and nothing has been appended since.
    pub fn is_one_off(&self, disk: &Arc<dyn Disk>) -> Result<bool, Error> {
        if !self.base_header(&**disk)?.is_one_off {
            return Ok(false);
        }
        let mut replay = Replay::of(disk, self.clone(), true)?;
        replay.skip_base()?;
        Ok(replay.next_chunk()?.is_none())
    }
}

fn read_manifest(disk: &dyn Disk, names: &Names) -> Result<Option<Manifest>, Error> {
    let path = names.manifest_path();
    disk.stat(&path)?.map(|_| Manifest::read(disk, &path)).transpose()
}

/// Fails where a start would on the files beside a manifest.
pub fn verify_folder(disk: &dyn Disk, manifest_path: &Path, manifest: &Manifest) -> Result<(), Error> {
    let (folder, log) = (folder_of(manifest_path).into(), name_of(&manifest_path.with_extension("")));
    refuse_unlisted_data(
        disk,
        &Names { folder, log_folder: String::new(), snapshot: String::new(), log },
        Some(manifest),
    )
}

/// The files that look like litter, but hold data that is no part of the AOF that ends at `end`. They are
/// what is left of another AOF, or of a later state of this one, when a backup has been copied over it.
pub fn strays(disk: &Arc<dyn Disk>, names: &Names, end: Option<LogPosition>) -> Result<Vec<PathBuf>, Error> {
    let is_marker = |name: &String| is_temporary_of(name, MARKER_KIND, &names.manifest());
    if disk.list(&names.log_folder_path())?.iter().any(is_marker) {
        return Ok(Vec::new());
    }
    let is_litter = |path: &Path| -> Result<bool, Error> {
        let file = Layout::single_file(path);
        let mut replay = Replay::of(disk, file.clone(), true)?;
        if replay.position().is_none() && replay.base().is_none() {
            replay.next_chunk()?;
        }
        let is_within = |(at, end): (LogPosition, LogPosition)| at.id == end.id && at.offset <= end.offset;
        Ok(replay.position().zip(end).is_some_and(is_within) || file.holds_nothing(disk)?)
    };
    let mut paths = unlisted(&**disk, names, &read_manifest(&**disk, names)?.unwrap_or_default())?;
    paths.retain(|path| !is_litter(path).unwrap_or(false));
    Ok(paths)
}

/// A manifest has no checksum. One that is gone or cut short must not turn data into litter.
fn refuse_unlisted_data(disk: &dyn Disk, names: &Names, manifest: Option<&Manifest>) -> Result<(), Error> {
    let folder = names.log_folder_path();
    let found = disk.list(&folder)?;
    if found.iter().any(|name| is_temporary_of(name, MARKER_KIND, &names.manifest())) {
        return Ok(());
    }
    for name in found {
        let Some((role, sequence)) = Role::of(names, &name) else { continue };
        let path = folder.join(&name);
        let reason = match manifest {
            None => "this log file has no manifest; restore the manifest, or move the folder away",
            Some(manifest)
                if role == Role::Increment
                    && manifest.increments.last().is_none_or(|last| last.sequence < sequence)
                    && disk.stat(&path)?.is_some_and(|stat| stat.len > MARK_BYTES as u64) =>
            {
                "this file holds later writes than the manifest lists; list it, or move it away"
            }
            Some(_) => continue,
        };
        return Err(Error::Layout { path, reason });
    }
    Ok(())
}

/// The log's files that `manifest` does not list.
pub fn unlisted(disk: &dyn Disk, names: &Names, manifest: &Manifest) -> io::Result<Vec<PathBuf>> {
    let folder = names.log_folder_path();
    let mut found = disk.list(&folder)?;
    found.retain(|name| Role::of(names, name).is_some() && !manifest.lists(name));
    Ok(found.iter().map(|name| folder.join(name)).collect())
}

pub fn remove_litter(disk: &dyn Disk, names: &Names) -> Result<Vec<PathBuf>, Error> {
    let manifest = read_manifest(disk, names)?;
    refuse_unlisted_data(disk, names, manifest.as_ref())?;
    let mut removed = unlisted(disk, names, &manifest.unwrap_or_default())?;
    let log_folder = names.log_folder_path();
    if disk.stat(&log_folder)?.is_some() {
        // The manifest that we read must be durable before its predecessor's files go, and they must
        // be gone before the marker goes.
        disk.sync_folder(&log_folder)?;
        removed.iter().try_for_each(|path| disk.remove(path))?;
        disk.sync_folder(&log_folder)?;
    }
    removed.extend(remove_temporaries(disk, &names.manifest_path())?);
    Ok(removed)
}
