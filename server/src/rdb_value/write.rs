//! From the store to RDB.

use std::io;

use slabline_persistence::rdb::{self, Attributes, Shape, Writer};
use slabline_storage::{Direction, Element, Item, Str, Value};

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
    let mut begin = |shape, len: usize| writer.begin(key, attributes, shape, len as u64);
    let plain = |element| rdb::Item::Element(encoded(element));
    let field = |name, value, deadline_ms: Option<i64>| rdb::Item::Field {
        name: encoded(name),
        value: encoded(value),
        deadline_ms: deadline_ms.map(|ms| ms as u64),
    };
    match item.value() {
        Value::String(Str::Int(value)) => writer.string(key, attributes, rdb::Element::Int(value)),
        Value::String(Str::Short(bytes)) => writer.string(key, attributes, rdb::Element::Bytes(bytes)),
        Value::String(Str::Long(blob)) => writer.string(key, attributes, rdb::Element::Bytes(blob)),
        Value::Stream(stream) => super::stream::write_stream(writer, key, attributes, stream),
        Value::List(list) => {
            begin(Shape::List, list.len())?;
            writer.items(list.iter().map(plain))
        }
        Value::Set(set) => {
            begin(Shape::Set, set.len())?;
            writer.items(set.iter().map(plain))
        }
        Value::Hash(hash) => match hash.earliest_deadline_ms() {
            None => {
                begin(Shape::Hash, hash.len())?;
                writer.items(hash.iter().map(|(name, value)| field(name, value, None)))
            }
            Some(earliest_ms) => {
                begin(Shape::HashWithDeadlines { earliest_ms: earliest_ms as u64 }, hash.len())?;
                writer.items(hash.iter_with_deadlines().map(|(name, value, ms)| field(name, value, ms)))
            }
        },
        Value::SortedSet(set) => {
            begin(Shape::SortedSet, set.len())?;
            let direction = if set.len() > MAX_RISING_LEN { Direction::Backward } else { Direction::Forward };
            let entries = set.range(0..set.len(), direction);
            writer.items(entries.map(|(member, score)| rdb::Item::Scored { member: encoded(member), score }))
        }
    }
}
