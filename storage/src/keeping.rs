//! A store that removes nothing of its own accord, as during a pause. What has expired is only hidden.

use crate::heap::Object;
use crate::item::Item;
use crate::key::Key;
use crate::keyspace::Keyspace;
use crate::memory::Chunk;
use crate::store::Store;

impl Store {
    /// Stops or resumes expiry and eviction. Reads do not see what has expired meanwhile, and a write
    /// still removes it from the key that it changes.
    pub fn keep_all_keys(&mut self, keeps: bool) {
        self.common.keeps_all_keys = keeps;
        self.stand_in = None;
    }

    /// For a key that is missing, has expired, or has expired fields. The chunk is the key's own.
    #[cold]
    pub(crate) fn look_up_kept(&mut self, key: Key<'_>) -> Option<(Chunk, Item<'_>)> {
        let exists = self.has_kept(key);
        self.common.count_lookup(key, exists);
        let place = self.keyspace().find(key).filter(|_| exists)?;
        Some((place.chunk, self.stand_in.as_ref()?.inspect(key)?))
    }

    /// Whether a hash has fields left besides those that are due. Nothing that reads a hash knows of
    /// expiry, so they are removed from a copy, or in a large hash hidden.
    #[cold]
    pub(crate) fn has_kept(&mut self, key: Key<'_>) -> bool {
        let Some(mut copy) = self.inspect(key).map(|item| item.to_owned()) else { return false };
        if let Object::Hash(hash) = &mut copy.contents {
            hash.hide_expired(self.common.expiry_ms);
            if hash.len() == 0 {
                return false;
            }
        }
        let stand_in = self.stand_in.get_or_insert_with(|| Box::new(Self::new(1)));
        *stand_in.parts().0 = Keyspace::default();
        stand_in.configure(self.common.settings.clone());
        stand_in.set_time(self.common.now_ms);
        stand_in.entry(key).put(copy);
        stand_in.contains(key)
    }
}
