//! What the operator can tune in the store.

use std::sync::Arc;

use crate::rules::KeyRules;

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
    pub packed: PackedLimits,
    pub rules: Arc<KeyRules>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_limit_bytes: usize::MAX,
            policy: EvictionPolicy::default(),
            eviction_samples: 5,
            lfu_log_factor: 10,
            lfu_decay_minutes: 1,
            packed: PackedLimits::default(),
            rules: Arc::default(),
        }
    }
}

/// How large a collection may be and still be packed into its item.
#[derive(Clone, Copy, Debug)]
pub struct PackedLimits {
    pub hash_entries: usize,
    pub hash_value_bytes: usize,
    pub set_ints: usize,
    pub set_entries: usize,
    pub set_value_bytes: usize,
    pub sorted_set_entries: usize,
    pub sorted_set_value_bytes: usize,
    /// A number of elements, or from -1 to -5 for 4 KB to 64 KB.
    pub list_size: i64,
}

impl Default for PackedLimits {
    fn default() -> Self {
        Self {
            hash_entries: 512,
            hash_value_bytes: 64,
            set_ints: 512,
            set_entries: 128,
            set_value_bytes: 64,
            sorted_set_entries: 128,
            sorted_set_value_bytes: 64,
            list_size: -2,
        }
    }
}

impl PackedLimits {
    /// A run counts its elements in 15 bits, and an entry has up to three.
    const MAX_ENTRIES: usize = 10_000;

    pub(crate) fn bounded(mut self) -> Self {
        for entries in [&mut self.hash_entries, &mut self.set_entries, &mut self.sorted_set_entries] {
            *entries = Self::MAX_ENTRIES.min(*entries);
        }
        self
    }

    /// Whether a hash, set or sorted set that is past its limits stays packed. With so few entries a table is no
    /// faster, and would cost more than a twentieth of the bytes.
    #[inline]
    pub(crate) fn packs_anyway(len: usize, byte_len: usize) -> bool {
        len <= 32 && byte_len <= 12 * 1024
    }

    /// The sizes are those of Redis's lists, which take a byte more for each element and seven in all.
    #[inline]
    pub(crate) fn packs_list(&self, len: usize, byte_len: usize) -> bool {
        let redis_bytes = byte_len + len + 7;
        match usize::try_from(self.list_size) {
            Ok(max_len) => len <= max_len.max(1) && redis_bytes <= 8192,
            Err(_) => redis_bytes <= 2048 << self.list_size.unsigned_abs().min(5),
        }
    }
}
