//! The EXPIRE and TTL families.

use crate::transcript::transcript;

#[test]
fn a_deadline_reads_back_in_every_unit_after_a_restart() {
    transcript(
        r#"
        MSET a 1 b 1 c 1 far 1
        TTL none                           => :-2
        EXPIRETIME a                       => :-1
        EXPIRE none 5                      => :0
        EXPIRE a 10                        => :1
        PEXPIRE b 2499                     => :1
        EXPIREAT c 2000000003              => :1
        PEXPIREAT far 9223372036854775807  => :1
        @advance 1000ms
        @restart
        TTL a                              => :9
        TTL b                              => :1
        PTTL b                             => :1499
        EXPIRETIME c                       => :2000000003
        PEXPIRETIME far                    => :9223372036854775807
        EXPIRETIME far                     => :9223372036854776
        PERSIST c                          => :1
        PERSIST c                          => :0
        @advance 1499ms
        PTTL b                             => :0
        @advance 1000ms
        @restart
        EXISTS b                           => :0
        TTL c                              => :-1
    "#,
    );
}

#[test]
fn a_condition_is_checked_before_a_past_deadline_deletes() {
    transcript(
        r#"
        SET k v
        EXPIRE k -1 XX     => :0
        EXPIRE k -1 GT     => :0
        EXPIRE k 50 XX LT  => :0
        EXPIRE k 50 LT     => :1
        EXPIRE k 60 NX     => :0
        EXPIRE k 50 GT     => :0
        EXPIRE k 50 LT     => :0
        EXPIRE k 60 XX GT  => :1
        TTL k              => :60
        EXPIRE k 0 LT      => :1
        DBSIZE             => :0
        @restart
        DBSIZE             => :0
    "#,
    );
}

#[test]
fn options_are_checked_before_the_amount() {
    transcript(
        r#"
        EXPIRE k x SOON                => -ERR Unsupported option SOON
        EXPIRE k x NX GT               => -ERR NX and XX, GT or LT options at the same time are not compatible
        EXPIRE k x GT LT               => -ERR GT and LT options at the same time are not compatible
        EXPIRE k x                     => -ERR value is not an integer or out of range
        EXPIRE k -9223372036854775807  => -ERR invalid expire time in \'expire\' command
        PEXPIRE k 9223372036854775807  => -ERR invalid expire time in \'pexpire\' command
    "#,
    );
}
