//! Looking up many keys at once, in steps whose cache misses overlap.

use crate::collections::{ScoreIndex, is_long};
use crate::element::Element;
use crate::heap::Object;
use crate::key::{Key, KeyHash};
use crate::store::Store;

/// A tree with fewer entries stays in cache.
const MIN_COLD_TREE_LEN: usize = 20_000;

/// A field or member that a command is about to use.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub key: Key<'a>,
    pub name: &'a [u8],
    pub is_written: bool,
}

impl Member<'_> {
    /// The large sorted set whose tree the command may have to visit.
    #[inline(always)]
    fn order_to_visit(self, object: &Object) -> Option<&ScoreIndex> {
        let Object::SortedSet(index) = object else { return None };
        (index.len() >= MIN_COLD_TREE_LEN && (self.is_written || is_long(Element::Bytes(self.name))))
            .then_some(index)
    }
}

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
    pub fn prefetch_members<'k>(&self, members: impl Iterator<Item = Member<'k>> + Clone) {
        if self.keyspace().contents.heap.is_empty() {
            return;
        }
        let (mut any_is_large, mut any_is_reordered) = (false, false);
        for second_step in [false, true] {
            for (object, member) in self.with_objects(members.clone()) {
                let hash = || Element::from(member.name).hash();
                match object {
                    Object::Hash(large) => large.fields.prefetch(hash(), second_step),
                    Object::Set(table) => table.prefetch(hash(), second_step),
                    Object::SortedSet(index) => index.prefetch(member.name.into(), second_step),
                    Object::Filter(filter) => filter.prefetch(member.name, second_step),
                    _ => continue,
                }
                any_is_large = true;
                any_is_reordered |= member.order_to_visit(object).is_some();
            }
            if !any_is_large {
                return;
            }
        }
        if any_is_reordered {
            let members = self.with_objects(members);
            ScoreIndex::prefetch_pages(
                members.filter_map(|(object, member)| {
                    Some((member.order_to_visit(object)?, member.name.into()))
                }),
            );
        }
    }

    /// Those members whose keys hold an object. Neighbours with one key share a lookup.
    #[inline(always)]
    fn with_objects<'k>(
        &self,
        members: impl Iterator<Item = Member<'k>>,
    ) -> impl Iterator<Item = (&Object, Member<'k>)> {
        let (keyspace, mut last) = (self.keyspace(), None);
        members.filter_map(
            #[inline(always)]
            move |member @ Member { key, .. }| {
                let object = match last {
                    Some((hash, object)) if hash == key.hash => object,
                    _ => keyspace.find(key).and_then(|place| keyspace.contents.item(place.chunk).object()),
                };
                last = Some((key.hash, object));
                Some((object?, member))
            },
        )
    }
}
