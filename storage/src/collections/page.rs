//! A run in an allocation of its own, which clones share until one of them writes.

use std::ops::Range;

use super::run::{Run, RunMut};
use crate::memory::{
    SharedBytes, allocation_bytes, give_way, note_unshared, prefetch, prefetch_bytes, roomy_len, snug_len,
};

const START_BITS: u32 = 13;
const MAX_START: usize = (1 << START_BITS) - 1;

#[derive(Clone, Default)]
pub struct Page {
    /// With a little room to grow.
    bytes: Option<SharedBytes>,
    /// From the top: how many bytes are in use, where they start, and 16 bits for the number of elements. An edit
    /// moves the bytes on its shorter side, so that either end of a page is quick to change.
    sizes: u64,
}

/// Every large collection is made of pages, so freeing one gives way here.
impl Drop for Page {
    #[inline]
    fn drop(&mut self) {
        give_way();
    }
}

impl Page {
    pub fn of(run: Run<'_>) -> Self {
        let mut page = Self::default();
        page.append(run);
        page
    }

    /// As [`Self::of`], without decoding, for a run that is no part of a longer one.
    pub fn of_whole(run: Run<'_>) -> Self {
        let (mut page, bytes) = (Self::default(), run.whole_bytes());
        page.splice(0..1, bytes.len(), run.len(), |room| room.copy_from_slice(bytes));
        page
    }

    /// The number of elements, without touching them.
    #[inline(always)]
    pub fn len(&self) -> usize {
        usize::from(self.sizes as u16)
    }

    #[inline(always)]
    pub fn used_bytes(&self) -> usize {
        (self.sizes >> (16 + START_BITS)) as usize
    }

    #[inline(always)]
    fn start(&self) -> usize {
        (self.sizes >> 16) as usize & MAX_START
    }

    #[inline(always)]
    fn set_sizes(&mut self, start: usize, used_bytes: usize, count: usize) {
        let count = u16::try_from(count).expect("a page is small");
        self.sizes = ((used_bytes as u64) << START_BITS | start as u64) << 16 | u64::from(count);
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.as_ref().map_or(0, |bytes| allocation_bytes(bytes.len() + SharedBytes::HEADER_BYTES))
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.bytes.as_ref().map_or(0, |bytes| bytes.len())
    }

    /// Gives a page room for at least this many bytes, which must be no fewer than it uses.
    #[inline]
    pub fn set_capacity(&mut self, capacity: usize) {
        let capacity = snug_len(capacity + SharedBytes::HEADER_BYTES) - SharedBytes::HEADER_BYTES;
        let (mut start, used_bytes) = (self.start(), self.used().len());
        let Some(bytes) = self.bytes.as_mut().filter(|bytes| bytes.is_unique()) else {
            self.note_if_shared();
            self.bytes = Some(SharedBytes::starting_with(self.used(), capacity));
            return self.set_sizes(0, used_bytes, self.len());
        };
        if start + used_bytes > capacity {
            bytes.get_mut().expect("they are not shared").copy_within(start..start + used_bytes, 0);
            start = 0;
        }
        bytes.resize(capacity);
        self.set_sizes(start, used_bytes, self.len());
    }

    /// For a page whose bytes are about to be let go of.
    #[inline]
    pub fn note_if_shared(&self) {
        if self.bytes.as_ref().is_some_and(|bytes| !bytes.is_unique()) {
            note_unshared(self.memory_bytes());
        }
    }

    #[inline(always)]
    fn used(&self) -> &[u8] {
        self.bytes.as_ref().map_or(&[0], |bytes| &bytes[self.start()..][..self.used_bytes()])
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_bytes(self.used());
    }

    /// Fetches what an edit at either end needs.
    #[inline]
    pub fn prefetch_ends(&self) {
        let (used, reach) = (self.used(), self.used().len().min(256));
        prefetch(used.as_ptr().wrapping_sub(self.start() + SharedBytes::HEADER_BYTES));
        prefetch_bytes(&used[..reach]);
        prefetch_bytes(&used[used.len() - reach..]);
    }
}

impl RunMut for Page {
    #[inline(always)]
    fn run(&self) -> Run<'_> {
        Run::new(self.used(), self.len())
    }

    #[inline]
    fn splice(&mut self, removed: Range<usize>, len: usize, count: usize, fill: impl FnOnce(&mut [u8])) {
        if count == 0 {
            self.note_if_shared();
            *self = Self::default();
            return;
        }
        let old_len = self.used().len();
        let (new_len, is_near_head) = (old_len - removed.len() + len, removed.start < old_len - removed.end);
        if new_len > self.capacity() {
            // A little room is of no use to long entries, and many pages are written only once.
            let wants_room = self.bytes.is_some() && new_len - old_len < new_len / 32;
            let roomy = || roomy_len(new_len + SharedBytes::HEADER_BYTES) - SharedBytes::HEADER_BYTES;
            self.set_capacity(if wants_room { roomy() } else { new_len });
        } else if self.bytes.as_ref().is_some_and(|bytes| !bytes.is_unique()) {
            self.set_capacity(old_len.max(new_len));
        }
        let old_start = self.start();
        let bytes = self.bytes.as_mut().and_then(SharedBytes::get_mut).expect("the page has its own bytes");
        let start = if is_near_head {
            // If the tail must move after all, it leaves all the room for the next edit here.
            let keeping_tail = (old_start + old_len).checked_sub(new_len).filter(|&start| start <= MAX_START);
            keeping_tail.unwrap_or((bytes.len() - new_len).min(MAX_START))
        } else if old_start + new_len <= bytes.len() {
            old_start
        } else {
            0
        };
        let head = (old_start..old_start + removed.start, start);
        let tail = (old_start + removed.end..old_start + old_len, start + removed.start + len);
        for (from, to) in if start <= old_start { [head, tail] } else { [tail, head] } {
            if from.start != to && !from.is_empty() {
                bytes.copy_within(from, to);
            }
        }
        fill(&mut bytes[start + removed.start..][..len]);
        self.set_sizes(start, new_len, count);
        if new_len < old_len.min(self.capacity() * 5 / 8) {
            self.set_capacity(new_len);
        }
    }
}
