//! A cache needs no disk to be a primary or a replica.

use std::fs;

use slabline_test_support::{Folder, Launch, Relay, Reply, Server};

use super::{NO_FILES, relayed_replica, set_megabytes};
use crate::MB;

/// No file can be made in a folder that is gone, even by root.
fn without_folder(config: &str) -> Server {
    let folder = Folder::default();
    let server = folder.launch(Launch::slabline().config(config), NO_FILES).start();
    fs::remove_dir_all(folder.path("")).unwrap();
    server
}

#[test]
fn a_slow_full_sync_ends_while_every_key_is_written() {
    // With the first limit the writer never waits, and with the second it must.
    for (limit, must_wait) in [("256mb", false), ("5mb", true)] {
        let primary =
            without_folder(&format!("rdbcompression no\nclient-output-buffer-limit replica {limit} 0 0"));
        let (mut client, replica, relay) = (primary.connect(), Server::start(NO_FILES), Relay::to(&primary));
        let value = "x".repeat(10_000);
        client.pipeline((0..4000).map(|number| format!("SET {number} {value}")));
        relay.allow(Some(MB));
        replica.follow(relay.port());
        replica.wait_for_info("master_sync_read_bytes:");
        let writer =
            std::thread::spawn(move || client.pipeline((0..4000).map(|key| format!("EXPIRE {key} 9999"))));
        slabline_test_support::wait_until("the writer to outrun the link", || {
            if must_wait { primary.output().contains("stays in memory") } else { writer.is_finished() }
        });
        assert!(!must_wait || primary.connect().stat("mem_clients_slaves") < 8 * MB);
        relay.allow(None);
        assert_eq!(writer.join().unwrap(), vec![Reply::Int(1); 4000]);
        replica.catch_up_with(&primary);
        assert!(replica.info("db0").starts_with("keys=4000,expires=4000"));
        assert_eq!(primary.syncs(), (1, 0));
    }
}

#[test]
fn a_replica_may_fall_behind_as_far_as_the_hard_limit() {
    let primary = without_folder("client-output-buffer-limit replica 24mb 1mb 60");
    let ((replica, relay), mut client) = (relayed_replica(&primary, NO_FILES), primary.connect());
    relay.allow(Some(0));
    set_megabytes(&mut client, 22, b'x');
    relay.allow(None);
    replica.catch_up_with(&primary);
    assert_eq!(primary.syncs(), (1, 0));
    relay.allow(Some(0));
    set_megabytes(&mut client, 50, b'y');
    primary.wait_for_info("connected_slaves:0");
}

#[test]
fn a_large_replica_loads_its_snapshot_in_memory() {
    let (primary, replica) = (super::filled(NO_FILES), without_folder(""));
    set_megabytes(&mut replica.connect(), 66, b'x');
    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_replica_does_without_a_disk_that_fills_up() {
    let (primary, replica) = (super::filled(NO_FILES), Server::start(NO_FILES));
    set_megabytes(&mut replica.connect(), 66, b'x');
    replica.limit_file_size(Some(10_000));
    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
}
