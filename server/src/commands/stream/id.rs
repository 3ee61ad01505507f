//! Entry ids as clients write them: `ms-sequence`, or just `ms`.

use std::ops::Deref;

use slabline_storage::StreamId;
use smallvec::SmallVec;

use crate::error::{Error, Outcome};

const INVALID: Error = Error::fixed("ERR Invalid stream ID specified as stream command argument");
const MAX_TEXT_BYTES: usize = 127;

pub type Ids = SmallVec<[StreamId; 16]>;

/// Unlike other integers, the halves of an id may have leading spaces, zeros and a sign.
#[inline]
fn half(text: &[u8]) -> Option<u64> {
    let (digits, most) = match text.trim_ascii_start() {
        [b'+', digits @ ..] => (digits, u64::MAX),
        [b'-', digits @ ..] => (digits, 0),
        digits => (digits, u64::MAX),
    };
    let add_digit = |value: u64, digit: &u8| {
        value.checked_mul(10)?.checked_add(digit.is_ascii_digit().then(|| digit - b'0')?.into())
    };
    digits.iter().try_fold(0, add_digit).filter(|&value| !digits.is_empty() && value <= most)
}

#[inline]
fn with_default_sequence(text: &[u8], default: u64) -> Outcome<StreamId> {
    let (ms, sequence) = match text.iter().position(|&byte| byte == b'-') {
        Some(dash) => (half(&text[..dash]), half(&text[dash + 1..])),
        None => (half(text), Some(default)),
    };
    match (ms, sequence) {
        (Some(ms), Some(sequence)) if text.len() <= MAX_TEXT_BYTES => Ok(StreamId { ms, sequence }),
        _ => Err(INVALID),
    }
}

#[inline]
pub fn parse(text: &[u8]) -> Outcome<StreamId> {
    with_default_sequence(text, 0)
}

#[inline]
pub fn parse_all<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Outcome<Ids> {
    texts.map(parse).collect()
}

/// The time of an id whose sequence number is `*`.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<u64> {
    half(text.strip_suffix(b"-*")?)
}

/// An id, or `-` or `+` for the lowest or the highest.
#[inline]
pub fn parse_or_extreme(text: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => with_default_sequence(text, default_sequence),
    }
}

/// The first id of a range. One that follows `(` is left out.
#[inline]
pub fn parse_start(text: &[u8]) -> Outcome<StreamId> {
    match text.strip_prefix(b"(") {
        Some(text) => parse(text)?.next().ok_or(Error::fixed("ERR invalid start ID for the interval")),
        None => parse_or_extreme(text, 0),
    }
}

#[inline]
pub fn parse_end(text: &[u8]) -> Outcome<StreamId> {
    match text.strip_prefix(b"(") {
        Some(text) => with_default_sequence(text, u64::MAX)?
            .previous()
            .ok_or(Error::fixed("ERR invalid end ID for the interval")),
        None => parse_or_extreme(text, u64::MAX),
    }
}

pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

#[inline]
pub fn text(id: StreamId) -> IdText {
    let (mut ms, mut sequence) = (itoa::Buffer::new(), itoa::Buffer::new());
    let (ms, sequence) = (ms.format(id.ms).as_bytes(), sequence.format(id.sequence).as_bytes());
    let mut text = IdText { bytes: [b'-'; 41], len: ms.len() + 1 + sequence.len() };
    text.bytes[..ms.len()].copy_from_slice(ms);
    text.bytes[ms.len() + 1..text.len].copy_from_slice(sequence);
    text
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
