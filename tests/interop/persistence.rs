//! Files and payloads, to Redis and Valkey and back.

use slabline_test_support::data::{Contents, fill, fill_field_deadlines, fill_streams};
use slabline_test_support::{Client, Folder, Launch, Reply, Server, peer_binary, peer_path, slabline_binary};

const REDIS: &str = "redis-server";
const VALKEY: &str = "valkey-server";

/// Between them, these make a peer write each encoding that it has.
const ENCODINGS: [&str; 3] = [
    "",
    "--hash-max-listpack-entries 0 --set-max-listpack-entries 0 --set-max-intset-entries 0 \
     --zset-max-listpack-entries 0 --list-max-listpack-size 2 --list-compress-depth 1",
    "--hash-max-listpack-entries 1000 --set-max-listpack-entries 1000 --set-max-intset-entries 1000 \
     --zset-max-listpack-entries 1000 --list-max-listpack-size -5 --rdbcompression no",
];

fn start_peer(peer: &str, folder: &Folder, args: &str) -> Server {
    folder.launch(Launch::peer(peer), args).start()
}

/// Adds every type, and makes changes that are logged as something else than they came.
#[track_caller]
fn write(server: &Server, prefix: &str, has_field_deadlines: bool) -> Contents {
    fill_streams(&mut server.connect(), prefix);
    write_without_streams(server, prefix, has_field_deadlines)
}

#[track_caller]
fn write_without_streams(server: &Server, prefix: &str, has_field_deadlines: bool) -> Contents {
    let mut client = server.connect();
    fill(&mut client, prefix);
    let mut changes = vec![
        "SETEX @setex 90000 v",
        "EXPIRE @list 90000",
        "GETEX @text EX 90000",
        "GETDEL @padded",
        "SPOP @set:large 5",
        "SPOP @set",
        "INCRBYFLOAT @float 1.25",
        "HINCRBYFLOAT @hash float 1.25",
        "ZPOPMIN @scored:large 2",
        "LMOVE @list:large @list LEFT RIGHT",
        "MULTI",
        "INCR @small",
        "SELECT 3",
        "RPUSH @nested a",
        "SELECT 0",
        "EXEC",
    ];
    if has_field_deadlines {
        fill_field_deadlines(&mut client, prefix);
        changes.extend(["HEXPIRE @timed 90000 FIELDS 1 a", "HSETEX @timed EX 90000 FIELDS 1 d 4"]);
    }
    let replies = client.pipeline(changes.iter().map(|line| line.replace('@', prefix)));
    assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
    let payload = client.run(&format!("DUMP {prefix}scored"));
    let restore =
        [b"RESTORE", format!("{prefix}restored").as_bytes(), b"90000000", payload.bytes()].map(Vec::from);
    assert_eq!(client.call(&restore), Reply::status("OK"));
    Contents::of(&mut client)
}

#[test]
fn a_peers_snapshot_loads_in_every_encoding() {
    for peer in [REDIS, VALKEY] {
        for encodings in ENCODINGS {
            let folder = Folder::default();
            let server = start_peer(peer, &folder, encodings);
            let contents = write(&server, "", true);
            server.shut_down("SAVE");
            contents.assert_held_by(&mut folder.start("").connect());
        }
    }
}

#[test]
fn our_snapshot_loads_in_a_peer() {
    for (peer, has_field_deadlines) in [(REDIS, false), (REDIS, true), (VALKEY, false)] {
        for compression in ["yes", "no"] {
            let folder = Folder::default();
            let server = folder.start(&format!("--rdbcompression {compression}"));
            let contents = write(&server, "", has_field_deadlines);
            server.shut_down("");
            contents.assert_held_by(&mut start_peer(peer, &folder, "").connect());
        }
    }
}

