//! The sparse form: runs of equal registers, in codes that each store their length less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1rrrrrll            up to 4 registers of rank r + 1
//! ```

use std::ops::Range;

use multiversion::multiversion;

use super::{Fault, Observation, REGISTERS};

pub const MAX_RANK: u8 = 32;
const MAX_RANKED_LEN: usize = 4;
const MAX_SHORT_LEN: usize = 64;

#[inline(always)]
fn looks_wide(byte: u8) -> bool {
    byte >> 6 == 1
}

#[derive(Clone, Copy, Default)]
pub struct Run {
    pub rank: u8,
    pub len: usize,
    /// Whether its code has two bytes.
    pub is_wide: bool,
}

impl Run {
    #[inline(always)]
    fn new(rank: u8, len: usize) -> Self {
        Self { rank, len, is_wide: len > MAX_SHORT_LEN }
    }

    #[inline(always)]
    fn code_bytes(self) -> usize {
        1 + usize::from(self.is_wide)
    }
}

/// Ends early at a code that is cut off.
pub struct Runs<'a>(&'a [u8]);

impl<'a> Runs<'a> {
    /// Refuses codes that do not cover each register once.
    #[inline]
    pub(super) fn checked(codes: &'a [u8]) -> Result<Self, Fault> {
        let end = seek(codes, Position::default(), REGISTERS);
        if (end.offset, end.index) == (codes.len(), REGISTERS) {
            Ok(Self(codes))
        } else {
            Err(Fault::Corrupt)
        }
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    #[inline(always)]
    fn next(&mut self) -> Option<Run> {
        let (run, rest) = match *self.0 {
            [high @ 0x40..0x80, ref rest @ ..] => {
                let (&low, rest) = rest.split_first()?;
                let len = usize::from(u16::from_be_bytes([high & 63, low])) + 1;
                (Run { rank: 0, len, is_wide: true }, rest)
            }
            [code, ref rest @ ..] => {
                let (rank, len) = if code < 0x80 { (0, code) } else { ((code >> 2 & 31) + 1, code & 3) };
                (Run { rank, len: usize::from(len) + 1, is_wide: false }, rest)
            }
            [] => return None,
        };
        self.0 = rest;
        Some(run)
    }
}

/// The start of a code, and its first register.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    offset: usize,
    index: usize,
}

/// Whether a byte is the second of its code. Bytes that look wide alternate as first and second.
#[inline]
fn is_second_byte(codes: &[u8], offset: usize) -> bool {
    codes[..offset].iter().rev().take_while(|&&byte| looks_wide(byte)).count() % 2 == 1
}

/// The code that holds register `index`, or else the end of the whole codes.
#[inline]
fn seek(codes: &[u8], mut at: Position, index: usize) -> Position {
    // Skipping looks two bytes back, and a near target is not worth it.
    let mut steps_before_skip = 4;
    while let Some(run) = Runs(&codes[at.offset..]).next().filter(|run| at.index + run.len <= index) {
        at = Position { offset: at.offset + run.code_bytes(), index: at.index + run.len };
        steps_before_skip -= 1;
        if steps_before_skip == 0 && codes.len() - at.offset > BLOCK_BYTES {
            at = skip_blocks(codes, at, index);
        }
    }
    at
}

const BLOCK_BYTES: usize = 32;

/// Passes whole blocks of codes that end by register `index`, with each byte in a vector lane.
///
/// A byte is a second one if the byte before it looks wide and the one before that does not. That fails only
/// after three in a row look wide, which takes two adjacent runs of zeros, and there the skipping stops.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn skip_blocks(codes: &[u8], mut at: Position, index: usize) -> Position {
    while let Some(window) = codes[at.offset - 2..].first_chunk::<{ BLOCK_BYTES + 3 }>() {
        let (mut len, mut is_irregular) = (0u32, false);
        for lane in 0..BLOCK_BYTES {
            let (earlier, before) = (looks_wide(window[lane]), looks_wide(window[lane + 1]));
            let (byte, next) = (window[lane + 2], window[lane + 3]);
            let low = if looks_wide(byte) { next } else { byte & if byte < 0x80 { 63 } else { 3 } };
            let high = if looks_wide(byte) { byte & 63 } else { 0 };
            let run_len = (u16::from(high) << 8 | u16::from(low)) + 1;
            len += u32::from(if before & !earlier { 0 } else { run_len });
            is_irregular |= earlier & before & looks_wide(byte);
        }
        if is_irregular || at.index + len as usize > index {
            break;
        }
        at = Position { offset: at.offset + BLOCK_BYTES, index: at.index + len as usize };
    }
    Position { offset: at.offset + usize::from(is_second_byte(codes, at.offset)), ..at }
}

/// How many joins are tried after a change. Redis's strings depend on it, so ours must.
const JOIN_TRIES: usize = 5;

/// New codes for some old ones.
pub(super) struct Edit {
    pub removed: Range<usize>,
    /// What splitting the run adds before any joining, which is what counts against the limit on size.
    pub growth: usize,
    codes: [u8; 2 * (JOIN_TRIES + 1)],
    len: usize,
}

impl Edit {
    pub fn codes(&self) -> &[u8] {
        &self.codes[..self.len]
    }

    #[inline]
    fn push(&mut self, run: Run) {
        let [high, low] = (run.len as u16 - 1).to_be_bytes();
        let code = match run.rank {
            0 if run.is_wide => [0x40 | high, low],
            0 => [low, 0],
            rank => [0x80 | (rank - 1) << 2 | low, 0],
        };
        self.codes[self.len..][..2].copy_from_slice(&code);
        self.len += run.code_bytes();
    }
}

/// The edit that raises a register in checked codes, unless it is high enough. It is of no use for a rank
/// above [`MAX_RANK`]. `position` speeds up rising indexes, and holds once the edit is made.
#[inline]
pub(super) fn raise(
    codes: &[u8],
    position: &mut Position,
    Observation { index, rank }: Observation,
) -> Option<Edit> {
    let at = seek(codes, if position.index <= index { *position } else { Position::default() }, index);
    *position = at;
    let mut following = Runs(&codes[at.offset..]);
    let old = following.next().filter(|run| run.rank < rank)?;

    let previous = at.offset.checked_sub(1).and_then(|last| {
        let offset = last - usize::from(is_second_byte(codes, last));
        Runs(&codes[offset..])
            .next()
            .inspect(|run| *position = Position { offset, index: at.index - run.len })
    });
    let lens = [(old.rank, index - at.index), (rank, 1), (old.rank, at.index + old.len - 1 - index)];
    let parts = lens.into_iter().filter(|&(_, len)| len > 0).map(|(rank, len)| Run::new(rank, len));
    let growth = parts.clone().map(Run::code_bytes).sum::<usize>().saturating_sub(old.code_bytes());

    // At most four runs come before those that follow, so the tries take them all in.
    let mut runs = previous.into_iter().chain(parts).chain(following.by_ref());
    let mut edit = Edit { removed: 0..0, growth, codes: [0; _], len: 0 };
    let mut open = runs.next()?;
    for run in runs.take(JOIN_TRIES) {
        if run.rank > 0 && run.rank == open.rank && open.len + run.len <= MAX_RANKED_LEN {
            open.len += run.len;
        } else {
            edit.push(std::mem::replace(&mut open, run));
        }
    }
    edit.push(open);
    edit.removed = position.offset..codes.len() - following.0.len();
    Some(edit)
}
