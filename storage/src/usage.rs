//! The 24-bit stamp in which an item records how recently, or how often, it is used.

use std::collections::VecDeque;

use crate::settings::Settings;

const STAMP_MASK: u32 = (1 << 24) - 1;
const NEW_KEY_FREQUENCY: u8 = 5;
const MAX_MILESTONES: usize = 4096;

/// Under an LFU policy, a stamp is the minute of the last use and a logarithmic 8-bit counter.
/// Under any other it is a tick of this clock.
///
/// The clock ticks each second, and also as a cache turns over, however fast that is: ticks by the
/// second alone would make all keys of a busy cache look equally old.
#[derive(Clone, Default)]
pub struct UsageClock {
    wall_second: u64,
    second: u64,
    tick: u64,
    /// Ticks beyond the seconds, with the second in which they were made, for telling idle time.
    milestones: VecDeque<Milestone>,
}

#[derive(Clone, Copy)]
struct Milestone {
    first_tick: u64,
    second: u64,
}

impl UsageClock {
    /// After the wall clock is set back, time goes on from there. One that only wavers stands still.
    #[inline]
    pub fn advance_to(&mut self, now_ms: i64) {
        let wall_second = now_ms as u64 / 1000;
        let elapsed = wall_second.saturating_sub(self.wall_second);
        if wall_second + 1 != self.wall_second {
            self.wall_second = wall_second;
        }
        self.second += elapsed;
        self.tick += elapsed;
    }

    pub fn tick_early(&mut self) {
        if self.milestones.back().is_none_or(|last| last.second != self.second) {
            if self.milestones.len() == MAX_MILESTONES {
                // Idle times of the distant past get coarser.
                let mut position = 0..;
                self.milestones
                    .retain(|_| position.next().is_some_and(|at| at % 2 == 0 || at > MAX_MILESTONES / 2));
            }
            self.milestones.push_back(Milestone { first_tick: self.tick, second: self.second });
        }
        self.tick += 1;
    }

    fn minute(&self) -> u32 {
        u32::from((self.second / 60) as u16)
    }

    #[inline]
    pub fn new_stamp(&self, settings: &Settings) -> u32 {
        if settings.policy.counts_frequency() {
            self.frequency_stamp(NEW_KEY_FREQUENCY)
        } else {
            self.idle_stamp(0)
        }
    }

    pub fn frequency_stamp(&self, frequency: u8) -> u32 {
        self.minute() << 8 | u32::from(frequency)
    }

    #[inline]
    pub fn idle_stamp(&self, idle_ticks: u32) -> u32 {
        (self.tick as u32).wrapping_sub(idle_ticks) & STAMP_MASK
    }

    /// The inverse of [`Self::idle_seconds`], up to half the stamp's range so that it has room to age.
    pub fn stamp_of_idle_seconds(&self, seconds: u64) -> u32 {
        let second = self.second.saturating_sub(seconds);
        let now = Milestone { first_tick: self.tick, second: self.second };
        let later = self.milestones.partition_point(|milestone| milestone.second < second);
        let after = self.milestones.get(later).unwrap_or(&now);
        let idle_ticks = self.tick - after.first_tick + (after.second - second);
        self.idle_stamp(idle_ticks.min(u64::from(STAMP_MASK / 2)) as u32)
    }

    /// The stamp of an item that is being used.
    #[inline(always)]
    pub fn used(&self, stamp: u32, settings: &Settings, rng: &mut fastrand::Rng) -> u32 {
        if settings.policy.counts_frequency() {
            self.counted(stamp, settings, rng)
        } else {
            self.idle_stamp(0)
        }
    }

    #[inline(never)]
    fn counted(&self, stamp: u32, settings: &Settings, rng: &mut fastrand::Rng) -> u32 {
        let frequency = self.frequency(stamp, settings);
        let odds =
            u64::from(frequency.saturating_sub(NEW_KEY_FREQUENCY)) * u64::from(settings.lfu_log_factor);
        self.frequency_stamp(frequency.saturating_add((rng.u64(..=odds) == 0).into()))
    }

    /// The counter, less one for each decay period since the last use.
    pub fn frequency(&self, stamp: u32, settings: &Settings) -> u8 {
        let idle_minutes = self.minute().wrapping_sub(stamp >> 8) & 0xffff;
        let periods = idle_minutes.checked_div(settings.lfu_decay_minutes).unwrap_or(0);
        (stamp & 0xff).saturating_sub(periods) as u8
    }

    /// The latest tick that would have made this stamp.
    #[inline]
    pub fn tick_of(&self, stamp: u32) -> i64 {
        self.tick as i64 - i64::from((self.tick as u32).wrapping_sub(stamp) & STAMP_MASK)
    }

    pub fn idle_seconds(&self, stamp: u32) -> u64 {
        let tick = self.tick_of(stamp).max(0) as u64;
        let now = Milestone { first_tick: self.tick, second: self.second };
        let later = self.milestones.partition_point(|milestone| milestone.first_tick <= tick);
        let after = self.milestones.get(later).unwrap_or(&now);
        // Counting back from a milestone, each tick is a second, until the extra ticks of the one before.
        let earliest = later.checked_sub(1).map_or(0, |before| self.milestones[before].second);
        self.second - after.second.saturating_sub(after.first_tick - tick).max(earliest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_goes_on_after_the_clock_steps_back() {
        let mut clock = UsageClock::default();
        clock.advance_to(1_700_003_600_000);
        let stamp = clock.idle_stamp(0);
        for now_ms in [1_700_003_605_000, 1_700_000_000_000, 1_700_000_007_000] {
            clock.advance_to(now_ms);
        }
        assert_eq!(clock.idle_seconds(stamp), 12);
    }

    #[test]
    fn idle_time_is_in_seconds_however_fast_the_clock_ticked() {
        let (mut clock, mut rng) = (UsageClock::default(), fastrand::Rng::with_seed(1));
        let mut stamps = Vec::new();
        for second in 1_700_000_000..1_700_000_500 {
            clock.advance_to(second * 1000);
            for _ in 0..[0, 0, 1, 50][rng.usize(..4)] {
                stamps.push((clock.idle_stamp(0), second));
                clock.tick_early();
            }
            stamps.push((clock.idle_stamp(0), second));
        }
        for (stamp, second) in stamps {
            assert_eq!(clock.idle_seconds(stamp), (1_700_000_499 - second) as u64);
        }
    }
}
