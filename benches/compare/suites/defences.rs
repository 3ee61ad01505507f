//! The commands that protect a database, beside a plain GET. The peers lack them, and run what their users
//! would use in their place: a set, a Lua script, or the plain command.

use super::strings::{GET, USUAL};
use crate::speed::{Data, Row, row};

/// Each item has a cache line of its own in the large filter, which takes 300 MB. The other grows a
/// hundredfold, to seven layers.
const FILTERS: Data = Data {
    own_scripts: &[
        "BF.INSERT large CAPACITY 200000000 ITEMS m{item} => <array>",
        "BF.INSERT grown CAPACITY 20000 ITEMS m{item} => <array>",
    ],
    peer_scripts: &["SADD set m{item} => :1"],
    items: 2_000_000,
    ..Data::EMPTY
};

/// `CL.THROTTLE` in Lua, in microseconds.
const LIMITS: Data = Data {
    peer_scripts: &["SCRIPT LOAD `local limit, interval = ARGV[1] + 1, ARGV[3] * 1e6 / ARGV[2] \
         local time = redis.call('time') local now = time[1] * 1e6 + time[2] \
         local debt = math.max((redis.call('get', KEYS[1]) or now) - now, 0) \
         local refused, retry, wait = 0, -1, debt + interval - limit * interval \
         if wait > 0 then refused, retry = 1, math.ceil(wait / 1e6) else debt = debt + interval \
         redis.call('set', KEYS[1], now + debt, 'px', math.ceil(debt / 1e3)) end \
         return {refused, limit, math.floor(limit - debt / interval), retry, math.ceil(debt / 1e6)}` \
         => 152c607339700d4d0448603c8952f02214718f15"],
    keys: 100_000,
    ..Data::EMPTY
};

/// 2M keys, under a hundred prefixes.
const APPS: Data =
    Data { scripts: &["MSET 100*( app:{#}:{key} {value} ) => +OK"], keys: 20_000, items: 100, ..Data::EMPTY };
/// Each rule differs from the prefix of some keys only at its end, which is the slowest way not to match.
const RULES_FOR_OTHERS: Data = Data {
    own_scripts: &["KEYRULE SET app:{item}/ jitter 10 max-bytes 1kb max-elements 100 evict no => +OK"],
    ..APPS
};
const RULES_FOR_ALL: Data = Data {
    own_scripts: &["KEYRULE SET app:{item}: jitter 10 max-bytes 1kb max-elements 100 evict no => +OK"],
    ..APPS
};

const SET: &str = "SET app:{item}:{key} {value} => +OK";
const SET_EX: &str = "SET app:{item}:{key} {value} EX 3600 => +OK";
const IS_MEMBER: &str = "SISMEMBER set m{item} => :1";

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        row("GET", USUAL, GET),
        row("LEASE.GET hit", USUAL, "LEASE.GET key:{key} 1000 => [ {value} nil ]").on_peers(GET),
        row("BF.EXISTS large filter", FILTERS, "BF.EXISTS large m{item} => :1").on_peers(IS_MEMBER),
        row("BF.EXISTS large filter, absent", FILTERS, "BF.EXISTS large x{item} => <int>")
            .on_peers("SISMEMBER set x{item} => :0"),
        row("BF.EXISTS grown filter", FILTERS, "BF.EXISTS grown m{item} => :1").on_peers(IS_MEMBER),
        row("BF.ADD large filter", FILTERS, "BF.ADD large n{serial} => <int>").on_peers("SADD set n{serial} => <int>"),
        row("CL.THROTTLE", LIMITS, "CL.THROTTLE rate:{key} 9999 30 60 => [ :0 :10000 <int> :-1 <int> ]")
            .on_peers("EVALSHA 152c607339700d4d0448603c8952f02214718f15 1 rate:{key} 9999 30 60 => [ :0 :10000 <int> :-1 <int> ]"),
        row("SET, no rules", APPS, SET),
        row("SET EX, no rules", APPS, SET_EX),
        row("SET, 100 rules, not matching", RULES_FOR_OTHERS, SET),
        row("SET EX, 100 rules, not matching", RULES_FOR_OTHERS, SET_EX),
        row("SET, 100 rules, matching", RULES_FOR_ALL, SET),
        row("SET EX, 100 rules, matching", RULES_FOR_ALL, SET_EX),
    ]
}
