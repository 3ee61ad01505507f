//! Commands on collections, of ten elements and of a million.

use super::rows_of;
use crate::speed::{Data, Row};
use crate::suites::collections::{FILL_HASH, FILL_INTEGER_SET, FILL_LIST, FILL_SET, FILL_SORTED_SET};
use crate::suites::sketches_and_places::FILL_PLACES;

struct Family {
    /// `{key}` counts through half as many numbers as `{item}`, which builds keys that overlap by half.
    fill: &'static [&'static str],
    /// Commands whose work grows with the key. On the large key they are not pipelined.
    linear: &'static [&'static str],
    quick: &'static [&'static str],
}

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (label, items, linear_depth) in [(" @10", 10, 64), (" @1M", 1_000_000, 1)] {
        for family in [HASHES, LISTS, SETS, SORTED_SETS, STREAMS, BITMAPS, SKETCHES, PLACES, SORT] {
            let data = Data { scripts: family.fill, keys: items / 2, items, ..Data::EMPTY };
            rows.extend(rows_of(family.linear, label, data, linear_depth));
            rows.extend(rows_of(family.quick, label, data, 64));
        }
    }
    rows
}

const HASHES: Family = Family {
    fill: &[FILL_HASH],
    linear: &[
        "HGETALL hash => <pairs:{items}>",
        "HKEYS hash => <array:{items}>",
        "HVALS hash => <array:{items}>",
    ],
    quick: &[
        "HGET hash f{item} => v{item}",
        "HMGET hash f{item} f{key} absent => [ v{item} v{key} nil ]",
        "HEXISTS hash f{item} => :1",
        "HSTRLEN hash f{item} => :9",
        "HLEN hash => :{items}",
        "HRANDFIELD hash => <bulk>",
        "HRANDFIELD hash 5 WITHVALUES => <pairs:5>",
        "HRANDFIELD hash -5 => <array:5>",
        "HSCAN hash 0 => <array:2>",
        "HSCAN hash 0 MATCH f*1 COUNT 100 NOVALUES => <array:2>",
        "HSET hash f{item} v{item} => :0",
        "HMSET hash f{item} v{item} f{key} v{key} => +OK",
        "HSETNX hash f{item} other => :0",
        "HDEL hash f{item} => :1 ; HSET hash f{item} v{item} => :1",
        "HGETDEL hash FIELDS 1 f{item} => [ v{item} ] ; HSETNX hash f{item} v{item} => :1",
        "HINCRBY hash count 1 => <int>",
        "HINCRBYFLOAT hash sum 0.5 => <bulk>",
        "HEXPIRE hash 3600 FIELDS 1 f{item} => [ :1 ] ; HPERSIST hash FIELDS 1 f{item} => [ :1 ]",
        "HEXPIRE hash 3600 FIELDS 1 f{item} => [ :1 ]",
        "HPEXPIRE hash 3600000 FIELDS 1 f{item} => [ :1 ]",
        "HEXPIREAT hash 40{item} FIELDS 1 f{item} => [ :1 ]",
        "HPEXPIREAT hash 40{item}000 FIELDS 1 f{item} => [ :1 ]",
        "HTTL hash FIELDS 1 f{item} => [ <int> ]",
        "HPTTL hash FIELDS 1 f{item} => [ <int> ]",
        "HEXPIRETIME hash FIELDS 1 f{item} => [ <int> ]",
        "HPEXPIRETIME hash FIELDS 1 f{item} => [ <int> ]",
        "HGETEX hash EX 3600 FIELDS 1 f{item} => [ v{item} ]",
        "HSETEX hash EX 3600 FIELDS 1 f{item} v{item} => :1",
    ],
};

