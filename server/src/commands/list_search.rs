//! The list commands that look for an element by its value.

use slabline_storage::{Element, End, List};
use smallvec::SmallVec;

use super::list::at_end;
use super::prelude::*;
use super::ranks;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "list", categories: category::LIST, rows: &[
    row("lpos", -3, READ, lpos).keys(&[key(1, RO | ACCESS)])
        .doc("6.0.6", "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
            "Returns the positions at which an element stands in a list."),
    row("linsert", 5, WRITE | GROWS, linsert).keys(&[key(1, RW | INSERT)])
        .doc("2.2.0", "key <BEFORE|AFTER> pivot element", "Adds an element next to the first that equals the pivot."),
    row("lrem", 4, WRITE, lrem).keys(&[key(1, RW | DELETE)])
        .doc("1.0.0", "key count element",
            "Removes copies of an element: so many from the head, from the tail if negative, or all for 0."),
]};

/// The positions of `wanted` among the `depth` elements at one end, from that end inwards.
#[inline]
fn find<'a>(list: List<'a>, wanted: Element<'a>, end: End, depth: usize) -> impl Iterator<Item = usize> {
    let (positions, direction) = at_end(end, depth, list.len());
    let position_after = move |steps| if end == End::Head { steps } else { list.len() - 1 - steps };
    let elements = list.range(positions, direction).enumerate();
    elements.filter(move |(_, element)| *element == wanted).map(move |(steps, _)| position_after(steps))
}

/// Reads a number whose sign says which end to start from.
fn read_from_end(args: &mut Args<'_>) -> Outcome<(End, usize)> {
    match args.int()? {
        i64::MIN => Err(Error::NOT_NEGATABLE),
        number => Ok((if number < 0 { End::Tail } else { End::Head }, number.unsigned_abs() as usize)),
    }
}

fn lpos(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    const ZERO_RANK: Error = Error::fixed(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
        or use negative to start from the end of the list",
    );
    let (key, wanted) = (args.key()?, args.bytes()?.into());
    let (mut end, mut skipped, mut count, mut depth) = (End::Head, 0, None, 0);
    while let Some(option) = args.keyword() {
        match &*option {
            b"rank" => {
                let rank;
                (end, rank) = read_from_end(&mut args)?;
                skipped = rank.checked_sub(1).ok_or(ZERO_RANK)?;
            }
            b"count" => count = Some(ranks::at_least(&mut args, 0, "ERR COUNT can't be negative")?),
            b"maxlen" => depth = ranks::at_least(&mut args, 0, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let list = cx.store.get(key).map(Item::list).transpose()?.unwrap_or_default();
    let mut found = find(list, wanted, end, ranks::all_if_zero(depth)).skip(skipped);
    if let Some(count) = count {
        let start = cx.reply.mark();
        let len = found.take(ranks::all_if_zero(count)).inspect(|&position| cx.reply.count(position)).count();
        cx.reply.array_since(start, len);
    } else if let Some(position) = found.next() {
        cx.reply.count(position);
    } else {
        cx.reply.null();
    }
    Ok(())
}

fn linsert(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let past_pivot = match args.keyword().as_deref() {
        Some(b"before") => 0,
        Some(b"after") => 1,
        _ => return Err(Error::SYNTAX),
    };
    let (pivot, element) = (args.bytes()?.into(), args.bytes()?.into());
    let mut list = cx.store.entry(key).list()?;
    let found = find(list.view(), pivot, End::Head, usize::MAX).next();
    if let Some(position) = found {
        list.insert(position + past_pivot, element);
        cx.reply.count(list.view().len());
    } else {
        cx.reply.int(if list.view().is_empty() { 0 } else { -1 });
    }
    Ok(())
}

fn lrem(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, (end, count), wanted) = (args.key()?, read_from_end(&mut args)?, args.bytes()?.into());
    let mut list = cx.store.entry(key).list()?;
    let mut positions: SmallVec<[usize; 16]> =
        find(list.view(), wanted, end, usize::MAX).take(ranks::all_if_zero(count)).collect();
    if end == End::Tail {
        positions.reverse();
    }
    list.remove_each(&positions);
    cx.reply.count(positions.len());
    Ok(())
}
