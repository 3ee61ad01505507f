//! An array on huge pages that grows without moving and returns its memory as it shrinks.
//!
//! A short array is a plain vector, so that an almost empty database maps nothing. After that,
//! a region fills page by page, so the array is resident only as far as it is used. Once full, it is copied
//! to a huge page. Finding and zeroing one can take the kernel many milliseconds, so a thread does that.

use std::ops::{Index, IndexMut};

use std::thread::{self, JoinHandle};

use bytemuck::Pod;

use super::region::{RELEASE_BYTES, Region, unpoison};
use super::run_in_background;

/// The most huge pages that are asked for at once.
const MAX_ORDER: usize = 4;

const MAX_SHORT_BYTES: usize = 32 << 10;

pub struct RegionVec<T: Pod> {
    regions: Vec<Region<T>>,
    /// The values, while there is no region.
    short: Vec<T>,
    len: usize,
    /// How many values may be resident.
    touched_len: usize,
    /// How many regions, from the first, are huge pages.
    huge_len: usize,
    ordered: Option<JoinHandle<Vec<Region<T>>>>,
    delivered: Vec<Region<T>>,
}

impl<T: Pod> Default for RegionVec<T> {
    fn default() -> Self {
        Self {
            regions: Vec::new(),
            short: Vec::new(),
            len: 0,
            touched_len: 0,
            huge_len: 0,
            ordered: None,
            delivered: Vec::new(),
        }
    }
}

impl<T: Pod> RegionVec<T> {
    const PER_REGION: usize = Region::<T>::LEN;
    const MAX_SHORT_LEN: usize = MAX_SHORT_BYTES / size_of::<T>();

    /// `len` zeroed values, for a caller that is about to touch them all.
    pub fn zeroed(len: usize) -> Self {
        if len <= Self::MAX_SHORT_LEN {
            return Self { short: vec![T::zeroed(); len], len, ..Self::default() };
        }
        let is_full = |region| (region + 1) * Self::PER_REGION <= len;
        let regions = (0..len.div_ceil(Self::PER_REGION)).map(|region| Region::map(is_full(region)));
        Self {
            regions: regions.collect(),
            len,
            touched_len: len,
            huge_len: len / Self::PER_REGION,
            ..Self::default()
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Checks only that the position is mapped, which tells an empty array, or a far position, from the rest.
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&T> {
        match self.regions.get(position / Self::PER_REGION) {
            Some(region) => Some(&region[position % Self::PER_REGION]),
            None => self.short.get(position),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, position: usize) -> Option<&mut T> {
        match self.regions.get_mut(position / Self::PER_REGION) {
            Some(region) => Some(&mut region[position % Self::PER_REGION]),
            None => self.short.get_mut(position),
        }
    }

    /// Adds a value with unspecified contents, without touching it, and returns its position.
    pub fn grow(&mut self) -> usize {
        if self.regions.is_empty() && self.len < Self::MAX_SHORT_LEN {
            if self.len == self.short.capacity() {
                self.short.reserve_exact(self.len / 8 + 1);
            }
            self.short.push(T::zeroed());
        } else if self.regions.is_empty() {
            self.regions.push(Region::map(false));
            self.regions[0][..self.len].copy_from_slice(&std::mem::take(&mut self.short));
        } else if self.len == self.regions.len() * Self::PER_REGION {
            // A store that a helper fills is awaited, so its huge pages can come once it is in use.
            if !super::background::is_in_background() {
                self.promote(false);
            }
            self.regions.push(Region::map(false));
        }
        self.len += 1;
        self.touched_len = self.touched_len.max(self.len);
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

    /// Drops the last value. Its memory is kept a little longer, lest a length that wavers remap it.
    pub fn shrink(&mut self) {
        self.len -= 1;
        let kept_len =
            self.len + (self.len / 32).max(RELEASE_BYTES / size_of::<T>()).min(Self::PER_REGION / 4);
        if self.regions.is_empty() {
            self.short.pop();
            if self.len < self.short.capacity() / 2 {
                self.short.shrink_to(self.len + self.len / 4 + 1);
            }
        } else if self.len <= Self::MAX_SHORT_LEN / 2 {
            *self = Self { short: self.regions[0][..self.len].to_vec(), len: self.len, ..Self::default() };
        } else if self.touched_len >= 2 * kept_len - self.len {
            self.regions.truncate(kept_len.div_ceil(Self::PER_REGION));
            if let Some(region) = self.regions.get_mut(kept_len / Self::PER_REGION) {
                region.release_from(kept_len % Self::PER_REGION);
            }
            (self.touched_len, self.huge_len) = (kept_len, self.huge_len.min(kept_len / Self::PER_REGION));
        }
    }

    /// Two different values at once, of an array that is not short.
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
        self.get(position).expect("the position is in the array")
    }
}

impl<T: Pod> IndexMut<usize> for RegionVec<T> {
    #[inline(always)]
    fn index_mut(&mut self, position: usize) -> &mut T {
        debug_assert!(position < self.len);
        self.get_mut(position).expect("the position is in the array")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_the_move_to_huge_pages_and_back() {
        let mut values = RegionVec::default();
        (0..1_000_000u64).for_each(|value| _ = values.push(value));
        while values.promote(true) {}
        assert_eq!(values.huge_len, if cfg!(target_os = "linux") { 3 } else { 0 });
        assert!((0..values.len()).all(|position| values[position] == position as u64));
        for len in (0..1_000_000).rev() {
            values.shrink();
            assert!(len == 0 || values[len - 1] == len as u64 - 1);
        }
        assert!(values.regions.is_empty());
    }
}
