//! The example that puts a SQLite database behind the server.

use std::process::Command;

use slabline_test_support::{Process, peer_path, slabline_binary};

#[test]
fn each_defence_keeps_queries_from_the_database() {
    let mut example = Command::new(peer_path("clients/python/bin/python"));
    example
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/protect_a_database.py"))
        .arg(slabline_binary());
    let output = Process::spawn(&mut example).succeed();
    for (failure, defence, expected) in [
        ("avalanche", "none", 1000..=1000),
        // Spread over 61 seconds, of which one has 60 by a chance below one in a billion.
        ("avalanche", "jitter", 17..=60),
        ("breakdown", "none", 200..=200),
        ("breakdown", "lease", 1..=1),
        ("penetration", "none", 2000..=2000),
        ("penetration", "cached absence", 400..=400),
        ("penetration", "Bloom filter", 0..=20),
        ("flood", "none", 1000..=1000),
        ("flood", "rate limit", 50..=50),
    ] {
        let line = output.lines().find(|line| line.starts_with(failure) && line.contains(defence));
        let queries = line.and_then(|line| line.rsplit(' ').next()?.parse::<usize>().ok());
        assert!(queries.is_some_and(|count| expected.contains(&count)), "{failure}, {defence}:\n{output}");
    }
}
