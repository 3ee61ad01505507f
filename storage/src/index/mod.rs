//! The key index: a hash table from keys to slab handles.
//!
//! - **[Linear hashing](crate::linear),** so it grows and shrinks a bucket at a time.
//! - **About 8 bytes a key.** A 64-byte bucket has 12 slots and holds 10 keys on average: 6.4 bytes,
//!   plus 1.3 to 1.8 for the overflow buckets of those that have not been split yet.
//! - **No keys.** A lookup compares one-byte tags, and lets the caller check the rare second match.
//!
//! The low bits of the 32-bit hash pick the bucket and the top eight are the tag. Past 160 million
//! keys the two overlap, and each doubling makes a false tag match twice as likely.

mod bucket;

use bucket::{Bucket, Entry, SLOTS};

use crate::key::KeyHash;
use crate::linear::Homes;
use crate::memory::{Handle, RegionVec, prefetch};

const GROW_ABOVE_LOAD: usize = 10;
const SHRINK_BELOW_LOAD: usize = 7;

/// Set in the id of an overflow bucket.
const OVERFLOW: u32 = 1 << 31;

/// What the index needs of the items when it splits a bucket.
pub trait Items {
    fn hash(&self, handle: Handle) -> KeyHash;
    fn prefetch(&self, handle: Handle);
}

/// Where an entry stands, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    bucket: u32,
    position: u32,
}

#[derive(Default)]
pub struct Index {
    /// The buckets that hashes point at, and the overflow buckets, which are kept without gaps.
    buckets: [RegionVec<Bucket>; 2],
    /// The bucket that links to each overflow bucket.
    parents: RegionVec<u32>,
    homes: Homes,
    len: usize,
    /// Entries between buckets, and the overflow buckets that a prefetch has still to look into.
    moving: Vec<Entry>,
    unvisited: Vec<(u32, usize)>,
}

fn tag(hash: KeyHash) -> u8 {
    (hash.0 >> 24) as u8
}

/// Reports a bucket's entries with this tag, or else returns its link.
#[inline(always)]
fn visit(bucket: &Bucket, id: u32, tag: u8, mut on_item: impl FnMut(Slot, Handle)) -> Option<u32> {
    let mut matching = bucket.matching(tag);
    if matching == 0 {
        return bucket.link();
    }
    while matching != 0 {
        let position = matching.trailing_zeros();
        on_item(Slot { bucket: id, position }, bucket.handle(position as usize));
        matching &= matching - 1;
    }
    None
}

impl Index {
    /// Room for `keys` keys without splitting.
    pub fn with_capacity(keys: usize) -> Self {
        let mut index = Self::default();
        index.buckets[0] = RegionVec::zeroed(keys / GROW_ABOVE_LOAD);
        index.homes = Homes::new(index.buckets[0].len());
        index
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bucket_count() * size_of::<Bucket>() + self.parents.len() * size_of::<u32>()
    }

    #[inline(always)]
    fn bucket(&self, id: u32) -> &Bucket {
        &self.buckets[(id >> 31) as usize][(id & !OVERFLOW) as usize]
    }

    #[inline(always)]
    fn bucket_mut(&mut self, id: u32) -> &mut Bucket {
        &mut self.buckets[(id >> 31) as usize][(id & !OVERFLOW) as usize]
    }

