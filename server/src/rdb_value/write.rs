//! From the store to RDB.

use std::io;
use std::ops::Range;

use slabline_persistence::rdb::{self, Attributes, Shape, Writer};
use slabline_storage::{Direction, Element, Item, Str, Value};

use super::stream::StreamEncoder;

/// Redis keeps a longer sorted set in a skip list, which it builds fastest from the highest score down.
const MAX_RISING_LEN: usize = 128;

#[inline(always)]
pub(super) fn encoded(element: Element<'_>) -> rdb::Element<'_> {
    match element {
        Element::Int(value) => rdb::Element::Int(value),
        Element::Bytes(bytes) => rdb::Element::Bytes(bytes),
    }
}

/// Writes one key with its deadline and value.
#[inline]
pub fn write_item<W: io::Write>(writer: &mut Writer<W>, item: Item<'_>) -> io::Result<()> {
    let key = item.key();
    let attributes =
        Attributes { deadline_ms: item.deadline_ms().map(|ms| ms as u64), ..Attributes::default() };
    if let tag @ 1.. = item.tag().to_stored() {
        writer.aux(super::TAG_FIELD, rdb::Element::Int(tag))?;
    }
    match item.value() {
        Value::String(Str::Int(value)) => writer.string(key, attributes, rdb::Element::Int(value)),
        Value::String(Str::Short(bytes)) => writer.string(key, attributes, rdb::Element::Bytes(bytes)),
        Value::String(Str::Long(blob)) => writer.string(key, attributes, rdb::Element::Bytes(blob)),
        value => {
            let part_count = begin_value(writer, key, attributes, value)?;
            write_parts(writer, value, 0..part_count)
        }
    }
}

/// Opens a value, and returns how many parts [`write_parts`] must be given. A string is not compressed,
/// and a stream is written whole.
pub fn begin_value<W: io::Write>(
    writer: &mut Writer<W>,
    key: &[u8],
    attributes: Attributes,
    value: Value<'_>,
) -> io::Result<usize> {
    let (shape, len, part_count) = match value {
        Value::String(string) => (Shape::String, string.text().len(), string.text().len()),
        Value::Stream(stream) => {
            let mut encoder = StreamEncoder::default();
            while encoder.step(writer, (key, attributes), stream, usize::MAX)? {}
            return Ok(0);
        }
        Value::Filter(filter) => {
            writer.begin_filter(key, attributes)?;
            return writer.filter_piece(&filter.header()).map(|()| filter.block_count());
        }
        Value::List(list) => (Shape::List, list.len(), list.len()),
        Value::Set(set) => (Shape::Set, set.len(), set.part_count()),
        Value::SortedSet(set) => (Shape::SortedSet, set.len(), set.len()),
        Value::Hash(hash) => {
            let timed = |earliest_ms| Shape::HashWithDeadlines { earliest_ms: earliest_ms as u64 };
            (hash.earliest_deadline_ms().map_or(Shape::Hash, timed), hash.len(), hash.part_count())
        }
    };
    writer.begin(key, attributes, shape, len as u64).map(|()| part_count)
}

/// Writes the next parts of the open value.
pub fn write_parts<W: io::Write>(
    writer: &mut Writer<W>,
    value: Value<'_>,
    parts: Range<usize>,
) -> io::Result<()> {
    let plain = |element| rdb::Item::Element(encoded(element));
    let field = |name, value, deadline_ms: Option<i64>| rdb::Item::Field {
        name: encoded(name),
        value: encoded(value),
        deadline_ms: deadline_ms.map(|ms| ms as u64),
    };
    match value {
        Value::String(string) => writer.string_piece(&string.text()[parts]),
        Value::Stream(_) => Ok(()),
        Value::Filter(filter) => {
            let mut blocks = parts;
            while let Some(chunk) = filter.next_chunk(&mut blocks) {
                writer.filter_piece(&chunk)?;
            }
            if blocks.end == filter.block_count() { writer.end_filter() } else { Ok(()) }
        }
        Value::List(list) => writer.items(list.range(parts, Direction::Forward).map(plain)),
        Value::Set(set) => writer.items(set.parts(parts).map(plain)),
        Value::Hash(hash) if hash.earliest_deadline_ms().is_none() => {
            writer.items(hash.parts(parts).map(|(name, value)| field(name, value, None)))
        }
        Value::Hash(hash) => {
            writer.items(hash.parts_with_deadlines(parts).map(|(name, value, ms)| field(name, value, ms)))
        }
        Value::SortedSet(set) => {
            let entries = match set.len() {
                ..=MAX_RISING_LEN => set.range(parts, Direction::Forward),
                len => set.range(len - parts.end..len - parts.start, Direction::Backward),
            };
            writer.items(entries.map(|(member, score)| rdb::Item::Scored { member: encoded(member), score }))
        }
    }
}
