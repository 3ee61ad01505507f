//! The meta commands, whose flags say what to do and what to answer with.

use base64ct::{Base64, Encoding};
use slabline_protocol::Reply;
use slabline_protocol::memcached::{MAX_KEY_BYTES, Meta};
use slabline_storage::{Key, Str, Tag};

use super::item::{self, Absence, Declined, Direction, Mode, State, Write};
use crate::args::Args;
use crate::engine::Context;
use crate::error::{Error, Outcome};

/// The only error that `md` and `ma` have for their flags.
const BAD_FLAG: &str = "CLIENT_ERROR invalid or duplicate flag";

/// A copy of a request that has the flag `b`, with its key as it is stored.
pub fn with_decoded_key(request: &[&[u8]]) -> Result<Vec<Vec<u8>>, &'static str> {
    let error =
        if matches!(request[0], b"md" | b"ma") { BAD_FLAG } else { "CLIENT_ERROR error decoding key" };
    let mut room = [0; MAX_KEY_BYTES];
    let key = Base64::decode(request[1], &mut room).or(Err(error))?;
    Ok([request[0], key].iter().chain(&request[2..]).map(|word| word.to_vec()).collect())
}

/// As the request gave it.
fn write_key(reply: &mut Reply, key: Key<'_>, is_encoded: bool) {
    if is_encoded {
        let mut room = [0; MAX_KEY_BYTES];
        reply.raw(Base64::encode(key.bytes, &mut room).expect("it came encoded in as much").as_bytes());
    } else {
        reply.raw(key.bytes);
    }
}

/// Answers the flags in their order: those that every reply echoes, and the others through `write_other`.
#[inline(always)]
fn write_flags(
    reply: &mut Reply,
    meta: &Meta<'_>,
    key: Key<'_>,
    mut write_other: impl FnMut(&mut Reply, u8),
) {
    for word in meta.words {
        match word[0] {
            b'k' => {
                reply.raw(b" k");
                write_key(reply, key, meta.has(b'b'));
                if meta.has(b'b') {
                    reply.raw(b" b");
                }
            }
            b'O' => {
                reply.raw(b" ");
                reply.raw(word);
            }
            letter => write_other(reply, letter),
        }
    }
}

#[inline(always)]
fn write_status(reply: &mut Reply, status: &[u8; 2], meta: &Meta<'_>, key: Key<'_>) -> Outcome {
    reply.raw(status);
    write_flags(reply, meta, key, |_, _| {});
    reply.raw(b"\r\n");
    Ok(())
}

fn status_of(declined: Declined) -> &'static [u8; 2] {
    match declined {
        Declined::NotFound => b"NF",
        Declined::NotStored => b"NS",
        Declined::Exists => b"EX",
    }
}

/// In whole seconds, or -1 for no deadline.
fn write_ttl(reply: &mut Reply, lead: &[u8], deadline_ms: Option<i64>, now_ms: i64) {
    match deadline_ms {
        Some(ms) => reply.number_after(lead, u64::try_from(ms - now_ms).unwrap_or(0).div_ceil(1000)),
        None => [lead, b"-1"].iter().for_each(|part| reply.raw(part)),
    }
}

/// The deadlines that `T` and `N` give, where they apply. Flags take effect from left to right.
#[derive(Clone, Copy)]
struct Deadlines {
    by_touch: Option<Option<i64>>,
    by_creation: Option<Option<i64>>,
}

impl Deadlines {
    #[inline(always)]
    fn new(cx: &Context<'_>, key: Key<'_>, meta: &Meta<'_>, creates: bool) -> Self {
        let resolve = |expiry| item::deadline_ms(cx, key, expiry);
        Self {
            by_touch: meta.expiry.map(resolve),
            by_creation: meta.expiry_if_created.filter(|_| creates).map(resolve),
        }
    }

    /// What has become of `old_ms` when the flag `seen_by` is reached, or else in the end.
    #[inline(always)]
    fn apply(self, old_ms: Option<i64>, meta: &Meta<'_>, seen_by: Option<u8>) -> Option<i64> {
        if self.by_touch.is_none() && self.by_creation.is_none() {
            return old_ms;
        }
        let letters = meta.words.iter().map(|word| word[0]).take_while(|&letter| Some(letter) != seen_by);
        letters.fold(old_ms, |ms, letter| match letter {
            b'T' => self.by_touch.unwrap_or(ms),
            b'N' => self.by_creation.unwrap_or(ms),
            _ => ms,
        })
    }
}

/// The token for an item that is about to be written. Zero if nobody needs one yet.
#[inline(always)]
fn new_cas(cx: &mut Context<'_>, meta: &Meta<'_>) -> u64 {
    meta.new_cas
        .filter(|&cas| cas != 0)
        .unwrap_or_else(|| if meta.has(b'c') { cx.store.new_token() } else { 0 })
}

/// What `mg` knows before it sees the item.
struct Reading<'a> {
    meta: &'a Meta<'a>,
    key: Key<'a>,
    deadlines: Deadlines,
    now_ms: i64,
    idle_secs: u64,
    /// False for a client that may not be chosen to refill the item.
    may_win: bool,
}

