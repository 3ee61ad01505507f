//! Slabline beside Redis and under Redis's tools. `scripts/interop` installs those and runs this.

mod applications;
mod command_info;
mod debug;
mod differential;
mod example;
mod exporter;
mod filters;
mod functions;
mod memcached;
mod persistence;
mod replication;
mod sentinel;
mod streams;
mod tools;
mod top_keys;
mod twemproxy;
