//! `slabline inspect`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use slabline_test_support::{Process, Server, slabline_binary};

fn command(file: &Path, options: &str) -> Command {
    let mut command = Command::new(slabline_binary());
    command.arg("inspect").arg(file).args(options.split_whitespace());
    command
}

/// With standard error mixed in, where a progress bar would show.
fn inspect(file: &Path, options: &str) -> String {
    Process::spawn(&mut command(file, options)).succeed()
}

fn json(file: &Path, options: &str) -> Value {
    serde_json::from_str(&inspect(file, &format!("--format json {options}"))).unwrap()
}

fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("persistence/tests/fixtures").join(name)
}

fn saved(server: &Server) -> PathBuf {
    server.connect().ok("SAVE");
    server.folder().join("dump.rdb")
}

#[test]
fn the_report_agrees_with_the_server_that_loads_the_file() {
    let server = Server::start("--appendonly no");
    let mut client = server.connect();
    let words = |thousand: usize, word: fn(usize) -> String| {
        (0..1000).map(|n| word(thousand * 1000 + n)).collect::<String>()
    };
    client.pipeline(
        (0..100).map(|n| format!("HSET big:hash{}", words(n, |n| format!(" field-{n} value-{n}")))),
    );
    client.pipeline((0..20).map(|n| format!("ZADD big:zset{}", words(n, |n| format!(" {n} member-{n}")))));
    client.pipeline((0..10).map(|n| format!("RPUSH big:list{}", words(n, |n| format!(" item-{n}")))));
    client.run(&format!("SET big:text {}", "x".repeat(4_000_000)));
    client.pipeline((0..500).map(|n| format!("SET login:user:{n} token EXAT 4102444800")));
    client.pipeline((0..50).map(|n| format!("SET cache:{n} page EX {}", 1800 + 10 * n)));
    client.pipeline((1..=3000).map(|n| format!("XADD big:stream {n}-0 field value-{n}")));
    client.pipeline(["XGROUP CREATE big:stream g 0", "XREADGROUP GROUP g c STREAMS big:stream >"]);
    let file = saved(&server);
    let server = server.restart();
    let mut client = server.connect();

    let report = json(&file, "--largest 5");
    assert_eq!(report["keys"], 555);
    for (ours, live) in report["largest"].as_array().unwrap().iter().zip(client.run("TOPKEYS BIG").items()) {
        let [key, kind, bytes, elements] = live.items() else { panic!("{live:?}") };
        assert!(
            ours["key"] == key.text() && ours["type"] == kind.text() && ours["elements"] == elements.int(),
            "{ours}"
        );
        assert!(
            ours["bytes"].as_i64().unwrap().abs_diff(bytes.int()) < bytes.int() as u64 / 10,
            "{ours} {live:?}"
        );
    }
    assert_eq!(column(&report["prefixes"], "prefix"), ["big:", "login:user:", "cache:"]);
    assert_eq!(report["prefixes"][1]["bytes"], client.run("TOPKEYS PREFIX").items()[1].items()[2].int());
    assert_eq!(column(&report["types"], "keys"), [551, 1, 1, 1, 1]);
    assert_eq!(column(&report["expiry"], "keys"), [0, 0, 0, 50, 0, 0, 0, 0, 500, 5]);
    let peak = &report["expiry_peaks"][0];
    assert!(peak["from"] == "2100-01-01T00:00:00Z" && peak["keys"] == 500, "{peak}");

    let listed = |options| column(&json(&file, options)["largest"], "key");
    assert_eq!(listed("--bytes 1mb"), ["big:text", "big:hash"]);
    assert_eq!(listed("--type list --type=ZSET"), ["big:zset", "big:list"]);
}

#[test]
fn the_peers_files_give_the_same_keys_in_every_encoding() {
    let summary = |name| {
        let report = json(&fixture(name), "--largest 100");
        ["key", "type", "db", "elements", "bytes"].map(|name| column(&report["largest"], name))
    };
    let expected = summary("redis/packed.rdb");
    assert!(expected[0].len() == 25 && expected[0][0] == "list" && expected[3][0] == 26, "{expected:?}");
    for name in ["redis/plain.rdb", "valkey/packed.rdb", "valkey/plain.rdb"] {
        assert_eq!(summary(name), expected, "{name}");
    }
    for name in ["redis/stream.rdb", "valkey/stream.rdb"] {
        let [keys, types, _, elements, _] = summary(name);
        assert!(keys == ["events"] && types == ["stream"] && elements == [1], "{name}");
    }
    assert_eq!(json(&fixture("redis/function.rdb"), "")["keys"], 0);
}

#[test]
fn names_stay_text_in_every_format() {
    let server = Server::start("");
    let names: [&[u8]; 5] = [
        b"\x1b[2J\r\n\\:",
        b"\xff\xfe:",
        b"=1+1,\"x\":",
        b"</td><script>x</script>:",
        "caf\u{e9}\u{202e}\u{9b}:".as_bytes(),
    ];
    names.iter().for_each(|&name| _ = server.connect().call(&[b"SET", name, b"v"]));
    let file = saved(&server);
    for (format, expected) in [
        ("table", [r"  \x1b[2J\r\n\\:", r"  \xff\xfe:", r"  café\xe2\x80\xae\xc2\x9b:"]),
        ("csv", [r#","'=1+1,""x"":","#, r#","\x1b[2J\r\n\\:","#, r#","\xff\xfe:","#]),
        ("json", [r#""\u001b[2J\r\n\\:""#, r#""\\xff\\xfe:""#, r#""café\u202e\u009b:""#]),
        ("html", ["&lt;/td&gt;&lt;script&gt;x&lt;/script&gt;:", r">\x1b[2J\r\n\\:<", r">\xff\xfe:<"]),
    ] {
        let output = inspect(&file, &format!("--format {format}"));
        // Once as a key, and once as a prefix.
        assert!(expected.iter().all(|text| output.matches(text).count() == 2), "{output}");
        assert!(!output.contains(['\x1b', '\r', '\u{9b}', '\u{202e}', '\u{fffd}']), "{output}");
        assert!(format != "html" || !output.contains("<script"));
    }
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let (process, _keyboard) = Process::spawn_on_terminal(&mut command(&fixture("redis/packed.rdb"), ""));
    slabline_test_support::wait_until("the bar", || process.output().contains(" left"));
    process.succeed();
}

#[test]
fn bad_files_and_options_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (sound, cut) = (fixture("redis/packed.rdb"), folder.path().join("cut.rdb"));
    fs::write(&cut, &fs::read(&sound).unwrap()[..1000]).unwrap();
    for (file, options, expected) in [
        (&cut, "", "the data ends too early"),
        (&fixture("generate.sh"), "", "generate.sh: offset 0: this is not an RDB file"),
        (&folder.path().join("none"), "", "none: No such file"),
        (&fixture("redis/array.rdb"), "", "key \"cells\": Slabline cannot load an array"),
        (&sound, "--format xml", "--format takes one of: table, csv, json, html"),
        (&sound, "--largest -1", "--largest takes a number from 0 to 100000"),
        (&sound, "--bytes much", "--bytes takes a size"),
        (&sound, "--fix", "invalid option '--fix'"),
    ] {
        let mut process = Process::spawn(&mut command(file, options));
        assert_eq!(process.wait_for_exit().code(), Some(1));
        assert!(process.output().contains(expected), "{}", process.output());
    }
}
