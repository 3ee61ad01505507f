//! `SLOWLOG`, with a threshold of zero so that every command is slow.

use slabline_test_support::{Client, Reply, Server};

/// The logged commands, oldest first.
fn logged(client: &mut Client) -> Vec<String> {
    let command =
        |entry: &Reply| entry.items()[3].items().iter().map(Reply::text).collect::<Vec<_>>().join(" ");
    client.run("SLOWLOG GET -1").items().iter().rev().map(command).collect()
}

#[test]
fn the_newest_entries_are_kept_with_their_client() {
    let server = Server::start("--slowlog-log-slower-than 0 --slowlog-max-len 3");
    let mut client = server.connect();
    client.pipeline(["CLIENT SETNAME worker", "ECHO 1", "ECHO 2", "ECHO 3", "ECHO 4"]);
    assert_eq!(logged(&mut client), ["ECHO 2", "ECHO 3", "ECHO 4"]);
    let newest = client.run("SLOWLOG GET 1");
    let origin = [Reply::bulk(client.local_address().to_string()), Reply::bulk("worker")];
    assert_eq!(newest.items()[0].items()[4..], origin);

    client.ok("CONFIG SET slowlog-log-slower-than -1");
    client.ok("SLOWLOG RESET");
    assert_eq!(client.run("SLOWLOG LEN"), Reply::Int(0));
}

#[test]
fn passwords_never_appear() {
    let server = Server::start("--slowlog-log-slower-than 0");
    let mut client = server.connect();
    for line in [
        "CONFIG SET requirepass secret-1",
        "AUTH secret-1",
        "auth default secret-1",
        "AUTH secret-mistyped",
        "AUTH default secret-1 surplus",
        "HELLO 2 AUTH default secret-1 SETNAME worker",
        "HELLO 2 SETNAME worker auth default secret-mistyped",
        "config set timeout 0 REQUIREPASS secret-2",
        "CONFIG SET masterauth secret-3",
        "CONFIG SET no-such-directive 1 requirepass secret-4",
        "ECHO last",
    ] {
        client.run(line);
    }
    let commands = logged(&mut client);
    assert_eq!(commands.last().unwrap(), "ECHO last");
    assert!(commands.iter().all(|command| !command.contains("secret")), "{commands:#?}");
    assert!(!server.output().contains("secret"));
}
