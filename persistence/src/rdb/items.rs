//! Turns every encoding of a collection into a sequence of [`Item`]s.

use std::io::Read;

use super::cursor::{Cursor, Input, Text};
use super::packed::{Container, Packed};
use super::{Element, Error, ErrorKind, Item, Kind, codes};
use crate::window::Stop;

const MALFORMED: &str = "a packed collection is malformed";
const BAD_SCORE: &str = "a score is not a number";

/// What makes up an item that is stored as RDB strings.
#[derive(Debug, Clone, Copy)]
enum Row {
    Element,
    Field,
    /// The deadline comes first: zero for none, or else one more than its distance from the base.
    RelativeDeadlineField {
        base_ms: u64,
    },
    /// Valkey's: the deadline comes last.
    TrailingDeadlineField,
    BinaryScore,
    TextScore,
}

/// What makes up an item inside a container.
#[derive(Debug, Clone, Copy)]
enum PackedRow {
    Element,
    Field,
    DeadlineField,
    Scored,
}

/// What the length before a collection counts.
#[derive(Debug, Clone, Copy)]
enum Unit {
    Row(Row),
    Container(Container, PackedRow),
    /// A tag, then either one large element or a listpack.
    ListNode,
}

/// The reader's place inside a collection.
#[derive(Debug, Clone, Copy)]
pub struct Items {
    pub kind: Kind,
    unit: Unit,
    units_left: u64,
    open: Option<(Text, Packed, PackedRow)>,
}

impl Items {
    /// Parses what precedes the items of a value of this type; `None` if it is no collection of ours.
    pub fn begin(cursor: &mut Cursor<'_>, value_type: u8, is_valkey: bool) -> Result<Option<Self>, Stop> {
        use Container::{Intset, Listpack, Ziplist, Zipmap};
        let packed = Unit::Container;
        let (kind, unit) = match value_type {
            codes::LIST => (Kind::List, Unit::Row(Row::Element)),
            codes::LIST_ZIPLIST | codes::LIST_OF_ZIPLISTS => {
                (Kind::List, packed(Ziplist, PackedRow::Element))
            }
            codes::LIST_OF_NODES => (Kind::List, Unit::ListNode),
            codes::SET => (Kind::Set, Unit::Row(Row::Element)),
            codes::SET_INTSET => (Kind::Set, packed(Intset, PackedRow::Element)),
            codes::SET_LISTPACK => (Kind::Set, packed(Listpack, PackedRow::Element)),
            codes::ZSET => (Kind::SortedSet, Unit::Row(Row::BinaryScore)),
            codes::ZSET_TEXT_SCORES => (Kind::SortedSet, Unit::Row(Row::TextScore)),
            codes::ZSET_ZIPLIST => (Kind::SortedSet, packed(Ziplist, PackedRow::Scored)),
            codes::ZSET_LISTPACK => (Kind::SortedSet, packed(Listpack, PackedRow::Scored)),
            codes::HASH => (Kind::Hash, Unit::Row(Row::Field)),
            codes::HASH_ZIPMAP => (Kind::Hash, packed(Zipmap, PackedRow::Field)),
            codes::HASH_ZIPLIST => (Kind::Hash, packed(Ziplist, PackedRow::Field)),
            codes::HASH_LISTPACK => (Kind::Hash, packed(Listpack, PackedRow::Field)),
            codes::HASH_DEADLINES_BY_DIALECT if is_valkey => {
                (Kind::Hash, Unit::Row(Row::TrailingDeadlineField))
            }
            _ if is_valkey => return Ok(None),
            // The draft's deadlines are absolute, which is what a base of 1 gives.
            codes::HASH_DEADLINES_BY_DIALECT => {
                (Kind::Hash, Unit::Row(Row::RelativeDeadlineField { base_ms: 1 }))
            }
            codes::HASH_DEADLINES => {
                let base_ms = u64::from_le_bytes(cursor.array()?);
                (Kind::Hash, Unit::Row(Row::RelativeDeadlineField { base_ms }))
            }
            codes::HASH_LISTPACK_DEADLINES_DRAFT => (Kind::Hash, packed(Listpack, PackedRow::DeadlineField)),
            codes::HASH_LISTPACK_DEADLINES => {
                cursor.deadline_ms()?;
                (Kind::Hash, packed(Listpack, PackedRow::DeadlineField))
            }
            _ => return Ok(None),
        };
        let is_one_container = matches!(unit, Unit::Container(..)) && value_type != codes::LIST_OF_ZIPLISTS;
        let units_left = if is_one_container { 1 } else { cursor.length()? };
        Ok(Some(Self { kind, unit, units_left, open: None }))
    }

    /// The number of items still to come, where the encoding states it up front.
    pub fn declared_len(&self) -> Option<u64> {
        matches!(self.unit, Unit::Row(_)).then_some(self.units_left)
    }

