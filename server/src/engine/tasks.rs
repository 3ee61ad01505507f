//! Work that is not a client's command, run in slices between clients.
//!
//! Pending work gets a slice for every millisecond that clients take, and every other slice once it is
//! behind. A tick looks for new work ten times a second, and stops soon after the last command: an idle
//! server sleeps until a key or a client is due.

use std::time::Duration;

use slabline_storage::{Load, Store};

use super::stats::RATE_WINDOW_MS;
use super::{Engine, Gates, Mode, Server};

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
    /// Whether a writer is postponed until the store has copied a huge string.
    awaits_unsharing: bool,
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
    pub(super) fn await_unsharing(&mut self) {
        (self.awaits_unsharing, self.pending) = (true, true);
    }

    pub(super) fn look_for_work(&mut self) {
        self.pending = true;
    }

    #[inline]
    pub(super) fn note_commands(&mut self, store: &Store) {
        self.last_command_ms = store.now_ms();
        self.behind |= store.is_behind();
        self.pending |= self.behind;
    }
}

/// Whether `interval_ms` has passed since `last_ms`, which then becomes now. A clock that steps back counts too.
pub(crate) fn elapses(last_ms: &mut i64, interval_ms: i64, now_ms: i64) -> bool {
    let elapsed = !(*last_ms..*last_ms + interval_ms).contains(&now_ms);
    if elapsed {
        *last_ms = now_ms;
    }
    elapsed
}

impl Engine<'_> {
    /// Runs a slice if clients have had their share since the last.
    #[inline]
    pub fn between_clients(&mut self) {
        self.feed_replicas_if_urgent();
        let Server { stats, clients, tasks, stopwatch, durability, .. } = &mut *self.server;
        stats.evicted_clients += clients.enforce_budget();
        let share_us = if tasks.behind { SLICE_US } else { CLIENTS_SHARE_US };
        if (tasks.pending || durability.is_walking())
            && stopwatch.now() > tasks.last_slice_end + stopwatch.ticks_in(share_us)
        {
            self.run_slice();
        }
    }

    /// Ends a turn of the loop, and says how long the loop may sleep. `None` is until something happens.
    #[inline]
    pub fn end_turn(&mut self) -> Option<Duration> {
        self.server.stats.loop_turns += 1;
        let now_ms = self.server.now_ms();
        if elapses(&mut self.server.tasks.last_tick_ms, TICK_MS, now_ms) {
            self.tick(now_ms);
        }
        self.end_overdue_pause();
        self.flush_if_due();
        self.end_lapsed_leases();
        self.end_overdue_waits();
        if self.server.tasks.pending || self.server.durability.is_walking() {
            self.run_slice();
        }
        self.server.send_invalidations();
        self.tend_files();
        self.tend_replication();
        let Server { tasks, blocking, now_us, pause_end_us, .. } = &*self.server;
        let wake_ms = if self.has_pending_work() {
            Some(now_ms)
        } else if now_ms < tasks.last_command_ms + RATE_WINDOW_MS {
            Some(tasks.last_tick_ms + TICK_MS)
        } else {
            let timeouts_ms =
                self.server.has_timeouts().then_some(tasks.last_timeout_check_ms + TIMEOUT_CHECK_MS);
            let due_ms = [self.store.next_expiry_ms(), timeouts_ms, self.next_file_duty_ms()]
                .into_iter()
                .flatten()
                .min();
            due_ms.map(|due_ms| due_ms.max(tasks.last_tick_ms + TICK_MS))
        };
        let duties_ms = [
            wake_ms,
            self.server.leases.next_lapse_ms(),
            self.server.replication.next_duty_ms(),
            self.server.flush_due_ms,
        ];
        let wake_ms = duties_ms.into_iter().flatten().min();
        let wake_us = [wake_ms.map(|ms| ms.saturating_mul(1000)), blocking.next_deadline_us(), *pause_end_us]
            .into_iter()
            .flatten()
            .min()?;
        // The wall clock can be set while we sleep.
        Some(Duration::from_micros((wake_us - now_us).clamp(0, 10_000_000) as u64))
    }

    /// Whether [`Self::end_turn`] has more to do at this time.
    pub fn has_pending_work(&self) -> bool {
        self.server.tasks.pending
            || self.server.durability.has_pending_work()
            || self.server.tracks_too_much()
    }

    fn tick(&mut self, now_ms: i64) {
        let write_count = self.store.journal().write_count();
        self.server.tasks.is_quiet =
            std::mem::replace(&mut self.server.tasks.write_count, write_count) == write_count;
        self.server.tasks.pending = true;
        self.start_due_file_work();
        self.server.stats.sample(now_ms);
        self.server.hot_keys.tick(now_ms);
        self.server.clients.recount_views();
        self.server.used_memory_bytes(self.store);
        if self.server.has_timeouts()
            && elapses(&mut self.server.tasks.last_timeout_check_ms, TIMEOUT_CHECK_MS, now_ms)
        {
            self.server.close_overdue_clients(now_ms);
        }
    }

    fn run_slice(&mut self) {
        let (store, server) = (&mut *self.store, &mut *self.server);
        let end = server.stopwatch.after_us(SLICE_US);
        let load = if server.tasks.is_quiet { Load::Idle } else { Load::Busy };
        // Neither a load nor a pause may see keys go.
        let keeps_keys = server.gates.intersects(Gates::LOADING | Gates::WRITES_PAUSED | Gates::ALL_PAUSED);
        loop {
            server.tasks.pending = server.tasks.pending
                && if keeps_keys { store.maintain_keeping_keys() } else { store.maintain(load) };
            let is_walking = server.durability.walk_step(store);
            server.tasks.last_slice_end = server.stopwatch.now();
            if !(server.tasks.pending || is_walking) || server.tasks.last_slice_end > end {
                break;
            }
        }
        server.follow_changes(store, None);
        if server.tasks.awaits_unsharing && !store.is_unsharing() {
            server.tasks.awaits_unsharing = false;
            server.open_gates(Gates::empty());
        }
        let is_late = |due_ms| due_ms < store.now_ms() - EXPIRY_LAG_MS;
        server.tasks.behind =
            server.tasks.pending && (store.is_behind() || store.next_expiry_ms().is_some_and(is_late));
        self.serve_blocked();
    }
}

