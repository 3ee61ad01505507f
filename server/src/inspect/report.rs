//! One pass over a file, and what it finds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::Read;

use slabline_persistence::rdb::{self, Element, ErrorKind, Reader, Record, Value};
use slabline_storage::parse_int;

use super::expiries::Expiries;
use super::options::MAX_PREFIXES;
use super::prefixes::Prefixes;
use super::scale::{Scale, Weight};
use super::{Inspect, Tally};
use crate::system::unix_time_us;

const PREFIXES_KEPT: usize = 5 * MAX_PREFIXES;
const MAX_NAME_BYTES: usize = 1024;

/// Ordered from the largest down.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LargeKey {
    pub weight: Reverse<Weight>,
    pub name: Box<[u8]>,
    /// Whether `name` is only the start of the key.
    pub is_cut: bool,
    pub db: u64,
    pub deadline_ms: Option<i64>,
}

pub struct Report {
    pub file_name: Vec<u8>,
    pub file_bytes: u64,
    pub rdb_version: u16,
    pub total: Tally,
    /// The keys that `--bytes` and `--type` let through, of which `largest` may be only some.
    pub matching_keys: u64,
    pub largest: Vec<LargeKey>,
    pub types: Vec<(&'static str, Tally)>,
    pub prefixes: Vec<(Box<[u8]>, Tally)>,
    pub expiries: Expiries,
}

struct Survey<'a> {
    options: &'a Inspect,
    matching_keys: u64,
    /// The smallest is on top.
    largest: BinaryHeap<LargeKey>,
    types: BTreeMap<&'static str, Tally>,
    prefixes: Prefixes,
    expiries: Expiries,
}

impl Survey<'_> {
    fn add(&mut self, key: &[u8], db: u64, deadline_ms: Option<i64>, weight: Weight) {
        let Inspect { largest: limit, min_bytes, types, .. } = self.options;
        *self.types.entry(weight.type_name).or_default() += Tally::of_key(weight.bytes);
        self.prefixes.add(key, weight.bytes);
        self.expiries.add(deadline_ms, weight.bytes);
        if weight.bytes < *min_bytes || !(types.is_empty() || types.contains(&weight.type_name)) {
            return;
        }
        self.matching_keys += 1;
        if self.largest.len() < *limit || self.largest.peek().is_some_and(|least| least.weight.0 < weight) {
            let (name, is_cut) = (key[..key.len().min(MAX_NAME_BYTES)].into(), key.len() > MAX_NAME_BYTES);
            self.largest.push(LargeKey { weight: Reverse(weight), name, is_cut, db, deadline_ms });
            if self.largest.len() > *limit {
                self.largest.pop();
            }
        }
    }

    fn read<R: Read>(&mut self, reader: &mut Reader<R>) -> Result<(), rdb::Error> {
        let mut scale = Scale::new();
        loop {
            let rdb::Entry { db, key, attributes, value } = match reader.next_record() {
                Ok(Some(Record::Key(entry))) => entry,
                Ok(Some(Record::Aux { name: Element::Bytes(b"ctime"), value })) => {
                    let taken_secs = parse_int(&value.to_vec()).filter(|secs| (0..1 << 40).contains(secs));
                    if let Some(taken_secs) = taken_secs.filter(|_| self.types.is_empty()) {
                        self.expiries = Expiries::new(taken_secs);
                    }
                    continue;
                }
                Ok(Some(_)) => continue,
                Ok(None) => return Ok(()),
                Err(error) => {
                    // A function library is no key, and the reader is past it.
                    let is_foreign = matches!(*error.kind, ErrorKind::Unsupported(_)) && error.key.is_none();
                    if is_foreign && reader.offset() > error.offset {
                        continue;
                    }
                    return Err(error);
                }
            };
            let deadline_ms = attributes.deadline_ms.map(|ms| ms.min(i64::MAX as u64) as i64);
            match value {
                Value::String(text) => {
                    self.add(key, db, deadline_ms, scale.string(key, text, deadline_ms.into()))
                }
                Value::Stream => {
                    let weight = scale.stream(reader, deadline_ms.into())?;
                    self.add(reader.key(), db, deadline_ms, weight);
                }
                Value::Filter => {
                    let weight = scale.filter(reader, deadline_ms.into())?;
                    self.add(reader.key(), db, deadline_ms, weight);
                }
                Value::Collection { kind, declared_len } => {
                    let weight = scale.collection(reader, kind, declared_len, deadline_ms.into())?;
                    if weight.bytes > 0 {
                        self.add(reader.key(), db, deadline_ms, weight);
                    }
                }
            }
        }
    }
}

impl Report {
    pub fn read(source: impl Read, options: &Inspect) -> Result<Self, rdb::Error> {
        let mut reader = Reader::new(source);
        let mut survey = Survey {
            options,
            matching_keys: 0,
            largest: BinaryHeap::new(),
            types: BTreeMap::new(),
            prefixes: Prefixes::new(options.depth, PREFIXES_KEPT),
            expiries: Expiries::new(unix_time_us() / 1_000_000),
        };
        survey.read(&mut reader)?;
        let (mut total, mut types) = (Tally::default(), Vec::from_iter(survey.types));
        types.iter().for_each(|&(_, tally)| total += tally);
        types.sort_by_key(|(_, tally)| Reverse(tally.bytes));
        Ok(Self {
            file_name: options.path.file_name().unwrap_or_default().as_encoded_bytes().into(),
            file_bytes: reader.offset(),
            rdb_version: reader.version(),
            total,
            matching_keys: survey.matching_keys,
            largest: survey.largest.into_sorted_vec(),
            types,
            prefixes: survey.prefixes.take_largest(options.prefixes),
            expiries: survey.expiries,
        })
    }
}
