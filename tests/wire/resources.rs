//! Memory, descriptors and CPU under clients that misbehave, as Linux accounts for them.

use std::thread;
use std::time::Duration;

use slabline_test_support::{Client, Launch, Reply, Server, encode, wait_until};

use crate::{KB, MB};

/// Fills a tenth of a 20 MB cache, and adds `big` with a value of 10 KB.
fn start_cache(args: &str) -> (Server, Client) {
    let server = Server::start(&format!("--maxmemory 20mb --maxmemory-policy allkeys-lru {args}"));
    let mut admin = server.connect();
    admin.pipeline((0..2000).map(|n| format!("SET key:{n} {}", "x".repeat(KB))));
    admin.ok(&format!("SET big {}", "x".repeat(10 * KB)));
    (server, admin)
}

#[track_caller]
fn assert_small_and_nothing_evicted(server: &Server, admin: &mut Client) {
    admin.ok("SET key:0 rewritten");
    assert_eq!(admin.run("DBSIZE"), Reply::Int(2001));
    assert_eq!(admin.stat("evicted_keys"), 0);
    let peak = server.peak_resident_bytes();
    assert!(peak < 256 * MB, "{} MB were resident", peak / MB);
}

/// A spinning server uses CPU in every window, however loaded the machine is; a sleeping one uses none.
#[track_caller]
pub fn assert_comes_to_rest(server: &Server) {
    wait_until("the server to stop using CPU", || {
        let before = server.cpu_time();
        thread::sleep(Duration::from_millis(500));
        server.cpu_time() - before <= Duration::from_millis(10)
    });
}

#[test]
fn an_idle_server_sleeps() {
    let server = Server::start("");
    let mut client = server.connect();
    client.ok("SET key value EX 100000");
    client.write(b"*2\r\n$3\r\nGET");
    assert_comes_to_rest(&server);
}

#[test]
fn announced_lengths_allocate_nothing() {
    let server = Server::start("");
    let mut admin = server.connect();
    let before = server.virtual_bytes();
    let announcements = ["*2147483647\r\n$3\r\nDEL\r\n", "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$536870912\r\nstart"];
    let mut clients = Vec::new();
    for announcement in announcements.repeat(20) {
        let mut client = server.connect();
        client.write(format!("PING\r\n{announcement}").as_bytes());
        client.expect(b"+PONG\r\n");
        clients.push(client);
    }
    wait_until("every announcement to be pending", || admin.stat("connected_clients") == clients.len() + 1);
    let growth = server.virtual_bytes().saturating_sub(before);
    assert!(growth < 500 * MB, "{} MB were mapped", growth / MB);
}

#[test]
fn a_client_that_never_reads_is_paused_and_evicts_nothing() {
    const REQUESTS: usize = 100_000;

    let (server, mut admin) = start_cache("");
    let mut deaf = server.connect();
    deaf.write(&b"GET big\r\n".repeat(REQUESTS));
    deaf.half_close();
    assert_comes_to_rest(&server);
    let executed = admin.stat("keyspace_hits");
    assert!(executed < REQUESTS / 4, "{executed} replies wait for a client that does not read");
    assert_small_and_nothing_evicted(&server, &mut admin);

    for _ in 0..executed + 1000 {
        assert_eq!(deaf.read().bytes().len(), 10 * KB);
    }
}

#[test]
fn a_client_that_never_reads_and_never_stops_is_cut_off_at_the_query_buffer_limit() {
    let (server, mut admin) = start_cache("--client-query-buffer-limit 4mb");
    let mut deaf = server.connect();
    let requests = b"GET big\r\n".repeat(10_000);
    assert!((0..1000).any(|_| deaf.try_write(&requests).is_err()));
    assert_eq!(admin.stat("client_query_buffer_limit_disconnections"), 1);
    assert_small_and_nothing_evicted(&server, &mut admin);
}

#[test]
fn one_command_with_a_huge_reply_stays_within_maxmemory_clients() {
    let (server, mut admin) = start_cache("--maxmemory-clients 64mb");
    let mut args = vec!["big"; 500_001];
    args[0] = "MGET";
    let mut request = Vec::new();
    encode(&mut request, &args);
    let mut greedy = server.connect();
    greedy.write(&request);

    // Producing the reply as it is read and dropping the client both keep the promise.
    wait_until("the MGET to run", || admin.stat("keyspace_hits") + admin.stat("evicted_clients") > 0);
    assert_comes_to_rest(&server);
    assert_small_and_nothing_evicted(&server, &mut admin);
}

#[test]
fn out_of_descriptors_the_server_refuses_rests_and_recovers() {
    const LIMIT: u32 = 64;

    let server = Launch::slabline().descriptor_limit(LIMIT).start();
    let mut admin = server.connect();
    admin.ping();
    let mut crowd: Vec<_> = (0..LIMIT + 30).map(|_| server.connect()).collect();
    assert_comes_to_rest(&server);

    crowd.pop().unwrap().read_to_close();
    admin.ping();
    crowd[0].ping();

    drop(crowd);
    wait_until("a new client to be served", || server.connect().is_served());
}
