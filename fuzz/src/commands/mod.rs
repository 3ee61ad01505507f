//! Commands from several clients, with time passing and clients hanging up. An input is steps between [`STEP`]
//! bytes, so that a mutation changes one of them, and [`draw`] turns each into a request.
//!
//! Replies are well formed, in the client's version, and one to a request. The effect stream replays to the same
//! data, and so does a snapshot. Once clients and keys are gone, none of their memory is still counted.

mod draw;
mod values;

use slabline::engine::{ClientKey, Mode, Service};
use slabline_protocol::Version;

use crate::reply::Reply;
use crate::rig::{self, Ended, Rig};
use crate::{SAMPLE_DATA, request, requests};
use draw::{Draw, ROWS};

const STEP: u8 = 0xff;
const CLIENTS: usize = 3;

// The first byte of a step picks the client, and above these, something other than a request.
const ADVANCE: u8 = 0xe8;
const GROW: u8 = 0xf4;
const HANG_UP: u8 = 0xfc;

pub fn check(input: &[u8]) {
    let mut play = Play { rig: Rig::new(rig::config()), clients: [None; CLIENTS], payload: Vec::new() };
    play.rig.run(&requests(SAMPLE_DATA));
    for step in input.split(|&byte| byte == STEP) {
        let Some((&kind, choices)) = step.split_first() else { continue };
        let (client, mut draw) = (usize::from(kind) % CLIENTS, Draw::new(choices, &play.payload));
        match kind {
            ..ADVANCE => play.request(client, &draw.request()),
            ADVANCE..GROW => play.rig.advance(draw.pick(&[0, 1, 101, 1001, 10_000, 100_000_000])),
            GROW..HANG_UP => play.request(client, &draw.growth()),
            HANG_UP.. => play.hang_up(client),
        }
        (0..CLIENTS).for_each(|client| _ = play.serve(client, b""));
    }
    play.finish();
}

struct Play {
    rig: Rig,
    clients: [Option<ClientKey>; CLIENTS],
    /// The last string in a reply that could be one to restore.
    payload: Vec<u8>,
}

impl Play {
    fn request(&mut self, client: usize, words: &[Vec<u8>]) {
        let key = *self.clients[client].get_or_insert_with(|| self.rig.connect(Service::Plain));
        let before = self.plain_version(key);
        let replies = self.serve(client, &request(words));
        if let Some(shown) = std::env::var_os("SLABLINE_FUZZ_TRACE").map(|_| words.iter().map(Reply::bulk)) {
            eprintln!("{client}> {:?} => {replies:?}", shown.collect::<Vec<_>>());
        }
        let Some(replies) = replies else { return };
        let name = &words[0][..];
        if name == b"dump" || words.get(1).is_some_and(|word| word == b"dump") || name == b"bf.scandump" {
            let last = replies.last().map(|reply| reply.as_items().and_then(<[_]>::last).unwrap_or(reply));
            if let Some(Reply::Bulk(payload)) = last {
                self.payload.clone_from(payload);
            }
        }
        // A transaction can pass through any state, and unsubscribing has a reply for each channel.
        let is_plain = name != b"exec" && !name.ends_with(b"subscribe");
        if is_plain && before.is_some() && self.clients[client].is_some() && self.plain_version(key) == before
        {
            let count = replies.iter().filter(|reply| !matches!(reply, Reply::Push(_))).count();
            assert!(count == 1, "{} gets {replies:?}", name.escape_ascii());
            assert!(before == Some(Version::Resp3) || replies.iter().all(is_resp2), "not RESP2: {replies:?}");
        }
    }

    /// A client's version, if it is in a state where each request has one reply at once.
    fn plain_version(&mut self, key: ClientKey) -> Option<Version> {
        let client = self.rig.server.clients.get_mut(key)?;
        let modes = Mode::HALTED | Mode::SILENT | Mode::SUBSCRIBED | Mode::MONITORING;
        (!client.session.mode.intersects(modes) && client.input.is_empty() && client.reply.is_empty())
            .then_some(client.reply.version)
    }

    /// `None` if the client is gone without them.
    fn serve(&mut self, client: usize, input: &[u8]) -> Option<Vec<Reply>> {
        let mut output = Vec::new();
        let served = self.rig.feed(self.clients[client]?, input, &mut output);
        self.clients[client].take_if(|_| served.is_err());
        (!matches!(served, Err(Ended::Abruptly))).then(|| rig::replies(&output))
    }

    fn hang_up(&mut self, client: usize) {
        self.clients[client].take().inspect(|&key| self.rig.hang_up(key));
    }

    fn finish(mut self) {
        (0..CLIENTS).for_each(|client| self.hang_up(client));
        let rig = &mut self.rig;
        assert_eq!(rig.server.clients.memory_bytes(), 0, "clients that are gone hold memory");
        rig.check_replay(None);
        rig.check_reload();
        for db in 0..rig.store.databases() {
            rig.store.within(db, |store| {
                let mut keys = Vec::new();
                store.scan(0, usize::MAX, |item| keys.push(item.key().to_vec()));
                keys.iter().for_each(|key| _ = store.entry(slabline_storage::Key::new(key)).remove());
            });
            let summary = rig.store.summary(db);
            assert!(summary.keys > 0 || summary.item_bytes == 0, "keys that are gone hold memory");
        }
    }
}

fn is_resp2(reply: &Reply) -> bool {
    use Reply::*;
    match reply {
        Array(items) => items.iter().all(is_resp2),
        _ => matches!(reply, Status(_) | Error(_) | Int(_) | Bulk(_) | NullBulk | NullArray),
    }
}

/// For each row, a few requests of it among some of its family, and other steps.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let seed = |row: usize| {
        let family: Vec<_> = (0..ROWS.len()).filter(|&other| ROWS[other].group == ROWS[row].group).collect();
        let step = |number| {
            let row = if number % 2 == 0 { row } else { family[rng.usize(..family.len())] };
            let start = [rng.u8(..STEP), (row / 128) as u8, (row % 128) as u8];
            start.into_iter().chain((0..20).map(|_| rng.u8(..0xd0))).chain([STEP]).collect::<Vec<_>>()
        };
        (0..6).flat_map(step).collect()
    };
    (0..ROWS.len()).map(seed).collect()
}

pub fn words() -> Vec<Vec<u8>> {
    (0..ROWS.len()).map(|row| vec![STEP, 0, (row / 128) as u8, (row % 128) as u8]).collect()
}
