use crate::transcript::{Conversation, transcript};

const THREE: &str = "XADD s 1 n a \n XADD s 2 n b \n XADD s 3 n c";

/// A conversation with entries 1 to 3 in `s`, and a group `g` that has read none.
fn with_group() -> Conversation {
    let mut server = Conversation::new();
    server.play(THREE);
    server.play("XGROUP CREATE s g 0");
    server
}

/// What `text` adds to the log.
fn logged_by(server: &mut Conversation, text: &str) -> Vec<String> {
    let before = server.logged().len();
    server.play(text);
    server.logged().split_off(before)
}

fn fill(server: &mut Conversation, len: usize) {
    (1..=len).for_each(|n| server.play(&format!("XADD s {n} number {n} text {}", "x".repeat(50))));
}

#[test]
fn ids_only_rise() {
    transcript(
        r#"
        XADD s 0-0 n a              => -ERR The ID specified in XADD must be greater than 0-0
        XADD s NOMKSTREAM * n a     => $-1
        XADD s 0-* n a              => "0-1"
        XADD s 3-7 n a              => "3-7"
        XADD s 3-* n a              => "3-8"
        XADD s 3-8 n a              => -ERR The ID specified in XADD is equal or smaller than the target stream top item
        XADD s * n a                => "2000000000000-0"
        XADD s * n a                => "2000000000000-1"
        XADD s 5000000000000-18446744073709551615 n a
        XADD s * n a                => "5000000000001-0"
        XTRIM s MINID 5000000000001 => :6
        @restart
        XRANGE s - +                => *[*["5000000000001-0", *["n", "a"]]]
        XTRIM s MAXLEN 0            => :1
        TYPE s                      => +stream
        XADD s 4-0 n d              => -ERR The ID specified in XADD is equal or smaller...
        XSETID s 3
        XADD s 4-0 n d              => "4-0"
        XADD s 18446744073709551615-18446744073709551615 n e
        XADD s * n f                => -ERR The stream has exhausted the last possible ID...
        XREVRANGE s + (4 COUNT 5    => *[*["18446744073709551615-18446744073709551615", *["n", "e"]]]
        "#,
    );
}

#[test]
fn approximate_trimming_takes_whole_steps_and_is_logged_as_exact() {
    let mut server = Conversation::new();
    fill(&mut server, 35);
    let text = "
        XTRIM s MAXLEN ~ 1            => :0
        CONFIG SET stream-node-max-entries 10
        XTRIM s MAXLEN ~ 1 LIMIT 9    => :0
        XTRIM s MINID ~ 30 LIMIT 19   => :10
        XADD s MAXLEN ~ 17 36 n a
        XADD s MAXLEN ~ 17 37 n a
        @restart
        XLEN s                        => :17
        XTRIM s MAXLEN 14             => :3
        XTRIM s MAXLEN ~ 2            => :7
        XTRIM s MAXLEN ~ 0            => :7";
    assert_eq!(
        logged_by(&mut server, text),
        [
            "XTRIM s MAXLEN = 25",
            "XADD s 36-0 n a",
            "XADD s MAXLEN = 17 37-0 n a",
            "select 0",
            "XTRIM s MAXLEN = 14",
            "XTRIM s MAXLEN = 7",
            "XTRIM s MAXLEN = 0"
        ]
    );
}

#[test]
fn a_long_range_is_the_same_as_its_parts() {
    let mut server = Conversation::new();
    fill(&mut server, 3000);
    let parts = (0..30).map(|part| server.run(&format!("XRANGE s {} + COUNT 100", part * 100 + 1)));
    let mut all: Vec<_> = parts.flat_map(|part| part.items().to_vec()).collect();
    assert_eq!(all.len(), 3000);
    assert_eq!(server.run("XRANGE s - +").items(), all);
    assert_eq!(server.run("XRANGE s (10 2900 COUNT 2000").items(), &all[10..2010]);
    let read = server.run("XREAD STREAMS s none s 5 0 2998");
    assert_eq!(read.items()[0].items()[1].items(), &all[5..]);
    assert_eq!(read.items()[1].items()[1].items(), &all[2998..]);
    all.reverse();
    assert_eq!(server.run("XREVRANGE s 2990 7").items(), &all[10..2994]);
    assert_eq!(server.run("XREVRANGE s + - COUNT 2500").items(), &all[..2500]);

    server.play("MULTI \n XREVRANGE s + - \n XTRIM s MAXLEN 0");
    assert_eq!(server.run("EXEC").items()[0].items(), all);
}

#[test]
fn a_blocked_read_gets_what_is_added_after_it_began() {
    transcript(
        r#"
        XADD s 1 n a
        b> XREAD BLOCK 0 STREAMS other s $ $  =>
        c> XREAD BLOCK 100 STREAMS s 7        =>
        DEL s
        SET s text
        DEL s
        b>                                    =>
        MULTI
        XADD s 2 n b
        XADD s 3 n c
        XREAD BLOCK 0 STREAMS s $
        EXEC                                  => *["2-0", "3-0", *-1]
        b>                                    => *[*["s", *[*["2-0", *["n", "b"]], *["3-0", *["n", "c"]]]]]
        @advance 99ms
        c>                                    =>
        @advance 2ms
        c>                                    => *-1
        "#,
    );
}

#[test]
fn blocked_consumers_are_served_in_turn_until_their_group_goes() {
    transcript(
        r#"
        XGROUP CREATE s g $ MKSTREAM
        XGROUP CREATE s h $
        b> XREADGROUP GROUP g b BLOCK 0 STREAMS s >  =>
        c> XREADGROUP GROUP g c BLOCK 0 STREAMS s >  =>
        d> XREADGROUP GROUP h d BLOCK 0 STREAMS s >  =>
        XADD s 1 n a
        b>                                           => *[*["s", *[*["1-0", *["n", "a"]]]]]
        c>                                           =>
        d>                                           => *[*["s", *[*["1-0", *["n", "a"]]]]]
        d> XREADGROUP GROUP h d BLOCK 0 STREAMS s >  =>
        XGROUP DESTROY s g                           => :1
        c>                                           => -NOGROUP No such key...in XREADGROUP with GROUP option
        d>                                           =>
        DEL s
        d>                                           => -NOGROUP No such key...in XREADGROUP with GROUP option
        "#,
    );
}

#[test]
fn deliveries_are_logged_as_claims() {
    let mut server = with_group();
    assert_eq!(
        logged_by(&mut server, "XREADGROUP GROUP g one COUNT 2 STREAMS s >"),
        [
            "MULTI",
            "XGROUP CREATECONSUMER s g one",
            "XCLAIM s g one 0 1-0 2-0 TIME 2000000000000 RETRYCOUNT 1 FORCE JUSTID LASTID 2-0",
            "XGROUP SETID s g 2-0 ENTRIESREAD 2",
            "EXEC"
        ]
    );
    assert_eq!(
        logged_by(
            &mut server,
            "XREADGROUP GROUP g one NOACK STREAMS s > \n XREADGROUP GROUP g one STREAMS s >"
        ),
        ["XGROUP SETID s g 3-0 ENTRIESREAD 3"]
    );
    server.play(
        r#"
        XDEL s 1
        @advance 50ms
        XREADGROUP GROUP g one STREAMS s 0  => *[*["s", *[*["1-0", *-1], *["2-0", *["n", "b"]]]]]
        XREADGROUP GROUP g two STREAMS s 0  => *[*["s", *[]]]
        @advance 20ms
        @restart
        XPENDING s g - + 10                 => *[*["1-0", "one", :70, :1], *["2-0", "one", :20, :2]]
        XCLAIM s g two 21 2                 => *[]
        XAUTOCLAIM s g two 20 0             => *["0-0", *[*["2-0", *["n", "b"]]], *["1-0"]]
        @restart
        XPENDING s g - + 10                 => *[*["2-0", "two", :0, :3]]
        XPENDING s g                        => *[:1, "2-0", "2-0", *[*["two", "1"]]]
        XGROUP DELCONSUMER s g two          => :1
        @restart
        XINFO GROUPS s => *[*["name", "g", "consumers", :1, "pending", :0, "last-delivered-id", "3-0", "entries-read", :3, "lag", :0]]
        "#,
    );
}

#[test]
fn lag_is_unknown_only_while_a_gap_lies_ahead() {
    with_group().play(
        r#"
        XADD s 4 n d
        XREADGROUP GROUP g c COUNT 1 NOACK STREAMS s >
        XINFO GROUPS s                      => *[*[..."entries-read", :1, "lag", :3]]
        XTRIM s MINID 4
        XINFO GROUPS s                      => *[*[..."entries-read", :1, "lag", :1]]
        XREADGROUP GROUP g c NOACK STREAMS s >
        XINFO GROUPS s                      => *[*[..."entries-read", :4, "lag", :0]]
        XADD s 5 n e
        XADD s 6 n f
        XDEL s 5
        XINFO GROUPS s                      => *[*[..."entries-read", :4, "lag", $-1]]
        XREADGROUP GROUP g c STREAMS s >
        XINFO GROUPS s                      => *[*[..."entries-read", :6, "lag", :0]]
        "#,
    );
}

#[test]
fn the_options_for_references_are_logged_as_plain_commands() {
    let mut server = with_group();
    server.play("XADD s 4 n d \n XGROUP CREATE s h 0");
    server.play("XREADGROUP GROUP g c STREAMS s > \n XREADGROUP GROUP h c STREAMS s >");
    for (text, logged) in [
        ("XDELEX s ACKED IDS 2 1 9 => *[:2, :2]", &[][..]),
        ("XACKDEL s g ACKED IDS 2 3 9 => *[:2, :-1]", &["XACK s g 3-0"]),
        ("XACK s h 3 => :1", &["XACK s h 3"]),
        ("XTRIM s MAXLEN 0 ACKED => :1", &["XDEL s 3-0"]),
        (
            "XACKDEL s h DELREF IDS 1 2 => *[:1]",
            &["MULTI", "XACK s g 2-0", "XACK s h 2-0", "XDEL s 2-0", "EXEC"],
        ),
        (
            "XADD s DELREF MAXLEN 2 5 n e",
            &["MULTI", "XADD s MAXLEN = 2 5-0 n e", "XACK s g 1-0", "XACK s h 1-0", "EXEC"],
        ),
        ("XDELEX s IDS 2 4 4 => *[:1, :-1]", &["XDEL s 4-0"]),
    ] {
        assert_eq!(logged_by(&mut server, text), logged, "{text}");
    }
    let before = server.run("XINFO STREAM s FULL");
    server.restart();
    assert_eq!(server.run("XINFO STREAM s FULL"), before);
}

#[test]
fn only_entries_trip_a_watch() {
    with_group().play(
        "
        WATCH s
        b> XREADGROUP GROUP g c STREAMS s >
        b> XACK s g 1                       => :1
        b> XGROUP CREATE s h 0
        b> XDEL s 9                         => :0
        MULTI
        EXEC                                => *[]
        WATCH s
        b> XDEL s 1                         => :1
        MULTI
        EXEC                                => *-1",
    );
}

#[test]
fn keys_are_found_after_the_real_keyword() {
    transcript(
        r#"
        COMMAND GETKEYS XREAD COUNT 1 STREAMS k1 k2 0 0                   => *["k1", "k2"]
        COMMAND GETKEYS XREADGROUP COUNT 1 GROUP streams c STREAMS k >    => *["k"]
        "#,
    );
}

#[test]
fn changes_to_groups_are_announced() {
    let mut server = with_group();
    server.play("CONFIG SET notify-keyspace-events Kt \n b> SUBSCRIBE __keyspace@0__:s");
    for (request, events) in [
        ("XGROUP CREATE s h 0", "xgroup-create"),
        ("XGROUP SETID s h 1", "xgroup-setid"),
        ("XGROUP CREATECONSUMER s h c", "xgroup-createconsumer"),
        ("XGROUP CREATECONSUMER s h c", ""),
        ("XGROUP DELCONSUMER s h c", "xgroup-delconsumer"),
        ("XGROUP DELCONSUMER s h c", ""),
        ("XGROUP DESTROY s h", "xgroup-destroy"),
        ("XREADGROUP GROUP g c STREAMS s >", "xgroup-createconsumer"),
        ("XREADGROUP GROUP g c STREAMS s 0", ""),
        ("XCLAIM s g d 0 1", "xgroup-createconsumer"),
        ("XAUTOCLAIM s g e 0 0", "xgroup-createconsumer"),
        ("XACK s g 1", ""),
        ("XACKDEL s g IDS 1 2", "xdel"),
        ("XDELEX s ACKED IDS 1 3", ""),
        ("XADD s MAXLEN 9 4 n d", "xadd"),
        ("XADD s MAXLEN 3 DELREF 5 n e", "xadd xtrim"),
        ("XTRIM s MAXLEN 0 ACKED", ""),
        ("XTRIM s MAXLEN 2", "xtrim"),
        ("XDEL s 4 5", "xdel"),
        ("XSETID s 9", "xsetid"),
    ] {
        let messages = events.split_whitespace().map(|event| format!(r#"*["message", ..., "{event}"]"#));
        server.play(&format!("{request} \n b> => {}", messages.collect::<Vec<_>>().join(" ")));
    }
}
