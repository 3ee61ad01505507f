//! Reading and replacing whole strings.

use super::deadline::TimeUnit;
use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("get", 2, READ | FAST, get).keys(&[key(1, RO | ACCESS)])
        .doc("1.0.0", "key", "Returns a key's string."),
    row("set", -3, WRITE | GROWS, set).keys(&[key(1, RW | ACCESS | UPDATE | VARIABLE)])
        .doc("1.0.0", "key value [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds]",
            "Stores a string in place of any value."),
    row("mget", -2, READ | FAST, mget).keys(&[keys(1, -1, 1, RO | ACCESS)]).tips(&["request_policy:multi_shard"])
        .doc("1.0.0", "key [key ...]", "Returns the strings of several keys, with null for each that has none."),
    row("mset", -3, WRITE | GROWS, mset).keys(&[keys(1, -1, 2, OW | UPDATE)])
        .tips(&["request_policy:multi_shard", "response_policy:all_succeeded"])
        .doc("1.0.1", "key value [key value ...]", "Stores several strings at once."),
]};

fn get(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.string(cx.store.get(args.key()?).map(Item::string).transpose()?);
    Ok(())
}

fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len());
    for key in args.keys() {
        cx.reply.string(cx.store.get(key).and_then(|item| item.string().ok()));
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, value) = (args.key()?, args.bytes()?);
    if !args.is_empty() {
        return set_with_options(cx, key, value, args);
    }
    cx.source.store(&mut cx.store.entry(key), value, Expiry::Never);
    cx.reply.ok();
    Ok(())
}

fn set_with_options(cx: &mut Context<'_>, key: Key<'_>, value: &[u8], mut args: Args<'_>) -> Outcome {
    let unit = args.keyword().and_then(|option| TimeUnit::of_option(&option)).ok_or(Error::SYNTAX)?;
    let deadline_ms = unit.parse_deadline_ms(cx, args.bytes()?)?;
    args.finish()?;
    cx.source.store(&mut cx.store.entry(key), value, Expiry::At(deadline_ms));
    if cx.is_logging() {
        cx.log(&[b"SET", key.bytes, value, b"PXAT", itoa::Buffer::new().format(deadline_ms).as_bytes()]);
    }
    cx.reply.ok();
    Ok(())
}

fn mset(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(cx.command.name));
    }
    while !args.is_empty() {
        cx.source.store(&mut cx.store.entry(args.key()?), args.bytes()?, Expiry::Never);
    }
    cx.reply.ok();
    Ok(())
}
