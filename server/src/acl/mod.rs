//! Users, and what each may do.
//!
//! The users are part of the config. A [`User`] never changes: an edit makes a new one, which is handed to
//! its clients. So a check reads only the client's own session, and takes no lookup.

mod commands;
mod denials;
mod enforce;
mod file;
mod patterns;
mod rules;
mod selector;
mod user;

pub use denials::{DenialLog, Reason};
pub use file::Declarations;
pub use selector::Selector;
pub use user::{DEFAULT_USER, User, Users};
