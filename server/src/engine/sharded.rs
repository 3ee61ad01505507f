//! A map by name that never moves many entries at once, however large clients make it.

use std::borrow::Borrow;
use std::hash::Hash;

use indexmap::IndexMap;
use slabline_storage::KeyHash;

/// A map grows by moving all its entries, so past this many they are spread over shards.
const MAX_UNSHARDED_LEN: usize = 2048;
const SHARD_COUNT: usize = 1024;

type Shard<K, V> = IndexMap<K, V, ahash::RandomState>;

pub struct Sharded<K, V> {
    /// None, one, or [`SHARD_COUNT`].
    shards: Vec<Shard<K, V>>,
    len: usize,
}

impl<K, V> Default for Sharded<K, V> {
    fn default() -> Self {
        Self { shards: Vec::new(), len: 0 }
    }
}

impl<K: Borrow<[u8]> + Hash + Eq, V> Sharded<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn shard_of(&self, name: &[u8]) -> usize {
        if self.shards.len() > 1 { KeyHash::of(name).below(SHARD_COUNT) } else { 0 }
    }

    #[inline]
    pub fn get_key_value(&self, name: &[u8]) -> Option<(&K, &V)> {
        self.shards.get(self.shard_of(name))?.get_key_value(name)
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&V> {
        self.get_key_value(name).map(|(_, value)| value)
    }

    #[inline]
    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut V> {
        let shard = self.shard_of(name);
        self.shards.get_mut(shard)?.get_mut(name)
    }

    pub fn get_or_insert_with(&mut self, name: K, make: impl FnOnce() -> V) -> &mut V {
        if self.shards.len() <= usize::from(self.len >= MAX_UNSHARDED_LEN) {
            self.spread();
        }
        let shard = self.shard_of(name.borrow());
        self.shards[shard].entry(name).or_insert_with(|| {
            self.len += 1;
            make()
        })
    }

    fn spread(&mut self) {
        let Some(all) = self.shards.pop() else { return self.shards.push(Shard::default()) };
        self.shards.resize_with(SHARD_COUNT, Shard::default);
        for (name, value) in all {
            let shard = self.shard_of(name.borrow());
            self.shards[shard].insert(name, value);
        }
    }

    #[inline]
    pub fn remove(&mut self, name: &[u8]) -> Option<V> {
        let shard = self.shard_of(name);
        Some(self.remove_at(shard, self.shards.get(shard)?.get_index_of(name)?)?.1)
    }

    pub fn remove_random(&mut self) -> Option<(K, V)> {
        let (first, count) = (fastrand::usize(..self.shards.len().max(1)), self.shards.len());
        let shard = (first..count).chain(0..first).find(|&shard| !self.shards[shard].is_empty())?;
        self.remove_at(shard, fastrand::usize(..self.shards[shard].len()))
    }

    fn remove_at(&mut self, shard: usize, index: usize) -> Option<(K, V)> {
        let entries = &mut self.shards[shard];
        let removed = entries.swap_remove_index(index)?;
        if entries.capacity() > 8 * entries.len().max(4) {
            entries.shrink_to_fit();
        }
        self.len -= 1;
        if self.len == 0 && self.shards.len() > 1 {
            self.shards = Vec::new();
        }
        Some(removed)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.shards.iter().flatten()
    }
}

#[cfg(test)]
#[test]
fn it_matches_a_plain_map_while_it_grows_and_empties() {
    let (mut map, mut model) = (Sharded::<Box<[u8]>, u32>::default(), std::collections::BTreeMap::new());
    let mut rng = fastrand::Rng::with_seed(1);
    for step in 0..20_000 {
        let name = Box::from(rng.u16(..6000).to_le_bytes());
        if rng.u8(..4) > 0 {
            assert_eq!(map.get_or_insert_with(Box::clone(&name), || step), model.entry(name).or_insert(step));
        } else {
            assert_eq!(map.remove(&name), model.remove(&name));
        }
    }
    assert_eq!((map.len(), map.iter().count(), map.shards.len()), (model.len(), model.len(), SHARD_COUNT));
    while let Some((name, value)) = map.remove_random() {
        assert_eq!(model.remove(&name), Some(value));
    }
    assert!(model.is_empty() && map.shards.is_empty());
}
