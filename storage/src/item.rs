//! A stored key and its value, for reading.

use crate::bloom::Filter;
use crate::collections::{Hash, List, Set, SortedSet, Stream};
use crate::element::read_int;
use crate::heap::{Heap, Object};
use crate::layout::{self, Kind};
use crate::memory::{ClassSummary, Reclaimer, snug_chunk_bytes};
use crate::tag::Tag;
use crate::value::{Str, Value};

/// The key holds a value of another type than the operation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub(crate) chunk: &'a [u8],
    pub(crate) heap: &'a Heap,
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let inline = &self.chunk[layout::key_range(self.chunk)];
        if layout::has_long_key(self.chunk) { self.long_key(inline) } else { inline }
    }

    #[cold]
    fn long_key(self, id: &[u8]) -> &'a [u8] {
        self.heap.get(id).bytes()
    }

    /// The last instant at which the key exists, in Unix milliseconds.
    #[inline(always)]
    pub fn deadline_ms(self) -> Option<i64> {
        layout::deadline_ms(self.chunk)
    }

    #[inline(always)]
    pub(crate) fn has_expired(self, now_ms: i64) -> bool {
        self.deadline_ms().is_some_and(|deadline_ms| deadline_ms < now_ms)
    }

    /// Whether the item, or a field of it, has expired.
    #[inline(always)]
    pub(crate) fn is_due(self, now_ms: i64) -> bool {
        layout::may_be_due(self.chunk)
            && (self.has_expired(now_ms) || self.field_deadline_ms().is_some_and(|ms| ms < now_ms))
    }

    /// When expiry next has work to do on this item.
    pub fn due_ms(self) -> Option<i64> {
        self.deadline_ms().into_iter().chain(self.field_deadline_ms()).min()
    }

    /// The earliest deadline of a hash's fields.
    #[inline(always)]
    pub(crate) fn field_deadline_ms(self) -> Option<i64> {
        let may_have = matches!(layout::kind(self.chunk), Kind::TimedHash | Kind::Object);
        may_have.then(|| self.earliest_field_ms())?
    }

    #[inline(never)]
    fn earliest_field_ms(self) -> Option<i64> {
        self.hash().ok()?.earliest_deadline_ms()
    }

    #[inline(always)]
    pub(crate) fn inline_payload(self) -> &'a [u8] {
        &self.chunk[layout::payload_range(self.chunk)]
    }

    #[inline(always)]
    pub(crate) fn object(self) -> Option<&'a Object> {
        (layout::kind(self.chunk) == Kind::Object).then(|| self.heap.get(self.inline_payload()))
    }

    #[inline(always)]
    pub fn value(self) -> Value<'a> {
        match layout::kind(self.chunk) {
            Kind::Object => self.heap.get(self.inline_payload()).value(),
            kind => Value::in_payload(kind, self.inline_payload()),
        }
    }

    #[inline(always)]
    pub fn string(self) -> Result<Str<'a>, WrongType> {
        match layout::kind(self.chunk) {
            Kind::String => Ok(Str::Short(self.inline_payload())),
            Kind::Int => Ok(Str::Int(read_int(self.inline_payload()))),
            _ => match self.object() {
                Some(Object::Bytes(Kind::String, blob)) => Ok(Str::Long(blob)),
                _ => Err(WrongType),
            },
        }
    }

    #[inline]
    pub fn hash(self) -> Result<Hash<'a>, WrongType> {
        if let Value::Hash(hash) = self.value() { Ok(hash) } else { Err(WrongType) }
    }

    #[inline]
    pub fn list(self) -> Result<List<'a>, WrongType> {
        if let Value::List(list) = self.value() { Ok(list) } else { Err(WrongType) }
    }

    #[inline]
    pub fn set(self) -> Result<Set<'a>, WrongType> {
        if let Value::Set(set) = self.value() { Ok(set) } else { Err(WrongType) }
    }

    #[inline]
    pub fn stream(self) -> Result<&'a Stream, WrongType> {
        if let Some(Object::Stream(stream)) = self.object() { Ok(stream) } else { Err(WrongType) }
    }

    #[inline]
    pub fn filter(self) -> Result<&'a Filter, WrongType> {
        if let Some(Object::Filter(filter)) = self.object() { Ok(filter) } else { Err(WrongType) }
    }

    #[inline]
    pub fn sorted_set(self) -> Result<SortedSet<'a>, WrongType> {
        if let Value::SortedSet(set) = self.value() { Ok(set) } else { Err(WrongType) }
    }

    /// The answer to `TYPE`.
    pub fn type_name(self) -> &'static str {
        self.value().type_name()
    }

    /// The answer to `OBJECT ENCODING`: Redis's name for the nearest of its own encodings.
    pub fn encoding_name(self) -> &'static str {
        self.value().encoding_name()
    }

    /// The chunk, its objects, and the item's share of the index and the wheel. A chunk that the item has shrunk
    /// in counts as the one that it would get afresh, so that undoing a write restores the figure.
    pub fn memory_bytes(self) -> usize {
        const INDEX_BYTES: usize = 8;
        const WHEEL_BYTES: usize = 4;
        let objects = layout::object_id_ranges(self.chunk).map(|id| self.heap.get(&self.chunk[id]));
        let objects: usize = objects.map(Object::memory_bytes).sum();
        snug_chunk_bytes(layout::used_len(self.chunk))
            + objects
            + INDEX_BYTES
            + self.due_ms().map_or(0, |_| WHEEL_BYTES)
    }

    /// The [id](crate::ClassSummary::id) of its chunk's class.
    pub fn size_class(self) -> usize {
        ClassSummary::id_for(self.chunk.len())
    }

    /// The size of a collection that is too large to be packed, or else zero.
    #[inline]
    pub fn frozen_collection_bytes(self) -> usize {
        self.object().filter(|object| !matches!(object, Object::Bytes(..))).map_or(0, Object::memory_bytes)
    }

    /// A copy that outlives the item and never changes. A large value is shared, not copied.
    pub fn to_owned(self) -> OwnedItem {
        let contents = match self.object() {
            Some(object) => object.clone(),
            None => Object::Bytes(layout::kind(self.chunk), self.inline_payload().to_vec().into()),
        };
        OwnedItem {
            contents,
            deadline_ms: self.deadline_ms(),
            stamp: None,
            tag: Tag::from_stored(self.tag().to_stored()),
        }
    }

    /// A copy for putting back in the item's own place, with all that is known of it.
    pub fn to_backup(self) -> OwnedItem {
        OwnedItem { stamp: Some(layout::stamp(self.chunk)), tag: self.tag(), ..self.to_owned() }
    }
}

/// A value and its deadline, on their way to another key.
pub struct OwnedItem {
    pub(crate) contents: Object,
    pub(crate) deadline_ms: Option<i64>,
    /// A value that moves keeps its record of use; a copy starts afresh.
    pub(crate) stamp: Option<u32>,
    pub(crate) tag: Tag,
}

impl OwnedItem {
    pub(crate) fn of(contents: Object) -> Self {
        Self { contents, deadline_ms: None, stamp: None, tag: Tag::default() }
    }

    /// Drops it, in the background if that would take long.
    pub fn discard(self, reclaimer: &mut Reclaimer) {
        self.contents.discard(reclaimer);
    }

    pub fn memory_bytes(&self) -> usize {
        self.contents.memory_bytes()
    }

    pub fn value(&self) -> Value<'_> {
        self.contents.value()
    }
}
