//! A table of members that no step has to grow, read or free as a whole.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ahash::RandomState;
use slabline_storage::Element;
use smallvec::SmallVec;

use crate::engine::gather::Pace;

/// A shard of this many members is rehashed in some tens of microseconds.
const SHARD_LEN: usize = 640;
const MAX_SHARDS: usize = 1 << 16;

type Shard<'a, V> = HashMap<Element<'a>, V, RandomState>;

pub struct Shards<'a, V> {
    shards: SmallVec<[Shard<'a, V>; 1]>,
    hasher: RandomState,
    /// Room that a shard takes with its first member.
    first_capacity: usize,
    growth_units: usize,
}

impl<'a, V> Shards<'a, V> {
    /// For the members of sets of these lengths.
    pub async fn new(lens: impl Iterator<Item = usize>, pace: &Pace) -> Self {
        let (least, most) = lens.fold((0, 0), |(least, most), len| (len.max(least), most + len));
        let (count, hasher) =
            (most.div_ceil(pace.piece_len(SHARD_LEN)).clamp(1, MAX_SHARDS), RandomState::new());
        let mut shards = SmallVec::with_capacity(count);
        while shards.len() < count {
            shards.push(Shard::with_hasher(hasher.clone()));
            pace.spend(1).await;
        }
        pace.hold(size_of_val(shards.as_slice()));
        let first_capacity = if count == 1 { most.min(2 * least) } else { least / count };
        Self { shards, hasher, first_capacity, growth_units: 0 }
    }

    /// By bits of the hash that a shard itself has no use for.
    #[inline]
    fn shard_of(&self, member: Element<'_>) -> usize {
        match self.shards.len() {
            1 => 0,
            count => ((self.hasher.hash_one(member) >> 32 & 0xff_ffff) as usize * count) >> 24,
        }
    }

    #[inline]
    pub fn contains(&self, member: Element<'a>) -> bool {
        self.shards[self.shard_of(member)].contains_key(&member)
    }

    #[inline]
    pub fn remove(&mut self, member: Element<'a>) -> Option<V> {
        let at = self.shard_of(member);
        self.shards[at].remove(&member)
    }

    #[inline]
    pub fn entry(&mut self, member: Element<'a>) -> Entry<'_, Element<'a>, V> {
        let at = self.shard_of(member);
        let shard = &mut self.shards[at];
        if shard.len() == shard.capacity() {
            shard.reserve(if shard.is_empty() { self.first_capacity.max(1) } else { 1 });
            self.growth_units += shard.capacity() - shard.len();
        }
        shard.entry(member)
    }

    /// Accounts for the growth since the last call, and returns it as work.
    #[inline]
    pub fn take_growth(&mut self, pace: &Pace) -> usize {
        pace.hold(self.growth_units * (size_of::<(Element<'_>, V)>() + 1) * 8 / 7);
        std::mem::take(&mut self.growth_units)
    }

    /// Takes out the members of one shard, until there is none.
    pub fn pop(&mut self) -> Option<Shard<'a, V>> {
        self.shards.pop()
    }

    pub async fn free(mut self, pace: &Pace) {
        const FREEING_UNITS: usize = 32;
        while self.pop().is_some() {
            pace.spend(FREEING_UNITS).await;
        }
    }
}

impl<'a> Shards<'a, ()> {
    /// True if the member is new.
    #[inline]
    pub fn insert(&mut self, member: Element<'a>) -> bool {
        let Entry::Vacant(place) = self.entry(member) else { return false };
        place.insert(());
        true
    }

    pub async fn extend(&mut self, members: impl Iterator<Item = Element<'a>>, pace: &Pace) {
        for member in members {
            self.insert(member);
            pace.spend(1 + self.take_growth(pace)).await;
        }
    }
}
