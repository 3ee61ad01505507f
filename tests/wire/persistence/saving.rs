//! When files are written, and that all comes back from them.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use slabline_test_support::data::Contents;
use slabline_test_support::{Folder, Launch, Reply, Server, Signal, wait_until};

use super::{NO_LOG, filled, keys_of};

#[test]
fn by_default_every_type_survives_a_kill_before_and_after_a_rewrite() {
    let mut server = Server::start("");
    for prefix in ["logged:", "rewritten:"] {
        server.connect().rewrite_log();
        let contents = filled(&server, prefix);
        server = server.restart();
        contents.assert_held_by(&mut server.connect());
    }
}

#[test]
fn save_and_bgsave_hold_the_instant_at_which_they_ran() {
    for request in ["SAVE", "BGSAVE"] {
        let server = Server::start(NO_LOG);
        let (contents, mut client) = (filled(&server, ""), server.connect());
        assert!(client.stat("rdb_changes_since_last_save") > 0);
        let replies =
            client.pipeline([request, "APPEND text more", "DEL set:large", "SWAPDB 0 9", "FLUSHDB"]);
        assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
        client.wait_for_files();
        assert_eq!(client.stat("rdb_saves"), 1);
        assert_eq!(client.run("LASTSAVE").int() as usize, client.stat("rdb_last_save_time"));
        contents.assert_held_by(&mut server.restart().connect());
    }
}

#[test]
fn a_snapshot_has_the_lowest_version_that_holds_its_data() {
    let server = Server::start(NO_LOG);
    let mut client = server.connect();
    for (request, header) in [
        ("HSET h f v", b"REDIS0009"),
        ("HEXPIRE h 100000 FIELDS 1 f", b"REDIS0012"),
        ("MOVE h 1", b"REDIS0012"),
        ("FLUSHDB", b"REDIS0012"),
        ("FLUSHALL", b"REDIS0009"),
    ] {
        client.run(request);
        client.ok("SAVE");
        assert!(fs::read(server.folder().join("dump.rdb")).unwrap().starts_with(header), "{request}");
    }
}

#[test]
fn a_save_point_fires_on_an_idle_server() {
    let server = Server::start("--appendonly no --save 1 2");
    server.connect().pipeline(["SET a 1", "SET b 2"]);
    wait_until("the snapshot", || server.folder().join("dump.rdb").exists());
    server.connect().wait_for_files();
    assert_eq!(server.connect().stat("rdb_changes_since_last_save"), 0);
    assert_eq!(keys_of(&server.restart()), "a b");
}

#[test]
fn shutdown_saves_if_told_to_or_if_there_are_save_points() {
    for (points, options, kept) in [
        ("3600 1", "", "k"),
        ("3600 1", "NOSAVE", ""),
        ("", "", ""),
        ("", "SAVE", "k"),
        ("3600 1", "TERM", "k"),
    ] {
        let folder = Folder::default();
        let mut server = folder.launch(Launch::slabline(), NO_LOG).args(["--save", points]).start();
        server.connect().ok("SET k v");
        if options == "TERM" {
            server.signal(Signal::TERM);
            assert!(server.wait_for_exit().success());
        } else {
            server.shut_down(options);
        }
        assert_eq!(keys_of(&folder.start(NO_LOG)), kept, "save {points:?}, {options}");
    }
}

#[test]
fn a_log_that_has_grown_is_rewritten_unless_that_is_off() {
    let folder = Folder::default();
    let server = folder.start("--auto-aof-rewrite-min-size 20kb --auto-aof-rewrite-percentage 0");
    let mut client = server.connect();
    client.pipeline(["INCR count"; 5000]);
    assert_eq!(client.stat("aof_rewrites"), 0);
    assert!(client.stat("aof_current_size") > 100_000);

    client.ok("CONFIG SET auto-aof-rewrite-percentage 100");
    wait_until("the rewrite", || client.stat("aof_rewrites") == 1);
    assert!(folder.files().values().map(Vec::len).sum::<usize>() < 1000, "{:?}", folder.names());
    drop(server);
    assert_eq!(folder.start("").connect().run("GET count"), Reply::bulk("5000"));
}

#[test]
fn deadlines_neither_stretch_nor_fire_early() {
    for (args, step) in [("", "PING"), ("", "BGREWRITEAOF"), (NO_LOG, "SAVE")] {
        let folder = Folder::default();
        let server = folder.start(args);
        let mut client = server.connect();
        client.pipeline(["SET set v EX 90000", "SETEX setex 90000 v", "RPUSH list a", "EXPIRE list 90000"]);
        client.pipeline(["SET getex v", "GETEX getex PX 90000000", "HSETEX hash EX 90000 FIELDS 1 f v"]);
        // A replay that expired keys on its way would lose these two, and bring `brief` back without a TTL.
        client.pipeline(["MULTI", "SET spared v PX 200", "PERSIST spared", "EXEC"]);
        client.pipeline(["MULTI", "SET prolonged v PX 200", "EXPIRE prolonged 90000", "EXEC"]);
        let contents = Contents::of(&mut client);
        let replies = client.pipeline([
            "MULTI",
            "SET brief 1 PX 200",
            "INCR brief",
            "HSETEX hash PX 200 FIELDS 1 brief v",
            "HPEXPIRETIME hash FIELDS 1 brief",
            "EXEC",
            step,
        ]);
        let deadline_ms = replies[5].items()[3].items()[0].int() as u128;
        client.wait_for_files();
        drop(server);
        wait_until("the deadline", || {
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() > deadline_ms
        });
        contents.assert_held_by(&mut folder.start(args).connect());
    }
}

#[test]
fn migrated_and_restored_keys_stay_so_after_a_kill() {
    let (source, target) = (Server::start(""), Server::start(""));
    let mut client = source.connect();
    client.pipeline(["SET moved v EX 90000", "SET kept v"]);
    client.ok(&format!("MIGRATE 127.0.0.1 {} moved 0 30000", target.port()));
    Contents::of(&mut target.connect()).assert_held_by(&mut target.restart().connect());
    assert_eq!(keys_of(&source.restart()), "kept");
}
