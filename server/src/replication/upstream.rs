//! A replica's link to its primary: connecting, acknowledging, and what follows when it breaks.

use std::collections::VecDeque;
use std::net::ToSocketAddrs;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use slabline_protocol::{Reply, write_request};
use slabline_storage::{Blob, Store, Text};
use socket2::Socket;

use super::download::Download;
use super::greeting::Greeting;
use super::random_id;
use crate::config::Address;
use crate::engine::{Client, ClientKey, Engine, Gates, Mode, Progress, Server};
use crate::net::socket_towards;

const RETRY_MS: i64 = 1000;

/// Even a link that had been up is not made more often than this.
const MIN_REDIAL_MS: i64 = 100;

/// A full sync costs the primary much, so the wait doubles, up to this, with each snapshot that is of no use.
const MAX_RETRY_MS: i64 = 64 * RETRY_MS;

/// The stream waits while the log is this far behind.
const MAX_UNLOGGED_BYTES: u64 = 16 << 20;

pub(super) enum Stage {
    Idle {
        until_ms: i64,
    },
    Dials(mpsc::Receiver<io::Result<Socket>>),
    Greets(Greeting),
    Downloads(Box<Download>),
    Follows,
    /// A command failed. Only `REPLICAOF` starts the link again.
    Halted,
}

pub(super) struct Upstream {
    pub address: Address,
    pub stage: Stage,
    pub client: Option<ClientKey>,
    /// The database that the stream has selected.
    pub db: usize,
    dialled_ms: i64,
    /// How long to wait after the next failure.
    retry_after_ms: i64,
    pub heard_ms: i64,
    /// The count of bytes that showed it to be alive then.
    received_bytes: u64,
    /// `None` if it has never been up.
    pub down_since_ms: Option<i64>,
    /// Why it is not up.
    pub failure: Option<String>,
    /// Whether the disk has refused one of its snapshots.
    pub disk_failed: Arc<AtomicBool>,
    /// A transaction joins the backlog only when it has been applied.
    pub open_unit: Vec<u8>,
    logged: Marks,
    synced: Marks,
    /// An acknowledgement of at least this is due.
    awaited_offset: Option<u64>,
}

/// Turns offsets of this server's log into those of the stream.
#[derive(Default)]
struct Marks {
    ahead: VecDeque<(u64, u64)>,
    reached: u64,
}

impl Marks {
    fn add(&mut self, effects_offset: u64, stream_offset: u64) {
        const MAX_LEN: usize = 1024;
        self.ahead.truncate(MAX_LEN - 1);
        self.ahead.push_back((effects_offset, stream_offset));
    }

    /// True if that got further.
    fn advance(&mut self, effects_offset: u64) -> bool {
        let before = self.reached;
        while let Some((_, reached)) = self.ahead.pop_front_if(|(offset, _)| *offset <= effects_offset) {
            self.reached = reached;
        }
        self.reached != before
    }
}

pub(super) fn say(output: &mut Reply, request: &[&[u8]]) {
    let mut bytes = Vec::new();
    write_request(&mut bytes, request);
    output.raw(&bytes);
}

impl Upstream {
    pub fn new(address: Address, db: usize) -> Self {
        Self {
            address,
            stage: Stage::Idle { until_ms: 0 },
            client: None,
            db,
            dialled_ms: 0,
            retry_after_ms: RETRY_MS,
            heard_ms: 0,
            received_bytes: 0,
            down_since_ms: None,
            failure: None,
            disk_failed: Arc::default(),
            open_unit: Vec::new(),
            logged: Marks::default(),
            synced: Marks::default(),
            awaited_offset: None,
        }
    }

    pub fn is_following(&self) -> bool {
        matches!(self.stage, Stage::Follows)
    }

    fn back_off(&mut self) {
        self.retry_after_ms = MAX_RETRY_MS.min(2 * self.retry_after_ms);
    }

    pub fn retry_ms(&self) -> Option<i64> {
        if let Stage::Idle { until_ms } = self.stage { Some(until_ms) } else { None }
    }
}

