//! Keyspace notifications. The journal says what became of each key, and the command that did it gives
//! the event its name, so no handler notifies by hand.

use slabline_storage::{Change, Details, Event, Journal, parse_int};

use super::changes::Cause;
use super::pubsub::PubSub;
use super::{Clients, Gates, Server};
use crate::table::Command;
use crate::table::flags::WRITE;

/// A class of events, as its letter in `notify-keyspace-events`.
type Class = u8;

const GENERIC: Class = b'g';
const STRING: Class = b'$';
const LIST: Class = b'l';
const SET: Class = b's';
const HASH: Class = b'h';
const SORTED_SET: Class = b'z';
const STREAM: Class = b't';
const EXPIRED: Class = b'x';
const EVICTED: Class = b'e';
const NEW: Class = b'n';
const MISS: Class = b'm';
/// These two choose the channels: one named after the key, and one after the event.
const BY_KEY: Class = b'K';
const BY_EVENT: Class = b'E';

const KEPT_CHANNEL_BYTES: usize = 1024;

/// A bit for each letter.
#[derive(Clone, Copy, Default)]
struct Classes(u128);

impl Classes {
    const WRITES: Self = Self::of(&[GENERIC, STRING, LIST, SET, HASH, SORTED_SET, STREAM, NEW]);
    /// What `A` stands for.
    const USUAL: Self = Self::of(&[GENERIC, STRING, LIST, SET, HASH, SORTED_SET, STREAM, EXPIRED, EVICTED]);

    const fn of(letters: &[u8]) -> Self {
        match letters {
            [] => Self(0),
            [letter, rest @ ..] => Self(1 << *letter | Self::of(rest).0),
        }
    }

    #[inline]
    fn has(self, class: Class) -> bool {
        self.0 & 1 << class != 0
    }
}

#[derive(Default)]
pub struct Notifications {
    configured: Classes,
    /// The same, but none while nobody could receive them.
    wanted: Classes,
    channel: Vec<u8>,
}

impl Notifications {
    /// Takes `notify-keyspace-events`. [`Server::update_listeners`] must follow.
    pub(super) fn configure(&mut self, letters: &[u8]) {
        let named = Classes::of(letters);
        let usual = if named.has(b'A') { Classes::USUAL } else { Classes::default() };
        let has_channel = named.has(BY_KEY) || named.has(BY_EVENT);
        self.configured = Classes(if has_channel { named.0 | usual.0 } else { 0 });
    }

    #[inline]
    pub(super) fn are_wanted(&self) -> bool {
        self.wanted.0 != 0
    }

    pub(super) fn follow_writes(&self) -> bool {
        self.wanted.0 & Classes::WRITES.0 != 0
    }

    pub(super) fn follow_misses(&self) -> bool {
        self.wanted.has(MISS)
    }
}

impl Server {
    pub(super) fn update_notifications(&mut self) {
        let is_heard = self.pubsub.has_keyspace_subscribers() && !self.gates.contains(Gates::LOADING);
        self.notifications.wanted = if is_heard { self.notifications.configured } else { Classes::default() };
    }

    /// Publishes the events of one command, or of some expiry or eviction.
    #[inline(never)]
    pub(super) fn notify(&mut self, journal: &Journal, cause: Cause<'_>) {
        let Self { notifications, pubsub, clients, .. } = self;
        let write = cause.filter(|(command, ..)| command.is(WRITE) && notifications.follow_writes());
        let mut out = Publisher { notifications, pubsub, clients };
        let mut write =
            write.map(|(command, request, session)| Write { command, request, db: session.db, at: 0 });
        let mut changes = journal.changes().peekable();
        while let Some(mut change) = changes.next() {
            while let Some(next) = changes.next_if(|next| continues(&change, next)) {
                change = Change { details: change.details | next.details, ..next };
            }
            match change.event {
                Event::Written | Event::Deleted | Event::Regrouped => {
                    write.iter_mut().for_each(|it| it.announce(&mut out, change))
                }
                Event::Expired => out.send(EXPIRED, "expired", change),
                Event::Evicted => out.send(EVICTED, "evicted", change),
                Event::FieldExpired => {
                    out.send(HASH, "hexpired", change);
                    out.send_if(change.details.contains(Details::EMPTIED), GENERIC, "del", change);
                }
                Event::Missed => {
                    let only_inspects = |name: &str| name.starts_with("object|") || name == "memory|usage";
                    let is_read = cause.is_some_and(|(command, ..)| !only_inspects(command.name));
                    out.send_if(is_read, MISS, "keymiss", change);
                }
                Event::Replaced | Event::DeletedInVain => {}
            }
        }
    }
}

