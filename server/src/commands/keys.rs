//! Keys of any type.

use super::database::parse_index;
use super::prelude::*;

const SUMMED: &[&str] = &["request_policy:multi_shard", "response_policy:agg_sum"];
const RENAMED: KeySpec = key(1, RW | ACCESS | DELETE);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("del", -2, WRITE | BRIEF, del).keys(&[keys(1, -1, 1, RM | DELETE)]).tips(SUMMED)
        .doc("1.0.0", "key [key ...]", "Deletes keys. Large values are freed in the background."),
    row("unlink", -2, WRITE | FAST, del).keys(&[keys(1, -1, 1, RM | DELETE)]).tips(SUMMED)
        .doc("4.0.0", "key [key ...]", "Another name for DEL."),
    row("exists", -2, READ | FAST, exists).keys(&[keys(1, -1, 1, RO)]).tips(SUMMED)
        .doc("1.0.0", "key [key ...]", "Counts the given keys that exist."),
    row("touch", -2, READ | FAST, touch).keys(&[keys(1, -1, 1, RO)]).tips(SUMMED)
        .doc("3.2.1", "key [key ...]", "Marks keys as just used, and counts those that exist."),
    row("type", 2, READ | FAST, type_name).keys(&[key(1, RO)])
        .doc("1.0.0", "key", "Names the type of a key's value."),
    row("rename", 3, WRITE, rename).keys(&[RENAMED, key(2, OW | UPDATE)])
        .doc("1.0.0", "key newkey", "Gives a value and its deadline another name, replacing any key of that name."),
    row("renamenx", 3, WRITE | FAST, renamenx).keys(&[RENAMED, key(2, OW | INSERT)])
        .doc("1.0.0", "key newkey", "Renames a key unless the new name is taken."),
    row("copy", -3, WRITE | GROWS, copy).keys(&[key(1, RO | ACCESS), key(2, OW | UPDATE)])
        .doc("6.2.0", "source destination [DB destination-db] [REPLACE]", "Copies a value and its deadline to another key."),
    row("move", 3, WRITE | FAST, move_key).keys(&[key(1, RW | ACCESS | UPDATE)])
        .doc("1.0.0", "key db", "Moves a key to another database, unless its name is taken there."),
    row("randomkey", 1, READ, randomkey)
        .tips(&["request_policy:all_shards", "response_policy:special", "nondeterministic_output"])
        .doc("1.0.0", "", "Names a key chosen at random."),
]};

const SAME_KEY: Error = Error::fixed("ERR source and destination objects are the same");

fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(args.keys().filter(|&key| cx.store.entry(key).remove()).count());
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(args.keys().filter(|&key| cx.store.peek(key).is_some()).count());
    Ok(())
}

fn touch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(args.keys().filter(|&key| cx.store.touch(key)).count());
    Ok(())
}

fn type_name(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.status(cx.store.peek(args.key()?).map_or("none", Item::type_name));
    Ok(())
}

fn rename(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (from, to) = (args.key()?, args.key()?);
    rename_if(cx, from, to, from.bytes != to.bytes)?;
    cx.reply.ok();
    Ok(())
}

fn renamenx(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (from, to) = (args.key()?, args.key()?);
    let is_free = !cx.store.contains(to);
    rename_if(cx, from, to, is_free)?;
    cx.reply.flag(is_free);
    Ok(())
}

/// A missing key is an error even if it would have stayed where it is.
fn rename_if(cx: &mut Context<'_>, from: Key<'_>, to: Key<'_>, is_allowed: bool) -> Outcome {
    let mut source = cx.store.entry(from);
    if !source.exists() {
        return Err(Error::NO_SUCH_KEY);
    }
    if is_allowed && let Some(item) = source.take() {
        cx.store.entry(to).put(item);
    }
    Ok(())
}

fn copy(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (from, to) = (args.key()?, args.key()?);
    let (mut db, mut replaces) = (cx.session.db, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"db" => db = parse_index(cx, args.bytes()?)?,
            b"replace" => replaces = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    if db == cx.session.db && from.bytes == to.bytes {
        return Err(SAME_KEY);
    }
    let copied = cx.store.get(from).map(Item::to_owned).is_some_and(|item| {
        cx.store.within(db, |store| {
            let mut target = store.entry(to);
            let is_allowed = replaces || !target.exists();
            if is_allowed {
                target.put(item);
            }
            is_allowed
        })
    });
    cx.reply.flag(copied);
    Ok(())
}

fn move_key(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, db) = (args.key()?, parse_index(cx, args.bytes()?)?);
    if db == cx.session.db {
        return Err(SAME_KEY);
    }
    let is_free = !cx.store.within(db, |store| store.contains(key));
    let item = if is_free { cx.store.entry(key).take() } else { None };
    let moved = item.map(|item| cx.store.within(db, |store| store.entry(key).put(item))).is_some();
    cx.reply.flag(moved);
    Ok(())
}

fn randomkey(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.store.random_item().map(Item::key));
    Ok(())
}