/// Both steps may take long, so this is for a thread.
fn connect(Address { host, port }: &Address, source: &[u8], timeout: Duration) -> io::Result<Socket> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in (host.as_str(), *port).to_socket_addrs()? {
        outcome = socket_towards(address, source)
            .and_then(|socket| socket.connect_timeout(&address.into(), timeout).map(|()| socket));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

impl Server {
    /// The database in which the stream's next command would run.
    pub(super) fn stream_db(&self) -> usize {
        self.replication.upstream.as_ref().map_or_else(|| self.effects.selected().unwrap_or(0), |it| it.db)
    }

    pub(super) fn end_upstream(&mut self) -> Option<()> {
        self.replication.upstream.take()?.client.into_iter().for_each(|client| self.clients.kill(client));
        Some(())
    }

    /// Ends the link, which is tried again in a moment, or at once if it had been up.
    pub(super) fn fail_upstream(&mut self, cause: String) {
        // What the primary sent comes escaped, which its quotation marks have no need of.
        let (now_ms, cause) = (self.now_ms(), cause.replace("\\'", "'"));
        let Some(upstream) = &mut self.replication.upstream else { return };
        if upstream.failure.as_ref() != Some(&cause) {
            log::warn!("The link to the primary at {} is down: {cause}", upstream.address);
        }
        let was_up = upstream.is_following();
        upstream.down_since_ms = if was_up { Some(now_ms) } else { upstream.down_since_ms };
        let until_ms =
            if was_up { upstream.dialled_ms + MIN_REDIAL_MS } else { now_ms + upstream.retry_after_ms };
        upstream.stage = Stage::Idle { until_ms };
        (upstream.failure, upstream.open_unit) = (Some(cause), Vec::new());
        upstream.client.take().into_iter().for_each(|client| self.clients.kill(client));
    }

    pub(super) fn lose_primary(&mut self, client: ClientKey) {
        let Some(upstream) = self.replication.upstream.as_mut().filter(|it| it.client == Some(client)) else {
            return;
        };
        upstream.client = None;
        // A snapshot that is all there is worth loading, or a slow load could never succeed.
        if !matches!(&upstream.stage, Stage::Downloads(download) if download.has_all()) {
            self.fail_upstream("the connection was closed".into());
        }
    }

    /// The data may now differ from the primary's, so no offset can be trusted again.
    pub(crate) fn halt_upstream(&mut self, cause: &str, store: &mut Store) {
        let offset = self.replication.offset();
        self.fail_upstream(format!("a command at or after offset {offset} cannot be applied: {cause}"));
        log::error!(
            "Replication has stopped. Once the cause is mended, REPLICAOF starts it again with a full sync"
        );
        self.replication.upstream.iter_mut().for_each(|upstream| upstream.stage = Stage::Halted);
        self.restart_stream(random_id(), None, store);
    }

    /// The data is at the backlog's end, and the primary sends what follows.
    pub(super) fn begin_following(&mut self) {
        let (effects_offset, offset) = (self.effects.offset(), self.replication.offset());
        let Some(upstream) = &mut self.replication.upstream else { return };
        upstream.retry_after_ms = RETRY_MS;
        let Some(key) = upstream.client else { return upstream.stage = Stage::Idle { until_ms: 0 } };
        (upstream.stage, upstream.failure, upstream.awaited_offset) = (Stage::Follows, None, Some(offset));
        for marks in [&mut upstream.logged, &mut upstream.synced] {
            *marks = Marks::default();
            marks.add(effects_offset, offset);
        }
        self.clients.wake(key);
        self.update_replication_gates();
    }

    /// The database for the primary's commands, if they may run now.
    #[inline]
    pub(crate) fn db_for_primary(&self) -> Option<usize> {
        let is_logged = self.effects.offset().saturating_sub(self.effects.logged_offset) < MAX_UNLOGGED_BYTES;
        let is_open = is_logged
            && !self.durability.is_overrun()
            && !self.gates.intersects(Gates::BUSY | Gates::LOADING | Gates::STOPPING | Gates::ALL_PAUSED);
        self.replication
            .upstream
            .as_ref()
            .filter(|upstream| is_open && upstream.is_following())
            .map(|it| it.db)
    }

    /// Takes the part of `input` that has run. Its commands from `open_from` on are a transaction that has not.
    #[inline]
    pub(crate) fn note_applied(
        &mut self,
        input: &[u8],
        shared: Option<&Blob>,
        ran: Range<usize>,
        open_from: usize,
        db: usize,
    ) {
        let (Some(upstream), Some(backlog)) = (&mut self.replication.upstream, &mut self.replication.backlog)
        else {
            return;
        };
        if open_from > ran.start {
            backlog.push_copy(&std::mem::take(&mut upstream.open_unit));
            match shared.filter(|blob| open_from - ran.start > blob.len() / 2) {
                Some(blob) => backlog.push(Bytes::from_owner(blob.clone()).slice(ran.start..open_from)),
                None => backlog.push_copy(&input[ran.start..open_from]),
            }
            upstream.db = db;
            for marks in [&mut upstream.logged, &mut upstream.synced] {
                marks.add(self.effects.offset(), backlog.end());
            }
        }
        upstream.open_unit.extend_from_slice(&input[open_from..ran.end]);
    }

    /// For `REPLCONF GETACK`. It is answered once all before it is in the log.
    pub fn owe_acknowledgement(&mut self) {
        self.replication.upstream.iter_mut().for_each(|upstream| upstream.awaited_offset = Some(u64::MAX));
    }

    fn acknowledge_stream(&mut self, is_due: bool) -> Option<()> {
        let (offset, synced_offset) = (self.replication.offset(), self.synced_effects_offset());
        let upstream = self.replication.upstream.as_mut()?;
        upstream.logged.advance(self.effects.logged_offset);
        let has_synced = synced_offset.is_some_and(|offset| upstream.synced.advance(offset));
        upstream.awaited_offset = upstream.awaited_offset.map(|awaited| awaited.min(offset));
        let is_awaited = upstream.awaited_offset.is_some_and(|awaited| awaited <= upstream.logged.reached);
        if is_due || has_synced || is_awaited {
            upstream.awaited_offset.take_if(|_| is_awaited);
            let [logged, synced] =
                [&upstream.logged, &upstream.synced].map(|marks| Text::from(marks.reached as i64));
            let request: [&[u8]; 5] = [b"REPLCONF", b"ACK", &logged, b"FACK", &synced];
            let key = upstream.client?;
            say(
                &mut self.clients.get_mut(key)?.reply,
                &request[..if synced_offset.is_some() { 5 } else { 3 }],
            );
            self.clients.wake(key);
        }
        Some(())
    }
}

impl Engine<'_> {
    /// Takes what the primary has sent before its stream begins.
    pub(crate) fn hear_primary(&mut self, client: &mut Client) -> Progress {
        loop {
            let Some(upstream) = &mut self.server.replication.upstream else { return Progress::Starved };
            let outcome = match &mut upstream.stage {
                _ if upstream.client != Some(client.session.key) || client.input.is_empty() => {
                    return Progress::Starved;
                }
                Stage::Greets(_) if self.server.busy.is_none() => self.continue_greeting(client),
                Stage::Downloads(download) if download.wants_input() => {
                    download.take(&mut client.input);
                    Ok(())
                }
                _ => {
                    client.input.stop_reading();
                    return Progress::Throttled;
                }
            };
            if let Err(cause) = outcome {
                client.session.mode |= Mode::KILLED;
                self.server.fail_upstream(cause);
            }
        }
    }

    pub(super) fn tend_upstream(&mut self, has_chores: bool) {
        if let Err(cause) = self.try_tend_upstream(has_chores) {
            self.server.fail_upstream(cause);
        }
    }

    fn try_tend_upstream(&mut self, has_chores: bool) -> Result<(), String> {
        let (now_ms, takes_commands) = (self.server.now_ms(), self.server.db_for_primary().is_some());
        let Server { replication, clients, config, durability, gates, .. } = &mut *self.server;
        let Some(upstream) = &mut replication.upstream else { return Ok(()) };
        let timeout = Duration::from_secs(config.replication.timeout_secs.into());
        if let Some((key, client)) = upstream.client.and_then(|key| Some((key, clients.get_mut(key)?))) {
            let (received_bytes, is_held_up) =
                (client.session.bytes_received, client.session.progress == Progress::Throttled);
            let (is_loading, wants_input) = match &upstream.stage {
                Stage::Downloads(download) => (download.has_all(), download.wants_input()),
                Stage::Follows => (gates.contains(Gates::LOADING), takes_commands),
                _ => (false, true),
            };
            if std::mem::replace(&mut upstream.received_bytes, received_bytes) != received_bytes
                || is_held_up
                || is_loading
            {
                upstream.heard_ms = now_ms;
            } else if now_ms - upstream.heard_ms > timeout.as_millis() as i64 {
                return Err("it has been silent for repl-timeout".into());
            }
            // An empty line tells the primary that a slow replica is still there.
            let is_beating = has_chores && matches!(upstream.stage, Stage::Downloads(_));
            client.reply.raw(if is_beating { b"\n" } else { b"" });
            if is_beating || (is_held_up && wants_input) {
                clients.wake(key);
            }
        }
        match &mut upstream.stage {
            Stage::Idle { until_ms } if gates.contains(Gates::LOADING) => *until_ms = now_ms,
            // The clock may have been set back.
            Stage::Idle { until_ms } if !(1..=upstream.retry_after_ms).contains(&(*until_ms - now_ms)) => {
                let ((answer, answered), address, wake) =
                    (mpsc::channel(), upstream.address.clone(), durability.wake().clone());
                let source = config.bind_source_addr.clone();
                let dial = move || {
                    _ = answer.send(connect(&address, &source, timeout));
                    wake();
                };
                thread::Builder::new().name("dial".into()).spawn(dial).map_err(|error| error.to_string())?;
                (upstream.stage, upstream.dialled_ms) = (Stage::Dials(answered), now_ms);
            }
            Stage::Dials(answered) => {
                let Ok(connected) = answered.try_recv() else { return Ok(()) };
                upstream.heard_ms = now_ms;
                let key = connected.and_then(|socket| self.sockets.adopt(socket, self.server));
                self.server.begin_greeting(key.map_err(|error| error.to_string())?);
            }
            Stage::Downloads(_) => {
                if let Err(cause) = self.tend_download() {
                    self.server.fail_upstream(cause);
                    self.server.replication.upstream.iter_mut().for_each(Upstream::back_off);
                }
            }
            Stage::Follows if !gates.contains(Gates::LOADING) || has_chores => {
                _ = self.server.acknowledge_stream(has_chores)
            }
            _ => {}
        }
        Ok(())
    }
}
