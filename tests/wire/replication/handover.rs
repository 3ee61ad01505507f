//! `FAILOVER` and `SHUTDOWN`, which wait for replicas.

use slabline_test_support::{Port, Relay, Reply, Server, Signal};

use super::{assert_error, pair, relayed_replica};

/// A primary, and a replica that lacks its last write until the relay allows it.
#[track_caller]
fn lagging_pair(args: &str) -> (Server, Server, Relay) {
    let primary = Server::start(args);
    let (replica, relay) = relayed_replica(&primary, "");
    relay.allow(Some(0));
    primary.connect().ok("SET last 1");
    (primary, replica, relay)
}

#[test]
fn failover_swaps_roles_with_no_write_lost_and_no_full_sync() {
    let (primary, replica, relay) = lagging_pair("");
    let other = primary.start_replica("");
    let (mut admin, mut writer) = (primary.connect(), primary.connect());
    admin.ok(&format!("FAILOVER TO 127.0.0.1 {}", replica.port()));
    writer.write(b"SET late 1\r\n");
    primary.wait_for_info("blocked_clients:1");
    assert_eq!(admin.info("master_failover_state"), "waiting-for-sync");
    assert_eq!(admin.run("GET last"), Reply::bulk("1"));
    assert_error(&admin.run("REPLICAOF NO ONE"), "ERR REPLICAOF not allowed while failing over.");
    assert_error(&admin.run("FAILOVER"), "ERR FAILOVER already in progress.");
    relay.allow(None);
    assert_error(&writer.read(), "READONLY");
    assert_eq!(replica.connect().run("INCR last"), Reply::Int(2));
    [&primary, &other].iter().for_each(|server| server.assert_mirrors(&replica));
    assert_eq!((replica.syncs(), primary.syncs().0), ((0, 1), 2));
}

#[test]
fn a_failover_that_is_aborted_or_late_lets_writes_go_on() {
    let (primary, replica, relay) = lagging_pair("");
    let (mut admin, mut writer) = (primary.connect(), primary.connect());
    admin.ok("FAILOVER");
    writer.write(b"INCR count\r\n");
    primary.wait_for_info("blocked_clients:1");
    admin.ok("FAILOVER ABORT");
    assert_eq!(writer.read(), Reply::Int(1));
    assert_error(&admin.run("FAILOVER ABORT"), "ERR No failover in progress.");

    assert_eq!(admin.pipeline(["FAILOVER TIMEOUT 20", "INCR count"]), [Reply::status("OK"), Reply::Int(2)]);
    relay.allow(None);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 0));
}

#[test]
fn a_forced_failover_gives_up_what_the_replica_lacks() {
    let (primary, replica, _relay) = lagging_pair("");
    primary.connect().ok(&format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 20 FORCE", replica.port()));
    replica.wait_for_info("role:master");
    primary.catch_up_with(&replica);
    assert_eq!(primary.connect().run("GET last"), Reply::NullBulk);
}

#[test]
fn a_failover_to_a_replica_that_cannot_be_reached_is_called_off() {
    let unused = Port::reserve();
    let (primary, replica) = pair("", &format!("--replica-announce-port {unused}"));
    assert_error(&primary.connect().run("FAILOVER TO 127.0.0.1 1"), "ERR FAILOVER target HOST and PORT");
    assert_eq!(primary.connect().pipeline(["FAILOVER", "INCR count"])[1], Reply::Int(1));
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs().0, 1);
}

#[test]
fn shutdown_waits_for_replicas_unless_it_is_aborted() {
    let (mut primary, replica, relay) = lagging_pair("--shutdown-timeout 600");
    let (mut stopper, mut other) = (primary.connect(), primary.connect());
    stopper.write(b"SHUTDOWN\r\n");
    primary.wait_for_info("blocked_clients:1");
    assert!((1..=600_000).contains(&other.stat("shutdown_in_milliseconds")));
    other.ok("SHUTDOWN ABORT");
    assert_error(&stopper.read(), "ERR Errors trying to SHUTDOWN.");
    other.ok("SET last 2");

    stopper.write(b"SHUTDOWN\r\n");
    primary.wait_for_info("blocked_clients:1");
    relay.allow(None);
    assert!(primary.wait_for_exit().success());
    assert_eq!(replica.connect().run("GET last"), Reply::bulk("2"));
}

#[test]
fn shutdown_does_not_wait_for_ever() {
    lagging_pair("--shutdown-timeout 600").0.shut_down("NOW");

    let (mut primary, _replica, _relay) = lagging_pair("--shutdown-timeout 1");
    primary.signal(Signal::TERM);
    assert!(primary.wait_for_exit().success());
    assert!(primary.output().contains("a replica lacks the last writes"));
}
