//! The bytes of an item in its slab chunk.
//!
//! ```text
//! ┌───────┬───────┬─────────┬─────┬───────────┬─────────┬─────────┬──────────┐
//! │ flags │ stamp │ key len │ key │ deadline? │  tag?   │ payload │ padding? │
//! │   1   │   3   │    1    │     │  6 or 8   │ 1 to 13 │         │          │
//! └───────┴───────┴─────────┴─────┴───────────┴─────────┴─────────┴──────────┘
//! ```
//!
//! The payload's length is not stored: it runs to the end of the chunk, less the padding, whose last
//! byte or two say how long it is. A key or payload that is too long lives on the heap, and its place
//! holds the 4-byte id of that object.

use std::ops::Range;

use crate::key::same_bytes;
use crate::memory::{MAX_CHUNK_BYTES, poison};

pub const HEADER_BYTES: usize = 5;
pub const OBJECT_ID_BYTES: usize = 4;

/// As a key length, this says that the key is on the heap.
pub const LONG_KEY: usize = 255;

/// Leaves room in the largest chunk for any key, deadline and tag.
pub const MAX_PAYLOAD_BYTES: usize = 16_000;
const _: () = assert!(HEADER_BYTES + LONG_KEY + 8 + 13 + MAX_PAYLOAD_BYTES <= MAX_CHUNK_BYTES);

const KIND_BITS: u8 = 0x0f;
const HAS_DEADLINE: u8 = 0x10;
const PADDED: u8 = 0x20;
const SNAPSHOT_BIT: u8 = 0x40;
const HAS_TAG: u8 = 0x80;

/// In the first byte of a [tag](crate::tag), how many follow.
pub const TAG_LEN_BITS: u8 = 0x0f;

/// What the payload holds. Never zero, which the slab keeps for free chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int = 1,
    String,
    Hash,
    List,
    IntSet,
    Set,
    SortedSet,
    /// A hash whose fields may have deadlines.
    TimedHash,
    /// The id of a heap object.
    Object,
}

#[inline(always)]
pub fn kind(chunk: &[u8]) -> Kind {
    match chunk[0] & KIND_BITS {
        1 => Kind::Int,
        2 => Kind::String,
        3 => Kind::Hash,
        4 => Kind::List,
        5 => Kind::IntSet,
        6 => Kind::Set,
        7 => Kind::SortedSet,
        8 => Kind::TimedHash,
        _ => Kind::Object,
    }
}

/// Whether the item has a deadline, or is of a kind that can hold some.
#[inline(always)]
pub fn may_be_due(chunk: &[u8]) -> bool {
    chunk[0] & (HAS_DEADLINE | KIND_BITS) >= Kind::TimedHash as u8
}

/// Whether the item has this key.
#[inline(always)]
pub fn has_short_key(chunk: &[u8], key: &[u8]) -> bool {
    usize::from(chunk[4]) == key.len()
        && chunk[HEADER_BYTES..].get(..key.len()).is_some_and(|own| same_bytes(own, key))
}

#[inline(always)]
fn set_flag(chunk: &mut [u8], flag: u8, value: bool) {
    chunk[0] = chunk[0] & !flag | if value { flag } else { 0 };
}

#[inline(always)]
pub fn set_kind(chunk: &mut [u8], kind: Kind) {
    chunk[0] = chunk[0] & !KIND_BITS | kind as u8;
}

#[inline(always)]
pub fn snapshot_bit(chunk: &[u8]) -> bool {
    chunk[0] & SNAPSHOT_BIT != 0
}

#[inline(always)]
pub fn set_snapshot_bit(chunk: &mut [u8], value: bool) {
    set_flag(chunk, SNAPSHOT_BIT, value);
}

#[inline(always)]
pub fn stamp(chunk: &[u8]) -> u32 {
    chunk.first_chunk().map_or(0, |&head| u32::from_le_bytes(head) >> 8)
}

#[inline(always)]
pub fn set_stamp(chunk: &mut [u8], stamp: u32) {
    chunk[1..4].copy_from_slice(&stamp.to_le_bytes()[..3]);
}

/// Starts an item that has a key and nothing else. `key` is an object id if `key_len` is [`LONG_KEY`].
#[inline]
pub fn write_head(chunk: &mut [u8], key_len: usize, key: &[u8], stamp: u32, snapshot_bit: bool) {
    let flags = Kind::String as u8 | if snapshot_bit { SNAPSHOT_BIT } else { 0 };
    chunk[..4].copy_from_slice(&(stamp << 8 | u32::from(flags)).to_le_bytes());
    chunk[4] = key_len as u8;
    chunk[HEADER_BYTES..][..key.len()].copy_from_slice(key);
}

