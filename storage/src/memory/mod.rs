//! Where the store's bytes live.

mod background;
mod blob;
#[allow(unsafe_code)]
mod fit;
mod reclaimer;
#[allow(unsafe_code)]
mod region;
mod region_vec;
#[allow(unsafe_code)]
mod shared_bytes;
mod size_class;
mod slab;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use background::{give_way, run_in_background};
pub use blob::Blob;
pub use fit::FitAllocator;
pub(crate) use fit::{allocation_bytes, roomy_len, snug_len};
pub use reclaimer::Reclaimer;
pub(crate) use region::{poison, prefetch, prefetch_all, prefetch_bytes, unpoison};
pub(crate) use region_vec::RegionVec;
pub(crate) use shared_bytes::SharedBytes;
pub(crate) use size_class::{MAX_CHUNK_BYTES, snug_chunk_bytes};
pub use slab::ClassSummary;
pub(crate) use slab::{Chunk, Handle, Slab};

static UNSHARED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A running total of the memory that stores have let go of while a frozen view may have held it. What a
/// view keeps alive by itself is at most the rise of this since it was taken.
pub fn unshared_bytes() -> usize {
    UNSHARED_BYTES.load(Relaxed)
}

pub(crate) fn note_unshared(bytes: usize) {
    UNSHARED_BYTES.fetch_add(bytes, Relaxed);
}
