//! The largest keys, the most requested ones, and the prefixes that take the most memory.

use slabline_storage::Store;

use super::help::help;
use super::prelude::*;
use crate::engine::ReplyLater;
use crate::inspect::prefixes::{DEFAULT_DEPTH, MAX_DEPTH, Prefixes};

const DEFAULT_COUNT: usize = 10;
const MAX_COUNT: usize = 1000;

/// Making room in a table of prefixes takes time in proportion to this, and cannot pause.
const PREFIXES_KEPT: usize = 2 * MAX_COUNT;
const KEYS_PER_STEP: usize = 256;

const TOPKEYS: u32 = ADMIN | NO_SCRIPT | WHILE_STALE;
const REPORT: &[&str] = &["nondeterministic_output", "request_policy:all_shards", "response_policy:special"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("topkeys").doc("7.4.0", "", "Finds the selected database's big and hot keys. Only Slabline has it."),
    row("topkeys|big", -2, TOPKEYS, big).tips(REPORT)
        .doc("7.4.0", "[COUNT count]", "Returns the largest keys: name, type, bytes and elements."),
    row("topkeys|hot", -2, TOPKEYS, hot).tips(REPORT)
        .doc("7.4.0", "[COUNT count]", "Returns the most requested keys: name and estimated requests per second."),
    row("topkeys|prefix", -2, TOPKEYS, prefix).tips(REPORT)
        .doc("7.4.0", "[COUNT count] [DEPTH depth]",
            "Scans in the background, and returns the prefixes that take the most memory: prefix, keys and bytes."),
    row("topkeys|help", 2, ANY_TIME, help).doc("7.4.0", "", "Lists these subcommands."),
]};

/// Reads `COUNT`, and `DEPTH` if there is a place for it.
fn parse_options(mut args: Args<'_>, mut depth: Option<&mut usize>) -> Outcome<usize> {
    let mut count = DEFAULT_COUNT;
    while let Some(option) = args.keyword() {
        let (name, setting, max) = match (&*option, depth.as_deref_mut()) {
            (b"count", _) => ("COUNT", &mut count, MAX_COUNT),
            (b"depth", Some(depth)) => ("DEPTH", depth, MAX_DEPTH),
            _ => return Err(Error::SYNTAX),
        };
        let value = usize::try_from(args.int()?).ok().filter(|value| (1..=max).contains(value));
        *setting = value.ok_or_else(|| Error::new(format!("ERR {name} must be from 1 to {max}")))?;
    }
    Ok(count)
}

fn big(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let items = cx.store.largest(parse_options(args, None)?);
    cx.reply.array(items.len());
    for item in items {
        cx.reply.array(4);
        cx.reply.bulk(item.key());
        cx.reply.bulk(item.type_name());
        cx.reply.count(item.memory_bytes());
        cx.reply.count(item.value().size());
    }
    Ok(())
}

fn hot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = parse_options(args, None)?;
    let mut keys = cx.server.hot_keys.hottest(cx.store, cx.server.now_ms());
    keys.truncate(count);
    cx.reply.array(keys.len());
    for (name, rate) in keys {
        cx.reply.array(2);
        cx.reply.bulk(name);
        cx.reply.int(rate as i64);
    }
    Ok(())
}

fn prefix(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut depth = DEFAULT_DEPTH;
    let count = parse_options(args, Some(&mut depth))?;
    let (db, mut cursor, mut prefixes) = (cx.session.db, 0, Prefixes::new(depth, PREFIXES_KEPT));
    cx.reply.later(0, move |store, reply| {
        let scan = |store: &mut Store| {
            store.scan(cursor, KEYS_PER_STEP, |item| prefixes.add(item.key(), item.memory_bytes() as u64))
        };
        cursor = store.within(db, scan);
        if cursor == 0 {
            let rows = prefixes.take_largest(count);
            reply.array(rows.len());
            for (prefix, tally) in rows {
                reply.array(3);
                reply.bulk(prefix);
                reply.int(tally.keys as i64);
                reply.int(tally.bytes as i64);
            }
        }
        cursor != 0
    });
    Ok(())
}
