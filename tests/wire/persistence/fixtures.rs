//! Each folder of `tests/fixtures` holds the files that one version wrote for its `commands.txt`. They never
//! change. For a new version, add a folder with just that file, and run this with `WRITE_FIXTURES=1`.

use std::path::Path;
use std::{env, fs};

use slabline_test_support::data::Contents;
use slabline_test_support::{Folder, copy_files};

use super::NO_LOG;

/// Runs inline commands on a new server, and stops it with a snapshot.
fn play(commands: &str) -> (Folder, Contents) {
    let folder = Folder::default();
    let server = folder.start("");
    let mut client = server.connect();
    for line in commands.lines() {
        client.write(format!("{line}\r\n").as_bytes());
        assert!(!client.read().is_error(), "{line}");
        if line == "BGREWRITEAOF" {
            client.wait_for_files();
        }
    }
    let contents = Contents::of(&mut client);
    server.shut_down("SAVE");
    (folder, contents)
}

#[test]
fn the_files_of_every_version_open_whole() {
    let fixtures = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap();
    let versions: Vec<_> = fixtures.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        let (written, contents) = play(&fs::read_to_string(version.join("commands.txt")).unwrap());
        if env::var_os("WRITE_FIXTURES").is_some() && !version.join("dump.rdb").exists() {
            copy_files(&written.path(""), &version);
        }
        for args in ["", NO_LOG] {
            let folder = Folder::default();
            copy_files(&version, &folder.path(""));
            contents.assert_held_by(&mut folder.start(args).connect());
        }
    }
}
