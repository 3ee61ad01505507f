//! Union, intersection and difference of sets and sorted sets. Results are in order of score, then name.
//!
//! Sums of doubles depend on their order, so scores are combined as in Redis: smallest operand first.

use slabline_storage::{Element, Set, SortedSet, Value, WrongType};

use super::ranking::{Ranked, Ranking};
use super::{BATCH_LEN, Scored};
use crate::commands::shards::Shards;
use crate::engine::gather::Pace;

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
    pub fn new(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        let members = match value {
            None => Members::Sorted(SortedSet::default()),
            Some(Value::SortedSet(set)) => Members::Sorted(set),
            Some(Value::Set(set)) => Members::Plain(set),
            Some(_) => return Err(WrongType),
        };
        Ok(Self { members, weight: 1.0 })
    }

    pub fn len(&self) -> usize {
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

    fn members(&self) -> impl Iterator<Item = Element<'a>> + use<'a> {
        self.iter().map(|(member, _)| member)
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

pub async fn union<'a>(operands: &mut [Operand<'a>], aggregate: Aggregate, pace: &Pace) -> Ranked<'a> {
    operands.sort_by_key(Operand::len);
    let Some((largest, others)) = operands.split_last() else { return Ranked::default() };
    let (mut totals, mut result) =
        (Shards::new(others.iter().map(Operand::len), pace).await, Ranking::new(pace));
    for operand in others {
        for (member, score) in operand.weighted(aggregate) {
            totals
                .entry(member)
                .and_modify(|total| *total = aggregate.combine(*total, score))
                .or_insert(score);
            pace.spend(1 + totals.take_growth(pace)).await;
        }
    }
    // The largest operand passes by the table without entering it.
    result.expect(largest.len() + others.last().map_or(0, Operand::len));
    for (member, score) in largest.weighted(aggregate) {
        let score = totals.remove(member).map_or(score, |total| aggregate.combine(total, score));
        pace.spend(1 + result.push((member, score), pace)).await;
    }
    while let Some(shard) = totals.pop() {
        pace.spend(BATCH_LEN + shard.into_iter().map(|entry| 1 + result.push(entry, pace)).sum::<usize>())
            .await;
    }
    result.finish()
}

pub async fn intersection<'a>(operands: &mut [Operand<'a>], aggregate: Aggregate, pace: &Pace) -> Ranked<'a> {
    let mut result = Ranking::new(pace);
    intersect(operands, aggregate, usize::MAX, pace, |entry| result.push(entry, pace)).await;
    result.finish()
}

/// Stops counting at `limit`.
pub async fn intersection_len(operands: &mut [Operand<'_>], limit: usize, pace: &Pace) -> usize {
    let mut len = 0;
    let count = |_| {
        len += 1;
        0
    };
    intersect(operands, Aggregate::Count, limit, pace, count).await;
    len
}

async fn intersect<'a>(
    operands: &mut [Operand<'a>],
    aggregate: Aggregate,
    limit: usize,
    pace: &Pace,
    emit: impl FnMut(Scored<'a>) -> usize,
) {
    operands.sort_by_key(Operand::len);
    let Some((smallest, others)) = operands.split_first() else { return };
    let judge = |other: &Operand<'_>, (member, total): Scored<'_>| {
        Some(aggregate.combine(total, aggregate.weigh(other.score(member)?, other.weight)))
    };
    sift(smallest.weighted(aggregate), others, judge, limit, pace, emit).await;
}

/// Takes time in proportion to the first operand, or to all together, whichever is less.
pub async fn difference<'a>(operands: &mut [Operand<'a>], pace: &Pace) -> Ranked<'a> {
    let Some((first, others)) = operands.split_first_mut() else { return Ranked::default() };
    others.sort_by_key(Operand::len);
    // Reading a small operand once is cheaper than asking it about every member.
    let (small, large) = others.split_at(others.partition_point(|other| other.len() < first.len() / 4));
    let (mut excluded, mut result) =
        (Shards::new(small.iter().map(Operand::len), pace).await, Ranking::new(pace));
    for operand in small {
        excluded.extend(operand.members(), pace).await;
    }
    let judge =
        |other: &Operand<'_>, (member, score): Scored<'_>| other.score(member).is_none().then_some(score);
    let emit = |entry: Scored<'a>| if excluded.contains(entry.0) { 0 } else { result.push(entry, pace) };
    sift(first.iter(), large, judge, usize::MAX, pace, emit).await;
    excluded.free(pace).await;
    result.finish()
}

/// Emits up to `limit` of the candidates that `judge`, asked about each operand in turn, gives a score.
/// `emit` returns any work beyond the usual that an entry made.
#[inline]
async fn sift<'a>(
    mut candidates: impl Iterator<Item = Scored<'a>>,
    operands: &[Operand<'_>],
    judge: impl Fn(&Operand<'_>, Scored<'_>) -> Option<f64>,
    mut limit: usize,
    pace: &Pace,
    mut emit: impl FnMut(Scored<'a>) -> usize,
) {
    let (mut members, mut scores) = ([Element::Int(0); BATCH_LEN], [0.0; BATCH_LEN]);
    loop {
        let mut len = 0;
        for entry in candidates.by_ref().take(BATCH_LEN.min(limit)) {
            (members[len], scores[len]) = entry;
            len += 1;
        }
        let taken @ 1.. = len else { return };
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
            pace.spend(taken).await;
        }
        limit -= len;
        let units: usize = (0..len).map(|at| emit((members[at], scores[at]))).sum();
        pace.spend(taken + units).await;
    }
}
