//! Whole databases.

use super::prelude::*;
use crate::args::int;

const ON_ALL_SHARDS: &[&str] = &["request_policy:all_shards", "response_policy:all_succeeded"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: category::KEYSPACE, rows: &[
    row("dbsize", 1, READ | FAST, dbsize).tips(&["request_policy:all_shards", "response_policy:agg_sum"])
        .doc("1.0.0", "", "Counts the keys of the selected database."),
    row("swapdb", 3, WRITE | FAST, swapdb).acl(category::DANGEROUS)
        .doc("4.0.0", "index1 index2", "Exchanges the contents of two databases, for all clients."),
    row("flushdb", -1, WRITE, flushdb).acl(category::DANGEROUS).tips(ON_ALL_SHARDS)
        .doc("1.0.0", "[ASYNC|SYNC]", "Empties the selected database at once, and frees its memory in the background."),
    row("flushall", -1, WRITE, flushall).acl(category::DANGEROUS).tips(ON_ALL_SHARDS)
        .doc("1.0.0", "[ASYNC|SYNC]", "Empties every database at once, and frees their memory in the background."),
]};

/// The number of a database that exists.
pub fn parse_index(cx: &Context<'_>, arg: &[u8]) -> Outcome<usize> {
    const TOO_WIDE: Error =
        Error::fixed("ERR value is out of range, value must between -2147483648 and 2147483647");
    existing(cx, int(arg)?.try_into().or(Err(TOO_WIDE))?)
}

fn existing(cx: &Context<'_>, index: i32) -> Outcome<usize> {
    let db = usize::try_from(index).ok().filter(|&db| db < cx.store.databases());
    db.ok_or(Error::fixed("ERR DB index is out of range"))
}

fn dbsize(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.store.summary(cx.session.db).keys);
    Ok(())
}

fn swapdb(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut index =
        |error| args.int().ok().and_then(|index| i32::try_from(index).ok()).ok_or(Error::fixed(error));
    let (first, second) = (index("ERR invalid first DB index")?, index("ERR invalid second DB index")?);
    cx.store.swap(existing(cx, first)?, existing(cx, second)?);
    cx.reply.ok();
    Ok(())
}

fn flushdb(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    take_flush_mode(args)?;
    cx.server.flush_db(cx.session.db, cx.store);
    cx.reply.ok();
    Ok(())
}

fn flushall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    take_flush_mode(args)?;
    cx.server.flush_all(cx.store);
    cx.reply.ok();
    Ok(())
}

/// Both modes are the same: the keys are gone, and their bytes credited, before the reply.
fn take_flush_mode(mut args: Args<'_>) -> Outcome {
    if !args.take_keyword("async") {
        args.take_keyword("sync");
    }
    args.finish()
}
