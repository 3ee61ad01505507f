//! How two replies are compared. Under every check, an error must be the same bytes on both sides.
//!
//! | After `=>` | Ours must be |
//! |---|---|
//! | `exact`, or no `=>` | The same bytes |
//! | `unordered`, `pairs` | The same elements, or pairs of elements, in any order |
//! | `unordered-if-large`, `pairs-if-large` | The same, but in Redis's order while `$1` is packed |
//! | `near N` | The same, but for positive integers, which may be `N` apart |
//! | `shape` | Of the same types and lengths throughout |
//! | `stream` | The same, but for the times of consumers and deliveries, and the `XINFO` fields on Redis's radix tree and on its features since 8.4 |
//! | `type` | Of the same type |
//! | `encoding`, `encoding $1` | The same `OBJECT ENCODING`, unless `$2` (or `$1`) is a string, a list, or a hash that only Redis has made `listpackex` |
//! | `pick COMMAND`, `pick-pairs COMMAND` | Of the same shape, and drawn from the reply to `COMMAND` |
//!
//! Scores and coordinates are compared by value from 16 digits on: ours are the shortest that read back
//! the same, and Redis's are now and then a digit longer, or differ in the last. So is `-0`: a large result
//! of `ZRANGESTORE` keeps the sign, which Redis drops from the entries that it adds before it converts.

use std::collections::BTreeSet;
use std::mem::discriminant;

use slabline_protocol::DoubleText;
use slabline_test_support::Reply;

use super::family::Request;

#[derive(Clone, Copy)]
pub enum Check {
    Exact,
    Ignored,
    /// `width` elements make one entry.
    Unordered {
        width: usize,
        only_if_large: bool,
    },
    Near(u64),
    Shape,
    Stream,
    Type,
    Encoding,
    /// `width` elements make one entry of the pool.
    Pick {
        width: usize,
    },
}

impl Check {
    /// The check, and the command whose reply it takes as its context.
    pub fn parse(text: &str) -> (Self, Option<&str>) {
        const ENCODING: Option<&str> = Some("OBJECT ENCODING $1");
        match text.split_once(' ').unwrap_or((text, "")) {
            ("exact", "") => (Self::Exact, None),
            ("unordered", "") => (Self::Unordered { width: 1, only_if_large: false }, None),
            ("pairs", "") => (Self::Unordered { width: 2, only_if_large: false }, None),
            ("unordered-if-large", "") => (Self::Unordered { width: 1, only_if_large: true }, ENCODING),
            ("pairs-if-large", "") => (Self::Unordered { width: 2, only_if_large: true }, ENCODING),
            ("near", tolerance) => (Self::Near(tolerance.parse().expect("a tolerance")), None),
            ("shape", "") => (Self::Shape, None),
            ("stream", "") => (Self::Stream, None),
            ("type", "") => (Self::Type, None),
            ("encoding", "") => (Self::Encoding, Some("TYPE $2")),
            ("encoding", "$1") => (Self::Encoding, Some("TYPE $1")),
            ("pick", pool) => (Self::Pick { width: 1 }, Some(pool)),
            ("pick-pairs", pool) => (Self::Pick { width: 2 }, Some(pool)),
            _ => panic!("unknown check: {text}"),
        }
    }
}

/// `context` is Redis's reply to the request before this one.
pub fn agree(request: &Request, context: &Reply, ours: &Reply, theirs: &Reply) -> bool {
    let name = request.args.first().map(|name| name.to_ascii_lowercase()).unwrap_or_default();
    let has_scores = name.starts_with(b"z") || name.starts_with(b"geo");
    passes(request, context, ours, theirs)
        || (has_scores && passes(request, &shortened(context), &shortened(ours), &shortened(theirs)))
}

