//! Huge-page regions, cache prefetch, the priority of threads, and poisoning.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::slice;

use bytemuck::Pod;

/// One huge page on x86-64, and on arm64 with 4 KB pages.
const REGION_BYTES: usize = 2 << 20;

/// A multiple of every system's page size.
pub const RELEASE_BYTES: usize = 64 << 10;

/// An aligned, zeroed mapping seen as an array of `T`. Only the parts that were touched are resident.
pub struct Region<T: Pod> {
    start: NonNull<T>,
}

// SAFETY: a region owns its mapping as a `Box` owns its allocation, and `Pod` data has no thread affinity.
unsafe impl<T: Pod> Send for Region<T> {}

impl<T: Pod> Region<T> {
    pub const LEN: usize = REGION_BYTES / size_of::<T>();

    /// A `huge` region becomes resident as a whole at its first touch; any other, page by page.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn map(huge: bool) -> Self {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
        let mapped = unsafe { libc::mmap(ptr::null_mut(), 2 * REGION_BYTES, protection, flags, -1, 0) };
        let Some(mapped) = NonNull::new(mapped).filter(|mapped| mapped.as_ptr() != libc::MAP_FAILED) else {
            handle_alloc_error(Layout::new::<[u8; REGION_BYTES]>())
        };
        // Mappings grow downwards. Keeping the highest aligned part leaves regions adjacent, so the
        // kernel merges them and a large store stays under its limit on the number of mappings.
        let excess_after = mapped.addr().get() % REGION_BYTES;
        let excess_before = REGION_BYTES - excess_after;
        // SAFETY: the two excess parts and the region between them make up the mapping just made.
        let start = unsafe {
            let start = mapped.byte_add(excess_before);
            libc::munmap(mapped.as_ptr(), excess_before);
            if excess_after > 0 {
                libc::munmap(start.byte_add(REGION_BYTES).as_ptr(), excess_after);
            }
            start
        };
        #[cfg(target_os = "linux")]
        // SAFETY: the range is the region's own, and the advice does not change its contents. A kernel that
        // declines is merely slower.
        unsafe {
            libc::madvise(
                start.as_ptr(),
                REGION_BYTES,
                if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE },
            );
        }
        Self { start: start.cast() }
    }

    /// Gives the memory from about `position` on back to the system. Those values become unspecified.
    pub fn release_from(&mut self, position: usize) {
        let offset = (position * size_of::<T>()).next_multiple_of(RELEASE_BYTES).min(REGION_BYTES);
        // SAFETY: the ranges are the region's own, `&mut self` excludes every borrow, and any bytes are a
        // valid `Pod`.
        unsafe {
            // As a huge page, the region would soon be resident as a whole again.
            #[cfg(target_os = "linux")]
            libc::madvise(self.start.as_ptr().cast(), REGION_BYTES, libc::MADV_NOHUGEPAGE);
            libc::madvise(
                self.start.byte_add(offset).as_ptr().cast(),
                REGION_BYTES - offset,
                libc::MADV_DONTNEED,
            );
        }
    }
}

impl<T: Pod> Deref for Region<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping holds `LEN` aligned values, and any bytes are a valid `Pod`.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), Self::LEN) }
    }
}

impl<T: Pod> DerefMut for Region<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` excludes every other borrow.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), Self::LEN) }
    }
}

impl<T: Pod> Drop for Region<T> {
    fn drop(&mut self) {
        unpoison(self);
        // SAFETY: the mapping is this region's own, and no borrow of it outlives the region.
        unsafe { libc::munmap(self.start.as_ptr().cast(), REGION_BYTES) };
        super::give_way();
    }
}

#[cfg(address_sanitizer)]
unsafe extern "C" {
    fn __asan_poison_memory_region(start: *const u8, len: usize);
    fn __asan_unpoison_memory_region(start: *const u8, len: usize);
}

/// Under AddressSanitizer, makes it an error to touch this part of a region. In any other build it is nothing.
/// The sanitizer works in eight bytes, so up to seven at the end may be missed.
#[inline(always)]
pub fn poison<T: Pod>(_values: &[T]) {
    #[cfg(address_sanitizer)]
    // SAFETY: the memory is the program's own, and only the sanitizer's map of it changes.
    unsafe {
        __asan_poison_memory_region(_values.as_ptr().cast(), size_of_val(_values));
    }
}

#[inline(always)]
pub fn unpoison<T: Pod>(_values: &[T]) {
    #[cfg(address_sanitizer)]
    // SAFETY: as for `poison`.
    unsafe {
        __asan_unpoison_memory_region(_values.as_ptr().cast(), size_of_val(_values));
    }
}

/// Starts loading the cache line at `address`, without waiting for it.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint; it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint; it never faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Prefetches the start of `bytes`. The processor follows a longer run by itself.
#[inline(always)]
pub fn prefetch_bytes(bytes: &[u8]) {
    const LINE: usize = 64;
    let (start, len) = (bytes.as_ptr(), bytes.len().min(12 * LINE));
    prefetch(start);
    prefetch(start.wrapping_add(len).wrapping_sub(1));
    let mut offset = LINE;
    while offset < len {
        prefetch(start.wrapping_add(offset));
        offset += LINE;
    }
}

/// Prefetches a whole array, for a search that would otherwise wait at each of its steps.
#[inline(always)]
pub fn prefetch_all<T>(values: &[T]) {
    (0..size_of_val(values))
        .step_by(64)
        .for_each(|offset| prefetch(values.as_ptr().wrapping_byte_add(offset)));
}

/// The calling thread gets a smaller share of its core, in slices of this length, and does not preempt others
/// when it is woken.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn lower_priority(slice: std::time::Duration) {
    #[cfg(target_os = "linux")]
    {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_BATCH as u32,
            sched_nice: 5,
            sched_runtime: slice.as_nanos() as u64,
            sched_flags: 0,
            sched_priority: 0,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the kernel only reads the attributes, whose size they give. If it declines, nothing changes.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    }
}
