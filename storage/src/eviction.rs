//! Eviction: choosing the keys that make way when the store is over its limit.
//!
//! Items carry no list links. A hand goes round each index, sampling keys in batches whose cache misses
//! overlap; the best victims wait in a pool, and one is evicted for every `eviction_samples` sampled.
//! Size plays no part in the choice, and the slab hands freed pages to any size, so none is starved.

use crate::index::Items;
use crate::item::Item;
use crate::journal::Event;
use crate::key::KeyHash;
use crate::keyspace::Keyspace;
use crate::layout;
use crate::memory::Handle;
use crate::settings::EvictionPolicy;
use crate::sparing::SEARCHED_PER_BATCH;
use crate::store::{Common, Store};

const EVICTIONS_PER_BATCH: usize = 16;
const POOL_LEN: usize = 2 * EVICTIONS_PER_BATCH;

/// How finely the usage clock divides one turnover of the cache.
const TICKS_PER_TURNOVER: usize = 256;

/// The store is over its limit and the policy leaves nothing to evict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// The key may have changed or gone since it was sampled, so it is checked before it is evicted.
#[derive(Clone, Copy)]
struct Candidate {
    /// Lower ranks go first.
    rank: i64,
    handle: Handle,
    db: u32,
    /// Computed once the candidate has made the pool.
    hash: Option<KeyHash>,
}

#[derive(Default)]
pub struct Pool {
    /// The best victim is last.
    candidates: Vec<Candidate>,
    evictions_left: usize,
    pub(crate) sampled: Vec<Handle>,
    /// How many keys this step has searched for ones that are not spared.
    pub(crate) searched: usize,
}

impl Pool {
    pub(crate) fn len(&self) -> usize {
        self.candidates.len()
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = Handle> {
        self.candidates.iter().map(|candidate| candidate.handle)
    }

    pub(crate) fn consider_sampled(&mut self, db: usize, keyspace: &Keyspace, common: &mut Common) {
        let is_random =
            matches!(common.settings.policy, EvictionPolicy::VolatileRandom | EvictionPolicy::AllKeysRandom);
        for handle in self.sampled.drain(..) {
            if let Some(rank) = rank(keyspace.contents.item_at(handle), common) {
                let rank = if is_random { common.rng.i64(0..) } else { rank };
                self.candidates.push(Candidate { rank, handle, db: db as u32, hash: None });
            }
        }
    }
}

/// An item's place in the policy's order, or `None` if it is spared. It stays the same until the item is used.
fn rank(item: Item<'_>, common: &Common) -> Option<i64> {
    use EvictionPolicy::*;
    let (policy, stamp) = (common.settings.policy, layout::stamp(item.chunk));
    let deadline_ms = if policy.needs_deadline() { item.deadline_ms()? } else { 0 };
    if common.settings.rules.spares_any() && common.settings.rules.spares(item.key()) {
        return None;
    }
    match policy {
        VolatileLru | VolatileLrm | AllKeysLru | AllKeysLrm => Some(common.clock.tick_of(stamp)),
        VolatileLfu | AllKeysLfu => Some(common.clock.frequency(stamp, &common.settings).into()),
        VolatileRandom | AllKeysRandom => Some(0),
        VolatileTtl => Some(deadline_ms),
        NoEviction => None,
    }
}

impl Keyspace {
    pub(crate) fn evictable(&self, policy: EvictionPolicy) -> usize {
        match policy {
            EvictionPolicy::NoEviction => 0,
            _ if policy.needs_deadline() => self.expiring,
            _ => self.index.len(),
        }
    }

    /// Nothing counts the keys that rules spare, so with such rules this goes by a sample.
    fn estimate_victims(&self, common: &Common) -> usize {
        const SAMPLE_LEN: usize = 256;
        if !common.settings.rules.spares_any() {
            return self.evictable(common.settings.policy);
        }
        let mut rng = common.rng.clone();
        let sample = std::iter::from_fn(|| self.index.random(&mut rng)).take(SAMPLE_LEN);
        let victims = sample.filter_map(|handle| rank(self.contents.item_at(handle), common)).count();
        self.index.len() * victims / SAMPLE_LEN
    }

    /// Adds items to `sampled`, of which about `count` may be evicted, and starts fetching them.
    fn sample(&mut self, count: usize, sampled: &mut Vec<Handle>, common: &mut Common) {
        let (keys, evictable) = (self.index.len(), self.evictable(common.settings.policy));
        if evictable * 8 < keys {
            // Keys with deadlines are too rare to meet by chance.
            return self.wheel.sample(count, &mut common.rng, |hash| {
                let mut is_live = false;
                self.index.find(hash, |_, handle| {
                    is_live |= self.contents.item_at(handle).due_ms().is_some();
                    sampled.push(handle);
                    None::<()>
                });
                is_live
            });
        }
        let wanted = (count * keys / evictable).min(keys);
        while sampled.len() < wanted {
            self.eviction_hand += 1;
            if self.eviction_hand >= self.index.bucket_count() {
                self.eviction_hand = 0;
            }
            sampled.extend(
                self.index.handles_in(self.eviction_hand).inspect(|&handle| self.contents.prefetch(handle)),
            );
        }
    }
}

impl Store {
    /// How far the store is over its limit.
    #[inline]
    pub fn excess_bytes(&self) -> usize {
        self.memory_bytes().saturating_sub(self.common.settings.memory_limit_bytes)
    }

    pub fn can_evict(&self) -> bool {
        !(self.common.keeps_all_keys || self.has_only_spared_keys())
            && self.keyspaces.iter().any(|keyspace| keyspace.evictable(self.common.settings.policy) > 0)
    }

