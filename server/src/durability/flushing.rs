//! What emptying a database means for snapshots. As in Redis, each removed key counts as a change, and with
//! save points `FLUSHALL` saves before its reply, so that a crash cannot bring the data back.

use slabline_storage::Store;

use super::{Durability, Purpose};
use crate::engine::{Engine, Gates, Server};

#[derive(Default)]
pub struct Flushes {
    /// The keys removed, less the writes that the store counted for that. It wraps.
    uncounted_changes: u64,
    is_save_owed: bool,
}

impl Durability {
    pub(super) fn change_count(&self, store: &Store) -> u64 {
        store.write_count().wrapping_add(self.flushes.uncounted_changes)
    }
}

impl Server {
    pub fn flush_db(&mut self, db: usize, store: &mut Store) {
        let expected = self.durability.change_count(store) + store.summary(db).keys as u64;
        store.within(db, Store::flush);
        self.durability.flushes.uncounted_changes = expected.wrapping_sub(store.write_count());
    }

    pub fn flush_all(&mut self, store: &mut Store) {
        (0..store.databases()).for_each(|db| self.flush_db(db, store));
        self.durability.flushes.is_save_owed |=
            !self.config.save.is_empty() && !self.gates.contains(Gates::LOADING);
    }
}

impl Engine<'_> {
    /// Comes after a client's commands and before its replies are sent, so a transaction is saved whole.
    #[inline]
    pub(crate) fn save_after_flush(&mut self) {
        if self.server.durability.flushes.is_save_owed && self.server.busy.is_none() {
            self.save_in_place_of_running_job();
        }
    }

    /// The running job holds the flushed data, and could take as long as that is large.
    #[cold]
    fn save_in_place_of_running_job(&mut self) {
        let durability = &mut self.server.durability;
        durability.flushes.is_save_owed = false;
        if durability.running() == Some(Purpose::Rewrite) && durability.log_has_base {
            self.abort_job_for(Purpose::Rewrite);
            self.server.durability.rewrites.is_scheduled = true;
        }
        self.abort_job_for(Purpose::Save);
        // A failure is logged and retried like that of any save.
        _ = self.run_job_now(Purpose::Save);
    }
}
