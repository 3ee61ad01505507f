//! The store: all databases, and the operations that do not change a single key.

use crate::collections::Draft;
use crate::element::Element;
use crate::entry::Entry;
use crate::eviction::Pool;
use crate::heap::Object;
use crate::index::{Index, Items};
use crate::item::Item;
use crate::journal::{Event, Journal};
use crate::key::{Key, KeyHash};
use crate::keyspace::Keyspace;
use crate::layout;
use crate::memory::{Chunk, ClassSummary, Reclaimer, note_unshared};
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
    pub item_bytes: usize,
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
            item_bytes: contents.slab.live_bytes() + contents.heap.memory_bytes(),
            index_bytes: index.memory_bytes(),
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

    /// The first step of looking up many keys at once: call it for each, then [`Self::prefetch_items`].
    #[inline(always)]
    pub fn prefetch_bucket(&self, hash: KeyHash) {
        self.keyspace().index.prefetch_bucket(hash);
    }

    #[inline]
    pub fn prefetch_items(&mut self, hashes: &[KeyHash]) {
        self.parts().0.prefetch_items(hashes);
    }

    /// The third step: for each key that holds a large collection, fetches the place of one member.
    #[inline]
    pub fn prefetch_members<'k>(&self, members: impl Iterator<Item = (Key<'k>, &'k [u8])> + Clone) {
        let keyspace = self.keyspace();
        if keyspace.contents.heap.is_empty() {
            return;
        }
        let mut any_is_large = false;
        for second_step in [false, true] {
            let mut last = None;
            for (key, member) in members.clone() {
                let object = match last {
                    Some((hash, object)) if hash == key.hash => object,
                    _ => keyspace.find(key).and_then(|place| keyspace.contents.item(place.chunk).object()),
                };
                last = Some((key.hash, object));
                let hash = || Element::from(member).hash();
                match object {
                    Some(Object::Hash(large)) => large.prefetch(hash(), second_step),
                    Some(Object::Set(table)) => table.prefetch(hash(), second_step),
                    Some(Object::SortedSet(index)) => index.table.prefetch(hash(), second_step),
                    Some(Object::Filter(filter)) => filter.prefetch(member, second_step),
                    _ => continue,
                }
                any_is_large = true;
            }
            if !any_is_large {
                return;
            }
        }
    }

    /// For building a collection apart from the store, to [`Entry::put`] when it is done.
    pub fn draft(&self) -> Draft {
        Draft::new(self.common.settings.packed)
    }

    #[inline(always)]
    fn look_up(&mut self, key: Key<'_>, touches: bool) -> Option<(Chunk, Item<'_>)> {
        let (keyspace, common) = self.parts();
        let Some(place) = keyspace.find_to_read(key, common) else {
            if common.keeps_all_keys {
                return self.look_up_kept(key);
            }
            common.count_lookup(key, false);
            return None;
        };
        let (keyspace, common) = self.parts();
        common.count_lookup(key, true);
        let bytes = keyspace.contents.slab.bytes_mut(place.chunk);
        if touches && !common.settings.policy.ignores_reads() {
            common.touch(bytes);
        }
        Some((place.chunk, Item { chunk: bytes, heap: &keyspace.contents.heap }))
    }

    /// Reads a key, which counts as a use of it.
    #[inline(always)]
    pub fn get(&mut self, key: Key<'_>) -> Option<Item<'_>> {
        self.look_up(key, self.common.counts_as_use).map(|(_, item)| item)
    }

    /// Reads several keys, to be used together.
    pub fn get_all<'k>(&mut self, keys: impl IntoIterator<Item = Key<'k>>) -> Vec<Option<Item<'_>>> {
        let chunks: Vec<_> =
            keys.into_iter().map(|key| Some(self.look_up(key, self.common.counts_as_use)?.0)).collect();
        chunks.into_iter().map(|chunk| chunk.map(|chunk| self.keyspace().contents.item(chunk))).collect()
    }

    /// Reads a key without making it recently used.
    #[inline]
    pub fn peek(&mut self, key: Key<'_>) -> Option<Item<'_>> {
        self.look_up(key, false).map(|(_, item)| item)
    }

    /// Whether a key exists. This is neither a use of it, nor a hit or a miss.
    #[inline]
    pub fn contains(&mut self, key: Key<'_>) -> bool {
        let (keyspace, common) = self.parts();
        keyspace.find_to_read(key, common).is_some() || (common.keeps_all_keys && self.has_kept(key))
    }

    /// Reads a key without any effect: one that has expired is not seen, but not removed either.
    #[inline]
    pub fn inspect(&self, key: Key<'_>) -> Option<Item<'_>> {
        self.inspect_in(self.selected(), key)
    }

    pub fn inspect_in(&self, db: usize, key: Key<'_>) -> Option<Item<'_>> {
        let keyspace = &self.keyspaces[db];
        Some(keyspace.contents.item(keyspace.find(key)?.chunk))
            .filter(|item| !item.has_expired(self.common.expiry_ms))
    }

    /// Makes a key recently used, whatever [`Self::count_lookups_as_use`] says. True if it exists.
    pub fn touch(&mut self, key: Key<'_>) -> bool {
        self.look_up(key, true).is_some()
    }

    /// Seconds since a key was last used. Meaningless under an LFU policy.
    pub fn idle_seconds(&mut self, key: Key<'_>) -> Option<u64> {
        let stamp = layout::stamp(self.peek(key)?.chunk);
        Some(self.common.clock.idle_seconds(stamp))
    }

    /// The same for an item at hand, unless the policy is LFU.
    pub fn idle_seconds_of(&self, item: Item<'_>) -> Option<u64> {
        let Common { settings, clock, .. } = &self.common;
        (!settings.policy.counts_frequency()).then(|| clock.idle_seconds(layout::stamp(item.chunk)))
    }

    /// A key's logarithmic use counter. Meaningful only under an LFU policy.
    pub fn frequency(&mut self, key: Key<'_>) -> Option<u8> {
        let stamp = layout::stamp(self.peek(key)?.chunk);
        Some(self.common.clock.frequency(stamp, &self.common.settings))
    }

    /// Looks a key up in order to change it.
    #[inline(always)]
    pub fn entry<'a>(&'a mut self, key: Key<'a>) -> Entry<'a> {
        let (keyspace, common) = self.parts();
        let place = keyspace.find_live(key, common);
        if let Some(place) = place
            && common.counts_as_use
            && !common.settings.policy.ignores_reads()
        {
            keyspace.touch(place.chunk, common);
        }
        Entry { keyspace, common, key, place }
    }

    /// Each key is equally likely. While all keys are kept and nearly all have expired, it may be one of those.
    pub fn random_item(&mut self) -> Option<Item<'_>> {
        let (keyspace, common) = self.parts();
        let mut tries_left = 100;
        loop {
            let handle = keyspace.index.random(&mut common.rng)?;
            if tries_left == 0 || !keyspace.contents.item_at(handle).has_expired(common.expiry_ms) {
                return Some(keyspace.contents.item_at(handle));
            }
            if common.keeps_all_keys {
                tries_left -= 1;
            } else {
                keyspace.expire(keyspace.place_of(keyspace.contents.hash(handle), handle)?, common);
            }
        }
    }

    /// Examines about `count` keys from `cursor` on, visits those that have not expired, and returns the
    /// next cursor. A walk from zero back to zero meets every key that exists throughout.
    pub fn scan<'a>(&'a self, mut cursor: u64, count: usize, mut visit: impl FnMut(Item<'a>)) -> u64 {
        const FETCHED_AT_ONCE: usize = 64;
        let Keyspace { contents, index, .. } = self.keyspace();
        let (mut handles, mut examined) = (Vec::with_capacity(2 * FETCHED_AT_ONCE), 0);
        loop {
            let next = index.scan(cursor as u32, |handle| {
                contents.prefetch(handle);
                handles.push(handle);
                examined += 1;
            });
            cursor = next.into();
            let done = cursor == 0 || examined >= count;
            if done || handles.len() >= FETCHED_AT_ONCE {
                let items = handles.drain(..).map(|handle| contents.item_at(handle));
                items.filter(|item| !item.has_expired(self.common.expiry_ms)).for_each(&mut visit);
            }
            if done {
                return cursor;
            }
        }
    }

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

    /// Whether any database holds a stream.
    pub fn has_streams(&self) -> bool {
        self.keyspaces.iter().any(|keyspace| keyspace.contents.heap.stream_count() > 0)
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
