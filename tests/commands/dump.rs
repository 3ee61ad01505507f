use slabline_test_support::Reply;

use crate::transcript::{Conversation, START_MS, transcript};

/// Version 9, and no checksum.
const FOOTER: &str = r"\x09\x00\x00\x00\x00\x00\x00\x00\x00\x00";

/// Plays a transcript in which `$V` is a payload of the string `v`, and `$F` a footer.
#[track_caller]
fn with_payloads(text: &str) {
    transcript(&text.replace("$V", r#""\x00\x01v$F""#).replace("$F", FOOTER));
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}

#[test]
fn dump_gives_the_lowest_version_that_holds_the_value() {
    transcript(
        r#"
        DUMP k                         => $-1
        SET k v EX 100
        DUMP k                         => "\x00\x01v\t\x00..."
        HSET h f v
        DUMP h                         => "\x04\x01\x01f\x01v\t\x00..."
        HEXPIRE h 100 FIELDS 1 f
        DUMP h                         => "\x18...\x01f\x01v\x0c\x00..."
    "#,
    );
}

#[test]
fn restore_checks_in_the_order_of_redis() {
    with_payloads(
        r#"
        RESTORE k 0 $V                       => +OK
        RESTORE k x bad nosuch               => -ERR syntax error
        RESTORE k x bad                      => -BUSYKEY Target key name already exists.
        RESTORE j x bad                      => -ERR value is not an integer or out of range
        RESTORE j -1 bad                     => -ERR Invalid TTL value, must be >= 0
        RESTORE j 0 bad                      => -ERR DUMP payload version or checksum are wrong
        RESTORE j 0 $V IDLETIME -1           => -ERR Invalid IDLETIME value, must be >= 0
        RESTORE j 0 $V FREQ 256              => -ERR Invalid FREQ value, must be >= 0 and <= 255
        RESTORE j 0 $V FREQ 1 IDLETIME 1     => -ERR syntax error
        RESTORE j 0 $V IDLETIME              => -ERR syntax error
        EXISTS j                             => :0
    "#,
    );
}

#[test]
fn a_bad_payload_leaves_the_old_value() {
    with_payloads(
        r#"
        SET k old
        RESTORE k 0 "\x63\x01v$F" REPLACE                                  => -ERR Bad data format
        RESTORE k 0 "\x01\x00$F" REPLACE                                   => -ERR Bad data format
        RESTORE k 0 "\x02\x02\x01a\x01a$F" REPLACE                         => -ERR Bad data format
        RESTORE k 0 "\x02\x02\x011\xc0\x01$F" REPLACE                      => -ERR Bad data format
        RESTORE k 0 "\x04\x02\x01a\x01x\x01a\x01y$F" REPLACE               => -ERR Bad data format
        RESTORE k 0 "\x02\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x01a$F" REPLACE => -ERR Bad data format
        RESTORE k 0 "\x00\xc3\x01\x80\x7f\xff\xff\xff\x00$F" REPLACE       => -ERR Bad data format
        RESTORE k 0 "\x1c\x00$F" REPLACE                                   => -ERR Slabline cannot load an array
        GET k                                                              => "old"
    "#,
    );
}

#[test]
fn a_restored_deadline_holds_over_a_restart() {
    with_payloads(&format!(
        r#"
        RESTORE relative 500 $V
        RESTORE absolute {} $V ABSTTL
        SET gone old
        RESTORE gone 1 $V ABSTTL REPLACE     => +OK
        SET lasting old EX 1
        RESTORE lasting 0 $V REPLACE
        @advance 200ms
        @restart
        PTTL relative                        => :300
        PTTL absolute                        => :700
        PTTL gone                            => :-2
        PTTL lasting                         => :-1
    "#,
        START_MS + 900
    ));
}

#[test]
fn restore_sets_the_record_of_use_that_the_policy_keeps() {
    with_payloads(
        r#"
        RESTORE idle 0 $V IDLETIME 1000
        OBJECT IDLETIME idle                 => :1000
        RESTORE fresh 0 $V FREQ 100
        OBJECT IDLETIME fresh                => :0
        CONFIG SET maxmemory-policy allkeys-lfu
        RESTORE popular 0 $V FREQ 100
        OBJECT FREQ popular                  => :100
    "#,
    );
}

#[test]
fn restored_fields_expire_unasked() {
    let mut conversation = Conversation::new();
    conversation.play("HSETEX h PX 500 FIELDS 1 f v");
    let payload = quoted(conversation.run("DUMP h").bytes());
    conversation.play(&format!("FLUSHALL \n RESTORE h 0 {payload} \n HPTTL h FIELDS 1 f => *[:500]"));
    conversation.play("@advance 2000ms \n DBSIZE => :0");
}

#[test]
fn a_payload_that_only_one_peer_reads_is_logged_as_one_that_both_do() {
    let mut conversation = Conversation::new();
    conversation.play(r#"RESTORE k 0 "\x00\x01v\x0e\x00\xe3S\x16\xcdJ\x0b\x9e\xbf""#);
    let ours = conversation.run("DUMP k").text();
    assert_eq!(conversation.logged()[1..], [format!("RESTORE k 0 {ours} ABSTTL")]);
}

#[test]
fn a_payload_with_any_byte_changed_is_refused_or_gives_a_sound_value() {
    let mut conversation = Conversation::new();
    conversation.play(
        "
        CONFIG SET hash-max-listpack-entries 2 zset-max-listpack-entries 2
        RPUSH list a 1 300 b
        SADD set a b 1
        SADD ints 1 2 3
        HSET hash a 1 b 2 c 3
        HSETEX timed EX 100 FIELDS 2 a 1 b 2
        ZADD scored 1 a 2.5 b 2.5 c
    ",
    );
    conversation.play(&format!("SET text {}", "ab".repeat(50)));
    let (mut rng, mut refusals) = (fastrand::Rng::with_seed(1), 0);
    for key in ["list", "set", "ints", "hash", "timed", "scored", "text"] {
        let sound = conversation.run(&format!("DUMP {key}")).bytes().to_vec();
        let body = &sound[..sound.len() - 10];
        for position in (0..body.len()).cycle().take(400) {
            let mut changed = [body, &[12, 0], &[0; 8]].concat();
            changed[position] = if rng.bool() { rng.u8(..) } else { changed[position] ^ 1 << rng.u8(..8) };
            if conversation.run(&format!("RESTORE copy 0 {} REPLACE", quoted(&changed))).is_error() {
                refusals += 1;
            } else if let Reply::Bulk(again) = conversation.run("DUMP copy") {
                conversation.play(&format!("RESTORE copy 0 {} REPLACE => +OK", quoted(&again)));
            }
        }
    }
    assert!(refusals > 500, "{refusals}");
}

#[test]
fn migrate_checks_its_arguments_before_it_connects() {
    transcript(
        r#"
        MIGRATE 127.0.0.1 0 k 0 0                  => +NOKEY
        MIGRATE 127.0.0.1 0 "" 0 0 COPY KEYS a b   => +NOKEY
        MIGRATE 127.0.0.1 0 k x 0                  => -ERR value is not an integer or out of range
        MIGRATE 127.0.0.1 0 k 0 0 AUTH2 user       => -ERR syntax error
        MIGRATE 127.0.0.1 0 k 0 0 KEYS a           => -ERR When using MIGRATE KEYS option, ...
        COMMAND GETKEYS MIGRATE 127.0.0.1 0 k 0 0  => *["k"]
        COMMAND GETKEYS MIGRATE 127.0.0.1 0 "" 0 0 AUTH keys KEYS a b => *["a", "b"]
    "#,
    );
}
