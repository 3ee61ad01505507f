//! Debian's twemproxy spreads keys over three servers, on both protocols.

use std::process::{Command, Stdio};
use std::{env, fs};

use slabline_test_support::memcached::MemcachedPort;
use slabline_test_support::{Client, Folder, Port, Process, Reply, wait_for};

const KEYS: usize = 300;

/// Both pools give a shard the same name, so a key has the same place in either.
fn pool(name: &str, listen: &Port, is_redis: bool, shards: [&Port; 3]) -> String {
    let servers: String =
        (1..).zip(shards).map(|(number, port)| format!("    - 127.0.0.1:{port}:1 shard{number}\n")).collect();
    format!(
        "{name}:\n  listen: 127.0.0.1:{listen}\n  redis: {is_redis}\n  hash: fnv1a_64\n  hash_tag: \"{{}}\"\n  \
         distribution: ketama\n  servers:\n{servers}"
    )
}

#[test]
fn keys_are_spread_over_three_shards_on_both_protocols() {
    let ports = [(); 3].map(|()| MemcachedPort::reserve());
    let shards = ports.each_ref().map(|port| port.start(""));
    let (folder, [redis, memcached, stats]) = (Folder::default(), [(); 3].map(|()| Port::reserve()));
    let config = pool("redis", &redis, true, shards.each_ref().map(|shard| shard.port()))
        + &pool("memcached", &memcached, false, ports.each_ref().map(|port| &port.0));
    fs::write(folder.path("pools.yml"), config).unwrap();
    let mut command = Command::new("nutcracker");
    command.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin").stdin(Stdio::null());
    command.arg("-c").arg(folder.path("pools.yml")).args(["-a", "127.0.0.1", "-s", &stats.to_string()]);
    let _proxy = Process::spawn(&mut command);
    let [mut redis, mut memcached] = [redis.address(), memcached.address()]
        .map(|address| wait_for("twemproxy", || Client::tcp(address).ok()));

    let each = |words: &dyn Fn(usize) -> String| (0..KEYS).map(words).collect::<String>();
    redis.ok(&format!("MSET{}", each(&|n| format!(" r:{n} {n:03}"))));
    memcached.converse(&each(&|n| format!("set m:{n} 7 0 3|{n:03}|")), &"STORED|".repeat(KEYS));
    let counts = shards.each_ref().map(|shard| shard.connect().run("DBSIZE").int());
    assert!(
        counts.iter().all(|&count| count > 0) && counts.iter().sum::<i64>() == 2 * KEYS as i64,
        "{counts:?}"
    );

    let values = Vec::from_iter((0..KEYS).map(|n| Reply::bulk(format!("{n:03}"))));
    for (prefix, flags) in [("r", 0), ("m", 7)] {
        let keys = each(&|n| format!(" {prefix}:{n}"));
        assert_eq!(redis.run(&format!("MGET{keys}")).items(), values);
        assert_eq!(redis.pipeline((0..KEYS).map(|n| format!("GET {prefix}:{n}"))), values);
        let items = each(&|n| format!("VALUE {prefix}:{n} {flags} 3|{n:03}|"));
        memcached.converse(&format!("get{keys}|"), &format!("{items}END|"));
    }
    memcached.converse("incr m:150 1|touch m:1 100|delete m:2|get m:2|", "151|TOUCHED|DELETED|END|");
    let tagged =
        redis.pipeline(["SADD {user}:a 1 2", "SADD {user}:b 2 3", "SINTERSTORE {user}:c {user}:a {user}:b"]);
    assert_eq!(tagged[2], Reply::Int(1));
    assert_eq!(redis.call(&["EVAL", "return redis.call('SCARD', KEYS[1])", "1", "{user}:c"]), Reply::Int(1));
    assert_eq!(redis.run(&format!("DEL{}", each(&|n| format!(" r:{n}")))), Reply::Int(KEYS as i64));
}
