use slabline::config::Exposure;

use crate::transcript::{Conversation, transcript};

#[track_caller]
fn with_debug(text: &str) {
    let mut talk = Conversation::new();
    (talk.server.config.enable_debug_command, talk.server.config.enable_module_command) =
        (Exposure::Yes, Exposure::Yes);
    talk.play(text);
}

#[test]
fn debug_and_module_loading_are_off_by_default() {
    transcript(
        "DEBUG HELP     => -ERR DEBUG command not allowed...
         MODULE LOAD x  => -ERR MODULE command not allowed...
         MODULE LIST    => *[]",
    );
}

#[test]
fn misuse_is_refused() {
    with_debug(
        "DEBUG SEGFAULT         => -ERR unknown subcommand or wrong number of arguments for ...SEGFAULT... Try DEBUG HELP.
         DEBUG sleep            => -ERR unknown subcommand or wrong number of arguments for ...sleep... Try DEBUG HELP.
         DEBUG HELP             => *[+DEBUG <subcommand>...+SLEEP seconds...
         DEBUG ERROR 'MINE x'   => -MINE x
         MODULE LOADEX x        => -ERR Error loading the extension...
         MODULE UNLOAD x        => -ERR Error unloading module: no such module with that name
         MULTI
         DEBUG RELOAD           => +QUEUED
         EXEC                   => *[-ERR Command not allowed inside a transaction]",
    );
}

#[test]
fn populate_fills_gaps_within_the_memory_limit_and_is_logged() {
    with_debug(
        r#"SET key:1 mine
        DEBUG POPULATE 3                     => +OK
        DEBUG POPULATE 1 cut 3               => +OK
        DEBUG POPULATE 1 padded 20           => +OK
        DEBUG POPULATE -1                    => -ERR value is out of range, must be positive
        DEBUG POPULATE 9223372036854775807   => -OOM ...
        DEBUG POPULATE 1 huge 600000000      => -OOM ...
        @restart
        MGET key:0 key:1 key:3 cut:0         => *["value:0", "mine", $-1, "val"]
        STRLEN padded:0                      => :20"#,
    );
}

#[test]
fn without_active_expiry_a_key_stays_until_it_is_met() {
    with_debug(
        "DEBUG SET-ACTIVE-EXPIRE 0
         SET a hello PX 100
         SET b 1 PX 100
         @advance 3000ms
         DEBUG OBJECT a   => +Value at:0x0 refcount:1 encoding:embstr serializedlength:6 lru:... lru_seconds_idle:3
         DBSIZE           => :2
         GET a            => $-1
         DEBUG OBJECT a   => -ERR no such key
         DEBUG SET-ACTIVE-EXPIRE 1
         @advance 200ms
         DBSIZE           => :0",
    );
}

#[test]
fn scripts_reach_debug_only_on_request_and_no_other_forbidden_command() {
    let mut talk = Conversation::new();
    talk.server.config.enable_debug_command = Exposure::Yes;
    let call = |words| format!("EVAL 'redis.setresp(3) return redis.call(unpack(ARGV))' 0 {words}");
    let refused = |words| format!("{} => -ERR ...not allowed...", call(words));
    talk.play(&refused("DEBUG PROTOCOL attrib"));
    talk.play("DEBUG SET-DISABLE-DENY-SCRIPTS 1");
    talk.play(&format!(r#"{} => "Some real reply following the attribute""#, call("DEBUG PROTOCOL attrib")));
    ["DEBUG POPULATE 1", "DEBUG RELOAD", "SUBSCRIBE news"]
        .into_iter()
        .for_each(|words| talk.play(&refused(words)));
    talk.server.config.enable_debug_command = Exposure::No;
    talk.play(&refused("DEBUG PROTOCOL attrib"));
}

#[test]
fn time_passes_during_sleep() {
    with_debug("SET k v PX 1\nDEBUG SLEEP 0.002\nEXISTS k => :0");
}

#[test]
fn digests_follow_the_data_and_not_its_order() {
    let mut talk = Conversation::new();
    talk.server.config.enable_debug_command = Exposure::Yes;
    let zeros = "0".repeat(40);
    talk.play(&format!("DEBUG DIGEST => +{zeros}\nDEBUG DIGEST-VALUE none => *[+{zeros}]"));
    talk.play("SADD a x y\nSADD b y x\nSADD c x z");
    let digests = talk.run("DEBUG DIGEST-VALUE a b c");
    assert!(matches!(digests.items(), [a, b, c] if a == b && b != c), "{digests:?}");
    let before = talk.run("DEBUG DIGEST");
    talk.play("RENAME a d");
    assert_ne!(talk.run("DEBUG DIGEST"), before);
}

#[test]
fn lolwut_gives_the_version() {
    assert!(
        Conversation::new().run("LOLWUT").text().contains(&format!("Slabline ver. {}", slabline::VERSION))
    );
    transcript("LOLWUT VERSION x => -ERR value is not an integer or out of range");
}
