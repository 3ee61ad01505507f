//! Resident bytes for each entry, beyond the bytes that the user stored.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::collections::{
    FILL_HASH, FILL_INTEGER_SET, FILL_LIST, FILL_SET, FILL_SMALL_HASH, FILL_SORTED_SET,
};
use super::strings::{SET, SET_EX};
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::cover;
use crate::report::{Better, Figure, MIB};
use crate::script::{Space, text_bytes};
use crate::server::{Server, on_each};

#[derive(Clone, Copy)]
pub struct Entry {
    /// Adds one entry.
    pub add: &'static str,
    /// Looks entries up. That proves that they are there, and lets a table finish growing.
    pub find: &'static str,
    /// The words that do not count as overhead.
    pub payload: &'static str,
    pub value_bytes: usize,
}

// Overhead swings with how full a hash table is, so the counts fall at different points between doublings.
const FEW: &[u64] = &[1_000_000, 1_500_000, 2_500_000];
const MANY: &[u64] = &[1_000_000, 1_500_000, 2_500_000, 6_000_000, 10_000_000];
const ELEMENTS: &[u64] = &[300_000, 1_000_000, 1_500_000];

const FIND_KEYS: &str = "EXISTS 10*( key:{key#} ) => :10";

#[rustfmt::skip]
pub fn strings() -> Vec<Scenario> {
    let string = |add, value_bytes| Entry { add, find: FIND_KEYS, payload: "key:{key} {value}", value_bytes };
    vec![
        scenario("empty server", empty_server),
        overhead("8 B values",            FEW,  string(SET, 8)),
        overhead("19 B values",           MANY, string(SET, 19)),
        overhead("50 B values",           FEW,  string(SET, 50)),
        overhead("100 B values",          FEW,  string(SET, 100)),
        overhead("300 B values",          FEW,  string(SET, 300)),
        overhead("19 B values with TTL",  FEW,  string(SET_EX, 19)),
        overhead("50 B values with TTL",  MANY, string(SET_EX, 50)),
        overhead("100 B values with TTL", FEW,  string(SET_EX, 100)),
        overhead("integer values",        FEW,  entry("SET key:{key} 1{key} => +OK", FIND_KEYS, "key:{key} 1{key}")),
    ]
}

/// A score counts as eight bytes. Integers can be packed into less than their text, so their sets are
/// weighed whole.
#[rustfmt::skip]
pub fn collections() -> Vec<Scenario> {
    let small_list = "RPUSH key:{key} 20*( e{#} ) => :20";
    let small_integer_set = "SADD key:{key} 20*( 1{#} ) => :20";
    vec![
        overhead("hashes of 8 fields",  ELEMENTS,   entry(FILL_SMALL_HASH, "HLEN user:{key} => :8", "user:{key} 8*( f{#} v{key} )")),
        overhead("large hash",          ELEMENTS,   entry(FILL_HASH, "HEXISTS hash f{item} => :1", "f{item} v{item}")),
        overhead("large set",           ELEMENTS,   entry(FILL_SET, "SISMEMBER set m{item} => :1", "m{item}")),
        overhead("large sorted set",    ELEMENTS,   entry(FILL_SORTED_SET, "ZSCORE zset m{item} => <bulk>", "m{item} {item}")),
        overhead("large list",          &[5_000_000], entry(FILL_LIST, "LLEN list => :{items}", "e{item}")),
        overhead("lists of 20",         &[300_000], entry(small_list, FIND_KEYS, "key:{key} 20*( e{#} )")),
        overhead("large integer set",   ELEMENTS,   entry(FILL_INTEGER_SET, "SISMEMBER integers 1{item} => :1", "")),
        overhead("sets of 20 integers", &[300_000], entry(small_integer_set, FIND_KEYS, "key:{key}")),
    ]
}

pub fn entry(add: &'static str, find: &'static str, payload: &'static str) -> Entry {
    Entry { add, find, payload, value_bytes: 0 }
}

fn empty_server(lab: &Lab) -> Result<Vec<Figure>> {
    let resident = settled_resident_bytes(&lab.start(&[])?)?;
    Ok(vec![Figure::new("RSS, MiB", Better::Lower, resident.iter().map(|bytes| bytes / MIB))])
}

/// Grows one set of servers through the counts.
pub fn overhead(name: &str, counts: &'static [u64], entry: Entry) -> Scenario {
    scenario(name, move |lab| {
        let space = |from, to| Space { keys: from..to, items: from..to, value_bytes: entry.value_bytes };
        let payload = text_bytes(entry.payload, &space(0, 1))? as f64;
        let servers = lab.start(&[])?;
        let empty = settled_resident_bytes(&servers)?;

        let mut figures = Vec::new();
        let mut held = 0;
        for count in counts.iter().map(|&count| lab.scaled(count)) {
            on_each(&servers, |server| {
                cover(server, entry.add, &space(held, count))?;
                cover(server, entry.find, &space(0, count))
            })?;
            held = count;
            let full = settled_resident_bytes(&servers)?;
            let bytes = full.iter().zip(&empty).map(|(full, empty)| (full - empty) / count as f64 - payload);
            figures.push(Figure::new(format!("bytes beyond {payload}, at {count}"), Better::Lower, bytes));
        }
        Ok(figures)
    })
}

pub fn resident_bytes(servers: &[Server]) -> Result<Vec<f64>> {
    on_each(servers, |server| Ok(server.process().resident_bytes()? as f64))
}

/// Waits, for ten seconds at most, until no server's RSS moves by more than a thousandth between looks.
fn settled_resident_bytes(servers: &[Server]) -> Result<Vec<f64>> {
    let mut last = resident_bytes(servers)?;
    for _ in 0..25 {
        thread::sleep(Duration::from_millis(400));
        let before = std::mem::replace(&mut last, resident_bytes(servers)?);
        if last.iter().zip(before).all(|(now, before)| (now - before).abs() <= before / 1000.0) {
            break;
        }
    }
    Ok(last)
}
