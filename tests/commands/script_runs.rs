//! What one run of a script shares with the next, and what it frees.

use fastrand::Rng;
use slabline_test_support::Reply;

use crate::transcript::Conversation;

fn eval(talk: &mut Conversation, script: &str, args: &[&str]) -> Reply {
    talk.call("a", &[&["EVAL", script, "0"], args].concat()).remove(0)
}

fn script_bytes(talk: &Conversation) -> usize {
    talk.server.scripting.scripts.interpreter.used_bytes
}

/// Writes programs that define, capture, assign to and call a few variables in every order.
struct Author(Rng);

impl Author {
    fn name(&mut self) -> char {
        self.0.char('a'..='d')
    }

    fn value(&mut self, depth: u8) -> String {
        match self.0.u8(..if depth < 3 { 12 } else { 8 }) {
            0 | 1 => self.0.u8(..).to_string(),
            2 => self.name().to_string(),
            3 => self.0.choice(["ARGV[1]", "KEYS", "nil", "#ARGV > 1"]).unwrap().into(),
            4 => self.0.choice(["math.abs", "string.len", "type", "math.none"]).unwrap().into(),
            5 => format!("'s' .. {}", self.0.u8(..)),
            6 => format!("ARGV[2] and {}", self.0.u8(..)),
            7 => format!("function() return {} end", self.name()),
            8 => format!("ARGV[2] or {}", self.value(depth + 1)),
            _ => format!("function{}", self.body(depth)),
        }
    }

    fn body(&mut self, depth: u8) -> String {
        let statements = if self.0.bool() { self.block(depth + 2) } else { String::new() };
        format!("() {statements} return {} end", self.value(depth + 2))
    }

    fn block(&mut self, depth: u8) -> String {
        let len = if depth == 0 { 8 } else { self.0.usize(1..3) };
        (0..len).map(|_| self.statement(depth) + "; ").collect()
    }

    fn statement(&mut self, depth: u8) -> String {
        let name = self.name();
        match self.0.u8(..if depth < 2 { 14 } else { 6 }) {
            0 | 1 => format!("local {name} = {}", self.value(depth)),
            2 => format!("{name} = {}", self.value(depth)),
            3 => format!("local {name}, {} = {}", self.name(), self.value(depth)),
            4 => format!("{name}, {} = nil, nil", self.name()),
            5 => format!("pcall({name})"),
            6..=9 => format!("local function {name}{}", self.body(depth)),
            10 => format!("if ARGV[2] then {} else {} end", self.block(depth + 1), self.block(depth + 1)),
            11 => format!("for i = 1, 2 do {} seen[#seen + 1] = {name} end", self.block(depth + 1)),
            12 => format!("do {} seen[#seen + 1] = {name} end", self.block(depth + 1)),
            _ => format!(
                "local n{depth} = 0 repeat n{depth} = n{depth} + 1 {} seen[#seen + 1] = {name} until n{depth} == 2",
                self.block(depth + 1)
            ),
        }
    }
}

/// Describes values, what each function gives twice over, and which are the same.
const REPORT: &str = "local ids, out = {}, {} \
    local function show(value, depth) \
        if type(value) ~= 'function' then return value == KEYS and 'KEYS' or tostring(value) end \
        ids[value] = ids[value] or #out * 10 + depth \
        return ids[value] .. '>' .. (depth < 3 and show(select(2, pcall(value)), depth + 1) or '') \
    end \
    for _ = 1, 2 do for i = 1, table.maxn(seen) do out[#out + 1] = show(seen[i], 0) end end \
    return out";

