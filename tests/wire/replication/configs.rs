//! What a primary accepted is applied under any other config, on a replica and after a restart.

use slabline_test_support::data::Contents;
use slabline_test_support::{Folder, Reply, Server, copy_files, slabline_binary};

use super::{NO_FILES, pair, relayed_replica, set_megabytes};
use crate::MB;

#[test]
fn limits_on_clients_bind_neither_a_replica_nor_a_restart() {
    const STRICT: &str = "--proto-max-bulk-len 1mb --script-memory-limit 1mb --client-query-buffer-limit 1mb";
    let folder = Folder::default();
    let primary = folder.start("--appendonly yes --save");
    let (replica, mut client) = (primary.start_replica(STRICT), primary.connect());
    let writes = ["SETBIT bit 30000000 1", "BITFIELD field SET u8 30000000 1", "SETRANGE range 3000000 x"];
    assert!(!client.pipeline(writes.into_iter().chain(["APPEND range y"])).iter().any(Reply::is_error));
    let payload = client.run("DUMP range");
    client.call(&[&b"RESTORE"[..], b"restored", b"0", payload.bytes()]);
    let text = "x".repeat(2 * MB);
    let library = format!("#!lua name=large\nredis.register_function('f', function() return #'{text}' end)");
    client.call(&["FUNCTION", "LOAD", &library]);
    let payload = client.run("FUNCTION DUMP");
    client.call(&[&b"FUNCTION"[..], b"RESTORE", payload.bytes(), b"REPLACE"]);
    let contents = Contents::of(&mut client);
    let check = |server: &Server| {
        let mut client = server.connect();
        contents.assert_held_by(&mut client);
        assert_eq!(client.run("FUNCTION LIST").items().len(), 1);
        assert!(client.run("SETBIT other 30000000 1").is_error());
    };
    replica.catch_up_with(&primary);
    check(&replica);
    check(&primary.start_replica(STRICT));
    drop(primary);
    check(&folder.start(STRICT));
}

#[test]
fn a_large_transaction_from_the_primary_closes_no_client() {
    let (primary, replica) = pair(NO_FILES, "--maxmemory-clients 4mb");
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    // Half a request is something to hold, and so a reason to be closed.
    reader.write(b"*2\r\n$3\r\nGET\r\n");
    let set = |number| format!("SET key:{number} {}", "x".repeat(10_000));
    writer.pipeline(["MULTI".into()].into_iter().chain((0..1000).map(set)).chain(["EXEC".into()]));
    assert_eq!(writer.run("WAIT 1 0"), Reply::Int(1));
    reader.write(b"$3\r\nkey\r\n");
    assert_eq!(reader.read(), Reply::bulk("value"));
    assert_eq!(reader.stat("evicted_clients"), 0);
}

#[test]
fn a_replica_that_is_behind_is_counted_apart_from_clients() {
    let primary = Server::start(&format!("--maxmemory-clients 4mb {NO_FILES}"));
    let ((replica, relay), mut client) = (relayed_replica(&primary, NO_FILES), primary.connect());
    relay.allow(Some(0));
    set_megabytes(&mut client, 35, b'x');
    let replica_bytes = client.stat("mem_clients_slaves");
    assert!(replica_bytes > 15 * MB && client.stat("mem_clients_normal") < 2 * MB, "{replica_bytes}");
    assert_eq!(client.stat("mem_replication_backlog"), MB);
    assert!(client.run("MEMORY STATS").field("clients.slaves").int() > 15 * MB as i64);
    let line = client.run("CLIENT LIST TYPE replica").text();
    let unsent = line.split(' ').find_map(|field| field.strip_prefix("omem=")?.parse::<usize>().ok());
    assert!(unsent > Some(15 * MB), "{line}");
    relay.allow(None);
    replica.catch_up_with(&primary);
    assert!(client.stat("mem_clients_slaves") < MB);
}

#[test]
fn renamed_commands_reach_a_replica_with_other_names() {
    let primary = Server::start(
        "--rename-command DEL DROP --rename-command INCR UP --rename-command DECR INCR \
         --rename-command PUBLISH SAY --rename-command SET PUT",
    );
    let replica = primary.start_replica("--rename-command APPEND UP");
    let (mut client, mut subscriber) = (primary.connect(), replica.connect());
    subscriber.run("SUBSCRIBE news");
    client.pipeline(["UP n", "UP n", "INCR n", "PUT brief 1 PX 1", "MULTI", "UP m", "INCR k", "EXEC"]);
    client.call(&["PUT", "huge", &"x".repeat(9 * MB)]);
    client.run("SAY news hello");
    assert_eq!(subscriber.read().items()[2], Reply::bulk("hello"));
    primary.wait_for_info("expired_keys:1");
    replica.assert_mirrors(&primary);
    assert_eq!(replica.connect().run("DBSIZE"), Reply::Int(4));
    let folder = Folder::default();
    copy_files(primary.folder(), &folder.path(""));
    let (code, output) = folder.run(slabline_binary(), &format!("check {}", folder.log_files()[1]));
    assert_eq!(code, Some(0), "{output}");
    Contents::of(&mut client).assert_held_by(&mut folder.start("").connect());
}
