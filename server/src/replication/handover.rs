//! `FAILOVER` and `SHUTDOWN` both pause writes until replicas have caught up, and then act.

use super::Replication;
use super::replicas::Replica;
use super::upstream::Stage;
use crate::config::Address;
use crate::durability::Shutdown;
use crate::engine::{ClientKey, Context, Engine, Mode, Server};
use crate::error::{Error, Outcome};

const SHUTDOWN_FAILED: Error = Error::fixed("ERR Errors trying to SHUTDOWN. Check logs.");

pub struct Failover {
    /// By default, the first replica to catch up.
    pub target: Option<Address>,
    pub deadline_ms: Option<i64>,
    /// At the deadline it goes ahead, even if that loses writes.
    pub is_forced: bool,
}

pub(super) enum Handover {
    AwaitsReplica(Failover),
    /// This server has turned replica, and is asking the other to turn primary.
    SwapsRoles,
    Stops {
        options: Shutdown,
        offset: u64,
        deadline_ms: i64,
        clients: Vec<(ClientKey, u64)>,
    },
}

impl Handover {
    pub fn deadline_ms(&self) -> Option<i64> {
        match self {
            Self::AwaitsReplica(failover) => failover.deadline_ms,
            Self::SwapsRoles => None,
            Self::Stops { deadline_ms, .. } => Some(*deadline_ms),
        }
    }
}

impl Replica {
    fn is_at(&self, Address { host, port }: &Address) -> bool {
        self.host().eq_ignore_ascii_case(host) && self.introduction.port == *port
    }
}

impl Replication {
    #[inline]
    pub fn pauses_writes(&self) -> bool {
        self.handover.is_some()
    }

    pub fn shutdown_deadline_ms(&self) -> Option<i64> {
        let Some(Handover::Stops { deadline_ms, .. }) = self.handover else { return None };
        Some(deadline_ms)
    }

    pub fn is_failing_over(&self) -> bool {
        matches!(self.handover, Some(Handover::AwaitsReplica(_) | Handover::SwapsRoles))
    }
}

impl Server {
    /// Whether every replica has confirmed `offset`, and has been sent all that followed.
    fn replicas_have_reached(&mut self, offset: u64) -> bool {
        let end = Some(self.replication.offset());
        self.replication.replicas.iter().filter(|it| it.is_online() && it.acknowledges).all(|replica| {
            let is_sent = self.clients.get_mut(replica.client).is_none_or(|client| client.reply.is_empty());
            replica.acknowledged >= offset && replica.cursor == end && is_sent
        })
    }
}

impl Context<'_> {
    pub fn begin_failover(&mut self, failover: Failover) -> Outcome {
        let replication = &self.server.replication;
        let target =
            failover.target.as_ref().map(|target| replication.replicas.iter().find(|it| it.is_at(target)));
        let refusal = match target {
            _ if replication.handover.is_some() => "ERR FAILOVER already in progress.",
            _ if replication.is_replica() => "ERR FAILOVER is not valid when server is a replica.",
            _ if replication.replicas.is_empty() => "ERR FAILOVER requires connected replicas.",
            _ if failover.is_forced && (target.is_none() || failover.deadline_ms.is_none()) => {
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
            }
            Some(None) => "ERR FAILOVER target HOST and PORT is not a replica.",
            Some(Some(replica)) if !replica.is_online() => "ERR FAILOVER target replica is not online.",
            _ => {
                log::info!("Pausing writes for a failover");
                self.server.replication.wants_acks = true;
                self.engine().set_handover(Some(Handover::AwaitsReplica(failover)));
                return Ok(());
            }
        };
        Err(Error::fixed(refusal))
    }

    /// For the replica that a failover has chosen.
    pub fn accept_failover(&mut self, id: &[u8]) -> Outcome {
        if !self.server.replication.is_replica() {
            return Err(Error::fixed("ERR PSYNC FAILOVER can't be sent to a master."));
        }
        if !id.eq_ignore_ascii_case(self.server.replication.id.as_bytes()) {
            return Err(Error::fixed("ERR PSYNC FAILOVER replid must match my replid."));
        }
        self.engine().become_primary();
        Ok(())
    }

    /// Success has no reply: the connection closes.
    pub fn request_shutdown(&mut self, options: Shutdown) -> Outcome {
        self.engine().request_shutdown(options);
        let is_stopping = self.server.is_stopping();
        match &mut self.server.replication.handover {
            _ if is_stopping => self.session.mode |= Mode::CLOSING,
            Some(Handover::Stops { clients, .. }) => {
                clients.push((self.session.key, self.session.id));
                self.block_until_told();
            }
            _ => return Err(SHUTDOWN_FAILED),
        }
        Ok(())
    }
}

