//! Snapshot files: what ours say of themselves, and how one replaces another.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use crate::disk::{Access, Disk, FileReader, PendingFile};
use crate::log::LogPosition;
use crate::rdb::{Element, Reader, Record, Writer};
use crate::{Error, Names};

const VERSION_FIELD: &[u8] = b"slabline-ver";
const POSITION_FIELD: &[u8] = b"slabline-log";

pub fn open(disk: &dyn Disk, path: &Path) -> io::Result<Reader<FileReader>> {
    Ok(Reader::new(FileReader::whole(disk.open(path, Access::Read)?)))
}

/// The file for a new snapshot; [commit](PendingFile::commit) it to [`Names::snapshot_path`].
///
/// If it records a log position, first wait on the log's [`SyncPoint`](crate::log::SyncPoint). Otherwise
/// a power cut could leave the snapshot ahead of the log, and the next start would be refused.
pub fn create(disk: &Arc<dyn Disk>, names: &Names) -> io::Result<PendingFile> {
    PendingFile::create(disk, &names.snapshot_path())
}

/// Writes the fields that open every snapshot and base. `position` is where the log stood at the
/// snapshot's instant, if it was on.
pub fn write_header<W: Write>(
    writer: &mut Writer<W>,
    position: Option<LogPosition>,
    unix_secs: i64,
) -> io::Result<()> {
    writer.aux(VERSION_FIELD, Element::Bytes(env!("CARGO_PKG_VERSION").as_bytes()))?;
    if let Some(position) = position {
        writer.aux(POSITION_FIELD, Element::Bytes(position.to_string().as_bytes()))?;
    }
    writer.aux(b"ctime", Element::Int(unix_secs))
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Header {
    pub is_ours: bool,
    pub position: Option<LogPosition>,
}

impl Header {
    /// Reads no further than the opening fields. A fault there is left for whoever loads the file.
    pub fn read(disk: &dyn Disk, path: &Path) -> Result<Self, Error> {
        let mut header = Self::default();
        match header.take_fields(open(disk, path)?).map_err(|error| Error::in_rdb(path, error)) {
            Err(error @ Error::Io(_)) => Err(error),
            _ => Ok(header),
        }
    }

    fn take_fields(&mut self, mut reader: Reader<impl Read>) -> Result<(), crate::rdb::Error> {
        while let Some(Record::Aux { name: Element::Bytes(name), value }) = reader.next_record()? {
            match (name, value) {
                (VERSION_FIELD, _) => self.is_ours = true,
                (POSITION_FIELD, Element::Bytes(text)) => self.position = LogPosition::parse(text),
                _ => {}
            }
        }
        Ok(())
    }
}
