//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (2017). It needs no table of biases and no switch between ranges.

use std::f64::consts::LN_2;

use super::{Fault, MAX_RANK, REGISTERS};

/// All that the estimator needs to know of the registers.
pub struct Tally {
    pub empty: u32,
    pub saturated: u32,
    /// The sum of their [`weight`]s, which is exact in any order.
    pub weight: u64,
}

const WEIGHT_OF_ONE: u64 = 1 << (MAX_RANK - 1);

/// `2^-rank` in fixed point, but nothing for an empty or a saturated register.
#[inline(always)]
pub fn weight(rank: u8) -> u64 {
    (WEIGHT_OF_ONE / 2).wrapping_shr(rank.wrapping_sub(1).into())
}

impl Tally {
    /// No elements could have filled the registers so that the estimate overflows.
    pub fn cardinality(self) -> Result<i64, Fault> {
        const M: f64 = REGISTERS as f64;
        let filled = self.weight as f64 + M * tau(1.0 - f64::from(self.saturated) / M);
        let sum = filled / WEIGHT_OF_ONE as f64 + M * sigma(f64::from(self.empty) / M);
        let estimate = 0.5 / LN_2 * M * M / sum;
        if estimate < i64::MAX as f64 { Ok(estimate.round() as i64) } else { Err(Fault::Corrupt) }
    }
}

/// Adds terms until they are too small to matter.
fn series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// `x + Σ x^(2^k) 2^(k-1)` for `k ≥ 1`, which corrects for empty registers.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    series(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// `(1 - x - Σ (1 - x^(2^-k))² 2^-k) / 3` for `k ≥ 1`, which corrects for saturated registers.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = series(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}
