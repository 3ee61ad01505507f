//! Keys and their hashes.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

/// Seeded at random for each process, so that clients cannot choose keys that collide.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(pub(crate) u32);

impl KeyHash {
    /// Spreads keys evenly over the numbers below `count`.
    #[inline]
    pub fn below(self, count: usize) -> usize {
        self.0 as usize % count
    }

    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Self {
        Self(wide_hash(bytes) as u32)
    }
}

/// Its low half is the [`KeyHash`].
#[inline(always)]
pub(crate) fn wide_hash(bytes: &[u8]) -> u64 {
    let mut hasher = HASHER.build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

/// A key with its hash, which is computed once a request.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub(crate) hash: KeyHash,
    pub bytes: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { hash: KeyHash::of(bytes), bytes }
    }

    /// `hash` is that of `bytes`, or the default if it has not been computed yet.
    #[inline(always)]
    pub fn prehashed(bytes: &'a [u8], hash: KeyHash) -> Self {
        debug_assert!(hash == KeyHash::default() || hash == KeyHash::of(bytes));
        if hash == KeyHash::default() { Self { hash: hash_late(bytes), bytes } } else { Self { hash, bytes } }
    }
}

/// `left == right`, without a call for the short strings that keys mostly are.
#[inline(always)]
pub(crate) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    left.len() == right.len()
        && match left.len() {
            4..8 => same_ends::<4>(left, right),
            8..=16 => same_ends::<8>(left, right),
            17..=32 => same_ends::<16>(left, right),
            _ => left == right,
        }
}

#[cold]
#[inline(never)]
fn hash_late(bytes: &[u8]) -> KeyHash {
    KeyHash::of(bytes)
}
