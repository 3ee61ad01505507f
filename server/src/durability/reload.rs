//! Replacing the data of a running server with what its files hold, while everybody waits.
//!
//! The files are loaded into a server of their own first, so a bad one changes nothing.

use std::sync::Arc;

use slabline_persistence::recovery::Plan;
use slabline_storage::{Key, Store};

use super::Purpose;
use super::load::Loaded;
use crate::engine::{Engine, NoSockets, Server};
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
        let (mut store, mut server) =
            Server::new(config.clone(), *now_us, Arc::clone(&durability.disk), Arc::new(|| {}));
        let mut loaded = Engine { store: &mut store, server: &mut server, sockets: &mut NoSockets };
        let mut load = loaded.open_load(if reload == Reload::Log { Plan::Log } else { Plan::Snapshot })?;
        while load.step(&mut loaded)? {}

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