    /// Whether `bytes` more would fit under the limit, after eviction if need be. Where only some keys may go,
    /// they are taken to be of average size.
    pub fn could_make_room(&self, bytes: usize) -> bool {
        let lacking_bytes = (self.memory_bytes() + bytes).saturating_sub(self.settings().memory_limit_bytes);
        let evictable_bytes = self.keyspaces.iter().map(|keyspace| {
            let key_bytes = keyspace.memory_bytes().checked_div(keyspace.index.len()).unwrap_or(0);
            key_bytes * keyspace.estimate_victims(&self.common)
        });
        lacking_bytes == 0 || lacking_bytes <= evictable_bytes.sum()
    }

    /// Comes before a write of about `write_bytes`. It evicts for a bounded time, leaving any further excess
    /// to [`Self::maintain`]. It refuses the write when nothing is left to evict, or when evicting everything
    /// would be in vain.
    #[inline]
    pub fn make_room(&mut self, write_bytes: impl FnOnce() -> usize) -> Result<(), OutOfMemory> {
        if self.common.settings.memory_limit_bytes == usize::MAX {
            return Ok(());
        }
        if write_bytes() > self.common.settings.memory_limit_bytes {
            return Err(OutOfMemory);
        }
        if self.common.created_since_tick > (self.keyspace().index.len() / TICKS_PER_TURNOVER).max(16) {
            self.common.created_since_tick = 0;
            self.common.clock.tick_early();
        }
        self.evict_step().map(drop)
    }

    /// If the store is over its limit, frees some dead memory, or else evicts a few keys. Says whether it was.
    pub(crate) fn evict_step(&mut self) -> Result<bool, OutOfMemory> {
        self.pool.searched = 0;
        for evicted in 0..4 * EVICTIONS_PER_BATCH {
            if self.excess_bytes() == 0 || self.common.keeps_all_keys {
                return Ok(evicted > 0);
            }
            // Looking through every database for dead memory is paid for once a batch.
            let is_new_batch = self.pool.evictions_left == 0 || self.pool.candidates.is_empty();
            if (is_new_batch || self.keyspace().contents.heap.needs_purge()) && self.reclaim_step() {
                continue;
            }
            if !self.evict_one()? {
                break;
            }
        }
        Ok(true)
    }

    /// False if no victim has been found yet.
    fn evict_one(&mut self) -> Result<bool, OutOfMemory> {
        loop {
            if self.pool.evictions_left == 0 || self.pool.candidates.is_empty() {
                if self.pool.searched >= SEARCHED_PER_BATCH {
                    return Ok(false);
                }
                self.refill_pool()?;
            }
            let Some(candidate) = self.pool.candidates.pop() else {
                if self.common.settings.rules.spares_any() {
                    return Ok(false);
                }
                continue;
            };
            let keyspace = &self.keyspaces[candidate.db as usize];
            let Some(place) = candidate.hash.and_then(|hash| keyspace.place_of(hash, candidate.handle))
            else {
                continue;
            };
            if rank(keyspace.contents.item(place.chunk), &self.common)
                .is_some_and(|now| now <= candidate.rank)
            {
                self.pool.evictions_left -= 1;
                self.within(candidate.db as usize, |store| {
                    let (keyspace, common) = store.parts();
                    if keyspace.contents.item(place.chunk).has_expired(common.expiry_ms) {
                        return keyspace.expire(place, common);
                    }
                    common.stats.evicted_keys += 1;
                    keyspace.remove(place, Event::Evicted, common);
                });
                return Ok(true);
            }
        }
    }

    fn refill_pool(&mut self) -> Result<(), OutOfMemory> {
        let policy = self.common.settings.policy;
        let evictable: usize = self.keyspaces.iter().map(|keyspace| keyspace.evictable(policy)).sum();
        if evictable == 0 || self.has_only_spared_keys() {
            return Err(OutOfMemory);
        }
        let batch_len = EVICTIONS_PER_BATCH * self.common.settings.eviction_samples;
        let mut pool = std::mem::take(&mut self.pool);
        let (known, may_spare) = (pool.candidates.len(), self.common.settings.rules.spares_any());
        for db in 0..self.databases() {
            let share = (batch_len * self.keyspaces[db].evictable(policy)).div_ceil(evictable);
            if share > 0 {
                // Sampling tidies the wheel, and only the selected database may change.
                self.within(db, |store| {
                    let (keyspace, common) = store.parts();
                    keyspace.sample(share, &mut pool.sampled, common);
                });
                pool.consider_sampled(db, &self.keyspaces[db], &mut self.common);
            }
        }
        if may_spare {
            // Spared keys were no part of the sample.
            self.find_unspared(&mut pool, known + batch_len / 2);
            if pool.candidates.is_empty() && self.has_only_spared_keys() {
                return Err(OutOfMemory);
            }
        }
        if pool.candidates.len() > POOL_LEN {
            pool.candidates.select_nth_unstable_by_key(POOL_LEN, |candidate| candidate.rank);
            pool.candidates.truncate(POOL_LEN);
        }
        pool.candidates.sort_unstable_by_key(|candidate| std::cmp::Reverse(candidate.rank));
        for candidate in pool.candidates.iter_mut().filter(|candidate| candidate.hash.is_none()) {
            candidate.hash = Some(self.keyspaces[candidate.db as usize].contents.hash(candidate.handle));
        }
        pool.evictions_left = EVICTIONS_PER_BATCH;
        self.pool = pool;
        Ok(())
    }
}
