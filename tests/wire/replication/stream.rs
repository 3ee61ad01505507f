//! What a replica makes of its primary's commands.

use slabline_test_support::{Reply, Server, wait_until};

use super::{ints, pair, relayed_replica, set_megabytes};

#[test]
fn a_replica_hides_what_has_expired_and_leaves_removing_it_to_its_primary() {
    let primary = Server::start("");
    let (replica, relay) = relayed_replica(&primary, "");
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    let writes = ["SET key 1 PX 200", "HSET hash brief 1 lasting 2", "HPEXPIRE hash 200 FIELDS 1 brief"];
    writer.pipeline(["MULTI"].into_iter().chain(writes).chain(["CLIENT PAUSE 600000 WRITE", "EXEC"]));
    replica.catch_up_with(&primary);
    wait_until("the field to expire", || reader.run("HLEN hash") == Reply::Int(1));
    assert_eq!(reader.run("HKEYS hash"), Reply::Array(vec![Reply::bulk("lasting")]));
    assert_eq!(
        reader.pipeline(["GET key", "TTL key", "DBSIZE"]),
        [Reply::NullBulk, Reply::Int(-2), Reply::Int(2)]
    );
    assert_eq!(reader.run("KEYS *").items().len(), 1);
    writer.ok("CLIENT UNPAUSE");
    wait_until("the primary's DEL", || reader.run("DBSIZE") == Reply::Int(1));

    // Commands that come late still find what they found on the primary.
    relay.allow(Some(0));
    let rescue = ["INCR key", "PERSIST key", "HINCRBY hash brief 1", "HPERSIST hash FIELDS 1 brief"];
    writer.pipeline(["MULTI"].into_iter().chain(writes).chain(rescue).chain(["SET clock 1 PX 200", "EXEC"]));
    wait_until("the deadlines to pass", || writer.run("EXISTS clock") == Reply::Int(0));
    relay.allow(None);
    replica.assert_mirrors(&primary);
    assert_eq!(reader.run("HTTL hash FIELDS 1 brief"), ints([-1]));
}

#[test]
fn a_promoted_replica_expires_and_evicts_by_itself() {
    let (primary, replica) = pair("", "--maxmemory 2mb --maxmemory-policy allkeys-random");
    set_megabytes(&mut primary.connect(), 4, b'x');
    replica.assert_mirrors(&primary);
    primary.connect().pipeline([
        "MULTI",
        "SELECT 1",
        "SET brief 1 PX 50",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ]);
    replica.catch_up_with(&primary);
    let mut client = replica.connect();
    client.ok("REPLICAOF NO ONE");
    wait_until("keys to go", || {
        client.stat("evicted_keys") >= 3 && !client.run("INFO").text().contains("db1:")
    });
}

#[test]
fn a_command_that_fails_halts_the_link_until_replicaof() {
    let (primary, replica) = pair("", "--replica-read-only no");
    let (mut writer, mut client) = (primary.connect(), replica.connect());
    client.ok("SET list not-a-list");
    writer.pipeline(["LPUSH list a", "SET after 1"]);
    replica.wait_for_info("master_link_halted:1");
    assert!(client.info("master_link_error").contains("lpush WRONGTYPE"));
    assert!(replica.output().contains("lpush WRONGTYPE"));
    assert_eq!([client.info("master_link_status"), client.info("slave_priority")], ["down", "0"]);
    assert_eq!(client.run("EXISTS after"), Reply::Int(0));
    primary.wait_for_info("connected_slaves:0");

    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
    assert_eq!((primary.syncs(), &*client.info("slave_priority")), ((2, 0), "100"));
}

