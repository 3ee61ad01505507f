//! Replies that take long to make. They are made in slices, as fast as the client reads them, from frozen
//! views; so other clients do not wait, and the reply is still that of the instant at which the command ran.

use std::any::Any;
use std::ops::Range;

use slabline_protocol::Reply;
use slabline_storage::{Direction, Item, Store, Value, unshared_bytes};

use super::{Client, ClientKey, Engine};

/// About how much of a value one step reads.
const STEP_BYTES: usize = 32 * 1024;

/// No more is made while this much is ready to be sent.
const READY_BYTES: usize = 256 * 1024;

const SLICE_US: u64 = 250;

type Step = dyn FnMut(&mut Store, &mut Reply) -> bool + Send;

struct Maker {
    step: Box<Step>,
    /// Where the step writes, in the version that the client had when the command ran.
    made: Reply,
    frozen_bytes: usize,
    unshared_before: usize,
}

fn maker(any: &mut (dyn Any + Send)) -> &mut Maker {
    any.downcast_mut().expect("only this module defers")
}

pub trait ReplyLater {
    /// Leaves the rest of the reply to `step`, which works for some tens of microseconds at a time and
    /// returns false when it is done. It holds views of `frozen_bytes` in all, and does not defer again.
    fn later(
        &mut self,
        frozen_bytes: usize,
        step: impl FnMut(&mut Store, &mut Reply) -> bool + Send + 'static,
    );

    /// Has `write` reply with `positions` of an item's value, out of `position_count` in all: at once if they
    /// are few, and else a stretch at a time, starting at the end that `direction` starts from.
    #[inline]
    fn in_slices(
        &mut self,
        item: Item<'_>,
        (mut positions, position_count): (Range<usize>, usize),
        direction: Direction,
        write: impl Fn(Value<'_>, Range<usize>, &mut Reply) + Send + 'static,
    ) {
        let bytes = item.frozen_collection_bytes();
        if positions.len().saturating_mul(bytes) <= position_count.saturating_mul(STEP_BYTES) {
            return write(item.value(), positions, self.as_reply());
        }
        let (view, step_len) = (item.to_owned(), (position_count * STEP_BYTES / bytes).max(1));
        self.later(bytes, move |_, reply| {
            let (start, end, len) = (positions.start, positions.end, step_len.min(positions.len()));
            let stretch;
            (stretch, positions) = match direction {
                Direction::Forward => (start..start + len, start + len..end),
                Direction::Backward => (end - len..end, start..end - len),
            };
            write(view.value(), stretch, reply);
            !positions.is_empty()
        });
    }

    fn as_reply(&mut self) -> &mut Reply;
}

impl ReplyLater for Reply {
    fn later(
        &mut self,
        frozen_bytes: usize,
        step: impl FnMut(&mut Store, &mut Reply) -> bool + Send + 'static,
    ) {
        let mut made = Reply::default();
        made.version = self.version;
        self.defer(Box::new(Maker {
            step: Box::new(step),
            made,
            frozen_bytes,
            unshared_before: unshared_bytes(),
        }));
    }

    #[inline]
    fn as_reply(&mut self) -> &mut Reply {
        self
    }
}

/// Takes one step of the first unfinished part of a reply. False if there is none.
fn step(reply: &mut Reply, store: &mut Store) -> bool {
    let Some(Maker { step, made, frozen_bytes, .. }) = reply.deferred().next().map(maker) else {
        return false;
    };
    let is_last = !step(store, made);
    let (mut taken, frozen_bytes) = (std::mem::take(made), *frozen_bytes);
    match reply.fill_deferred(&mut taken, is_last) {
        Some(finished) => store.reclaimer().discard_pages(finished, frozen_bytes),
        None => reply
            .deferred()
            .next()
            .map(maker)
            .into_iter()
            .for_each(|maker| maker.made = std::mem::take(&mut taken)),
    }
    true
}

/// Makes the whole reply now.
#[inline]
pub fn complete(reply: &mut Reply, store: &mut Store) {
    while reply.has_deferred() && !reply.has_overflowed() && step(reply, store) {}
}

impl Client {
    /// At most this much is kept alive by the views of its unfinished replies alone.
    pub(super) fn view_bytes(&mut self) -> usize {
        let pinned =
            |maker: &mut Maker| maker.frozen_bytes.min(unshared_bytes().wrapping_sub(maker.unshared_before));
        self.reply.deferred().map(maker).map(pinned).sum()
    }
}

impl Engine<'_> {
    /// Works on a client's unfinished reply for one slice.
    #[cold]
    pub(super) fn continue_reply(&mut self, key: ClientKey) {
        let Some(client) = self.server.clients.get_mut(key) else { return };
        let (reply, end) = (&mut client.reply, self.server.stopwatch.after_us(SLICE_US));
        let ready_bytes = |reply: &Reply| reply.pieces().map(|piece| piece.len()).sum::<usize>();
        self.store.select(client.session.db);
        while ready_bytes(reply) < READY_BYTES && step(reply, self.store) && self.server.stopwatch.now() < end
        {
        }
    }
}
