//! Hashes.

pub mod deadlines;
mod fields;

use slabline_protocol::Reply;
use slabline_storage::{Direction, Element, Entry, Hash, HashMut, Store, Value};

use super::deadline::Fate;
use super::prelude::*;
use super::random::Count;
use super::scan::{ScanOptions, parse_cursor, reply_page};
use crate::decimal::LongDouble;
use fields::{Fields, Pairs};

const SHOWN: &[KeySpec] = &[key(1, RO | ACCESS)];
const MEASURED: &[KeySpec] = &[key(1, RO)];
const CHANGED: &[KeySpec] = &[key(1, RW | UPDATE)];
const SHOWN_AND_CHANGED: &[KeySpec] = &[key(1, RW | ACCESS | UPDATE)];
const ANY_ORDER: &[&str] = &["nondeterministic_output_order"];
const ANY_OUTPUT: &[&str] = &["nondeterministic_output"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hash", categories: category::HASH, rows: &[
    row("hset", -4, WRITE | GROWS | FAST, |cx, args| set(cx, args).map(|added| cx.reply.count(added))).keys(CHANGED).member(2)
        .doc("2.0.0", "key field value [field value ...]", "Sets fields, takes away their deadlines, and returns how many are new."),
    row("hmset", -4, WRITE | GROWS | FAST, |cx, args| set(cx, args).map(|_| cx.reply.ok())).keys(CHANGED).member(2)
        .doc("2.0.0", "key field value [field value ...]", "Like HSET, but replies OK."),
    row("hsetnx", 4, WRITE | GROWS | FAST, hsetnx).keys(&[key(1, RW | INSERT)]).member(2)
        .doc("2.0.0", "key field value", "Sets a field unless it exists."),
    row("hincrby", 4, WRITE | GROWS | FAST, hincrby).keys(SHOWN_AND_CHANGED).member(2)
        .doc("2.0.0", "key field increment", "Adds to the integer in a field."),
    row("hincrbyfloat", 4, WRITE | GROWS | FAST, hincrbyfloat).keys(SHOWN_AND_CHANGED).member(2)
        .doc("2.6.0", "key field increment", "Adds to the floating-point number in a field."),
    row("hdel", -3, WRITE | FAST, hdel).keys(&[key(1, RW | DELETE)]).member(2)
        .doc("2.0.0", "key field [field ...]", "Deletes fields, and returns how many there were."),
    row("hgetdel", -5, WRITE | FAST, hgetdel).keys(&[key(1, RW | ACCESS | DELETE)]).member(4)
        .doc("8.0.0", "key FIELDS numfields field [field ...]", "Returns the values of fields, and deletes them."),
    row("hget", 3, READ | FAST, hget).keys(SHOWN).member(2)
        .doc("2.0.0", "key field", "Returns a field's value."),
    row("hmget", -3, READ | FAST, hmget).keys(SHOWN).member(2)
        .doc("2.0.0", "key field [field ...]", "Returns the values of several fields."),
    row("hexists", 3, READ | FAST, hexists).keys(MEASURED).member(2)
        .doc("2.0.0", "key field", "Says whether a field exists."),
    row("hstrlen", 3, READ | FAST, hstrlen).keys(MEASURED).member(2)
        .doc("3.2.0", "key field", "Returns the length of a field's value in bytes."),
    row("hlen", 2, READ | FAST, hlen).keys(MEASURED)
        .doc("2.0.0", "key", "Returns the number of fields."),
    row("hgetall", 2, READ, |cx, args| list(cx, args, Shape::Map)).keys(SHOWN).tips(ANY_ORDER)
        .doc("2.0.0", "key", "Returns all fields with their values."),
    row("hkeys", 2, READ, |cx, args| list(cx, args, Shape::Fields)).keys(SHOWN).tips(ANY_ORDER)
        .doc("2.0.0", "key", "Returns all fields."),
    row("hvals", 2, READ, |cx, args| list(cx, args, Shape::Values)).keys(SHOWN).tips(ANY_ORDER)
        .doc("2.0.0", "key", "Returns all values."),
    row("hrandfield", -2, READ, hrandfield).keys(SHOWN).tips(ANY_OUTPUT)
        .doc("6.2.0", "key [count [WITHVALUES]]", "Returns fields at random. A negative count allows repeats."),
    row("hscan", -3, READ, hscan).keys(SHOWN).tips(ANY_OUTPUT)
        .doc("2.8.0", "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
            "Lists some fields with their values, and a cursor for the next, as SCAN does keys."),
]};

