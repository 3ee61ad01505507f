//! Torn, damaged and foreign files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use slabline_test_support::Folder;

use super::{NO_LOG, damage, keys_of, logged_folder};

#[test]
fn a_torn_or_zero_filled_tail_is_cut_and_later_writes_survive() {
    // The cuts fall in the closing line, the command and the opening line of the last batch.
    for (cut, zeros) in [(1, 0), (20, 0), (70, 0), (0, 4096), (20, 20), (70, 300_000)] {
        let (folder, increment) = logged_folder();
        folder.edit(&increment, |bytes| {
            bytes.truncate(bytes.len() - cut);
            bytes.resize(bytes.len() + zeros, 0);
        });
        folder.assert_refused("--aof-load-truncated no", &[&increment, "offset"]);

        let kept = if cut == 0 { "base first second third" } else { "base first second" };
        let server = folder.start("");
        assert_eq!(keys_of(&server), kept, "cut {cut}, {zeros} zeros");
        assert!(server.output().contains("torn tail"), "{}", server.output());
        server.connect().ok("SET zlater value");
        drop(server);
        assert_eq!(keys_of(&folder.start("--aof-load-truncated no")), format!("{kept} zlater"));
    }
}

#[test]
fn a_torn_transaction_is_dropped_whole() {
    let (folder, increment) = logged_folder();
    folder.start("").connect().pipeline(["MULTI", "DEL first", "SET fourth value", "EXEC"]);
    folder.edit(&increment, |bytes| bytes.truncate(memchr::memmem::find(bytes, b"fourth").unwrap()));
    assert_eq!(keys_of(&folder.start("")), "base first second third");
}

#[test]
fn damage_anywhere_else_refuses_the_start_and_changes_nothing() {
    for text in ["first-value", "third-value", "#B", "#E", "#L"] {
        let (folder, increment) = logged_folder();
        damage(&folder, &increment, text);
        folder.assert_refused("", &[&increment, "offset"]);
    }
    let (folder, _) = logged_folder();
    let base = &folder.log_files()[0];
    damage(&folder, base, "in-the-base");
    folder.assert_refused("", &[base, "offset", "checksum"]);
}

#[test]
fn a_missing_file_of_the_log_refuses_the_start() {
    for position in 0..2 {
        let (folder, _) = logged_folder();
        let name = &folder.log_files()[position];
        fs::remove_file(folder.path(name)).unwrap();
        folder.assert_refused("", &[name]);
    }
}

#[test]
fn a_damaged_or_cut_snapshot_refuses_the_start() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    server.connect().ok("SET key some-value");
    server.shut_down("");
    damage(&folder, "dump.rdb", "some-value");
    for args in ["", NO_LOG] {
        folder.assert_refused(args, &["dump.rdb", "offset", "checksum"]);
    }
    folder.edit("dump.rdb", |bytes| bytes.truncate(bytes.len() - 12));
    folder.assert_refused("", &["dump.rdb", "offset", "ends too early"]);
}

#[test]
fn data_that_does_not_fit_is_never_dropped_in_silence() {
    let folder = Folder::default();
    let array = Path::new(env!("CARGO_MANIFEST_DIR")).join("persistence/tests/fixtures/redis/array.rdb");
    fs::copy(array, folder.path("dump.rdb")).unwrap();
    folder.assert_refused("", &["dump.rdb", "key \"", "an array"]);

    for args in ["", NO_LOG] {
        let folder = Folder::default();
        let server = folder.start(args);
        server.connect().pipeline(["SELECT 9", "SET key value"]);
        server.shut_down("");
        folder.assert_refused(&format!("{args} --databases 4"), &["offset"]);
    }
}

#[test]
fn files_are_for_their_owner_alone() {
    let (folder, _) = logged_folder();
    folder.start("").shut_down("SAVE");
    let mode = |name: &Path| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(folder.names().iter().map(|name| mode(name)).collect::<Vec<_>>(), [0o600; 5]);
    assert_eq!(mode("appendonlydir".as_ref()), 0o700);
}
