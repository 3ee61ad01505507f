//! Lists, by their ends and by position.

use std::ops::Range;

use slabline_protocol::Reply;
use slabline_storage::{Direction, Element, End};
use smallvec::SmallVec;

use super::prelude::*;
use super::ranks::{self, MultiPop};

const ADDS: &[KeySpec] = &[key(1, RW | INSERT)];
const TAKES: &[KeySpec] = &[key(1, RW | ACCESS | DELETE)];
pub const MOVES: &[KeySpec] = &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "list", categories: category::LIST, rows: &[
    row("lpush", -3, WRITE | GROWS | FAST, |cx, args| push(cx, args, End::Head, IfMissing::Create)).keys(ADDS)
        .doc("1.0.0", "key element [element ...]", "Adds elements at the head of a list, one after another."),
    row("rpush", -3, WRITE | GROWS | FAST, |cx, args| push(cx, args, End::Tail, IfMissing::Create)).keys(ADDS)
        .doc("1.0.0", "key element [element ...]", "Adds elements at the tail of a list."),
    row("lpushx", -3, WRITE | GROWS | FAST, |cx, args| push(cx, args, End::Head, IfMissing::Skip)).keys(ADDS)
        .doc("2.2.0", "key element [element ...]", "Adds elements at the head of a list, if it exists."),
    row("rpushx", -3, WRITE | GROWS | FAST, |cx, args| push(cx, args, End::Tail, IfMissing::Skip)).keys(ADDS)
        .doc("2.2.0", "key element [element ...]", "Adds elements at the tail of a list, if it exists."),
    row("lpop", -2, WRITE | FAST, |cx, args| pop_from_one(cx, args, End::Head)).keys(TAKES)
        .doc("1.0.0", "key [count]", "Takes elements off the head of a list."),
    row("rpop", -2, WRITE | FAST, |cx, args| pop_from_one(cx, args, End::Tail)).keys(TAKES)
        .doc("1.0.0", "key [count]", "Takes elements off the tail of a list."),
    row("lmpop", -4, WRITE, lmpop).keys(&[counted_keys(1, 1, RW | ACCESS | DELETE)])
        .doc("7.0.0", "numkeys key [key ...] <LEFT|RIGHT> [COUNT count]",
            "Takes elements off one end of the first of several lists that exists."),
    row("lmove", 5, WRITE | GROWS, lmove).keys(MOVES)
        .doc("6.2.0", "source destination <LEFT|RIGHT> <LEFT|RIGHT>",
            "Moves an element from an end of one list to an end of another, and returns it."),
    row("rpoplpush", 3, WRITE | GROWS, rpoplpush).keys(MOVES)
        .doc("1.2.0", "source destination", "Moves the tail of one list to the head of another, and returns it."),
    row("llen", 2, READ | FAST, llen).keys(&[key(1, RO)])
        .doc("1.0.0", "key", "Counts the elements of a list."),
    row("lindex", 3, READ, lindex).keys(&[key(1, RO | ACCESS)])
        .doc("1.0.0", "key index", "Returns the element at a position. Negative positions count from the tail."),
    row("lrange", 4, READ, lrange).keys(&[key(1, RO | ACCESS)])
        .doc("1.0.0", "key start stop", "Returns the elements from one position to another, both included."),
    row("lset", 4, WRITE | GROWS, lset).keys(&[key(1, RW | UPDATE)])
        .doc("1.0.0", "key index element", "Replaces the element at a position."),
    row("ltrim", 4, WRITE, ltrim).keys(&[key(1, RW | DELETE)])
        .doc("1.0.0", "key start stop", "Keeps only the elements from one position to another, both included."),
]};

/// Reads `LEFT` or `RIGHT`.
pub fn read_end(args: &mut Args<'_>) -> Outcome<End> {
    match args.keyword().as_deref() {
        Some(b"left") => Ok(End::Head),
        Some(b"right") => Ok(End::Tail),
        _ => Err(Error::SYNTAX),
    }
}

/// The positions of up to `count` elements at one end of `len`, and the direction that leads inwards.
#[inline]
pub fn at_end(end: End, count: usize, len: usize) -> (Range<usize>, Direction) {
    match end {
        End::Head => (0..count.min(len), Direction::Forward),
        End::Tail => (len.saturating_sub(count)..len, Direction::Backward),
    }
}

/// The position that an index stands for, if there is one among `len` elements.
#[inline]
fn position_of(index: i64, len: usize) -> Option<usize> {
    ranks::range(index, index, len).next()
}

/// Every reply with a range of a list is written here.
#[inline]
fn reply_range(reply: &mut Reply, item: Item<'_>, positions: Range<usize>, direction: Direction) -> Outcome {
    let len = item.list()?.len();
    reply.array(positions.len());
    reply.in_slices(item, (positions, len), direction, move |value, positions, reply| {
        let slabline_storage::Value::List(list) = value else { return };
        list.range(positions, direction).for_each(|element| reply.element(element));
    });
    Ok(())
}

#[derive(PartialEq)]
enum IfMissing {
    Create,
    Skip,
}

