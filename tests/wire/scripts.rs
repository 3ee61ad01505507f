//! Scripts that run for long, and functions in snapshots.

use slabline_test_support::{Client, Reply, Server, wait_until};

fn is_error(reply: &Reply, code: &str) -> bool {
    matches!(reply, Reply::Error(text) if text.starts_with(code.as_bytes()))
}

/// Sends a request that never ends from one client, and gives that and another once the server is busy.
fn make_busy(server: &Server, request: &[&str]) -> (Client, Client) {
    let warnings = || server.output().matches("has passed busy-reply-threshold").count();
    let (mut runner, earlier) = (server.connect(), warnings());
    runner.send(request);
    wait_until("the server is busy", || warnings() > earlier);
    let mut other = server.connect();
    assert!(is_error(&other.run("PING"), "BUSY"));
    (runner, other)
}

#[test]
fn no_script_outlives_a_kill() {
    let server = Server::start("--busy-reply-threshold 5");
    for script in [
        "while true do end",
        "while true do redis.call('GET', 'k') end",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "coroutine.resume(coroutine.create(function() while true do end end)) redis.call('SET', 'k', 1)",
        "local function f(n) if n > 0 then for i = 1, 9 do coroutine.wrap(f)(n - 1) end end end f(50)",
    ] {
        let (mut runner, mut other) = make_busy(&server, &["EVAL", script, "0"]);
        assert!(is_error(&other.run("FUNCTION KILL"), "BUSY"));
        other.ok("SCRIPT KILL");
        assert!(
            is_error(&runner.read(), "ERR Script killed by user with SCRIPT KILL... script: "),
            "{script}"
        );
        assert_eq!(
            other.call(&["EVAL", "for i = 1, 10 do end return redis.call('EXISTS', 'k')", "0"]),
            Reply::Int(0)
        );
    }
}

#[test]
fn no_library_function_outlives_a_kill() {
    // A table with 32 keys and a length of 2²⁹, and one that has only the room of its 100,000.
    let sparse = "local keys = '[3]=1, [5]=1' for i = 0, 29 do keys = keys .. ', [' .. 2^i .. ']=1' end \
        local t = loadstring('return {' .. keys .. '}')() assert(#t == 2^29)";
    let emptied = "local t = {} for i = 1, 1e5 do t[i] = 1 end for i = 1, 1e5 do t[i] = nil end \
        for i = 1, 10 do t = {t, t, t, t, t} end";
    let server = Server::start("--busy-reply-threshold 5");
    let cases = [
        ("", "string.find(('a'):rep(99), ('a*'):rep(30) .. 'b')"),
        ("", "while true do pcall(string.match, ('a'):rep(99), ('(.-)'):rep(30) .. 'b') end"),
        ("local s = ('('):rep(1e6)", "for _ in s:gmatch('%b()') do end"),
        ("local s = ('a'):rep(1e7)", "s:gsub('.-b', '')"),
        ("", "table.insert({}, -2^31, 1)"),
        (sparse, "table.remove(t, 1)"),
        (sparse, "table.foreachi(t, redis.debug)"),
        (sparse, "table.sort(t, rawequal)"),
        ("local t, s = {}, ('a'):rep(1e7) for i = 1, 1e5 do t[i] = s end", "table.sort(t)"),
        ("local s = ('a'):rep(5e7) local t = s .. 'b'", "while s < t do end"),
        (emptied, "cjson.encode(t)"),
        (emptied, "cmsgpack.pack(t)"),
    ];
    for (case, (setup, call)) in cases.into_iter().enumerate() {
        let (mut runner, mut other) = (server.connect(), server.connect());
        runner.send(&["EVAL", &format!("{setup} redis.log(redis.LOG_WARNING, 'case {case}.') {call}"), "0"]);
        wait_until("the call begins", || server.output().contains(&format!("case {case}.")));
        wait_until("the script is killed", || !other.run("SCRIPT KILL").is_error());
        assert!(is_error(&runner.read(), "ERR Script killed by user with SCRIPT KILL... script: "), "{call}");
    }
}

