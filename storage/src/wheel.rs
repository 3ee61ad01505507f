//! The timing wheel: when to look at which keys.
//!
//! An entry is only a key's 4-byte hash, and only a reminder: the item has the true deadline. So a
//! deadline that moves later needs no new entry, and a deleted key's entry is just left behind.
//!
//! Near deadlines share a slot with those of the same tick. A far one goes to a slot that fires
//! early, and is filed again from there. That keeps the slots few, and gives a crowded slot time to be
//! worked off before its keys are due. It fires early by 1/128 to 1/32 of the wait, or in a wheel with
//! few entries by up to half, so that those still share slots.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::key::KeyHash;

const TICK_MS: i64 = 64;
const TINY_LEN: usize = 256;
const BLOCK_LEN: usize = 1024;

/// A slot's node in the map and the spare room of its last block, on average.
const SLOT_BYTES: usize = 160;

/// Hashes in blocks, so that growing never copies many.
#[derive(Default)]
pub struct Slot {
    blocks: SmallVec<[Vec<KeyHash>; 1]>,
}

impl Slot {
    fn len(&self) -> usize {
        self.blocks.last().map_or(0, |last| (self.blocks.len() - 1) * BLOCK_LEN + last.len())
    }

    fn push(&mut self, hash: KeyHash) {
        match self.blocks.last_mut() {
            Some(block) if block.len() < BLOCK_LEN => block.push(hash),
            _ => self.blocks.push(vec![hash]),
        }
    }

    fn pop(&mut self) -> Option<KeyHash> {
        let hash = self.blocks.last_mut()?.pop();
        if self.blocks.last()?.is_empty() {
            self.blocks.pop();
        }
        hash
    }

    fn get_mut(&mut self, position: usize) -> Option<&mut KeyHash> {
        self.blocks.get_mut(position / BLOCK_LEN)?.get_mut(position % BLOCK_LEN)
    }
}

#[derive(Default)]
pub struct Wheel {
    /// By the time to fire, and by generation.
    slots: BTreeMap<(i64, bool), Slot>,
    generation: bool,
    len: usize,
}

impl Wheel {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.len * size_of::<KeyHash>() + self.slots.len() * SLOT_BYTES
    }

    /// Arranges to look at `hash` by the tick after `deadline_ms`.
    pub fn file(&mut self, hash: KeyHash, deadline_ms: i64, now_ms: i64) {
        let deadline_ms = deadline_ms.max(now_ms - TICK_MS);
        let fineness = (self.len / 2048).clamp(4, 64).ilog2();
        let spacing_ms = 1 << ((deadline_ms - now_ms) >> fineness).max(TICK_MS).ilog2();
        let rounded_ms = deadline_ms & !(spacing_ms - 1);
        let fire_ms = if spacing_ms == TICK_MS { rounded_ms + TICK_MS } else { rounded_ms - spacing_ms };
        // In a tiny wheel, any slot will do that does not fire far too early.
        let earliest_ms = now_ms + (deadline_ms - now_ms) / 16;
        let shared = (self.len < TINY_LEN && spacing_ms > TICK_MS && earliest_ms < fire_ms)
            .then(|| self.slots.range((earliest_ms, false)..=(fire_ms, true)).next_back())
            .flatten();
        let fire_ms = shared.map_or(fire_ms, |(&(shared_ms, _), _)| shared_ms);
        self.slots.entry((fire_ms, self.generation)).or_default().push(hash);
        self.len += 1;
    }

    pub fn next_fire_ms(&self) -> Option<i64> {
        self.slots.first_key_value().map(|(&(fire_ms, _), _)| fire_ms)
    }

    /// Moves up to `limit` entries that are due into `due`. The latest slot goes first, so that a
    /// crowded one that fired early does not hold up keys that are due now.
    pub fn take_due(&mut self, now_ms: i64, limit: usize, due: &mut Vec<KeyHash>) {
        let Some((&id, slot)) = self.slots.range_mut(..=(now_ms, true)).next_back() else { return };
        self.len -= slot.len().min(limit);
        due.extend(std::iter::from_fn(|| slot.pop()).take(limit));
        if slot.len() == 0 {
            self.slots.remove(&id);
        }
    }

    /// Shows `keep` about `count` entries, spread evenly, and drops those that it rejects.
    pub fn sample(&mut self, count: usize, rng: &mut fastrand::Rng, mut keep: impl FnMut(KeyHash) -> bool) {
        let stride = (self.len / count).max(1);
        let mut position = rng.usize(..stride);
        self.slots.retain(|_, slot| {
            while let Some(&mut hash) = slot.get_mut(position) {
                if !keep(hash) {
                    self.len -= 1;
                    if let (Some(last), Some(gap)) = (slot.pop(), slot.get_mut(position)) {
                        *gap = last;
                    }
                }
                position += stride;
            }
            position -= slot.len();
            slot.len() > 0
        });
    }

    /// Starts a new generation. Older entries go on firing until [`Self::end_rebuild`].
    pub fn begin_rebuild(&mut self) {
        self.generation = !self.generation;
    }

    /// Takes out the older generation, once every live deadline has been filed again.
    pub fn end_rebuild(&mut self) -> Vec<Slot> {
        let older = self.slots.extract_if(.., |&(_, generation), _| generation != self.generation);
        let older: Vec<_> = older.map(|(_, slot)| slot).collect();
        self.len -= older.iter().map(Slot::len).sum::<usize>();
        older
    }
}
