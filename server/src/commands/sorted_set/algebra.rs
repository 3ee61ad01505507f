//! Union, intersection and difference of sets and sorted sets. Results are in order of score, then name.
//!
//! Sums of doubles depend on their order, so scores are combined as in Redis: smallest operand first.

use std::cmp::Ordering;

use ahash::{AHashMap, AHashSet};
use slabline_storage::{Element, Item, Set, SortedSet, Value, WrongType};

use super::{BATCH_LEN, Scored};

#[derive(Clone, Copy)]
enum Members<'a> {
    /// Each has a score of 1.
    Plain(Set<'a>),
    Sorted(SortedSet<'a>),
}

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    members: Members<'a>,
    pub weight: f64,
}

impl<'a> Operand<'a> {
    pub fn new(item: Option<Item<'a>>) -> Result<Self, WrongType> {
        let members = match item.map(Item::value) {
            None => Members::Sorted(SortedSet::default()),
            Some(Value::SortedSet(set)) => Members::Sorted(set),
            Some(Value::Set(set)) => Members::Plain(set),
            Some(_) => return Err(WrongType),
        };
        Ok(Self { members, weight: 1.0 })
    }

    fn len(&self) -> usize {
        match self.members {
            Members::Plain(set) => set.len(),
            Members::Sorted(set) => set.len(),
        }
    }

    #[inline]
    fn score(&self, member: Element<'_>) -> Option<f64> {
        match self.members {
            Members::Plain(set) => set.contains(member).then_some(1.0),
            Members::Sorted(set) => set.score(member),
        }
    }

    fn prefetch(&self, members: &[Element<'_>]) {
        match self.members {
            Members::Plain(set) => set.prefetch(members),
            Members::Sorted(set) => set.prefetch(members),
        }
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = Scored<'a>> + use<'a> {
        let (plain, sorted) = match self.members {
            Members::Plain(set) => (set, SortedSet::default()),
            Members::Sorted(set) => (Set::default(), set),
        };
        plain.iter().map(|member| (member, 1.0)).chain(sorted.iter())
    }

    /// The entries, with the scores that they bring to a result.
    #[inline]
    fn weighted(self, aggregate: Aggregate) -> impl Iterator<Item = Scored<'a>> {
        self.iter().map(move |(member, score)| (member, zero_if_nan(aggregate.weigh(score, self.weight))))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights.
    Count,
}

impl Aggregate {
    #[inline]
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    /// `total` is never NaN, and nor is the result.
    #[inline]
    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

pub fn union<'a>(operands: &mut [Operand<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
    operands.sort_by_key(Operand::len);
    let Some((largest, others)) = operands.split_last() else { return Vec::new() };
    let mut totals = AHashMap::with_capacity(others.last().map_or(0, Operand::len));
    for operand in others {
        operand.weighted(aggregate).for_each(|(member, score)| {
            totals
                .entry(member)
                .and_modify(|total| *total = aggregate.combine(*total, score))
                .or_insert(score);
        });
    }
    // The largest operand passes by the table without entering it.
    let mut result = Vec::with_capacity(largest.len() + totals.len());
    largest.weighted(aggregate).for_each(|(member, score)| {
        result.push((member, totals.remove(&member).map_or(score, |total| aggregate.combine(total, score))));
    });
    result.extend(totals);
    sorted(result)
}

pub fn intersection<'a>(operands: &mut [Operand<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
    let mut result = Vec::new();
    intersect(operands, aggregate, usize::MAX, |entry| result.push(entry));
    sorted(result)
}

/// Stops counting at `limit`.
pub fn intersection_len(operands: &mut [Operand<'_>], limit: usize) -> usize {
    let mut len = 0;
    intersect(operands, Aggregate::Count, limit, |_| len += 1);
    len
}

fn intersect<'a>(
    operands: &mut [Operand<'a>],
    aggregate: Aggregate,
    limit: usize,
    emit: impl FnMut(Scored<'a>),
) {
    operands.sort_by_key(Operand::len);
    let Some((smallest, others)) = operands.split_first() else { return };
    let judge = |other: &Operand<'_>, (member, total): Scored<'_>| {
        Some(aggregate.combine(total, aggregate.weigh(other.score(member)?, other.weight)))
    };
    sift(smallest.weighted(aggregate), others, judge, limit, emit);
}

/// Takes time in proportion to the first operand, or to all together, whichever is less.
pub fn difference<'a>(operands: &mut [Operand<'a>]) -> Vec<Scored<'a>> {
    let Some((first, others)) = operands.split_first_mut() else { return Vec::new() };
    others.sort_by_key(Operand::len);
    // Reading a small operand once is cheaper than asking it about every member.
    let (small, large) = others.split_at(others.partition_point(|other| other.len() < first.len() / 4));
    let excluded: AHashSet<_> = small.iter().flat_map(Operand::iter).map(|(member, _)| member).collect();
    let candidates = first.iter().filter(|(member, _)| !excluded.contains(member));
    let judge =
        |other: &Operand<'_>, (member, score): Scored<'_>| other.score(member).is_none().then_some(score);
    let mut result = Vec::new();
    sift(candidates, large, judge, usize::MAX, |entry| result.push(entry));
    sorted(result)
}

/// Emits up to `limit` of the candidates that `judge`, asked about each operand in turn, gives a score.
#[inline]
fn sift<'a>(
    mut candidates: impl Iterator<Item = Scored<'a>>,
    operands: &[Operand<'_>],
    judge: impl Fn(&Operand<'_>, Scored<'_>) -> Option<f64>,
    mut limit: usize,
    mut emit: impl FnMut(Scored<'a>),
) {
    let (mut members, mut scores) = ([Element::Int(0); BATCH_LEN], [0.0; BATCH_LEN]);
    loop {
        let mut len = 0;
        for entry in candidates.by_ref().take(BATCH_LEN.min(limit)) {
            (members[len], scores[len]) = entry;
            len += 1;
        }
        if len == 0 {
            return;
        }
        for operand in operands {
            operand.prefetch(&members[..len]);
            for at in 0..std::mem::take(&mut len) {
                if let Some(score) = judge(operand, (members[at], scores[at])) {
                    (members[len], scores[len]) = (members[at], score);
                    len += 1;
                }
            }
            if len == 0 {
                break;
            }
        }
        (0..len).for_each(|at| emit((members[at], scores[at])));
        limit -= len;
    }
}

fn sorted(mut entries: Vec<Scored<'_>>) -> Vec<Scored<'_>> {
    const MANY_TIES: usize = 32;
    let by_name = |a: &Scored<'_>, b: &Scored<'_>| a.0.text().cmp(&b.0.text());
    entries.sort_unstable_by(|a, b| a.1.partial_cmp(&b.1).unwrap_or(Ordering::Equal));
    for ties in entries.chunk_by_mut(|a, b| a.1 == b.1) {
        if ties.len() >= MANY_TIES {
            // This settles most names without printing an integer or visiting a page for each comparison.
            ties.sort_by_cached_key(|(member, _)| leading_bytes(&member.text()));
        }
        ties.sort_by(by_name);
    }
    entries
}

/// A number whose order never contradicts that of the names.
fn leading_bytes(name: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes.iter_mut().zip(name).for_each(|(to, byte)| *to = *byte);
    u128::from_be_bytes(bytes)
}
