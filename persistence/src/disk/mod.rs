//! The file system, behind a trait so that tests can make it fail.

mod local;
#[allow(unsafe_code)]
mod lock;
mod pending;
mod sim;

use std::io::{self, IoSlice, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use local::LocalDisk;
pub use pending::PendingFile;
pub use sim::SimDisk;

pub(crate) use pending::{is_temporary_of, remove_temporaries, temporary_name};

/// A change to a folder's entries is durable only after `sync_folder`.
pub trait Disk: Send + Sync {
    /// Creates a file for its owner alone. Fails if the name is taken.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// `None` if nothing has this path.
    fn stat(&self, path: &Path) -> io::Result<Option<Stat>>;
    /// The names in a folder, or none if there is no such folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Creates a folder for its owner alone, unless it exists.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Claims a name in a folder, whether or not a file has it, until the lock is dropped or the process
    /// ends. Readers share it; a writer has it alone. A refusal has the kind `WouldBlock`.
    fn lock(&self, folder: &Path, name: &str, access: Access) -> io::Result<Lock>;
}

/// An open file, which several threads may use at once.
pub trait File: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// May write less than all.
    fn write_at(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize>;
    fn size(&self) -> io::Result<u64>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// After a failure, a later success says nothing of the bytes that were written before it.
    fn sync(&self) -> io::Result<()>;
    /// A hint that this range is final and can start on its way to the disk.
    fn start_writeback(&self, _offset: u64, _len: u64) {}

    fn write_all_at(&self, mut parts: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match self.write_at(parts, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    IoSlice::advance_slices(&mut parts, count);
                    offset += count as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub type Lock = Box<dyn Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub len: u64,
    pub is_folder: bool,
}

/// Reads a range of a file in order.
pub struct FileReader {
    file: Arc<dyn File>,
    offset: u64,
    end: u64,
}

impl FileReader {
    pub fn whole(file: Arc<dyn File>) -> Self {
        Self::range(file, 0, u64::MAX)
    }

    pub(crate) fn range(file: Arc<dyn File>, offset: u64, end: u64) -> Self {
        Self { file, offset, end }
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.end - self.offset).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..len], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The last part of `path`.
pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `path` with an ending added, and a number too if that name is taken.
pub(crate) fn free_name(disk: &dyn Disk, path: &Path, ending: &str) -> io::Result<PathBuf> {
    let (mut candidate, mut number) = (path.with_added_extension(ending), 1);
    while disk.stat(&candidate)?.is_some() {
        number += 1;
        candidate = path.with_added_extension(format!("{number}.{ending}"));
    }
    Ok(candidate)
}

/// A number that stands for a name in every process and version.
fn tag_of(name: &str) -> u32 {
    crc32fast::hash(name.as_bytes())
}

fn in_use(path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::WouldBlock, format!("another server is using {}", path.display()))
}
