//! Arguments that lists, sets and sorted sets read alike: ranks, counts and counted keys.

use std::ops::Range;

use slabline_storage::parse_int;

use crate::args::Args;
use crate::error::{Error, Outcome};

/// The ranks from `start` to `stop`, both included, that exist among `len` elements.
/// Negative ones count from the end. A range that selects nothing is `0..0`.
#[inline]
pub fn range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |rank: i64| if rank < 0 { rank + len } else { rank };
    let (first, last) = (from_start(start).max(0), from_start(stop).min(len - 1));
    if first <= last { first as usize..last as usize + 1 } else { 0..0 }
}

/// Reads a number of at least `least`. Anything else, number or not, gets the same `refusal`.
#[inline]
pub fn at_least(args: &mut Args<'_>, least: i64, refusal: &'static str) -> Outcome<usize> {
    match parse_int(args.bytes()?) {
        Some(number) if number >= least => Ok(number as usize),
        _ => Err(Error::fixed(refusal)),
    }
}

/// The `numkeys` of LMPOP, ZMPOP and SINTERCARD.
pub fn key_count(args: &mut Args<'_>) -> Outcome<usize> {
    at_least(args, 1, "ERR numkeys should be greater than 0")
}

/// The `[LIMIT n]` that ends SINTERCARD and ZINTERCARD. No limit, or 0, is `usize::MAX`.
pub fn cardinality_limit(mut args: Args<'_>) -> Outcome<usize> {
    let mut limit = 0;
    while args.take_keyword("limit") {
        limit = at_least(&mut args, 0, "ERR LIMIT can't be negative")?;
    }
    args.finish()?;
    Ok(all_if_zero(limit))
}

/// For the limits where 0 means none.
pub fn all_if_zero(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

/// The `[count]` that ends a pop.
#[inline]
pub fn pop_count(mut args: Args<'_>) -> Outcome<Option<usize>> {
    match args.len() {
        0 => Ok(None),
        1 => at_least(&mut args, 0, "ERR value is out of range, must be positive").map(Some),
        _ => Err(Error::SYNTAX),
    }
}

/// The arguments of LMPOP and ZMPOP: `numkeys key... <end> [COUNT n]`.
pub struct MultiPop<'a, End> {
    pub keys: Args<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(mut args: Args<'a>, read_end: impl FnOnce(&mut Args<'a>) -> Outcome<End>) -> Outcome<Self> {
        let key_count = key_count(&mut args)?;
        let keys = args.take_args(key_count)?;
        let end = read_end(&mut args)?;
        let mut count = 1;
        if args.take_keyword("count") {
            count = at_least(&mut args, 1, "ERR count should be greater than 0")?;
        }
        args.finish()?;
        Ok(Self { keys, end, count })
    }
}
