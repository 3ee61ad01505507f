//! Commands as conversations, run in process on a fake clock. See [`transcript`].

mod connection;
mod dispatch;
mod transcript;