/// With Lua's own string table and `string` library, each of these takes longer than a client here waits.
#[test]
fn scripts_take_the_time_that_their_data_needs() {
    let server = Server::start("");
    for (script, count) in [
        (
            "local t, s = {}, ('x'):rep(970) for i = 1e6 + 1, 1.1e6 do t[s .. i .. 'end'] = i end \
            local n = 0 for _ in pairs(t) do n = n + 1 end return n",
            100_000,
        ),
        ("local s = ('a'):rep(4e6) return (s .. s .. 'b'):find(s .. 'b', 1, true)", 4_000_001),
        ("for i = 1, 1000 do assert(string.rep('', 2^31 - 1) == '') end return 1", 1),
    ] {
        assert_eq!(server.connect().call(&["EVAL", script, "0"]), Reply::Int(count));
    }
}

#[test]
fn a_busy_function_is_shown_and_killed() {
    let server = Server::start("--busy-reply-threshold 5");
    server.connect().call(&[
        "FUNCTION",
        "LOAD",
        "#!lua name=l\nredis.register_function('spin', function() while true do end end)",
    ]);
    let (mut runner, mut other) = make_busy(&server, &["FCALL", "spin", "0"]);
    let stats = other.run("FUNCTION STATS");
    assert_eq!(
        stats.field("running_script").field("command").items(),
        ["FCALL", "spin", "0"].map(Reply::bulk)
    );
    assert!(is_error(&other.run("SCRIPT KILL"), "BUSY"));
    other.ok("FUNCTION KILL");
    assert!(is_error(&runner.read(), "ERR Script killed by user"));
    assert_eq!(other.run("FUNCTION STATS").field("running_script"), &Reply::NullBulk);
}

#[test]
fn a_script_that_has_written_ends_only_with_the_server_and_leaves_no_trace() {
    let server = Server::start("--busy-reply-threshold 5 --appendonly yes");
    server.connect().ok("SET before 1");
    let (_runner, mut other) =
        make_busy(&server, &["EVAL", "redis.call('SET', 'half', 1) while true do end", "0"]);
    assert!(is_error(&other.run("SCRIPT KILL"), "UNKILLABLE"));
    other.send(&["SHUTDOWN", "NOSAVE"]);
    other.read_to_close();
    let server = server.restart();
    assert_eq!(server.connect().run("KEYS *").items(), [Reply::bulk("before")]);
}

#[test]
fn no_key_expires_during_a_busy_script() {
    let server = Server::start("--busy-reply-threshold 1");
    let script = "redis.call('SET', 'k', 1, 'PX', 1) local start = os.clock() \
        while os.clock() < start + 0.05 do end return redis.call('PTTL', 'k')";
    assert_eq!(server.connect().call(&["EVAL", script, "0"]), Reply::Int(1));
}

#[test]
fn libraries_are_in_snapshots() {
    let server = Server::start("--appendonly no");
    let mut client = server.connect();
    client.call(&[
        "FUNCTION",
        "LOAD",
        "#!lua name=l\nredis.register_function('one', function() return 1 end)",
    ]);
    client.ok("SAVE");
    assert_eq!(server.restart().connect().run("FCALL one 0"), Reply::Int(1));
}

#[test]
fn a_table_that_holds_itself_ends_in_an_error() {
    let server = Server::start("");
    let mut client = server.connect();
    client.send(&["EVAL", "local t = {} t[1] = t return t", "0"]);
    client.expect(format!("{}-ERR reached lua stack limit\r\n", "*1\r\n".repeat(1000)).as_bytes());
    client.ping();
}

#[test]
fn clients_that_arrive_together_with_a_long_script_are_served() {
    let server = Server::start("--busy-reply-threshold 5");
    let [mut writer, mut runner, mut killer] = [(); 3].map(|()| server.connect());
    [&mut writer, &mut runner, &mut killer].into_iter().for_each(Client::ping);
    server.signal(slabline_test_support::Signal::STOP);
    writer.send(&["SET", "k", "v"]);
    runner.send(&["EVAL", "while true do end", "0"]);
    killer.send(&["PING"]);
    server.signal(slabline_test_support::Signal::CONT);
    for client in [&mut writer, &mut killer] {
        let reply = client.read();
        assert!(!reply.is_error() || is_error(&reply, "BUSY"));
    }
    wait_until("the script is killed", || !killer.run("SCRIPT KILL").is_error());
    assert!(is_error(&runner.read(), "ERR Script killed by user"));
}
