//! The Slabline server: [`net`] moves bytes, [`engine`] runs them as the commands of the [`table`].

pub mod acl;
mod args;
mod bits;
pub mod check;
mod commands;
pub mod config;
pub mod decimal;
pub mod durability;
pub mod engine;
pub mod error;
#[cfg(test)]
mod generated;
mod geo;
pub mod glob;
mod hyperloglog;
pub mod inspect;
pub mod lcs;
pub mod logging;
mod memcached;
pub mod net;
pub mod process;
pub mod rdb_value;
pub mod replication;
pub mod scripting;
mod stopwatch;
#[allow(unsafe_code)]
pub mod system;
pub mod table;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The Redis version whose behaviour clients may count on.
pub const REDIS_VERSION: &str = "7.4.0";
