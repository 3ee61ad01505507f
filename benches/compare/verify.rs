//! Checks replies as they arrive, in pieces of any size, without storing them.

use std::mem;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

pub enum Check {
    /// Exactly this part of the expected bytes.
    Bytes(Range<usize>),
    /// So many values whose content cannot be foretold.
    Values(Kind, usize),
}

/// No kind admits an error, and only `Any` admits a nil, at any depth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Integer,
    Bulk,
    /// An array that is not empty.
    Array,
    Present,
    Any,
}

/// How far one connection has come through the replies to its batch.
#[derive(Default)]
pub struct Verifier {
    check: usize,
    /// Bytes or values of that check already seen.
    seen: usize,
    nested_values_left: usize,
    bulk_bytes_left: usize,
    partial_line: Vec<u8>,
}

impl Verifier {
    /// Returns whether the last reply is now complete, and is then ready for the next batch.
    pub fn feed(&mut self, checks: &[Check], expected: &[u8], mut input: &[u8]) -> Result<bool> {
        while let Some(check) = checks.get(self.check) {
            let complete = match check {
                Check::Bytes(range) => self.bytes(&expected[range.clone()], &mut input)?,
                &Check::Values(kind, count) => self.values(kind, count, &mut input)?,
            };
            if !complete {
                return Ok(false);
            }
            self.check += 1;
            self.seen = 0;
        }
        ensure!(input.is_empty(), "got `{}` after the last reply", excerpt(input));
        self.check = 0;
        Ok(true)
    }

    fn bytes(&mut self, expected: &[u8], input: &mut &[u8]) -> Result<bool> {
        let wanted = &expected[self.seen..];
        let (got, rest) = input.split_at(wanted.len().min(input.len()));
        if !wanted.starts_with(got) {
            let same = wanted.iter().zip(got).take_while(|(a, b)| a == b).count();
            let from = same.saturating_sub(16);
            bail!("expected `{}`, got `{}`", excerpt(&wanted[from..]), excerpt(&input[from..]));
        }
        self.seen += got.len();
        *input = rest;
        Ok(self.seen == expected.len())
    }

    fn values(&mut self, kind: Kind, count: usize, input: &mut &[u8]) -> Result<bool> {
        loop {
            let skipped = self.bulk_bytes_left.min(input.len());
            self.bulk_bytes_left -= skipped;
            *input = &input[skipped..];
            if self.seen == count && self.nested_values_left == 0 {
                return Ok(self.bulk_bytes_left == 0);
            }
            let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
                self.partial_line.extend_from_slice(input);
                return Ok(false);
            };
            if self.partial_line.is_empty() {
                self.line(kind, &input[..end])?;
            } else {
                let mut line = mem::take(&mut self.partial_line);
                line.extend_from_slice(&input[..end]);
                self.line(kind, &line)?;
            }
            *input = &input[end + 1..];
        }
    }

    fn line(&mut self, mut kind: Kind, line: &[u8]) -> Result<()> {
        if self.nested_values_left == 0 {
            self.seen += 1;
        } else {
            self.nested_values_left -= 1;
            kind = if kind == Kind::Any { kind } else { Kind::Present };
        }
        let free = matches!(kind, Kind::Present | Kind::Any);
        let fits = match line {
            b"$-1\r" | b"*-1\r" | b"_\r" => kind == Kind::Any,
            [b':', ..] => free || kind == Kind::Integer,
            [b'+' | b',' | b'#', ..] => free,
            [b'$', length @ .., b'\r'] => {
                self.bulk_bytes_left = number(length)? + 2;
                free || kind == Kind::Bulk
            }
            [marker @ (b'*' | b'~' | b'%'), count @ .., b'\r'] => {
                let count = number(count)?;
                self.nested_values_left += if *marker == b'%' { 2 * count } else { count };
                free || (kind == Kind::Array && count > 0)
            }
            _ => false,
        };
        ensure!(fits, "expected a reply of the kind {kind:?}, got `{}`", excerpt(line));
        Ok(())
    }
}

fn number(digits: &[u8]) -> Result<usize> {
    let push =
        |sum: usize, &digit: &u8| sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize);
    digits.iter().try_fold(0, push).with_context(|| format!("bad length `{}`", excerpt(digits)))
}

fn excerpt(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(100)].escape_ascii().to_string()
}