impl Engine<'_> {
    fn set_handover(&mut self, handover: Option<Handover>) {
        if let Some(Handover::Stops { clients, .. }) =
            std::mem::replace(&mut self.server.replication.handover, handover)
        {
            for (key, id) in clients {
                if !self.server.is_stopping()
                    && self.server.clients.get_mut(key).is_some_and(|it| it.session.id == id)
                {
                    self.server.fail_blocked(key, self.store, &SHUTDOWN_FAILED);
                }
            }
        }
        self.server.update_pause(self.store);
    }

    /// False if there is none.
    pub fn abort_failover(&mut self, cause: &str) -> bool {
        let is_under_way = self.server.replication.is_failing_over();
        if is_under_way {
            log::warn!("The failover is called off: {cause}");
            self.become_primary();
            self.set_handover(None);
        }
        is_under_way
    }

    /// False if there is none.
    pub fn abort_shutdown(&mut self) -> bool {
        let is_under_way = self.is_about_to_stop();
        if is_under_way {
            log::info!("The shutdown is called off");
            self.set_handover(None);
        }
        is_under_way
    }

    pub fn is_about_to_stop(&self) -> bool {
        self.server.replication.shutdown_deadline_ms().is_some()
    }

    /// Stops now, or once replicas have caught up or `shutdown-timeout` has passed.
    pub fn request_shutdown(&mut self, options: Shutdown) {
        self.abort_failover("the server is stopping");
        self.server.submit_effects();
        let (offset, timeout_secs) =
            (self.server.replication.offset(), self.server.config.replication.shutdown_timeout_secs);
        let can_wait =
            timeout_secs > 0 && self.server.busy.is_none() && !self.server.replication.is_replica();
        if options.is_immediate || !can_wait || self.server.replicas_have_reached(offset) {
            self.shut_down(options);
            self.set_handover(None);
        } else if let Some(Handover::Stops { options: earlier, .. }) = &mut self.server.replication.handover {
            *earlier = options;
        } else {
            log::info!("Pausing writes until the replicas have caught up");
            let deadline_ms = self.server.now_ms() + i64::from(timeout_secs) * 1000;
            self.server.replication.wants_acks = true;
            self.set_handover(Some(Handover::Stops { options, offset, deadline_ms, clients: Vec::new() }));
        }
    }

    pub(super) fn tend_handover(&mut self) {
        let Some(deadline_ms) = self.server.replication.handover.as_ref().map(Handover::deadline_ms) else {
            return;
        };
        self.server.submit_effects();
        let (replication, is_late) =
            (&self.server.replication, deadline_ms.is_some_and(|ms| ms <= self.server.now_ms()));
        match &replication.handover {
            Some(Handover::AwaitsReplica(Failover { target, is_forced, .. })) => {
                let mut candidates = replication
                    .replicas
                    .iter()
                    .filter(|it| target.as_ref().is_none_or(|target| it.is_at(target)));
                let ready = candidates.find(|it| it.is_online() && it.acknowledged == replication.offset());
                let ready = ready
                    .map(|replica| Address { host: replica.host().into(), port: replica.introduction.port });
                if let Some(target) = ready.or_else(|| target.clone().filter(|_| is_late && *is_forced)) {
                    self.follow(target);
                    self.set_handover(Some(Handover::SwapsRoles));
                } else if is_late {
                    self.abort_failover("no replica caught up in time");
                }
            }
            Some(Handover::SwapsRoles) => {
                match replication.upstream.as_ref().map(|it| (&it.stage, it.failure.clone())) {
                    Some((_, Some(cause))) => _ = self.abort_failover(&cause),
                    Some((Stage::Idle { .. } | Stage::Dials(_), _)) => {}
                    Some((Stage::Greets(greeting), _)) if !greeting.awaits_snapshot() => {}
                    _ => {
                        log::info!("The failover is done");
                        self.set_handover(None);
                    }
                }
            }
            &Some(Handover::Stops { options, offset, .. }) => {
                let have_caught_up = !replication.wants_acks && self.server.replicas_have_reached(offset);
                if have_caught_up || is_late {
                    if !have_caught_up {
                        log::warn!("Stopping, though a replica lacks the last writes");
                    }
                    self.shut_down(options);
                    self.set_handover(None);
                }
            }
            None => {}
        }
    }
}