#[test]
fn a_writable_replica_frees_the_keys_and_fields_that_its_own_clients_timed() {
    let (primary, replica) = pair("--enable-debug-command yes", "--replica-read-only no");
    let (mut writer, mut client) = (primary.connect(), replica.connect());
    writer.pipeline(["FLUSHALL", "DEBUG SET-ACTIVE-EXPIRE 0", "SET theirs 1 PX 1", "WAIT 1 0"]);
    client.pipeline(["SET own 1 PX 1", "SET kept 1 PX 500", "PERSIST kept", "HSET hash a 1 b 2"]);
    client.pipeline(["HPEXPIRE hash 1 FIELDS 1 a", "HPEXPIRE hash 1100 FIELDS 1 b"]);
    wait_until("two keys to go", || client.run("DBSIZE") == Reply::Int(2));
    assert_eq!(client.run("EXISTS kept"), Reply::Int(1));
}

#[test]
fn messages_and_notifications_reach_a_replicas_subscribers() {
    let (primary, middle) = pair("", "");
    let last = middle.start_replica("--notify-keyspace-events E$");
    let mut subscriber = last.connect();
    subscriber.pipeline(["SUBSCRIBE news", "SSUBSCRIBE shard", "SUBSCRIBE __keyevent@0__:set"]);
    for (line, message) in
        [("PUBLISH news one", "one"), ("SPUBLISH shard two", "two"), ("SET three 3", "three")]
    {
        primary.connect().run(line);
        assert_eq!(subscriber.read().items()[2], Reply::bulk(message));
    }
    assert_eq!(last.connect().run("PUBLISH news local"), Reply::Int(1));
}

#[test]
fn readers_that_block_or_watch_on_a_replica_see_the_stream_and_a_full_sync() {
    let ((primary, replica), other) = (pair("", ""), Server::start(""));
    let (mut reader, mut watcher) = (replica.connect(), replica.connect());
    other.connect().run("XADD stream 2-1 a b");
    for last_id in ["0", "1-1"] {
        watcher.ok("WATCH stream");
        reader.send(&["XREAD", "BLOCK", "0", "STREAMS", "stream", last_id]);
        replica.wait_for_info("blocked_clients:1");
        if last_id == "0" {
            primary.connect().run("XADD stream 1-1 a b");
        } else {
            replica.follow(other.port());
        }
        assert_eq!(reader.read().items()[0].items()[1].items().len(), 1);
        assert_eq!(watcher.pipeline(["MULTI", "EXEC"])[1], Reply::NullArray);
    }
}

#[test]
fn functions_and_filters_come_by_snapshot_and_by_stream() {
    let add = |server: &Server, name: &str| {
        let source = format!(
            "#!lua name={name}\nredis.register_function{{function_name='{name}', flags={{'no-writes'}}, \
             callback=function() return redis.call('BF.EXISTS', '{name}', 'item') end}}"
        );
        let mut client = server.connect();
        client.call(&["FUNCTION", "LOAD", &source]);
        client.run(&format!("BF.ADD {name} item"));
    };
    let (primary, replica) = (Server::start(""), Server::start(""));
    add(&replica, "old");
    add(&primary, "early");
    replica.follow(primary.port());
    replica.catch_up_with(&primary);
    add(&primary, "late");
    assert_eq!(primary.connect().pipeline(["CL.THROTTLE user 5 1 1000", "WAIT 1 0"])[1], Reply::Int(1));
    drop(primary);
    let replica = replica.restart();
    let replies = replica.connect().pipeline(["FCALL early 0", "FCALL late 0", "EXISTS user", "FCALL old 0"]);
    assert_eq!(replies[..3], [Reply::Int(1), Reply::Int(1), Reply::Int(1)]);
    assert!(replies[3].is_error());
}

#[test]
fn a_replicas_own_rules_and_names_do_not_apply_to_the_stream() {
    let (primary, replica) = pair("", "--rename-command RPUSH PUSH");
    replica.connect().ok("KEYRULE SET k jitter 50 max-bytes 4 max-elements 1");
    primary.connect().pipeline(["SET key longer-than-allowed EX 100000", "RPUSH klist a b c"]);
    replica.assert_mirrors(&primary);
}
