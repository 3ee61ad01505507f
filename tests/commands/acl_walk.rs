//! No command gets past a user's rules, however it reaches the dispatcher.
//!
//! The requests are made from each row's documented syntax, not from its key specs, so a row whose specs
//! miss a key fails here.

use slabline::config::Exposure;
use slabline::table::flags::*;
use slabline::table::syntax::{Argument, Kind, Repeat, parse};
use slabline::table::{Command, TABLE};
use slabline_test_support::Reply;

use crate::transcript::Conversation;

const KEY: &str = "allowed-key";
const CHANNEL: &str = "allowed-channel";
const EVERYTHING: &str = "reset on nopass +@all ~* &*";

type Words = Vec<String>;

/// The ways to write some arguments: all in their first form, and then each in its other forms in turn.
fn spell_all(arguments: &[Argument]) -> Vec<Words> {
    let forms: Vec<_> = arguments.iter().map(spell).collect();
    let first: Vec<_> = forms.iter().map(|forms| forms[0].clone()).collect();
    let mut spellings = vec![first.concat()];
    for (at, forms) in forms.iter().enumerate() {
        let around = |form| [first[..at].concat(), form, first[at + 1..].concat()].concat();
        spellings.extend(forms[1..].iter().cloned().map(around));
    }
    spellings
}

/// What can be repeated comes twice, so every count is 2.
fn spell(argument: &Argument) -> Vec<Words> {
    let bodies = match &argument.kind {
        Kind::Token => vec![Vec::new()],
        Kind::Value(_) if argument.is_key() => vec![vec![KEY.into()]],
        Kind::Value("channel" | "shardchannel" | "pattern") => vec![vec![CHANNEL.into()]],
        Kind::Value("host") => vec![vec!["127.0.0.1".into()]],
        Kind::Value(_) => vec![vec!["2".into()]],
        Kind::OneOf(choices) => choices.iter().flat_map(spell).collect(),
        Kind::Block(arguments) => spell_all(arguments),
    };
    let token = Vec::from_iter(argument.token.map(String::from));
    let mut forms = Vec::from_iter(argument.is_optional.then(Vec::new));
    for body in &bodies {
        let form = match argument.repeat {
            Repeat::No => [&token[..], body].concat(),
            Repeat::AfterToken => [&token[..], body, body].concat(),
            Repeat::WithToken => [&token[..], body, &token, body].concat(),
        };
        // Of an option that is given twice, the last counts.
        if argument.is_optional && form.len() == 2 && form[0] != KEY && form[1] == KEY {
            forms.push([&form[0], "allowed-too", &form[0], KEY].map(String::from).into());
        }
        forms.push(form);
    }
    forms
}

fn requests(command: &Command) -> Vec<Words> {
    let name: Words = command.name.split('|').map(String::from).collect();
    let spellings = spell_all(&parse(command.syntax).unwrap());
    let complete = |arguments| {
        let mut request = [name.clone(), arguments].concat();
        request.resize(request.len().max(command.arity.unsigned_abs() as usize), "2".into());
        request
    };
    spellings.into_iter().map(complete).collect()
}

/// Each request with each of its `allowed` words in turn replaced by a forbidden one.
fn trespasses(command: &Command, allowed: &str) -> Vec<Words> {
    let mut trespasses = Vec::new();
    for request in requests(command) {
        for at in (0..request.len()).filter(|&at| request[at] == allowed) {
            trespasses.push([&request[..at], &["forbidden".into()], &request[at + 1..]].concat());
        }
    }
    trespasses
}

struct Walk(Conversation);

impl Walk {
    fn new() -> Self {
        let mut talk = Conversation::new();
        talk.server.config.enable_debug_command = Exposure::Yes;
        talk.server.config.enable_module_command = Exposure::Yes;
        Self(talk)
    }

    fn give(&mut self, rules: &str) {
        self.0.play(&format!("b> ACL SETUSER walker {EVERYTHING} {rules}"));
    }

