use crate::transcript::{Conversation, transcript};

#[test]
fn setbit_grows_a_string_and_keeps_its_deadline() {
    transcript(
        r#"
        SET b 1 EX 10
        SETBIT b 6 1            => :0
        SETBIT b 6 1            => :1
        GET b                   => "3"
        SETBIT b 800000 0       => :0
        SETBIT b 799999 1       => :0
        @restart
        STRLEN b                => :100001
        TTL b                   => :10
        GETBIT b 799999         => :1
        GETBIT b 4294967295     => :0
        BITCOUNT b              => :5
        BITPOS b 1 1            => :799999
        SETBIT none 4294967296 1 => -ERR bit offset is not an integer or out of range
        SETBIT none -1 1        => -ERR bit offset is not an integer or out of range
        SETBIT none 0 2         => -ERR bit is not an integer or out of range
        GETBIT none 0           => :0
        EXISTS none             => :0
        "#,
    );
}

#[test]
fn ranges_are_in_bytes_or_bits() {
    transcript(
        r#"
        SETBIT b 8 1
        BITCOUNT b 15 15 BIT  => :0
        BITCOUNT b 8 15 BIT   => :1
        BITCOUNT b 1 0        => :0
        BITCOUNT b -1 -1      => :1
        BITCOUNT b 0          => -ERR syntax error
        BITCOUNT b 0 1 WORD   => -ERR syntax error
        BITPOS b 1 9 -1 BIT   => :-1
        BITPOS b 0 8 15 BIT   => :9
        BITPOS b 2            => -ERR The bit argument must be 1 or 0.
        SET x x
        BITCOUNT x -6 -5      => :4
        BITCOUNT x -5 -6      => :0
        BITPOS x 1 -5 -6      => :1
        "#,
    );
}

#[test]
fn zeros_follow_a_string_unless_an_end_is_given() {
    transcript(
        r#"
        MSET b "\xff\xff" empty ""
        BITPOS b 0       => :16
        BITPOS b 0 1     => :16
        BITPOS b 0 2     => :-1
        BITPOS b 0 0 -1  => :-1
        BITPOS empty 0   => :-1
        BITPOS none 0    => :0
        BITPOS none 1    => :-1
        "#,
    );
}

#[test]
fn bitop_pads_short_sources_with_zeros() {
    let mut conversation = Conversation::new();
    conversation.play(r#"MSET a "\x0f\x01" b "\x33" c "\x55\x03\x07""#);
    for (operation, expected) in [
        ("AND", r"\x01\x00\x00"),
        ("OR", r"\x7f\x03\x07"),
        ("XOR", r"\x69\x02\x07"),
        ("DIFF", r"\x08\x00\x00"),
        ("DIFF1", r"\x70\x02\x07"),
        ("ANDOR", r"\x07\x01\x00"),
        ("ONE", r"\x68\x02\x07"),
    ] {
        conversation.play(&format!("BITOP {operation} d a b c => :3\n@restart\nSET e \"{expected}\""));
        assert_eq!(conversation.run("GET d"), conversation.run("GET e"), "{operation}");
    }
    let logged = conversation.logged();
    assert_eq!(logged.iter().filter(|request| request.starts_with("BITOP")).count(), 3);
}

#[test]
fn bitop_replaces_its_destination() {
    transcript(
        r#"
        SET a "\x9e" EX 10
        BITOP NOT a a       => :1
        GET a               => "a"
        TTL a               => :-1
        HSET h f v
        BITOP OR a a h      => -WRONGTYPE ...
        BITOP NOT a a a     => -ERR BITOP NOT must be called with a single source key.
        BITOP diff1 a a     => -ERR BITOP DIFF1 must be called with at least two source keys.
        BITOP NAND a a      => -ERR syntax error
        BITOP OR h a        => :1
        BITOP OR a none     => :0
        @restart
        MGET a h            => *[$-1, "a"]
        DBSIZE              => :1
        "#,
    );
}

#[test]
fn bitfield_overflows_as_told() {
    transcript(
        r#"
        BITFIELD b SET i64 0 9223372036854775800       => *[:0]
        BITFIELD b OVERFLOW FAIL INCRBY i64 0 100      => *[$-1]
        BITFIELD b OVERFLOW SAT INCRBY i64 0 100       => *[:9223372036854775807]
        BITFIELD b OVERFLOW WRAP INCRBY i64 0 1        => *[:-9223372036854775808]
        BITFIELD b OVERFLOW SAT INCRBY i64 0 -1        => *[:-9223372036854775808]
        BITFIELD b GET u64 0                           => -ERR Invalid bitfield type...
        BITFIELD c SET i64 3 -2 GET u63 3 GET i5 #13   => *[:0, :9223372036854775807, :-16]
        BITFIELD d INCRBY u2 0 5 OVERFLOW SAT INCRBY u2 0 -5 SET u2 0 -1 GET u2 0 => *[:1, :0, :0, :3]
        BITFIELD e OVERFLOW SAT SET i8 0 -9223372036854775808 GET i8 0 => *[:0, :-128]
        BITFIELD f OVERFLOW FAIL SET u2 100 9          => *[$-1]
        @restart
        STRLEN f                                       => :13
        BITFIELD_RO c GET i64 3 GET u8 4294967295      => *[:-2, :0]
        "#,
    );
}

#[test]
fn what_changes_nothing_is_not_logged() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        SET a a
        SETBIT a 1 1                             => :1
        BITFIELD a SET u8 0 97                   => *[:97]
        BITFIELD b                               => *[]
        BITFIELD b GET u8 100                    => *[:0]
        BITFIELD b SET u8 0 1 GET u8             => -ERR syntax error
        BITFIELD b SET u8 0 1 OVERFLOW CLAMP     => -ERR Invalid OVERFLOW type specified
        BITFIELD b SET u8 #2305843009213693952 1 => -ERR bit offset is not an integer or out of range
        BITFIELD_RO b SET u8 0 1                 => -ERR BITFIELD_RO only supports the GET subcommand
        "#,
    );
    assert_eq!(conversation.logged(), ["select 0", "SET a a"]);
}

#[test]
fn creating_or_lengthening_a_string_counts_as_one_change() {
    let mut talk = crate::transcript::Conversation::new();
    talk.play("SETBIT a 0 0\nSETBIT a 0 0\nSETBIT a 99 1\nBITFIELD b SET i5 0 0\nSETRANGE c 5 x");
    assert!(talk.run("INFO persistence").text().contains("rdb_changes_since_last_save:4\r\n"));
}
