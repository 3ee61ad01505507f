//! The global allocator: its options, its figures and its thread.

use std::io;
use std::ptr::null_mut;

use slabline_storage::FitAllocator;
use tikv_jemalloc_ctl::stats_print::{Options, stats_print};
use tikv_jemallocator::Jemalloc;

/// What the allocator has handed out and not had back.
pub fn allocated_bytes() -> usize {
    tikv_jemalloc_ctl::epoch::advance().and_then(|_| tikv_jemalloc_ctl::stats::allocated::read()).unwrap_or(0)
        + ALLOCATOR.fitted_bytes()
}

pub fn allocator_report() -> io::Result<Vec<u8>> {
    let mut report = Vec::new();
    stats_print(&mut report, Options::default())?;
    Ok(report)
}

/// Returns the allocator's free pages to the system. False if it refuses.
pub fn purge_allocator() -> bool {
    ALLOCATOR.purge();
    // Arena 4096 stands for all of them.
    let name = c"arena.4096.purge";
    // SAFETY: the name is a C string, and this control neither reads nor writes a value.
    unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) == 0 }
}

// The sanitizer sees only what the system's allocator hands out.
#[cfg_attr(not(address_sanitizer), global_allocator)]
static ALLOCATOR: FitAllocator<Jemalloc> = FitAllocator::over(Jemalloc);

#[cfg(target_os = "linux")]
// SAFETY: the allocator declares this symbol as a pointer to a C string, for the program to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: Option<&u8> = OPTIONS_TEXT.to_bytes_with_nul().first();

/// A thread's cache keeps a few buffers of each size up to that of a client's, since those come and go quickly.
#[cfg(target_os = "linux")]
const OPTIONS_TEXT: &std::ffi::CStr =
    c"narenas:1,dirty_decay_ms:1000,tcache_max:131072,tcache_nslots_large:4";

/// Threads return freed pages within a second, so the loop never does. They must not precede a [`fork`](super::fork).
pub fn start_allocator_threads() {
    if let Err(error) = std::thread::Builder::new().name("purge".into()).spawn(|| ALLOCATOR.purge_for_ever())
    {
        log::warn!("Cannot start the allocator's thread: {error}");
    }
    #[cfg(target_os = "linux")]
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        log::warn!("Cannot start the allocator's thread: {error}");
    }
}
