//! Clients that ask for big replies and do not read them.

use slabline_test_support::{Client, Server, wait_until};

use crate::{KB, MB};

const FIELDS: usize = 16_000;
const VALUE_BYTES: usize = KB;
const READERS: usize = 16;

fn rewrite_hash(writer: &mut Client, version: usize) {
    let value = format!("{version:0VALUE_BYTES$}");
    for first in (0..FIELDS).step_by(1000) {
        let replies = writer.pipeline((first..first + 1000).map(|field| format!("HSET big {field} {value}")));
        assert!(!replies.iter().any(|reply| reply.is_error()));
    }
}

/// Returns once the command has run.
fn ask(server: &Server, admin: &mut Client, request: &[&str]) -> Client {
    let mut reader = server.connect();
    let id = reader.run("CLIENT ID").int();
    reader.send(request);
    let is_run = |info: String| info.is_empty() || info.contains(&format!("cmd={}", request[0]));
    wait_until("the command to run", || is_run(admin.run(&format!("CLIENT LIST ID {id}")).text()));
    reader
}

#[test]
fn readers_of_a_key_that_stays_the_same_cost_little() {
    let server = Server::start("--maxmemory-clients 16mb");
    let mut admin = server.connect();
    rewrite_hash(&mut admin, 0);
    let readers: Vec<_> = (0..READERS).map(|_| ask(&server, &mut admin, &["hgetall", "big"])).collect();
    for mut reader in readers {
        assert_eq!(reader.read().items().len(), 2 * FIELDS);
    }
    assert_eq!(admin.stat("evicted_clients"), 0);
    assert!(server.peak_resident_bytes() < 96 * MB, "{} MB", server.peak_resident_bytes() / MB);
}

/// Each reader would keep a version of its own alive, 16 times 16 MB in all.
#[test]
fn readers_of_a_key_that_changes_stay_within_maxmemory_clients() {
    for replaces_key in [false, true] {
        let server = Server::start("--maxmemory-clients 32mb");
        let (mut admin, mut readers) = (server.connect(), Vec::new());
        for version in 0..READERS {
            if replaces_key {
                admin.run("DEL big");
            }
            rewrite_hash(&mut admin, version);
            // Views are recounted ten times a second, and a fast machine could outrun that.
            wait_until("readers to be cut off", || admin.stat("connected_clients") <= 3);
            readers.push(ask(&server, &mut admin, &["hvals", "big"]));
        }
        assert!(admin.stat("evicted_clients") >= READERS - 3);
        assert!(server.peak_resident_bytes() < 160 * MB, "{} MB", server.peak_resident_bytes() / MB);

        let reply = readers[READERS - 1].read();
        assert_eq!(reply.items().len(), FIELDS);
        assert!(reply.items().iter().all(|value| value.text().parse() == Ok(READERS - 1)));
    }
}

#[test]
fn a_gathered_reply_counts_against_its_client() {
    let server = Server::start("--maxmemory-clients 8mb");
    let mut admin = server.connect();
    rewrite_hash(&mut admin, 0);
    admin.ok("CONFIG SET rdbcompression no");
    ask(&server, &mut admin, &["dump", "big"]).expect_close();
    assert_eq!(admin.stat("evicted_clients"), 1);
}
