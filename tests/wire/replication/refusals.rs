//! What a replica, or a primary that lacks replicas, refuses.

use slabline_test_support::{Client, Reply, Server};

use super::{assert_error, pair, relayed_replica};

/// Every way to write gets this error, and reads go on.
#[track_caller]
fn assert_writes_refused(client: &mut Client, error: &str) {
    for line in ["SET key other", "FLUSHALL", "BLPOP list 0", "FUNCTION FLUSH", "GETEX key EX 1"] {
        assert_error(&client.run(line), error);
    }
    for script in ["return redis.call('DEL', 'key')", "#!lua\nreturn 1"] {
        assert_error(&client.call(&["EVAL", script, "0"]), error);
    }
    let replies = client.pipeline(["MULTI", "DEL key", "EXEC"]);
    assert_error(&replies[1], error);
    assert_error(&replies[2], "EXECABORT");
    for opening in ["", "#!lua flags=no-writes\n"] {
        let script = format!("{opening}return redis.call('GET', 'key')");
        assert_eq!(client.call(&["EVAL", &script, "0"]), Reply::bulk("value"));
    }
}

#[test]
fn a_replica_is_read_only_unless_told_otherwise() {
    let (primary, replica) = pair("", "");
    let mut client = replica.connect();
    assert_writes_refused(&mut client, "READONLY");
    let last = replica.start_replica("");
    client.ok("CONFIG SET replica-read-only no");
    client.ok("SET local 1");
    primary.connect().ok("SET key other");
    last.assert_mirrors(&primary);
    assert_eq!(client.run("MGET key local"), Reply::Array(vec![Reply::bulk("other"), Reply::bulk("1")]));
}

#[test]
fn a_transaction_is_refused_if_the_role_changed_while_it_was_queued() {
    let (server, other) = (Server::start(""), Server::start(""));
    let mut client = server.connect();
    client.pipeline(["MULTI", "SET key value"]);
    server.follow(other.port());
    assert_error(&client.run("EXEC"), "EXECABORT Transaction discarded because of: READONLY");
}

#[test]
fn stale_data_is_served_only_if_allowed() {
    let (primary, replica) = pair("", "");
    drop(primary);
    replica.wait_for_info("master_link_status:down");
    let mut client = replica.connect();
    assert_eq!(client.run("GET key"), Reply::bulk("value"));
    client.ok("CONFIG SET replica-serve-stale-data no");
    for line in ["GET key", "PING", "EVAL return(1) 0"] {
        assert_error(&client.run(line), "MASTERDOWN");
    }
    assert_error(&client.pipeline(["MULTI", "GET key", "EXEC"])[2], "EXECABORT");
    let mut run =
        |body: &str| client.call(&["EVAL", &format!("#!lua flags=no-writes,allow-stale\n{body}"), "0"]);
    assert_eq!(run("return 1"), Reply::Int(1));
    assert_error(&run("return redis.call('GET', 'key')"), "MASTERDOWN");
    assert_eq!(client.pipeline(["REPLICAOF NO ONE", "GET key"])[1], Reply::bulk("value"));
}

#[test]
fn writes_need_min_replicas() {
    let primary = Server::start("");
    let mut client = primary.connect();
    client.ok("SET key value");
    client.ok("CONFIG SET min-replicas-to-write 1");
    assert_writes_refused(&mut client, "NOREPLICAS");
    // A replica's own setting does not hold back the stream.
    let (replica, relay) = relayed_replica(&primary, "--min-replicas-to-write 3");
    client.ok("SET other 1");
    replica.assert_mirrors(&primary);
    relay.close();
    primary.wait_for_info("min_slaves_good_slaves:0");
    assert_writes_refused(&mut client, "NOREPLICAS");
}

#[test]
fn a_silent_replica_stops_counting_and_is_then_closed() {
    let (primary, replica) = pair("--min-replicas-max-lag 1", "");
    let mut client = primary.connect();
    client.ok("CONFIG SET min-replicas-to-write 1");
    replica.signal(slabline_test_support::Signal::STOP);
    primary.wait_for_info("min_slaves_good_slaves:0");
    assert_error(&client.pipeline(["PING", "DEL key"])[1], "NOREPLICAS");
    client.ok("CONFIG SET repl-timeout 1");
    primary.wait_for_info("connected_slaves:0");
}
