//! Data through restarts, kills and faults. Dropping a server is `kill -9`.

mod check;
mod choice;
mod damage;
#[cfg(target_os = "linux")]
mod failing_disk;
mod filters;
mod fixtures;
mod flushing;
mod kills;
mod reloading;
mod restoring;
mod saving;
mod sharing;

use slabline_test_support::data::{Contents, fill, fill_field_deadlines};
use slabline_test_support::{Folder, Reply, Server};

const NO_LOG: &str = "--appendonly no";

/// Adds keys of every type, and returns all that the server then holds.
#[track_caller]
fn filled(server: &Server, prefix: &str) -> Contents {
    let mut client = server.connect();
    fill(&mut client, prefix);
    fill_field_deadlines(&mut client, prefix);
    Contents::of(&mut client)
}

/// The names in database 0, in order, with spaces between.
#[track_caller]
fn keys_of(server: &Server) -> String {
    let mut keys: Vec<_> = server.connect().run("KEYS *").items().iter().map(Reply::text).collect();
    keys.sort();
    keys.join(" ")
}

/// A killed server's folder: `base` is in the log's base, and `first`, `second` and `third` are in a batch
/// each. Also returns the name of the increment.
fn logged_folder() -> (Folder, String) {
    let folder = Folder::default();
    let server = folder.start("");
    let mut client = server.connect();
    client.ok("SET base in-the-base");
    client.rewrite_log();
    ["first", "second", "third"].iter().for_each(|key| client.ok(&format!("SET {key} {key}-value")));
    let increment = folder.log_files().pop().unwrap();
    (folder, increment)
}

/// Changes one bit where `text` first stands in a file.
#[track_caller]
fn damage(folder: &Folder, name: &str, text: &str) {
    folder.edit(name, |bytes| {
        let position = memchr::memmem::find(bytes, text.as_bytes()).expect("the text is in the file");
        bytes[position] ^= 1;
    });
}

fn has_litter(folder: &Folder) -> bool {
    folder.names().iter().any(|name| name.to_string_lossy().contains("temp-"))
}
