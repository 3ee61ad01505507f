use crate::hashes::in_both_encodings;
use crate::transcript::{Conversation, transcript};

#[test]
fn fields_expire_and_the_last_takes_the_key_along() {
    in_both_encodings(
        r#"
        HSET h a 1 b 2 c 3
        HPEXPIRE h 1001 FIELDS 2 a none  => *[:1, :-2]
        HEXPIRE h 5 FIELDS 1 b           => *[:1]
        HTTL h FIELDS 4 a b c none       => *[:2, :5, :-1, :-2]
        HEXPIRETIME h FIELDS 1 a         => *[:2000000002]
        HPEXPIRETIME h FIELDS 1 a        => *[:2000000001001]
        @advance 1000ms
        @restart
        HPTTL h FIELDS 2 a b             => *[:1, :4000]
        @advance 2ms
        HMGET h a b                      => *[$-1, "2"]
        HEXPIREAT h 2000000004 FIELDS 1 c => *[:1]
        @advance 10000ms
        DBSIZE                           => :0
        @restart
        DBSIZE                           => :0
        HTTL h FIELDS 1 a                => *[:-2]
        "#,
    );
}

#[test]
fn info_counts_expired_fields() {
    let mut conversation = Conversation::new();
    conversation.play("HSETEX h PX 1 FIELDS 2 a 1 b 2\n@advance 5000ms");
    assert!(conversation.run("INFO stats").text().contains("\nexpired_subkeys:2\r"));
}

#[test]
fn conditions_apply_to_each_field() {
    in_both_encodings(
        r#"
        HSET h a 1 b 2
        HEXPIRE h 10 XX FIELDS 1 a     => *[:0]
        HEXPIRE h 10 GT FIELDS 1 a     => *[:0]
        HEXPIRE h 10 NX FIELDS 2 a a   => *[:1, :0]
        HEXPIRE h 20 FIELDS 2 a b LT   => *[:0, :1]
        HEXPIRE h 15 GT FIELDS 2 a b   => *[:1, :0]
        HEXPIRE h 0 GT FIELDS 1 a      => *[:0]
        @restart
        HTTL h FIELDS 2 a b            => *[:15, :20]
        HPERSIST h FIELDS 3 a a none   => *[:1, :-1, :-2]
        HEXPIRE h 0 FIELDS 2 b b       => *[:2, :-2]
        @restart
        HTTL h FIELDS 2 a b            => *[:-1, :-2]
        "#,
    );
}

#[test]
fn counting_keeps_a_deadline_and_setting_does_not() {
    in_both_encodings(
        r#"
        HSETEX h EX 10 FIELDS 4 a 1 b 2 c 3 d 4 => :1
        HINCRBY h a 1
        HINCRBYFLOAT h b 0.5
        HSET h c 0
        HSETEX h KEEPTTL FIELDS 2 d 5 e 6       => :1
        HTTL h FIELDS 5 a b c d e               => *[:10, :10, :-1, :10, :-1]
        @advance 1000ms
        @restart
        HTTL h FIELDS 5 a b c d e               => *[:9, :9, :-1, :9, :-1]
        HMGET h a b c d e                       => *["2", "2.5", "0", "5", "6"]
        "#,
    );
}

#[test]
fn hgetex_and_hsetex_read_or_write_with_a_deadline() {
    in_both_encodings(
        r#"
        HSETEX h FXX FIELDS 1 a 1            => :0
        HSETEX h PXAT 1 FIELDS 1 a 1         => :1
        EXISTS h                             => :0
        HSETEX h FNX FIELDS 2 a 1 b 2 PX 500 => :1
        HSETEX h FNX FIELDS 2 c 3 a 0        => :0
        HSETEX h FXX FIELDS 2 a 0 c 3        => :0
        HGETEX h FIELDS 2 a c                => *["1", $-1]
        HGETEX h PERSIST FIELDS 1 a          => *["1"]
        HGETEX h EX 7 FIELDS 2 b c           => *["2", $-1]
        @restart
        HTTL h FIELDS 3 a b c                => *[:-1, :7, :-2]
        HSETEX h FXX FIELDS 1 b 4            => :1
        HTTL h FIELDS 1 b                    => *[:-1]
        HGETEX h EX 0 FIELDS 2 a a           => *["1", $-1]
        HSETEX h EX 0 FIELDS 1 b 5           => :1
        @restart
        EXISTS h                             => :0
        "#,
    );
}

