//! The server as its users meet it: a real process behind real sockets. No peer is needed.

mod acl;
mod auth;
mod bad_input;
mod blocking;
mod clients;
mod config;
mod eviction;
mod expiry;
mod inspect;
mod lifecycle;
#[cfg(target_os = "linux")]
mod limits;
mod listeners;
mod memcached;
mod migrate;
mod monitoring;
mod operations;
mod persistence;
mod pipelines;
mod pubsub;
mod replication;
mod requests;
#[cfg(target_os = "linux")]
mod resources;
mod scripts;
mod secrets;
#[cfg(target_os = "linux")]
mod slow_readers;
mod slowlog;
mod tls;

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;
