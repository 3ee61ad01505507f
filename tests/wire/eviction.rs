//! `maxmemory` under each policy.

use std::ops::Range;

use slabline_test_support::{Client, Reply, Server, wait_until};

use crate::{KB, MB};

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";
const LIMIT_BYTES: usize = 8 * MB;
const VALUE_BYTES: usize = 4 * KB;
/// So many values alone reach the limit.
const CAPACITY: usize = LIMIT_BYTES / VALUE_BYTES;

fn start(policy: &str) -> (Server, Client) {
    let server = Server::start(&format!("--maxmemory {LIMIT_BYTES} --maxmemory-policy {policy}"));
    let client = server.connect();
    (server, client)
}

/// Writes in small batches, and returns how many writes were refused for lack of memory.
fn write(client: &mut Client, prefix: &str, numbers: Range<usize>, options: &str) -> usize {
    let value = "x".repeat(VALUE_BYTES);
    let mut refused = 0;
    for batch in numbers.collect::<Vec<_>>().chunks(16) {
        for reply in client.pipeline(batch.iter().map(|n| format!("SET {prefix}:{n} {value} {options}"))) {
            if reply != Reply::status("OK") {
                assert_eq!(reply, Reply::error(OOM));
                refused += 1;
            }
        }
    }
    refused
}

fn count(client: &mut Client, prefix: &str) -> usize {
    client.run(&format!("KEYS {prefix}:*")).items().len()
}

#[track_caller]
fn assert_full_but_within_the_limit(client: &mut Client, written: usize, policy: &str) {
    // Any command may evict, the ones that count too.
    let evicted_before = client.stat("evicted_keys");
    let held = client.run("DBSIZE").int() as usize;
    let evicted = evicted_before..=client.stat("evicted_keys");
    assert!((CAPACITY / 2..=CAPACITY).contains(&held), "{policy} holds {held} keys");
    assert!(evicted.contains(&(written - held)), "{policy} holds {held} of {written}, evicted {evicted:?}");
}

#[test]
fn allkeys_policies_make_room_for_every_write() {
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-lrm", "allkeys-random"] {
        let (_server, mut client) = start(policy);
        assert_eq!(write(&mut client, "key", 0..2 * CAPACITY, ""), 0, "{policy}");
        assert_full_but_within_the_limit(&mut client, 2 * CAPACITY, policy);
    }
}

#[test]
fn volatile_policies_evict_only_keys_with_a_ttl() {
    for policy in ["volatile-lru", "volatile-lfu", "volatile-lrm", "volatile-random", "volatile-ttl"] {
        let (_server, mut client) = start(policy);
        let lasting = CAPACITY / 4;
        assert_eq!(write(&mut client, "lasting", 0..lasting, ""), 0, "{policy}");
        assert_eq!(write(&mut client, "volatile", 0..CAPACITY, "EX 100000"), 0, "{policy}");
        assert_full_but_within_the_limit(&mut client, lasting + CAPACITY, policy);

        assert!(write(&mut client, "more", 0..CAPACITY, "") > 0, "{policy}");
        assert_eq!(count(&mut client, "volatile"), 0, "{policy}");
        assert_eq!(count(&mut client, "lasting"), lasting, "{policy}");
    }
}

#[test]
fn volatile_ttl_evicts_the_nearest_deadlines_first() {
    let (_server, mut client) = start("volatile-ttl");
    write(&mut client, "far", 0..200, "EX 9000000");
    write(&mut client, "near", 0..2 * CAPACITY, "EX 9000");
    assert!(count(&mut client, "far") >= 180);
}

#[test]
fn lfu_keeps_the_keys_that_are_read_often() {
    let (_server, mut client) = start("allkeys-lfu");
    write(&mut client, "hot", 0..200, "");
    client.pipeline((0..20_000).map(|n| format!("STRLEN hot:{}", n % 200)));
    write(&mut client, "cold", 0..2 * CAPACITY, "");
    assert!(count(&mut client, "hot") >= 180);
}

