//! `kill -9` in the midst of work.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

use slabline_test_support::{Client, Folder, Reply, Signal, encode, wait_until};

use super::has_litter;
use crate::MB;

const WRITERS: usize = 3;
const ROUNDS: usize = 5;

/// Each writer has a database, and numbers its steps. Every third one is a transaction. No step gives the
/// same result when it runs twice.
fn step(number: usize) -> Vec<String> {
    let push = format!("RPUSH steps {number}");
    if !number.is_multiple_of(3) {
        return vec![push];
    }
    let changes = [
        format!("INCRBY sum {number}"),
        push,
        format!("HINCRBY hash f{} 1", number % 700),
        format!("ZINCRBY scored 1 m{}", number % 200),
        format!("SADD set {number}"),
        format!("APPEND text:{} x", number % 50),
    ];
    ["MULTI".into()].into_iter().chain(changes).chain(["EXEC".into()]).collect()
}

/// Writes until the connection breaks. `steps` ends up from the first unacknowledged to the first unsent.
fn write(mut client: Client, steps: &mut Range<usize>, total: &AtomicUsize) -> io::Result<()> {
    let mut rng = fastrand::Rng::with_seed(steps.start as u64);
    loop {
        steps.end += rng.usize(1..40);
        let mut requests = Vec::new();
        for line in steps.clone().flat_map(step) {
            encode(&mut requests, &line.split(' ').collect::<Vec<_>>());
        }
        client.try_write(&requests)?;
        for number in steps.clone() {
            for _ in step(number) {
                let reply = client.try_read()?;
                assert!(!reply.is_error(), "{reply:?}");
            }
            steps.start += 1;
            total.fetch_add(1, Relaxed);
        }
    }
}

/// Asserts that the data is that of some number of whole steps, and returns it.
#[track_caller]
fn count_steps(client: &mut Client) -> usize {
    let mut numbers = |line: &str| -> Vec<usize> {
        let reply = client.run(line);
        let present = reply.items().iter().filter(|item| **item != Reply::NullBulk);
        present.filter_map(|item| item.text().parse().ok()).collect()
    };
    let steps = numbers("LRANGE steps 0 -1");
    assert!(steps.iter().copied().eq(0..steps.len()), "steps are missing, or were applied twice");
    let transactions: Vec<_> = (0..steps.len()).step_by(3).collect();
    assert_eq!(numbers("MGET sum").iter().sum::<usize>(), transactions.iter().sum::<usize>());
    assert_eq!(numbers("SORT set"), transactions);
    for line in ["HVALS hash", "ZRANGE scored 0 -1 WITHSCORES"] {
        assert_eq!(numbers(line).iter().sum::<usize>(), transactions.len(), "{line}");
    }
    let lengths = client.pipeline((0..50).map(|n| format!("STRLEN text:{n}")));
    assert_eq!(lengths.iter().map(Reply::int).sum::<i64>(), transactions.len() as i64);
    steps.len()
}

#[test]
fn no_acknowledged_write_is_lost_and_none_is_applied_twice() {
    let mut rng = fastrand::Rng::with_seed(1);
    for policy in ["always", "everysec", "no"] {
        let folder = Folder::default();
        let mut in_doubt = [const { 0..0 }; WRITERS];
        for round in 0..=ROUNDS {
            let server = folder.start(&format!("--appendfsync {policy}"));
            assert!(!has_litter(&folder), "{:?}", folder.names());
            let mut clients = Vec::new();
            for (db, steps) in in_doubt.iter_mut().enumerate() {
                let mut client = server.connect();
                client.ok(&format!("SELECT {db}"));
                let count = count_steps(&mut client);
                assert!((steps.start..=steps.end).contains(&count), "{policy}: {count} steps, not {steps:?}");
                *steps = count..count;
                clients.push(client);
            }
            if round == ROUNDS {
                break;
            }
            let (total, wanted) = (&AtomicUsize::new(0), rng.usize(500..4000));
            thread::scope(|scope| {
                // Owning the server ends the writers, should this thread fail.
                let server = server;
                for (client, steps) in clients.into_iter().zip(&mut in_doubt) {
                    scope.spawn(move || write(client, steps, total));
                }
                let mut admin = server.connect();
                wait_until("enough writes, and a rewrite", || {
                    admin.run(["BGREWRITEAOF", "BGREWRITEAOF", "BGSAVE"][rng.usize(..3)]);
                    total.load(Relaxed) >= wanted && admin.stat("aof_rewrites") > 0
                });
                server.signal(Signal::KILL);
            });
        }
    }
}

#[test]
fn a_killed_rewrite_or_save_leaves_no_litter() {
    for request in ["BGREWRITEAOF", "BGSAVE"] {
        let folder = Folder::default();
        let start = || folder.start("--rdbcompression no --auto-aof-rewrite-percentage 0");
        start().connect().run(&format!("SETRANGE large {} x", 32 * MB - 1));
        wait_until("a kill that interrupts the work", || {
            let server = start();
            let mut client = server.connect();
            client.run(request);
            while !has_litter(&folder) && client.run("INFO persistence").text().contains("_in_progress:1") {}
            drop(server);
            has_litter(&folder)
        });
        let server = start();
        assert_eq!(server.connect().run("STRLEN large").int() as usize, 32 * MB);
        let mut names = folder.names();
        names.retain(|name| {
            !["dump.rdb", "appendonly.aof.manifest", "appendonly.aof.snapshots"]
                .iter()
                .any(|it| name.ends_with(it))
        });
        assert_eq!(names.len(), folder.log_files().len(), "{names:?}");
    }
}

#[test]
fn a_huge_value_is_logged_in_a_file_of_its_own_and_in_order() {
    let folder = Folder::default();
    let start = || folder.start("--auto-aof-rewrite-percentage 0");
    let (server, value) = (start(), vec![b'v'; 9 * MB]);
    let mut client = server.connect();
    client.ok("SELECT 3");
    let mut requests = Vec::new();
    for request in [
        &[&b"SET"[..], b"huge", b"small"][..],
        &[b"SET", b"huge", &value, b"EX", b"1000"],
        &[b"APPEND", b"huge", b"!"],
        &[b"SET", b"huge", &value, b"NX"],
        &[b"RPUSH", b"list", &value],
        &[b"INCR", b"after"],
    ] {
        encode(&mut requests, request);
    }
    client.try_write(&requests).unwrap();
    let replies: Vec<_> = (0..6).map(|_| client.try_read().unwrap()).collect();
    assert_eq!((replies[2].int() as usize, &replies[3]), (9 * MB + 1, &Reply::NullBulk));
    wait_until("the unused value to go", || !has_litter(&folder));
    assert_eq!(folder.log_files().len(), 4, "a base, the first increment, and one for each value");
    drop(server);

    let server = start();
    let mut client = server.connect();
    client.ok("SELECT 3");
    assert!(client.run("GET huge").text().into_bytes() == [&value[..], b"!"].concat());
    assert!(client.run("LPOP list").text().into_bytes() == value);
    assert!(client.run("TTL huge").int() > 0 && client.run("GET after").text() == "1");
}
