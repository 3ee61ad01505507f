use std::fs;

use slabline_test_support::{Client, Reply, Server, Signal, wait_until};

fn await_blocked(observer: &mut Client, count: usize) {
    wait_until("clients to block", || observer.stat("blocked_clients") == count);
}

#[test]
fn a_timeout_wakes_an_idle_server() {
    let server = Server::start("");
    let mut client = server.connect();
    client.write(b"BLPOP q 0.01\r\nPING\r\n");
    client.expect(b"*-1\r\n+PONG\r\n");
}

/// The server is stopped meanwhile, so that it comes to the push before it has read the waiter's socket.
#[test]
fn no_element_goes_to_a_client_that_has_gone() {
    let server = Server::start("");
    let mut producer = server.connect();
    for (only_half, last_words) in [(false, ""), (true, ""), (false, "PING\r\n"), (true, "PING\r\n")] {
        let mut waiter = server.connect();
        waiter.send(&["BLPOP", "q", "0"]);
        await_blocked(&mut producer, 1);
        server.signal(Signal::STOP);
        producer.send(&["RPUSH", "q", "x"]);
        waiter.write(last_words.as_bytes());
        waiter.half_close();
        let waiter = only_half.then_some(waiter);
        server.signal(Signal::CONT);
        producer.read();
        assert_eq!(producer.run("LPOP q").text(), "x", "{only_half} {last_words:?}");
        if let Some(mut waiter) = waiter {
            waiter.expect_close();
        }
        await_blocked(&mut producer, 0);
    }
}

#[test]
fn a_woken_client_is_answered_only_once_its_pop_is_in_the_log() {
    let server = Server::start("--appendonly yes --appendfsync always");
    let (mut producer, mut waiter) = (server.connect(), server.connect());
    for round in 1..=30 {
        waiter.send(&["BRPOP", "q", "0"]);
        await_blocked(&mut producer, 1);
        producer.send(&["LPUSH", "q", "job"]);
        waiter.expect(b"*2\r\n$1\r\nq\r\n$3\r\njob\r\n");
        let files = fs::read_dir(server.folder().join("appendonlydir")).unwrap();
        let log: Vec<_> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default()).collect();
        assert_eq!(String::from_utf8_lossy(&log).matches("\r\nRPOP\r\n").count(), round);
        producer.read();
    }
    assert_eq!(server.restart().connect().run("LLEN q"), Reply::Int(0));
}

#[test]
fn a_pause_ends_on_an_idle_server() {
    let server = Server::start("");
    let mut client = server.connect();
    client.write(b"CLIENT PAUSE 30\r\nPING\r\n");
    client.expect(b"+OK\r\n+PONG\r\n");
}

#[test]
fn a_client_that_leaves_during_a_pause_takes_nothing() {
    let server = Server::start("");
    let (mut admin, mut worker) = (server.connect(), server.connect());
    admin.run("RPUSH q x");
    admin.ok("CLIENT PAUSE 100000 WRITE");
    worker.send(&["BLPOP", "q", "0"]);
    await_blocked(&mut admin, 1);
    drop(worker);
    await_blocked(&mut admin, 0);
    admin.ok("CLIENT UNPAUSE");
    assert_eq!(admin.run("LPOP q").text(), "x");
}

#[test]
fn an_idle_cache_hears_of_writes_and_of_expiry() {
    let server = Server::start("");
    let (mut writer, mut cache) = (server.connect(), server.connect());
    cache.run("HELLO 3");
    cache.ok("CLIENT TRACKING ON BCAST");
    writer.ok("SET k v PX 20");
    cache.expect(&b">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n".repeat(2));
}