/// Code from `loadstring` runs as Lua compiled it, so it is the model.
#[test]
fn functions_that_are_made_once_act_as_if_made_in_each_run() {
    // The runs of a program's functions nest as deeply as Lua allows.
    let compare = || {
        let talk = &mut Conversation::new();
        for seed in 0..300 {
            let statements = Author(Rng::with_seed(seed)).block(0).replace("pcall(", "try(");
            let script = format!(
                "local fuel = 9 local function try(f) fuel = fuel - 1 if fuel > 0 then pcall(f) end end \
                local seen = {{}} local a = 1 local b = 'b' local c = math.max local d = function() return a end \
                {statements} for i, v in pairs({{a, b, c, d}}) do seen[#seen + 1] = v end {REPORT}"
            );
            let model = format!("return loadstring([[{script}]], '@user_script')()");
            for args in [&["x"][..], &["y", "z"], &["w"]] {
                let reply = eval(talk, &script, args);
                assert!(!reply.is_error(), "{reply:?} from {script}");
                assert_eq!(reply, eval(talk, &model, args), "{script}");
            }
        }
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(compare).unwrap().join().unwrap();
}

#[test]
fn helper_functions_cost_a_run_no_memory_and_keep_their_names_in_errors() {
    let talk = &mut Conversation::new();
    let helpers: String =
        (1..100).map(|n| format!("local function f{n}() call('PING') return f{}() end ", n - 1)).collect();
    let script = format!(
        "collectgarbage('stop') local before = collectgarbage('count') \
        local call, size = redis.call, 7 local function f0() return size end {helpers} \
        return {{collectgarbage('count') > before + 1, f99()}}"
    );
    assert_eq!(eval(talk, &script, &[]).items(), [Reply::NullBulk, Reply::Int(7)]);
    talk.play(
        r#"
        EVAL "local n = 1 local function f() return n.x end\nreturn f()" 0        => -ERR user_script:1: attempt to index upvalue \'n\' (a number value) ...
        EVAL "local n = 1 local function f() return n end\nreturn math.no(f)" 0   => -ERR user_script:2: attempt to call field \'no\' (a nil value) ...
        EVAL "local n = 1 local function f() return n end\nreturn f.x" 0          => -ERR user_script:2: attempt to index local \'f\' (a function value) ...
        "#,
    );
}

#[test]
fn a_short_script_leaves_no_garbage() {
    let talk = &mut Conversation::new();
    let script = "local t = {ARGV[1] .. 'x', loadstring('return 1')} \
        local next_one = coroutine.wrap(function() local n = {} coroutine.yield(function() return n, t end) end) \
        return redis.call('ECHO', #cjson.encode({t[1], next_one() and 1}))";
    let sizes: Vec<_> = (0..2000)
        .map(|run| {
            assert_eq!(eval(talk, script, &[&format!("{run:04}")]), Reply::bulk("11"));
            script_bytes(talk)
        })
        .collect();
    assert!(sizes[1000..].iter().all(|&size| size == sizes[1000]));
}

/// Each library keeps a new value in another way, between runs that keep nothing.
#[test]
fn what_a_function_keeps_outlives_its_run() {
    for (declaration, keep, recall) in [
        ("local kept", "kept = v", "kept"),
        ("local kept", "kept = {{v}}", "kept[1][1]"),
        ("local kept = {0}", "kept[1] = v", "kept[1]"),
        ("local kept = {}", "table.insert(kept, 1, v) kept[2] = nil", "kept[1]"),
        ("local kept = {}", "kept[next(kept) or 1] = nil kept[v] = 1", "next(kept)"),
        ("local kept = {}", "setmetatable(kept, {__index = {v}})", "kept[1]"),
        ("local kept = {} for i = 1, 999 do kept[i] = 0 end", "kept[999] = v", "kept[999]"),
        ("local kept", "kept = function() return v end", "kept()"),
        ("local kept", "kept = kept or setmetatable({}, {__mode = 'v'}) kept[1] = v", "kept[1]"),
        (
            "local kept",
            "kept = kept or coroutine.wrap(function(s) while true do s = coroutine.yield(s) or s end end) kept(v)",
            "kept()",
        ),
        (
            "local kept",
            "kept = kept or coroutine.wrap(function() local s coroutine.yield(function(n) s = n or s return s end) end)() kept(v)",
            "kept()",
        ),
    ] {
        let (talk, mut rng) = (&mut Conversation::new(), Rng::with_seed(1));
        let library = format!(
            "#!lua name=l\n{declaration} \
            redis.register_function('keep', function(_, args) local v = args[1] .. '!' {keep} end) \
            redis.register_function('recall', function(_, args) \
                for i = 1, args[1] do local litter = {{i .. '?'}} end \
                if args[1] == '7' then collectgarbage() elseif args[1] == '8' then collectgarbage('step') end \
                return ({recall}) end)"
        );
        assert_eq!(talk.call("a", &["FUNCTION", "LOAD", &library]), [Reply::bulk("l")]);
        for round in 0..30 {
            talk.play(&format!("FCALL keep 0 {round} => $-1"));
            for _ in 0..rng.u8(1..6) {
                let litter = rng.choice([0, 7, 7, 8, 50, 4000]).unwrap();
                assert_eq!(
                    talk.run(&format!("FCALL recall 0 {litter}")),
                    Reply::bulk(format!("{round}!")),
                    "{keep}"
                );
            }
        }
    }
}
