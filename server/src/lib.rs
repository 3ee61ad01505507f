//! The Slabline server.

pub mod config;
pub mod decimal;
pub mod glob;
pub mod lcs;