    fn begin(&mut self, rules: &str) {
        self.give(rules);
        self.0.play("RESET\nAUTH walker any");
    }

    /// `subject` is the word for what is denied: command, key or channel.
    fn assert_denied(&mut self, command: &Command, request: &[String], rules: &str, subject: &str) {
        let line = request.join(" ");
        let check = |route: &str, reply: &Reply, start: &str| {
            let text = format!("{reply:?}");
            assert!(
                text.starts_with(start) && text.contains(subject),
                "{line}, {route}, with {rules}: {text}"
            );
        };
        self.begin(rules);
        let start = if command.name == "exec" { "-EXECABORT" } else { "-NOPERM" };
        check("sent", &self.0.run(&line), start);

        if !command.is(NO_SCRIPT) {
            let script = format!("EVAL \"return redis.call(unpack(ARGV))\" 0 {line}");
            check("in a script", &self.0.run(&script), "-ERR ACL failure in script");
        }
        if !command.is(NO_MULTI) && command.name != "multi" {
            self.0.play("MULTI");
            check("after MULTI", &self.0.run(&line), start);
        }
        if !command.is(NO_MULTI | NEVER_QUEUED) {
            self.begin("");
            self.0.play(&format!("MULTI\n{line} => +QUEUED"));
            self.give(rules);
            check(
                "queued before the rules changed",
                &self.0.run("EXEC").items()[0],
                "-NOPERM ACLs rules changed",
            );
        }
    }
}

/// All but the containers, and the commands by which a client logs in or leaves.
fn rows() -> impl Iterator<Item = &'static Command> {
    TABLE
        .all()
        .filter(|command| (command.subcommands.is_empty() || command.accepts_len(1)) && !command.is(NO_AUTH))
}

#[test]
fn only_the_handshake_is_open_to_every_user() {
    let open: Vec<_> =
        TABLE.all().filter(|command| command.is(NO_AUTH)).map(|command| command.name).collect();
    assert_eq!(open, ["hello", "auth", "reset", "quit"]);
}

#[test]
fn every_command_can_be_forbidden_by_its_name_and_by_each_of_its_categories() {
    let mut walk = Walk::new();
    for command in rows() {
        let request = &requests(command)[0];
        walk.assert_denied(command, request, &format!("-{}", command.name), "command");
        let routes = ["multi", "exec", "eval"].iter().filter(|name| **name != command.name);
        let routes: String = routes.map(|name| format!(" +{name}")).collect();
        for category in names_of(command.categories, category::NAMES) {
            walk.assert_denied(command, request, &format!("-@{category}{routes}"), "command");
        }
    }
}

#[test]
fn no_command_reaches_a_forbidden_key() {
    let mut walk = Walk::new();
    // As in Redis, key patterns do not bind the likes of DEBUG.
    for command in rows().filter(|command| !(command.is(ADMIN) && command.keys.is_empty())) {
        let trespasses = trespasses(command, KEY);
        let has_keys = command.keys.iter().any(|spec| spec.flags & NOT_KEY == 0);
        assert!(!has_keys || !trespasses.is_empty(), "no key of {} was tried", command.name);
        for request in trespasses {
            walk.assert_denied(command, &request, "resetkeys ~allowed-*", "key");
        }
    }
}

#[test]
fn no_command_reaches_a_forbidden_channel() {
    let mut walk = Walk::new();
    let uses_channels = |command: &&Command| command.is(PUBSUB) && command.is(PUBLISHES | GROWS);
    assert!(rows().filter(uses_channels).count() >= 5);
    for command in rows().filter(uses_channels) {
        let trespasses = trespasses(command, CHANNEL);
        assert!(!trespasses.is_empty(), "no channel of {} was tried", command.name);
        for request in trespasses {
            walk.assert_denied(command, &request, &format!("resetchannels &{CHANNEL}"), "channel");
        }
    }
}
