//! Counting, finding and combining bits at the speed of memory. Bit 0 is the highest of the first byte.
//!
//! The loops are plain ones that the compiler vectorises. Each is built for several generations of x86-64,
//! and the best that the processor has is chosen when it first runs. Every arm64 has NEON.

use std::ops::Range;

use multiversion::multiversion;

/// Splits a range of bits, which must not be empty, into its first byte, the whole bytes after that, and its
/// last byte. `select` is given the outer bytes, each with a mask of its bits that are in the range.
fn split(bytes: &[u8], bits: Range<usize>, select: impl Fn(u8, u8) -> u8) -> (u8, &[u8], u8) {
    let last_bit = bits.end - 1;
    let (first_mask, last_mask) = (0xff >> (bits.start % 8), 0xff << (7 - last_bit % 8));
    match &bytes[bits.start / 8..=last_bit / 8] {
        [first, middle @ .., last] => (select(*first, first_mask), middle, select(*last, last_mask)),
        only => (select(only[0], first_mask & last_mask), &[], 0),
    }
}

/// How many of these bits are set.
pub fn count(bytes: &[u8], bits: Range<usize>) -> usize {
    if bits.is_empty() {
        return 0;
    }
    let (first, middle, last) = split(bytes, bits, |byte, mask| byte & mask);
    (first.count_ones() + last.count_ones()) as usize + count_in_bytes(middle)
}

#[multiversion(targets("x86_64+avx512f+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt", "x86_64+popcnt"))]
fn count_in_bytes(bytes: &[u8]) -> usize {
    let (words, tail) = bytes.as_chunks();
    let mut count = 0;
    for word in words {
        count += u64::from_ne_bytes(*word).count_ones() as usize;
    }
    for byte in tail {
        count += byte.count_ones() as usize;
    }
    count
}

/// The first of these bits that is `wanted`.
pub fn find(bytes: &[u8], bits: Range<usize>, wanted: bool) -> Option<usize> {
    if bits.is_empty() {
        return None;
    }
    let (start, unwanted) = (bits.start / 8, if wanted { 0 } else { 0xff });
    let (first, middle, last) = split(bytes, bits, |byte, mask| (byte ^ unwanted) & mask);
    let (at, found) = if first != 0 {
        (start, first)
    } else {
        let skipped = run_len(middle, unwanted);
        (start + 1 + skipped, middle.get(skipped).map_or(last, |byte| byte ^ unwanted))
    };
    (found != 0).then(|| at * 8 + found.leading_zeros() as usize)
}

/// How many times `byte` stands at the start of `bytes`.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn run_len(bytes: &[u8], byte: u8) -> usize {
    let len = run_len_in_steps::<512>(bytes, byte);
    let len = len + run_len_in_steps::<16>(&bytes[len..], byte);
    len + run_len_in_steps::<1>(&bytes[len..], byte)
}

#[inline(always)]
fn run_len_in_steps<const STEP: usize>(bytes: &[u8], byte: u8) -> usize {
    let mut len = 0;
    for block in bytes.as_chunks::<STEP>().0 {
        let mut differences = 0;
        for other in block {
            differences |= other ^ byte;
        }
        if differences != 0 {
            break;
        }
        len += STEP;
    }
    len
}

/// Which bits are set in the result of [`combine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    And,
    Or,
    Xor,
    /// Those that are clear in the first source.
    Not,
    /// Those of the first source that no other has.
    Diff,
    /// Those of the other sources that the first lacks.
    Diff1,
    /// Those of the first source that any other has.
    AndOr,
    /// Those that exactly one source has.
    One,
}

/// A block of the result stays in the first-level cache while every source is merged into it.
const BLOCK_BYTES: usize = 4096;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// The result is as long as the longest source, and shorter ones go on with zeros.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn combine(operation: Operation, first: &[u8], mut others: Vec<&[u8]>) -> Vec<u8> {
    let len = others.iter().map(|other| other.len()).fold(first.len(), usize::max);
    let (mut result, mut seen_twice, other_count) = (Vec::with_capacity(len), Vec::new(), others.len());
    while result.len() < len {
        // A block ends where a source does, so that each source has all of it or none.
        let start = result.len();
        others.retain(|other| other.len() > start);
        let ends = others.iter().chain([&first]).map(|source| source.len()).filter(|&end| end > start);
        let block = start..ends.fold(start + BLOCK_BYTES, usize::min);
        let zeros = &ZEROS[..block.len()];
        let first = first.get(block.clone()).unwrap_or(zeros);
        let mut rest = others.iter().map(|other| &other[block.clone()]);
        match operation {
            Operation::And if rest.len() < other_count => result.extend_from_slice(zeros),
            Operation::And => append_merged(&mut result, first, rest, |a, b| a & b),
            Operation::Or => append_merged(&mut result, first, rest, |a, b| a | b),
            Operation::Xor => append_merged(&mut result, first, rest, |a, b| a ^ b),
            Operation::Diff => append_merged(&mut result, first, rest, |a, b| a & !b),
            Operation::Not => result.extend(first.iter().map(|byte| !byte)),
            Operation::Diff1 | Operation::AndOr => {
                let flip = if operation == Operation::Diff1 { 0xff } else { 0 };
                append_merged(&mut result, rest.next().unwrap_or(zeros), rest, |a, b| a | b);
                merge(&mut result[start..], first, |any, first| any & (first ^ flip));
            }
            Operation::One => {
                result.extend_from_slice(first);
                zeros.clone_into(&mut seen_twice);
                for other in rest {
                    for ((seen, twice), byte) in result[start..].iter_mut().zip(&mut seen_twice).zip(other) {
                        *twice |= *seen & byte;
                        *seen |= byte;
                    }
                }
                merge(&mut result[start..], &seen_twice, |seen, twice| seen & !twice);
            }
        }
    }
    result
}

