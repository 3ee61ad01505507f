//! A request with a huge value waits, unread, while a thread writes the value to the log's disk. Only then
//! does it run, so the writes that follow it in the log are acknowledged without delay.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;

use slabline_persistence::log::Staged;
use slabline_protocol::{Limits, parse_whole_array};
use slabline_storage::{give_way, run_in_background};

use super::{Durability, names};
use crate::config::Config;
use crate::engine::{ClientKey, Engine, Input, Mode, Session};
use crate::table::Table;
use crate::table::flags::WRITE;

/// Changing to another increment takes a few syncs, which is about as long as writing this much.
pub const MIN_STAGED_BYTES: usize = 8 << 20;

struct Finished {
    client: (ClientKey, u64),
    request: Vec<u8>,
    staged: Option<Staged>,
}

pub struct Stagings {
    sender: mpsc::Sender<Finished>,
    finished: mpsc::Receiver<Finished>,
    count: usize,
}

impl Default for Stagings {
    fn default() -> Self {
        let (sender, finished) = mpsc::channel();
        Self { sender, finished, count: 0 }
    }
}

/// Where a write has an argument that makes up nearly all of it.
fn huge_value(request: &[u8], limits: &Limits, table: &Table) -> Option<Range<usize>> {
    let mut args = Vec::new();
    parse_whole_array(request, limits, &mut args)?;
    let value = args.iter().find(|arg| arg.len() >= request.len() / 16 * 15)?;
    let start = value.as_ptr().addr() - request.as_ptr().addr();
    table.resolve(&args)?.is(WRITE).then_some(start..start + value.len())
}

impl Durability {
    /// True if the request at the front of `input` has been taken away to be staged.
    #[cold]
    pub fn stages(&mut self, session: &mut Session, input: &mut Input, config: &Config) -> bool {
        let is_first_try = session.staged.is_none() && !session.mode.contains(Mode::MULTI);
        let Some(log) = self.log().filter(|_| is_first_try && self.log_has_base) else { return false };
        let limits = session.request_limits(config);
        let Some(value) =
            input.large_request().and_then(|request| huge_value(request, &limits, &config.commands))
        else {
            return false;
        };
        let (disk, names, wake) = (Arc::clone(&self.disk), names(config), Arc::clone(&self.wake));
        let (client, finished) = ((session.key, session.id), self.stagings.sender.clone());
        let ((lend, borrow), logged) = (mpsc::channel::<Vec<u8>>(), log.sync_point());
        let stage = move || {
            run_in_background();
            let Ok(request) = borrow.recv() else { return };
            // After a failure the value is logged in order, and the log reports what is wrong with the disk.
            let staged = Staged::write(&disk, &names, value.start, &request[value], give_way).ok();
            // This leaves little to sync when the log changes files.
            _ = logged.wait();
            _ = finished.send(Finished { client, request, staged });
            wake();
        };
        if thread::Builder::new().name("staging".into()).spawn(stage).is_err() {
            return false;
        }
        let request = input.lend_buffer();
        session.interest_bytes += request.len();
        session.mode |= Mode::STAGING;
        self.stagings.count += 1;
        lend.send(request).is_ok()
    }
}

impl Engine<'_> {
    /// Gives clients back their requests whose values are on the disk.
    #[inline]
    pub(super) fn follow_stagings(&mut self) {
        while self.server.durability.stagings.count > 0
            && let Ok(finished) = self.server.durability.stagings.finished.try_recv()
        {
            self.server.durability.stagings.count -= 1;
            let (key, id) = finished.client;
            let Some(client) = self.server.clients.get_mut(key).filter(|it| it.session.id == id) else {
                self.store.reclaimer().discard(finished);
                continue;
            };
            client.session.interest_bytes -= finished.request.len();
            client.session.mode -= Mode::STAGING;
            client.session.staged = Some(finished.staged.map(Box::new));
            client.input.put_back(finished.request);
            self.server.clients.wake(key);
        }
    }
}
