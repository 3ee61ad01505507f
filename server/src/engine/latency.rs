//! How long commands and turns of the loop take: a histogram for each command, and a history of spikes.

use std::collections::{BTreeMap, VecDeque};

use super::{Context, Mode, Server};
use crate::table::Command;
use crate::table::flags::{BRIEF, FAST};

/// Each doubling of the time has 16 buckets, so the middle of one is within about 3% of all that it holds.
const PRECISION_BITS: u32 = 4;
/// Longer times, of an hour or more, share the last bucket.
const TICK_BITS: u32 = 44;
const BUCKETS: usize = ((TICK_BITS - PRECISION_BITS + 1) << PRECISION_BITS) as usize;

const SPIKES_KEPT: usize = 160;

/// The events of `LATENCY`.
pub const COMMAND: &str = "command";
pub const FAST_COMMAND: &str = "fast-command";
/// A long turn that no single command explains.
pub const LOOP_TURN: &str = "loop-turn";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket(usize);

impl Bucket {
    #[inline]
    fn of(ticks: u64) -> Self {
        let ticks = ticks.min((1 << TICK_BITS) - 1);
        let shift = (ticks | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
        Self(((shift as usize) << PRECISION_BITS) + (ticks >> shift) as usize)
    }

    fn middle_ticks(self) -> u64 {
        let shift = (self.0 >> PRECISION_BITS).saturating_sub(1);
        (((self.0 - (shift << PRECISION_BITS)) as u64) << shift) + (1 << shift) / 2
    }
}

/// Times on the stopwatch. It takes no memory until it has one.
#[derive(Clone, Default)]
pub struct Histogram(Option<Box<[u64; BUCKETS]>>);

impl Histogram {
    #[inline(always)]
    pub fn add(&mut self, bucket: Bucket, calls: u64) {
        #[cold]
        #[inline(never)]
        fn zeros() -> Box<[u64; BUCKETS]> {
            Box::new([0; BUCKETS])
        }
        self.0.get_or_insert_with(zeros)[bucket.0] += calls;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Rising times, each with the number of calls that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, u64)> {
        let counts = self.0.iter().flat_map(|counts| counts.iter().enumerate());
        counts.filter(|(_, count)| **count > 0).scan(0, |total, (bucket, count)| {
            *total += count;
            Some((Bucket(bucket).middle_ticks(), *total))
        })
    }

    pub fn calls(&self) -> u64 {
        self.cumulative().last().map_or(0, |(_, calls)| calls)
    }

    /// The time that `percent` of the calls did not exceed.
    pub fn percentile_ticks(&self, percent: f64) -> u64 {
        let rank = (self.calls() as f64 * percent / 100.0).round() as u64;
        self.cumulative().find(|&(_, calls)| calls >= rank).map_or(0, |(ticks, _)| ticks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spike {
    pub unix_seconds: i64,
    pub ms: u64,
}

/// Never empty.
#[derive(Default)]
pub struct Spikes {
    /// The worst of each second, oldest first.
    pub recent: VecDeque<Spike>,
    pub worst_ms: u64,
}

impl Spikes {
    fn add(&mut self, spike: Spike) {
        self.worst_ms = self.worst_ms.max(spike.ms);
        match self.recent.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => last.ms = last.ms.max(spike.ms),
            _ => self.recent.push_back(spike),
        }
        if self.recent.len() > SPIKES_KEPT {
            self.recent.pop_front();
        }
    }
}

#[derive(Default)]
pub struct LatencyMonitor {
    pub events: BTreeMap<&'static str, Spikes>,
    /// `latency-monitor-threshold`, on the stopwatch.
    pub(super) threshold_ticks: u64,
    last_command_spike_tick: u64,
}

impl Server {
    pub(super) fn apply_latency_threshold(&mut self) {
        self.latency.threshold_ticks = match self.config.latency_monitor_threshold_ms {
            0 => u64::MAX,
            ms => self.stopwatch.ticks_in(ms.saturating_mul(1000)),
        };
    }

    /// Counts a turn of the loop that began at `start`, on the stopwatch, and ends now.
    #[inline]
    pub fn time_loop_turn(&mut self, start: u64) {
        let ticks = self.stopwatch.now().saturating_sub(start);
        self.stats.loop_ticks += ticks;
        self.stats.longest_turn_ticks = self.stats.longest_turn_ticks.max(ticks);
        if ticks >= self.latency.threshold_ticks && self.latency.last_command_spike_tick < start {
            self.record_spike(LOOP_TURN, self.stopwatch.micros(ticks) / 1000);
        }
    }

    #[cold]
    pub fn record_spike(&mut self, event: &'static str, ms: u64) {
        let spike = Spike { unix_seconds: self.now_us / 1_000_000, ms };
        self.latency.events.entry(event).or_default().add(spike);
    }
}

impl Context<'_> {
    /// Where the commands that have just taken `ticks` each are counted, if they are.
    #[inline]
    pub(super) fn latency_bucket(&self, ticks: u64) -> Option<Bucket> {
        let counts =
            self.server.config.latency_tracking && (self.session.mode.is_empty() || !self.is_timed_later());
        counts.then(|| Bucket::of(ticks))
    }

    /// Whether the last request only began to wait, for a key, a gate or `EXEC`.
    #[inline(never)]
    fn is_timed_later(&self) -> bool {
        let is_timed_by_exec =
            |command: &Command| !(command.is(FAST | BRIEF) && self.server.times_brief_commands_together());
        self.session.mode.intersects(Mode::BLOCKED | Mode::POSTPONED)
            || (!self.session.transaction.is_empty()
                && self.session.last_command.is_some_and(is_timed_by_exec))
    }

    #[cold]
    pub(super) fn record_command_spike(&mut self, command: Option<&Command>, ticks: u64) {
        if !self.session.mode.contains(Mode::REPLAYING) {
            let event = if command.is_some_and(|command| command.is(FAST)) { FAST_COMMAND } else { COMMAND };
            self.server.latency.last_command_spike_tick = self.last_tick;
            self.server.record_spike(event, self.server.stopwatch.micros(ticks) / 1000);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_percentile_is_within_a_thirty_second_of_the_true_one(
            mut times in prop::collection::vec((any::<u64>(), 64 - TICK_BITS..64).prop_map(|(n, by)| n.unbounded_shr(by)), 1..200),
            percent in 0.0..=100.0_f64,
        ) {
            let mut histogram = Histogram::default();
            times.iter().for_each(|&ticks| histogram.add(Bucket::of(ticks), 1));
            times.sort_unstable();
            let exact = times[((times.len() as f64 * percent / 100.0).round() as usize).max(1) - 1];
            prop_assert!(histogram.percentile_ticks(percent).abs_diff(exact) <= exact / 32);
            prop_assert_eq!(histogram.calls(), times.len() as u64);
        }
    }

    #[test]
    fn the_longest_time_has_the_last_bucket() {
        assert_eq!(Bucket::of(u64::MAX), Bucket(BUCKETS - 1));
    }
}
