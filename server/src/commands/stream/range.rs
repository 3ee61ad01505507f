//! Reading entries by id.

use std::ops::RangeInclusive;

use slabline_protocol::Reply;
use slabline_storage::{Direction, Fields, StreamId, Value};

use super::{find_stream, id, read_count};
use crate::commands::prelude::*;
use crate::engine::ReplyLater;

/// About how much of a stream is written before the rest of a range is left to slices.
const AT_ONCE_BYTES: usize = 32 * 1024;

#[inline]
pub fn reply_entry(reply: &mut Reply, (id, fields): (StreamId, Fields<'_>)) {
    reply.raw(b"*2\r\n");
    reply.bulk(id::text(id));
    reply.array(2 * fields.len());
    for (name, value) in fields {
        reply.element(name);
        reply.element(value);
    }
}

/// Replies with up to `count` entries. A short range is found with one search, and counted as it is written.
#[inline]
pub fn reply_range(
    reply: &mut Reply,
    item: Item<'_>,
    ids: RangeInclusive<StreamId>,
    count: usize,
    direction: Direction,
) -> Outcome {
    let (entries, start) = (&item.stream()?.entries, reply.mark());
    let at_once = count.min(1 + entries.len() * AT_ONCE_BYTES / entries.memory_bytes().max(1));
    let written =
        entries.between(ids.clone(), direction).take(at_once).map(|entry| reply_entry(reply, entry)).count();
    if written < at_once || written == count {
        reply.array_since(start, written);
        return Ok(());
    }
    let first = entries.count_before(*ids.start());
    let end = ids.end().next().map_or(entries.len(), |after| entries.count_before(after));
    let len = count.min(end - first);
    let rest = match direction {
        Direction::Forward => first + written..first + len,
        Direction::Backward => end - len..end - written,
    };
    reply.array_since(start, len);
    reply.in_slices(item, (rest, entries.len()), direction, move |value, ranks, reply| {
        let Value::Stream(stream) = value else { return };
        stream.entries.range(ranks, direction).for_each(|entry| reply_entry(reply, entry));
    });
    Ok(())
}

#[inline]
pub fn xrange(cx: &mut Context<'_>, mut args: Args<'_>, direction: Direction) -> Outcome {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let (start, end) = if direction == Direction::Forward { (from, to) } else { (to, from) };
    let (ids, mut count) = (id::parse_start(start)?..=id::parse_end(end)?, usize::MAX);
    while args.take_keyword("count") {
        count = read_count(&mut args)?;
    }
    args.finish()?;
    match cx.store.get(key) {
        Some(item) if count == 0 => item.stream().map(|_| cx.reply.null_array())?,
        Some(item) => reply_range(cx.reply, item, ids, count, direction)?,
        None => cx.reply.array(0),
    }
    Ok(())
}

pub fn xlen(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(find_stream(cx.store, args.key()?)?.map_or(0, |stream| stream.entries.len()));
    Ok(())
}
