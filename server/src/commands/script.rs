//! Running and managing Lua scripts.

use super::help::help;
use super::prelude::*;
use super::server::ON_ALL_NODES;
use crate::args::int;
use crate::engine::Mode;
use crate::scripting::{self, Call, Sha};

pub const RUNS_LUA: u32 = NO_SCRIPT | WHILE_STALE | SKIP_MONITOR | NO_MANDATORY_KEYS;
pub const ANY_USE: &[KeySpec] = &[counted_keys(2, 1, RW | ACCESS | UPDATE)];
pub const READ_ONLY_USE: &[KeySpec] = &[counted_keys(2, 1, RO | ACCESS)];
pub const ON_THE_BUSY_SHARD: &[&str] = &["request_policy:all_shards", "response_policy:one_succeeded"];

const NO_SUCH_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "scripting", categories: category::SCRIPTING, rows: &[
    row("eval", -3, RUNS_LUA | MAY_WRITE, eval).keys(ANY_USE)
        .doc("2.6.0", "script numkeys [key [key ...]] [arg [arg ...]]", "Runs a Lua script."),
    row("eval_ro", -3, RUNS_LUA | READ, eval).keys(READ_ONLY_USE)
        .doc("7.0.0", "script numkeys [key [key ...]] [arg [arg ...]]", "Runs a Lua script that may not write."),
    row("evalsha", -3, RUNS_LUA | MAY_WRITE, evalsha).keys(ANY_USE)
        .doc("2.6.0", "sha1 numkeys [key [key ...]] [arg [arg ...]]", "Runs a cached script."),
    row("evalsha_ro", -3, RUNS_LUA | READ, evalsha).keys(READ_ONLY_USE)
        .doc("7.0.0", "sha1 numkeys [key [key ...]] [arg [arg ...]]", "Runs a cached script that may not write."),
    container("script").doc("2.6.0", "", "Manages the cache of Lua scripts."),
    row("script|load", 3, NO_SCRIPT | WHILE_STALE, load).tips(ON_ALL_NODES)
        .doc("2.6.0", "script", "Caches a script until SCRIPT FLUSH, and returns its SHA-1 digest."),
    row("script|exists", -3, NO_SCRIPT, exists).tips(&["request_policy:all_shards", "response_policy:agg_logical_and"])
        .doc("2.6.0", "sha1 [sha1 ...]", "Tells which of these scripts are cached."),
    row("script|flush", -2, NO_SCRIPT, flush).tips(ON_ALL_NODES)
        .doc("2.6.0", "[ASYNC|SYNC]", "Forgets all scripts."),
    row("script|kill", 2, NO_SCRIPT | WHILE_BUSY, |cx, _| kill(cx, false)).tips(ON_THE_BUSY_SHARD)
        .doc("2.6.0", "", "Stops the script that is keeping the server busy, unless it has written."),
    row("script|debug", 3, NO_SCRIPT, debug)
        .doc("3.2.0", "YES|SYNC|NO", "Accepts NO; there is no Lua debugger."),
    row("script|help", 2, ANY_TIME, help).doc("5.0.0", "", "Lists these subcommands."),
]};

/// Checks the number of keys that a request to run Lua declares.
#[inline]
pub fn key_count(request: &[&[u8]], declared: i64) -> Outcome<usize> {
    match usize::try_from(declared) {
        Ok(count) if count <= request.len() - 3 => Ok(count),
        Ok(_) => Err(Error::fixed("ERR Number of keys can't be greater than number of args")),
        Err(_) => Err(Error::fixed("ERR Number of keys can't be negative")),
    }
}

fn eval(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = args.request();
    let key_count = key_count(request, int(request[2])?)?;
    let sha = cache(cx, request[1], true)?;
    run(cx, &sha, request, key_count)
}

fn evalsha(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = args.request();
    let sha = Sha::parse(request[1]).ok_or(NO_SUCH_SCRIPT)?;
    run(cx, &sha, request, key_count(request, int(request[2])?)?)
}

fn run(cx: &mut Context<'_>, sha: &Sha, request: &[&[u8]], key_count: usize) -> Outcome {
    let (code, flags) = cx.server.scripting.scripts.find(sha).ok_or(NO_SUCH_SCRIPT)?;
    let call = Call { code, flags, is_function: false, name: &sha.0, request, key_count };
    if cx.session.mode.contains(Mode::REPLAYING) { replay(cx, &call) } else { scripting::run(cx, &call) }
}

/// Before version 7, Redis could log a script itself in place of its effects, even one that met an error or
/// ended in one. It does the same again here, and what it wrote up to then stands.
#[cold]
fn replay(cx: &mut Context<'_>, call: &Call<'_>) -> Outcome {
    let (earlier_error, closing) = (cx.session.replay_error.take(), cx.session.mode & Mode::CLOSING);
    let outcome = scripting::run(cx, call);
    let met_error = std::mem::replace(&mut cx.session.replay_error, earlier_error).is_some();
    cx.session.mode = (cx.session.mode - Mode::CLOSING) | closing;
    match outcome {
        // A script's own error names it. Any other comes of this server's limits, and is new.
        Err(error) if memchr::memmem::find(error.text(), call.name).is_none() => return Err(error),
        Err(error) => cx.reply.error(error.text()),
        Ok(()) if !met_error => return Ok(()),
        Ok(()) => {}
    }
    if !std::mem::replace(&mut cx.server.durability.has_replayed_script_error, true) {
        log::warn!("The replayed script {} met an error; its other writes stand", call.name.escape_ascii());
    }
    Ok(())
}

fn cache(cx: &mut Context<'_>, source: &[u8], is_evictable: bool) -> Outcome<Sha> {
    let (sha, server) = (Sha::of(source), &mut *cx.server);
    if !server.scripting.scripts.contains(&sha) {
        server.stats.evicted_scripts +=
            server.scripting.add_script(sha, source, is_evictable, &server.config)?;
    }
    Ok(sha)
}

fn load(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let sha = cache(cx, args.bytes()?, false)?;
    cx.server.scripting.scripts.pin(&sha);
    cx.reply.bulk(sha.0);
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len());
    for text in args {
        cx.reply.flag(Sha::parse(text).is_some_and(|sha| cx.server.scripting.scripts.contains(&sha)));
    }
    Ok(())
}

/// Whether the arguments are at most a way to flush. Both ways are the same.
pub fn is_flush_mode(mut args: Args<'_>) -> bool {
    let _ = args.take_keyword("async") || args.take_keyword("sync");
    args.is_empty()
}

fn flush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if !is_flush_mode(args) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    cx.server.scripting.scripts = Default::default();
    cx.reply.ok();
    Ok(())
}

pub fn kill(cx: &mut Context<'_>, is_function: bool) -> Outcome {
    let busy = cx.server.busy.ok_or(Error::fixed("NOTBUSY No scripts in execution right now."))?;
    if busy.has_written {
        return Err(Error::fixed(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either \
             wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
        ));
    }
    if busy.is_function != is_function {
        return Err(busy.error());
    }
    cx.server.kill_script = true;
    cx.reply.ok();
    Ok(())
}

fn debug(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    match args.keyword().as_deref() {
        Some(b"no") => cx.reply.ok(),
        Some(b"yes" | b"sync") => return Err(Error::fixed("ERR Slabline has no Lua debugger")),
        _ => return Err(Error::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}
