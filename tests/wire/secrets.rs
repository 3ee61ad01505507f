//! What must stay out of `ps` and the server log.

use std::io::Write;
use std::net::TcpListener;

use slabline_test_support::{Folder, Launch, Server, encode, wait_until};

#[cfg(target_os = "linux")]
#[test]
fn the_command_line_shows_no_password() {
    let args = [
        "--requirepass",
        "--sesame1",
        "--maxclients",
        "77",
        "--masterauth=sesame2",
        "--TLS-key-file-pass sesame3",
        "--user",
        "app",
        "on",
        ">sesame4",
        "--rename-command",
        "debug",
        "sesame5",
        "--timeout=88",
    ];
    let server = Launch::slabline().args(args).start();
    let shown = std::fs::read_to_string(format!("/proc/{}/cmdline", server.id())).unwrap().replace('\0', " ");
    let expected = "--requirepass ********* --maxclients 77 --masterauth=******* --TLS-key-file-pass ******* \
                    --user *** ** ******** --rename-command ***** ******* --timeout=88 ";
    assert!(shown.ends_with(expected), "{shown}");
    let mut client = server.connect();
    client.ok("AUTH --sesame1");
    assert_eq!(client.config("masterauth"), "sesame2");
}

/// Commands that fail with an error which quotes them.
fn failing_commands() -> [Vec<u8>; 2] {
    [
        &["NOSUCH", "private-key", "private-value"][..],
        &["XREADGROUP", "GROUP", "g", "c", "STREAMS", "private-key", ">"],
    ]
    .map(|request| {
        let mut bytes = Vec::new();
        encode(&mut bytes, request);
        bytes
    })
}

/// The log of a replica whose primary sends `stream`, once that has `expected` in it.
fn log_of_replica(args: &str, stream: &[u8], expected: &str) -> String {
    let primary = TcpListener::bind("127.0.0.1:0").unwrap();
    let replica =
        Server::start(&format!("{args} --replicaof 127.0.0.1 {}", primary.local_addr().unwrap().port()));
    let (mut link, _) = primary.accept().unwrap();
    link.write_all(stream).unwrap();
    wait_until(expected, || replica.output().contains(expected));
    replica.output()
}

fn full_sync(snapshot: &[u8]) -> Vec<u8> {
    let lead = format!("+OK\r\n+OK\r\n+OK\r\n+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), snapshot.len());
    [lead.as_bytes(), snapshot].concat()
}

const EMPTY_SNAPSHOT: &[u8] = b"REDIS0009\xff\0\0\0\0\0\0\0\0";
/// Its one key holds a set that is not one.
const DAMAGED_SNAPSHOT: &[u8] = b"REDIS0009\x0b\x0bprivate-key\x01x\xff\0\0\0\0\0\0\0\0";

#[test]
fn a_replica_logs_user_data_only_if_allowed() {
    let streams = failing_commands().map(|command| [full_sync(EMPTY_SNAPSHOT), command].concat());
    for stream in streams.iter().chain([&full_sync(DAMAGED_SNAPSHOT)]) {
        for (hides, is_shown) in [("no", true), ("yes", false)] {
            let log = log_of_replica(&format!("--hide-user-data-from-log {hides}"), stream, "is down");
            assert_eq!(log.contains("private"), is_shown, "{log}");
        }
    }
}

#[test]
fn a_refused_start_hides_user_data_and_still_names_the_fault() {
    let [unknown, failing] = failing_commands();
    for (name, content, cause) in [
        ("appendonly.aof", &unknown[..], "NOSUCH"),
        ("appendonly.aof", &failing, "NOGROUP"),
        ("dump.rdb", DAMAGED_SNAPSHOT, "offset"),
    ] {
        let folder = Folder::default();
        std::fs::write(folder.path(name), content).unwrap();
        let message = folder.launch(Launch::slabline(), "--hide-user-data-from-log yes").refused();
        assert!(message.contains(cause) && !message.contains("private"), "{message}");
    }
}

#[test]
fn a_password_that_the_primary_quotes_back_is_not_logged() {
    let answer = b"-ERR unknown command 'AUTH', with args beginning with: 'sesame' \r\n";
    let log = log_of_replica("--masterauth sesame", answer, "unknown command 'AUTH'");
    assert!(!log.contains("sesame"), "{log}");
}
