//! Taking the lowest or highest members. The direction is that of reading: forward takes the lowest.

use slabline_protocol::Reply;
use slabline_storage::{Direction, Entry};

use super::listing::{Shape, reply_range};
use super::selection::ranks_at;
use super::view;
use crate::commands::prelude::*;
use crate::commands::ranks::{MultiPop, pop_count};

/// Removes up to `count` entries, and replies with an array of them.
#[inline]
fn pop(reply: &mut Reply, entry: Entry<'_>, direction: Direction, count: usize, shape: Shape) -> Outcome {
    let len = view(entry.item())?.len();
    let ranks = ranks_at(0..count.min(len), direction, len);
    reply_range(reply, entry.item(), ranks.clone(), direction, shape)?;
    entry.sorted_set()?.remove_ranks(ranks);
    Ok(())
}

/// Pops from a key, and replies with its name and the entries. False, with no reply, if it is missing.
pub fn pop_named(cx: &mut Context<'_>, key: Key<'_>, direction: Direction, count: usize) -> Outcome<bool> {
    let entry = cx.store.entry(key);
    if view(entry.item())?.is_empty() {
        return Ok(false);
    }
    cx.reply.array(2);
    cx.reply.bulk(key.bytes);
    pop(cx.reply, entry, direction, count, Shape::Pairs).map(|()| true)
}

/// As [`pop_named`] for one entry, in a flat array with the key's name.
pub fn pop_one_named(cx: &mut Context<'_>, key: Key<'_>, direction: Direction) -> Outcome<bool> {
    let entry = cx.store.entry(key);
    let set = view(entry.item())?;
    let ranks = ranks_at(0..set.len().min(1), direction, set.len());
    let Some((member, score)) = set.range(ranks.clone(), direction).next() else { return Ok(false) };
    cx.reply.array(3);
    cx.reply.bulk(key.bytes);
    cx.reply.element(member);
    cx.reply.double(score);
    entry.sorted_set()?.remove_ranks(ranks);
    Ok(true)
}

pub fn zpop(cx: &mut Context<'_>, mut args: Args<'_>, direction: Direction) -> Outcome {
    let (key, count) = (args.key()?, pop_count(args)?);
    let shape = if count.is_some() { Shape::new(true, cx.reply) } else { Shape::Flat };
    pop(cx.reply, cx.store.entry(key), direction, count.unwrap_or(1), shape)
}

pub fn read_end(args: &mut Args<'_>) -> Outcome<Direction> {
    match args.keyword().as_deref() {
        Some(b"min") => Ok(Direction::Forward),
        Some(b"max") => Ok(Direction::Backward),
        _ => Err(Error::SYNTAX),
    }
}

pub fn zmpop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, read_end)?;
    for key in keys.keys() {
        if pop_named(cx, key, end, count)? {
            return Ok(());
        }
    }
    cx.reply.null_array();
    Ok(())
}
