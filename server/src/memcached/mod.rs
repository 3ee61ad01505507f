//! memcached's commands, on the strings of database 0.
//!
//! Each is a row that stands in for a Redis command, so the dispatcher admits, counts and follows it as it
//! would that one. [`item`] holds the operations, which [`text`] and [`meta`] put into words.

mod errors;
mod flush;
mod item;
mod meta;
mod rows;
mod session;
mod stats;
mod text;

pub use errors::reword_refusal;
pub use meta::with_decoded_key;
pub use rows::{ROWS, choose, choose_for_oversized, is_offered};
pub use stats::Counters;

/// The memcached version whose behaviour clients may count on.
const VERSION: &str = "1.6.18";
