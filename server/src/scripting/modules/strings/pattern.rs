//! Lua 5.1's string patterns.
//!
//! A pattern has no alternatives, so it compiles to a row of steps, and each capture has fixed ends in it.
//! Matching backtracks over the repetitions. That can take exponential time, as in any Lua, so it reports its
//! work as it goes and can be stopped. Lua finds a fault in a pattern only when a match gets that far, so a
//! fault is a step too.

use smallvec::SmallVec;

use crate::scripting::lua::Raise;

const MAX_CAPTURES: usize = 32;

/// Whether a byte may mean more than itself.
#[inline(always)]
pub fn is_special(byte: &u8) -> bool {
    matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-')
}

/// What a pattern can take when compiled and matched. Each special byte adds at most two steps, and a vector may
/// have as much room again.
#[inline(always)]
pub fn max_bytes(source: &[u8]) -> usize {
    source.iter().filter(|byte| is_special(byte)).count() * 4 * (size_of::<Step<'_>>() + size_of::<Choice>())
}

#[derive(Clone, Copy)]
struct ByteSet([u64; 4]);

impl ByteSet {
    const NONE: Self = Self([0; 4]);

    /// From pairs of a first and a last byte.
    const fn of_ranges(mut ends: &[u8]) -> Self {
        let mut set = Self::NONE;
        while let [first, last, rest @ ..] = ends {
            let mut byte = *first as usize;
            while byte <= *last as usize {
                set.0[byte / 64] |= 1 << (byte % 64);
                byte += 1;
            }
            ends = rest;
        }
        set
    }

    fn of(byte: u8) -> Self {
        Self::of_ranges(&[byte, byte])
    }

    /// What `%` and this byte stand for.
    fn escaped(byte: u8) -> Self {
        let class = match byte.to_ascii_lowercase() {
            b'a' => const { Self::of_ranges(b"AZaz") },
            b'c' => const { Self::of_ranges(b"\x00\x1f\x7f\x7f") },
            b'd' => const { Self::of_ranges(b"09") },
            b'l' => const { Self::of_ranges(b"az") },
            b'p' => const { Self::of_ranges(b"!/:@[`{~") },
            b's' => const { Self::of_ranges(b"\t\r  ") },
            b'u' => const { Self::of_ranges(b"AZ") },
            b'w' => const { Self::of_ranges(b"09AZaz") },
            b'x' => const { Self::of_ranges(b"09AFaf") },
            b'z' => Self::of(0),
            _ => return Self::of(byte),
        };
        if byte.is_ascii_uppercase() { class.inverse() } else { class }
    }

    /// Reads what follows a `[`.
    fn bracketed(source: &mut &[u8]) -> Result<Self, &'static str> {
        let start = usize::from(source.first() == Some(&b'^'));
        // The first member may be a `]`.
        let mut end = start;
        while end == start || source.get(end) != Some(&b']') {
            end += if *source.get(end).ok_or("malformed pattern (missing ']')")? == b'%' { 2 } else { 1 };
        }
        let (mut set, mut at) = (Self::NONE, start);
        while at < end {
            let (members, len) = match source[at..=end] {
                [b'%', byte, ..] => (Self::escaped(byte), 2),
                [first, b'-', last, _, ..] => (Self::of_ranges(&[first, last]), 3),
                _ => (Self::of(source[at]), 1),
            };
            set = Self(std::array::from_fn(|word| set.0[word] | members.0[word]));
            at += len;
        }
        *source = &source[end + 1..];
        Ok(if start == 1 { set.inverse() } else { set })
    }

    fn inverse(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    /// How many bytes at the start of `text` are in the set.
    #[inline(always)]
    fn span(&self, text: &[u8]) -> usize {
        if self.0 == [u64::MAX; 4] {
            return text.len();
        }
        text.iter().position(|&byte| !self.has(byte)).unwrap_or(text.len())
    }

    #[inline(always)]
    fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }
}

