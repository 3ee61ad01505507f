//! Slabline's store. Nothing here knows of sockets, files or the clock: time is passed in.
//!
//! [`Store`] reads keys as [`Item`]s and changes them through an [`Entry`]. All work that grows with
//! the data is done in short steps, by [`Store::maintain`] and [`Store::snapshot_step`].

mod bloom;
mod collections;
mod databases;
mod element;
mod entry;
mod eviction;
mod expiry;
mod heap;
mod index;
mod item;
mod journal;
mod keeping;
mod key;
mod keyspace;
mod largest;
mod layout;
mod linear;
mod listing;
mod lookup;
mod maintenance;
mod memory;
mod prefetching;
mod rules;
mod settings;
mod snapshot;
mod sparing;
mod store;
mod tag;
mod unshare;
mod usage;
mod value;
mod wheel;

pub use bloom::{Filter, FilterMut, FilterSpec};
pub use collections::{
    Builder, Collection, Consumer, Direction, Draft, End, Entries, Fields, Group, Hash, HashMut, History,
    Holder, List, ListMut, Pending, Repeated, Set, SetMut, SortedSet, SortedSetMut, Stream, StreamId,
    StreamMut,
};
pub use element::{Element, Text, parse_int};
pub use entry::{Entry, Expiry};
pub use eviction::OutOfMemory;
pub use item::{Item, OwnedItem, WrongType};
pub use journal::{Change, Details, Event, Journal};
pub use key::{Key, KeyHash};
pub use listing::ListingToken;
pub use maintenance::Load;
pub use memory::{Blob, ClassSummary, FitAllocator, Reclaimer};
pub use memory::{give_way, run_in_background, unshared_bytes};
pub use prefetching::Member;
pub use rules::{KeyRule, KeyRules};
pub use settings::{EvictionPolicy, PackedLimits, Settings};
pub use snapshot::SavedItems;
pub use store::{Stats, Store, Summary};
pub use tag::Tag;
pub use value::{Str, Value};