/// The reply with each long double in its shortest digits, and no negative zero.
fn shortened(reply: &Reply) -> Reply {
    let shorten = |text: &[u8]| {
        let text = if text == b"-0" { b"0" } else { text };
        let is_long = text.iter().filter(|byte| byte.is_ascii_digit()).count() >= 16;
        let double = str::from_utf8(text).ok().filter(|text| is_long && text.parse::<i64>().is_err());
        double
            .and_then(|text| text.parse().ok())
            .map_or(text.to_vec(), |value| DoubleText::new(value).to_vec())
    };
    match reply {
        Reply::Bulk(text) => Reply::Bulk(shorten(text)),
        Reply::Double(text) => Reply::Double(shorten(text)),
        Reply::Array(items) => Reply::Array(items.iter().map(shortened).collect()),
        other => other.clone(),
    }
}

fn passes(request: &Request, context: &Reply, ours: &Reply, theirs: &Reply) -> bool {
    if ours == theirs || matches!(request.check, Check::Ignored) {
        return true;
    }
    if theirs.is_error() || discriminant(ours) != discriminant(theirs) {
        return false;
    }
    match request.check {
        Check::Exact => false,
        Check::Ignored | Check::Type => true,
        Check::Unordered { width, only_if_large } => {
            // A `listpackex` is in the order of its deadlines, which no user is promised.
            let has_order =
                only_if_large && [Reply::bulk("listpack"), Reply::bulk("intset")].contains(context);
            !has_order && same_entries(request, width, ours, theirs)
        }
        Check::Near(tolerance) => alike(ours, theirs, &|ours, theirs| match (ours, theirs) {
            (Reply::Int(a @ 1..), Reply::Int(b @ 1..)) => a.abs_diff(*b) <= tolerance,
            _ => ours == theirs,
        }),
        Check::Shape => same_shape(ours, theirs),
        Check::Stream => timeless(ours) == timeless(theirs),
        Check::Encoding => {
            // Which of its encodings these have depends on details of Redis's allocations and node splits.
            let names: &[&str] = match context.bytes() {
                b"string" => &["int", "embstr", "raw"],
                b"list" => &["listpack", "quicklist"],
                // Redis makes room for field deadlines even when a command ends up setting none.
                b"hash" if *theirs == Reply::bulk("listpackex") => &["listpack"],
                _ => &[],
            };
            names.iter().any(|name| *ours == Reply::bulk(name))
        }
        Check::Pick { width } => same_shape(ours, theirs) && is_drawn_from(context, width, request, ours),
    }
}

/// A description of a stream without what [`Check::Stream`] leaves out. A time keeps only its sign.
fn timeless(reply: &Reply) -> Reply {
    const LEFT_OUT: [&str; 5] = ["radix-tree-", "idmp-", "pids-", "iids-", "nacked-"];
    const TIMES: [&str; 4] = ["idle", "inactive", "seen-time", "active-time"];
    let Some(items) = reply.as_items() else { return reply.clone() };
    let is_any = |name: &Reply, starts: &[&str]| matches!(name, Reply::Bulk(name) if starts.iter().any(|start| name.starts_with(start.as_bytes())));
    let is_delivery = matches!(items, [Reply::Bulk(_), .., Reply::Int(_), Reply::Int(_)]);
    let mut kept = Vec::new();
    for (at, item) in items.iter().enumerate() {
        let name = &items[at - at % 2];
        match item {
            _ if is_any(name, &LEFT_OUT) => {}
            Reply::Int(0..) if is_any(name, &TIMES) || (is_delivery && at + 2 == items.len()) => {
                kept.push(Reply::Int(0))
            }
            _ => kept.push(timeless(item)),
        }
    }
    Reply::Array(kept)
}

/// Whether the aggregates have the same types and lengths, and the rest satisfies `leaves_agree`.
fn alike(ours: &Reply, theirs: &Reply, leaves_agree: &impl Fn(&Reply, &Reply) -> bool) -> bool {
    discriminant(ours) == discriminant(theirs)
        && match ours.as_items().zip(theirs.as_items()) {
            Some((ours, theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| alike(a, b, leaves_agree))
            }
            None => leaves_agree(ours, theirs),
        }
}

