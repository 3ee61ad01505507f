//! An array on huge pages that grows without moving and returns its memory as it shrinks.

use std::ops::{Index, IndexMut};

use bytemuck::Pod;

use super::region::Region;

/// From this many regions on, the untouched part of a huge page is under 1% of the array. Smaller
/// arrays fill each region page by page and make it huge afterwards, so they are resident only as far
/// as they are used.
const REGIONS_BORN_SMALL: usize = 128;

pub struct RegionVec<T: Pod> {
    regions: Vec<Region<T>>,
    len: usize,
}

impl<T: Pod> Default for RegionVec<T> {
    fn default() -> Self {
        Self { regions: Vec::new(), len: 0 }
    }
}

impl<T: Pod> RegionVec<T> {
    const PER_REGION: usize = Region::<T>::LEN;

    /// `len` zeroed values, for a caller that is about to touch them all.
    pub fn zeroed(len: usize) -> Self {
        let is_full = |region| (region + 1) * Self::PER_REGION <= len;
        let regions = (0..len.div_ceil(Self::PER_REGION)).map(|region| Region::map(is_full(region)));
        Self { regions: regions.collect(), len }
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
            if let Some(filled) = self.regions.last() {
                filled.make_huge();
            }
            self.regions.push(Region::map(self.regions.len() >= REGIONS_BORN_SMALL));
        }
        self.len += 1;
        self.len - 1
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