#[inline(always)]
fn read<'a>(store: &'a mut Store, key: Key<'_>) -> Outcome<Hash<'a>> {
    Ok(store.get(key).map_or(Ok(Hash::default()), Item::hash)?)
}

/// Returns how many fields are new.
#[inline(always)]
fn set(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome<usize> {
    let key = args.key()?;
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(cx.command.name));
    }
    Ok(insert_all(&mut cx.store.entry(key).hash()?, Pairs::new(args.rest()), Expiry::Never))
}

type Editor<'a> = HashMut<Entry<'a>>;

#[inline]
fn insert_all(hash: &mut Editor<'_>, mut pairs: Pairs<'_>, expiry: Expiry) -> usize {
    if expiry == Expiry::Never && hash.create(pairs.args()) {
        return pairs.len();
    }
    let mut added = 0;
    hash.expect(pairs.len());
    while let Some([field, value]) = pairs.next(|| hash.view()) {
        added += usize::from(hash.insert(field, value, expiry));
    }
    added
}

fn hsetnx(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut hash = cx.store.entry(args.key()?).hash()?;
    let (field, value) = (args.bytes()?.into(), args.bytes()?.into());
    cx.reply.flag(hash.view().get(field).is_none() && hash.insert(field, value, Expiry::Never));
    Ok(())
}

fn hincrby(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, field, step) = (args.key()?, args.bytes()?.into(), args.int()?);
    let mut hash = cx.store.entry(key).hash()?;
    let Element::Int(old) = hash.view().get(field).unwrap_or(Element::Int(0)) else {
        return Err(Error::fixed("ERR hash value is not an integer"));
    };
    let sum = old.checked_add(step).ok_or(Error::OVERFLOW)?;
    hash.insert(field, Element::Int(sum), Expiry::Keep);
    cx.reply.int(sum);
    Ok(())
}

fn hincrbyfloat(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name) = (args.key()?, args.bytes()?);
    let (field, step) = (name.into(), LongDouble::parse(args.bytes()?).ok_or(Error::NOT_A_FLOAT)?);
    if !step.is_finite() {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let mut hash = cx.store.entry(key).hash()?;
    let old = match hash.view().get(field).unwrap_or(Element::Int(0)) {
        Element::Int(value) => LongDouble::from_i64(value),
        Element::Bytes(text) => {
            LongDouble::parse(text).ok_or(Error::fixed("ERR hash value is not a float"))?
        }
    };
    let sum = old + step;
    if !sum.is_finite() {
        return Err(Error::fixed("ERR increment would produce NaN or Infinity"));
    }
    let (text, deadline_ms) = (sum.to_text(), hash.view().deadline_ms(field));
    hash.insert(field, text.as_slice().into(), Expiry::Keep);
    // Another server's floats may be wider or narrower.
    cx.log(&[b"HSET", key.bytes, name, &text]);
    if let Some(deadline_ms) = deadline_ms {
        deadlines::log_fate(cx, key, Fate::Lives(Expiry::At(deadline_ms)), &[name]);
    }
    cx.reply.bulk(text);
    Ok(())
}

/// Returns how many of the fields there were.
fn remove_all<const ARITY: usize>(hash: &mut Editor<'_>, mut fields: Fields<'_, ARITY>) -> usize {
    let mut removed = 0;
    while let Some(entry) = fields.next(|| hash.view()) {
        removed += usize::from(hash.remove(entry[0]));
    }
    removed
}

fn hdel(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut hash = cx.store.entry(args.key()?).hash()?;
    cx.reply.count(remove_all::<1>(&mut hash, Fields::new(args.rest())));
    Ok(())
}

fn hgetdel(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let mut hash = cx.store.entry(key).hash()?;
    let fields = Fields::parse_last(args)?;
    if deadlines::get_and_apply(cx.reply, &mut hash, fields.clone(), Fate::Deleted) {
        deadlines::log_fate(cx, key, Fate::Deleted, fields.args());
    }
    Ok(())
}

