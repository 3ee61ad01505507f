//! Where the memory is, for `INFO` and `MEMORY`.

use crate::engine::Context;
use crate::system;

#[derive(Default)]
pub struct Footprint {
    /// Items, index, wheel, clients and what the server started with.
    pub used_bytes: usize,
    pub peak_bytes: usize,
    /// Of the whole process, if the system tells.
    pub resident_bytes: Option<usize>,
    pub keys: usize,
    pub item_bytes: usize,
    pub index_bytes: usize,
    pub wheel_bytes: usize,
    /// Without replicas.
    pub client_bytes: usize,
    /// Their buffers, their snapshots, and the backlog beyond `repl-backlog-size`.
    pub replica_bytes: usize,
    pub backlog_bytes: usize,
    pub slack_bytes: usize,
}

impl Footprint {
    pub fn measure(cx: &mut Context<'_>) -> Self {
        let (replication, output_bytes) = (&cx.server.replication, cx.server.clients.replica_bytes());
        let backlog_bytes = replication.backlog_bytes(&cx.server.config.replication);
        let replica_bytes = output_bytes + replication.memory_bytes() - backlog_bytes;
        let mut total = Self {
            used_bytes: cx.server.used_memory_bytes(cx.store),
            peak_bytes: cx.server.stats.peak_memory_bytes,
            resident_bytes: system::resident_bytes(),
            client_bytes: cx.server.clients.memory_bytes() - output_bytes,
            replica_bytes,
            backlog_bytes,
            slack_bytes: cx.store.slack_bytes(),
            ..Self::default()
        };
        for db in (0..cx.store.databases()).map(|db| cx.store.summary(db)) {
            total.keys += db.keys;
            total.item_bytes += db.item_bytes;
            total.index_bytes += db.index_bytes;
            total.wheel_bytes += db.wheel_bytes;
        }
        total
    }

    pub fn overhead_bytes(&self) -> usize {
        self.used_bytes - self.item_bytes
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.item_bytes, self.used_bytes)
    }

    pub fn percent_of_peak(&self) -> f64 {
        100.0 * ratio(self.used_bytes, self.peak_bytes)
    }

    /// Resident against used memory, as a ratio and as a difference.
    pub fn fragmentation(&self) -> Option<(f64, i64)> {
        let resident = self.resident_bytes?;
        Some((ratio(resident, self.used_bytes), resident as i64 - self.used_bytes as i64))
    }
}

/// Zero when there is nothing to compare with, since monitoring tools expect a number.
fn ratio(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// As in `1023B` and `1.50M`.
pub fn human_size(bytes: usize) -> String {
    match bytes.max(1).ilog(1024) {
        power @ 1..=5 => {
            let unit = ['K', 'M', 'G', 'T', 'P'][power as usize - 1];
            format!("{}{unit}", Hundredths(bytes as f64 / 1024_f64.powi(power as i32)))
        }
        _ => format!("{bytes}B"),
    }
}

/// A number that is not negative, with two decimals. `{:.2}` is exact, which takes several times as long.
pub struct Hundredths(pub f64);

impl std::fmt::Display for Hundredths {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hundredths = (self.0 * 100.0).round_ties_even() as u64;
        write!(out, "{}.{:02}", hundredths / 100, hundredths % 100)
    }
}
