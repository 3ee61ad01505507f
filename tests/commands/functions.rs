//! `FUNCTION` and `FCALL`.

use crate::transcript::{Conversation, transcript};

const TOOLS: &str = r##"
    FUNCTION LOAD "#!lua name=tools\nlocal calls = 0\nredis.register_function('put', function(keys, args) return redis.call('SET', keys[1], args[1]) end)\nredis.register_function{function_name='Count', description='counts', flags={'no-writes'}, callback=function() calls = calls + 1 return calls end}" => "tools"
"##;

fn with_tools() -> Conversation {
    let mut talk = Conversation::new();
    talk.play(TOOLS);
    talk
}

#[test]
fn functions_run_by_name_and_outlive_a_restart() {
    with_tools().play(
        r##"
        FCALL PUT 1 k v           => +OK
        FCALL_RO count 0          => :1
        FCALL count 0             => :2
        FCALL_RO put 1 k v        => -ERR Can not execute a script with write flag using *_ro command.
        FCALL put 0               => -ERR Lua redis lib command ... script: put, on @user_function:3.
        FCALL nosuch 0            => -ERR Function not found
        FLUSHALL
        SCRIPT FLUSH
        @restart
        FUNCTION LIST LIBRARYNAME t*  => *[*["library_name", "tools", "engine", "LUA", "functions", *[*["name", "put", "description", $-1, "flags", *[]], *["name", "Count", "description", "counts", "flags", *[+no-writes]]]]]
        FUNCTION STATS            => *["running_script", $-1, "engines", *["LUA", *["libraries_count", :1, "functions_count", :2]]]
        FUNCTION DELETE tools     => +OK
        FUNCTION DELETE tools     => -ERR Library not found
        @restart
        FUNCTION LIST             => *[]
        "##,
    );
}

#[test]
fn a_library_that_fails_changes_nothing() {
    let mut talk = with_tools();
    talk.play(
        r##"
        FUNCTION LOAD "#!lua name=tools\nredis.register_function('f', function() end)"          => -ERR Library \'tools\' already exists
        FUNCTION LOAD "#!lua name=other\nredis.register_function('PUT', function() end)"        => -ERR Function PUT already exists
        FUNCTION LOAD REPLACE "#!lua name=tools\nredis.register_function('f', function() end) x = 1" => -ERR Error registering functions: ...readonly table
        FUNCTION LOAD REPLACE "#!lua name=tools\nredis.call('PING')"                            => -ERR ...nonexistent global variable \'call\'
        FUNCTION LOAD REPLACE "#!lua name=tools\nwhile true do end"                             => -ERR Error registering functions: ERR FUNCTION LOAD timeout
        FUNCTION LOAD REPLACE "#!lua name=tools\n"                                              => -ERR No functions registered
        FUNCTION LOAD "return 1"                                                                => -ERR Missing library metadata
        FCALL f 0        => -ERR Function not found
        FCALL put 1 k v  => +OK
        FUNCTION LOAD REPLACE "#!lua name=tools\nredis.register_function('put', function() return math.max(1, 2) end)" => "tools"
        FCALL put 0      => :2
        FCALL count 0    => -ERR Function not found
        "##,
    );
    assert_eq!(talk.logged().iter().filter(|request| request.starts_with("FUNCTION")).count(), 2);
}

#[test]
fn a_dump_is_restored_whole_or_not_at_all() {
    let mut talk = with_tools();
    let payload: String =
        talk.run("FUNCTION DUMP").bytes().iter().map(|byte| format!("\\x{byte:02x}")).collect();
    talk.play(&format!(
        r##"
        FUNCTION RESTORE "{payload}"          => -ERR Library tools already exists
        FUNCTION RESTORE "{payload}" REPLACE  => +OK
        FUNCTION FLUSH
        FUNCTION LOAD "#!lua name=other\nredis.register_function('count', function() return 0 end)"
        FUNCTION RESTORE "{payload}" REPLACE  => -ERR Function Count already exists
        FCALL put 1 k v                       => -ERR Function not found
        FUNCTION RESTORE "{payload}" FLUSH    => +OK
        @restart
        FCALL count 0                         => :1
        FUNCTION RESTORE "{payload}x"         => -ERR DUMP payload version or checksum are wrong
        "##
    ));
}

#[test]
fn registering_is_only_for_loading() {
    transcript(
        r##"
        FUNCTION LOAD "#!lua name=l\nlocal register = redis.register_function register('f', function() register('g', function() end) end)"
        FCALL f 0 => -ERR redis.register_function can only be called on FUNCTION LOAD command script: f, on @user_function:2.
        "##,
    );
}
