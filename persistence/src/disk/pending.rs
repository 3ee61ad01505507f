use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File, FileReader, folder_of};

/// Any file whose name starts with this is litter at start-up.
pub const TEMPORARY_PREFIX: &str = "temp-slabline-";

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
    pub fn create(disk: &Arc<dyn Disk>, folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("{TEMPORARY_PREFIX}{:016x}", fastrand::u64(..)));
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
