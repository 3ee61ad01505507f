//! Choosing between the log and the snapshot, and switching from one to the other.

use std::fs;

use slabline_test_support::{Folder, Launch, Reply};

use super::{NO_LOG, filled, keys_of, logged_folder};

const BOTH: &[&str] = &["appendonlydir", "dump.rdb", "move"];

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
    assert_eq!(folder.names().len(), 4, "{:?}", folder.names());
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
    client.run("DEL base");
    server.shut_down("");
    folder.assert_refused("", BOTH);
    assert_eq!(keys_of(&folder.start(NO_LOG)), "first second third");
}

#[test]
fn a_rewrite_with_the_aof_off_does_not_stop_the_next_start() {
    for (last, kept) in [("PING", ""), ("SAVE", "a b")] {
        let folder = Folder::default();
        let server = folder.start(NO_LOG);
        let mut client = server.connect();
        client.ok("SET a v");
        client.rewrite_log();
        client.pipeline(["SET b v", last]);
        drop(server);
        let server = folder.start(NO_LOG);
        assert_eq!(keys_of(&server), kept);
        server.connect().rewrite_log();
        assert!(!folder.path("appendonlydir.aside").exists());
    }
}

#[test]
fn a_rewrite_with_the_aof_off_gives_an_aof_to_start_from() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    server.connect().pipeline(["SET a v", "SAVE", "SET b v"]);
    server.connect().rewrite_log();
    drop(server);
    folder.start("").connect().ok("SET c v");
    folder.assert_refused(NO_LOG, BOTH);
    assert_eq!(keys_of(&folder.start("")), "a b c");
}

#[test]
fn no_save_points_means_nothing_on_disk_unless_there_is_an_aof_or_one_is_asked_for() {
    let run = |folder: &Folder, args: &str, request: &str| {
        let server = folder.launch(Launch::slabline(), args).args(["--save", ""]).start();
        let (keys, mut client) = (keys_of(&server), server.connect());
        client.pipeline(["SET new v", request]);
        client.wait_for_files();
        let appendonly = client.run("CONFIG GET appendonly").items()[1].text();
        server.shut_down("");
        format!("{appendonly}: {keys}")
    };
    let folder = Folder::default();
    assert_eq!(run(&folder, "", "PING"), "no: ");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
    assert_eq!(run(&folder, "", "BGREWRITEAOF"), "no: ");
    assert_eq!(run(&folder, "", "PING"), "no: ");

    let folder = Folder::default();
    assert_eq!(run(&folder, "--appendonly yes", "PING"), "yes: ");
    assert_eq!(run(&folder, "", "SET more v"), "yes: new");
    assert_eq!(run(&folder, "", "PING"), "yes: more new");
}

#[test]
fn a_rewritten_config_keeps_the_aof_on_without_save_points() {
    let server = Launch::slabline().config("").start();
    let mut client = server.connect();
    client.call(&["CONFIG", "SET", "save", ""]);
    client.ok("CONFIG REWRITE");
    let text = fs::read_to_string(server.folder().join("redis.conf")).unwrap();
    let fresh = Launch::slabline().config(text).start();
    assert_eq!(fresh.connect().info("aof_enabled"), "1");
}
