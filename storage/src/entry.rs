//! The write path. Every change to a key goes through an [`Entry`], which does the bookkeeping:
//! it saves the old value for a running snapshot, accounts for memory, and records the change.

use std::ops::Range;

use crate::bloom::FilterMut;
use crate::collections::{HashMut, Hold, ListMut, SetMut, SortedSetMut, StreamMut};
use crate::element::{int_width, parse_int, write_int};
use crate::heap::Object;
use crate::item::{Item, OwnedItem, WrongType};
use crate::journal::{Details, Event};
use crate::key::Key;
use crate::keyspace::{Keyspace, Place};
use crate::layout::{self, Kind, MAX_PAYLOAD_BYTES, OBJECT_ID_BYTES};
use crate::memory::Blob;
use crate::store::Common;
use crate::tag::{self, Tag};
use crate::value::Str;

/// What becomes of a key's deadline when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Never,
    Keep,
    /// In Unix milliseconds.
    At(i64),
}

impl From<Option<i64>> for Expiry {
    fn from(deadline_ms: Option<i64>) -> Self {
        deadline_ms.map_or(Self::Never, Self::At)
    }
}

/// A key, present or not, that has been looked up for writing.
pub struct Entry<'a> {
    pub(crate) keyspace: &'a mut Keyspace,
    pub(crate) common: &'a mut Common,
    pub(crate) key: Key<'a>,
    pub(crate) place: Option<Place>,
}