/// Whether two records are steps of one change to a key.
fn continues(first: &Change<'_>, next: &Change<'_>) -> bool {
    use Event::{Deleted, FieldExpired, Regrouped, Written};
    matches!(
        (first.event, next.event),
        (Written | Regrouped, Written | Regrouped | Deleted) | (FieldExpired, FieldExpired)
    ) && (first.db, first.key) == (next.db, next.key)
}

struct Publisher<'a> {
    notifications: &'a mut Notifications,
    pubsub: &'a mut PubSub,
    clients: &'a mut Clients,
}

impl Publisher<'_> {
    fn send(&mut self, class: Class, event: &str, Change { db, key, .. }: Change<'_>) {
        let (Notifications { wanted, channel, .. }, event) = (&mut *self.notifications, event.as_bytes());
        let channels = [(BY_KEY, b"__keyspace@", key, event), (BY_EVENT, b"__keyevent@", event, key)];
        for (kind, prefix, subject, message) in channels {
            if wanted.has(class) && wanted.has(kind) {
                let mut digits = itoa::Buffer::new();
                let parts = [prefix, digits.format(db).as_bytes(), b"__:", subject];
                parts.iter().for_each(|part| channel.extend_from_slice(part));
                self.pubsub.publish(self.clients, channel, message);
                channel.clear();
                channel.shrink_to(KEPT_CHANNEL_BYTES);
            }
        }
    }

    fn send_if(&mut self, happened: bool, class: Class, event: &str, change: Change<'_>) {
        if happened {
            self.send(class, event, change);
        }
    }

    fn send_deadline(&mut self, change: Change<'_>) {
        self.send_if(change.details.contains(Details::TIMED), GENERIC, "expire", change);
        self.send_if(change.details.contains(Details::UNTIMED), GENERIC, "persist", change);
    }
}

/// A command that may have changed keys. Where it has, its request is well formed.
struct Write<'a> {
    command: &'static Command,
    request: &'a [&'a [u8]],
    db: usize,
    /// How many of a bulk write's pairs have been announced.
    at: usize,
}

