//! Finding keys in the selected database, to read or to change.

use crate::entry::Entry;
use crate::index::Items;
use crate::item::Item;
use crate::key::Key;
use crate::keyspace::Keyspace;
use crate::layout;
use crate::memory::Chunk;
use crate::store::{Common, Store};

impl Store {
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
}
