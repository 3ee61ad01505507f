//! Expiry by the real clock.

use slabline_test_support::{Reply, Server, wait_until};

use crate::{KB, MB};

#[test]
fn a_key_is_gone_after_its_ttl() {
    let server = Server::start("");
    let mut client = server.connect();
    client.ok("SET key value PX 20");
    wait_until("the key to expire", || client.run("GET key") == Reply::NullBulk);
    assert_eq!(client.stat("expired_keys"), 1);
}

#[test]
fn due_keys_that_nobody_reads_are_freed_among_long_lived_ones() {
    let server = Server::start("");
    let mut client = server.connect();
    client.pipeline((0..50_000).map(|n| format!("SET lasting:{n} value EX 100000")));
    for db in [7, 0] {
        client.ok(&format!("SELECT {db}"));
        client.pipeline((0..100).map(|n| format!("SET brief:{n} value PX {}", 1 + 3 * n)));
    }
    wait_until("the brief keys to be freed", || client.stat("expired_keys") == 200);
    assert_eq!(client.run("DBSIZE"), Reply::Int(50_000));
}

#[test]
fn expiry_returns_the_memory_of_small_and_large_values() {
    let server = Server::start("");
    let mut client = server.connect();
    let empty = client.stat("used_memory");
    for (count, len) in [(8000, KB), (8, MB)] {
        let value = "x".repeat(len);
        client.pipeline((0..count).map(|n| format!("SET key:{n} {value}")));
        assert!(client.stat("used_memory") > empty + 7 * MB);
        client.pipeline((0..count).map(|n| format!("PEXPIRE key:{n} 50")));
        wait_until("the memory to be freed", || client.stat("used_memory") < empty + 3 * MB);
    }
}
