//! Commands on strings and on keys of any type.

use super::rows_of;
use crate::speed::{Data, Row};

pub fn rows() -> Vec<Row> {
    let fill = Data { scripts: &["SET key:{key} {value} => +OK"], items: 1, ..Data::EMPTY };
    let (small, large) = (Data { keys: 200_000, ..fill }, Data { keys: 1000, value_bytes: 50_000, ..fill });
    // First, since later rows leave a faster server with more keys.
    let mut rows = Vec::from_iter(rows_of(&["KEYS key:0000001* => <array:10>"], "", small, 1));
    rows.extend(rows_of(VALUES, " @40 B", small, 64));
    rows.extend(rows_of(NAMES, "", small, 64));
    rows.extend(rows_of(VALUES, " @50 KB", large, 8));
    rows.extend(rows_of(
        &["LCS key:{key} key:{key#} LEN => <int>"],
        " @1 KB",
        Data { value_bytes: 1000, ..large },
        1,
    ));
    rows
}

/// Their work may grow with the value.
const VALUES: &[&str] = &[
    "GET key:{key} => {value}",
    "MGET key:{key} absent => [ {value} nil ]",
    "GETEX key:{key} EX 3600 => {value}",
    "GETRANGE key:{key} 8 -1 => <bulk>",
    "SUBSTR key:{key} 0 7 => {key}",
    "STRLEN key:{key} => <int>",
    "DIGEST key:{key} => <bulk>",
    "DUMP key:{key} => <bulk>",
    "SET key:{key} {value} => +OK",
    "SET key:{key} {value} XX GET KEEPTTL => {value}",
    "SETEX key:{key} 3600 {value} => +OK",
    "PSETEX key:{key} 3600000 {value} => +OK",
    "GETSET key:{key} {value} => {value}",
    "MSET key:{key} {value} other:{key} {value} => +OK",
    "MSETEX 1 key:{key} {value} EX 3600 => :1",
    "MSETNX key:{key} {value} absent {value} => :0",
    "SETRANGE key:{key} 0 {key} => <int>",
    "GETDEL key:{key} => {value} ; SETNX key:{key} {value} => :1",
    "DELEX key:{key} IFEQ {value} => :1 ; SET key:{key} {value} => +OK",
    "DEL key:{key} => :1 ; APPEND key:{key} {value} => <int>",
    "APPEND text {value} => <int> ; APPEND text {value} => <int> ; UNLINK text => :1",
    "RENAME key:{key} aside => +OK ; RENAMENX aside key:{key} => :1",
    "COPY key:{key} copy REPLACE => :1",
    "MOVE key:{key} 1 => :1 ; SELECT 1 => +OK ; MOVE key:{key} 0 => :1 ; SELECT 0 => +OK",
    "EVAL `return redis.call('restore', 'copy', 0, redis.call('dump', KEYS[1]), 'replace')` 1 key:{key} => +OK",
    "LEASE.GET key:{key} 1000 => [ {value} nil ]",
    "LEASE.SET key:{key} 1 {value} => :0",
];

const NAMES: &[&str] = &[
    "EXISTS key:{key} => :1",
    "TOUCH key:{key} => :1",
    "TYPE key:{key} => +string",
    "OBJECT ENCODING key:{key} => <bulk>",
    "OBJECT IDLETIME key:{key} => <int>",
    "MEMORY USAGE key:{key} => <int>",
    "RANDOMKEY => <bulk>",
    "DBSIZE => <int>",
    "SCAN 0 => <array:2>",
    "SCAN 0 MATCH *1 COUNT 100 TYPE string => <array:2>",
    "LCS key:{key} key:{key#} IDX => <array>",
    "EXPIRE key:{key} 3600 => :1 ; PERSIST key:{key} => :1",
    "PEXPIRE key:{key} 3600000 => :1",
    "EXPIREAT key:{key} 40{key} => :1",
    "PEXPIREAT key:{key} 40{key}000 => :1",
    "TTL key:{key} => <int>",
    "PTTL key:{key} => <int>",
    "EXPIRETIME key:{key} => <int>",
    "PEXPIRETIME key:{key} => <int>",
    "INCR count:{key} => <int> ; DECR count:{key} => <int>",
    "INCRBY count:{key} 1000 => <int> ; DECRBY count:{key} 1000 => <int>",
    "INCRBYFLOAT sum:{key} 0.25 => <bulk>",
    "INCREX count:{key} BYINT 1 EX 3600 => <array>",
    "CL.THROTTLE rate:{key} 100 100 60 => <array:5>",
    "BF.RESERVE new 0.01 100 => +OK ; BF.INSERT new ITEMS a b => <array:2> ; DEL new => :1",
    "BF.ADD filter {key} => <int> ; BF.EXISTS filter {key} => :1",
    "BF.MADD filter {key} a => <array:2> ; BF.MEXISTS filter {key} a => [ :1 :1 ]",
    "BF.CARD filter => <int> ; BF.INFO filter => <array>",
    "WATCH key:{key} => +OK ; UNWATCH => +OK",
    "MULTI => +OK ; GET key:{key} => +QUEUED ; EXEC => [ {value} ]",
    "MULTI => +OK ; GET key:{key} => +QUEUED ; DISCARD => +OK",
];
