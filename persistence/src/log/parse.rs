//! Finds the next whole piece of a log file in a slice.
//!
//! `Short` is returned only for bytes that could be the start of something sound. At the end of a file
//! it therefore means a torn tail, while `Bad` always means damage.
//!
//! The file may be cut after any piece, and appended to. So what is sound only because a peer wrote on after
//! it does not count until the peer's first write is whole.

use std::ops::Range;

use super::LogPosition;
use super::frame::{self, CLOSING_BYTES, Line, MAX_LINE_BYTES, PEER_SELECT};
use crate::window::{Stop, WINDOW_BYTES};

const MALFORMED: Stop = Stop::Bad("a command is malformed");

pub enum Piece {
    Commands(Range<usize>),
    Mark(LogPosition),
    Nothing,
}

pub struct Parser<'a> {
    pub bytes: &'a [u8],
    pub reaches_file_end: bool,
    /// Any transaction that starts before this index is known to be whole.
    pub vouched: usize,
}

impl Parser<'_> {
    /// The piece at the start of the bytes, and its length.
    pub fn piece(&mut self) -> Result<(Piece, usize), Stop> {
        match self.bytes.first() {
            None => Err(Stop::Short(1)),
            Some(b'*') => self.bare_commands().map(|end| (Piece::Commands(0..end), end)),
            Some(b'#') => match self.line(0)? {
                (Line::Opening { len }, start) => self.batch(start..start + len),
                (Line::Mark(position), end) => Ok((Piece::Mark(position), end)),
                (Line::Annotation, end) => self.annotation_end(end).map(|end| (Piece::Nothing, end)),
                (Line::Closing, _) => Err(Stop::Bad("a batch closes that was never opened")),
            },
            Some(_) => Err(Stop::Bad("neither a command nor a # line starts here")),
        }
    }

    fn line(&self, at: usize) -> Result<(Line, usize), Stop> {
        frame::line(self.bytes, at, self.reaches_file_end)
    }

    /// A line of ours that was torn ends where a peer's line or command starts.
    fn annotation_end(&self, mut end: usize) -> Result<usize, Stop> {
        while self.bytes[end - 1] != b'\n' {
            if self.bytes[end] == b'*' {
                return self.command(end).map(|_| end);
            }
            (_, end) = self.line(end)?;
        }
        Ok(end)
    }

    fn batch(&mut self, commands: Range<usize>) -> Result<(Piece, usize), Stop> {
        let end = commands.end + CLOSING_BYTES;
        let closing = self.bytes.get(commands.end..end);
        if closing.is_some_and(|line| line == frame::closing(crc32fast::hash(&self.bytes[commands.clone()])))
        {
            return Ok((Piece::Commands(commands), end));
        }
        let enough_to_judge = commands.end + MAX_LINE_BYTES + PEER_SELECT.len();
        if self.bytes.len() < enough_to_judge && !self.reaches_file_end {
            Err(Stop::Short(enough_to_judge))
        } else if self.peer_took_over(&commands)? {
            Ok((Piece::Nothing, commands.start))
        } else if closing.is_none() {
            Err(Stop::Short(end))
        } else {
            Err(Stop::Bad("a batch does not match its checksum"))
        }
    }

    /// Whether this batch was torn, and a peer then loaded its whole commands and appended to them.
    /// All of those are then part of the data, and are read as if the opening line were absent.
    fn peer_took_over(&mut self, commands: &Range<usize>) -> Result<bool, Stop> {
        let (mut at, mut transactions) = (commands.start, Ok(0));
        while at <= commands.end {
            while self.bytes.get(at) == Some(&b'#') {
                let Ok((Line::Annotation, end)) = self.line(at) else { return Ok(false) };
                at = end;
            }
            if self.bytes[at..].starts_with(PEER_SELECT) {
                return transactions.and(self.command(at)).map(|_| true);
            }
            let Ok((_, end)) = self.command(at) else { return Ok(false) };
            transactions = transactions.and_then(|_| self.vouched_command(at));
            at = end;
        }
        Ok(false)
    }

    /// The end of a run of commands outside any batch, of which no transaction lacks its end.
    fn bare_commands(&mut self) -> Result<usize, Stop> {
        let mut at = 0;
        while at < WINDOW_BYTES && self.bytes.get(at) == Some(&b'*') {
            match self.vouched_command(at) {
                Ok(end) => at = end,
                Err(stop) if at == 0 => return Err(stop),
                Err(_) => break,
            }
        }
        Ok(at)
    }

    #[inline]
    fn vouched_command(&mut self, at: usize) -> Result<usize, Stop> {
        let (name, end) = self.command(at)?;
        if at >= self.vouched && name.eq_ignore_ascii_case(b"multi") {
            self.vouched = self.transaction_end(end)?;
        }
        Ok(end)
    }

    fn transaction_end(&self, mut at: usize) -> Result<usize, Stop> {
        const UNFINISHED: Stop = Stop::Bad("a transaction has no end");
        loop {
            if self.bytes.get(at) == Some(&b'#') {
                let (Line::Annotation, end) = self.line(at)? else { return Err(UNFINISHED) };
                at = end;
                continue;
            }
            let (name, end) = self.command(at)?;
            if name.eq_ignore_ascii_case(b"exec") || name.eq_ignore_ascii_case(b"discard") {
                return Ok(end);
            }
            if name.eq_ignore_ascii_case(b"multi") {
                return Err(UNFINISHED);
            }
            at = end;
        }
    }

    /// The name and the end of the command at `at`.
    #[inline]
    fn command(&self, at: usize) -> Result<(&[u8], usize), Stop> {
        let (count, at) = self.number(b'*', at)?;
        if count == 0 {
            return Err(MALFORMED);
        }
        let (name, mut at) = self.argument(at)?;
        for _ in 1..count {
            (_, at) = self.argument(at)?;
        }
        Ok((name, at))
    }

    #[inline(always)]
    fn argument(&self, at: usize) -> Result<(&[u8], usize), Stop> {
        let (len, start) = self.number(b'$', at)?;
        match self.line_end(start + len) {
            Ok(end) => Ok((&self.bytes[start..start + len], end)),
            Err(Stop::Short(_)) if self.reaches_file_end && holds_commands(&self.bytes[start..]) => {
                Err(Stop::Bad("a length runs over later commands and past the end of the file"))
            }
            Err(stop) => Err(stop),
        }
    }

    #[inline(always)]
    fn number(&self, tag: u8, start: usize) -> Result<(usize, usize), Stop> {
        if *self.bytes.get(start).ok_or(Stop::Short(start + 1))? != tag {
            return Err(MALFORMED);
        }
        let (mut number, mut at) = (0u32, start + 1);
        while let Some(digit @ b'0'..=b'9') = self.bytes.get(at) {
            let longer = number.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into()));
            (number, at) = (longer.ok_or(MALFORMED)?, at + 1);
        }
        let end = self.line_end(at)?;
        if at == start + 1 { Err(MALFORMED) } else { Ok((number as usize, end)) }
    }

    #[inline(always)]
    fn line_end(&self, at: usize) -> Result<usize, Stop> {
        match self.bytes.get(at..).unwrap_or_default() {
            [b'\r', b'\n', ..] => Ok(at + 2),
            [] | [b'\r'] => Err(Stop::Short(at + 2)),
            _ => Err(MALFORMED),
        }
    }
}

/// Whether some line in `bytes` starts a command. Outside batches there is no checksum, and this is the
/// only sign that an argument's length is false rather than its bytes torn.
#[cold]
fn holds_commands(bytes: &[u8]) -> bool {
    let parser = Parser { bytes, reaches_file_end: false, vouched: 0 };
    memchr::memmem::find_iter(bytes, b"\r\n*")
        .any(|at| parser.number(b'*', at + 2).and_then(|(_, next)| parser.number(b'$', next)).is_ok())
}