#[test]
fn lru_keeps_the_keys_read_last_and_lrm_those_written_last() {
    for (policy, kept, lost) in [("allkeys-lru", "read", "written"), ("allkeys-lrm", "written", "read")] {
        let (_server, mut client) = start(policy);
        let group = CAPACITY / 3;
        write(&mut client, "read", 0..group, "");
        wait_for_the_access_clock(&mut client);
        write(&mut client, "written", 0..group, "");
        wait_for_the_access_clock(&mut client);
        client.pipeline((0..group).map(|n| format!("STRLEN read:{n}")));
        wait_for_the_access_clock(&mut client);

        let mut next = 0;
        while client.stat("evicted_keys") < group / 2 {
            write(&mut client, "new", next..next + 16, "");
            next += 16;
        }
        let [kept, lost] = [kept, lost].map(|prefix| group - count(&mut client, prefix));
        assert!(kept * 3 < lost, "{policy} evicted {kept} keys that it should keep and {lost} others");
    }
}

fn wait_for_the_access_clock(client: &mut Client) {
    client.pipeline(["DEL clock", "SET clock 1"]);
    wait_until("the access clock to move", || client.run("OBJECT IDLETIME clock").int() > 0);
}

#[test]
fn noeviction_refuses_writes_until_there_is_room() {
    let (_server, mut client) = start("noeviction");
    let refused = write(&mut client, "key", 0..CAPACITY + 1, "");
    assert!(refused > 0);
    assert_full_but_within_the_limit(&mut client, CAPACITY + 1 - refused, "noeviction");
    assert_eq!(client.run("GET key:0").bytes().len(), VALUE_BYTES);

    client.pipeline((0..200).map(|n| format!("DEL key:{n}")));
    assert_eq!(write(&mut client, "later", 0..50, ""), 0);
}

#[test]
fn a_full_cache_accepts_values_of_any_other_size() {
    let (_server, mut client) = start("allkeys-lru");
    write(&mut client, "key", 0..CAPACITY, "");
    for len in [1, 60, 700, 20 * KB, 300 * KB, MB] {
        client.ok(&format!("SET size:{len} {}", "x".repeat(len)));
    }
}

#[test]
fn lowering_maxmemory_evicts_without_further_writes() {
    let (_server, mut client) = start("allkeys-lru");
    write(&mut client, "key", 0..CAPACITY, "");
    client.ok(&format!("CONFIG SET maxmemory {}", LIMIT_BYTES / 2));
    wait_until("half the keys to go", || client.run("DBSIZE").int() as usize <= CAPACITY / 2);
}

#[test]
fn members_trimmed_from_a_sorted_set_push_out_no_key_even_during_a_restart() {
    let server = Server::start("--maxmemory 8mb --maxmemory-policy allkeys-lru --appendonly yes");
    let mut client = server.connect();
    write(&mut client, "kept", 0..CAPACITY / 2, "");
    for rounds in (0..300).collect::<Vec<_>>().chunks(20) {
        client.pipeline(rounds.iter().flat_map(|round| {
            let members = (1000 * round..1000 * (round + 1)).map(|n| format!(" {n} member:{n}"));
            [format!("ZADD window{}", String::from_iter(members)), "ZREMRANGEBYRANK window 0 -5001".into()]
        }));
    }
    assert_eq!(client.stat("evicted_keys"), 0);
    let server = server.restart();
    let mut client = server.connect();
    assert_eq!((count(&mut client, "kept"), client.stat("evicted_keys")), (CAPACITY / 2, 0));
}

#[test]
fn resident_memory_stays_near_the_limit_over_any_number_of_databases() {
    for databases in [1, 16, 2000] {
        let server = Server::start(&format!(
            "--maxmemory 16mb --maxmemory-policy allkeys-lru --databases {databases}"
        ));
        let (mut client, mut rng) = (server.connect(), fastrand::Rng::with_seed(1));
        let empty_bytes = server.resident_bytes();
        for batch in 0..2000 {
            let select = format!("SELECT {}", rng.usize(..databases));
            let mut value = || "x".repeat(2f64.powf(3.0 + 11.0 * rng.f64()) as usize);
            client.pipeline(
                [select].into_iter().chain((0..16).map(|n| format!("SET {batch}:{n} {}", value()))),
            );
        }
        assert!(client.stat("evicted_keys") > 0);
        wait_until("the memory to settle", || {
            server.resident_bytes() < empty_bytes + 16 * MB * 11 / 10 + 12 * MB
        });
    }
}
