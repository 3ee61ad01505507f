//! A run in an allocation of its own, which clones share until one of them writes.

use std::ops::Range;

use triomphe::{Arc, UniqueArc};

use super::run::{Run, RunMut};
use crate::memory::{
    allocation_bytes, give_way, note_unshared, prefetch, prefetch_bytes, roomy_len, snug_len,
};

const REFERENCE_COUNT_BYTES: usize = size_of::<usize>();
const START_BITS: u32 = 13;
const MAX_START: usize = (1 << START_BITS) - 1;

#[derive(Clone, Default)]
pub struct Page {
    /// With a little room to grow.
    bytes: Option<Arc<[u8]>>,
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
        self.bytes.as_ref().map_or(0, |bytes| allocation_bytes(bytes.len() + REFERENCE_COUNT_BYTES))
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.bytes.as_ref().map_or(0, |bytes| bytes.len())
    }

    /// Moves a page that has elements to an allocation of about this size, which must hold them.
    pub fn set_capacity(&mut self, capacity: usize) {
        let mut bytes = zeroed(snug_len(capacity + REFERENCE_COUNT_BYTES));
        bytes[..self.used_bytes()].copy_from_slice(self.used());
        self.note_if_shared();
        self.bytes = Some(bytes.shareable());
        self.set_sizes(0, self.used_bytes(), self.len());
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
        prefetch(self.bytes.as_ref().map_or(std::ptr::null(), Arc::heap_ptr));
        prefetch_bytes(&used[..reach]);
        prefetch_bytes(&used[used.len() - reach..]);
    }
}

/// Bytes that fill an allocation of `len`, together with their reference count.
#[inline]
fn zeroed(len: usize) -> UniqueArc<[u8]> {
    std::iter::repeat_n(0, len - REFERENCE_COUNT_BYTES).collect()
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
        let (old_start, old_len) = (self.start(), self.used().len());
        let (new_len, is_near_head) = (old_len - removed.len() + len, removed.start < old_len - removed.end);
        // Room is wanted on the side of this edit.
        let fresh_start =
            |capacity: usize| if is_near_head { (capacity - new_len).min(MAX_START) } else { 0 };
        let suits = |bytes: &&mut [u8]| (old_len.min(bytes.len() * 5 / 8)..=bytes.len()).contains(&new_len);
        let start;
        if let Some(bytes) = self.bytes.as_mut().and_then(Arc::get_mut).filter(suits) {
            let keeping_tail = (old_start + old_len).checked_sub(new_len).filter(|&start| start <= MAX_START);
            let keeping_head = (old_start + new_len <= bytes.len()).then_some(old_start);
            start = if is_near_head { keeping_tail } else { keeping_head }
                .unwrap_or_else(|| fresh_start(bytes.len()));
            let head = (old_start..old_start + removed.start, start);
            let tail = (old_start + removed.end..old_start + old_len, start + removed.start + len);
            for (from, to) in if start <= old_start { [head, tail] } else { [tail, head] } {
                if from.start != to && !from.is_empty() {
                    bytes.copy_within(from, to);
                }
            }
            fill(&mut bytes[start + removed.start..][..len]);
        } else {
            self.note_if_shared();
            // Many pages are written only once.
            let fitted_len = if self.bytes.is_some() { roomy_len } else { snug_len };
            let mut bytes = zeroed(fitted_len(new_len + REFERENCE_COUNT_BYTES));
            start = fresh_start(bytes.len());
            let (head, rest) = bytes[start..start + new_len].split_at_mut(removed.start);
            head.copy_from_slice(&self.used()[..removed.start]);
            rest[len..].copy_from_slice(&self.used()[removed.end..]);
            fill(&mut rest[..len]);
            self.bytes = Some(bytes.shareable());
        }
        self.set_sizes(start, new_len, count);
    }
}
