//! A filter as bytes: a header, then chunks of its blocks. Snapshots, `DUMP` and `BF.SCANDUMP` all carry these.
//!
//! ```text
//! header  "SlabBF01" error-rate:f64 capacity:u64 expansion:u64 items:u64
//! chunk   (first-block:u32 count:u32 block*)*
//! ```

use std::ops::Range;

use super::blocks::{Block, PAGE_LEN};
use super::{Filter, FilterSpec};

const MAGIC: [u8; 8] = *b"SlabBF01";
const RUN_HEAD_BYTES: usize = 8;
const BLOCK_BYTES: usize = size_of::<Block>();

/// A chunk covers at most this many touched pages, which bounds the time to write it and to load it.
const CHUNK_PAGES: usize = 64;
const MAX_CHUNK_BYTES: usize = 512 * 1024;
const _: () = assert!(CHUNK_PAGES * PAGE_LEN * (RUN_HEAD_BYTES + BLOCK_BYTES) <= MAX_CHUNK_BYTES);

/// Blocks that have been checked to lie within a filter.
pub struct Chunk<'a> {
    runs: Vec<(usize, &'a [[u8; BLOCK_BYTES]])>,
}

impl Filter {
    pub fn header(&self) -> Vec<u8> {
        let FilterSpec { error_rate, capacity, expansion } = self.spec;
        let fields = [error_rate.to_bits(), capacity, expansion, self.len].map(u64::to_le_bytes);
        [&MAGIC, fields.as_flattened()].concat()
    }

    /// The filter that a header describes, with no bit set, and so with no page allocated.
    pub fn from_header(header: &[u8]) -> Option<Self> {
        let (&[MAGIC, error_rate, capacity, expansion, len], []) = header.as_chunks() else { return None };
        let [error_rate, capacity, expansion, len] =
            [error_rate, capacity, expansion, len].map(u64::from_le_bytes);
        let mut filter =
            Self::new(FilterSpec { error_rate: f64::from_bits(error_rate), capacity, expansion })?;
        while filter.capacity < len {
            filter.add_layer()?;
        }
        Some(Self { len, ..filter })
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The next chunk of `blocks`, which it shortens by what it covers. Empty blocks are left out.
    pub fn next_chunk(&self, blocks: &mut Range<usize>) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        for (pages, (mut first, part)) in self.blocks.touched(blocks.clone()).enumerate() {
            if pages >= CHUNK_PAGES && !chunk.is_empty() {
                break;
            }
            let is_empty = |block: &Block| *block == Block::default();
            for run in part.chunk_by(|one, next| is_empty(one) == is_empty(next)) {
                if !is_empty(&run[0]) {
                    chunk.extend([first as u32, run.len() as u32].map(u32::to_le_bytes).as_flattened());
                    run.iter().for_each(|block| chunk.extend(block.0.map(u64::to_le_bytes).as_flattened()));
                    blocks.start = first + run.len();
                }
                first += run.len();
            }
        }
        (!chunk.is_empty()).then_some(chunk)
    }

    /// `None` if the bytes are no chunk of this filter.
    pub fn check_chunk<'a>(&self, mut bytes: &'a [u8]) -> Option<Chunk<'a>> {
        if !(1..=MAX_CHUNK_BYTES).contains(&bytes.len()) {
            return None;
        }
        let mut chunk = Chunk { runs: Vec::new() };
        while !bytes.is_empty() {
            let mut number = || Some(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize);
            let (first, count) = (number()?, number()?);
            if first < chunk.end() || count == 0 || first + count > self.blocks.len() {
                return None;
            }
            chunk.runs.push((first, bytes.split_off(..count * BLOCK_BYTES)?.as_chunks().0));
        }
        Some(chunk)
    }

    /// Sets the chunk's bits. It clears none, so no item that was added meanwhile is lost.
    pub fn load(&mut self, chunk: &Chunk<'_>) {
        for (number, bytes) in chunk.runs.iter().flat_map(|&(first, blocks)| (first..).zip(blocks)) {
            if *bytes != [0; BLOCK_BYTES] {
                let words = self.blocks.get_mut(number).0.iter_mut();
                words.zip(bytes.as_chunks().0).for_each(|(word, bytes)| *word |= u64::from_le_bytes(*bytes));
            }
        }
    }
}

impl Chunk<'_> {
    /// The number of the block after its last.
    pub fn end(&self) -> usize {
        self.runs.last().map_or(0, |(first, blocks)| first + blocks.len())
    }
}