#[test]
fn the_log_has_absolute_deadlines_in_commands_of_redis_7() {
    let mut conversation = Conversation::new();
    conversation.play(
        "
        HSETEX h PX 5 FIELDS 2 a 1 b 2
        HPEXPIRE h 9 GT FIELDS 2 a none
        HPEXPIRE h 9 NX FIELDS 1 a
        HINCRBYFLOAT h a 0.5
        HGETEX h FIELDS 1 a
        HGETEX h PERSIST FIELDS 1 a
        HGETEX h PERSIST FIELDS 1 a
        HGETDEL h FIELDS 1 a
        @advance 5000ms
        ",
    );
    let expected = [
        "select 0",
        "MULTI",
        "HSET h a 1 b 2",
        "HPEXPIREAT h 2000000000005 FIELDS 2 a b",
        "EXEC",
        "HPEXPIREAT h 2000000000009 FIELDS 1 a",
        "MULTI",
        "HSET h a 1.5",
        "HPEXPIREAT h 2000000000009 FIELDS 1 a",
        "EXEC",
        "HPERSIST h FIELDS 1 a",
        "HDEL h a",
        "HDEL h b",
    ];
    assert_eq!(conversation.logged(), expected);
}

#[test]
fn bad_arguments_are_named() {
    transcript(
        r#"
        HEXPIRE h -1 FIELDS 1 a                 => -ERR invalid expire time, must be >= 0
        HPEXPIREAT h 70368744177664 FIELDS 1 a  => -ERR invalid expire time in \'hpexpireat\' command
        HEXPIRE h 1 FIELDS 0 a                  => -ERR Parameter `numFields` should be greater than 0
        HEXPIRE h 1 FIELDS 2 a                  => -ERR wrong number of arguments
        HEXPIRE h 1 FIELDS 1 a b                => -ERR unknown argument: b
        HEXPIRE h 1 NX XX FIELDS 1 a            => -ERR Multiple condition flags specified
        HEXPIRE h 1 NX XX GT                    => -ERR missing FIELDS argument
        HEXPIRE h 1 NX FIELDS 1                 => -ERR FIELDS requires at least numfields and one field argument
        HEXPIRE h 1 FIELDS 1 a FIELDS           => -ERR FIELDS keyword specified multiple times
        HTTL h FIELD 1 a                        => -ERR Mandatory argument FIELDS is missing or not at the right position
        HPERSIST h FIELDS 0 a                   => -ERR Number of fields must be a positive integer
        HGETDEL h FIELDS 2 a                    => -ERR The `numfields` parameter must match the number of arguments
        HGETEX h FIELDS x a                     => -ERR invalid number of fields
        HGETEX h PERSIST FIELDS -1              => -ERR invalid number of fields
        HGETEX h EX 1 FIELDS                    => -ERR wrong number of arguments for \'hgetex\' command
        HGETEX h FIELDS 1 a EX                  => -ERR missing expire time
        HGETEX h EX 1 EX 1 FIELDS 1 a           => -ERR Only one of EX, PX, EXAT, PXAT or PERSIST arguments can be specified
        HSETEX h PERSIST FIELDS 1 a b           => -ERR unknown argument: PERSIST
        HSETEX h FNX FXX FIELDS 1 a b           => -ERR Only one of FXX or FNX arguments can be specified
        HSETEX h FIELDS 2 a b                   => -ERR wrong number of arguments
        DBSIZE                                  => :0
        "#,
    );
}
