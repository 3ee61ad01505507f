//! The server's dealings with whoever started it: a shell, an init script or a service manager.

mod daemon;
mod pidfile;
mod supervisor;

pub use pidfile::Pidfile;
pub use supervisor::{Supervisor, service_manager};
