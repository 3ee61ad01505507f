//! The differential test's generator of commands. Its means of comparing replies go unused here.
#![allow(dead_code)]

#[path = "../interop/differential/check.rs"]
pub mod check;
#[path = "../interop/differential/family.rs"]
pub mod family;
#[path = "../interop/differential/pattern.rs"]
mod pattern;
