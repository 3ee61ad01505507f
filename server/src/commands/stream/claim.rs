//! Handing pending entries to another consumer.

use slabline_protocol::Reply;
use slabline_storage::{Direction, Fields, Pending, StreamId};

use super::consumer::{Member, Visit};
use super::id::{self, Ids};
use super::range::reply_entry;
use super::{find_group, read_option};
use crate::commands::prelude::*;

/// `XAUTOCLAIM` looks at up to this many pending entries for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_COUNT: i64 = i64::MAX / 16;

type Claimed<'a> = Vec<(StreamId, Fields<'a>)>;

#[derive(Default)]
struct Claim {
    min_idle_ms: i64,
    delivered_ms: Option<i64>,
    deliveries: Option<u64>,
    /// Whether an entry that is not pending becomes so.
    is_forced: bool,
    is_ids_only: bool,
}

impl Claim {
    /// Claims an entry that is in the stream. False if it is not to be had.
    fn take(&self, visit: &mut Visit<'_>, id: StreamId, old: Option<Pending>) -> bool {
        let is_idle = |old: Pending| {
            self.min_idle_ms <= 0 || visit.now_ms.saturating_sub(old.delivered_ms) >= self.min_idle_ms
        };
        if !old.map_or(self.is_forced, is_idle) {
            return false;
        }
        let counted = old.map_or(1, |old| old.deliveries) + u64::from(!self.is_ids_only);
        let delivered_ms = self.delivered_ms.filter(|ms| (0..visit.now_ms).contains(ms));
        visit.deliver(id, delivered_ms.unwrap_or(visit.now_ms), self.deliveries.unwrap_or(counted));
        visit.is_active = true;
        true
    }

    fn reply(&self, reply: &mut Reply, claimed: Claimed<'_>) {
        reply.array(claimed.len());
        for (id, fields) in claimed {
            if self.is_ids_only { reply.bulk(id::text(id)) } else { reply_entry(reply, (id, fields)) }
        }
    }
}

fn read_int(args: &mut Args<'_>, what: &str, command: &str) -> Outcome<i64> {
    args.int().map_err(|_| Error::new(format!("ERR Invalid {what} argument for {command}")))
}

pub fn xclaim(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, member) = (args.key()?, Member { group: args.bytes()?, consumer: args.bytes()? });
    find_group(cx.store, key, member.group, "")?;
    let mut claim =
        Claim { min_idle_ms: read_int(&mut args, "min-idle-time", "XCLAIM")?, ..Claim::default() };
    let ids: Ids = args.clone().map_while(|text| id::parse(text).ok()).collect();
    args.take_args(ids.len())?;
    let mut last_id = StreamId::MIN;
    while let (Some(&word), Some((option, has_value))) = (args.rest().first(), read_option(&mut args)) {
        let mut value = |what| read_int(&mut args, what, "XCLAIM");
        match &*option {
            b"force" => claim.is_forced = true,
            b"justid" => claim.is_ids_only = true,
            b"idle" if has_value => claim.delivered_ms = cx.store.now_ms().checked_sub(value("IDLE option")?),
            b"time" if has_value => claim.delivered_ms = Some(value("TIME option")?),
            b"retrycount" if has_value => claim.deliveries = value("RETRYCOUNT option")?.try_into().ok(),
            b"lastid" if has_value => last_id = id::parse(args.bytes()?)?,
            _ => return Err(Error::quoting("ERR Unrecognized XCLAIM option '", word, "'")),
        }
    }
    member.visit(cx, key, |visit, entries, reply| {
        visit.group.last_delivered_id = visit.group.last_delivered_id.max(last_id);
        let mut claimed = Claimed::new();
        for &id in &ids {
            match entries.get(id) {
                None => visit.forget(id),
                Some(fields) if claim.take(visit, id, visit.group.pending(id)) => claimed.push((id, fields)),
                Some(_) => {}
            }
        }
        claim.reply(reply, claimed);
    })
}

pub fn xautoclaim(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, member) = (args.key()?, Member { group: args.bytes()?, consumer: args.bytes()? });
    // As in Redis, the lookup counts as a hit or a miss even if the options are bad.
    let found = find_group(cx.store, key, member.group, "").map(drop);
    let mut claim =
        Claim { min_idle_ms: read_int(&mut args, "min-idle-time", "XAUTOCLAIM")?, ..Claim::default() };
    let (start, mut count) = (id::parse_start(args.bytes()?)?, 100);
    while let Some((option, has_value)) = read_option(&mut args) {
        match &*option {
            b"count" if has_value => match args.int() {
                Ok(given @ 1..=MAX_COUNT) => count = given as usize,
                _ => return Err(Error::fixed("ERR COUNT must be > 0")),
            },
            b"justid" => claim.is_ids_only = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    found?;
    member.visit(cx, key, |visit, entries, reply| {
        let pending_from = |visit: &Visit<'_>, first: Option<StreamId>| {
            visit.group.pending_between(first?..=StreamId::MAX, Direction::Forward).next()
        };
        let (mut claimed, mut deleted) = (Claimed::new(), Ids::new());
        let (mut next, mut attempts) = (pending_from(visit, Some(start)), count * ATTEMPTS_PER_CLAIM);
        while let Some(Pending { id, .. }) = next
            && attempts > 0
            && claimed.len() + deleted.len() < count
        {
            match entries.get(id) {
                None => {
                    visit.forget(id);
                    deleted.push(id);
                }
                Some(fields) if claim.take(visit, id, next) => claimed.push((id, fields)),
                Some(_) => {}
            }
            (next, attempts) = (pending_from(visit, id.next()), attempts - 1);
        }
        reply.array(3);
        reply.bulk(id::text(next.map_or(StreamId::MIN, |next| next.id)));
        claim.reply(reply, claimed);
        reply.array(deleted.len());
        deleted.iter().for_each(|&id| reply.bulk(id::text(id)));
    })
}
