//! What job queues and event logs send: streams and scripts.

use crate::speed::{Data, Row, row};

const FILL_STREAM: &str = "XADD stream 1{item}-1 event e{item} job j{item} => 1{item}-1";

const STREAM: Data = Data {
    scripts: &[FILL_STREAM, "XGROUP CREATE stream g{key} 0 => +OK"],
    keys: 1,
    items: 500_000,
    ..Data::EMPTY
};

/// The group is moved before each read, so that it never runs out and the id to acknowledge is known.
const READ_AND_ACKNOWLEDGE: &str = "XGROUP SETID stream g{key} 1{item}-0 => +OK \
    ; XREADGROUP GROUP g{key} worker COUNT 1 STREAMS stream > => <array> \
    ; XACK stream g{key} 1{item}-1 => :1";

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let mut rows = vec![
        row("XADD",                      STREAM,   "XADD capped MAXLEN ~ 100000 * event e{item} job j{item} => <bulk>"),
        row("XRANGE of 10",              STREAM,   "XRANGE stream 1{item} + COUNT 10 => <array>"),
        row("XREADGROUP and XACK",       STREAM,   READ_AND_ACKNOWLEDGE).connections(1).depth(192),
    ];
    rows.extend(super::scripting::rows());
    rows
}
