//! The counters behind `INFO`. `CONFIG RESETSTAT` starts them afresh.

use std::collections::{BTreeMap, VecDeque};

use super::latency::Histogram;
use crate::table::TABLE;

/// Scripts can make up error codes, so only this many are told apart.
const MAX_ERROR_CODES: usize = 128;

/// Rates are averaged over this long.
pub const RATE_WINDOW_MS: i64 = 1600;

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    /// Time spent, on the stopwatch.
    pub ticks: u64,
    pub histogram: Histogram,
    /// Refused before running.
    pub rejected: u64,
    pub failed: u64,
}

/// The totals of which `INFO` gives rates.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub commands: u64,
    pub bytes_received: u64,
    pub bytes_sent: u64,
}

#[derive(Default)]
pub struct Stats {
    /// By command id.
    pub commands: Vec<CommandStats>,
    pub errors: u64,
    pub errors_by_code: BTreeMap<Vec<u8>, u64>,
    pub connections_received: u64,
    pub rejected_connections: u64,
    pub evicted_clients: u64,
    pub evicted_scripts: u64,
    pub input_limit_disconnections: u64,
    pub output_limit_disconnections: u64,
    pub http_requests: u64,
    /// By [`crate::acl::Reason`].
    pub denials: [u64; 5],
    pub key_rule_refusals: u64,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub memcached: crate::memcached::Counters,
    /// The reclaimer's count, which never starts afresh, when these counters did.
    pub freed_before_reset: u64,
    pub reads: u64,
    pub writes: u64,
    pub bytes_received: u64,
    pub bytes_sent: u64,
    pub loop_turns: u64,
    /// Time between polls, on the stopwatch.
    pub loop_ticks: u64,
    pub longest_turn_ticks: u64,
    /// Of the store and the clients' buffers together.
    pub peak_memory_bytes: usize,
    samples: VecDeque<(i64, Traffic)>,
}

impl Stats {
    pub fn new() -> Self {
        Self { commands: vec![CommandStats::default(); TABLE.id_count()], ..Self::default() }
    }

    /// The commands of the log were counted when they first ran.
    pub fn forget_commands(&mut self) {
        self.commands.fill(CommandStats::default());
        self.samples.clear();
    }

    pub fn count_error(&mut self, code: &[u8]) {
        self.errors += 1;
        if let Some(count) = self.errors_by_code.get_mut(code) {
            *count += 1;
        } else if self.errors_by_code.len() < MAX_ERROR_CODES {
            self.errors_by_code.insert(code.to_vec(), 1);
        }
    }

    pub fn totals(&self) -> Traffic {
        let commands = self.commands.iter().map(|command| command.calls).sum();
        Traffic { commands, bytes_received: self.bytes_received, bytes_sent: self.bytes_sent }
    }

    pub(super) fn sample(&mut self, now_ms: i64) {
        self.samples.retain(|&(at_ms, _)| (now_ms - RATE_WINDOW_MS..now_ms).contains(&at_ms));
        self.samples.push_back((now_ms, self.totals()));
    }

    /// Recent traffic, by the second.
    pub fn rates(&self, now_ms: i64) -> Traffic {
        let recent =
            self.samples.iter().find(|&&(at_ms, _)| (now_ms - RATE_WINDOW_MS..now_ms).contains(&at_ms));
        let Some(&(then_ms, then)) = recent else { return Traffic::default() };
        let (now, rate) = (self.totals(), |change: u64| change * 1000 / (now_ms - then_ms) as u64);
        Traffic {
            commands: rate(now.commands - then.commands),
            bytes_received: rate(now.bytes_received - then.bytes_received),
            bytes_sent: rate(now.bytes_sent - then.bytes_sent),
        }
    }
}
