//! One cache line of the index.
//!
//! ```text
//! 0              12        15      16                                64
//! ┌──────────────┬─────────┬───────┬─────────────────────────────────┐
//! │ 12 hash tags │ 12 × 2  │ count,│ 12 × the low 32 bits of a handle│
//! │              │ top bits│ linked│ (the last, or the link)         │
//! └──────────────┴─────────┴───────┴─────────────────────────────────┘
//! ```

use bytemuck::{Pod, Zeroable};
use wide::u8x16;

use crate::memory::Handle;

pub const SLOTS: usize = 12;
const COUNT_SHIFT: u32 = 24;
const LINKED: u32 = 1 << 31;

/// Entries fill the slots from the front. A bucket that overflows gives its last slot to the link.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Bucket {
    tags: [u8; SLOTS],
    bits: u32,
    low_bits: [u32; SLOTS],
}

const _: () = assert!(size_of::<Bucket>() == 64 && Handle::BITS == 32 + COUNT_SHIFT / SLOTS as u32);

#[derive(Clone, Copy)]
pub struct Entry {
    pub tag: u8,
    pub handle: Handle,
}

impl Bucket {
    #[inline(always)]
    pub fn len(&self) -> usize {
        (self.bits >> COUNT_SHIFT) as usize & 0xf
    }

    #[inline(always)]
    pub fn handle(&self, slot: usize) -> Handle {
        Handle(u64::from(self.bits >> (2 * slot) & 3) << 32 | u64::from(self.low_bits[slot]))
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        (0..self.len()).map(|slot| self.handle(slot))
    }

    /// A bit for each slot that has this tag.
    #[inline(always)]
    pub fn matching(&self, tag: u8) -> u32 {
        let [head, ..] = bytemuck::cast_ref::<_, [u8x16; 4]>(self);
        head.cmp_eq(u8x16::splat(tag)).move_mask() as u32 & ((1 << self.len()) - 1)
    }

    #[inline]
    pub fn set_handle(&mut self, slot: usize, handle: Handle) {
        self.low_bits[slot] = handle.0 as u32;
        self.bits = self.bits & !(3 << (2 * slot)) | ((handle.0 >> 32) as u32) << (2 * slot);
    }

    #[inline]
    pub fn set(&mut self, slot: usize, entry: Entry) {
        self.tags[slot] = entry.tag;
        self.set_handle(slot, entry.handle);
    }

    #[inline]
    pub fn last(&self) -> Entry {
        Entry { tag: self.tags[self.len() - 1], handle: self.handle(self.len() - 1) }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> usize {
        let slot = self.len();
        self.set(slot, entry);
        self.bits += 1 << COUNT_SHIFT;
        slot
    }

    #[inline]
    pub fn pop(&mut self) -> Entry {
        let last = self.last();
        self.bits -= 1 << COUNT_SHIFT;
        last
    }

    #[inline(always)]
    pub fn link(&self) -> Option<u32> {
        (self.bits & LINKED != 0).then_some(self.low_bits[SLOTS - 1])
    }

    pub fn set_link(&mut self, link: u32) {
        debug_assert_eq!(self.len(), SLOTS - 1);
        self.low_bits[SLOTS - 1] = link;
        self.bits |= LINKED;
    }

    pub fn unlink(&mut self) {
        self.bits &= !LINKED;
    }
}
