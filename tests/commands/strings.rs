//! Whole strings, and comparisons of them.

use crate::transcript::{Conversation, transcript};

#[test]
fn set_with_get_returns_the_old_string_whether_or_not_it_writes() {
    transcript(
        r#"
        SET owner ann NX GET  => $-1
        SET owner bob NX GET  => "ann"
        SET owner cy NX       => $-1
        SET vacant x XX GET   => $-1
        SET vacant x XX       => $-1
        SET owner dee xx get  => "ann"
        @restart
        MGET owner vacant     => *["dee", $-1]
    "#,
    );
}

#[test]
fn set_takes_repeated_options_but_not_conflicting_ones() {
    transcript(
        r#"
        SET k v NX NX EX junk EX 9      => +OK
        TTL k                           => :9
        SET k w NX XX                   => -ERR syntax error
        SET k w EX 1 PX 1               => -ERR syntax error
        SET k w EX 1 KEEPTTL            => -ERR syntax error
        SET k w PERSIST                 => -ERR syntax error
        SET k w EX                      => -ERR syntax error
        SET k w XX IFEQ v               => -ERR syntax error
        SET k w IFEQ v IFNE x           => -ERR syntax error
        SET k w EX 0 junk               => -ERR syntax error
        SET k w EX 0                    => -ERR invalid expire time in \'set\' command
        SET k w PX 9223372036854775807  => -ERR invalid expire time in \'set\' command
        SET k w EX 1.5                  => -ERR value is not an integer or out of range
        SETEX k -1 w                    => -ERR invalid expire time in \'setex\' command
        GET k                           => "v"
    "#,
    );
}

#[test]
fn a_new_string_drops_the_deadline_unless_told_to_keep_it() {
    transcript(
        r#"
        SETEX kept 10 a                  => +OK
        PSETEX dropped 10000 a           => +OK
        SET swapped a EXAT 2000000010    => +OK
        PSETEX brief 1500 a              => +OK
        @advance 1000ms
        SET kept b KEEPTTL               => +OK
        SET dropped b                    => +OK
        GETSET swapped b                 => "a"
        SETNX kept c                     => :0
        SETNX fresh c                    => :1
        @restart
        PTTL kept                        => :9000
        PTTL brief                       => :500
        PTTL dropped                     => :-1
        PTTL swapped                     => :-1
        MGET kept dropped swapped fresh  => *["b", "b", "b", "c"]
    "#,
    );
}

#[test]
fn a_deadline_that_has_passed_deletes_at_once() {
    transcript(
        r#"
        MSET a 1 b 2 c 3 d 4
        SET a x PXAT 2000000000000 GET  => "1"
        SET none x EXAT 1               => +OK
        GETEX b EXAT 1                  => "2"
        MSETEX 2 c x none x PXAT 1      => :1
        GETDEL d                        => "4"
        GETDEL d                        => $-1
        DBSIZE                          => :0
        @restart
        DBSIZE                          => :0
    "#,
    );
}

#[test]
fn getex_changes_only_the_deadline() {
    transcript(
        r#"
        MSET a 1 b 2
        GETEX a PX 700        => "1"
        GETEX a               => "1"
        GETEX b EX 5          => "2"
        GETEX b PERSIST       => "2"
        GETEX a KEEPTTL       => -ERR syntax error
        GETEX a PERSIST EX 1  => -ERR syntax error
        GETEX a EX 0          => -ERR invalid expire time in \'getex\' command
        GETEX none EX 0       => $-1
        @advance 200ms
        @restart
        PTTL a                => :500
        PTTL b                => :-1
    "#,
    );
}

#[test]
fn several_strings_are_stored_all_or_none() {
    transcript(
        r#"
        MSET a 1 b                   => -ERR wrong number of arguments for \'mset\' command
        MSETNX a 1 b                 => -ERR wrong number of arguments for \'msetnx\' command
        MSETNX a 1 a 2               => :1
        MSETNX b 1 a 3               => :0
        MSETEX 2 a 4 b 4 NX          => :0
        MSETEX 2 a 4 b 4 XX          => :0
        MGET a b                     => *["2", $-1]
        MSETEX 2 b 5 c 5 NX PX 900   => :1
        MSETEX 2 a 6 b 6 XX KEEPTTL  => :1
        MSETEX 0 a 1                 => -ERR invalid numkeys value
        MSETEX 2 a 1 b               => -ERR wrong number of key-value pairs
        MSETEX 1 a 1 GET             => -ERR syntax error
        MSETEX 1 a 1 IFEQ 6          => -ERR syntax error
        @advance 100ms
        @restart
        MGET a b c                   => *["6", "6", "5"]
        PTTL a                       => :-1
        PTTL b                       => :800
        PTTL c                       => :800
    "#,
    );
}

#[test]
fn set_compares_a_string_or_its_digest() {
    transcript(
        r#"
        SET k v IFEQ ""                  => $-1
        SET k v IFDEQ short              => $-1
        SET k v IFNE v                   => +OK
        DIGEST k                         => "f7042be43fb80714"
        DIGEST none                      => $-1
        SET k x IFNE v                   => $-1
        SET k x IFDNE f7042be43fb80714   => $-1
        SET k x IFDEQ f7 GET             => -ERR must be exactly 16 hexadecimal characters
        SET k 12 IFDEQ F7042BE43FB80714  => +OK
        SET k x IFEQ 012 GET             => "12"
        SET k y IFEQ 12 GET              => "12"
        @restart
        GET k                            => "y"
    "#,
    );
}

#[test]
fn delex_deletes_only_what_passes_its_comparison() {
    transcript(
        r#"
        MSET a v b v c v d v
        DELEX a IFEQ w                  => :0
        DELEX a IFDNE f7042be43fb80714  => :0
        DELEX a IFEQ                    => -ERR wrong number of arguments for \'delex\' command
        DELEX a WHEN v                  => -ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE
        DELEX none IFNE v               => :0
        DELEX b                         => :1
        DELEX c IFNE w                  => :1
        DELEX d IFDEQ f7042be43fb80714  => :1
        @restart
        KEYS *                          => *["a"]
    "#,
    );
}

#[test]
fn the_log_gets_plain_effects_that_redis_7_can_replay() {
    let mut conversation = Conversation::new();
    conversation.run("SET k 0");
    for (request, effects) in [
        ("SET k 1 IFEQ 0 GET", &["SET k 1"][..]),
        ("SET k 2 IFEQ 0", &[]),
        ("SETEX k 1 2", &["SET k 2 PXAT 2000000001000"]),
        ("INCRBYFLOAT k 1e0", &["SET k 3 KEEPTTL"]),
        ("INCREX k EX 5 ENX", &["SET k 4 KEEPTTL"]),
        ("INCREX k UBOUND 4", &[]),
        ("EXPIRE k 2 GT", &["PEXPIREAT k 2000000002000"]),
        ("GETEX k PERSIST", &["PERSIST k"]),
        ("GETEX k PERSIST", &[]),
        ("DELEX k IFEQ 4", &["DEL k"]),
        ("SET k 5 PXAT 1", &[]),
        (
            "MSETEX 2 a 1 b 2 NX PX 7",
            &["MULTI", "SET a 1 PXAT 2000000000007", "SET b 2 PXAT 2000000000007", "EXEC"],
        ),
        ("PEXPIRE a 0", &["DEL a"]),
    ] {
        let before = conversation.logged().len();
        conversation.run(request);
        assert_eq!(conversation.logged()[before..], *effects, "{request}");
    }
}