impl<'a> Entry<'a> {
    /// Strings longer than this are kept as a [`Blob`].
    pub const MAX_SHORT_STRING_BYTES: usize = MAX_PAYLOAD_BYTES;

    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline(always)]
    pub fn item(&self) -> Option<Item<'_>> {
        self.place.map(|place| self.keyspace.contents.item(place.chunk))
    }

    #[inline(always)]
    pub fn string(&self) -> Result<Option<Str<'_>>, WrongType> {
        self.item().map(Item::string).transpose()
    }

    #[inline(always)]
    pub fn deadline_ms(&self) -> Option<i64> {
        self.item()?.deadline_ms()
    }

    #[inline]
    pub fn hash(self) -> Result<HashMut<Self>, WrongType> {
        self.item().map(Item::hash).transpose()?;
        Ok(HashMut(self))
    }

    #[inline]
    pub fn list(self) -> Result<ListMut<Self>, WrongType> {
        self.item().map(Item::list).transpose()?;
        Ok(ListMut(self))
    }

    #[inline]
    pub fn set(self) -> Result<SetMut<Self>, WrongType> {
        self.item().map(Item::set).transpose()?;
        Ok(SetMut(self))
    }

    #[inline]
    pub fn sorted_set(self) -> Result<SortedSetMut<Self>, WrongType> {
        self.item().map(Item::sorted_set).transpose()?;
        Ok(SortedSetMut(self))
    }

    #[inline]
    pub fn stream(self) -> Result<StreamMut<'a>, WrongType> {
        self.item().map(Item::stream).transpose()?;
        Ok(StreamMut(self))
    }

    #[inline]
    pub fn filter(self) -> Result<FilterMut<'a>, WrongType> {
        self.item().map(Item::filter).transpose()?;
        Ok(FilterMut(self))
    }

    /// Counts the lookup as a hit or a miss, for a command that also returns the value.
    #[inline]
    pub fn count_as_read(&mut self) {
        self.common.count_lookup(self.key, self.exists());
    }

    /// Replaces any value with a string.
    #[inline(always)]
    pub fn set_string(&mut self, bytes: &[u8], expiry: Expiry) {
        match parse_int(bytes) {
            Some(value) => self.set_int(value, expiry),
            None => self.set_payload(Kind::String, bytes, expiry),
        }
        if expiry == Expiry::Keep {
            self.set_tag(Tag::default());
        }
    }

    #[inline]
    pub fn set_int(&mut self, value: i64, expiry: Expiry) {
        write_int(self.replace(Kind::Int, int_width(value), expiry), value);
    }

    /// As [`Self::set_string`], but a long string is not copied.
    pub fn set_blob(&mut self, blob: Blob, expiry: Expiry) {
        if blob.len() > MAX_PAYLOAD_BYTES {
            self.set_object(Object::Bytes(Kind::String, blob), expiry);
            self.set_tag(Tag::default());
        } else {
            self.set_string(&blob, expiry);
        }
    }

    /// Changes `range` of a string in place. The string is created, or lengthened with zeros, to reach it.
    #[inline]
    pub fn edit_string<T>(
        &mut self,
        range: Range<usize>,
        edit: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T, WrongType> {
        let writes_before = self.common.journal.write_count();
        let len = match self.string()? {
            Some(Str::Int(value)) => {
                let digits = Str::Int(value).text();
                self.set_payload(Kind::String, &digits, Expiry::Keep);
                digits.len()
            }
            Some(string) => string.text().len(),
            None => self.replace(Kind::String, 0, Expiry::Never).len(),
        };
        if range.end > len {
            let is_inline = range.end <= MAX_PAYLOAD_BYTES;
            self.splice(len..len, range.end - len, |added| {
                if is_inline {
                    added.fill(0)
                }
            });
        }
        let outcome = self.splice(range.clone(), range.len(), edit);
        self.common.journal.count_as_one_since(writes_before);
        Ok(outcome)
    }

    /// Replaces `removed` of a string with `len` bytes for `fill` to write. If the two lengths are equal,
    /// `fill` sees the old bytes. The key must hold a string that is not an integer.
    #[inline]
    pub fn splice_string(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8])) {
        debug_assert!(matches!(self.string(), Ok(Some(Str::Short(_) | Str::Long(_)))));
        self.splice(removed, len, fill);
    }

    /// Sets or clears the deadline of a key that exists. A deadline that has passed is stored like any other.
    pub fn set_deadline(&mut self, deadline_ms: Option<i64>) {
        let Some(mut place) = self.place else { return };
        self.begin_change();
        self.describe(if deadline_ms.is_some() { Details::TIMED } else { Details::UNTIMED });
        let old = self.keyspace.contents.item(place.chunk);
        let (old_ms, field) = (old.deadline_ms(), layout::deadline_range(old.chunk));
        let new_ms = deadline_ms.map(|ms| ms.max(0));
        self.keyspace.resize(&mut place, field, layout::deadline_bytes(new_ms));
        self.write_deadline(place, old_ms, new_ms);
    }

    /// Records a write to a key that exists, for a command that counts as one even if it changes nothing.
    pub fn count_as_written(&mut self) {
        if self.exists() {
            self.begin_change();
        }
    }

    /// Deletes the key, and says whether it existed.
    #[inline]
    pub fn remove(&mut self) -> bool {
        let Some(place) = self.place.take() else {
            self.common.journal.record(Event::DeletedInVain, self.common.selected, self.key.bytes);
            return false;
        };
        self.keyspace.remove(place, Event::Deleted, self.common);
        true
    }

    /// Deletes the key, and returns what it held.
    pub fn take(&mut self) -> Option<OwnedItem> {
        let item = self.item()?;
        let taken = OwnedItem { stamp: Some(layout::stamp(item.chunk)), ..item.to_owned() };
        // The copy shares the value, so there is nothing for the reclaimer to free.
        if item.object().is_some() {
            self.keyspace.preserve(self.place?.chunk, self.common);
            self.forget_field_deadlines();
            self.edit_object(|object| *object = Object::Bytes(Kind::String, Vec::new().into()));
        }
        self.remove();
        Some(taken)
    }

    /// Replaces any value and deadline with those taken or copied from another key.
    pub fn put(&mut self, item: OwnedItem) {
        match item.contents {
            Object::Bytes(kind, bytes) if bytes.len() <= MAX_PAYLOAD_BYTES => {
                self.set_payload(kind, &bytes, item.deadline_ms.into());
            }
            object => self.set_object(object, item.deadline_ms.into()),
        }
        self.watch_field_deadlines();
        self.set_tag(item.tag);
        self.set_stamp(item.stamp.unwrap_or_else(|| self.common.clock.new_stamp(&self.common.settings)));
    }

    /// Stores a finished draft. An empty one deletes the key.
    pub fn put_or_remove(&mut self, item: Option<OwnedItem>) {
        match item {
            Some(item) => self.put(item),
            None => _ = self.remove(),
        }
    }

    /// Tells expiry of the fields of a hash that has come whole.
    #[inline]
    pub(crate) fn watch_field_deadlines(&mut self) {
        if let Some(due_ms) = self.item().and_then(Item::field_deadline_ms) {
            self.keyspace.timed_hashes += 1;
            self.remind_at(due_ms);
        }
    }

    /// Comes before the value is dropped or replaced.
    #[inline(always)]
    fn forget_field_deadlines(&mut self) {
        if self.keyspace.timed_hashes != 0 && self.item().and_then(Item::field_deadline_ms).is_some() {
            self.keyspace.timed_hashes -= 1;
        }
    }

    /// Sets the record of use to whichever of the two figures the eviction policy keeps, if it is given.
    #[inline]
    pub fn set_usage(&mut self, idle_secs: Option<u64>, frequency: Option<u8>) {
        let clock = &self.common.clock;
        let stamp = if self.common.settings.policy.counts_frequency() {
            frequency.map(|frequency| clock.frequency_stamp(frequency))
        } else {
            idle_secs.map(|secs| clock.stamp_of_idle_seconds(secs))
        };
        if let Some(stamp) = stamp {
            self.set_stamp(stamp);
        }
    }

    fn set_stamp(&mut self, stamp: u32) {
        if let Some(place) = self.place {
            layout::set_stamp(self.keyspace.contents.slab.bytes_mut(place.chunk), stamp);
        }
    }

    /// Comes before every change, other than removal.
    #[inline(always)]
    pub(crate) fn begin_change(&mut self) {
        if let Some(place) = self.place {
            self.keyspace.preserve(place.chunk, self.common);
            if self.common.settings.policy.ignores_reads() {
                self.keyspace.touch(place.chunk, self.common);
            }
            let chunk = self.keyspace.contents.slab.bytes_mut(place.chunk);
            if layout::has_tag(chunk) {
                tag::revoke_cas(chunk);
            }
        }
        self.common.journal.record(Event::Written, self.common.selected, self.key.bytes);
    }

    #[inline(always)]
    fn write_deadline(&mut self, place: Place, old_ms: Option<i64>, new_ms: Option<i64>) -> &mut [u8] {
        if self.common.search.has_roll() && (self.place.is_none() || (old_ms.is_none() && new_ms.is_some())) {
            self.common.note_possible_victim(self.key, new_ms.is_some());
        }
        self.place = Some(place);
        self.keyspace.note_deadline(self.key.hash, old_ms, new_ms, self.common.now_ms);
        let chunk = self.keyspace.contents.slab.bytes_mut(place.chunk);
        layout::write_deadline(chunk, new_ms);
        chunk
    }

    /// Drops any old value, and returns room for a payload of `len` bytes. A tag is kept if the deadline is.
    #[inline(always)]
    pub(crate) fn replace(&mut self, kind: Kind, len: usize, expiry: Expiry) -> &mut [u8] {
        self.begin_change();
        self.forget_field_deadlines();
        let old_ms = self.deadline_ms();
        let new_ms = if let Expiry::At(ms) = expiry { Some(ms.max(0)) } else { None };
        match (expiry, old_ms) {
            (Expiry::At(_), _) => self.describe(Details::TIMED),
            (Expiry::Never, Some(_)) => self.describe(Details::UNTIMED),
            _ => {}
        }
        let deadline_len = layout::deadline_bytes(new_ms);
        let place = match self.place {
            None => self.keyspace.create(self.key, deadline_len + len, self.common),
            Some(mut place) => {
                let contents = &mut self.keyspace.contents;
                let old = contents.slab.bytes(place.chunk);
                if layout::kind(old) == Kind::Object {
                    contents
                        .heap
                        .remove(&old[layout::payload_range(old)])
                        .discard(&mut self.common.reclaimer);
                }
                if expiry == Expiry::Keep {
                    let payload = layout::payload_range(old);
                    self.keyspace.resize(&mut place, payload.clone(), len);
                    self.place = Some(place);
                    let chunk = self.keyspace.contents.slab.bytes_mut(place.chunk);
                    layout::set_kind(chunk, kind);
                    return &mut chunk[payload.start..][..len];
                }
                let body = layout::key_range(old).end..layout::used_len(old);
                self.keyspace.resize(&mut place, body, deadline_len + len);
                place
            }
        };
        let chunk = self.write_deadline(place, old_ms, new_ms);
        layout::set_kind(chunk, kind);
        layout::set_has_tag(chunk, false);
        let start = layout::key_range(chunk).end + deadline_len;
        &mut chunk[start..start + len]
    }

    #[inline(always)]
    pub(crate) fn set_payload(&mut self, kind: Kind, payload: &[u8], expiry: Expiry) {
        if payload.len() > MAX_PAYLOAD_BYTES {
            self.set_object(Object::Bytes(kind, payload.to_vec().into()), expiry);
        } else {
            self.replace(kind, payload.len(), expiry).copy_from_slice(payload);
        }
    }

    pub(crate) fn set_object(&mut self, object: Object, expiry: Expiry) {
        let id = self.keyspace.contents.heap.insert(object, self.key.hash);
        self.replace(Kind::Object, OBJECT_ID_BYTES, expiry).copy_from_slice(&id);
    }

    /// Edits the heap object of a key that has one. The caller has begun the change.
    #[inline]
    pub(crate) fn edit_object<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T {
        let contents = &mut self.keyspace.contents;
        let chunk = contents.slab.bytes(self.place.expect("the key exists").chunk);
        contents.heap.edit(&chunk[layout::payload_range(chunk)], edit)
    }

    /// Replaces `removed` of an existing key's payload with `len` bytes for `fill` to write. If the two
    /// lengths are equal, `fill` sees the old bytes. The payload moves to the heap when it outgrows a chunk.
    #[inline]
    pub(crate) fn splice<T>(
        &mut self,
        removed: Range<usize>,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        self.begin_change();
        let mut place = self.place.expect("the key exists");
        let chunk = self.keyspace.contents.slab.bytes(place.chunk);
        let (kind, payload) = (layout::kind(chunk), layout::payload_range(chunk));
        if kind != Kind::Object {
            if payload.len() - removed.len() + len <= MAX_PAYLOAD_BYTES {
                let start = payload.start + removed.start;
                self.keyspace.resize(&mut place, start..start + removed.len(), len);
                self.place = Some(place);
                return fill(&mut self.keyspace.contents.slab.bytes_mut(place.chunk)[start..start + len]);
            }
            self.set_object(Object::Bytes(kind, chunk[payload].to_vec().into()), Expiry::Keep);
        }
        self.edit_object(|object| fill(object.blob_mut().splice(removed, len)))
    }
}
