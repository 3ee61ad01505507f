//! Strings as numbers.

use slabline_storage::Str;

use super::deadline::Fate;
use super::prelude::*;
use crate::decimal::LongDouble;

pub const COUNTER: &[KeySpec] = &[key(1, RW | ACCESS | UPDATE)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("incr", 2, WRITE | GROWS | FAST, |cx, mut args| add(cx, args.key()?, 1)).keys(COUNTER)
        .doc("1.0.0", "key", "Adds one to an integer."),
    row("decr", 2, WRITE | GROWS | FAST, |cx, mut args| add(cx, args.key()?, -1)).keys(COUNTER)
        .doc("1.0.0", "key", "Subtracts one from an integer."),
    row("incrby", 3, WRITE | GROWS | FAST, |cx, mut args| add(cx, args.key()?, args.int()?)).keys(COUNTER)
        .doc("1.0.0", "key increment", "Adds to an integer."),
    row("decrby", 3, WRITE | GROWS | FAST, decrby).keys(COUNTER)
        .doc("1.0.0", "key decrement", "Subtracts from an integer."),
    row("incrbyfloat", 3, WRITE | GROWS | FAST, incrbyfloat).keys(COUNTER)
        .doc("2.6.0", "key increment", "Adds to a floating-point number."),
]};

/// A missing key counts as zero.
#[inline(always)]
pub fn stored_int(string: Option<Str<'_>>) -> Outcome<i64> {
    string.map_or(Some(0), Str::to_int).ok_or(Error::NOT_AN_INTEGER)
}

/// A missing key counts as zero.
pub fn stored_float(string: Option<Str<'_>>) -> Outcome<LongDouble> {
    match string.unwrap_or(Str::Int(0)) {
        Str::Int(value) => Ok(LongDouble::from_i64(value)),
        string => LongDouble::parse(&string.text()).ok_or(Error::NOT_A_FLOAT),
    }
}

fn add(cx: &mut Context<'_>, key: Key<'_>, step: i64) -> Outcome {
    let mut entry = cx.store.entry(key);
    let sum = stored_int(entry.string()?)?.checked_add(step).ok_or(Error::OVERFLOW)?;
    entry.set_int(sum, Expiry::Keep);
    cx.reply.int(sum);
    Ok(())
}

fn decrby(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    add(cx, args.key()?, args.int()?.checked_neg().ok_or(Error::fixed("ERR decrement would overflow"))?)
}

fn incrbyfloat(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let mut entry = cx.store.entry(key);
    let sum = stored_float(entry.string()?)? + LongDouble::parse(args.bytes()?).ok_or(Error::NOT_A_FLOAT)?;
    if !sum.is_finite() {
        return Err(Error::fixed("ERR increment would produce NaN or Infinity"));
    }
    let text = sum.to_text();
    entry.set_string(&text, Expiry::Keep);
    // Another server's floats may be wider or narrower.
    Fate::Lives(Expiry::Keep).log_stored(cx, key, &text);
    cx.reply.bulk(text);
    Ok(())
}
