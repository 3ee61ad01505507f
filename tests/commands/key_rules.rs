//! `KEYRULE`, and what rules do to writes and to eviction.

use std::collections::BTreeSet;

use crate::transcript::{Conversation, transcript};

#[test]
fn rules_are_set_listed_and_removed() {
    transcript(
        r#"
        KEYRULE LIST                                   => *[]
        KEYRULE SET b: jitter 10% EVICT no             => +OK
        KEYRULE SET a: max-bytes 1                     => +OK
        KEYRULE SET a: max-bytes 1kb max-elements 5    => +OK
        KEYRULE LIST => *[*["prefix", "a:", "jitter", :0, "max-bytes", :1024, "max-elements", :5, "evict", "yes"], *["prefix", "b:", "jitter", :10, ... "evict", "no"]]
        KEYRULE SET a: jitter -1                       => -ERR jitter takes a percentage from 0 to 1000
        KEYRULE SET a: max-bytes                       => -ERR max-bytes takes a size, such as 64kb
        KEYRULE SET a: ttl 5                           => -ERR a rule...s options are ...
        KEYRULE DEL a:                                 => :1
        KEYRULE DEL a:                                 => :0
    "#,
    );
}

#[test]
fn jitter_only_lengthens_relative_ttls_and_the_log_has_the_result() {
    let mut talk = Conversation::new();
    talk.play("KEYRULE SET j: jitter 10\n KEYRULE SET j:exact:");
    for (write, read) in [
        ("SET K v EX 100", "PTTL K"),
        ("PSETEX K 100000 v", "PTTL K"),
        ("MSETEX 2 other v K v PX 100000", "PTTL K"),
        ("SET K v; EXPIRE K 100", "PTTL K"),
        ("SET K v; GETEX K EX 100", "PTTL K"),
        ("DEL K; HSET K f v; HEXPIRE K 100 FIELDS 1 f", "HPTTL K FIELDS 1 f"),
        ("DEL K; HSETEX K EX 100 FIELDS 1 f v", "HPTTL K FIELDS 1 f"),
    ] {
        let ttl_of = |talk: &mut Conversation, key: &str| {
            let reply = talk.run(&read.replace(" K", &format!(" {key}")));
            if read.starts_with('H') { reply.items()[0].int() } else { reply.int() }
        };
        let mut ttls_of = |key: &str| {
            BTreeSet::from_iter((0..20).map(|_| {
                talk.play(&write.replace(" K", &format!(" {key}")).replace(';', "\n"));
                ttl_of(&mut talk, key)
            }))
        };
        assert_eq!([ttls_of("j:exact:1"), ttls_of("plain")], [[100_000].into(), [100_000].into()], "{write}");
        let ttls = ttls_of("j:1");
        assert!(
            ttls.len() > 10 && ttls.iter().all(|ttl| (100_000..=110_000).contains(ttl)),
            "{write}: {ttls:?}"
        );
        let last = ttl_of(&mut talk, "j:1");
        talk.restart();
        assert_eq!(ttl_of(&mut talk, "j:1"), last, "{write}");
    }
    talk.play(
        "SET j:2 v PXAT 2000000100000\n PTTL j:2 => :100000\n EXPIRE j:2 0 => :1\n EXISTS j:2 => :0
         SET j:2 v PX 9223370036854775000\n PEXPIRETIME j:2 => :9223372036854775000",
    );
}

#[test]
fn a_write_past_a_limit_changes_nothing() {
    let mut talk = Conversation::new();
    talk.play(
        "SET r:text 12345678 EX 100\n RPUSH r:list a b c\n SADD r:set a b c\n ZADD r:zset 1 a 2 b 3 c
         HSET r:hash a 1 b 2 c 3\n XADD r:stream 1 f v\n XADD r:stream 2 f v\n XADD r:stream 3 f v
         RPUSH list 1 2 3 4\n SADD set 1 2 3 4\n SET text 123456789
         KEYRULE SET r: max-elements 3\n KEYRULE SET r:text max-bytes 8\n w> WATCH r:text r:list list r:new",
    );
    let keys = ["r:text", "r:list", "r:set", "r:zset", "r:hash", "r:stream", "list", "set", "text", "r:new"];
    let state = |talk: &mut Conversation| {
        (keys.map(|key| [talk.run(&format!("DUMP {key}")), talk.run(&format!("PTTL {key}"))]), talk.logged())
    };
    let before = state(&mut talk);
    let lengthen = [
        "SET r:text 123456789",
        "APPEND r:text x",
        "SETRANGE r:text 8 x",
        "SETBIT r:text 64 1",
        "INCRBY r:text 99999999",
        "BITFIELD r:text SET u8 0 1 SET u8 #8 1",
        "MSET text x r:text 123456789",
        "RENAME text r:text",
        "BITOP OR r:text text",
        "COPY text r:text DB 1",
        "SETEX r:text 5 123456789",
    ];
    for write in lengthen {
        talk.play(&format!(
            "{write} => -ERR the key would grow past max-bytes 8 of the key rule ...r:text..."
        ));
    }
    let add = [
        "RPUSH r:list d",
        "LINSERT r:list BEFORE a d",
        "LMOVE list r:list LEFT LEFT",
        "BLMOVE list r:list LEFT LEFT 0",
        "SADD r:set a d",
        "SMOVE set r:set 1",
        "SUNIONSTORE r:new set",
        "SORT list STORE r:list",
        "ZADD r:zset 9 a 4 d",
        "ZINCRBY r:zset 1 d",
        "HSET r:hash a 9 d 4",
        "HSETEX r:hash EX 5 FIELDS 1 d 4",
        "XADD r:stream * f v",
        "COPY list r:new",
        "GEOADD r:zset 1 1 d",
    ];
    for write in add {
        talk.play(&format!(
            "{write} => -ERR the key would grow past max-elements 3 of the key rule ...r:..."
        ));
    }
    assert!(state(&mut talk) == before);
    talk.play(
        r#"
        w> MULTI
        w> RPUSH r:list d
        w> INCR count
        w> EXEC                                        => *[-ERR the key would grow ..., :1]
        EVAL "return redis.call('sadd', 'r:set', 'd')" 0 => -ERR the key would grow ...
        SADD r:set a b c                               => :0
        XADD r:stream MAXLEN 3 4 f v                   => "4-0"
        LMOVE r:list r:list LEFT RIGHT                 => "a"
        SETRANGE r:text 7 x                            => :8
        @restart
        MGET count r:text                              => *["1", "1234567x"]
    "#,
    );
}

