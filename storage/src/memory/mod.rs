//! Where the store's bytes live.

mod background;
mod blob;
mod reclaimer;
#[allow(unsafe_code)]
mod region;
mod region_vec;
mod size_class;
mod slab;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use background::{give_way, run_in_background};
pub use blob::Blob;
pub use reclaimer::Reclaimer;
pub(crate) use region::{poison, prefetch, prefetch_all, prefetch_bytes, unpoison};
pub(crate) use region_vec::RegionVec;
pub(crate) use size_class::MAX_CHUNK_BYTES;
pub use slab::ClassSummary;
pub(crate) use slab::{Chunk, Handle, Slab};

/// What the global allocator sets aside for `len` bytes: it has four sizes to each doubling.
pub(crate) fn allocation_bytes(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 8).max(16))
}

static UNSHARED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A running total of the memory that stores have let go of while a frozen view may have held it. What a
/// view keeps alive by itself is at most the rise of this since it was taken.
pub fn unshared_bytes() -> usize {
    UNSHARED_BYTES.load(Relaxed)
}

pub(crate) fn note_unshared(bytes: usize) {
    UNSHARED_BYTES.fetch_add(bytes, Relaxed);
}
