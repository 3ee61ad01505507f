//! Point-in-time snapshots, without fork.
//!
//! Each item has a snapshot bit, and each keyspace says which value of it means "saved". Starting a
//! snapshot flips that meaning, so every item is unsaved at once. Items are then saved, exactly once,
//! by whichever comes first: the walk over the slab's pages, or a change to the item. New items are
//! born saved. Saving copies a chunk, and freezes a large value without copying it.

use crate::heap::{Heap, Object};
use crate::item::Item;
use crate::key::KeyHash;
use crate::keyspace::Keyspace;
use crate::layout;
use crate::memory::Chunk;
use crate::store::{Common, Store};

/// A step of the walk ends once it has saved this much.
const STEP_BYTES: usize = 128 * 1024;

/// Or once it has been through this much of the slab. A page counts for a little even if it is not in use.
const WALKED_BYTES: usize = 48 * 1024;

/// The most that a large collection or a huge string counts for.
const SHARED_BYTES: usize = 1 << 16;

const MIN_HUGE_COLLECTION_BYTES: usize = 1 << 20;

/// A keyspace's part in the running snapshot.
pub struct Walk {
    /// The database's number when the snapshot began; it may have been swapped or flushed since.
    db: usize,
    next_page: usize,
}

#[derive(Default)]
pub struct Snapshot {
    saved: SavedItems,
    abandoned: bool,
}

/// Items as they were when the snapshot began, in no order. They can be read on any thread.
#[derive(Default)]
pub struct SavedItems {
    chunks: Vec<u8>,
    /// The database and the length of each chunk.
    heads: Vec<(u32, u32)>,
    heap: Heap,
    pinned_bytes: usize,
    min_huge_string_bytes: usize,
}

impl SavedItems {
    /// The memory that these items keep from being freed. A large collection counts for little, since a
    /// writer leaves most of its pages shared. So does a huge string, which no bound could hold.
    #[inline]
    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    /// Whether writing one of these items takes so long that no others should wait behind it.
    #[inline]
    pub fn is_huge(&self, item: Item<'_>) -> bool {
        item.object().is_some_and(|object| self.is_huge_object(object))
    }

    #[inline]
    fn is_huge_object(&self, object: &Object) -> bool {
        let is_string = matches!(object, Object::Bytes(..));
        object.memory_bytes()
            >= if is_string { self.min_huge_string_bytes } else { MIN_HUGE_COLLECTION_BYTES }
    }

    /// Takes the items, and leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let (chunks, heads) = (
            Vec::with_capacity(self.chunks.len().min(1 << 18)),
            Vec::with_capacity(self.heads.len().min(1 << 14)),
        );
        std::mem::replace(
            self,
            Self { chunks, heads, min_huge_string_bytes: self.min_huge_string_bytes, ..Self::default() },
        )
    }

    /// Each item with the number of its database.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Item<'_>)> {
        let mut rest = self.chunks.as_slice();
        self.heads.iter().filter_map(move |&(db, len)| {
            Some((db as usize, Item { chunk: rest.split_off(..len as usize)?, heap: &self.heap }))
        })
    }

    #[inline]
    pub fn push(&mut self, db: usize, item: Item<'_>) {
        self.pinned_bytes += item.chunk.len() + size_of::<(u32, u32)>();
        let start = self.chunks.len();
        // The padding is copied too, since its end says where the payload does.
        crate::memory::unpoison(item.chunk);
        self.chunks.extend_from_slice(item.chunk);
        self.heads.push((db as u32, item.chunk.len() as u32));
        for id in layout::object_id_ranges(item.chunk) {
            let object = item.heap.get(&item.chunk[id.clone()]);
            let counts_whole = matches!(object, Object::Bytes(..)) && !self.is_huge_object(object);
            self.pinned_bytes +=
                object.memory_bytes().min(if counts_whole { usize::MAX } else { SHARED_BYTES });
            let frozen = self.heap.insert(object.clone(), KeyHash::default());
            self.chunks[start..][id].copy_from_slice(&frozen);
        }
    }
}

impl Keyspace {
    /// Saves an item that the running snapshot still needs. With no snapshot, every item counts as saved.
    #[inline(always)]
    pub(crate) fn preserve(&mut self, chunk: Chunk, common: &mut Common) {
        if layout::snapshot_bit(self.contents.slab.bytes(chunk)) != self.saved_bit {
            self.save(chunk, common);
        }
    }

    fn save(&mut self, chunk: Chunk, common: &mut Common) {
        layout::set_snapshot_bit(self.contents.slab.bytes_mut(chunk), self.saved_bit);
        if let Some(walk) = self.walk.as_ref().filter(|_| !common.snapshot.abandoned) {
            common.snapshot.saved.push(walk.db, self.contents.item(chunk));
        }
    }

    /// Saves a full page's worth of items, or fewer if they stand for large values.
    fn walk_step(&mut self, common: &mut Common) {
        let (end_bytes, mut walked_bytes) = (common.snapshot.saved.pinned_bytes + STEP_BYTES, 0);
        while walked_bytes < WALKED_BYTES {
            let page_count = self.contents.slab.page_count();
            self.walk.take_if(|walk| walk.next_page >= page_count);
            let Some(Walk { next_page: page, db }) = self.walk else { return };
            walked_bytes += 64;
            for chunk in self.contents.slab.chunks_of(page) {
                if common.snapshot.saved.pinned_bytes >= end_bytes {
                    return;
                }
                if self.contents.slab.is_live(chunk) {
                    self.preserve(chunk, common);
                }
                walked_bytes += chunk.len();
            }
            self.walk = Some(Walk { db, next_page: page + 1 });
        }
    }
}

impl Store {
    /// Whether a walk is unfinished. One bit serves one walk, so no other can start until it is.
    pub fn is_snapshotting(&self) -> bool {
        self.keyspaces.iter().chain(&self.flushed).any(|keyspace| keyspace.walk.is_some())
    }

    /// Fixes the instant that the snapshot shows. See [`SavedItems::is_huge`] for the size.
    pub fn begin_snapshot(&mut self, min_huge_string_bytes: usize) {
        assert!(!self.is_snapshotting(), "one snapshot runs at a time");
        self.common.snapshot = Snapshot {
            saved: SavedItems { min_huge_string_bytes, ..SavedItems::default() },
            abandoned: false,
        };
        for (db, keyspace) in
            self.keyspaces.iter_mut().enumerate().filter(|(_, keyspace)| keyspace.index.len() > 0)
        {
            keyspace.saved_bit = !keyspace.saved_bit;
            keyspace.walk = Some(Walk { db, next_page: 0 });
        }
    }

    /// Saves up to a page of items. False once every item has been saved.
    pub fn snapshot_step(&mut self) -> bool {
        let walking =
            self.flushed.iter_mut().chain(&mut self.keyspaces).find(|keyspace| keyspace.walk.is_some());
        let has_stepped = walking.map(|keyspace| keyspace.walk_step(&mut self.common)).is_some();
        self.free_flushed();
        has_stepped
    }

    /// What has been saved and not yet taken.
    #[inline]
    pub fn saved_items(&mut self) -> &mut SavedItems {
        &mut self.common.snapshot.saved
    }

    /// Saves nothing more. The walk must still be stepped to its end, to leave every bit the same.
    pub fn abandon_snapshot(&mut self) {
        if std::mem::replace(&mut self.common.snapshot.abandoned, true) {
            return;
        }
        self.common.reclaimer.discard(std::mem::take(&mut self.common.snapshot.saved));
    }
}
