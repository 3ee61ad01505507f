//! Replacing the data of a running server with what its files hold, while everybody waits.
//!
//! The files are loaded into a server of their own first, so a bad one changes nothing.

use slabline_persistence::custody::Standing;
use slabline_persistence::log::Replay;
use slabline_persistence::snapshot;
use slabline_storage::{Key, Store};

use super::source::{AofSource, Loaded, SnapshotSource, load_apart};
use super::{Purpose, names};
use crate::engine::{Engine, Server};
use crate::replication::Checkpoint;
use crate::scripting::Policy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reload {
    Snapshot { saves: bool, flushes: bool },
    Log,
}

impl Engine<'_> {
    /// Only between transactions.
    pub fn reload(&mut self, reload: Reload) -> Loaded {
        self.settle_files(reload)?;
        let Server { config, now_us, durability, .. } = &*self.server;
        let (disk, names) = (&durability.disk, names(config));
        let (mut store, server, ()) = load_apart(config, *now_us, |engine| {
            if reload == Reload::Log {
                let replay = Replay::open(disk, &names, config.aof_load_truncated)?;
                return AofSource::new(replay, engine.store)?.load_all(engine).map(drop);
            }
            // A key that has expired must go from replicas too, so it is loaded and then removed.
            let checkpoint = Checkpoint::read(snapshot::open(&**disk, &names.snapshot_path())?);
            engine.store.pause_expiry(checkpoint.is_whole());
            let mut source = SnapshotSource::open(&**disk, names.snapshot_path())?;
            while source.step(engine)? {}
            Ok(durability.custody.adopt_snapshot(&names, Standing::Replaceable)?)
        })?;

        if matches!(reload, Reload::Snapshot { flushes: true, .. } | Reload::Log) {
            (0..store.databases()).for_each(|db| self.store.within(db, Store::flush));
            self.server.scripting.libraries = Default::default();
        }
        for db in 0..store.databases() {
            self.store.within(db, |own| {
                store.select(db);
                store.scan(0, usize::MAX, |item| own.entry(Key::new(item.key())).put(item.to_owned()));
            });
        }
        self.store.reclaimer().discard(store);
        let libraries = server.scripting.libraries.iter().try_for_each(|library| {
            self.server
                .scripting
                .load_library(&library.source, Policy::Replace, false, &self.server.config)
                .map(drop)
        });
        if matches!(reload, Reload::Snapshot { saves: false, .. }) {
            self.server.leave_stream(self.store);
        }
        // The log knows nothing of what an older snapshot brought.
        if matches!(reload, Reload::Snapshot { saves: false, .. }) && self.server.config.appendonly {
            self.run_job_now(Purpose::Rewrite)?;
        }
        libraries.map_err(|error| String::from_utf8_lossy(error.text()).into())
    }

    /// Waits until the files are whole, and as recent as `reload` wants them.
    fn settle_files(&mut self, reload: Reload) -> std::io::Result<()> {
        // A job that failed has said so, and left the files as they were.
        _ = self.finish_job();
        match reload {
            Reload::Snapshot { saves: true, .. } => self.run_job_now(Purpose::Save),
            Reload::Snapshot { saves: false, .. } => Ok(()),
            Reload::Log if self.server.config.appendonly && !self.server.durability.log_has_base => {
                self.run_job_now(Purpose::Rewrite)
            }
            Reload::Log => {
                self.server.submit_effects();
                self.server.durability.log().map_or(Ok(()), |log| log.sync_point().wait())
            }
        }
    }
}