#[inline(always)]
pub fn has_long_key(chunk: &[u8]) -> bool {
    usize::from(chunk[4]) == LONG_KEY
}

#[inline(always)]
pub fn key_range(chunk: &[u8]) -> Range<usize> {
    HEADER_BYTES..HEADER_BYTES + if has_long_key(chunk) { OBJECT_ID_BYTES } else { chunk[4].into() }
}

/// Deadlines before the year 6400 take six bytes. The lowest bit says which form is used.
#[inline(always)]
pub fn deadline_bytes(deadline_ms: Option<i64>) -> usize {
    deadline_ms.map_or(0, |deadline_ms| if deadline_ms < 1 << 47 { 6 } else { 8 })
}

#[inline(always)]
pub fn deadline_range(chunk: &[u8]) -> Range<usize> {
    let start = key_range(chunk).end;
    start..if chunk[0] & HAS_DEADLINE == 0 { start } else { start + 6 + usize::from(chunk[start] & 1) * 2 }
}

#[inline(always)]
pub fn deadline_ms(chunk: &[u8]) -> Option<i64> {
    if chunk[0] & HAS_DEADLINE == 0 {
        return None;
    }
    // The eight bytes that end with the field; the header makes sure that there are so many.
    let field = deadline_range(chunk);
    let word = u64::from_le_bytes(*chunk[..field.end].last_chunk()?);
    Some((word >> (65 - 8 * field.len())) as i64)
}

/// Writes the deadline, which must not be negative, into the room after the key.
#[inline(always)]
pub fn write_deadline(chunk: &mut [u8], deadline_ms: Option<i64>) {
    set_flag(chunk, HAS_DEADLINE, deadline_ms.is_some());
    let Some(ms) = deadline_ms else { return };
    let start = key_range(chunk).end;
    let word = (ms as u64) << 1;
    match deadline_bytes(deadline_ms) {
        6 => chunk[start..start + 6].copy_from_slice(&word.to_le_bytes()[..6]),
        _ => chunk[start..start + 8].copy_from_slice(&(word | 1).to_le_bytes()),
    }
}

#[inline(always)]
pub fn has_tag(chunk: &[u8]) -> bool {
    chunk[0] & HAS_TAG != 0
}

#[inline(always)]
pub fn set_has_tag(chunk: &mut [u8], value: bool) {
    set_flag(chunk, HAS_TAG, value);
}

#[inline(always)]
pub fn tag_range(chunk: &[u8]) -> Range<usize> {
    let start = deadline_range(chunk).end;
    start..if has_tag(chunk) { start + 1 + usize::from(chunk[start] & TAG_LEN_BITS) } else { start }
}

/// Where the padding starts.
#[inline(always)]
pub fn used_len(chunk: &[u8]) -> usize {
    let last = usize::from(chunk[chunk.len() - 1]);
    match std::hint::select_unpredictable(chunk[0] & PADDED != 0, last, 0) {
        short @ ..0x80 => chunk.len() - short,
        long => chunk.len() - ((long & 0x7f) << 8 | usize::from(chunk[chunk.len() - 2])),
    }
}

#[inline(always)]
pub fn set_used_len(chunk: &mut [u8], used_len: usize) {
    let (len, padding) = (chunk.len(), chunk.len() - used_len);
    set_flag(chunk, PADDED, padding > 0);
    match padding {
        0 => {}
        1..0x80 => chunk[len - 1] = padding as u8,
        _ => chunk[len - 2..].copy_from_slice(&(padding as u16 | 0x8000).to_le_bytes()),
    }
    if cfg!(address_sanitizer) && padding > 2 {
        poison(&chunk[used_len..len - 2]);
    }
}

#[inline(always)]
pub fn payload_range(chunk: &[u8]) -> Range<usize> {
    tag_range(chunk).end..used_len(chunk)
}

/// Where the chunk holds ids of heap objects: for its key, and for its payload.
#[inline]
pub fn object_id_ranges(chunk: &[u8]) -> impl Iterator<Item = Range<usize>> + use<> {
    let key = has_long_key(chunk).then(|| key_range(chunk));
    key.into_iter().chain((kind(chunk) == Kind::Object).then(|| payload_range(chunk)))
}
