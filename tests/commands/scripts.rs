//! `EVAL`, `SCRIPT` and the `redis` table.

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn values_convert_both_ways() {
    transcript(
        r#"
        EVAL "return {KEYS[1], ARGV[2], #KEYS, #ARGV}" 1 k a b              => *["k", "b", :1, :2]
        EVAL "return {7.9, -7.9, true, false, 'x', nil, 'lost'}" 0          => *[:7, :-7, :1, $-1, "x"]
        EVAL "return {ok='FINE'}" 0                                         => +FINE
        EVAL "return {err='MINE broke'}" 0                                  => -MINE broke
        EVAL "return {redis.error_reply('oops'), redis.status_reply('a')}" 0 => *[-ERR oops, +a]
        EVAL "return type(redis.call('HGET', KEYS[1], 'f'))" 1 none         => "boolean"
        EVAL "return redis.call('TYPE', KEYS[1]).ok" 1 none                 => "none"
        EVAL "return {redis.call('ECHO', 0.1), redis.call('ECHO', 1e17)}" 0 => *["0.1", "100000000000000000"]
        EVAL "return {unpack(ARGV, 2)}" 0 a b c                             => *["b", "c"]
        EVAL "return {{double=1.5}, {map={a=1}}, {big_number='12'}}" 0      => *["1.5", *["a", :1], "12"]
        EVAL "redis.call('SET', 'big', ('x'):rep(3e5)) return #redis.call('MGET', 'big', 'big')[2]" 0 => :300000
        "#,
    );
}

