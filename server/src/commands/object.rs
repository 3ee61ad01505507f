//! How a key is stored and used. Looking does not count as a use.

use super::prelude::*;

const INSPECTED: &[KeySpec] = &[key(2, RO)];
const VARIES: &[&str] = &["nondeterministic_output"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    container("object").doc("2.2.3", "", "Shows how a key is stored and used."),
    row("object|encoding", 3, READ, encoding).keys(INSPECTED).tips(VARIES)
        .doc("2.2.3", "key", "Names the Redis encoding that is nearest to how a value is stored."),
    row("object|freq", 3, READ, freq).keys(INSPECTED).tips(VARIES)
        .doc("4.0.0", "key", "Returns a key's logarithmic use counter, under an LFU policy."),
    row("object|idletime", 3, READ, idletime).keys(INSPECTED).tips(VARIES)
        .doc("2.2.3", "key", "Returns the seconds since a key was last used, under any policy but LFU."),
    row("object|refcount", 3, READ, refcount).keys(INSPECTED).tips(VARIES)
        .doc("2.2.3", "key", "Returns 1 for a key that exists, as each key owns its value."),
    row("object|help", 2, ANY_TIME, super::help::help).doc("6.2.0", "", "Lists these subcommands."),
]};

fn encoding(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.store.peek(args.key()?).map(Item::encoding_name));
    Ok(())
}

fn freq(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let frequency = cx.store.frequency(args.key()?);
    if frequency.is_some() && !cx.store.settings().policy.counts_frequency() {
        return Err(not_tracked("not selected, access frequency"));
    }
    reply_figure(cx, frequency.map(usize::from))
}

fn idletime(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let seconds = cx.store.idle_seconds(args.key()?);
    if seconds.is_some() && cx.store.settings().policy.counts_frequency() {
        return Err(not_tracked("selected, idle time"));
    }
    reply_figure(cx, seconds.map(|seconds| seconds as usize))
}

fn refcount(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let count = cx.store.peek(args.key()?).map(|_| 1);
    reply_figure(cx, count)
}

fn reply_figure(cx: &mut Context<'_>, figure: Option<usize>) -> Outcome {
    match figure {
        Some(figure) => cx.reply.count(figure),
        None => cx.reply.null(),
    }
    Ok(())
}

fn not_tracked(reason: &str) -> Error {
    Error::new(format!(
        "ERR An LFU maxmemory policy is {reason} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}
