//! Replies that must be worked out whole before they can start, because their length comes first.
//!
//! The work is an `async` function, which lets it borrow from frozen views between steps. There is no
//! runtime: it pauses at [`Pace::spend`], and goes on when it is polled again. So the same function serves
//! [`at_once`] and [`in_steps`].

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use slabline_protocol::{Output, Reply};
use slabline_storage::{Item, OwnedItem, Store, Value};

use super::{ReplyLater, Task};

/// A unit of work is about what looking up one element takes.
const STEP_UNITS: usize = 256;
const BYTES_PER_UNIT: usize = 128;

/// Work of up to this many units is not worth taking views for.
pub const AT_ONCE_UNITS: usize = 2048;

/// The work of going through a value of `len` elements.
#[inline]
pub fn units(item: Option<Item<'_>>, len: usize) -> usize {
    len + item.map_or(0, Item::frozen_collection_bytes) / BYTES_PER_UNIT
}

/// What the work and its driver tell each other. Only one thread uses it at a time.
#[derive(Default)]
pub struct Pace {
    is_sliced: bool,
    spent_units: AtomicUsize,
    working_bytes: AtomicUsize,
    reply_bytes: AtomicUsize,
}

impl Pace {
    /// Counts work that has been done, and pauses once that makes a step.
    #[inline]
    pub fn spend(&self, units: usize) -> impl Future<Output = ()> + Send + use<> {
        let spent = self.spent_units.load(Relaxed) + units;
        let mut pauses = self.is_sliced && spent >= STEP_UNITS;
        self.spent_units.store(if pauses { 0 } else { spent }, Relaxed);
        poll_fn(move |_| if mem::take(&mut pauses) { Poll::Pending } else { Poll::Ready(()) })
    }

    /// Ends a step.
    pub fn pause(&self) -> impl Future<Output = ()> + Send + use<> {
        self.spend(STEP_UNITS)
    }

    /// How large a table or a sort may be, if one of `len` elements fits in a step.
    #[inline]
    pub fn piece_len(&self, len: usize) -> usize {
        if self.is_sliced { len } else { usize::MAX }
    }

    /// Counts memory that the work has taken against the client.
    #[inline]
    pub fn hold(&self, bytes: usize) {
        self.working_bytes.store(self.working_bytes.load(Relaxed) + bytes, Relaxed);
    }

    /// The same for what it has written.
    #[inline]
    pub fn hold_reply(&self, reply: &Output) {
        self.reply_bytes.store(reply.memory_bytes(), Relaxed);
    }
}

#[inline(always)]
fn poll<T>(work: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    work.poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs work to its end.
#[inline(always)]
pub fn at_once<T>(work: impl AsyncFnOnce(&Pace) -> T) -> T {
    let pace = Pace::default();
    let Poll::Ready(outcome) = poll(pin!(work(&pace))) else { unreachable!("this pace never pauses") };
    outcome
}

/// What sliced work reads.
pub struct Job {
    views: Vec<Option<OwnedItem>>,
    pub pace: Pace,
}

impl Job {
    /// The values as they were when the command ran.
    pub fn values(&self) -> impl Iterator<Item = Option<Value<'_>>> {
        self.views.iter().map(|view| view.as_ref().map(OwnedItem::value))
    }
}

/// Replies with what `work`, given views of `items` and an empty reply, makes of that reply.
pub fn in_steps<F: Future<Output = Reply> + Send + 'static>(
    reply: &mut Reply,
    items: &[Option<Item<'_>>],
    work: impl FnOnce(Arc<Job>, Reply) -> F,
) {
    let views = items.iter().map(|item| item.map(Item::to_owned)).collect();
    let job = Arc::new(Job { views, pace: Pace { is_sliced: true, ..Pace::default() } });
    let mut work = Box::pin(work(Arc::clone(&job), Reply::in_version(reply.version)));
    // A limit may end the work early, however large the values are.
    if let Poll::Ready(mut gathered) = poll(work.as_mut()) {
        while reply.take_buffer_of(&mut gathered) {}
        return;
    }
    let frozen_bytes = items.iter().flatten().map(|item| item.memory_bytes()).sum();
    reply.leave_to(Gathering::Working { work, job, frozen_bytes });
}

enum Gathering {
    Working { work: Pin<Box<dyn Future<Output = Reply> + Send>>, job: Arc<Job>, frozen_bytes: usize },
    Sending(Reply),
}

impl Task for Gathering {
    fn step(&mut self, store: &mut Store, reply: &mut Reply) -> bool {
        match self {
            Self::Sending(gathered) => return reply.take_buffer_of(gathered),
            Self::Working { work, frozen_bytes, .. } => {
                if let (Poll::Ready(gathered), bytes) = (poll(work.as_mut()), *frozen_bytes) {
                    store.reclaimer().discard_pages(mem::replace(self, Self::Sending(gathered)), bytes);
                }
            }
        }
        true
    }

    fn frozen_bytes(&self) -> usize {
        if let Self::Working { frozen_bytes, .. } = self { *frozen_bytes } else { 0 }
    }

    fn held_bytes(&self) -> usize {
        match self {
            Self::Working { job, .. } => {
                job.pace.working_bytes.load(Relaxed) + job.pace.reply_bytes.load(Relaxed)
            }
            Self::Sending(gathered) => gathered.memory_bytes(),
        }
    }
}
