//! Speed of the string commands.

use crate::speed::{Data, Row, row};

pub const GET: &str = "GET key:{key} => {value}";
pub const SET: &str = "SET key:{key} {value} => +OK";
pub const SET_EX: &str = "SET key:{key} {value} EX 3600 => +OK";
pub const MGET: &str = "MGET 10*( key:{key#} ) => [ 10*( {value#} ) ]";
pub const MSET: &str = "MSET 10*( key:{key#} {value#} ) => +OK";
pub const INCR: &str = "INCR count:{key} => <int>";

pub const fn strings(keys: u64, value_bytes: usize) -> Data {
    Data { scripts: &[MSET], keys, value_bytes, ..Data::EMPTY }
}

pub const USUAL: Data = strings(2_000_000, 40);
pub const COUNTERS: Data = Data { scripts: &["MSET 10*( count:{key#} 1{key#} ) => +OK"], ..USUAL };
const UNFILLED: Data = Data { keys: 1_000_000, ..Data::EMPTY };
const FULL_CACHE: Data = Data {
    maxmemory: Some(128 << 20),
    directives: &[("maxmemory-policy", "allkeys-lru")],
    ..strings(1_500_000, 100)
};

pub fn get_and_set(label: &str, data: Data, connections: usize, depth: usize) -> [Row; 2] {
    [("GET", GET), ("SET", SET)].map(|(command, script)| {
        row(format!("{command} {label}"), data, script).connections(connections).depth(depth)
    })
}

pub fn headline() -> Vec<Row> {
    [64, 16, 1]
        .into_iter()
        .flat_map(|depth| get_and_set(&format!("depth {depth}"), USUAL, 50, depth))
        .collect()
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let pairs = [
        //          label                          data                        connections, depth
        get_and_set("1,000 keys",                  strings(1_000, 40),         50,    64),
        get_and_set("20M keys",                    strings(20_000_000, 40),    50,    64),
        get_and_set("1 KB values",                 strings(200_000, 1 << 10),  50,    16),
        get_and_set("16 KB values",                strings(20_000, 16 << 10),  50,    4),
        get_and_set("100 KB values",               strings(3_000, 100 << 10),  50,    1),
        get_and_set("1 MB values",                 strings(300, 1 << 20),      50,    1),
        get_and_set("1 connection, depth 1",       USUAL,                      1,     1),
        get_and_set("1 connection, depth 64",      USUAL,                      1,     64),
        get_and_set("5,000 connections, depth 1",  USUAL,                      5_000, 1),
        get_and_set("5,000 connections, depth 16", USUAL,                      5_000, 16),
    ];
    let others = [
        row("GET in RESP3",       USUAL,      GET).resp3(),
        row("SET in RESP3",       USUAL,      SET).resp3(),
        row("GET misses",         USUAL,      "GET absent:{key} => nil"),
        row("MGET of 10",         USUAL,      MGET),
        row("MSET of 10",         USUAL,      MSET),
        row("SET EX",             USUAL,      SET_EX),
        row("INCR",               COUNTERS,   INCR),
        row("SET new keys",       UNFILLED,   SET).filling(),
        row("SET under eviction", FULL_CACHE, "SET new:{serial} {value} => +OK"),
    ];
    pairs.into_iter().flatten().chain(others).collect()
}
