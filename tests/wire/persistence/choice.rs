//! Choosing between the log and the snapshot, and switching from one to the other.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use slabline_test_support::{Folder, Reply};

use super::{NO_LOG, filled, keys_of, logged_folder};

const BOTH: &[&str] = &["appendonlydir", "dump.rdb", "move"];

/// File times are too coarse to order what a test does in a few milliseconds.
fn age_files(folder: &Folder) {
    for name in folder.names() {
        let earlier = SystemTime::now() - Duration::from_secs(60);
        File::open(folder.path(name)).unwrap().set_modified(earlier).unwrap();
    }
}

#[test]
fn a_lone_snapshot_seeds_the_log() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    let contents = filled(&server, "");
    server.shut_down("");
    assert_eq!(folder.names(), ["dump.rdb"].map(std::path::PathBuf::from));

    contents.assert_held_by(&mut folder.start("").connect());
    contents.assert_held_by(&mut folder.start("").connect());
    fs::remove_file(folder.path("dump.rdb")).unwrap();
    contents.assert_held_by(&mut folder.start("").connect());
}

#[test]
fn a_log_with_later_writes_is_not_ignored() {
    let (folder, _) = logged_folder();
    folder.assert_refused(NO_LOG, BOTH);
    let server = folder.start("");
    server.connect().pipeline(["SAVE", "DEL base"]);
    drop(server);
    folder.assert_refused(NO_LOG, BOTH);

    folder.start("").shut_down("SAVE");
    assert_eq!(keys_of(&folder.start(NO_LOG)), "first second third");
}

#[test]
fn a_snapshot_saved_with_the_log_off_is_not_ignored() {
    let (folder, _) = logged_folder();
    folder.start("").shut_down("SAVE");
    age_files(&folder);
    let server = folder.start(NO_LOG);
    server.connect().run("DEL base");
    server.shut_down("");
    folder.assert_refused("", BOTH);

    fs::rename(folder.path("appendonlydir"), folder.path("old")).unwrap();
    assert_eq!(keys_of(&folder.start("")), "first second third");
}

#[test]
fn a_snapshot_ahead_of_an_old_copy_of_the_log_is_not_ignored() {
    let (folder, increment) = logged_folder();
    let old = fs::read(folder.path(&increment)).unwrap();
    folder.start("").connect().pipeline(["SET fourth value", "SAVE"]);
    fs::write(folder.path(&increment), old).unwrap();
    folder.assert_refused("", BOTH);
}

#[test]
fn the_log_can_be_switched_on_and_off_and_on_while_running() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    let mut client = server.connect();
    filled(&server, "before:");
    client.pipeline(["CONFIG SET appendonly yes", "INCR count"]);
    client.wait_for_files();
    client.ok("CONFIG SET appendonly no");
    client.ping();
    let files = folder.files();
    client.run("INCR count");
    assert!(folder.files() == files, "the log grew while it was off");

    client.pipeline(["CONFIG SET appendonly yes", "INCR count"]);
    client.wait_for_files();
    let contents = filled(&server, "after:");
    drop(server);
    assert_eq!(folder.names().len(), 3, "{:?}", folder.names());
    let server = folder.start("");
    contents.assert_held_by(&mut server.connect());
    assert_eq!(server.connect().run("GET count"), Reply::bulk("3"));
}

#[test]
fn a_log_switched_on_just_before_a_shutdown_holds_the_data() {
    let folder = Folder::default();
    let mut server = folder.start(NO_LOG);
    let contents = filled(&server, "");
    server.connect().write(b"CONFIG SET appendonly yes\r\nSHUTDOWN NOSAVE\r\n");
    assert!(server.wait_for_exit().success());
    contents.assert_held_by(&mut folder.start("").connect());
}

#[test]
fn a_log_switched_off_while_running_is_not_preferred_to_a_later_snapshot() {
    let (folder, _) = logged_folder();
    let server = folder.start("");
    let mut client = server.connect();
    client.ok("CONFIG SET appendonly no");
    client.ping();
    age_files(&folder);
    client.run("DEL base");
    server.shut_down("");
    folder.assert_refused("", BOTH);
    assert_eq!(keys_of(&folder.start(NO_LOG)), "first second third");
}
