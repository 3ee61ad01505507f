//! `DEBUG`, for test suites and tools. Nothing here crashes the server on purpose.

mod protocol;

use std::time::Duration;

use super::help::{list_subcommands, misuse};
use super::prelude::*;
use super::ranks::at_least;
use crate::decimal::parse_double;
use crate::durability::Reload;
use crate::engine::{Gates, LOADING};
use crate::rdb_value;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    row("debug", -2, ADMIN | NO_SCRIPT | ANY_TIME, debug)
        .doc("1.0.0", "subcommand [arg [arg ...]]", "Serves tests and tools, if enable-debug-command allows. DEBUG HELP lists how."),
]};

/// These stay out of the table, since `COMMAND` and ACL know `DEBUG` as one command.
#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    row("debug|digest", 2, 0, digest).doc("", "", "Returns a digest of all data. It is not Redis's digest."),
    row("debug|digest-value", -2, 0, digest_value).doc("", "[key ...]", "Returns a digest of each key's value and deadline."),
    row("debug|object", 3, 0, object).doc("", "key", "Describes how a key is stored, even if it has expired."),
    row("debug|populate", -3, NO_SCRIPT, populate)
        .doc("", "count [prefix [size]]", "Creates those of the strings key:0, key:1 and so on that are missing."),
    row("debug|reload", -2, 0, reload)
        .doc("", "[NOSAVE] [NOFLUSH] [MERGE]", "Saves a snapshot, and replaces the data with what it holds."),
    row("debug|loadaof", 2, 0, |cx, _| load(cx, Reload::Log)).doc("", "", "Replaces the data with what the log holds."),
    row("debug|set-active-expire", 3, ANY_TIME, set_active_expire)
        .doc("", "0|1", "With 0, an expired key stays until a command meets it."),
    row("debug|set-disable-deny-scripts", 3, ANY_TIME, allow_in_scripts).doc("", "0|1", "With 1, scripts may call DEBUG."),
    row("debug|sleep", 3, ANY_TIME, sleep).doc("", "seconds", "Stops the whole server for a while."),
    row("debug|protocol", 3, ANY_TIME, protocol::sample).doc("", "type", "Returns a sample of a type of reply."),
    row("debug|error", 3, ANY_TIME, |_, mut args| Err(Error::new(args.bytes()?))).doc("", "text", "Fails with this text."),
    row("debug|log", 3, ANY_TIME, log).doc("", "text", "Writes a line to the server's log."),
    without_effect("debug|dict-resizing", 3, "0|1"),
    without_effect("debug|jmap", 2, ""),
    without_effect("debug|quicklist-packed-threshold", 3, "size"),
    without_effect("debug|replybuffer", 4, "setting value"),
    row("debug|help", 2, ANY_TIME, |cx, _| list_subcommands(cx, "debug", SUBCOMMANDS)).doc("", "", "Lists these subcommands."),
];

const NOT_POSITIVE: &str = "ERR value is out of range, must be positive";

const fn without_effect(name: &'static str, arity: i32, syntax: &'static str) -> Command {
    row(name, arity, ANY_TIME, |cx, _| ok(cx)).doc(
        "",
        syntax,
        "Does nothing: it is for a part that only Redis has.",
    )
}

fn ok(cx: &mut Context<'_>) -> Outcome {
    cx.reply.ok();
    Ok(())
}

fn debug(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let name = args.bytes()?;
    let subcommand = Command { subcommands: SUBCOMMANDS, ..cx.command.clone() }.subcommand(name);
    let subcommand =
        subcommand.filter(|it| it.accepts_len(args.request().len())).ok_or_else(|| misuse(cx, &args))?;
    if cx.server.gates.contains(Gates::LOADING) && !subcommand.is(WHILE_LOADING) {
        return Err(LOADING);
    }
    if cx.server.scripting.is_running && subcommand.is(NO_SCRIPT) {
        return Err(Error::fixed("ERR This Redis command is not allowed from script"));
    }
    (subcommand.handler)(cx, args)
}

/// As wide as Redis's, and likewise all zeros for no data.
fn digest_text(digest: u128) -> String {
    format!("{digest:040x}")
}

fn digest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let now_ms = cx.store.now_ms();
    cx.reply.status(digest_text(rdb_value::store_digest(cx.store, now_ms)));
    Ok(())
}

