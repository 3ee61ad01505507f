//! Strings as arrays of bits.

mod bitfield;

use std::ops::Range;

use slabline_storage::{Blob, Entry, Str, Text, parse_int};

use super::prelude::*;
use super::substring::byte_range;
use crate::args::{Keyword, int};
use crate::bits::{self, Operation};

const SHOWN: &[KeySpec] = &[key(1, RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "bitmap", categories: category::BITMAP, rows: &[
    row("setbit", 4, WRITE | GROWS | EDITS_STRING, setbit).keys(&[key(1, RW | ACCESS | UPDATE)])
        .doc("2.2.0", "key offset value", "Sets or clears a bit, and returns what it was. The string grows to reach it."),
    row("getbit", 3, READ | FAST, getbit).keys(SHOWN)
        .doc("2.2.0", "key offset", "Returns a bit. Those past the end are 0."),
    row("bitcount", -2, READ, bitcount).keys(SHOWN)
        .doc("2.6.0", "key [start end [BYTE|BIT]]", "Counts the bits that are set."),
    row("bitpos", -3, READ, bitpos).keys(SHOWN)
        .doc("2.8.7", "key bit [start [end [BYTE|BIT]]]", "Returns the offset of the first 1 or the first 0."),
    row("bitop", -4, WRITE | GROWS, bitop).keys(&[key(2, OW | UPDATE), keys(3, -1, 1, RO | ACCESS)])
        .doc("2.6.0", "<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey key [key ...]",
            "Combines strings bit by bit, stores the result, and returns its length."),
    row("bitfield", -2, WRITE | GROWS | EDITS_STRING, bitfield::run).keys(&[key(1, RW | ACCESS | UPDATE | VARIABLE)])
        .doc("3.2.0", "key [<GET encoding offset|SET encoding offset value|INCRBY encoding offset increment|OVERFLOW <WRAP|SAT|FAIL>> ...]",
            "Reads, sets and adds to integers of any width at any bit offset."),
    row("bitfield_ro", -2, READ | FAST, bitfield::run).keys(SHOWN)
        .doc("6.0.0", "key [GET encoding offset [GET encoding offset ...]]", "Like BITFIELD, but only reads."),
]};

/// A missing key is an empty string.
#[inline(always)]
fn bytes_of(item: Option<Item<'_>>) -> Outcome<Text<'_>> {
    Ok(item.map_or(Ok(Str::Short(b"")), Item::string)?.text())
}

/// Reads an offset, in units of `unit_bits`, that lies within the longest string allowed.
#[inline(always)]
fn parse_offset(cx: &Context<'_>, arg: &[u8], unit_bits: usize) -> Outcome<usize> {
    parse_int(arg)
        .and_then(|units| usize::try_from(units.checked_mul(unit_bits as i64)?).ok())
        .filter(|offset| offset / 8 < cx.max_string_bytes())
        .ok_or(Error::fixed("ERR bit offset is not an integer or out of range"))
}

/// Inverts some of `width` bits, and lengthens the string from `len` bytes to hold them all.
/// If neither changes it, this does not count as a write.
#[inline(always)]
fn flip_bits(entry: &mut Entry<'_>, len: usize, offset: usize, width: usize, flips: u64) -> Outcome {
    let (span, after) = bits::span(offset, width);
    if flips != 0 || span.end > len {
        entry.edit_string(span, |bytes| bits::flip(bytes, after, flips))?;
    }
    Ok(())
}

fn setbit(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, offset) = (args.key()?, parse_offset(cx, args.bytes()?, 1)?);
    let Ok(new @ (0 | 1)) = args.int() else {
        return Err(Error::fixed("ERR bit is not an integer or out of range"));
    };
    let mut entry = cx.store.entry(key);
    let bytes = bytes_of(entry.item())?;
    let (old, len) = (bits::read(&bytes, offset, 1), bytes.len());
    flip_bits(&mut entry, len, offset, 1, old ^ new as u64)?;
    cx.reply.flag(old == 1);
    Ok(())
}

fn getbit(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, offset) = (args.key()?, parse_offset(cx, args.bytes()?, 1)?);
    cx.reply.flag(bits::read(&bytes_of(cx.store.get(key))?, offset, 1) == 1);
    Ok(())
}

