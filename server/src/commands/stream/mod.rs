//! Streams and their consumer groups.

mod add;
mod claim;
mod consumer;
mod group;
mod id;
mod info;
mod range;
mod read;
mod record;
mod remove;
mod trim;

use slabline_storage::{Direction, Group, Store, Stream};

use super::prelude::*;

const READS: &[KeySpec] = &[key(1, RO | ACCESS)];
const UPDATES: &[KeySpec] = &[key(1, RW | UPDATE)];
const DELETES: &[KeySpec] = &[key(1, RW | DELETE)];
const INSPECTS: &[KeySpec] = &[key(2, RO | ACCESS)];
const VARIES: &[&str] = &["nondeterministic_output"];

const fn after_streams(from: isize) -> KeySpec {
    KeySpec {
        flags: RO | ACCESS,
        begin: Begin::After { keyword: "STREAMS", from },
        find: Find::Range { last: -1, step: 1, share: 2 },
    }
}

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stream", categories: category::STREAM, rows: &[
    row("xadd", -5, WRITE | GROWS | FAST, add::xadd).keys(UPDATES).tips(VARIES)
        .doc("5.0.0", "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|id> field value [field value ...]",
            "Appends an entry to a stream, trims the stream if asked to, and returns the entry's id."),
    row("xtrim", -4, WRITE, trim::xtrim).keys(DELETES).tips(VARIES)
        .doc("5.0.0", "key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
            "Removes the oldest entries, down to a length or up to an id."),
    row("xdel", -3, WRITE | FAST, remove::xdel).keys(DELETES)
        .doc("5.0.0", "key id [id ...]", "Removes entries by id, and counts those that were there."),
    row("xdelex", -5, WRITE | FAST, remove::xdelex).keys(DELETES)
        .doc("8.2.0", "key [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
            "Removes entries by id, with a choice of what to do about groups that still need them."),
    row("xsetid", -3, WRITE | GROWS | FAST, add::xsetid).keys(UPDATES)
        .doc("5.0.0", "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
            "Sets the id that new entries must exceed, and the counters behind a group's lag."),
    row("xlen", 2, READ | FAST, range::xlen).keys(&[key(1, RO)])
        .doc("5.0.0", "key", "Counts the entries of a stream."),
    row("xrange", -4, READ, |cx, args| range::xrange(cx, args, Direction::Forward)).keys(READS)
        .doc("5.0.0", "key start end [COUNT count]", "Returns the entries between two ids, oldest first."),
    row("xrevrange", -4, READ, |cx, args| range::xrange(cx, args, Direction::Backward)).keys(READS)
        .doc("5.0.0", "key end start [COUNT count]", "Returns the entries between two ids, newest first."),
    row("xread", -4, READ | BLOCKING, read::xread).keys(&[after_streams(1)]).keys_found_by(read::find_keys)
        .doc("5.0.0", "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
            "Returns the entries after an id in each of several streams, and can wait for some."),
    row("xreadgroup", -7, WRITE | BLOCKING, read::xreadgroup).keys(&[after_streams(4)]).keys_found_by(read::find_keys)
        .doc("5.0.0", "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS key [key ...] id [id ...]",
            "Gives a consumer entries that are new to its group, or its pending ones again."),
    row("xack", -4, WRITE | FAST, remove::xack).keys(UPDATES)
        .doc("5.0.0", "key group id [id ...]", "Marks pending entries as done for a group."),
    row("xackdel", -6, WRITE | FAST, remove::xackdel).keys(&[key(1, RW | UPDATE | DELETE)])
        .doc("8.2.0", "key group [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
            "Marks pending entries as done for a group, and removes them from the stream."),
    row("xpending", -3, READ, info::xpending).keys(READS).tips(VARIES)
        .doc("5.0.0", "key group [[IDLE min-idle-time] start end count [consumer]]",
            "Sums up or lists the entries that a group has been given and has not acknowledged."),
    row("xclaim", -6, WRITE | FAST, claim::xclaim).keys(UPDATES).tips(VARIES)
        .doc("5.0.0", "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
            "Hands the named pending entries to a consumer, if they have been idle for long enough."),
    row("xautoclaim", -6, WRITE | FAST, claim::xautoclaim).keys(DELETES).tips(VARIES)
        .doc("6.2.0", "key group consumer min-idle-time start [COUNT count] [JUSTID]",
            "Walks a group's pending entries, and hands the idle ones to a consumer."),

    container("xgroup").doc("5.0.0", "", "Manages consumer groups."),
    row("xgroup|create", -5, WRITE | GROWS, group::create).keys(&[key(2, RW | INSERT)])
        .doc("5.0.0", "key group <id|$> [MKSTREAM] [ENTRIESREAD entries-read]", "Adds a group that reads on from an id."),
    row("xgroup|setid", -5, WRITE, group::setid).keys(&[key(2, RW | UPDATE)])
        .doc("5.0.0", "key group <id|$> [ENTRIESREAD entries-read]", "Makes a group read on from another id."),
    row("xgroup|destroy", 4, WRITE, group::destroy).keys(&[key(2, RW | DELETE)])
        .doc("5.0.0", "key group", "Removes a group with its consumers and pending entries."),
    row("xgroup|createconsumer", 5, WRITE | GROWS, group::createconsumer).keys(&[key(2, RW | INSERT)])
        .doc("6.2.0", "key group consumer", "Adds a consumer to a group."),
    row("xgroup|delconsumer", 5, WRITE, group::delconsumer).keys(&[key(2, RW | DELETE)])
        .doc("5.0.0", "key group consumer", "Removes a consumer, and counts the pending entries that go with it."),
    row("xgroup|help", 2, ANY_TIME, super::help::help).doc("5.0.0", "", "Lists these subcommands."),

    container("xinfo").doc("5.0.0", "", "Describes streams, groups and consumers."),
    row("xinfo|stream", -3, READ, info::stream).keys(INSPECTS)
        .doc("5.0.0", "key [FULL [COUNT count]]", "Describes a stream; in full, with its entries, groups and consumers."),
    row("xinfo|groups", 3, READ, info::groups).keys(INSPECTS)
        .doc("5.0.0", "key", "Lists a stream's groups, with how far each has read."),
    row("xinfo|consumers", 4, READ, info::consumers).keys(INSPECTS).tips(VARIES)
        .doc("5.0.0", "key group", "Lists a group's consumers, with how long each has been idle."),
    row("xinfo|help", 2, ANY_TIME, super::help::help).doc("5.0.0", "", "Lists these subcommands."),
]};

