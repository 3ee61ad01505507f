//! Slabline following Slabline, or a mock. Dropping a server is `kill -9`.

mod backlog;
mod configs;
mod failed_syncs;
mod formats;
#[path = "../../commands/grammar.rs"]
mod grammar;
mod handover;
mod key_rules;
mod links;
mod no_disk;
mod random;
mod refusals;
mod resuming;
mod stream;
mod waiting;

use slabline_test_support::data::{fill, fill_field_deadlines, fill_streams};
use slabline_test_support::{Client, Relay, Reply, Server};

use crate::MB;

const NO_FILES: &str = "--appendonly no --save";

/// A server with keys of every type.
#[track_caller]
fn filled(args: &str) -> Server {
    let server = Server::start(args);
    let mut client = server.connect();
    [fill, fill_field_deadlines, fill_streams].iter().for_each(|fill| fill(&mut client, ""));
    server
}

/// A primary with one key, and its replica.
#[track_caller]
fn pair(primary_args: &str, replica_args: &str) -> (Server, Server) {
    let primary = Server::start(primary_args);
    primary.connect().ok("SET key value");
    let replica = primary.start_replica(replica_args);
    (primary, replica)
}

/// A replica whose link runs through a relay.
#[track_caller]
fn relayed_replica(primary: &Server, args: &str) -> (Server, Relay) {
    let (replica, relay) = (Server::start(args), Relay::to(primary));
    replica.follow(relay.port());
    replica.catch_up_with(primary);
    (replica, relay)
}

/// Sets keys to values of a little over a megabyte each, which snapshots do not compress.
#[track_caller]
fn set_megabytes(client: &mut Client, count: usize, byte: u8) {
    for number in 0..count {
        let reply = client.call(&[b"SET", format!("large:{number}").as_bytes(), &vec![byte; MB + 1]]);
        assert_eq!(reply, Reply::status("OK"));
    }
}

#[track_caller]
fn assert_error(reply: &Reply, start: &str) {
    assert!(
        matches!(reply, Reply::Error(text) if text.starts_with(start.as_bytes())),
        "{reply:?} is not {start}"
    );
}

fn ints<const N: usize>(numbers: [i64; N]) -> Reply {
    Reply::Array(numbers.map(Reply::Int).into())
}
