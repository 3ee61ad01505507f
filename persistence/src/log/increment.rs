//! The log file that is open for appends.

use std::io::{self, IoSlice, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::manifest::Listed;
use super::scanner::{Scanned, Scanner};
use super::{LogPosition, frame};
use crate::disk::{File, FileReader};
use crate::window::WINDOW_BYTES;

/// What the appending thread shares with whichever thread syncs.
struct Durability {
    file: Arc<dyn File>,
    /// Held during a sync. The kernel reports a failure only once, so of two syncs at a time, one could
    /// claim success for bytes that the other saw lost.
    synced_len: Mutex<u64>,
    /// The log offset that `synced_len` stands for.
    synced_offset: AtomicU64,
    /// A sync failed, and the kernel may have dropped the bytes past `synced_len`.
    is_suspect: AtomicBool,
}

impl Durability {
    fn sync(&self, synced_len: &mut u64, len: u64, offset: u64) -> io::Result<()> {
        self.file.sync().inspect_err(|_| self.is_suspect.store(true, Ordering::Release))?;
        *synced_len = len;
        self.synced_offset.store(offset, Ordering::Release);
        Ok(())
    }
}

/// The right to sync all that was appended before it was taken, on any thread, while appends go on.
pub struct SyncTicket {
    durability: Arc<Durability>,
    len: u64,
    offset: u64,
}

impl SyncTicket {
    /// The writer learns of success or failure by itself.
    pub fn sync(self) -> io::Result<()> {
        let mut synced_len = self.durability.synced_len.lock();
        if *synced_len >= self.len {
            return Ok(());
        }
        if self.durability.is_suspect.load(Ordering::Acquire) {
            return Err(io::Error::other("an earlier sync of the log failed"));
        }
        self.durability.sync(&mut synced_len, self.len, self.offset)
    }
}

pub enum Repair {
    Whole,
    /// Appended bytes are gone from both cache and disk. The file now ends before them.
    LostData,
}

pub struct Increment {
    pub listed: Listed,
    durability: Arc<Durability>,
    /// The end of the last whole batch.
    pub len: u64,
    pub holds_only_mark: bool,
    /// A failed write may have left bytes past `len`.
    has_debris: bool,
    /// Of its last `#TS:` line.
    stamped_secs: Option<u64>,
}

impl Increment {
    /// Takes over a file that ends at `position`, adding a mark if asked, and makes it durable.
    pub fn adopt(listed: Listed, file: Arc<dyn File>, position: LogPosition, mark: bool) -> io::Result<Self> {
        let mut len = file.size()?;
        let holds_only_mark = mark && len == 0;
        if mark {
            file.write_all_at(&mut [IoSlice::new(&frame::mark(position))], len)?;
            len += frame::MARK_BYTES as u64;
        }
        file.sync()?;
        let durability = Durability {
            file,
            synced_len: Mutex::new(len),
            synced_offset: AtomicU64::new(position.offset),
            is_suspect: AtomicBool::new(false),
        };
        Ok(Self {
            listed,
            durability: Arc::new(durability),
            len,
            holds_only_mark,
            has_debris: false,
            stamped_secs: None,
        })
    }

    /// Writes one batch, normally with one system call. Call `repair` first.
    pub fn append(&mut self, parts: &[&[u8]], commands_len: u64, unix_secs: Option<u64>) -> io::Result<()> {
        let mut checksum = crc32fast::Hasher::new();
        parts.iter().for_each(|part| checksum.update(part));
        let (opening, closing) = (frame::opening(commands_len), frame::closing(checksum.finalize()));
        let stamp = frame::timestamp(unix_secs.filter(|_| unix_secs != self.stamped_secs));
        let framed =
            [&stamp[..], &opening[..]].into_iter().chain(parts.iter().copied()).chain([&closing[..]]);
        let written =
            self.durability.file.write_all_at(&mut Vec::from_iter(framed.map(IoSlice::new)), self.len);
        written.inspect_err(|_| self.has_debris = true)?;
        (self.holds_only_mark, self.stamped_secs) = (false, unix_secs);
        self.len += commands_len + (stamp.len() + opening.len() + closing.len()) as u64;
        Ok(())
    }

    pub fn ticket(&self, offset: u64) -> SyncTicket {
        SyncTicket { durability: Arc::clone(&self.durability), len: self.len, offset }
    }

    pub fn synced_offset(&self) -> u64 {
        self.durability.synced_offset.load(Ordering::Acquire)
    }

    /// Undoes the effects of a failed write or sync. `offset` is the log offset at `len`.
    pub fn repair(&mut self, offset: u64) -> io::Result<Repair> {
        let durability = &*self.durability;
        if !self.has_debris && !durability.is_suspect.load(Ordering::Acquire) {
            return Ok(Repair::Whole);
        }
        let mut synced_len = durability.synced_len.lock();
        durability.file.truncate(self.len)?;
        if durability.is_suspect.load(Ordering::Acquire) {
            let sound_len = write_again(&durability.file, *synced_len, self.len)?;
            if sound_len < self.len {
                durability.file.truncate(sound_len)?;
                durability.file.sync()?;
                return Ok(Repair::LostData);
            }
        }
        // Without this, a crash could mix the debris with the batch that replaces it.
        durability.sync(&mut synced_len, self.len, offset)?;
        durability.is_suspect.store(false, Ordering::Release);
        self.has_debris = false;
        Ok(Repair::Whole)
    }
}

/// Dirties the range's pages again by copying them onto themselves, and returns how far they still hold
/// sound batches. A failed sync leaves pages marked clean, so they would never be written, and may
/// already have given way to the disk's stale bytes.
fn write_again(file: &Arc<dyn File>, start: u64, end: u64) -> io::Result<u64> {
    let mut block = Vec::new();
    for from in (start..end).step_by(WINDOW_BYTES) {
        block.resize((end - from).min(WINDOW_BYTES as u64) as usize, 0);
        FileReader::range(Arc::clone(file), from, end).read_exact(&mut block)?;
        file.write_all_at(&mut [IoSlice::new(&block)], from)?;
    }
    let mut scanner = Scanner::new(Arc::clone(file), start, None)?;
    while let Scanned::Commands(_) = scanner.scan()? {}
    Ok(scanner.offset())
}