#[test]
fn a_log_passes_to_and_fro() {
    for peer in [REDIS, VALKEY] {
        let folder = Folder::default();
        let mut contents: Option<Contents> = None;
        // Each takes over a base and an increment of the other's, and a log that both have appended to.
        for (turn, rewrites) in [false, false, true, false, false, true, false, false].into_iter().enumerate()
        {
            let is_peers = turn % 2 == 0;
            let server =
                if is_peers { start_peer(peer, &folder, "--appendonly yes") } else { folder.start("") };
            if let Some(contents) = contents {
                contents.assert_held_by(&mut server.connect());
            }
            if rewrites {
                server.connect().rewrite_log();
            }
            contents = Some(write(&server, &format!("{turn}:"), peer == REDIS || turn > 5));
            server.shut_down(if turn % 4 < 2 { "SAVE" } else { "NOSAVE" });
        }
    }
}

#[test]
fn a_log_without_an_rdb_base_loads() {
    for peer in [REDIS, VALKEY] {
        let folder = Folder::default();
        let server = start_peer(
            peer,
            &folder,
            "--appendonly yes --aof-use-rdb-preamble no --aof-timestamp-enabled yes",
        );
        write(&server, "base:", true);
        server.connect().rewrite_log();
        let contents = write(&server, "later:", true);
        server.shut_down("");
        contents.assert_held_by(&mut folder.start("").connect());
    }
}

#[test]
fn a_peers_snapshot_that_is_later_than_its_log_is_not_ignored() {
    let folder = Folder::default();
    for args in ["--appendonly yes", "--appendonly no"] {
        let server = start_peer(REDIS, &folder, args);
        server.connect().run("INCR runs");
        server.shut_down("SAVE");
    }
    folder.assert_refused("", &["appendonlydir", "dump.rdb"]);
    assert_eq!(folder.start("--appendonly no").connect().run("GET runs"), Reply::bulk("2"));
}

/// Calls `carry` with each key of each database, which is selected on both sides.
fn carry_all(from: &Server, to: &Server, carry: impl Fn(&mut Client, &mut Client, &[u8], &str)) {
    let (mut source, mut target) = (from.connect(), to.connect());
    target.ok("FLUSHALL");
    for db in (0..16).map(|db| db.to_string()) {
        [&mut source, &mut target].into_iter().for_each(|client| client.ok(&format!("SELECT {db}")));
        for key in source.run("KEYS *").items().iter().map(Reply::bytes) {
            let deadline = source.call(&[b"PEXPIRETIME", key]).int();
            carry(&mut source, &mut target, key, &db);
            // A TTL travels as a span, so it shifts by the time in transit.
            if deadline > 0 {
                assert!((target.call(&[b"PEXPIRETIME", key]).int() - deadline).abs() < 60_000);
                target.call(&[b"PEXPIREAT", key, deadline.to_string().as_bytes()]);
            }
        }
    }
}

/// Carries a peer's data to Slabline, and Slabline's to the peer.
fn carry_both_ways(carry: impl Fn(&Server, &Server)) {
    for peer in [REDIS, VALKEY] {
        for encodings in ENCODINGS {
            let theirs = Launch::peer(peer).args(encodings.split_whitespace()).start();
            let ours = Server::start("");
            let contents = write(&theirs, "", true);
            carry(&theirs, &ours);
            let ours = ours.restart();
            contents.assert_held_by(&mut ours.connect());

            ours.connect().ok("FLUSHALL");
            let contents = write(&ours, "", peer == REDIS);
            carry(&ours, &theirs);
            contents.assert_held_by(&mut theirs.connect());
        }
    }
}

#[test]
fn payloads_restore_both_ways() {
    carry_both_ways(|from, to| {
        carry_all(from, to, |source, target, key, _| {
            let (payload, ttl) = (source.call(&[b"DUMP", key]), source.call(&[b"PTTL", key]).int().max(0));
            let reply = target.call(&[b"RESTORE", key, ttl.to_string().as_bytes(), payload.bytes()]);
            assert_eq!(reply, Reply::status("OK"), "{}", key.escape_ascii());
        });
    });
}

