//! What an editor works on: a key in the store, or a value that is being built apart from it.

use std::ops::Range;

use smallvec::SmallVec;

use super::run::{Run, RunMut};
use crate::element::Element;
use crate::entry::{Entry, Expiry};
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::journal::Details;
use crate::key::same_bytes;
use crate::layout::{self, Kind, MAX_PAYLOAD_BYTES};
use crate::settings::PackedLimits;
use crate::value::Value;

/// Implemented by [`Entry`] and [`Draft`]. Its methods are the editors' own business.
#[expect(private_bounds, reason = "sealed")]
pub trait Holder: Hold {}

impl<H: Hold> Holder for H {}

pub(crate) trait Hold {
    fn value(&self) -> Option<Value<'_>>;
    fn limits(&self) -> &PackedLimits;
    /// These three replace the value and keep the key's deadline.
    fn put_payload_with(&mut self, kind: Kind, len: usize, fill: impl FnOnce(&mut [u8]));
    fn put_object(&mut self, object: Object);
    fn put_payload(&mut self, kind: Kind, payload: &[u8]) {
        self.put_payload_with(kind, payload.len(), |room| room.copy_from_slice(payload));
    }
    /// Rewrites the first two bytes of the payload, as part of a change that has begun.
    fn set_header(&mut self, header: [u8; 2]);
    fn splice_payload(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8]));
    fn change_object<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T;
    fn clear(&mut self);
    /// Counts one more change towards the next save point.
    fn count_write(&mut self) {}
    /// Drops a part that was cut off the value.
    fn discard(&mut self, part: impl Send + 'static, bytes: usize);
    /// Makes sure that expiry looks at the key by then.
    fn remind_at(&mut self, due_ms: i64);
    /// Tells the journal more of a change that has begun, or is about to.
    fn describe(&mut self, details: Details);
    /// The count of hashes with field deadlines that this value is part of.
    fn timed_hashes(&mut self) -> Option<&mut usize>;
    /// The packed payload. There must be one.
    fn payload(&self) -> &[u8];
}

fn payload_object(kind: Kind, len: usize, fill: impl FnOnce(&mut [u8])) -> Object {
    let mut payload = vec![0; len];
    fill(&mut payload);
    Object::Bytes(kind, payload.into())
}

impl Hold for Entry<'_> {
    #[inline(always)]
    fn value(&self) -> Option<Value<'_>> {
        self.item().map(|item| item.value())
    }

    #[inline]
    fn limits(&self) -> &PackedLimits {
        &self.common.settings.packed
    }

    #[inline]
    fn put_payload_with(&mut self, kind: Kind, len: usize, fill: impl FnOnce(&mut [u8])) {
        if len > MAX_PAYLOAD_BYTES {
            self.put_object(payload_object(kind, len, fill));
        } else {
            fill(self.replace(kind, len, Expiry::Keep));
        }
    }

    #[inline]
    fn set_header(&mut self, header: [u8; 2]) {
        let chunk = self.keyspace.contents.slab.bytes_mut(self.place.expect("the key exists").chunk);
        if layout::kind(chunk) == Kind::Object {
            self.edit_object(|object| object.blob_mut().splice(0..2, 2).copy_from_slice(&header));
        } else {
            let start = layout::tag_range(chunk).end;
            chunk[start..start + 2].copy_from_slice(&header);
        }
    }

    fn put_object(&mut self, object: Object) {
        self.set_object(object, Expiry::Keep);
    }

    #[inline]
    fn splice_payload(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.splice(removed, len, fill);
    }

    #[inline]
    fn change_object<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T {
        self.begin_change();
        self.edit_object(edit)
    }

    fn clear(&mut self) {
        self.remove();
    }

    fn count_write(&mut self) {
        self.common.journal.count_write();
    }

    fn discard(&mut self, part: impl Send + 'static, bytes: usize) {
        crate::memory::note_unshared(bytes);
        self.common.reclaimer.discard_pages(part, bytes);
    }

    #[inline]
    fn timed_hashes(&mut self) -> Option<&mut usize> {
        Some(&mut self.keyspace.timed_hashes)
    }

    fn remind_at(&mut self, due_ms: i64) {
        self.keyspace.wheel.file(self.key.hash, due_ms, self.common.now_ms);
    }

    #[inline(always)]
    fn describe(&mut self, details: Details) {
        self.common.journal.record_details(details, self.common.selected, self.key.bytes);
    }

    #[inline]
    fn payload(&self) -> &[u8] {
        let item = self.item().expect("the key exists");
        item.object().map_or(item.inline_payload(), Object::bytes)
    }
}

