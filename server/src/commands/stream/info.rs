//! Describing streams, groups, consumers and pending entries.

use std::ops::RangeInclusive;

use slabline_protocol::Reply;
use slabline_storage::{Consumer, Direction, Group, Pending, Stream, StreamId};

use super::range::{reply_entry, reply_range};
use super::trim::node_entries;
use super::{bad_options, find_group, find_stream, group_of, id, read_count};
use crate::commands::prelude::*;

/// How much of each list `XINFO STREAM FULL` shows unless it is told.
const DEFAULT_COUNT: usize = 10;

/// Writes the name of a map's field, for its value to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

fn int_or_null(reply: &mut Reply, value: Option<i64>) {
    match value {
        Some(value) => reply.int(value),
        None => reply.null(),
    }
}

fn elapsed_ms(then_ms: i64, now_ms: i64) -> i64 {
    now_ms.saturating_sub(then_ms).max(0)
}

fn pending_of<'a>(
    group: &'a Group,
    consumer: &'a Consumer,
    ids: RangeInclusive<StreamId>,
) -> impl Iterator<Item = Pending> + 'a {
    consumer.pending_ids(ids).filter_map(|id| group.pending(id))
}

/// Lists pending entries, with their consumers if `group` is given, and with their times as `show_ms` has them.
fn reply_pending(
    reply: &mut Reply,
    entries: impl Iterator<Item = Pending>,
    group: Option<&Group>,
    show_ms: impl Fn(i64) -> i64,
) {
    let (start, mut len) = (reply.mark(), 0);
    for pending in entries {
        reply.array(3 + usize::from(group.is_some()));
        reply.bulk(id::text(pending.id));
        if let Some(group) = group {
            reply.bulk(group.consumer(pending.consumer).name());
        }
        reply.int(show_ms(pending.delivered_ms));
        reply.int(pending.deliveries as i64);
        len += 1;
    }
    reply.array_since(start, len);
}

pub fn xpending(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name, now_ms) = (args.key()?, args.bytes()?, cx.store.now_ms());
    match args.len() {
        0 => return find_group(cx.store, key, name, "").map(|group| sum_up_pending(cx.reply, group)),
        3..=6 => {}
        _ => return Err(Error::SYNTAX),
    }
    let min_idle_ms = if args.take_keyword("idle") { args.int()? } else { 0 };
    let (start, end, count) = (args.bytes()?, args.bytes()?, read_count(&mut args)?);
    let ids = id::parse_start(start)?..=id::parse_end(end)?;
    let group = find_group(cx.store, key, name, "")?;
    let candidates: &mut dyn Iterator<Item = Pending> =
        match args.next().map(|name| group.find_consumer(name)) {
            None => &mut group.pending_between(ids, Direction::Forward),
            Some(Some(number)) => &mut pending_of(group, group.consumer(number), ids),
            Some(None) => &mut std::iter::empty(),
        };
    let idle = candidates.filter(|pending| elapsed_ms(pending.delivered_ms, now_ms) >= min_idle_ms);
    reply_pending(cx.reply, idle.take(count), Some(group), |ms| elapsed_ms(ms, now_ms));
    Ok(())
}

fn sum_up_pending(reply: &mut Reply, group: &Group) {
    reply.array(4);
    reply.count(group.pending_len());
    for direction in [Direction::Forward, Direction::Backward] {
        reply.bulk_or_null(
            group.pending_between(StreamId::ALL, direction).next().map(|pending| id::text(pending.id)),
        );
    }
    if group.pending_len() == 0 {
        return reply.null_array();
    }
    let busy = || group.consumers().filter(|(_, consumer)| consumer.pending_len() > 0);
    reply.array(busy().count());
    for (_, consumer) in busy() {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk_int(consumer.pending_len());
    }
}

