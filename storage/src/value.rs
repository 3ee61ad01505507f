//! The types of value.

use crate::bloom::Filter;
use crate::collections::*;
use crate::element::{Text, parse_int, read_int};
use crate::layout::Kind;
use crate::memory::Blob;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    String(Str<'a>),
    Hash(Hash<'a>),
    List(List<'a>),
    Set(Set<'a>),
    SortedSet(SortedSet<'a>),
    Stream(&'a Stream),
    Filter(&'a Filter),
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

impl<'a> Value<'a> {
    #[inline(always)]
    pub(crate) fn in_payload(kind: Kind, payload: &'a [u8]) -> Self {
        match kind {
            Kind::Int => Self::String(Str::Int(read_int(payload))),
            Kind::String | Kind::Object => Self::String(Str::Short(payload)),
            Kind::Hash => Self::Hash(Hash(HashForm::Packed(Run::in_payload(payload), 2))),
            Kind::TimedHash => Self::Hash(Hash(HashForm::Packed(Run::in_payload(payload), 3))),
            Kind::List => Self::List(List(ListForm::Packed(Run::in_payload(payload)))),
            Kind::IntSet => Self::Set(Set(SetForm::Ints(IntSet::in_payload(payload)))),
            Kind::Set => Self::Set(Set(SetForm::Packed(Run::in_payload(payload)))),
            Kind::SortedSet => Self::SortedSet(SortedSet(SortedSetForm::Packed(Run::in_payload(payload)))),
        }
    }

    /// The elements of a collection, or the bytes of a string.
    pub fn size(self) -> usize {
        match self {
            Self::String(string) => string.text().len(),
            Self::Hash(hash) => hash.len(),
            Self::List(list) => list.len(),
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
            Self::Stream(stream) => stream.entries.len(),
            Self::Filter(filter) => filter.item_count() as usize,
        }
    }

    /// The answer to `TYPE`.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Hash(_) => "hash",
            Self::List(_) => "list",
            Self::Set(_) => "set",
            Self::SortedSet(_) => "zset",
            Self::Stream(_) => "stream",
            Self::Filter(_) => "MBbloom--",
        }
    }

    /// The answer to `OBJECT ENCODING`: Redis's name for the encoding that it would use.
    pub fn encoding_name(self) -> &'static str {
        match self {
            Self::String(Str::Int(_)) => "int",
            Self::String(Str::Short(bytes)) if bytes.len() <= 44 => "embstr",
            Self::String(_) | Self::Filter(_) => "raw",
            Self::Hash(Hash(HashForm::Packed(run, _))) | Self::Set(Set(SetForm::Packed(run)))
                if run.is_outgrown() =>
            {
                "hashtable"
            }
            Self::SortedSet(SortedSet(SortedSetForm::Packed(run))) if run.is_outgrown() => "skiplist",
            Self::Hash(Hash(HashForm::Packed(_, 3))) => "listpackex",
            Self::Hash(Hash(HashForm::Large(_))) | Self::Set(Set(SetForm::Large(_))) => "hashtable",
            Self::List(List(ListForm::Large(_))) => "quicklist",
            Self::Set(Set(SetForm::Ints(_))) => "intset",
            Self::SortedSet(SortedSet(SortedSetForm::Large(_))) => "skiplist",
            Self::Stream(_) => "stream",
            _ => "listpack",
        }
    }
}
