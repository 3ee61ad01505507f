//! Streams. `docs/formats.md` gives the layout.

mod node;
mod read;
mod write;

pub use write::{OpenStream, Tally};

pub(super) use read::StreamParts;
use smallvec::SmallVec;

use super::Element;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub sequence: u64,
}

impl Id {
    fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }

    fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.ms) << 64 | u128::from(self.sequence)).to_be_bytes()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    pub last_id: Id,
    pub max_deleted_id: Id,
    pub entries_added: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Group<'a> {
    pub name: Element<'a>,
    pub last_delivered_id: Id,
    pub entries_read: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delivery {
    pub id: Id,
    pub delivered_ms: i64,
    pub count: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Consumer<'a> {
    pub name: Element<'a>,
    pub seen_ms: i64,
    pub active_ms: Option<i64>,
}

/// Names and values in turn.
pub type Fields<'a> = SmallVec<[Element<'a>; 8]>;

/// A stream comes as `Entry* Summary (Group Delivery* (Consumer Owned*)* GroupEnd)*`. Counters fit an `i64`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part<'a> {
    /// Ids rise, and there is at least one field.
    Entry(Id, Fields<'a>),
    /// It agrees with the entries.
    Summary(Summary),
    /// The oldest type has no `entries_read`, which is then to be worked out.
    Group {
        group: Group<'a>,
        has_counter: bool,
    },
    /// Ids rise within a group.
    Delivery(Delivery),
    Consumer(Consumer<'a>),
    /// The id of a delivery that went to the latest consumer.
    Owned(Id),
    GroupEnd,
}
