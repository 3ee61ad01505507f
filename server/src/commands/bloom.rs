//! Bloom filters, with the commands and replies of RedisBloom.
//!
//! A write is logged as it came. The defaults and the layout are fixed, so it replays to the same bits.

use slabline_protocol::Reply;
use slabline_storage::{Filter, FilterSpec, Member, Store, parse_int};

use super::prelude::*;
use crate::decimal::parse_double;
use crate::engine::Mode;
use crate::system::usable_memory_bytes;

const LOOKED_UP: &[KeySpec] = &[key(1, RO | ACCESS)];
const ADDED_TO: &[KeySpec] = &[key(1, RW | ACCESS | INSERT)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "bloom-filter", categories: category::BLOOM, rows: &[
    row("bf.reserve", -4, WRITE | GROWS | FAST, reserve).keys(&[key(1, RW | INSERT)])
        .doc("8.0.0", "key error-rate capacity [EXPANSION expansion] [NONSCALING]", "Creates an empty filter."),
    row("bf.add", 3, WRITE | GROWS | BRIEF, add).keys(ADDED_TO).member(2)
        .doc("8.0.0", "key item", "Adds an item, creating the filter if need be, and says whether it is new."),
    row("bf.madd", -3, WRITE | GROWS, madd).keys(ADDED_TO)
        .doc("8.0.0", "key item [item ...]", "Adds items, creating the filter if need be, and says which are new."),
    row("bf.insert", -4, WRITE | GROWS, insert).keys(ADDED_TO)
        .doc("8.0.0", "key [CAPACITY capacity] [ERROR error] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]",
            "As BF.MADD, with the settings for a filter that it creates."),
    row("bf.exists", 3, READ | FAST, exists).keys(LOOKED_UP).member(2)
        .doc("8.0.0", "key item", "Says whether an item may have been added. A no is certain."),
    row("bf.mexists", -3, READ | FAST, mexists).keys(LOOKED_UP)
        .doc("8.0.0", "key item [item ...]", "Says of each item whether it may have been added."),
    row("bf.card", 2, READ | FAST, card).keys(&[key(1, RO)])
        .doc("8.0.0", "key", "Counts the items that were new when they were added."),
    row("bf.info", -2, READ | FAST, info).keys(&[key(1, RO)])
        .doc("8.0.0", "key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]", "Describes a filter."),
    row("bf.scandump", 3, READ, scandump).keys(LOOKED_UP)
        .doc("8.0.0", "key iterator", "Returns the next piece of a filter, with its iterator. A dump starts and ends at 0."),
    row("bf.loadchunk", 4, WRITE | GROWS, loadchunk).keys(&[key(1, RW | UPDATE)])
        .doc("8.0.0", "key iterator data", "Loads a piece that BF.SCANDUMP gave. The first replaces any filter."),
]};

const DEFAULT_SPEC: FilterSpec = FilterSpec { error_rate: 0.01, capacity: 100, expansion: 2 };

/// The iterator that goes with a header. A chunk's is this much more than the number of its end.
const HEADER_ITERATOR: usize = 1;

/// The items of one command whose cache misses overlap.
const PREFETCHED_ITEMS: usize = 32;

const NOT_FOUND: Error = Error::fixed("ERR not found");
const TOO_LARGE: Error = Error::fixed("ERR Insufficient memory to create filter");
const FULL: Error = Error::fixed("ERR non scaling filter is full");
const CANNOT_GROW: Error = Error::fixed("ERR problem inserting into filter: it cannot grow any further");
const BAD_CHUNK: Error = Error::fixed("ERR received bad data");
const BAD_HEADER: Error = Error::fixed(
    "ERR received bad data: no filter of Slabline's starts like this, and RedisBloom's cannot be loaded",
);

/// Whether a filter may take `bytes` of memory, of which it already has `held_bytes`.
pub(super) fn fits(store: &Store, bytes: usize, held_bytes: usize) -> Outcome {
    if bytes > store.settings().memory_limit_bytes || !store.could_make_room(bytes.saturating_sub(held_bytes))
    {
        return Err(Error::OUT_OF_MEMORY);
    }
    if bytes > usable_memory_bytes() { Err(TOO_LARGE) } else { Ok(()) }
}

/// What the log holds has been admitted once, perhaps under other limits.
fn admit(cx: &Context<'_>, filter: &Filter, held_bytes: usize) -> Outcome {
    if cx.session.mode.contains(Mode::REPLAYING) {
        Ok(())
    } else {
        fits(cx.store, filter.memory_bytes(), held_bytes)
    }
}

fn put(cx: &mut Context<'_>, key: Key<'_>, filter: Filter) -> Outcome {
    let held_bytes = cx.store.entry(key).filter()?.view().map_or(0, Filter::memory_bytes);
    admit(cx, &filter, held_bytes)?;
    cx.store.entry(key).filter()?.put(filter);
    Ok(())
}