#[derive(Clone, Copy)]
enum Step<'p> {
    Literal(&'p [u8]),
    One(ByteSet),
    /// As many as there are, or up to one, and then fewer.
    Most {
        set: ByteSet,
        min: u8,
        is_single: bool,
    },
    /// None, and then more.
    Fewest(ByteSet),
    Open(usize),
    Close(usize),
    /// The text of a capture, again.
    Again(usize),
    Balanced(u8, u8),
    Frontier(ByteSet),
    End,
    Fault(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Position,
    Unfinished,
}

/// Its ends are those of the last match.
#[derive(Clone, Copy)]
pub struct Capture {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

/// A repetition that could end elsewhere.
struct Choice {
    step: usize,
    /// Where it ends now.
    end: usize,
    /// Where it ends at the earliest.
    first_end: usize,
}

#[derive(Default)]
pub struct Pattern<'p> {
    steps: SmallVec<[Step<'p>; 12]>,
    choices: SmallVec<[Choice; 8]>,
    pub captures: SmallVec<[Capture; 4]>,
    /// Whether it matches only where the search starts.
    pub is_anchored: bool,
}

impl<'p> Pattern<'p> {
    /// Fills in an empty pattern, which is too large to move cheaply.
    pub fn compile(&mut self, mut source: &'p [u8], may_anchor: bool) {
        if let (true, [b'^', rest @ ..]) = (may_anchor, source) {
            (self.is_anchored, source) = (true, rest);
        }
        while !source.is_empty() {
            match self.read_step(&mut source) {
                Ok(step) => self.steps.push(step),
                Err(message) => return self.steps.push(Step::Fault(message)),
            }
        }
    }

    #[inline(always)]
    fn read_step(&mut self, source: &mut &'p [u8]) -> Result<Step<'p>, &'static str> {
        let is_repeated = |at: usize| matches!(source.get(at + 1), Some(b'*' | b'+' | b'-' | b'?'));
        let literal_len = (0..source.len())
            .take_while(|&at| {
                !matches!(source[at], b'(' | b')' | b'%' | b'.' | b'[' | b'$') && !is_repeated(at)
            })
            .count();
        let (step, len) = match **source {
            _ if literal_len > 0 => (Step::Literal(&source[..literal_len]), literal_len),
            [b'(', ..] if self.captures.len() == MAX_CAPTURES => return Err("too many captures"),
            [b'(', b')', ..] => (self.open(Kind::Position), 2),
            [b'(', ..] => (self.open(Kind::Unfinished), 1),
            [b')', ..] => {
                let open = self.captures.iter().rposition(|capture| capture.kind == Kind::Unfinished);
                let index = open.ok_or("invalid pattern capture")?;
                self.captures[index].kind = Kind::Text;
                (Step::Close(index), 1)
            }
            [b'$'] => (Step::End, 1),
            [b'%', b'b', open, close, ..] => (Step::Balanced(open, close), 4),
            [b'%', b'b', ..] => return Err("unbalanced pattern"),
            [b'%', b'f', b'[', ..] => {
                *source = &source[3..];
                (Step::Frontier(ByteSet::bracketed(source)?), 0)
            }
            [b'%', b'f', ..] => return Err("missing '[' after '%f' in pattern"),
            [b'%', digit @ b'0'..=b'9', ..] => {
                let index = usize::from(digit.wrapping_sub(b'1'));
                match self.captures.get(index).map(|capture| capture.kind) {
                    Some(Kind::Text) => (Step::Again(index), 2),
                    Some(Kind::Position) => (Step::One(ByteSet::NONE), 2),
                    _ => return Err("invalid capture index"),
                }
            }
            _ => (read_repetition(source)?, 0),
        };
        *source = &source[len..];
        Ok(step)
    }

    fn open(&mut self, kind: Kind) -> Step<'p> {
        self.captures.push(Capture { kind, start: 0, end: 0 });
        Step::Open(self.captures.len() - 1)
    }

    /// The ends of the first match from `start` on. `spend` is told of the work, in bytes looked at.
    #[inline]
    pub fn find(
        &mut self,
        text: &[u8],
        mut start: usize,
        mut spend: impl FnMut(usize) -> Result<(), Raise>,
    ) -> Result<Option<(usize, usize)>, Raise> {
        while start <= text.len() {
            if !self.is_anchored {
                let skipped = self.skip(&text[start..]);
                spend(skipped.unwrap_or(text.len() - start))?;
                let Some(skipped) = skipped else { break };
                start += skipped;
            }
            match self.match_at(text, start, &mut spend)? {
                Some(end) => return Ok(Some((start, end))),
                None if self.is_anchored => break,
                None => start += 1,
            }
        }
        Ok(None)
    }

    /// How far it is to a byte that a match can begin with.
    #[inline(always)]
    fn skip(&self, text: &[u8]) -> Option<usize> {
        match self.steps.iter().find(|step| !matches!(step, Step::Open(_))) {
            Some(Step::Literal(literal)) => memchr::memchr(literal[0], text),
            Some(Step::One(set) | Step::Most { set, min: 1, .. }) => {
                text.iter().position(|&byte| set.has(byte))
            }
            _ => Some(0),
        }
    }

    #[inline(always)]
    fn match_at(
        &mut self,
        text: &[u8],
        mut at: usize,
        spend: &mut impl FnMut(usize) -> Result<(), Raise>,
    ) -> Result<Option<usize>, Raise> {
        let Self { steps, choices, captures, .. } = self;
        let (steps, captures) = (steps.as_slice(), captures.as_mut_slice());
        choices.clear();
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            let rest = &text[at..];
            let literally = |literal: &[u8]| (rest.starts_with(literal), literal.len());
            // Whether the step matches, and how many bytes it took or looked at.
            let (is_match, len) = match *step {
                Step::Literal(literal) => literally(literal),
                Step::Again(index) => literally(&text[captures[index].start..captures[index].end]),
                Step::One(ref set) => (rest.first().is_some_and(|&byte| set.has(byte)), 1),
                Step::Most { ref set, min, is_single } => {
                    let reach = if is_single { &rest[..rest.len().min(1)] } else { rest };
                    let len = set.span(reach);
                    if len > min.into() {
                        choices.push(Choice { step: next, end: at + len, first_end: at + usize::from(min) });
                    }
                    (len >= min.into(), len)
                }
                Step::Fewest(_) => {
                    choices.push(Choice { step: next, end: at, first_end: at });
                    (true, 0)
                }
                Step::Open(index) => {
                    captures[index].start = at;
                    (true, 0)
                }
                Step::Close(index) => {
                    captures[index].end = at;
                    (true, 0)
                }
                Step::Balanced(open, close) => balanced(rest, open, close),
                Step::Frontier(ref set) => {
                    let [before, after] = [text[..at].last(), rest.first()].map(|byte| *byte.unwrap_or(&0));
                    (!set.has(before) && set.has(after), 0)
                }
                Step::End => (rest.is_empty(), 0),
                Step::Fault(message) => return Err(Raise::located(message)),
            };
            let mut work = len + 8;
            let onward = if is_match {
                Some((next + 1, at + len))
            } else {
                backtrack(choices, steps, text, &mut work)
            };
            spend(work)?;
            let Some(onward) = onward else { return Ok(None) };
            (next, at) = onward;
        }
        Ok(Some(at))
    }
}

