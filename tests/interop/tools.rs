//! `redis-cli` and `redis-benchmark`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use slabline_test_support::{Process, Reply, Server, TlsSite, encode, peer_binary, wait_until};

fn tool(name: &str, server: &Server, args: &str) -> Command {
    let mut command = Command::new(peer_binary(name));
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]).args(args.split_whitespace());
    // The user's own history, preferences and password stay out of it.
    command.env_clear().env("HOME", server.folder()).stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_no_complaint(output: &str) {
    let lowercase = output.replace("errors: 0", "").to_lowercase();
    assert!(
        !["warn", "error", "err ", "fail", "could not"].iter().any(|word| lowercase.contains(word)),
        "{output}"
    );
}

/// The output of a run that succeeds without complaint.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = Process::spawn(command).succeed();
    assert_no_complaint(&output);
    output
}

#[track_caller]
fn assert_shows(output: &str, expected: &str) {
    assert!(output.contains(expected), "no `{expected}` in:\n{output}");
}

/// A server that holds `key:0` to `key:999` with 10 bytes each, and `largest` with 50,000.
fn filled_server() -> Server {
    let server = Server::start("");
    let mut client = server.connect();
    client.pipeline((0..1000).map(|n| format!("SET key:{n} value-{n:04}")));
    client.ok(&format!("SET largest {}", "x".repeat(50_000)));
    server
}

#[test]
fn cli_runs_commands_in_both_protocols() {
    let server = Server::start("--requirepass sesame");
    let cli = |args| output_of(tool("redis-cli", &server, args).env("REDISCLI_AUTH", "sesame"));
    assert_eq!(cli("-n 2 SET greeting hello"), "OK\n");
    assert_eq!(cli("-3 -n 2 GET greeting"), "hello\n");
    assert_eq!(cli("--json CONFIG GET timeout"), "{\"timeout\":\"0\"}\n");
}

#[test]
fn cli_on_a_terminal_shows_hints_and_help_from_command_docs() {
    let server = Server::start("");
    let summary = server.connect().run("COMMAND DOCS set").field("set").field("summary").text();
    let (mut cli, mut keyboard) = Process::spawn_on_terminal(&mut tool("redis-cli", &server, ""));
    let prompt = format!("127.0.0.1:{}> ", server.port());
    let mut type_and_see = |keys: &str, expected: &[&str]| {
        let seen = cli.output().len();
        keyboard.write_all(keys.as_bytes()).unwrap();
        wait_until(&format!("{expected:?} after typing {keys:?}"), || {
            let output = cli.output();
            let new = if keys.is_empty() { &output } else { &output[seen..] };
            expected.iter().try_fold(new, |rest, text| Some(rest.split_once(text)?.1)).is_some()
        });
    };
    // Keys typed before a prompt shows are discarded.
    type_and_see("", &[&prompt]);
    type_and_see("set ", &["key value [NX|XX", "[GET]", "EX seconds|PX milliseconds"]);
    type_and_see("greeting hello\r", &["OK", &prompt]);
    type_and_see("get greeting\r", &["\"hello\"", &prompt]);
    type_and_see("config get ", &["parameter [parameter ...]"]);
    type_and_see("timeout\r", &["2) \"0\"", &prompt]);
    type_and_see("help set\r", &[&summary, &prompt]);
    keyboard.write_all(b"quit\r").unwrap();
    assert!(cli.wait_for_exit().success());
    assert_shows(&cli.output(), "summary");
}

#[test]
fn cli_pipe_loads_a_file() {
    let server = Server::start("");
    let mut requests = Vec::new();
    for n in 0..50_000 {
        encode(&mut requests, &["SET", &format!("key:{n}"), "value"]);
    }
    let path = server.folder().join("requests");
    fs::write(&path, requests).unwrap();

    let output = output_of(tool("redis-cli", &server, "--pipe").stdin(File::open(path).unwrap()));
    assert_shows(&output, "errors: 0, replies: 50000");
    assert_eq!(server.connect().run("DBSIZE"), Reply::Int(50_000));
}

