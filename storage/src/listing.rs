//! Listing the keys of one instant, in steps, while the keys change.
//!
//! A cursor moves through the index in the order of hashes. A key ahead of it that is removed is listed at
//! once, and one that is created or already listed is noted, to be passed over when the cursor gets there.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ahash::AHashSet;

use crate::index::Items;
use crate::item::Item;
use crate::key::{Key, KeyHash};
use crate::keyspace::Keyspace;
use crate::store::Store;

/// Names a listing. Dropping it ends the listing.
pub struct ListingToken(Arc<AtomicUsize>);

impl ListingToken {
    /// At most this much memory is kept for the listing alone.
    pub fn held_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

pub struct Listing {
    token: Weak<AtomicUsize>,
    instant_ms: i64,
    cursor: u32,
    passed_over: AHashSet<Box<[u8]>>,
    removed: Vec<Box<[u8]>>,
}

impl Listing {
    /// Notes a key that is ahead of the cursor. False if it is not, or had been noted.
    fn pass_over(&mut self, key: Key<'_>) -> bool {
        let is_new = key.hash.0.reverse_bits() >= self.cursor && self.passed_over.insert(key.bytes.into());
        if is_new {
            // It may be among the removed keys too.
            self.hold(2 * (key.bytes.len() + 2 * size_of::<Box<[u8]>>()));
        }
        is_new
    }

    pub(crate) fn hold(&self, bytes: usize) {
        self.token.upgrade().map(|held| held.fetch_add(bytes, Relaxed));
    }
}

/// Tells a keyspace's listings of a new key.
#[cold]
pub fn note_created(listings: &mut Vec<Listing>, key: Key<'_>) {
    listings.retain(|listing| listing.token.strong_count() > 0);
    listings.iter_mut().for_each(|listing| _ = listing.pass_over(key));
}

#[cold]
pub fn note_removed(listings: &mut Vec<Listing>, item: Item<'_>) {
    listings.retain(|listing| listing.token.strong_count() > 0);
    for listing in listings {
        if listing.pass_over(Key::new(item.key())) && !item.has_expired(listing.instant_ms) {
            listing.removed.push(item.key().into());
        }
    }
}

impl Keyspace {
    pub(crate) fn is_being_listed(&self) -> bool {
        self.listings.iter().any(|listing| listing.token.strong_count() > 0)
    }

    /// `None` if the listing is not of this keyspace.
    fn listing_step(&mut self, token: &ListingToken, visit: &mut impl FnMut(&[u8])) -> Option<bool> {
        const STEP_LEN: usize = 128;
        let position =
            self.listings.iter().position(|listing| listing.token.as_ptr() == Arc::as_ptr(&token.0))?;
        let listing = &mut self.listings[position];
        if !listing.removed.is_empty() {
            listing
                .removed
                .drain(listing.removed.len().saturating_sub(STEP_LEN)..)
                .for_each(|key| visit(&key));
            return Some(true);
        }
        let (start, mut handles, mut first_bucket_len) =
            (listing.cursor, Vec::with_capacity(2 * STEP_LEN), None);
        while first_bucket_len.is_none() || (listing.cursor != 0 && handles.len() < STEP_LEN) {
            listing.cursor = self.index.scan(listing.cursor, |handle| {
                self.contents.prefetch(handle);
                handles.push(handle);
            });
            first_bucket_len.get_or_insert(handles.len());
        }
        self.index.prefetch_scan(listing.cursor, STEP_LEN / 8);
        for (number, item) in handles.into_iter().map(|handle| self.contents.item_at(handle)).enumerate() {
            // After a merge, the first bucket may reach back before the cursor.
            let is_behind =
                Some(number) < first_bucket_len && KeyHash::of(item.key()).0.reverse_bits() < start;
            let is_passed_over = !listing.passed_over.is_empty() && listing.passed_over.remove(item.key());
            if !(is_behind || is_passed_over || item.has_expired(listing.instant_ms)) {
                visit(item.key());
            }
        }
        let is_done = listing.cursor == 0;
        if is_done {
            self.listings.swap_remove(position);
        }
        Some(!is_done)
    }
}

impl Store {
    /// Begins to list the keys that the selected database has now.
    pub fn begin_listing(&mut self) -> ListingToken {
        let (keyspace, common) = self.parts();
        let token = Arc::default();
        let (passed_over, removed) = Default::default();
        keyspace.listings.retain(|listing| listing.token.strong_count() > 0);
        keyspace.listings.push(Listing {
            token: Arc::downgrade(&token),
            instant_ms: common.expiry_ms,
            cursor: 0,
            passed_over,
            removed,
        });
        ListingToken(token)
    }

    /// Visits some more of the keys, each once. False when all have been.
    pub fn listing_step(&mut self, token: &ListingToken, mut visit: impl FnMut(&[u8])) -> bool {
        let mut keyspaces = self.keyspaces.iter_mut().chain(&mut self.flushed);
        keyspaces.find_map(|keyspace| keyspace.listing_step(token, &mut visit)).unwrap_or(false)
    }
}
