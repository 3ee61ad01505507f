//! memcached's protocols: under its conformance tool, beside memcached itself, and Redis reading the files.

use std::env;
use std::process::Command;

use fastrand::Rng;
use slabline_test_support::memcached::MemcachedPort;
use slabline_test_support::{Client, Folder, Launch, Port, Process, Reply, wait_for};

const ROUNDS: u64 = 40;
const STEPS: usize = 1000;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
/// memcached pads a number that shrinks, so this key is only ever counted.
const COUNTER: &str = "n";

#[test]
fn memccapable_passes_every_text_test() {
    let port = MemcachedPort::reserve();
    let _server = port.start("");
    let args = ["-a", "-h", "127.0.0.1", "-t", "60", "-p", &port.0.to_string()];
    let output = Process::spawn(Command::new("memccapable").args(args)).succeed();
    assert_eq!(output.matches("[pass]").count(), 27, "{output}");
}

#[test]
fn redis_loads_a_log_and_a_snapshot_that_hold_tags() {
    for (appendonly, persist) in [("yes", "PING"), ("yes", "BGREWRITEAOF"), ("no", "SAVE")] {
        let (folder, port, args) =
            (Folder::default(), MemcachedPort::reserve(), format!("--appendonly {appendonly}"));
        let server = folder.start(&format!("{} {args}", port.args()));
        port.connect().converse("set a 7 900 1|x|set b 0 0 1|y|md b I|", "STORED|STORED|HD|");
        let mut admin = server.connect();
        assert!(!admin.run(persist).is_error());
        admin.wait_for_files();
        server.shut_down("NOSAVE");
        for peer in ["redis-server", "valkey-server"] {
            let peer = folder.launch(Launch::peer(peer), &args).start();
            let mut client = peer.connect();
            assert_eq!(client.run("MGET a b").items(), [Reply::bulk("x"), Reply::bulk("y")]);
            assert_eq!((client.run("DBSIZE").int(), client.run("TTL a").int() > 0), (2, true));
        }
    }
}

/// A connection to one of the two servers. Their CAS tokens differ, so each is known by when it was first seen.
struct Side {
    client: Client,
    /// With their keys.
    tokens: Vec<(String, String)>,
}

impl Side {
    /// `@` in the request stands for a token of its key: the latest, or one that is older by `age`.
    fn ask(&mut self, request: &str, age: usize) -> String {
        let key = request.split([' ', '|']).nth(1).unwrap();
        let token =
            self.tokens.iter().rev().filter(|(of, _)| of == key).nth(age).map_or("0", |(_, token)| token);
        let reply = self.client.exchange(&request.replace('@', token));
        reply.split('|').map(|line| self.comparable(line, key)).collect::<Vec<_>>().join("|")
    }