impl Write<'_> {
    /// Publishes what the command did to one key. Unless it is named here, its event has its own name
    /// and its family's class.
    fn announce(&mut self, out: &mut Publisher<'_>, change: Change<'_>) {
        let (name, class, request) = (self.command.name, self.class(), self.request);
        let (is_gone, has) = (change.event == Event::Deleted, |details| change.details.contains(details));
        // Only a collection that loses its last element has an event before `del`.
        let edits = matches!(class, LIST | SET | HASH | SORTED_SET) && !self.stores();
        let moves = matches!(name, "rename" | "renamenx" | "move");
        if is_gone && !edits {
            return out.send_if(!moves, GENERIC, "del", change);
        }
        // A key that comes whole is new even where it replaces one.
        let arrives = moves || matches!(name, "copy" | "restore" | "restore-asking");
        out.send_if(has(Details::CREATED) || arrives, NEW, "new", change);

        let event = match name {
            "rename" | "renamenx" | "move" => {
                let [from, to] =
                    if name == "move" { ["move_from", "move_to"] } else { ["rename_from", "rename_to"] };
                out.send(GENERIC, from, Change { db: self.db, key: request[1], ..change });
                to
            }
            "copy" => "copy_to",
            "expire" | "pexpire" | "expireat" | "pexpireat" | "persist" | "getex" => {
                return out.send_deadline(change);
            }
            "restore-asking" => "restore",
            "sort" => "sortstore",

            "set" | "setex" | "psetex" | "cl.throttle" | "lease.set" => {
                out.send(STRING, "set", change);
                return out.send_if(has(Details::TIMED), GENERIC, "expire", change);
            }
            "mset" | "msetnx" | "msetex" => return self.announce_pairs(out, change),
            "setnx" | "getset" | "bitop" => "set",
            "incr" | "decr" | "decrby" => "incrby",
            "increx" => {
                let is_float = request[2..].iter().any(|arg| is(arg, "byfloat"));
                out.send(STRING, if is_float { "incrbyfloat" } else { "incrby" }, change);
                return out.send_deadline(change);
            }
            "bitfield" => "setbit",
            "pfmerge" => "pfadd",
            "pfdebug" => return,

            "hmset" | "hsetnx" => "hset",
            "hsetex" | "hgetex" | "hgetdel" | "hexpire" | "hpexpire" | "hexpireat" | "hpexpireat" => {
                out.send_if(name == "hsetex", HASH, "hset", change);
                match change.details {
                    _ if has(Details::SHRUNK) => "hdel",
                    _ if has(Details::TIMED) => "hexpire",
                    _ if has(Details::UNTIMED) => "hpersist",
                    _ => return,
                }
            }

            "lpushx" => "lpush",
            "rpushx" => "rpush",
            "blpop" | "brpop" | "bzpopmin" | "bzpopmax" => &name[1..],
            "lmpop" | "blmpop" => pop_event(self.end_after_keys()),
            "lmove" | "blmove" | "rpoplpush" | "brpoplpush" => {
                let [from, to]: [&[u8]; 2] =
                    if name.ends_with("move") { [request[3], request[4]] } else { [b"right", b"left"] };
                out.send_if(
                    change.key == request[2],
                    LIST,
                    if is(to, "left") { "lpush" } else { "rpush" },
                    change,
                );
                if change.key != request[1] {
                    return;
                }
                pop_event(from)
            }
            "smove" if change.key == request[1] => "srem",
            "smove" => "sadd",

            "zmpop" | "bzmpop" if is(self.end_after_keys(), "min") => "zpopmin",
            "zmpop" | "bzmpop" => "zpopmax",
            "zadd" if self.has_leading_option("incr") => "zincr",
            "zincrby" => "zincr",
            "geoadd" => "zadd",
            "georadius" | "georadiusbymember" => "georadiusstore",

            "xadd" => {
                out.send(STREAM, "xadd", change);
                return out.send_if(has(Details::SHRUNK), STREAM, "xtrim", change);
            }
            "xdel" | "xtrim" if !has(Details::SHRUNK) => return,
            "xdelex" | "xackdel" if has(Details::SHRUNK) => "xdel",
            "xreadgroup" | "xclaim" | "xautoclaim" if has(Details::CONSUMER_ADDED) => "xgroup-createconsumer",
            "xdelex" | "xackdel" | "xreadgroup" | "xclaim" | "xautoclaim" | "xack" => return,
            "xgroup|create" => "xgroup-create",
            "xgroup|setid" => "xgroup-setid",
            "xgroup|destroy" => "xgroup-destroy",
            "xgroup|createconsumer" if has(Details::CONSUMER_ADDED) => "xgroup-createconsumer",
            "xgroup|delconsumer" if has(Details::CONSUMER_REMOVED) => "xgroup-delconsumer",
            "xgroup|createconsumer" | "xgroup|delconsumer" => return,

            // RedisBloom has no events of its own.
            _ if self.command.group == "bloom-filter" => return,

            _ => name,
        };
        out.send(class, event, change);
        out.send_if(is_gone, GENERIC, "del", change);
    }

    fn class(&self) -> Class {
        match self.command.group {
            "string" | "bitmap" | "hyperloglog" => STRING,
            "list" => LIST,
            "set" => SET,
            "hash" => HASH,
            "sorted-set" | "geo" => SORTED_SET,
            "stream" => STREAM,
            _ if self.command.name == "sort" => LIST,
            _ => GENERIC,
        }
    }

    /// Whether the command replaces its key with a result.
    fn stores(&self) -> bool {
        let name = self.command.name;
        name.ends_with("store") || matches!(name, "sort" | "georadius" | "georadiusbymember")
    }

    /// The end that `LMPOP` and its like take from.
    fn end_after_keys(&self) -> &[u8] {
        let rest = &self.request[if self.command.name.starts_with('b') { 2 } else { 1 }..];
        parse_int(rest[0]).and_then(|count| rest[1..].get(count as usize)).map_or(b"", |end| end)
    }

    fn has_leading_option(&self, option: &str) -> bool {
        let is_word = |arg: &&&[u8]| ["nx", "xx", "gt", "lt", "ch", "incr"].iter().any(|word| is(arg, word));
        self.request[2..].iter().take_while(is_word).any(|arg| is(arg, option))
    }

    /// The journal has one record for a key that is given twice in a row, and Redis two events.
    fn announce_pairs(&mut self, out: &mut Publisher<'_>, change: Change<'_>) {
        let (pairs, _) = self.request[if self.command.name == "msetex" { 2 } else { 1 }..].as_chunks();
        let count = parse_int(self.request[1]).filter(|_| self.command.name == "msetex");
        let pairs = pairs.iter().take(count.map_or(pairs.len(), |count| count as usize));
        for _ in pairs.skip(self.at).take_while(|[key, _]| *key == change.key) {
            out.send_if(change.details.contains(Details::TIMED), GENERIC, "expire", change);
            out.send(STRING, "set", change);
            self.at += 1;
        }
    }
}

fn is(arg: &[u8], keyword: &str) -> bool {
    arg.eq_ignore_ascii_case(keyword.as_bytes())
}

fn pop_event(end: &[u8]) -> &'static str {
    if is(end, "left") { "lpop" } else { "rpop" }
}
