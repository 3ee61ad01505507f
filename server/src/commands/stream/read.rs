//! Reading several streams from an id on, alone or in a group, and waiting for entries.

use std::ops::Range;

use slabline_protocol::Reply;
use slabline_storage::{Direction, Entries, StreamId, Value};

use super::consumer::{Member, Visit};
use super::id::{self, Ids};
use super::range::{reply_entry, reply_range};
use super::{find_group, find_stream, read_count, read_option};
use crate::args::Keyword;
use crate::commands::prelude::*;
use crate::engine::Wait;

/// Stands for `>`. No entry comes after this id, so it has no other use.
const UNDELIVERED: StreamId = StreamId::MAX;

/// A group or a consumer may be called `STREAMS`, which would mislead a search for that word.
pub fn find_keys(request: &[&[u8]]) -> Option<Range<usize>> {
    let mut at = 1;
    loop {
        at += match &*Keyword::new(request.get(at)?) {
            b"noack" => 1,
            b"count" | b"block" => 2,
            b"group" => 3,
            b"streams" => break,
            _ => return None,
        };
    }
    let len = request.len() - at - 1;
    (len > 0 && len.is_multiple_of(2)).then(|| at + 1..at + 1 + len / 2)
}

struct Read<'a> {
    count: usize,
    timeout_ms: Option<i64>,
    member: Option<Member<'a>>,
    needs_ack: bool,
    keys: Args<'a>,
    ids: &'a [&'a [u8]],
}

impl<'a> Read<'a> {
    #[inline]
    fn parse(cx: &Context<'_>, mut args: Args<'a>, in_group: bool) -> Outcome<Self> {
        let (mut count, mut timeout_ms, mut member, mut needs_ack) = (0, None, None, true);
        loop {
            let (option, has_value) = read_option(&mut args).ok_or(Error::SYNTAX)?;
            match &*option {
                b"streams" if has_value => break,
                b"count" => count = read_count(&mut args)?,
                b"block" if has_value => timeout_ms = Some(read_timeout(&mut args, cx.store.now_ms())?),
                b"group" if args.len() >= 2 && !in_group => return Err(only_in_group("GROUP")),
                b"group" => member = Some(Member { group: args.bytes()?, consumer: args.bytes()? }),
                b"noack" if !in_group => return Err(only_in_group("NOACK")),
                b"noack" => needs_ack = false,
                _ => return Err(Error::SYNTAX),
            }
        }
        if !args.len().is_multiple_of(2) {
            let (name, ids) = (cx.command.name, if in_group { "ID or '>'" } else { "ID, '+', or '$'" });
            return Err(Error::new(format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an {ids} must be specified."
            )));
        }
        let (count, keys) = (if count == 0 { usize::MAX } else { count }, args.take_args(args.len() / 2)?);
        Ok(Self { count, timeout_ms, member, needs_ack, keys, ids: args.rest() })
    }

    /// Has `serve` reply for each stream, by [`open_stream`] and a list of entries, or else return false.
    /// False, with no reply, if the client is to wait.
    #[inline]
    fn reply(
        &self,
        cx: &mut Context<'_>,
        after: &[StreamId],
        mut serve: impl FnMut(&mut Context<'_>, Key<'_>, StreamId) -> Outcome<bool>,
    ) -> Outcome<bool> {
        let (start, mut served) = (cx.reply.mark(), 0);
        for (key, &after) in self.keys.clone().keys().zip(after) {
            served += usize::from(serve(cx, key, after)?);
        }
        match served {
            0 if self.timeout_ms.is_some() => return Ok(false),
            0 => cx.reply.null_array(),
            _ if cx.reply.is_resp3() => cx.reply.map_since(start, served),
            _ => cx.reply.array_since(start, served),
        }
        Ok(true)
    }

    fn block(&self, cx: &mut Context<'_>, request: &[&[u8]], is_ready: fn(Option<Value<'_>>) -> bool) {
        let wait = Wait { timeout_ms: self.timeout_ms.unwrap_or(0), is_ready, give_up: Reply::null_array };
        cx.block(self.keys.rest(), request, wait);
    }
}

fn only_in_group(option: &str) -> Error {
    Error::new(format!("ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."))
}

fn read_timeout(args: &mut Args<'_>, now_ms: i64) -> Outcome<i64> {
    match args.int() {
        Err(_) => Err(Error::fixed("ERR timeout is not an integer or out of range")),
        Ok(..0) => Err(Error::fixed("ERR timeout is negative")),
        Ok(ms) => ms.checked_add(now_ms).map(|_| ms).ok_or(Error::fixed("ERR timeout is out of range")),
    }
}

