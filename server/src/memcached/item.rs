//! What the text and meta commands do to items.
//!
//! An item is a string with its [`Tag`], or the empty placeholder that a lease stands for. A key of another
//! type is missing to every command, and only a store without conditions replaces it. Each change is logged
//! here, as Redis's own commands.

use bytes::Bytes;
use slabline_protocol::Reply;
use slabline_protocol::memcached::unsigned;
use slabline_storage::{Entry, Expiry, Item, Key, Str, Tag};

use crate::commands::{Fate, TimeUnit};
use crate::engine::{Context, Lease};
use crate::error::{Error, Outcome};

/// A longer expiry is a Unix time.
const MAX_RELATIVE_SECS: i64 = 30 * 24 * 60 * 60;

/// The instant that an expiry names. Zero names none.
pub fn time_ms(expiry: i64, now_ms: i64) -> Option<i64> {
    match expiry {
        0 => None,
        ..0 => Some(0),
        1..=MAX_RELATIVE_SECS => Some(now_ms + expiry * 1000),
        _ => Some(expiry.saturating_mul(1000)),
    }
}

/// The same for a key, whose rule may add jitter.
#[inline(always)]
pub fn deadline_ms(cx: &Context<'_>, key: Key<'_>, expiry: i64) -> Option<i64> {
    match expiry {
        0 => None,
        1..=MAX_RELATIVE_SECS => TimeUnit::Seconds.deadline_ms(cx, key, expiry),
        _ => time_ms(expiry, cx.store.now_ms()),
    }
}

#[inline(always)]
fn fate(cx: &Context<'_>, deadline_ms: Option<i64>) -> Fate {
    deadline_ms.map_or(Fate::Lives(Expiry::Never), |deadline_ms| Fate::at(cx, deadline_ms))
}

/// All of an item but its value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    pub tag: Tag,
    pub deadline_ms: Option<i64>,
    pub len: usize,
    pub is_placeholder: bool,
}

impl State {
    #[inline(always)]
    fn of(item: Item<'_>) -> Option<(Self, Str<'_>)> {
        let value = item.string().ok()?;
        let len = value.text().len();
        Some((Self { tag: item.tag(), deadline_ms: item.deadline_ms(), len, is_placeholder: false }, value))
    }

    #[inline]
    pub fn of_placeholder(tag: Tag, lease: Option<Lease>) -> Self {
        let deadline_ms = lease.map(|lease| lease.deadline_ms).filter(|&ms| ms != i64::MAX);
        Self { tag, deadline_ms, len: 0, is_placeholder: true }
    }

    /// An item that has no token has changed since the last was given out.
    pub fn has_cas(self, cas: u64) -> bool {
        self.tag.cas == cas && cas != 0
    }
}

#[inline]
fn placeholder(cx: &Context<'_>, key: Key<'_>) -> Option<State> {
    let lease = cx.lease_on(key.bytes)?;
    Some(State::of_placeholder(lease.placeholder?, Some(lease)))
}

/// Reads an item, and lets `show` write the reply.
#[inline(always)]
pub fn read<T>(
    cx: &mut Context<'_>,
    key: Key<'_>,
    wants_cas: bool,
    show: impl FnOnce(&mut Reply, State, Str<'_>) -> T,
) -> Option<T> {
    let found = match if wants_cas { cx.store.get_with_cas(key) } else { cx.store.get(key) } {
        Some(item) => State::of(item),
        None => placeholder(cx, key).map(|state| (state, Str::Short(b""))),
    };
    cx.server.stats.memcached.get.count(found.is_some());
    let (state, value) = found?;
    Some(show(cx.reply, state, value))
}

#[inline(always)]
pub fn write_value(reply: &mut Reply, value: Str<'_>) {
    match value {
        Str::Short(bytes) => reply.block(bytes),
        Str::Int(_) => reply.block(&value.text()),
        Str::Long(blob) => reply.block_shared(Bytes::from_owner(blob.clone())),
    }
}

/// Why a command changed nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declined {
    NotFound,
    NotStored,
    /// The item has another CAS token.
    Exists,
}

