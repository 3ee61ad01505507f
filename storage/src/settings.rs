//! What the operator can tune in the store.

/// Which keys make way when the store outgrows its memory limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EvictionPolicy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    VolatileLrm,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    AllKeysLrm,
    #[default]
    NoEviction,
}

impl EvictionPolicy {
    /// Whether items record how often they are used, in place of when.
    #[inline]
    pub fn counts_frequency(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllKeysLfu)
    }

    #[inline]
    pub(crate) fn ignores_reads(self) -> bool {
        matches!(self, Self::VolatileLrm | Self::AllKeysLrm)
    }

    pub(crate) fn needs_deadline(self) -> bool {
        use EvictionPolicy::*;
        matches!(self, VolatileLru | VolatileLfu | VolatileRandom | VolatileTtl | VolatileLrm)
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// `usize::MAX` for no limit.
    pub memory_limit_bytes: usize,
    pub policy: EvictionPolicy,
    /// How many keys are examined for each one evicted.
    pub eviction_samples: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_limit_bytes: usize::MAX,
            policy: EvictionPolicy::default(),
            eviction_samples: 5,
            lfu_log_factor: 10,
            lfu_decay_minutes: 1,
        }
    }
}
