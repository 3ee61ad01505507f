//! Where the server can be reached.

use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv6Addr, TcpListener};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::process::Command;

use slabline_test_support::{Client, Launch, Port, Reply, Server, Signal, wait_for};

fn connect_unix(server: &Server) -> Client {
    wait_for("the Unix socket", || Client::unix(&server.folder().join("socket")).ok())
}

#[test]
fn ipv4_ipv6_and_unix_clients_share_one_keyspace() {
    let server = Launch::slabline().config("bind 127.0.0.1 ::1\nunixsocket socket\n").start();
    let ipv6 = Client::tcp((Ipv6Addr::LOCALHOST, server.port().number()).into()).unwrap();
    for (turn, mut client) in (1..).zip([server.connect(), ipv6, connect_unix(&server)]) {
        assert_eq!(client.run("INCR turns"), Reply::Int(turn));
    }
}

#[cfg(all(target_os = "linux", target_endian = "little"))]
#[test]
fn only_loopback_is_bound_by_default() {
    const LISTENING: &str = "0A";
    const LOOPBACK: [&str; 2] = ["0100007F", "00000000000000000000000001000000"];

    let server = Server::start("");
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap()).concat();
    let port = format!(":{:04X}", server.port().number());
    let mut bound: Vec<_> = tables
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|columns| columns[3] == LISTENING)
        .filter_map(|columns| columns[1].strip_suffix(&port))
        .collect();
    bound.dedup();
    assert_eq!(bound, LOOPBACK);
    assert_eq!(server.connect().config("protected-mode"), "yes");
}

#[test]
fn the_unix_socket_gets_its_permissions_and_is_removed_on_stop() {
    let mut server = Server::start("--unixsocket socket --unixsocketperm 660");
    connect_unix(&server).ping();
    let path = server.folder().join("socket");
    let metadata = fs::metadata(&path).unwrap();
    assert!(metadata.file_type().is_socket());
    assert_eq!(metadata.permissions().mode() & 0o777, 0o660);

    server.signal(Signal::TERM);
    server.wait_for_exit();
    assert!(!path.exists());
}

#[test]
fn the_unix_socket_gets_its_group() {
    let id = |option| String::from_utf8(Command::new("id").arg(option).output().unwrap().stdout).unwrap();
    // Only root may give a file to a group that it is not in.
    let is_root = id("-u").trim() == "0";
    let (name, number) = if is_root { ("daemon".into(), "1".into()) } else { (id("-gn"), id("-g")) };
    let server = Server::start(&format!("--unixsocket socket --unixsocketgroup {name}"));
    connect_unix(&server).ping();
    assert_eq!(fs::metadata(server.folder().join("socket")).unwrap().gid().to_string(), number.trim());

    let message = Launch::slabline().config("unixsocket socket\nunixsocketgroup no-such-group\n").refused();
    assert!(message.contains("no group 'no-such-group'"), "{message}");
}

#[test]
fn a_killed_server_restarts_on_its_port_and_its_stale_socket() {
    let server = Server::start("--unixsocket socket");
    let mut still_connected = server.connect();
    still_connected.ping();
    let server = server.restart();
    server.connect().ping();
    connect_unix(&server).ping();
}

#[test]
fn a_port_in_use_refuses_the_start() {
    let launch = Launch::slabline();
    let port = launch.port().to_string();
    let _occupant = TcpListener::bind(launch.port().address()).unwrap();
    let message = launch.refused();
    assert!(message.contains(&port) && message.contains("in use"), "{message}");
}

#[test]
fn config_set_port_moves_the_listener_and_keeps_the_clients() {
    let server = Server::start("");
    let mut client = server.connect();
    let port = Port::reserve();
    client.ok(&format!("CONFIG SET port {port}"));

    Client::tcp(port.address()).unwrap().ping();
    let refusal = Client::tcp(server.port().address()).err().map(|error| error.kind());
    assert_eq!(refusal, Some(ErrorKind::ConnectionRefused));
    assert_eq!(client.info("tcp_port"), port.to_string());
}

#[test]
fn config_set_port_to_one_in_use_changes_nothing() {
    let server = Server::start("");
    let mut client = server.connect();
    let port = Port::reserve();
    let _occupant = TcpListener::bind(port.address()).unwrap();

    assert!(client.run(&format!("CONFIG SET port {port}")).is_error());
    assert_eq!(client.config("port"), server.port().to_string());
    server.connect().ping();
}

#[cfg(target_os = "linux")]
#[test]
fn a_firewall_mark_that_cannot_be_set_stops_the_start() {
    let launch = Launch::slabline().args(["--socket-mark-id", "7"]);
    let probe = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    if probe.set_mark(7).is_ok() {
        assert!(!launch.start().output().contains("no effect"));
    } else {
        assert!(launch.refused().contains("socket-mark-id"));
    }
}
