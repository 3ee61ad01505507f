//! What a script cannot reach, change or exhaust.

use crate::transcript::Conversation;

/// Runs each line as a script, and expects an error that contains `text`.
#[track_caller]
fn all_fail(talk: &mut Conversation, text: &str, scripts: &str) {
    for script in scripts.lines().map(str::trim).filter(|line| !line.is_empty()) {
        talk.play(&format!("EVAL \"{script}\" 0 => -ERR ...{text}..."));
    }
    talk.play("EVAL \"return redis.call('ECHO', ('ok'):upper())\" 0 => \"OK\"");
}

#[test]
fn nothing_outside_the_sandbox_is_in_reach() {
    let talk = &mut Conversation::new();
    let names = "io debug package require module dofile loadfile print getfenv setfenv newproxy";
    all_fail(
        talk,
        "nonexistent global variable",
        &names.split(' ').map(|name| format!("return {name}\n")).collect::<String>(),
    );
    talk.play(
        r#"
        EVAL "local names = {} for name in pairs(os) do names[#names + 1] = name end return names" 0 => *["clock"]
        EVAL "return type(loadstring(string.dump(function() end)))" 0                                => "nil"
        EVAL "local code = {string.dump(function() end)} return type(load(function() return table.remove(code) end))" 0 => "nil"
        EVAL "local code = {'1', 'return '} return load(function() return table.remove(code) end)()" 0 => :1
        "#,
    );
}

#[test]
fn shared_tables_cannot_change() {
    all_fail(
        &mut Conversation::new(),
        "Attempt to modify a readonly table",
        "
        x = 1
        KEYS = 1
        _G.redis = nil
        redis.call = nil
        string.upper = nil
        cjson.encode = nil
        rawset(_G, 'x', 1)
        rawset(math, 'pi', 3)
        table.insert(table, 1)
        setmetatable(_G, nil)
        setmetatable(bit, {})
        getmetatable(_G).__index = nil
        getmetatable('').__index = nil
        getmetatable('').__index.upper = nil
        rawget(_G, 'string').upper = nil
        select(2, pairs(redis)).call = nil
        loadstring('x = 1')()
        coroutine.wrap(function() loadstring('x = 1')() end)()
        cjson.decode_array_with_array_mt(true) getmetatable(cjson.decode('[]')).x = 1
        ",
    );
}

#[test]
fn one_script_leaves_nothing_for_the_next() {
    Conversation::new().play(
        r#"
        EVAL "KEYS.x = 1 setmetatable(ARGV, {}) cjson.encode_number_precision(2) collectgarbage('setpause', 1)" 0
        EVAL "return {next(KEYS) == nil, getmetatable(ARGV) == nil, cjson.encode(1.234), collectgarbage('setpause', 200)}" 0 => *[:1, :1, "1.234", :200]
        "#,
    );
}

#[test]
fn runaway_recursion_is_an_error() {
    // The server's loop has the main thread's stack, which is larger than a test's.
    std::thread::Builder::new().stack_size(8 << 20).spawn(recurse_in_every_way).unwrap().join().unwrap();
}

fn recurse_in_every_way() {
    let talk = &mut Conversation::new();
    all_fail(
        talk,
        "stack overflow",
        r"
        local function f() return 1 + f() end return f()
        local function f() return coroutine.wrap(f)() end return f()
        local t = setmetatable({}, {}) getmetatable(t).__index = function(_, k) return t[k] + 1 end return t.x
        local function f() return (('a'):gsub('a', f)) end return f()
        return cmsgpack.unpack(string.char(145):rep(1e5))
        return cmsgpack.unpack(string.char(1):rep(1e5))
        ",
    );
    talk.play(r#"EVAL "return {('a'):rep(3e5):find(('a?'):rep(3e5))}" 0 => *[:1, :300000]"#);
    all_fail(talk, "too many results", "return unpack({}, 0, 2^31 - 1)\nreturn unpack({}, -2^31, 2^31 - 1)");
    all_fail(talk, "nesting", "cjson.encode_max_depth(1e9) local t = {} t[1] = t return cjson.encode(t)");
    all_fail(talk, "nested", "cjson.decode_max_depth(1e9) return cjson.decode(('['):rep(1e6))");
}

#[test]
fn runaway_allocation_is_an_error_and_is_given_back() {
    let talk = &mut Conversation::new();
    talk.play("CONFIG SET script-memory-limit 2mb\nSETRANGE big 3000000 x");
    all_fail(
        talk,
        "script-memory-limit",
        "
        local t = {} while true do t[#t + 1] = {} end
        local s = 'x' while true do s = s .. s end
        return ('x'):rep(2^30)
        local t = {} for i = 1, 5e4 do t[i] = 1 end for i = 1, 5e4 do t[i] = nil end t = {set = t} for i = 1, 7 do t = {t, t} end return t
        local s = ('x'):rep(1e4) return s:gsub('', s)
        local s = ('x'):rep(1e5) local function f() return (s .. '.'):gsub('%.', f) end return f()
        return ('x'):match(('.?'):rep(5e5))
        return redis.call('GET', 'big')
        local t = {('x'):rep(1e4)} for i = 1, 40 do t = {t, t} end return t
        local t = {('x'):rep(1e4)} for i = 1, 40 do t = {t, t} end return cjson.encode(t)
        local t = {('x'):rep(1e4)} for i = 1, 14 do t = {t, t, t, t} end return cmsgpack.pack(t)
        return cjson.decode('[' .. ('{},'):rep(1e5) .. '1]')
        ",
    );
    assert!(talk.server.scripting.scripts.interpreter.used_bytes < 200_000);
    talk.play(r#"EVAL "local s = ('x'):rep(1e5) return #s:match(s .. '$')" 0 => :100000"#);
    // Most of the limit can be live while garbage comes and goes.
    talk.play(r#"EVAL "local t = {} for i = 1, 6e4 do t[i] = i end for i = 1, 1e5 do local g = {i} end return #t" 0 => :60000"#);
}

/// Lua words this error where it could not raise another, and would end the process.
#[test]
fn coroutines_can_nest_too_deeply_while_memory_is_full() {
    let script = "local all, kept, texts = {}, nil, {} \
        local function link(i) coroutine.yield() local _, why = coroutine.resume(all[i + 1]) return why end \
        for i = 1, 250 do all[i], texts[i] = coroutine.create(link), 0 coroutine.resume(all[i], i) end \
        local function fill() while true do kept = {kept} end end \
        local function top_up() for i = 1, 250 do texts[i] = i .. '' end end \
        for i = 1, 9 do collectgarbage() xpcall(fill, type) xpcall(top_up, type) end \
        local _, why = coroutine.resume(all[1]) kept = nil collectgarbage() return why";
    let talk = &mut Conversation::new();
    talk.play(&format!("CONFIG SET script-memory-limit 2mb\nEVAL \"{script}\" 0 => \"C stack overflow\""));
}
