//! The config file and the command line.

use std::fs;

use slabline_test_support::{Launch, Reply, Server};

#[track_caller]
fn assert_names_place(message: &str, file: &str, line: usize) {
    assert!(message.contains(&format!("{file}, line {line}")), "not {file}, line {line}: {message}");
}

#[test]
fn a_file_as_an_editor_saves_it_is_read() {
    let config = "\u{feff}MaxMemory\t100MB\r\n# a comment\r\n\r\n  maxmemory-policy \"ALLKEYS-lru\"  \r\n\
                  include 'more settings.conf'\r\ntimeout 700";
    let server =
        Launch::slabline().config(config).file("more settings.conf", "databases 4\ntimeout 1\n").start();
    let mut client = server.connect();
    assert_eq!(client.config("maxmemory"), "104857600");
    assert_eq!(client.config("maxmemory-policy"), "allkeys-lru");
    assert_eq!(client.config("timeout"), "700");
    client.ok("SELECT 3");
    assert_eq!(client.run("SELECT 4"), Reply::error("ERR DB index is out of range"));
}

#[test]
fn the_example_file_starts_the_server() {
    Launch::slabline().config(fs::read("redis.conf.example").unwrap()).start().connect().ping();
}

#[test]
fn the_command_line_overrides_the_file() {
    let server =
        Launch::slabline().config("maxmemory 1g\ntimeout 500\n").args(["--maxmemory", "2gb"]).start();
    let mut client = server.connect();
    assert_eq!(client.config("maxmemory"), "2147483648");
    assert_eq!(client.config("timeout"), "500");
}

#[test]
fn a_typo_or_bad_value_is_refused_with_file_and_line() {
    for line in ["maxmemroy 1gb", "maxmemory lots", "maxmemory-policy newest", "timeout", "dir \"unclosed"] {
        let message = Launch::slabline().config(format!("# settings\ntimeout 0\n{line}\n")).refused();
        assert_names_place(&message, "redis.conf", 3);
    }
}

#[test]
fn a_typo_in_an_included_file_names_that_file() {
    let message = Launch::slabline().config("include more.conf\n").file("more.conf", "\nprot 1\n").refused();
    assert_names_place(&message, "more.conf", 2);
    assert!(message.contains("prot"), "{message}");
}

#[test]
fn a_file_that_includes_itself_is_refused() {
    let message = Launch::slabline().config("include redis.conf\n").refused();
    assert_names_place(&message, "redis.conf", 1);
}

#[test]
fn a_typo_on_the_command_line_is_refused() {
    let message = Launch::slabline().args(["--maxmemroy", "1gb"]).refused();
    assert!(message.contains("maxmemroy"), "{message}");
}

#[test]
fn directives_for_the_internals_of_redis_are_named_in_one_log_line() {
    let server =
        Launch::slabline().config("disable-thp yes\nlazyfree-lazy-expire no\nio-threads 4\n").start();
    let log = server.output();
    let names = ["disable-thp", "lazyfree-lazy-expire", "io-threads"];
    assert!(log.lines().any(|line| names.iter().all(|name| line.contains(name))), "{log}");
}

#[test]
fn a_directive_that_cannot_be_honoured_refuses_the_start() {
    for line in ["cluster-enabled yes", "loadmodule search.so"] {
        assert_names_place(&Launch::slabline().config(line).refused(), "redis.conf", 1);
    }
}

#[test]
fn config_rewrite_keeps_comments_and_survives_a_restart() {
    let server = Launch::slabline().config("# Sized for the small machine.\nmaxmemory 10mb\n").start();
    let mut client = server.connect();
    client.ok("CONFIG SET maxmemory 20mb maxmemory-policy allkeys-lfu");
    client.ok("CONFIG REWRITE");
    let file = fs::read_to_string(server.folder().join("redis.conf")).unwrap();
    assert!(file.starts_with("# Sized for the small machine.\nmaxmemory 20mb\n"), "{file}");

    let server = server.restart();
    let mut client = server.connect();
    assert_eq!(client.config("maxmemory"), "20971520");
    assert_eq!(client.config("maxmemory-policy"), "allkeys-lfu");
}

#[test]
fn config_rewrite_keeps_key_rules() {
    let lines = "key-rule old: jitter 5\nport 1\nkey-rule \"a b\" max-bytes 1mb\nkey-rule \"\" evict no\n";
    let server = Launch::slabline().config(lines).start();
    let mut client = server.connect();
    assert_eq!(client.run("KEYRULE DEL old:").int(), 1);
    client.ok("KEYRULE SET new:");
    client.ok("CONFIG REWRITE");
    let (rules, file) =
        (client.run("KEYRULE LIST"), fs::read_to_string(server.folder().join("redis.conf")).unwrap());
    assert!(
        file.starts_with(
            "key-rule \"\" evict no\nkey-rule \"a b\" max-bytes 1mb\nkey-rule new: jitter 0\nport"
        ),
        "{file}"
    );
    assert_eq!((rules.items().len(), server.restart().connect().run("KEYRULE LIST")), (3, rules));
    assert_names_place(&Launch::slabline().config("key-rule a: jitter much").refused(), "redis.conf", 1);
}

#[test]
fn config_rewrite_needs_a_file() {
    let reply = Server::start("").connect().run("CONFIG REWRITE");
    assert_eq!(reply, Reply::error("ERR The server is running without a config file"));
}
