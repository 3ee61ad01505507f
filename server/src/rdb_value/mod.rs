//! The store's values in the RDB format: writing them, loading them, and comparing data sets.

mod digest;
pub(crate) mod filter;
mod load;
mod payload;
mod stream;
mod write;

pub use digest::{digest, digest_at, same_data, store_digest};
pub use load::{LoadError, Loader};
pub(crate) use load::{REPEATED_ENTRY, begin, read_items, set_string, stored};
pub use payload::{Decoded, Payload, dump};
pub(crate) use stream::{StreamBuilder, StreamEncoder, stored_id};
pub use write::{begin_value, write_item, write_parts};

/// The AUX field that gives the next key its [tag](slabline_storage::Tag).
const TAG_FIELD: &[u8] = b"slabline-tag";