fn error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(FilterSpec::MAX_ERROR_RATE))
}

fn capacity(number: i64) -> Option<u64> {
    u64::try_from(number).ok().filter(|number| FilterSpec::CAPACITIES.contains(number))
}

fn expansion(number: i64) -> Option<u64> {
    u64::try_from(number).ok().filter(|number| FilterSpec::EXPANSIONS.contains(number))
}

fn reserve(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut spec) = (args.key()?, DEFAULT_SPEC);
    spec.error_rate = error_rate(parse_double(args.bytes()?).ok_or(Error::fixed("ERR bad error rate"))?)
        .ok_or(Error::fixed("ERR error rate must be in the range (0.000000, 1.000000)"))?;
    spec.capacity = capacity(args.int().or(Err(Error::fixed("ERR bad capacity")))?)
        .ok_or(Error::fixed("ERR capacity must be in the range [1, 1073741824]"))?;
    let (mut asked_expansion, mut scales) = (None, true);
    while let Some(option) = args.keyword() {
        match &*option {
            b"nonscaling" => scales = false,
            b"expansion" if args.is_empty() => return Err(Error::fixed("ERR no expansion")),
            b"expansion" => asked_expansion = Some(args.int().or(Err(Error::fixed("ERR bad expansion")))?),
            _ => return Err(Error::SYNTAX),
        }
    }
    spec.expansion = match (asked_expansion, scales) {
        (None, true) => spec.expansion,
        (None | Some(0), _) => 0,
        (Some(_), false) => return Err(Error::fixed("Nonscaling filters cannot expand")),
        (Some(asked), true) => {
            expansion(asked).ok_or(Error::fixed("ERR expansion must be in the range [0, 32768]"))?
        }
    };
    if cx.store.entry(key).filter()?.view().is_some() {
        return Err(Error::fixed("ERR item exists"));
    }
    put(cx, key, Filter::new(spec).ok_or(TOO_LARGE)?)?;
    cx.reply.ok();
    Ok(())
}

/// Whether the item is new. A missing filter is made from `spec`, and a full one grows.
#[inline]
fn add_item(cx: &mut Context<'_>, key: Key<'_>, item: &[u8], spec: Option<FilterSpec>) -> Outcome<bool> {
    loop {
        if let Some(is_new) = cx.store.entry(key).filter()?.add(item) {
            return Ok(is_new);
        }
        create_or_grow(cx, key, spec)?;
    }
}

#[cold]
fn create_or_grow(cx: &mut Context<'_>, key: Key<'_>, spec: Option<FilterSpec>) -> Outcome {
    let Some(full) = cx.store.inspect(key).map(Item::filter).transpose()? else {
        return put(cx, key, Filter::new(spec.ok_or(NOT_FOUND)?).ok_or(TOO_LARGE)?);
    };
    let grown = full.grown().ok_or(if full.spec().expansion == 0 { FULL } else { CANNOT_GROW })?;
    admit(cx, &grown, full.memory_bytes())?;
    cx.store.entry(key).filter()?.grow(grown);
    Ok(())
}

fn add(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let is_new = add_item(cx, args.key()?, args.bytes()?, Some(DEFAULT_SPEC))?;
    answer(cx.reply, is_new);
    Ok(())
}

fn madd(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    add_all(cx, args.key()?, args, Some(DEFAULT_SPEC))
}

fn insert(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut spec, mut creates, mut scales) = (args.key()?, DEFAULT_SPEC, true, true);
    let arity = || Error::arity("bf.insert");
    loop {
        let option = args.keyword().ok_or_else(arity)?;
        let mut value = || args.next().ok_or_else(arity);
        match &*option {
            b"error" => {
                spec.error_rate =
                    parse_double(value()?).and_then(error_rate).ok_or(Error::fixed("Bad error rate"))?;
            }
            b"capacity" => {
                spec.capacity = parse_int(value()?).and_then(capacity).ok_or(Error::fixed("Bad capacity"))?
            }
            b"expansion" => {
                spec.expansion =
                    parse_int(value()?).and_then(expansion).ok_or(Error::fixed("Bad expansion"))?;
            }
            b"nocreate" => creates = false,
            b"nonscaling" => scales = false,
            b"items" if args.is_empty() => return Err(arity()),
            b"items" => break,
            _ => return Err(Error::fixed("Unknown argument received")),
        }
    }
    add_all(cx, key, args, creates.then_some(if scales { spec } else { FilterSpec { expansion: 0, ..spec } }))
}

