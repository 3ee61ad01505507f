//! The effect stream: every change to the data, as commands that give the same result whenever they run.
//!
//! A command that changed something is appended as it came, unless its handler gave something else with
//! [`Context::log`] because it depends on time or chance. Keys that expire or are evicted become `DEL`.

use slabline_protocol::write_request;
use slabline_storage::{Event, Store};

use super::Context;

#[derive(Default)]
pub struct Effects {
    wanted: bool,
    pending: Vec<u8>,
    /// The length of the stream before `pending`.
    taken_bytes: u64,
    selected: Option<usize>,
    /// How much of the stream is as safe as the config promises. Replies to later writes are held.
    pub logged_offset: u64,
}

impl Effects {
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    /// Starts or stops the stream.
    pub fn set_wanted(&mut self, wanted: bool, store: &mut Store) {
        self.wanted = wanted;
        self.selected = None;
        store.journal().listen_to(if wanted {
            &[Event::Expired, Event::Evicted, Event::FieldExpired]
        } else {
            &[]
        });
    }

    /// The length of the stream so far.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.taken_bytes + self.pending.len() as u64
    }

    /// Takes what has been appended, and goes on in the empty buffer `next`.
    pub fn take(&mut self, next: Vec<u8>) -> Vec<u8> {
        self.taken_bytes = self.offset();
        std::mem::replace(&mut self.pending, next)
    }

    #[inline]
    fn append(&mut self, db: usize, request: &[&[u8]]) {
        if self.selected.replace(db) != Some(db) {
            write_request(&mut self.pending, &[b"SELECT", itoa::Buffer::new().format(db).as_bytes()]);
        }
        write_request(&mut self.pending, request);
    }

    /// Appends the removals that the store made of its own accord.
    #[inline]
    pub fn append_removals(&mut self, store: &mut Store) {
        let journal = store.journal();
        if !journal.is_empty() {
            for change in journal.changes() {
                match change.event {
                    Event::FieldExpired => self.append(change.db, &[b"HDEL", change.key, change.field]),
                    _ => self.append(change.db, &[b"DEL", change.key]),
                }
            }
            journal.clear();
        }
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

    fn append_effect(&mut self, request: &[&[u8]]) {
        let effects = &mut self.server.effects;
        // The command saw these keys gone, so they go first.
        effects.append_removals(self.store);
        effects.append(self.store.selected(), request);
        self.session.awaited_offset = effects.offset();
    }

    /// Ends a command; `write` is its request, if it changed anything.
    pub(super) fn finish_effects(&mut self, write: Option<&[&[u8]]>) {
        match (write, std::mem::take(&mut self.has_logged)) {
            (Some(request), false) => self.append_effect(request),
            _ => self.server.effects.append_removals(self.store),
        }
    }
}
