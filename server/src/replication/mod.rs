//! Redis's replication protocol, on both sides.
//!
//! The data is at some offset of a stream of commands that has an id. A primary adds its effects to the stream,
//! and a replica the bytes that it has applied, so either can pass the stream on, and a replica that is promoted
//! can carry on those of its former peers.

mod checkpoint;
mod confirmations;
mod download;
mod feeding;
mod formats;
mod greeting;
mod handover;
mod local_deadlines;
mod replicas;
mod report;
mod spill;
mod spool;
mod transfer;
mod upstream;

use std::collections::BTreeMap;

pub use checkpoint::Checkpoint;
pub use confirmations::LOG_IS_OFF;
use confirmations::Wanted;
pub use formats::Product;
pub use handover::Failover;
use handover::Handover;
use local_deadlines::LocalDeadlines;
pub use replicas::Introduction;
use replicas::Replica;
use slabline_persistence::log::Effects;
use slabline_protocol::write_request;
use slabline_storage::Store;
use spool::Spool;
pub use transfer::Sink;
use transfer::Transfer;
use upstream::Upstream;

use crate::config::{Address, ReplicationConfig};
use crate::engine::{ClientKey, Engine, Gates, Server};
use crate::error::Error;

/// Timeouts, pings and acknowledgements are looked after this often.
const CHORE_MS: i64 = 1000;

pub struct Replication {
    id: String,
    /// The id that the stream had until this offset.
    former: Option<(String, u64)>,
    /// Without it, writes are not counted, and the id stands for nothing that anybody could continue.
    backlog: Option<Spool>,
    /// The place in the effect stream at which the backlog ends.
    recorded_effects_offset: u64,
    /// The backlog's end when replicas were last fed.
    fed_offset: u64,
    /// Commands for replicas alone, to follow the pending effects.
    asides: Vec<u8>,
    replicas: Vec<Replica>,
    transfers: Vec<Transfer>,
    /// The number of the latest.
    transfer_count: u64,
    upstream: Option<Upstream>,
    /// Clients in `WAIT` and `WAITAOF`.
    waiters: BTreeMap<ClientKey, Wanted>,
    wants_acks: bool,
    handover: Option<Handover>,
    local_deadlines: LocalDeadlines,
    last_chore_ms: i64,
    last_ping_ms: i64,
    last_replica_ms: i64,
}

pub fn random_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect()
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            id: random_id(),
            former: None,
            backlog: None,
            recorded_effects_offset: 0,
            fed_offset: 0,
            asides: Vec::new(),
            replicas: Vec::new(),
            transfers: Vec::new(),
            transfer_count: 0,
            upstream: None,
            waiters: BTreeMap::new(),
            wants_acks: false,
            handover: None,
            local_deadlines: LocalDeadlines::default(),
            last_chore_ms: 0,
            last_ping_ms: 0,
            last_replica_ms: 0,
        }
    }
}

impl Replication {
    #[inline]
    pub fn is_replica(&self) -> bool {
        self.upstream.is_some()
    }

    /// Whether this server's own effects make up the stream.
    #[inline]
    pub fn takes_effects(&self) -> bool {
        self.backlog.is_some() && self.upstream.is_none()
    }

    #[inline]
    fn is_in_use(&self) -> bool {
        self.backlog.is_some()
            | self.upstream.is_some()
            | !self.waiters.is_empty()
            | !self.replicas.is_empty()
            | !self.transfers.is_empty()
            | self.handover.is_some()
    }

    fn offset(&self) -> u64 {
        self.backlog.as_ref().map_or(0, Spool::end)
    }

    pub fn memory_bytes(&self) -> usize {
        self.backlog.iter().chain(self.transfers.iter().map(Transfer::spool)).map(Spool::memory_bytes).sum()
    }

    /// The part of [`Self::memory_bytes`] that would be kept if no replica were behind.
    pub fn backlog_bytes(&self, config: &ReplicationConfig) -> usize {
        let Some(backlog) = &self.backlog else { return 0 };
        let most_unsent = self.replicas.iter().map(|replica| self.unsent_bytes(replica.client)).max();
        let kept_bytes = config.backlog_bytes as usize;
        backlog.memory_bytes().min(if most_unsent > Some(kept_bytes) { kept_bytes } else { usize::MAX })
    }

    /// How much of the backlog in memory a client has yet to be sent, if it is a replica.
    pub fn unsent_bytes(&self, client: ClientKey) -> usize {
        let cursor = self.replicas.iter().find(|replica| replica.client == client).and_then(|it| it.cursor);
        let unsent =
            |(backlog, cursor): (&Spool, u64)| backlog.memory_bytes().min((backlog.end() - cursor) as usize);
        self.backlog.as_ref().zip(cursor).map_or(0, unsent)
    }

    /// Takes the whole units of the effect stream, which end at `effects_offset`.
    #[inline]
    pub fn record(&mut self, effects: &Effects, effects_offset: u64) {
        let Some(backlog) = self.backlog.as_mut().filter(|_| self.upstream.is_none()) else { return };
        let mut start = 0;
        for (at, value) in &effects.inserts {
            backlog.push_copy(&effects.bytes[std::mem::replace(&mut start, *at)..*at]);
            backlog.push(value.clone());
        }
        backlog.push_copy(&effects.bytes[start..]);
        backlog.push_copy(&std::mem::take(&mut self.asides));
        self.recorded_effects_offset = effects_offset;
    }

