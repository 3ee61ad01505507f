//! Reads a whole log, and changes nothing.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scanner::{Scanned, Scanner};
use super::{Layout, LogPosition};
use crate::disk::{Access, Disk, FileReader};
use crate::{Error, Names, rdb, snapshot};

/// Whole commands, in RESP, free of `#` lines.
#[derive(Debug, Clone, Copy)]
pub struct Chunk<'a> {
    pub path: &'a Path,
    pub offset: u64,
    /// A transaction may span chunks, but never lacks its end.
    pub commands: &'a [u8],
    /// Each file starts in database 0.
    pub starts_file: bool,
}

/// The unfinished end of a log's last file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TornTail {
    pub path: PathBuf,
    pub offset: u64,
    pub len: u64,
}

impl fmt::Display for TornTail {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, offset, len } = self;
        write!(out, "{}, offset {offset}: the last {len} bytes are an unfinished write", path.display())
    }
}

/// Proof that a log was read to its end, for [`LogWriter::resume`](super::LogWriter::resume).
#[derive(Debug)]
pub struct LogEnd {
    /// `None` for a log that a peer wrote or rewrote.
    pub position: Option<LogPosition>,
    /// What `resume` will cut off. Tell the user.
    pub torn_tail: Option<TornTail>,
    pub(super) layout: Layout,
}

enum Reading {
    Rdb(Box<rdb::Reader<FileReader>>),
    Commands(Scanner),
}

/// First load [`base`](Self::base), then run every [chunk](Self::next_chunk), then `finish`.
pub struct Replay {
    disk: Arc<dyn Disk>,
    layout: Layout,
    paths: Vec<PathBuf>,
    index: usize,
    reading: Reading,
    starts_file: bool,
    base_position: Option<LogPosition>,
    may_cut_tail: bool,
    torn_tail: Option<TornTail>,
    earlier_bytes: u64,
}

impl Replay {
    /// `may_cut_tail` is `aof-load-truncated`.
    pub fn open(disk: &Arc<dyn Disk>, names: &Names, may_cut_tail: bool) -> Result<Self, Error> {
        let missing = || Error::Layout { path: names.manifest_path(), reason: "there is no such log" };
        Self::of(disk, Layout::to_load(disk, names)?.ok_or_else(missing)?, may_cut_tail)
    }

    pub(crate) fn of(disk: &Arc<dyn Disk>, layout: Layout, may_cut_tail: bool) -> Result<Self, Error> {
        let paths = layout.paths();
        let file = open_listed(&**disk, &paths[0])?;
        let mut start = Vec::new();
        FileReader::range(Arc::clone(&file), 0, rdb::HEADER_BYTES as u64).read_to_end(&mut start)?;
        let is_named_rdb = paths[0].extension().is_some_and(|extension| extension == "rdb");
        let base_position =
            if is_named_rdb { snapshot::Header::read(&**disk, &paths[0])?.position } else { None };
        let reading = if is_named_rdb || rdb::has_magic(&start) {
            Reading::Rdb(Box::new(rdb::Reader::new(FileReader::whole(file))))
        } else {
            Reading::Commands(Scanner::new(file, 0, None)?)
        };
        Ok(Self {
            disk: Arc::clone(disk),
            layout,
            paths,
            index: 0,
            reading,
            starts_file: true,
            base_position,
            may_cut_tail,
            torn_tail: None,
            earlier_bytes: 0,
        })
    }

    /// The RDB data that the log starts with, if any, until the first chunk is asked for.
    pub fn base(&mut self) -> Option<&mut rdb::Reader<FileReader>> {
        match &mut self.reading {
            Reading::Rdb(reader) => Some(reader),
            Reading::Commands(_) => None,
        }
    }

    /// The file being read.
    pub fn path(&self) -> &Path {
        &self.paths[self.index]
    }

    /// Progress towards [`Self::total_bytes`].
    pub fn bytes_read(&self) -> u64 {
        self.earlier_bytes
            + match &self.reading {
                Reading::Rdb(reader) => reader.offset(),
                Reading::Commands(scanner) => scanner.offset(),
            }
    }

    pub fn total_bytes(&self) -> Result<u64, Error> {
        self.paths.iter().map(|path| Ok(open_listed(&*self.disk, path)?.size()?)).sum()
    }

    /// Whether a file's name is that of an increment, which other files precede.
    pub fn is_increment(path: &Path) -> bool {
        path.as_os_str().as_encoded_bytes().ends_with(b".incr.aof")
    }

    /// The end of what has been read, once the files have given their id.
    pub fn position(&self) -> Option<LogPosition> {
        match &self.reading {
            Reading::Rdb(_) => self.base_position,
            Reading::Commands(scanner) => scanner.position,
        }
    }

    /// Moves on to the increments without reading the base, for a caller that wants only the position.
    pub(crate) fn skip_base(&mut self) -> Result<(), Error> {
        if self.layout.manifest.base.is_some() {
            let file = open_listed(&*self.disk, self.path())?;
            let end = file.size()?;
            self.reading = Reading::Commands(Scanner::new(file, end, self.base_position)?);
        }
        Ok(())
    }

    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>, Error> {
        let range = loop {
            let (path, is_last) = (&self.paths[self.index], self.index + 1 == self.paths.len());
            let scanner = match &mut self.reading {
                Reading::Commands(scanner) => scanner,
                Reading::Rdb(reader) => {
                    while reader.next_record().map_err(|error| Error::in_rdb(path, error))?.is_some() {}
                    let file = open_listed(&*self.disk, path)?;
                    self.reading =
                        Reading::Commands(Scanner::new(file, reader.offset(), self.base_position)?);
                    continue;
                }
            };
            let reason = match scanner.scan()? {
                Scanned::Commands(range) => break range,
                Scanned::End if is_last => return Ok(None),
                Scanned::End => {
                    let file = open_listed(&*self.disk, &self.paths[self.index + 1])?;
                    let finished = std::mem::replace(scanner, Scanner::new(file, 0, scanner.position)?);
                    self.earlier_bytes += finished.file_end;
                    (self.index, self.starts_file) = (self.index + 1, true);
                    continue;
                }
                Scanned::Torn if is_last => {
                    let offset = scanner.offset();
                    let tail = TornTail { path: path.clone(), offset, len: scanner.file_end - offset };
                    if !self.may_cut_tail {
                        return Err(Error::Torn(tail));
                    }
                    self.torn_tail = Some(tail);
                    return Ok(None);
                }
                Scanned::Torn => "the file is cut short, and is not the log's last",
                Scanned::Damaged(reason) => reason,
            };
            return Err(Error::Damaged { path: path.clone(), offset: scanner.offset(), reason });
        };
        let Reading::Commands(scanner) = &self.reading else {
            unreachable!("only a scanner yields commands")
        };
        let (offset, commands) = scanner.commands(range);
        let starts_file = std::mem::take(&mut self.starts_file);
        Ok(Some(Chunk { path: &self.paths[self.index], offset, commands, starts_file }))
    }

    /// Verifies whatever is unread.
    pub fn finish(mut self) -> Result<LogEnd, Error> {
        while self.next_chunk()?.is_some() {}
        Ok(LogEnd { position: self.position(), torn_tail: self.torn_tail, layout: self.layout })
    }
}

fn open_listed(disk: &dyn Disk, path: &Path) -> Result<Arc<dyn crate::disk::File>, Error> {
    disk.open(path, Access::Read).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            Error::Layout { path: path.into(), reason: "the manifest lists this file, but it is missing" }
        }
        _ => error.into(),
    })
}
