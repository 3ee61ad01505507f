use std::fs;

use crate::transcript::{Conversation, transcript};

#[test]
fn set_changes_everything_or_nothing() {
    transcript(
        r#"
        CONFIG SET timeout 5 maxmemory 1mb  => +OK
        CONFIG SET timeout 6 maxmemory x    => -ERR CONFIG SET failed (possibly related to argument \'maxmemory\')...
        CONFIG SET timeout 6 nosuch 1       => -ERR Unknown option or number of arguments for CONFIG SET - \'nosuch\'
        CONFIG SET timeout 6 maxmemory      => -ERR syntax error
        CONFIG SET databases 1              => -ERR CONFIG SET failed...can\'t set immutable config
        CONFIG GET nosuch                   => *[]
        HELLO 3
        CONFIG GET timeou? maxmemory        => %["timeout", "5", "maxmemory", "1048576"]
    "#,
    );
}

#[test]
fn a_change_applies_to_the_next_command() {
    transcript(
        r#"
        SET a 1
        CONFIG SET maxmemory 1
        SET b 1                 => -OOM...
        CONFIG SET maxmemory 0
        SET b 1                 => +OK
    "#,
    );
}

#[test]
fn rewrite_saves_a_change_in_the_file() {
    let (mut conversation, file) = (Conversation::new(), tempfile::NamedTempFile::new().unwrap());
    conversation.play("CONFIG REWRITE => -ERR The server is running without a config file");
    fs::write(&file, "# Mine\ntimeout 1\nsave \"\"\nappendonly no\n").unwrap();
    conversation.server.config.file = Some(file.path().into());
    conversation.play("CONFIG SET timeout 7\nCONFIG REWRITE => +OK");
    assert_eq!(fs::read_to_string(&file).unwrap(), "# Mine\ntimeout 7\nsave \"\"\nappendonly no\n");
}