    /// Sends replicas a command that changes no data, and so has no place in the log.
    #[inline]
    pub fn send_aside(&mut self, request: &[&[u8]]) {
        if self.takes_effects() {
            write_request(&mut self.asides, request);
        }
    }

    /// When [`Engine::tend_replication`] next has something to do, if nothing else happens.
    pub fn next_duty_ms(&self) -> Option<i64> {
        let chore_ms = self.is_in_use().then_some(self.last_chore_ms + CHORE_MS);
        let retry_ms = self.upstream.as_ref().and_then(Upstream::retry_ms);
        [
            chore_ms,
            retry_ms,
            self.local_deadlines.next_duty_ms,
            self.handover.as_ref().and_then(Handover::deadline_ms),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}

impl Server {
    /// Goes on under a new id. Replicas must connect again, to learn of it.
    fn rename_stream(&mut self, id: String) {
        let replication = &mut self.replication;
        let old = std::mem::replace(&mut replication.id, id);
        replication.former = replication.backlog.as_ref().map(|backlog| (old, backlog.end()));
        self.drop_replicas();
    }

    /// For data that has nothing to do with the stream so far.
    fn restart_stream(&mut self, id: String, offset: Option<u64>, store: &mut Store) {
        self.submit_effects();
        // With no stream, there are only backups, and these are of the data as it was.
        if self.replication.backlog.is_some() {
            self.drop_replicas();
        }
        let replication = &mut self.replication;
        (replication.id, replication.former) = (id, None);
        replication.waiters.values_mut().for_each(Wanted::forget_offset);
        let old = std::mem::replace(&mut replication.backlog, offset.map(Spool::starting_at));
        old.into_iter().for_each(|backlog| store.reclaimer().discard(backlog));
        self.follow_role(store);
    }

    /// For data that has changed behind the stream's back. Every link starts again with a full sync.
    pub(crate) fn leave_stream(&mut self, store: &mut Store) {
        self.fail_upstream("the data was replaced".into());
        self.restart_stream(random_id(), None, store);
    }

    /// Brings everything in line with being a primary or a replica.
    pub(crate) fn follow_role(&mut self, store: &mut Store) {
        self.replication.last_replica_ms = self.now_ms();
        self.replication.recorded_effects_offset = self.effects.offset();
        self.want_effects(store);
        self.apply_config(store);
        self.update_pause(store);
    }

    pub(crate) fn update_replication_gates(&mut self) {
        let Self { config, replication, .. } = &*self;
        let upstream = replication.upstream.as_ref();
        let is_stale = upstream.is_some_and(|it| !it.is_following()) && !config.replication.serve_stale_data;
        let lacks_replicas = upstream.is_none()
            && self.good_replica_count().is_some_and(|count| count < config.replication.min_replicas);
        self.gates.set(Gates::READ_ONLY, upstream.is_some() && config.replication.read_only);
        self.gates.set(Gates::STALE, is_stale);
        self.gates.set(Gates::LACKS_REPLICAS, lacks_replicas);
    }

    /// Comes when any client has gone.
    #[inline]
    pub(crate) fn forget_link(&mut self, client: ClientKey) {
        self.forget_replica(client);
        self.lose_primary(client);
    }
}

impl Engine<'_> {
    /// Makes this server a replica. Its data stays until the primary has sent other data whole.
    pub fn follow(&mut self, primary: Address) {
        const ROLE_CHANGED: Error = Error::fixed(
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
        );
        log::info!("Following the primary at {primary}");
        self.server.cut_effects();
        let db = self.server.stream_db();
        if self.server.end_upstream().is_none() {
            let sessions = self.server.clients.iter().map(|client| &client.session);
            let waiting = sessions.filter(|it| it.blocked.as_ref().is_some_and(|it| it.can_give_up()));
            for key in Vec::from_iter(waiting.map(|session| session.key)) {
                self.server.fail_blocked(key, self.store, &ROLE_CHANGED);
            }
        }
        self.server.config.replication.primary = Some(primary.clone());
        self.server.replication.upstream = Some(Upstream::new(primary, db));
        self.server.follow_role(self.store);
    }

    pub fn become_primary(&mut self) {
        self.server.cut_effects();
        if self.server.end_upstream().is_some() {
            log::info!("This server is now a primary");
            self.server.config.replication.primary = None;
            self.store.reclaimer().discard(std::mem::take(&mut self.server.replication.local_deadlines));
            self.server.rename_stream(random_id());
            self.server.follow_role(self.store);
        }
    }

    /// Comes near the end of each turn of the loop.
    #[inline]
    pub(crate) fn tend_replication(&mut self) {
        if self.server.replication.is_in_use() {
            self.tend_links();
        }
    }

    #[inline(never)]
    fn tend_links(&mut self) {
        let now_ms = self.server.now_ms();
        let has_chores = crate::engine::elapses(&mut self.server.replication.last_chore_ms, CHORE_MS, now_ms);
        if has_chores {
            self.check_on_replicas();
        }
        self.tend_upstream(has_chores);
        self.expire_local_keys();
        self.tend_handover();
        self.answer_waiters();
        self.feed_replicas();
        self.server.update_replication_gates();
    }
}
