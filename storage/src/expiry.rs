//! Active expiry: removing due keys that nobody asks for, and keeping the wheel in proportion.

use crate::collections::HashMut;
use crate::entry::Entry;
use crate::index::Items;
use crate::journal::Details;
use crate::key::{Key, KeyHash};
use crate::keyspace::{Keyspace, Place};
use crate::store::Common;

/// Keys a step. Their cache misses overlap.
const BATCH_LEN: usize = 64;

impl Keyspace {
    /// Works off some of the wheel's due entries. False if there are none.
    pub(crate) fn expire_step(&mut self, common: &mut Common) -> bool {
        if common.keeps_all_keys || self.wheel.next_fire_ms().is_none_or(|fire_ms| fire_ms > common.expiry_ms)
        {
            return false;
        }
        let mut due = Vec::with_capacity(BATCH_LEN);
        self.wheel.take_due(common.expiry_ms, BATCH_LEN, &mut due);
        due.iter().for_each(|&hash| self.index.prefetch_bucket(hash));
        self.index.prefetch_items(&due, |_, _, handle| self.contents.prefetch(handle));
        due.into_iter().for_each(|hash| self.fire(hash, common));
        true
    }

    /// An entry stands for every key that its hash may belong to: those that are due go, and it is
    /// filed again for the earliest of the rest.
    fn fire(&mut self, hash: KeyHash, common: &mut Common) {
        loop {
            let mut next_ms = None;
            let due = self.index.find(hash, |slot, handle| {
                let chunk = self.contents.slab.locate(handle);
                let due_ms = self.contents.item(chunk).due_ms()?;
                next_ms = Some(due_ms.min(next_ms.unwrap_or(due_ms)));
                (due_ms < common.expiry_ms).then_some(Place { slot, chunk })
            });
            match (due, next_ms) {
                (Some(place), _) if self.contents.item(place.chunk).has_expired(common.expiry_ms) => {
                    self.expire(place, common)
                }
                (Some(place), _) => {
                    let key = self.contents.item(place.chunk).key().to_vec();
                    self.expire_due(Key::new(&key), BATCH_LEN, common);
                    // More may be due, but not in this step.
                    return self.wheel.file(hash, 0, common.now_ms);
                }
                (None, Some(next_ms)) => return self.wheel.file(hash, next_ms, common.now_ms),
                (None, None) => return,
            }
        }
    }

    /// Removes a key that has expired, or else up to `limit` of its fields that have.
    #[cold]
    pub(crate) fn expire_due(&mut self, key: Key<'_>, limit: usize, common: &mut Common) {
        let Some(place) = self.find(key) else { return };
        let item = self.contents.item(place.chunk);
        if item.has_expired(common.expiry_ms) {
            return self.expire(place, common);
        }
        let fields = item.hash().unwrap_or_default().due_fields(common.expiry_ms, limit);
        common.stats.expired_fields += fields.len() as u64;
        let journal = std::mem::take(&mut common.journal);
        let mut hash = HashMut(Entry { keyspace: self, common, key, place: Some(place) });
        fields.iter().for_each(|field| _ = hash.remove(field.as_slice().into()));
        let details = if hash.0.exists() { Details::empty() } else { Details::EMPTIED };
        // No command made these changes, so what the entry recorded of them is dropped.
        common.journal = journal;
        fields.iter().for_each(|field| {
            common.journal.record_expired_field(common.selected, key.bytes, field, details)
        });
    }

    /// Whether deleted keys have left so many entries behind that a walk over all keys pays.
    #[inline]
    pub(crate) fn wheel_is_stale(&self, factor: usize) -> bool {
        self.wheel.len()
            > factor * ((self.expiring + self.timed_hashes) * 3 / 2 + self.index.len() / 8 + 1024)
    }

    /// Files some more live deadlines afresh; when all are, the old entries are dropped.
    pub(crate) fn rebuild_wheel_step(&mut self, common: &mut Common) -> bool {
        let mut cursor = match self.rebuild_cursor {
            Some(cursor) => cursor,
            None if self.wheel_is_stale(1) => {
                self.wheel.begin_rebuild();

                0
            }
            None => return false,
        };
        let mut handles = Vec::with_capacity(2 * BATCH_LEN);
        loop {
            cursor = self.index.scan(cursor, |handle| {
                self.contents.prefetch(handle);
                handles.push(handle);
            });
            if cursor == 0 || handles.len() >= BATCH_LEN {
                break;
            }
        }
        for item in handles.into_iter().map(|handle| self.contents.item_at(handle)) {
            if let Some(due_ms) = item.due_ms() {
                self.wheel.file(KeyHash::of(item.key()), due_ms, common.now_ms);
            }
        }
        self.rebuild_cursor = (cursor != 0).then_some(cursor);
        if cursor == 0 {
            let before = self.wheel.memory_bytes();
            let stale = self.wheel.end_rebuild();
            common.reclaimer.discard_buffer(stale, before - self.wheel.memory_bytes());
        }
        true
    }
}
