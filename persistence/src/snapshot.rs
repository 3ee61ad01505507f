//! Snapshot files: what ours say of themselves, and how one replaces another.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use crate::disk::{Access, Disk, File, FileReader, PendingFile};
use crate::log::LogPosition;
use crate::rdb::{self, Element, Reader, Record, Writer};
use crate::{Error, Names};

const VERSION_FIELD: &[u8] = b"slabline-ver";
const POSITION_FIELD: &[u8] = b"slabline-log";
const ONE_OFF_FIELD: &[u8] = b"slabline-one-off";
const TIME_FIELD: &[u8] = b"ctime";

pub fn open(disk: &dyn Disk, path: &Path) -> io::Result<Reader<FileReader>> {
    Ok(Reader::new(FileReader::whole(disk.open(path, Access::Read)?)))
}

/// The file for a new snapshot; [commit](crate::custody::Custody::commit_snapshot) it.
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
    writer.aux(TIME_FIELD, Element::Int(unix_secs))
}

/// Follows the header of a base that is written with `appendonly no`.
pub fn mark_one_off<W: Write>(writer: &mut Writer<W>) -> io::Result<()> {
    writer.aux(ONE_OFF_FIELD, Element::Int(1))
}

/// Whether there is a key or a library.
pub(crate) fn has_data(reader: &mut Reader<FileReader>, path: &Path) -> Result<bool, Error> {
    while let Some(record) = reader.next_record().map_err(|error| Error::in_rdb(path, error))? {
        if matches!(record, Record::Key(_) | Record::Library(_) | Record::ModuleState { .. }) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn holds_nothing(disk: &dyn Disk, path: &Path) -> Result<bool, Error> {
    Ok(!has_data(&mut open(disk, path)?, path)?)
}

/// Tells snapshots apart by their content.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    pub len: u64,
    pub checksum: u64,
}

impl Identity {
    pub fn of(disk: &dyn Disk, path: &Path) -> io::Result<Option<Self>> {
        match disk.stat(path)? {
            Some(stat) if !stat.is_folder => Self::of_file(&disk.open(path, Access::Read)?).map(Some),
            found => Ok(found.map(|_| Self::default())),
        }
    }

    /// Takes the checksum that the file ends with, and reads the whole file only if that is zero.
    pub fn of_file(file: &Arc<dyn File>) -> io::Result<Self> {
        let (len, mut end) = (file.size()?, [0; 8]);
        if let Some(start) = len.checked_sub(8) {
            FileReader::range(Arc::clone(file), start, len).read_exact(&mut end)?;
        }
        let mut checksum = u64::from_le_bytes(end);
        if checksum == 0 {
            let mut digest = rdb::checksum_digest();
            let whole = FileReader::whole(Arc::clone(file));
            io::copy(&mut io::BufReader::with_capacity(crate::window::WINDOW_BYTES, whole), &mut digest)?;
            checksum = digest.finalize();
        }
        Ok(Self { len, checksum })
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Header {
    pub is_ours: bool,
    pub position: Option<LogPosition>,
    pub is_one_off: bool,
    /// When it was written, by its own account.
    pub unix_secs: Option<i64>,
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
                (ONE_OFF_FIELD, _) => self.is_one_off = true,
                (TIME_FIELD, time) => self.unix_secs = String::from_utf8_lossy(&time.to_vec()).parse().ok(),
                _ => {}
            }
        }
        Ok(())
    }
}