/// Reads a set of bytes, and any sign of repetition after it.
#[inline(always)]
fn read_repetition(source: &mut &[u8]) -> Result<Step<'static>, &'static str> {
    let set = match *source.split_off_first().expect("the caller saw it") {
        b'.' => ByteSet::NONE.inverse(),
        b'%' => ByteSet::escaped(*source.split_off_first().ok_or("malformed pattern (ends with '%')")?),
        b'[' => ByteSet::bracketed(source)?,
        byte => ByteSet::of(byte),
    };
    let step = match source.first() {
        Some(b'-') => Step::Fewest(set),
        Some(&sign @ (b'*' | b'+' | b'?')) => {
            Step::Most { set, min: (sign == b'+').into(), is_single: sign == b'?' }
        }
        _ => return Ok(Step::One(set)),
    };
    *source = &source[1..];
    Ok(step)
}

/// Moves the end of the last repetition that has another, and gives the step and the place to go on from.
/// Adds the ends that it tries to `work`.
#[inline(always)]
fn backtrack(
    choices: &mut SmallVec<[Choice; 8]>,
    steps: &[Step<'_>],
    text: &[u8],
    work: &mut usize,
) -> Option<(usize, usize)> {
    loop {
        let choice = choices.last_mut()?;
        // Ends that the next step would refuse at its first byte are passed over.
        let wanted = if let Some(Step::Literal(literal)) =
            steps[choice.step + 1..].iter().find(|step| !matches!(step, Step::Open(_) | Step::Close(_)))
        {
            Some(literal[0])
        } else {
            None
        };
        let step = &steps[choice.step];
        loop {
            match step {
                Step::Fewest(set) if text.get(choice.end).is_some_and(|&byte| set.has(byte)) => {
                    choice.end += 1
                }
                Step::Most { .. } if choice.end > choice.first_end => choice.end -= 1,
                _ => break,
            }
            *work += 1;
            if wanted.is_none() || text.get(choice.end).copied() == wanted {
                return Some((choice.step + 1, choice.end));
            }
        }
        choices.pop();
    }
}

/// Whether `text` begins with a balanced pair, and how far that took to tell.
fn balanced(text: &[u8], open: u8, close: u8) -> (bool, usize) {
    if text.first() != Some(&open) {
        return (false, 0);
    }
    let mut depth = 1;
    let end = memchr::memchr2_iter(open, close, &text[1..]).find(|&at| {
        depth += if text[at + 1] == close { -1 } else { 1 };
        depth == 0
    });
    end.map_or((false, text.len()), |at| (true, at + 2))
}
