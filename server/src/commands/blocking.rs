//! Pops that wait for something to take. Each is logged as the plain pop that it came to.

use slabline_protocol::Reply;
use slabline_storage::{Direction, End, Value};
use smallvec::SmallVec;

use super::list::{MOVES, Move, Pop, read_end};
use super::prelude::*;
use super::ranks::MultiPop;
use super::sorted_set::pop as scored;
use crate::decimal::parse_double;
use crate::engine::Wait;

const WAITS: u32 = WRITE | BLOCKING;
const BEFORE_TIMEOUT: &[KeySpec] = &[keys(1, -2, 1, RW | ACCESS | DELETE)];
const AFTER_TIMEOUT: &[KeySpec] = &[counted_keys(2, 1, RW | ACCESS | DELETE)];

#[rustfmt::skip]
pub const LISTS: Family = Family { group: "list", categories: category::LIST, rows: &[
    row("blpop", -3, WAITS, |cx, args| bpop(cx, args, End::Head)).keys(BEFORE_TIMEOUT)
        .doc("2.0.0", "key [key ...] timeout",
            "Takes the head of the first list that exists, waiting up to so many seconds for one; 0 is for ever."),
    row("brpop", -3, WAITS, |cx, args| bpop(cx, args, End::Tail)).keys(BEFORE_TIMEOUT)
        .doc("2.0.0", "key [key ...] timeout",
            "Takes the tail of the first list that exists, waiting up to so many seconds for one; 0 is for ever."),
    row("blmpop", -5, WAITS, blmpop).keys(AFTER_TIMEOUT)
        .doc("7.0.0", "timeout numkeys key [key ...] <LEFT|RIGHT> [COUNT count]",
            "As LMPOP, but waits for one of the lists to exist."),
    row("blmove", 6, WAITS | GROWS, blmove).keys(MOVES)
        .doc("6.2.0", "source destination <LEFT|RIGHT> <LEFT|RIGHT> timeout", "As LMOVE, but waits for the source to exist."),
    row("brpoplpush", 4, WAITS | GROWS, brpoplpush).keys(MOVES)
        .doc("2.2.0", "source destination timeout", "As RPOPLPUSH, but waits for the source to exist."),
]};

#[rustfmt::skip]
pub const SORTED_SETS: Family = Family { group: "sorted-set", categories: category::SORTED_SET, rows: &[
    row("bzpopmin", -3, WAITS | FAST, |cx, args| bzpop(cx, args, Direction::Forward)).keys(BEFORE_TIMEOUT)
        .doc("5.0.0", "key [key ...] timeout", "Takes the lowest member of the first sorted set that exists, waiting for one."),
    row("bzpopmax", -3, WAITS | FAST, |cx, args| bzpop(cx, args, Direction::Backward)).keys(BEFORE_TIMEOUT)
        .doc("5.0.0", "key [key ...] timeout", "Takes the highest member of the first sorted set that exists, waiting for one."),
    row("bzmpop", -5, WAITS, bzmpop).keys(AFTER_TIMEOUT)
        .doc("7.0.0", "timeout numkeys key [key ...] <MIN|MAX> [COUNT count]",
            "As ZMPOP, but waits for one of the sorted sets to exist."),
]};

/// Refuses a timeout that is negative, or that would end past the end of time.
pub fn checked_timeout_ms(cx: &Context<'_>, timeout_ms: i64) -> Outcome<i64> {
    if timeout_ms < 0 {
        return Err(Error::fixed("ERR timeout is negative"));
    }
    timeout_ms.checked_add(cx.server.now_ms()).ok_or(Error::fixed("ERR timeout is out of range"))?;
    Ok(timeout_ms)
}

/// Rounds up, so that no short wait becomes an endless one.
fn wait(cx: &Context<'_>, seconds: &[u8], is_ready: fn(Option<Value<'_>>) -> bool) -> Outcome<Wait> {
    let seconds = parse_double(seconds).ok_or(Error::fixed("ERR timeout is not a float or out of range"))?;
    let timeout_ms = checked_timeout_ms(cx, (seconds * 1000.0).ceil() as i64)?;
    Ok(Wait { timeout_ms, is_ready, give_up: Reply::null_array })
}

