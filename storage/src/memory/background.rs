//! How helper threads share a core with the loop.
//!
//! The scheduler takes the core from a running thread only at its tick, which may be 4 ms away. So a helper
//! gives it up by itself, about as often as the loop's own slices end.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SLICE: Duration = Duration::from_micros(250);

thread_local! {
    /// `None` on a thread that is not in the background.
    static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Gives the calling thread a smaller share of its core, and makes it heed [`give_way`].
pub fn run_in_background() {
    super::region::lower_priority(SLICE);
    SLICE_START.set(Some(Instant::now()));
}

pub(super) fn is_in_background() -> bool {
    SLICE_START.get().is_some()
}

/// Marks a step of long work. A thread in the background lets others run if it has had its slice.
#[inline]
pub fn give_way() {
    if let Some(start) = SLICE_START.get() {
        yield_if_due(start);
    }
}

#[cold]
fn yield_if_due(start: Instant) {
    if start.elapsed() >= SLICE {
        std::thread::yield_now();
        SLICE_START.set(Some(Instant::now()));
    }
}
