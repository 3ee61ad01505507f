//! Holds writes to the `max-bytes` and `max-elements` of key rules.
//!
//! No handler knows of them. A write that might pass a limit runs with frozen copies of its keys at hand, and
//! is undone if it has. Most writes plainly cannot, which their request shows, and need no copy. Nor do
//! those that plainly would: they are refused before they allocate anything.

use std::sync::LazyLock;

use slabline_storage::{Item, Key, KeyRule, OwnedItem, Value, parse_int};

use super::{Context, Mode};
use crate::args::Args;
use crate::error::{Error, Outcome};
use crate::table::flags::{DELETE, GROWS, NOT_KEY, RO};
use crate::table::{Command, TABLE};

/// More than a collection can gain besides its new elements: a page, or a table's segment.
const STRUCTURE_BYTES: usize = 64 << 10;
/// More than an element takes besides its text, in any encoding.
const ELEMENT_BYTES: usize = 128;
/// The directories of a large collection are a smaller part of it than one in this many, and may double.
const DIRECTORY_PARTS: usize = 16;

/// What a command can do to the size of its keys.
#[derive(Clone, Copy)]
enum Growth {
    Nothing,
    /// Stores strings from its request.
    Replaces,
    /// Adds no more than its request holds.
    Adds,
    /// Stores an integer.
    Counts,
    /// Lengthens a string to just this, given the request and the string's length.
    Reaches(fn(&[&[u8]], usize) -> usize),
    Unknown,
}

/// By command id.
static GROWTH: LazyLock<Box<[Growth]>> = LazyLock::new(|| {
    let mut growth = vec![Growth::Unknown; TABLE.id_count()];
    TABLE.all().for_each(|command| growth[command.id] = growth_of(command));
    growth.into()
});

fn growth_of(command: &Command) -> Growth {
    match command.name {
        "set" | "setnx" | "setex" | "psetex" | "getset" | "mset" | "msetnx" | "msetex" | "lease.set" => {
            Growth::Replaces
        }
        "hset" | "hsetnx" | "hmset" | "hsetex" | "hincrby" | "hincrbyfloat" | "lpush" | "rpush"
        | "lpushx" | "rpushx" | "linsert" | "lset" | "sadd" | "zadd" | "zincrby" | "geoadd" | "xadd"
        | "pfadd" => Growth::Adds,
        "incr" | "decr" | "incrby" | "decrby" | "cl.throttle" => Growth::Counts,
        // memcached has more words before the value.
        "append" => Growth::Reaches(|request, len| len + request[request.len() - 1].len()),
        "setrange" => Growth::Reaches(|request, _| match request[3].len() {
            0 => 0,
            len => offset(request[2]).map_or(0, |start| start.saturating_add(len)),
        }),
        "setbit" => Growth::Reaches(|request, _| offset(request[2]).map_or(0, |bit| bit / 8 + 1)),
        "bitfield" => Growth::Reaches(|request, _| furthest_field(request)),
        "rename" | "renamenx" | "smove" => Growth::Unknown,
        // Consumers must be able to drain a stream that is full.
        name if name.starts_with("xgroup|") => Growth::Nothing,
        _ if command.is(GROWS) => Growth::Unknown,
        _ => Growth::Nothing,
    }
}

/// `None` for one that the command will fail on.
fn offset(arg: &[u8]) -> Option<usize> {
    parse_int(arg)?.try_into().ok()
}

fn furthest_field(request: &[&[u8]]) -> usize {
    let writes = |name: &[u8]| name.eq_ignore_ascii_case(b"set") || name.eq_ignore_ascii_case(b"incrby");
    let ends = request[2..].windows(3).filter(|words| writes(words[0])).filter_map(|words| {
        let bits = offset(words[1].get(1..)?)?;
        let start = match words[2].strip_prefix(b"#") {
            Some(nth) => offset(nth)?.saturating_mul(bits),
            None => offset(words[2])?,
        };
        Some(start.saturating_add(bits).div_ceil(8))
    });
    ends.max().unwrap_or(0)
}

#[derive(Clone, Copy, Default)]
struct Size {
    /// The length of a string, or the memory of anything else.
    bytes: usize,
    elements: usize,
    is_collection: bool,
}

impl Size {
    fn of(item: Option<Item<'_>>) -> Self {
        item.map_or_else(Self::default, |item| match item.value() {
            Value::String(string) => Self { bytes: string.text().len(), ..Self::default() },
            value => Self { bytes: item.memory_bytes(), elements: value.size(), is_collection: true },
        })
    }

    /// No less than a key can come to, once it has gained these arguments.
    fn at_most(item: Option<Item<'_>>, added: &[&[u8]]) -> Self {
        let size = Self::of(item);
        let in_any_encoding = |bytes: usize, elements: usize| 4 * bytes + ELEMENT_BYTES * elements;
        let old_bytes = match item.map_or(0, Item::frozen_collection_bytes) {
            0 => in_any_encoding(size.bytes, size.elements),
            _ => size.bytes + size.bytes / DIRECTORY_PARTS,
        };
        let new_bytes = in_any_encoding(added.iter().map(|arg| arg.len()).sum(), added.len());
        Self { bytes: old_bytes + new_bytes + STRUCTURE_BYTES, elements: size.elements + added.len(), ..size }
    }

    /// The limit that growing to this size breaks. A key that is past one may stay so, or shrink.
    #[inline]
    fn breach(self, before: Self, rule: &KeyRule) -> Option<(&'static str, usize)> {
        let broken = |limit: Option<usize>, now, before| limit.filter(|&limit| now > limit.max(before));
        let elements = broken(rule.max_elements, self.elements, before.elements);
        let bytes = || broken(rule.max_bytes, self.bytes, before.bytes).map(|limit| ("max-bytes", limit));
        elements.map(|limit| ("max-elements", limit)).or_else(bytes)
    }

