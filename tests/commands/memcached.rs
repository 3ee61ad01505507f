//! memcached's commands, and how they meet Redis's. A client with a capital letter speaks memcached.

use slabline::engine::{Gates, Peer, Service};

use crate::transcript::{Conversation, transcript};

/// The CAS token of a key.
fn token(talk: &mut Conversation, key: &str) -> String {
    let reply = talk.exchange("M", &format!("mg {key} c|"));
    reply.strip_prefix("HD c").unwrap().split([' ', '|']).next().unwrap().into()
}

#[test]
fn storage_commands_have_their_conditions_and_keep_flags() {
    transcript(
        "M> replace k 0 0 1|x|append k 0 0 1|x|prepend k 0 0 1|x| => NOT_STORED|NOT_STORED|NOT_STORED|
         M> add k 4294967295 100 1|2|add k 0 0 1|y|               => STORED|NOT_STORED|
         M> append k 1 1 1|3|prepend k 1 1 1 noreply|1|           => STORED|
         M> get k absent k|      => VALUE k 4294967295 3|123|VALUE k 4294967295 3|123|END|
         TTL k                   => :100
         M> replace k 0 0 0||get k|                               => STORED|VALUE k 0 0||END|
         M> delete k 0|delete k|delete noreply|                   => DELETED|NOT_FOUND|NOT_FOUND|",
    );
}

#[test]
fn counters_are_unsigned() {
    transcript(
        r#"M> incr n 1|set n 7 0 2|10|decr n 1|decr n 100|       => NOT_FOUND|STORED|9|0|
           M> incr n 18446744073709551615|incr n 3|get n|        => 18446744073709551615|2|VALUE n 7 1|2|END|
           DECRBY n 3                                            => :-1
           M> incr n 1|   => CLIENT_ERROR cannot increment or decrement non-numeric value|
           M> incr n -1|  => CLIENT_ERROR invalid numeric delta argument|
           SET n "9  "
           M> incr n 1|ma n MD D3 v|ma m|ma m N10 J5 t v|        => 10|VA 1|7|NF|VA 1 t10|5|"#,
    );
}

#[test]
fn an_expiry_past_thirty_days_is_a_unix_time() {
    transcript(
        "M> set a 0 2592000 1|x|set b 0 2592001 1|x|set c 0 2000000005 1|x|set d 0 -1 1|x| => STORED|...
         TTL a                            => :2592000
         TTL c                            => :5
         EXISTS b d                       => :0
         M> touch a 0|touch b 1|gat 2 c|  => TOUCHED|NOT_FOUND|VALUE c 0 1|x|END|
         TTL a                            => :-1
         @advance 2001ms
         M> get c|gat -1 a|get a|         => END|VALUE a 0 1|x|END|END|",
    );
}

#[test]
fn every_write_revokes_a_token_but_a_touch_does_not() {
    let mut talk = Conversation::new();
    for (change, outcome) in [
        ("M> touch k 50|gat 60 k|mg k T70| => TOUCHED|...", "STORED"),
        ("GET k", "STORED"),
        ("SET k 1", "EXISTS"),
        ("INCR k", "EXISTS"),
        ("APPEND k 1", "EXISTS"),
        ("SETRANGE k 0 2", "EXISTS"),
        ("M> append k 0 0 1|1| => STORED|", "EXISTS"),
        ("M> md k I| => HD|", "EXISTS"),
        ("DEL k", "NOT_FOUND"),
        ("SET k 2\n@restart", "EXISTS"),
    ] {
        talk.play("M> set k 3 0 1|1| => STORED|");
        let old = token(&mut talk, "k");
        talk.play(change);
        talk.exchange("M", "gets k|");
        talk.play(&format!("M> cas k 0 0 1 {old}|x| => {outcome}|"));
    }
    talk.play("SET k 1\nM> cas k 0 0 1 0|x| => EXISTS|");
}

