//! The arithmetic of linear hashing, which the key index and the tables of large collections share.
//!
//! A table grows by splitting one bucket and shrinks by merging one, in a fixed order. There is never
//! a second table, and the load is the same at any size.

use crate::key::KeyHash;

/// A number of buckets, and which of them each hash belongs in.
#[derive(Clone, Copy, Default)]
pub struct Homes {
    count: u32,
    /// One less than the power of two that `count` is growing towards.
    mask: u32,
}

impl Homes {
    pub fn new(count: usize) -> Self {
        Self { count: count as u32, mask: count.next_power_of_two() as u32 - 1 }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.count as usize
    }

    #[inline(always)]
    pub fn of(self, hash: KeyHash) -> u32 {
        let after_split = hash.0 & self.mask;
        std::hint::select_unpredictable(after_split < self.count, after_split, after_split & self.mask >> 1)
    }

    /// The bucket that `home` is split from, and merges back into.
    pub fn sibling(home: u32) -> u32 {
        home ^ (1 << home.ilog2())
    }

    /// The bucket at `cursor`, and the next cursor, which is zero at the end.
    ///
    /// A walk from zero meets every entry that stays for all of it, whatever is inserted or removed
    /// meanwhile. Read with their bits reversed, a bucket's hashes are one unbroken range, a split halves
    /// a range and a merge joins two neighbours. The cursor is a point in that order and only moves
    /// on, so it skips nothing. After a merge it can meet entries again.
    pub fn scan(self, cursor: u32) -> (u32, u32) {
        let home = self.of(KeyHash(cursor.reverse_bits()));
        let top_bit = self.mask ^ self.mask >> 1;
        let fixed_bits = if home | top_bit < self.count { self.mask } else { self.mask >> 1 };
        (home, (cursor | !fixed_bits.reverse_bits()).wrapping_add(1))
    }
}