/// The reply ends with the error of the first item that finds no room.
fn add_all(cx: &mut Context<'_>, key: Key<'_>, items: Args<'_>, spec: Option<FilterSpec>) -> Outcome {
    if cx.store.entry(key).filter()?.view().is_none() {
        create_or_grow(cx, key, spec)?;
    }
    let (request, items, start) = (items.request(), items.rest(), cx.reply.mark());
    let (mut answered, mut has_written) = (0, false);
    for item in items {
        prefetch_from(cx.store, key, items, answered);
        answered += 1;
        match add_item(cx, key, item, None) {
            Ok(is_new) => {
                has_written |= is_new;
                answer(cx.reply, is_new);
            }
            Err(error) => {
                cx.reply.error(error.text());
                if has_written {
                    // A replay might find room for the rest.
                    cx.log(&request[..request.len() - items.len() + answered - 1]);
                }
                break;
            }
        }
    }
    cx.reply.array_since(start, answered);
    Ok(())
}

#[inline]
fn prefetch_from(store: &Store, key: Key<'_>, items: &[&[u8]], position: usize) {
    if position.is_multiple_of(PREFETCHED_ITEMS) {
        store.prefetch_members(items[position..].iter().take(PREFETCHED_ITEMS).map(|name| Member {
            key,
            name,
            is_written: false,
        }));
    }
}

#[inline]
fn answer(reply: &mut Reply, is_so: bool) {
    if reply.is_resp3() { reply.raw(if is_so { b"#t\r\n" } else { b"#f\r\n" }) } else { reply.flag(is_so) }
}

/// As in RedisBloom, a key of another type contains nothing.
#[inline]
fn contains(found: Option<Item<'_>>, item: &[u8]) -> bool {
    found.is_some_and(|found| found.filter().is_ok_and(|filter| filter.contains(item)))
}

fn exists(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    answer(cx.reply, contains(cx.store.get(args.key()?), args.bytes()?));
    Ok(())
}

fn mexists(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, items) = (args.key()?, args.rest());
    let found = cx.store.get(key).is_some().then(|| cx.store.inspect(key)).flatten();
    cx.reply.array(items.len());
    for (position, item) in items.iter().enumerate() {
        prefetch_from(cx.store, key, items, position);
        answer(cx.reply, contains(found, item));
    }
    Ok(())
}

fn card(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let filter = cx.store.get(args.key()?).map(Item::filter).transpose()?;
    cx.reply.int(filter.map_or(0, Filter::item_count) as i64);
    Ok(())
}

fn info(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, chosen) = (args.key()?, args.keyword());
    args.finish().map_err(|_| Error::arity(cx.command.name))?;
    let filter = cx.store.get(key).ok_or(NOT_FOUND)?.filter()?;
    let all = [
        ("capacity", "Capacity", Some(filter.capacity())),
        ("size", "Size", Some(filter.memory_bytes() as u64)),
        ("filters", "Number of filters", Some(filter.layer_count() as u64)),
        ("items", "Number of items inserted", Some(filter.item_count())),
        ("expansion", "Expansion rate", Some(filter.spec().expansion).filter(|&expansion| expansion > 0)),
    ];
    let facts = match &chosen {
        Some(chosen) => std::slice::from_ref(
            all.iter()
                .find(|(option, ..)| *option.as_bytes() == **chosen)
                .ok_or(Error::fixed("Invalid information value"))?,
        ),
        None => &all,
    };
    let has_names = chosen.is_none() || cx.reply.is_resp3();
    if has_names {
        cx.reply.map(facts.len())
    } else {
        cx.reply.array(1)
    }
    for (_, name, value) in facts {
        if has_names {
            cx.reply.status(name);
        }
        match value {
            Some(value) => cx.reply.int(*value as i64),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn scandump(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let filter = cx.store.get(args.key()?).ok_or(NOT_FOUND)?.filter()?;
    let iterator = args.int().or(Err(Error::fixed("Second argument must be numeric")))?;
    let (iterator, piece) = match usize::try_from(iterator).unwrap_or(usize::MAX).checked_sub(HEADER_ITERATOR)
    {
        None => (HEADER_ITERATOR, filter.header()),
        Some(first) => {
            let mut blocks = first..filter.block_count();
            filter
                .next_chunk(&mut blocks)
                .map(|chunk| (HEADER_ITERATOR + blocks.start, chunk))
                .unwrap_or_default()
        }
    };
    cx.reply.array(2);
    cx.reply.count(iterator);
    cx.reply.bulk_shared(piece.into());
    Ok(())
}

fn loadchunk(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let (iterator, piece) =
        (args.int().or(Err(Error::fixed("ERR Second argument must be numeric")))?, args.bytes()?);
    let mut target = cx.store.entry(key).filter()?;
    if iterator == HEADER_ITERATOR as i64 {
        put(cx, key, Filter::from_header(piece).ok_or(BAD_HEADER)?)?;
    } else {
        let chunk = target.view().ok_or(NOT_FOUND)?.check_chunk(piece);
        target.load(
            &chunk.filter(|chunk| (HEADER_ITERATOR + chunk.end()) as i64 == iterator).ok_or(BAD_CHUNK)?,
        );
    }
    cx.reply.ok();
    Ok(())
}
