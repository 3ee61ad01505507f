//! Commands as conversations, run in process on a fake clock. See [`transcript`].

mod dispatch;
mod transcript;