impl Reading<'_> {
    /// Writes the reply for a hit, and returns what the item is to become.
    #[inline(always)]
    fn show(&self, reply: &mut Reply, old: State, value: Str<'_>) -> State {
        let (&Self { meta, key, deadlines, now_ms, idle_secs, may_win }, tag) = (self, old.tag);
        let deadline_at = |letter| deadlines.apply(old.deadline_ms, meta, letter);
        let is_due = meta.refill_before.is_some_and(|expiry| {
            deadline_at(Some(b'R'))
                .zip(item::time_ms(expiry, now_ms))
                .is_some_and(|(ms, limit_ms)| ms < limit_ms)
        });
        let wins = may_win && !tag.is_claimed && (tag.is_stale || is_due || deadlines.by_creation.is_some());
        let sends_value = meta.has(b'v') && !meta.compared_cas.is_some_and(|cas| old.has_cas(cas));
        if sends_value {
            reply.number_after(b"VA ", old.len as u64)
        } else {
            reply.raw(b"HD")
        }
        write_flags(
            reply,
            meta,
            key,
            #[inline(always)]
            |reply, letter| match letter {
                b'c' => reply.number_after(b" c", tag.cas),
                b'f' => reply.number_after(b" f", tag.flags.into()),
                b'h' => reply.number_after(b" h", tag.was_read.into()),
                b'l' => reply.number_after(b" l", idle_secs),
                b's' => reply.number_after(b" s", old.len as u64),
                b't' => write_ttl(reply, b" t", deadline_at(Some(b't')), now_ms),
                _ => {}
            },
        );
        for (applies, mark) in [(tag.is_claimed, b" Z"), (tag.is_stale, b" X"), (wins, b" W")] {
            if applies {
                reply.raw(mark);
            }
        }
        reply.raw(b"\r\n");
        if sends_value {
            item::write_value(reply, value);
        }
        let was_read = tag.was_read || (meta.has(b'h') && !meta.has(b'u'));
        State {
            tag: Tag { is_claimed: tag.is_claimed || wins, was_read, ..tag },
            deadline_ms: deadline_at(None),
            ..old
        }
    }
}

pub fn get(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, meta) = (args.key()?, Meta::parse(args.rest()).map_err(Error::fixed)?);
    let reading = Reading {
        meta: &meta,
        key,
        deadlines: Deadlines::new(cx, key, &meta, false),
        now_ms: cx.store.now_ms(),
        idle_secs: if meta.has(b'l') { idle_secs(cx, key) } else { 0 },
        may_win: cx.may_fill(key.bytes),
    };
    cx.store.count_lookups_as_use(!meta.has(b'u'));
    let hit = item::read(
        cx,
        key,
        meta.has(b'c'),
        #[inline(always)]
        |reply, old, value| (old, reading.show(reply, old, value)),
    );
    if let Some((old, new)) = hit.filter(|(old, new)| old != new) {
        item::amend(cx, key, old, new);
    }
    cx.store.count_lookups_as_use(true);
    if meta.expiry.is_some() {
        cx.server.stats.memcached.touch.count(hit.is_some());
    }
    if hit.is_some() {
        return Ok(());
    }
    if meta.expiry_if_created.is_some() && reading.may_win && !cx.store.contains(key) {
        create_placeholder(cx, reading);
    } else if !meta.has(b'q') {
        write_status(cx.reply, b"EN", &meta, key)?;
    }
    Ok(())
}

/// If `LEASE.GET` has chosen a client to fill the key already, its lease becomes the placeholder.
#[inline(never)]
fn create_placeholder(cx: &mut Context<'_>, reading: Reading<'_>) {
    let Reading { meta, key, .. } = reading;
    let lease = cx.lease_on(key.bytes);
    let cas = meta.new_cas.filter(|&cas| cas != 0).unwrap_or_else(|| cx.store.new_token());
    let old = State::of_placeholder(Tag { cas, is_claimed: lease.is_some(), ..Tag::default() }, lease);
    let deadlines = Deadlines::new(cx, key, meta, lease.is_none());
    let new = Reading { deadlines, ..reading }.show(cx.reply, old, Str::Short(b""));
    item::amend(cx, key, old, new);
}

fn idle_secs(cx: &Context<'_>, key: Key<'_>) -> u64 {
    cx.store.inspect(key).and_then(|item| cx.store.idle_seconds_of(item)).unwrap_or(0)
}

