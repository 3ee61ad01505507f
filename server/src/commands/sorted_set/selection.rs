//! Ranges of positions, scores or names, and the ranks that they stand for in a sorted set.

use std::ops::Range;

use slabline_storage::{Direction, SortedSet};

use super::Scored;
use crate::args::int;
use crate::commands::ranks;
use crate::decimal::parse_double;
use crate::error::{Error, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Name,
}

/// A point between entries: just before all that have some score or name, or just after them.
#[derive(Clone, Copy)]
pub enum Cut<'a> {
    Start,
    End,
    Score { score: f64, is_after: bool },
    Name { name: &'a [u8], is_after: bool },
}

impl<'a> Cut<'a> {
    #[inline]
    fn parse_score(arg: &[u8], is_max: bool) -> Outcome<Self> {
        let (text, is_after) = arg.strip_prefix(b"(").map_or((arg, is_max), |text| (text, !is_max));
        match (parse_double(text).or_else(|| parse_loose_double(text)), is_after) {
            (Some(f64::NEG_INFINITY), false) => Ok(Self::Start),
            (Some(f64::INFINITY), true) => Ok(Self::End),
            (Some(score), _) => Ok(Self::Score { score, is_after }),
            (None, _) => Err(Error::fixed("ERR min or max is not a float")),
        }
    }

    #[inline]
    fn parse_name(arg: &'a [u8], is_max: bool) -> Outcome<Self> {
        match arg {
            [b'-'] | [b'-', 0, ..] => Ok(Self::Start),
            [b'+'] | [b'+', 0, ..] => Ok(Self::End),
            [b'[', name @ ..] => Ok(Self::Name { name, is_after: is_max }),
            [b'(', name @ ..] => Ok(Self::Name { name, is_after: !is_max }),
            _ => Err(Error::fixed("ERR min or max not valid string range item")),
        }
    }

    /// How many entries stand before the cut.
    #[inline]
    fn rank(self, set: SortedSet<'_>) -> usize {
        match self {
            Self::Start => 0,
            Self::End => set.len(),
            Self::Score { score, is_after } => set.count_by_score(|other| precedes(other, score, is_after)),
            Self::Name { name, is_after } => set.count_by_member(|other| precedes(other, name, is_after)),
        }
    }

    /// Whether the entry that `read` returns stands before the cut.
    #[inline]
    fn follows<'s>(self, read: impl FnOnce() -> Scored<'s>) -> bool {
        match self {
            Self::Start => false,
            Self::End => true,
            Self::Score { score, is_after } => precedes(read().1, score, is_after),
            Self::Name { name, is_after } => precedes(&*read().0.text(), name, is_after),
        }
    }
}

#[inline(always)]
fn precedes<T: PartialOrd>(value: T, bound: T, or_equals: bool) -> bool {
    if or_equals { value <= bound } else { value < bound }
}

/// A bound, unlike a score, may be empty, start with spaces, end at a zero byte, or be out of range.
#[cold]
fn parse_loose_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text.split(|&byte| byte == 0).next()?).ok()?;
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    parse_double(text.as_bytes()).or_else(|| text.parse().ok().filter(|bound: &f64| !bound.is_nan()))
}

/// `LIMIT offset count`. A negative offset selects nothing, and a negative count all the rest.
#[derive(Clone, Copy)]
pub struct Limit {
    pub offset: i64,
    pub count: i64,
}

impl Limit {
    pub const NONE: Self = Self { offset: 0, count: -1 };
}

#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// Counted in the direction of reading.
    Positions {
        start: i64,
        stop: i64,
    },
    Between {
        min: Cut<'a>,
        max: Cut<'a>,
    },
}

impl<'a> Selection<'a> {
    /// The ends are in the order of reading, so backward the greater comes first.
    #[inline]
    pub fn parse(by: By, [from, to]: [&'a [u8]; 2], direction: Direction) -> Outcome<Self> {
        let (min, max) = if direction == Direction::Forward { (from, to) } else { (to, from) };
        Ok(match by {
            By::Rank => Self::Positions { start: int(from)?, stop: int(to)? },
            By::Score => {
                Self::Between { min: Cut::parse_score(min, false)?, max: Cut::parse_score(max, true)? }
            }
            By::Name => Self::Between { min: Cut::parse_name(min, false)?, max: Cut::parse_name(max, true)? },
        })
    }

    /// The selected ranks, counted from the lowest score. Positions know no limit.
    #[inline]
    pub fn ranks(self, set: SortedSet<'_>, direction: Direction, limit: Limit) -> Range<usize> {
        let positions = match self {
            Self::Positions { start, stop } => ranks::range(start, stop, set.len()),
            Self::Between { min, max } => positions_between(set, min, max, direction, limit),
        };
        ranks_at(positions, direction, set.len())
    }
}

/// The ranks of positions that are counted in a direction.
#[inline]
pub fn ranks_at(positions: Range<usize>, direction: Direction, len: usize) -> Range<usize> {
    if direction == Direction::Forward { positions } else { len - positions.end..len - positions.start }
}

#[inline]
fn positions_between(
    set: SortedSet<'_>,
    min: Cut<'_>,
    max: Cut<'_>,
    direction: Direction,
    limit: Limit,
) -> Range<usize> {
    let (len, is_forward) = (set.len(), direction == Direction::Forward);
    let (near, far) = if is_forward { (min, max) } else { (max, min) };
    let position = |cut: Cut<'_>| if is_forward { cut.rank(set) } else { len - cut.rank(set) };
    let advance = |from: usize, by: i64| usize::try_from(by).map_or(len, |by| len.min(from + by));
    let start = advance(position(near), limit.offset);
    let end = advance(start, limit.count);
    // The last entry that the limit allows is on a page that the reply needs anyway, unlike the far bound.
    let last = || {
        let mut entries = set.range(ranks_at(end - 1..end, direction, len), direction);
        entries.next().expect("the position lies within the set")
    };
    if start == end || (end < len && far.follows(last) == is_forward) {
        return start..end;
    }
    start..position(far).clamp(start, end)
}
