//! When keys fall due, counted from the instant of the snapshot.

use std::cmp::Reverse;

use ahash::AHashMap;

use super::Tally;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Each range of TTLs, with the second at which it ends.
const RANGES: [(&str, i64); 9] = [
    ("already due", 0),
    ("within 1 minute", MINUTE),
    ("1 to 10 minutes", 10 * MINUTE),
    ("10 to 60 minutes", HOUR),
    ("1 to 6 hours", 6 * HOUR),
    ("6 to 24 hours", DAY),
    ("1 to 7 days", 7 * DAY),
    ("7 to 30 days", 30 * DAY),
    ("after 30 days", i64::MAX),
];

/// Deadlines are counted by the second, and in longer windows once there would be more than this many.
const MAX_WINDOWS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Window {
    /// Unix time.
    pub start_secs: i64,
    pub tally: Tally,
}

pub struct Expiries {
    pub taken_secs: i64,
    pub window_secs: i64,
    by_range: [Tally; RANGES.len()],
    never: Tally,
    /// By their start. Keys that are already due are in none.
    windows: AHashMap<i64, Tally>,
}

/// The next longer of the spans that people think in. Each is a multiple of the last.
fn longer_span(secs: i64) -> i64 {
    let spans =
        [5, 10, 30, MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];
    spans.into_iter().find(|&span| span > secs).unwrap_or(2 * secs)
}

impl Expiries {
    pub fn new(taken_secs: i64) -> Self {
        let (by_range, never, windows) = Default::default();
        Self { taken_secs, window_secs: 1, by_range, never, windows }
    }

    pub fn add(&mut self, deadline_ms: Option<i64>, bytes: u64) {
        let Some(due_secs) = deadline_ms.map(|ms| ms / 1000) else {
            return self.never += Tally::of_key(bytes);
        };
        let range = RANGES.partition_point(|&(_, end_secs)| end_secs <= due_secs - self.taken_secs);
        self.by_range[range] += Tally::of_key(bytes);
        if range > 0 {
            self.add_to_window(due_secs, Tally::of_key(bytes));
        }
        while self.windows.len() > MAX_WINDOWS {
            self.window_secs = longer_span(self.window_secs);
            std::mem::take(&mut self.windows)
                .into_iter()
                .for_each(|(secs, tally)| self.add_to_window(secs, tally));
        }
    }

    fn add_to_window(&mut self, secs: i64, tally: Tally) {
        *self.windows.entry(secs - secs % self.window_secs).or_default() += tally;
    }

    pub fn ranges(&self) -> impl Iterator<Item = (&'static str, Tally)> + Clone {
        RANGES.iter().map(|&(name, _)| name).zip(self.by_range).chain([("never", self.never)])
    }

    fn windows(&self) -> Vec<Window> {
        self.windows.iter().map(|(&start_secs, &tally)| Window { start_secs, tally }).collect()
    }

    /// The windows in which the most keys fall due.
    pub fn peaks(&self) -> Vec<Window> {
        const SHOWN: usize = 5;
        let mut windows = self.windows();
        windows.sort_unstable_by_key(|window| (Reverse(window.tally.keys), window.start_secs));
        windows.truncate(SHOWN);
        windows
    }

    /// At most `max_len` equal steps from the snapshot on, and their length. So that a few distant deadlines
    /// do not squeeze the rest into one step, they reach only as far as nine in ten need.
    pub fn timeline(&self, max_len: i64) -> (Vec<Window>, i64) {
        let mut windows = self.windows();
        windows.sort_unstable_by_key(|window| window.start_secs);
        let mut keys_left = (windows.iter().map(|window| window.tally.keys).sum::<u64>() * 9).div_ceil(10);
        let last = windows.iter().find(|window| {
            keys_left = keys_left.saturating_sub(window.tally.keys);
            keys_left == 0
        });
        let mut step_secs = self.window_secs;
        let Some(last) = last else { return (Vec::new(), step_secs) };
        let step_of = |secs: i64, step_secs: i64| secs / step_secs - self.taken_secs / step_secs;
        while step_of(last.start_secs, step_secs) >= max_len {
            step_secs = longer_span(step_secs);
        }
        let start_secs = |step| (self.taken_secs / step_secs + step) * step_secs;
        let mut steps: Vec<_> = (0..max_len)
            .map(|step| Window { start_secs: start_secs(step), tally: Tally::default() })
            .collect();
        for window in &windows {
            if let Some(step) = steps.get_mut(step_of(window.start_secs, step_secs) as usize) {
                step.tally += window.tally;
            }
        }
        steps.truncate(steps.iter().rposition(|step| step.tally.keys > 0).map_or(0, |last| last + 2).max(30));
        (steps, step_secs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mass_expiry_stands_out_of_more_deadlines_than_there_are_windows() {
        const TAKEN_SECS: i64 = 1_800_000_000;
        let mut expiries = Expiries::new(TAKEN_SECS);
        (0..300_000).for_each(|n| expiries.add(Some((TAKEN_SECS + 2 * n) * 1000), 1));
        (0..1000).for_each(|_| expiries.add(Some((TAKEN_SECS + 7201) * 1000), 1));
        expiries.add(Some(i64::MAX), 1);
        let peak = expiries.peaks()[0];
        assert_eq!((expiries.window_secs, peak.start_secs, peak.tally.keys), (10, TAKEN_SECS + 7200, 1005));
        let (steps, step_secs) = expiries.timeline(120);
        assert_eq!((steps.iter().map(|step| step.tally.keys).sum(), step_secs), (301_000_u64, 3 * HOUR));
    }
}