/// A collection under construction, which may be built while the store is being read.
pub struct Draft {
    contents: Option<Object>,
    limits: PackedLimits,
}

impl Draft {
    pub fn new(limits: PackedLimits) -> Self {
        Self { contents: None, limits }
    }

    pub(super) fn finish(self) -> Option<OwnedItem> {
        self.contents.map(OwnedItem::of)
    }

    fn object(&mut self) -> &mut Object {
        self.contents.as_mut().expect("the draft has a value")
    }
}

impl Hold for Draft {
    #[inline]
    fn value(&self) -> Option<Value<'_>> {
        self.contents.as_ref().map(Object::value)
    }

    fn limits(&self) -> &PackedLimits {
        &self.limits
    }

    fn put_payload_with(&mut self, kind: Kind, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.put_object(payload_object(kind, len, fill));
    }

    fn set_header(&mut self, header: [u8; 2]) {
        self.object().blob_mut().splice(0..2, 2).copy_from_slice(&header);
    }

    fn put_object(&mut self, object: Object) {
        self.contents = Some(object);
    }

    fn splice_payload(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8])) {
        fill(self.object().blob_mut().splice(removed, len));
    }

    #[inline]
    fn change_object<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T {
        edit(self.object())
    }

    fn clear(&mut self) {
        self.contents = None;
    }

    fn discard(&mut self, _: impl Send + 'static, _: usize) {}

    fn timed_hashes(&mut self) -> Option<&mut usize> {
        None
    }

    fn remind_at(&mut self, _: i64) {}

    fn describe(&mut self, _: Details) {}

    fn payload(&self) -> &[u8] {
        self.contents.as_ref().expect("the draft has a value").bytes()
    }
}

/// The run that is a holder's payload. Removing its last element deletes the key.
pub(super) struct Packed<'a, H>(pub &'a mut H);

impl<H: Hold> Packed<'_, H> {
    /// Replaces the holder's value with a run of these elements.
    #[inline]
    pub fn put(&mut self, kind: Kind, elements: &[Element<'_>]) {
        self.put_as(kind, elements, false);
    }

    #[inline]
    pub fn put_as(&mut self, kind: Kind, elements: &[Element<'_>], is_outgrown: bool) {
        let len = Run::EMPTY_PAYLOAD.len() + super::run::encoded_len(elements);
        self.0.put_payload_with(kind, len, |payload| {
            payload[..2].copy_from_slice(&Run::header(elements.len(), is_outgrown));
            super::run::encode(&mut payload[2..], 0, elements.iter().copied(), 0);
        });
    }

    /// Gives a missing key all these entries in one step, if they are few and distinct. Says whether it did.
    #[inline]
    pub fn create<const ARITY: usize>(
        &mut self,
        kind: Kind,
        args: &[&[u8]],
        (max_len, max_element_bytes): (usize, usize),
    ) -> bool {
        let len = args.len() / ARITY;
        if self.0.value().is_some() || len < 2 || !PackedLimits::packs_anyway(len, 0) {
            return false;
        }
        let elements: SmallVec<[Element<'_>; 16]> = args.iter().map(|&arg| arg.into()).collect();
        let is_repeated =
            |at: usize| (0..at).any(|before| same_bytes(args[before * ARITY], args[at * ARITY]));
        let is_outgrown = len > max_len || args.iter().any(|arg| arg.len() > max_element_bytes);
        let creates =
            !(1..len).any(is_repeated) && PackedLimits::packs_anyway(len, super::run::encoded_len(&elements));
        if creates {
            self.put_as(kind, &elements, is_outgrown);
            (1..len).for_each(|_| self.0.count_write());
        }
        creates
    }

    /// Records, after a change, that the run is past the configured limits.
    #[inline]
    pub fn mark_outgrown(&mut self) {
        self.0.set_header(Run::header(self.run().len(), true));
    }
}

impl<H: Hold> RunMut for Packed<'_, H> {
    #[inline]
    fn run(&self) -> Run<'_> {
        Run::in_payload(self.0.payload())
    }

    #[inline]
    fn splice(&mut self, removed: Range<usize>, len: usize, count: usize, fill: impl FnOnce(&mut [u8])) {
        if count == 0 {
            return self.0.clear();
        }
        // The elements go first: moving them to the heap reads the run, which must still be whole.
        let (old_count, is_outgrown) = (self.run().len(), self.run().is_outgrown());
        self.0.splice_payload(removed.start + 2..removed.end + 2, len, fill);
        if count != old_count {
            self.0.set_header(Run::header(count, is_outgrown));
        }
    }
}
