//! Random commands under `maxmemory`, in all databases. A replica and a restart, each with another config, must
//! hold just what the primary does, and nothing may be evicted while the live data fits.
//!
//! `SLABLINE_DIFF_SEED` chooses other commands, configs and policies.

use fastrand::Rng;
use slabline_test_support::data::Contents;
use slabline_test_support::{Client, Folder, Reply, Server, copy_files};

use super::grammar::family::{Grammar, Step};
use crate::MB;

const FAMILIES: &str = "bitmaps,dump,geo,hashes,hyperloglog,keys,lists,scripting,sets,sort,sorted-sets,streams,strings,transactions";
const ROUNDS: usize = 6;
const STEPS_PER_ROUND: usize = 300;
const LIMIT_BYTES: usize = 24 * MB;

/// A rewrite would change the files while they are copied.
const COMMON: &str = "--enable-debug-command yes --auto-aof-rewrite-percentage 0 --appendonly yes --save";
const PRIMARY: &str = "--proto-max-bulk-len 2mb --key-rule k jitter 20";

fn other_config(rng: &mut Rng) -> String {
    let choices: [(&str, &[&str]); 14] = [
        ("databases", &["16", "40"]),
        ("proto-max-bulk-len", &["1mb", "512mb"]),
        ("maxmemory-clients", &["1mb", "0"]),
        ("client-output-buffer-limit", &["normal 100kb 0 0", "replica 64kb 0 0"]),
        ("maxmemory-policy", &["allkeys-lfu", "allkeys-random", "volatile-ttl", "noeviction"]),
        ("hash-max-listpack-entries", &["0", "3", "5000"]),
        ("set-max-intset-entries", &["0", "3", "5000"]),
        ("set-max-listpack-entries", &["0", "3", "5000"]),
        ("zset-max-listpack-entries", &["0", "3", "5000"]),
        ("list-max-listpack-size", &["1", "-5"]),
        ("stream-node-max-entries", &["1", "1000"]),
        ("key-rule", &["k jitter 90", "z max-elements 1", "k max-bytes 4"]),
        ("rename-command", &["DEL DROP", "RPUSH PUSH"]),
        ("notify-keyspace-events", &["KEA", "Eg"]),
    ];
    let chosen = choices.map(|(name, values)| format!("--{name} {}", values[rng.usize(..values.len())]));
    format!("{} {COMMON}", chosen.join(" "))
}

/// Flushes would take away the data that fills the memory. HyperLogLogs count alike under any limit, but the
/// limit decides their bytes.
fn is_wanted(step: &Step<'_>) -> bool {
    let unwanted = ["FLUSHDB", "FLUSHALL", "hll-sparse-max-bytes", "@cursor"];
    let mut args = step.requests.iter().flat_map(|request| &request.args);
    !args.any(|arg| unwanted.iter().any(|word| arg.eq_ignore_ascii_case(word.as_bytes())))
}

fn add_strings(client: &mut Client, prefix: &str, bytes: usize, rng: &mut Rng) {
    for db in 0..16 {
        let set = |number| format!("SET {prefix}:{number} {}", "x".repeat(rng.usize(..4000) + 1));
        client.ok(&format!("SELECT {db}"));
        assert!(!client.pipeline((0..bytes / 16 / 2000).map(set)).iter().any(Reply::is_error));
    }
}

/// Writes several megabytes to collections that are cut back at once, so that nearly all of it is dead.
fn churn(client: &mut Client, rng: &mut Rng) {
    let (padding, mut lines) = ("m".repeat(200), vec![format!("SELECT {}", rng.usize(..16))]);
    for _ in 0..20 {
        let members = Vec::from_iter((0..700).map(|_| format!("{} {padding}{}", rng.u16(..), rng.u64(..))));
        lines.push(format!("ZADD churn:sorted {}", members.join(" ")));
        lines.push(format!("RPUSH churn:list {}", members[..200].join(" ")));
        lines.extend(["ZREMRANGEBYRANK churn:sorted 0 -301", "LTRIM churn:list -100 -1"].map(String::from));
    }
    assert!(!client.pipeline(lines).iter().any(Reply::is_error));
}

fn run_round(grammar: &Grammar, primary: &Server, rng: &mut Rng) {
    let mut client = primary.connect();
    churn(&mut client, rng);
    let steps = [grammar.setup(rng), grammar.steps(STEPS_PER_ROUND, rng)].concat();
    for request in steps.into_iter().filter(is_wanted).flat_map(|step| step.requests) {
        client.call(&request.args);
    }
}

#[track_caller]
fn assert_agrees(primary: &Server, other: &Server, name: &str) {
    assert_eq!(other.info("evicted_keys"), "0", "{name}");
    let [mut primary, mut other] = [primary, other].map(Server::connect);
    if other.run("DEBUG DIGEST") != primary.run("DEBUG DIGEST") {
        println!("{name} differs");
        // This is slow, but names the key.
        Contents::of(&mut primary).assert_held_by(&mut other);
        panic!("the digests differ");
    }
}

#[track_caller]
fn assert_all_agree(primary: &Server, replica: &Server, restart_args: &str) {
    replica.catch_up_with(primary);
    assert_agrees(primary, replica, "the replica");
    // The reply to a write comes once all before it is in the AOF.
    primary.connect().pipeline(["SET last 1", "DEL last"]);
    let folder = Folder::default();
    copy_files(primary.folder(), &folder.path(""));
    assert_agrees(primary, &folder.start(restart_args), &format!("the restart with {restart_args}"));
}

#[test]
fn a_replica_and_a_restart_agree_with_a_primary_under_maxmemory() {
    let grammar = Grammar::load(Some(FAMILIES));
    let seed = std::env::var("SLABLINE_DIFF_SEED").map_or(1, |seed| seed.parse().unwrap());
    let policy = ["allkeys-random", "allkeys-lru", "allkeys-lfu"][seed as usize % 3];
    let rng = &mut Rng::with_seed(seed);
    let limit = format!("--maxmemory {LIMIT_BYTES}");
    let primary = Server::start(&format!("{limit} --maxmemory-policy {policy} {PRIMARY} {COMMON}"));
    let replica = primary.start_replica(&format!("--maxmemory 1mb {}", other_config(rng)));
    let mut client = primary.connect();
    add_strings(&mut client, "live", LIMIT_BYTES / 2, rng);
    for round in 0..ROUNDS {
        run_round(&grammar, &primary, rng);
        if round == 1 {
            client.rewrite_log();
        }
    }
    assert_eq!(client.stat("evicted_keys"), 0, "seed {seed}");
    assert_all_agree(&primary, &replica, &format!("{limit} {}", other_config(rng)));

    add_strings(&mut client, "surplus", LIMIT_BYTES, rng);
    run_round(&grammar, &primary, rng);
    // The data must stand still to be compared.
    client.ok("CONFIG SET maxmemory 0");
    assert!(client.stat("evicted_keys") > 1000);
    assert_all_agree(&primary, &replica, &other_config(rng));
    assert_eq!(primary.syncs(), (1, 0));
}
