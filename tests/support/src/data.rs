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
        assert!(!self.0.is_empty(), "there is nothing to compare");
        let found = Self::of(client);
        for place @ (db, key) in self.0.keys().chain(found.0.keys()) {
            assert_eq!(found.0.get(place), self.0.get(place), "{} in database {db}", quote(key));
        }
    }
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
        _ => panic!("{} has the type {kind}", quote(key)),
    }
}
