//! Reading the log of slow commands.

use super::help::help;
use super::prelude::*;
use super::server::ON_ALL_NODES;

const DEFAULT_COUNT: usize = 10;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("slowlog").doc("2.2.12", "", "Shows the commands that took longer than slowlog-log-slower-than."),
    row("slowlog|get", -2, ADMIN | ANY_TIME, get).tips(&["request_policy:all_nodes", "nondeterministic_output"])
        .doc("2.2.12", "[count]",
            "Returns the latest slow commands (10 by default, -1 for all): id, Unix time, microseconds, \
             arguments, client address and client name."),
    row("slowlog|len", 2, ADMIN | ANY_TIME, len)
        .tips(&["request_policy:all_nodes", "response_policy:agg_sum", "nondeterministic_output"])
        .doc("2.2.12", "", "Counts the slow commands that are kept."),
    row("slowlog|reset", 2, ADMIN | ANY_TIME, reset).tips(ON_ALL_NODES)
        .doc("2.2.12", "", "Forgets the slow commands."),
    row("slowlog|help", 2, ANY_TIME, help).doc("6.2.0", "", "Lists these subcommands."),
]};

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = match args.rest() {
        [] => DEFAULT_COUNT,
        [count] => match crate::args::int(count) {
            Ok(count @ -1..) => usize::try_from(count).unwrap_or(usize::MAX),
            _ => return Err(Error::fixed("ERR count should be greater than or equal to -1")),
        },
        _ => {
            let lead = "ERR unknown subcommand or wrong number of arguments for '";
            return Err(Error::quoting(lead, args.request()[1], "'. Try SLOWLOG HELP."));
        }
    };
    let entries = cx.server.slowlog.entries.iter().take(count);
    cx.reply.array(entries.len());
    for entry in entries {
        cx.reply.array(6);
        cx.reply.int(entry.id as i64);
        cx.reply.int(entry.unix_seconds);
        cx.reply.int(entry.duration_us as i64);
        cx.reply.array(entry.request.len());
        entry.request.iter().for_each(|arg| cx.reply.bulk(arg));
        cx.reply.bulk(&entry.client_address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.server.slowlog.entries.len());
    Ok(())
}

fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.slowlog.entries.clear();
    cx.reply.ok();
    Ok(())
}
