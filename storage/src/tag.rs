//! What memcached keeps beside a string. An item without any of it has no tag, and pays nothing.
//!
//! ```text
//! ┌──────────────────────────────────────┬────────┬────────┐
//! │ read, claimed, stale, 4-bit length   │ flags  │  CAS   │
//! │                  1                   │ 0 to 4 │ 0 or 8 │
//! └──────────────────────────────────────┴────────┴────────┘
//! ```

use crate::element::parse_int;
use crate::entry::Entry;
use crate::item::Item;
use crate::key::Key;
use crate::layout::{self, Kind, MAX_PAYLOAD_BYTES, TAG_LEN_BITS};
use crate::store::{Common, Store};

const CAS_BYTES: usize = 8;
const STALE: u8 = 0x10;
const CLAIMED: u8 = 0x20;
const READ: u8 = 0x40;

/// A new value drops it. A change in place, or of the deadline, drops only the CAS token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    pub flags: u32,
    /// Zero until a client asks for one.
    pub cas: u64,
    pub is_stale: bool,
    /// A client has been told to fetch a fresh value.
    pub is_claimed: bool,
    /// A client has read it, and asked whether any had before.
    pub was_read: bool,
}

impl Tag {
    /// The parts that outlive the process, as they stand in the log and in snapshots. Zero for none.
    #[inline]
    pub fn to_stored(self) -> i64 {
        i64::from(self.is_stale) << 32 | i64::from(self.flags)
    }

    pub fn from_stored(stored: i64) -> Self {
        Self { flags: stored as u32, is_stale: stored >> 32 & 1 != 0, ..Self::default() }
    }

    fn read(head: u8, body: &[u8]) -> Self {
        let (flags, cas) = body.split_last_chunk::<CAS_BYTES>().unwrap_or((body, &[0; CAS_BYTES]));
        Self {
            flags: flags.iter().rfold(0, |flags, &byte| flags << 8 | u32::from(byte)),
            cas: u64::from_le_bytes(*cas),
            is_stale: head & STALE != 0,
            is_claimed: head & CLAIMED != 0,
            was_read: head & READ != 0,
        }
    }

    /// Its bytes are the first so many of these.
    fn encode(self) -> ([u8; 1 + 4 + CAS_BYTES], usize) {
        let flags_len = 4 - self.flags.leading_zeros() as usize / 8;
        let body_len = flags_len + if self.cas == 0 { 0 } else { CAS_BYTES };
        let mut bytes = [0; 1 + 4 + CAS_BYTES];
        bytes[0] = body_len as u8
            | if self.is_stale { STALE } else { 0 }
            | if self.is_claimed { CLAIMED } else { 0 }
            | if self.was_read { READ } else { 0 };
        bytes[1..5].copy_from_slice(&self.flags.to_le_bytes());
        bytes[1 + flags_len..][..CAS_BYTES].copy_from_slice(&self.cas.to_le_bytes());
        (bytes, if bytes[0] == 0 { 0 } else { 1 + body_len })
    }
}

/// Zeroes the token in place, so that a write need not move the item first.
#[cold]
pub(crate) fn revoke_cas(chunk: &mut [u8]) {
    let tag = layout::tag_range(chunk);
    if usize::from(chunk[tag.start] & TAG_LEN_BITS) >= CAS_BYTES {
        chunk[tag.end - CAS_BYTES..tag.end].fill(0);
    }
}

impl Item<'_> {
    #[inline(always)]
    pub fn tag(self) -> Tag {
        match &self.chunk[layout::tag_range(self.chunk)] {
            [] => Tag::default(),
            [head, body @ ..] => Tag::read(*head, body),
        }
    }
}

impl Entry<'_> {
    /// Tags a string that exists. By itself this counts as no write.
    #[inline]
    pub fn set_tag(&mut self, tag: Tag) {
        let Some(mut place) = self.place else { return };
        let (old, (bytes, len)) =
            (layout::tag_range(self.keyspace.contents.slab.bytes(place.chunk)), tag.encode());
        if old.len() + len == 0 {
            return;
        }
        self.keyspace.preserve(place.chunk, self.common);
        self.keyspace.resize(&mut place, old.clone(), len);
        self.place = Some(place);
        let chunk = self.keyspace.contents.slab.bytes_mut(place.chunk);
        layout::set_has_tag(chunk, len > 0);
        chunk[old.start..][..len].copy_from_slice(&bytes[..len]);
    }

    /// As [`Self::set_string`] and then [`Self::set_tag`], but text is laid out once, with room for its tag.
    #[inline]
    pub fn set_tagged_string(&mut self, bytes: &[u8], deadline_ms: Option<i64>, tag: Tag) {
        if bytes.len() > MAX_PAYLOAD_BYTES || parse_int(bytes).is_some() {
            self.set_string(bytes, deadline_ms.into());
            return self.set_tag(tag);
        }
        let (encoded, tag_len) = tag.encode();
        let room = self.replace(Kind::String, tag_len + bytes.len(), deadline_ms.into());
        room[..tag_len].copy_from_slice(&encoded[..tag_len]);
        room[tag_len..].copy_from_slice(bytes);
        let chunk = self.place.expect("the key exists").chunk;
        layout::set_has_tag(self.keyspace.contents.slab.bytes_mut(chunk), tag_len > 0);
    }

    /// The tag of a string that exists, which gets a CAS token if it has none.
    pub fn tag_with_cas(&mut self) -> Option<Tag> {
        let mut tag = self.item().filter(|item| item.string().is_ok())?.tag();
        if tag.cas == 0 {
            tag.cas = self.common.new_token();
            self.set_tag(tag);
        }
        Some(tag)
    }
}

impl Common {
    /// The time makes up its upper bits, which keeps it above the tokens of earlier runs.
    fn new_token(&mut self) -> u64 {
        self.last_token = (self.last_token + 1).max((self.now_ms as u64) << 20 | self.rng.u64(..1 << 19));
        self.last_token
    }
}

impl Store {
    /// A number greater than any that was given out before.
    pub fn new_token(&mut self) -> u64 {
        self.common.new_token()
    }

    /// As [`Self::get`], but a string gets a CAS token if it has none.
    #[inline]
    pub fn get_with_cas(&mut self, key: Key<'_>) -> Option<Item<'_>> {
        let item = self.get(key)?;
        if item.tag().cas == 0 && item.string().is_ok() {
            let (keyspace, common) = self.parts();
            Entry { place: keyspace.find(key), keyspace, common, key }.tag_with_cas();
        }
        self.inspect(key)
    }
}
