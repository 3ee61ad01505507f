//! A global allocator that gives blocks of middling size just the bytes that they ask for.
//!
//! An allocator with size classes wastes up to a fifth of each block, which for values of a few kilobytes is
//! most of what a server needs beside its data. So these sizes come from a [`Pool`], and the rest from the
//! allocator that is wrapped. That includes large powers of two, which fit a class and are mostly short-lived buffers.

mod pool;

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{self, NonNull};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pool::Pool;

const MAX_CLASS_BYTES: usize = 256;
const MAX_FITTED_BYTES: usize = 1 << 20;
const MIN_BUFFER_BYTES: usize = 16 << 10;

/// Free pages that are kept for reuse: this many bytes, or one part in so many of those in use.
const MIN_SPARE_BYTES: usize = 256 << 10;
const SPARE_PARTS: usize = 256;

/// Most free pages are wanted again sooner than this.
const PURGE_DELAY: Duration = Duration::from_millis(100);

#[inline(always)]
fn is_fitted(len: usize) -> bool {
    (MAX_CLASS_BYTES + 1..MAX_FITTED_BYTES).contains(&len)
        && !(len >= MIN_BUFFER_BYTES && len.is_power_of_two())
}

#[inline(always)]
fn comes_from_pool(layout: Layout) -> bool {
    is_fitted(layout.size()) && layout.align() <= pool::ALIGN
}

/// What a [`FitAllocator`] over jemalloc, which has four classes to each doubling, sets aside for `len` bytes.
#[inline]
pub(crate) fn allocation_bytes(len: usize) -> usize {
    if is_fitted(len) {
        pool::block_bytes(len)
    } else {
        len.next_multiple_of((len.next_power_of_two() / 8).max(16))
    }
}

/// The most bytes that cost no more than `len` do.
#[inline]
pub(crate) fn snug_len(len: usize) -> usize {
    if is_fitted(len) { pool::block_bytes(len) - pool::ALIGN / 2 } else { allocation_bytes(len) }
}

/// How much to allocate for `len` bytes that may grow: all that a class has, or else up to 3% or 64 bytes more.
#[inline]
pub(crate) fn roomy_len(len: usize) -> usize {
    if is_fitted(len) {
        len.next_multiple_of((len.next_power_of_two() / 64).max(64))
    } else {
        allocation_bytes(len)
    }
}

pub struct FitAllocator<A> {
    by_class: A,
    pool: Mutex<Pool>,
    has_excess: Condvar,
}

fn excess_bytes(pool: &Pool) -> usize {
    pool.dirty_bytes().saturating_sub((pool.used_bytes() / SPARE_PARTS).max(MIN_SPARE_BYTES))
}

