//! Looking up many keys at once, in steps whose cache misses overlap.

use crate::element::Element;
use crate::heap::Object;
use crate::key::{Key, KeyHash};
use crate::store::Store;

impl Store {
    /// The first step: call it for each, then [`Self::prefetch_items`].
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
}
