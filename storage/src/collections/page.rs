//! A run in an allocation of its own, which clones share until one of them writes.

use std::ops::Range;

use triomphe::{Arc, UniqueArc};

use super::run::{Run, RunMut};
use crate::memory::{allocation_bytes, give_way, note_unshared, prefetch_bytes, roomy_len, snug_len};

const REFERENCE_COUNT_BYTES: usize = size_of::<usize>();

#[derive(Clone, Default)]
pub struct Page {
    /// With a little room to grow.
    bytes: Option<Arc<[u8]>>,
    /// The bytes in use, above 16 bits for the number of elements.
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
        (self.sizes >> 16) as usize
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
        self.bytes.as_ref().map_or(&[0], |bytes| &bytes[..self.used_bytes()])
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_bytes(self.used());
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
        let (old_len, added) = (self.used().len(), removed.start..removed.start + len);
        let new_len = old_len - removed.len() + len;
        let suits = |bytes: &&mut [u8]| (old_len.min(bytes.len() * 5 / 8)..=bytes.len()).contains(&new_len);
        if let Some(bytes) = self.bytes.as_mut().and_then(Arc::get_mut).filter(suits) {
            if new_len != old_len {
                bytes.copy_within(removed.end..old_len, added.end);
            }
            fill(&mut bytes[added]);
        } else {
            self.note_if_shared();
            // Many pages are written only once.
            let fitted_len = if self.bytes.is_some() { roomy_len } else { snug_len };
            let mut bytes = zeroed(fitted_len(new_len + REFERENCE_COUNT_BYTES));
            bytes[..added.start].copy_from_slice(&self.used()[..removed.start]);
            bytes[added.end..new_len].copy_from_slice(&self.used()[removed.end..]);
            fill(&mut bytes[added]);
            self.bytes = Some(bytes.shareable());
        }
        self.sizes = (new_len as u64) << 16 | u64::from(u16::try_from(count).expect("a page is small"));
    }
}
