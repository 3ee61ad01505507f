//! A log says nothing of replication, so a clean stop leaves a small file beside it that does. It is a snapshot
//! without keys, and counts only while the log still ends at the position that it names.

use std::io;

use slabline_persistence::log::{LogPosition, create_base};
use slabline_persistence::rdb::{Version, Writer};
use slabline_persistence::snapshot::{self, Header};

use super::names;
use crate::engine::Server;
use crate::replication::Checkpoint;

impl Server {
    pub(super) fn save_checkpoint(&self, log_end: LogPosition) -> io::Result<()> {
        let (checkpoint, names) = (self.checkpoint(), names(&self.config));
        let path = names.checkpoint_path();
        if !checkpoint.is_whole() {
            return self.durability.disk.stat(&path)?.map_or(Ok(()), |_| self.durability.disk.remove(&path));
        }
        let mut writer = Writer::new(create_base(&self.durability.disk, &names)?, Version::Classic);
        snapshot::write_header(&mut writer, Some(log_end), self.now_ms() / 1000)?;
        checkpoint.write(&mut writer)?;
        writer.finish()?.commit(&path)
    }

    pub(super) fn saved_checkpoint(&self, log_end: LogPosition) -> Option<Checkpoint> {
        let (disk, path) = (&*self.durability.disk, names(&self.config).checkpoint_path());
        let mut whole = snapshot::open(disk, &path).ok()?;
        while whole.next_record().ok()?.is_some() {}
        let is_current = Header::read(disk, &path).ok()?.position == Some(log_end);
        snapshot::open(disk, &path).ok().filter(|_| is_current).map(Checkpoint::read)
    }
}
