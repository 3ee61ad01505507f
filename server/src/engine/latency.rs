//! How long commands and turns of the loop take.

use super::Server;

impl Server {
    /// Counts a turn of the loop that began at `start`, on the stopwatch, and ends now.
    #[inline]
    pub fn time_loop_turn(&mut self, start: u64) {
        let ticks = self.stopwatch.now().saturating_sub(start);
        self.stats.loop_ticks += ticks;
        self.stats.longest_turn_ticks = self.stats.longest_turn_ticks.max(ticks);
    }
}
