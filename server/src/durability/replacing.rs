//! A primary's snapshot takes the place of a replica's data and files. The file that it arrived in becomes the
//! log's base, or else the snapshot, so the data is as safe from that moment as any other.

use std::io;

use slabline_persistence::disk::{Access, PendingFile};
use slabline_persistence::log::{LogWriter, create_base};
use slabline_persistence::rdb::Reader;
use slabline_persistence::snapshot;
use slabline_storage::Store;

use super::{Purpose, access_for, names};
use crate::engine::{Engine, Server};

pub struct Incoming {
    pub file: PendingFile,
    is_base: bool,
}

impl Server {
    /// `None` if nothing is kept on the disk, unless a file `is_needed` in any case.
    pub fn file_for_sync(&mut self, is_needed: bool) -> io::Result<Option<Incoming>> {
        if access_for(&self.config) == Access::Read && !is_needed {
            return Ok(None);
        }
        let (disk, names, is_base) = (&self.durability.disk, names(&self.config), self.config.appendonly);
        let file = if is_base { create_base(disk, &names) } else { snapshot::create(disk, &names) }?;
        Ok(Some(Incoming { file, is_base }))
    }
}

impl Engine<'_> {
    /// Without `loaded`, the data is loaded from the file in the turns that follow. After an error, the old data
    /// and its files stand.
    pub fn replace_data(&mut self, loaded: Option<Store>, incoming: Option<Incoming>) -> io::Result<()> {
        Purpose::ALL.into_iter().for_each(|purpose| self.abort_job_for(purpose));
        _ = self.finish_job();
        self.server.durability.saves.is_scheduled = !self.server.durability.savers.is_empty();
        let unloaded = incoming.as_ref().filter(|_| loaded.is_none());
        let unloaded = unloaded.map(|Incoming { file, .. }| (Reader::new(file.reader()), file.size()));
        // Should no base follow, the next turn begins a new log from whatever data there then is.
        _ = self.server.close_log(self.store);
        let (disk, names) = (self.server.durability.disk.clone(), names(&self.server.config));
        let (custody, mut is_saved) = (self.server.durability.custody.clone(), false);
        match incoming {
            Some(Incoming { file, is_base: true }) if self.server.config.appendonly => {
                let mut log = LogWriter::create(&disk, &names);
                custody.make_way_for_log(&names)?;
                custody.record(&names, log.position())?;
                let obsolete = log.begin_rewrite().and_then(|instant| log.install(file, instant))?;
                self.store.reclaimer().discard(obsolete);
                self.server.durability.log_has_base = self.server.start_log(log, self.store).is_ok();
            }
            Some(Incoming { file, is_base: false }) if !self.server.config.save.is_empty() => {
                custody.commit_snapshot(&names, file, None)?;
                is_saved = true;
            }
            unused => self.store.reclaimer().discard(unused),
        }
        self.store.replace_keys(loaded.unwrap_or_else(|| self.store.empty_twin()));
        self.server.follow_changes(self.store, None);
        if is_saved {
            self.server.durability.saved_change_count = self.server.durability.change_count(self.store);
        }
        if let Some((reader, len)) = unloaded {
            self.begin_loading_synced(reader, len);
        }
        Ok(())
    }
}
