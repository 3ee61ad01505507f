//! Listing keys, and what the scans of collections share with that.

use slabline_protocol::Reply;
use slabline_storage::{ListingToken, Store};

use super::prelude::*;
use crate::engine::Task;
use crate::glob;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("scan", -2, READ, scan).tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
        .doc("2.8.0", "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists some keys, and a cursor for the next. A walk from 0 back to 0 meets every key that exists throughout."),
    row("keys", 2, READ, list_keys).acl(category::DANGEROUS).tips(&["request_policy:all_shards", "nondeterministic_output_order"])
        .doc("1.0.0", "pattern", "Lists all keys that match a glob pattern."),
]};

/// The most keys or elements that one call examines at once. `COUNT` is only a hint.
const AT_ONCE_LEN: usize = 4096;

/// Takes what C's `strtoull` does, but for a plain negative number.
pub fn parse_cursor(arg: &[u8]) -> Outcome<u64> {
    let parse = || {
        let text = str::from_utf8(arg.split(|&byte| byte == 0).next()?).ok()?;
        if slabline_storage::parse_int(text.as_bytes()).is_some_and(|cursor| cursor < 0) {
            return None;
        }
        let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
        match text.strip_prefix('-') {
            Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
            _ => text.parse().ok(),
        }
    };
    parse().ok_or(Error::fixed("ERR invalid cursor"))
}

pub struct ScanOptions<'a> {
    pattern: &'a [u8],
    /// About how many elements to examine.
    pub count: usize,
}

impl<'a> ScanOptions<'a> {
    /// Reads what follows the cursor. `take_own` is offered each other option, in lower case, and says
    /// whether the command knows it.
    pub fn parse(
        mut args: Args<'a>,
        mut take_own: impl FnMut(&[u8], &mut Args<'a>) -> Outcome<bool>,
    ) -> Outcome<Self> {
        let mut options = Self { pattern: b"*", count: 10 };
        while let Some(option) = args.keyword() {
            match &*option {
                b"match" => options.pattern = args.bytes()?,
                b"count" => match args.int()? {
                    count @ 1.. => options.count = AT_ONCE_LEN.min(count as usize),
                    _ => return Err(Error::SYNTAX),
                },
                other if take_own(other, &mut args)? => {}
                b"novalues" => return Err(Error::fixed("ERR NOVALUES option can only be used in HSCAN")),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        glob::matches(self.pattern, name)
    }
}

/// Replies with the next cursor, which `walk` returns, and the elements that it has passed to its argument.
pub fn reply_page(reply: &mut Reply, walk: impl FnOnce(&mut dyn FnMut(&[u8])) -> u64) {
    reply.array(2);
    let start = reply.mark();
    let cursor = reply_elements(reply, walk);
    reply.bulk_at(start, itoa::Buffer::new().format(cursor));
}

fn reply_elements<T>(reply: &mut Reply, walk: impl FnOnce(&mut dyn FnMut(&[u8])) -> T) -> T {
    let (start, mut len) = (reply.mark(), 0);
    let outcome = walk(&mut |element| {
        reply.bulk(element);
        len += 1;
    });
    reply.array_since(start, len);
    outcome
}

fn scan(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (cursor, mut type_name) = (parse_cursor(args.bytes()?)?, None);
    let options = ScanOptions::parse(args, |option, args| {
        if option == b"type" {
            type_name = Some(args.bytes()?);
        }
        Ok(option == b"type")
    })?;
    reply_page(cx.reply, |add| {
        cx.store.scan(cursor, options.count, |item| {
            let has_type =
                type_name.is_none_or(|name| name.eq_ignore_ascii_case(item.type_name().as_bytes()));
            if has_type && options.matches(item.key()) {
                add(item.key());
            }
        })
    });
    Ok(())
}

fn list_keys(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let pattern = args.bytes()?;
    let name = only_match(pattern);
    if name.is_none() && cx.store.summary(cx.store.selected()).keys > AT_ONCE_LEN {
        let (listing, matches) = (Some(cx.store.begin_listing()), Reply::default());
        cx.reply.leave_to(KeyListing { listing, pattern: pattern.into(), matches, len: 0 });
        return Ok(());
    }
    reply_elements(cx.reply, |add| match name {
        Some(name) if cx.store.contains(Key::new(&name)) => add(&name),
        Some(_) => {}
        None => {
            cx.store.scan(0, usize::MAX, |item| {
                if glob::matches(pattern, item.key()) {
                    add(item.key());
                }
            });
        }
    });
    Ok(())
}

/// `KEYS` of a large database. The matches are gathered first, since the reply starts with their number.
struct KeyListing {
    listing: Option<ListingToken>,
    pattern: Box<[u8]>,
    matches: Reply,
    len: usize,
}

impl Task for KeyListing {
    fn step(&mut self, store: &mut Store, reply: &mut Reply) -> bool {
        let Some(listing) = &self.listing else { return reply.take_buffer_of(&mut self.matches) };
        let has_more = store.listing_step(listing, |key| {
            if glob::matches(&self.pattern, key) {
                self.matches.bulk(key);
                self.len += 1;
            }
        });
        if !has_more {
            self.listing = None;
            reply.array(self.len);
        }
        true
    }

    fn held_bytes(&self) -> usize {
        self.pattern.len()
            + self.matches.memory_bytes()
            + self.listing.as_ref().map_or(0, ListingToken::held_bytes)
    }
}

/// The one name that a pattern without wildcards stands for.
fn only_match(mut pattern: &[u8]) -> Option<Vec<u8>> {
    let mut name = Vec::new();
    loop {
        match pattern {
            [] => return Some(name),
            [b'*' | b'?' | b'[', ..] => return None,
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                name.push(*byte);
                pattern = rest;
            }
        }
    }
}
