//! Intersections, unions and differences of sets. Each takes time in proportion to its inputs, or less.

use ahash::AHashSet;
use slabline_protocol::Reply;
use slabline_storage::{Draft, Element, Set, SetMut, Store};

use super::prelude::*;
use super::ranks;
use super::set::{Batch, IN_ANY_ORDER, edit_all, refill, set_in};

const READS: &[KeySpec] = &[keys(1, -1, 1, RO | ACCESS)];
const STORES: &[KeySpec] = &[key(1, OW | UPDATE), keys(2, -1, 1, RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "set", categories: category::SET, rows: &[
    row("sinter", -2, READ, sinter).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that all the sets have."),
    row("sintercard", -3, READ, sintercard).keys(&[counted_keys(1, 1, RO | ACCESS)])
        .doc("7.0.0", "numkeys key [key ...] [LIMIT limit]", "Counts the members that all the sets have."),
    row("sinterstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_intersection)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that all the sets have."),
    row("sunion", -2, READ, sunion).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that any of the sets has."),
    row("sunionstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_union)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that any of the sets has."),
    row("sdiff", -2, READ, sdiff).keys(READS).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key [key ...]", "Returns the members that only the first set has."),
    row("sdiffstore", -3, WRITE | GROWS, |cx, args| store(cx, args, build_difference)).keys(STORES)
        .doc("1.0.0", "destination key [key ...]", "Stores the members that only the first set has."),
]};

/// A result up to this length may be packed, and then its order shows.
const SMALL_LEN: usize = 512;

/// The members of `set` that `thin_out` leaves in their batches.
fn sift<'a>(set: Set<'a>, mut thin_out: impl FnMut(&mut Batch<'a>)) -> impl Iterator<Item = Element<'a>> {
    let (mut members, mut batch, mut taken) = (set.iter(), Batch::new(), 0);
    std::iter::from_fn(move || {
        while taken == batch.len() {
            taken = 0;
            refill(&mut batch, &mut members).then(|| thin_out(&mut batch))?;
        }
        taken += 1;
        Some(batch[taken - 1])
    })
}

/// Keeps the members that are in every one of `sets` if `is_in`, or else those that are in none.
fn keep_if_in(batch: &mut Batch<'_>, sets: &[Set<'_>], is_in: bool) {
    for set in sets {
        if batch.is_empty() {
            break;
        }
        set.prefetch(batch);
        batch.retain(|member| set.contains(*member) == is_in);
    }
}

fn intersection(mut sets: Vec<Set<'_>>) -> impl Iterator<Item = Element<'_>> {
    sets.sort_by_key(|set| set.len());
    sift(sets[0], move |batch| keep_if_in(batch, &sets[1..], true))
}

fn difference(mut sets: Vec<Set<'_>>) -> impl Iterator<Item = Element<'_>> {
    let first = sets.remove(0);
    // Much smaller sets are pooled, so that a member is not looked up in each of very many.
    let is_pooled = |set: &mut Set<'_>| set.len() * 4 < first.len();
    let pool: AHashSet<_> = sets.extract_if(.., is_pooled).flat_map(Set::iter).collect();
    sift(first, move |batch| {
        batch.retain(|member| !pool.contains(member));
        keep_if_in(batch, &sets, false);
    })
}

/// Small sets of integers give their union in numeric order.
fn union<'a>(sets: &[Set<'a>]) -> Vec<Element<'a>> {
    let largest = largest(sets);
    // A table already tells its own members from those of the others.
    let base = if sets[largest].is_large() { sets[largest] } else { Set::default() };
    let others = sets.iter().enumerate().filter(|(at, _)| base.is_empty() || *at != largest);
    let mut members = Vec::with_capacity(sets[largest].len());
    let mut seen = AHashSet::with_capacity(others.clone().map(|(_, set)| set.len()).take(2).sum());
    members.extend(base.iter());
    for (_, &set) in others {
        let beyond_base = sift(set, |batch| keep_if_in(batch, &[base], false));
        members.extend(beyond_base.filter(|&member| seen.insert(member)));
    }
    if members.len() <= SMALL_LEN && members.iter().all(|member| matches!(member, Element::Int(_))) {
        put_in_order(&mut members);
    }
    members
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
    builder.build(intersection(sets).collect())
}

fn build_union(builder: Builder, mut sets: Vec<Set<'_>>) -> SetMut<Draft> {
    let largest = largest(&sets);
    if sets[largest].len() > builder.max_packed_len {
        builder.edit_copy(sets.swap_remove(largest), &sets, SetMut::insert)
    } else {
        builder.build(union(&sets))
    }
}

fn build_difference(builder: Builder, sets: Vec<Set<'_>>) -> SetMut<Draft> {
    let most_removed: usize = sets[1..].iter().map(|set| set.len()).sum();
    if sets[0].len() / 2 > most_removed.max(builder.max_packed_len) {
        builder.edit_copy(sets[0], &sets[1..], SetMut::remove)
    } else {
        builder.build(difference(sets).collect())
    }
}

fn read_sets<'a>(store: &'a mut Store, keys: Args<'_>) -> Outcome<Vec<Set<'a>>> {
    store.get_all(keys.keys()).into_iter().map(set_in).collect()
}

fn reply_result<'a>(reply: &mut Reply, members: impl Iterator<Item = Element<'a>>) {
    let start = reply.mark();
    let len = members.inspect(|&member| reply.element(member)).count();
    reply.set_since(start, len);
}

fn sinter(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_result(cx.reply, intersection(read_sets(cx.store, args)?));
    Ok(())
}

fn sunion(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_result(cx.reply, union(&read_sets(cx.store, args)?).into_iter());
    Ok(())
}

fn sdiff(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_result(cx.reply, difference(read_sets(cx.store, args)?));
    Ok(())
}

fn sintercard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    const TOO_FEW: Error = Error::fixed("ERR Number of keys can't be greater than number of args");
    let key_count = ranks::key_count(&mut args)?;
    let keys = args.take_args(key_count).or(Err(TOO_FEW))?;
    let limit = ranks::cardinality_limit(args)?;
    cx.reply.count(intersection(read_sets(cx.store, keys)?).take(limit).count());
    Ok(())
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
