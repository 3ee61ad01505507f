//! Random sizes.

use std::ops::RangeInclusive;

use fastrand::Rng;

/// A number whose logarithm is uniform, so that 1 to 10 is as likely as 1,000 to 10,000. The range starts above 0.
pub fn log_uniform(random: &mut Rng, range: RangeInclusive<usize>) -> usize {
    on_log_scale(random.f64(), range)
}

/// The number that lies this share of the way along the range, on a logarithmic scale.
pub fn on_log_scale(share: f64, range: RangeInclusive<usize>) -> usize {
    let (low, high) = range.into_inner();
    let number = low as f64 * ((high + 1) as f64 / low as f64).powf(share);
    (number as usize).min(high)
}
