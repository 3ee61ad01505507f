//! `TOPKEYS`.

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

fn with_many_keys() -> Conversation {
    let mut conversation = Conversation::new();
    for thousand in 0..10 {
        let pairs: String = (0..1000).map(|n| format!(" user:{thousand}{n:03}:name v")).collect();
        conversation.run(&format!("MSET{pairs}"));
    }
    conversation
}

/// Each row's name, and its number in `column`.
fn rows(reply: Reply, column: usize) -> Vec<(String, i64)> {
    reply.items().iter().map(|row| (row.items()[0].text(), row.items()[column].int())).collect()
}

#[test]
fn options_are_checked() {
    transcript(
        r#"
        TOPKEYS BIG                       => *[]
        TOPKEYS HOT count 1000            => *[]
        TOPKEYS PREFIX DEPTH 8 COUNT 1    => *[]
        TOPKEYS BIG COUNT 0               => -ERR COUNT must be from 1 to 1000
        TOPKEYS HOT COUNT 1001            => -ERR COUNT must be from 1 to 1000
        TOPKEYS PREFIX DEPTH -1           => -ERR DEPTH must be from 1 to 8
        TOPKEYS BIG COUNT x               => -ERR value is not an integer or out of range
        TOPKEYS BIG COUNT                 => -ERR syntax error
        TOPKEYS BIG DEPTH 1               => -ERR syntax error
        COMMAND INFO topkeys|big          => ...+@admin...+@dangerous...
    "#,
    );
}

#[test]
fn big_keys_are_found_and_forgotten_when_they_shrink_or_go() {
    let mut conversation = with_many_keys();
    let members: String = (0..20_000).map(|n| format!(" member-{n}")).collect();
    conversation.play(&format!(
        r#"
        SADD set{members}
        SETRANGE text 99999 x
        SETRANGE brief 49999 x
        PEXPIRE brief 100
        SETRANGE slab 9999 x
        @restart
        TOPKEYS BIG COUNT 4  => *[*["set", "set", :..., :20000], *["text", "string", :..., :100000], *["brief", "string", :..., :50000], *["slab", "string", :..., :10000]]
        b> SELECT 1
        b> TOPKEYS BIG       => *[]
    "#
    ));
    assert_eq!(rows(conversation.run("TOPKEYS BIG"), 2)[0].1, conversation.run("MEMORY USAGE set").int());
    conversation.play("SPOP set 19999\nDEL text\n@advance 101ms");
    assert_eq!(rows(conversation.run("TOPKEYS BIG COUNT 1"), 3), [("slab".into(), 10_000)]);
}

#[test]
fn prefixes_add_up_to_the_keys() {
    let mut conversation = with_many_keys();
    conversation.play("MSET login:user:1 a login:user:2 b login:x c plain d");
    let expected = [("user:", 10_000), ("login:", 3), ("", 1)].map(|(name, keys)| (name.to_owned(), keys));
    assert_eq!(rows(conversation.run("TOPKEYS PREFIX DEPTH 1"), 1), expected);
    let deeper = rows(conversation.run("TOPKEYS PREFIX COUNT 1000"), 1);
    assert_eq!((&deeper[0], deeper.iter().map(|(_, keys)| keys).sum()), (&expected[0], 10_004));

    conversation.play("SELECT 1\nMSET login:user:1 a login:user:2 b");
    let bytes = 2 * conversation.run("MEMORY USAGE login:user:1").int();
    conversation.play(&format!(
        "MULTI\nTOPKEYS PREFIX\nSELECT 0\nEXEC => *[*[*[\"login:user:\", :2, :{bytes}]], +OK]"
    ));
}

#[test]
fn a_quiet_server_knows_its_rates_closely() {
    let mut conversation = Conversation::new();
    conversation.play("MSET often v seldom v queued v\n@advance 20000ms");
    for tenth in 0..100 {
        conversation
            .play("GET often\nGET often\nGET often\nMGET often missing\nMULTI\nGET queued\nGET queued\nEXEC");
        if tenth % 5 == 0 {
            conversation.play("GET seldom");
        }
        conversation.advance(100);
    }
    let found = rows(conversation.run("TOPKEYS HOT"), 1);
    assert_eq!(found.len(), 4);
    for ((name, rate), expected) in
        found.iter().zip([("often", 40), ("queued", 20), ("missing", 10), ("seldom", 2)])
    {
        assert!(name == expected.0 && rate.abs_diff(expected.1) <= 1, "{found:?}");
    }
    conversation.play(
        r#"
        b> SELECT 1
        b> TOPKEYS HOT        => *[]
        DEL often
        TOPKEYS HOT COUNT 1   => *[*["queued", :...]]
        @advance 15000ms
        TOPKEYS HOT           => *[]
    "#,
    );
}

#[test]
fn a_hot_key_stands_out_of_many_and_gives_way_when_it_cools() {
    let mut conversation = with_many_keys();
    let mut cold = (0..10_000).cycle().map(|n| format!("GET user:{n:04}:name"));
    for hot in ["user:0001:name", "user:0002:name"] {
        for _ in 0..50 {
            for _ in 0..100 {
                cold.by_ref().take(4).for_each(|request| _ = conversation.run(&request));
                conversation.run(&format!("GET {hot}"));
            }
            conversation.advance(100);
        }
        let found = rows(conversation.run("TOPKEYS HOT"), 1);
        assert!(found[0].0 == hot && (750..1300).contains(&found[0].1), "{found:?}");
        assert!(found.iter().skip(2).all(|(_, rate)| *rate < 100), "{found:?}");
    }
}

#[test]
fn a_long_name_is_cut() {
    let mut conversation = Conversation::new();
    conversation.play(&format!("INCR {}\n", "k".repeat(5000)).repeat(5));
    assert_eq!(rows(conversation.run("TOPKEYS HOT"), 1)[0].0, "k".repeat(1024));
}

#[test]
fn a_scripts_keys_count_as_it_uses_them() {
    let mut conversation = Conversation::new();
    conversation.play("SET declared v");
    conversation.play(&"EVAL \"return redis.call('INCR', 'used')\" 1 declared\n".repeat(10));
    conversation.play(r#"TOPKEYS HOT => *[*["used", :11]]"#);
}
