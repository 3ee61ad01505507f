//! Slabline's store. Nothing here knows of sockets, files or the clock.

mod settings;

pub use settings::EvictionPolicy;
