//! Slabline's wire protocols. Nothing here knows of sockets or the store.

mod words;

pub use words::{UnbalancedQuotes, split_words};
