//! Key rules that were changed at run time last, and reach replicas.

use std::fs;

use slabline_test_support::{Launch, Reply, Server};

use super::{NO_FILES, relayed_replica, set_megabytes};

/// Each rule's prefix and jitter.
fn rules_of(server: &Server) -> String {
    let describe = |rule: &Reply| format!("{}{}", rule.field("prefix").text(), rule.field("jitter").int());
    Vec::from_iter(server.connect().run("KEYRULE LIST").items().iter().map(describe)).join(" ")
}

#[test]
fn changes_last_in_the_aof_its_base_and_a_snapshot() {
    for (args, keep) in [
        ("--appendonly yes --save", "PING"),
        ("--appendonly yes --save", "BGREWRITEAOF"),
        ("--appendonly no", "SAVE"),
    ] {
        let server = Server::start(&format!("--key-rule old: jitter 1 {args}"));
        let mut client = server.connect();
        client.call(&[&b"KEYRULE"[..], b"SET", b"a \xff\r\n", b"max-bytes", b"1mb", b"max-elements", b"7"]);
        client.pipeline(["KEYRULE SET ids: evict no", "KEYRULE SET gone:", "KEYRULE DEL gone:"]);
        client.pipeline(["MULTI", "KEYRULE DEL old:", "KEYRULE SET new: jitter 9", "EXEC", "FLUSHALL", keep]);
        client.wait_for_files();
        let rules = client.run("KEYRULE LIST");
        assert_eq!(rules.items().len(), 3);
        assert_eq!(server.restart().connect().run("KEYRULE LIST"), rules, "{args} {keep}");
    }
}

#[test]
fn a_config_that_was_edited_since_wins() {
    let server = Launch::slabline().config("key-rule a: jitter 1\nkey-rule b: jitter 1").start();
    let path = server.folder().join("redis.conf");
    server.connect().pipeline([
        "KEYRULE SET a: jitter 2",
        "KEYRULE SET b: jitter 2",
        "KEYRULE SET c: jitter 2",
    ]);
    fs::write(&path, "key-rule a: jitter 1\nkey-rule b: jitter 3").unwrap();
    let server = server.restart();
    assert_eq!(rules_of(&server), "a:2 b:3 c:2");
    server.connect().pipeline(["CONFIG REWRITE", "KEYRULE SET c: jitter 4", "KEYRULE DEL a:"]);
    assert_eq!(rules_of(&server.restart()), "b:3 c:4");
}

#[test]
fn replicas_get_changes_by_snapshot_and_by_stream() {
    let primary = Server::start(&format!("--repl-backlog-size 16kb {NO_FILES}"));
    let mut client = primary.connect();
    client.pipeline(["KEYRULE SET early: jitter 1", "KEYRULE SET missed:"]);
    let (middle, relay) = relayed_replica(&primary, "--key-rule early: jitter 7 --key-rule own: jitter 8");
    let last = middle.start_replica("");
    assert_eq!(client.pipeline(["KEYRULE SET late: jitter 2", "WAIT 1 0"])[1], Reply::Int(1));
    last.catch_up_with(&primary);
    assert_eq!(rules_of(&last), "early:1 late:2 missed:0");

    relay.close();
    primary.wait_for_info("connected_slaves:0");
    client.run("KEYRULE DEL missed:");
    set_megabytes(&mut client, 3, b'x');
    relay.open([]);
    middle.catch_up_with(&primary);
    assert_eq!((primary.syncs().0, &*rules_of(&middle)), (2, "early:1 late:2 own:8"));
    assert_eq!(client.pipeline(["DEL large:0", "WAIT 1 0"])[1], Reply::Int(1));
    drop(primary);
    assert_eq!(rules_of(&middle.restart()), "early:1 late:2 own:8");
}

#[test]
fn a_filter_is_still_spared_after_a_failover_and_a_restart() {
    let primary = Server::start("");
    let replica = primary.start_replica("--maxmemory 4mb --maxmemory-policy allkeys-random");
    primary.connect().pipeline(["KEYRULE SET ids: evict no", "BF.ADD ids:users 7", "WAIT 1 0"]);
    drop(primary);
    let replica = replica.restart();
    let mut client = replica.connect();
    client.ok("REPLICAOF NO ONE");
    for byte in 0..3 {
        set_megabytes(&mut client, 12, byte);
    }
    assert!(client.stat("evicted_keys") > 20);
    assert_eq!(client.run("BF.EXISTS ids:users 7"), Reply::Int(1));
}

#[test]
fn a_client_cannot_forge_a_change() {
    let server = Server::start("");
    server.connect().call(&["ECHO", "slabline-key-rule 5,0,0,0 - a:"]);
    assert_eq!(rules_of(&server), "");
}