#[inline(always)]
fn append_merged<'a>(
    result: &mut Vec<u8>,
    first: &[u8],
    mut rest: impl Iterator<Item = &'a [u8]>,
    join: impl Fn(u8, u8) -> u8 + Copy,
) {
    let start = result.len();
    match rest.next() {
        Some(second) => result.extend(first.iter().zip(second).map(move |(&a, &b)| join(a, b))),
        None => result.extend_from_slice(first),
    }
    for other in rest {
        merge(&mut result[start..], other, join);
    }
}

#[inline(always)]
fn merge(block: &mut [u8], other: &[u8], join: impl Fn(u8, u8) -> u8) {
    for (byte, &other) in block.iter_mut().zip(other) {
        *byte = join(*byte, other);
    }
}

/// The bytes that hold `width` bits from `offset` on, and how many bits of the last come after them.
#[inline(always)]
pub fn span(offset: usize, width: usize) -> (Range<usize>, usize) {
    let end = (offset + width).div_ceil(8);
    (offset / 8..end, end * 8 - offset - width)
}

/// Reads 1 to 64 bits. Those past the end are zero.
#[inline(always)]
pub fn read(bytes: &[u8], offset: usize, width: usize) -> u64 {
    let (span, after) = span(offset, width);
    let window = span.fold(0, |window: u128, at| window << 8 | u128::from(*bytes.get(at).unwrap_or(&0)));
    (window >> after) as u64 & (u64::MAX >> (64 - width))
}

/// Inverts the bits that are set in `flips`, whose lowest stands `after` bits from the end of `bytes`.
#[inline(always)]
pub fn flip(bytes: &mut [u8], after: usize, flips: u64) {
    let flips = (u128::from(flips) << after).to_le_bytes();
    bytes.iter_mut().rev().zip(flips).for_each(|(byte, flips)| *byte ^= flips);
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::Operation::*;
    use super::*;

    fn bit(bytes: &[u8], at: usize) -> bool {
        bytes.get(at / 8).is_some_and(|byte| byte & (0x80 >> (at % 8)) != 0)
    }

    /// Noise, or one long run with a few flaws.
    fn bitmap(rng: &mut Rng, most_bytes: usize) -> Vec<u8> {
        let most_bytes = rng.choice([3, 40, most_bytes]).unwrap();
        let mut bytes = vec![rng.choice([0, 0xff]).unwrap(); rng.usize(..most_bytes)];
        if rng.bool() {
            rng.fill(&mut bytes);
        }
        for at in rng.choose_multiple(0..bytes.len(), 2) {
            bytes[at] ^= 1 << rng.u8(..8);
        }
        bytes
    }

    #[test]
    fn counting_and_finding_agree_with_a_walk_over_the_bits() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..1000 {
            let bytes = bitmap(rng, 3000);
            let bits = rng.usize(..=bytes.len() * 4)..rng.usize(..=bytes.len() * 8);
            assert_eq!(count(&bytes, bits.clone()), bits.clone().filter(|&at| bit(&bytes, at)).count());
            for wanted in [false, true] {
                assert_eq!(
                    find(&bytes, bits.clone(), wanted),
                    bits.clone().find(|&at| bit(&bytes, at) == wanted)
                );
            }
        }
    }

    #[test]
    fn combining_agrees_with_a_tally_of_each_bit() {
        let rng = &mut Rng::with_seed(1);
        for operation in [And, Or, Xor, Not, Diff, Diff1, AndOr, One].repeat(25) {
            let other_count = if operation == Not { 0 } else { rng.usize(..5) };
            let first = bitmap(rng, 3 * BLOCK_BYTES);
            let others: Vec<_> = (0..other_count).map(|_| bitmap(rng, 3 * BLOCK_BYTES)).collect();
            let result = combine(operation, &first, others.iter().map(Vec::as_slice).collect());
            assert_eq!(Some(result.len()), others.iter().chain([&first]).map(Vec::len).max());
            for at in (0..result.len() * 8).step_by(7) {
                let (in_first, in_others) =
                    (bit(&first, at), others.iter().filter(|other| bit(other, at)).count());
                let total = in_others + usize::from(in_first);
                let expected = match operation {
                    And => total == other_count + 1,
                    Or => total > 0,
                    Xor => total % 2 == 1,
                    Not => !in_first,
                    Diff => in_first && in_others == 0,
                    Diff1 => !in_first && in_others > 0,
                    AndOr => in_first && in_others > 0,
                    One => total == 1,
                };
                assert_eq!(bit(&result, at), expected, "{operation:?} at {at}");
            }
        }
    }
}