    fn check(self, before: Self, rule: &KeyRule) -> Outcome {
        let Some((name, limit)) = self.breach(before, rule) else { return Ok(()) };
        let lead = format!("ERR the key would grow past {name} {limit} of the key rule '");
        Err(Error::quoting(&lead, &rule.prefix, "'"))
    }
}

struct Backup<'a> {
    db: usize,
    key: Key<'a>,
    size: Size,
    item: Option<OwnedItem>,
}

impl Context<'_> {
    #[inline(never)]
    pub(super) fn run_within_limits(&mut self, command: &'static Command, args: Args<'_>) -> Outcome {
        let is_harmless = match GROWTH[command.id] {
            Growth::Nothing => true,
            Growth::Replaces => {
                args.request().iter().all(|arg| self.server.config.key_rules.all_allow(arg.len()))
            }
            _ => false,
        };
        if is_harmless || self.session.mode.contains(Mode::REPLAYING) {
            return (command.handler)(self, args);
        }
        self.run_checked(command, args)
    }

    #[inline(never)]
    fn run_checked(&mut self, command: &'static Command, args: Args<'_>) -> Outcome {
        let (growth, mut is_in_doubt) = (GROWTH[command.id], Ok(false));
        match command.only_key {
            Some(at) => is_in_doubt = self.may_pass_limit(growth, &args, at),
            None => {
                command.locate_keys(args.request(), |at, flags| {
                    if flags & (RO | NOT_KEY | DELETE) == 0 && matches!(is_in_doubt, Ok(false)) {
                        is_in_doubt = self.may_pass_limit(growth, &args, at);
                    }
                });
            }
        }
        match is_in_doubt.inspect_err(|_| self.server.stats.key_rule_refusals += 1)? {
            true => self.run_or_undo(command, args),
            false => (command.handler)(self, args),
        }
    }

    /// An error if it is sure to.
    #[inline(always)]
    fn may_pass_limit(&self, growth: Growth, args: &Args<'_>, at: usize) -> Outcome<bool> {
        let request = args.request();
        let Some(rule) = self.server.config.key_rules.find(request[at]).filter(|rule| rule.has_limit())
        else {
            return Ok(false);
        };
        let item = || self.store.inspect(args.key_at(at));
        let is_too_long = |len: usize| rule.max_bytes.is_some_and(|limit| len > limit);
        Ok(match growth {
            Growth::Nothing => false,
            Growth::Replaces => request.iter().any(|arg| is_too_long(arg.len())),
            Growth::Counts => is_too_long("-9223372036854775808".len()),
            Growth::Reaches(end) => {
                let before = Size::of(item());
                if !before.is_collection {
                    Size { bytes: end(request, before.bytes), ..before }.check(before, rule)?;
                }
                false
            }
            Growth::Adds => {
                let item = item();
                Size::at_most(item, &request[at + 1..]).breach(Size::of(item), rule).is_some()
            }
            Growth::Unknown => true,
        })
    }

    fn run_or_undo(&mut self, command: &'static Command, args: Args<'_>) -> Outcome {
        let (db, mut backups) = (destination_db(self, command, args.request()), Vec::new());
        // What is taken from a key can be put back at its other end, whatever that does to its pages.
        let mut source = None;
        command.locate_keys(args.request(), |at, flags| {
            if flags & (RO | NOT_KEY) == 0 {
                let key = args.key_at(at);
                source = source.or((flags & DELETE != 0).then_some(key.bytes));
                let (size, item) = self.store.within(db, |store| {
                    let entry = store.entry(key);
                    (Size::of(entry.item()), entry.item().map(Item::to_backup))
                });
                backups.push(Backup { db, key, size, item });
            }
        });
        let (reply, journal) = (self.reply.mark(), self.store.journal().mark());
        let (effects, awaited_offset) = (self.server.effects.mark(), self.session.awaited_offset);
        let outcome = (command.handler)(self, args);
        let mut targets = backups.iter().filter(|backup| Some(backup.key.bytes) != source);
        let refusal = targets.find_map(|&Backup { db, key, size, .. }| {
            let rule = self.server.config.key_rules.find(key.bytes)?;
            Size::of(self.store.inspect_in(db, key)).check(size, rule).err()
        });
        for Backup { db, key, item, .. } in backups {
            let bytes_now = self.store.inspect_in(db, key).map_or(0, Item::memory_bytes);
            if refusal.is_some() {
                self.store.within(db, |store| store.entry(key).put_or_remove(item));
            } else if let Some(replaced) = item.filter(|item| item.memory_bytes() > 2 * bytes_now) {
                // The copy is all that is left of it.
                replaced.discard(self.store.reclaimer());
            }
        }
        let Some(refusal) = refusal else { return outcome };
        super::long_reply::discard_since(self.reply, reply, self.store);
        self.store.journal().forget_writes_since(journal);
        self.server.effects.rewind(effects);
        (self.session.awaited_offset, self.has_logged) = (awaited_offset, false);
        self.server.stats.key_rule_refusals += 1;
        Err(refusal)
    }
}

fn destination_db(cx: &Context<'_>, command: &Command, request: &[&[u8]]) -> usize {
    let options = if command.name == "copy" { &request[3..] } else { &[] };
    let named = options.windows(2).rfind(|words| words[0].eq_ignore_ascii_case(b"db"));
    named.and_then(|words| crate::commands::parse_db_index(cx, words[1]).ok()).unwrap_or(cx.session.db)
}
