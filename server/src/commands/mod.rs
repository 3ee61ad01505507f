//! The commands: one module a family, each with its rows of the table and their handlers.
//!
//! A handler parses, checks, changes, and then replies, so that an early `?` leaves nothing half done.

mod acl;
mod bitmap;
mod blocking;
mod bloom;
mod client;
mod cluster;
mod command;
mod comparison;
mod config;
mod connection;
mod counter;
mod database;
mod deadline;
mod debug;
mod dump;
mod expire;
mod function;
mod geo;
mod hash;
mod help;
mod hyperloglog;
mod increx;
mod info;
mod key_rule;
mod keys;
mod latency;
mod lease;
mod list;
mod list_search;
mod memory;
mod migrate;
mod module;
mod object;
mod persistence;
mod pubsub;
mod random;
mod ranks;
mod replication;
mod scan;
mod script;
mod server;
mod set;
mod set_algebra;
mod shards;
mod slowlog;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod subsequence;
mod substring;
mod throttle;
mod topkeys;
mod tracking;
mod transaction;

pub use client::{describe_running as describe_client, describe_waiting as describe_waiting_client};
pub use config::reset_stats;
pub use database::parse_index as parse_db_index;
pub use deadline::{Fate, TimeUnit};

use crate::table::Family;

pub static FAMILIES: &[Family] = &[
    // One a line, in the order of the command reference.
    string::FAMILY,
    substring::FAMILY,
    subsequence::FAMILY,
    comparison::FAMILY,
    counter::FAMILY,
    increx::FAMILY,
    lease::FAMILY,
    bitmap::FAMILY,
    hyperloglog::FAMILY,
    hash::FAMILY,
    hash::deadlines::FAMILY,
    list::FAMILY,
    list_search::FAMILY,
    blocking::LISTS,
    set::FAMILY,
    set_algebra::FAMILY,
    sorted_set::FAMILY,
    blocking::SORTED_SETS,
    geo::FAMILY,
    stream::FAMILY,
    bloom::FAMILY,
    throttle::FAMILY,
    keys::FAMILY,
    expire::FAMILY,
    scan::FAMILY,
    sort::FAMILY,
    object::FAMILY,
    dump::FAMILY,
    migrate::FAMILY,
    database::FAMILY,
    transaction::FAMILY,
    pubsub::FAMILY,
    script::FAMILY,
    function::FAMILY,
    connection::FAMILY,
    client::FAMILY,
    tracking::FAMILY,
    server::FAMILY,
    persistence::FAMILY,
    replication::FAMILY,
    replication::WAITING,
    info::FAMILY,
    config::FAMILY,
    key_rule::FAMILY,
    acl::FAMILY,
    memory::FAMILY,
    slowlog::FAMILY,
    pubsub::MONITOR,
    latency::FAMILY,
    topkeys::FAMILY,
    command::FAMILY,
    debug::FAMILY,
    module::FAMILY,
    cluster::FAMILY,
];

/// What nearly every family uses.
mod prelude {
    pub use slabline_storage::{Expiry, Item, Key};

    pub use crate::args::Args;
    pub use crate::engine::{Context, ReplyLater, ReplyStored};
    pub use crate::error::{Error, Outcome};
    pub use crate::table::flags::*;
    pub use crate::table::key_spec::*;
    pub use crate::table::*;
}
