//! Replies that are made in slices, read at any pace while their keys change.

mod model;

use fastrand::Rng;
use slabline::engine::{Client, ClientKey, Peer};
use slabline_test_support::{Reply, encode};

use self::model::{Expected, Model, request};
use crate::transcript::Conversation;

/// A client that reads only when it is told to.
struct Reader {
    key: ClientKey,
    received: Vec<u8>,
}

impl Reader {
    fn connect(talk: &mut Conversation) -> Self {
        let key = talk.server.connect(Peer { is_local: true, ..Peer::default() }).unwrap();
        Self { key, received: Vec::new() }
    }

    fn client<'a>(&self, talk: &'a mut Conversation) -> &'a mut Client {
        talk.server.clients.get_mut(self.key).unwrap()
    }

    /// Returns once the command has run.
    fn send(&mut self, talk: &mut Conversation, words: &[impl AsRef<[u8]>]) {
        let mut bytes = Vec::new();
        encode(&mut bytes, words);
        let mut bytes = bytes.as_slice();
        while !(bytes.is_empty() && self.client(talk).input.is_empty()) {
            self.client(talk).input.receive(&mut Vec::new(), |buffer| {
                let len = bytes.len().min(buffer.capacity() - buffer.len());
                buffer.extend_from_slice(bytes.split_off(..len).unwrap());
            });
            self.read(talk, 0);
            // A write to a string that readers hold waits for background work.
            talk.advance(0);
        }
    }

    /// Takes a turn, and then up to `len` bytes. False when nothing more is to come.
    fn read(&mut self, talk: &mut Conversation, len: usize) -> bool {
        talk.work(|engine| engine.run_inputs(&[self.key], &mut Vec::new()));
        talk.write_log();
        let (reply, before) = (&mut self.client(talk).reply, self.received.len());
        for piece in reply.pieces() {
            self.received.extend_from_slice(&piece[..piece.len().min(len - (self.received.len() - before))]);
        }
        reply.advance(self.received.len() - before, drop);
        !reply.is_empty()
    }

    fn finish(&mut self, talk: &mut Conversation) -> Vec<Reply> {
        while self.read(talk, usize::MAX) {}
        let received = std::mem::take(&mut self.received);
        let mut left = received.as_slice();
        std::iter::from_fn(|| (!left.is_empty()).then(|| Reply::read(&mut left).unwrap())).collect()
    }

    #[track_caller]
    fn call(&mut self, talk: &mut Conversation, words: &[impl AsRef<[u8]>]) -> Reply {
        self.send(talk, words);
        let [reply] = self.finish(talk).try_into().expect("one reply");
        assert!(!reply.is_error(), "{reply:?}");
        reply
    }
}

fn filled(rng: &mut Rng) -> (Conversation, Model, Reader) {
    let (mut talk, mut model) = (Conversation::new(), Model::default());
    let mut writer = Reader::connect(&mut talk);
    model.fill(rng).iter().for_each(|words| _ = writer.call(&mut talk, words));
    (talk, model, writer)
}

fn check(talk: &mut Conversation, line: &str, reply: &Reply, expected: Expected) {
    match expected {
        Expected::Exactly(expected) => assert_eq!(*reply, expected, "{line}"),
        Expected::AnyOrder(expected, arity) => {
            let found: Vec<_> = reply.items().iter().map(Reply::text).collect();
            let [mut found, mut expected] =
                [&found, &expected].map(|items| items.chunks(arity).collect::<Vec<_>>());
            found.sort();
            expected.sort();
            assert!(found == expected, "{line}: {} items, for {}", found.len(), expected.len());
        }
        Expected::Dump(command, expected) => {
            let mut client = Reader::connect(talk);
            client.call(talk, &[b"RESTORE", &b"restored"[..], b"0", reply.bytes(), b"REPLACE"]);
            let whole = client.call(talk, &request(command));
            check(talk, line, &whole, *expected);
        }
    }
}

#[test]
fn a_reply_is_that_of_the_instant_of_its_command() {
    for seed in 0..2 {
        let rng = &mut Rng::with_seed(seed);
        let (mut talk, mut model, mut writer) = filled(rng);
        let (talk, mut in_flight, mut sliced) = (&mut talk, Vec::new(), 0);
        for round in 0.. {
            if round < 400 && in_flight.len() < 4 {
                // Some are transactions, with several long replies and a write in between.
                let (mut reader, is_transaction, mut asked) =
                    (Reader::connect(talk), rng.u8(..4) == 0, Vec::new());
                if is_transaction {
                    reader.call(talk, &["MULTI"]);
                    asked.push(model.read(rng));
                    reader.call(talk, &request(&asked[0].0));
                    model.write(rng).iter().for_each(|words| _ = reader.call(talk, words));
                }
                asked.push(model.read(rng));
                reader.send(talk, &request(&asked[asked.len() - 1].0));
                if is_transaction {
                    reader.finish(talk);
                    reader.send(talk, &["EXEC"]);
                }
                sliced += usize::from(reader.client(talk).reply.has_deferred());
                in_flight.push((reader, asked, 1 << rng.u32(14..20)));
            }
            if rng.bool() {
                model.write(rng).iter().for_each(|words| _ = writer.call(talk, words));
            }
            let Some(at) = rng.choice(0..in_flight.len()) else { break };
            let (reader, _, pace) = &mut in_flight[at];
            // A turn is measured in time, so how far it gets differs. The draws must not depend on that.
            (0..rng.usize(..8)).for_each(|_| _ = reader.read(talk, *pace));
            if rng.u8(..6) == 0 {
                let (mut reader, asked, _) = in_flight.swap_remove(at);
                let [reply] = reader.finish(talk).try_into().expect("one reply");
                let replies = if asked.len() > 1 { reply.items() } else { std::slice::from_ref(&reply) };
                for ((line, expected), reply) in
                    asked.into_iter().zip([&replies[0], &replies[replies.len() - 1]])
                {
                    check(talk, &format!("seed {seed}: {line}"), reply, expected);
                }
            }
        }
        assert!(sliced > 30, "only {sliced} replies were made in slices");
    }
}

