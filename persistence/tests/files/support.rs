//! A stand-in for the server. Its data is the stream of all commands so far, which a snapshot holds as
//! one string, so a lost, repeated or reordered write always shows.

use std::io::{self, Write};
use std::sync::Arc;

use slabline_persistence::disk::{Disk, FileReader, SimDisk};
use slabline_persistence::log::{LogEnd, LogPosition, LogWriter, Replay, create_base};
use slabline_persistence::rdb::{Attributes, Element, Entry, Reader, Record, Value, Version, Writer};
use slabline_persistence::{Error, Names, snapshot};

pub const LOG_FOLDER: &str = "/data/appendonlydir";
pub const MANIFEST: &str = "/data/appendonlydir/appendonly.aof.manifest";
pub const BASE: &str = "/data/appendonlydir/appendonly.aof.1.base.rdb";
pub const FIRST: &str = "/data/appendonlydir/appendonly.aof.1.incr.aof";
pub const SECOND: &str = "/data/appendonlydir/appendonly.aof.2.incr.aof";
pub const SNAPSHOT: &str = "/data/dump.rdb";

pub fn names() -> Names {
    Names::in_folder("/data")
}

pub fn new_disk(seed: u64) -> SimDisk {
    SimDisk::new(seed, "/data")
}

pub fn command(line: &str) -> Vec<u8> {
    let words = Vec::from_iter(line.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len())));
    format!("*{}\r\n{}", words.len(), words.concat()).into()
}

pub fn commands(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| command(line)).collect()
}

pub fn write_rdb<W: Write>(sink: W, position: Option<LogPosition>, data: &[u8]) -> io::Result<W> {
    let mut writer = Writer::new(sink, Version::Classic);
    snapshot::write_header(&mut writer, position, 0)?;
    if !data.is_empty() {
        writer.string(b"history", Attributes::default(), Element::Bytes(data))?;
    }
    writer.finish()
}

pub fn read_rdb(reader: &mut Reader<FileReader>) -> Result<Vec<u8>, Error> {
    let mut data = Vec::new();
    while let Some(record) = reader.next_record().map_err(|error| Error::in_rdb("rdb".as_ref(), error))? {
        if let Record::Key(Entry { value: Value::String(text), .. }) = record {
            data.extend(text.to_vec());
        }
    }
    Ok(data)
}

pub fn save(disk: &Arc<dyn Disk>, position: Option<LogPosition>, data: &[u8]) -> io::Result<()> {
    write_rdb(snapshot::create(disk, &names())?, position, data)?.commit(&names().snapshot_path())
}

pub fn rewrite(disk: &Arc<dyn Disk>, names: &Names, log: &mut LogWriter, data: &[u8]) -> io::Result<()> {
    let instant = log.begin_rewrite()?;
    let base = write_rdb(create_base(disk, names)?, Some(instant), data)?;
    log.install(base, instant)?;
    Ok(())
}

/// A new log with an empty base and one batch for each line.
pub fn log_of(disk: &SimDisk, lines: &[&str]) -> LogWriter {
    let mut log = LogWriter::create(&disk.shared(), &names());
    rewrite(&disk.shared(), &names(), &mut log, b"").unwrap();
    lines.iter().for_each(|line| log.append(&[&command(line)]).unwrap());
    log
}

pub fn replay_in(disk: &Arc<dyn Disk>, names: &Names) -> Result<(Vec<u8>, LogEnd), Error> {
    let mut replay = Replay::open(disk, names, true)?;
    let mut data = replay.base().map(read_rdb).transpose()?.unwrap_or_default();
    while let Some(chunk) = replay.next_chunk()? {
        data.extend(chunk.commands);
    }
    Ok((data, replay.finish()?))
}

pub fn replay(disk: &SimDisk) -> Result<(Vec<u8>, LogEnd), Error> {
    replay_in(&disk.shared(), &names())
}

pub fn resume(disk: &SimDisk) -> LogWriter {
    LogWriter::resume(&disk.shared(), &names(), replay(disk).unwrap().1).unwrap()
}

pub fn edit(disk: &SimDisk, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.contents(path).unwrap();
    change(&mut bytes);
    disk.put(path, &bytes);
}
