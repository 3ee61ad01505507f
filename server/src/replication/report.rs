//! What `INFO` and `ROLE` say of replication.

use std::fmt::Display;

use slabline_protocol::Reply;

use super::handover::Handover;
use super::replicas::Stage as ReplicaStage;
use super::upstream::{Stage, Upstream};
use crate::engine::{Gates, Server};

type Field<'a> = &'a mut dyn FnMut(&str, &dyn Display);

impl Server {
    pub fn role_name(&self) -> &'static str {
        if self.replication.is_replica() { "slave" } else { "master" }
    }

    /// A replica that is loading its snapshot from a file is not there yet.
    fn link_state(&self, upstream: &Upstream) -> &'static str {
        match &upstream.stage {
            Stage::Idle { .. } | Stage::Halted => "connect",
            Stage::Dials(_) => "connecting",
            Stage::Greets(greeting) if !greeting.awaits_snapshot() => "handshake",
            Stage::Follows if !self.gates.contains(Gates::LOADING) => "connected",
            _ => "sync",
        }
    }

    /// Whether a full sync is being loaded while the old data is served.
    pub fn is_loading_async(&self) -> bool {
        matches!(&self.replication.upstream, Some(Upstream { stage: Stage::Downloads(it), .. }) if it.is_loading)
    }

    pub fn describe_replication(&self, field: Field<'_>) {
        let (replication, now_ms) = (&self.replication, self.now_ms());
        field("role", &self.role_name());
        replication.upstream.iter().for_each(|upstream| self.describe_upstream(upstream, field));
        field("connected_slaves", &replication.replicas.len());
        self.good_replica_count().iter().for_each(|count| field("min_slaves_good_slaves", count));
        for (number, replica) in replication.replicas.iter().enumerate() {
            let state = match replica.stage {
                ReplicaStage::AwaitsSnapshot { .. } => "wait_bgsave",
                ReplicaStage::GetsSnapshot { .. } | ReplicaStage::Loads => "send_bulk",
                ReplicaStage::Online => "online",
            };
            let (host, port, lag_secs) =
                (replica.host(), replica.introduction.port, (now_ms - replica.heard_ms).max(0) / 1000);
            field(
                &format!("slave{number}"),
                &format_args!(
                    "ip={host},port={port},state={state},offset={},lag={lag_secs}",
                    replica.acknowledged
                ),
            );
        }
        let failover_state = match replication.handover {
            Some(Handover::AwaitsReplica(_)) => "waiting-for-sync",
            Some(Handover::SwapsRoles) => "failover-in-progress",
            _ => "no-failover",
        };
        field("master_failover_state", &failover_state);
        let (former_id, former_end) =
            replication.former.clone().map_or_else(|| ("0".repeat(40), -1), |(id, end)| (id, end as i64 + 1));
        field("master_replid", &replication.id);
        field("master_replid2", &former_id);
        field("master_repl_offset", &replication.offset());
        field("second_repl_offset", &former_end);
        let backlog = replication.backlog.as_ref();
        field("repl_backlog_active", &u8::from(backlog.is_some()));
        field("repl_backlog_size", &self.config.replication.backlog_bytes);
        field("repl_backlog_first_byte_offset", &backlog.map_or(0, |backlog| backlog.start() + 1));
        field("repl_backlog_histlen", &backlog.map_or(0, |backlog| backlog.end() - backlog.start()));
        field("repl_backlog_disk_bytes", &backlog.map_or(0, |backlog| backlog.disk_bytes()));
    }

    fn describe_upstream(&self, upstream: &Upstream, field: Field<'_>) {
        let (state, config, offset) =
            (self.link_state(upstream), &self.config.replication, self.replication.offset());
        let secs_since = |then_ms: Option<i64>| then_ms.map_or(-1, |ms| (self.now_ms() - ms).max(0) / 1000);
        let is_up = state == "connected";
        field("master_host", &upstream.address.host);
        field("master_port", &upstream.address.port);
        field("master_link_status", &if is_up { "up" } else { "down" });
        field("master_last_io_seconds_ago", &secs_since(is_up.then_some(upstream.heard_ms)));
        field("master_sync_in_progress", &u8::from(state == "sync"));
        field("slave_read_repl_offset", &(offset + upstream.open_unit.len() as u64));
        field("slave_repl_offset", &offset);
        if let Stage::Downloads(download) = &upstream.stage {
            field("master_sync_read_bytes", &download.received_bytes);
        }
        if !is_up {
            field("master_link_down_since_seconds", &secs_since(upstream.down_since_ms));
            upstream
                .failure
                .iter()
                .for_each(|cause| field("master_link_error", &cause.replace(['\r', '\n'], " ")));
        }
        let is_halted = matches!(upstream.stage, Stage::Halted);
        field("master_link_halted", &u8::from(is_halted));
        // Sentinel must not promote data that is known to be wrong.
        field("slave_priority", &if is_halted { 0 } else { config.priority });
        field("slave_read_only", &u8::from(config.read_only));
        field("replica_announced", &u8::from(config.is_announced));
    }

    pub fn write_role(&self, reply: &mut Reply) {
        let (replication, offset) = (&self.replication, self.replication.offset() as i64);
        reply.array(if replication.is_replica() { 5 } else { 3 });
        reply.bulk(self.role_name());
        if let Some(upstream) = &replication.upstream {
            reply.bulk(&upstream.address.host);
            reply.int(upstream.address.port.into());
            reply.bulk(self.link_state(upstream));
            return reply.int(if upstream.is_following() { offset } else { -1 });
        }
        reply.int(offset);
        let online = replication.replicas.iter().filter(|replica| replica.is_online());
        reply.array(online.clone().count());
        for replica in online {
            reply.array(3);
            reply.bulk(replica.host());
            reply.bulk_int(replica.introduction.port);
            reply.bulk_int(replica.acknowledged);
        }
    }

    /// Whether this server follows `address`, or is trying to.
    pub fn follows(&self, address: &crate::config::Address) -> bool {
        self.replication.upstream.as_ref().is_some_and(|upstream| {
            let known = &upstream.address;
            known.port == address.port
                && known.host.eq_ignore_ascii_case(&address.host)
                && !matches!(upstream.stage, Stage::Halted)
        })
    }
}
