//! How many blocks a layer needs, and how many of them each item marks.
//!
//! The textbook formula is too hopeful for blocks, since a crowded block raises the rate by more than a
//! sparse one lowers it. So the rate is averaged over the Poisson distribution of marks per block. Few
//! blocks can stray far from that average, so four standard deviations are added to it.
//!
//! The result is part of the format: a log replays to the same bits only if it never changes. That is why
//! nothing here is computed but with operations that IEEE 754 rounds exactly.

use std::sync::LazyLock;

/// For a lower rate than this, a second block is cheaper than emptier ones.
const LOWEST_BLOCK_RATE: f64 = 1e-4;
const DEVIATIONS: f64 = 4.0;
/// The share of the allowed rate that is aimed at, so that a sample of lookups stays under it too.
const AIM: f64 = 0.9;

/// A block with this many marks matches more often than any layer may.
const MAX_LOAD: u32 = 128;
const MAX_MARKS: u32 = 3 * MAX_LOAD;

/// The chance that a block matches a stranger, where blocks have `load` marks on average.
struct BlockRate {
    load: u32,
    mean: f64,
    deviation: f64,
}

static BLOCK_RATES: LazyLock<Vec<BlockRate>> = LazyLock::new(|| (1..=MAX_LOAD).map(block_rate).collect());

fn power(base: f64, exponent: u32) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}

fn block_rate(load: u32) -> BlockRate {
    let (mut weight, mut weights, mut sum, mut sum_of_squares) = (1.0, 1.0, 0.0, 0.0);
    // The chances that one given bit of a word is still clear, and that two are.
    let (mut one_clear, mut two_clear) = (1.0, 1.0);
    for marks in 1..=MAX_MARKS {
        weight *= f64::from(load) / f64::from(marks);
        one_clear *= 63.0 / 64.0;
        two_clear *= 62.0 / 64.0;
        let (one_set, two_set) = (1.0 - one_clear, 1.0 - 2.0 * one_clear + two_clear);
        weights += weight;
        sum += weight * power(one_set, 8);
        sum_of_squares += weight * power((one_set + 63.0 * two_set) / 64.0, 8);
    }
    let mean = sum / weights;
    BlockRate { load, mean, deviation: (sum_of_squares / weights - mean * mean).sqrt() }
}

/// The number of blocks, and the marks per item, that keep `capacity` items under `rate`.
pub fn size(capacity: u64, rate: f64) -> (usize, u32) {
    let (mut marks, mut reached) = (1, LOWEST_BLOCK_RATE);
    while reached > rate {
        (marks, reached) = (marks + 1, reached * LOWEST_BLOCK_RATE);
    }
    // An item that already seems present is not counted, so somewhat more arrive than the capacity.
    let all_marks = capacity as f64 / (1.0 - rate) * f64::from(marks);
    let blocks = |at: &BlockRate| (all_marks / f64::from(at.load)).ceil();
    let too_loaded = BLOCK_RATES.partition_point(|at| {
        power(at.mean + DEVIATIONS * at.deviation / blocks(at).sqrt(), marks) <= AIM * rate
    });
    (blocks(&BLOCK_RATES[too_loaded.saturating_sub(1)]) as usize, marks)
}
