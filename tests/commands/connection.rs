use crate::transcript::{Conversation, transcript};

#[test]
fn ping_echo_and_time_answer() {
    transcript(
        r#"
        PING            => +PONG
        PING token      => "token"
        PING a b        => -ERR wrong number of arguments for \'ping\' command
        ECHO ""         => ""
        @advance 1250ms
        TIME            => *["2000000001", "250000"]
    "#,
    );
}

#[test]
fn select_takes_only_a_database_that_exists() {
    transcript(
        r#"
        SET k v
        SELECT 15           => +OK
        SELECT 16           => -ERR DB index is out of range
        SELECT -1           => -ERR DB index is out of range
        SELECT x            => -ERR value is not an integer or out of range
        SELECT 2147483648   => -ERR value is out of range, value must between -2147483648 and 2147483647
        GET k               => $-1
    "#,
    );
}

#[test]
fn hello_changes_the_protocol_only_when_all_of_it_is_right() {
    transcript(
        r#"
        HELLO 3 AUTH onlyone         => -ERR Syntax error in HELLO option \'AUTH\'
        HELLO 3 setname              => -ERR Syntax error in HELLO option \'setname\'
        HELLO 3 AUTH nobody nothing  => -WRONGPASS invalid username-password pair or user is disabled.
        HELLO 3 SETNAME 'a b' x      => -ERR Client names cannot contain spaces, newlines or special characters.
        HELLO three                  => -ERR Protocol version is not an integer or out of range
        HELLO 4                      => -NOPROTO unsupported protocol version
        GET none                     => $-1
        HELLO 3                      => %["server", "redis", "version", "7.4.0", "proto", :3, "id", :1, ...
        HELLO                        => %[..."id", :1, "mode", "standalone", "role", "master", "modules", *[]]
        GET none                     => _
        HELLO 2 AUTH default any     => *[..."proto", :2, ...
    "#,
    );
}

#[test]
fn a_password_is_asked_of_new_and_reset_connections() {
    transcript(
        r#"
        AUTH x                          => -ERR AUTH <password> called without any password configured...
        AUTH default x                  => +OK
        AUTH a b c                      => -ERR syntax error
        CONFIG SET requirepass secret
        PING                            => +PONG
        b> PING                         => -NOAUTH Authentication required.
        b> HELLO 3                      => -NOAUTH HELLO must be called with the client already authenticated...
        b> AUTH secre                   => -WRONGPASS...
        b> AUTH ""                      => -WRONGPASS...
        b> AUTH Default secret          => -WRONGPASS...
        b> PING                         => -NOAUTH...
        b> AUTH secret                  => +OK
        b> AUTH wrong                   => -WRONGPASS...
        b> PING                         => +PONG
        b> RESET                        => +RESET
        b> PING                         => -NOAUTH...
        b> HELLO 3 AUTH default secret  => %[...
    "#,
    );
}

#[test]
fn nothing_runs_after_quit() {
    transcript(
        r#"
        QUIT now  => +OK
        SET k v   =>
        b> GET k  => $-1
    "#,
    );
}

#[test]
fn shutdown_stops_only_when_it_can_do_what_was_asked() {
    for stop in ["SHUTDOWN", "shutdown nosave now", "SHUTDOWN SAVE FORCE"] {
        let mut conversation = Conversation::new();
        conversation.play(
            r#"
            SHUTDOWN soon         => -ERR syntax error
            SHUTDOWN SAVE NOSAVE  => -ERR syntax error
            SHUTDOWN ABORT NOW    => -ERR syntax error
            SHUTDOWN ABORT        => -ERR No shutdown in progress.
        "#,
        );
        conversation.disk.crash_after(0);
        conversation.play("SHUTDOWN SAVE => -ERR Errors trying to SHUTDOWN. Check logs.");
        assert!(!conversation.server.is_stopping());
        conversation.play(&format!("{stop} =>\nPING =>"));
        assert!(conversation.server.is_stopping());
    }
}

#[test]
fn cluster_commands_answer_as_without_cluster_support() {
    transcript(
        r#"
        READONLY           => -ERR This instance has cluster support disabled
        READWRITE          => -ERR This instance has cluster support disabled
        ASKING             => -ERR This instance has cluster support disabled
        CLUSTER SLOTS      => -ERR This instance has cluster support disabled
        CLUSTER KEYSLOT    => -ERR wrong number of arguments for \'cluster|keyslot\' command
        CLUSTER nosuch     => -ERR unknown subcommand \'nosuch\'. Try CLUSTER HELP.
    "#,
    );
}
