//! Users in files, the clients that lose their connection, and `rename-command`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use slabline_test_support::{Client, Launch, Reply, Server};

/// Rules that are easy to write down wrongly.
const AWKWARD: &[&str] = &[
    "ACL",
    "SETUSER",
    "o'\"d",
    "on",
    ">two words",
    "~a'b\\",
    "%RW~*",
    "~é",
    "(~a) \"~b'\" +select|c))",
    "(&#)",
];

fn log_in(server: &Server, user: &str) -> Client {
    let mut client = server.connect();
    client.ok(&format!("AUTH {user} secret"));
    client
}

fn with_acl_file(text: impl AsRef<[u8]>) -> Launch {
    Launch::slabline().config("aclfile users.acl").file("users.acl", text)
}

fn assert_fails(reply: Reply, expected: &str) {
    assert!(
        matches!(&reply, Reply::Error(text) if String::from_utf8_lossy(text).contains(expected)),
        "{reply:?}"
    );
}

#[test]
fn clients_go_with_their_user_or_with_a_channel_that_they_listen_to() {
    let server = Server::start("");
    let mut admin = server.connect();
    admin.ok("ACL SETUSER u on >secret +@all ~* &a &b &p*");
    let requests = ["SUBSCRIBE a", "SUBSCRIBE b", "SSUBSCRIBE b", "PSUBSCRIBE p*", "PING"];
    let [mut kept, channel, shard, pattern, mut idle] = requests.map(|request| {
        let mut client = log_in(&server, "u");
        assert!(!client.run(request).is_error());
        client
    });
    admin.ok("ACL SETUSER u resetchannels &p? (&a)");
    [channel, shard, pattern].iter_mut().for_each(Client::expect_close);
    assert_eq!(admin.run("PUBLISH a news"), Reply::Int(1));
    assert_eq!(kept.read().items()[2], Reply::bulk("news"));

    assert_eq!(idle.run("ACL DELUSER u"), Reply::Int(1));
    [kept, idle].iter_mut().for_each(Client::expect_close);
    admin.ping();
}

#[test]
fn a_login_or_a_change_of_rules_binds_the_rest_of_a_pipeline() {
    let server = Server::start("--user u on >secret +get +acl ~a");
    let replies = server.connect().pipeline([
        "GET b",
        "AUTH u secret",
        "GET b",
        "GET a",
        "ACL SETUSER u -get",
        "GET a",
    ]);
    let denials: Vec<_> = replies.iter().map(Reply::is_error).collect();
    assert_eq!(denials, [false, false, true, false, false, true]);
}

#[test]
fn an_acl_file_is_loaded_whole_or_not_at_all() {
    let server =
        with_acl_file("\u{feff}# Ours\r\n\r\nuser a\ton  >secret +@all\r\nuser b on >secret +ping").start();
    let (mut a, mut b) = (log_in(&server, "a"), log_in(&server, "b"));
    let (before, path) = (a.run("ACL LIST"), server.folder().join("users.acl"));
    for (line, problem) in [
        ("user c +nosuch", "users.acl:2: Error in applying operation '+nosuch'"),
        ("user a", "Duplicate user 'a' found"),
        ("user c (+get", "Unmatched parenthesis"),
        ("c on", "must start with the word user"),
    ] {
        fs::write(&path, format!("user a off\n{line}\n")).unwrap();
        assert_fails(a.run("ACL LOAD"), problem);
        assert_eq!(a.run("ACL LIST"), before);
    }
    fs::write(&path, "user a on >secret +acl").unwrap();
    a.ok("ACL LOAD");
    assert_fails(a.run("PING"), "NOPERM");
    b.expect_close();
}

#[test]
fn requirepass_guards_a_default_user_that_the_acl_file_leaves_out() {
    let server = with_acl_file("user a on").args(["--requirepass", "secret"]).start();
    log_in(&server, "default").ok("ACL LOAD");
    assert_fails(server.connect().run("PING"), "NOAUTH");
}

#[test]
fn saved_users_come_back_after_a_restart() {
    let in_config =
        Launch::slabline().config("# Ours\nuser gone on\nuser kept on nopass\nrequirepass secret\n");
    let in_file = with_acl_file("user gone on\nuser default on >secret +@all");
    for (launch, save, file) in
        [(in_config, "CONFIG REWRITE", "redis.conf"), (in_file, "ACL SAVE", "users.acl")]
    {
        let server = launch.start();
        let path = server.folder().join(file);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        let mut admin = log_in(&server, "default");
        assert_eq!(admin.call(AWKWARD), Reply::status("OK"));
        assert_eq!(admin.run("ACL DELUSER gone"), Reply::Int(1));
        admin.ok("ACL SETUSER default -keys");
        admin.ok(save);
        let (users, text) = (admin.run("ACL LIST"), fs::read_to_string(&path).unwrap());
        assert!(!text.contains("two words"), "{text}");
        assert_eq!(text.starts_with("# Ours\nuser kept on nopass\n"), file == "redis.conf", "{text}");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(log_in(&server.restart(), "default").run("ACL LIST"), users);
    }
}

