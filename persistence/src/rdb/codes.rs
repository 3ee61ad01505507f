//! The format's numbers.

use crc_fast::{CrcAlgorithm, Digest};

pub const HEADER_BYTES: usize = 9;
pub const NEWEST_REDIS_VERSION: u16 = 14;
pub const VALKEY_VERSION: u16 = 80;
pub const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

// The first byte of a length or string.
pub const LEN_14_BITS: u8 = 0x40;
pub const LEN_32_BITS: u8 = 0x80;
pub const LEN_64_BITS: u8 = 0x81;
pub const INT_8: u8 = 0xc0;
pub const INT_16: u8 = 0xc1;
pub const INT_32: u8 = 0xc2;
pub const LZF: u8 = 0xc3;

// Value types.
pub const STRING: u8 = 0;
pub const LIST: u8 = 1;
pub const SET: u8 = 2;
pub const ZSET_TEXT_SCORES: u8 = 3;
pub const HASH: u8 = 4;
pub const ZSET: u8 = 5;
pub const MODULE_DRAFT: u8 = 6;
pub const MODULE: u8 = 7;
pub const HASH_ZIPMAP: u8 = 9;
pub const LIST_ZIPLIST: u8 = 10;
pub const SET_INTSET: u8 = 11;
pub const ZSET_ZIPLIST: u8 = 12;
pub const HASH_ZIPLIST: u8 = 13;
pub const LIST_OF_ZIPLISTS: u8 = 14;
pub const HASH_LISTPACK: u8 = 16;
pub const ZSET_LISTPACK: u8 = 17;
pub const LIST_OF_NODES: u8 = 18;
pub const SET_LISTPACK: u8 = 20;
/// Redis 7.4's release candidates and Valkey 9 each gave this number a layout of their own.
pub const HASH_DEADLINES_BY_DIALECT: u8 = 22;
pub const HASH_LISTPACK_DEADLINES_DRAFT: u8 = 23;
pub const HASH_DEADLINES: u8 = 24;
pub const HASH_LISTPACK_DEADLINES: u8 = 25;
/// Each type of stream adds to the one before it.
pub const STREAM: u8 = 15;
pub const STREAM_COUNTERS: u8 = 19;
pub const STREAM_ACTIVITY: u8 = 21;
pub const STREAM_PRODUCERS: u8 = 26;
pub const STREAM_RELEASES: u8 = 27;
pub const ARRAY: u8 = 28;

// Opcodes.
/// A module's metadata for the next key in Redis; an unfinished slot import in Valkey.
pub const KEY_METADATA_OR_SLOT_IMPORT: u8 = 243;
pub const SLOT_INFO: u8 = 244;
pub const FUNCTIONS: u8 = 245;
pub const FUNCTIONS_DRAFT: u8 = 246;
pub const MODULE_AUX: u8 = 247;
pub const IDLE: u8 = 248;
pub const FREQUENCY: u8 = 249;
pub const AUX: u8 = 250;
pub const RESIZE_DB: u8 = 251;
pub const DEADLINE_MS: u8 = 252;
pub const DEADLINE_SECS: u8 = 253;
pub const SELECT_DB: u8 = 254;
pub const END: u8 = 255;

pub fn checksum_digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc64Redis)
}

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}