fn is_list(value: Option<Value<'_>>) -> bool {
    matches!(value, Some(Value::List(_)))
}

fn is_sorted_set(value: Option<Value<'_>>) -> bool {
    matches!(value, Some(Value::SortedSet(_)))
}

/// Pops from the first key that exists, or else waits on them all. `pop` is false for a missing key.
#[inline]
fn pop_or_wait(
    cx: &mut Context<'_>,
    request: &[&[u8]],
    keys: Args<'_>,
    wait: Wait,
    (plain_name, count): (&[u8], Option<usize>),
    pop: impl Fn(&mut Context<'_>, Key<'_>) -> Outcome<bool>,
) -> Outcome {
    for key in keys.clone().keys() {
        if pop(cx, key)? {
            if cx.is_logging() {
                let mut digits = itoa::Buffer::new();
                let count = count.map(|count| digits.format(count).as_bytes());
                cx.log(&[plain_name, key.bytes].into_iter().chain(count).collect::<SmallVec<[_; 3]>>());
            }
            return Ok(());
        }
    }
    cx.block(keys.rest(), request, wait);
    Ok(())
}

#[inline]
fn pop_list(cx: &mut Context<'_>, request: &[&[u8]], keys: Args<'_>, wait: Wait, pop: Pop) -> Outcome {
    let name = if pop.end == End::Head { b"LPOP" } else { b"RPOP" };
    pop_or_wait(cx, request, keys, wait, (name, pop.count), |cx, key| pop.run(cx, key))
}

fn bpop(cx: &mut Context<'_>, mut args: Args<'_>, end: End) -> Outcome {
    let keys = args.take_args(args.len() - 1)?;
    let wait = wait(cx, args.bytes()?, is_list)?;
    pop_list(cx, args.request(), keys, wait, Pop { end, count: None, names_key: true })
}

fn blmpop(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (request, seconds) = (args.request(), args.bytes()?);
    let MultiPop { keys, end, count } = MultiPop::parse(args, read_end)?;
    let wait = wait(cx, seconds, is_list)?;
    pop_list(cx, request, keys, wait, Pop { end, count: Some(count), names_key: true })
}

fn blmove(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (source, destination) = (args.key()?, args.key()?);
    let (from, to) = (read_end(&mut args)?, read_end(&mut args)?);
    move_or_wait(cx, args, &Move { source, destination, from, to }, b"LMOVE")
}

fn brpoplpush(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (source, destination) = (args.key()?, args.key()?);
    move_or_wait(cx, args, &Move { source, destination, from: End::Tail, to: End::Head }, b"RPOPLPUSH")
}

/// Only the timeout is left of `args`.
fn move_or_wait(cx: &mut Context<'_>, mut args: Args<'_>, step: &Move<'_>, plain_name: &[u8]) -> Outcome {
    let (request, wait) = (args.request(), wait(cx, args.bytes()?, is_list)?);
    if step.run(cx)? {
        let mut plain = SmallVec::<[_; 5]>::from_slice(&request[..request.len() - 1]);
        plain[0] = plain_name;
        cx.log(&plain);
    } else if cx.is_nested() {
        // In RESP2 this is not the null of a timeout.
        cx.reply.null();
    } else {
        cx.block(&[step.source.bytes], request, wait);
    }
    Ok(())
}

fn zpop_name(direction: Direction) -> &'static [u8] {
    if direction == Direction::Forward { b"ZPOPMIN" } else { b"ZPOPMAX" }
}

fn bzpop(cx: &mut Context<'_>, mut args: Args<'_>, end: Direction) -> Outcome {
    let keys = args.take_args(args.len() - 1)?;
    let wait = wait(cx, args.bytes()?, is_sorted_set)?;
    pop_or_wait(cx, args.request(), keys, wait, (zpop_name(end), None), |cx, key| {
        scored::pop_one_named(cx, key, end)
    })
}

fn bzmpop(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (request, seconds) = (args.request(), args.bytes()?);
    let MultiPop { keys, end, count } = MultiPop::parse(args, scored::read_end)?;
    let wait = wait(cx, seconds, is_sorted_set)?;
    pop_or_wait(cx, request, keys, wait, (zpop_name(end), Some(count)), |cx, key| {
        scored::pop_named(cx, key, end, count)
    })
}
