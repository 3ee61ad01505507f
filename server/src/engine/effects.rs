//! The effect stream: every change to the data, as commands that give the same result whenever they run.
//!
//! A command that changed something is appended as it came, unless its handler gave something else with
//! [`Context::log`] because it depends on time, chance or an order that is not defined.
//! Keys that expire or are evicted become `DEL`. Several effects of one command, transaction or script are a
//! unit, between `MULTI` and `EXEC`.

use std::ops::Deref;

use bytes::Bytes;
use slabline_persistence::log::{self, Staged, write_select};
use slabline_protocol::{write_request, write_request_around};
use slabline_storage::{Blob, Event, Store};

use super::renamed::NewNames;
use super::{Context, Server};
use crate::table::Table;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

#[derive(Default)]
pub struct Effects {
    wanted: bool,
    /// At a script's request. Keys that expire meanwhile are still logged.
    pub omits_commands: bool,
    pending: log::Effects,
    /// The value of the request that is about to run.
    pub(super) staged: Option<Box<Staged>>,
    /// The length of the stream, less the bytes of `pending` but with its inserts.
    taken_bytes: u64,
    selected: Option<usize>,
    /// Where the open unit begins in `pending`, and how many effects it has.
    unit_start: usize,
    unit_len: usize,
    pub(super) new_names: NewNames,
    /// A renamed command must not be parted from its notice, so its unit is always a transaction.
    has_renamed: bool,
    /// How many of the journal's changes have been appended.
    pub(super) journal_position: usize,
    /// How much of the stream is as safe as the config promises. Replies to later writes are held.
    pub logged_offset: u64,
}

/// A point within a command.
pub(super) struct Mark {
    byte_len: usize,
    insert_count: usize,
    taken_bytes: u64,
    unit_len: usize,
    journal_position: usize,
}

impl Effects {
    pub fn new(commands: &Table) -> Self {
        Self { new_names: NewNames::of(commands), ..Self::default() }
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    /// Starts or stops the stream. [`super::Server::update_listeners`] must follow.
    pub fn set_wanted(&mut self, wanted: bool) {
        self.wanted = wanted;
        self.restate_database();
    }

    /// Makes the next effect name its database, as the first in a file must.
    pub fn restate_database(&mut self) {
        self.selected = None;
    }

    /// A staged value begins a file. Comes with nothing pending.
    pub(super) fn expect_value(&mut self, staged: Box<Staged>) {
        self.restate_database();
        self.staged = Some(staged);
    }

    /// The length of the stream so far.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.taken_bytes + self.pending.bytes.len() as u64
    }

    /// The same, short of a unit that is open.
    #[inline]
    pub fn whole_units_offset(&self) -> u64 {
        if self.unit_len > 0 { self.taken_bytes + self.unit_start as u64 } else { self.offset() }
    }

    pub fn selected(&self) -> Option<usize> {
        self.selected
    }

    /// Gives `take` all whole units, in a buffer that it must leave empty. An open unit stays.
    #[inline]
    pub fn hand_over(&mut self, take: impl FnOnce(&mut log::Effects)) {
        // A long script comes here again and again, and its effects must not be copied each time.
        if self.unit_len > 0 && self.unit_start == 0 {
            return take(&mut log::Effects::default());
        }
        let bytes = &mut self.pending.bytes;
        let open = bytes.split_off(if self.unit_len > 0 { self.unit_start } else { bytes.len() });
        self.taken_bytes += bytes.len() as u64;
        take(&mut self.pending);
        self.pending.bytes.extend(open);
        self.unit_start = 0;
    }

    #[inline]
    fn append(&mut self, db: usize, request: &[&[u8]], source: Option<&Blob>) {
        let log::Effects { bytes, inserts, staged } = &mut self.pending;
        if self.selected.replace(db) != Some(db) {
            write_select(bytes, db);
        }
        if self.unit_len == 0 {
            self.unit_start = bytes.len();
        }
        self.unit_len += 1;
        let renamed = self.new_names.find(request[0]).map(|new_name| {
            write_request(bytes, &new_name.notice());
            self.has_renamed = true;
            new_name.apply(request)
        });
        let request = renamed.as_deref().unwrap_or(request);
        let Some(source) = source.filter(|_| inserts.len() < log::Effects::MAX_INSERTS) else {
            return write_request(bytes, request);
        };
        write_request_around(bytes, request, |arg, at| {
            let Some(value) = source.share(arg) else { return false };
            self.taken_bytes += value.len() as u64;
            if let Some(value) = self.staged.take_if(|staged| staged.value_bytes() == value.len()) {
                *staged = Some((inserts.len(), value));
            }
            inserts.push((at, Bytes::from_owner(value)));
            true
        });
    }

