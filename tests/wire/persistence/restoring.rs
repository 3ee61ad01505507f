//! Files that an operator puts in the folder are loaded, refused or set aside, and never lost.

use std::fs;
use std::path::Path;
use std::process::Command;

use slabline_test_support::{Folder, Launch, Reply, Server, copy_files, wait_until};

use super::{NO_LOG, keys_of, logged_folder};

const MOVABLE: &str = "--enable-protected-configs yes";

/// A snapshot of another server, with the one key `backup`.
fn backup() -> Vec<u8> {
    let server = Server::start(NO_LOG);
    server.connect().pipeline(["SET backup v", "SAVE"]);
    fs::read(server.folder().join("dump.rdb")).unwrap()
}

fn peers_fixture(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("persistence/tests/fixtures/redis").join(name)
}

#[track_caller]
fn assert_kept(folder: &Folder, name: &str, bytes: &[u8]) {
    assert!(fs::read(folder.path(name)).is_ok_and(|found| found == bytes), "{name} in {:?}", folder.names());
}

/// Runs the command that a refused start offers for a choice, in a copy of the folder with an awkward name.
#[track_caller]
fn choose(folder: &Folder, choice: &str, args: &str) -> (Server, Folder) {
    let outer = Folder::default();
    let copy = outer.path("it's a copy");
    copy_files(&folder.path(""), &copy);
    let launch = || Launch::slabline().args([Path::new("--dir"), &copy]).args(args.split_whitespace());
    let refusal = launch().refused();
    let command = refusal.lines().skip_while(|line| !line.contains(choice)).nth(1).expect(&refusal);
    assert!(Command::new("sh").args(["-c", command]).status().unwrap().success(), "{command}");
    assert_eq!(outer.names().len(), folder.names().len());
    (launch().start(), outer)
}

#[test]
fn a_snapshot_is_loaded_beside_an_aof_that_holds_nothing() {
    for bytes in [backup(), fs::read(peers_fixture("plain.rdb")).unwrap()] {
        let (alone, folder) = (Launch::slabline().file("dump.rdb", &bytes).start(), Folder::default());
        folder.start("").shut_down("");
        fs::write(folder.path("dump.rdb"), bytes).unwrap();
        assert_ne!(keys_of(&alone), "");
        assert_eq!(keys_of(&folder.start("")), keys_of(&alone));
        assert_eq!(keys_of(&folder.start("")), keys_of(&alone));
    }
}

#[test]
fn an_old_single_file_is_loaded_beside_an_aof_that_holds_nothing() {
    let folder = Folder::default();
    folder.start("").shut_down("NOSAVE");
    fs::write(folder.path("appendonly.aof"), "*3\r\n$3\r\nSET\r\n$3\r\nold\r\n$1\r\nv\r\n").unwrap();
    folder.start("").connect().ok("SET new v");
    assert_eq!(keys_of(&folder.start("")), "new old");
}

#[test]
fn an_aof_that_was_emptied_does_not_give_way_to_the_last_snapshot() {
    for is_seeded in [false, true] {
        let folder = Folder::default();
        fs::write(folder.path("dump.rdb"), backup()).unwrap();
        let server = folder.start("");
        let mut client = server.connect();
        client.pipeline([if is_seeded { "PING" } else { "SAVE" }, "DEL backup"]);
        client.rewrite_log();
        drop(server);
        assert_eq!(keys_of(&folder.start("")), "");
    }
}

#[test]
fn a_snapshot_that_is_put_back_is_refused_with_a_command_for_each_choice() {
    for (args, rewrites) in [("", false), ("", true), ("--appendfilename b.aof --dbfilename b.rdb", false)] {
        let (folder, name) = (Folder::default(), if args.is_empty() { "dump.rdb" } else { "b.rdb" });
        // In the last round, another server's AOF shares the folder.
        folder.start("").shut_down("NOSAVE");
        let server = folder.start(args);
        server.connect().pipeline(["SET k good", "SAVE"]);
        let copy = fs::read(folder.path(name)).unwrap();
        server.connect().ok("SET k bad");
        if rewrites {
            server.connect().rewrite_log();
        }
        server.shut_down("");
        fs::write(folder.path(name), copy).unwrap();

        folder.assert_refused(args, &[name, "put back"]);
        for (choice, value) in [("from the snapshot", "good"), ("from the AOF", "bad")] {
            let (server, copy) = choose(&folder, choice, args);
            assert_eq!(server.connect().run("GET k"), Reply::bulk(value));
            assert!(
                args.is_empty() || copy.path("it's a copy/appendonlydir/appendonly.aof.manifest").exists()
            );
        }
    }
}

#[test]
fn a_snapshot_from_elsewhere_or_from_the_first_start_is_refused() {
    let (folder, _) = logged_folder();
    for bytes in [backup(), fs::read(peers_fixture("plain.rdb")).unwrap(), b"no snapshot".to_vec()] {
        fs::write(folder.path("dump.rdb"), &bytes).unwrap();
        folder.assert_refused("", &["dump.rdb", "other data"]);
    }

    let (folder, original) = (Folder::default(), fs::read(peers_fixture("plain.rdb")).unwrap());
    fs::write(folder.path("dump.rdb"), &original).unwrap();
    folder.start("").connect().ok("SET later v");
    folder.start("").shut_down("");
    fs::write(folder.path("dump.rdb"), &original).unwrap();
    folder.assert_refused("", &["dump.rdb", "other data"]);
}