#[test]
fn little_is_made_for_a_client_that_does_not_read() {
    let (mut talk, _, mut reader) = filled(&mut Rng::with_seed(1));
    let words = [request("RPUSH long"), vec!["x".repeat(100); 1000]].concat();
    (0..50).for_each(|_| _ = reader.call(&mut talk, &words));
    reader.send(&mut talk, &request("LRANGE long 0 -1"));
    (0..500).for_each(|_| _ = reader.read(&mut talk, 0));
    assert!(reader.client(&mut talk).reply.memory_bytes() < 512 << 10);
    assert_eq!(reader.finish(&mut talk)[0].items().len(), 50_000);
}

#[test]
fn long_elements_among_many_short_ones_are_not_written_at_once() {
    let (mut talk, _, mut reader) = filled(&mut Rng::with_seed(1));
    let short = [request("RPUSH uneven"), vec!["1".into(); 200_000]].concat();
    reader.call(&mut talk, &short);
    reader.call(&mut talk, &[request("LPUSH uneven"), vec!["x".repeat(2000); 2000]].concat());
    reader.send(&mut talk, &request("LRANGE uneven 0 1999"));
    assert!(reader.client(&mut talk).reply.len() < 1 << 20);
    assert_eq!(reader.finish(&mut talk)[0].items().len(), 2000);
}

#[test]
fn a_push_waits_behind_an_unfinished_reply() {
    let (mut talk, _, mut reader) = filled(&mut Rng::with_seed(1));
    reader.call(&mut talk, &["HELLO", "3"]);
    reader.call(&mut talk, &["SUBSCRIBE", "news"]);
    for line in ["HGETALL h", "KEYS *", "ZUNION 2 z1 z2 WITHSCORES", "SUNION s1 s2"] {
        let whole = reader.call(&mut talk, &request(line));
        reader.send(&mut talk, &request(line));
        reader.read(&mut talk, 100);
        assert!(reader.client(&mut talk).reply.has_deferred(), "{line}");
        talk.play("PUBLISH news hello => :1");
        let [reply, push] = reader.finish(&mut talk).try_into().unwrap();
        assert_eq!(reply, whole, "{line}");
        assert_eq!(format!("{push:?}"), r#">["message", "news", "hello"]"#);
    }
}

#[test]
fn a_silenced_reply_is_never_made_and_its_pop_still_counts() {
    let (mut talk, ..) = filled(&mut Rng::with_seed(1));
    talk.play(
        r#"
        CLIENT REPLY OFF  =>
        KEYS *            =>
        SUNION s1 s2      =>
        LPOP l 9990       =>
        CLIENT REPLY ON   => +OK
        LLEN l            => :10
        @restart
        LLEN l            => :10
        "#,
    );
}

#[test]
fn a_script_gets_the_whole_reply_at_once() {
    let (mut talk, _, mut reader) = filled(&mut Rng::with_seed(1));
    for line in ["HGETALL h", "LRANGE l 0 -1", "KEYS *", "ZUNION 2 z1 z2", "SINTERCARD 2 s1 s2", "DUMP h"] {
        let script = ["EVAL", "return redis.call(unpack(ARGV))", "0"].map(String::from).to_vec();
        let whole = reader.call(&mut talk, &request(line));
        assert_eq!(reader.call(&mut talk, &[script, request(line)].concat()), whole, "{line}");
    }
}

#[test]
fn a_scan_with_a_huge_count_takes_several_calls() {
    let (mut talk, ..) = filled(&mut Rng::with_seed(1));
    let (mut cursor, mut pages) = ("0".to_owned(), Vec::new());
    while pages.is_empty() || cursor != "0" {
        let reply = talk.run(&format!("SCAN {cursor} COUNT 1000000000"));
        cursor = reply.items()[0].text();
        pages.push(reply.items()[1].items().len() as i64);
    }
    assert!(pages.len() > 1);
    assert_eq!(pages.iter().sum::<i64>(), talk.run("DBSIZE").int());
}
