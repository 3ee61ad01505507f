//! The place in the stream at which saved data stands, so that a restart needs no full sync.

use std::io::{self, Read, Write};

use slabline_persistence::rdb::{Element, Reader, Record, Writer};
use slabline_storage::{Store, parse_int};

use super::random_id;
use super::upstream::Upstream;
use crate::engine::Server;

/// Snapshots hold it in the AUX fields that Redis uses.
#[derive(Clone, Default)]
pub struct Checkpoint {
    id: Option<String>,
    offset: Option<u64>,
    pub(super) db: usize,
}

impl Checkpoint {
    pub fn is_whole(&self) -> bool {
        self.id.is_some() && self.offset.is_some()
    }

    /// From the fields that open a snapshot. A fault there is left for whoever loads the file.
    pub fn read(mut reader: Reader<impl Read>) -> Self {
        let mut checkpoint = Self::default();
        while let Ok(Some(record @ Record::Aux { .. })) = reader.next_record() {
            checkpoint.take_field(&record);
        }
        checkpoint
    }

    pub fn take_field(&mut self, record: &Record<'_>) {
        let Record::Aux { name: Element::Bytes(name), value } = record else { return };
        let number = match *value {
            Element::Int(number) => Some(number),
            Element::Bytes(text) => parse_int(text),
        };
        match (*name, value) {
            (b"repl-id", Element::Bytes(id))
                if id.len() == 40 && id.iter().all(u8::is_ascii_alphanumeric) =>
            {
                self.id = Some(String::from_utf8_lossy(id).into());
            }
            (b"repl-offset", _) => self.offset = number.and_then(|offset| offset.try_into().ok()),
            (b"repl-stream-db", _) => self.db = number.and_then(|db| db.try_into().ok()).unwrap_or(0),
            _ => {}
        }
    }

    pub fn write<W: Write>(&self, writer: &mut Writer<W>) -> io::Result<()> {
        let (Some(id), Some(offset)) = (&self.id, self.offset) else { return Ok(()) };
        writer.aux(b"repl-stream-db", Element::Int(self.db as i64))?;
        writer.aux(b"repl-id", Element::Bytes(id.as_bytes()))?;
        writer.aux(b"repl-offset", Element::Int(offset as i64))
    }
}

impl Server {
    /// Comes with all effects in the backlog.
    pub fn checkpoint(&self) -> Checkpoint {
        let replication = &self.replication;
        let offset = replication.backlog.as_ref().map(|backlog| backlog.end());
        Checkpoint { id: Some(replication.id.clone()), offset, db: self.stream_db() }
    }

    /// Takes up the role that the config gives, with data that has just been loaded.
    pub fn resume_replication(&mut self, checkpoint: Checkpoint, store: &mut Store) {
        let primary = self.config.replication.primary.clone();
        self.replication.upstream = primary.map(|address| Upstream::new(address, checkpoint.db));
        match checkpoint {
            Checkpoint { id: Some(id), offset: offset @ Some(_), db } if db < store.databases() => {
                self.restart_stream(id, offset, store);
                // Replicas may have had writes that this data lacks, and others will now take their offsets.
                if !self.replication.is_replica() {
                    self.rename_stream(random_id());
                }
            }
            _ => self.follow_role(store),
        }
    }
}
