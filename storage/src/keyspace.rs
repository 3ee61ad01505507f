//! One database: its slab, heap, index and wheel, and the steps that keep them in agreement.
//!
//! A keyspace owns all its memory, so flushing it is one hand-off to the reclaimer.

use std::ops::Range;

use crate::heap::{Heap, Object};
use crate::index::{Index, Items, Slot};
use crate::item::Item;
use crate::journal::{Details, Event};
use crate::key::{Key, KeyHash};
use crate::layout::{self, HEADER_BYTES, Kind, LONG_KEY};
use crate::listing::{self, Listing};
use crate::memory::{Chunk, Handle, Slab, prefetch, prefetch_bytes};
use crate::snapshot::Walk;
use crate::store::Common;
use crate::wheel::Wheel;

/// Where an item is, in the index and in the slab.
#[derive(Clone, Copy)]
pub struct Place {
    pub slot: Slot,
    pub chunk: Chunk,
}

/// The items themselves, apart from the ways to find them.
#[derive(Default)]
pub struct Contents {
    pub slab: Slab,
    pub heap: Heap,
}

impl Contents {
    #[inline(always)]
    pub fn item(&self, chunk: Chunk) -> Item<'_> {
        Item { chunk: self.slab.bytes(chunk), heap: &self.heap }
    }

    #[inline(always)]
    pub fn item_at(&self, handle: Handle) -> Item<'_> {
        self.item(self.slab.locate(handle))
    }
}

impl Items for Contents {
    #[inline]
    fn hash(&self, handle: Handle) -> KeyHash {
        KeyHash::of(self.item_at(handle).key())
    }

    /// Fetches the header and a key of ordinary length.
    #[inline]
    fn prefetch(&self, handle: Handle) {
        let start = self.item_at(handle).chunk.as_ptr();
        prefetch(start);
        prefetch(start.wrapping_add(32));
    }
}

#[derive(Default)]
pub struct Keyspace {
    pub contents: Contents,
    pub index: Index,
    pub wheel: Wheel,
    /// Where the last prefetch found its keys, the next to be looked up last. Whatever moves an item or an
    /// entry of the index clears them.
    pub hints: Vec<(KeyHash, Option<Place>)>,
    /// How many keys have a deadline, and the sum of those deadlines.
    pub expiring: usize,
    pub deadline_sum: u128,
    /// The snapshot bit of an item that the running snapshot, if any, no longer needs.
    pub saved_bit: bool,
    pub walk: Option<Walk>,
    pub listings: Vec<Listing>,
    pub unsharing: Vec<crate::unshare::Unsharing>,
    /// How far the wheel's rebuild has scanned.
    pub rebuild_cursor: Option<u32>,
    /// How many hashes have a field with a deadline.
    pub timed_hashes: usize,
    /// The bucket at which eviction samples next.
    pub eviction_hand: usize,
}

