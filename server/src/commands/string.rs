//! Reading and replacing whole strings.

use super::comparison::Comparison;
use super::deadline::{Fate, TimeUnit, TtlOption};
use super::prelude::*;

const ALL_OR_NOTHING: &[&str] = &["request_policy:multi_shard", "response_policy:all_succeeded"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("get", 2, READ | FAST, get).keys(&[key(1, RO | ACCESS)])
        .doc("1.0.0", "key", "Returns a key's string."),
    row("getdel", 2, WRITE | FAST, getdel).keys(&[key(1, RW | ACCESS | DELETE)])
        .doc("6.2.0", "key", "Returns a key's string and deletes the key."),
    row("getex", -2, WRITE | FAST, getex).keys(&[key(1, RW | ACCESS | UPDATE)])
        .doc("6.2.0", "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST]",
            "Returns a key's string and changes its deadline."),
    row("mget", -2, READ | FAST, mget).keys(&[keys(1, -1, 1, RO | ACCESS)]).tips(&["request_policy:multi_shard"])
        .doc("1.0.0", "key [key ...]", "Returns the strings of several keys, with null for each that has none."),
    row("set", -3, WRITE | GROWS | BRIEF, set).keys(&[key(1, RW | ACCESS | UPDATE | VARIABLE)])
        .doc("1.0.0", "key value [NX|XX|IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest] [GET] \
            [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
            "Stores a string in place of any value."),
    row("setnx", 3, WRITE | GROWS | FAST, setnx).keys(&[key(1, OW | INSERT)])
        .doc("1.0.0", "key value", "Stores a string unless the key exists."),
    row("setex", 4, WRITE | GROWS | BRIEF, |cx, args| setex(cx, args, TimeUnit::Seconds)).keys(&[key(1, OW | UPDATE)])
        .doc("2.0.0", "key seconds value", "Stores a string for a number of seconds."),
    row("psetex", 4, WRITE | GROWS | BRIEF, |cx, args| setex(cx, args, TimeUnit::Millis)).keys(&[key(1, OW | UPDATE)])
        .doc("2.6.0", "key milliseconds value", "Stores a string for a number of milliseconds."),
    row("getset", 3, WRITE | GROWS | FAST, getset).keys(&[key(1, RW | ACCESS | UPDATE)])
        .doc("1.0.0", "key value", "Stores a string and returns the one that it replaces."),
    row("mset", -3, WRITE | GROWS | BRIEF, mset).keys(&[keys(1, -1, 2, OW | UPDATE)]).tips(ALL_OR_NOTHING)
        .doc("1.0.1", "key value [key value ...]", "Stores several strings at once."),
    row("msetnx", -3, WRITE | GROWS, msetnx).keys(&[keys(1, -1, 2, OW | INSERT)])
        .doc("1.0.1", "key value [key value ...]", "Stores several strings, or none if any of the keys exists."),
    row("msetex", -4, WRITE | GROWS, msetex).keys(&[counted_keys(1, 2, OW | UPDATE)]).tips(ALL_OR_NOTHING)
        .doc("8.4.0", "numkeys key value [key value ...] [NX|XX] \
            [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
            "Stores several strings with one deadline, or none if any key fails the condition."),
]};

fn get(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.string(cx.store.get(args.key()?).map(Item::string).transpose()?);
    Ok(())
}

fn getdel(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut entry = cx.store.entry(args.key()?);
    entry.count_as_read();
    cx.reply.string(entry.string()?);
    entry.remove();
    Ok(())
}

fn getex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut ttl) = (args.key()?, TtlOption::Absent);
    while let Some(option) = args.keyword() {
        ttl.read(&option, &mut args, TtlOption::Persist)?;
    }
    let fate = ttl.resolve(cx, key, Expiry::Keep);
    let mut entry = cx.store.entry(key);
    entry.count_as_read();
    let Some(string) = entry.string()? else {
        cx.reply.null();
        return Ok(());
    };
    // A bad amount is an error only if there is a string to apply it to.
    let fate = fate?;
    cx.reply.string(Some(string));
    if fate.apply(&mut entry) {
        fate.log(cx, key);
    }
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

/// The options of `SET`, some of which `MSETEX` has too.
#[derive(Default)]
struct SetOptions<'a> {
    /// `XX` is true and `NX` false.
    must_exist: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
    returns_old: bool,
    ttl: TtlOption<'a>,
}

