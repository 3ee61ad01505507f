//! Reference-counted bytes that, unlike an `Arc<[u8]>`, can change their length where they stand.

use std::alloc::{self, Layout, handle_alloc_error};
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

pub struct SharedBytes {
    /// The count of references, which the bytes follow.
    start: NonNull<AtomicUsize>,
    len: usize,
}

// SAFETY: the count is atomic, and the bytes change only through the one reference that is left.
unsafe impl Send for SharedBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedBytes {}

#[inline]
fn layout(len: usize) -> Layout {
    let size = len.saturating_add(SharedBytes::HEADER_BYTES);
    Layout::from_size_align(size, align_of::<AtomicUsize>()).expect("the length fits in memory")
}

impl SharedBytes {
    pub const HEADER_BYTES: usize = size_of::<AtomicUsize>();

    /// `len` bytes: a copy of `first`, which must be no longer, and then zeros.
    #[inline]
    pub fn starting_with(first: &[u8], len: usize) -> Self {
        let zeros = len.checked_sub(first.len()).expect("the bytes fit");
        // SAFETY: the layout is not empty, and the writes cover just what was allocated.
        unsafe {
            let start =
                NonNull::new(alloc::alloc(layout(len))).unwrap_or_else(|| handle_alloc_error(layout(len)));
            let this = Self { start: start.cast(), len };
            this.start.write(AtomicUsize::new(1));
            this.bytes().copy_from_nonoverlapping(first.as_ptr(), first.len());
            this.bytes().add(first.len()).write_bytes(0, zeros);
            this
        }
    }

    #[inline(always)]
    fn bytes(&self) -> *mut u8 {
        self.start.as_ptr().wrapping_add(1).cast()
    }

    #[inline(always)]
    fn count(&self) -> &AtomicUsize {
        // SAFETY: the allocation lives as long as any reference does.
        unsafe { self.start.as_ref() }
    }

    #[inline(always)]
    pub fn is_unique(&self) -> bool {
        self.count().load(Ordering::Acquire) == 1
    }

    /// `None` while the bytes are shared.
    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: no other reference exists, and none can be made while this one is borrowed.
        self.is_unique().then(|| unsafe { slice::from_raw_parts_mut(self.bytes(), self.len) })
    }

    /// Cuts the bytes short, or adds zeros. If they were shared, this reference gets a copy of its own.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        if !self.is_unique() {
            *self = Self::starting_with(&self[..self.len.min(len)], len);
            return;
        }
        // SAFETY: the allocation is this reference's alone, and has that layout. What it gains is then written.
        unsafe {
            let moved = alloc::realloc(self.start.as_ptr().cast(), layout(self.len), layout(len).size());
            self.start = NonNull::new(moved).unwrap_or_else(|| handle_alloc_error(layout(len))).cast();
            self.bytes().add(self.len.min(len)).write_bytes(0, len.saturating_sub(self.len));
        }
        self.len = len;
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: all the bytes have been written, and they change only under a mutable borrow of a lone reference.
        unsafe { slice::from_raw_parts(self.bytes(), self.len) }
    }
}

impl Clone for SharedBytes {
    #[inline]
    fn clone(&self) -> Self {
        // Only references that were leaked could be so many.
        if self.count().fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self { start: self.start, len: self.len }
    }
}

impl Drop for SharedBytes {
    #[inline]
    fn drop(&mut self) {
        if self.is_unique() || self.count().fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: this was the last reference, and the allocation has that layout.
            unsafe { alloc::dealloc(self.start.as_ptr().cast(), layout(self.len)) };
        }
    }
}
