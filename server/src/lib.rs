//! The Slabline server.
