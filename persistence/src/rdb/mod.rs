//! The RDB format, which serves snapshots, the log's base, full syncs and `DUMP`.
//!
//! [`Writer`] emits the plain encodings that every reader knows. [`Reader`] takes all that Redis up to
//! 8.8 and Valkey 9.1 write for strings, lists, sets, hashes, sorted sets and streams. Both can pause
//! between any two elements of a key, but for the writer within a stream's entries.

mod codes;
mod cursor;
mod error;
mod filter;
mod items;
mod lzf;
mod packed;
mod reader;
pub mod stream;
mod writer;

pub use error::{Error, ErrorKind, hide_keys_in_errors};
pub use reader::{Entry, Reader, Record, Value};
pub use writer::{Shape, Version, Writer};

pub(crate) use codes::{END, FIRST_VERSION_WITH_CHECKSUM, HEADER_BYTES, checksum_digest, has_magic};

/// A string, which the format may hold as a number. `Bytes` can spell a number too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Int(i64),
}

impl<'a> Element<'a> {
    /// The string itself, with `digits` as room to spell a number.
    #[inline]
    pub fn as_bytes<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Int(number) => digits.format(number).as_bytes(),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.as_bytes(&mut itoa::Buffer::new()).to_vec()
    }
}

/// The type of a collection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    List,
    Set,
    Hash,
    SortedSet,
}

/// One entry of a collection.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Item<'a> {
    /// Of a list or set.
    Element(Element<'a>),
    /// Of a hash.
    Field { name: Element<'a>, value: Element<'a>, deadline_ms: Option<u64> },
    /// Of a sorted set. The score is never NaN.
    Scored { member: Element<'a>, score: f64 },
}

/// What a file says of a key besides its value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Unix time.
    pub deadline_ms: Option<u64>,
    pub idle_secs: Option<u64>,
    /// The logarithmic LFU counter.
    pub frequency: Option<u8>,
}