#[test]
fn a_rewrite_keeps_users_whose_lines_assumed_the_old_channel_default() {
    for (rules, from, to) in [
        ("&news", "resetchannels", "allchannels"),
        ("(&news +publish)", "resetchannels", "allchannels"),
        ("+publish", "resetchannels", "allchannels"),
        ("+publish", "allchannels", "resetchannels"),
    ] {
        let config = format!("acl-pubsub-default {from}\nuser u on {rules}\n");
        let server = Launch::slabline().config(&config).start();
        let mut admin = server.connect();
        admin.ok(&format!("CONFIG SET acl-pubsub-default {to}"));
        admin.ok("CONFIG REWRITE");
        let users = admin.run("ACL LIST");
        assert_eq!(server.restart().connect().run("ACL LIST"), users, "{config}");
    }
}

#[test]
fn a_rewrite_that_cannot_keep_a_change_to_a_user_fails() {
    for change in ["ACL SETUSER u off", "ACL DELUSER u"] {
        let server =
            Launch::slabline().config("include users.conf\n").file("users.conf", "user u on").start();
        let mut admin = server.connect();
        admin.ok("CONFIG REWRITE");
        assert!(!admin.run(change).is_error());
        assert_fails(admin.run("CONFIG REWRITE"), "declared in an included file");
        server.restart().connect().ping();
    }
}

#[test]
fn a_bad_user_or_renaming_stops_the_start_and_shows_no_password() {
    let config = |text| Launch::slabline().config(text);
    for (launch, problem) in [
        (config("user u on hunter2"), "line 1: user: Syntax error"),
        (config("user u <hunter2"), "does not exist"),
        (config("user u\nuser u"), "Duplicate user 'u'"),
        (config("user u\naclfile users.acl"), "not in both"),
        (config("aclfile users.acl"), "No such file"),
        (with_acl_file("user u on hunter2"), "users.acl:1: Syntax error"),
        (with_acl_file(b"\xff\xfeu\0"), "UTF-16"),
        (config("rename-command nosuch hunter2"), "No such command"),
        (config("rename-command get set"), "already exists"),
    ] {
        let output = launch.refused();
        assert!(output.contains(problem) && !output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_renamed_command_has_only_its_new_name_and_replays_under_any_config() {
    let long = "b840fc02d524045429941cc15f59e41cb7be6c52";
    let renames = format!(
        "rename-command FLUSHALL \"\"\nrename-command CONFIG {long}\nuser u on >secret +incr ~n\n\
         rename-command incr up\nrename-command decr incr"
    );
    let server = Launch::slabline().config(renames).start();
    let mut client = server.connect();
    for line in ["FLUSHALL", "CONFIG GET port", "DECR n", &format!("{} GET port", &long[..32])] {
        assert_fails(client.run(line), "unknown command");
    }
    assert!(!client.run(&format!("{} HELP", long.to_uppercase())).is_error());
    assert_eq!(client.run("COMMAND LIST FILTERBY PATTERN flusha*").items(), []);
    assert_eq!(client.pipeline(["UP n", "UP n", "UP n", "INCR n"])[3], Reply::Int(2));
    assert_eq!(client.call(&["EVAL", "return redis.call('up', 'n')", "0"]), Reply::Int(3));
    assert_fails(client.call(&["EVAL", "return redis.call('decr', 'n')", "0"]), "Unknown Redis command");
    client.write(b"up \"n\"\r\n");
    assert_eq!(client.read(), Reply::Int(4));
    assert_eq!(log_in(&server, "u").run("UP n"), Reply::Int(5));
    assert_fails(log_in(&server, "u").run("INCR n"), "NOPERM");

    let server = server.restart();
    assert_eq!(server.connect().run("GET n"), Reply::bulk("5"));
    fs::write(server.folder().join("redis.conf"), "").unwrap();
    assert_eq!(server.restart().connect().run("GET n"), Reply::bulk("5"));
}

#[test]
fn a_log_that_holds_the_new_names_replays() {
    let log = "*3\r\n$3\r\nPUT\r\n$1\r\nk\r\n$1\r\nv\r\n";
    let server = Launch::slabline().config("rename-command set put").file("appendonly.aof", log).start();
    assert_eq!(server.connect().run("GET k"), Reply::bulk("v"));
}
