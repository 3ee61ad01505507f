use crate::transcript::transcript;

#[test]
fn an_error_while_queueing_aborts_all_and_one_while_running_does_not() {
    transcript(
        r#"
        MULTI
        SET before 1  => +QUEUED
        LLEN          => -ERR wrong number of arguments for \'llen\' command
        SET after 1   => +QUEUED
        EXEC          => -EXECABORT Transaction discarded because of previous errors.
        DBSIZE        => :0
        MULTI
        MULTI         => -ERR MULTI calls can not be nested
        SET s text
        INCR s
        SELECT 1
        SET t 1
        EXEC          => *[+OK, -ERR value is not an integer or out of range, +OK, +OK]
        EXEC          => -ERR EXEC without MULTI
        @restart
        GET s         => "text"
        SELECT 1
        GET t         => "1"
    "#,
    );
}

#[test]
fn watch_sees_a_new_deadline_but_not_a_write_that_changed_nothing() {
    transcript(
        r#"
        SET k v
        WATCH k
        PERSIST k
        SETNX k w
        MULTI
        EXEC          => *[]
        WATCH k
        b> EXPIREAT k 7000000000
        MULTI
        EXEC          => *-1
        b> DEL k
        MULTI
        EXEC          => *[]
    "#,
    );
}

#[test]
fn watch_is_tripped_by_expiry_eviction_flushes_and_swaps() {
    for (cause, reply) in [
        ("@advance 60ms", "*-1"),
        ("b> CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru\n@advance 0ms", "*-1"),
        ("b> FLUSHALL", "*-1"),
        ("b> SWAPDB 0 1", "*-1"),
        ("b> SWAPDB 2 1", "*[]"),
        ("b> SWAPDB 0 0", "*[]"),
        ("b> SELECT 1\nb> SET k v\nb> FLUSHDB", "*[]"),
    ] {
        transcript(&format!("SET k v PX 50\nWATCH k\n{cause}\nMULTI\nEXEC => {reply}"));
    }
}

#[test]
fn a_key_that_was_missing_or_expired_trips_watch_only_by_appearing() {
    transcript(
        r#"
        SET stale v PX 1
        @advance 5ms
        WATCH stale none
        b> FLUSHALL
        MULTI
        EXEC          => *[]
        b> SELECT 1
        b> SET none v
        WATCH none
        b> SWAPDB 0 1
        MULTI
        EXEC          => *-1
        b> WATCH none
        @hang-up b
        c> SET none w
        c> MULTI
        c> EXEC       => *[]
    "#,
    );
}
