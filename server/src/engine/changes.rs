//! Follows the store's journal: each change goes to the log, to `WATCH`, to blocked clients,
//! to subscribers and to caches.
//! No handler does any of this itself.

use slabline_storage::{Event, Store};

use super::{Mode, Server, Session};
use crate::table::Command;

/// The command that made the changes, with its request and its client. Expiry and eviction have none.
pub type Cause<'a> = Option<(&'static Command, &'a [&'a [u8]], &'a Session)>;

impl Server {
    /// Tells the store what to record. Call it when a listener comes or goes; with none, a write costs nothing.
    pub fn update_listeners(&mut self, store: &mut Store) {
        const REMOVALS: &[Event] = &[Event::Expired, Event::Evicted, Event::FieldExpired];
        const WRITES: &[Event] = &[Event::Written, Event::Deleted, Event::Replaced];
        self.update_notifications();
        let follows_keys = self.notifications.follow_writes()
            || !self.watchers.is_empty()
            || self.blocking.has_waiters()
            || !self.leases.is_empty()
            || self.tracking.client_count() > 0
            || self.is_writable_replica();
        self.has_listeners = follows_keys || self.notifications.are_wanted() || self.effects.is_wanted();
        let wanted = [
            (self.has_listeners, REMOVALS),
            (follows_keys, WRITES),
            (!self.leases.is_empty(), &[Event::DeletedInVain]),
            (self.notifications.follow_writes(), &[Event::Regrouped]),
            (self.notifications.follow_misses(), &[Event::Missed]),
        ];
        store
            .journal()
            .listen_to(wanted.iter().filter(|(is_wanted, _)| *is_wanted).flat_map(|(_, events)| *events));
    }

    /// Passes on all that has been recorded. Outside a transaction, that also ends a unit of the log.
    #[inline]
    pub fn follow_changes(&mut self, store: &mut Store, cause: Cause<'_>) {
        if !store.journal().is_empty() {
            self.pass_on(store, cause);
        }
        if self.atomic_depth == 0 {
            self.effects.end_unit(cause.is_some());
        }
    }

    fn pass_on(&mut self, store: &mut Store, cause: Cause<'_>) {
        self.effects.append_removals(store);
        let mut journal = store.journal().take();
        let (writer, mut is_any_replaced) = (cause.map(|(.., session)| session.id), false);
        if self.notifications.are_wanted() {
            self.notify(&journal, cause);
        }
        if !self.leases.is_empty() {
            self.end_leases(&journal, store);
        }
        if self.is_writable_replica()
            && cause.is_some_and(|(.., session)| !session.mode.contains(Mode::REPLAYING))
        {
            self.note_local_deadlines(&journal, store);
        }
        for change in journal.changes().filter(|change| change.event.is_change()) {
            if change.event == Event::Replaced {
                self.trip_watchers_of_db(change.db, store);
                self.blocking.note_db(change.db);
                is_any_replaced = true;
            } else {
                self.trip_watchers(change);
                self.invalidate(change, writer);
                self.blocking.note_key(change.db, change.key);
            }
        }
        if is_any_replaced {
            self.invalidate_all(store);
        }
        journal.clear();
        self.effects.journal_position = 0;
        store.journal().give_back(journal);
    }
}
