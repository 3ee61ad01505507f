//! Slabline's wire protocols. Nothing here knows of sockets or the store.

mod double;
pub mod memcached;
mod output;
mod reply;
mod request;
mod words;

pub use double::DoubleText;
pub use output::{Mark, Output};
pub use reply::{Push, Reply, Version};
pub use request::{
    Limits, Opening, Parsed, Partial, ProtocolError, parse_request, parse_whole_array, write_request,
    write_request_around,
};
pub use words::{UnbalancedQuotes, split_words};
