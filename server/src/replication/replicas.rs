//! The servers that follow this one: how they join, and are given up.

use super::formats::{Needs, Product};
use super::{Replication, random_id};
use crate::durability::Purpose;
use crate::engine::{ClientKey, Context, Engine, Mode, Server};
use crate::error::{Error, Outcome};

/// What a client has said with `REPLCONF`, before it asks for the stream.
#[derive(Clone, Default)]
pub struct Introduction {
    pub host: Option<String>,
    pub port: u16,
    pub product: Product,
    /// It can take a snapshot whose length is not known beforehand.
    pub knows_end_mark: bool,
    /// It can go on under a new id.
    pub knows_ids: bool,
    pub wants_snapshot_only: bool,
    pub wants_functions_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    AwaitsSnapshot {
        since_ms: i64,
    },
    /// `sent` is `None` until the snapshot has been announced.
    GetsSnapshot {
        transfer: u64,
        sent: Option<u64>,
    },
    /// It could not tell the snapshot's end mark from the stream, so that waits until it has loaded.
    Loads,
    Online,
}

pub(super) struct Replica {
    pub client: ClientKey,
    pub introduction: Introduction,
    /// False after the old `SYNC`, which knows nothing of offsets.
    pub acknowledges: bool,
    pub stage: Stage,
    /// Goes out before anything else.
    pub preface: Vec<u8>,
    /// The offset that it gets next, once it has one.
    pub cursor: Option<u64>,
    pub acknowledged: u64,
    /// What it has synced to its own log.
    pub synced: Option<u64>,
    pub heard_ms: i64,
    /// The count of bytes that showed it to be alive then.
    traffic_bytes: u64,
}

impl Replica {
    pub fn is_online(&self) -> bool {
        self.stage == Stage::Online
    }

    pub fn host(&self) -> &str {
        self.introduction.host.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.host(), self.introduction.port)
    }
}

impl Replication {
    /// Whether a replica that has all of this stream before `offset` can go on from the backlog.
    fn can_continue(&self, id: &[u8], offset: u64) -> bool {
        let is = |known: &str| id.eq_ignore_ascii_case(known.as_bytes());
        let is_ours =
            is(&self.id) || self.former.as_ref().is_some_and(|(former, end)| is(former) && offset <= *end);
        is_ours
            && self
                .backlog
                .as_ref()
                .is_some_and(|backlog| (backlog.start()..=backlog.end()).contains(&offset))
    }
}

impl Context<'_> {
    /// Makes the client a replica. `position` is the id and the next offset that `PSYNC` gave, counted from 1.
    pub fn attach_replica(&mut self, position: Option<(&[u8], i64)>) -> Outcome {
        let needs = Needs::of(self.store, self.server);
        let Server { replication, stats, config, .. } = &mut *self.server;
        if replication.upstream.as_ref().is_some_and(|upstream| !upstream.is_following()) {
            return Err(Error::fixed("NOMASTERLINK Can't SYNC while not connected with my master"));
        }
        let mut introduction = self.session.introduction.take().map(|it| *it).unwrap_or_default();
        let address = &self.session.peer.address;
        let host = address.rsplit_once(':').map_or(&address[..], |(host, _)| host.trim_matches(['[', ']']));
        introduction.host.get_or_insert_with(|| host.into());
        let cursor = position.and_then(|(id, next)| {
            u64::try_from(next).ok()?.checked_sub(1).filter(|&offset| replication.can_continue(id, offset))
        });
        if cursor.is_none()
            && let Err(cause) =
                needs.version_for(&introduction, position.is_some(), config.replication.assumed_rdb_version)
        {
            log::warn!("Refusing a full sync to {address}: {cause}");
            self.session.introduction = Some(Box::new(introduction));
            // After this code Redis keeps its data and asks again later. After others it tries SYNC.
            return Err(Error::new(format!("NOMASTERLINK Can't SYNC: {cause}")));
        }
        let now_ms = self.store.now_ms();
        let (stage, preface) = match cursor {
            Some(_) if introduction.knows_ids => (Stage::Online, format!("+CONTINUE {}\r\n", replication.id)),
            Some(_) => (Stage::Online, "+CONTINUE\r\n".into()),
            None => (Stage::AwaitsSnapshot { since_ms: now_ms }, String::new()),
        };
        let replica = Replica {
            client: self.session.key,
            introduction,
            acknowledges: position.is_some(),
            stage,
            preface: preface.into(),
            cursor,
            acknowledged: 0,
            synced: None,
            heard_ms: now_ms,
            traffic_bytes: 0,
        };
        if let Some(offset) = cursor {
            stats.partial_syncs += 1;
            log::info!("Replica {} goes on from offset {offset}", replica.name());
        } else {
            stats.full_syncs += 1;
            stats.refused_partial_syncs += u64::from(position.is_some_and(|(id, _)| id != b"?"));
            log::info!("Replica {} needs a full sync", replica.name());
        }
        if replication.backlog.is_none() && !replica.introduction.wants_snapshot_only {
            // Earlier writes were not counted, so the stream gets a new id.
            self.server.restart_stream(random_id(), Some(0), self.store);
        }
        self.server.replication.replicas.push(replica);
        self.session.mode |= Mode::REPLICA | Mode::NO_REPLIES;
        // Its output is small, and a full sync would cost far more than closing it could free.
        self.session.no_evict = true;
        self.reply.set_limit(self.server.output_limit_bytes(self.session));
        if self.server.config.replication.disable_tcp_nodelay {
            let key = self.session.key;
            self.engine().sockets.allow_delay(key);
        }
        Ok(())
    }

    /// Takes a replica's word for what it has applied, and for what it has synced.
    pub fn acknowledge(&mut self, offset: u64, synced: Option<u64>) {
        let mut replicas = self.server.replication.replicas.iter_mut();
        let Some(replica) = replicas.find(|replica| replica.client == self.session.key) else { return };
        replica.acknowledged = replica.acknowledged.max(offset);
        (replica.synced, replica.heard_ms) = (replica.synced.max(synced), self.store.now_ms());
        if replica.stage == Stage::Loads {
            replica.stage = Stage::Online;
            log::info!("Replica {} has loaded its snapshot", replica.name());
        }
    }
}

