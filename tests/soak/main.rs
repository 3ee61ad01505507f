//! Everything at once, for `SLABLINE_SOAK_SECONDS`: writers of all types that check a model, scripts, a full cache,
//! subscribers, slow and vanishing clients, snapshots, rewrites, a replica and `kill -9`.
//!
//! The first part is full of kills. In the second the servers live on, so that a leak would show.
#![cfg(target_os = "linux")]

mod bystanders;
mod model;
mod writer;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use slabline_test_support::{Client, Reply, Server, wait_for, wait_until};
use writer::Writer;

const WRITERS: usize = 3;
const HELD_CONNECTIONS: usize = 10_000;
const MB: usize = 1 << 20;

/// Buffers and the slab take this long to reach their working size.
const MIN_SECONDS_TO_JUDGE_MEMORY: u64 = 300;

/// Only keys with a TTL are evicted, and the writers' have none.
const SETTINGS: &str = "--maxmemory 48mb --maxmemory-policy volatile-lru --maxmemory-clients 64mb --maxclients 11000 \
    --auto-aof-rewrite-min-size 16mb --repl-backlog-size 4mb --notify-keyspace-events Ee --enable-debug-command local";

/// Runs `session` on one connection after another. A connection may break at any time, but a reply may not be wrong.
fn keep_at(
    address: SocketAddr,
    is_over: &AtomicBool,
    mut session: impl FnMut(&mut Client) -> io::Result<()>,
) {
    while !is_over.load(Relaxed) {
        let outcome = Client::tcp(address).and_then(|mut client| {
            // A server that is loading says so.
            if client.is_served() { session(&mut client) } else { Err(io::ErrorKind::NotConnected.into()) }
        });
        if let Err(error) = outcome {
            assert!(
                !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::InvalidData),
                "{error}"
            );
            thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Ends the other threads when the main one leaves their scope, also by a panic.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// One of the things that operators do to a running pair.
fn meddle(primary: &Server, replica: &Server, rng: &mut fastrand::Rng) {
    let request = [
        "BGSAVE SCHEDULE",
        "BGREWRITEAOF",
        "CLIENT KILL TYPE replica",
        "CLIENT KILL TYPE pubsub",
        "TOPKEYS PREFIX",
    ];
    // Either may be busy with the same already, or loading.
    [primary, replica][rng.usize(..2)].connect().run(request[rng.usize(..request.len())]);
}

fn assert_replica_catches_up(primary: &Server, replica: &Server) {
    // Keys would expire between the two digests.
    let script = "for _, key in ipairs(redis.call('keys', 'cache:*')) do redis.call('persist', key) end";
    assert!(!primary.connect().call(&["EVAL", script, "0"]).is_error());
    replica.catch_up_with(primary);
    assert_eq!(replica.connect().run("DEBUG DIGEST"), primary.connect().run("DEBUG DIGEST"));
}

fn mean(samples: &[usize]) -> usize {
    samples.iter().sum::<usize>() / samples.len()
}

#[test]
fn nothing_is_lost_and_nothing_leaks() {
    let seconds = env::var("SLABLINE_SOAK_SECONDS").map_or(12, |seconds| seconds.parse().unwrap());
    let (start, length) = (Instant::now(), Duration::from_secs(seconds));
    slabline::system::allow_clients(HELD_CONNECTIONS + 1000);
    let primary = Server::start(SETTINGS);
    let address = primary.port().address();
    let replica = Server::start(&format!("{SETTINGS} --replicaof 127.0.0.1 {}", address.port()));
    let (mut rng, is_over) = (fastrand::Rng::with_seed(1), &AtomicBool::new(false));
    let mut writers = Vec::from_iter((0..WRITERS).map(Writer::new));
    let (mut kills, mut samples) = (0, [Vec::new(), Vec::new()]);

    let (primary, replica, mut held) = thread::scope(|scope| {
        let (mut primary, mut replica, _ending) = (primary, replica, Ending(is_over));
        let mut threads = Vec::new();
        for writer in &mut writers {
            threads.push(scope.spawn(move || keep_at(address, is_over, |client| writer.work(client))));
        }
        for (seed, bystander) in (0..).zip(bystanders::ALL) {
            let mut rng = fastrand::Rng::with_seed(seed);
            threads
                .push(scope.spawn(move || keep_at(address, is_over, |client| bystander(client, &mut rng))));
        }
        let pause = |rng: &mut fastrand::Rng| {
            thread::sleep((length / 40).min(Duration::from_secs(4)).mul_f64(2.0 * rng.f64()));
            assert!(threads.iter().all(|thread| !thread.is_finished()), "a client has failed");
        };
        while start.elapsed() < length * 3 / 10 || kills < 3 {
            pause(&mut rng);
            meddle(&primary, &replica, &mut rng);
            if kills % 3 == 2 {
                replica = replica.restart()
            } else {
                primary = primary.restart()
            }
            kills += 1;
        }
        let held = Vec::from_iter((0..HELD_CONNECTIONS).map(|_| primary.connect()));
        while start.elapsed() < length || samples[0].is_empty() {
            pause(&mut rng);
            meddle(&primary, &replica, &mut rng);
            samples
                .iter_mut()
                .zip([&primary, &replica])
                .for_each(|(samples, server)| samples.push(server.resident_bytes()));
        }
        (primary, replica, held)
    });

    held.iter_mut().for_each(Client::ping);
    let mut admin = primary.connect();
    let evicted = admin.stat("evicted_keys");
    drop(held);
    wait_until("every other client to be gone", || admin.stat("connected_clients") == 1);
    assert_replica_catches_up(&primary, &replica);
    admin.wait_for_files();
    // A listener, a log, a replica, the loop's own: nothing near the number of clients that came and went.
    let descriptors = [&primary, &replica].map(|server| {
        wait_for("descriptors to be closed", || Some(server.descriptor_count()).filter(|&count| count < 24))
    });
    for field in ["blocked_clients", "pubsub_channels", "total_watched_keys", "tracking_clients"] {
        assert_eq!(admin.stat(field), 0, "{field}");
    }
    for (name, samples) in ["primary", "replica"].into_iter().zip(&samples) {
        let quarter = samples.len().div_ceil(4);
        let (early, late) =
            (mean(&samples[samples.len() / 4..][..quarter]), mean(&samples[samples.len() - quarter..]));
        println!("The {name} held {} MiB early on, and {} MiB at the end.", early / MB, late / MB);
        if seconds >= MIN_SECONDS_TO_JUDGE_MEMORY {
            assert!(late < early + early / 10, "the {name}'s memory grows");
        } else {
            println!("That is not judged in a run of under {MIN_SECONDS_TO_JUDGE_MEMORY} seconds.");
        }
    }

    assert_eq!(replica.connect().run("REPLICAOF NO ONE"), Reply::status("OK"));
    for server in [primary.restart(), replica] {
        writers.iter_mut().for_each(|writer| writer.check(&mut server.connect()).unwrap());
    }
    let steps: u64 = writers.iter().map(Writer::steps).sum();
    println!(
        "{steps} checked steps, {kills} kills, {evicted} evictions since the last, {descriptors:?} descriptors left."
    );
    assert!(steps > 0);
}
