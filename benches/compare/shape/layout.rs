//! What the keys of a shape look like, and how that is drawn.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use crate::random::{log_uniform, on_log_scale};

const MAX_ELEMENTS_IN_KEY: usize = 100_000;
const MAX_ELEMENT_BYTES: usize = 300_000;
const MAX_DATABASES: usize = 1024;

/// A shape fills a server with a half to all of whichever of these it reaches first. They are large beside
/// the 2 MiB steps in which RSS can grow, and small enough to load in seconds.
const MAX_TOTAL_BYTES: usize = 128 << 20;
const MAX_TOTAL_ELEMENTS: usize = 2_000_000;
/// What a key counts for in those totals, beside its elements.
const KEY_BYTES: usize = 50;
const KEY_ELEMENTS: usize = 2;
/// The peers take 4 KB for the smallest stream.
const STREAM_KEY_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    String,
    Hash,
    Set,
    SortedSet,
    List,
    Stream,
}

impl Type {
    pub const ALL: [Self; 6] =
        [Self::String, Self::Hash, Self::Set, Self::SortedSet, Self::List, Self::Stream];

    pub fn has_distinct_elements(self) -> bool {
        matches!(self, Self::Set | Self::SortedSet)
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(["string", "hash", "set", "zset", "list", "stream"][*self as usize])
    }
}

/// The sizes of a key's elements, in bytes.
#[derive(Clone, Copy)]
pub enum Sizes {
    Uniform(usize),
    Mixed {
        shortest: usize,
        longest: usize,
    },
    /// The last element is long, and all before it are alike.
    OneLong {
        usual: usize,
        long: usize,
    },
    /// Random numbers below 2³¹, in decimal.
    Integers,
}

impl Sizes {
    pub const INTEGER_BYTES: usize = 4;

    fn draw(random: &mut Rng, share: f64, elements: usize, least: usize) -> Self {
        let most = MAX_ELEMENT_BYTES.min(MAX_TOTAL_BYTES / 2 / elements);
        let size = on_log_scale(share, least..=most);
        match random.u8(..10) {
            0 => Self::Integers,
            1 | 2 if elements > 1 => {
                let usual = log_uniform(random, least..=size);
                Self::OneLong { usual, long: log_uniform(random, size..=MAX_ELEMENT_BYTES) }
            }
            1..=5 => Self::Mixed { shortest: log_uniform(random, least..=size), longest: size + 1 },
            _ => Self::Uniform(size),
        }
    }

    /// On average.
    fn bytes_in_key(self, elements: usize) -> usize {
        match self {
            Self::Uniform(size) => size * elements,
            Self::Mixed { shortest, longest } => {
                let mean = (longest - shortest) as f64 / (longest as f64 / shortest as f64).ln();
                (mean * elements as f64) as usize
            }
            Self::OneLong { usual, long } => usual * (elements - 1) + long,
            Self::Integers => Self::INTEGER_BYTES * elements,
        }
    }
}

impl Display for Sizes {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uniform(size) => write!(out, "{size} B"),
            Self::Mixed { shortest, longest } => write!(out, "{shortest} to {longest} B"),
            Self::OneLong { usual, long } => write!(out, "{usual} B, one of {long} B"),
            Self::Integers => write!(out, "integer"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum FieldTtls {
    None,
    First,
    All,
}

pub struct Layout {
    pub kind: Type,
    /// At a scale of 1.
    pub keys: usize,
    /// In each key.
    pub elements: usize,
    pub sizes: Sizes,
    pub has_key_ttls: bool,
    pub field_ttls: FieldTtls,
    /// Otherwise scores are rising times in milliseconds.
    pub has_fractional_scores: bool,
    /// Keys grow side by side, by an element at a time. Otherwise each is finished before the next begins.
    pub is_grown: bool,
    pub databases: usize,
    /// Of the elements' sizes and content.
    pub seed: u64,
}

impl Layout {
    /// The shares, from 0 to 1, say how many elements a key has and how long they are.
    pub fn draw(kind: Type, [count_share, size_share]: [f64; 2], random: &mut Rng) -> Self {
        // Most keys of applications are small, so half of the shapes have under 60 elements.
        let count_share = count_share.powf(1.5);
        let elements =
            if kind == Type::String { 1 } else { on_log_scale(count_share, 1..=MAX_ELEMENTS_IN_KEY) };
        let least = if kind.has_distinct_elements() { bytes_to_count(elements) } else { 1 };
        let sizes = Sizes::draw(random, size_share, elements, least);
        let key_bytes = if kind == Type::Stream { STREAM_KEY_BYTES } else { KEY_BYTES };
        let most_keys = (MAX_TOTAL_BYTES / (sizes.bytes_in_key(elements) + key_bytes))
            .min(MAX_TOTAL_ELEMENTS / (elements + KEY_ELEMENTS));
        // Overhead swings with how full a hash table is, so the count falls anywhere between two doublings.
        let keys = random.usize(most_keys.div_ceil(2)..=most_keys);
        let field_ttls =
            [FieldTtls::None, FieldTtls::None, FieldTtls::First, FieldTtls::All][random.usize(..4)];
        Self {
            kind,
            keys,
            elements,
            sizes,
            has_key_ttls: random.u8(..3) == 0,
            field_ttls: if kind == Type::Hash { field_ttls } else { FieldTtls::None },
            has_fractional_scores: kind == Type::SortedSet && random.bool(),
            is_grown: elements > 1 && random.u8(..3) == 0,
            databases: if random.u8(..3) == 0 { log_uniform(random, 2..=MAX_DATABASES).min(keys) } else { 1 },
            seed: random.u64(..),
        }
    }
}

impl Display for Layout {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.kind != Type::String {
            write!(out, "{} × ", self.elements)?;
        }
        self.sizes.fmt(out)?;
        let traits = [
            (self.has_key_ttls, "TTL"),
            (self.field_ttls == FieldTtls::First, "one field TTL"),
            (self.field_ttls == FieldTtls::All, "field TTLs"),
            (self.has_fractional_scores, "fractional scores"),
            (self.is_grown, "grown"),
            (self.databases > 1, &format!("{} databases", self.databases)),
        ];
        traits.iter().filter(|(holds, _)| *holds).try_for_each(|(_, text)| write!(out, ", {text}"))
    }
}

/// The fewest bytes that tell so many elements apart.
pub fn bytes_to_count(elements: usize) -> usize {
    (elements - 1).max(1).ilog2() as usize / 8 + 1
}
