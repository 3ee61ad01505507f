use crate::transcript::transcript;

#[test]
fn commands_are_shown_as_they_run() {
    transcript(
        r#"
        m> MONITOR      => +OK
        SELECT 2
        m>              => +2000000000.000000 [2 a:0] \"SELECT\" \"2\"
        MULTI
        GET k
        m>              => +2000000000.000000 [2 a:0] \"MULTI\"
        EXEC
        m>              => +2000000000.000000 [2 a:0] \"GET\" \"k\" +2000000000.000000 [2 a:0] \"EXEC\"
        ECHO "'\r\n\a\xff"
        m>              => +2000000000.000000 [2 a:0] \"ECHO\" \"\'\\r\\n\\a\\xff\"
        "#,
    );
}

#[test]
fn secrets_and_administration_are_not_shown() {
    transcript(
        r#"
        m> MONITOR
        CONFIG SET masterauth secret
        GET                          => -ERR wrong number...
        m>                           =>
        AUTH default secret
        m>                           => +2000000000.000000 [0 a:0] \"AUTH\" \"(redacted)\" \"(redacted)\"
        HELLO 2 AUTH default secret
        m>                           => +...\"HELLO\" \"2\" \"AUTH\" \"(redacted)\" \"(redacted)\"
        "#,
    );
}

#[test]
fn a_monitor_stays_out_of_the_data_until_it_resets() {
    transcript(
        r#"
        MULTI
        MONITOR
        EXEC        => *[-ERR MONITOR isn...]
        MONITOR     => +OK
        MONITOR     =>
        GET k       => -ERR Replica can...
        PING        => +PONG +2000000000.000000 [0 a:0] \"PING\"
        RESET       => +RESET
        GET k       => $-1
        m> MONITOR
        @hang-up m
        n> PING     => +PONG
        "#,
    );
}

#[test]
fn a_blocked_command_is_shown_once() {
    transcript(
        r#"
        m> MONITOR
        b> BLPOP l 0  =>
        m>            => +2000000000.000000 [0 b:0] \"BLPOP\" \"l\" \"0\"
        RPUSH l x
        m>            => +2000000000.000000 [0 a:0] \"RPUSH\" \"l\" \"x\"
        "#,
    );
}