    #[inline(always)]
    pub fn next<'a, R: Read>(&mut self, input: &'a mut Input<R>) -> Result<Option<Item<'a>>, Error> {
        loop {
            match &mut self.open {
                Some((text, packed, row)) if !packed.is_exhausted() => {
                    let item = packed_item(packed, input.container(*text), *row);
                    return item.map(Some).map_err(|reason| input.error(ErrorKind::Corrupt(reason)));
                }
                Some((_, packed, _)) if !packed.count_matches() => {
                    return Err(input.error(ErrorKind::Corrupt(MALFORMED)));
                }
                _ => self.open = None,
            }
            if self.units_left == 0 {
                return Ok(None);
            }
            let (text, container, row) = match self.unit {
                Unit::Row(row) => {
                    let item = plain_item(input, row)?;
                    self.units_left -= 1;
                    return Ok(Some(item));
                }
                Unit::Container(container, row) => (input.parse(|cursor| cursor.string())?, container, row),
                Unit::ListNode => match input.parse(|cursor| Ok((cursor.length()?, cursor.string()?)))? {
                    (1, text) => {
                        self.units_left -= 1;
                        return Ok(Some(Item::Element(input.element(text))));
                    }
                    (2, text) => (text, Container::Listpack, PackedRow::Element),
                    _ => return Err(input.error(ErrorKind::Corrupt("a list node has an unknown tag"))),
                },
            };
            let packed = Packed::open(container, input.container(text));
            self.open = Some((text, packed.ok_or_else(|| input.error(ErrorKind::Corrupt(MALFORMED)))?, row));
            self.units_left -= 1;
        }
    }
}

#[inline(always)]
fn plain_item<R: Read>(input: &mut Input<R>, row: Row) -> Result<Item<'_>, Error> {
    let (name, value, deadline_ms) = match row {
        Row::Element => {
            let text = input.parse(
                #[inline(always)]
                |cursor| cursor.string(),
            )?;
            return Ok(Item::Element(input.element(text)));
        }
        Row::BinaryScore | Row::TextScore => {
            let (member, score) = input.parse(
                #[inline(always)]
                |cursor| Ok((cursor.string()?, score(cursor, row)?)),
            )?;
            return Ok(Item::Scored { member: input.element(member), score });
        }
        Row::Field => input.parse(
            #[inline(always)]
            |cursor| Ok((cursor.string()?, cursor.string()?, None)),
        )?,
        Row::TrailingDeadlineField => {
            input.parse(|cursor| Ok((cursor.string()?, cursor.string()?, cursor.deadline_ms()?)))?
        }
        Row::RelativeDeadlineField { base_ms } => input.parse(|cursor| {
            let deadline_ms = cursor.length()?.checked_sub(1).map(|after| base_ms.saturating_add(after));
            if deadline_ms > Some(i64::MAX as u64) {
                return Err(Stop::Bad("a field's deadline is out of range"));
            }
            Ok((cursor.string()?, cursor.string()?, deadline_ms))
        })?,
    };
    Ok(Item::Field { name: input.element(name), value: input.element(value), deadline_ms })
}

#[inline(always)]
fn score(cursor: &mut Cursor<'_>, row: Row) -> Result<f64, Stop> {
    let score = match row {
        Row::TextScore => match cursor.byte()? {
            253 => None,
            254 => Some(f64::INFINITY),
            255 => Some(f64::NEG_INFINITY),
            len => parse_score(cursor.take(len.into())?),
        },
        _ => Some(f64::from_le_bytes(cursor.array()?)).filter(|score| !score.is_nan()),
    };
    score.ok_or(Stop::Bad(BAD_SCORE))
}

fn parse_score(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|score: &f64| !score.is_nan())
}

#[inline(always)]
fn packed_item<'a>(packed: &mut Packed, bytes: &'a [u8], row: PackedRow) -> Result<Item<'a>, &'static str> {
    let first = packed.next(bytes).ok_or(MALFORMED)?;
    if matches!(row, PackedRow::Element) {
        return Ok(Item::Element(first));
    }
    let second = packed.next(bytes).ok_or(MALFORMED)?;
    let deadline_ms = match (row, second) {
        (PackedRow::Scored, Element::Int(score)) => {
            return Ok(Item::Scored { member: first, score: score as f64 });
        }
        (PackedRow::Scored, Element::Bytes(text)) => {
            return Ok(Item::Scored { member: first, score: parse_score(text).ok_or(BAD_SCORE)? });
        }
        (PackedRow::DeadlineField, _) => match packed.next(bytes) {
            Some(Element::Int(0)) => None,
            Some(Element::Int(time @ 1..)) => Some(time as u64),
            _ => return Err(MALFORMED),
        },
        _ => None,
    };
    Ok(Item::Field { name: first, value: second, deadline_ms })
}
