use crate::blocking::shows;
use crate::transcript::{Conversation, transcript};

#[test]
fn a_write_pause_holds_what_could_change_data_and_nothing_else() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        d> MULTI
        d> INCR n
        CLIENT PAUSE 100 WRITE    => +OK
        b> INCR n                 =>
        b> PING                   =>
        c> PUBLISH news x         =>
        d> EXEC                   =>
        MULTI
        GET n
        EXEC                      => *[$-1]
    "#,
    );
    shows(&mut conversation, "INFO clients", "blocked_clients:3");
    conversation.play(
        r#"
        CLIENT UNBLOCK 1          => :0
        CLIENT UNPAUSE            => +OK
        b>                        => :1 +PONG
        c>                        => :0
        d>                        => *[:2]
    "#,
    );
}

#[test]
fn a_second_pause_is_neither_shorter_nor_looser() {
    transcript(
        r#"
        MULTI
        CLIENT PAUSE 50
        CLIENT PAUSE 100 WRITE
        CLIENT PAUSE 10 WRITE
        EXEC
        @advance 99ms
        PING                      =>
        @advance 1ms
        a>                        => +PONG
        CLIENT PAUSE -1           => -ERR timeout is negative
        CLIENT PAUSE 1 READ       => -ERR CLIENT PAUSE mode must be WRITE or ALL
    "#,
    );
}

#[test]
fn what_expires_in_a_pause_is_hidden_but_stays() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        SET k v PX 10
        HSET some a 1 b 2
        HPEXPIRE some 10 FIELDS 1 a
        HSET all a 1
        HPEXPIRE all 10 FIELDS 1 a
        b> WATCH k
        CLIENT PAUSE 1000 WRITE
    "#,
    );
    let logged = conversation.logged();
    conversation.play(
        r#"
        @advance 500ms
        GET k                     => $-1
        EXISTS k all some         => :1
        HGETALL some              => *["b", "2"]
        HLEN all                  => :0
        RANDOMKEY
        DBSIZE                    => :3
        b> MULTI
        b> EXEC                   => *-1
        b> WATCH k
    "#,
    );
    assert_eq!(conversation.logged(), logged);
    conversation.play("@advance 500ms\nDBSIZE => :1\nb> MULTI\nb> EXEC => *[]\n@restart\nDBSIZE => :1");
}

#[test]
fn nothing_is_evicted_in_a_pause() {
    transcript(
        r#"
        SET k v
        CLIENT PAUSE 1000 WRITE
        CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru
        @advance 500ms
        GET k                     => "v"
        @advance 500ms
        DBSIZE                    => :0
    "#,
    );
}

#[test]
fn a_waiter_is_not_served_in_a_pause() {
    transcript(
        r#"
        b> BLPOP q 0              =>
        MULTI
        CLIENT PAUSE 10 WRITE
        RPUSH q x
        EXEC
        LLEN q                    => :1
        @advance 10ms
        b>                        => *["q", "x"]
    "#,
    );
}

#[test]
fn only_scripts_that_cannot_write_pass_a_write_pause() {
    transcript(
        r##"
        FUNCTION LOAD "#!lua name=l\nredis.register_function{function_name='f', callback=function() return 1 end, flags={'no-writes'}}"
        CLIENT PAUSE 100 WRITE
        MULTI
        EVAL_RO "return 1" 0
        EVAL "#!lua flags=no-writes\nreturn 1" 0
        FCALL f 0
        EXEC                      => *[:1, :1, :1]
        EVAL_RO "return redis.call('PUBLISH', 'news', 'x')" 0 => -ERR ...
        b> EVAL "return 2" 0      =>
        CLIENT UNPAUSE
        b>                        => :2
    "##,
    );
}