fn hget(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.element(read(cx.store, args.key()?)?.get(args.bytes()?.into()));
    Ok(())
}

fn hmget(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (hash, mut fields) = (read(cx.store, args.key()?)?, Fields::new(args.rest()));
    cx.reply.array(fields.len());
    while let Some([field]) = fields.next(|| hash)
        && !cx.reply.has_overflowed()
    {
        cx.reply.element(hash.get(field));
    }
    Ok(())
}

fn hexists(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.flag(read(cx.store, args.key()?)?.get(args.bytes()?.into()).is_some());
    Ok(())
}

fn hstrlen(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let value = read(cx.store, args.key()?)?.get(args.bytes()?.into());
    cx.reply.count(value.map_or(0, |value| value.text().len()));
    Ok(())
}

fn hlen(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(read(cx.store, args.key()?)?.len());
    Ok(())
}

/// What a reply shows of each field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Fields,
    Values,
    Map,
    /// Fields may repeat, so RESP3 has an array for each.
    Pairs,
}

#[inline(always)]
fn open_entries(reply: &mut Reply, shape: Shape, len: usize) {
    match shape {
        Shape::Map => reply.map(len),
        Shape::Pairs if !reply.is_resp3() => reply.array(2 * len),
        _ => reply.array(len),
    }
}

#[inline(always)]
fn write_entries<'a>(
    reply: &mut Reply,
    shape: Shape,
    entries: impl Iterator<Item = (Element<'a>, Element<'a>)>,
) {
    let is_nested = shape == Shape::Pairs && reply.is_resp3();
    for (field, value) in entries {
        if is_nested {
            reply.array(2);
        }
        if shape != Shape::Values {
            reply.element(field);
        }
        if shape != Shape::Fields {
            reply.element(value);
        }
        if reply.has_overflowed() {
            break;
        }
    }
}

/// Every reply that lists a whole hash is made here.
fn reply_whole(reply: &mut Reply, item: Option<Item<'_>>, shape: Shape) -> Outcome {
    let hash = item.map_or(Ok(Hash::default()), Item::hash)?;
    open_entries(reply, shape, hash.len());
    let (Some(item), parts) = (item, hash.part_count()) else { return Ok(()) };
    reply.in_slices(item, (0..parts, parts), Direction::Forward, move |value, parts, reply| {
        let Value::Hash(hash) = value else { return };
        write_entries(reply, shape, hash.parts(parts));
    });
    Ok(())
}

fn list(cx: &mut Context<'_>, mut args: Args<'_>, shape: Shape) -> Outcome {
    reply_whole(cx.reply, cx.store.get(args.key()?), shape)
}

fn hrandfield(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    if args.is_empty() {
        cx.reply.element(read(cx.store, key)?.random(&mut fastrand::Rng::new()).map(|(field, _)| field));
        return Ok(());
    }
    let (count, with_values) = Count::parse_with_option(args, "withvalues")?;
    let shape = if with_values { Shape::Pairs } else { Shape::Fields };
    let item = cx.store.get(key);
    let hash = item.map_or(Ok(Hash::default()), Item::hash)?;
    if count.takes_all_of(hash.len()) {
        return reply_whole(cx.reply, item, shape);
    }
    let len = count.reply_len(hash.len(), cx.server.output_limit_bytes(cx.session))?;
    open_entries(cx.reply, shape, len);
    write_entries(cx.reply, shape, count.choose(hash.len(), hash.iter(), |rng| hash.random(rng)));
    Ok(())
}

fn hscan(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let hash = read(cx.store, key)?;
    // Redis does not look at the options of a missing key.
    let args = if hash.is_empty() { args.take_args(0)? } else { args };
    let mut with_values = true;
    let options = ScanOptions::parse(args, |option, _| {
        with_values &= option != b"novalues";
        Ok(option == b"novalues")
    })?;
    reply_page(cx.reply, |add| {
        hash.scan(cursor, options.count, |field, value| {
            let name = field.text();
            if options.matches(&name) {
                add(&name);
                if with_values {
                    add(&value.text());
                }
            }
        })
    });
    Ok(())
}
