//! A server on a fake clock and disk, whose clients are served as the network's loop would.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use slabline::config::Config;
use slabline::engine::{ClientKey, Engine, Mode, NoSockets, Peer, Progress, Replayer, Server, Service};
use slabline::rdb_value::{Loader, store_digest, write_item};
use slabline::table::{TABLE, Table};
use slabline_persistence::disk::SimDisk;
use slabline_persistence::rdb::{Reader, Version, Writer};
use slabline_storage::Store;

use crate::reply::Reply;

/// 2033-05-18, in Unix milliseconds.
pub const START_MS: i64 = 2_000_000_000_000;
pub const FOLDER: &str = "/data";

/// A client that is sent more than this at once hangs up, since a reply may be endless.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// These reach outside the process, or take the effect stream away from the rig.
const WITHHELD: &str = "migrate replicaof slaveof failover sync psync shutdown debug bgrewriteaof";

/// The table, less the commands that `keeps` refuses. Scripts cannot reach those either.
pub fn table_with(keeps: impl Fn(&str) -> bool) -> Table {
    let mut table = TABLE.clone();
    for command in TABLE.commands() {
        if !keeps(command.name) || WITHHELD.split(' ').any(|name| name == command.name) {
            table.rename(command.name.as_bytes(), b"").expect("it is in the table");
        }
    }
    table
}

/// Its limits are low, so that the fuzzer reaches them, and its own limit on memory shows any that fails.
pub fn config() -> Config {
    static COMMANDS: LazyLock<Table> = LazyLock::new(|| table_with(|_| true));
    let mut config = Config::default();
    (config.appendonly, config.save, config.dir) = (false, Vec::new(), FOLDER.into());
    (config.databases, config.commands) = (3, Cow::Borrowed(&*COMMANDS));
    (config.maxmemory, config.proto_max_bulk_len, config.script_memory_limit) = (8 << 20, 1 << 20, 4 << 20);
    config
}

pub struct Rig {
    pub store: Store,
    pub server: Server,
    effects: Vec<u8>,
    spare_input: Vec<u8>,
}

impl Rig {
    /// It keeps its effect stream in place of a log.
    pub fn new(config: Config) -> Self {
        let mut rig = Self::on_disk(config, &SimDisk::new(0, FOLDER));
        rig.server.effects.set_wanted(true);
        rig.server.update_listeners(&mut rig.store);
        rig
    }

    pub fn on_disk(config: Config, disk: &SimDisk) -> Self {
        // So that two servers make the same random choices, and an input the same each time.
        fastrand::seed(0);
        let (store, server) = Server::new(config, START_MS * 1000, disk.shared(), Arc::new(|| {}));
        Self { store, server, effects: Vec::new(), spare_input: Vec::new() }
    }

