//! Which files make up a log, and which are litter.

use std::io;
use std::path::{Path, PathBuf};

use super::frame::MARK_BYTES;
use super::manifest::{Listed, Manifest};
use crate::disk::{Disk, folder_of, is_temporary_of, name_of, temporary_name};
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

    pub fn single_file(path: &Path) -> Self {
        let name = name_of(path);
        let manifest = Manifest { base: Some(Listed { name, sequence: 1 }), increments: Vec::new() };
        Self { manifest, folder: folder_of(path).into(), is_single_file: true }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.manifest.files().map(|file| self.folder.join(&file.name)).collect()
    }
}

fn read_manifest(disk: &dyn Disk, names: &Names) -> Result<Option<Manifest>, Error> {
    let path = names.manifest_path();
    disk.stat(&path)?.map(|_| Manifest::read(disk, &path)).transpose()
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
    for (folder, owner) in [(&log_folder, &names.manifest()), (&names.folder, &names.snapshot)] {
        for name in disk.list(folder)?.iter().filter(|name| is_temporary_of(name, "", owner)) {
            disk.remove(&folder.join(name))?;
            removed.push(folder.join(name));
        }
    }
    Ok(removed)
}