#[test]
fn the_script_and_its_client_each_have_a_protocol_version() {
    transcript(
        r#"
        HSET h f v
        ZADD z 1.5 m
        EVAL "redis.setresp(3) return redis.call('HGETALL', 'h').map.f" 0     => "v"
        EVAL "redis.setresp(3) return {true, false}" 0                        => *[:1, :0]
        HELLO 3
        EVAL "return {redis.call('HGETALL', 'h'), true, false}" 0             => *[*["f", "v"], :1, _]
        EVAL "redis.setresp(3) return {redis.call('HGETALL', 'h'), false}" 0  => *[%["f", "v"], #false]
        EVAL "redis.setresp(3) return redis.call('ZSCORE', 'z', 'm')" 0       => ,1.5
        EVAL "redis.setresp(3) return type(redis.call('GET', 'none'))" 0      => "nil"
        EVAL "return {{set={a=1}}, {verbatim_string={format='txt', string='b'}}}" 0 => *[~["a"], ="txt:b"]
        "#,
    );
}

#[test]
fn call_raises_and_pcall_returns() {
    transcript(
        r#"
        SET s text
        EVAL "return tostring((pcall(function() redis.call('LPOP', 's'); redis.call('SET', 'r', 1) end)))" 0 => "false"
        EXISTS r                                                            => :0
        EVAL "local r = redis.pcall('LPOP', 's'); redis.call('SET', 'r', 1); return r.err" 0 => "WRONGTYPE ..."
        EXISTS r                                                            => :1
        EVAL "return select(2, pcall(redis.call, 'INCR', 's'))" 0           => "ERR value is not an integer or out of range"
        "#,
    );
}

#[test]
fn errors_name_the_script_and_the_line() {
    transcript(
        r#"
        EVAL "error('x')" 0                   => -ERR user_script:1: x script: ..., on @user_script:1.
        EVAL "\n\nredis.call('nosuch')" 0     => -ERR Unknown Redis command called from script script: ..., on @user_script:3.
        EVAL "redis.call('GET')" 0            => -ERR Wrong number of args calling Redis command from script ...
        EVAL "redis.call('GET', {})" 0        => -ERR Lua redis lib command arguments must be strings or integers ...
        EVAL "redis.call('MULTI')" 0          => -ERR This Redis command is not allowed from script ...
        EVAL "error({err='MINE x'})" 0        => -MINE x script: ...
        EVAL "error({})" 0                    => -ERR unknown error script: ...
        EVAL "return +" 0                     => -ERR Error compiling script (new function): user_script:1: unexpected ...
        EVAL "return 1" 1                     => -ERR Number of keys can\'t be greater than number of args
        EVAL "return 1" -1                    => -ERR Number of keys can\'t be negative
        CONFIG RESETSTAT
        EVAL "redis.call('SELECT', 99)" 0     => -ERR DB index is out of range ...
        INFO errorstats                       => "...errorstat_ERR:count=1\r\n"
        "#,
    );
}

#[test]
fn a_script_is_logged_as_its_effects_in_one_transaction() {
    let mut talk = Conversation::new();
    talk.play(
        r#"
        EVAL "redis.call('SET', 'a', 1) redis.call('SELECT', 1) redis.call('SET', 'b', 2) error('late')" 0 => -ERR ...
        GET a          => "1"
        EVAL "redis.set_repl(redis.REPL_NONE) redis.call('SET', 'c', 3) redis.set_repl(3) redis.call('DEL', 'a')" 0
        EVAL "return redis.call('GET', 'c')" 0 => "3"
        "#,
    );
    assert_eq!(
        talk.logged(),
        ["select 0", "MULTI", "SET a 1", "select 1", "SET b 2", "EXEC", "select 0", "DEL a"]
    );
    talk.play("@restart\nSELECT 1\nGET b => \"2\"");
}

#[test]
fn flags_and_read_only_commands_forbid_writes() {
    transcript(
        r##"
        EVAL_RO "return redis.call('GET', 'a')" 0                   => $-1
        EVAL_RO "redis.call('DEL', 'a')" 0                          => -ERR Write commands are not allowed from read-only ...
        EVAL_RO "redis.call('PUBLISH', 'a', 1)" 0                   => -ERR Write commands are not allowed from read-only ...
        EVAL "#!lua flags=no-writes\nredis.call('DEL', 'a')" 0      => -ERR Write commands are not ... @user_script:2.
        EVAL_RO "#!lua\nreturn 1" 0                                 => -ERR Can not execute a script with write flag ...
        EVAL "#!lua flags=nosuch\nreturn 1" 0                       => -ERR Unexpected flag in script shebang: nosuch
        EVAL "#!js\nreturn 1" 0                                     => -ERR Unexpected engine in script shebang: #!js
        "##,
    );
}

#[test]
fn full_memory_stops_a_script_only_before_its_first_write() {
    transcript(
        r##"
        SET a 1
        CONFIG SET maxmemory 1
        EVAL "return redis.call('GET', 'a')" 0                             => "1"
        EVAL "return redis.call('SET', 'b', 1)" 0                          => -OOM ... script: ...
        EVAL "redis.call('DEL', 'none') return redis.call('SET', 'b', 1)" 0 => +OK
        EVAL "#!lua\nreturn 1" 0                                           => -OOM ...
        EVAL "#!lua flags=no-writes\nreturn 1" 0                           => :1
        EVAL "#!lua flags=allow-oom\nreturn redis.call('SET', 'c', 1)" 0   => +OK
        "##,
    );
}

#[test]
fn scripts_are_cached_by_digest() {
    transcript(
        r#"
        SCRIPT LOAD "return 1"                                       => "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
        EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0           => :1
        EVALSHA_RO e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0        => :1
        SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db x     => *[:1, :0]
        SCRIPT FLUSH ASYNC                                           => +OK
        EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0           => -NOSCRIPT No matching script. Please use EVAL.
        SCRIPT KILL                                                  => -NOTBUSY No scripts in execution right now.
        SCRIPT DEBUG NO                                              => +OK
        "#,
    );
}

#[test]
fn only_the_least_recently_used_scripts_of_eval_are_evicted() {
    let mut talk = Conversation::new();
    let mut digest =
        |source: &str| talk.run(&format!("EVAL \"return redis.sha1hex(ARGV[1])\" 0 \"{source}\"")).text();
    let [loaded, promoted, used, unused] =
        ["return 'loaded'", "return 0", "return 1", "return 2"].map(&mut digest);
    talk.play("SCRIPT FLUSH\nSCRIPT LOAD \"return 'loaded'\"");
    for number in 0..520 {
        assert_eq!(talk.run(&format!("EVAL \"return {number}\" 0")), Reply::Int(number));
        if number == 400 {
            talk.play(&format!("EVALSHA {used} 0\nSCRIPT LOAD \"return 0\""));
        }
    }
    talk.play(&format!(
        r#"
        SCRIPT EXISTS {loaded} {promoted} {used} {unused} => *[:1, :1, :1, :0]
        "#
    ));
    assert!(talk.run("INFO memory").text().contains("number_of_cached_scripts:502\r\n"));
    assert!(talk.run("INFO stats").text().contains("evicted_scripts:19\r\n"));
}

#[test]
fn lua_takes_memory_only_between_its_first_use_and_a_flush() {
    let mut talk = Conversation::new();
    for (request, is_unused) in [("PING", true), ("EVAL return 0", false), ("SCRIPT FLUSH", true)] {
        talk.play(request);
        assert_eq!(talk.run("INFO memory").text().contains("used_memory_vm_total:0\r\n"), is_unused);
    }
}

#[test]
fn commands_in_a_script_never_block_and_wake_others_after_it() {
    transcript(
        r#"
        EVAL "return redis.call('BLPOP', 'l', 0)" 0                            => $-1
        b> BLPOP l 0                                                           =>
        EVAL "redis.call('RPUSH', 'l', 'x') return redis.call('LLEN', 'l')" 0  => :1
        b>                                                                     => *["l", "x"]
        "#,
    );
}

#[test]
fn sort_gives_a_script_a_set_in_order() {
    transcript(
        r#"
        SADD s b c a
        EVAL "return redis.call('SORT', 's', 'BY', 'nosort')" 0 => *["a", "b", "c"]
        "#,
    );
}