const LISTS: Family = Family {
    fill: &[FILL_LIST],
    linear: &[
        "LRANGE list 0 -1 => <array:{items}>",
        "LPOS list e{item} => :{index}",
        "LINSERT list BEFORE e{item} new => <int> ; LREM list 1 new => :1",
    ],
    quick: &[
        "LLEN list => :{items}",
        "LINDEX list {index} => e{item}",
        "LSET list {index} e{item} => +OK",
        "LRANGE list 0 9 => [ 10*( e{#} ) ]",
        "LRANGE list {index} {index} => [ e{item} ]",
        "LPUSH list new => <int> ; LPOP list => new",
        "RPUSH list new => <int> ; RPOP list => new",
        "LPUSHX list a b c => <int> ; LPOP list 3 => [ c b a ]",
        "RPUSHX list a b c => <int> ; RPOP list 3 => [ c b a ]",
        "LPUSH list a b => <int> ; LMPOP 1 list LEFT COUNT 2 => [ list [ b a ] ]",
        "RPUSH list new => <int> ; LTRIM list 0 {last} => +OK",
        "LMOVE list list LEFT RIGHT => <bulk>",
        "RPOPLPUSH list list => <bulk>",
        "LPUSH list new => <int> ; BLPOP list 1 => [ list new ]",
        "RPUSH list new => <int> ; BRPOP list 1 => [ list new ]",
        "LPUSH list new => <int> ; BLMPOP 1 1 list LEFT => [ list [ new ] ]",
        "BLMOVE list list LEFT RIGHT 1 => <bulk>",
        "BRPOPLPUSH list list 1 => <bulk>",
    ],
};

const SETS: Family = Family {
    fill: &[FILL_SET, FILL_INTEGER_SET, "SADD other m{key} x{key} => :2"],
    linear: &[
        "SMEMBERS set => <array:{items}>",
        "SMEMBERS integers => <array:{items}>",
        "SINTER set other => <array>",
        "SINTERCARD 2 set other => <int>",
        "SUNION set other => <array>",
        "SDIFF set other => <array>",
        "SINTERSTORE result set other => <int>",
        "SUNIONSTORE result set other => <int>",
        "SDIFFSTORE result set other => <int>",
    ],
    quick: &[
        "SCARD set => :{items}",
        "SISMEMBER set m{item} => :1",
        "SISMEMBER integers 1{item} => :1",
        "SMISMEMBER set m{item} m{key} absent => [ :1 :1 :0 ]",
        "SRANDMEMBER set => <bulk>",
        "SRANDMEMBER set 5 => <array:5>",
        "SRANDMEMBER set -5 => <array:5>",
        "SSCAN set 0 => <array:2>",
        "SREM set m{item} => :1 ; SADD set m{item} => :1",
        "SREM integers 1{item} => :1 ; SADD integers 1{item} => :1",
        "SMOVE other set x{key} => :1 ; SMOVE set other x{key} => :1",
        "SPOP set => <bulk> ; SADD set a{serial} => :1",
        "SPOP set 3 => <array:3> ; SADD set b{serial} c{serial} d{serial} => :3",
    ],
};

