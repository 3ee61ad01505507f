//! A data set with every type in every encoding, and a way to compare what two servers hold.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Client, Reply, quote};

/// A deadline in the year 2191.
const FAR_MS: u64 = 7_000_000_000_000;

/// Adds keys that start with `prefix` to databases 0 and 9. The files in `tests/fixtures` hold these keys.
#[track_caller]
pub fn fill(client: &mut Client, prefix: &str) {
    let each = |range: Range<i64>, words: fn(i64) -> String| range.map(words).collect::<Vec<_>>().join(" ");
    let long = "0123456789".repeat(30);
    let lines = [
        "SELECT 9".into(),
        "SET @elsewhere value".into(),
        "RPUSH @list in another database".into(),
        "SELECT 0".into(),
        "MSET @text hello @small 7 @wide 70000 @widest -9223372036854775808 @padded 007".into(),
        format!("SET @long {}", long.repeat(70)),
        format!("SET @{long} long-key"),
        format!("SET @expiring value PXAT {FAR_MS}"),
        "RPUSH @list a 1 -200 a 5000000000 1.5".into(),
        format!("RPUSH @list:large {} {} end", each(0..1500, |n| format!("item:{n} {n}")), long.repeat(30)),
        "SADD @set b a 1".into(),
        "SADD @set:ints 3 -70000 5000000000".into(),
        format!("SADD @set:many-ints {}", each(0..600, |n| (n * 77).to_string())),
        format!("SADD @set:large {long} {}", each(0..600, |n| format!("m{n}"))),
        "HSET @hash name value 1 2".into(),
        format!("HSET @hash:wide field {long}"),
        format!("HSET @hash:large {}", each(0..700, |n| format!("f{n} {}", n * n))),
        format!("PEXPIREAT @hash:large {FAR_MS}"),
        "ZADD @scored 1 one -inf low inf high 0.1 tenth 1 10 1 9 1e100 vast".into(),
        format!("ZADD @scored:large {}", each(0..900, |n| format!("{}.25 m{n}", n * 37 % 101))),
    ];
    run_all(client, prefix, &lines);
    let (binary, empty) = ([prefix.as_bytes(), b"\0\xff\r\n"].concat(), format!("{prefix}empty"));
    assert!(!client.call(&[b"MSET", &binary[..], b"\r\n#\0\xfe", empty.as_bytes(), b""]).is_error());
}

/// Adds hashes, small and large, in which some fields have deadlines.
#[track_caller]
pub fn fill_field_deadlines(client: &mut Client, prefix: &str) {
    let fields: String = (0..700).map(|n| format!(" f{n} v{n}")).collect();
    let lines = [
        "HSET @timed a 1 b 2 c 3".into(),
        format!("HPEXPIREAT @timed {FAR_MS} FIELDS 1 b"),
        format!("HSET @timed:large {fields}"),
        format!("HPEXPIREAT @timed:large {} FIELDS 3 f0 f300 f699", FAR_MS + 5),
        format!("HPEXPIREAT @timed:large {FAR_MS} FIELDS 1 f513"),
    ];
    run_all(client, prefix, &lines);
}

/// Adds streams: empty, plain, and of several nodes with gaps, groups and pending entries.
#[track_caller]
pub fn fill_streams(client: &mut Client, prefix: &str) {
    let entry = |n: i64| match n % 7 {
        0 => format!("XADD @stream {n}-1 other {} 5 {}", "0123456789".repeat(n as usize), -n.pow(7)),
        _ => format!("XADD @stream {n}-1 name v{n} number {}", n.pow(5)),
    };
    let changes = [
        "XADD @stream:plain 18446744073709551615-18446744073709551615 a 1",
        "XADD @stream:spread 1-18446744073709551615 a 1",
        "XADD @stream:spread 18446744073709551614-0 a 1",
        "XADD @stream:emptied MAXLEN 0 * a 1",
        "XGROUP CREATE @stream:unused idle $ MKSTREAM",
        "XGROUP CREATE @stream readers 0",
        "XGROUP CREATE @stream 7 100",
        "XREADGROUP GROUP readers ann COUNT 40 STREAMS @stream >",
        "XREADGROUP GROUP readers 12 COUNT 5 STREAMS @stream >",
        "XREADGROUP GROUP 7 bob COUNT 3 NOACK STREAMS @stream >",
        "XGROUP CREATECONSUMER @stream readers idle",
        "XCLAIM @stream readers 12 0 6-1 30-1",
        "XAUTOCLAIM @stream readers cy 0 31 COUNT 2",
        "XACK @stream readers 1-1 2-1 3-1 33-1",
        "XTRIM @stream MINID 3",
        "XDEL @stream 33-1 150-1 260-1",
        "PEXPIRE @stream 90000000",
    ];
    run_all(client, prefix, &(1..=260).map(entry).chain(changes.map(String::from)).collect::<Vec<_>>());
}

