//! The store: its databases, the state that they share, and their figures.

use crate::collections::Draft;
use crate::eviction::Pool;
use crate::journal::{Event, Journal};
use crate::key::Key;
use crate::keyspace::Keyspace;
use crate::layout;
use crate::memory::{ClassSummary, Reclaimer};
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::sparing::Search;
use crate::usage::UsageClock;

/// Counters since the start, or since they were last reset.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    /// Items that compaction moved.
    pub moved_items: u64,
}

/// One database, in figures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Counts keys that have expired but are not yet removed.
    pub keys: usize,
    pub expiring_keys: usize,
    pub average_ttl_ms: i64,
    /// Hashes that have a field with a deadline.
    pub timed_hashes: usize,
    pub item_bytes: usize,
    /// The key index, and the slab's own tables.
    pub index_bytes: usize,
    pub wheel_bytes: usize,
    /// Held by the slab until compaction returns it, and no part of [`Store::memory_bytes`].
    pub slack_bytes: usize,
}

/// What all keyspaces share.
#[derive(Default)]
pub(crate) struct Common {
    pub selected: usize,
    pub now_ms: i64,
    /// Deadlines before this have passed. It is the time, except while expiry is paused.
    pub expiry_ms: i64,
    pub expiry_paused: bool,
    pub expires_only_on_access: bool,
    pub keeps_all_keys: bool,
    pub counts_as_use: bool,
    pub created_since_tick: usize,
    pub last_token: u64,
    pub search: Search,
    unchanged_head: [u8; 4],
    pub settings: Settings,
    pub clock: UsageClock,
    pub rng: fastrand::Rng,
    pub stats: Stats,
    pub journal: Journal,
    pub reclaimer: Reclaimer,
    pub snapshot: Snapshot,
}

impl Common {
    #[inline(always)]
    pub fn count_lookup(&mut self, key: Key<'_>, hit: bool) {
        if hit {
            self.stats.hits += 1;
        } else {
            self.stats.misses += 1;
            self.journal.record(Event::Missed, self.selected, key.bytes);
        }
    }

    /// Records a use of the item in this chunk.
    #[inline(always)]
    pub fn touch(&mut self, chunk: &mut [u8]) {
        let old = layout::stamp(chunk);
        let new = self.clock.used(old, &self.settings, &mut self.rng);
        // Many uses change nothing, and a line that stays clean need not be written back. Which do is as good
        // as random, so the others write to a stand-in rather than branch.
        let stand_in = &mut self.unchanged_head[..];
        layout::set_stamp(std::hint::select_unpredictable(new != old, &mut chunk[..4], stand_in), new);
    }
}

/// Operations on keys apply to the selected database.
pub struct Store {
    pub(crate) keyspaces: Vec<Keyspace>,
    /// Keyspaces that were flushed while a snapshot or a listing still needed them.
    pub(crate) flushed: Vec<Keyspace>,
    pub(crate) common: Common,
    pub(crate) pool: Pool,
    pub(crate) next_maintained: usize,
    /// While all keys are kept, a copy of the last hash that was read with expired fields, without them.
    pub(crate) stand_in: Option<Box<Store>>,
    /// Sums over the databases that are not selected, and so cannot change.
    other_memory_bytes: usize,
    other_slack_bytes: usize,
}

impl Store {
    pub fn new(databases: usize) -> Self {
        Self {
            keyspaces: (0..databases).map(|_| Keyspace::default()).collect(),
            common: Common { counts_as_use: true, ..Common::default() },
            flushed: Vec::new(),
            pool: Pool::default(),
            next_maintained: 0,
            stand_in: None,
            other_memory_bytes: 0,
            other_slack_bytes: 0,
        }
    }

    pub fn databases(&self) -> usize {
        self.keyspaces.len()
    }

    #[inline]
    pub fn selected(&self) -> usize {
        self.common.selected
    }

    #[inline]
    pub fn select(&mut self, db: usize) {
        if db != self.common.selected {
            // Or else each of many databases would keep its own.
            if self.keyspace().contents.slab.has_idle_pages() {
                self.parts().0.contents.slab.remove_idle_pages();
            }
            let (memory_bytes, slack_bytes) = (self.memory_bytes(), self.slack_bytes());
            self.common.selected = db;
            self.other_memory_bytes = memory_bytes - self.keyspace().memory_bytes();
            self.other_slack_bytes = slack_bytes - self.keyspace().contents.slab.slack_bytes();
        }
    }

