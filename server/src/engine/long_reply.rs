//! Replies that take long to make. They are made in slices, as fast as the client reads them, from frozen
//! views; so other clients do not wait, and the reply is still that of the instant at which the command ran.

use std::any::Any;
use std::mem;
use std::ops::Range;

use slabline_protocol::{Mark, Reply};
use slabline_storage::{Direction, Item, Store, Value, unshared_bytes};

use super::{Client, ClientKey, Engine};

/// A reply of up to about this many bytes and positions is made at once.
const AT_ONCE_BYTES: usize = 128 * 1024;
const AT_ONCE_POSITIONS: usize = 8192;

/// About how much one step writes.
const STEP_BYTES: usize = 32 * 1024;

/// Sizes are only known on average, so what has been written is measured after this many positions.
const MAX_STRETCH_LEN: usize = 128;

/// No more is made while this much is ready to be sent.
const READY_BYTES: usize = 256 * 1024;

const SLICE_US: u64 = 250;

/// The making of the rest of a reply. It is dropped in the background.
pub trait Task: Send + 'static {
    /// Works for some tens of microseconds, and returns false when it is done. It does not defer again.
    fn step(&mut self, store: &mut Store, reply: &mut Reply) -> bool;

    /// The size of its views, which cost only as much as the store has changed under them.
    fn frozen_bytes(&self) -> usize {
        0
    }

    /// Memory of its own.
    fn held_bytes(&self) -> usize {
        0
    }
}

struct Steps<F> {
    step: F,
    frozen_bytes: usize,
}

impl<F: FnMut(&mut Store, &mut Reply) -> bool + Send + 'static> Task for Steps<F> {
    fn step(&mut self, store: &mut Store, reply: &mut Reply) -> bool {
        (self.step)(store, reply)
    }

    fn frozen_bytes(&self) -> usize {
        self.frozen_bytes
    }
}

struct Maker {
    task: Box<dyn Task>,
    /// Where the task writes, in the version that the client had when the command ran.
    made: Reply,
    unshared_before: usize,
}

fn maker(any: &mut (dyn Any + Send)) -> &mut Maker {
    any.downcast_mut().expect("only this module defers")
}

/// Positions that are yet to be written.
struct Stretches {
    left: Range<usize>,
    stretch_len: usize,
    direction: Direction,
}

impl Stretches {
    /// Writes until the reply has grown by `bytes`. False if nothing is left.
    fn write(&mut self, reply: &mut Reply, bytes: usize, write: impl Fn(Range<usize>, &mut Reply)) -> bool {
        let full_len = reply.len() + bytes;
        while !self.left.is_empty() && reply.len() < full_len {
            let (Range { start, end }, len) = (self.left.clone(), self.stretch_len.min(self.left.len()));
            let stretch;
            (stretch, self.left) = match self.direction {
                Direction::Forward => (start..start + len, start + len..end),
                Direction::Backward => (end - len..end, start..end - len),
            };
            write(stretch, reply);
        }
        !self.left.is_empty()
    }
}

pub trait ReplyLater {
    /// Leaves the rest of the reply to a task.
    fn leave_to(&mut self, task: impl Task);

    /// The same for a function that is a [`Task::step`], and holds views of `frozen_bytes` in all.
    fn later(
        &mut self,
        frozen_bytes: usize,
        step: impl FnMut(&mut Store, &mut Reply) -> bool + Send + 'static,
    ) {
        self.leave_to(Steps { step, frozen_bytes });
    }

    /// Has `write` reply with `positions` of an item's value, out of `position_count` in all: at once if they
    /// are few, and else a stretch at a time, starting at the end that `direction` starts from.
    fn in_slices(
        &mut self,
        item: Item<'_>,
        positions: (Range<usize>, usize),
        direction: Direction,
        write: impl Fn(Value<'_>, Range<usize>, &mut Reply) + Send + 'static,
    );
}

impl ReplyLater for Reply {
    fn leave_to(&mut self, task: impl Task) {
        let (task, made) = (Box::new(task), Reply::in_version(self.version));
        self.defer(Box::new(Maker { task, made, unshared_before: unshared_bytes() }));
    }

