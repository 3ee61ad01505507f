//! Resident bytes for each of millions of strings, beyond the bytes that the user stored.

use anyhow::Result;

use super::strings::{SET, SET_EX};
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::cover;
use crate::report::{Better, Figure, MIB};
use crate::resident::settled_resident_bytes;
use crate::script::{Space, text_bytes};
use crate::server::on_each;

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

const FIND_KEYS: &str = "EXISTS 10*( key:{key#} ) => :10";

#[rustfmt::skip]
pub fn scenarios() -> Vec<Scenario> {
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
        overhead("integer values",        FEW,  Entry { payload: "key:{key} 1{key}", ..string("SET key:{key} 1{key} => +OK", 0) }),
    ]
}

fn empty_server(lab: &Lab) -> Result<Vec<Figure>> {
    let resident = settled_resident_bytes(&lab.start(&[])?)?;
    Ok(vec![Figure::new("RSS, MiB", Better::Lower, resident.iter().map(|bytes| bytes / MIB))])
}

/// Grows one set of servers through the counts.
pub fn overhead(name: &str, counts: &'static [u64], entry: Entry) -> Scenario {
    scenario(name, move |lab| {
        let space =
            |from, to| Space { keys: from..to, items: from..to, value_bytes: entry.value_bytes, seed: 0 };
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
