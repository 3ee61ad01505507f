//! Listing, counting, storing and removing ranges.

use std::ops::Range;

use slabline_storage::{Direction, SortedSet, SortedSetMut, Text};

use super::listing::{Shape, reply_range};
use super::selection::{By, Limit, Selection};
use super::{store_result, view};
use crate::commands::prelude::*;

/// What follows the key in `ZRANGE` and its kin.
struct Query<'a> {
    by: By,
    selection: Selection<'a>,
    direction: Direction,
    limit: Limit,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `implied` is what the command's name says in place of options.
    #[inline(always)]
    fn parse(mut args: Args<'a>, implied: Option<(By, Direction)>, is_stored: bool) -> Outcome<Self> {
        let ends = [args.bytes()?, args.bytes()?];
        let ((mut by, mut direction), mut limit, mut with_scores) = (implied.unzip(), Limit::NONE, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"withscores" if !is_stored => with_scores = true,
                b"limit" if args.len() >= 2 => limit = Limit { offset: args.int()?, count: args.int()? },
                b"rev" if direction.is_none() => direction = Some(Direction::Backward),
                b"byscore" if by.is_none() => by = Some(By::Score),
                b"bylex" if by.is_none() => by = Some(By::Name),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Direction::Forward));
        match by {
            By::Rank if limit.count != Limit::NONE.count => Err(Error::fixed(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            )),
            By::Name if with_scores => {
                Err(Error::fixed("ERR syntax error, WITHSCORES not supported in combination with BYLEX"))
            }
            _ => Ok(Self {
                by,
                selection: Selection::parse(by, ends, direction)?,
                direction,
                limit,
                with_scores,
            }),
        }
    }

    #[inline]
    fn ranks(&self, set: SortedSet<'_>) -> Range<usize> {
        self.selection.ranks(set, self.direction, self.limit)
    }
}

pub fn list(cx: &mut Context<'_>, mut args: Args<'_>, implied: Option<(By, Direction)>) -> Outcome {
    let (key, query) = (args.key()?, Query::parse(args, implied, false)?);
    let (item, shape) = (cx.store.get(key), Shape::new(query.with_scores, cx.reply));
    reply_range(cx.reply, item, query.ranks(view(item)?), query.direction, shape)
}

pub fn store(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (destination, source, query) = (args.key()?, args.key()?, Query::parse(args, None, true)?);
    let draft = cx.store.draft();
    let set = view(cx.store.get(source))?;
    let ranks = query.ranks(set);
    let entries: Vec<_> = set.range(ranks.clone(), Direction::Forward).collect();
    let result = SortedSetMut::from_sorted(draft, &entries);
    let changes = !ranks.is_empty() || cx.store.contains(destination);
    store_result(cx, destination, result);
    if query.by == By::Name && changes {
        log_by_rank(cx, &[b"ZRANGESTORE", destination.bytes, source.bytes], ranks);
    }
    Ok(())
}

/// Where scores differ, what lies between two names depends on how the set is laid out in pages.
fn log_by_rank(cx: &mut Context<'_>, start: &[&[u8]], ranks: Range<usize>) {
    if cx.is_logging() {
        let ends = if ranks.is_empty() { [1, 0] } else { [ranks.start, ranks.end - 1] };
        let [first, last] = ends.map(|rank| Text::from(rank as i64));
        cx.log(&[start, &[&first, &last]].concat());
    }
}

#[inline]
fn parse_ends(mut args: Args<'_>, by: By) -> Outcome<Selection<'_>> {
    Selection::parse(by, [args.bytes()?, args.bytes()?], Direction::Forward)
}

pub fn count(cx: &mut Context<'_>, mut args: Args<'_>, by: By) -> Outcome {
    let (key, selection) = (args.key()?, parse_ends(args, by)?);
    cx.reply.count(selection.ranks(view(cx.store.get(key))?, Direction::Forward, Limit::NONE).len());
    Ok(())
}

pub fn remove(cx: &mut Context<'_>, mut args: Args<'_>, by: By) -> Outcome {
    let (key, selection) = (args.key()?, parse_ends(args, by)?);
    let mut set = cx.store.entry(key).sorted_set()?;
    let ranks = selection.ranks(set.view(), Direction::Forward, Limit::NONE);
    set.remove_ranks(ranks.clone());
    cx.reply.count(ranks.len());
    if by == By::Name && !ranks.is_empty() {
        log_by_rank(cx, &[b"ZREMRANGEBYRANK", key.bytes], ranks);
    }
    Ok(())
}
