//! The store's values in the RDB format: writing them, loading them, and comparing data sets.

mod digest;
mod load;
mod write;

pub use digest::{digest, same_data};
pub use load::{LoadError, Loader};
pub use write::{payload, write_item};
