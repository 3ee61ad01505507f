//! A stored key and its value, for reading.

use crate::element::{Text, parse_int, read_int};
use crate::heap::{Heap, Object};
use crate::layout::{self, Kind};
use crate::memory::Blob;

/// The key holds a value of another type than the operation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub(crate) chunk: &'a [u8],
    pub(crate) heap: &'a Heap,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    String(Str<'a>),
}

#[derive(Clone, Copy)]
pub enum Str<'a> {
    Int(i64),
    Short(&'a [u8]),
    /// Can be cloned, to be sent later without a copy.
    Long(&'a Blob),
}

impl<'a> Str<'a> {
    #[inline]
    pub fn text(self) -> Text<'a> {
        match self {
            Self::Int(value) => value.into(),
            Self::Short(bytes) => Text::Borrowed(bytes),
            Self::Long(blob) => Text::Borrowed(blob),
        }
    }

    #[inline]
    pub fn to_int(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            other => parse_int(&other.text()),
        }
    }
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let inline = &self.chunk[layout::key_range(self.chunk)];
        if layout::has_long_key(self.chunk) { self.long_key(inline) } else { inline }
    }

    #[cold]
    fn long_key(self, id: &[u8]) -> &'a [u8] {
        let Object::Bytes(_, key) = self.heap.get(id);
        key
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

    /// When expiry next has work to do on this item.
    pub(crate) fn due_ms(self) -> Option<i64> {
        self.deadline_ms()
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
        let payload = self.inline_payload();
        match layout::kind(self.chunk) {
            Kind::Int => Value::String(Str::Int(read_int(payload))),
            Kind::String => Value::String(Str::Short(payload)),
            Kind::Object => match self.heap.get(payload) {
                Object::Bytes(_, blob) => Value::String(Str::Long(blob)),
            },
        }
    }

    #[inline(always)]
    pub fn string(self) -> Result<Str<'a>, WrongType> {
        match self.value() {
            Value::String(string) => Ok(string),
        }
    }

    /// The answer to `TYPE`.
    pub fn type_name(self) -> &'static str {
        match self.value() {
            Value::String(_) => "string",
        }
    }

    /// The answer to `OBJECT ENCODING`: Redis's name for the nearest of its own encodings.
    pub fn encoding_name(self) -> &'static str {
        match self.value() {
            Value::String(Str::Int(_)) => "int",
            Value::String(Str::Short(bytes)) if bytes.len() <= 44 => "embstr",
            Value::String(_) => "raw",
        }
    }

    /// The chunk, its objects, and the item's share of the index and the wheel.
    pub fn memory_bytes(self) -> usize {
        const INDEX_BYTES: usize = 8;
        const WHEEL_BYTES: usize = 4;
        let objects = layout::object_id_ranges(self.chunk).map(|id| self.heap.get(&self.chunk[id]));
        let objects: usize = objects.map(Object::memory_bytes).sum();
        self.chunk.len() + objects + INDEX_BYTES + self.due_ms().map_or(0, |_| WHEEL_BYTES)
    }

    /// A copy that outlives the item. A large value is shared, not copied.
    pub fn to_owned(self) -> OwnedItem {
        let contents = match self.object() {
            Some(object) => object.clone(),
            None => Object::Bytes(layout::kind(self.chunk), self.inline_payload().to_vec().into()),
        };
        OwnedItem { contents, deadline_ms: self.deadline_ms(), stamp: None }
    }
}

/// A value and its deadline, on their way to another key.
pub struct OwnedItem {
    pub(crate) contents: Object,
    pub(crate) deadline_ms: Option<i64>,
    /// A value that moves keeps its record of use; a copy starts afresh.
    pub(crate) stamp: Option<u32>,
}
