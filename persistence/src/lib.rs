//! Slabline's files: snapshots, the append-only log, and the choice between them at start-up.
//! Nothing here knows of clients, commands or the store. `docs/formats.md` gives the bytes.
//!
//! A server starts in this order:
//!
//! 1. [`Disk::lock`](disk::Disk::lock) the files' names and ask [`recovery::plan`] what to load.
//! 2. Load it, through [`log::Replay`] or [`snapshot::open`]. Up to here no file has changed.
//! 3. Call [`recovery::remove_litter`].
//! 4. [Resume](log::LogWriter::resume) the log or [create](log::LogWriter::create) one, and hand it to
//!    a [`log::Appender`].

mod check;
pub mod disk;
mod error;
pub mod log;
mod names;
pub mod rdb;
pub mod recovery;
pub mod snapshot;
mod window;

pub use check::{FileReport, Report, check, fix};
pub use error::Error;
pub use names::Names;
