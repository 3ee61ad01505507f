//! Each stated limit, on a server that the system would refuse much more memory than the limit allows.

use slabline_test_support::{Client, Reply, Server, encode};

use crate::MB;

/// Room for the program, its threads' stacks, and the one value of `proto-max-bulk-len`.
const CAP_BYTES: usize = 400 * MB;

fn capped(args: &str) -> (Server, Client) {
    let server = Server::start(&format!("--appendonly no --proto-max-bulk-len 32mb {args}"));
    server.limit_memory(CAP_BYTES);
    let client = server.connect();
    (server, client)
}

#[track_caller]
fn assert_refused(client: &mut Client, request: &[&str], cause: &str) {
    let reply = client.call(request);
    assert!(
        reply.is_error() && format!("{reply:?}").contains(cause),
        "{:.60}: {reply:.200?}",
        request.join(" ")
    );
}

/// Sends `piece` until the server hangs up, which it must before the cap is passed twice over.
#[track_caller]
fn assert_cut_off(server: &Server, start: &[u8], piece: &[u8]) {
    let (mut client, piece) = (server.connect(), piece.repeat(MB.div_ceil(piece.len())));
    client.write(start);
    assert!((0..2 * CAP_BYTES / MB).any(|_| client.try_write(&piece).is_err()));
    assert!(server.connect().run("AUTH default sesame") == Reply::status("OK"));
}

#[test]
fn a_string_reaches_the_limit_and_no_further() {
    let (_server, mut client) = capped("");
    assert_eq!(client.call(&["SET", "k", &"v".repeat(32 * MB)]), Reply::status("OK"));
    assert_eq!(client.run("GET k").bytes().len(), 32 * MB);
    assert_refused(&mut client, &["APPEND", "k", "v"], "maximum allowed size");
    assert_refused(&mut client, &["SETRANGE", "new", "4000000000", "v"], "maximum allowed size");
    assert_refused(&mut client, &["SETBIT", "new", "4000000000", "1"], "out of range");
    assert_refused(&mut client, &["BITFIELD", "new", "SET", "u8", "#400000000", "1"], "out of range");
    assert_refused(&mut client, &["LCS", "k", "k"], "memory");
}

#[test]
fn endless_input_is_cut_off() {
    let (server, _client) = capped("--client-query-buffer-limit 16mb");
    assert_cut_off(&server, b"", b"inline");
    assert_cut_off(&server, b"*2000000000\r\n", b"$0\r\n\r\n");
    assert_cut_off(&server, b"MULTI\r\n", b"SET k v\r\n");
    assert_cut_off(&server, b"BLPOP k 0\r\n", b"PING\r\n");
    let (server, _client) = capped("--requirepass sesame");
    assert_cut_off(&server, b"", b"PING\r\n");
}

#[test]
fn endless_output_and_interests_are_cut_off() {
    let (server, mut client) = capped("--maxmemory-clients 32mb");
    client.pipeline([format!("SADD set {}", "m".repeat(1000)), "HSET hash f v".into()]);
    for request in ["SRANDMEMBER set -2000000000", "HRANDFIELD hash -2000000000 WITHVALUES"] {
        let mut greedy = server.connect();
        greedy.write(format!("{request}\r\n").as_bytes());
        assert!(greedy.try_read().map_or(true, |reply| reply.is_error()), "{request}");
    }
    for command in ["WATCH", "SUBSCRIBE"] {
        let (mut greedy, padding) = (server.connect(), "n".repeat(10_000));
        let is_cut_off = (0..CAP_BYTES / padding.len()).any(|number| {
            let mut request = Vec::new();
            encode(&mut request, &[command, &format!("{number}{padding}")]);
            greedy.try_write(&request).and_then(|()| greedy.try_read()).is_err()
        });
        assert!(is_cut_off, "{command}");
    }
    client.ping();
}

#[test]
fn scripts_filters_and_payloads_are_refused_before_they_take_the_memory() {
    let (_server, mut client) = capped("--script-memory-limit 32mb --maxmemory 64mb");
    for script in ["return string.rep('x', 1e9)", "local t = {} while true do t[#t + 1] = {} end"] {
        assert_refused(&mut client, &["EVAL", script, "0"], "memory");
    }
    assert_refused(&mut client, &["BF.RESERVE", "filter", "0.0001", "1000000000"], "");
    assert_refused(&mut client, &["BF.RESERVE", "filter", "0.0001", "1000000000000"], "capacity");
    assert_refused(&mut client, &["KEYRULE", "SET", &"p".repeat(2000)], "at most");
    assert_eq!(client.run("DBSIZE").int(), 0);
}

#[test]
fn a_full_cache_and_its_leases_stay_within_their_bounds() {
    let (_server, mut client) = capped("--maxmemory 32mb --maxmemory-policy allkeys-lru");
    let padding = "p".repeat(50_000);
    for number in 0..CAP_BYTES / padding.len() {
        let replies = client
            .pipeline([format!("SET {number} {padding}"), format!("LEASE.GET {number}{padding} 999999")]);
        assert!(!replies.iter().any(Reply::is_error));
    }
}
