//! A replica that is far behind costs its primary little memory, and never a second full sync.

use slabline_test_support::{Launch, Relay, Reply, Server};

use super::{NO_FILES, pair, relayed_replica, set_megabytes};
use crate::MB;

#[track_caller]
fn frugal_primary() -> Server {
    let limits = "client-output-buffer-limit replica 64kb 64kb 0\nclient-output-buffer-limit normal 2mb 0 0\n\
                  repl-backlog-size 16kb";
    Launch::slabline().config(limits).args(NO_FILES.split(' ')).start()
}

#[test]
fn a_value_larger_than_the_buffer_limit_passes() {
    let primary = frugal_primary();
    let replica = primary.start_replica("");
    let mut client = primary.connect();
    client.call(&["SET", "huge", &"x".repeat(20 * MB)]);
    assert_eq!(client.run("WAIT 1 0"), Reply::Int(1));
    assert_eq!(replica.connect().run("STRLEN huge"), Reply::Int(20 * MB as i64));
    assert_eq!(primary.syncs(), (1, 0));
}

#[test]
fn sustained_writes_during_a_stalled_sync_wait_on_the_disk() {
    let primary = frugal_primary();
    let (mut client, replica, relay) = (primary.connect(), Server::start(""), Relay::to(&primary));
    set_megabytes(&mut client, 30, b'x');
    relay.allow(Some(MB));
    replica.follow(relay.port());
    replica.wait_for_info("master_sync_read_bytes:");
    for byte in [b'y', b'z'] {
        set_megabytes(&mut client, 30, byte);
        client.pipeline(["INCR count"; 1000]);
    }
    slabline_test_support::wait_until("the backlog to leave memory", || {
        client.stat("repl_backlog_disk_bytes") > 55 * MB
            && client.stat("mem_total_replication_buffers") < 8 * MB
    });
    // A snapshot of its own need not wait for the replica either.
    client.ok("SAVE");
    relay.allow(None);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 0));
    primary.wait_for_info("repl_backlog_disk_bytes:0");
}

#[test]
fn a_stalled_replica_holds_up_no_other() {
    let primary = frugal_primary();
    let (prompt, (late, relay)) = (primary.start_replica(""), relayed_replica(&primary, ""));
    relay.allow(Some(0));
    set_megabytes(&mut primary.connect(), 24, b'x');
    prompt.assert_mirrors(&primary);
    relay.allow(None);
    late.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (2, 0));
}

#[test]
fn the_budget_for_clients_closes_no_replica() {
    let (primary, _) = pair("", "");
    let mut client = primary.connect();
    set_megabytes(&mut client, 8, b'x');
    client.ok("CONFIG SET maxmemory-clients 200kb");
    client.call(&["CONFIG", "SET", "client-output-buffer-limit", "normal 100kb 0 0"]);
    assert_eq!(primary.start_replica("").connect().run("DBSIZE"), Reply::Int(9));
    assert_eq!(primary.syncs(), (2, 0));
}

#[test]
fn a_backup_that_is_given_up_leaves_nothing_behind() {
    let primary = Server::start(NO_FILES);
    let (mut client, mut backup) = (primary.connect(), primary.connect());
    set_megabytes(&mut client, 40, b'x');
    backup.ok("REPLCONF capa eof rdb-only 1");
    backup.write(b"SYNC\r\n");
    primary.wait_for_info("state=send_bulk");
    drop(backup);
    primary.wait_for_info("mem_total_replication_buffers:0");
    set_megabytes(&mut client, 40, b'y');
    client.ok("SAVE");
}

#[cfg(target_os = "linux")]
#[test]
fn servers_that_wait_for_each_other_sleep() {
    let (primary, replica) = pair(NO_FILES, "");
    let (mut client, late, relay) = (primary.connect(), Server::start(""), Relay::to(&primary));
    set_megabytes(&mut client, 16, b'x');
    client.ok("SET brief 1 PX 1");
    relay.allow(Some(MB));
    late.follow(relay.port());
    late.wait_for_info("master_sync_read_bytes:");
    client.write(b"WAIT 2 0\r\n");
    [&primary, &replica, &late].into_iter().for_each(crate::resources::assert_comes_to_rest);
}
