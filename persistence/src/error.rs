use std::io;
use std::path::{Path, PathBuf};

use crate::log::TornTail;
use crate::rdb;
use crate::recovery::Conflict;

/// Why stored data cannot be loaded. Each message names the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}, {error}", path.display())]
    Rdb { path: PathBuf, error: rdb::Error },
    #[error("{}, offset {offset}: {reason}", path.display())]
    Damaged { path: PathBuf, offset: u64, reason: &'static str },
    /// The manifest and the files beside it disagree.
    #[error("{}: {reason}", path.display())]
    Layout { path: PathBuf, reason: &'static str },
    /// A torn tail that `aof-load-truncated no` forbids cutting.
    #[error("{0}")]
    Torn(TornTail),
    #[error("{0}")]
    Conflict(Box<Conflict>),
}

impl Error {
    pub fn in_rdb(path: &Path, error: rdb::Error) -> Self {
        match *error.kind {
            rdb::ErrorKind::Io(error) => Self::Io(error),
            _ => Self::Rdb { path: path.into(), error },
        }
    }
}
