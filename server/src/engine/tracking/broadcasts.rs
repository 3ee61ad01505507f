//! The prefixes that clients follow, and the keys under each that have changed since they were last told.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;

#[derive(Default)]
pub struct Broadcasts {
    followers: AHashMap<Box<[u8]>, BTreeSet<u64>>,
    /// How many prefixes there are of each length. A key is looked up once for each.
    lengths: BTreeMap<usize, usize>,
    changed: BTreeMap<Box<[u8]>, ChangedKeys>,
}

/// With each key, its writer if one client made all the changes.
pub type ChangedKeys = BTreeMap<Box<[u8]>, Option<u64>>;

impl Broadcasts {
    pub fn prefix_count(&self) -> usize {
        self.followers.len()
    }

    pub fn follow(&mut self, prefix: &[u8], id: u64) {
        let followers = self.followers.entry(prefix.into()).or_default();
        *self.lengths.entry(prefix.len()).or_default() += usize::from(followers.is_empty());
        followers.insert(id);
    }

    pub fn leave(&mut self, prefix: &[u8], id: u64) {
        if self.followers.get_mut(prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.followers.remove(prefix);
            let count = self.lengths.entry(prefix.len()).or_default();
            *count -= 1;
            if *count == 0 {
                self.lengths.remove(&prefix.len());
            }
        }
    }

    pub fn followers_of(&self, prefix: &[u8]) -> impl Iterator<Item = u64> + use<'_> {
        self.followers.get(prefix).into_iter().flatten().copied()
    }

    #[inline]
    pub fn note(&mut self, key: &[u8], writer: Option<u64>) {
        let prefixes = self.lengths.keys().map_while(|&len| key.get(..len));
        for prefix in prefixes.filter(|&prefix| self.followers.contains_key(prefix)) {
            let keys = match self.changed.get_mut(prefix) {
                Some(keys) => keys,
                None => self.changed.entry(prefix.into()).or_default(),
            };
            keys.entry(key.into())
                .and_modify(|known| *known = known.filter(|_| *known == writer))
                .or_insert(writer);
        }
    }

    /// A prefix under which keys have changed, and those keys.
    #[inline]
    pub fn take_changed(&mut self) -> Option<(Box<[u8]>, ChangedKeys)> {
        self.changed.pop_first()
    }
}
