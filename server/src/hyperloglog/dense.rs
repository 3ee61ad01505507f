//! The dense form: six bits a register, lowest bit first, so four registers in every three bytes.
//!
//! The loops over all registers are plain ones that the compiler vectorises, as in [`crate::bits`].

use multiversion::multiversion;

use super::estimate::{Tally, weight};
use super::{Fault, MAX_RANK, Observation, REGISTERS};

pub const BYTES: usize = 3 * GROUPS;
const GROUPS: usize = REGISTERS / 4;
const MASK: u8 = 63;

/// The first of two bytes that hold a register, and how far up in them it lies.
#[inline(always)]
fn locate(index: usize) -> (usize, usize) {
    let at = (index * 6 / 8).min(BYTES - 2);
    (at, index * 6 - at * 8)
}

#[inline(always)]
pub fn get(body: &[u8], index: usize) -> u8 {
    let (at, shift) = locate(index);
    (u16::from_le_bytes([body[at], body[at + 1]]) >> shift) as u8 & MASK
}

#[inline(always)]
pub fn raise(body: &mut [u8], Observation { index, rank }: Observation) {
    let ((at, shift), old) = (locate(index), get(body, index));
    let [low, high] = (u16::from(old ^ old.max(rank)) << shift).to_le_bytes();
    body[at] ^= low;
    body[at + 1] ^= high;
}

type Plane = [u8; GROUPS];

/// A byte for each register. Each place in a group of four has its own plane, so that one shift and mask
/// serves a whole vector.
#[repr(align(64))]
pub struct Registers([Plane; 4]);

impl Registers {
    #[inline(always)]
    pub fn new() -> Self {
        Self([[0; GROUPS]; 4])
    }

    #[inline(always)]
    pub(super) fn raise(&mut self, Observation { index, rank }: Observation) {
        let register = &mut self.0[index % 4][index / 4];
        *register = rank.max(*register);
    }

    pub fn ranks(&self) -> impl Iterator<Item = u8> {
        (0..REGISTERS).map(|index| self.0[index % 4][index / 4])
    }

    /// The registers that are not zero, in order.
    pub fn observations(&self) -> impl Iterator<Item = Observation> {
        let is_used = |group: &usize| self.0.iter().fold(0, |any, plane| any | plane[*group]) != 0;
        let indexes = (0..GROUPS).filter(is_used).flat_map(|group| 4 * group..4 * group + 4);
        indexes
            .map(|index| Observation { index, rank: self.0[index % 4][index / 4] })
            .filter(|it| it.rank > 0)
    }

    pub(super) fn merge(&mut self, body: &[u8]) {
        merge(&mut self.0, body.try_into().expect("the length was checked with the header"));
    }

    pub(super) fn pack(&self, body: &mut [u8]) {
        pack(&self.0, body.try_into().expect("room was made for all registers"));
    }

    pub fn count(&self) -> Result<i64, Fault> {
        tally(&self.0).cardinality()
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2", "x86_64+ssse3"))]
fn merge(planes: &mut [Plane; 4], body: &[u8; BYTES]) {
    for group in 0..GROUPS {
        let (low, middle, high) = (body[3 * group], body[3 * group + 1], body[3 * group + 2]);
        planes[0][group] = planes[0][group].max(low & MASK);
        planes[1][group] = planes[1][group].max((low >> 6 | middle << 2) & MASK);
        planes[2][group] = planes[2][group].max((middle >> 4 | high << 4) & MASK);
        planes[3][group] = planes[3][group].max(high >> 2);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2", "x86_64+ssse3"))]
fn pack(planes: &[Plane; 4], body: &mut [u8; BYTES]) {
    for group in 0..GROUPS {
        body[3 * group] = planes[0][group] | planes[1][group] << 6;
        body[3 * group + 1] = planes[1][group] >> 2 | planes[2][group] << 4;
        body[3 * group + 2] = planes[2][group] >> 4 | planes[3][group] << 2;
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn tally(planes: &[Plane; 4]) -> Tally {
    // Two passes, so that each has the narrowest lanes that hold its sums.
    let (mut empty, mut saturated, mut sum) = (0u16, 0u16, 0);
    for &rank in planes.as_flattened() {
        empty += u16::from(rank == 0);
        saturated += u16::from(rank == MAX_RANK as u8);
    }
    for &rank in planes.as_flattened() {
        sum += weight(rank);
    }
    Tally { empty: empty.into(), saturated: saturated.into(), weight: sum }
}
