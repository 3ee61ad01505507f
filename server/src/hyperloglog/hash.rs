//! What an element does to a sketch. The hash and its seed are part of the format.

use super::{INDEX_BITS, MAX_RANK, Observation, REGISTERS};

const SEED: u64 = 0xadc8_3b19;

/// The hash's low bits choose a register, and the rank is the place of the lowest one among the others.
#[inline]
pub fn observe(element: &[u8]) -> Observation {
    let hash = murmur_64a(element);
    let rank = ((hash >> INDEX_BITS).trailing_zeros() + 1).min(MAX_RANK as u32);
    Observation { index: hash as usize % REGISTERS, rank: rank as u8 }
}

/// Austin Appleby's MurmurHash64A.
#[inline]
fn murmur_64a(bytes: &[u8]) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ multiply(bytes.len() as u64), |hash, word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}
