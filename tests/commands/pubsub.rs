use crate::transcript::{Conversation, transcript};

#[test]
fn a_message_reaches_each_subscription_once() {
    transcript(
        r#"
        b> SUBSCRIBE news news   => *["subscribe", "news", :1] *["subscribe", "news", :1]
        b> PSUBSCRIBE n*         => *["psubscribe", "n*", :2]
        c> SSUBSCRIBE news       => *["ssubscribe", "news", :1]
        SELECT 3
        PUBLISH news hi          => :2
        b>                       => *["message", "news", "hi"] *["pmessage", "n*", "news", "hi"]
        c>                       =>
        SPUBLISH news ho         => :1
        b>                       =>
        c>                       => *["smessage", "news", "ho"]
        PUBLISH other x          => :0
        @hang-up b
        PUBLISH news hi          => :0
        "#,
    );
}

#[test]
fn a_resp2_subscriber_has_few_commands() {
    transcript(
        r#"
        UNSUBSCRIBE       => *["unsubscribe", $-1, :0]
        SUBSCRIBE news    => *["subscribe", "news", :1]
        SSUBSCRIBE s      => *["ssubscribe", "s", :1]
        PING              => *["pong", ""]
        PING token        => *["pong", "token"]
        GET k             => -ERR Can...get...: only (P|S)SUBSCRIBE ...
        PUNSUBSCRIBE      => *["punsubscribe", $-1, :1]
        UNSUBSCRIBE x     => *["unsubscribe", "x", :1]
        UNSUBSCRIBE       => *["unsubscribe", "news", :0]
        PING              => *["pong", ""]
        SUNSUBSCRIBE      => *["sunsubscribe", "s", :0]
        PING              => +PONG
        PSUBSCRIBE *
        RESET             => +RESET
        PUBLISH news hi   => :0
        "#,
    );
}

#[test]
fn a_message_to_oneself_follows_the_reply() {
    transcript(
        r#"
        MULTI
        SUBSCRIBE a
        SSUBSCRIBE a
        PUBLISH a x
        EXEC          => *[*["subscribe", "a", :1], -ERR SSUBSCRIBE isn...client, :1] *["message", "a", "x"]
        b> HELLO 3
        b> SUBSCRIBE b  => >["subscribe", "b", :1]
        b> PING         => +PONG
        b> PUBLISH b y  => :1 >["message", "b", "y"]
        "#,
    );
}

#[test]
fn subscriptions_are_listed_and_counted() {
    let mut conversation = Conversation::new();
    let mut expect = |steps: &str, request: &str, parts: &[&str]| {
        conversation.play(steps);
        let text = conversation.run(request).text();
        parts.iter().for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
    };
    let steps = r#"
        b> SUBSCRIBE one two
        b> PSUBSCRIBE t*
        c> SUBSCRIBE two
        c> PSUBSCRIBE t*
        c> SSUBSCRIBE three
        PUBSUB CHANNELS t*           => *["two"]
        PUBSUB SHARDCHANNELS         => *["three"]
        PUBSUB NUMSUB one two three  => *["one", :1, "two", :2, "three", :0]
        PUBSUB SHARDNUMSUB three     => *["three", :1]
        PUBSUB NUMPAT                => :1
        PUBSUB CHANNELS a b          => -ERR unknown subcommand or wrong number of arguments for ...
        "#;
    expect(
        steps,
        "INFO",
        &["pubsub_clients:2", "pubsub_channels:2", "pubsub_patterns:1", "shard_channels:1"],
    );
    expect("", "CLIENT LIST TYPE pubsub", &["flags=P db=0 sub=2 psub=1 ssub=0", "sub=1 psub=1 ssub=1"]);
    let steps = "CLIENT KILL TYPE pubsub => :2 \n @hang-up b \n @hang-up c";
    expect(
        steps,
        "INFO",
        &["pubsub_clients:0", "pubsub_channels:0", "pubsub_patterns:0", "shard_channels:0"],
    );
}

#[test]
fn long_messages_arrive_whole_and_in_order() {
    let long = "x".repeat(20_000);
    transcript(&format!(
        r#"
        b> SUBSCRIBE c
        b> PSUBSCRIBE *
        PUBLISH c 1{long}
        PUBLISH d 2{long}
        PUBLISH d 3
        b> => *["message", "c", "1x...(20001 bytes)] *["pmessage", "*", "c", "1x...(20001 bytes)] *["pmessage", "*", "d", "2x...(20001 bytes)] *["pmessage", "*", "d", "3"]
        "#
    ));
}

#[test]
fn a_raised_limit_holds_for_a_client_that_only_listens() {
    let long = "x".repeat(20_000);
    transcript(&format!(
        r#"
        CONFIG SET client-output-buffer-limit "pubsub 1000 0 0"
        b> SUBSCRIBE c
        CONFIG SET client-output-buffer-limit "pubsub 0 0 0"
        PUBLISH c {long}
        b> => *["message", "c", "x...(20000 bytes)]
        "#
    ));
}

#[test]
fn client_reply_silences_neither_confirmations_nor_messages() {
    transcript(
        r#"
        HELLO 3
        CLIENT REPLY SKIP  =>
        SUBSCRIBE a        => >["subscribe", "a", :1]
        CLIENT REPLY OFF   =>
        PUBLISH a x        => >["message", "a", "x"]
        MULTI              =>
        UNSUBSCRIBE        =>
        EXEC               => >["unsubscribe", "a", :0]
        "#,
    );
}