    fn chain(&self, home: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(home), |&id| self.bucket(id).link())
    }

    fn chain_end(&self, home: u32) -> u32 {
        self.chain(home).last().unwrap_or(home)
    }

    fn chain_handles(&self, home: u32) -> impl Iterator<Item = Handle> {
        self.chain(home).flat_map(|id| self.bucket(id).handles())
    }

    /// Offers each entry that may have this hash to `accept`, until it takes one.
    #[inline(always)]
    pub fn find<T>(&self, hash: KeyHash, mut accept: impl FnMut(Slot, Handle) -> Option<T>) -> Option<T> {
        let mut id = self.homes.of(hash);
        let mut bucket = self.buckets[0].get(id as usize)?;
        loop {
            let mut matching = bucket.matching(tag(hash));
            while matching != 0 {
                let position = matching.trailing_zeros();
                if let Some(found) = accept(Slot { bucket: id, position }, bucket.handle(position as usize)) {
                    return Some(found);
                }
                matching &= matching - 1;
            }
            id = bucket.link()?;
            bucket = self.bucket(id);
        }
    }

    pub fn slot_of(&self, hash: KeyHash, wanted: Handle) -> Option<Slot> {
        self.find(hash, |slot, handle| (handle == wanted).then_some(slot))
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, hash: KeyHash) {
        if let Some(bucket) = self.buckets[0].get(self.homes.of(hash) as usize) {
            prefetch(bucket);
        }
    }

    /// Reports the likely item of each hash by its number, whose bucket should have been prefetched. Overflow buckets
    /// are left for later passes, so that waiting for one overlaps with the rest.
    #[inline]
    pub fn prefetch_items(&mut self, hashes: &[KeyHash], mut on_item: impl FnMut(usize, Slot, Handle)) {
        if self.len == 0 {
            return;
        }
        let mut unvisited = std::mem::take(&mut self.unvisited);
        for (number, &hash) in hashes.iter().enumerate() {
            let home = self.homes.of(hash);
            if let Some(link) = visit(
                &self.buckets[0][home as usize],
                home,
                tag(hash),
                #[inline(always)]
                |slot, handle| on_item(number, slot, handle),
            ) {
                prefetch(self.bucket(link));
                unvisited.push((link, number));
            }
        }
        while !unvisited.is_empty() {
            unvisited.retain_mut(|(link, number)| {
                let next = visit(
                    self.bucket(*link),
                    *link,
                    tag(hashes[*number]),
                    #[inline(always)]
                    |slot, handle| on_item(*number, slot, handle),
                );
                next.inspect(|&next| prefetch(self.bucket(next))).map(|next| *link = next).is_some()
            });
        }
        self.unvisited = unvisited;
    }

    /// Adds an entry for a key that has none.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, handle: Handle, items: &impl Items) -> Slot {
        if self.len >= self.homes.count() * GROW_ABOVE_LOAD {
            self.split(items);
        }
        self.len += 1;
        self.push(self.homes.of(hash), Entry { tag: tag(hash), handle })
    }

    #[inline]
    pub fn set_handle(&mut self, slot: Slot, handle: Handle) {
        self.bucket_mut(slot.bucket).set_handle(slot.position as usize, handle);
    }

    pub fn remove(&mut self, slot: Slot) {
        let end = self.chain_end(slot.bucket);
        let last = self.bucket(end).last();
        self.bucket_mut(slot.bucket).set(slot.position as usize, last);
        self.pop(end);
        self.len -= 1;
        self.shrink();
    }

    #[inline]
    fn push(&mut self, home: u32, entry: Entry) -> Slot {
        let mut end = self.chain_end(home);
        if self.bucket(end).len() == SLOTS {
            let mut overflow = Bucket::default();
            overflow.push(self.bucket_mut(end).pop());
            self.parents.push(end);
            let link = self.buckets[1].push(overflow) as u32 | OVERFLOW;
            self.bucket_mut(end).set_link(link);
            end = link;
        }
        Slot { bucket: end, position: self.bucket_mut(end).push(entry) as u32 }
    }

    /// Takes the last entry of a chain's last bucket. An overflow bucket that is down to one entry
    /// gives it to its parent, in place of the link.
    fn pop(&mut self, end: u32) -> Entry {
        let entry = self.bucket_mut(end).pop();
        if end & OVERFLOW != 0 && self.bucket(end).len() == 1 {
            let survivor = self.bucket(end).last();
            let parent = self.bucket_mut(self.parents[(end & !OVERFLOW) as usize]);
            parent.unlink();
            parent.push(survivor);
            self.free_overflow(end);
        }
        entry
    }

    fn free_overflow(&mut self, id: u32) {
        let (gap, last) = ((id & !OVERFLOW) as usize, self.parents.len() - 1);
        if gap != last {
            let (moved, parent) = (self.buckets[1][last], self.parents[last]);
            (self.buckets[1][gap], self.parents[gap]) = (moved, parent);
            self.bucket_mut(parent).set_link(id);
            if let Some(child) = moved.link() {
                self.parents[(child & !OVERFLOW) as usize] = id;
            }
        }
        self.buckets[1].shrink();
        self.parents.shrink();
    }

    /// Empties a chain into `moving`.
    fn drain(&mut self, home: u32) {
        while self.bucket(home).len() > 0 {
            let entry = self.pop(self.chain_end(home));
            self.moving.push(entry);
        }
    }

    fn split(&mut self, items: &impl Items) {
        let added = self.buckets[0].push(Bucket::default()) as u32;
        self.homes = Homes::new(self.buckets[0].len());
        if added > 0 {
            self.drain(Homes::sibling(added));
        }
        while let Some(entry) = self.moving.pop() {
            self.push(self.homes.of(items.hash(entry.handle)), entry);
        }
        // The next split hashes these keys; they will have arrived by then.
        self.chain_handles(Homes::sibling(added + 1)).for_each(|handle| items.prefetch(handle));
        if let Some(link) = self.bucket(Homes::sibling(added + 2)).link() {
            prefetch(self.bucket(link));
        }
    }

    pub fn promote(&mut self, can_wait: bool) -> bool {
        self.buckets[0].promote(can_wait)
            || self.buckets[1].promote(can_wait)
            || self.parents.promote(can_wait)
    }

    /// Merges one bucket, if there are too many.
    pub fn shrink(&mut self) -> bool {
        if self.homes.count() <= 1 || self.len >= (self.homes.count() - 1) * SHRINK_BELOW_LOAD {
            return false;
        }
        let last = self.homes.count() as u32 - 1;
        self.drain(last);
        self.buckets[0].shrink();
        self.homes = Homes::new(self.buckets[0].len());
        while let Some(entry) = self.moving.pop() {
            self.push(Homes::sibling(last), entry);
        }
        true
    }

    /// Visits the bucket at `cursor` and returns the next cursor, with the promise of [`Homes::scan`].
    pub fn scan(&self, cursor: u32, visit: impl FnMut(Handle)) -> u32 {
        if self.len == 0 {
            return 0;
        }
        let (home, next) = self.homes.scan(cursor);
        self.chain_handles(home).for_each(visit);
        next
    }

    /// Starts fetching the buckets that so many calls of [`Self::scan`] will visit.
    pub fn prefetch_scan(&self, mut cursor: u32, count: usize) {
        for _ in (0..count).take_while(|_| self.len > 0) {
            let (home, next) = self.homes.scan(cursor);
            prefetch(self.bucket(home));
            cursor = next;
        }
    }

    /// Home and overflow buckets together.
    #[inline]
    pub fn bucket_count(&self) -> usize {
        self.buckets[0].len() + self.buckets[1].len()
    }

    /// The entries of one bucket, numbered up to [`Self::bucket_count`].
    pub fn handles_in(&self, number: usize) -> impl Iterator<Item = Handle> {
        let overflow = number.checked_sub(self.buckets[0].len());
        self.bucket(overflow.map_or(number as u32, |overflow| overflow as u32 | OVERFLOW)).handles()
    }

    /// Each entry is equally likely.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Handle> {
        if self.len == 0 {
            return None;
        }
        let try_a_slot = || self.handles_in(rng.usize(..self.bucket_count())).nth(rng.usize(..SLOTS));
        std::iter::repeat_with(try_a_slot).flatten().next()
    }
}

#[cfg(test)]
mod tests;
