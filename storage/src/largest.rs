//! The largest keys, found without a scan: the heap keeps its objects in order of size, and the slab's
//! pages say how large their items are.

use crate::item::Item;
use crate::layout::{self, Kind};
use crate::store::Store;

/// Objects are ordered only to within an eighth of their size, so some more are looked at than are wanted.
const EXTRA_CANDIDATES: usize = 1024;

impl Store {
    /// Up to `count` keys of the selected database, largest first.
    pub fn largest(&self, count: usize) -> Vec<Item<'_>> {
        let (keyspace, slab) = (self.keyspace(), &self.keyspace().contents.slab);
        let is_live = |item: &Item<'_>| !item.has_expired(self.common.expiry_ms);
        let holds = |item: &Item<'_>, id: &[u8]| {
            layout::object_id_ranges(item.chunk).last().is_some_and(|own| item.chunk[own] == *id)
        };
        let on_heap =
            keyspace.contents.heap.largest_first().take(count.saturating_add(EXTRA_CANDIDATES)).filter_map(
                |(hash, id)| {
                    keyspace.index.find(hash, |_, handle| {
                        Some(keyspace.contents.item_at(handle)).filter(|item| holds(item, &id))
                    })
                },
            );
        let chunks = slab
            .pages_by_chunk_size()
            .flat_map(|page| slab.chunks_of(page))
            .filter(|&chunk| slab.is_live(chunk));
        let in_slab =
            chunks.map(|chunk| keyspace.contents.item(chunk)).take(count.saturating_add(EXTRA_CANDIDATES));
        let in_slab = in_slab
            .filter(|item| layout::kind(item.chunk) != Kind::Object && !layout::has_long_key(item.chunk));
        let mut items: Vec<_> = on_heap.chain(in_slab).filter(is_live).collect();
        items.sort_by_cached_key(|item| {
            std::cmp::Reverse((item.memory_bytes(), layout::used_len(item.chunk)))
        });
        items.truncate(count);
        items
    }
}
