//! The log, snapshots, recovery and repair, mostly on the simulated disk.

mod appender;
mod crashes;
mod reading;
mod recovery;
mod repair;
mod support;