#[track_caller]
fn run_all(client: &mut Client, prefix: &str, lines: &[String]) {
    let replies = client.pipeline(lines.iter().map(|line| line.replace('@', prefix)));
    assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
}

/// Each key's type, deadline and value, by database and name.
#[derive(Debug, Default)]
pub struct Contents(BTreeMap<(usize, Vec<u8>), [Reply; 3]>);

impl Contents {
    /// Leaves database 0 selected.
    #[track_caller]
    pub fn of(client: &mut Client) -> Self {
        let mut contents = Self::default();
        for db in (0..16).rev() {
            client.ok(&format!("SELECT {db}"));
            for key in client.run("KEYS *").items().iter().map(Reply::bytes) {
                let (kind, deadline) = (client.call(&[b"TYPE", key]), client.call(&[b"PEXPIRETIME", key]));
                let value = read_value(client, &kind.text(), key);
                contents.0.insert((db, key.to_vec()), [kind, deadline, value]);
            }
        }
        contents
    }

    /// Asserts that a server holds just this, which must be something.
    #[track_caller]
    pub fn assert_held_by(&self, client: &mut Client) {
        self.assert_either_held_by(self, client);
    }

    /// The same, but any key may be as `other` has it.
    #[track_caller]
    pub fn assert_either_held_by(&self, other: &Self, client: &mut Client) {
        assert!(!self.0.is_empty(), "there is nothing to compare");
        let found = Self::of(client);
        for place @ (db, key) in self.0.keys().chain(found.0.keys()) {
            if found.0.get(place) != other.0.get(place) {
                assert_eq!(found.0.get(place), self.0.get(place), "{} in database {db}", quote(key));
            }
        }
    }
}

/// The fields of `XINFO STREAM FULL` that every server has, and that a log keeps.
fn lasting_fields(map: &Reply) -> Reply {
    let fields = map.items().chunks(2).filter_map(|field| match &*field[0].text() {
        "groups" | "consumers" => Some(Reply::Array(field[1].items().iter().map(lasting_fields).collect())),
        "last-generated-id"
        | "max-deleted-entry-id"
        | "entries-added"
        | "recorded-first-entry-id"
        | "entries"
        | "name"
        | "last-delivered-id"
        | "entries-read"
        | "pending" => Some(field[1].clone()),
        _ => None,
    });
    Reply::Array(fields.collect())
}

fn read_value(client: &mut Client, kind: &str, key: &[u8]) -> Reply {
    let sorted = |reply: Reply| {
        let mut items = reply.items().to_vec();
        items.sort();
        items
    };
    match kind {
        "string" => client.call(&[b"GET", key]),
        "list" => client.call(&[b"LRANGE", key, b"0", b"-1"]),
        "set" => Reply::Array(sorted(client.call(&[b"SMEMBERS", key]))),
        "zset" => {
            let entries = client.call(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]);
            // Servers spell a score in different ways.
            let respelled =
                |score: &Reply| Reply::bulk(format!("{:e}", score.text().parse::<f64>().unwrap()));
            Reply::Array(
                entries.items().chunks(2).flat_map(|pair| [pair[0].clone(), respelled(&pair[1])]).collect(),
            )
        }
        "hash" => {
            let fields = sorted(client.call(&[b"HKEYS", key]));
            let (names, count): (Vec<_>, _) =
                (fields.iter().map(Reply::bytes).collect(), fields.len().to_string());
            let values = client.call(&[&[b"HMGET", key], &names[..]].concat());
            let deadlines =
                client.call(&[&[b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()], &names[..]].concat());
            Reply::Array(vec![Reply::Array(fields), values, deadlines])
        }
        "stream" => lasting_fields(&client.call(&[&b"XINFO"[..], b"STREAM", key, b"FULL", b"COUNT", b"0"])),
        _ => panic!("{} has the type {kind}", quote(key)),
    }
}