#[test]
fn cli_scan_lists_the_matching_keys() {
    let server = filled_server();
    let output = output_of(&mut tool("redis-cli", &server, "--scan --pattern key:*"));
    let listed: BTreeSet<_> = output.lines().map(str::to_owned).collect();
    assert_eq!(listed, (0..1000).map(|n| format!("key:{n}")).collect());
}

#[test]
fn cli_stat_reports_keys_memory_clients_and_requests() {
    let server = filled_server();
    let (cli, _keyboard) = Process::spawn_on_terminal(&mut tool("redis-cli", &server, "--stat -i 0.05"));
    wait_until("two rows of statistics", || cli.output().lines().count() > 4);
    let output = cli.output();
    assert_no_complaint(&output);

    let row: Vec<_> = output.lines().nth(3).unwrap().split_whitespace().collect();
    let [keys, memory, clients, blocked, requests, _new_requests, connections] = row[..] else {
        panic!("unexpected columns: {row:?}");
    };
    assert_eq!([keys, clients, blocked, connections], ["1001", "1", "0", "3"]);
    assert!(memory.ends_with(['K', 'M']), "{memory}");
    assert!((1001..1020).contains(&requests.parse().unwrap()), "{requests}");
}

#[test]
fn cli_bigkeys_finds_the_longest_string() {
    let output = output_of(&mut tool("redis-cli", &filled_server(), "--bigkeys"));
    assert_shows(&output, "Sampled 1001 keys");
    assert_shows(&output, "Biggest string found \"largest\" has 50000 bytes");
    assert_shows(&output, "1001 strings with 60000 bytes");
}

#[test]
fn cli_memkeys_finds_the_key_that_takes_most_memory() {
    let server = filled_server();
    let usage = server.connect().run("MEMORY USAGE largest").int();
    assert!((50_000..75_000).contains(&usage), "{usage}");
    let output = output_of(&mut tool("redis-cli", &server, "--memkeys"));
    assert_shows(&output, "Sampled 1001 keys");
    assert_shows(&output, &format!("Biggest string found \"largest\" has {usage} bytes"));
}

#[test]
fn benchmark_runs_its_string_tests() {
    for options in ["", "-P 16 -3"] {
        let server = Server::start("");
        let args = format!("-t ping,set,get,incr,mset -n 3200 -c 10 --csv {options}");
        let output = output_of(&mut tool("redis-benchmark", &server, &args));
        let tests: Vec<_> = output.lines().skip(1).filter_map(|row| row.split('"').nth(1)).collect();
        assert_eq!(tests, ["PING_INLINE", "PING_MBULK", "SET", "GET", "INCR", "MSET (10 keys)"]);
        assert_eq!(server.connect().run("GET counter:__rand_int__"), Reply::bulk("3200"));
    }
}

#[test]
fn cli_and_benchmark_work_over_tls() {
    let (site, server) = TlsSite::start("");
    let run = |name, args: &str| {
        let tls = format!("-p {} --tls --cacert ca.crt --cert server.crt --key server.key {args}", site.port);
        output_of(tool(name, &server, &tls).current_dir(server.folder()))
    };
    for (protocol, count) in [("TLSv1.2", 3200), ("TLSv1.3", 6400)] {
        server.connect().ok(&format!("CONFIG SET tls-protocols {protocol}"));
        run("redis-benchmark", "-t set,get,incr -n 3200 -c 10 -P 16 --csv");
        assert_eq!(run("redis-cli", "GET counter:__rand_int__"), format!("{count}\n"));
        run("redis-benchmark", "-t set,get -n 20 -c 2 -d 500000 --csv");
        server.connect().ok(&format!("SET large {}", "x".repeat(500_000)));
        assert_eq!(run("redis-cli", "GET large").len(), 500_001);
    }
}
