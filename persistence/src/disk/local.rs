use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, Disk, File, Lock, Stat};

/// The real file system. Its errors name the action and the path.
#[derive(Debug, Clone, Copy, Default)]
pub struct LocalDisk;

fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> io::Error + 'a {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

impl Disk for LocalDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path);
        Ok(Arc::new(LocalFile { file: file.map_err(failed("create", path))?, path: path.into() }))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let file = OpenOptions::new().read(true).write(access == Access::Write).open(path);
        Ok(Arc::new(LocalFile { file: file.map_err(failed("open", path))?, path: path.into() }))
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        match fs::metadata(path) {
            Ok(found) => Ok(Some(Stat { len: found.len(), is_folder: found.is_dir() })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed("look at", path)(error)),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        match fs::read_dir(folder).and_then(|entries| entries.map(|entry| entry.map(name)).collect()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.map_err(failed("list", folder)),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).map_err(failed("rename a file to", to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).map_err(failed("remove", path))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed("create", path))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        match fs::File::open(folder).and_then(|handle| handle.sync_all()) {
            // Some network and shared-folder file systems have no such operation.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            synced => synced.map_err(failed("sync", folder)),
        }
    }

    fn lock(&self, folder: &Path, name: &str, access: Access) -> io::Result<Lock> {
        let (handle, path) = (fs::File::open(folder).map_err(failed("open", folder))?, folder.join(name));
        match super::lock::claim(&handle, name, access) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(super::in_use(&path)),
            Err(error) => log::warn!(
                "{} cannot be locked ({error}), so nothing stops a second server from using it",
                path.display()
            ),
            Ok(()) => {}
        }
        Ok(Box::new(handle))
    }
}

struct LocalFile {
    file: fs::File,
    path: PathBuf,
}

impl File for LocalFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset).map_err(failed("read", &self.path))
    }

    fn write_at(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        rustix::io::pwritev(&self.file, parts, offset)
            .map_err(|errno| failed("write", &self.path)(errno.into()))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(failed("look at", &self.path))?.len())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len).map_err(failed("truncate", &self.path))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(failed("sync", &self.path))
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, offset: u64, len: u64) {
        // For dirty pages, this advice starts the write without waiting for it.
        let _ = rustix::fs::fadvise(&self.file, offset, len.try_into().ok(), rustix::fs::Advice::DontNeed);
    }
}
