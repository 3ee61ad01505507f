//! Every write command, with the arguments of the differential test, under tight limits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use slabline::rdb_value::digest;
use slabline::table::flags::{GROWS, WRITE};
use slabline::table::{Command, TABLE};
use slabline_storage::Value;
use slabline_test_support::Reply;

use crate::grammar::check::Check;
use crate::grammar::family::{Grammar, Request};
use crate::transcript::Conversation;

/// Rounds go on until every write has been tried, and most that add have been refused.
const ROUNDS: Range<u64> = 80..1000;
const LEAST_REFUSED_COMMANDS: usize = 45;
const STEPS_PER_ROUND: usize = 100;

/// The writes that no family has, most of them because Redis does not.
const OWN_FAMILY: &str = r#"
<filter> = 4:f&1..2 | <key>
BF.RESERVE <filter> 0.01 (2..9 | 1000 | 100000) [NONSCALING]
BF.ADD <filter> 0..99
BF.MADD <filter> (0..999)*1..300
BF.INSERT <filter> [CAPACITY 1..2000] ITEMS (0..99)*1..9
BF.LOADCHUNK <filter> 1..2 <text>
CL.THROTTLE <key> 0..9 1..9 60
LEASE.SET <key> @token <value> [EX <seconds>]
PFADD p1 0..99 ; PFDEBUG TODENSE p1
RESTORE-ASKING <key> 0 <payload> REPLACE
DEL <filter>
"#;

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    bytes: usize,
    elements: usize,
}

impl Size {
    fn max(self, other: Self) -> Self {
        Self { bytes: self.bytes.max(other.bytes), elements: self.elements.max(other.elements) }
    }
}

/// By key and database: the digest of the value and its deadlines, and the size that rules go by.
struct State(BTreeMap<(Vec<u8>, usize), (u128, Size)>);

impl State {
    fn of(talk: &mut Conversation) -> Self {
        let mut keys = BTreeMap::new();
        for db in 0..talk.store.databases() {
            talk.store.within(db, |store| {
                store.scan(0, usize::MAX, |item| {
                    let size = match item.value() {
                        Value::String(string) => Size { bytes: string.text().len(), elements: 0 },
                        value => Size { bytes: item.memory_bytes(), elements: value.size() },
                    };
                    keys.insert((item.key().to_vec(), db), (digest(item), size));
                })
            });
        }
        Self(keys)
    }

    fn has_data_of(&self, other: &Self) -> bool {
        let data = |(place, &(digest, _))| (place, digest);
        self.0.iter().map(data).eq(other.0.iter().map(data))
    }

    /// Whether a key is larger than both the limit and what it was.
    fn has_outgrown(&self, limit: Size, before: &Self) -> bool {
        self.0.iter().any(|(place, (_, size))| {
            let allowed = before.0.get(place).map_or(limit, |(_, old)| old.max(limit));
            size.bytes > allowed.bytes || size.elements > allowed.elements
        })
    }
}

fn is_refusal(reply: &Reply) -> bool {
    matches!(reply, Reply::Error(text) if text.starts_with(b"ERR the key would grow past"))
}

/// Whether the command may add data. The rest remove it, move it whole, or keep deadlines and consumers.
fn may_add(command: &Command, args: &[&[u8]]) -> bool {
    match command.name {
        "lmove" | "blmove" | "rpoplpush" | "brpoplpush" | "smove" | "rename" | "renamenx" => {
            args[1] != args[2]
        }
        name => command.is(GROWS) && !name.starts_with("xgroup|"),
    }
}

struct Round {
    talk: Conversation,
    rng: Rng,
    limit: Size,
    state: State,
}

impl Round {
    fn new(grammar: &Grammar, seed: u64) -> Self {
        let (mut talk, mut rng) = (Conversation::new(), Rng::with_seed(seed));
        for request in grammar.setup(&mut rng).iter().flat_map(|step| &step.requests) {
            talk.call("a", &request.args);
        }
        talk.play("CONFIG SET notify-keyspace-events EAn\n n> PSUBSCRIBE *");
        let none = isize::MAX as usize;
        let bytes = rng.choice([4, 60, 200, 2000, 20_000, 90_000, none]).unwrap();
        let elements = rng.choice([1, 2, 3, 6, 600, none]).unwrap();
        let state = State::of(&mut talk);
        let mut round = Self { talk, rng, limit: Size { bytes, elements }, state };
        round.set_rule();
        round
    }

