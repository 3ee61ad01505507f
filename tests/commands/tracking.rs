use crate::blocking::shows;
use crate::transcript::{Conversation, transcript};

/// Client `a` speaks RESP3 and has these options.
fn tracking(options: &str, text: &str) -> Conversation {
    let mut conversation = Conversation::new();
    conversation.play(&format!("HELLO 3\nCLIENT TRACKING ON {options}\n{text}"));
    conversation
}

#[test]
fn every_kind_of_change_invalidates_a_key_once() {
    const K: &str = r#">["invalidate", *["k"]]"#;
    const ALL: &str = r#">["invalidate", _]"#;
    for (before, change, message) in [
        ("", "b> SET k v\nb> SET k w", K),
        ("", "b> EVAL \"redis.call('SET', 'k', 'v')\" 0", K),
        ("b> SET k v", "b> DEL k", K),
        ("b> SET k v", "b> MULTI\nb> RENAME k l\nb> EXEC", K),
        ("b> SET k v PX 5", "@advance 200ms", K),
        ("b> HSET k f v g v\nb> HPEXPIRE k 5 FIELDS 1 f", "@advance 200ms", K),
        ("b> SET k v", "b> CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru\n@advance 0ms", K),
        ("c> BLMOVE q k LEFT LEFT 0", "b> RPUSH q x", K),
        ("b> SET k v", "b> FLUSHALL\nb> SET k v", ALL),
        ("b> SET k v", "b> SWAPDB 0 1", ALL),
        ("b> SET k v", "b> SETNX k w\nb> SET l v", ""),
    ] {
        tracking("", &format!("{before}\nTYPE k\n{change}\na> => {message}"));
    }
}

#[test]
fn a_message_follows_the_whole_reply_even_with_replies_off() {
    tracking(
        "",
        r#"
        MULTI
        MGET k l
        SET k v
        PING
        EXEC                      => *[*[_, _], +OK, +PONG] >["invalidate", *["k"]]
        CLIENT REPLY OFF
        SET l v                   => >["invalidate", *["l"]]
        RESET
        CLIENT GETREDIR           => :-1
    "#,
    );
}

#[test]
fn noloop_hides_a_clients_own_writes_but_not_expiry() {
    tracking(
        "NOLOOP",
        r#"
        GET k
        SET k v PX 5              => +OK
        GET k
        @advance 200ms
        a>                        => >["invalidate", *["k"]]
    "#,
    );
}

#[test]
fn caching_marks_the_next_command_or_transaction() {
    let reads = "GET k\nGET l\nCLIENT CACHING ?\nMULTI\nPING\nGET m\nEXEC\nGET n\nb> MSET k 1 l 1 m 1 n 1";
    for (mode, word, [one, other]) in [("OPTIN", "YES", ["k", "m"]), ("OPTOUT", "NO", ["l", "n"])] {
        let expected = format!(r#">["invalidate", *["{one}"]] >["invalidate", *["{other}"]]"#);
        tracking(mode, &format!("CLIENT CACHING ?\n{reads}\na> => {expected}").replace('?', word));
    }
}

#[test]
fn broadcasts_gather_keys_by_prefix() {
    let mut conversation = tracking(
        "BCAST PREFIX a: PREFIX bb: NOLOOP",
        r#"
        b> MSET bb:1 v a:2 v a:1 v a v c:1 v
        a>                        => >["invalidate", *["a:1", "a:2"]] >["invalidate", *["bb:1"]]
        SET a:1 w                 => +OK
        c> HELLO 3
        c> CLIENT TRACKING ON BCAST
        c> DEL a:1                => :1 >["invalidate", *["a:1"]]
        a>                        => >["invalidate", *["a:1"]]
        CLIENT TRACKING ON BCAST PREFIX bb => -ERR Prefix ...
    "#,
    );
    shows(&mut conversation, "INFO", "tracking_clients:2 tracking_total_prefixes:3 tracking_total_keys:0");
    conversation.play("@hang-up c\nCLIENT TRACKING OFF");
    shows(&mut conversation, "INFO", "tracking_clients:0 tracking_total_prefixes:0");
}

#[test]
fn messages_can_go_to_another_connection_until_it_closes() {
    transcript(
        r#"
        b> SUBSCRIBE __redis__:invalidate
        CLIENT TRACKING ON REDIRECT 1
        MGET k l
        SET k v                   => +OK
        b>                        => *["message", "__redis__:invalidate", *["k"]]
        @hang-up b
        c> HELLO 3
        HELLO 3
        SET l v                   => +OK >["tracking-redir-broken", :1]
        c>                        =>
        CLIENT TRACKING ON REDIRECT 3
        GET k
        c> DEL k                  => :1 >["invalidate", *["k"]]
    "#,
    );
}

#[test]
fn the_table_keeps_to_its_limit_by_invalidating() {
    let mut conversation = tracking("", "MGET 1 2 3 4 5\nb> CONFIG SET tracking-table-max-keys 3");
    conversation.play(r#"a> => >["invalidate", *["..."]] >["invalidate", *["..."]]"#);
    conversation.play(r#"GET 6 => _ >["invalidate", *["..."]]"#);
    shows(&mut conversation, "INFO", "tracking_total_keys:3 tracking_total_items:3");
}

#[test]
fn clients_that_have_left_do_not_pile_up_on_a_key() {
    let mut conversation = tracking("", "GET k");
    conversation.play(&"b> CLIENT TRACKING ON\nb> GET k\n@hang-up b\n".repeat(100));
    assert!(conversation.server.tracking.readers.id_count() <= 4);
    conversation.play(r#"SET k v => +OK >["invalidate", *["k"]]"#);
}

#[test]
fn a_script_is_tracked_by_what_it_reads_and_not_by_what_it_declares() {
    tracking(
        "",
        r#"
        EVAL_RO "return redis.call('GET', 'read')" 1 declared
        b> MSET declared v read v
        a>                        => >["invalidate", *["read"]]
        EVAL "redis.call('GET', 'k') return redis.call('INCR', 'k')" 0 => :1 >["invalidate", *["k"]]
    "#,
    );
}
