//! Commands as conversations, run in process on a fake clock. See [`transcript`].

mod bitmaps;
mod blocking;
mod client;
mod command;
mod config;
mod connection;
mod counters;
mod deadlines;
mod dispatch;
mod dump;
mod hash_deadlines;
mod hashes;
mod info;
mod keys;
mod lists;
mod pubsub;
mod sets;
mod slowlog;
mod sort;
mod sorted_set_algebra;
mod sorted_sets;
mod strings;
mod substrings;
mod transaction;
mod transcript;
