//! Background work, in steps of microseconds: eviction, expiry, compaction and shrinking.

use crate::index::Items;
use crate::keyspace::Keyspace;
use crate::store::{Common, Store};

/// Slack, over all databases, that is not worth compacting in any case.
const TOLERATED_SLACK_BYTES: usize = 256 * 1024;

/// How pressing it is to return memory. Freeing a page that is 1/n empty moves n items for each
/// that was deleted, so a busy server with memory to spare waits for pages to get sparser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Busy,
    Idle,
}

impl Store {
    /// Whether clients are making work faster than [`Self::maintain`] has been given time to do it.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.excess_bytes() > 0 || self.slack_overruns_limit(33) || self.keyspace().wheel_is_stale(2)
    }

    /// Whether slack takes the store more than one part in `parts` past its limit.
    #[inline]
    fn slack_overruns_limit(&self, parts: usize) -> bool {
        let limit = self.common.settings.memory_limit_bytes;
        let allowed = (limit / parts).max(2 * TOLERATED_SLACK_BYTES);
        self.slack_bytes() > allowed.saturating_add(limit.saturating_sub(self.memory_bytes()))
    }

    /// Stops or resumes the removal of expired keys in the background.
    pub fn expire_only_on_access(&mut self, only_on_access: bool) {
        self.common.expires_only_on_access = only_on_access;
    }

    /// When a key may next be due to expire.
    pub fn next_expiry_ms(&self) -> Option<i64> {
        let due_ms = self.keyspaces.iter().filter_map(|keyspace| keyspace.wheel.next_fire_ms()).min();
        due_ms.filter(|_| !(self.common.expires_only_on_access || self.common.keeps_all_keys))
    }

    /// Does one step of whatever is waiting. False when nothing is.
    pub fn maintain(&mut self, load: Load) -> bool {
        let evicted = self.evict_step() == Ok(true);
        self.tidy_step(load, true) || evicted
    }

    /// As [`Self::maintain`], but no key goes and the index keeps its size, for a load or a pause.
    pub fn maintain_keeping_keys(&mut self) -> bool {
        self.tidy_step(Load::Busy, false)
    }

    fn tidy_step(&mut self, load: Load, removes: bool) -> bool {
        self.free_flushed();
        let slack_parts = if load == Load::Idle || self.slack_overruns_limit(42) { 50 } else { 3 };
        let compacts = self.slack_bytes() > TOLERATED_SLACK_BYTES;
        self.step_next_keyspace(|keyspace, common| {
            (if removes { keyspace.reclaim_step(common) } else { keyspace.contents.heap.purge_step() })
                | (compacts && keyspace.compact_step(slack_parts, common))
                | (keyspace.index.promote(load == Load::Idle)
                    || keyspace.contents.slab.promote(load == Load::Idle))
                | keyspace.unshare_step(common)
        })
    }

    /// Frees some memory that counts against the limit but holds nothing live. False if there is none.
    pub(crate) fn reclaim_step(&mut self) -> bool {
        self.step_next_keyspace(Keyspace::reclaim_step)
    }

    /// Offers `step` each database in use in turn, until it finds work in one.
    fn step_next_keyspace(&mut self, mut step: impl FnMut(&mut Keyspace, &mut Common) -> bool) -> bool {
        (0..self.databases()).any(|_| {
            self.next_maintained = (self.next_maintained + 1) % self.databases();
            self.keyspaces[self.next_maintained].contents.slab.page_count() > 0
                && self.within(self.next_maintained, |store| {
                    let (keyspace, common) = store.parts();
                    let has_stepped = step(keyspace, common);
                    if has_stepped {
                        keyspace.hints.clear();
                    }
                    has_stepped
                })
        })
    }
}

impl Keyspace {
    fn reclaim_step(&mut self, common: &mut Common) -> bool {
        (!common.expires_only_on_access && self.expire_step(common))
            | self.rebuild_wheel_step(common)
            | self.shrink_index_step()
            | self.contents.heap.purge_step()
    }

    /// Frees a page or a frame, if slack is more than one part in `parts` of the live bytes.
    fn compact_step(&mut self, parts: usize, common: &mut Common) -> bool {
        let slab = &mut self.contents.slab;
        if slab.slack_bytes() <= slab.live_bytes() / parts {
            return false;
        }
        slab.pack_frames()
            || slab.page_to_empty(&mut common.rng).map(|page| self.empty_page(page, common)).is_some()
    }

    fn empty_page(&mut self, page: usize, common: &mut Common) {
        let live = self.contents.slab.chunks_of(page).filter(|&chunk| self.contents.slab.is_live(chunk));
        let live: Vec<_> = live.map(|chunk| (chunk, self.contents.hash(chunk.handle))).collect();
        for batch in live.chunks(32) {
            batch.iter().for_each(|&(_, hash)| self.index.prefetch_bucket(hash));
            for &(old, hash) in batch {
                // The item may be moving to a page that the snapshot has already walked.
                self.preserve(old, common);
                let slab = &mut self.contents.slab;
                let new = slab.allocate_like(old);
                slab.unpoison(old);
                slab.copy(old, 0..old.len(), new, 0);
                slab.free(old);
                self.index.set_handle(
                    self.index.slot_of(hash, old.handle).expect("every item is indexed"),
                    new.handle,
                );
            }
        }
        common.stats.moved_items += live.len() as u64;
    }

    /// Removals shrink the index as they go. This is for one that was sized for keys that never came.
    fn shrink_index_step(&mut self) -> bool {
        (0..256).take_while(|_| self.index.shrink()).count() > 0
    }
}