#[inline]
fn push(cx: &mut Context<'_>, mut args: Args<'_>, end: End, if_missing: IfMissing) -> Outcome {
    let mut list = cx.store.entry(args.key()?).list()?;
    if if_missing == IfMissing::Create || !list.view().is_empty() {
        args.for_each(|element| list.push(end, element.into()));
    }
    cx.reply.count(list.view().len());
    Ok(())
}

/// What a pop takes, and the shape of its reply.
#[derive(Clone, Copy)]
pub struct Pop {
    pub end: End,
    /// Without a count, the reply is one element and not an array.
    pub count: Option<usize>,
    /// Whether the reply is a pair that starts with the key.
    pub names_key: bool,
}

impl Pop {
    /// Pops and replies. False, with no reply, if the key is missing.
    #[inline]
    pub fn run(self, cx: &mut Context<'_>, key: Key<'_>) -> Outcome<bool> {
        let entry = cx.store.entry(key);
        let Some(item) = entry.item() else { return Ok(false) };
        let list = item.list()?;
        let (positions, direction) = at_end(self.end, self.count.unwrap_or(1), list.len());
        if self.names_key {
            cx.reply.array(2);
            cx.reply.bulk(key.bytes);
        }
        match self.count {
            Some(_) => reply_range(cx.reply, item, positions.clone(), direction)?,
            None => cx.reply.element(list.get(positions.start)),
        }
        entry.list()?.remove(positions);
        Ok(true)
    }
}

#[inline]
fn pop_from_one(cx: &mut Context<'_>, mut args: Args<'_>, end: End) -> Outcome {
    let key = args.key()?;
    if args.len() > 1 {
        return Err(Error::arity(cx.command.name));
    }
    let count = ranks::pop_count(args)?;
    match (Pop { end, count, names_key: false }.run(cx, key)?, count) {
        (true, _) => {}
        (false, Some(_)) => cx.reply.null_array(),
        (false, None) => cx.reply.null(),
    }
    Ok(())
}

fn lmpop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, read_end)?;
    let pop = Pop { end, count: Some(count), names_key: true };
    for key in keys.keys() {
        if pop.run(cx, key)? {
            return Ok(());
        }
    }
    cx.reply.null_array();
    Ok(())
}

pub struct Move<'a> {
    pub source: Key<'a>,
    pub destination: Key<'a>,
    pub from: End,
    pub to: End,
}

impl Move<'_> {
    /// Moves an element and replies with it. False, with no reply, if the source is missing.
    pub fn run(&self, cx: &mut Context<'_>) -> Outcome<bool> {
        let source = cx.store.entry(self.source).list()?;
        let (position, direction) = at_end(self.from, 1, source.view().len());
        let Some(element) = source.view().range(position, direction).next() else { return Ok(false) };
        let text = SmallVec::<[u8; 256]>::from_slice(&element.text());
        let writes_before = cx.store.write_count();
        // Pushing first checks the destination's type, and keeps alive a list of one that is both keys.
        cx.store.entry(self.destination).list()?.push(self.to, Element::from(&*text));
        let mut source = cx.store.entry(self.source).list()?;
        source.remove(at_end(self.from, 1, source.view().len()).0);
        cx.store.journal().count_as_one_since(writes_before);
        cx.reply.bulk(&text);
        Ok(true)
    }

    fn run_or_reply_null(&self, cx: &mut Context<'_>) -> Outcome {
        if !self.run(cx)? {
            cx.reply.null();
        }
        Ok(())
    }
}

fn lmove(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (source, destination) = (args.key()?, args.key()?);
    Move { source, destination, from: read_end(&mut args)?, to: read_end(&mut args)? }.run_or_reply_null(cx)
}

fn rpoplpush(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    Move { source: args.key()?, destination: args.key()?, from: End::Tail, to: End::Head }
        .run_or_reply_null(cx)
}

fn llen(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(cx.store.get(args.key()?).map(Item::list).transpose()?.unwrap_or_default().len());
    Ok(())
}

fn lindex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    match cx.store.get(args.key()?).map(Item::list).transpose()? {
        Some(list) => cx.reply.element(position_of(args.int()?, list.len()).and_then(|at| list.get(at))),
        None => cx.reply.null(),
    }
    Ok(())
}

fn lrange(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    let Some(item) = cx.store.get(key) else {
        cx.reply.array(0);
        return Ok(());
    };
    reply_range(cx.reply, item, ranks::range(start, stop, item.list()?.len()), Direction::Forward)
}

fn lset(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut list = cx.store.entry(args.key()?).list()?;
    let len @ 1.. = list.view().len() else { return Err(Error::NO_SUCH_KEY) };
    let position = position_of(args.int()?, len).ok_or(Error::fixed("ERR index out of range"))?;
    list.set(position, args.bytes()?.into());
    cx.reply.ok();
    Ok(())
}

fn ltrim(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    let mut entry = cx.store.entry(key);
    let len = entry.item().map(Item::list).transpose()?.unwrap_or_default().len();
    let kept = ranks::range(start, stop, len);
    if kept.len() == len {
        entry.count_as_written();
    }
    let mut list = entry.list()?;
    list.remove(kept.end..len);
    list.remove(0..kept.start);
    cx.reply.ok();
    Ok(())
}
