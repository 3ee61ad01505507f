//! Strings as numbers.

use super::prelude::*;

const COUNTER: &[KeySpec] = &[key(1, RW | ACCESS | UPDATE)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("incr", 2, WRITE | GROWS | FAST, |cx, mut args| add(cx, args.key()?, 1)).keys(COUNTER)
        .doc("1.0.0", "key", "Adds one to an integer."),
    row("incrby", 3, WRITE | GROWS | FAST, |cx, mut args| add(cx, args.key()?, args.int()?)).keys(COUNTER)
        .doc("1.0.0", "key increment", "Adds to an integer."),
]};

/// A missing key counts as zero, and an existing deadline survives.
fn add(cx: &mut Context<'_>, key: Key<'_>, step: i64) -> Outcome {
    let mut entry = cx.store.entry(key);
    let old = entry.string()?.map_or(Some(0), |string| string.to_int()).ok_or(Error::NOT_AN_INTEGER)?;
    let sum = old.checked_add(step).ok_or(Error::OVERFLOW)?;
    entry.set_int(sum, Expiry::Keep);
    cx.reply.int(sum);
    Ok(())
}
