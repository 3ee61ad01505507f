//! The append-only log, in the layout of Redis 7: a manifest, an RDB base and increments of RESP.
//!
//! [`Replay`] reads it. [`LogWriter`] changes it, one blocking call at a time, and [`Appender`] runs a
//! writer on threads of its own.

mod appender;
mod frame;
mod increment;
mod layout;
mod manifest;
mod parse;
mod replay;
mod scanner;
mod staged;
mod worker;
mod writer;

use std::fmt;

pub use appender::{Appender, Effects, Fsync, Queued, Rewrite, Settings, SyncPoint};
pub use increment::SyncTicket;
pub use replay::{Chunk, LogEnd, Replay, TornTail};
pub use staged::Staged;
pub use writer::{Coverage, LogWriter, Obsolete, Progress, Sizes, create_base};

pub(crate) use layout::{Layout, remove_litter, strays, verify_folder};
pub(crate) use manifest::Manifest;

/// A point in one log's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogPosition {
    /// Drawn at random when the log is created, and kept through rewrites.
    pub id: u64,
    /// The bytes of commands appended since then, without `#` lines.
    pub offset: u64,
}

impl LogPosition {
    fn of_new_log() -> Self {
        Self { id: fastrand::u64(..), offset: 0 }
    }

    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (id, offset) = str::from_utf8(text).ok()?.split_once(' ')?;
        let offset = u64::from_str_radix(offset, 16).ok().filter(|&offset| offset <= i64::MAX as u64)?;
        Some(Self { id: u64::from_str_radix(id, 16).ok()?, offset })
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x} {:016x}", self.id, self.offset)
    }
}

/// Appends the command that selects a database. Effects must start with one after every start and
/// every rewrite's beginning, as each file is replayed from database 0.
///
/// Its name is in lower case. Redis and Valkey open their appends with one in capitals, and that is how
/// the reader tells their writes from the remains of a torn batch.
pub fn write_select(effects: &mut Vec<u8>, db: usize) {
    let mut digits = itoa::Buffer::new();
    let db = digits.format(db);
    effects.extend_from_slice(b"*2\r\n$6\r\nselect\r\n$");
    for line in [itoa::Buffer::new().format(db.len()), db] {
        effects.extend_from_slice(line.as_bytes());
        effects.extend_from_slice(b"\r\n");
    }
}
