//! Deadlines that a writable replica's own clients have set. Its primary knows nothing of them, so it frees
//! those keys itself.

use std::collections::BTreeSet;

use slabline_storage::{Event, Item, Journal, Key, Store};

use crate::engine::{Engine, Gates, Server};

const KEYS_PER_TURN: usize = 128;

#[derive(Default)]
pub struct LocalDeadlines {
    /// A Unix time in seconds, a database and a key. The key may have changed since.
    reminders: BTreeSet<(i64, usize, Box<[u8]>)>,
    pub next_duty_ms: Option<i64>,
}

impl LocalDeadlines {
    fn note(&mut self, db: usize, key: &[u8], store: &Store) {
        let due_ms = store.inspect_in(db, Key::new(key)).and_then(Item::due_ms);
        self.reminders.extend(due_ms.map(|due_ms| (due_ms / 1000 + 1, db, key.into())));
    }
}

impl Server {
    #[inline]
    pub(crate) fn is_writable_replica(&self) -> bool {
        self.replication.is_replica() && !self.config.replication.read_only
    }

    /// For the changes of a command that did not come from the primary.
    pub(crate) fn note_local_deadlines(&mut self, journal: &Journal, store: &Store) {
        for change in journal.changes().filter(|change| change.event == Event::Written) {
            self.replication.local_deadlines.note(change.db, change.key, store);
        }
    }
}

impl Engine<'_> {
    pub(super) fn expire_local_keys(&mut self) {
        let is_held = self.server.gates.intersects(Gates::WRITES_PAUSED | Gates::ALL_PAUSED | Gates::LOADING);
        let (now_secs, deadlines) =
            (self.server.now_ms() / 1000, &mut self.server.replication.local_deadlines);
        deadlines.next_duty_ms = None;
        if is_held || deadlines.reminders.is_empty() {
            return;
        }
        let due = deadlines.reminders.extract_if(..(now_secs + 1, 0, Box::default()), |_| true);
        for (_, db, key) in Vec::from_iter(due.take(KEYS_PER_TURN)) {
            // A lookup for writing removes what is due.
            self.store.within(db, |store| _ = store.entry(Key::new(&key)));
            deadlines.note(db, &key, self.store);
        }
        deadlines.next_duty_ms = deadlines.reminders.first().map(|(secs, ..)| secs.saturating_mul(1000));
        self.server.follow_changes(self.store, None);
    }
}
