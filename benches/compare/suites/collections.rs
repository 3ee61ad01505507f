//! Speed of the most used collection commands, with three string commands that go beside them.

use super::strings::{COUNTERS, INCR, MGET, SET_EX, USUAL};
use crate::speed::{Data, Row, row};

pub const FILL_SMALL_HASH: &str = "HSET user:{key} 8*( f{#} v{key} ) => :8";
pub const FILL_HASH: &str = "HSET hash f{item} v{item} => :1";
pub const FILL_LIST: &str = "RPUSH list e{item} => <int>";
pub const FILL_SET: &str = "SADD set m{item} => :1";
pub const FILL_INTEGER_SET: &str = "SADD integers 1{item} => :1";
pub const FILL_SORTED_SET: &str = "ZADD zset {item} m{item} => :1";

const SMALL_HASHES: Data = Data { scripts: &[FILL_SMALL_HASH], keys: 500_000, items: 8, ..Data::EMPTY };

/// `{key}` is here a second number in the range of the items.
const fn large(scripts: &'static [&'static str]) -> Data {
    Data { scripts, keys: 500_000, items: 500_000, ..Data::EMPTY }
}

const HASH: Data = large(&[FILL_HASH]);
const SET: Data = large(&[FILL_SET]);
const SORTED_SET: Data = large(&[FILL_SORTED_SET]);
const LIST: Data = large(&[FILL_LIST]);

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        row("HGET small hashes",       SMALL_HASHES, "HGET user:{key} f{item} => v{key}"),
        row("HGETALL small hashes",    SMALL_HASHES, "HGETALL user:{key} => [ 8*( f{#} v{key} ) ]"),
        row("HSET small hashes",       SMALL_HASHES, "HSET user:{key} f{item} v{serial} => :0"),
        row("HGET large hash",         HASH,         "HGET hash f{item} => v{item}"),
        row("HSET large hash",         HASH,         "HSET hash f{item} v{serial} => :0"),
        row("SISMEMBER large set",     SET,          "SISMEMBER set m{item} => :1"),
        row("SADD large set",          SET,          "SADD set m{item} => :0"),
        row("ZRANK large sorted set",  SORTED_SET,   "ZRANK zset m{item} => <int>"),
        row("ZRANGE BYSCORE LIMIT 10", SORTED_SET,   "ZRANGE zset {item} +inf BYSCORE LIMIT 0 10 => <array>"),
        row("ZADD large sorted set",   SORTED_SET,   "ZADD zset {key} m{item} => :0"),
        row("LRANGE of 50",            LIST,         "LRANGE list 0 49 => [ 50*( e{#} ) ]"),
        row("LPUSH and RPOP",          LIST,         "LPUSH list e{item} => <int> ; RPOP list => <bulk>"),
        row("MGET of 10",              USUAL,        MGET),
        row("SET EX",                  USUAL,        SET_EX),
        row("INCR",                    COUNTERS,     INCR),
    ]
}
