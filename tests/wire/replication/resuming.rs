//! When a replica can go on from where it was, and when it must not.

use slabline_test_support::data::{Contents, fill};
use slabline_test_support::{Folder, Reply, Server, Signal};

use super::{NO_FILES, assert_error, filled, pair, relayed_replica, set_megabytes};

const LOG_ON_AND_OFF: [&str; 2] = ["", "--appendonly no"];

#[track_caller]
fn stop(server: &mut Server) {
    server.signal(Signal::TERM);
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_broken_link_goes_on_in_the_same_database() {
    let primary = filled("");
    let (replica, relay) = relayed_replica(&primary, "");
    let mut client = primary.connect();
    client.pipeline(["SELECT 3", "INCR count"]);
    replica.catch_up_with(&primary);
    relay.close();
    client.run("INCR count");
    replica.wait_for_info("master_link_status:down");
    relay.open([]);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 1));
}

#[test]
fn a_transaction_that_is_cut_is_applied_once_and_whole() {
    let primary = Server::start("");
    let (replica, relay) = relayed_replica(&primary, "");
    relay.close();
    primary.connect().pipeline(["MULTI"].into_iter().chain(["INCR count"; 1000]).chain(["EXEC"]));
    relay.open([2000, 9000]);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 3));
}

#[test]
fn a_replica_that_the_backlog_has_left_behind_gets_a_full_sync() {
    let primary = Server::start("");
    let (replica, relay) = relayed_replica(&primary, "");
    relay.close();
    primary.wait_for_info("connected_slaves:0");
    set_megabytes(&mut primary.connect(), 3, b'x');
    relay.open([]);
    replica.assert_mirrors(&primary);
    assert_eq!((primary.syncs(), &*primary.info("sync_partial_err")), ((2, 0), "1"));
}

#[test]
fn a_promoted_replica_carries_on_its_sibling_and_its_old_primary() {
    let (primary, promoted) = pair("", "");
    let sibling = primary.start_replica("");
    // No ping may put the others ahead.
    primary.connect().pipeline(["SELECT 2", "INCR count", "CLIENT PAUSE 600000 WRITE"]);
    [&promoted, &sibling].iter().for_each(|replica| replica.catch_up_with(&primary));
    promoted.connect().pipeline(["REPLICAOF NO ONE", "INCR count"]);
    assert_eq!(promoted.info("master_replid2"), primary.info("master_replid"));
    for server in [&sibling, &primary] {
        server.follow(promoted.port());
        server.assert_mirrors(&promoted);
    }
    assert_eq!(promoted.syncs(), (0, 2));
}

#[test]
fn an_old_primary_with_writes_of_its_own_loses_them() {
    let (primary, promoted) = pair("", "");
    promoted.connect().pipeline(["REPLICAOF NO ONE", "SET won a-longer-value-than-the-other"]);
    primary.connect().ok("SET lost 1");
    primary.follow(promoted.port());
    primary.assert_mirrors(&promoted);
    assert_eq!(promoted.syncs(), (1, 0));
}

#[test]
fn a_replica_goes_on_after_a_clean_restart() {
    for args in LOG_ON_AND_OFF {
        let (primary, mut replica) = pair("", args);
        let mut client = primary.connect();
        client.pipeline(["SELECT 5", "INCR count"]);
        replica.catch_up_with(&primary);
        stop(&mut replica);
        client.run("INCR count");
        replica.restart().assert_mirrors(&primary);
        assert_eq!(primary.syncs(), (1, 1), "{args}");
    }
}

#[test]
fn a_primary_goes_on_after_a_clean_restart() {
    for args in LOG_ON_AND_OFF {
        let (mut primary, replica) = pair(args, "");
        primary.connect().pipeline(["SET brief 1 PX 100", "SELECT 5", "INCR count"]);
        stop(&mut primary);
        let primary = primary.restart();
        primary.connect().run("INCR count");
        primary.wait_for_info("db0:keys=2,expires=0");
        replica.assert_mirrors(&primary);
        assert_eq!(replica.connect().run("DBSIZE"), Reply::Int(2));
        assert_eq!(primary.syncs(), (0, 1), "{args}");
    }
}

#[test]
fn a_checkpoint_is_void_once_the_log_has_grown() {
    let (primary, mut replica) = pair("", "");
    stop(&mut replica);
    let replica = replica.restart();
    assert_eq!(primary.connect().pipeline(["INCR count", "WAIT 1 0"])[1], Reply::Int(1));
    replica.restart().assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (2, 1));
}

#[test]
fn a_replica_that_is_killed_just_after_a_sync_has_the_new_data_alone() {
    let primary = filled(NO_FILES);
    let contents = Contents::of(&mut primary.connect());
    for args in LOG_ON_AND_OFF {
        let folder = Folder::default();
        let replica = folder.start(args);
        fill(&mut replica.connect(), "old:");
        replica.connect().ok("SAVE");
        replica.follow(primary.port());
        replica.wait_for_info("master_link_status:up");
        drop(replica);
        contents.assert_held_by(&mut folder.start(args).connect());
    }
}

#[test]
fn a_chain_passes_on_the_same_stream() {
    let primary = filled("");
    let (middle, relay) = relayed_replica(&primary, "");
    let mut client = primary.connect();
    client.pipeline(["SELECT 7", "INCR count"]);
    middle.catch_up_with(&primary);
    // The stream will not name its database again.
    let last = middle.start_replica("");
    client.pipeline(["INCR count", "MULTI", "INCR count", "LPUSH list a", "EXEC"]);
    last.assert_mirrors(&primary);

    relay.close();
    middle.wait_for_info("master_link_status:down");
    assert_error(&middle.connect().run("PSYNC ? -1"), "NOMASTERLINK");
    middle.connect().pipeline(["REPLICAOF NO ONE", "SET promoted 1"]);
    last.assert_mirrors(&middle);
    assert_eq!(middle.syncs(), (1, 1));

    middle.follow(primary.port());
    last.assert_mirrors(&primary);
    assert_eq!(middle.syncs().0, 2);
}
