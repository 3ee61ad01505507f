//! An array on huge pages that grows without moving and returns its memory as it shrinks.
//!
//! A region fills page by page, so the array is resident only as far as it is used. Once full, it is copied
//! to a huge page. Finding and zeroing one can take the kernel many milliseconds, so a thread does that.

use std::ops::{Index, IndexMut};

use std::thread::{self, JoinHandle};

use bytemuck::Pod;

use super::region::{Region, unpoison};
use super::run_in_background;

/// The most huge pages that are asked for at once.
const MAX_ORDER: usize = 4;

pub struct RegionVec<T: Pod> {
    regions: Vec<Region<T>>,
    len: usize,
    /// How many regions, from the first, are huge pages.
    huge_len: usize,
    ordered: Option<JoinHandle<Vec<Region<T>>>>,
    delivered: Vec<Region<T>>,
}

impl<T: Pod> Default for RegionVec<T> {
    fn default() -> Self {
        Self { regions: Vec::new(), len: 0, huge_len: 0, ordered: None, delivered: Vec::new() }
    }
}

impl<T: Pod> RegionVec<T> {
    const PER_REGION: usize = Region::<T>::LEN;

    /// `len` zeroed values, for a caller that is about to touch them all.
    pub fn zeroed(len: usize) -> Self {
        let is_full = |region| (region + 1) * Self::PER_REGION <= len;
        let regions = (0..len.div_ceil(Self::PER_REGION)).map(|region| Region::map(is_full(region)));
        Self { regions: regions.collect(), len, huge_len: len / Self::PER_REGION, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Checks only that the position is mapped, which tells an empty array from the rest.
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&T> {
        self.regions.get(position / Self::PER_REGION).map(|region| &region[position % Self::PER_REGION])
    }

    /// Adds a value with unspecified contents, without touching it, and returns its position.
    pub fn grow(&mut self) -> usize {
        if self.len == self.regions.len() * Self::PER_REGION {
            // A store that a helper fills is awaited, so its huge pages can come once it is in use.
            if !super::background::is_in_background() {
                self.promote(false);
            }
            self.regions.push(Region::map(false));
        }
        self.len += 1;
        self.len - 1
    }

    /// Moves one full region to a huge page, if one is ready. Says whether to call again at once, which
    /// while the thread is at work only a caller that `can_wait` should.
    pub fn promote(&mut self, can_wait: bool) -> bool {
        if let Some(order) = self.ordered.take_if(|order| order.is_finished()) {
            self.delivered = order.join().unwrap_or_default();
        }
        let full_len = self.len / Self::PER_REGION;
        if self.huge_len < full_len
            && let Some(mut huge) = self.delivered.pop()
        {
            unpoison(&self.regions[self.huge_len]);
            huge.copy_from_slice(&self.regions[self.huge_len]);
            self.regions[self.huge_len] = huge;
            self.huge_len += 1;
        }
        let waiting = full_len.saturating_sub(self.huge_len);
        self.delivered.truncate(waiting);
        if waiting > 0 && self.delivered.is_empty() && self.ordered.is_none() && cfg!(target_os = "linux") {
            let touched = |_| {
                let mut huge = Region::<T>::map(true);
                bytemuck::cast_slice_mut(&mut huge)
                    .iter_mut()
                    .step_by(4096)
                    .for_each(|byte: &mut u8| *byte = 1);
                huge
            };
            let prepare = move || {
                run_in_background();
                (0..waiting.min(MAX_ORDER)).map(touched).collect()
            };
            self.ordered = thread::Builder::new().name("huge-pages".into()).spawn(prepare).ok();
        }
        if can_wait && self.ordered.is_some() {
            thread::yield_now();
            return true;
        }
        !self.delivered.is_empty()
    }

    pub fn push(&mut self, value: T) -> usize {
        let position = self.grow();
        self[position] = value;
        position
    }

    /// Drops the last value. A region is kept a little longer, lest a length that wavers remap it.
    pub fn shrink(&mut self) {
        self.len -= 1;
        self.regions.truncate((self.len + Self::PER_REGION / 4).div_ceil(Self::PER_REGION));
        self.huge_len = self.huge_len.min(self.regions.len());
    }

    /// Two different values at once.
    pub fn pair_mut(&mut self, first: usize, second: usize) -> [&mut T; 2] {
        let regions = [first / Self::PER_REGION, second / Self::PER_REGION];
        let within = [first % Self::PER_REGION, second % Self::PER_REGION];
        if regions[0] == regions[1] {
            return self.regions[regions[0]].get_disjoint_mut(within).expect("the positions differ");
        }
        let [one, other] = self.regions.get_disjoint_mut(regions).expect("both regions are mapped");
        [&mut one[within[0]], &mut other[within[1]]]
    }
}

impl<T: Pod> Index<usize> for RegionVec<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: usize) -> &T {
        debug_assert!(position < self.len);
        &self.regions[position / Self::PER_REGION][position % Self::PER_REGION]
    }
}

impl<T: Pod> IndexMut<usize> for RegionVec<T> {
    #[inline(always)]
    fn index_mut(&mut self, position: usize) -> &mut T {
        debug_assert!(position < self.len);
        &mut self.regions[position / Self::PER_REGION][position % Self::PER_REGION]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_the_move_to_huge_pages() {
        let mut values = RegionVec::default();
        (0..1_000_000u64).for_each(|value| _ = values.push(value));
        while values.promote(true) {}
        assert_eq!(values.huge_len, if cfg!(target_os = "linux") { 3 } else { 0 });
        assert!((0..values.len()).all(|position| values[position] == position as u64));
    }
}
