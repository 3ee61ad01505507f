//! Hashes, lists, sets, sorted sets and streams.
//!
//! All are made of [runs](run) of packed elements. A small collection is one run, inside its item. A large
//! one is a [`table`] or a [`tree`] of runs on shared [pages](page): a clone copies nothing and never
//! changes, because a writer copies just the path to the page that it touches.
//!
//! Each type has a view for reading, such as [`Hash`], and an editor, such as [`HashMut`]. An editor
//! creates the key with its first element, converts it as it grows, and deletes it with its last.

mod builder;
mod deadlines;
mod hash;
mod holder;
mod int_set;
mod large_hash;
mod list;
mod page;
mod run;
mod score_index;
mod set;
mod sorted_set;
mod stream;
mod table;
mod tree;

pub use builder::{Builder, Collection, Repeated};
pub(crate) use hash::HashForm;
pub use hash::{Hash, HashMut};
pub(crate) use holder::Hold;
pub use holder::{Draft, Holder};
pub(crate) use int_set::IntSet;
pub(crate) use large_hash::LargeHash;
pub use list::{End, List, ListMut};
pub(crate) use list::{LargeList, ListForm};
pub(crate) use run::Run;
pub(crate) use score_index::{ScoreIndex, is_long};
pub(crate) use set::SetForm;
pub use set::{Set, SetMut};
pub(crate) use sorted_set::SortedSetForm;
pub use sorted_set::{SortedSet, SortedSetMut};
pub use stream::{Consumer, Entries, Fields, Group, History, Pending, Stream, StreamId, StreamMut};
pub(crate) use table::Table;
pub use tree::Direction;