fn digest_value(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len());
    args.keys()
        .for_each(|key| cx.reply.status(digest_text(cx.store.inspect(key).map_or(0, rdb_value::digest))));
    Ok(())
}

fn object(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    /// A payload's type, version and checksum.
    const FRAME_BYTES: usize = 11;
    const LRU_CLOCK_PERIOD_SECS: u64 = 1 << 24;

    let (key, compresses) = (args.key()?, cx.server.config.rdbcompression);
    cx.store.pause_expiry(true);
    let stored =
        cx.store.inspect(key).map(|item| (item.encoding_name(), rdb_value::dump(item, compresses).len()));
    let idle_secs = cx.store.idle_seconds(key).filter(|_| !cx.store.settings().policy.counts_frequency());
    cx.store.pause_expiry(false);
    let ((encoding, payload_bytes), idle_secs) = (stored.ok_or(Error::NO_SUCH_KEY)?, idle_secs.unwrap_or(0));
    let used_at = (cx.store.now_ms() as u64 / 1000).saturating_sub(idle_secs) % LRU_CLOCK_PERIOD_SECS;
    // Items move, so they have no address to show.
    cx.reply.status(format!(
        "Value at:0x0 refcount:1 encoding:{encoding} serializedlength:{} lru:{used_at} lru_seconds_idle:{idle_secs}",
        payload_bytes - FRAME_BYTES
    ));
    Ok(())
}

fn populate(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    /// About what a key's number, its value and its place in the store take.
    const KEY_BYTES: usize = 40;

    super::help::at_most(cx, &args, 3)?;
    let (count, prefix) = (at_least(&mut args, 0, NOT_POSITIVE)?, args.next().unwrap_or(b"key"));
    let size = if args.is_empty() { 0 } else { at_least(&mut args, 0, NOT_POSITIVE)? };
    if cx.server.gates.contains(Gates::WRITES_REFUSED) {
        return Err(cx.server.durability.refusal());
    }
    let bytes = count.saturating_mul(size.saturating_add(prefix.len() + KEY_BYTES));
    let limit_bytes = cx.store.settings().memory_limit_bytes.min(crate::system::usable_memory_bytes() / 2);
    if size > cx.server.config.proto_max_bulk_len
        || bytes > limit_bytes.saturating_sub(cx.store.memory_bytes())
    {
        return Err(Error::fixed("OOM there is no room for so much data"));
    }
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        if !cx.store.contains(Key::new(&key)) {
            let mut value = format!("value:{number}").into_bytes();
            value.resize(if size == 0 { value.len() } else { size }, 0);
            cx.store.entry(Key::new(&key)).set_string(&value, None.into());
            cx.log(&[b"SET", &key, &value]);
        }
    }
    ok(cx)
}

fn reload(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut saves, mut flushes) = (true, true);
    while let Some(option) = args.keyword() {
        match &*option {
            b"nosave" => saves = false,
            b"noflush" => flushes = false,
            // The file's keys always replace those that are there.
            b"merge" => {}
            _ => {
                return Err(Error::fixed(
                    "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.",
                ));
            }
        }
    }
    load(cx, Reload::Snapshot { saves, flushes })
}

fn load(cx: &mut Context<'_>, reload: Reload) -> Outcome {
    // The files cannot hold half of a transaction.
    if cx.is_nested() {
        return Err(Error::fixed("ERR Command not allowed inside a transaction"));
    }
    let file = if reload == Reload::Log { "AOF files" } else { "RDB dump" };
    cx.engine()
        .reload(reload)
        .map_err(|error| Error::new(format!("ERR Error trying to load the {file}: {error}")))?;
    ok(cx)
}

fn set_active_expire(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.store.expire_only_on_access(args.int()? == 0);
    ok(cx)
}

fn allow_in_scripts(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.server.scripting.may_call_debug = args.int()? != 0;
    ok(cx)
}

fn sleep(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let secs = parse_double(args.bytes()?).unwrap_or(0.0);
    let span = Duration::try_from_secs_f64(secs).unwrap_or_default();
    std::thread::sleep(span);
    if !cx.is_nested() {
        cx.server.set_time(cx.server.now_us + span.as_micros() as i64, cx.store);
    }
    ok(cx)
}

fn log(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    log::warn!("DEBUG LOG: {}", String::from_utf8_lossy(args.bytes()?));
    ok(cx)
}
