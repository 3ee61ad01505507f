//! A huge value, written before its command runs, so that no later write has to wait behind it.
//!
//! The value goes into a file of its own, behind some room. Once the command has run, the room takes all that
//! comes before the value, and the file becomes the log's next increment.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::building_marker;
use super::{LogPosition, frame};
use crate::Names;
use crate::disk::{Disk, File, PendingFile};

/// For what the server may log along with the command, such as the keys that it evicted.
const SPARE_ROOM_BYTES: usize = 16 << 10;
const PIECE_BYTES: usize = 128 << 10;

/// Dropping it removes its files.
pub struct Staged {
    file: PendingFile,
    marker: Marker,
    room_bytes: usize,
    value_bytes: usize,
    checksum: crc32fast::Hasher,
}

/// While it exists, an increment that the manifest does not list is litter, and no sign of damage.
pub(super) struct Marker {
    disk: Arc<dyn Disk>,
    path: Option<PathBuf>,
}

impl Marker {
    /// Leaves it for the next start to remove.
    pub fn keep(mut self) {
        self.path = None;
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = self.disk.remove(path);
        }
    }
}

impl Staged {
    /// Waits for the disk, and calls `between_pieces` every so often. `head_bytes` of the request precede `value`.
    pub fn write(
        disk: &Arc<dyn Disk>,
        names: &Names,
        head_bytes: usize,
        value: &[u8],
        mut between_pieces: impl FnMut(),
    ) -> io::Result<Self> {
        let folder = names.log_folder_path();
        let path = folder.join(format!("{}-{:016x}", building_marker(names), fastrand::u64(..)));
        disk.create(&path)?;
        let marker = Marker { disk: Arc::clone(disk), path: Some(path) };
        disk.sync_folder(&folder)?;
        let (mut file, mut checksum) =
            (PendingFile::create(disk, &names.manifest_path())?, crc32fast::Hasher::new());
        let room_bytes = head_bytes + SPARE_ROOM_BYTES;
        file.write_all(&vec![0; room_bytes])?;
        for piece in value.chunks(PIECE_BYTES) {
            checksum.update(piece);
            file.write_all(piece)?;
            between_pieces();
        }
        file.sync()?;
        Ok(Self { file, marker, room_bytes, value_bytes: value.len(), checksum })
    }

    pub fn value_bytes(&self) -> usize {
        self.value_bytes
    }

    /// Makes the file a whole increment that begins at `position`, with one batch.
    pub(super) fn frame(
        &mut self,
        position: LogPosition,
        unix_secs: Option<u64>,
        before: &[u8],
        after: &[u8],
    ) -> io::Result<()> {
        let lead = [&frame::mark(position)[..], &frame::timestamp(unix_secs)].concat();
        let padding = self.room_bytes.checked_sub(lead.len() + frame::OPENING_BYTES + before.len());
        let padding = padding.and_then(frame::padding).ok_or(io::ErrorKind::FileTooLarge)?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(before);
        checksum.combine(&self.checksum);
        checksum.update(after);
        let opening = frame::opening((before.len() + self.value_bytes + after.len()) as u64);
        self.file.overwrite_start(&[&lead[..], &padding, &opening, before].concat())?;
        self.file.write_all(&[after, &frame::closing(checksum.finalize())].concat())
    }

    /// Syncs the file, and gives it its name. The marker must stay until it is listed, or gone for good.
    pub(super) fn rename(self, path: &Path) -> (io::Result<Arc<dyn File>>, Marker) {
        let file = self.file.handle();
        (self.file.rename(path).map(|()| file), self.marker)
    }
}
