//! Sets, one at a time.

use slabline_protocol::Reply;
use slabline_storage::{Direction, Element, Holder, Set, SetMut, Value};
use smallvec::SmallVec;

use super::prelude::*;
use super::random::Count;
use super::ranks;
use super::scan::{ScanOptions, parse_cursor, reply_page};

const BY_CHANCE: &[&str] = &["nondeterministic_output"];
pub const IN_ANY_ORDER: &[&str] = &["nondeterministic_output_order"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "set", categories: category::SET, rows: &[
    row("sadd", -3, WRITE | GROWS | FAST, sadd).keys(&[key(1, RW | INSERT)]).member(2)
        .doc("1.0.0", "key member [member ...]", "Adds members to a set, and counts those that are new."),
    row("srem", -3, WRITE | FAST, srem).keys(&[key(1, RW | DELETE)]).member(2)
        .doc("1.0.0", "key member [member ...]", "Removes members from a set, and counts those that were there."),
    row("smove", 4, WRITE | FAST, smove).keys(&[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)]).member(3)
        .doc("1.0.0", "source destination member", "Moves a member from one set to another."),
    row("spop", -2, WRITE | FAST, spop).keys(&[key(1, RW | ACCESS | DELETE)]).tips(BY_CHANCE)
        .doc("1.0.0", "key [count]", "Takes random members out of a set."),
    row("scard", 2, READ | FAST, scard).keys(&[key(1, RO)])
        .doc("1.0.0", "key", "Counts the members of a set."),
    row("sismember", 3, READ | FAST, sismember).keys(&[key(1, RO)]).member(2)
        .doc("1.0.0", "key member", "Says whether a set has a member."),
    row("smismember", -3, READ | FAST, smismember).keys(&[key(1, RO | ACCESS)]).member(2)
        .doc("6.2.0", "key member [member ...]", "Says of each of several members whether a set has it."),
    row("smembers", 2, READ, smembers).keys(&[key(1, RO | ACCESS)]).tips(IN_ANY_ORDER)
        .doc("1.0.0", "key", "Returns all members of a set."),
    row("srandmember", -2, READ, srandmember).keys(&[key(1, RO | ACCESS)]).tips(BY_CHANCE)
        .doc("1.0.0", "key [count]", "Returns random members of a set. A negative count allows repeats."),
    row("sscan", -3, READ, sscan).keys(&[key(1, RO | ACCESS)]).tips(BY_CHANCE)
        .doc("2.8.0", "key cursor [MATCH pattern] [COUNT count]", "Lists some members of a set, and a cursor for the next."),
]};

/// Members that are looked up together, so that their cache misses overlap.
pub type Batch<'a> = SmallVec<[Element<'a>; 32]>;

/// Replaces the batch with the next of `members`. False if there are none.
#[inline]
fn refill<'a>(batch: &mut Batch<'a>, members: &mut impl Iterator<Item = Element<'a>>) -> bool {
    batch.clear();
    batch.extend(members.take(batch.inline_size()));
    !batch.is_empty()
}

/// Applies `edit`, such as [`SetMut::insert`], to each member, and counts those that it changes.
#[inline]
pub fn edit_all<'a, H: Holder>(
    set: &mut SetMut<H>,
    mut members: impl Iterator<Item = Element<'a>>,
    edit: impl Fn(&mut SetMut<H>, Element<'a>) -> bool,
) -> usize {
    let (mut batch, mut changed) = (Batch::new(), 0);
    while refill(&mut batch, &mut members) {
        if batch.len() > 1 {
            set.view().prefetch(&batch);
        }
        changed += batch.iter().filter(|&&member| edit(set, member)).count();
    }
    changed
}