const SORTED_SETS: Family = Family {
    fill: &[FILL_SORTED_SET, "ZADD lex 0 m{item} => :1", "ZADD other {key} m{key} {key} x{key} => :2"],
    linear: &[
        "ZRANGE zset 0 -1 WITHSCORES => <pairs:{items}>",
        "ZINTER 2 zset other => <array>",
        "ZINTERCARD 2 zset other => <int>",
        "ZUNION 2 zset other => <array>",
        "ZDIFF 2 zset other => <array>",
        "ZRANGESTORE result zset 0 -1 => :{items}",
        "ZINTERSTORE result 2 zset other => <int>",
        "ZUNIONSTORE result 2 zset other WEIGHTS 1 2 => <int>",
        "ZDIFFSTORE result 2 zset other => <int>",
    ],
    quick: &[
        "ZCARD zset => :{items}",
        "ZSCORE zset m{item} => {index}",
        "ZMSCORE zset m{item} m{key} absent => [ {index} <bulk> nil ]",
        "ZRANK zset m{item} => :{index}",
        "ZREVRANK zset m{item} WITHSCORE => [ <int> {index} ]",
        "ZCOUNT zset -inf ({item} => :{index}",
        "ZLEXCOUNT lex - (m{item} => :{index}",
        "ZRANGE zset 0 9 => [ 10*( m{#} ) ]",
        "ZRANGE zset {index} {index} WITHSCORES => [ m{item} {index} ]",
        "ZREVRANGE zset 0 9 WITHSCORES => <pairs:10>",
        "ZRANGEBYSCORE zset {item} +inf LIMIT 0 10 => <array>",
        "ZREVRANGEBYSCORE zset {item} -inf LIMIT 0 10 => <array>",
        "ZRANGEBYLEX lex [m{item} + LIMIT 0 10 => <array>",
        "ZREVRANGEBYLEX lex [m{item} - LIMIT 0 10 => <array>",
        "ZRANDMEMBER zset => <bulk>",
        "ZRANDMEMBER zset 5 WITHSCORES => <pairs:5>",
        "ZSCAN zset 0 => <array:2>",
        "ZINCRBY zset 2.5 m{item} => <bulk> ; ZINCRBY zset -2.5 m{item} => {index}",
        "ZREM zset m{item} => :1 ; ZADD zset {item} m{item} => :1",
        "ZREMRANGEBYRANK zset {index} {index} => :1 ; ZADD zset {item} m{item} => :1",
        "ZREMRANGEBYSCORE zset {item} {item} => :1 ; ZADD zset {item} m{item} => :1",
        "ZREMRANGEBYLEX lex [m{item} [m{item} => :1 ; ZADD lex 0 m{item} => :1",
        "ZADD zset -1 low => :1 ; ZPOPMIN zset => [ low -1 ]",
        "ZADD zset {items} high => :1 ; ZPOPMAX zset => [ high {items} ]",
        "ZADD zset -1 low => :1 ; ZMPOP 1 zset MIN => [ zset [ [ low -1 ] ] ]",
        "ZADD zset -1 low => :1 ; BZPOPMIN zset 1 => [ zset low -1 ]",
        "ZADD zset {items} high => :1 ; BZPOPMAX zset 1 => [ zset high {items} ]",
        "ZADD zset -1 low => :1 ; BZMPOP 1 1 zset MIN => [ zset [ [ low -1 ] ] ]",
    ],
};

/// Every entry is pending in the group `busy`.
const STREAMS: Family = Family {
    fill: &[
        "XGROUP CREATE stream busy 0 MKSTREAM => +OK ; XGROUP CREATE stream idle 0 => +OK",
        "XADD stream 1{item}-1 f v{item} => 1{item}-1 ; XREADGROUP GROUP busy worker STREAMS stream > => <array:1>",
    ],
    linear: &["XRANGE stream - + => <array:{items}>"],
    quick: &[
        "XLEN stream => :{items}",
        "XRANGE stream 1{item} + COUNT 10 => <array>",
        "XREVRANGE stream 1{item} - COUNT 10 => <array>",
        "XREAD COUNT 10 STREAMS stream 1{item}-0 => <array:1>",
        "XREADGROUP GROUP busy worker COUNT 1 STREAMS stream 1{item}-0 => <array:1>",
        "XPENDING stream busy => <array>",
        "XPENDING stream busy 1{item} + 10 => <array>",
        "XCLAIM stream busy worker 0 1{item}-1 => <array:1>",
        "XAUTOCLAIM stream busy worker 0 1{item} COUNT 5 => <array>",
        "XINFO STREAM stream => <array>",
        "XINFO GROUPS stream => <any>",
        "XINFO CONSUMERS stream busy => <array:1>",
        "XSETID stream 900000000-1 => +OK",
        "XGROUP CREATE stream new $ => +OK ; XGROUP DESTROY stream new => :1",
        "XGROUP CREATECONSUMER stream idle new => :1 ; XGROUP DELCONSUMER stream idle new => :0",
        "XACK stream busy 1{item}-1 => :1 ; XCLAIM stream busy worker 0 1{item}-1 FORCE JUSTID => <array:1>",
        "XDEL stream 1{item}-1 => <int>",
        "XDELEX stream IDS 1 1{item}-1 => [ <int> ]",
        "XACKDEL stream busy IDS 1 1{item}-1 => [ <int> ]",
        "XADD stream * f v{item} => <bulk> ; XTRIM stream MAXLEN {items} => <int>",
    ],
};

