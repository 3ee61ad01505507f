//! Keys of any type, and whole databases.

use std::collections::BTreeSet;

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn a_repeated_key_exists_twice_but_is_deleted_once() {
    transcript(
        r#"
        RANDOMKEY        => $-1
        SET k v
        RANDOMKEY        => "k"
        TYPE k           => +string
        TYPE none        => +none
        EXISTS k k none  => :2
        TOUCH k k none   => :2
        UNLINK k k none  => :1
        DEL k            => :0
    "#,
    );
}

#[test]
fn a_renamed_key_brings_its_own_deadline_or_none() {
    transcript(
        r#"
        SET a 1 PX 900
        SET lasting 2
        SET target 3 PX 5
        RENAME a b                 => +OK
        RENAME b b                 => +OK
        RENAMENX b b               => :0
        RENAMENX b lasting         => :0
        RENAMENX b c               => :1
        RENAME lasting target      => +OK
        RENAME none none           => -ERR no such key
        RENAMENX none c            => -ERR no such key
        @restart
        MGET a b c lasting target  => *[$-1, $-1, "1", $-1, "2"]
        PTTL c                     => :900
        PTTL target                => :-1
    "#,
    );
}

#[test]
fn a_copy_changes_apart_from_its_source() {
    transcript(
        r#"
        SETRANGE long 100000 a
        PEXPIRE long 900
        SET taken x
        COPY long taken          => :0
        COPY none taken REPLACE  => :0
        COPY long taken REPLACE  => :1
        COPY long long DB 2      => :1
        SETRANGE long 100000 b
        COPY long long DB 0      => -ERR source and destination objects are the same
        COPY long x DB 16        => -ERR DB index is out of range
        COPY long x DB           => -ERR syntax error
        GETRANGE taken -1 -1     => "a"
        @restart
        SELECT 2
        GETRANGE long -1 -1      => "a"
        PTTL long                => :900
    "#,
    );
}

#[test]
fn move_needs_the_name_to_be_free() {
    transcript(
        r#"
        b> SELECT 1
        b> SET k theirs PX 10
        SET k ours PX 900
        MOVE k 1           => :0
        MOVE none 1        => :0
        MOVE k 0           => -ERR source and destination objects are the same
        MOVE k -1          => -ERR DB index is out of range
        MOVE k 4294967297  => -ERR value is out of range, value must between -2147483648 and 2147483647
        @advance 11ms
        MOVE k 1           => :1
        @restart
        DBSIZE             => :0
        SELECT 1
        GET k              => "ours"
        PTTL k             => :889
    "#,
    );
}

#[test]
fn databases_are_swapped_and_emptied_for_every_client() {
    transcript(
        r#"
        MSET a 1 b 1
        b> SELECT 1
        b> SET c 1
        SWAPDB 0 1          => +OK
        b> DBSIZE           => :2
        SWAPDB x 1          => -ERR invalid first DB index
        SWAPDB 99 x         => -ERR invalid second DB index
        SWAPDB 0 16         => -ERR DB index is out of range
        FLUSHDB SYNC ASYNC  => -ERR syntax error
        FLUSHDB async       => +OK
        @restart
        DBSIZE              => :0
        b> SELECT 1
        b> DBSIZE           => :2
        FLUSHALL NOW        => -ERR syntax error
        FLUSHALL SYNC       => +OK
        @restart
        SELECT 1
        DBSIZE              => :0
    "#,
    );
}

#[test]
fn patterns_are_globs_with_escapes() {
    transcript(
        r#"
        SET a? v
        KEYS a\?                      => *["a?"]
        KEYS A?                       => *[]
        KEYS a                        => *[]
        KEYS [^a]*                    => *[]
        KEYS [!a]*                    => *["a?"]
        KEYS [c-a]?                   => *["a?"]
        SCAN 0 MATCH a\? TYPE STRING  => *["0", *["a?"]]
        SCAN 0 MATCH b*               => *["0", *[]]
        SCAN 0 TYPE list              => *["0", *[]]
        SCAN -1                       => -ERR invalid cursor
        SCAN 18446744073709551616     => -ERR invalid cursor
        SCAN 0 COUNT 0                => -ERR syntax error
        SCAN 0 MATCH                  => -ERR syntax error
        SCAN 0 NOVALUES               => -ERR NOVALUES option can only be used in HSCAN
    "#,
    );
}

#[test]
fn looking_at_a_key_is_not_a_use() {
    transcript(
        r#"
        MSET n 12 s text
        SETRANGE long 44 x
        OBJECT ENCODING n     => "int"
        OBJECT ENCODING s     => "embstr"
        OBJECT ENCODING long  => "raw"
        OBJECT ENCODING none  => $-1
        OBJECT REFCOUNT n     => :1
        @advance 5000ms
        EXISTS s
        TYPE s
        TTL s
        KEYS s
        OBJECT IDLETIME s     => :5
        TOUCH s
        OBJECT IDLETIME s     => :0
        OBJECT FREQ s         => -ERR An LFU maxmemory policy is not selected, access frequency not tracked...
        CONFIG SET maxmemory-policy allkeys-lfu
        SET new v
        OBJECT FREQ new       => :5
        OBJECT IDLETIME new   => -ERR An LFU maxmemory policy is selected, idle time not tracked...
        OBJECT IDLETIME none  => $-1
        OBJECT HELP           => *[+OBJECT <subcommand>...+ENCODING key...
    "#,
    );
}

#[test]
fn scan_meets_every_lasting_key_while_others_are_added() {
    let mut conversation = Conversation::new();
    let lasting: BTreeSet<_> = (0..500).map(|n| format!("lasting:{n}")).collect();
    for key in &lasting {
        conversation.run(&format!("SET {key} v"));
    }
    let (mut met, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for pages in 1.. {
        let page = conversation.run(&format!("SCAN {cursor} MATCH lasting:*"));
        met.extend(page.items()[1].items().iter().map(Reply::text));
        cursor = page.items()[0].text();
        if cursor == "0" {
            assert!(pages > 10, "COUNT bounds a page");
            break;
        }
        conversation.run(&format!("MSET a:{pages} v b:{pages} v c:{pages} v"));
    }
    assert_eq!(met, lasting);
    assert_eq!(conversation.run("KEYS l*").items().len(), lasting.len());
}

#[test]
fn only_lookups_that_read_count_as_hits_or_misses() {
    let mut conversation = Conversation::new();
    conversation.run("SET k 1");
    for (request, hits, misses) in [
        ("MGET k none", 1, 1),
        ("EXISTS k none", 1, 1),
        ("TTL none", 0, 1),
        ("SET k 1 GET", 1, 0),
        ("SET k 1 IFEQ 1", 1, 0),
        ("SET none 1 IFEQ 1", 0, 0),
        ("GETEX none", 0, 1),
        ("DELEX none IFEQ 1", 0, 1),
        ("COPY k other", 1, 0),
        ("SET k 1 NX", 0, 0),
        ("INCR k", 0, 0),
        ("EXPIRE k 9", 0, 0),
        ("RENAMENX k other", 0, 0),
        ("KEYS k", 0, 0),
        ("DEL k none", 0, 0),
    ] {
        conversation.store.reset_stats();
        conversation.run(request);
        let stats = conversation.store.stats();
        assert_eq!((stats.hits, stats.misses), (hits, misses), "{request}");
    }
}
