//! MIGRATE between two servers.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use slabline_test_support::data::{Contents, fill, fill_field_deadlines};
use slabline_test_support::{Client, Port, Reply, Server};

/// Moves the keys listed in `options` after `KEYS`.
fn migrate(client: &mut Client, port: impl ToString, db: &str, options: &str) -> Reply {
    let port = port.to_string();
    let head = ["MIGRATE", "127.0.0.1", &port, "", db, "30000"];
    client.call(&head.into_iter().chain(options.split_whitespace()).collect::<Vec<_>>())
}

fn refusal(text: &str) -> Reply {
    Reply::error(&format!("ERR Target instance replied with error: {text}"))
}

#[test]
fn every_type_arrives_and_leaves_the_source() {
    let (source, target) = (Server::start(""), Server::start(""));
    let mut client = source.connect();
    fill(&mut client, "");
    fill_field_deadlines(&mut client, "");
    // A key's TTL travels as a span, so its deadline shifts by the time in transit.
    client.pipeline(["PERSIST expiring", "PERSIST hash:large"]);
    let contents = Contents::of(&mut client);
    for db in ["0", "9"] {
        client.ok(&format!("SELECT {db}"));
        for key in client.run("KEYS *").items() {
            let port = target.port().to_string();
            let request =
                [b"MIGRATE", &b"127.0.0.1"[..], port.as_bytes(), key.bytes(), db.as_bytes(), b"30000"];
            assert_eq!(client.call(&request), Reply::status("OK"));
        }
        assert_eq!(client.run("DBSIZE").int(), 0);
    }
    contents.assert_held_by(&mut target.connect());
}

#[test]
fn only_keys_that_the_target_took_are_deleted() {
    let (source, target) = (Server::start(""), Server::start(""));
    let (mut here, mut there) = (source.connect(), target.connect());
    here.pipeline(["MSET a 1 b 2", "SET c 3 EX 100000"]);
    there.ok("SET b taken");

    assert_eq!(migrate(&mut here, target.port(), "99", "KEYS a"), refusal("ERR DB index is out of range"));
    assert_eq!(there.run("DBSIZE").int(), 1);
    let reply = migrate(&mut here, target.port(), "0", "KEYS a b absent c");
    assert_eq!(reply, refusal("BUSYKEY Target key name already exists."));
    assert_eq!(here.run("KEYS *").items(), [Reply::bulk("b")]);
    assert!((99_000..=100_000).contains(&there.run("TTL c").int()));

    assert_eq!(migrate(&mut here, target.port(), "0", "COPY REPLACE KEYS b"), Reply::status("OK"));
    assert_eq!([here.run("GET b"), there.run("GET b")], [Reply::bulk("2"), Reply::bulk("2")]);
}

#[test]
fn passwords_reach_the_target_and_stay_out_of_the_slow_log() {
    let (source, target) =
        (Server::start("--slowlog-log-slower-than 0"), Server::start("--requirepass hush"));
    let mut client = source.connect();
    client.ok("MSET a 1 b 2");
    assert_eq!(
        migrate(&mut client, target.port(), "0", "KEYS a"),
        refusal("NOAUTH Authentication required.")
    );
    assert!(migrate(&mut client, target.port(), "0", "AUTH hush-not KEYS a").is_error());
    for options in ["AUTH hush KEYS a", "AUTH2 default hush KEYS b"] {
        assert_eq!(migrate(&mut client, target.port(), "0", options), Reply::status("OK"));
    }
    let slow = format!("{:?}", client.run("SLOWLOG GET"));
    assert!(slow.contains("(redacted)") && !slow.contains("hush"), "{slow}");
}

#[test]
fn a_target_that_is_down_silent_or_no_redis_costs_no_key() {
    let source = Server::start("");
    let mut client = source.connect();
    client.ok("SET k v");
    let closed = Port::reserve();
    let reply = migrate(&mut client, &closed, "0", "KEYS k");
    assert_eq!(reply, Reply::error("IOERR error or timeout writing to target instance"));

    let unread = Reply::error("IOERR error or timeout reading to target instance");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(
        client.run(&format!("MIGRATE 127.0.0.1 {} k 0 20", silent.local_addr().unwrap().port())),
        unread
    );

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut stream, _) = stranger.accept().unwrap();
            stream.write_all(b"+OK\r\nHTTP/1.1 400 Bad Request\r\n").unwrap();
            _ = stream.read_to_end(&mut Vec::new());
        });
        assert_eq!(migrate(&mut client, stranger.local_addr().unwrap().port(), "0", "KEYS k"), unread);
    });
    assert_eq!(client.run("GET k"), Reply::bulk("v"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_connection_comes_from_bind_source_addr() {
    let (source, target) = (Server::start("--bind-source-addr 127.0.0.2"), Server::start(""));
    let (mut client, mut monitor) = (source.connect(), target.connect());
    monitor.ok("MONITOR");
    client.ok("SET k v");
    assert_eq!(migrate(&mut client, target.port(), "0", "COPY KEYS k"), Reply::status("OK"));
    assert!(format!("{:?}", monitor.read()).contains(" 127.0.0.2:"));

    client.ok("CONFIG SET bind-source-addr ::1");
    assert!(migrate(&mut client, target.port(), "1", "KEYS k").is_error());
    assert_eq!(client.run("EXISTS k").int(), 1);
}
