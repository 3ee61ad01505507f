//! Keys of any type.

use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("del", -2, WRITE, del).keys(&[keys(1, -1, 1, RM | DELETE)])
        .tips(&["request_policy:multi_shard", "response_policy:agg_sum"])
        .doc("1.0.0", "key [key ...]", "Deletes keys. Large values are freed in the background."),
    row("dbsize", 1, READ | FAST, dbsize).tips(&["request_policy:all_shards", "response_policy:agg_sum"])
        .doc("1.0.0", "", "Counts the keys of the selected database."),
]};

fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let deleted = args.keys().filter(|&key| cx.store.entry(key).remove()).count();
    cx.reply.count(deleted);
    Ok(())
}

fn dbsize(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.store.summary(cx.session.db).keys);
    Ok(())
}
