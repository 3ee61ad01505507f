//! Sorted sets.

mod algebra;
mod combine;
mod listing;
pub mod members;
pub mod pop;
mod range;
mod ranking;
mod selection;

use slabline_storage::Direction::{Backward, Forward};
use slabline_storage::{Draft, Element, SortedSet, SortedSetMut};

pub use self::ranking::sorted;
use self::selection::By;
use super::prelude::*;
use super::set_algebra::Operation::{Difference, Intersection, Union};

/// How many members are looked up together, so that their cache misses overlap.
const BATCH_LEN: usize = 32;

const READS: &[KeySpec] = &[key(1, RO | ACCESS)];
const REMOVES: &[KeySpec] = &[key(1, RW | DELETE)];
const POPS: &[KeySpec] = &[key(1, RW | ACCESS | DELETE)];
const COMBINES: &[KeySpec] = &[counted_keys(1, 1, RO | ACCESS)];
const COMBINES_INTO: &[KeySpec] = &[key(1, OW | UPDATE), counted_keys(2, 1, RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "sorted-set", categories: category::SORTED_SET, rows: &[
    row("zadd", -4, WRITE | GROWS | FAST, members::zadd).keys(&[key(1, RW | UPDATE)]).member(-1)
        .doc("1.2.0", "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]",
            "Gives members their scores, and counts those that are new."),
    row("zincrby", 4, WRITE | GROWS | FAST, members::zincrby).keys(&[key(1, RW | ACCESS | UPDATE)]).member(3)
        .doc("1.2.0", "key increment member", "Adds to a member's score, which starts at zero."),
    row("zrem", -3, WRITE | FAST, members::zrem).keys(REMOVES).member(2)
        .doc("1.2.0", "key member [member ...]", "Removes members, and counts those that were there."),
    row("zcard", 2, READ | FAST, members::zcard).keys(&[key(1, RO)])
        .doc("1.2.0", "key", "Counts a sorted set's members."),
    row("zscore", 3, READ | FAST, members::zscore).keys(READS).member(2)
        .doc("1.2.0", "key member", "Returns a member's score."),
    row("zmscore", -3, READ | FAST, members::zmscore).keys(READS).member(2)
        .doc("6.2.0", "key member [member ...]", "Returns several members' scores, with null for each that is missing."),
    row("zrank", -3, READ | FAST, |cx, args| members::zrank(cx, args, Forward)).keys(READS).member(2)
        .doc("2.0.0", "key member [WITHSCORE]", "Returns a member's position, counted from the lowest score."),
    row("zrevrank", -3, READ | FAST, |cx, args| members::zrank(cx, args, Backward)).keys(READS).member(2)
        .doc("2.0.0", "key member [WITHSCORE]", "Returns a member's position, counted from the highest score."),

    row("zrange", -4, READ, |cx, args| range::list(cx, args, None)).keys(READS)
        .doc("1.2.0", "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
            "Lists the members between two positions, scores or names."),
    row("zrevrange", -4, READ, |cx, args| range::list(cx, args, Some((By::Rank, Backward)))).keys(READS)
        .doc("1.2.0", "key start stop [WITHSCORES]", "Lists the members between two positions, highest score first."),
    row("zrangebyscore", -4, READ, |cx, args| range::list(cx, args, Some((By::Score, Forward)))).keys(READS)
        .doc("1.0.5", "key min max [WITHSCORES] [LIMIT offset count]", "Lists the members between two scores."),
    row("zrevrangebyscore", -4, READ, |cx, args| range::list(cx, args, Some((By::Score, Backward)))).keys(READS)
        .doc("2.2.0", "key max min [WITHSCORES] [LIMIT offset count]", "Lists the members between two scores, highest first."),
    row("zrangebylex", -4, READ, |cx, args| range::list(cx, args, Some((By::Name, Forward)))).keys(READS)
        .doc("2.8.9", "key min max [LIMIT offset count]", "Lists the members between two names, where all scores are equal."),
    row("zrevrangebylex", -4, READ, |cx, args| range::list(cx, args, Some((By::Name, Backward)))).keys(READS)
        .doc("2.8.9", "key max min [LIMIT offset count]",
            "Lists the members between two names, last first, where all scores are equal."),
    row("zrangestore", -5, WRITE | GROWS, range::store).keys(&[key(1, OW | UPDATE), key(2, RO | ACCESS)])
        .doc("6.2.0", "dst src min max [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
            "Stores the members between two positions, scores or names in place of any value."),
    row("zcount", 4, READ | FAST, |cx, args| range::count(cx, args, By::Score)).keys(READS)
        .doc("2.0.0", "key min max", "Counts the members between two scores."),
    row("zlexcount", 4, READ | FAST, |cx, args| range::count(cx, args, By::Name)).keys(READS)
        .doc("2.8.9", "key min max", "Counts the members between two names, where all scores are equal."),
    row("zremrangebyrank", 4, WRITE, |cx, args| range::remove(cx, args, By::Rank)).keys(REMOVES)
        .doc("2.0.0", "key start stop", "Removes the members between two positions."),
    row("zremrangebyscore", 4, WRITE, |cx, args| range::remove(cx, args, By::Score)).keys(REMOVES)
        .doc("1.2.0", "key min max", "Removes the members between two scores."),
    row("zremrangebylex", 4, WRITE, |cx, args| range::remove(cx, args, By::Name)).keys(REMOVES)
        .doc("2.8.9", "key min max", "Removes the members between two names, where all scores are equal."),

    row("zpopmin", -2, WRITE | FAST, |cx, args| pop::zpop(cx, args, Forward)).keys(POPS)
        .doc("5.0.0", "key [count]", "Removes and returns the members with the lowest scores."),
    row("zpopmax", -2, WRITE | FAST, |cx, args| pop::zpop(cx, args, Backward)).keys(POPS)
        .doc("5.0.0", "key [count]", "Removes and returns the members with the highest scores."),
    row("zmpop", -4, WRITE, pop::zmpop).keys(&[counted_keys(1, 1, RW | ACCESS | DELETE)])
        .doc("7.0.0", "numkeys key [key ...] <MIN|MAX> [COUNT count]",
            "Removes and returns the lowest or highest members of the first sorted set that exists."),
    row("zrandmember", -2, READ, listing::zrandmember).keys(READS).tips(&["nondeterministic_output"])
        .doc("6.2.0", "key [count [WITHSCORES]]", "Picks members at random. A negative count allows repeats."),
    row("zscan", -3, READ, listing::zscan).keys(READS).tips(&["nondeterministic_output"])
        .doc("2.8.0", "key cursor [MATCH pattern] [COUNT count]", "Lists some members with their scores, and a cursor for the next."),

    row("zunion", -3, READ, |cx, args| combine::list(cx, args, Union)).keys(COMBINES)
        .doc("6.2.0", "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
            "Lists the members of any of some sets or sorted sets, by their combined scores."),
    row("zunionstore", -4, WRITE | GROWS, |cx, args| combine::store(cx, args, Union)).keys(COMBINES_INTO)
        .doc("2.0.0", "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
            "Stores the result of ZUNION in place of any value."),
    row("zinter", -3, READ, |cx, args| combine::list(cx, args, Intersection)).keys(COMBINES)
        .doc("6.2.0", "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
            "Lists the members that some sets or sorted sets all have, by their combined scores."),
    row("zinterstore", -4, WRITE | GROWS, |cx, args| combine::store(cx, args, Intersection)).keys(COMBINES_INTO)
        .doc("2.0.0", "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
            "Stores the result of ZINTER in place of any value."),
    row("zintercard", -3, READ, combine::zintercard).keys(COMBINES)
        .doc("7.0.0", "numkeys key [key ...] [LIMIT limit]", "Counts the members that some sets or sorted sets all have."),
    row("zdiff", -3, READ, |cx, args| combine::list(cx, args, Difference)).keys(COMBINES)
        .doc("6.2.0", "numkeys key [key ...] [WITHSCORES]", "Lists the members of the first set or sorted set that no other has."),
    row("zdiffstore", -4, WRITE | GROWS, |cx, args| combine::store(cx, args, Difference)).keys(COMBINES_INTO)
        .doc("6.2.0", "destination numkeys key [key ...]", "Stores the result of ZDIFF in place of any value."),
]};

/// A member and its score.
type Scored<'a> = (Element<'a>, f64);

/// A missing key is an empty sorted set.
#[inline(always)]
pub fn view(item: Option<Item<'_>>) -> Outcome<SortedSet<'_>> {
    Ok(item.map(Item::sorted_set).transpose()?.unwrap_or_default())
}

/// Puts a result in place of any value and deadline, and replies with its length. An empty one deletes the key.
pub fn store_result(cx: &mut Context<'_>, destination: Key<'_>, result: SortedSetMut<Draft>) {
    cx.reply.count(result.view().len());
    let mut entry = cx.store.entry(destination);
    match result.finish() {
        Some(item) => entry.put(item),
        None => _ = entry.remove(),
    }
}