/// Looks an item up in order to change it. The error says whether the key is free to be created.
#[inline]
pub fn find(cx: &mut Context<'_>, key: Key<'_>) -> Result<State, Absence> {
    match cx.store.entry(key).item().map(|item| State::of(item).map(|(state, _)| state)) {
        Some(state) => state.ok_or(Absence::OtherType),
        None => placeholder(cx, key).ok_or(Absence::NoKey),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    NoKey,
    OtherType,
}

/// Replaces whatever the key holds.
#[inline(always)]
pub fn put(cx: &mut Context<'_>, key: Key<'_>, value: &[u8], deadline_ms: Option<i64>, tag: Tag) {
    let fate = fate(cx, deadline_ms);
    let mut entry = cx.store.entry(key);
    let has_changed = if tag == Tag::default() {
        fate.store(cx.source, &mut entry, value)
    } else if fate != Fate::Deleted && value.len() <= Entry::MAX_SHORT_STRING_BYTES {
        entry.set_tagged_string(value, deadline_ms, tag);
        true
    } else {
        let has_changed = fate.store(cx.source, &mut entry, value);
        entry.set_tag(tag);
        has_changed
    };
    if has_changed {
        fate.log_stored(cx, key, value);
        if cx.is_logging() && tag.to_stored() != 0 && fate != Fate::Deleted {
            cx.log_tag(key, tag);
        }
    }
    cx.server.stats.memcached.total_items += 1;
}

/// Gives an item that was just found another deadline and tag. The CAS token is the tag's.
#[inline(never)]
pub fn amend(cx: &mut Context<'_>, key: Key<'_>, old: State, new: State) {
    if new.is_placeholder {
        let token = cx.lease_on(key.bytes).map_or_else(|| cx.store.new_token(), |lease| lease.token);
        return set_placeholder(cx, key, new, token);
    }
    let fate = fate(cx, new.deadline_ms);
    let mut entry = cx.store.entry(key);
    let is_retimed = new.deadline_ms != old.deadline_ms && fate.apply(&mut entry);
    entry.set_tag(new.tag);
    if is_retimed {
        fate.log(cx, key);
    }
}

fn set_placeholder(cx: &mut Context<'_>, key: Key<'_>, state: State, token: u64) {
    let deadline_ms = state.deadline_ms.unwrap_or(i64::MAX);
    cx.set_lease(key.bytes, Lease { token, deadline_ms, placeholder: Some(state.tag) });
}

/// Changes the deadline alone.
pub fn touch(cx: &mut Context<'_>, key: Key<'_>, state: Option<State>, expiry: i64) {
    cx.server.stats.memcached.touch.count(state.is_some());
    if let Some(old) = state {
        amend(cx, key, old, State { deadline_ms: deadline_ms(cx, key, expiry), ..old });
    }
}

/// Marks an item as stale, which ends the right of whoever was fetching its next value.
pub fn invalidate(
    cx: &mut Context<'_>,
    key: Key<'_>,
    old: State,
    deadline_ms: Option<i64>,
    cas: Option<u64>,
) {
    let token = cx.store.new_token();
    let tag = Tag { cas: cas.unwrap_or(token), is_stale: true, is_claimed: false, ..old.tag };
    let new = State { tag, deadline_ms, ..old };
    if old.is_placeholder {
        return set_placeholder(cx, key, new, token);
    }
    cx.store.entry(key).count_as_written();
    amend(cx, key, old, new);
    if cx.store.contains(key) {
        cx.log_tag(key, tag);
    }
}

/// Looks up an item that is to be deleted or invalidated. A lease on a missing key ends all the same.
pub fn find_to_delete(cx: &mut Context<'_>, key: Key<'_>, cas: Option<u64>) -> Result<State, Declined> {
    let found = find(cx, key);
    cx.server.stats.memcached.delete.count(found.is_ok());
    if found == Err(Absence::NoKey) {
        remove(cx, key);
    }
    let state = found.or(Err(Declined::NotFound))?;
    if cas.is_none_or(|cas| state.has_cas(cas)) { Ok(state) } else { Err(Declined::Exists) }
}

/// Ends a placeholder too, as any attempt to delete a key ends its lease.
pub fn remove(cx: &mut Context<'_>, key: Key<'_>) {
    if cx.store.entry(key).remove() {
        Fate::Deleted.log(cx, key);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

#[derive(Default)]
pub struct Write<'a> {
    pub mode: Mode,
    pub value: &'a [u8],
    pub flags: u32,
    pub expiry: i64,
    pub compared_cas: Option<u64>,
    /// With an older token the value is stored all the same, but as stale.
    pub accepts_older_cas: bool,
    /// Zero leaves the item without a token until one is asked for.
    pub new_cas: u64,
    /// Lets `Append` and `Prepend` create the item.
    pub expiry_if_created: Option<i64>,
}

/// Returns the length of the item.
#[inline(always)]
pub fn store(cx: &mut Context<'_>, key: Key<'_>, write: &Write<'_>) -> Result<usize, Declined> {
    cx.server.stats.memcached.cmd_set += 1;
    if write.mode != Mode::Set || write.compared_cas.is_some() {
        return store_on_condition(cx, key, write);
    }
    Ok(put_afresh(cx, key, write, write.expiry))
}

#[inline(always)]
fn put_afresh(cx: &mut Context<'_>, key: Key<'_>, write: &Write<'_>, expiry: i64) -> usize {
    let tag = Tag { flags: write.flags, cas: write.new_cas, ..Tag::default() };
    put(cx, key, write.value, deadline_ms(cx, key, expiry), tag);
    write.value.len()
}

#[inline(never)]
fn store_on_condition(cx: &mut Context<'_>, key: Key<'_>, write: &Write<'_>) -> Result<usize, Declined> {
    let expiry = match (write.mode, find(cx, key), write.compared_cas) {
        (Mode::Add, Err(Absence::NoKey), _) | (Mode::Replace, Ok(_), None) => write.expiry,
        (Mode::Set | Mode::Replace, found, Some(cas)) => return swap(cx, key, write, found.ok(), cas),
        (Mode::Append | Mode::Prepend, Ok(old), Some(cas @ 1..)) if !old.has_cas(cas) => {
            return Err(Declined::Exists);
        }
        (Mode::Append | Mode::Prepend, Ok(old), _) => return extend(cx, key, write, old),
        (Mode::Append | Mode::Prepend, Err(Absence::NoKey), _) => {
            write.expiry_if_created.ok_or(Declined::NotStored)?
        }
        _ => return Err(Declined::NotStored),
    };
    Ok(put_afresh(cx, key, write, expiry))
}

fn swap(
    cx: &mut Context<'_>,
    key: Key<'_>,
    write: &Write<'_>,
    old: Option<State>,
    cas: u64,
) -> Result<usize, Declined> {
    let counters = &mut cx.server.stats.memcached;
    let Some(old) = old else {
        counters.cas.count(false);
        return Err(Declined::NotFound);
    };
    // The token that an item has yet to be given is later than all others.
    let mut is_older = || cas < if old.tag.cas == 0 { cx.store.new_token() } else { old.tag.cas };
    if !(old.has_cas(cas) || (write.accepts_older_cas && cas != 0 && is_older())) {
        counters.cas_badval += 1;
        return Err(Declined::Exists);
    }
    counters.cas.count(true);
    if old.has_cas(cas) {
        return Ok(put_afresh(cx, key, write, write.expiry));
    }
    let tag = Tag { flags: write.flags, cas: write.new_cas, is_stale: true, was_read: false, ..old.tag };
    put(cx, key, write.value, old.deadline_ms, tag);
    Ok(write.value.len())
}

/// The item keeps its flags and its deadline.
fn extend(cx: &mut Context<'_>, key: Key<'_>, write: &Write<'_>, old: State) -> Result<usize, Declined> {
    let (part, len) = (write.value, old.len + write.value.len());
    if len > cx.server.config.memcached_item_limit() {
        return Err(Declined::NotStored);
    }
    let tag = Tag { flags: old.tag.flags, cas: write.new_cas, ..Tag::default() };
    let mut entry = cx.store.entry(key);
    match entry.string().or(Err(Declined::NotStored))? {
        Some(_) if write.mode == Mode::Append => {
            entry.edit_string(old.len..len, |end| end.copy_from_slice(part)).or(Err(Declined::NotStored))?;
            entry.set_tag(tag);
            cx.log(&[b"APPEND", key.bytes, part]);
            if tag.to_stored() != old.tag.to_stored() {
                cx.log_tag(key, tag);
            }
            cx.server.stats.memcached.total_items += 1;
        }
        rest => {
            let whole = [part, &rest.unwrap_or(Str::Short(b"")).text()].concat();
            put(cx, key, &whole, old.deadline_ms, tag);
        }
    }
    Ok(len)
}

#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
}

/// Looks up an item that is to be counted up or down.
pub fn find_counter(cx: &mut Context<'_>, key: Key<'_>, direction: Direction) -> Result<State, Absence> {
    let (found, counters) = (find(cx, key), &mut cx.server.stats.memcached);
    match direction {
        Direction::Up => counters.incr.count(found.is_ok()),
        Direction::Down => counters.decr.count(found.is_ok()),
    }
    found
}

/// The item's number after a step. Going up it wraps, and going down it stops at zero.
pub fn counted(cx: &Context<'_>, key: Key<'_>, direction: Direction, step: u64) -> Outcome<u64> {
    let number = cx.store.inspect(key).and_then(|item| match item.string().ok()? {
        Str::Int(number) => number.try_into().ok(),
        // memcached pads a number that has shrunk, and so do copies of its data.
        text => unsigned(text.text().trim_ascii_start().split(u8::is_ascii_whitespace).next()?),
    });
    let number =
        number.ok_or(Error::fixed("CLIENT_ERROR cannot increment or decrement non-numeric value"))?;
    Ok(match direction {
        Direction::Up => number.wrapping_add(step),
        Direction::Down => number.saturating_sub(step),
    })
}

pub fn put_number(
    cx: &mut Context<'_>,
    key: Key<'_>,
    number: u64,
    deadline_ms: Option<i64>,
    flags: u32,
    cas: u64,
) {
    let tag = Tag { flags, cas, ..Tag::default() };
    put(cx, key, itoa::Buffer::new().format(number).as_bytes(), deadline_ms, tag);
}
