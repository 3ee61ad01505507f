//! Starting and stopping.

use std::process::Command;

use slabline_test_support::{Process, Reply, Server, Signal, slabline_binary};

fn output_of(flag: &str) -> String {
    Process::spawn(Command::new(slabline_binary()).arg(flag)).succeed()
}

#[test]
fn sigterm_and_sigint_stop_the_server_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::start("");
        let mut client = server.connect();
        client.ok("SET key value");
        server.signal(signal);
        assert_eq!(server.wait_for_exit().code(), Some(0), "{signal:?}");
        client.expect_close();
    }
}

#[test]
fn shutdown_stops_the_server_cleanly_without_a_reply() {
    for request in ["SHUTDOWN\r\n", "shutdown nosave\r\n", "SHUTDOWN NOSAVE NOW FORCE\r\n"] {
        let mut server = Server::start("");
        let mut client = server.connect();
        client.write(request.as_bytes());
        client.expect_close();
        assert_eq!(server.wait_for_exit().code(), Some(0), "{request}");
    }
}

#[test]
fn shutdown_with_a_bad_option_stops_nothing() {
    let server = Server::start("");
    assert_eq!(server.connect().run("SHUTDOWN SOON"), Reply::error("ERR syntax error"));
    server.connect().ping();
}

#[test]
fn help_shows_the_usage() {
    let help = output_of("--help");
    assert!(help.contains("slabline [redis.conf]") && help.contains("--version"), "{help}");
}

#[test]
fn the_version_flag_and_info_name_this_version() {
    let version = output_of("--version");
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");

    let server = Server::start("");
    let mut client = server.connect();
    assert_eq!(client.info("slabline_version"), env!("CARGO_PKG_VERSION"));
    assert_eq!(client.info("redis_version"), "7.4.0");
    assert_eq!(client.info("process_id"), server.id().to_string());
}
