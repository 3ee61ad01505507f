//! The slab's chunk sizes.
//!
//! Up to 128 bytes every size has a class, so small items waste nothing to rounding. Above that,
//! classes are about 1/64 apart, and each is stretched to use the rest of its page. Past 1 KB that
//! leaves one class for each number of chunks that a page can hold.

pub const PAGE_BYTES: usize = 64 * 1024;
pub const MIN_CHUNK_BYTES: usize = 16;
pub const MAX_CHUNK_BYTES: usize = PAGE_BYTES / 4;

const fn next_chunk_bytes(chunk_bytes: usize) -> usize {
    let step = if chunk_bytes < 128 { 1 } else { chunk_bytes / 64 };
    PAGE_BYTES / (PAGE_BYTES / (chunk_bytes + step))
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

impl SizeClass {
    /// The smallest class that holds `len` bytes.
    #[inline(always)]
    pub fn holding(len: usize) -> Self {
        CLASSES[len]
    }

    /// In the order of their ids.
    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::successors(Some(CLASSES[0]), |class| {
            CLASSES.get(usize::from(class.chunk_bytes) + 1).copied()
        })
    }

    pub fn chunks_per_page(self) -> u16 {
        (PAGE_BYTES / usize::from(self.chunk_bytes)) as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_free_for_small_items_and_slight_up_to_a_kilobyte() {
        for len in MIN_CHUNK_BYTES..=MAX_CHUNK_BYTES {
            let waste = usize::from(SizeClass::holding(len).chunk_bytes) - len;
            let allowed = match len {
                ..=128 => 0,
                129..=1024 => len / 32,
                _ => len / 4,
            };
            assert!(waste <= allowed, "{len} wastes {waste}");
        }
    }
}
