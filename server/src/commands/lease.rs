//! Reads that let exactly one client refill a key, and the write that it may then make.

use slabline_protocol::Reply;
use slabline_storage::Text;

use super::deadline::{TimeUnit, TtlOption};
use super::prelude::*;
use crate::engine::{Gates, Lease, Wait};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    // A lease keeps others from filling the key, so it is only for those who may write it.
    row("lease.get", -3, READ | FAST | BLOCKING, get).keys(&[key(1, RW | ACCESS | UPDATE)]).tips(&["nondeterministic_output"])
        .doc("7.4.0", "key lease-milliseconds [WAIT milliseconds] [REFRESH milliseconds]",
            "Returns a key's string, and to one caller a token for filling the key if it is missing or about to expire."),
    row("lease.set", -4, WRITE | GROWS | BRIEF, set).keys(&[key(1, OW | UPDATE)])
        .doc("7.4.0", "key token value [EX seconds|PX milliseconds]",
            "Stores a string, unless the lease has lapsed or the key was written or deleted since it was given."),
]};

fn duration_ms(args: &mut Args<'_>, least_ms: i64, error: &'static str) -> Outcome<i64> {
    let duration_ms = args.int()?;
    if duration_ms < least_ms { Err(Error::fixed(error)) } else { Ok(duration_ms) }
}

fn get(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, lease_ms) = (args.key()?, duration_ms(&mut args, 1, "ERR the lease time must be positive")?);
    let (mut wait_ms, mut refresh_ms) = (None, 0);
    while let Some(option) = args.keyword() {
        match &*option {
            b"wait" => wait_ms = Some(duration_ms(&mut args, 0, "ERR timeout is negative")?),
            b"refresh" => refresh_ms = duration_ms(&mut args, 0, "ERR the refresh time is negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let (now_ms, is_read_only) = (cx.store.now_ms(), cx.server.gates.contains(Gates::READ_ONLY));
    let wants_refill = if let Some(item) = cx.store.get(key) {
        let string = item.string()?;
        cx.reply.array(2);
        cx.reply.string(Some(string));
        item.deadline_ms().is_some_and(|deadline_ms| deadline_ms - now_ms < refresh_ms) && !is_read_only
    } else if is_read_only {
        // A token from here would be worth nothing to the primary, and the key would never be filled.
        return cx.server.check_state(true, true);
    } else if let Some(timeout_ms) = wait_ms.filter(|_| cx.lease_on(key.bytes).is_some()) {
        cx.block(&[key.bytes], args.request(), Wait { timeout_ms, is_ready: |_| true, give_up: two_nulls });
        return Ok(());
    } else {
        cx.reply.array(2);
        cx.reply.null();
        true
    };
    if wants_refill && cx.lease_on(key.bytes).is_none() && cx.may_fill(key.bytes) {
        let (token, deadline_ms) = (cx.store.new_token(), now_ms.saturating_add(lease_ms));
        cx.set_lease(key.bytes, Lease { token, deadline_ms, placeholder: None });
        cx.reply.bulk_int(token as i64);
    } else {
        cx.reply.null();
    }
    Ok(())
}

fn two_nulls(reply: &mut Reply) {
    reply.array(2);
    reply.null();
    reply.null();
}

fn set(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, token, value) = (args.key()?, args.bytes()?, args.bytes()?);
    let ttl = match args.keyword() {
        Some(option) => TtlOption::Timed(TimeUnit::of_option(&option).ok_or(Error::SYNTAX)?, args.bytes()?),
        None => TtlOption::Absent,
    };
    args.finish()?;
    let fate = ttl.resolve(cx, key, Expiry::Never)?;
    let holds = cx.lease_on(key.bytes).is_some_and(|lease| *Text::from(lease.token as i64) == *token);
    if holds && fate.store(cx.source, &mut cx.store.entry(key), value) {
        fate.log_stored(cx, key, value);
    }
    cx.reply.flag(holds);
    Ok(())
}