#[test]
fn keys_migrate_both_ways() {
    carry_both_ways(|from, to| {
        let port = to.port().to_string();
        carry_all(from, to, |source, _, key, db| {
            let request = [b"MIGRATE", &b"127.0.0.1"[..], port.as_bytes(), key, db.as_bytes(), b"30000"];
            assert_eq!(source.call(&request), Reply::status("OK"), "{}", key.escape_ascii());
            assert_eq!(source.call(&[b"EXISTS", key]).int(), 0);
        });
    });
}

#[test]
fn the_checkers_of_others_accept_our_files() {
    for (has_streams, has_field_deadlines) in [(false, false), (true, false), (true, true)] {
        let write = if has_streams { write } else { write_without_streams };
        let folder = Folder::default();
        let server = folder.start("");
        write(&server, "base:", has_field_deadlines);
        server.connect().rewrite_log();
        write(&server, "later:", has_field_deadlines);
        server.shut_down("");

        let manifest = "appendonlydir/appendonly.aof.manifest";
        let mut runs = vec![
            (peer_binary("redis-check-rdb"), "dump.rdb", "RDB looks OK"),
            (peer_binary("redis-check-aof"), manifest, "All AOF files and manifest are valid"),
        ];
        if !has_field_deadlines {
            runs.extend([
                (peer_binary("valkey-check-rdb"), "dump.rdb", "RDB looks OK"),
                (peer_binary("valkey-check-aof"), manifest, "All AOF files and manifest are valid"),
            ]);
        }
        if !has_streams {
            runs.push((
                peer_path("rdbtools/bin/rdb"),
                "-c memory dump.rdb",
                "0,sortedset,later:scored:large,",
            ));
        }
        for (program, args, expected) in runs {
            let (code, output) = folder.run(program, args);
            assert!(code == Some(0) && output.contains(expected), "{code:?}\n{output}");
        }
    }
}

#[test]
fn our_checker_accepts_a_peers_files() {
    for peer in [REDIS, VALKEY] {
        let folder = Folder::default();
        let server = start_peer(peer, &folder, "--appendonly yes");
        write(&server, "", true);
        server.shut_down("SAVE");
        for args in ["check dump.rdb", "check appendonlydir"] {
            let (code, output) = folder.run(slabline_binary(), args);
            assert_eq!(code, Some(0), "{output}");
        }
    }
}

/// Its files do not say that the AOF went on after the snapshot, and their times are lost in a copy.
#[test]
fn a_killed_peers_aof_is_known_to_be_later_than_its_snapshot() {
    for (peer, preamble) in [(REDIS, "yes"), (REDIS, "no"), (VALKEY, "yes")] {
        let folder = Folder::default();
        let server =
            start_peer(peer, &folder, &format!("--appendonly yes --aof-use-rdb-preamble {preamble}"));
        let mut client = server.connect();
        client.pipeline(["SET flushed v", "FLUSHALL"]);
        write(&server, "earlier:", true);
        client
            .pipeline((0..5000).flat_map(|n| [format!("INCR count:{}", n % 70), format!("RPUSH queue {n}")]));
        client.ok("SAVE");
        client.pipeline(["INCR count:0", "LPOP queue", "DEL earlier:list"]);
        let contents = write(&server, "later:", true);
        drop(server);
        folder.edit("dump.rdb", |_| {});
        folder.assert_refused("--appendonly no", &["appendonlydir", "later writes"]);
        contents.assert_held_by(&mut folder.start("").connect());
    }
}

#[test]
fn redis_check_aof_cuts_an_aof_at_a_timestamp() {
    let (folder, now_secs) = (Folder::default(), || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let server = folder.start("--aof-timestamp-enabled yes");
    let mut client = server.connect();
    client.ok("SET kept 1");
    let moment = now_secs();
    slabline_test_support::wait_until("the next second", || now_secs() > moment);
    client.ok("SET kept 2");
    client.run("DEL kept");
    server.shut_down("NOSAVE");
    let args = format!("--truncate-to-timestamp {moment} appendonlydir/appendonly.aof.manifest");
    let (code, output) = folder.run(peer_binary("redis-check-aof"), &args);
    assert_eq!(code, Some(0), "{output}");
    assert_eq!(folder.start("").connect().run("GET kept"), Reply::bulk("1"));
}