impl Server {
    /// What the server started with, the store, and what is kept for clients. Asking also keeps the peak.
    pub fn used_memory_bytes(&mut self, store: &Store) -> usize {
        let bytes = self.startup_bytes
            + store.memory_bytes()
            + self.clients.memory_bytes()
            + self.leases.memory_bytes()
            + self.replication.memory_bytes()
            + self.tracking.readers.memory_bytes();
        self.stats.peak_memory_bytes = self.stats.peak_memory_bytes.max(bytes);
        bytes
    }

    fn has_timeouts(&self) -> bool {
        let limits = &self.config.output_limits;
        let soft_limits = [limits.normal.soft_bytes, limits.pubsub.soft_bytes];
        let soft_limit_matters =
            soft_limits.iter().any(|bytes| (1..=self.clients.memory_bytes() as u64).contains(bytes));
        (self.config.timeout_secs > 0 && !self.clients.is_empty()) || soft_limit_matters
    }

    /// Closes clients that have been idle, or past the soft output limit, for too long.
    fn close_overdue_clients(&mut self, now_ms: i64) {
        let timeout_ms = i64::from(self.config.timeout_secs) * 1000;
        for key in self.clients.iter().map(|client| client.session.key).collect::<Vec<_>>() {
            let Some(client) = self.clients.get_mut(key) else { continue };
            let session = &mut client.session;
            let limit = session.output_limit(&self.config);
            let may_idle = session.mode.intersects(
                Mode::BLOCKED
                    | Mode::POSTPONED
                    | Mode::SUBSCRIBED
                    | Mode::MONITORING
                    | Mode::STAGING
                    | Mode::REPLICA
                    | Mode::PRIMARY,
            );
            let is_over = limit.soft_bytes > 0 && client.reply.len() as u64 >= limit.soft_bytes;
            session.over_soft_limit_ms = session.over_soft_limit_ms.or(Some(now_ms)).filter(|_| is_over);
            if session
                .over_soft_limit_ms
                .is_some_and(|since_ms| (now_ms - since_ms) / 1000 >= limit.soft_secs as i64)
            {
                log::warn!("Closing client {}: its output stayed past the soft limit", session.peer.address);
                self.stats.output_limit_disconnections += 1;
                self.clients.kill(key);
            } else if timeout_ms > 0 && !may_idle && now_ms - session.last_active_ms > timeout_ms {
                log::debug!("Closing idle client {}", session.peer.address);
                self.clients.kill(key);
            }
        }
    }
}
