//! `requirepass`.

use slabline_test_support::{Reply, Server};

const NOAUTH: &str = "NOAUTH Authentication required.";
const WRONGPASS: &str = "WRONGPASS invalid username-password pair or user is disabled.";

#[test]
fn nothing_runs_before_the_right_password() {
    let server = Server::start("--requirepass sesame");
    let mut client = server.connect();
    for line in ["PING", "SET key value", "CONFIG GET requirepass", "SHUTDOWN"] {
        assert_eq!(client.run(line), Reply::error(NOAUTH), "{line}");
    }
    for line in ["AUTH sesam", "AUTH sesame!", "AUTH SESAME", "AUTH other sesame", "HELLO 3 AUTH default no"]
    {
        assert_eq!(client.run(line), Reply::error(WRONGPASS), "{line}");
        assert_eq!(client.run("GET key"), Reply::error(NOAUTH), "after {line}");
    }
    client.ok("AUTH sesame");
    assert_eq!(client.run("GET key"), Reply::NullBulk);
    assert_eq!(server.connect().run("GET key"), Reply::error(NOAUTH));
    assert!(!server.output().contains("sesame"));
}

#[test]
fn hello_authenticates_and_reset_forgets_it() {
    let server = Server::start("--requirepass sesame");
    let mut client = server.connect();
    assert!(matches!(client.run("HELLO 3"), Reply::Error(text) if text.starts_with(b"NOAUTH")));
    assert_eq!(client.run("HELLO 3 AUTH default sesame").field("proto"), &Reply::Int(3));
    client.ping();
    assert_eq!(client.run("RESET"), Reply::status("RESET"));
    assert_eq!(client.run("PING"), Reply::error(NOAUTH));
}

#[test]
fn a_large_write_may_be_pipelined_behind_auth() {
    let server = Server::start("--requirepass sesame");
    let set = format!("SET key {}", "v".repeat(100_000));
    let replies = server.connect().pipeline(["AUTH default sesame", &set, "STRLEN key"]);
    assert_eq!(replies, [Reply::status("OK"), Reply::status("OK"), Reply::Int(100_000)]);
}

#[test]
fn the_small_limits_return_right_behind_reset() {
    let server = Server::start("--requirepass sesame");
    let mut client = server.connect();
    client.ok("AUTH sesame");
    let replies = client.pipeline(["RESET", "DEL 1 2 3 4 5 6 7 8 9 10"]);
    assert_eq!(replies[1], Reply::error("ERR Protocol error: unauthenticated multibulk length"));
}

#[test]
fn a_password_set_at_run_time_binds_new_clients_only() {
    let server = Server::start("");
    let mut admin = server.connect();
    admin.ok("CONFIG SET requirepass sesame");
    admin.ping();
    assert_eq!(server.connect().run("PING"), Reply::error(NOAUTH));
    assert_eq!(admin.call(&["CONFIG", "SET", "requirepass", ""]), Reply::status("OK"));
    server.connect().ping();
}