impl<A> FitAllocator<A> {
    pub const fn over(by_class: A) -> Self {
        Self { by_class, pool: Mutex::new(Pool::new()), has_excess: Condvar::new() }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes in use that did not come from the wrapped allocator.
    pub fn fitted_bytes(&self) -> usize {
        self.lock().used_bytes()
    }

    /// Returns all free pages to the system.
    pub fn purge(&self) {
        self.lock().clear_shelves_to(0);
        while self.purge_step() {}
    }

    /// The body of a thread that returns free pages to the system when there are too many.
    pub fn purge_for_ever(&self) -> ! {
        super::run_in_background();
        loop {
            let mut pool = self.lock();
            while excess_bytes(&pool) == 0 {
                pool.is_watched = true;
                pool = self.has_excess.wait(pool).unwrap_or_else(PoisonError::into_inner);
            }
            drop(pool);
            std::thread::sleep(PURGE_DELAY);
            while excess_bytes(&self.lock()) > 0 && self.purge_step() {
                super::give_way();
            }
        }
    }

    /// The system call is made without the lock, so that it holds up no other thread.
    fn purge_step(&self) -> bool {
        let Some(dirty) = self.lock().take_dirty() else { return false };
        let clean = dirty.purge();
        self.lock().put_back(clean);
        true
    }

    #[inline]
    fn unlock_after_freeing(&self, mut pool: MutexGuard<'_, Pool>) {
        if pool.is_watched && excess_bytes(&pool) > 0 {
            pool.is_watched = false;
            drop(pool);
            self.has_excess.notify_one();
        }
    }
}

// SAFETY: the layout alone says which of the two allocators a block belongs to, and callers must pass the same
// layout to free a block as they did to get it. Neither allocator unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for FitAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if comes_from_pool(layout) {
            self.lock().allocate(layout.size()).map_or(ptr::null_mut(), NonNull::as_ptr)
        } else {
            // SAFETY: the caller's promises are passed on.
            unsafe { self.by_class.alloc(layout) }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and only the block just allocated is written.
        unsafe {
            if !comes_from_pool(layout) {
                return self.by_class.alloc_zeroed(layout);
            }
            let bytes = self.alloc(layout);
            if !bytes.is_null() {
                bytes.write_bytes(0, layout.size());
            }
            bytes
        }
    }

    #[inline]
    unsafe fn dealloc(&self, bytes: *mut u8, layout: Layout) {
        // SAFETY: the block is in use, and came from the allocator that its layout picks.
        unsafe {
            if comes_from_pool(layout) {
                let mut pool = self.lock();
                pool.free(NonNull::new_unchecked(bytes));
                self.unlock_after_freeing(pool);
            } else {
                self.by_class.dealloc(bytes, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, bytes: *mut u8, old: Layout, len: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`. The caller promises that the new layout is valid, and the copy is no longer
        // than either block.
        unsafe {
            let new = Layout::from_size_align_unchecked(len, old.align());
            match (comes_from_pool(old), comes_from_pool(new)) {
                (false, false) => return self.by_class.realloc(bytes, old, len),
                (true, true) => {
                    let mut pool = self.lock();
                    if pool.resize(NonNull::new_unchecked(bytes), len) {
                        self.unlock_after_freeing(pool);
                        return bytes;
                    }
                }
                _ => {}
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(bytes, old.size().min(len));
                self.dealloc(bytes, old);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_bytes_through_churn_and_purges_and_leave_nothing_behind() {
        let (allocator, mut rng) = (FitAllocator::over(std::alloc::System), fastrand::Rng::with_seed(1));
        let mut blocks: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for step in 0..50_000 {
            let (limit, fill) = (1 << rng.u8(9..=if step % 64 == 0 { 21 } else { 15 }), rng.u8(1..));
            let layout = Layout::from_size_align(rng.usize(1..=limit), 16).unwrap();
            let frees = step >= 36_000 || rng.u8(..10) < [3, 6][step / 4000 % 2];
            // SAFETY: each block is used within its layout, and freed once.
            unsafe {
                let old =
                    (frees && !blocks.is_empty()).then(|| blocks.swap_remove(rng.usize(..blocks.len())));
                let (bytes, kept_len, kept) = match old {
                    None if frees => continue,
                    None => (allocator.alloc_zeroed(layout), layout.size(), 0),
                    Some((bytes, old, kept)) if step < 36_000 && rng.u8(..4) == 0 => {
                        (allocator.realloc(bytes, old, layout.size()), old.size().min(layout.size()), kept)
                    }
                    Some((bytes, old, kept)) => {
                        assert!(std::slice::from_raw_parts(bytes, old.size()) == vec![kept; old.size()]);
                        allocator.dealloc(bytes, old);
                        continue;
                    }
                };
                assert!(bytes.addr() % 16 == 0);
                assert!(std::slice::from_raw_parts(bytes, kept_len) == vec![kept; kept_len]);
                bytes.write_bytes(fill, layout.size());
                blocks.push((bytes, layout, fill));
            }
            if step % 500 == 0 {
                allocator.purge();
            }
        }
        assert_eq!((blocks.len(), allocator.fitted_bytes()), (0, 0));
        allocator.purge();
        assert_eq!(allocator.lock().dirty_bytes(), 0);
    }
}