/// Returns the number of bits in the unit.
fn parse_unit(unit: &[u8]) -> Outcome<usize> {
    match &*Keyword::new(unit) {
        b"byte" => Ok(8),
        b"bit" => Ok(1),
        _ => Err(Error::SYNTAX),
    }
}

/// The bits of the units from `first` to `last`, which are clamped as in GETRANGE.
fn bit_range(first: i64, last: i64, unit_bits: usize, bytes: &[u8]) -> Range<usize> {
    let units = byte_range(first, last, bytes.len() * 8 / unit_bits);
    units.start * unit_bits..units.end * unit_bits
}

fn bitcount(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let (first, last, unit_bits) = match args.rest() {
        [] => (0, -1, 8),
        [first, last] => (int(first)?, int(last)?, 8),
        [first, last, unit] => (int(first)?, int(last)?, parse_unit(unit)?),
        _ => return Err(Error::SYNTAX),
    };
    let bytes = bytes_of(cx.store.get(key))?;
    cx.reply.count(bits::count(&bytes, bit_range(first, last, unit_bits, &bytes)));
    Ok(())
}

fn bitpos(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, wanted @ (0 | 1)) = (args.key()?, args.int()?) else {
        return Err(Error::fixed("ERR The bit argument must be 1 or 0."));
    };
    let (first, unit_bits, last) = match args.rest() {
        [] => (0, 8, None),
        [first] => (int(first)?, 8, None),
        [first, last] => (int(first)?, 8, Some(int(last)?)),
        [first, last, unit] => (int(first)?, parse_unit(unit)?, Some(int(last)?)),
        _ => return Err(Error::SYNTAX),
    };
    let Some(item) = cx.store.get(key) else {
        cx.reply.int(if wanted == 0 { 0 } else { -1 });
        return Ok(());
    };
    let bytes = item.string()?.text();
    // Here two offsets before the start mean the first unit, whichever of them is the greater.
    let first = if first < 0 { (first + (bytes.len() * 8 / unit_bits) as i64).max(0) } else { first };
    let range = bit_range(first, last.unwrap_or(-1), unit_bits, &bytes);
    // Without an end, the string is taken to go on with zeros.
    let past_end = (wanted == 0 && last.is_none() && !range.is_empty()).then_some(range.end);
    cx.reply.int(bits::find(&bytes, range, wanted == 1).or(past_end).map_or(-1, |at| at as i64));
    Ok(())
}

fn parse_operation(name: &[u8], sources: usize) -> Outcome<Operation> {
    Ok(match (&*Keyword::new(name), sources) {
        (b"and", _) => Operation::And,
        (b"or", _) => Operation::Or,
        (b"xor", _) => Operation::Xor,
        (b"one", _) => Operation::One,
        (b"not", 1) => Operation::Not,
        (b"not", _) => return Err(Error::fixed("ERR BITOP NOT must be called with a single source key.")),
        (b"diff" | b"diff1" | b"andor", 1) => {
            let name = name.to_ascii_uppercase();
            return Err(Error::quoting(
                "ERR BITOP ",
                &name,
                " must be called with at least two source keys.",
            ));
        }
        (b"diff", _) => Operation::Diff,
        (b"diff1", _) => Operation::Diff1,
        (b"andor", _) => Operation::AndOr,
        _ => return Err(Error::SYNTAX),
    })
}

fn bitop(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (name, destination) = (args.bytes()?, args.key()?);
    let operation = parse_operation(name, args.len())?;
    let is_new = matches!(operation, Operation::Diff | Operation::Diff1 | Operation::AndOr | Operation::One);
    let sources = cx.store.get_all(args.keys()).into_iter().map(bytes_of).collect::<Outcome<Vec<_>>>()?;
    let result = bits::combine(operation, &sources[0], sources[1..].iter().map(|other| &**other).collect());
    cx.reply.count(result.len());
    if result.is_empty() {
        if cx.store.entry(destination).remove() {
            cx.log(&[b"DEL", destination.bytes]);
        }
    } else {
        let result = Blob::from(result);
        cx.store.entry(destination).set_blob(result.clone(), Expiry::Never);
        // Redis 7.4 could not replay these operations.
        if is_new {
            cx.log(&[b"SET", destination.bytes, &result]);
        }
    }
    Ok(())
}
