//! Speed of short Lua scripts.

use crate::speed::{Data, Row, row};

pub const LOAD_UNLOCK: &str = "SCRIPT LOAD `if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) else \
    return 0 end` => e9f69f2beb755be68b5e456ee2ce9aadfbc4ebf4";

const SCRIPTS: Data = Data {
    scripts: &[
        LOAD_UNLOCK,
        "SCRIPT LOAD `local count = redis.call('incrby', KEYS[1], ARGV[1]) if count == tonumber(ARGV[1]) then \
         redis.call('expire', KEYS[1], ARGV[2]) end return count` => 580bb8181656b646d23ab26b7fa83781e52c0d19",
        "SET rate:{key} 1 EX 3600 => +OK",
    ],
    keys: 100_000,
    items: 1,
    ..Data::EMPTY
};

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        row("EVALSHA rate limiter", SCRIPTS,
            "EVALSHA 580bb8181656b646d23ab26b7fa83781e52c0d19 1 rate:{key} 1 3600 => <int>"),
        row("EVALSHA release of another's lock", SCRIPTS,
            "EVALSHA e9f69f2beb755be68b5e456ee2ce9aadfbc4ebf4 1 rate:{key} {value} => :0"),
    ]
}
