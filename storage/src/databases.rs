//! Operations on whole databases: emptying, replacing and swapping them.

use crate::index::Index;
use crate::journal::Event;
use crate::keyspace::Keyspace;
use crate::memory::note_unshared;
use crate::store::Store;

impl Store {
    /// Sizes the index of an empty database for the keys that are about to be loaded.
    pub fn reserve(&mut self, keys: usize) {
        let index = &mut self.parts().0.index;
        if index.len() == 0 {
            *index = Index::with_capacity(keys);
        }
    }

    /// Empties the selected database at once. Its memory is freed in the background.
    pub fn flush(&mut self) {
        let (keyspace, common) = self.parts();
        common.journal.record(Event::Replaced, common.selected, b"");
        if keyspace.contents.slab.page_count() == 0 {
            return;
        } else if keyspace.is_tiny() {
            return keyspace.remove_all(common);
        }
        note_unshared(keyspace.contents.heap.memory_bytes());
        keyspace.listings.iter().for_each(|listing| listing.hold(keyspace.memory_bytes()));
        let old = std::mem::take(keyspace);
        self.flushed.push(old);
        self.free_flushed();
    }

    /// An empty store with the same settings and clocks, in which nothing expires.
    pub fn empty_twin(&self) -> Self {
        let mut twin = Self::new(self.databases());
        twin.configure(self.settings().clone());
        (twin.common.clock, twin.common.now_ms) = (self.common.clock.clone(), self.now_ms());
        twin.pause_expiry(true);
        twin
    }

    /// Flushes every database, and takes over those of a twin.
    pub fn replace_keys(&mut self, mut twin: Self) {
        self.common.drop_roll();
        for (db, keyspace) in twin.keyspaces.drain(..).enumerate() {
            self.within(db, |store| {
                store.flush();
                let empty = std::mem::replace(store.parts().0, keyspace);
                store.flushed.push(empty);
            });
        }
        self.free_flushed();
    }

    pub(crate) fn free_flushed(&mut self) {
        let unneeded =
            self.flushed.extract_if(.., |keyspace| keyspace.walk.is_none() && !keyspace.is_being_listed());
        unneeded.for_each(|keyspace| self.common.reclaimer.discard(keyspace));
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        if first == second {
            return;
        }
        self.common.drop_roll();
        // Selecting each in turn keeps the sums over the others right.
        let mut exchange = |db, keyspace| {
            self.common.journal.record(Event::Replaced, db, b"");
            self.within(db, |store| std::mem::replace(store.parts().0, keyspace))
        };
        let was_first = exchange(first, Keyspace::default());
        let was_second = exchange(second, was_first);
        exchange(first, was_second);
    }
}