#[test]
fn a_key_that_is_past_its_limit_loads_and_shrinks() {
    transcript(
        r#"
        RPUSH r:list a b c d
        SET r:text 123456
        KEYRULE SET r: max-elements 2 max-bytes 3
        @restart
        LPOP r:list                                    => "a"
        LSET r:list 0 x                                => +OK
        EXPIRE r:list 100                              => :1
        RPUSH r:list e                                 => -ERR the key would grow ...
        SET r:text 12345                               => +OK
        SETRANGE r:text 0 x                            => :5
        APPEND r:text x                                => -ERR the key would grow ...
    "#,
    );
}

#[test]
fn a_collection_fills_up_to_max_bytes_and_no_further() {
    for write in ["RPUSH r", "SADD r", "HSET r N", "ZADD r 1", "XADD r * f"] {
        for (limit, value_len) in [(3000, 5), (100_000, 20), (300_000, 2000)] {
            let mut talk = Conversation::new();
            talk.play(&format!("KEYRULE SET r max-bytes {limit}"));
            let mut adds = (0..).map(|n| format!("{} v{n:0value_len$}", write.replace('N', &n.to_string())));
            adds.find(|add| talk.run(add).is_error());
            let bytes = talk.run("MEMORY USAGE r").int();
            assert!(bytes <= limit && bytes > limit / 4, "{write}: {bytes} of {limit}");
        }
    }
}

#[test]
fn a_change_of_encoding_does_not_pass_max_bytes() {
    let mut talk = Conversation::new();
    let members: String = (0..20_000).map(|number| format!(" {number}")).collect();
    talk.play(&format!("CONFIG SET set-max-intset-entries 20000\n SADD r{members}"));
    let limit = talk.run("MEMORY USAGE r").int() + 70_000;
    talk.play(&format!("KEYRULE SET r max-bytes {limit}\n SADD r text => -ERR the key would grow ..."));
}

#[test]
fn a_full_list_can_be_rotated() {
    let mut talk = Conversation::new();
    let items: String = (0..1500).map(|number| format!(" item:{number}")).collect();
    talk.play(&format!("RPUSH r{items}\n KEYRULE SET r max-bytes 1"));
    (0..1500).for_each(|_| talk.play("LMOVE r r LEFT RIGHT"));
}

#[test]
fn spared_keys_are_never_evicted_and_fill_the_server() {
    for (policy, ttl) in
        [("allkeys-lru", ""), ("allkeys-random", ""), ("volatile-ttl", "EX 999"), ("volatile-lfu", "EX 999")]
    {
        let mut talk = Conversation::new();
        talk.play(&format!("CONFIG SET maxmemory 1mb maxmemory-policy {policy}\n KEYRULE SET job: evict no"));
        let (value, mut jobs) = ("x".repeat(400), 0);
        let mut set = |key: String| {
            let request = ["SET", &key, &value].into_iter().chain(ttl.split_whitespace());
            !talk.call("a", &Vec::from_iter(request))[0].is_error()
        };
        loop {
            set(format!("cache:{jobs}"));
            if !set(format!("job:{jobs}")) {
                break;
            }
            jobs += 1;
        }
        assert!(talk.store.memory_bytes() < 1_050_000, "{policy}");
        talk.play(&format!(
            "SET job:x x => -OOM ...\n KEYS cache:* => *[]\n DBSIZE => :{jobs}\n CONFIG SET maxmemory 900kb\n @advance 200ms"
        ));
        talk.play("RENAME job:1 cache:1\n @advance 200ms\n EXISTS cache:1 => :0\n KEYRULE DEL job:\n @advance 200ms\n SET job:x x => +OK");
    }
}
