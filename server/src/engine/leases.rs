//! Leases: one client's right, for a while, to fill a key. Any write to the key ends it, and so does an
//! attempt to delete the key. They live beside the store, so no other command, file or replica sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;
use slabline_storage::{Change, Event, Journal, Store, Tag};

use super::sharded::Sharded;
use super::{Context, Engine, Mode, Server};
use crate::table::TABLE;

/// Past this, the leases that would lapse first end early. That is safe: their holders' writes are refused.
const MAX_MEMORY_BYTES: usize = 32 << 20;
/// About what a lease takes besides its key.
const LEASE_BYTES: usize = 176;
const LAPSES_PER_TURN: usize = 512;

#[derive(Clone, Copy)]
pub struct Lease {
    pub token: u64,
    /// The last instant at which it holds.
    pub deadline_ms: i64,
    /// memcached's clients see it as an empty item with this tag.
    pub placeholder: Option<Tag>,
}

type Name = Arc<[u8]>;

#[derive(Default)]
pub struct Leases {
    by_db: AHashMap<usize, Sharded<Name, Lease>>,
    /// By deadline and token. Those of a database that was flushed stay here until they lapse.
    timers: BTreeMap<(i64, u64), (usize, Name)>,
    memory_bytes: usize,
}

impl Leases {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.timers.is_empty()
    }

    pub fn count(&self) -> usize {
        self.by_db.values().map(Sharded::len).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    #[inline]
    pub(super) fn next_lapse_ms(&self) -> Option<i64> {
        self.timers.first_key_value().map(|((deadline_ms, _), _)| deadline_ms.saturating_add(1))
    }

    /// False if the key had no lease.
    #[inline]
    fn end(&mut self, db: usize, key: &[u8]) -> bool {
        let Some(lease) = self.by_db.get_mut(&db).and_then(|leases| leases.remove(key)) else { return false };
        self.timers.remove(&(lease.deadline_ms, lease.token));
        self.memory_bytes -= LEASE_BYTES + key.len();
        true
    }
}

impl Server {
    /// Expiry and eviction end none: what the holder is fetching is still fresh.
    pub(super) fn end_leases(&mut self, journal: &Journal, store: &mut Store) {
        for Change { event, db, key, .. } in journal.changes() {
            match event {
                Event::Written | Event::Deleted => _ = self.leases.end(db, key),
                Event::DeletedInVain if self.leases.end(db, key) => self.blocking.note_key(db, key),
                Event::Replaced => {
                    self.leases.by_db.remove(&db).into_iter().for_each(|all| store.reclaimer().discard(all))
                }
                _ => {}
            }
        }
        if self.leases.is_empty() {
            self.update_listeners(store);
        }
    }

    /// Lets one of the clients that wait for the key take over.
    fn end_earliest_lease(&mut self) {
        let Some(((_, token), (db, key))) = self.leases.timers.pop_first() else { return };
        self.leases.memory_bytes -= LEASE_BYTES + key.len();
        let Some(leases) = self.leases.by_db.get_mut(&db) else { return };
        if leases.get(&key).is_some_and(|lease| lease.token == token) {
            leases.remove(&key);
            self.blocking.note_key(db, &key);
        }
    }
}

impl Context<'_> {
    /// The lease that holds on a key of the client's database.
    #[inline]
    pub fn lease_on(&self, key: &[u8]) -> Option<Lease> {
        let lease = self.server.leases.by_db.get(&self.session.db)?.get(key)?;
        Some(*lease).filter(|lease| lease.deadline_ms >= self.store.now_ms())
    }

    /// Whether this client's user may store a value in the key. No other may be chosen to refill it, since those
    /// who can would wait in vain.
    pub fn may_fill(&self, key: &[u8]) -> bool {
        let may_run =
            |request: &[&[u8]]| TABLE.find(request[0]).is_some_and(|it| self.session.may_run(it, request));
        !self.session.mode.contains(Mode::RESTRICTED)
            || may_run(&[b"set", key, b""])
            || (!self.session.speaks_memcached() && may_run(&[b"lease.set", key, b"0", b""]))
    }

    /// Takes the place of any other on the key.
    pub fn set_lease(&mut self, key: &[u8], lease: Lease) {
        let (db, was_empty) = (self.session.db, self.server.leases.is_empty());
        self.server.leases.end(db, key);
        while self.server.leases.memory_bytes > MAX_MEMORY_BYTES {
            self.server.end_earliest_lease();
        }
        let (leases, name) = (&mut self.server.leases, Name::from(key));
        leases.memory_bytes += LEASE_BYTES + key.len();
        leases.timers.insert((lease.deadline_ms, lease.token), (db, name.clone()));
        leases.by_db.entry(db).or_default().get_or_insert_with(name, || lease);
        if was_empty {
            self.server.update_listeners(self.store);
        }
    }
}

impl Engine<'_> {
    #[inline]
    pub(super) fn end_lapsed_leases(&mut self) {
        let now_ms = self.server.now_ms();
        let has_lapsed = |server: &Server| server.leases.next_lapse_ms().is_some_and(|ms| ms <= now_ms);
        if has_lapsed(self.server) {
            for _ in 0..LAPSES_PER_TURN {
                if has_lapsed(self.server) {
                    self.server.end_earliest_lease();
                }
            }
            self.server.update_listeners(self.store);
            self.serve_blocked();
        }
    }
}
