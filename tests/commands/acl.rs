//! Users and their rules. [`crate::acl_walk`] tries every command against them.

use slabline::config::Exposure;
use slabline::engine::Peer;
use slabline::table::flags::PROTECTED;
use slabline::table::{Command, row};
use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn rules_apply_in_order_and_all_or_none() {
    transcript(
        r#"
        ACL LIST => *["user default on nopass sanitize-payload ~* &* +@all"]
        ACL SETUSER u ON >abc %r~a %W~a %R~b &news +@HASH -hset +config|get +select|0 +hset (+get ~c*) => +OK
        ACL SETUSER u off +nosuch => -ERR Error in ACL SETUSER modifier \'+nosuch\': Unknown command or category name in ACL
        ACL GETUSER u => *["flags", *["on", "sanitize-payload"], "passwords", *["ba7816bf...], "commands", "-@all +@hash +config|get +select|0 +hset", ... "selectors", *[*["commands", "-@all +get", "keys", "~c*", "channels", ""]]]
        ACL SETUSER u +config -select clearselectors nopass
        ACL GETUSER u => *["flags", *["on", "nopass", "sanitize-payload"], "passwords", *[], "commands", "-@all +@hash +hset +config -select", "keys", "~a %R~b", "channels", "&news", "selectors", *[]]
        ACL SETUSER v (+get => -ERR Unmatched parenthesis in acl selector starting at \'(+get\'.
        ACL SETUSER v ~* ~a => -ERR ...Adding a pattern after the * pattern...
        ACL SETUSER v "+select|a b" => -ERR ...Syntax error
        ACL SETUSER "" => -ERR Usernames can\'t be empty
        ACL USERS => *["default", "u"]
        ACL DELUSER u default => -ERR The \'default\' user cannot be removed
        ACL DELUSER u u v => :1
        "#,
    );
}

#[test]
fn a_login_needs_an_enabled_user_and_one_of_its_passwords() {
    transcript(
        r#"
        ACL SETUSER u >one >two +acl +client
        b> AUTH u one => -WRONGPASS ...
        ACL SETUSER u on <two
        b> AUTH u two => -WRONGPASS ...
        b> ACL WHOAMI => "default"
        b> HELLO 2 AUTH u one
        ACL SETUSER u off
        b> ACL WHOAMI => "u"
        b> RESET
        b> GET k => $-1
        CLIENT KILL USER u => :0
        CLIENT KILL USER default => :1
        ACL SETUSER default off
        c> PING => -NOAUTH ...
        ACL SETUSER default on
        c> PING => +PONG
        "#,
    );
}

#[test]
fn requirepass_is_the_password_of_the_default_user() {
    transcript(
        r#"
        ACL SETUSER default >old
        CONFIG SET requirepass ""
        b> PING => -NOAUTH ...
        CONFIG SET requirepass new
        b> AUTH old => -WRONGPASS ...
        b> AUTH new => +OK
        CONFIG SET requirepass ""
        c> PING => +PONG
        "#,
    );
}

#[test]
fn protected_mode_follows_the_default_user() {
    let mut talk = Conversation::new();
    for (rules, is_admitted) in
        [("other on >secret", false), ("default >secret", true), ("default nopass", false)]
    {
        talk.play(&format!("ACL SETUSER {rules}"));
        assert_eq!(talk.server.connect(Peer::default()).is_ok(), is_admitted, "{rules}");
    }
}

#[test]
fn what_a_request_does_to_a_key_decides_the_access_that_it_needs() {
    transcript(
        r#"
        ACL SETUSER u on nopass +@all %R~r* %W~w*
        AUTH u x
        SET w 1 => +OK
        SET w 1 GET => -NOPERM No permissions to access a key
        SET r 1 => -NOPERM ...
        GET w => -NOPERM ...
        EXISTS r w => :1
        COPY r w => :0
        COPY w r => -NOPERM ...
        BITFIELD r OVERFLOW SAT GET u8 0 => *[:0]
        BITFIELD r GET u8 0 SET u8 0 1 => -NOPERM ...
        SORT r BY nosort => *[]
        SORT r BY r* => -ERR BY option of SORT denied due to insufficient ACL permissions.
        SORT_RO r GET r* => -ERR GET option of SORT denied due to insufficient ACL permissions.
        ACL SETUSER u (+get %R~*)
        SORT r BY r* => -ERR BY option ...
        ACL SETUSER u (+sort %R~*)
        SORT r BY r* GET w* => *[]
        "#,
    );
}

#[test]
fn a_request_must_fit_one_selector() {
    transcript(
        r#"
        ACL SETUSER u +select|1 (+mget ~a) (+mget ~b ~c) (+psubscribe +publish &n*)
        ACL DRYRUN u MGET b c => +OK
        ACL DRYRUN u MGET b a => "User u has no permissions to access the \'a\' key"
        ACL DRYRUN u SELECT 1 => +OK
        ACL DRYRUN u SELECT 2 => "User u has no permissions to run the \'select\' command"
        ACL DRYRUN u PUBLISH news other => +OK
        ACL DRYRUN u PSUBSCRIBE n* => +OK
        ACL DRYRUN u PSUBSCRIBE ne* => "User u has no permissions to access the \'ne*\' channel"
        ACL LOG => *[]
        "#,
    );
}

#[test]
fn a_script_can_ask_what_its_user_may_do() {
    transcript(
        r#"
        ACL SETUSER u on nopass +eval +get ~a
        AUTH u x
        EVAL "local may = redis.acl_check_cmd return {may('get', 'a'), may('get', 'b'), may('del', 'a')}" 0 => *[:1, $-1, $-1]
        b> ACL LOG => *[]
        "#,
    );
}

#[test]
fn a_blocked_command_is_checked_again_and_leaves_its_element_to_the_next() {
    transcript(
        r#"
        ACL SETUSER u on nopass +@all ~q
        b> AUTH u x
        b> BLPOP q 0 =>
        c> BLPOP q 0 =>
        ACL SETUSER u resetkeys
        RPUSH q x
        b> => -NOPERM No permissions to access a key
        c> => *["q", "x"]
        b> PING => +PONG
        "#,
    );
}

#[test]
fn a_user_that_deletes_itself_in_a_transaction_can_do_no_more() {
    transcript(
        r#"
        ACL SETUSER u on nopass +@all ~* &*
        b> AUTH u x
        b> MULTI
        b> ACL DELUSER u
        b> SET k 1
        b> EXEC => *[:1, -NOPERM ...
        EXISTS k => :0
        "#,
    );
}

#[test]
fn a_restricted_client_gets_the_pushes_that_its_own_commands_cause() {
    transcript(
        r#"
        ACL SETUSER u on nopass +@all ~k
        b> HELLO 3 AUTH u x
        b> CLIENT ID => :2
        HELLO 3
        CLIENT TRACKING ON REDIRECT 2
        GET k
        b> SET k 1 => +OK >["invalidate", *["k"]]
        "#,
    );
}

#[test]
fn denials_are_counted_grouped_and_bounded() {
    let mut talk = Conversation::new();
    talk.play(
        r#"
        ACL SETUSER u on nopass +get +publish +eval +multi +discard
        b> AUTH u x
        b> GET k => -NOPERM ...
        b> PING => -NOPERM User u has no permissions to run the \'ping\' command
        @advance 1500ms
        b> GET k => -NOPERM ...
        @advance 500ms
        ACL LOG 1 => *[*["count", :2, "reason", "key", "context", "toplevel", "object", "k", "username", "u", "age-seconds", "0.5", "client-info", "id=2 ..., "entry-id", :0, "timestamp-created", :2000000000000, "timestamp-last-updated", :2000000001500]]
        @advance 60000ms
        b> GET k => -NOPERM ...
        ACL LOG 1 => *[*["count", :1, ... "entry-id", :2, ...
        b> EVAL "redis.call('PUBLISH', 'c', 1)" 0 => -ERR ACL failure in script: No permissions to access a channel ...
        ACL LOG 1 => *[*["count", :1, "reason", "channel", "context", "lua", "object", "c", ...
        b> MULTI
        b> GET k => -NOPERM ...
        ACL LOG 1 => *[*["count", :1, "reason", "key", "context", "multi", ...
        CONFIG SET acllog-max-len 2
        AUTH nobody x => -WRONGPASS ...
        ACL LOG 1 => *[*["count", :1, "reason", "auth", "context", "toplevel", "object", "AUTH", "username", "nobody", ...
        "#,
    );
    let info = talk.run("INFO stats").text();
    for count in ["auth:1", "cmd:1", "key:4", "channel:1"] {
        assert!(info.contains(&format!("acl_access_denied_{count}\r\n")), "{count}: {info}");
    }
    assert_eq!(talk.run("ACL LOG").items().len(), 2);
    assert!(talk.run("ACL LOG").items()[1].field("client-info").text().contains(" cmd=get user=u "));
    talk.play(&format!("b> GET {} => -NOPERM ...", "k".repeat(100_000)));
    assert_eq!(talk.run("ACL LOG").items()[0].field("object").bytes().len(), 4096);
    talk.play("ACL LOG RESET\nACL LOG => *[]");
}

#[test]
fn no_reply_or_log_holds_a_password() {
    fn holds_password(reply: &Reply) -> bool {
        match reply {
            Reply::Error(text) | Reply::Bulk(text) => String::from_utf8_lossy(text).contains("hunter"),
            _ => reply.as_items().is_some_and(|items| items.iter().any(holds_password)),
        }
    }
    let mut talk = Conversation::new();
    talk.play("CONFIG SET slowlog-log-slower-than 0\nm> MONITOR");
    let requests = [
        "ACL SETUSER u on >hunter2",
        "ACL SETUSER u <hunter3",
        "ACL SETUSER u #hunter2",
        "ACL SETUSER u (+get >hunter2)",
        "ACL SETUSER u (>hunter2",
        "ACL DRYRUN u AUTH hunter2",
        "AUTH u hunter3",
        "ACL LIST",
        "ACL LOG",
        "SLOWLOG GET 100",
    ];
    for request in requests {
        let reply = talk.run(request);
        assert!(!holds_password(&reply), "{request}: {reply:?}");
    }
    talk.play(r#"m> => +... [0 a:0] \"AUTH\" \"(redacted)\" \"(redacted)\""#);
}

#[test]
fn generated_passwords_differ_and_have_the_length_asked_for() {
    let mut talk = Conversation::new();
    let [first, second, short] = ["", "", "5"].map(|bits| talk.run(&format!("ACL GENPASS {bits}")).text());
    assert_eq!((first.len(), short.len()), (64, 2));
    assert!(first != second && first.bytes().all(|digit| digit.is_ascii_hexdigit()));
}

#[test]
fn the_log_replays_whatever_the_default_user_may_do() {
    transcript(
        r#"
        SET k 1
        ACL SETUSER default -@all +get
        @restart
        GET k => "1"
        "#,
    );
}

#[test]
fn a_protected_command_runs_only_for_the_clients_that_its_directive_names() {
    static ROWS: [Command; 2] =
        [row("debug", 1, PROTECTED, |_, _| Ok(())), row("module|load", 1, PROTECTED, |_, _| Ok(()))];
    let mut talk = Conversation::new();
    talk.server.config.protected_mode = false;
    let runs = |talk: &mut Conversation, is_local| {
        let key = talk.server.connect(Peer { is_local, ..Peer::default() }).unwrap();
        let mut client = talk.server.clients.check_out(key).unwrap();
        ROWS.each_ref().map(|command| {
            let errors = talk.server.stats.errors;
            talk.work(|engine| engine.context(&mut client, None).dispatch(Some(command), &[b"name"], &[]));
            talk.server.stats.errors == errors
        })
    };
    assert_eq!(runs(&mut talk, true), [false, false]);
    talk.server.config.enable_debug_command = Exposure::Local;
    assert_eq!([runs(&mut talk, true), runs(&mut talk, false)], [[true, false], [false, false]]);
    talk.server.config.enable_module_command = Exposure::Yes;
    assert_eq!(runs(&mut talk, false), [false, true]);
}
