//! TLS, with certificates that each test makes for itself.

mod authorities;
mod files;
mod handshakes;
mod traffic;
mod users;
