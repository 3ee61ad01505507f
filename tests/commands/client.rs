use slabline_storage::Key;

use crate::transcript::{Conversation, transcript};

/// The values of some fields in each line of a reply, with `/` between lines.
#[track_caller]
fn fields(conversation: &mut Conversation, request: &str, names: &[&str]) -> String {
    let values = |line: &str| {
        let fields = line.split(' ').map(|field| field.split_once('=').unwrap());
        fields.filter(|(name, _)| names.contains(name)).map(|(_, value)| value).collect::<Vec<_>>().join(" ")
    };
    conversation.run(request).text().lines().map(values).collect::<Vec<_>>().join("/")
}

#[test]
fn labels_must_fit_in_a_line_of_the_list() {
    transcript(
        r#"
        CLIENT ID                       => :1
        b> CLIENT ID                    => :2
        CLIENT GETNAME                  => $-1
        CLIENT SETNAME worker:1         => +OK
        CLIENT SETNAME "a\nb"           => -ERR Client names cannot contain spaces, newlines or special characters.
        CLIENT SETNAME "\xc3\xa9"       => -ERR Client names cannot contain...
        CLIENT GETNAME                  => "worker:1"
        HELLO 2 SETNAME other
        CLIENT GETNAME                  => "other"
        CLIENT SETNAME ""               => +OK
        CLIENT GETNAME                  => $-1
        CLIENT SETINFO LIB-name 'a b'   => -ERR LIB-name cannot contain spaces, newlines or special characters.
        CLIENT SETINFO colour red       => -ERR Unrecognized option \'colour\'
        CLIENT NO-EVICT yes             => -ERR syntax error
        CLIENT MAINT_NOTIFICATIONS ON   => -ERR unknown subcommand \'MAINT_NOTIFICATIONS\'. Try CLIENT HELP.
    "#,
    );
}

#[test]
fn info_shows_the_state_that_reset_clears() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        HELLO 3 SETNAME me
        SELECT 2
        CLIENT SETINFO lib-name mylib
        CLIENT SETINFO LIB-VER 1.2
        CLIENT NO-EVICT on
        CLIENT NO-TOUCH ON
    "#,
    );
    let names = ["name", "flags", "db", "cmd", "resp", "lib-name", "lib-ver"];
    assert_eq!(fields(&mut conversation, "CLIENT INFO", &names), "me eT 2 client|info 3 mylib 1.2");
    conversation.play("RESET => +RESET");
    assert_eq!(fields(&mut conversation, "CLIENT INFO", &names), " N 0 client|info 2 mylib 1.2");
}

#[test]
fn list_selects_by_type_or_id() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        PING
        b> GET k
        @advance 3000ms
        c> nosuch                     => -ERR...
        CLIENT LIST TYPE pubsub       => ""
        CLIENT LIST TYPE x            => -ERR Unknown client type \'x\'
        CLIENT LIST TYPE normal ID 1  => -ERR syntax error
        CLIENT LIST ID                => -ERR syntax error
        CLIENT LIST ID 1 x            => -ERR Invalid client ID
    "#,
    );
    assert_eq!(
        fields(&mut conversation, "CLIENT LIST", &["id", "addr", "age", "idle", "cmd"]),
        "1 a:0 3 0 client|list/2 b:0 3 3 get/3 c:0 0 0 NULL"
    );
    assert_eq!(fields(&mut conversation, "CLIENT LIST type NORMAL", &["id"]), "1/2/3");
    assert_eq!(fields(&mut conversation, "CLIENT LIST ID 3 9 -1 1", &["id"]), "3/1");
}

#[test]
fn kill_closes_the_clients_that_pass_every_filter() {
    transcript(
        r##"
        PING
        b> PING
        c> PING
        @advance 5000ms
        d> PING
        e> PING
        CLIENT KILL ID 2 ADDR c:0            => :0
        CLIENT KILL LADDR elsewhere:1        => :0
        CLIENT KILL TYPE slave               => :0
        CLIENT KILL MAXAGE 6                 => :0
        CLIENT KILL ID 2                     => :1
        CLIENT KILL ID 2                     => :0
        b> PING                              =>
        CLIENT KILL MAXAGE 5                 => :1
        CLIENT KILL d:0                      => +OK
        CLIENT KILL d:0                      => -ERR No such client
        INFO clients                         => "# Clients\r\nconnected_clients:2\r\n...
        CLIENT KILL USER default SKIPME no   => :2
        PING                                 =>
    "##,
    );
}

#[test]
fn kill_with_a_bad_filter_closes_nobody() {
    transcript(
        r#"
        b> PING
        CLIENT KILL ID 0                => -ERR client-id should be greater than 0
        CLIENT KILL TYPE normal ID      => -ERR syntax error
        CLIENT KILL TYPE x              => -ERR Unknown client type \'x\'
        CLIENT KILL USER x              => -ERR No such user \'x\'
        CLIENT KILL SKIPME maybe        => -ERR syntax error
        CLIENT KILL MAXAGE x            => -ERR maxage is not an integer or out of range
        CLIENT KILL MAXAGE 0            => -ERR maxage should be greater than 0
        CLIENT KILL colour red          => -ERR syntax error
        b> PING                         => +PONG
    "#,
    );
}

#[test]
fn no_touch_and_memory_usage_leave_a_key_idle() {
    let mut conversation = Conversation::new();
    let mut idle_after = |text| {
        conversation.play(text);
        conversation.store.idle_seconds(Key::new(b"k")).unwrap()
    };
    assert!(idle_after("SET k v\n@advance 10000ms\nMEMORY USAGE k\nCLIENT NO-TOUCH on\nGET k") >= 9);
    assert_eq!(idle_after("CLIENT NO-TOUCH off\nGET k"), 0);
}
