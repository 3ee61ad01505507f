//! memcached's protocols, beside `memcached -t 1`.

use super::Scenario;
use super::memory::{Entry, overhead};
use crate::speed::{Data, Row, row};

const GET: &str = "memcached: get key:{key} => VALUE key:{key} 0 {bytes} | {value} | END";
const SET: &str = "memcached: set key:{key} 0 0 {bytes} | {value} => STORED";
const GET_TEN: &str =
    "memcached: get 10*( key:{key#} ) => 10*( VALUE key:{key#} 0 {bytes} | {value#} | ) END";
const GET_HUNDRED: &str =
    "memcached: get 100*( key:{key#} ) => 100*( VALUE key:{key#} 0 {bytes} | {value#} | ) END";
const META_GET: &str = "memcached: mg key:{key} v f => VA {bytes} f0 | {value}";
const META_SET: &str = "memcached: ms key:{key} {bytes} | {value} => HD";

// As most client libraries store things: with flags, and with an expiry.
const GET_FLAGGED: &str = "memcached: get key:{key} => VALUE key:{key} 16 {bytes} | {value} | END";
const SET_FLAGGED: &str = "memcached: set key:{key} 16 3600 {bytes} | {value} => STORED";
const META_GET_FLAGGED: &str = "memcached: mg key:{key} v f => VA {bytes} f16 | {value}";
const META_SET_FLAGGED: &str = "memcached: ms key:{key} {bytes} F16 T3600 | {value} => HD";

const fn items(keys: u64, value_bytes: usize) -> Data {
    Data { scripts: &[SET], keys, value_bytes, ..Data::EMPTY }
}

const SMALL: Data = items(2_000_000, 40);
const FLAGGED: Data = Data { scripts: &[SET_FLAGGED], ..SMALL };

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let (text, meta) = (["get", "set"], ["mg", "ms"]);
    let pairs = [
        (text, "depth 64",      [GET, SET],                           SMALL,                   64),
        (text, "depth 16",      [GET, SET],                           SMALL,                   16),
        (text, "depth 1",       [GET, SET],                           SMALL,                   1),
        (meta, "depth 64",      [META_GET, META_SET],                 SMALL,                   64),
        (text, "with flags",    [GET_FLAGGED, SET_FLAGGED],           FLAGGED,                 64),
        (meta, "with flags",    [META_GET_FLAGGED, META_SET_FLAGGED], FLAGGED,                 64),
        (text, "1 KB values",   [GET, SET],                           items(200_000, 1 << 10), 16),
        (text, "16 KB values",  [GET, SET],                           items(20_000, 16 << 10), 4),
        (text, "100 KB values", [GET, SET],                           items(3_000, 100 << 10), 1),
    ];
    let many_keys = [
        row("get of 10 keys",            SMALL, GET_TEN).depth(1),
        row("get of 10 keys, depth 16",  SMALL, GET_TEN).depth(16),
        row("get of 100 keys",           SMALL, GET_HUNDRED).depth(1),
    ];
    let pairs = pairs.into_iter().flat_map(|(names, label, scripts, data, depth)| {
        [0, 1].map(|at| row(format!("{} {label}", names[at]), data, scripts[at]).depth(depth))
    });
    many_keys.into_iter().chain(pairs).collect()
}

#[rustfmt::skip]
pub fn scenarios() -> Vec<Scenario> {
    let find = "memcached: mg key:{key} s => HD s{bytes}";
    let item = |add, value_bytes| Entry { add, find, payload: "key:{key} {value}", value_bytes };
    vec![
        overhead("items of 19 B",             &[1_000_000, 2_500_000], item(SET, 19)),
        overhead("items of 100 B",            &[1_000_000],            item(SET, 100)),
        overhead("items of 19 B with flags",  &[1_000_000, 2_500_000], item(SET_FLAGGED, 19)),
        overhead("items of 100 B with flags", &[1_000_000],            item(SET_FLAGGED, 100)),
        overhead("items of 1 KB",             &[200_000],              item(SET, 1 << 10)),
        overhead("items of 10 KB",            &[20_000],               item(SET, 10 << 10)),
        overhead("items of 100 KB",           &[3_000],                item(SET, 100 << 10)),
    ]
}
