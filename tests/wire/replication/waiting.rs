//! `WAIT` and `WAITAOF`.

use slabline_test_support::{Reply, Server};

use super::{assert_error, ints, pair, relayed_replica};

#[test]
fn wait_counts_the_replicas_that_have_this_clients_writes() {
    let (primary, _prompt) = pair("", "");
    let (late, relay) = relayed_replica(&primary, "");
    let (mut writer, mut other) = (primary.connect(), primary.connect());
    assert_eq!(writer.pipeline(["INCR count", "WAIT 2 0"])[1], Reply::Int(2));

    relay.allow(Some(0));
    assert_eq!(writer.pipeline(["INCR count", "WAIT 1 0", "WAIT 2 20"])[1..], [Reply::Int(1), Reply::Int(1)]);
    assert_eq!(writer.pipeline(["MULTI", "WAIT 2 0", "EXEC"])[2].items().len(), 1);
    assert_eq!(other.run("WAIT 2 0"), Reply::Int(2));
    writer.write(b"WAIT 2 0\r\nPING\r\n");
    primary.wait_for_info("blocked_clients:1");
    relay.allow(None);
    writer.expect(b":2\r\n+PONG\r\n");
    assert_eq!(late.connect().run("GET count"), Reply::bulk("2"));
}

#[test]
fn a_wait_that_began_before_any_replica_ends_with_the_first() {
    let primary = Server::start("--repl-ping-replica-period 10000");
    let mut client = primary.connect();
    client.call(&["SET", "key", &"x".repeat(100_000)]);
    client.write(b"WAIT 1 0\r\n");
    primary.wait_for_info("blocked_clients:1");
    let _replica = primary.start_replica("");
    assert_eq!(client.read(), Reply::Int(1));
}

#[test]
fn a_write_that_wait_confirmed_outlasts_a_kill_of_both() {
    let (primary, replica) = pair("", "");
    assert_eq!(primary.connect().pipeline(["SET last 1", "WAIT 1 0"])[1], Reply::Int(1));
    drop(primary);
    assert_eq!(replica.restart().connect().run("GET last"), Reply::bulk("1"));
}

#[test]
fn waitaof_counts_synced_logs() {
    let (primary, _logging) = pair("", "--appendfsync always");
    let plain = primary.start_replica("--appendonly no");
    let mut client = primary.connect();
    assert_eq!(
        client.pipeline(["INCR count", "WAITAOF 1 1 0", "WAIT 2 0", "WAITAOF 1 2 20"])[3],
        ints([1, 1])
    );
    plain.connect().ok("CONFIG SET appendonly yes");
    assert_eq!(client.run("WAITAOF 1 2 0"), ints([1, 2]));

    client.write(b"WAITAOF 1 3 0\r\n");
    primary.wait_for_info("blocked_clients:1");
    primary.connect().ok("CONFIG SET appendonly no");
    for reply in [client.read(), client.run("WAITAOF 1 0 0")] {
        assert_error(&reply, "ERR WAITAOF cannot be used when numlocal is set");
    }
    assert_eq!(client.pipeline(["INCR count", "WAITAOF 0 2 0"])[1], ints([0, 2]));
}

#[test]
fn turning_replica_ends_every_wait() {
    let (primary, other) = (Server::start(""), Server::start(""));
    let waiters = ["WAIT 1 0\r\n", "BLPOP list 0\r\n"].map(|request| {
        let mut client = primary.connect();
        client.write(request.as_bytes());
        client
    });
    primary.wait_for_info("blocked_clients:2");
    primary.follow(other.port());
    waiters.into_iter().for_each(|mut client| assert_error(&client.read(), "UNBLOCKED"));
    assert_error(&primary.connect().run("WAIT 0 0"), "ERR WAIT cannot be used with replica instances.");
    assert_error(
        &primary.connect().run("WAITAOF 0 0 0"),
        "ERR WAITAOF cannot be used with replica instances.",
    );
}
