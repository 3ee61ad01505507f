//! Work that is not a client's command, run in slices between clients.
//!
//! Pending work gets a slice for every millisecond that clients take, and every other slice once it is
//! behind. A tick looks for new work ten times a second, and stops soon after the last command: an idle
//! server sleeps until a key or a client is due.

use std::time::Duration;

use slabline_storage::{Load, Store};

use super::stats::RATE_WINDOW_MS;
use super::{Engine, Server};

const SLICE_US: u64 = 250;
const CLIENTS_SHARE_US: u64 = 4 * SLICE_US;
const TICK_MS: i64 = 100;
const TIMEOUT_CHECK_MS: i64 = 1000;

/// Expiry that is this late counts as behind.
const EXPIRY_LAG_MS: i64 = 300;

#[derive(Default)]
pub struct Schedule {
    pending: bool,
    behind: bool,
    /// When the last slice ended, on the stopwatch.
    last_slice_end: u64,
    last_tick_ms: i64,
    last_timeout_check_ms: i64,
    last_command_ms: i64,
    /// The store's count of writes at the last tick, and whether it had stood still.
    write_count: u64,
    is_quiet: bool,
}

impl Schedule {
    #[inline]
    pub(super) fn note_commands(&mut self, store: &Store) {
        self.last_command_ms = store.now_ms();
        self.behind |= store.is_behind();
        self.pending |= self.behind;
    }
}

/// Whether `interval_ms` has passed since `last_ms`, which then becomes now. A clock that steps back counts too.
fn elapses(last_ms: &mut i64, interval_ms: i64, now_ms: i64) -> bool {
    let elapsed = !(*last_ms..*last_ms + interval_ms).contains(&now_ms);
    if elapsed {
        *last_ms = now_ms;
    }
    elapsed
}

impl Engine {
    /// Runs a slice if clients have had their share since the last.
    #[inline]
    pub fn between_clients(&mut self) {
        self.server.stats.evicted_clients += self.server.clients.enforce_budget();
        if self.tasks.pending {
            let stopwatch = &self.server.stopwatch;
            let share_us = if self.tasks.behind { SLICE_US } else { CLIENTS_SHARE_US };
            if stopwatch.now() > self.tasks.last_slice_end + stopwatch.ticks_in(share_us) {
                self.run_slice();
            }
        }
    }

    /// Ends a turn of the loop, and says how long the loop may sleep. `None` is until something happens.
    #[inline]
    pub fn end_turn(&mut self) -> Option<Duration> {
        self.server.stats.loop_turns += 1;
        let now_ms = self.store.now_ms();
        if elapses(&mut self.tasks.last_tick_ms, TICK_MS, now_ms) {
            self.tick(now_ms);
        }
        if self.tasks.pending {
            self.run_slice();
        }
        let wake_ms = if self.tasks.pending {
            now_ms
        } else if now_ms < self.tasks.last_command_ms + RATE_WINDOW_MS {
            self.tasks.last_tick_ms + TICK_MS
        } else {
            let timeouts_ms =
                self.server.has_timeouts().then_some(self.tasks.last_timeout_check_ms + TIMEOUT_CHECK_MS);
            let due_ms = self.store.next_expiry_ms().into_iter().chain(timeouts_ms).min()?;
            // The wall clock can be set while we sleep.
            due_ms.clamp(self.tasks.last_tick_ms + TICK_MS, now_ms + 10_000)
        };
        Some(Duration::from_millis((wake_ms - now_ms) as u64))
    }

    /// Whether [`Self::end_turn`] has more to do at this time.
    pub fn has_pending_work(&self) -> bool {
        self.tasks.pending
    }

    fn tick(&mut self, now_ms: i64) {
        let write_count = self.store.journal().write_count();
        self.tasks.is_quiet = std::mem::replace(&mut self.tasks.write_count, write_count) == write_count;
        self.tasks.pending = true;
        self.server.stats.sample(now_ms);
        self.server.used_memory_bytes(&self.store);
        if self.server.has_timeouts()
            && elapses(&mut self.tasks.last_timeout_check_ms, TIMEOUT_CHECK_MS, now_ms)
        {
            self.server.close_overdue_clients(now_ms);
        }
    }

    fn run_slice(&mut self) {
        let Self { store, server, tasks, .. } = self;
        let end = server.stopwatch.after_us(SLICE_US);
        let load = if tasks.is_quiet { Load::Idle } else { Load::Busy };
        loop {
            tasks.pending = store.maintain(load);
            tasks.last_slice_end = server.stopwatch.now();
            if !tasks.pending || tasks.last_slice_end > end {
                break;
            }
        }
        server.effects.append_removals(store);
        let is_late = |due_ms| due_ms < store.now_ms() - EXPIRY_LAG_MS;
        tasks.behind = tasks.pending && (store.is_behind() || store.next_expiry_ms().is_some_and(is_late));
    }
}

impl Server {
    /// The store and the clients' buffers. Asking also keeps the peak.
    pub fn used_memory_bytes(&mut self, store: &Store) -> usize {
        let bytes = store.memory_bytes() + self.clients.memory_bytes();
        self.stats.peak_memory_bytes = self.stats.peak_memory_bytes.max(bytes);
        bytes
    }

    fn has_timeouts(&self) -> bool {
        let soft_limit_matters =
            self.config.output_limits.normal.soft_bytes > 0 && self.clients.memory_bytes() > 0;
        (self.config.timeout_secs > 0 && !self.clients.is_empty()) || soft_limit_matters
    }

    /// Closes clients that have been idle, or past the soft output limit, for too long.
    fn close_overdue_clients(&mut self, now_ms: i64) {
        let (timeout_ms, limit) =
            (i64::from(self.config.timeout_secs) * 1000, &self.config.output_limits.normal);
        for key in self.clients.iter().map(|client| client.session.key).collect::<Vec<_>>() {
            let Some(client) = self.clients.get_mut(key) else { continue };
            let session = &mut client.session;
            let is_over = limit.soft_bytes > 0 && client.reply.len() as u64 >= limit.soft_bytes;
            session.over_soft_limit_ms = session.over_soft_limit_ms.or(Some(now_ms)).filter(|_| is_over);
            if session
                .over_soft_limit_ms
                .is_some_and(|since_ms| (now_ms - since_ms) / 1000 >= limit.soft_secs as i64)
            {
                log::warn!("Closing client {}: its output stayed past the soft limit", session.peer.address);
                self.stats.output_limit_disconnections += 1;
                self.clients.kill(key);
            } else if timeout_ms > 0 && now_ms - session.last_active_ms > timeout_ms {
                log::debug!("Closing idle client {}", session.peer.address);
                self.clients.kill(key);
            }
        }
    }
}
