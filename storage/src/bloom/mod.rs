//! Bloom filters that scale.
//!
//! A filter is a stack of layers, and new items go to the top one. When that has its capacity, another is
//! added. Layer `n`, from 1, may err at `1 / (n (n + 1))` of the filter's rate, so that any number of layers
//! together stay under it.
//!
//! An item *marks* a block of a layer by setting one bit in each of its eight words, so a lookup costs one
//! cache miss a layer. For very low rates it marks several blocks. `docs/formats.md` fixes all of this.

mod blocks;
mod chunks;
mod sizing;

use std::ops::RangeInclusive;

use blocks::{Block, Blocks};
use xxhash_rust::xxh3::xxh3_128;

use crate::collections::Hold;
use crate::entry::Entry;
use crate::heap::Object;
use crate::item::OwnedItem;

/// 64 GiB.
const MAX_BLOCKS: usize = 1 << 30;
/// A lookup visits every layer.
const MAX_LAYERS: usize = 1024;

/// Below this, the pointers to a filter's pages stay in the cache.
const MIN_BLOCKS_TO_PREFETCH_POINTERS: usize = 1 << 18;

/// What a filter is made from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSpec {
    pub error_rate: f64,
    /// Of the first layer.
    pub capacity: u64,
    /// Each layer holds this many times as much as the one below. Zero means that there is only one.
    pub expansion: u64,
}

impl FilterSpec {
    pub const MAX_ERROR_RATE: f64 = 0.25;
    pub const CAPACITIES: RangeInclusive<u64> = 1..=1 << 30;
    pub const EXPANSIONS: RangeInclusive<u64> = 0..=1 << 15;

    fn is_valid(&self) -> bool {
        self.error_rate > 0.0
            && self.error_rate <= Self::MAX_ERROR_RATE
            && Self::CAPACITIES.contains(&self.capacity)
            && Self::EXPANSIONS.contains(&self.expansion)
    }
}

/// The low half chooses a block, and the high half a bit in each of its words.
#[derive(Clone, Copy)]
struct Mark(u128);

impl Mark {
    #[inline(always)]
    fn of(item: &[u8]) -> Self {
        Self(xxh3_128(item))
    }

    fn next(self) -> Self {
        Self::of(&self.0.to_le_bytes())
    }

    #[inline(always)]
    fn bit(self, word: usize) -> u32 {
        ((self.0 >> 64) as u64 >> (6 * word)) as u32 % 64
    }

    #[inline(always)]
    fn is_in(self, block: &Block) -> bool {
        (0..8).fold(1, |all, word| all & block.0[word] >> self.bit(word)) != 0
    }
}

#[derive(Clone, Copy)]
struct Layer {
    first_block: usize,
    block_count: usize,
    marks: u32,
    capacity: u64,
}

impl Layer {
    #[inline(always)]
    fn block_of(&self, mark: Mark) -> usize {
        self.first_block + ((u128::from(mark.0 as u64) * self.block_count as u128) >> 64) as usize
    }

    /// Visits an item's marks and their blocks for as long as `visit` says so; true if that is to the end.
    #[inline(always)]
    fn all_marks(&self, mut mark: Mark, mut visit: impl FnMut(Mark, usize) -> bool) -> bool {
        visit(mark, self.block_of(mark))
            && (1..self.marks).all(|_| {
                mark = mark.next();
                visit(mark, self.block_of(mark))
            })
    }
}

/// A clone is cheap, and never sees later writes.
#[derive(Clone)]
pub struct Filter {
    spec: FilterSpec,
    layers: Vec<Layer>,
    blocks: Blocks,
    len: u64,
    capacity: u64,
    memory_bytes: usize,
}

impl Filter {
    /// `None` if the spec is out of range, or the filter would be too large. No page is allocated yet.
    pub fn new(spec: FilterSpec) -> Option<Self> {
        let mut filter = spec.is_valid().then(|| Self {
            spec,
            layers: Vec::with_capacity(1),
            blocks: Blocks::default(),
            len: 0,
            capacity: 0,
            memory_bytes: 0,
        })?;
        filter.add_layer().map(|()| filter)
    }

