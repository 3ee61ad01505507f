//! Setting and reading keys' deadlines.

use super::deadline::TimeUnit::{self, Millis, Seconds, UnixMillis, UnixSeconds};
use super::deadline::{Condition, Fate, invalid_expire_time};
use super::prelude::*;
use crate::args::{Keyword, int};

const CHANGED: &[KeySpec] = &[key(1, RW | UPDATE)];
const SHOWN: &[KeySpec] = &[key(1, RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("expire", -3, WRITE | FAST, |cx, args| expire(cx, args, Seconds)).keys(CHANGED)
        .doc("1.0.0", "key seconds [NX|XX|GT|LT]", "Makes a key expire after a number of seconds."),
    row("pexpire", -3, WRITE | FAST, |cx, args| expire(cx, args, Millis)).keys(CHANGED)
        .doc("2.6.0", "key milliseconds [NX|XX|GT|LT]", "Makes a key expire after a number of milliseconds."),
    row("expireat", -3, WRITE | FAST, |cx, args| expire(cx, args, UnixSeconds)).keys(CHANGED)
        .doc("1.2.0", "key unix-time-seconds [NX|XX|GT|LT]", "Makes a key expire at a Unix time in seconds."),
    row("pexpireat", -3, WRITE | FAST, |cx, args| expire(cx, args, UnixMillis)).keys(CHANGED)
        .doc("2.6.0", "key unix-time-milliseconds [NX|XX|GT|LT]", "Makes a key expire at a Unix time in milliseconds."),
    row("persist", 2, WRITE | FAST, persist).keys(CHANGED)
        .doc("2.2.0", "key", "Takes away a key's deadline."),
    row("ttl", 2, READ | FAST, |cx, args| ttl(cx, args, Seconds)).keys(SHOWN).tips(&["nondeterministic_output"])
        .doc("1.0.0", "key", "Returns the seconds that a key has left: -1 if it has no deadline, -2 if it is missing."),
    row("pttl", 2, READ | FAST, |cx, args| ttl(cx, args, Millis)).keys(SHOWN).tips(&["nondeterministic_output"])
        .doc("2.6.0", "key", "Like TTL, in milliseconds."),
    row("expiretime", 2, READ | FAST, |cx, args| ttl(cx, args, UnixSeconds)).keys(SHOWN)
        .doc("7.0.0", "key", "Returns a key's deadline as a Unix time in seconds: -1 if it has none, -2 if it is missing."),
    row("pexpiretime", 2, READ | FAST, |cx, args| ttl(cx, args, UnixMillis)).keys(SHOWN)
        .doc("7.0.0", "key", "Like EXPIRETIME, in milliseconds."),
]};

fn parse_condition(options: Args<'_>) -> Outcome<Condition> {
    let mut condition = Condition::empty();
    for option in options {
        let unsupported = || Error::quoting("ERR Unsupported option ", as_shown(option), "");
        condition |= Condition::of_option(&Keyword::new(option)).ok_or_else(unsupported)?;
    }
    if condition.contains(Condition::NX) && condition.intersects(!Condition::NX) {
        Err(Error::fixed("ERR NX and XX, GT or LT options at the same time are not compatible"))
    } else if condition.contains(Condition::GT | Condition::LT) {
        Err(Error::fixed("ERR GT and LT options at the same time are not compatible"))
    } else {
        Ok(condition)
    }
}

/// Redis's errors show an option up to a zero byte, and without final line breaks.
#[cold]
pub fn as_shown(option: &[u8]) -> &[u8] {
    let mut shown = option.split(|&byte| byte == 0).next().unwrap_or_default();
    while let [start @ .., b'\r' | b'\n'] = shown {
        shown = start;
    }
    shown
}

fn expire(cx: &mut Context<'_>, mut args: Args<'_>, unit: TimeUnit) -> Outcome {
    let (key, amount, condition) = (args.key()?, args.bytes()?, parse_condition(args)?);
    let deadline_ms = unit.deadline_ms(cx, key, int(amount)?).ok_or_else(|| invalid_expire_time(cx))?;
    let fate = Fate::at(cx, deadline_ms);
    let mut entry = cx.store.entry(key);
    let is_allowed = entry.exists() && condition.allows(entry.deadline_ms(), deadline_ms);
    if is_allowed {
        fate.apply(&mut entry);
        fate.log(cx, key);
    }
    cx.reply.flag(is_allowed);
    Ok(())
}

fn persist(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.flag(Fate::Lives(Expiry::Never).apply(&mut cx.store.entry(args.key()?)));
    Ok(())
}

fn ttl(cx: &mut Context<'_>, mut args: Args<'_>, unit: TimeUnit) -> Outcome {
    let now_ms = cx.store.now_ms();
    let nearest_second = |ms: i64| ms / 1000 + i64::from(ms % 1000 >= 500);
    cx.reply.int(match (cx.store.peek(args.key()?).map(Item::deadline_ms), unit) {
        (None, _) => -2,
        (Some(None), _) => -1,
        (Some(Some(deadline_ms)), Seconds) => nearest_second((deadline_ms - now_ms).max(0)),
        (Some(Some(deadline_ms)), Millis) => (deadline_ms - now_ms).max(0),
        (Some(Some(deadline_ms)), UnixSeconds) => nearest_second(deadline_ms),
        (Some(Some(deadline_ms)), UnixMillis) => deadline_ms,
    });
    Ok(())
}