    pub fn work<T>(&mut self, work: impl FnOnce(&mut Engine<'_>) -> T) -> T {
        work(&mut Engine { store: &mut self.store, server: &mut self.server, sockets: &mut NoSockets })
    }

    pub fn connect(&mut self, service: Service) -> ClientKey {
        let peer = Peer { address: "a:0".into(), is_local: true, service, ..Peer::default() };
        self.server.connect(peer).expect("there are few clients")
    }

    pub fn hang_up(&mut self, key: ClientKey) {
        let client = self.server.clients.check_out(key).expect("it is connected");
        self.server.disconnect(client, &mut self.store);
    }

    /// Runs what it can of a client's `input`, and appends to `output`. `Err` if the connection has ended.
    pub fn feed(&mut self, key: ClientKey, mut input: &[u8], output: &mut Vec<u8>) -> Result<(), Ended> {
        let max_len = output.len() + MAX_OUTPUT_BYTES;
        loop {
            let client = self.server.clients.get_mut(key).expect("it is connected");
            if !input.is_empty() {
                client.input.receive(&mut self.spare_input, |buffer| {
                    let len = input.len().min(buffer.capacity() - buffer.len());
                    buffer.extend_from_slice(input.split_off(..len).expect("it is no longer"));
                });
            }
            self.work(|engine| engine.run_inputs(&[key], &mut Vec::new()));
            self.take_effects();

            let mut client = self.server.clients.check_out(key).expect("it is connected");
            let is_cut = client.reply.has_overflowed()
                || client.session.mode.contains(Mode::KILLED)
                || output.len() + client.reply.len() > max_len;
            if !is_cut {
                let start = output.len();
                client.reply.pieces().for_each(|piece| output.extend_from_slice(&piece));
                client.reply.advance(output.len() - start, drop);
            }
            client.input.return_buffer(&mut self.spare_input);
            let (has_more, progress) = (client.reply.has_deferred(), client.session.progress);
            if is_cut || (client.session.is_closing() && !has_more) {
                self.server.disconnect(client, &mut self.store);
                return Err(if is_cut { Ended::Abruptly } else { Ended::InOrder });
            }
            self.server.clients.check_in(client);
            match progress {
                Progress::Starved | Progress::Blocked if input.is_empty() && !has_more => return Ok(()),
                Progress::Yielded | Progress::Throttled => self.advance(0),
                _ => {}
            }
        }
    }

    /// The replies to `requests` from a new client. There are none if they are too long.
    pub fn run(&mut self, requests: &[u8]) -> Vec<Reply> {
        let (key, mut output) = (self.connect(Service::Plain), Vec::new());
        match self.feed(key, requests, &mut output) {
            Ok(()) => self.hang_up(key),
            Err(Ended::InOrder) => {}
            Err(Ended::Abruptly) => output.clear(),
        }
        replies(&output)
    }

    /// Moves the clock, and lets background work finish.
    pub fn advance(&mut self, ms: i64) {
        self.server.set_time(self.server.now_us + ms * 1000, &mut self.store);
        self.work(|engine| {
            engine.end_turn();
            while engine.has_pending_work() {
                engine.end_turn();
            }
        });
        self.take_effects();
    }

    fn take_effects(&mut self) {
        if self.server.durability.log().is_none() {
            let effects = &mut self.server.effects;
            effects
                .hand_over(|units| std::mem::take(units).parts().for_each(|part| self.effects.extend(part)));
            effects.logged_offset = effects.offset();
        }
    }

    pub fn digest(&mut self) -> u128 {
        store_digest(&mut self.store, self.server.now_ms())
    }

    /// A server at the same time, which has only loaded `base`, at the start.
    fn twin(&self, base: Option<&[u8]>) -> Self {
        let mut twin = Self::on_disk(config(), &SimDisk::new(0, FOLDER));
        base.inspect(|&base| _ = twin.load(base).expect("it has loaded before"));
        twin.server.set_time(self.server.now_us, &mut twin.store);
        twin
    }

    /// Checks that the effect stream, replayed after the snapshot `base`, gives the same data.
    pub fn check_replay(&mut self, base: Option<&[u8]>) {
        self.take_effects();
        let mut twin = self.twin(base);
        twin.store.pause_expiry(true);
        let replayed = twin.work(|engine| Replayer::default().run(engine, &self.effects));
        let is_same = twin.digest() == self.digest();
        let effects = || replies(&self.effects).iter().map(|it| format!("{it:?}\n")).collect::<String>();
        if let Err(error) = replayed {
            panic!("{}:\n{}", error.describe("the effects".as_ref(), 0), effects());
        }
        assert!(is_same, "the replay gives other data:\n{}", effects());
    }

    /// Returns the length of the snapshot, which anything may follow.
    pub fn load(&mut self, file: impl std::io::Read) -> Result<usize, String> {
        let (mut reader, mut loader) = (Reader::new(file), Loader::default());
        while loader.step(&mut reader, &mut self.store, |_| {}).map_err(|error| error.to_string())? {}
        self.store.journal().clear();
        Ok(reader.offset() as usize)
    }

    pub fn save(&mut self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), Version::FieldDeadlines).with_compression(true);
        for db in 0..self.store.databases() {
            writer.select_db(db as u64).expect("it is in memory");
            self.store.within(db, |store| {
                store.scan(0, usize::MAX, |item| write_item(&mut writer, item).expect("it is in memory"))
            });
        }
        writer.finish().expect("it is in memory")
    }

    /// Checks that a snapshot of the data loads, and gives the same.
    pub fn check_reload(&mut self) {
        let mut twin = self.twin(None);
        twin.load(&self.save()[..]).expect("what was saved loads");
        assert!(twin.digest() == self.digest(), "what was saved loads as other data");
    }
}

pub enum Ended {
    /// After whole replies.
    InOrder,
    Abruptly,
}

/// Checks that `output` is whole replies, in their shortest form.
pub fn replies(output: &[u8]) -> Vec<Reply> {
    let mut rest = output;
    let read = |rest: &mut &[u8]| {
        Reply::read(rest).unwrap_or_else(|error| panic!("{error}, in {}", output.escape_ascii()))
    };
    std::iter::from_fn(|| (!rest.is_empty()).then(|| read(&mut rest))).collect()
}

#[test]
#[should_panic = "the replay gives other data"]
fn a_write_that_is_not_logged_shows() {
    let mut rig = Rig::new(config());
    rig.run(&crate::requests("EVAL 'redis.set_repl(redis.REPL_NONE) redis.call(unpack(ARGV))' 0 SET a 1"));
    rig.check_replay(None);
}