pub fn consumers(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, now_ms, reply) = (args.key()?, cx.store.now_ms(), &mut *cx.reply);
    let group = group_of(find_stream(cx.store, key)?.ok_or(Error::NO_SUCH_KEY)?, key, args.bytes()?)?;
    reply.array(group.consumers().len());
    for (_, consumer) in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(consumer.name());
        field(reply, "pending").count(consumer.pending_len());
        field(reply, "idle").int(elapsed_ms(consumer.seen_ms, now_ms));
        field(reply, "inactive").int(consumer.active_ms.map_or(-1, |ms| elapsed_ms(ms, now_ms)));
    }
    Ok(())
}

pub fn groups(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (stream, reply) = (find_stream(cx.store, args.key()?)?.ok_or(Error::NO_SUCH_KEY)?, &mut *cx.reply);
    reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending_len());
        describe_progress(reply, stream, group);
    }
    Ok(())
}

/// Three fields.
fn describe_progress(reply: &mut Reply, stream: &Stream, group: &Group) {
    field(reply, "last-delivered-id").bulk(id::text(group.last_delivered_id));
    int_or_null(field(reply, "entries-read"), group.entries_read.map(|count| count as i64));
    int_or_null(field(reply, "lag"), stream.history().lag(group));
}

/// How much of each list to show, if lists are wanted.
fn read_detail(mut args: Args<'_>) -> Outcome<Option<usize>> {
    match args.len() {
        0 => Ok(None),
        1 if args.take_keyword("full") => Ok(Some(DEFAULT_COUNT)),
        3 if args.take_keyword("full") && args.take_keyword("count") => Ok(Some(match args.int()? {
            ..0 => DEFAULT_COUNT,
            0 => usize::MAX,
            count => count as usize,
        })),
        _ => Err(bad_options(&args, "XINFO")),
    }
}

pub fn stream(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (node_entries, reply) = (node_entries(cx), &mut *cx.reply);
    let item = cx.store.get(args.key()?).ok_or(Error::NO_SUCH_KEY)?;
    let (stream, detail) = (item.stream()?, read_detail(args)?);
    // There is no radix tree; these are the steps in which `~` trims.
    let nodes = stream.entries.len().div_ceil(node_entries);
    reply.map(if detail.is_some() { 9 } else { 10 });
    field(reply, "length").count(stream.entries.len());
    field(reply, "radix-tree-keys").count(nodes);
    field(reply, "radix-tree-nodes").count(nodes + 1);
    field(reply, "last-generated-id").bulk(id::text(stream.last_id));
    field(reply, "max-deleted-entry-id").bulk(id::text(stream.max_deleted_id));
    field(reply, "entries-added").int(stream.entries_added as i64);
    field(reply, "recorded-first-entry-id").bulk(id::text(stream.entries.first_id().unwrap_or_default()));
    if let Some(count) = detail {
        reply_range(field(reply, "entries"), item, StreamId::ALL, count, Direction::Forward)?;
        field(reply, "groups").array(stream.groups().len());
        stream.groups().for_each(|(name, group)| describe_group(reply, stream, name, group, count));
        return Ok(());
    }
    field(reply, "groups").count(stream.groups().len());
    for (name, direction) in [("first-entry", Direction::Forward), ("last-entry", Direction::Backward)] {
        match stream.entries.between(StreamId::ALL, direction).next() {
            Some(entry) => reply_entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

fn describe_group(reply: &mut Reply, stream: &Stream, name: &[u8], group: &Group, count: usize) {
    reply.map(7);
    field(reply, "name").bulk(name);
    describe_progress(reply, stream, group);
    field(reply, "pel-count").count(group.pending_len());
    let pending = group.pending_between(StreamId::ALL, Direction::Forward).take(count);
    reply_pending(field(reply, "pending"), pending, Some(group), |ms| ms);
    field(reply, "consumers").array(group.consumers().len());
    for (_, consumer) in group.consumers() {
        reply.map(5);
        field(reply, "name").bulk(consumer.name());
        field(reply, "seen-time").int(consumer.seen_ms);
        field(reply, "active-time").int(consumer.active_ms.unwrap_or(-1));
        field(reply, "pel-count").count(consumer.pending_len());
        reply_pending(
            field(reply, "pending"),
            pending_of(group, consumer, StreamId::ALL).take(count),
            None,
            |ms| ms,
        );
    }
}
