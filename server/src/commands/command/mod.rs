//! `COMMAND`: the table, as clients and proxies read it.

mod docs;
mod info;

use std::sync::LazyLock;

use bytes::Bytes;
use slabline_protocol::{Reply, Version};

use super::help::help;
use super::prelude::*;
use crate::args::Keyword;
use crate::glob;

const UNORDERED: &[&str] = &["nondeterministic_output_order"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: category::CONNECTION, rows: &[
    row("command", -1, ANY_TIME, describe).tips(UNORDERED)
        .doc("2.8.13", "", "Returns the arity, flags and key positions of every command."),
    row("command|count", 2, ANY_TIME, count)
        .doc("2.8.13", "", "Counts the commands, without subcommands."),
    row("command|info", -2, ANY_TIME, describe).tips(UNORDERED)
        .doc("2.8.13", "[command-name [command-name ...]]",
            "Returns the arity, flags and key positions of these commands, or of all."),
    row("command|docs", -2, ANY_TIME, document).tips(UNORDERED)
        .doc("7.0.0", "[command-name [command-name ...]]",
            "Returns the summary and arguments of these commands, or of all."),
    row("command|list", -2, ANY_TIME, list).tips(UNORDERED)
        .doc("7.0.0", "[FILTERBY <MODULE module-name|ACLCAT category|PATTERN pattern>]",
            "Returns the names of commands and subcommands."),
    row("command|getkeys", -3, ANY_TIME, get_keys)
        .doc("2.8.13", "command [arg [arg ...]]", "Picks out the keys of a request, without running it."),
    row("command|getkeysandflags", -3, ANY_TIME, get_keys_and_flags)
        .doc("7.0.0", "command [arg [arg ...]]", "Picks out the keys of a request, and says what it does to each."),
    row("command|help", 2, ANY_TIME, help).doc("5.0.0", "", "Lists these subcommands."),
]};

/// The commands that `names` name, such as `get` or `config|get`; or all, if there are no names.
fn named(table: &Table, names: Args<'_>) -> Vec<Option<&'static Command>> {
    if names.is_empty() {
        offered(table).map(Some).collect()
    } else {
        names.map(|name| table.named(name)).collect()
    }
}

fn offered(table: &Table) -> impl Iterator<Item = &'static Command> {
    table.commands().iter().filter(|command| table.offers(command))
}

fn count(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.server.config.commands.offered_count());
    Ok(())
}

/// By protocol version and command id. Some clients ask for all of them on each connection.
static INFOS: [LazyLock<Vec<Vec<u8>>>; 2] =
    [LazyLock::new(|| encode_infos(Version::Resp2)), LazyLock::new(|| encode_infos(Version::Resp3))];

fn encode_infos(version: Version) -> Vec<Vec<u8>> {
    let mut infos = vec![Vec::new(); TABLE.id_count()];
    for command in TABLE.all() {
        let mut reply = Reply::in_version(version);
        info::write(&mut reply, command);
        reply.pieces().for_each(|piece| infos[command.id].extend_from_slice(&piece));
    }
    infos
}

/// Those of the whole table, end to end.
static ALL_INFOS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let joined =
        |infos: &[Vec<u8>]| TABLE.commands().iter().flat_map(|command| &infos[command.id]).copied().collect();
    INFOS.each_ref().map(|infos| joined(infos))
});

fn describe(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.is_empty() && cx.server.config.commands.offers_all() {
        cx.reply.array(TABLE.commands().len());
        cx.reply.raw_shared(Bytes::from_static(&ALL_INFOS[usize::from(cx.reply.is_resp3())]));
        return Ok(());
    }
    let commands = named(&cx.server.config.commands, args);
    cx.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => cx.reply.raw(&INFOS[usize::from(cx.reply.is_resp3())][command.id]),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn document(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let commands: Vec<_> = named(&cx.server.config.commands, args).into_iter().flatten().collect();
    cx.reply.map(commands.len());
    commands.iter().for_each(|command| docs::write(cx.reply, command));
    Ok(())
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut commands: Vec<_> =
        TABLE.all().filter(|command| cx.server.config.commands.offers(command)).collect();
    match args.rest() {
        [] => {}
        [keyword, filter, value] if keyword.eq_ignore_ascii_case(b"filterby") => match &*Keyword::new(filter)
        {
            b"module" => commands.clear(),
            b"aclcat" => {
                let category = category::named(value).unwrap_or_default();
                commands.retain(|command| command.categories & category != 0);
            }
            b"pattern" => {
                commands.retain(|command| glob::matches_ignore_case(value, command.name.as_bytes()))
            }
            _ => return Err(Error::SYNTAX),
        },
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.array(commands.len());
    commands.iter().for_each(|command| cx.reply.bulk(command.name));
    Ok(())
}

fn get_keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let keys = keys_of(&cx.server.config.commands, args.rest())?;
    cx.reply.array(keys.len());
    keys.iter().for_each(|(key, _)| cx.reply.bulk(key));
    Ok(())
}

fn get_keys_and_flags(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let keys = keys_of(&cx.server.config.commands, args.rest())?;
    cx.reply.array(keys.len());
    for (key, flags) in keys {
        cx.reply.array(2);
        cx.reply.bulk(key);
        info::write_flags(cx.reply, "", flags, KEY_FLAG_NAMES);
    }
    Ok(())
}

/// Each key of a request, with its flags.
fn keys_of<'a>(table: &Table, request: &[&'a [u8]]) -> Outcome<Vec<(&'a [u8], u32)>> {
    let command = table.resolve(request).ok_or(Error::fixed("ERR Invalid command specified"))?;
    if command.keys.iter().all(|spec| spec.flags & NOT_KEY != 0) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if !command.accepts_len(request.len()) {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    let fits = command.locate_keys(request, |position, flags| {
        keys.push((request[position], command.narrow_key_flags(request, flags)));
    });
    match (fits && !keys.is_empty(), command.is(NO_MANDATORY_KEYS)) {
        (true, _) => Ok(keys),
        (false, true) => Ok(Vec::new()),
        (false, false) => Err(Error::fixed("ERR Invalid arguments specified for command")),
    }
}
