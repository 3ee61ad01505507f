//! Drives the real parser and dispatcher without sockets or sleeping.
//!
//! ```text
//! SET k "a b" PX 500  => +OK       a request, and its reply as `Reply`'s `Debug` shows it
//! b> GET k            => "a b"     the same from another client, named b
//! INFO server         => "# Se...  `...` stands for any text
//! RPUSH l x                        no reply is given, but it must not be an error
//! @advance 501ms                   moves the clock, and lets background work finish
//! @restart                         goes on with a server that has only the log of this one
//! ```

use std::collections::HashMap;

use slabline::config::Config;
use slabline::engine::{ClientKey, Engine, Peer, Progress};
use slabline_protocol::{split_words, write_request};
use slabline_test_support::Reply;

/// 2033-05-18, in Unix milliseconds.
pub const START_MS: i64 = 2_000_000_000_000;

#[track_caller]
pub fn transcript(text: &str) {
    Conversation::new().play(text);
}

pub struct Conversation {
    pub engine: Engine,
    clients: HashMap<String, ClientKey>,
    log: Vec<u8>,
}

impl Conversation {
    pub fn new() -> Self {
        let mut engine = Engine::new(Config::default(), START_MS * 1000);
        engine.server.effects.set_wanted(true, &mut engine.store);
        Self { engine, clients: HashMap::new(), log: Vec::new() }
    }

    #[track_caller]
    pub fn play(&mut self, text: &str) {
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some(ms) = line.strip_prefix("@advance ").and_then(|span| span.strip_suffix("ms")) {
                self.advance(ms.parse().unwrap());
            } else if line == "@restart" {
                self.restart();
            } else {
                self.converse(line);
            }
        }
    }

    #[track_caller]
    fn converse(&mut self, line: &str) {
        let named = line.split_once("> ").filter(|(name, _)| name.len() == 1);
        let (client, line) = named.unwrap_or(("a", line));
        let (request, expected) =
            line.split_once("=>").map_or((line, None), |(left, right)| (left, Some(right.trim())));
        let replies = self.send(client, request);
        let shown = replies.iter().map(|reply| format!("{reply:?}")).collect::<Vec<_>>().join(" ");
        let is_right =
            expected.map_or(!replies.iter().any(Reply::is_error), |expected| fits(expected, &shown));
        assert!(
            is_right,
            "{}\nexpected {}\n but got {shown}",
            request.trim(),
            expected.unwrap_or("no error")
        );
    }

    /// Sends one request from client `a`, and returns its reply.
    #[track_caller]
    pub fn run(&mut self, request: &str) -> Reply {
        let [reply] = self.send("a", request).try_into().expect("one reply");
        reply
    }

    fn send(&mut self, client: &str, request: &str) -> Vec<Reply> {
        let words = split_words(request.as_bytes()).unwrap();
        let mut input = Vec::new();
        write_request(&mut input, &words.iter().map(Vec::as_slice).collect::<Vec<_>>());
        self.feed(client, &input)
    }

    /// Returns all the replies that the client is owed after this input.
    fn feed(&mut self, name: &str, mut input: &[u8]) -> Vec<Reply> {
        let peer = || Peer { address: format!("{name}:0"), is_local: true, ..Peer::default() };
        let key = *self.clients.entry(name.into()).or_insert_with(|| self.engine.connect(peer()).unwrap());
        let mut output = Vec::new();
        loop {
            self.engine.server.clients.get_mut(key).unwrap().input.receive(&mut Vec::new(), |buffer| {
                let len = input.len().min(buffer.capacity() - buffer.len());
                buffer.extend_from_slice(input.split_off(..len).unwrap());
            });
            self.engine.run_inputs(&[key], &mut Vec::new());
            self.write_log();
            let client = self.engine.server.clients.get_mut(key).unwrap();
            client.reply.pieces().for_each(|piece| output.extend_from_slice(&piece));
            let len = client.reply.len();
            client.reply.advance(len, drop);
            if client.session.is_closing()
                || (input.is_empty() && client.session.progress == Progress::Starved)
            {
                break;
            }
        }
        let mut output = output.as_slice();
        std::iter::from_fn(|| (!output.is_empty()).then(|| Reply::read(&mut output).unwrap())).collect()
    }

    /// Every request in the log, as words.
    pub fn logged(&self) -> Vec<String> {
        let mut log = self.log.as_slice();
        let words = |request: Reply| request.items().iter().map(Reply::text).collect::<Vec<_>>().join(" ");
        std::iter::from_fn(|| (!log.is_empty()).then(|| words(Reply::read(&mut log).unwrap()))).collect()
    }

    fn write_log(&mut self) {
        let effects = &mut self.engine.server.effects;
        self.log.extend(effects.take(Vec::new()));
        effects.logged_offset = effects.offset();
    }

    pub fn advance(&mut self, ms: i64) {
        self.engine.set_time(self.engine.server.now_us + ms * 1000);
        self.engine.end_turn();
        while self.engine.has_pending_work() {
            self.engine.end_turn();
        }
        self.write_log();
    }

    pub fn restart(&mut self) {
        let server = &self.engine.server;
        let config = Config::clone(&server.config);
        let mut engine = Engine::new(Config::default(), server.now_us);
        engine.store.pause_expiry(true);
        let mut restarted = Self { engine, clients: HashMap::new(), log: Vec::new() };
        let errors: Vec<_> = restarted.feed("log", &self.log).into_iter().filter(Reply::is_error).collect();
        assert!(errors.is_empty(), "the log does not replay: {errors:?}");
        let Engine { store, server, .. } = &mut restarted.engine;
        store.pause_expiry(false);
        server.reconfigure(config, store).unwrap();
        server.effects.set_wanted(true, store);
        *self = Self { log: std::mem::take(&mut self.log), ..restarted };
    }
}

/// Whether `text` is `pattern`, with anything in place of each `...`.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| (0..=text.len()).any(|skipped| fits(rest, &text[skipped..])))
}
