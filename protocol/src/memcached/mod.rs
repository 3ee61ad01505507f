//! memcached's text and meta protocols.

mod meta;
mod reply;
mod request;

pub use meta::{Letters, Meta};
pub use request::{Framed, Verb, parse_request, signed, unsigned};

pub const MAX_KEY_BYTES: usize = 250;

pub const UNKNOWN: &str = "ERROR";
pub const BAD_LINE: &str = "CLIENT_ERROR bad command line format";
pub const TOO_LARGE: &str = "SERVER_ERROR object too large for cache";

#[cfg(test)]
mod tests;
