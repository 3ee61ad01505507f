//! A sliding view of a stream, for parsers that work on slices and try again when one runs short.

use std::io::{self, Read};

/// Large enough to make system calls rare, small enough to stay in the CPU's cache.
pub(crate) const WINDOW_BYTES: usize = 128 << 10;

/// Why a parser could not finish on the bytes it was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The slice would have to be at least this long.
    Short(usize),
    Bad(&'static str),
}

pub(crate) struct Window<R> {
    source: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been parsed.
    pub parsed: usize,
    filled: usize,
    /// The stream offset of the buffer's first byte.
    origin: u64,
}

impl<R: Read> Window<R> {
    pub fn new(source: R, origin: u64, capacity: usize) -> Self {
        Self { source, buffer: vec![0; capacity.clamp(1, WINDOW_BYTES)], parsed: 0, filled: 0, origin }
    }

    /// All bytes in view, parsed or not. Their indices hold until the next `fill`.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    #[inline]
    pub fn unparsed(&self) -> &[u8] {
        &self.buffer[self.parsed..self.filled]
    }

    #[inline]
    pub fn offset_of(&self, index: usize) -> u64 {
        self.origin + index as u64
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset_of(self.parsed)
    }

    /// Drops the parsed bytes and reads until `wanted` are in view; false if the stream ends first.
    ///
    /// The buffer grows only as bytes arrive, so a false length costs no more than the input holds.
    pub fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        self.buffer.copy_within(self.parsed..self.filled, 0);
        self.origin += self.parsed as u64;
        self.filled -= self.parsed;
        self.parsed = 0;
        if self.buffer.len() > 8 * WINDOW_BYTES && wanted.max(self.filled) <= WINDOW_BYTES {
            self.buffer.truncate(WINDOW_BYTES);
            self.buffer.shrink_to_fit();
        }
        while self.filled < wanted {
            if self.filled == self.buffer.len() {
                let growth = self.filled.min((wanted - self.filled).saturating_add(WINDOW_BYTES));
                self.buffer.try_reserve_exact(growth)?;
                self.buffer.resize(self.filled + growth, 0);
            }
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
