//! Files that are generated from the server's tables, and committed.

use std::path::Path;
use std::{env, fs};

pub const COMMAND: &str = "UPDATE_DOCS=1 cargo test --lib generated";

/// Checks that the file at `path`, from the project's root, holds `text`. [`COMMAND`] writes it first.
#[track_caller]
pub fn keep_current(path: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, text).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == text, "{path} is out of date; run: {COMMAND}");
}
