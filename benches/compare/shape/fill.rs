//! Sends a shape's keys to all the servers, and checks that they hold them.

use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;
use slabline_test_support::{Client, Reply, encode};

use super::layout::{FieldTtls, Layout, Sizes, Type, bytes_to_count};
use crate::random::log_uniform;
use crate::server::{Server, on_each};
use crate::sys;

const BATCH_BYTES: usize = 32 << 10;
const MAX_ELEMENTS_IN_COMMAND: usize = 100;
const KEYS_GROWN_TOGETHER: usize = 1000;
const TTL_SECONDS: Range<u32> = 3600..30 * 86_400;
const FIRST_TIME_MS: usize = 1_800_000_000_000;
const MS_BETWEEN_ELEMENTS: usize = 37;
const TIME_BYTES: usize = 6;

/// Returns the bytes of the payload.
pub fn fill(servers: &[Server], layout: &Layout, keys: usize) -> Result<usize> {
    let clients = on_each(servers, Server::client)?;
    let pipeline = Pipeline { servers, clients, request: Vec::new(), expected: Vec::new() };
    let mut filler = Filler { layout, pipeline, random: Rng::with_seed(layout.seed), payload: 0 };
    for database in 0..layout.databases {
        filler.pipeline.send(&["SELECT", &database.to_string()], None)?;
        let numbers = (database..keys).step_by(layout.databases);
        let names = Vec::from_iter(numbers.map(|number| format!("key:{number}")));
        for group in names.chunks(if layout.is_grown { KEYS_GROWN_TOGETHER } else { 1 }) {
            filler.create(group)?;
        }
        names.iter().try_for_each(|key| filler.look_up(key))?;
        filler.pipeline.send(&["DBSIZE"], Some(names.len()))?;
    }
    filler.pipeline.flush()?;
    Ok(filler.payload)
}

struct Filler<'a> {
    layout: &'a Layout,
    pipeline: Pipeline<'a>,
    random: Rng,
    payload: usize,
}

impl Filler<'_> {
    fn create(&mut self, keys: &[String]) -> Result<()> {
        let &Layout { kind, elements, is_grown, .. } = self.layout;
        let step = if is_grown || kind == Type::Stream { 1 } else { MAX_ELEMENTS_IN_COMMAND };
        for first in (0..elements).step_by(step) {
            keys.iter().try_for_each(|key| self.add(key, first..elements.min(first + step)))?;
        }
        for key in keys {
            self.payload += key.len();
            if self.layout.has_key_ttls {
                let seconds = self.random.u32(TTL_SECONDS).to_string();
                self.pipeline.send(&["EXPIRE", key, &seconds], Some(1))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &str, indexes: Range<usize>) -> Result<()> {
        let command = ["SET", "HSET", "SADD", "ZADD", "RPUSH", "XADD"][self.layout.kind as usize];
        let mut words: Vec<Vec<u8>> = vec![command.into(), key.into()];
        for index in indexes.clone() {
            let time = FIRST_TIME_MS + index * MS_BETWEEN_ELEMENTS;
            match self.layout.kind {
                Type::Hash => {
                    let field = field(index);
                    self.payload += field.len();
                    words.push(field.into());
                }
                Type::SortedSet if self.layout.has_fractional_scores => {
                    self.payload += size_of::<f64>();
                    words.push(self.random.f64().to_string().into());
                }
                Type::SortedSet => {
                    self.payload += TIME_BYTES;
                    words.push(time.to_string().into());
                }
                // An id and a field that repeats can be stored in next to nothing, so they are no payload.
                Type::Stream => words.extend([format!("{time}-0").into(), "data".into()]),
                Type::String | Type::Set | Type::List => {}
            }
            words.push(self.element(index));
        }
        self.pipeline.send(&words, None)?;

        let expiring = match self.layout.field_ttls {
            FieldTtls::None => 0,
            FieldTtls::First => 1,
            FieldTtls::All => self.layout.elements,
        };
        for index in indexes.start..indexes.end.min(expiring) {
            let seconds = self.random.u32(TTL_SECONDS).to_string();
            self.pipeline.send(&["HEXPIRE", key, &seconds, "FIELDS", "1", &field(index)], None)?;
        }
        Ok(())
    }

    /// Random bytes, which nothing can compress.
    fn element(&mut self, index: usize) -> Vec<u8> {
        let &Layout { kind, elements, sizes, .. } = self.layout;
        let size = match sizes {
            Sizes::Uniform(size) => size,
            Sizes::Mixed { shortest, longest } => log_uniform(&mut self.random, shortest..=longest),
            Sizes::OneLong { long, .. } if index + 1 == elements => long,
            Sizes::OneLong { usual, .. } => usual,
            Sizes::Integers => {
                self.payload += Sizes::INTEGER_BYTES;
                // The remainder is the index, so no two are equal.
                let number = self.random.usize(..(1 << 31) / elements) * elements + index;
                return number.to_string().into();
            }
        };
        self.payload += size;
        let mut bytes = vec![0; size];
        self.random.fill(&mut bytes);
        if kind.has_distinct_elements() {
            let width = bytes_to_count(elements);
            bytes[size - width..].copy_from_slice(&index.to_le_bytes()[..width]);
        }
        bytes
    }

    /// Checks the key's length. Then looks for an absent member once for each element, because a hash table
    /// that is growing moves only when it is used, and holds its old buckets until it is done.
    fn look_up(&mut self, key: &str) -> Result<()> {
        let (length, search) = match self.layout.kind {
            Type::String => ("EXISTS", None),
            Type::Hash => ("HLEN", Some("HMGET")),
            Type::Set => ("SCARD", Some("SMISMEMBER")),
            Type::SortedSet => ("ZCARD", Some("ZMSCORE")),
            Type::List => ("LLEN", None),
            Type::Stream => ("XLEN", None),
        };
        let elements = self.layout.elements;
        self.pipeline.send(&[length, key], Some(elements))?;
        let Some(search) = search else { return Ok(()) };
        let mut words = vec![search, key];
        words.resize(2 + elements.min(MAX_ELEMENTS_IN_COMMAND), "");
        (0..elements.div_ceil(MAX_ELEMENTS_IN_COMMAND)).try_for_each(|_| self.pipeline.send(&words, None))
    }
}

fn field(index: usize) -> String {
    format!("f{index}")
}

/// Sends the same commands to every server, in batches whose replies fit in a socket's buffer.
struct Pipeline<'a> {
    servers: &'a [Server],
    clients: Vec<Client>,
    request: Vec<u8>,
    /// For each command, the integer that it must get. With none, any reply but an error will do.
    expected: Vec<Option<usize>>,
}

impl Pipeline<'_> {
    fn send(&mut self, words: &[impl AsRef<[u8]>], expected: Option<usize>) -> Result<()> {
        encode(&mut self.request, words);
        self.expected.push(expected);
        if self.request.len() < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        sys::check_interrupt()?;
        self.clients.iter_mut().try_for_each(|client| client.try_write(&self.request))?;
        for (client, server) in self.clients.iter_mut().zip(self.servers) {
            for &expected in &self.expected {
                let (name, reply) = (&server.program.name, client.try_read()?);
                ensure!(!reply.is_error(), "{name}: got {reply:?}");
                if let Some(number) = expected {
                    ensure!(reply == Reply::Int(number as i64), "{name}: expected {number}, got {reply:?}");
                }
            }
        }
        self.request.clear();
        self.expected.clear();
        Ok(())
    }
}
