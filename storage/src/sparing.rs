//! Eviction among keys that rules spare.
//!
//! Nothing counts those keys, so where a sample has too few others, a search goes on through the indexes.
//! If that too finds few, it makes one whole pass, in steps, to put every evictable key on a roll, and writes
//! add the keys that they make evictable. From then on a victim costs a lookup, however many keys are spared,
//! and an empty roll proves that there is none. The roll is dropped when its keys are no longer rare.

use std::collections::BTreeSet;

use crate::eviction::Pool;
use crate::index::Items;
use crate::key::{Key, KeyHash};
use crate::store::{Common, Store};

/// About the most keys that are searched for one batch of victims.
pub(crate) const SEARCHED_PER_BATCH: usize = 2048;
const FETCHED_AT_ONCE: usize = 256;

/// A roll may name one key in this many. A search finds a batch among a third as many.
const RARITY: usize = 16;

/// A database, and the hash of a key in it.
type Name = (u32, KeyHash);

#[derive(Default)]
pub struct Search {
    db: usize,
    cursor: u32,
    roll: Option<Roll>,
}

#[derive(Default)]
struct Roll {
    /// A key that has gone, or is evictable no more, stays until the hand comes to it.
    names: BTreeSet<Name>,
    hand: Name,
    max_len: usize,
    is_complete: bool,
}

impl Search {
    #[inline(always)]
    pub fn has_roll(&self) -> bool {
        self.roll.is_some()
    }

    fn is_complete(&self) -> bool {
        self.roll.as_ref().is_some_and(|roll| roll.is_complete)
    }
}

impl Common {
    /// For a key that has just been created, or given a deadline.
    #[cold]
    pub(crate) fn note_possible_victim(&mut self, key: Key<'_>, has_deadline: bool) {
        if (has_deadline || !self.settings.policy.needs_deadline()) && !self.settings.rules.spares(key.bytes)
        {
            self.enrol(self.selected, key.hash);
        }
    }

    fn enrol(&mut self, db: usize, hash: KeyHash) {
        let Some(roll) = &mut self.search.roll else { return };
        roll.names.insert((db as u32, hash));
        if roll.names.len() > roll.max_len {
            self.drop_roll();
        }
    }

    /// Must follow whatever makes keys evictable without writing them.
    pub(crate) fn drop_roll(&mut self) {
        if let Some(Roll { names, .. }) = self.search.roll.take() {
            let bytes = names.len() * size_of::<Name>();
            self.reclaimer.discard_pages(names, bytes);
        }
    }
}

impl Store {
    pub(crate) fn has_only_spared_keys(&self) -> bool {
        self.common.search.roll.as_ref().is_some_and(|roll| roll.is_complete && roll.names.is_empty())
    }

    /// Tries to bring the pool up to `wanted` candidates.
    pub(crate) fn find_unspared(&mut self, pool: &mut Pool, wanted: usize) {
        let budget_end = pool.searched + SEARCHED_PER_BATCH;
        while pool.len() < wanted && pool.searched < budget_end && !self.common.search.is_complete() {
            self.search_step(pool);
        }
        if pool.len() >= wanted {
            return;
        }
        if self.common.search.has_roll() {
            return self.sample_roll(pool, 2 * (wanted - pool.len()));
        }
        let keys: usize = self.keyspaces.iter().map(|keyspace| keyspace.index.len()).sum();
        let roll = Roll { max_len: keys / RARITY + SEARCHED_PER_BATCH, ..Roll::default() };
        self.common.search = Search { roll: Some(roll), ..Search::default() };
    }

    fn search_step(&mut self, pool: &mut Pool) {
        let (db, known) = (self.common.search.db, pool.len());
        let (keyspace, Search { db: next_db, cursor, roll }) = (&self.keyspaces[db], &mut self.common.search);
        while pool.sampled.len() < FETCHED_AT_ONCE {
            *cursor = keyspace.index.scan(*cursor, |handle| {
                keyspace.contents.prefetch(handle);
                pool.sampled.push(handle);
            });
            if *cursor == 0 {
                *next_db = (db + 1) % self.keyspaces.len();
                roll.iter_mut().for_each(|roll| roll.is_complete = *next_db == 0);
                break;
            }
        }
        pool.searched += pool.sampled.len() + 1;
        pool.consider_sampled(db, keyspace, &mut self.common);
        if self.common.search.has_roll() {
            pool.handles()
                .skip(known)
                .for_each(|handle| self.common.enrol(db, keyspace.contents.hash(handle)));
        }
    }

    fn sample_roll(&mut self, pool: &mut Pool, count: usize) {
        let Some(mut roll) = self.common.search.roll.take() else { return };
        let from_hand = roll.names.range(roll.hand..).chain(roll.names.range(..roll.hand));
        let names = Vec::from_iter(from_hand.copied().take(count));
        names.iter().for_each(|&(db, hash)| self.keyspaces[db as usize].index.prefetch_bucket(hash));
        for name @ (db, hash) in names {
            let (keyspace, known) = (&self.keyspaces[db as usize], pool.len());
            keyspace.index.find(hash, |_, handle| {
                pool.sampled.push(handle);
                None::<()>
            });
            pool.consider_sampled(db as usize, keyspace, &mut self.common);
            if pool.len() == known {
                roll.names.remove(&name);
            }
            roll.hand = name;
        }
        self.common.search.roll = Some(roll);
    }
}

#[cfg(test)]
mod tests;
