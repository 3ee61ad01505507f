//! memcached's protocols over sockets: framing, limits and files.

use slabline_test_support::memcached::{MemcachedPort, with_line_ends};
use slabline_test_support::{Client, Launch, Reply, Server, wait_until};

use crate::MB;

fn start(args: &str) -> (Server, Client) {
    let port = MemcachedPort::reserve();
    (port.start(args), port.connect())
}

/// Requests that are good and bad, with their replies under an item limit of 1 KB.
fn mixed_stream() -> (String, String) {
    let (long_key, large) = ("k".repeat(251), "delete a|".repeat(110));
    let bad_line = "CLIENT_ERROR bad command line format|";
    let too_large = "SERVER_ERROR object too large for cache|";
    [
        ("set a 5 0 4|x|y|".into(), "STORED|"),
        ("get a\n".into(), "VALUE a 5 4|x|y|END|"),
        ("|GET a|ping|get|set a 0 0|".into(), "ERROR|ERROR|ERROR|ERROR|ERROR|"),
        ("ms a|".into(), bad_line),
        ("set a x 0 8|delete a|".into(), bad_line),
        ("set a 4294967296 0 9|flush_all|".into(), bad_line),
        ("add a 0 1e3 8 noreply|delete a|".into(), ""),
        ("cas a 0 0 8 -1|delete a|".into(), bad_line),
        (format!("get a {long_key}|"), bad_line),
        (format!("set {long_key} 0 0 8|delete a|"), bad_line),
        ("ms a 1 Y|x|".into(), "CLIENT_ERROR invalid flag|"),
        (format!("add a 0 0 1100|{large}|"), too_large),
        (format!("append a 0 0 1100 noreply|{large}|"), ""),
        ("mg YQ== b s k|".into(), "HD s4 kYQ== b|"),
        (format!("set a 0 0 1100|{large}|"), too_large),
        ("get a|".into(), "END|"),
    ]
    .into_iter()
    .collect()
}

#[test]
fn the_stream_stays_in_step_wherever_it_is_cut() {
    let (server, mut client) = start("--memcached-max-item-size 1kb");
    let (request, reply) = mixed_stream();
    let (request, reply, mut other) = (with_line_ends(&request), with_line_ends(&reply), server.connect());
    // After a round trip on another connection, the server has read what came before it.
    for cut in 0..request.len() {
        client.write(&request[..cut]);
        other.ping();
        client.write(&request[cut..]);
        client.expect(&reply);
    }
    for byte in request {
        client.write(&[byte]);
        other.ping();
    }
    client.expect(&reply);
    assert_eq!(client.exchange(""), "");
}

#[test]
fn data_whose_end_is_in_doubt_ends_the_connection() {
    let port = MemcachedPort::reserve();
    let server = port.start("");
    server.connect().ok("SET kept 1");
    let bad_lines = [
        "set a 0 0 -1",
        "set a 0 0 9x",
        "set a 0 0 4294967305",
        "set  0 0 9",
        "set a b 0 0 9",
        "set a b c 0 0 9",
        "cas a 0 0 9",
        "SET a 0 0 9",
        "set a 0 9",
        "ms  9",
        "ms a b 9",
        "append a 0 0 x noreply",
    ];
    let bad_chunks = ["set a 0 0 1|abc", "set a 1 0 0 9|ab", "ms a 1|abc|", "set a 0 0 1 noreply|abc|"];
    let requests = bad_lines.map(|line| (format!("{line}|"), "bad command line format"));
    for (request, error) in
        requests.into_iter().chain(bad_chunks.map(|start| (start.into(), "bad data chunk")))
    {
        let mut client = port.connect();
        client.converse(&format!("{request}flush_all|"), &format!("CLIENT_ERROR {error}|"));
        client.expect_close();
        assert_eq!(server.connect().run("DBSIZE"), Reply::Int(1), "{request}");
    }
}

#[test]
fn an_oversized_item_is_refused_at_once_and_never_held() {
    let (server, mut client) = start("--client-query-buffer-limit 2mb");
    client.converse(&format!("set k 0 0 {}|", 64 * MB), "SERVER_ERROR object too large for cache|");
    (0..64).for_each(|_| client.write(&vec![b'\n'; MB]));
    let largest = "x".repeat(MB);
    client.converse(&format!("|set k 1 0 {MB}|{largest}|append k 0 0 1|x|"), "STORED|NOT_STORED|");
    client.converse("get k|", &format!("VALUE k 1 {MB}|{largest}|END|"));
    server.connect().ok("CONFIG SET memcached-max-item-size 2mb");
    client.converse("append k 0 0 1|y|mg k s f|", &format!("STORED|HD s{} f1|", MB + 1));
}