    fn set_rule(&mut self) {
        let Size { bytes, elements } = self.limit;
        self.talk.play(&format!(r#"KEYRULE SET "" max-bytes {bytes} max-elements {elements} jitter 5"#));
    }

    /// True if the write was refused.
    fn write(&mut self, command: &Command, args: &[&[u8]], shown: &str) -> bool {
        let marks = |talk: &Conversation| (talk.server.effects.offset(), talk.store.write_count());
        let marks_before = marks(&self.talk);
        let replies = self.talk.call("a", args);
        if replies.is_empty() {
            self.talk.hang_up("a");
        }
        let (notifications, mut after) = (self.talk.send("n", ""), State::of(&mut self.talk));
        let is_refused = replies.iter().any(is_refusal);
        if is_refused {
            assert!(may_add(command, args), "{shown} adds nothing, but was refused");
            assert!(after.has_data_of(&self.state), "{shown} was refused, but changed the data");
            assert_eq!((marks(&self.talk), notifications), (marks_before, Vec::new()), "{shown}");
            self.refuse_before_witnesses(command, args, shown);
            if self.rng.u8(..4) == 0 {
                // This also gives later steps keys that are past the limit.
                self.talk.play(r#"KEYRULE DEL """#);
                let has_failed = self.talk.call("a", args)[0].is_error();
                after = State::of(&mut self.talk);
                assert!(
                    has_failed || after.has_outgrown(self.limit, &self.state),
                    "{shown} would have fitted"
                );
                self.talk.send("n", "");
                self.set_rule();
            }
        } else if !["move", "swapdb"].contains(&command.name) {
            let adds = command.accepts_len(args.len()) && may_add(command, args);
            let limit = if adds { self.limit } else { Size { bytes: usize::MAX, ..self.limit } };
            assert!(!after.has_outgrown(limit, &self.state), "{shown} passed the limit");
        }
        self.state = after;
        is_refused
    }

    /// Sends a refused write again, alone and in a transaction, while others wait for its keys or watch them.
    fn refuse_before_witnesses(&mut self, command: &Command, args: &[&[u8]], shown: &str) {
        let (talk, mut keys) = (&mut self.talk, Vec::new());
        command.locate_keys(args, |at, _| keys.push(args[at]));
        talk.call("w", &[&[&b"WATCH"[..]], &keys[..]].concat());
        keys.retain(|key| !self.state.0.contains_key(&(key.to_vec(), 0)));
        keys.push(b"never written");
        for (name, pop) in [("l", &b"BLPOP"[..]), ("z", b"BZPOPMIN")] {
            assert_eq!(talk.call(name, &[&[pop], &keys[..], &[b"0"]].concat()), []);
        }
        assert!(is_refusal(&talk.call("a", args)[0]), "{shown}");
        talk.play("MULTI\n SET x 1");
        talk.call("a", args);
        talk.play("DEL x");
        assert!(is_refusal(&talk.run("EXEC").items()[1]), "{shown}");
        talk.play("l> =>\n z> =>\n @hang-up l\n @hang-up z\n w> MULTI\n w> EXEC => *[]");
        assert_eq!(talk.send("n", "").len(), 3, "{shown}: more than new, set and del");
    }
}

#[test]
fn no_write_passes_a_limit_and_a_refused_one_leaves_no_trace() {
    let mut grammar = Grammar::load(None);
    grammar.add_family("own", OWN_FAMILY, true);
    let writes_keys = |command: &&Command| {
        command.is(WRITE) && command.name != "migrate" && !command.name.starts_with("function|")
    };
    let mut unseen = BTreeSet::from_iter(TABLE.all().filter(writes_keys).map(|command| command.name));
    let mut refused = BTreeSet::new();
    for seed in 0..ROUNDS.end {
        if seed >= ROUNDS.start && unseen.is_empty() && refused.len() >= LEAST_REFUSED_COMMANDS {
            return;
        }
        let mut round = Round::new(&grammar, seed);
        let steps = grammar.steps(STEPS_PER_ROUND, &mut round.rng);
        for Request { mut args, .. } in steps.into_iter().flat_map(|step| step.requests) {
            if args.get(2).is_some_and(|arg| arg == b"@token") {
                round.talk.call("t", &[&b"DEL"[..], &args[1]]);
                round.talk.send("n", "");
                round.state = State::of(&mut round.talk);
                let lease = round.talk.call("t", &[&b"LEASE.GET"[..], &args[1], b"1000"]);
                args[2] = lease[0].items()[1].bytes().to_vec();
            }
            let request = Request { args, check: Check::Ignored };
            let args = Vec::from_iter(request.args.iter().map(Vec::as_slice));
            let Some(command) = TABLE.resolve(&args).filter(writes_keys) else { continue };
            unseen.remove(command.name);
            if round.write(command, &args, &format!("seed {seed}, {:?}: {request}", round.limit)) {
                refused.insert(command.name);
            }
        }
        round.talk.restart();
        assert!(
            State::of(&mut round.talk).has_data_of(&round.state),
            "seed {seed}: the log gives other data"
        );
    }
    panic!("no family has {unseen:?}, or too few were refused: {refused:?}");
}