    fn comparable(&mut self, line: &str, key: &str) -> String {
        let is_meta = ["VA ", "HD ", "EX ", "NS ", "NF "].iter().any(|code| line.starts_with(code));
        let words = line.split(' ').enumerate().map(|(at, word)| match word.split_at_checked(1) {
            _ if at == 4 && line.starts_with("VALUE ") => self.name_of(line.split(' ').nth(1).unwrap(), word),
            Some(("c", token)) if is_meta && token != "0" => self.name_of(key, token),
            // To the nearest thousand seconds, since the clocks tick apart.
            Some(("t", secs)) if is_meta && secs != "-1" => {
                format!("t{}k", (secs.parse::<u64>().unwrap() + 500) / 1000)
            }
            _ => word.into(),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn name_of(&mut self, key: &str, token: &str) -> String {
        let known = self.tokens.iter().position(|(_, known)| known == token);
        let number = known.unwrap_or_else(|| {
            self.tokens.push((key.into(), token.into()));
            self.tokens.len() - 1
        });
        format!("cas#{number}")
    }
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// A few of the flags, in any order. Of those that are joined by `/`, one is taken.
fn flags(rng: &mut Rng, choices: &str) -> String {
    let mut choices: Vec<Vec<_>> = choices.split(' ').map(|choice| choice.split('/').collect()).collect();
    rng.shuffle(&mut choices);
    choices.truncate(rng.usize(..6));
    choices.iter().map(|forms| format!(" {}", pick(rng, forms))).collect()
}

fn random_request(rng: &mut Rng) -> String {
    let (key, other) = (pick(rng, &KEYS), pick(rng, &KEYS));
    let large = "v".repeat(20_000);
    let value = pick(rng, &["", "x", "5", "41", "-3", "two words", "99999999999999999999", "y", "7", &large]);
    let (len, noreply) = (value.len(), pick(rng, &["", "", "", " noreply"]));
    let client_flags = pick(rng, &["0", "0", "1", "65536", "4294967295"]);
    let expiry = pick(rng, &["0", "0", "1000", "9000", "2592000", "2592001", "-1"]);
    // memcached sometimes fails to read a number from 2^63 up, so the counter never rests there.
    let step = pick(rng, &["0", "1", "300", "1000000000000", "18446744073709551616", "-1", "x"]);
    match rng.u8(..23) {
        0..4 => {
            let verb = pick(rng, &["set", "add", "replace", "append", "prepend"]);
            format!("{verb} {key} {client_flags} {expiry} {len}{noreply}|{value}|")
        }
        4 => format!("cas {key} {client_flags} {expiry} {len} @{noreply}|{value}|"),
        5 | 6 => format!("{} {key} {other}|", pick(rng, &["get", "gets"])),
        7 => format!("{} {expiry} {key} {other}|", pick(rng, &["gat", "gats"])),
        8 => format!("touch {key} {expiry}{noreply}|"),
        9 => format!(
            "delete {}{}{noreply}|",
            pick(rng, &[key, key, COUNTER]),
            pick(rng, &["", "", " 0", " 1"])
        ),
        // Whether memcached's `incr` clears an item's marks depends on its memory, but any `append` does.
        10 => format!("incr {key} {}{noreply}|append {key} 0 0 0||", rng.u8(..)),
        11 if rng.u8(..4) == 0 => format!("incr {COUNTER} 1|incr {COUNTER} {}|", u64::MAX),
        11 => format!("{} {COUNTER} {step}{noreply}|", pick(rng, &["incr", "decr"])),
        // memcached loses `T` when the number gains a digit.
        12 if rng.bool() => format!("ma {COUNTER} D0{}|", flags(rng, "N0/N2000 T3000/T0 q t v")),
        12 => {
            let choices = format!("N0/N2000 J9 D{step} MI/MD/M+/M-/MX C@ q t c v k Ox");
            format!("ma {COUNTER}{}|", flags(rng, &choices))
        }
        13..17 => {
            format!("mg {key}{}|", flags(rng, "c f k s t v q u Oabc N0/N4000 R2500/R9500 T0/T1000/T7000"))
        }
        17..20 => {
            let choices = format!("c k q I C@ O1 F{client_flags} T{expiry} MS/ME/MR/MA/MP");
            format!("ms {key} {len}{}|{value}|", flags(rng, &choices))
        }
        20 | 21 => format!("md {key}{}|", flags(rng, "I k q C@ O2 T5000/T0")),
        _ => {
            let odd = "|bogus|get|gat x a|gat 1|touch a|touch a x|incr a|delete a b c d|set a 0 0|\
                       mg|mg a Y|mg a v v|mg a Tx|mg a Fx|mg a MSS|mg ! b|mg YQ== b s|ms a|md a Y|ma a Dx|\
                       flush_all x|flush_all|verbosity|verbosity x|verbosity 0|stats x";
            format!("{}|", pick(rng, &odd.split('|').collect::<Vec<_>>()))
        }
    }
}

/// `SLABLINE_DIFF_SEED` gives the first round's seed.
#[test]
fn random_requests_get_the_replies_that_memcached_gives() {
    let (port, peer_port) = (MemcachedPort::reserve(), Port::reserve());
    let mut server = port.start("");
    // The user counts only for root. Background threads would move items while they are being changed.
    let args = format!("-l 127.0.0.1 -p {peer_port} -u nobody -t 1 -o no_lru_crawler,no_lru_maintainer");
    let _peer = Process::spawn(Command::new("memcached").args(args.split(' ')));
    let first_seed = env::var("SLABLINE_DIFF_SEED").map_or(1, |seed| seed.parse().unwrap());
    for seed in first_seed..first_seed + ROUNDS {
        let peer = wait_for("memcached to start", || Client::tcp(peer_port.address()).ok());
        let mut sides = [port.connect(), peer].map(|client| Side { client, tokens: Vec::new() });
        let (mut rng, mut history) = (Rng::with_seed(seed), Vec::new());
        for step in 0..STEPS {
            let request = if step == 0 { "flush_all|".into() } else { random_request(&mut rng) };
            let age = rng.usize(..4).saturating_sub(1);
            let [ours, theirs] = sides.each_mut().map(|side| side.ask(&request, age));
            history.push(format!("{request:.70} => {theirs:.100}"));
            let recent = || history[step.saturating_sub(30)..].join("\n");
            assert!(ours == theirs, "seed {seed}, step {step}:\n{}\nbut Slabline says {ours:.100}", recent());
        }
        // The log must give the same items, with their flags.
        let mut reads = String::new();
        for key in
            KEYS.into_iter().chain([COUNTER]).filter(|key| server.connect().call(&["EXISTS", key]).int() == 1)
        {
            reads += &format!("get {key}|");
        }
        let before = sides[0].client.exchange(&reads);
        server = server.restart();
        assert_eq!(port.connect().exchange(&reads), before, "seed {seed}, after a restart");
    }
}
