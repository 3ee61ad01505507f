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
//!
//! From then on, [`custody::Custody`] sees to it that no file is replaced which the server neither wrote nor loaded.

mod check;
pub mod custody;
pub mod disk;
mod error;
mod ledger;
pub mod log;
mod names;
pub mod rdb;
pub mod recovery;
pub mod snapshot;
mod window;

pub use check::{FileReport, Report, check, fix, replay_at};
pub use error::Error;
pub use names::Names;
