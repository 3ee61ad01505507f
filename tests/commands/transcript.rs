//! Drives the real parser and dispatcher without sockets or sleeping.
//!
//! ```text
//! SET k "a b" PX 500  => +OK       a request, and its reply as `Reply`'s `Debug` shows it
//! b> GET k            => "a b"     the same from another client, named b
//! INFO server         => "# Se...  `...` stands for any text
//! RPUSH l x                        no reply is given, but it must not be an error
//! b>                  => :1        what b has been sent since; after `=>`, nothing means no reply
//! M> mg k s|mn|       => HD s3|MN| a client named by a capital speaks memcached; `|` ends a line
//! @advance 501ms                   moves the clock, and lets background work finish
//! @hang-up b                       ends b's connection
//! @restart                         goes on with a server that has only the log of this one
//! ```

use std::collections::HashMap;
use std::io::Write;

use slabline::config::Config;
use slabline::engine::{ClientKey, Engine, NoSockets, Peer, Progress, Replayer, Server, Service};
use slabline_persistence::disk::SimDisk;
use slabline_protocol::{split_words, write_request};
use slabline_storage::Store;
use slabline_test_support::Reply;
use slabline_test_support::memcached::{with_bars, with_line_ends};
use std::sync::Arc;

/// 2033-05-18, in Unix milliseconds.
pub const START_MS: i64 = 2_000_000_000_000;

#[track_caller]
pub fn transcript(text: &str) {
    Conversation::new().play(text);
}

pub struct Conversation {
    pub store: Store,
    pub server: Server,
    pub disk: SimDisk,
    clients: HashMap<String, ClientKey>,
    log: Vec<u8>,
}

impl Conversation {
    pub fn new() -> Self {
        let mut config = Config::default();
        (config.appendonly, config.save) = (false, Vec::new());
        Self::start(config, START_MS * 1000, Vec::new())
    }

    /// The effect stream is kept here, in place of a log on disk.
    fn start(config: Config, now_us: i64, log: Vec<u8>) -> Self {
        let disk = SimDisk::new(0, &config.dir);
        let (store, server) = Server::new(config, now_us, disk.shared(), Arc::new(|| {}));
        let mut started = Self { store, server, disk, clients: HashMap::new(), log: Vec::new() };
        started.store.pause_expiry(true);
        started.work(|engine| Replayer::default().run(engine, &log)).expect("the log replays");
        started.store.pause_expiry(false);
        started.server.effects.set_wanted(true);
        started.server.update_listeners(&mut started.store);
        Self { log, ..started }
    }

    pub fn work<T>(&mut self, work: impl FnOnce(&mut Engine<'_>) -> T) -> T {
        work(&mut Engine { store: &mut self.store, server: &mut self.server, sockets: &mut NoSockets })
    }

    /// Ends a client's connection.
    pub fn hang_up(&mut self, name: &str) {
        let client = self.server.clients.check_out(self.clients.remove(name).unwrap()).unwrap();
        self.server.disconnect(client, &mut self.store);
    }

    #[track_caller]
    pub fn play(&mut self, text: &str) {
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some(ms) = line.strip_prefix("@advance ").and_then(|span| span.strip_suffix("ms")) {
                self.advance(ms.parse().unwrap());
            } else if let Some(name) = line.strip_prefix("@hang-up ") {
                self.hang_up(name);
            } else if line == "@restart" {
                self.restart();
            } else {
                self.converse(line);
            }
        }
    }

    #[track_caller]
    fn converse(&mut self, line: &str) {
        let named = line.split_once(">").filter(|(name, _)| name.len() == 1 && *name != "=");
        let (client, line) = named.unwrap_or(("a", line));
        let (request, expected) =
            line.split_once("=>").map_or((line, None), |(left, right)| (left, Some(right.trim())));
        if speaks_memcached(client) {
            let (shown, expected) =
                (self.exchange(client, request.trim()), expected.expect("a reply is given"));
            return assert!(fits(expected, &shown), "{request}\nexpected {expected}\n but got {shown}");
        }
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

    pub fn send(&mut self, client: &str, request: &str) -> Vec<Reply> {
        self.call(client, &split_words(request.as_bytes()).unwrap())
    }

    pub fn call(&mut self, client: &str, args: &[impl AsRef<[u8]>]) -> Vec<Reply> {
        let mut input = Vec::new();
        write_request(&mut input, &args.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let output = self.feed(client, &input);
        let mut output = output.as_slice();
        std::iter::from_fn(|| (!output.is_empty()).then(|| Reply::read(&mut output).unwrap())).collect()
    }

    /// Sends lines from a memcached client, and returns all that it is owed.
    pub fn exchange(&mut self, client: &str, lines: &str) -> String {
        with_bars(&self.feed(client, &with_line_ends(lines)))
    }

    /// Returns all the replies that the client is owed after this input.
    fn feed(&mut self, name: &str, mut input: &[u8]) -> Vec<u8> {
        let service = if speaks_memcached(name) { Service::Memcached } else { Service::Plain };
        let peer = || Peer { address: format!("{name}:0"), is_local: true, service, ..Peer::default() };
        let key = *self.clients.entry(name.into()).or_insert_with(|| self.server.connect(peer()).unwrap());
        let mut output = Vec::new();
        loop {
            self.server.clients.get_mut(key).unwrap().input.receive(&mut Vec::new(), |buffer| {
                let len = input.len().min(buffer.capacity() - buffer.len());
                buffer.extend_from_slice(input.split_off(..len).unwrap());
            });
            self.work(|engine| engine.run_inputs(&[key], &mut Vec::new()));
            if self.store.excess_bytes() > 0
                && self.server.clients.get_mut(key).unwrap().session.progress == Progress::Yielded
            {
                self.advance(0);
            }
            self.write_log();
            let client = self.server.clients.get_mut(key).unwrap();
            let len = client.reply.pieces().map(|piece| output.write(&piece).unwrap()).sum();
            client.reply.advance(len, drop);
            if client.reply.has_deferred() {
                continue;
            }
            if client.session.is_closing()
                || (input.is_empty()
                    && matches!(client.session.progress, Progress::Starved | Progress::Blocked))
            {
                break;
            }
        }
        output
    }

    /// Every request in the log, as words.
    pub fn logged(&self) -> Vec<String> {
        let mut log = self.log.as_slice();
        let words = |request: Reply| request.items().iter().map(Reply::text).collect::<Vec<_>>().join(" ");
        std::iter::from_fn(|| (!log.is_empty()).then(|| words(Reply::read(&mut log).unwrap()))).collect()
    }

    pub fn write_log(&mut self) {
        let effects = &mut self.server.effects;
        effects.hand_over(|units| std::mem::take(units).parts().for_each(|part| self.log.extend(part)));
        effects.logged_offset = effects.offset();
    }

    pub fn advance(&mut self, ms: i64) {
        self.server.set_time(self.server.now_us + ms * 1000, &mut self.store);
        self.work(|engine| {
            engine.end_turn();
            while engine.has_pending_work() {
                engine.end_turn();
            }
        });
        self.write_log();
    }

    pub fn restart(&mut self) {
        *self = Self::start(self.server.config.clone(), self.server.now_us, std::mem::take(&mut self.log));
    }
}

fn speaks_memcached(client: &str) -> bool {
    client.chars().all(char::is_uppercase)
}

/// Whether `text` is `pattern`, with anything in place of each `...`.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| (0..=text.len()).any(|skipped| fits(rest, &text[skipped..])))
}