    /// Appends a unit that no command made, and that concerns no database.
    pub(super) fn append_alone(&mut self, request: &[&[u8]]) {
        if self.wanted {
            self.append(self.selected.unwrap_or(0), request, None);
            self.end_unit(false);
        }
    }

    pub(super) fn mark(&self) -> Mark {
        let Self { taken_bytes, unit_len, journal_position, .. } = *self;
        let (byte_len, insert_count) = (self.pending.bytes.len(), self.pending.inserts.len());
        Mark { byte_len, insert_count, taken_bytes, unit_len, journal_position }
    }

    /// Takes back the effects of a command that has been undone.
    pub(super) fn rewind(&mut self, mark: Mark) {
        let Mark { byte_len, insert_count, taken_bytes, unit_len, journal_position } = mark;
        (self.taken_bytes, self.unit_len, self.journal_position) = (taken_bytes, unit_len, journal_position);
        self.pending.bytes.truncate(byte_len);
        self.pending.inserts.truncate(insert_count);
        if let Some((_, unused)) = self.pending.staged.take_if(|(insert, _)| *insert >= insert_count) {
            self.staged = Some(unused);
        }
        self.restate_database();
    }

    #[inline]
    pub(super) fn end_unit(&mut self, is_atomic: bool) {
        let (len, has_renamed) = (std::mem::take(&mut self.unit_len), std::mem::take(&mut self.has_renamed));
        if (len > 1 && is_atomic) || (has_renamed && len > 0) {
            let log::Effects { bytes, inserts, .. } = &mut self.pending;
            bytes.splice(self.unit_start..self.unit_start, MULTI.iter().copied());
            bytes.extend_from_slice(EXEC);
            inserts.iter_mut().filter(|(at, _)| *at > self.unit_start).for_each(|(at, _)| *at += MULTI.len());
        }
    }

    /// Appends the removals that the store made of its own accord.
    #[inline]
    pub(super) fn append_removals(&mut self, store: &mut Store) {
        let journal = store.journal();
        if !self.wanted || journal.is_empty() {
            return;
        }
        for change in journal.changes_from(self.journal_position) {
            self.journal_position += 1;
            match change.event {
                Event::Expired | Event::Evicted => self.append(change.db, &[b"DEL", change.key], None),
                Event::FieldExpired => self.append(change.db, &[b"HDEL", change.key, change.field], None),
                _ => {}
            }
        }
    }
}

impl Server {
    /// Passes on all effects so far, even in the middle of a transaction, which then counts as two.
    pub fn cut_effects(&mut self) {
        self.effects.end_unit(true);
        self.submit_effects();
    }
}

impl Context<'_> {
    /// Whether [`Self::log`] does anything, for a handler that must work to build its argument.
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.server.effects.is_wanted()
    }

    /// Logs `request` in place of the running command. A handler may call it several times.
    #[inline(always)]
    pub fn log(&mut self, request: &[&[u8]]) {
        if self.is_logging() {
            self.has_logged = true;
            self.append_effect(request);
        }
    }

    /// Logs the new value of a key as `DEL` and then what builds it, for a command whose result
    /// another server might not arrive at. `words` are the arguments of `adder`, in pairs if it takes pairs.
    pub fn log_result(
        &mut self,
        key: &[u8],
        adder: &[u8],
        words: impl Iterator<Item = impl Deref<Target = [u8]>>,
    ) {
        const WORDS_PER_REQUEST: usize = 1024;
        self.log(&[b"DEL", key]);
        let mut words = words.peekable();
        while words.peek().is_some() {
            let some = Vec::from_iter(words.by_ref().take(WORDS_PER_REQUEST));
            self.log(&Vec::from_iter([adder, key].into_iter().chain(some.iter().map(Deref::deref))));
        }
    }

    pub(super) fn append_effect(&mut self, request: &[&[u8]]) {
        let effects = &mut self.server.effects;
        // The command saw these keys gone, so they go first.
        effects.append_removals(self.store);
        if effects.omits_commands {
            return;
        }
        effects.append(
            self.store.selected(),
            request,
            self.source.0.filter(|_| self.server.atomic_depth == 0),
        );
        // The log takes whole units, so reaching any offset inside this one means having all of it.
        self.session.awaited_offset = effects.offset();
    }
}
