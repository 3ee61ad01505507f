//! `slabline check`.

use std::fs;

use slabline_test_support::{Folder, slabline_binary};

use super::{NO_LOG, damage, keys_of, logged_folder};

#[track_caller]
fn assert_check(folder: &Folder, args: &str, code: i32, expected: &str) {
    let (found, output) = folder.run(slabline_binary(), &format!("check {args}"));
    assert!(found == Some(code) && output.contains(expected), "check {args}: {found:?}\n{output}");
}

#[test]
fn sound_files_pass_and_stay_as_they_are() {
    let (folder, increment) = logged_folder();
    folder.start("").shut_down("SAVE");
    let files = folder.files();
    for path in ["dump.rdb", "appendonlydir", "appendonlydir/appendonly.aof.manifest", &increment] {
        assert_check(&folder, path, 0, "No fault found");
        assert_check(&folder, &format!("--fix {path}"), 0, "No fault found");
    }
    assert_check(&folder, "dump.rdb", 0, "RDB version 9, 4 keys");
    assert!(folder.files() == files);
}

#[test]
fn a_damaged_log_is_reported_and_then_repaired() {
    let (folder, increment) = logged_folder();
    damage(&folder, &increment, "second-value");
    let files = folder.files();
    assert_check(&folder, "appendonlydir", 1, &format!("{increment}, offset"));
    assert!(folder.files() == files);

    assert_check(&folder, "appendonlydir --fix", 0, ".orig");
    assert_check(&folder, "appendonlydir", 0, "No fault found");
    assert_eq!(keys_of(&folder.start("")), "base first");
    let original = fs::read(folder.path(format!("{increment}.orig"))).unwrap();
    assert_eq!(original, files[std::path::Path::new(&increment)]);
}

#[test]
fn a_cut_snapshot_is_repaired_to_its_whole_keys() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    server.connect().ok("MSET a value b value c value");
    server.shut_down("");
    folder.edit("dump.rdb", |bytes| bytes.truncate(bytes.len() - 11));
    assert_check(&folder, "dump.rdb", 1, "ends too early");
    assert_check(&folder, "dump.rdb --fix", 0, "Kept 2 keys");
    assert_eq!(folder.start(NO_LOG).connect().run("DBSIZE").int(), 2);
}

#[test]
fn what_cannot_be_checked_or_repaired_fails() {
    let (folder, _) = logged_folder();
    fs::write(folder.path("notes.txt"), "not a data file\n").unwrap();
    assert_check(&folder, "notes.txt --fix", 1, "cannot repair");
    assert_check(&folder, "absent.rdb", 1, "absent.rdb does not exist");
    for args in ["", "--fix", "a b", "--repair a"] {
        assert_check(&folder, args, 1, "slabline check PATH [--fix]");
    }
    let _server = folder.start("");
    assert_check(&folder, "appendonlydir", 0, "No fault found");
    assert_check(&folder, "appendonlydir --fix", 1, "another");
}
