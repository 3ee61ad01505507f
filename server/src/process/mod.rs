//! The server's dealings with whoever started it: a shell, an init script or a service manager.

mod daemon;
mod oom_score;
mod pidfile;
mod secrets;
mod supervisor;

pub use oom_score::adjust_oom_score;
pub use pidfile::Pidfile;
pub use secrets::take_arguments;
pub use supervisor::{Supervisor, service_manager};
