//! Reads the commands of one log file.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::LogPosition;
use super::parse::{Parser, Piece};
use crate::disk::{File, FileReader};
use crate::window::{Stop, WINDOW_BYTES, Window};

pub enum Scanned {
    /// For [`Scanner::commands`].
    Commands(Range<usize>),
    End,
    /// The rest of the file is an unfinished piece, zeros, or one and then the other.
    Torn,
    Damaged(&'static str),
}

/// Holds a fixed window of the file, or one whole batch or transaction where that is larger.
pub struct Scanner {
    window: Window<FileReader>,
    /// Where the file's trailing zeros start. Every piece ends in a newline, so none is lost by this.
    data_end: u64,
    pub file_end: u64,
    vouched_until: u64,
    pub position: Option<LogPosition>,
}

impl Scanner {
    pub fn new(file: Arc<dyn File>, start: u64, position: Option<LogPosition>) -> io::Result<Self> {
        let file_end = file.size()?.max(start);
        let data_end = end_of_data(&file, start, file_end)?;
        let capacity = (data_end - start).try_into().unwrap_or(usize::MAX);
        let window = Window::new(FileReader::range(file, start, data_end), start, capacity);
        Ok(Self { window, data_end, file_end, vouched_until: 0, position })
    }

    /// The end of the last whole piece.
    pub fn offset(&self) -> u64 {
        self.window.offset()
    }

    /// The file offset and the bytes of the latest result.
    pub fn commands(&self, range: Range<usize>) -> (u64, &[u8]) {
        (self.window.offset_of(range.start), &self.window.bytes()[range])
    }

    pub fn scan(&mut self) -> io::Result<Scanned> {
        loop {
            let (bytes, start, offset) = (self.window.unparsed(), self.window.parsed, self.offset());
            let reaches_file_end = offset + bytes.len() as u64 == self.data_end;
            let vouched = self.vouched_until.saturating_sub(offset) as usize;
            let mut parser = Parser { bytes, reaches_file_end, vouched };
            let (piece, len) = match parser.piece() {
                Ok(found) => found,
                Err(Stop::Bad(reason)) => return Ok(Scanned::Damaged(reason)),
                Err(Stop::Short(_)) if offset == self.file_end => return Ok(Scanned::End),
                Err(Stop::Short(_)) if reaches_file_end => return Ok(Scanned::Torn),
                Err(Stop::Short(len)) => {
                    // Growing by a share keeps the rescans of a long transaction linear.
                    let wanted = len.max(bytes.len() + bytes.len() / 2) as u64;
                    if !self.window.fill(wanted.min(self.data_end - offset) as usize)? {
                        return Err(io::Error::other("a log file shrank while it was being read"));
                    }
                    continue;
                }
            };
            self.vouched_until = offset + parser.vouched as u64;
            if let Piece::Mark(mark) = piece
                && *self.position.get_or_insert(mark) != mark
            {
                return Ok(Scanned::Damaged("this does not continue what precedes it in the log"));
            }
            self.window.parsed += len;
            if let Piece::Commands(range) = piece {
                if let Some(position) = &mut self.position {
                    position.offset += range.len() as u64;
                }
                return Ok(Scanned::Commands(start + range.start..start + range.end));
            }
        }
    }
}

fn end_of_data(file: &Arc<dyn File>, start: u64, mut end: u64) -> io::Result<u64> {
    let mut block = Vec::new();
    while end > start {
        let from = end.saturating_sub(WINDOW_BYTES as u64).max(start);
        block.resize((end - from) as usize, 0);
        FileReader::range(Arc::clone(file), from, end).read_exact(&mut block)?;
        if let Some(last) = block.iter().rposition(|&byte| byte != 0) {
            return Ok(from + last as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}
