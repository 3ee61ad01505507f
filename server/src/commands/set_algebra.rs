//! Intersections, unions and differences of sets. Each takes time in proportion to its inputs, or less.

use slabline_protocol::Reply;
use slabline_storage::{Draft, Element, Set, SetMut, Store, Value};

use super::prelude::*;
use super::ranks;
use super::set::{Batch, IN_ANY_ORDER, edit_all, set_in};
use super::shards::Shards;
use crate::engine::gather::{self, Pace, at_once};

const READS: &[KeySpec] = &[keys(1, -1, 1, RO | ACCESS)];
const STORES: &[KeySpec] = &[key(1, OW | UPDATE), keys(2, -1, 1, RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "set", categories: category::SET, rows: &[
    row("sinter", -2, READ, |cx, args| answer(cx, args, Question::Members(Operation::Intersection))).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that all the sets have."),
    row("sintercard", -3, READ, sintercard).keys(&[counted_keys(1, 1, RO | ACCESS)])
        .doc("7.0.0", "numkeys key [key ...] [LIMIT limit]", "Counts the members that all the sets have."),
    row("sinterstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_intersection)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that all the sets have."),
    row("sunion", -2, READ, |cx, args| answer(cx, args, Question::Members(Operation::Union))).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that any of the sets has."),
    row("sunionstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_union)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that any of the sets has."),
    row("sdiff", -2, READ, |cx, args| answer(cx, args, Question::Members(Operation::Difference))).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that only the first set has."),
    row("sdiffstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_difference)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that only the first set has."),
]};

/// A result up to this length may be packed, and then its order shows.
const SMALL_LEN: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

impl Operation {
    /// Whether it is done at once, given the work of going through each operand.
    #[inline]
    pub fn is_brief(self, mut units: impl ExactSizeIterator<Item = usize>) -> bool {
        let count = units.len();
        let total = match self {
            Self::Union => units.sum(),
            Self::Intersection => units.min().unwrap_or(0) * count,
            Self::Difference => units.next().unwrap_or(0) * count,
        };
        total <= gather::AT_ONCE_UNITS
    }

    /// Hands the result to `emit`, a few members at a time.
    #[inline]
    async fn run<'a>(self, sets: Vec<Set<'a>>, pace: &Pace, emit: impl FnMut(&[Element<'a>])) {
        match self {
            Self::Union => union(sets, pace, emit).await,
            Self::Intersection => intersection(sets, usize::MAX, pace, emit).await,
            Self::Difference => difference(sets, pace, emit).await,
        }
    }

    fn members(self, sets: Vec<Set<'_>>) -> Vec<Element<'_>> {
        let mut members = Vec::new();
        at_once(async |pace| self.run(sets, pace, |batch| members.extend_from_slice(batch)).await);
        members
    }
}

/// Goes through up to `limit` of the members of `set` that are in every one of `others` if `is_in`, or else
/// in none. `take` is given them in batches, and returns any work beyond the usual that they made.
#[inline]
async fn sift<'a>(
    set: Set<'a>,
    (others, is_in): (&[Set<'_>], bool),
    mut limit: usize,
    pace: &Pace,
    mut take: impl FnMut(&mut Batch<'a>) -> usize,
) {
    let (mut members, mut batch) = (set.iter(), Batch::new());
    loop {
        batch.clear();
        batch.extend(members.by_ref().take(batch.inline_size().min(limit)));
        let len @ 1.. = batch.len() else { return };
        for other in others {
            other.prefetch(&batch);
            batch.retain(|member| other.contains(*member) == is_in);
            if batch.is_empty() {
                break;
            }
            pace.spend(len).await;
        }
        limit -= batch.len();
        pace.spend(len + take(&mut batch)).await;
    }
}

async fn intersection<'a>(
    mut sets: Vec<Set<'a>>,
    limit: usize,
    pace: &Pace,
    mut emit: impl FnMut(&[Element<'a>]),
) {
    sets.sort_by_key(|set| set.len());
    let take = |batch: &mut Batch<'a>| {
        emit(batch);
        0
    };
    sift(sets[0], (&sets[1..], true), limit, pace, take).await;
}

async fn difference<'a>(mut sets: Vec<Set<'a>>, pace: &Pace, mut emit: impl FnMut(&[Element<'a>])) {
    let first = sets.remove(0);
    // Much smaller sets are pooled, so that a member is not looked up in each of very many.
    let small: Vec<_> = sets.extract_if(.., |set| set.len() * 4 < first.len()).collect();
    let mut pool = Shards::new(small.iter().copied().map(Set::len), pace).await;
    for set in small {
        pool.extend(set.iter(), pace).await;
    }
    let take = |batch: &mut Batch<'a>| {
        batch.retain(|member| !pool.contains(*member));
        emit(batch);
        0
    };
    sift(first, (&sets, false), usize::MAX, pace, take).await;
    pool.free(pace).await;
}

/// Small sets of integers give their union in numeric order.
async fn union<'a>(mut sets: Vec<Set<'a>>, pace: &Pace, mut emit: impl FnMut(&[Element<'a>])) {
    let largest = largest(&sets);
    // Members are kept back for as long as they may have to be put in order.
    let (mut kept, mut may_be_ordered) = (Vec::new(), sets[largest].len() <= SMALL_LEN);
    let mut add = |batch: &[Element<'a>]| {
        may_be_ordered &= kept.len() + batch.len() <= SMALL_LEN;
        may_be_ordered = may_be_ordered && batch.iter().all(|member| matches!(member, Element::Int(_)));
        if may_be_ordered {
            return kept.extend_from_slice(batch);
        }
        emit(&kept);
        kept.clear();
        emit(batch);
    };
    // A table already tells its own members from those of the others.
    let base = sets[largest].is_large().then(|| sets.remove(largest));
    let may_repeat = sets.len() > 1;
    let mut seen =
        Shards::new(sets.iter().copied().map(Set::len).take(if may_repeat { sets.len() } else { 0 }), pace)
            .await;
    if let Some(base) = base {
        let take = |batch: &mut Batch<'a>| {
            add(batch);
            0
        };
        sift(base, (&[], false), usize::MAX, pace, take).await;
    }
    for set in sets {
        let take = |batch: &mut Batch<'a>| {
            batch.retain(|member| !may_repeat || seen.insert(*member));
            add(batch);
            seen.take_growth(pace)
        };
        sift(set, (base.as_slice(), false), usize::MAX, pace, take).await;
    }
    put_in_order(&mut kept);
    emit(&kept);
    seen.free(pace).await;
}

fn largest(sets: &[Set<'_>]) -> usize {
    (0..sets.len()).max_by_key(|&at| sets[at].len()).unwrap_or(0)
}

fn put_in_order(members: &mut [Element<'_>]) {
    members.sort_unstable_by_key(|member| match *member {
        Element::Int(value) => Ok(value),
        Element::Bytes(bytes) => Err(bytes),
    });
}

/// Builds the result of a STORE form.
struct Builder {
    draft: Draft,
    /// No longer set is packed.
    max_packed_len: usize,
    has_large_input: bool,
}

impl Builder {
    fn build(self, mut members: Vec<Element<'_>>) -> SetMut<Draft> {
        // A packed set keeps the order that it is given. That of a table would differ when the log is replayed.
        if self.has_large_input && members.len() <= self.max_packed_len {
            put_in_order(&mut members);
        }
        let mut set = SetMut::draft(self.draft);
        if let Some(&first) = members.first() {
            set.expect(members.len(), first);
        }
        edit_all(&mut set, members.into_iter(), SetMut::insert);
        set
    }

    /// Builds a large result by editing a copy of one input, which shares the pages that stay as they are.
    fn edit_copy<'a>(
        self,
        base: Set<'_>,
        others: &[Set<'a>],
        edit: fn(&mut SetMut<Draft>, Element<'a>) -> bool,
    ) -> SetMut<Draft> {
        let mut set = SetMut::copy_of(self.draft, base);
        edit_all(&mut set, others.iter().flat_map(|other| other.iter()), edit);
        set
    }
}

fn build_intersection(builder: Builder, sets: Vec<Set<'_>>) -> SetMut<Draft> {
    builder.build(Operation::Intersection.members(sets))
}

fn build_union(builder: Builder, mut sets: Vec<Set<'_>>) -> SetMut<Draft> {
    let largest = largest(&sets);
    if sets[largest].len() > builder.max_packed_len {
        builder.edit_copy(sets.swap_remove(largest), &sets, SetMut::insert)
    } else {
        builder.build(Operation::Union.members(sets))
    }
}

fn build_difference(builder: Builder, sets: Vec<Set<'_>>) -> SetMut<Draft> {
    let most_removed: usize = sets[1..].iter().map(|set| set.len()).sum();
    if sets[0].len() / 2 > most_removed.max(builder.max_packed_len) {
        builder.edit_copy(sets[0], &sets[1..], SetMut::remove)
    } else {
        builder.build(Operation::Difference.members(sets))
    }
}

fn read_sets<'a>(store: &'a mut Store, keys: Args<'_>) -> Outcome<Vec<Set<'a>>> {
    store.get_all(keys.keys()).into_iter().map(set_in).collect()
}

/// What a reading form asks.
#[derive(Clone, Copy)]
enum Question {
    Members(Operation),
    IntersectionLen { limit: usize },
}

impl Question {
    #[inline]
    async fn reply(self, sets: Vec<Set<'_>>, reply: &mut Reply, pace: &Pace) {
        let (start, mut len) = (reply.mark(), 0);
        match self {
            Self::Members(operation) => {
                let write = |batch: &[Element<'_>]| {
                    batch.iter().for_each(|&member| reply.element(member));
                    len += batch.len();
                    pace.hold_reply(reply);
                };
                operation.run(sets, pace, write).await;
                reply.set_since(start, len);
            }
            Self::IntersectionLen { limit } => {
                intersection(sets, limit, pace, |batch| len += batch.len()).await;
                reply.count(len);
            }
        }
    }
}

fn answer(cx: &mut Context<'_>, keys: Args<'_>, question: Question) -> Outcome {
    let items = cx.store.get_all(keys.keys());
    let sets = items.iter().copied().map(set_in).collect::<Outcome<Vec<_>>>()?;
    let operation =
        if let Question::Members(operation) = question { operation } else { Operation::Intersection };
    if operation.is_brief(items.iter().zip(&sets).map(|(&item, set)| gather::units(item, set.len()))) {
        at_once(async |pace| question.reply(sets, cx.reply, pace).await);
    } else {
        gather::in_steps(cx.reply, &items, move |job, mut reply| async move {
            let set_of = |value| if let Some(Value::Set(set)) = value { set } else { Set::default() };
            let sets = job.values().map(set_of).collect();
            question.reply(sets, &mut reply, &job.pace).await;
            reply
        });
    }
    Ok(())
}

fn sintercard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    const TOO_FEW: Error = Error::fixed("ERR Number of keys can't be greater than number of args");
    let key_count = ranks::key_count(&mut args)?;
    let keys = args.take_args(key_count).or(Err(TOO_FEW))?;
    answer(cx, keys, Question::IntersectionLen { limit: ranks::cardinality_limit(args)? })
}

fn store(
    cx: &mut Context<'_>,
    mut args: Args<'_>,
    build: fn(Builder, Vec<Set<'_>>) -> SetMut<Draft>,
) -> Outcome {
    let (destination, draft, limits) = (args.key()?, cx.store.draft(), cx.store.settings().packed);
    let sets = read_sets(cx.store, args)?;
    let max_packed_len = limits.set_entries.max(limits.set_ints);
    let has_large_input = sets.iter().any(|set| set.is_large());
    let result = build(Builder { draft, max_packed_len, has_large_input }, sets);
    cx.reply.count(result.view().len());
    cx.store.entry(destination).put_or_remove(result.finish());
    Ok(())
}
