//! Commands as conversations, run in process on a fake clock. See [`transcript`].

mod client;
mod command;
mod config;
mod connection;
mod dispatch;
mod info;
mod slowlog;
mod transcript;