    /// The same filter with one more layer, if it may have one.
    pub fn grown(&self) -> Option<Self> {
        let mut grown = self.clone();
        grown.add_layer().map(|()| grown)
    }

    fn add_layer(&mut self) -> Option<()> {
        let FilterSpec { error_rate, capacity, expansion } = self.spec;
        let capacity = self.layers.last().map_or(capacity, |top| top.capacity * expansion);
        let number = self.layers.len() + 1;
        let shares = if expansion == 0 { 1 } else { number * (number + 1) };
        let (block_count, marks) = sizing::size(capacity, error_rate / shares as f64);
        if capacity == 0 || number > MAX_LAYERS || block_count > MAX_BLOCKS - self.blocks.len() {
            return None;
        }
        self.layers.reserve_exact(1);
        self.layers.push(Layer { first_block: self.blocks.len(), block_count, marks, capacity });
        self.blocks.lengthen(block_count);
        self.capacity += capacity;
        self.memory_bytes = size_of::<Self>() + size_of_val(&*self.layers) + self.blocks.memory_bytes();
        Some(())
    }

    pub fn spec(&self) -> FilterSpec {
        self.spec
    }

    /// The items that were added and did not already seem present.
    pub fn item_count(&self) -> u64 {
        self.len
    }

    /// Of all its layers.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// Counts the pages that are not yet allocated too.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(Mark::of(item))
    }

    #[inline(always)]
    fn has(&self, first: Mark) -> bool {
        let is_marked = |mark: Mark, number| self.blocks.get(number).is_some_and(|block| mark.is_in(block));
        self.layers.iter().rev().any(|layer| layer.all_marks(first, is_marked))
    }

    #[inline]
    fn insert(&mut self, first: Mark) {
        self.layers.last().expect("a filter has a layer").all_marks(first, |mark, number| {
            let words = self.blocks.get_mut(number).0.iter_mut();
            words.enumerate().for_each(|(word, bits)| *bits |= 1 << mark.bit(word));
            true
        });
        self.len += 1;
    }

    /// Only first marks are fetched: they settle nearly every layer that lacks the item.
    #[inline]
    pub(crate) fn prefetch(&self, item: &[u8], second_step: bool) {
        if second_step || self.blocks.len() >= MIN_BLOCKS_TO_PREFETCH_POINTERS {
            let mark = Mark::of(item);
            self.layers.iter().for_each(|layer| self.blocks.prefetch(layer.block_of(mark), second_step));
        }
    }
}

impl From<Filter> for OwnedItem {
    fn from(filter: Filter) -> Self {
        Self::of(Object::Filter(Box::new(filter)))
    }
}

/// A key that holds a filter, or nothing.
pub struct FilterMut<'a>(pub(crate) Entry<'a>);

impl FilterMut<'_> {
    #[inline]
    pub fn view(&self) -> Option<&Filter> {
        self.0.item()?.filter().ok()
    }

    /// Replaces any filter, and keeps the key's deadline.
    pub fn put(&mut self, filter: Filter) {
        self.0.put_object(Object::Filter(Box::new(filter)));
    }

    /// Adds the layer that [`Filter::grown`] made. The old filter is dropped here and now, since until it
    /// is, every page counts as shared.
    pub fn grow(&mut self, grown: Filter) {
        self.0.change_object(|object| *object.filter_mut() = grown);
    }

    /// Whether the item is new; if not, nothing is written. `None` if there is no filter, or it is full.
    #[inline]
    pub fn add(&mut self, item: &[u8]) -> Option<bool> {
        let (filter, mark) = (self.view()?, Mark::of(item));
        if filter.has(mark) {
            return Some(false);
        }
        (filter.len < filter.capacity)
            .then(|| self.0.change_object(|object| object.filter_mut().insert(mark)))?;
        Some(true)
    }

    /// Takes a chunk that the key's filter has checked.
    pub fn load(&mut self, chunk: &chunks::Chunk<'_>) {
        self.0.change_object(|object| object.filter_mut().load(chunk));
    }
}