fn same_shape(ours: &Reply, theirs: &Reply) -> bool {
    alike(ours, theirs, &|_, _| true)
}

fn same_entries(request: &Request, width: usize, ours: &Reply, theirs: &Reply) -> bool {
    let Some(both) = ours.as_items().zip(theirs.as_items()) else { return false };
    let [ours, theirs] = <[_; 2]>::from(both).map(|items| {
        let mut entries: Vec<_> = items.chunks(width).collect();
        entries.sort_unstable();
        // A walk may return an entry more than once.
        if request.cursor_position().is_some() {
            entries.dedup();
        }
        entries
    });
    ours == theirs
}

fn is_drawn_from(pool: &Reply, pool_width: usize, request: &Request, picked: &Reply) -> bool {
    let with_values = request.args.len() > 3;
    let may_repeat = request.args.get(2).is_some_and(|count| count.starts_with(b"-"));
    let width = if with_values { pool_width } else { 1 };

    let (pool, picked) = (leaves(pool), leaves(picked));
    let pool: BTreeSet<_> = pool.chunks(pool_width).map(|entry| &entry[..width]).collect();
    let distinct: BTreeSet<_> = picked.chunks(width).collect();
    distinct.is_subset(&pool) && (may_repeat || distinct.len() * width == picked.len())
}

fn leaves(reply: &Reply) -> Vec<&Reply> {
    reply.as_items().map_or_else(|| vec![reply], |items| items.iter().flat_map(leaves).collect())
}

#[test]
fn checks_tell_a_wrong_reply_from_a_permitted_one() {
    let list = |words: &str| Reply::Array(words.split(' ').map(Reply::bulk).collect());
    let numbers = |value| Reply::Array(vec![Reply::Int(value)]);
    let (packed, large) = (Reply::bulk("listpack"), Reply::bulk("hashtable"));
    let pool = list("a 1 b 2 c 3");
    for (command, check, context, theirs, permitted, wrong) in [
        ("KEYS *", "unordered", &pool, list("a b"), list("b a"), list("b a a")),
        ("SCAN @cursor", "unordered", &pool, list("a b"), list("b a a"), list("a a")),
        ("HGETALL h", "pairs-if-large", &large, list("a 1 b 2"), list("b 2 a 1"), list("a 2 b 1")),
        ("HGETALL h", "pairs-if-large", &packed, list("a 1 b 2"), list("a 1 b 2"), list("b 2 a 1")),
        ("HTTL h", "near 60", &pool, numbers(1000), numbers(1060), numbers(1061)),
        ("TTL k", "near 60", &pool, Reply::Int(-1), Reply::Int(-1), Reply::Int(-2)),
        ("ZMSCORE z m", "exact", &pool, list("7.999999999999999e+23"), list("8e+23"), list("8e23")),
        ("TIME", "shape", &pool, list("1 2"), list("3 4"), list("1")),
        ("HELLO 4", "type", &pool, Reply::error("NO"), Reply::error("NO"), Reply::error("ERR")),
        ("HRANDFIELD h 2", "pick-pairs x", &pool, list("a b"), list("c a"), list("a a")),
        ("HRANDFIELD h -2", "pick-pairs x", &pool, list("a b"), list("a a"), list("a 1")),
        ("HRANDFIELD h 1 WITHVALUES", "pick-pairs x", &pool, list("a 1"), list("b 2"), list("b 1")),
    ] {
        let request = Request::new(&command.split(' ').collect::<Vec<_>>(), Check::parse(check).0);
        assert!(agree(&request, context, &permitted, &theirs), "{command} => {check}: {permitted:?}");
        assert!(!agree(&request, context, &wrong, &theirs), "{command} => {check}: {wrong:?}");
    }
}