#[inline]
fn open_stream(reply: &mut Reply, key: Key<'_>) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key.bytes);
}

pub fn xread(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const ONLY_IN_GROUP: Error = Error::fixed(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
    );
    let (request, read, mut after) = (args.request(), Read::parse(cx, args, false)?, Ids::new());
    for (key, &text) in read.keys.clone().keys().zip(read.ids) {
        let stream = find_stream(cx.store, key)?;
        after.push(match text {
            b"$" => stream.map(|stream| stream.last_id).unwrap_or_default(),
            b"+" => stream.and_then(|stream| stream.entries.last_id()?.previous()).unwrap_or_default(),
            b">" => return Err(ONLY_IN_GROUP),
            _ => id::parse(text)?,
        });
    }
    let has_replied = read.reply(cx, &after, |cx, key, after| {
        let (Some(item), Some(first)) = (cx.store.peek(key), after.next()) else { return Ok(false) };
        let has_news = item.stream()?.entries.last_id() > Some(after);
        if has_news {
            open_stream(cx.reply, key);
            reply_range(cx.reply, item, first..=StreamId::MAX, read.count, Direction::Forward)?;
        }
        Ok(has_news)
    })?;
    if !has_replied {
        // `$` means the last id of now, not that of the time at which the request is run again.
        let texts: Vec<_> = after.into_iter().map(id::text).collect();
        let ids =
            read.ids.iter().zip(&texts).map(|(&given, text)| if given == b"$" { &**text } else { given });
        let kept: Vec<_> = request[..request.len() - texts.len()].iter().copied().chain(ids).collect();
        read.block(cx, &kept, |value| matches!(value, Some(Value::Stream(_))));
    }
    Ok(())
}

pub fn xreadgroup(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (request, read, mut after) = (args.request(), Read::parse(cx, args, true)?, Ids::new());
    let member = read.member.ok_or(Error::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    for (key, &text) in read.keys.clone().keys().zip(read.ids) {
        find_group(cx.store, key, member.group, " in XREADGROUP with GROUP option")?;
        after.push(match text {
            b">" => UNDELIVERED,
            b"$" | b"+" => return Err(meaningless(text[0].into())),
            _ => id::parse(text)?,
        });
    }
    let has_replied = read.reply(cx, &after, |cx, key, after| {
        member.visit(cx, key, |visit, entries, reply| {
            if after == UNDELIVERED && entries.last_id() <= Some(visit.group.last_delivered_id) {
                return false;
            }
            open_stream(reply, key);
            match after.next() {
                Some(first) => deliver_again(visit, entries, reply, first, read.count),
                None => deliver_new(visit, entries, reply, &read),
            }
            true
        })
    })?;
    if !has_replied {
        // When the key or the group has gone, running again gives the error.
        read.block(cx, request, |_| true);
    }
    Ok(())
}

fn meaningless(sign: char) -> Error {
    Error::new(format!(
        "ERR The {sign} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
         consumer by specifying a proper ID, or use the > ID to get new messages. The {sign} ID would just \
         return an empty result set."
    ))
}

#[inline]
fn deliver_new(visit: &mut Visit<'_>, entries: &Entries, reply: &mut Reply, read: &Read<'_>) {
    let (first, start, mut len) = (visit.group.last_delivered_id.next(), reply.mark(), 0);
    for (id, fields) in
        entries.between(first.unwrap_or(StreamId::MAX)..=StreamId::MAX, Direction::Forward).take(read.count)
    {
        visit.history.advance(visit.group, id);
        if read.needs_ack {
            visit.deliver(id, visit.now_ms, 1);
        }
        reply_entry(reply, (id, fields));
        len += 1;
    }
    visit.is_active = read.needs_ack;
    reply.array_since(start, len);
}

fn deliver_again(visit: &mut Visit<'_>, entries: &Entries, reply: &mut Reply, first: StreamId, count: usize) {
    let ids: Ids =
        visit.group.consumer(visit.consumer).pending_ids(first..=StreamId::MAX).take(count).collect();
    reply.array(ids.len());
    for id in ids {
        if let Some((fields, pending)) = entries.get(id).zip(visit.group.pending(id)) {
            visit.deliver(id, visit.now_ms, pending.deliveries + 1);
            reply_entry(reply, (id, fields));
        } else {
            reply.array(2);
            reply.bulk(id::text(id));
            reply.null_array();
        }
    }
}
