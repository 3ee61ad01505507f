//! The slab's chunk sizes.
//!
//! Up to 128 bytes every size has a class, so small items waste nothing to rounding. Above that,
//! classes are about 1/64 apart, and each is stretched to use the rest of a frame, if that is no long way.

use super::snug_len;

pub const PAGE_BYTES: usize = 64 * 1024;
pub const MIN_CHUNK_BYTES: usize = 16;
pub const MAX_CHUNK_BYTES: usize = PAGE_BYTES / 4;

/// A class with this much in use has full pages, of which the one being filled is a small part.
const FULL_PAGES_FROM_BYTES: usize = 16 * PAGE_BYTES;

/// What a page costs beside its chunks.
pub const PAGE_OVERHEAD_BYTES: usize = 64;

const fn next_chunk_bytes(chunk_bytes: usize) -> usize {
    let wanted = chunk_bytes + if chunk_bytes < 128 { 1 } else { chunk_bytes / 64 };
    let stretched = PAGE_BYTES / (PAGE_BYTES / wanted);
    if stretched - chunk_bytes <= chunk_bytes / 25 + 1 && stretched <= MAX_CHUNK_BYTES {
        stretched
    } else {
        wanted
    }
}

#[derive(Clone, Copy)]
pub struct SizeClass {
    pub id: u16,
    pub chunk_bytes: u16,
}

static CLASSES: [SizeClass; MAX_CHUNK_BYTES + 1] = {
    let mut class = SizeClass { id: 0, chunk_bytes: MIN_CHUNK_BYTES as u16 };
    let mut classes = [class; MAX_CHUNK_BYTES + 1];
    let mut len = 0;
    while len <= MAX_CHUNK_BYTES {
        if len > class.chunk_bytes as usize {
            class = SizeClass { id: class.id + 1, chunk_bytes: next_chunk_bytes(len - 1) as u16 };
        }
        classes[len] = class;
        len += 1;
    }
    classes
};

pub fn snug_chunk_bytes(len: usize) -> usize {
    SizeClass::holding(len).chunk_bytes.into()
}

impl SizeClass {
    /// The smallest class that holds `len` bytes.
    #[inline(always)]
    pub fn holding(len: usize) -> Self {
        CLASSES[len]
    }

    /// The class that stands in for this one and its neighbours, while a slab has few items of many sizes.
    #[inline]
    pub fn coarse(self) -> Self {
        let mut class = self;
        while !class.id.is_multiple_of(4) && class.chunk_bytes < 1024 {
            class = Self::holding(usize::from(class.chunk_bytes) + 1);
        }
        class
    }

    /// In the order of their ids.
    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::successors(Some(CLASSES[0]), |class| {
            CLASSES.get(usize::from(class.chunk_bytes) + 1).copied()
        })
    }

    /// The chunks of a full page.
    pub fn chunks_per_page(self) -> u16 {
        let chunk_bytes = usize::from(self.chunk_bytes);
        (if self.is_framed() { PAGE_BYTES / chunk_bytes } else { PAGE_BYTES.div_ceil(chunk_bytes) }) as u16
    }

    /// Whether a full page stands in a frame.
    pub fn is_framed(self) -> bool {
        PAGE_BYTES % usize::from(self.chunk_bytes) < PAGE_BYTES / 64
    }

    /// The chunks of the next page, for a class that has so many. Short of a full page, the size balances the
    /// unused half of the last page against the overhead of all the others.
    pub fn next_page_chunks(self, chunks: usize) -> u16 {
        let bytes = chunks * usize::from(self.chunk_bytes);
        if bytes >= FULL_PAGES_FROM_BYTES {
            return self.chunks_per_page();
        }
        let (wanted, chunk_bytes) =
            ((2 * PAGE_OVERHEAD_BYTES * bytes).isqrt().max(bytes / 32), self.chunk_bytes.into());
        (snug_len(wanted.max(chunk_bytes)) / chunk_bytes) as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_free_for_small_items_and_slight_for_all() {
        for len in MIN_CHUNK_BYTES..=MAX_CHUNK_BYTES {
            let waste = usize::from(SizeClass::holding(len).chunk_bytes) - len;
            let allowed = match len {
                ..=128 => 0,
                _ => len / 25,
            };
            assert!(waste <= allowed, "{len} wastes {waste}");
        }
    }
}
