//! What an editor works on: a key in the store, or a value that is being built apart from it.

use std::ops::Range;

use super::run::{Run, RunMut};
use crate::entry::{Entry, Expiry};
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::journal::Details;
use crate::layout::Kind;
use crate::settings::PackedLimits;
use crate::value::Value;

/// Implemented by [`Entry`] and [`Draft`]. Its methods are the editors' own business.
#[expect(private_bounds, reason = "sealed")]
pub trait Holder: Hold {}

impl<H: Hold> Holder for H {}

pub(crate) trait Hold {
    fn value(&self) -> Option<Value<'_>>;
    fn limits(&self) -> &PackedLimits;
    /// These two replace the value and keep the key's deadline.
    fn put_payload(&mut self, kind: Kind, payload: &[u8]);
    fn put_object(&mut self, object: Object);
    fn splice_payload(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8]));
    fn change_object<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T;
    fn clear(&mut self);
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

impl Hold for Entry<'_> {
    #[inline(always)]
    fn value(&self) -> Option<Value<'_>> {
        self.item().map(|item| item.value())
    }

    #[inline]
    fn limits(&self) -> &PackedLimits {
        &self.common.settings.packed
    }

    fn put_payload(&mut self, kind: Kind, payload: &[u8]) {
        self.set_payload(kind, payload, Expiry::Keep);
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

    fn put_payload(&mut self, kind: Kind, payload: &[u8]) {
        self.put_object(Object::Bytes(kind, payload.to_vec().into()));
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
    pub fn put(&mut self, kind: Kind, elements: &[crate::Element<'_>]) {
        let mut payload = vec![0; Run::EMPTY_PAYLOAD.len() + super::run::encoded_len(elements)];
        payload[..2].copy_from_slice(&count_bytes(elements.len()));
        super::run::encode(&mut payload[2..], 0, elements.iter().copied(), 0);
        self.0.put_payload(kind, &payload);
    }
}

pub(super) fn count_bytes(count: usize) -> [u8; 2] {
    u16::try_from(count).expect("the packed limits are bounded").to_le_bytes()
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
        let old_count = self.run().len();
        self.0.splice_payload(removed.start + 2..removed.end + 2, len, fill);
        if count != old_count {
            self.0.splice_payload(0..2, 2, |header| header.copy_from_slice(&count_bytes(count)));
        }
    }
}