    /// Does `work` with another database selected.
    pub fn within<T>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let selected = self.selected();
        self.select(db);
        let outcome = work(self);
        self.select(selected);
        outcome
    }

    #[inline(always)]
    pub(crate) fn keyspace(&self) -> &Keyspace {
        &self.keyspaces[self.common.selected]
    }

    #[inline(always)]
    pub(crate) fn parts(&mut self) -> (&mut Keyspace, &mut Common) {
        (&mut self.keyspaces[self.common.selected], &mut self.common)
    }

    /// The time that deadlines are compared with, in Unix milliseconds.
    #[inline]
    pub fn now_ms(&self) -> i64 {
        self.common.now_ms
    }

    #[inline]
    pub fn set_time(&mut self, now_ms: i64) {
        self.common.now_ms = now_ms;
        self.common.expiry_ms = if self.common.expiry_paused { i64::MIN } else { now_ms };
        self.common.clock.advance_to(now_ms);
    }

    /// While a log is replayed nothing may expire: later commands ran against keys that were still there.
    pub fn pause_expiry(&mut self, paused: bool) {
        self.common.expiry_paused = paused;
        self.set_time(self.common.now_ms);
    }

    /// Whether a key given this deadline should be deleted instead.
    #[inline]
    pub fn is_past(&self, deadline_ms: i64) -> bool {
        deadline_ms <= self.common.expiry_ms && !self.common.expiry_paused
    }

    /// Whether lookups make a key recently or frequently used.
    #[inline]
    pub fn count_lookups_as_use(&mut self, counts: bool) {
        self.common.counts_as_use = counts;
    }

    pub fn settings(&self) -> &Settings {
        &self.common.settings
    }

    pub fn configure(&mut self, settings: Settings) {
        self.common.settings = Settings { packed: settings.packed.bounded(), ..settings };
        self.pool = Pool::default();
        self.common.drop_roll();
    }

    pub fn stats(&self) -> &Stats {
        &self.common.stats
    }

    pub fn reset_stats(&mut self) {
        self.common.stats = Stats::default();
    }

    #[inline]
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.common.journal
    }

    /// See [`Journal::write_count`].
    #[inline]
    pub fn write_count(&self) -> u64 {
        self.common.journal.write_count()
    }

    pub fn reclaimer(&mut self) -> &mut Reclaimer {
        &mut self.common.reclaimer
    }

    /// The live bytes of all databases: what the memory limit is compared with.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.other_memory_bytes + self.keyspace().memory_bytes()
    }

    /// The bytes that compaction could return to the system.
    #[inline]
    pub fn slack_bytes(&self) -> usize {
        self.other_slack_bytes + self.keyspace().contents.slab.slack_bytes()
    }

    pub fn summary(&self, db: usize) -> Summary {
        let Keyspace { contents, index, wheel, expiring, deadline_sum, .. } = &self.keyspaces[db];
        let average_deadline_ms = deadline_sum.checked_div(*expiring as u128).unwrap_or(0) as i64;
        Summary {
            keys: index.len(),
            expiring_keys: *expiring,
            average_ttl_ms: (average_deadline_ms - self.common.now_ms).max(0),
            timed_hashes: self.keyspaces[db].timed_hashes,
            item_bytes: contents.slab.live_bytes() + contents.heap.memory_bytes(),
            index_bytes: index.memory_bytes() + contents.slab.overhead_bytes(),
            wheel_bytes: wheel.memory_bytes(),
            slack_bytes: contents.slab.slack_bytes(),
        }
    }

    /// The slab's size classes that have pages. Each key has one chunk.
    pub fn size_classes(&self, db: usize) -> impl Iterator<Item = ClassSummary> {
        self.keyspaces[db].contents.slab.classes()
    }

    /// Whether any hash has a field with a deadline.
    pub fn has_field_deadlines(&self) -> bool {
        self.keyspaces.iter().any(|keyspace| keyspace.timed_hashes > 0)
    }

    /// Whether any database holds a stream.
    pub fn has_streams(&self) -> bool {
        self.keyspaces.iter().any(|keyspace| keyspace.contents.heap.stream_count() > 0)
    }

    /// Whether any database holds a Bloom filter.
    pub fn has_filters(&self) -> bool {
        self.keyspaces.iter().any(|keyspace| keyspace.contents.heap.filter_count() > 0)
    }

    /// For building a collection apart from the store, to [`Entry::put`] when it is done.
    pub fn draft(&self) -> Draft {
        Draft::new(self.common.settings.packed)
    }
}