#[test]
fn a_key_of_another_type_is_a_miss_and_stays_whole() {
    transcript(
        "RPUSH k a
         M> get k|gets k|gat 1 k|mg k N5|me k|                => END|END|END|EN|EN|
         M> add k 0 0 1|x|append k 0 0 1|x|ms k 1 MA N5|x|    => NOT_STORED|NOT_STORED|NS|
         M> cas k 0 0 1 1|x|incr k 1|touch k 1|delete k|      => NOT_FOUND|NOT_FOUND|NOT_FOUND|NOT_FOUND|
         M> ma k N5|md k I T1|md k x|                         => NS|NF|NF|
         LRANGE k 0 -1                                        => *[\"a\"]
         TTL k                                                => :-1
         M> set k 0 0 1|x|                                    => STORED|
         GET k                                                => \"x\"",
    );
}

#[test]
fn one_reader_wins_a_missing_stale_or_ageing_item() {
    let mut talk = Conversation::new();
    talk.play(
        "M> mg k N30 t v|                     => VA 0 t30 W||
         N> mg k N30 t|get k|add k 0 0 1|x|   => HD t30 Z|VALUE k 0 0||END|NOT_STORED|
         EXISTS k                             => :0
         M> ms k 1 T100|x|mg k R50|           => HD|HD|
         @advance 51000ms
         M> mg k R50|mg k R50|                => HD W|HD Z|
         M> md k I T30|mg k t|mg k|           => HD|HD t30 X W|HD Z X|
         GET k                                => \"x\"",
    );
    let old = token(&mut talk, "k");
    talk.play(&format!("M> md k I|mg k|ms k 1 I C{old} T5|y|mg k t v| => HD|HD X W|HD|VA 1 t30 Z X|y|"));
    let current = token(&mut talk, "k");
    talk.play(&format!("M> ms k 1 I C{current} T5|z|mg k t| => HD|HD t5|"));
}

#[test]
fn a_placeholder_is_a_lease() {
    transcript(
        "M> mg a N30|mg b N30|mg c N1|mg d N0 t| => HD W|HD W|HD W|HD t-1 W|
         b> LEASE.GET a 1000 WAIT 0              =>
         M> append a 0 0 1|x|                    => STORED|
         b>                                      => *[\"x\", $-1]
         TTL a                                   => :30
         DEL b                                   => :0
         @advance 1001ms
         M> mg b|mg c|mg d|                      => EN|EN|HD Z|
         LEASE.GET e 5000                        => *[$-1, \"...\"]
         M> mg e|mg e N30 t|                     => EN|HD t5 Z|
         M> flush_all|mg d|mg e|                 => OK|EN|EN|",
    );
}

#[test]
fn meta_flags_of_later_versions_work() {
    transcript(
        "M> ms k 2 E77 F5 c s|hi|mg k v C77|mg k v C76|    => HD c77 s2|HD|VA 2|hi|
         M> ms l 1 MA N9 T1|x|mg l t|                      => HD|HD t9|
         M> md k x I E78|mg k s c|                         => HD|HD s0 c78 X W|",
    );
}

#[test]
fn reads_tell_of_earlier_use() {
    transcript(
        "M> ms k 1|x|mg k h u|mg k h|mg k h|   => HD|HD h0|HD h0|HD h1|
         @advance 5000ms
         M> mg k l u|me k|                     => HD l5|ME k exp=-1 la=5 cas=... fetch=yes cls=... size=...|
         M> mg k l|mg k l|                     => HD l5|HD l0|",
    );
}

#[test]
fn a_key_in_base64_is_the_decoded_one_for_every_purpose() {
    transcript(
        r#"M> ms YSBi 1 b k|x|mg YSBi b v|mg ! b| => HD kYSBi b|VA 1|x|CLIENT_ERROR error decoding key|
           GET "a b"                              => "x"
           ACL SETUSER default resetkeys ~Y*
           M> mg YSBi b v|                        => CLIENT_ERROR NOPERM No permissions to access a key|"#,
    );
}

#[test]
fn writes_are_logged_as_redis_commands() {
    let mut talk = Conversation::new();
    talk.exchange(
        "M",
        "set a 0 0 1|1|set b 5 9 1|x|incr a 2|append b 0 0 1|y|touch b 0|md b I|mg p N9|gets a|delete a|delete a|",
    );
    let expected = "select 0; SET a 1; MULTI; SET b x PXAT 2000000009000; ECHO slabline-tag 5 b; EXEC; SET a 3; \
                    APPEND b y; PERSIST b; ECHO slabline-tag 4294967301 b; DEL a";
    assert_eq!(talk.logged().join("; "), expected);
    talk.play(
        r#"ECHO "slabline-tag 1 b"
           @restart
           M> mg b f v|mg p|prepend b 0 0 1|w|  => VA 2 f5 X W|xy|EN|STORED|
           @restart
           M> mg b f v|                         => VA 3 f5|wxy|
           RENAME b c
           APPEND c z
           M> get c|                            => VALUE c 5 4|wxyz|END|
           SET c v KEEPTTL
           M> get c|                            => VALUE c 0 1|v|END|"#,
    );
}

#[test]
fn a_dump_leaves_the_tag_out() {
    let mut talk = Conversation::new();
    talk.play("M> set tagged 5 0 1|x| => STORED|\nSET plain x");
    assert_eq!(talk.run("DUMP tagged"), talk.run("DUMP plain"));
}

#[test]
fn writes_are_followed_like_any_others() {
    let mut talk = Conversation::new();
    talk.play(
        r#"CONFIG SET notify-keyspace-events EA
           s> PSUBSCRIBE __keyevent@0__:*
           m> MONITOR
           WATCH k
           M> set k 0 5 1|1|incr k 1|delete k| => STORED|2|DELETED|
           s> => *[...:set", "k"] *[...:expire", "k"] *[...:incrby", "k"] *[...:del", "k"]
           m> => ...\"set\" \"k\" \"0\" \"5\" \"1\" \"1\"...\"incr\" \"k\" \"1\"...\"delete\" \"k\"...
           MULTI
           EXEC                                => *-1"#,
    );
    assert!(talk.run("INFO commandstats").text().contains("cmdstat_incrby:calls=1,"));
}

#[test]
fn invalidations_are_not_pushed_to_a_memcached_client() {
    transcript(
        "M> mn|                                => MN|
         CLIENT TRACKING ON REDIRECT 1 BCAST   => +OK
         SET k v
         M> set k 0 0 1|x|mn|                  => STORED|MN|",
    );
}

#[test]
fn a_refusal_is_one_line_or_none() {
    let mut talk = Conversation::new();
    talk.play(
        "KEYRULE SET k max-bytes 4
         M> set k 1 0 3|abc|append k 0 0 2|de|set k 0 0 5 noreply|abcde|get k| => STORED|SERVER_ERROR ERR the key would grow past max-bytes 4 of the key rule 'k'|VALUE k 1 3|abc|END|
         CONFIG SET maxmemory 1
         M> set j 0 0 1|x|set j 0 0 1 noreply|x|ms j 1 q|x|delete k| => SERVER_ERROR out of memory storing object|SERVER_ERROR out of memory storing object|DELETED|",
    );
    talk.server.gates |= Gates::LOADING;
    talk.play(
        "M> get k|delete k noreply|mn| => SERVER_ERROR LOADING Redis is loading the dataset in memory|MN|",
    );
}

#[test]
fn a_pause_holds_writes_and_a_delayed_flush() {
    transcript(
        "M> set k 0 0 1|x|flush_all 1|         => STORED|OK|
         CLIENT PAUSE 2000 WRITE
         M> mg aw== b v|ms bA== 1 b|y|mn|      => VA 1|x|
         @advance 1500ms
         EXISTS k                              => :1
         @advance 500ms
         M>                                    => HD|MN|
         KEYS *                                => *[\"l\"]",
    );
}

#[test]
fn a_delayed_flush_takes_all_that_was_stored_before_its_time() {
    transcript(
        "b> SELECT 1
         b> SET other 1
         M> set a 0 0 1|x|flush_all 1|flush_all 10 noreply| => STORED|OK|
         @advance 9999ms
         M> set b 0 0 1|x|mg a|                             => STORED|HD|
         @advance 1ms
         M> set c 0 0 1|x|                                  => STORED|
         @restart
         KEYS *                                             => *[\"c\"]
         b> SELECT 1
         b> DBSIZE                                          => :1",
    );
}

#[test]
fn a_password_is_demanded_and_the_users_rules_apply() {
    transcript(
        r#"ACL SETUSER app on >secret +get +set +del ~app:*
           CONFIG SET requirepass other
           m> AUTH other
           m> MONITOR
           M> get k|mn|version|x|flush_all| => CLIENT_ERROR unauthenticated|CLIENT_ERROR unauthenticated|CLIENT_ERROR unauthenticated|CLIENT_ERROR unauthenticated|CLIENT_ERROR unauthenticated|
           M> set x 0 0 9|app wrong|set x 0 0 1|a| => CLIENT_ERROR authentication failure|CLIENT_ERROR bad authentication token format|
           M> set x 0 0 10|app secret|set app:1 0 0 3|get|mn| => STORED|STORED|MN|
           m> => ...\"(redacted)\" \"(redacted)\" \"(redacted)\" \"(redacted)\" \"(redacted)\"...
           M> set x 0 0 1 noreply|x|get x|  => CLIENT_ERROR NOPERM No permissions to access a key|
           M> get app:1 app:2|              => CLIENT_ERROR NOPERM User app has no permissions to run the 'mget' command|
           M> mg app:1 T1|                  => CLIENT_ERROR NOPERM ...'getex' command|
           M> mg app:2 N1|                  => CLIENT_ERROR NOPERM ...'lease.get' command|
           M> ms app:1 1 MA|x|              => CLIENT_ERROR NOPERM ...'append' command|
           M> md app:1 I|                   => CLIENT_ERROR NOPERM ...'expire' command|
           M> flush_all 5|                  => CLIENT_ERROR NOPERM ...'flushdb' command|
           M> stats|                        => CLIENT_ERROR NOPERM ...'info' command|
           ACL SETUSER app +mget +getex
           M> get app:1 x|gat 1 app:1 x|    => CLIENT_ERROR NOPERM ... a key|CLIENT_ERROR NOPERM ... a key|
           KEYS *                           => *["app:1"]"#,
    );
}

#[test]
fn protected_mode_refuses_other_machines() {
    let refusal = Conversation::new().server.connect(Peer { service: Service::Memcached, ..Peer::default() });
    assert!(refusal.unwrap_err().contains("protected mode"));
}

#[test]
fn stats_count_what_clients_did() {
    transcript(
        "M> set a 0 0 20|twenty-bytes-of-data|set b 0 0 20|twenty-bytes-of-data|get a b c|delete c|touch a 0| => ...
         M> stats|        => ...|STAT cmd_get 3|STAT cmd_set 2|...|STAT get_hits 2|STAT get_misses 1|STAT delete_hits 0|STAT delete_misses 1|...|STAT touch_hits 1|...|STAT curr_items 2|...|END|
         M> stats items|  => STAT items:11:number 2|END|
         M> stats slabs|  => STAT 11:chunk_size 26|...|STAT 11:used_chunks 2|STAT 11:free_chunks 1|STAT active_slabs 1|STAT total_malloced 78|END|
         M> stats settings| => ...|STAT evictions off|...|STAT item_size_max 1048576|...
         M> stats reset|stats| => RESET|...|STAT cmd_get 0|...",
    );
}