#[test]
fn a_get_may_have_very_many_keys_but_no_other_line_is_endless() {
    let (_server, mut client) = start("");
    let keys: String = (0..200_000).map(|number| format!(" key:{number}")).collect();
    client.converse(&format!("set key:199999 0 0 1|x|get{keys}|"), "STORED|VALUE key:199999 0 1|x|END|");
    client.converse(&"x".repeat(8192), "CLIENT_ERROR line too long|");
    client.expect_close();
}

#[test]
fn a_binary_client_is_refused_and_the_log_says_why() {
    let (server, mut client) = start("");
    client.write(&[[0x80, 0x0b].as_slice(), &[0; 22]].concat());
    assert!(client.read_to_close().starts_with(b"CLIENT_ERROR the binary protocol is not supported"));
    wait_until("the log line", || server.output().contains("the binary protocol is not supported"));
}

#[test]
fn a_web_page_cannot_send_commands() {
    let (server, mut client) = start("");
    client.write(&with_line_ends("POST / HTTP/1.1|Host: localhost||set k 0 0 1|x|"));
    client.expect_close();
    assert_eq!(server.connect().run("DBSIZE").int(), 0);
}

#[test]
fn a_login_lifts_the_limits_for_the_rest_of_its_pipeline() {
    let (_server, mut client) = start("--requirepass secret");
    let set = format!("set k 0 0 20000|{}|", "x".repeat(20_000));
    client.converse(&set, "CLIENT_ERROR unauthenticated|");
    client.converse(&format!("set x 0 0 14|default secret|{set}mg k s|quit|"), "STORED|STORED|HD s20000|");
    client.expect_close();
}

#[test]
fn a_renamed_command_is_gone_here_too() {
    let (_server, mut client) = start("--rename-command flushdb hidden");
    client.converse("set k 0 0 1|x|flush_all|flush_all noreply|mg k|", "STORED|ERROR|HD|");
}

#[test]
fn the_port_opens_by_config_set_and_counts_towards_maxclients() {
    let (port, server) = (MemcachedPort::reserve(), Launch::slabline().args(["--maxclients", "2"]).start());
    assert!(Client::tcp(port.address()).is_err());
    let mut admin = server.connect();
    admin.ok(&format!("CONFIG SET memcached-port {}", port.0));
    let mut admitted = port.connect();
    admitted.converse("version|", "VERSION 1.6.18|");
    assert_eq!(port.connect().read_to_close(), b"ERROR Too many open connections\r\n");
}

#[test]
fn a_delayed_flush_wakes_an_idle_server() {
    let (server, mut client) = start("");
    let mut watcher = server.connect();
    watcher.run("MONITOR");
    client.converse("set k 0 0 1|x|flush_all 2|", "STORED|OK|");
    while !watcher.read().text().ends_with("\"FLUSHDB\"") {}
    client.converse("get k|", "END|");
}

#[test]
fn flags_and_stale_marks_survive_the_log_a_rewrite_and_a_snapshot() {
    let large = "x".repeat(100_000);
    for (args, persist) in [("", "PING"), ("", "BGREWRITEAOF"), ("--appendonly no", "SAVE")] {
        let port = MemcachedPort::reserve();
        let server = port.start(args);
        let writes = format!(
            "set a 4294967295 0 1|7|ms b 100000 F2 T900|{large}|md b I|set c 0 0 1|x|mg p N900|incr a 1|"
        );
        port.connect().converse(&writes, "STORED|HD|HD|STORED|HD W|8|");
        let token = port.connect().exchange("mg c c|").replace("HD c", "");
        let mut admin = server.connect();
        admin.ok("SET c y");
        assert!(!admin.run(persist).is_error());
        admin.wait_for_files();

        let server = server.restart();
        let mut client = port.connect();
        client.converse(
            "get a|mg b f s|mg c f|mg p|",
            "VALUE a 4294967295 1|8|END|HD f2 s100000 X W|HD f0|EN|",
        );
        client.exchange("gets c|");
        client.converse(&format!("cas c 0 0 1 {token}z|"), "EXISTS|");
        assert_eq!(server.connect().run("GET b"), Reply::bulk(&large));
    }
}

#[test]
fn a_replica_serves_items_with_their_flags_and_refuses_writes() {
    let (primary, mut writer) = start("--repl-diskless-sync-delay 0");
    writer.converse("set copied 3 0 1|x|", "STORED|");
    let (_replica, mut reader) = start(&format!("--replicaof 127.0.0.1 {}", primary.port()));
    wait_until("the copy", || reader.exchange("mg copied f|") == "HD f3|");
    writer.converse("set streamed 4 0 1|y|md streamed I|", "STORED|HD|");
    wait_until("the stream", || reader.exchange("mg streamed f|") == "HD f4 X W|");
    let refusal = "SERVER_ERROR READONLY You can't write against a read only replica.|";
    reader.converse("set k 0 0 1|x|delete copied noreply|mg copied|", &format!("{refusal}HD|"));
}
