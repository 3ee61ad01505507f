//! Running and managing libraries of Lua functions.

use slabline_persistence::rdb::{ErrorKind, Reader, Writer};

use super::help::help;
use super::prelude::*;
use super::script::{ANY_USE, ON_THE_BUSY_SHARD, READ_ONLY_USE, RUNS_LUA, is_flush_mode, key_count, kill};
use crate::args::int;
use crate::engine::Mode;
use crate::glob;
use crate::scripting::{self, Call, Policy};

const ON_ALL_SHARDS: &[&str] = &["request_policy:all_shards", "response_policy:all_succeeded"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "scripting", categories: category::SCRIPTING, rows: &[
    row("fcall", -3, RUNS_LUA | MAY_WRITE, fcall).keys(ANY_USE)
        .doc("7.0.0", "function numkeys [key [key ...]] [arg [arg ...]]", "Runs a function."),
    row("fcall_ro", -3, RUNS_LUA | READ, fcall).keys(READ_ONLY_USE)
        .doc("7.0.0", "function numkeys [key [key ...]] [arg [arg ...]]", "Runs a function that has the flag no-writes."),
    container("function").doc("7.0.0", "", "Manages libraries of Lua functions, which are saved with the data."),
    row("function|load", -3, WRITE | GROWS | NO_SCRIPT, load).tips(ON_ALL_SHARDS)
        .doc("7.0.0", "[REPLACE] function-code", "Adds a library, and returns its name."),
    row("function|delete", 3, WRITE | NO_SCRIPT, delete).tips(ON_ALL_SHARDS)
        .doc("7.0.0", "library-name", "Removes a library."),
    row("function|flush", -2, WRITE | NO_SCRIPT, flush).tips(ON_ALL_SHARDS)
        .doc("7.0.0", "[ASYNC|SYNC]", "Removes all libraries."),
    row("function|list", -2, NO_SCRIPT, list).tips(&["nondeterministic_output_order"])
        .doc("7.0.0", "[LIBRARYNAME library-name-pattern] [WITHCODE]", "Describes libraries and their functions."),
    row("function|stats", 2, NO_SCRIPT | WHILE_BUSY, stats)
        .tips(&["nondeterministic_output", "request_policy:all_shards", "response_policy:special"])
        .doc("7.0.0", "", "Shows the function that is keeping the server busy, and counts libraries and functions."),
    row("function|kill", 2, NO_SCRIPT | WHILE_BUSY, |cx, _| kill(cx, true)).tips(ON_THE_BUSY_SHARD)
        .doc("7.0.0", "", "Stops the function that is keeping the server busy, unless it has written."),
    row("function|dump", 2, NO_SCRIPT, dump)
        .doc("7.0.0", "", "Returns all libraries as a payload for FUNCTION RESTORE."),
    row("function|restore", -3, WRITE | GROWS | NO_SCRIPT, restore).tips(ON_ALL_SHARDS)
        .doc("7.0.0", "serialized-value [FLUSH|APPEND|REPLACE]", "Adds all the libraries of a payload, or none."),
    row("function|help", 2, ANY_TIME, help).doc("7.0.0", "", "Lists these subcommands."),
]};

fn fcall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = args.request();
    let function =
        cx.server.scripting.libraries.function(request[1]).ok_or(Error::fixed("ERR Function not found"))?;
    let declared = int(request[2]).or(Err(Error::fixed("ERR Bad number of keys provided")))?;
    let (name, key_count) = (function.name.as_bytes(), key_count(request, declared)?);
    let (code, flags) = (function.callback, function.flags);
    scripting::run(cx, &Call { code, flags, is_function: true, name, request, key_count })
}

/// What the log holds was quick enough once, and must load however slow the machine is now.
fn is_timed(cx: &Context<'_>) -> bool {
    !cx.session.mode.contains(Mode::REPLAYING)
}

fn load(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (source, options) = args.rest().split_last().ok_or(Error::SYNTAX)?;
    if let Some(option) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"replace")) {
        return Err(Error::quoting("ERR Unknown option given: ", option, ""));
    }
    let (policy, is_timed) =
        (if options.is_empty() { Policy::Append } else { Policy::Replace }, is_timed(cx));
    let name = cx.server.scripting.load_library(source, policy, is_timed, &cx.server.config)?;
    cx.store.journal().count_write();
    cx.reply.bulk(name);
    Ok(())
}

