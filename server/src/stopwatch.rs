//! Measures short spans with the processor's cycle counter, which is cheap enough to read for every command.

const CALIBRATION_TICKS: u64 = 1 << 32;

pub struct Stopwatch {
    clock: quanta::Clock,
    ticks_per_ms: u64,
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self::new()
    }
}

impl Stopwatch {
    pub fn new() -> Self {
        let clock = quanta::Clock::new();
        let ticks_per_ms = CALIBRATION_TICKS * 1_000_000 / clock.delta_as_nanos(0, CALIBRATION_TICKS);
        Self { clock, ticks_per_ms }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.raw()
    }

    #[inline]
    pub fn ticks_in(&self, us: u64) -> u64 {
        us.saturating_mul(self.ticks_per_ms) / 1000
    }

    #[inline]
    pub fn after_us(&self, us: u64) -> u64 {
        self.now() + self.ticks_in(us)
    }

    pub fn micros(&self, ticks: u64) -> u64 {
        self.nanos(ticks) / 1000
    }

    pub fn nanos(&self, ticks: u64) -> u64 {
        self.clock.delta_as_nanos(0, ticks)
    }
}
