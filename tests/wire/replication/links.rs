//! Reaching the primary, and what both ends say of the link.

use std::fs;

use slabline_test_support::{Launch, Reply, Server, TlsSite, wait_until};

use super::{pair, relayed_replica, set_megabytes};

#[test]
fn a_replica_logs_in_with_a_password_or_as_a_user() {
    let primary = Server::start("");
    let mut admin = primary.connect();
    admin.ok("ACL SETUSER follower on >own +psync +replconf +ping");
    admin.ok("CONFIG SET requirepass secret");
    let replica = Server::start("");
    let mut client = replica.connect();
    replica.follow(primary.port());
    replica.wait_for_info("master_link_error:it answered PSYNC with '-NOAUTH");
    client.ok("CONFIG SET masterauth wrong");
    replica.wait_for_info("master_link_error:it answered AUTH with '-WRONGPASS");
    client.ok("CONFIG SET masterauth secret");
    replica.wait_for_info("master_link_status:up");

    // Nothing that binds the replica's own clients binds its primary.
    client
        .ok("CONFIG SET masteruser follower masterauth own requirepass local client-query-buffer-limit 1mb");
    assert_eq!(client.run("CLIENT KILL TYPE master"), Reply::Int(1));
    set_megabytes(&mut admin, 1, b'x');
    assert_eq!(admin.run("WAIT 1 0"), Reply::Int(1));
    assert!(admin.run("CLIENT LIST TYPE replica").text().contains("user=follower"));
    assert!(!replica.output().contains("secret"));
}

#[test]
fn a_link_runs_over_tls_only_to_a_primary_that_the_authority_signed() {
    let (mut site, primary) = TlsSite::start("");
    let (args, mut client) =
        (format!("--tls-replication yes --replicaof 127.0.0.1 {}", site.port), site.connect());
    set_megabytes(&mut client, 3, b'x');
    let _primary_port = std::mem::replace(&mut site.port, slabline_test_support::Port::reserve());
    let replica = site.launch(&args).start();
    replica.assert_mirrors(&primary);
    set_megabytes(&mut client, 3, b'y');
    replica.assert_mirrors(&primary);
    assert!(client.info("slave0").contains(&format!("port={},", site.port)));

    let (_site, stranger) = TlsSite::start(&args);
    stranger.wait_for_info("master_link_error:");
    assert_eq!(primary.syncs(), (1, 0));
}

#[test]
fn a_link_takes_certificates_in_version_1_and_the_authoritys_own() {
    let mut site = TlsSite::reserve();
    for identity in [site.authority.as_version_1(site.authority.issue()), site.authority.own_identity()] {
        site.identity = identity;
        let primary = site.launch("").start();
        let primary_port = std::mem::replace(&mut site.port, slabline_test_support::Port::reserve());
        primary.connect().ok("SET key value");
        let replica =
            site.launch(&format!("--tls-replication yes --replicaof 127.0.0.1 {primary_port}")).start();
        replica.assert_mirrors(&primary);
    }
}

#[test]
fn the_primary_may_have_a_name_which_the_config_file_keeps() {
    let (primary, replica) = (Server::start(""), Launch::slabline().config("").start());
    let (mut client, request) = (replica.connect(), format!("replicaof localhost {}", primary.port()));
    primary.connect().ok("SET key value");
    client.ok(&request);
    replica.assert_mirrors(&primary);
    assert_eq!(client.run(&request), Reply::status("OK Already connected to specified master"));
    for is_replica in [true, false] {
        client.ok("CONFIG REWRITE");
        assert_eq!(
            fs::read_to_string(replica.folder().join("redis.conf")).unwrap().contains(&request),
            is_replica
        );
        client.ok("REPLICAOF NO ONE");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_link_comes_from_bind_source_addr() {
    let (primary, _replica) = pair("", "--bind-source-addr 127.0.0.2");
    assert!(primary.info("slave0").starts_with("ip=127.0.0.2,"));
}

#[test]
fn role_and_info_describe_both_ends() {
    let announced = "--replica-announce-ip elsewhere --replica-announce-port 7 --replica-priority 9";
    let (primary, replica) = pair("", announced);
    let (ours, theirs) = (primary.connect().run("ROLE"), replica.connect().run("ROLE"));
    assert_eq!(ours.items()[2].items()[0].items()[..2], [Reply::bulk("elsewhere"), Reply::bulk("7")]);
    let port = Reply::Int(primary.port().number().into());
    assert_eq!(
        theirs.items()[..4],
        [Reply::bulk("slave"), Reply::bulk("127.0.0.1"), port, Reply::bulk("connected")]
    );
    assert_eq!(replica.info("slave_priority"), "9");
    assert_eq!(replica.connect().run("HELLO 3").field("role"), &Reply::bulk("replica"));
}

#[test]
fn a_replica_gives_up_on_a_silent_primary_and_tries_again() {
    let primary = Server::start("");
    let (replica, relay) = relayed_replica(&primary, "");
    relay.allow(Some(0));
    replica.connect().ok("CONFIG SET repl-timeout 1");
    wait_until("the timeout", || replica.output().contains("silent for repl-timeout"));
    relay.allow(None);
    primary.connect().ok("SET key value");
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs().0, 1);
}

#[test]
fn replicas_that_come_together_share_a_snapshot() {
    let primary = Server::start("--repl-diskless-sync-delay 600 --repl-diskless-sync-max-replicas 2");
    let first = Server::start(&format!("--replicaof 127.0.0.1 {}", primary.port()));
    primary.wait_for_info("state=wait_bgsave");
    primary.connect().ok("SET key value");
    [&primary.start_replica(""), &first].iter().for_each(|replica| replica.assert_mirrors(&primary));
}

#[test]
fn the_backlog_is_freed_when_no_replica_comes() {
    let (primary, replica) = pair("--repl-backlog-ttl 1", "");
    drop(replica);
    primary.wait_for_info("repl_backlog_active:0");
}
