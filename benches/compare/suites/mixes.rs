//! Mixes of commands as applications send them. Each pass leaves as much data as it found.

use super::scripting::LOAD_UNLOCK;
use crate::server::Persistence;
use crate::speed::{Data, Row, row};

struct Mix {
    name: &'static str,
    fill: &'static [&'static str],
    keys: u64,
    items: u64,
    script: &'static str,
}

const MIXES: [Mix; 10] = [
    Mix {
        name: "sessions",
        fill: &["HSET session:{key} user 1{key} token {text:90} seen 1800000000 => :3 \
            ; EXPIRE session:{key} 3600 => :1"],
        keys: 100_000,
        items: 0,
        script: "HGETALL session:{key} => <pairs:3> \
            ; DEL session:{key} => :1 \
            ; HSET session:{key} user 1{key} token {text:90} seen 18{serial} => :3 \
            ; EXPIRE session:{key} 3600 => :1 \
            ; HGET session:{key} token => {text:90} \
            ; HSET session:{key} seen 19{serial} => :0",
    },
    Mix {
        name: "jobs",
        fill: &["HSET job:2{key} name email data {text:300} options {text:40} created 18000{key} => :4 \
            ; LPUSH waiting 2{key} => <int>"],
        keys: 20_000,
        items: 0,
        script: "HSET job:1{serial} name email data {text:300} options {text:40} created 18000{serial} => :4 \
            ; LPUSH waiting 1{serial} => <int> \
            ; LMOVE waiting active RIGHT LEFT => <bulk> \
            ; HGETALL job:1{serial} => <pairs:4> \
            ; HINCRBY job:1{serial} attempts 1 => :1 \
            ; RPOP active => <bulk> \
            ; DEL job:1{serial} => :1",
    },
    Mix {
        name: "small sets",
        fill: &["SADD devices:{key} 4*( {#}{text:72} ) => :4"],
        keys: 50_000,
        items: 0,
        script: "DEL devices:{key} => :1 \
            ; SADD devices:{key} 4*( {#}{text:72} ) => :4 \
            ; SADD devices:{key} {text:80} => :1 \
            ; SISMEMBER devices:{key} {text:80} => :1 \
            ; SMEMBERS devices:{key} => <array:5> \
            ; SREM devices:{key} {text:80} => :1",
    },
    Mix {
        name: "limiter",
        fill: &["ZADD limit:{key} 10*( 18000{item#} {item#}{text:16} ) => :10"],
        keys: 5000,
        // The window is this many passes long.
        items: 50_000,
        script: "MULTI => +OK \
            ; ZREMRANGEBYSCORE limit:{key} 0 18000{serial} => +QUEUED \
            ; ZADD limit:{key} 18000{later} {later}{text:16} => +QUEUED \
            ; ZCARD limit:{key} => +QUEUED \
            ; PEXPIRE limit:{key} 60000 => +QUEUED \
            ; EXEC => [ <int> :1 <int> :1 ]",
    },
    Mix {
        name: "delayed queue",
        fill: &["ZADD delayed 18000{item} {text:152}{item} => :1"],
        keys: 0,
        items: 20_000,
        script: "ZADD delayed 18000{later} {text:152}{later} => :1 \
            ; ZRANGE delayed -inf +inf BYSCORE LIMIT 0 1 => <array:1> \
            ; ZPOPMIN delayed => <array:2>",
    },
    Mix {
        name: "feeds",
        fill: &["LPUSH feed:{key} 50*( {text:200} ) => :50"],
        keys: 2000,
        items: 0,
        script: "LPUSH feed:{key} {text:200} => :51 \
            ; LTRIM feed:{key} 0 49 => +OK \
            ; LRANGE feed:{key} 0 9 => [ {text:200} 9*( <bulk> ) ]",
    },
    Mix {
        name: "pages",
        fill: &["SET page:{key} {text:3000} EX 3600 => +OK"],
        keys: 10_000,
        items: 0,
        script: "GET page:{key} => <bulk> \
            ; DEL page:{key} => :1 \
            ; GET page:{key} => nil \
            ; SET page:{key} {text:3000} EX 3600 => +OK \
            ; GET page:{key} => {text:3000}",
    },
    Mix {
        name: "locks",
        fill: &[LOAD_UNLOCK],
        keys: 100_000,
        items: 0,
        script: "SET lock:{key} {text:36} NX PX 30000 => +OK \
            ; SET lock:{key} {text:35} NX PX 30000 => nil \
            ; PEXPIRE lock:{key} 60000 => :1 \
            ; EVALSHA e9f69f2beb755be68b5e456ee2ce9aadfbc4ebf4 1 lock:{key} {text:36} => :1",
    },
    Mix {
        name: "events",
        fill: &["200*( XADD events:{key} 1-* type order body {text:250} => <bulk> ; ) \
            XGROUP CREATE events:{key} workers $ => +OK"],
        keys: 200,
        items: 0,
        script: "XADD events:{key} MAXLEN ~ 200 18000{serial}-0 type order body {text:250} => 18000{serial}-0 \
            ; XREADGROUP GROUP workers first COUNT 10 STREAMS events:{key} > \
                => [ [ events:{key} [ [ 18000{serial}-0 [ type order body {text:250} ] ] ] ] ] \
            ; XACK events:{key} workers 18000{serial}-0 => :1",
    },
    Mix {
        name: "rankings",
        fill: &["HSET player:{key} name {text:15} games 1 => :2 ; ZADD ranking {key} player:{key} => :1"],
        keys: 100_000,
        items: 0,
        script: "INCR round:{serial} => :1 \
            ; EXPIRE round:{serial} 60 => :1 \
            ; HINCRBY player:{key} games 1 => <int> \
            ; ZINCRBY ranking 250 player:{key} => <bulk> \
            ; ZREVRANK ranking player:{key} => <int> \
            ; ZRANGE ranking 0 9 REV WITHSCORES => <pairs:10> \
            ; GETDEL round:{serial} => 1",
    },
];

pub fn rows(persistence: Persistence, connections: usize, depth: usize) -> Vec<Row> {
    let row = |Mix { name, fill, keys, items, script }| {
        let data = Data { scripts: fill, keys, items, persistence, ..Data::EMPTY };
        row(name, data, script).connections(connections).depth(depth).mixed()
    };
    MIXES.map(row).into()
}
