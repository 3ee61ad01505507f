use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

/// Why an RDB file or `DUMP` payload cannot be read.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    /// From the start of the input.
    pub offset: u64,
    pub key: Option<Box<[u8]>>,
    pub kind: Box<ErrorKind>,
}

#[derive(Debug, thiserror::Error)]
pub enum ErrorKind {
    /// The reader is as it was before the call, so a source that would block can be tried again.
    #[error(transparent)]
    Io(io::Error),
    #[error("the data ends too early")]
    Truncated,
    #[error("{0}")]
    Corrupt(&'static str),
    #[error("the checksum does not match the data")]
    Checksum,
    #[error("RDB version {0} is not one that Slabline reads")]
    Version(u16),
    /// Sound data of a type that Slabline lacks.
    #[error("Slabline cannot load {0}")]
    Unsupported(String),
}

impl Error {
    #[cold]
    pub(super) fn new(offset: u64, kind: ErrorKind) -> Self {
        Self { offset, key: None, kind: Box::new(kind) }
    }

    pub(super) fn in_key(self, key: &[u8]) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

static HIDES_KEYS: AtomicBool = AtomicBool::new(false);

/// Whether the text of an error leaves its key out. Like the log that such texts go to, this is one for the process.
pub fn hide_keys_in_errors(hides: bool) {
    HIDES_KEYS.store(hides, Ordering::Relaxed);
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_KEY_BYTES: usize = 200;
        write!(out, "offset {}", self.offset)?;
        if let Some(key) = self.key.as_ref().filter(|_| !HIDES_KEYS.load(Ordering::Relaxed)) {
            let shown = &key[..key.len().min(SHOWN_KEY_BYTES)];
            let more = if shown.len() < key.len() { "..." } else { "" };
            write!(out, ", key \"{}{more}\"", shown.escape_ascii())?;
        }
        write!(out, ": {}", self.kind)
    }
}