    #[inline(always)]
    fn in_slices(
        &mut self,
        item: Item<'_>,
        (positions, position_count): (Range<usize>, usize),
        direction: Direction,
        write: impl Fn(Value<'_>, Range<usize>, &mut Reply) + Send + 'static,
    ) {
        let bytes = item.frozen_collection_bytes();
        let is_within =
            |limit: usize| positions.len().saturating_mul(bytes) <= position_count.saturating_mul(limit);
        if bytes == 0 || (positions.len() <= MAX_STRETCH_LEN && is_within(STEP_BYTES)) {
            return write(item.value(), positions, self);
        }
        let seems_short = positions.len() <= AT_ONCE_POSITIONS && is_within(AT_ONCE_BYTES);
        let stretch_len = (position_count * STEP_BYTES / bytes).clamp(1, MAX_STRETCH_LEN);
        let mut stretches = Stretches { left: positions, stretch_len, direction };
        let first_bytes = if seems_short { 2 * AT_ONCE_BYTES } else { 0 };
        if stretches.write(self, first_bytes, |stretch, reply| write(item.value(), stretch, reply)) {
            let view = item.to_owned();
            self.later(bytes, move |_, reply| {
                stretches.write(reply, STEP_BYTES, |stretch, reply| write(view.value(), stretch, reply))
            });
        }
    }
}

/// Takes one step of the first unfinished part of a reply. False if there is none, or no use in it.
fn step(reply: &mut Reply, store: &mut Store) -> bool {
    let has_overflowed = reply.has_overflowed();
    let Some(Maker { task, made, .. }) = reply.first_deferred().filter(|_| !has_overflowed).map(maker) else {
        return false;
    };
    let is_last = !task.step(store, made);
    if made.is_empty() && !is_last {
        return true;
    }
    let (mut made, bytes) = (mem::take(made), task.frozen_bytes() + task.held_bytes());
    if let Some(finished) = reply.fill_deferred(&mut made, is_last) {
        store.reclaimer().discard_pages(finished, bytes);
    } else if let Some(unfinished) = reply.first_deferred() {
        maker(unfinished).made = made;
    }
    true
}

/// Makes the whole reply now.
#[inline]
pub fn complete(reply: &mut Reply, store: &mut Store) {
    while reply.has_deferred() && step(reply, store) {}
}

/// Takes back what has been written or deferred since `mark`.
#[inline]
pub fn discard_since(reply: &mut Reply, mark: Mark, store: &mut Store) {
    let makers = reply.discard_since(mark);
    if !makers.is_empty() {
        store.reclaimer().discard(makers);
    }
}

impl Client {
    /// At most this much is kept alive by its unfinished replies alone.
    pub(super) fn view_bytes(&mut self) -> usize {
        let (mut held, mut frozen, mut oldest) = (0, 0, None);
        for Maker { task, made, unshared_before } in self.reply.deferred().map(maker) {
            held += size_of::<Maker>() + task.held_bytes() + made.memory_bytes();
            frozen += task.frozen_bytes();
            oldest.get_or_insert(*unshared_before);
        }
        held + oldest.map_or(0, |before| frozen.min(unshared_bytes().wrapping_sub(before)))
    }
}

impl Engine<'_> {
    /// Works on a client's unfinished reply for one slice.
    #[cold]
    pub(super) fn continue_reply(&mut self, key: ClientKey) {
        let Some(client) = self.server.clients.get_mut(key) else { return };
        let (reply, stopwatch) = (&mut client.reply, &self.server.stopwatch);
        let end = stopwatch.after_us(SLICE_US);
        let wants_more = |reply: &Reply| {
            reply.pieces().try_fold(READY_BYTES, |room, piece| room.checked_sub(piece.len())).is_some()
        };
        self.store.select(client.session.db);
        while wants_more(reply) && step(reply, self.store) && stopwatch.now() < end {}
    }
}