/// A missing key reads as an empty set.
#[inline]
pub fn set_in(item: Option<Item<'_>>) -> Outcome<Set<'_>> {
    Ok(item.map(Item::set).transpose()?.unwrap_or_default())
}

/// Every reply with a whole set is written here. `open` starts it, as a set or as an array.
#[inline]
fn reply_members(reply: &mut Reply, item: Option<Item<'_>>, open: fn(&mut Reply, usize)) -> Outcome {
    let set = set_in(item)?;
    open(reply, set.len());
    let (Some(item), parts) = (item, set.part_count()) else { return Ok(()) };
    reply.in_slices(item, (0..parts, parts), Direction::Forward, |value, parts, reply| {
        let Value::Set(set) = value else { return };
        set.parts(parts).for_each(|member| reply.element(member));
    });
    Ok(())
}

fn choose(set: Set<'_>, count: Count) -> impl Iterator<Item = Element<'_>> {
    count.choose(set.len(), set.iter(), move |rng| set.random(rng))
}

fn sadd(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut set = cx.store.entry(args.key()?).set()?;
    if set.create(args.rest()) {
        cx.reply.count(args.len());
        return Ok(());
    }
    if let [first, _, ..] = *args.rest() {
        set.expect(args.len(), first.into());
    }
    cx.reply.count(edit_all(&mut set, args.map(Element::from), SetMut::insert));
    Ok(())
}

fn srem(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut set = cx.store.entry(args.key()?).set()?;
    cx.reply.count(edit_all(&mut set, args.map(Element::from), SetMut::remove));
    Ok(())
}

fn smove(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (source, destination, member) = (args.key()?, args.key()?, args.bytes()?.into());
    // A wrong type at the destination counts only if the source exists.
    let destination_check = cx.store.entry(destination).set().map(drop);
    let mut set = cx.store.entry(source).set()?;
    if !set.view().is_empty() {
        destination_check?;
    }
    if source.bytes == destination.bytes {
        cx.reply.flag(set.view().contains(member));
        return Ok(());
    }
    let was_there = set.remove(member);
    if was_there {
        cx.store.entry(destination).set()?.insert(member);
    }
    cx.reply.flag(was_there);
    Ok(())
}

fn spop(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let count = ranks::pop_count(args)?;
    let mut entry = cx.store.entry(key);
    let set = set_in(entry.item())?;
    match count {
        Some(count) if count >= set.len() => {
            reply_members(cx.reply, entry.item(), Reply::set)?;
            if entry.remove() {
                cx.log(&[b"DEL", key.bytes]);
            }
            return Ok(());
        }
        Some(count) => cx.reply.set(count),
        None if set.is_empty() => cx.reply.null(),
        None => {}
    }
    // The members are copied, end to end, because the set cannot change while they are borrowed from it.
    let (mut texts, mut bounds) = (SmallVec::<[u8; 256]>::new(), SmallVec::<[usize; 16]>::from_slice(&[0]));
    for member in choose(set, Count::distinct(count.unwrap_or(1))) {
        texts.extend_from_slice(&member.text());
        bounds.push(texts.len());
    }
    let members = bounds.windows(2).map(|bounds| &texts[bounds[0]..bounds[1]]);
    members.clone().for_each(|member| cx.reply.bulk(member));
    let removed = edit_all(&mut entry.set()?, members.clone().map(Element::from), SetMut::remove);
    if removed > 0 && cx.is_logging() {
        cx.log(&[b"SREM", key.bytes].into_iter().chain(members).collect::<SmallVec<[_; 16]>>());
    }
    Ok(())
}

fn scard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(set_in(cx.store.get(args.key()?))?.len());
    Ok(())
}

fn sismember(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.flag(set_in(cx.store.get(args.key()?))?.contains(args.bytes()?.into()));
    Ok(())
}

fn smismember(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let set = set_in(cx.store.get(args.key()?))?;
    cx.reply.array(args.len());
    let (mut batch, mut members) = (Batch::new(), args.map(Element::from));
    while refill(&mut batch, &mut members) {
        set.prefetch(&batch);
        batch.iter().for_each(|&member| cx.reply.flag(set.contains(member)));
    }
    Ok(())
}

fn smembers(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    reply_members(cx.reply, cx.store.get(args.key()?), Reply::set)
}

fn srandmember(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, count) = (args.key()?, args.next());
    args.finish()?;
    let count = count.map(Count::parse).transpose()?;
    let item = cx.store.get(key);
    let set = set_in(item)?;
    let Some(count) = count else {
        cx.reply.element(set.random(&mut fastrand::Rng::new()));
        return Ok(());
    };
    if count.takes_all_of(set.len()) {
        return reply_members(cx.reply, item, Reply::array);
    }
    cx.reply.array(count.reply_len(set.len(), cx.server.output_limit_bytes(cx.session))?);
    for member in choose(set, count) {
        if cx.reply.has_overflowed() {
            break;
        }
        cx.reply.element(member);
    }
    Ok(())
}

fn sscan(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let Some(set) = cx.store.get(key).map(Item::set).transpose()? else {
        reply_page(cx.reply, |_| 0);
        return Ok(());
    };
    let options = ScanOptions::parse(args, |_, _| Ok(false))?;
    reply_page(cx.reply, |add| {
        set.scan(cursor, options.count, |member| {
            let text = member.text();
            if options.matches(&text) {
                add(&text);
            }
        })
    });
    Ok(())
}
