//! Replies that list entries: ranges, random picks and scans.

use std::io::Write;
use std::ops::Range;

use slabline_protocol::{DoubleText, Reply};
use slabline_storage::{Direction, Value};

use super::{Scored, view};
use crate::commands::prelude::*;
use crate::commands::random::Count;
use crate::commands::scan::{ScanOptions, parse_cursor, reply_page};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Members,
    /// Members and scores in turn.
    Flat,
    /// An array for each member and its score.
    Pairs,
}

impl Shape {
    #[inline]
    pub fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }
}

/// Every reply with a range of a stored sorted set goes through here.
pub fn reply_range(
    reply: &mut Reply,
    item: Option<Item<'_>>,
    ranks: Range<usize>,
    direction: Direction,
    shape: Shape,
) -> Outcome {
    let len = view(item)?.len();
    open_entries(reply, ranks.len(), shape);
    let Some(item) = item else { return Ok(()) };
    reply.in_slices(item, (ranks, len), direction, move |value, ranks, reply| {
        let Value::SortedSet(set) = value else { return };
        write_entries(reply, set.range(ranks, direction), shape);
    });
    Ok(())
}

#[inline]
pub fn open_entries(reply: &mut Reply, len: usize, shape: Shape) {
    reply.array(if shape == Shape::Flat { 2 * len } else { len });
}

#[inline]
pub fn write_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Scored<'a>>, shape: Shape) {
    for (member, score) in entries {
        if shape == Shape::Pairs {
            reply.array(2);
        }
        reply.element(member);
        if shape != Shape::Members {
            reply.double(score);
        }
        if reply.has_overflowed() {
            break;
        }
    }
}

pub fn zrandmember(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    if args.is_empty() {
        let picked = view(cx.store.get(key))?.random(&mut fastrand::Rng::new());
        cx.reply.element(picked.map(|(member, _)| member));
        return Ok(());
    }
    let (count, with_scores) = Count::parse_with_option(args, "withscores")?;
    let item = cx.store.get(key);
    let (set, shape) = (view(item)?, Shape::new(with_scores, cx.reply));
    if count.takes_all_of(set.len()) {
        return reply_range(cx.reply, item, 0..set.len(), Direction::Forward, shape);
    }
    let len = count.reply_len(set.len(), cx.server.output_limit_bytes(cx.session))?;
    open_entries(cx.reply, len, shape);
    write_entries(cx.reply, count.choose(set.len(), set.iter(), |rng| set.random(rng)), shape);
    Ok(())
}

pub fn zscan(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let Some(item) = cx.store.get(key) else {
        reply_page(cx.reply, |_| 0);
        return Ok(());
    };
    let (set, options) = (item.sorted_set()?, ScanOptions::parse(args, |_, _| Ok(false))?);
    let (is_large, mut long_text) = (item.encoding_name() == "skiplist", Vec::new());
    reply_page(cx.reply, |add| {
        set.scan(cursor, options.count, |member, score| {
            let member = member.text();
            if options.matches(&member) {
                add(&member);
                let is_plain = score.is_infinite() || (score.abs() < 1e17 && score as i64 as f64 == score);
                if is_large && !is_plain {
                    add(with_17_digits(score, &mut long_text));
                } else {
                    add(&DoubleText::new(score));
                }
            }
        })
    });
    Ok(())
}

/// C's `%.17g`, which Redis uses only in the scan of a large sorted set. The score must be finite.
fn with_17_digits(score: f64, text: &mut Vec<u8>) -> &[u8] {
    text.clear();
    write!(text, "{score:.16e}").expect("a Vec takes every write");
    let mark = memchr::memrchr(b'e', text).expect("the format has an exponent");
    let power = slabline_storage::parse_int(&text[mark + 1..]).expect("the exponent is an integer");
    text.truncate(mark);
    let (point, is_fixed) = (1 + usize::from(score < 0.0), (-4..17).contains(&power));
    match power {
        _ if !is_fixed => {}
        0.. => text[point..=point + power as usize].rotate_left(1),
        _ => {
            text.remove(point);
            text.splice(point - 1..point - 1, b"0.000"[..=power.unsigned_abs() as usize].iter().copied());
        }
    }
    while text.pop_if(|last| *last == b'0').is_some() {}
    text.pop_if(|last| *last == b'.');
    if !is_fixed {
        write!(text, "e{power:+03}").expect("a Vec takes every write");
    }
    text
}