/// An element is a byte here. Up to the last byte, `bits` is all ones and the others are all zeros.
const BITMAPS: Family = Family {
    fill: &[
        "SETRANGE bits {last} x => :{items} ; BITOP NOT bits bits => :{items}",
        "SETRANGE other {last} y => :{items}",
        "SETRANGE sparse {last} x => :{items}",
    ],
    linear: &[
        "BITCOUNT bits => <int>",
        "BITCOUNT bits 3 -3 BIT => <int>",
        "BITPOS sparse 1 => <int>",
        "BITOP AND result bits other => <int>",
        "BITOP OR result bits other => <int>",
        "BITOP XOR result bits other => <int>",
        "BITOP NOT result bits => <int>",
    ],
    quick: &[
        "GETBIT bits {index} => <int>",
        "SETBIT bits {index} 1 => <int>",
        "BITFIELD_RO bits GET u8 #{index} => [ <int> ]",
        "BITFIELD bits SET u8 #{index} 7 INCRBY u8 #{index} 1 => [ <int> :8 ]",
    ],
};

/// Sparse when small, and dense when large.
const SKETCHES: Family = Family {
    fill: &["PFADD seen e{item} => <int>", "PFADD other e{key} => <int>"],
    linear: &[],
    quick: &[
        "PFADD seen e{item} => :0",
        "PFCOUNT seen => <int>",
        "PFCOUNT seen other => <int>",
        "PFMERGE union seen other => +OK",
    ],
};

const PLACES: Family = Family {
    fill: &[FILL_PLACES],
    linear: &["GEOSEARCH places FROMLONLAT 13.5 52.5 BYRADIUS 100 km => <array:{items}>"],
    quick: &[
        "GEOPOS places m{item} => [ <array:2> ]",
        "GEOHASH places m{item} => [ <bulk> ]",
        "GEODIST places m{item} m{key} => <bulk>",
        "GEOSEARCH places FROMMEMBER m{item} BYBOX 400 400 m WITHDIST => <array>",
        "GEOSEARCHSTORE result places FROMMEMBER m{item} BYRADIUS 200 m => <int>",
        "GEORADIUS places 13 52 400 m STOREDIST result => <int>",
        "GEORADIUS_RO places 13 52 400 m WITHCOORD => <array>",
        "GEORADIUSBYMEMBER places m{item} 200 m ASC => <array>",
        "GEORADIUSBYMEMBER_RO places m{item} 200 m COUNT 1 => [ m{item} ]",
        "GEOADD places 13.{index} 52.{index#} m{key} => :0",
    ],
};

/// The list takes the set's order, which for the large one is a shuffle.
const SORT: Family = Family {
    fill: &[
        FILL_INTEGER_SET,
        "SET weight:1{item} {item} => +OK",
        "SORT integers BY nosort STORE list => :{items}",
    ],
    linear: &[
        "SORT list => <array:{items}>",
        "SORT_RO list ALPHA DESC => <array:{items}>",
        "SORT integers LIMIT 0 10 => [ 10*( 1{#} ) ]",
        "SORT list BY weight:* GET weight:* => <array:{items}>",
        "SORT list STORE result => :{items}",
    ],
    quick: &[],
};
