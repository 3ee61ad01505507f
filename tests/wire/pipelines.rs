//! Many requests before the first reply is read.

use std::thread;

use slabline_test_support::{Client, Reply, Server, wait_until};

use crate::{KB, MB};

/// Writes a pipeline whose requests and replies both overfill the sockets' buffers; returns the replies.
fn write_huge_pipeline(client: &mut Client) -> Vec<u8> {
    let padding = "x".repeat(KB);
    let (mut requests, mut replies) = (String::new(), String::new());
    for turn in 1..=30_000 {
        requests += &format!("*2\r\n$4\r\nECHO\r\n${KB}\r\n{padding}\r\nINCR turns\r\n");
        replies += &format!("${KB}\r\n{padding}\r\n:{turn}\r\n");
    }
    client.write(requests.as_bytes());
    replies.into_bytes()
}

#[test]
fn a_huge_pipeline_written_before_reading_gets_every_reply() {
    let server = Server::start("");
    let mut client = server.connect();
    let replies = write_huge_pipeline(&mut client);
    client.expect(&replies);
    client.ping();
}

#[test]
fn a_huge_pipeline_followed_by_a_half_close_gets_every_reply() {
    let server = Server::start("");
    let mut client = server.connect();
    let replies = write_huge_pipeline(&mut client);
    client.half_close();
    client.expect(&replies);
    client.expect_close();
}

#[test]
fn a_huge_pipeline_gets_every_reply_before_its_protocol_error() {
    let server = Server::start("");
    let mut client = server.connect();
    let replies = write_huge_pipeline(&mut client);
    client.write(b"*x\r\n");
    client.expect(&replies);
    client.expect(b"-ERR Protocol error: invalid multibulk length\r\n");
    client.expect_close();
}

#[test]
fn a_half_close_drops_only_the_unfinished_request() {
    let server = Server::start("");
    let mut client = server.connect();
    client.write(b"SET key whole\r\n*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$4\r\nto");
    client.half_close();
    client.expect(b"+OK\r\n");
    client.expect_close();
    assert_eq!(server.connect().run("GET key"), Reply::bulk("whole"));
}

#[test]
fn quit_ends_a_pipeline() {
    let server = Server::start("");
    let mut client = server.connect();
    client.write(b"INCR turns\r\nQUIT\r\nINCR turns\r\n");
    client.expect(b":1\r\n+OK\r\n");
    client.expect_close();
    assert_eq!(server.connect().run("GET turns"), Reply::bulk("1"));
}

#[test]
fn a_client_that_leaves_with_replies_unread_is_forgotten() {
    let server = Server::start("");
    let (mut leaver, mut admin) = (server.connect(), server.connect());
    leaver.ok(&format!("SET big {}", "x".repeat(MB)));
    leaver.write(&b"GET big\r\n".repeat(50));
    leaver.expect(b"$");
    drop(leaver);
    wait_until("the client to be forgotten", || admin.stat("connected_clients") == 1);
}

#[test]
fn concurrent_pipelines_each_keep_their_order() {
    const CLIENTS: i64 = 20;
    const TURNS: i64 = 1000;

    let server = Server::start("");
    thread::scope(|scope| {
        for id in 0..CLIENTS {
            let mut client = server.connect();
            scope.spawn(move || {
                let lines = (0..TURNS).flat_map(|_| [format!("INCR own:{id}"), "INCR shared".to_owned()]);
                let replies = client.pipeline(lines);
                assert!(replies.iter().step_by(2).map(Reply::int).eq(1..=TURNS));
                assert!(replies.iter().skip(1).step_by(2).map(Reply::int).is_sorted());
            });
        }
    });
    assert_eq!(server.connect().run("GET shared"), Reply::bulk((CLIENTS * TURNS).to_string()));
}