impl Keyspace {
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        let Contents { slab, heap } = &self.contents;
        slab.live_bytes()
            + slab.overhead_bytes()
            + heap.memory_bytes()
            + self.index.memory_bytes()
            + self.wheel.memory_bytes()
    }

    /// Finds a key, whether or not it has expired.
    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<Place> {
        self.find_item(key).map(|(place, _)| place)
    }

    #[inline(always)]
    fn find_item(&self, key: Key<'_>) -> Option<(Place, Item<'_>)> {
        self.index.find(
            key.hash,
            #[inline(always)]
            |slot, handle| {
                let chunk = self.contents.slab.locate(handle);
                let item = self.contents.item(chunk);
                let is_found = if key.bytes.len() < LONG_KEY {
                    layout::has_short_key(item.chunk, key.bytes)
                } else {
                    item.key() == key.bytes
                };
                is_found.then_some((Place { slot, chunk }, item))
            },
        )
    }

    /// Finds a key, first removing it, or its fields, if they have expired.
    #[inline(always)]
    pub fn find_live(&mut self, key: Key<'_>, common: &mut Common) -> Option<Place> {
        self.find_not_due::<false>(key, common)
    }

    /// As [`Self::find_live`], but while all keys are kept, one that has anything due is just not found.
    #[inline(always)]
    pub fn find_to_read(&mut self, key: Key<'_>, common: &mut Common) -> Option<Place> {
        self.find_not_due::<true>(key, common)
    }

    #[inline(always)]
    fn find_not_due<const READS: bool>(&mut self, key: Key<'_>, common: &mut Common) -> Option<Place> {
        if let Some((_, Some(place))) = self.hints.pop_if(|(hash, _)| *hash == key.hash) {
            let item = self.contents.item(place.chunk);
            if key.bytes.len() < LONG_KEY
                && layout::has_short_key(item.chunk, key.bytes)
                && !item.is_due(common.expiry_ms)
            {
                return Some(place);
            }
        }
        loop {
            let (place, item) = self.find_item(key)?;
            if !item.is_due(common.expiry_ms) {
                return Some(place);
            }
            if READS && common.keeps_all_keys {
                return None;
            }
            self.expire_due(key, usize::MAX, common);
        }
    }

    pub fn place_of(&self, hash: KeyHash, handle: Handle) -> Option<Place> {
        self.index.slot_of(hash, handle).map(|slot| Place { slot, chunk: self.contents.slab.locate(handle) })
    }

    #[inline]
    pub fn prefetch_items(&mut self, hashes: &[KeyHash]) {
        // So small a slab stays in cache.
        if self.contents.slab.live_bytes() > 256 * 1024 {
            self.hints.clear();
            self.hints.extend(hashes.iter().rev().map(|&hash| (hash, None)));
            self.index.prefetch_items(
                hashes,
                #[inline(always)]
                |number, slot, handle| {
                    let chunk = self.contents.slab.locate(handle);
                    prefetch_bytes(self.contents.slab.bytes(chunk));
                    self.hints[hashes.len() - 1 - number].1 = Some(Place { slot, chunk });
                },
            );
        }
        // Unless objects are many, the few that are in use stay in cache.
        if self.contents.heap.len() > (self.index.len() / 8).max(512) {
            self.prefetch_objects(hashes);
        }
    }

    /// For items that have been fetched: the further steps to the objects of those that have one, and to the ends
    /// of lists.
    #[inline(never)]
    fn prefetch_objects(&self, hashes: &[KeyHash]) {
        let ids = hashes.iter().filter_map(|&hash| {
            let item = self.index.find(hash, |_, handle| Some(self.contents.item_at(handle)))?;
            (layout::kind(item.chunk) == Kind::Object).then(|| item.inline_payload())
        });
        let ids: smallvec::SmallVec<[_; 64]> = ids.inspect(|id| self.contents.heap.prefetch(id)).collect();
        let objects =
            ids.into_iter().map(|id| self.contents.heap.get(id)).inspect(|object| object.prefetch());
        let lists =
            objects.filter_map(|object| if let Object::List(list) = object { Some(list) } else { None });
        let lists: smallvec::SmallVec<[_; 64]> = lists.collect();
        for second_step in [false, true] {
            lists.iter().for_each(|list| list.prefetch_ends(second_step));
        }
    }

    #[inline(always)]
    pub fn touch(&mut self, chunk: Chunk, common: &mut Common) {
        common.touch(self.contents.slab.bytes_mut(chunk));
    }

    /// Adds an item with `body_len` unwritten bytes after its key.
    #[inline]
    pub fn create(&mut self, key: Key<'_>, body_len: usize, common: &mut Common) -> Place {
        let id;
        let inline_key = if key.bytes.len() < LONG_KEY {
            key.bytes
        } else {
            id = self.contents.heap.insert(Object::Bytes(Kind::String, key.bytes.to_vec().into()), key.hash);
            &id
        };
        let used_len = HEADER_BYTES + inline_key.len() + body_len;
        let chunk = self.contents.slab.allocate(used_len);
        let bytes = self.contents.slab.bytes_mut(chunk);
        let stamp = common.clock.new_stamp(&common.settings);
        layout::write_head(bytes, key.bytes.len().min(LONG_KEY), inline_key, stamp, self.saved_bit);
        layout::set_used_len(bytes, used_len);
        self.hints.clear();
        common.created_since_tick += 1;
        common.journal.record_details(Details::CREATED, common.selected, key.bytes);
        if !self.listings.is_empty() {
            listing::note_created(&mut self.listings, key);
        }
        Place { slot: self.index.insert(key.hash, chunk.handle, &self.contents), chunk }
    }

    /// Replaces the bytes `removed` of a chunk with `len` unwritten ones, moving the item if another
    /// size of chunk suits it better.
    #[inline(always)]
    pub fn resize(&mut self, place: &mut Place, removed: Range<usize>, len: usize) {
        if removed.len() != len {
            self.reshape(place, removed, len);
        }
    }

    fn reshape(&mut self, place: &mut Place, removed: Range<usize>, len: usize) {
        let (slab, old) = (&mut self.contents.slab, place.chunk);
        let old_len = layout::used_len(slab.bytes(old));
        let new_len = old_len - removed.len() + len;
        slab.unpoison(old);
        let moves = !old.suits(new_len);
        if moves {
            place.chunk = slab.allocate(new_len);
            slab.copy(old, 0..removed.start, place.chunk, 0);
        }
        if removed.end < old_len {
            slab.copy(old, removed.end..old_len, place.chunk, removed.start + len);
        }
        layout::set_used_len(slab.bytes_mut(place.chunk), new_len);
        if moves {
            slab.free(old);
            self.hints.clear();
            self.index.set_handle(place.slot, place.chunk.handle);
        }
    }

    /// Keeps the count of deadlines, and the wheel, in step with a key whose deadline changes.
    #[inline(always)]
    pub fn note_deadline(&mut self, hash: KeyHash, old: Option<i64>, new: Option<i64>, now_ms: i64) {
        if let Some(old_ms) = old {
            self.expiring -= 1;
            self.deadline_sum -= old_ms as u128;
        }
        if let Some(new_ms) = new {
            self.expiring += 1;
            self.deadline_sum += new_ms as u128;
            if old.is_none_or(|old_ms| new_ms < old_ms) {
                self.wheel.file(hash, new_ms, now_ms);
            }
        }
    }

    #[cold]
    pub fn expire(&mut self, place: Place, common: &mut Common) {
        common.stats.expired_keys += 1;
        self.remove(place, Event::Expired, common);
    }

    /// Whether removing each key takes less than handing all of them to another thread would.
    pub fn is_tiny(&self) -> bool {
        self.index.len() <= 64 && self.index.bucket_count() <= 16 && self.contents.slab.page_count() <= 256
    }

    /// For a flush, which is one change in the journal.
    pub fn remove_all(&mut self, common: &mut Common) {
        let journal = std::mem::take(&mut common.journal);
        let buckets = 0..self.index.bucket_count();
        for handle in Vec::from_iter(buckets.flat_map(|bucket| self.index.handles_in(bucket))) {
            let place = self.place_of(self.contents.hash(handle), handle).expect("every item is indexed");
            self.remove(place, Event::Deleted, common);
        }
        common.journal = journal;
        (self.wheel, self.rebuild_cursor) = Default::default();
    }

    /// Every way for a key to go ends here.
    pub fn remove(&mut self, place: Place, event: Event, common: &mut Common) {
        self.preserve(place.chunk, common);
        let item = self.contents.item(place.chunk);
        common.journal.record(event, common.selected, item.key());
        if !self.listings.is_empty() {
            listing::note_removed(&mut self.listings, item);
        }
        self.timed_hashes -= usize::from(self.timed_hashes != 0 && item.field_deadline_ms().is_some());
        self.note_deadline(KeyHash::default(), item.deadline_ms(), None, 0);
        let Contents { slab, heap } = &mut self.contents;
        let bytes = slab.bytes(place.chunk);
        for id in layout::object_id_ranges(bytes) {
            heap.remove(&bytes[id]).discard(&mut common.reclaimer);
        }
        slab.free(place.chunk);
        self.index.remove(place.slot);
        self.hints.clear();
    }
}
