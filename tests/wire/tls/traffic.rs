//! Requests and replies through TLS, in both versions.

use rustls::ALL_VERSIONS;
use slabline_test_support::{Client, Reply, Server, TlsSite, encode, wait_until};

use crate::{KB, MB};

fn in_each_version(test: impl Fn(&dyn Fn() -> Client, &Server)) {
    for &version in ALL_VERSIONS {
        let (site, server) = TlsSite::start("");
        let settings = site.authority.client_speaking(&[version], Some(&site.identity));
        test(&|| site.connect_with(settings.clone()), &server);
    }
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

#[test]
fn values_around_every_buffer_size_travel_both_ways() {
    in_each_version(|connect, server| {
        let (mut client, mut plain) = (connect(), server.connect());
        let edges = [16 * KB, 32 * KB, 64 * KB, 128 * KB, 256 * KB];
        for len in
            edges.into_iter().flat_map(|edge| [edge - 40, edge - 10, edge, edge + 1]).chain([0, 9 * MB])
        {
            let value = noise(len);
            assert_eq!(client.call(&[b"SET", &b"k"[..], &value]), Reply::status("OK"));
            assert!(
                client.run("GET k").bytes() == value && plain.run("GET k").bytes() == value,
                "{len} bytes"
            );
        }
    });
}

#[test]
fn a_pipeline_of_mixed_sizes_may_be_written_whole_before_any_reply_is_read() {
    in_each_version(|connect, _| {
        let mut rng = fastrand::Rng::with_seed(7);
        let len = |n| if n % 50 == 0 { rng.usize(..400 * KB) } else { rng.usize(..200) };
        let values: Vec<_> = (0..5000).map(len).map(noise).collect();
        let (mut client, mut requests) = (connect(), Vec::new());
        for value in &values {
            encode(&mut requests, &[b"SET", &b"k"[..], value]);
            encode(&mut requests, &["GET", "k"]);
        }
        client.write(&requests);
        for value in &values {
            assert_eq!(client.read(), Reply::status("OK"));
            assert!(client.read().bytes() == value);
        }
    });
}

#[test]
fn a_request_may_come_in_a_record_for_each_byte() {
    in_each_version(|connect, _| {
        let mut client = connect();
        b"*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\n".iter().for_each(|&byte| client.write(&[byte]));
        client.expect(b"$2\r\nhi\r\n");
    });
}

#[test]
fn a_slow_reader_holds_up_nobody_and_loses_nothing() {
    in_each_version(|connect, _| {
        let (mut slow, mut other, value) = (connect(), connect(), noise(4 * MB));
        other.call(&[b"SET", &b"k"[..], &value]);
        other.pipeline((0..20_000).map(|n| format!("RPUSH list {n}")));
        slow.write(&b"GET k\r\nLRANGE list 0 -1\r\n".repeat(8));
        for _ in 0..8 {
            other.ping();
            assert!(slow.read().bytes() == value);
            assert_eq!(slow.read().items().last(), Some(&Reply::bulk("19999")));
        }
    });
}

/// TLS has an end of its own, and many clients end only the socket.
const ENDINGS: [fn(&mut Client); 2] = [Client::end_tls, Client::half_close];

#[test]
fn a_client_that_has_closed_its_side_gets_its_replies_and_a_clean_end() {
    in_each_version(|connect, _| {
        for end in ENDINGS {
            let (mut client, value) = (connect(), noise(6 * MB));
            client.send(&[b"ECHO", &value[..]]);
            client.write(b"PING\r\n");
            end(&mut client);
            assert!(client.read().bytes() == value);
            assert_eq!(client.read_to_close(), b"+PONG\r\n");
        }
    });
}

#[test]
fn quit_and_a_protocol_error_are_answered_before_the_end() {
    in_each_version(|connect, _| {
        for (request, reply) in [("QUIT\r\n", "+OK"), ("*1\r\nx\r\n", "-ERR Protocol error")] {
            let mut client = connect();
            client.write(request.as_bytes());
            assert!(client.read_to_close().starts_with(reply.as_bytes()));
        }
    });
}

#[test]
fn a_blocked_client_is_woken_unless_it_has_left() {
    in_each_version(|connect, _| {
        let mut pusher = connect();
        for end in [None].into_iter().chain(ENDINGS.map(Some)) {
            let mut waiter = connect();
            waiter.send(&["BLPOP", "list", "0"]);
            wait_until("the client to block", || pusher.stat("blocked_clients") == 1);
            if let Some(end) = end {
                end(&mut waiter);
                waiter.expect_close();
            }
            pusher.run("RPUSH list x");
            if end.is_none() {
                assert_eq!(waiter.read().items()[1], Reply::bulk("x"));
            }
            assert_eq!(pusher.run("DEL list").int(), i64::from(end.is_some()));
        }
    });
}

#[test]
fn a_subscriber_gets_its_messages() {
    in_each_version(|connect, server| {
        let (mut subscriber, message) = (connect(), noise(MB));
        subscriber.run("SUBSCRIBE news");
        server.connect().call(&[b"PUBLISH", &b"news"[..], &message]);
        assert!(subscriber.read().items()[2].bytes() == message);
    });
}
