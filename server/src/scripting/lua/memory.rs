//! Lua's allocator: the memory limit, and a small cache of freed blocks.
//!
//! Each run of a script frees about the blocks that the next will ask for. Taking them from a list is several
//! times cheaper than the global allocator, and they are still in the processor's cache.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use super::Shared;

/// Blocks of up to `CLASSES` times this many bytes are rounded up to a multiple of it, and may be cached.
const CLASS_BYTES: usize = 16;
const CLASSES: usize = 32;

/// The sanitizer has to see each block freed.
const MAX_CACHED_BYTES: usize = if cfg!(address_sanitizer) { 0 } else { 64 << 10 };

#[derive(Default)]
pub struct Memory {
    pub used_bytes: Cell<usize>,
    pub limit_bytes: Cell<usize>,
    /// What the last full collection left.
    pub live_bytes: Cell<usize>,
    /// No block in use is both larger than this and too large to cache.
    pub largest_bytes: Cell<usize>,
    /// Whether the running code is Lua's own, for which an allocation may fail.
    pub may_refuse: Cell<bool>,
    /// Whether something has been refused since the last full collection.
    pub has_refused: Cell<bool>,
    /// The first free block of each class. Each begins with the address of the next.
    cached: [Cell<*mut u8>; CLASSES],
    cached_bytes: Cell<usize>,
}

#[inline(always)]
fn layout(len: usize) -> Layout {
    let len = if len <= CLASSES * CLASS_BYTES { len.next_multiple_of(CLASS_BYTES) } else { len };
    Layout::from_size_align(len, align_of::<f64>()).expect("the limit is far lower")
}

impl Memory {
    /// Whether half of the room that the last full collection left is gone, or all. Lua 5.1 does not collect when
    /// an allocation fails, so garbage has to go before then.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        let live_bytes = self.live_bytes.get();
        self.has_refused.get()
            || self.used_bytes.get() > live_bytes.midpoint(self.limit_bytes.get().max(live_bytes))
    }

    /// The list for blocks of this length. There is none for zero.
    #[inline(always)]
    fn list(&self, len: usize) -> Option<&Cell<*mut u8>> {
        self.cached.get(len.wrapping_sub(1) / CLASS_BYTES)
    }

    #[inline(always)]
    fn take_cached(&self, len: usize) -> Option<*mut u8> {
        let list = self.list(len).filter(|list| !list.get().is_null())?;
        self.cached_bytes.update(|bytes| bytes - len.next_multiple_of(CLASS_BYTES));
        // SAFETY: a cached block is ours, and begins with a pointer.
        Some(list.replace(unsafe { list.get().cast::<*mut u8>().read() }))
    }

    /// # Safety
    /// `block` is one of ours with this length, and is not used again.
    #[inline(always)]
    unsafe fn give_back(&self, block: *mut u8, len: usize) {
        let cached_bytes = self.cached_bytes.get() + len.next_multiple_of(CLASS_BYTES);
        // SAFETY: the caller's promise. The smallest block has room for a pointer.
        unsafe {
            match self.list(len) {
                Some(list) if cached_bytes <= MAX_CACHED_BYTES => {
                    block.cast::<*mut u8>().write(list.replace(block));
                    self.cached_bytes.set(cached_bytes);
                }
                _ => release(block, len),
            }
        }
    }

    /// # Safety
    /// `block` is one of ours with `old_len` bytes, or that is zero. `len` is not.
    #[inline(never)]
    unsafe fn reallocate(&self, block: *mut u8, old_len: usize, len: usize) -> *mut u8 {
        let used_bytes = (self.used_bytes.get() - old_len).saturating_add(len);
        if len > old_len && used_bytes > self.limit_bytes.get() && self.may_refuse.get() {
            self.has_refused.set(true);
            return null_mut();
        }
        self.used_bytes.set(used_bytes);
        self.largest_bytes.update(|bytes| bytes.max(len));
        let checked = |new: *mut u8| if new.is_null() { alloc::handle_alloc_error(layout(len)) } else { new };
        // SAFETY: the caller's promise. Both blocks have the bytes that are copied.
        unsafe {
            if old_len > CLASSES * CLASS_BYTES {
                return checked(alloc::realloc(block, layout(old_len), layout(len).size()));
            }
            let new = self.take_cached(len).unwrap_or_else(|| checked(alloc::alloc(layout(len))));
            if old_len > 0 {
                new.copy_from_nonoverlapping(block, old_len.min(len));
                self.give_back(block, old_len);
            }
            new
        }
    }
}

/// # Safety
/// As for [`Memory::give_back`].
#[inline(never)]
unsafe extern "C" fn release(block: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(block, layout(len)) }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for len in (1..=CLASSES).map(|class| class * CLASS_BYTES) {
            while let Some(block) = self.take_cached(len) {
                // SAFETY: it has left the cache, and all of a class have one layout.
                unsafe { release(block, len) };
            }
        }
    }
}

/// # Safety
/// `shared` is a [`Shared`], and `block` is one of its blocks with `old_len` bytes, or that is zero.
pub unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_len: usize,
    len: usize,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe {
        let memory = &(*shared.cast::<Shared>()).memory;
        let used_bytes = (memory.used_bytes.get() - old_len).wrapping_add(len);
        if len == 0 {
            memory.used_bytes.set(used_bytes);
            if old_len > 0 {
                memory.give_back(block.cast(), old_len);
            }
            null_mut()
        } else if old_len == 0
            && used_bytes <= memory.limit_bytes.get()
            && let Some(new) = memory.take_cached(len)
        {
            memory.used_bytes.set(used_bytes);
            new.cast()
        } else {
            memory.reallocate(block.cast(), old_len, len).cast()
        }
    }
}
