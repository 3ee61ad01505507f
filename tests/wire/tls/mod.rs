//! TLS, with certificates that each test makes for itself.

mod files;
mod handshakes;
mod traffic;