#[inline]
fn find_stream<'a>(store: &'a mut Store, key: Key<'_>) -> Outcome<Option<&'a Stream>> {
    Ok(store.get(key).map(Item::stream).transpose()?)
}

/// `context` ends the error that is given if the key or the group is missing.
#[inline]
fn find_group<'a>(store: &'a mut Store, key: Key<'_>, name: &[u8], context: &str) -> Outcome<&'a Group> {
    find_stream(store, key)?.and_then(|stream| stream.group(name)).ok_or_else(|| {
        let (start, middle) = (b"NOGROUP No such key '", b"' or consumer group '");
        Error::new([start, shown(key.bytes), middle, shown(name), b"'", context.as_bytes()].concat())
    })
}

/// A group of a stream that is known to exist.
fn group_of<'a>(stream: &'a Stream, key: Key<'_>, name: &[u8]) -> Outcome<&'a Group> {
    stream.group(name).ok_or_else(|| {
        Error::new(
            [b"NOGROUP No such consumer group '", shown(name), b"' for key name '", shown(key.bytes), b"'"]
                .concat(),
        )
    })
}

/// An error shows a name up to its first zero byte.
fn shown(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(0, name).unwrap_or(name.len())]
}

/// For a subcommand whose options make no sense.
fn bad_options(args: &Args<'_>, parent: &str) -> Error {
    let start = "ERR unknown subcommand or wrong number of arguments for '";
    Error::quoting(start, args.request()[1], &format!("'. Try {parent} HELP."))
}

/// Reads a count, of which a negative one is zero.
#[inline]
fn read_count(args: &mut Args<'_>) -> Outcome<usize> {
    Ok(args.int()?.try_into().unwrap_or(0))
}

/// Reads a number that has an error of its own for being negative.
#[inline]
fn read_natural(args: &mut Args<'_>, if_negative: &'static str) -> Outcome<usize> {
    args.int()?.try_into().or(Err(Error::fixed(if_negative)))
}

/// The next option, and whether anything follows it.
#[inline]
fn read_option(args: &mut Args<'_>) -> Option<(crate::args::Keyword, bool)> {
    Some((args.keyword()?, !args.rest().is_empty()))
}