fn confirm_change(cx: &mut Context<'_>) -> Outcome {
    cx.store.journal().count_write();
    cx.reply.ok();
    Ok(())
}

fn delete(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    if !cx.server.scripting.libraries.delete(args.bytes()?) {
        return Err(Error::fixed("ERR Library not found"));
    }
    confirm_change(cx)
}

fn at_most(args: &Args<'_>, len: usize) -> Outcome {
    let lead = "ERR unknown subcommand or wrong number of arguments for '";
    if args.len() <= len {
        Ok(())
    } else {
        Err(Error::quoting(lead, args.request()[1], "'. Try FUNCTION HELP."))
    }
}

fn flush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    at_most(&args, 1)?;
    if !is_flush_mode(args) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    cx.server.scripting.libraries = Default::default();
    confirm_change(cx)
}

fn list(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(&option) = args.rest().first() {
        if !with_code && args.take_keyword("withcode") {
            with_code = true;
        } else if pattern.is_none() && args.take_keyword("libraryname") {
            pattern = Some(args.next().ok_or(Error::fixed("ERR library name argument was not given"))?);
        } else {
            return Err(Error::quoting("ERR Unknown argument ", option, ""));
        }
    }
    let (reply, libraries) = (&mut *cx.reply, cx.server.scripting.libraries.iter());
    let libraries = libraries.filter(|library| {
        pattern.is_none_or(|pattern| glob::matches_ignore_case(pattern, library.name.as_bytes()))
    });
    reply.array(libraries.clone().count());
    for library in libraries {
        reply.map(3 + usize::from(with_code));
        ["library_name", &library.name, "engine", "LUA", "functions"]
            .iter()
            .for_each(|text| reply.bulk(text));
        reply.array(library.functions.len());
        for function in &library.functions {
            reply.map(3);
            ["name", &function.name, "description"].iter().for_each(|text| reply.bulk(text));
            reply.bulk_or_null(function.description.as_ref());
            reply.bulk("flags");
            reply.set(function.flags.names().count());
            function.flags.names().for_each(|name| reply.status(name));
        }
        if with_code {
            reply.bulk("library_code");
            reply.bulk(&library.source);
        }
    }
    Ok(())
}

fn stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (reply, server) = (&mut *cx.reply, &*cx.server);
    if let Some(busy) = server.busy.filter(|busy| !busy.is_function) {
        return Err(busy.error());
    }
    reply.map(2);
    reply.bulk("running_script");
    if let Some(running) = &server.scripting.running {
        reply.map(3);
        [b"name", &*running.name, b"command"].iter().for_each(|text| reply.bulk(text));
        reply.array(running.request.len());
        running.request.iter().for_each(|arg| reply.bulk(arg));
        reply.bulk("duration_ms");
        reply.int(
            server.stopwatch.micros(server.stopwatch.now().saturating_sub(running.started_tick)) as i64
                / 1000,
        );
    } else {
        reply.null();
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(server.scripting.libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(server.scripting.libraries.function_count());
    Ok(())
}

fn dump(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let mut writer = Writer::payload(Vec::new()).with_compression(cx.server.config.rdbcompression);
    let written =
        cx.server.scripting.libraries.iter().try_for_each(|library| writer.library(&library.source));
    cx.reply.bulk(written.and_then(|()| writer.finish()).expect("a vector takes it all"));
    Ok(())
}

fn restore(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    at_most(&args, 2)?;
    let payload = args.bytes()?;
    let policy = match args.keyword().as_deref() {
        None | Some(b"append") => Policy::Append,
        Some(b"replace") => Policy::Replace,
        Some(b"flush") => Policy::Flush,
        _ => {
            return Err(Error::fixed(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let reader =
        Reader::payload(payload).or(Err(Error::fixed("ERR DUMP payload version or checksum are wrong")))?;
    let sources =
        reader.payload_libraries(cx.client_limit(cx.server.config.script_memory_limit)).map_err(|error| {
            match *error.kind {
                ErrorKind::Unsupported(_) => Error::fixed("ERR given type is not a function"),
                _ => Error::fixed("ERR Failed loading library payload"),
            }
        })?;
    let is_timed = is_timed(cx);
    cx.server.scripting.load_libraries(&sources, policy, is_timed, &cx.server.config)?;
    confirm_change(cx)
}
