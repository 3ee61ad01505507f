//! Frees large things on a background thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread;

type Garbage = Box<dyn Send>;

/// The thread starts with the first thing to free, and ends with the reclaimer.
#[derive(Default)]
pub struct Reclaimer {
    sender: Option<Sender<Garbage>>,
    handed_over: u64,
    freed: Arc<AtomicU64>,
}

impl Reclaimer {
    /// The allocator takes back a buffer smaller than this in less time than waking a thread takes.
    pub const MIN_BUFFER_BYTES: usize = 2 << 20;
    const MIN_PAGES_BYTES: usize = 64 << 10;

    pub fn discard(&mut self, garbage: impl Send + 'static) {
        if self.sender.is_none() {
            self.sender = self.spawn();
        }
        // A process that may start no more threads frees in place.
        if self.sender.as_ref().is_some_and(|sender| sender.send(Box::new(garbage)).is_ok()) {
            self.handed_over += 1;
        }
    }

    /// Frees a single allocation of `len` bytes wherever that is cheaper for the caller.
    #[inline]
    pub fn discard_buffer(&mut self, buffer: impl Send + 'static, len: usize) {
        if len >= Self::MIN_BUFFER_BYTES {
            self.discard(buffer);
        }
    }

    /// The same for `len` bytes in many small allocations.
    pub fn discard_pages(&mut self, pages: impl Send + 'static, len: usize) {
        if len >= Self::MIN_PAGES_BYTES {
            self.discard(pages);
        }
    }

    fn spawn(&self) -> Option<Sender<Garbage>> {
        let (sender, receiver) = mpsc::channel::<Garbage>();
        let freed = Arc::clone(&self.freed);
        let free_all = move || {
            super::run_in_background();
            for garbage in receiver {
                drop(garbage);
                freed.fetch_add(1, Relaxed);
            }
        };
        thread::Builder::new().name("reclaimer".into()).spawn(free_all).ok().map(|_| sender)
    }

    /// How many things are yet to be freed.
    pub fn pending(&self) -> u64 {
        self.handed_over - self.freed()
    }

    /// How many things have been freed since the start.
    pub fn freed(&self) -> u64 {
        self.freed.load(Relaxed)
    }
}