impl Server {
    pub(super) fn forget_replica(&mut self, client: ClientKey) {
        for replica in self.replication.replicas.extract_if(.., |replica| replica.client == client) {
            log::info!("Replica {} has gone", replica.name());
        }
    }

    pub(super) fn drop_replicas(&mut self) {
        self.replication.replicas.drain(..).for_each(|replica| self.clients.kill(replica.client));
    }

    pub(super) fn drop_replicas_if(&mut self, cause: &str, applies: impl Fn(&Replica) -> bool) {
        for replica in self.replication.replicas.extract_if(.., |replica| applies(replica)) {
            log::warn!("Closing replica {}: {cause}", replica.name());
            self.clients.kill(replica.client);
        }
    }

    /// `None` if no number of them is asked for.
    pub(super) fn good_replica_count(&self) -> Option<usize> {
        let config = &self.config.replication;
        let is_good = |replica: &&Replica| {
            replica.is_online() && (self.now_ms() - replica.heard_ms) / 1000 <= config.max_lag_secs.into()
        };
        let is_asked = config.min_replicas > 0 && config.max_lag_secs > 0;
        is_asked.then(|| self.replication.replicas.iter().filter(is_good).count())
    }
}

impl Engine<'_> {
    /// Comes once a second.
    pub(super) fn check_on_replicas(&mut self) {
        let (now_ms, is_paused) = (self.server.now_ms(), self.server.is_paused());
        let Server { replication, clients, config, .. } = &mut *self.server;
        let config = &config.replication;
        for replica in &mut replication.replicas {
            let Some(client) = clients.get_mut(replica.client) else { continue };
            // One that is loading sends empty lines, and one that gets its snapshot may send nothing.
            let counts_output = !replica.acknowledges || matches!(replica.stage, Stage::GetsSnapshot { .. });
            let bytes =
                client.session.bytes_received + if counts_output { client.session.bytes_sent } else { 0 };
            let owes_nothing = client.reply.is_empty()
                && (counts_output || matches!(replica.stage, Stage::AwaitsSnapshot { .. }));
            if std::mem::replace(&mut replica.traffic_bytes, bytes) != bytes || owes_nothing {
                replica.heard_ms = now_ms;
            }
            if matches!(replica.stage, Stage::AwaitsSnapshot { .. } | Stage::GetsSnapshot { sent: None, .. })
            {
                replica.preface.push(b'\n');
            }
        }
        let (timeout_ms, ttl_ms) =
            (i64::from(config.timeout_secs) * 1000, config.backlog_ttl_secs.saturating_mul(1000));
        if !replication.replicas.is_empty() {
            replication.last_replica_ms = now_ms;
            // A pause is there to let the offset stand still.
            let period_ms = i64::from(config.ping_period_secs) * 1000 - super::CHORE_MS / 2;
            if !is_paused && crate::engine::elapses(&mut replication.last_ping_ms, period_ms, now_ms) {
                replication.send_aside(&[b"PING"]);
            }
        } else if replication.takes_effects() && ttl_ms > 0 && now_ms - replication.last_replica_ms > ttl_ms {
            log::info!("Freeing the backlog, as no replica has come within repl-backlog-ttl");
            self.server.restart_stream(random_id(), None, self.store);
        }
        self.server
            .drop_replicas_if("it has been silent for repl-timeout", |it| now_ms - it.heard_ms > timeout_ms);
    }

    /// Whether a replica has waited long enough for others to share its snapshot.
    pub(super) fn schedule_snapshot(&mut self) {
        let Server { replication, config, durability, .. } = &mut *self.server;
        let (config, now_ms) = (&config.replication, self.store.now_ms());
        let mut waits_ms = replication.replicas.iter().filter_map(|replica| match replica.stage {
            Stage::AwaitsSnapshot { since_ms } => Some(now_ms - since_ms),
            _ => None,
        });
        let are_enough = (1..=waits_ms.clone().count()).contains(&config.sync_max_replicas);
        durability.history(Purpose::Sync).is_scheduled =
            are_enough || waits_ms.any(|ms| ms >= i64::from(config.sync_delay_secs) * 1000);
    }
}
