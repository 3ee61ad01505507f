//! `LEASE.GET` and `LEASE.SET`.

use slabline::engine::Gates;
use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

/// Takes the lease on `k`, and returns its token.
#[track_caller]
fn lease(talk: &mut Conversation, options: &str) -> String {
    let reply = talk.run(&format!("LEASE.GET k {options}"));
    assert_ne!(reply.items()[1], Reply::NullBulk, "somebody else has the lease");
    reply.items()[1].text()
}

#[test]
fn one_caller_fills_a_missing_key_and_the_rest_wait_for_it() {
    let mut talk = Conversation::new();
    let token = lease(&mut talk, "1000");
    talk.play(&format!(
        r#"
        b> LEASE.GET k 1000                => *[$-1, $-1]
        b> LEASE.GET k 1000 WAIT 500       =>
        c> LEASE.GET k 1000 WAIT 0         =>
        d> LEASE.GET k 1000 WAIT 100       =>
        EXISTS k                           => :0
        DBSIZE                             => :0
        @advance 101ms
        d>                                 => *[$-1, $-1]
        LEASE.SET k 1{token} v             => :0
        LEASE.SET other {token} v          => :0
        LEASE.SET k {token} v PX 5000      => :1
        b>                                 => *["v", $-1]
        c>                                 => *["v", $-1]
        LEASE.SET k {token} again          => :0
        PTTL k                             => :5000
    "#
    ));
    assert_eq!(talk.logged(), ["select 0", "SET k v PXAT 2000000005101"]);
}

#[test]
fn a_lease_that_lapses_goes_to_the_first_waiter() {
    let mut talk = Conversation::new();
    let token = lease(&mut talk, "100");
    talk.play(&format!(
        r#"
        b> LEASE.GET k 100 WAIT 1000       =>
        c> LEASE.GET k 100 WAIT 1000       =>
        @advance 100ms
        b>                                 =>
        @advance 1ms
        b>                                 => *[$-1, "..."]
        c>                                 =>
        LEASE.SET k {token} late           => :0
        DEL k                              => :0
        c>                                 => *[$-1, "..."]
    "#
    ));
}

#[test]
fn any_write_or_deletion_ends_a_lease() {
    let writes = [
        "SET k new",
        "DEL k",
        "UNLINK k",
        "GETDEL k",
        "LPUSH k x",
        "RENAME other k",
        "FLUSHDB",
        "FLUSHALL",
        "SWAPDB 0 1",
    ];
    for write in writes.into_iter().chain([r#"EVAL "return redis.call('del', 'k')" 0"#]) {
        let mut talk = Conversation::new();
        let token = lease(&mut talk, "1000");
        talk.play(&format!("SET other x\n b> {write}\n LEASE.SET k {token} stale => :0"));
    }
    let mut talk = Conversation::new();
    let token = lease(&mut talk, "1000");
    talk.play(&format!("b> SELECT 1\n b> DEL k\n b> FLUSHDB\n GET k\n LEASE.SET k {token} fresh => :1"));
}

#[test]
fn one_caller_refreshes_a_key_that_is_about_to_expire() {
    let mut talk = Conversation::new();
    talk.play(
        r#"
        SET k old PX 1000
        LEASE.GET k 5000 REFRESH 1000      => *["old", $-1]
        @advance 1ms
    "#,
    );
    let token = lease(&mut talk, "5000 REFRESH 1000");
    talk.play(&format!(
        r#"
        b> LEASE.GET k 5000 REFRESH 1000 WAIT 10 => *["old", $-1]
        @advance 2000ms
        b> LEASE.GET k 5000                => *[$-1, $-1]
        LEASE.SET k {token} new            => :1
        b> LEASE.GET k 5000 REFRESH 1000   => *["new", $-1]
    "#
    ));
}

#[test]
fn a_token_does_not_outlive_the_server() {
    let mut talk = Conversation::new();
    let token = lease(&mut talk, "1000");
    talk.play("@advance 1ms\n @restart");
    assert_ne!(lease(&mut talk, "1000"), token);
    talk.play(&format!("LEASE.SET k {token} v => :0"));
}

#[test]
fn leases_are_bounded_and_the_earliest_give_way() {
    let mut talk = Conversation::new();
    let (token, name) = (lease(&mut talk, "1000"), "x".repeat(1 << 20));
    (0..40).for_each(|number| _ = talk.run(&format!("LEASE.GET {number}{name} 2000")));
    assert!(talk.server.leases.memory_bytes() < 34 << 20);
    talk.play(&format!("LEASE.SET k {token} v => :0\n @advance 2001ms"));
    assert_eq!((talk.server.leases.memory_bytes(), talk.server.leases.count()), (0, 0));
}

#[test]
fn a_replica_serves_hits_and_gives_no_token() {
    let mut talk = Conversation::new();
    talk.play("SET k v PX 100");
    talk.server.gates |= Gates::READ_ONLY;
    talk.play(
        r#"
        LEASE.GET k 10 REFRESH 1000        => *["v", $-1]
        LEASE.GET other 10                 => -READONLY ...
    "#,
    );
}

#[test]
fn only_a_client_that_could_fill_a_key_is_chosen_to() {
    transcript(
        r#"
        ACL SETUSER reader on >pw ~* +@read +getex
        ACL SETUSER filler on >pw ~* +lease.get +lease.set
        SET old v EX 10
        N> ms stale 1|v|md stale I|        => HD|HD|
        ACL SETUSER default >pw
        r> AUTH reader pw
        f> AUTH filler pw
        R> set x 0 0 9|reader pw|          => STORED|
        r> LEASE.GET k 9000000             => *[$-1, $-1]
        r> LEASE.GET old 9000 REFRESH 60000 => *["v", $-1]
        R> mg k N0 v|mg k N0 T0 v|         => EN|EN|
        R> mg old R60 v|mg stale v|        => VA 1|v|VA 1 X|v|
        f> LEASE.GET k 100                 => *[$-1, "..."]
        N> mg old R60|mg stale|            => HD W|HD X W|
        r> LEASE.GET k 9000 WAIT 0         =>
        f> LEASE.GET k 100 WAIT 0          =>
        @advance 101ms
        r>                                 => *[$-1, $-1]
        f>                                 => *[$-1, "..."]
    "#,
    );
}

#[test]
fn bad_requests_take_no_lease() {
    transcript(
        r#"
        LEASE.GET k 0                      => -ERR the lease time must be positive
        LEASE.GET k 10 WAIT -1             => -ERR timeout is negative
        LEASE.GET k 10 WAIT                => -ERR syntax error
        LEASE.SET k 1 v EX 0               => -ERR invalid expire time in ...lease.set... command
        LEASE.SET k 1 v NX                 => -ERR syntax error
        LPUSH list x
        LEASE.GET list 10                  => -WRONGTYPE ...
        LEASE.GET k 9223372036854775807    => *[$-1, "..."]
        MULTI
        LEASE.GET k 10 WAIT 10
        EXEC                               => *[*[$-1, $-1]]
    "#,
    );
}
