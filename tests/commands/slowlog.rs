use crate::transcript::{Conversation, transcript};

#[test]
fn the_latest_slow_commands_are_kept() {
    transcript(
        r#"
        CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2
        CLIENT SETNAME me
        ECHO one
        SLOWLOG GET 1    => *[*[:2, :2000000000, :..., *["ECHO", "one"], "a:0", "me"]]
        SLOWLOG GET -1   => *[*[:3, ..."SLOWLOG", "GET", "1"], "a:0", "me"], *[:2, ...
        SLOWLOG GET 0    => *[]
        SLOWLOG LEN      => :2
        SLOWLOG GET -2   => -ERR count should be greater than or equal to -1
        SLOWLOG GET x    => -ERR count should be greater than or equal to -1
        SLOWLOG get 1 2  => -ERR unknown subcommand or wrong number of arguments for \'get\'. Try SLOWLOG HELP.
        CONFIG SET slowlog-log-slower-than -1
        SLOWLOG RESET    => +OK
        SLOWLOG LEN      => :0
    "#,
    );
}

#[test]
fn passwords_stay_out_even_when_the_request_is_malformed() {
    let mut conversation = Conversation::new();
    conversation.play("CONFIG SET slowlog-log-slower-than 0");
    for (request, logged) in [
        ("AUTH pw", "AUTH *"),
        ("AUTH me pw more", "AUTH * * *"),
        ("HELLO 2 SETNAME n auth me pw SETNAME m", "HELLO 2 SETNAME n auth * * SETNAME m"),
        ("HELLO 3 AUTH pw", "HELLO 3 AUTH *"),
        ("HELLO AUTH me pw", "HELLO * * *"),
        ("HELLO 3 AUHT me pw", "HELLO 3 * * *"),
        ("HELLO 3 SETNAME AUTH me pw", "HELLO 3 SETNAME AUTH * *"),
        ("CONFIG SET timeout 0 MasterAuth pw", "CONFIG SET timeout 0 MasterAuth *"),
        ("CONFIG SET timeout requirepass pw", "CONFIG SET timeout requirepass *"),
        ("CONFIG SET requirepas pw", "CONFIG SET * *"),
        ("CONFIG SET requirepass two words", "CONFIG SET requirepass * *"),
        ("CONFIG SET requirepass pw", "CONFIG SET requirepass *"),
    ] {
        conversation.run(request);
        let latest = conversation.run("SLOWLOG GET 1");
        let words: Vec<_> = latest.items()[0].items()[3].items().iter().map(|word| word.text()).collect();
        assert_eq!(words.join(" ").replace("(redacted)", "*"), logged);
    }
}

#[test]
fn the_config_bounds_what_an_entry_keeps() {
    transcript(
        r#"
        CONFIG SET slowlog-log-slower-than 0 slowlog-entry-max-argc 3 slowlog-entry-max-string-len 4
        MSET private value other value
        SLOWLOG GET 1 => ...*["MSET", "priv... (3 more bytes)", "... (3 more arguments)"]...
    "#,
    );
}
