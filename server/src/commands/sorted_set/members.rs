//! Adding, removing and looking up members by name.

use slabline_protocol::Reply;
use slabline_storage::{Direction, Element, SortedSet};

use super::{BATCH_LEN, view};
use crate::commands::prelude::*;
use crate::decimal::parse_double;

#[derive(Clone, Copy, Default)]
pub struct AddOptions {
    pub only_new: bool,
    pub only_present: bool,
    only_higher: bool,
    only_lower: bool,
    pub counts_changes: bool,
    increments: bool,
}

impl AddOptions {
    /// Reads the options, and returns the pairs of score and member that follow them.
    #[inline(always)]
    fn read<'a>(&mut self, mut args: Args<'a>) -> Outcome<&'a [[&'a [u8]; 2]]> {
        let mut rest = args.rest();
        while rest.first().and_then(|arg| arg.first()).is_some_and(u8::is_ascii_alphabetic) {
            match args.keyword().as_deref() {
                Some(b"nx") => self.only_new = true,
                Some(b"xx") => self.only_present = true,
                Some(b"gt") => self.only_higher = true,
                Some(b"lt") => self.only_lower = true,
                Some(b"ch") => self.counts_changes = true,
                Some(b"incr") => self.increments = true,
                _ => break,
            }
            rest = args.rest();
        }
        let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(Error::SYNTAX) };
        if self.only_new && self.only_present {
            Err(Error::fixed("ERR XX and NX options at the same time are not compatible"))
        } else if u8::from(self.only_new) + u8::from(self.only_higher) + u8::from(self.only_lower) > 1 {
            Err(Error::fixed("ERR GT, LT, and/or NX options at the same time are not compatible"))
        } else if self.increments && pairs.len() > 1 {
            Err(Error::fixed("ERR INCR option supports a single increment-element pair"))
        } else {
            Ok(pairs)
        }
    }

    /// The score that a member gets, unless a condition stands in the way. An increment can make it NaN.
    #[inline(always)]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_present).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_barred = self.only_new || (self.only_higher && new <= old) || (self.only_lower && new >= old);
        (!is_barred).then_some(new)
    }
}

#[inline(always)]
fn parse_score(arg: &[u8]) -> Outcome<f64> {
    parse_double(arg).ok_or(Error::NOT_A_FLOAT)
}

/// Starts fetching a batch of members. A lone one gains nothing here; pipelines fetch it with its key.
#[inline(always)]
fn prefetch<'a>(set: SortedSet<'_>, names: impl ExactSizeIterator<Item = &'a [u8]>) {
    if let len @ 2.. = names.len() {
        let mut members = [Element::Int(0); BATCH_LEN];
        members.iter_mut().zip(names).for_each(|(member, name)| *member = name.into());
        set.prefetch(&members[..len]);
    }
}

pub fn zadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args, AddOptions::default())
}

pub fn zincrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args, AddOptions { increments: true, ..AddOptions::default() })
}

fn add(cx: &mut Context<'_>, mut args: Args<'_>, mut options: AddOptions) -> Outcome {
    let (key, pairs) = (args.key()?, options.read(args)?);
    add_all(cx, key, options, pairs, |[score, _]| parse_score(score))
}

/// Adds entries, of which there must be some. Each is the arguments that give a score, and then a member.
#[inline(always)]
pub fn add_all<const N: usize>(
    cx: &mut Context<'_>,
    key: Key<'_>,
    options: AddOptions,
    entries: &[[&[u8]; N]],
    score_of: impl Fn(&[&[u8]; N]) -> Outcome<f64>,
) -> Outcome {
    let mut first_score = Some(score_of(&entries[0])?);
    // Reading the other scores twice costs less than keeping them.
    entries[1..].iter().try_for_each(|entry| score_of(entry).map(drop))?;
    let mut set = cx.store.entry(key).sorted_set()?;
    if !(options.only_present && set.view().is_empty()) {
        set.expect(entries.len());
    }
    let (mut counted, mut new) = (0, None);
    for batch in entries.chunks(BATCH_LEN) {
        prefetch(set.view(), batch.iter().map(|entry| entry[N - 1]));
        for entry in batch {
            let given = first_score.take().map_or_else(|| score_of(entry), Ok)?;
            let old = set.update(entry[N - 1].into(), |old| {
                new = options.decide(old, given);
                new.filter(|score| !score.is_nan())
            });
            counted +=
                usize::from(new.is_some() && (old.is_none() || (options.counts_changes && new != old)));
        }
    }
    match new {
        _ if !options.increments => cx.reply.count(counted),
        Some(score) if score.is_nan() => {
            return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
        }
        score => reply_score(cx.reply, score),
    }
    Ok(())
}

pub fn zrem(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut set, mut removed) = (cx.store.entry(args.key()?).sorted_set()?, 0);
    for batch in args.rest().chunks(BATCH_LEN) {
        prefetch(set.view(), batch.iter().copied());
        removed += batch.iter().filter(|&&member| set.remove(member.into())).count();
    }
    cx.reply.count(removed);
    Ok(())
}

pub fn zcard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(view(cx.store.get(args.key()?))?.len());
    Ok(())
}

#[inline(always)]
fn reply_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub fn zscore(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let set = view(cx.store.get(args.key()?))?;
    reply_score(cx.reply, set.score(args.bytes()?.into()));
    Ok(())
}

pub fn zmscore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_for_each(cx, args, reply_score)
}

/// Reads a key and members, and replies with what `write` makes of each one's score.
#[inline(always)]
pub fn reply_for_each(
    cx: &mut Context<'_>,
    mut args: Args<'_>,
    write: impl Fn(&mut Reply, Option<f64>),
) -> Outcome {
    let set = view(cx.store.get(args.key()?))?;
    cx.reply.array(args.len());
    for batch in args.rest().chunks(BATCH_LEN) {
        prefetch(set, batch.iter().copied());
        batch.iter().for_each(|&member| write(cx.reply, set.score(member.into())));
    }
    Ok(())
}

pub fn zrank(cx: &mut Context<'_>, mut args: Args<'_>, direction: Direction) -> Outcome {
    let (key, member) = (args.key()?, args.bytes()?);
    if args.len() > 1 {
        return Err(Error::arity(cx.command.name));
    }
    let with_score = args.take_keyword("withscore");
    args.finish()?;
    let set = view(cx.store.get(key))?;
    let from_its_end = |rank| if direction == Direction::Forward { rank } else { set.len() - 1 - rank };
    match (set.rank(member.into()), with_score) {
        (None, false) => cx.reply.null(),
        (None, true) => cx.reply.null_array(),
        (Some((rank, _)), false) => cx.reply.count(from_its_end(rank)),
        (Some((rank, score)), true) => {
            cx.reply.array(2);
            cx.reply.count(from_its_end(rank));
            cx.reply.double(score);
        }
    }
    Ok(())
}
