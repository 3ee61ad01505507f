//! Holds writes to the `max-bytes` and `max-elements` of key rules.
//!
//! No handler knows of them. A write that might pass a limit runs with frozen copies of its keys at hand, and
//! is undone if it has. Most writes plainly cannot, which their request shows, and need no copy.

use std::sync::LazyLock;

use slabline_storage::{Item, Key, KeyRule, OwnedItem, Value, parse_int};

use super::{Context, Mode};
use crate::args::Args;
use crate::error::{Error, Outcome};
use crate::table::flags::{GROWS, NOT_KEY, RO};
use crate::table::{Command, TABLE};

/// More than a collection can gain besides its new elements: a page, a table's segment, or a new encoding.
const STRUCTURE_BYTES: usize = 64 << 10;
/// The same for each element.
const ELEMENT_BYTES: usize = 128;

/// What a command can do to the size of its keys.
#[derive(Clone, Copy)]
enum Growth {
    Nothing,
    /// Stores strings from its request.
    Replaces,
    /// Adds no more than its request holds.
    Adds,
    /// Lengthens a string to at most this.
    Reaches(fn(&[&[u8]]) -> usize),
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
        "append" | "hset" | "hsetnx" | "hmset" | "hsetex" | "hincrby" | "hincrbyfloat" | "lpush"
        | "rpush" | "lpushx" | "rpushx" | "linsert" | "lset" | "sadd" | "zadd" | "zincrby" | "geoadd"
        | "xadd" => Growth::Adds,
        "incr" | "decr" | "incrby" | "decrby" => Growth::Reaches(|_| "-9223372036854775808".len()),
        "setrange" => Growth::Reaches(|request| offset(request[2]).saturating_add(request[3].len())),
        "setbit" => Growth::Reaches(|request| offset(request[2]) / 8 + 1),
        "bitfield" => Growth::Reaches(furthest_field),
        "rename" | "renamenx" | "smove" => Growth::Unknown,
        // Consumers must be able to drain a stream that is full.
        name if name.starts_with("xgroup|") => Growth::Nothing,
        _ if command.is(GROWS) => Growth::Unknown,
        _ => Growth::Nothing,
    }
}

/// A command fails on an offset that is not one.
fn offset(arg: &[u8]) -> usize {
    parse_int(arg).and_then(|offset| offset.try_into().ok()).unwrap_or(0)
}

fn furthest_field(request: &[&[u8]]) -> usize {
    let writes = |name: &[u8]| name.eq_ignore_ascii_case(b"set") || name.eq_ignore_ascii_case(b"incrby");
    let ends = request.windows(3).filter(|words| writes(words[0])).map(|words| {
        let bits = offset(words[1].get(1..).unwrap_or_default());
        let start = words[2]
            .strip_prefix(b"#")
            .map_or_else(|| offset(words[2]), |nth| offset(nth).saturating_mul(bits));
        start.saturating_add(bits).div_ceil(8)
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

    /// The limit that growing to this size breaks. A key that is past one may stay so, or shrink.
    #[inline]
    fn breach(self, before: Self, rule: &KeyRule) -> Option<(&'static str, usize)> {
        let broken = |limit: Option<usize>, now, before| limit.filter(|&limit| now > limit.max(before));
        let elements = broken(rule.max_elements, self.elements, before.elements);
        let bytes = || broken(rule.max_bytes, self.bytes, before.bytes).map(|limit| ("max-bytes", limit));
        elements.map(|limit| ("max-elements", limit)).or_else(bytes)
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
        let (growth, request, mut is_in_doubt) = (GROWTH[command.id], args.request(), false);
        match (growth, command.only_key) {
            (Growth::Nothing, _) => {}
            (_, Some(at)) => is_in_doubt = self.may_pass_limit(growth, &args, at),
            _ => {
                _ = command
                    .locate_keys(request, |at, _| is_in_doubt |= self.may_pass_limit(growth, &args, at))
            }
        }
        if is_in_doubt && !self.session.mode.contains(Mode::REPLAYING) {
            return self.run_or_undo(command, args);
        }
        (command.handler)(self, args)
    }

    #[inline(always)]
    fn may_pass_limit(&self, growth: Growth, args: &Args<'_>, at: usize) -> bool {
        let request = args.request();
        let Some(rule) = self.server.config.key_rules.find(request[at]).filter(|rule| rule.has_limit())
        else {
            return false;
        };
        let before = || Size::of(self.store.inspect(args.key_at(at)));
        match growth {
            Growth::Nothing => false,
            Growth::Replaces => {
                rule.max_bytes.is_some_and(|limit| request.iter().any(|arg| arg.len() > limit))
            }
            Growth::Reaches(end) => {
                rule.max_bytes.is_some_and(|limit| end(request) > limit && end(request) > before().bytes)
            }
            Growth::Adds => {
                let (before, added) = (before(), &request[at + 1..]);
                let mut bytes: usize = added.iter().map(|arg| arg.len()).sum();
                if before.is_collection || before.bytes == 0 {
                    bytes = 4 * bytes + ELEMENT_BYTES * added.len() + STRUCTURE_BYTES;
                }
                let most =
                    Size { bytes: before.bytes + bytes, elements: before.elements + added.len(), ..before };
                most.breach(before, rule).is_some()
            }
            Growth::Unknown => true,
        }
    }

    fn run_or_undo(&mut self, command: &'static Command, args: Args<'_>) -> Outcome {
        let (db, mut backups) = (destination_db(self, command, args.request()), Vec::new());
        command.locate_keys(args.request(), |at, flags| {
            if flags & (RO | NOT_KEY) == 0 {
                let key = args.key_at(at);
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
        let refusal = backups.iter().find_map(|&Backup { db, key, size, .. }| {
            let rule = self.server.config.key_rules.find(key.bytes)?;
            let (name, limit) = Size::of(self.store.inspect_in(db, key)).breach(size, rule)?;
            let lead = format!("ERR the key would grow past {name} {limit} of the key rule '");
            Some(Error::quoting(&lead, &rule.prefix, "'"))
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
