use crate::transcript::{Conversation, transcript};

/// Asserts that the reply to client `a`'s request has each of these fields.
#[track_caller]
pub fn shows(conversation: &mut Conversation, request: &str, fields: &str) {
    let text = conversation.run(request).text();
    let found: Vec<_> = text.split([' ', ',', '\r', '\n']).collect();
    fields.split(' ').for_each(|field| assert!(found.contains(&field), "no {field} in {text}"));
}

#[test]
fn waiters_are_served_in_the_order_in_which_they_blocked() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        d> BLPOP other q 0        =>
        b> BZPOPMIN q 0           =>
        c> BRPOP q q 0            =>
        e> BLMPOP 0 1 q LEFT COUNT 5 =>
        f> BLPOP q 0              =>
    "#,
    );
    shows(&mut conversation, "INFO clients", "blocked_clients:5 total_blocking_keys:2");
    conversation.play(
        r#"
        RPUSH q 1 2 3 4           => :4
        d>                        => *["q", "1"]
        c>                        => *["q", "4"]
        e>                        => *["q", *["2", "3"]]
        f>                        =>
        b>                        =>
        d> BLPOP q 0              =>
        @hang-up f
        RPUSH q 5
        d>                        => *["q", "5"]
        ZADD q 1.5 m
        b>                        => *["q", "m", "1.5"]
    "#,
    );
    shows(&mut conversation, "INFO clients", "blocked_clients:0 total_blocking_keys:0");
    conversation.play(
        r#"
        @restart
        DBSIZE                    => :0
    "#,
    );
}

#[test]
fn whatever_fills_the_key_wakes_its_waiter() {
    for filling in [
        "LPUSH q x",
        "MULTI\nRPUSH q early\nDEL q\nRPUSH q x\nEXEC",
        "EVAL \"redis.call('RPUSH', 'q', 'y') redis.call('LSET', 'q', 0, 'x')\" 0",
        "RPUSH from x\nRENAME from q",
        "RPUSH from x\nCOPY from q",
        "RPUSH from x\nLMOVE from q LEFT LEFT",
        "SADD from x\nSORT from ALPHA STORE q",
        "SELECT 1\nRPUSH q x\nb> =>\nMOVE q 0",
        "SELECT 1\nRPUSH q x\nCOPY q q DB 0",
        "SELECT 1\nRPUSH q x\nSWAPDB 1 0",
        "SET q text\nb> =>\nFLUSHALL\nb> =>\nRPUSH q x",
    ] {
        transcript(&format!("b> BLPOP q 0 =>\n{filling}\nb> => *[\"q\", \"x\"]\n@restart\nEXISTS q => :0"));
    }
}

#[test]
fn a_restored_key_wakes_its_waiter() {
    let mut conversation = Conversation::new();
    conversation.play("ZADD from 1 m 2 n\nb> BZMPOP 0 1 z MAX =>");
    let payload = conversation.run("DUMP from");
    conversation.play(&format!("RESTORE z 0 {payload:?}\nb> => *[\"z\", *[*[\"n\", \"2\"]]]"));
}

#[test]
fn moves_pass_an_element_down_a_chain_and_are_logged_as_plain_ones() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        b> BLPOP third 0                       =>
        c> BRPOPLPUSH second third 0           =>
        d> BLMOVE first second LEFT RIGHT 0    =>
        RPUSH first x                          => :1
        d>                                     => "x"
        c>                                     => "x"
        b>                                     => *["third", "x"]
        ZADD z 1 a 2 b 3 c
        BZPOPMAX none z 0                      => *["z", "c", "3"]
        BZMPOP 0 2 none z MIN COUNT 9
    "#,
    );
    let logged = "select 0, RPUSH first x, LMOVE first second LEFT RIGHT, RPOPLPUSH second third, LPOP third, \
        ZADD z 1 a 2 b 3 c, ZPOPMAX z, ZPOPMIN z 9";
    assert_eq!(conversation.logged().join(", "), logged);
}

#[test]
fn a_move_to_the_wrong_type_fails_and_leaves_the_element_to_the_next() {
    transcript(
        r#"
        b> BRPOPLPUSH q text 0    =>
        c> BLPOP q 0              =>
        SET text t
        RPUSH q x
        b>                        => -WRONGTYPE ...
        c>                        => *["q", "x"]
    "#,
    );
}

#[test]
fn timeouts_are_kept_to_the_millisecond_and_later_commands_wait() {
    transcript(
        r#"
        BLPOP q 0.01              =>
        PING                      =>
        b> BLMOVE q r LEFT LEFT 0.0001 =>
        @advance 1ms
        b>                        => *-1
        b> MULTI
        b> RPUSH q x
        b> DEL q
        b> EXEC
        @advance 8ms
        a>                        =>
        @advance 1ms
        a>                        => *-1 +PONG
        BLPOP q -1                => -ERR timeout is negative
        BLPOP q 1e17              => -ERR timeout is out of range
        BLPOP q soon              => -ERR timeout is not a float or out of range
        MULTI
        BLPOP q 0
        BRPOPLPUSH q r 0
        EXEC                      => *[*-1, $-1]
    "#,
    );
}

#[test]
fn another_client_can_end_a_wait() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        CLIENT ID                 => :1
        BLPOP q 0                 =>
        b> CLIENT UNBLOCK 1       => :1
        b> CLIENT UNBLOCK 1       => :0
        b> CLIENT UNBLOCK 2       => :0
        a>                        => *-1
        BLPOP q 0                 =>
        b> CLIENT UNBLOCK 1 ERROR => :1
        a>                        => -UNBLOCKED client unblocked via CLIENT UNBLOCK
    "#,
    );
    shows(&mut conversation, "INFO commandstats", "cmdstat_blpop:calls=2 failed_calls=1");
    conversation.play(
        r#"
        BLPOP q 0                 =>
        b> MULTI
        b> CLIENT KILL ID 1
        b> RPUSH q x
        b> EXEC
        b> LLEN q                 => :1
    "#,
    );
}

#[test]
fn client_list_and_info_show_transactions_and_waits() {
    let mut conversation = Conversation::new();
    conversation.play("b> WATCH k l k\nb> MULTI\nb> PING\nSET k v");
    shows(&mut conversation, "CLIENT LIST ID 1", "flags=xd multi=1 watch=2");
    shows(&mut conversation, "INFO clients", "watching_clients:1 total_watched_keys:2");
    conversation.play("b> DISCARD\nb> BLPOP q 5");
    shows(&mut conversation, "CLIENT LIST ID 1", "flags=b multi=-1 watch=0 cmd=blpop");
    shows(&mut conversation, "INFO clients", "watching_clients:0 clients_in_timeout_table:1");
}

#[test]
fn replies_can_be_turned_off_or_skipped_even_if_they_come_later() {
    transcript(
        r#"
        CLIENT REPLY SKIP         =>
        CLIENT REPLY sometimes    =>
        CLIENT REPLY SKIP         =>
        BLPOP q 0                 =>
        b> RPUSH q x
        PING                      => +PONG
        CLIENT REPLY OFF          =>
        CLIENT REPLY SKIP         =>
        INCR n                    =>
        BLPOP q 0.001             =>
        @advance 1ms
        NONSENSE                  =>
        CLIENT REPLY ON           => +OK
        CLIENT REPLY SKIP         =>
        CLIENT REPLY ON           => +OK
        MULTI
        CLIENT REPLY SKIP
        EXEC                      => *[+OK]
        INCR n                    =>
        CLIENT REPLY OFF          =>
        RESET                     => +RESET
        GET n                     => "2"
    "#,
    );
}
