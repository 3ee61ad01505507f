use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File, FileReader, folder_of, name_of, tag_of};

const TEMPORARY_PREFIX: &str = "temp-slabline-";

/// The start of a temporary file's name. `owner` is the snapshot or manifest that it serves, so that servers
/// which share a folder leave each other's alone.
pub fn temporary_name(kind: &str, owner: &str) -> String {
    format!("{TEMPORARY_PREFIX}{kind}{:08x}", tag_of(owner))
}

/// One that names no owner is from a version that had the folder to itself, and is anybody's.
pub fn is_temporary_of(name: &str, kind: &str, owner: &str) -> bool {
    let Some(rest) = name.strip_prefix(TEMPORARY_PREFIX).filter(|rest| rest.starts_with(kind)) else {
        return false;
    };
    let tag = rest.split('-').find(|part| part.len() == 8);
    tag.is_none_or(|tag| u32::from_str_radix(tag, 16) == Ok(tag_of(owner)))
}

/// Removes those that serve `owner`, and returns their paths.
pub fn remove_temporaries(disk: &dyn Disk, owner: &Path) -> io::Result<Vec<PathBuf>> {
    let (folder, owner) = (folder_of(owner), name_of(owner));
    let own = disk.list(folder)?.into_iter().filter(|name| is_temporary_of(name, "", &owner));
    own.map(|name| folder.join(name)).map(|path| disk.remove(&path).map(|()| path)).collect()
}

/// Writing back as we go keeps the final sync, and the log's syncs meanwhile, short.
const WRITEBACK_BYTES: u64 = 4 << 20;

/// A file that gets its real name only once it is whole and durable. Dropping it removes it.
pub struct PendingFile {
    disk: Arc<dyn Disk>,
    file: Arc<dyn File>,
    /// `None` once renamed.
    path: Option<PathBuf>,
    len: u64,
    written_back: u64,
    synced: Option<u64>,
    sync_failed: bool,
}

impl PendingFile {
    /// Creates it beside `owner`, the snapshot or manifest that it serves.
    pub fn create(disk: &Arc<dyn Disk>, owner: &Path) -> io::Result<Self> {
        let name = format!("{}-{:016x}", temporary_name("", &name_of(owner)), fastrand::u64(..));
        let path = folder_of(owner).join(name);
        let file = disk.create(&path)?;
        Ok(Self {
            disk: Arc::clone(disk),
            file,
            path: Some(path),
            len: 0,
            written_back: 0,
            synced: None,
            sync_failed: false,
        })
    }

    pub fn size(&self) -> u64 {
        self.len
    }

    /// It goes on working when the file has been renamed or removed.
    pub fn reader(&self) -> FileReader {
        FileReader::whole(self.handle())
    }

    pub(crate) fn handle(&self) -> Arc<dyn File> {
        Arc::clone(&self.file)
    }

    pub(crate) fn overwrite_start(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.synced = None;
        self.file.write_all_at(&mut [IoSlice::new(bytes)], 0)
    }

    /// Makes the contents durable. `commit` does so too; call this first to choose the thread that waits.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.sync_failed {
            return Err(io::Error::other("an earlier sync of this file failed"));
        }
        if self.synced != Some(self.len) {
            self.file.sync().inspect_err(|_| self.sync_failed = true)?;
            self.synced = Some(self.len);
        }
        Ok(())
    }

    /// Replaces `path` atomically and durably.
    pub fn commit(self, path: &Path) -> io::Result<()> {
        let disk = Arc::clone(&self.disk);
        self.rename(path)?;
        disk.sync_folder(folder_of(path))
    }

    /// `commit`, short of syncing the folder.
    pub(crate) fn rename(mut self, path: &Path) -> io::Result<()> {
        self.sync()?;
        if let Some(temporary) = &self.path {
            self.disk.rename(temporary, path)?;
        }
        self.path = None;
        Ok(())
    }
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write_at(&[IoSlice::new(bytes)], self.len)?;
        self.len += count as u64;
        let whole_steps = (self.len - self.written_back) / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if whole_steps > 0 {
            self.file.start_writeback(self.written_back, whole_steps);
            self.written_back += whole_steps;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // What cannot be removed now goes at the next start.
            let _ = self.disk.remove(path);
        }
    }
}
