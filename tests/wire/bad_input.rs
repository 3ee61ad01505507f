//! Malformed and hostile requests.

use slabline_test_support::{Reply, Server, quote, wait_until};

use crate::{KB, MB};

/// Each request with the error that Redis 8.8 answers.
const MALFORMED: &[(&str, &str)] = &[
    ("*x\r\n", "invalid multibulk length"),
    ("*\r\n", "invalid multibulk length"),
    ("*+1\r\n", "invalid multibulk length"),
    ("*01\r\n", "invalid multibulk length"),
    ("* 1\r\n", "invalid multibulk length"),
    ("*2147483648\r\n", "invalid multibulk length"),
    ("*99999999999999999999\r\n", "invalid multibulk length"),
    ("*1\r\nPING\r\n", "expected '$', got 'P'"),
    ("*1\r\n:1\r\n", "expected '$', got ':'"),
    ("*1\r\n*1\r\n", "expected '$', got '*'"),
    ("*1\r\n\r\n", "expected '$', got ' '"),
    ("*1\r\n$x\r\n", "invalid bulk length"),
    ("*1\r\n$\r\n", "invalid bulk length"),
    ("*1\r\n$-1\r\n", "invalid bulk length"),
    ("*1\r\n$04\r\n", "invalid bulk length"),
    ("*1\r\n$536870913\r\n", "invalid bulk length"),
    ("*1\r\n$18446744073709551620\r\n", "invalid bulk length"),
    ("ECHO \"open\r\n", "unbalanced quotes in request"),
    ("ECHO 'open\r\n", "unbalanced quotes in request"),
    ("ECHO \"closed\"early\r\n", "unbalanced quotes in request"),
];

fn protocol_error(text: &str) -> Reply {
    Reply::error(&format!("ERR Protocol error: {text}"))
}

#[test]
fn a_malformed_request_gets_its_error_and_closes_that_connection_alone() {
    let server = Server::start("");
    let mut bystander = server.connect();
    for (request, error) in MALFORMED {
        let mut client = server.connect();
        client.write(format!("ECHO before\r\n{request}SET after 1\r\n").as_bytes());
        assert_eq!(client.read(), Reply::bulk("before"), "{request:?}");
        assert_eq!(client.read(), protocol_error(error), "{request:?}");
        client.expect_close();
        assert_eq!(bystander.run("EXISTS after"), Reply::Int(0), "{request:?}");
    }
}

#[test]
fn an_endless_header_line_is_cut_off() {
    let server = Server::start("");
    for (start, error) in [
        ("", "too big inline request"),
        ("*", "too big mbulk count string"),
        ("*1\r\n$", "too big bulk count string"),
    ] {
        let mut client = server.connect();
        client.write(start.as_bytes());
        // The server may hang up before all of it is written.
        let _ = client.try_write(&[b'1'; 256 * KB]);
        assert_eq!(client.read(), protocol_error(error));
        client.expect_close();
    }
    server.connect().ping();
}

#[test]
fn proto_max_bulk_len_bounds_an_argument() {
    let server = Server::start("--proto-max-bulk-len 1mb");
    let mut client = server.connect();
    client.ok(&format!("SET key {}", "x".repeat(MB)));
    client.write(format!("*2\r\n$4\r\nECHO\r\n${}\r\n", MB + 1).as_bytes());
    assert_eq!(client.read(), protocol_error("invalid bulk length"));
    client.expect_close();
}

#[test]
fn a_request_beyond_the_query_buffer_limit_closes_its_connection() {
    let server = Server::start("--client-query-buffer-limit 1mb");
    let mut client = server.connect();
    client.write(format!("*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n${}\r\n", 100 * MB).as_bytes());
    assert!((0..99).any(|_| client.try_write(&vec![b'x'; MB]).is_err()));
    assert_eq!(server.connect().stat("client_query_buffer_limit_disconnections"), 1);
}

#[test]
fn an_http_request_is_dropped_before_its_body_runs() {
    let server = Server::start("");
    for head in
        ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nHost: localhost\r\n", "GET /\r\nhost: localhost\r\n"]
    {
        let mut client = server.connect();
        client.write(format!("{head}\r\nSET planted 1\r\n").as_bytes());
        client.read_to_close();
        assert_eq!(server.connect().run("EXISTS planted"), Reply::Int(0), "{head}");
    }
}

#[test]
fn line_breaks_in_an_argument_cannot_forge_a_reply() {
    let server = Server::start("");
    let mut client = server.connect();
    let forged = "x\r\n+OK\r\n";
    for args in [&[forged, forged][..], &["OBJECT", forged], &["CONFIG", "SET", forged, "1"]] {
        assert!(client.call(args).is_error(), "{args:?}");
        client.ping();
    }
}

#[test]
fn hostile_glob_patterns_finish() {
    let server = Server::start("");
    let mut client = server.connect();
    client.ok(&format!("SET {} value", "a".repeat(2000)));
    for unit in ["a*", "*?", "*[a-c]", "**", "*\\a"] {
        for repeats in [60, 50_000] {
            let pattern = unit.repeat(repeats) + "!";
            assert_eq!(client.call(&["KEYS", &pattern]).items(), [], "{unit}");
            assert_eq!(client.call(&["SCAN", "0", "MATCH", &pattern]).items()[1].items(), [], "{unit}");
            assert_eq!(client.call(&["CONFIG", "GET", &pattern]).items(), [], "{unit}");
        }
    }
}

#[test]
fn damaged_requests_never_take_the_server_down() {
    const INTACT: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\n10\r\nSETRANGE k 2 \"a\\x00\"\r\n\
        *2\r\n$3\r\nGET\r\n$1\r\nk\r\nEXPIRE k 100 NX\r\nSCAN 0 MATCH [a-k]* COUNT 5\r\n";
    const DAMAGE: &[u8] = b"*$-019\r\n\"'\\ \0\xff";

    let server = Server::start("");
    let mut admin = server.connect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut requests = INTACT.to_vec();
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..requests.len() - 1);
            requests.splice(at..at + rng.usize(..2), rng.choice(DAMAGE).copied());
        }
        let mut client = server.connect();
        client.write(&requests);
        admin.ping();
        drop(client);
        assert!(admin.is_served(), "after {}", quote(&requests));
    }
    wait_until("all connections to be released", || admin.stat("connected_clients") == 1);
}