#[test]
fn the_way_to_restore_on_redis_works_and_keeps_the_aof() {
    let (folder, increment) = logged_folder();
    let commands = fs::read(folder.path(&increment)).unwrap();
    fs::write(folder.path("dump.rdb"), backup()).unwrap();
    let server = folder.start(NO_LOG);
    server.connect().pipeline(["CONFIG SET appendonly yes", "SET later v"]);
    server.connect().wait_for_files();
    drop(server);
    assert_eq!(keys_of(&folder.start("")), "backup later");
    assert_kept(&folder, &increment.replace("appendonlydir", "appendonlydir.aside"), &commands);
    let aside = folder.start("--appenddirname appendonlydir.aside --dbfilename none.rdb");
    assert_eq!(keys_of(&aside), "base first second third");
}

#[test]
fn a_snapshot_that_arrives_while_the_server_runs_is_set_aside() {
    let (bytes, primary) = (backup(), Server::start(""));
    let sync = format!("REPLICAOF 127.0.0.1 {}", primary.port());
    for (args, request) in
        [("", "SAVE"), ("", "BGSAVE"), ("", "FLUSHALL"), ("", "SHUTDOWN"), (NO_LOG, "SAVE"), (NO_LOG, &sync)]
    {
        let folder = Folder::default();
        let mut server = folder.start(args);
        server.connect().pipeline(["SET own v", "SAVE", "SAVE"]);
        fs::write(folder.path("dump.rdb"), &bytes).unwrap();
        let mut client = server.connect();
        client.write(format!("{request}\r\n").as_bytes());
        wait_until("the save", || fs::read(folder.path("dump.rdb")).is_ok_and(|found| found != bytes));
        assert_kept(&folder, "dump.rdb.aside", &bytes);
        if request == "SHUTDOWN" {
            assert!(server.wait_for_exit().success());
        }
        drop(server);
        folder.start(args).shut_down("");
        assert!(!folder.path("dump.rdb.2.aside").exists(), "{request}");
    }
}

#[test]
fn files_that_config_set_brings_into_view_are_set_aside() {
    let (bytes, (other, increment), folder) = (backup(), logged_folder(), Folder::default());
    let commands = fs::read(other.path(&increment)).unwrap();
    fs::write(folder.path("b.rdb"), &bytes).unwrap();
    fs::write(other.path("b.rdb"), &bytes).unwrap();
    let server = folder.start(&format!("{NO_LOG} {MOVABLE}"));
    let mut client = server.connect();
    client.pipeline(["SET own v", "SAVE", "CONFIG SET dbfilename b.rdb", "SAVE"]);
    client.pipeline(["CONFIG SET dbfilename dump.rdb", "SAVE", "CONFIG SET dbfilename b.rdb", "SAVE"]);
    assert_eq!(folder.names(), ["b.rdb", "b.rdb.aside", "dump.rdb"].map(Path::new));
    assert_kept(&folder, "b.rdb.aside", &bytes);

    client.ok(&format!("CONFIG SET dir {}", other.path("").display()));
    client.ok("SAVE");
    client.rewrite_log();
    assert_kept(&other, "b.rdb.aside", &bytes);
    assert_kept(&other, &increment.replace("appendonlydir", "appendonlydir.aside"), &commands);
}

#[test]
fn a_snapshot_saved_under_another_name_does_not_stop_the_next_start() {
    let folder = Folder::default();
    let server = folder.start(MOVABLE);
    server.connect().pipeline([
        "SET a v",
        "SAVE",
        "SET b v",
        "CONFIG SET dbfilename b.rdb",
        "SAVE",
        "SET c v",
    ]);
    drop(server);
    assert_eq!(keys_of(&folder.start("")), "a b c");
}

#[test]
fn a_replica_starts_beside_the_snapshot_that_it_had_before_a_full_sync() {
    let (primary, folder) = (Server::start(""), Folder::default());
    primary.connect().ok("SET theirs v");
    let replica = folder.start("");
    replica.connect().pipeline(["SET own v", "SAVE", &format!("REPLICAOF 127.0.0.1 {}", primary.port())]);
    wait_until("the sync", || replica.connect().info("master_link_status") == "up");
    drop(replica);
    assert_eq!(keys_of(&folder.start("")), "theirs");
    assert!(!folder.path("appendonlydir.aside").exists());
}

#[test]
fn a_folder_with_no_ledger_opens_and_keeps_its_earlier_snapshot() {
    for args in ["", NO_LOG] {
        let folder = Folder::default();
        let server = folder.start(args);
        let mut client = server.connect();
        client.pipeline(["SET a v", "SAVE", "SET b v", "CONFIG SET appendonly yes", "SET c v"]);
        client.wait_for_files();
        drop(server);
        fs::remove_file(folder.path("appendonlydir/appendonly.aof.snapshots")).unwrap();
        // The snapshot is now the newest file, as after a copy.
        folder.edit("dump.rdb", |_| {});
        let earlier = fs::read(folder.path("dump.rdb")).unwrap();
        assert_eq!(keys_of(&folder.start("")), "a b c");
        folder.start("").shut_down("");
        assert_kept(&folder, "dump.rdb.aside", &earlier);
    }
}

#[test]
fn an_aof_that_another_is_copied_over_is_not_taken_for_litter() {
    let ((folder, _), backup) = (logged_folder(), Folder::default());
    copy_files(&folder.path(""), &backup.path(""));
    let server = folder.start("");
    server.connect().ok("SET later v");
    server.connect().rewrite_log();
    drop(server);
    let base = folder.log_files().remove(0);
    let later = fs::read(folder.path(&base)).unwrap();
    copy_files(&backup.path(""), &folder.path(""));
    assert_eq!(keys_of(&folder.start("")), "base first second third");
    assert_kept(&folder, &format!("{base}.aside"), &later);
}