pub fn set(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let [_, words @ .., value] = args.rest() else { unreachable!("the parser found a length and data") };
    let meta = Meta::parse(words).map_err(Error::fixed)?;
    let mode = match meta.mode {
        None | Some(b'S') => Mode::Set,
        Some(b'E') => Mode::Add,
        Some(b'R') => Mode::Replace,
        Some(b'A') => Mode::Append,
        Some(b'P') => Mode::Prepend,
        Some(_) => return Err(Error::fixed("CLIENT_ERROR invalid mode for ms M token")),
    };
    let write = Write {
        mode,
        value,
        flags: meta.client_flags,
        expiry: meta.expiry.unwrap_or(0),
        compared_cas: meta.compared_cas,
        accepts_older_cas: meta.has(b'I'),
        new_cas: new_cas(cx, &meta),
        expiry_if_created: meta.expiry_if_created,
    };
    let stored = item::store(cx, key, &write);
    match stored {
        Ok(_) if meta.has(b'q') => return Ok(()),
        Ok(_) => cx.reply.raw(b"HD"),
        Err(declined) => cx.reply.raw(status_of(declined)),
    }
    write_flags(cx.reply, &meta, key, |reply, letter| match (letter, stored) {
        (b'c', _) => reply.number_after(b" c", stored.map_or(0, |_| write.new_cas)),
        (b's', Ok(len)) => reply.number_after(b" s", len as u64),
        _ => {}
    });
    cx.reply.raw(b"\r\n");
    Ok(())
}

pub fn delete(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, meta) = (args.key()?, Meta::parse(args.rest()).or(Err(Error::fixed(BAD_FLAG)))?);
    let old = match item::find_to_delete(cx, key, meta.compared_cas) {
        Ok(old) => old,
        Err(declined) => return write_status(cx.reply, status_of(declined), &meta, key),
    };
    let is_stale = meta.has(b'I');
    let expiry = meta.expiry.filter(|_| is_stale);
    let deadline_ms = expiry.map_or(old.deadline_ms, |expiry| item::deadline_ms(cx, key, expiry));
    if meta.has(b'x') {
        item::put(
            cx,
            key,
            b"",
            deadline_ms,
            Tag { cas: meta.new_cas.unwrap_or(0), is_stale, ..Tag::default() },
        );
    } else if is_stale {
        item::invalidate(cx, key, old, deadline_ms, meta.new_cas);
    } else {
        item::remove(cx, key);
    }
    if meta.has(b'q') { Ok(()) } else { write_status(cx.reply, b"HD", &meta, key) }
}

pub fn arithmetic(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, meta) = (args.key()?, Meta::parse(args.rest()).or(Err(Error::fixed(BAD_FLAG)))?);
    let direction = match meta.mode {
        None | Some(b'I' | b'+') => Direction::Up,
        Some(b'D' | b'-') => Direction::Down,
        Some(_) => return Err(Error::fixed("CLIENT_ERROR invalid mode for ma M token")),
    };
    let found = item::find_counter(cx, key, direction);
    let (old, number) = match (found, meta.expiry_if_created) {
        (Ok(old), _) if meta.compared_cas.is_some_and(|cas| cas != 0 && !old.has_cas(cas)) => {
            return write_status(cx.reply, b"EX", &meta, key);
        }
        (Ok(old), _) => (old, item::counted(cx, key, direction, meta.step.unwrap_or(1))?),
        (Err(Absence::NoKey), Some(_)) => (State::default(), meta.initial),
        (Err(Absence::OtherType), Some(_)) => return write_status(cx.reply, b"NS", &meta, key),
        (Err(_), None) => return write_status(cx.reply, b"NF", &meta, key),
    };
    let (deadlines, cas) = (Deadlines::new(cx, key, &meta, found.is_err()), new_cas(cx, &meta));
    item::put_number(cx, key, number, deadlines.apply(old.deadline_ms, &meta, None), old.tag.flags, cas);
    // As in memcached, creating the item is news even to a quiet client.
    if meta.has(b'q') && found.is_ok() {
        return Ok(());
    }
    let (mut digits, now_ms) = (itoa::Buffer::new(), cx.store.now_ms());
    let value = meta.has(b'v').then(|| digits.format(number).as_bytes());
    match value {
        Some(value) => cx.reply.number_after(b"VA ", value.len() as u64),
        None => cx.reply.raw(b"HD"),
    }
    write_flags(cx.reply, &meta, key, |reply, letter| match letter {
        b'c' => reply.number_after(b" c", cas),
        b't' => write_ttl(reply, b" t", deadlines.apply(old.deadline_ms, &meta, Some(b't')), now_ms),
        _ => {}
    });
    cx.reply.raw(b"\r\n");
    value.into_iter().for_each(|value| cx.reply.block(value));
    Ok(())
}

pub fn debug(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, is_encoded) = (args.key()?, args.any(|word| word[0] == b'b'));
    cx.store.count_lookups_as_use(false);
    let state = item::read(cx, key, true, |_, state, _| state);
    cx.store.count_lookups_as_use(true);
    let Some(State { tag, deadline_ms, .. }) = state else {
        cx.reply.raw(b"EN\r\n");
        return Ok(());
    };
    let (class, bytes) =
        cx.store.inspect(key).map_or((0, 0), |item| (item.size_class(), item.memory_bytes()));
    let (idle_secs, fetch) = (idle_secs(cx, key), if tag.was_read { "yes" } else { "no" });
    cx.reply.raw(b"ME ");
    write_key(cx.reply, key, is_encoded);
    write_ttl(cx.reply, b" exp=", deadline_ms, cx.store.now_ms());
    cx.reply
        .block(format!(" la={idle_secs} cas={} fetch={fetch} cls={class} size={bytes}", tag.cas).as_bytes());
    Ok(())
}