impl<'a> SetOptions<'a> {
    #[inline(always)]
    fn parse(mut args: Args<'a>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"nx" if options.must_exist != Some(true) => options.must_exist = Some(false),
                b"xx" if options.must_exist != Some(false) => options.must_exist = Some(true),
                b"get" => options.returns_old = true,
                // Redis takes NX or XX after a comparison, but not before one.
                other => match Comparison::of_option(other) {
                    Some(new)
                        if options.must_exist.is_none()
                            && options.comparison.is_none_or(|(old, _)| old == new) =>
                    {
                        options.comparison = Some((new, args.bytes()?));
                    }
                    _ => options.ttl.read(other, &mut args, TtlOption::KeepTtl)?,
                },
            }
        }
        Ok(options)
    }
}

fn set_with_options(cx: &mut Context<'_>, key: Key<'_>, value: &[u8], args: Args<'_>) -> Outcome {
    let options = SetOptions::parse(args)?;
    let fate = options.ttl.resolve(cx, key, Expiry::Never)?;
    let mut entry = cx.store.entry(key);
    if options.returns_old {
        entry.count_as_read();
        entry.string()?;
    }
    let mut is_allowed = options.must_exist.is_none_or(|must_exist| must_exist == entry.exists());
    if is_allowed && let Some((comparison, operand)) = options.comparison {
        if entry.exists() {
            entry.count_as_read();
        }
        is_allowed = comparison.holds(entry.string()?, operand)?;
    }
    match (options.returns_old, is_allowed) {
        (true, _) => cx.reply.string(entry.string()?),
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    if is_allowed && fate.store(cx.source, &mut entry, value) {
        fate.log_stored(cx, key, value);
    }
    Ok(())
}

fn setnx(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut entry = cx.store.entry(args.key()?);
    let is_new = !entry.exists();
    if is_new {
        cx.source.store(&mut entry, args.bytes()?, Expiry::Never);
    }
    cx.reply.flag(is_new);
    Ok(())
}

fn setex(cx: &mut Context<'_>, mut args: Args<'_>, unit: TimeUnit) -> Outcome {
    let (key, amount, value) = (args.key()?, args.bytes()?, args.bytes()?);
    let expiry = Expiry::At(unit.parse_deadline_ms(cx, key, amount)?);
    cx.source.store(&mut cx.store.entry(key), value, expiry);
    Fate::Lives(expiry).log_stored(cx, key, value);
    cx.reply.ok();
    Ok(())
}

fn getset(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut entry, value) = (cx.store.entry(args.key()?), args.bytes()?);
    entry.count_as_read();
    cx.reply.string(entry.string()?);
    cx.source.store(&mut entry, value, Expiry::Never);
    Ok(())
}

/// The remaining arguments, as keys with their values.
#[inline(always)]
fn pairs<'a>(
    cx: &Context<'_>,
    mut args: Args<'a>,
) -> Outcome<impl Iterator<Item = (Key<'a>, &'a [u8])> + Clone + use<'a>> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(cx.command.name));
    }
    Ok(std::iter::from_fn(move || Some((args.key().ok()?, args.next()?))))
}

#[inline(always)]
fn store_all<'a>(cx: &mut Context<'_>, pairs: impl Iterator<Item = (Key<'a>, &'a [u8])>) {
    for (key, value) in pairs {
        cx.source.store(&mut cx.store.entry(key), value, Expiry::Never);
    }
}

fn mset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    store_all(cx, pairs(cx, args)?);
    cx.reply.ok();
    Ok(())
}

fn msetnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pairs = pairs(cx, args)?;
    let all_are_new = pairs.clone().all(|(key, _)| !cx.store.entry(key).exists());
    if all_are_new {
        store_all(cx, pairs);
    }
    cx.reply.flag(all_are_new);
    Ok(())
}

fn msetex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let count = args.int().ok().filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or(Error::fixed("ERR invalid numkeys value"))? as usize;
    let listed = args.take_args(2 * count).or(Err(Error::fixed("ERR wrong number of key-value pairs")))?;
    let SetOptions { must_exist, ttl, comparison: None, returns_old: false } = SetOptions::parse(args)?
    else {
        return Err(Error::SYNTAX);
    };
    let pairs = pairs(cx, listed)?;
    // A bad amount is an error whatever the condition.
    ttl.resolve(cx, Key::new(b""), Expiry::Never)?;
    let is_allowed = must_exist
        .is_none_or(|must_exist| pairs.clone().all(|(key, _)| cx.store.entry(key).exists() == must_exist));
    if is_allowed {
        for (key, value) in pairs {
            let fate = ttl.resolve(cx, key, Expiry::Never)?;
            if fate.store(cx.source, &mut cx.store.entry(key), value) {
                fate.log_stored(cx, key, value);
            }
        }
    }
    cx.reply.flag(is_allowed);
    Ok(())
}
