use slabline::engine::{Gates, Peer};
use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn unknown_commands_and_wrong_arity_keep_the_stream_in_step() {
    transcript(
        r#"
        nosuch              => -ERR unknown command \'nosuch\'
        nosuch a "b\nc"     => -ERR unknown command \'nosuch\', with args beginning with: \'a\' \'b c\'...
        "\x00get" k         => -ERR unknown command...
        gEt                 => -ERR wrong number of arguments for \'get\' command
        gEt k               => $-1
    "#,
    );
}

#[test]
fn a_request_larger_than_a_read_keeps_its_value_whole() {
    let (mut conversation, value) = (Conversation::new(), "0123456789".repeat(300_000));
    assert_eq!(conversation.run(&format!("SET k {value} EX 10")), Reply::status("OK"));
    conversation.restart();
    assert_eq!(conversation.run("GET k"), Reply::bulk(value));
}

#[test]
fn the_log_holds_deadlines_and_expiries_as_they_happened() {
    transcript(
        r#"
        SET n 9223372036854775806 PX 500  => +OK
        INCRBY n 1                        => :9223372036854775807
        INCRBY n 1                        => -ERR increment or decrement would overflow
        b> SELECT 3
        b> SET m 1 PX 1000
        b> INCR m                         => :2
        @advance 501ms
        INCRBY n 7                        => :7
        @restart
        GET n                             => "7"
        SELECT 3
        GET m                             => "2"
        @advance 500ms
        @restart
        SELECT 3
        GET m                             => $-1
    "#,
    );
}

#[test]
fn a_write_to_a_huge_shared_string_waits_for_its_copy_while_others_go_on() {
    transcript(
        r#"
        SETRANGE huge 3000000 x
        COPY huge twin
        APPEND huge y              =>
        b> STRLEN huge             => :3000001
        @advance 1ms
        a>                         => :3000002
        APPEND huge z              => :3000003
        GETRANGE huge -3 -1        => "xyz"
        GETRANGE twin -1 -1        => "x"
    "#,
    );
}

#[test]
fn a_move_between_lists_is_one_unsaved_change() {
    let mut conversation = Conversation::new();
    conversation.run("RPUSH from a b");
    let before = conversation.store.write_count();
    conversation.run("LMOVE from to LEFT LEFT");
    assert_eq!(conversation.store.write_count(), before + 1);
}

#[test]
fn protected_mode_refuses_other_machines_until_there_is_a_password() {
    let mut conversation = Conversation::new();
    let remote = || Peer { is_local: false, ..Peer::default() };
    assert!(conversation.server.connect(remote()).unwrap_err().starts_with("-DENIED"));
    for opening in ["requirepass secret", "requirepass \"\" protected-mode no"] {
        conversation.play(&format!("CONFIG SET {opening}"));
        assert!(conversation.server.connect(remote()).is_ok());
    }
}

#[test]
fn while_loading_only_commands_that_need_no_data_run() {
    let mut conversation = Conversation::new();
    conversation.server.gates |= Gates::LOADING;
    conversation.play(
        "GET k => -LOADING Redis is loading the dataset in memory
         DBSIZE => -LOADING...
         SELECT 1 => +OK",
    );
    conversation.server.open_gates(Gates::LOADING);
    conversation.play("GET k => $-1");
}
