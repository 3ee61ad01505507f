//! How long other clients wait during each event that grows with the data.

use std::cell::RefCell;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::cover;
use crate::report::{Better, Figure};
use crate::script::{Order, Space};
use crate::server::{Server, on_each};
use crate::stall::{Findings, Goal, Info, Party, Watch};

const ELEMENT_COUNT: u64 = 1_000_000;
const KEY_COUNT: u64 = 4_000_000;
/// Ten times this is still a string that servers take.
const HUGE_BYTES: u64 = 50_000_000;
/// Time enough for any server to give a million keys their deadline.
const DUE_AFTER_MS: u64 = 2500;

/// What `{key}`, `{item}` and `{value}` range over.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Usual,
    /// Items of which half are the usual ones.
    Shifted,
    LargeValues,
    HugeValue,
}

/// Data that events need. It is loaded when the first of them runs, and again if one has spoiled it.
#[derive(Clone, Copy, PartialEq)]
struct Fill {
    clear: &'static str,
    script: &'static str,
    size: Size,
}

const fn fill(clear: &'static str, script: &'static str) -> Fill {
    Fill { clear, script, size: Size::Usual }
}

const HASH: Fill = fill("DEL hash", "HSET hash 100*( f{item#} v{item#} ) => :100");
const LIST: Fill = fill("DEL list", "RPUSH list 100*( e{item#} ) => <int>");
const SET: Fill = fill("DEL set", "SADD set 100*( m{item#} ) => :100");
const SET2: Fill = Fill { size: Size::Shifted, ..fill("DEL set2", "SADD set2 100*( m{item#} ) => :100") };
const ZSET: Fill = fill("DEL zset", "ZADD zset 100*( {item#} m{item#} ) => :100");
const ZSET2: Fill =
    Fill { size: Size::Shifted, ..fill("DEL zset2", "ZADD zset2 100*( 0 m{item#} ) => :100") };
const STREAM: Fill = fill("DEL stream", "XADD stream * f v{item} => <bulk>");
const HUGE: Fill = Fill { size: Size::HugeValue, ..fill("DEL huge", "SET huge {value} => +OK") };
const LARGE: Fill =
    Fill { size: Size::LargeValues, ..fill("FLUSHALL SYNC", "SET large:{key} {value} => +OK") };
const KEYS: Fill = fill("FLUSHALL SYNC", "MSET 100*( key:{key#} {value#} ) => +OK");

const WRITES_HASH: &str = "HSET hash f{item} v{serial} => :0";
const WRITES_LIST: &str = "LSET list {index} e{item} => +OK";
const WRITES_SET: &str = "SMOVE set aside m{item} => <int> ; SMOVE aside set m{item} => <int>";
const WRITES_ZSET: &str = "ZADD zset {item}.5 m{item} => :0";
const WRITES_BIG_KEYS: &str = "HSET hash f{item} v{serial} => :0 ; ZADD zset {item}.25 m{item} => :0";

const A_WHILE: Goal =
    ("stats", |info, space| info.number("total_commands_processed") > Some(space.items.end / 20));
const SAVED: Goal = ("persistence", |info, _| info.number("rdb_bgsave_in_progress") == Some(0));
const REWRITTEN: Goal = ("persistence", |info, _| {
    ["aof_rewrite_in_progress", "aof_rewrite_scheduled"].iter().all(|field| info.number(field) == Some(0))
});
const ONE_EXPIRED: Goal = ("stats", |info, _| info.number("expired_keys") > Some(0));
const ALL_EXPIRED: Goal = ("stats", |info, space| info.number("expired_keys") >= Some(space.items.end));
const ONE_EVICTED: Goal = ("stats", |info, _| info.number("evicted_keys") > Some(0));
const WITHIN_LIMIT: Goal = ("memory", |info, _| {
    info.number("used_memory") <= info.number("maxmemory").map(|bytes| bytes + bytes / 50)
});

type Directives = &'static [(&'static str, &'static str)];

const BIG_KEYS: Directives = &[("maxmemory-policy", "volatile-lru")];
const MANY_KEYS: Directives = &[("maxmemory-policy", "allkeys-lru")];
const WITH_LOG: Directives = &[("appendonly", "yes"), ("auto-aof-rewrite-percentage", "0")];

/// Events share servers with their neighbours, and those that spoil data come after its other users.
#[rustfmt::skip]
fn stages() -> [(Directives, Vec<Event>); 3] {
    let big_keys = vec![
        event("no event",                &[],            "PING => +PONG").until(A_WHILE),
        growth("growth of a hash",       &[HASH]),
        growth("growth of a sorted set", &[ZSET]),
        event("HGETALL",                 &[HASH],        "HGETALL hash => <pairs:{items}>").beside(WRITES_HASH),
        event("HKEYS",                   &[HASH],        "HKEYS hash => <array:{items}>").beside(WRITES_HASH),
        event("HVALS",                   &[HASH],        "HVALS hash => <array:{items}>").beside(WRITES_HASH),
        event("HSCAN with a huge COUNT", &[HASH],        "HSCAN hash 0 COUNT {items} => <array>"),
        event("DUMP",                    &[HASH],        "DUMP hash => <bulk>").beside(WRITES_HASH),
        event("LRANGE",                  &[LIST],        "LRANGE list 0 -1 => <array:{items}>").beside(WRITES_LIST),
        event("SMEMBERS",                &[SET],         "SMEMBERS set => <array>").beside(WRITES_SET),
        event("ZRANGE",                  &[ZSET],        "ZRANGE zset 0 -1 WITHSCORES => <pairs:{items}>").beside(WRITES_ZSET),
        event("XRANGE",                  &[STREAM],      "XRANGE stream - + => <array>").beside("XADD stream * f v => <bulk>"),
        event("SUNION",                  &[SET, SET2],   "SUNION set set2 => <array>"),
        event("SINTER",                  &[SET, SET2],   "SINTER set set2 => <array>"),
        event("SDIFF",                   &[SET, SET2],   "SDIFF set set2 => <array>"),
        event("SINTERCARD",              &[SET, SET2],   "SINTERCARD 2 set set2 => <int>"),
        event("ZUNION",                  &[ZSET, ZSET2], "ZUNION 2 zset zset2 WITHSCORES => <array>").beside(WRITES_ZSET),
        event("ZINTER",                  &[ZSET, ZSET2], "ZINTER 2 zset zset2 WITHSCORES => <array>"),
        event("ZDIFF",                   &[ZSET, ZSET2], "ZDIFF 2 zset zset2 WITHSCORES => <array>"),
        event("ZINTERCARD",              &[ZSET, ZSET2], "ZINTERCARD 2 zset zset2 => <int>"),
        event("GET of a huge string",    &[HUGE],        "GET huge => <bulk>").beside("APPEND huge x => <int>"),
        event("GETRANGE of a huge string", &[HUGE],      "GETRANGE huge 0 {items}0 => <bulk>"),
        event("COPY",                    &[HASH],        "COPY hash copy => :1").beside(WRITES_HASH).then("DEL copy"),
        event("BGSAVE",                  &[HASH, ZSET, HUGE], "BGSAVE => <any>").beside(WRITES_BIG_KEYS).until(SAVED),
        event("LPOP with a large count", &[LIST],        "LPOP list {last} => <array:{last}>").spoils(),
        event("LTRIM",                   &[LIST],        "LTRIM list 10 19 => +OK").spoils(),
        event("XTRIM",                   &[STREAM],      "XTRIM stream MAXLEN 10 => <int>").spoils(),
        event("ZREMRANGEBYRANK",         &[ZSET],        "ZREMRANGEBYRANK zset 10 -10 => <int>").spoils(),
        event("ZREMRANGEBYSCORE",        &[ZSET],        "ZREMRANGEBYSCORE zset 10 +inf => <int>").spoils(),
        event("ZREMRANGEBYLEX",          &[ZSET2],       "ZREMRANGEBYLEX zset2 (m{second} + => <int>").spoils(),
        event("eviction of a big key",   &[HASH],        "CONFIG SET maxmemory {most} => +OK").after("EXPIRE hash 9999 => :1")
            .until(ONE_EVICTED).spoils().then("CONFIG SET maxmemory 0"),
        event("DEL of a big key",        &[SET],         "DEL set => :1").spoils(),
        event("overwrite of a big key",  &[SET2],        "SET set2 small => +OK").spoils(),
        event("expiry of a big key",     &[SET],         "PEXPIRE set 1 => :1").until(ONE_EXPIRED).spoils(),
        event("shrinking of a hash",     &[HASH],        "HDEL hash 100*( f{item#} ) => :100").spoils(),
    ];
    let with_log = vec![
        growth("arrival of a huge value, with the log on", &[HUGE]),
        event("rewrite of the log",      &[HASH, ZSET],  "BGREWRITEAOF => <any>").beside(WRITES_BIG_KEYS).until(REWRITTEN),
    ];
    let many_keys = vec![
        event("BGSAVE of large strings", &[LARGE],       "BGSAVE => <any>").until(SAVED).spoils(),
        growth("growth of the keyspace", &[KEYS]),
        event("KEYS",                    &[KEYS],        "KEYS * => <array>").beside("SET new:{item} x => +OK ; DEL new:{item} => :1"),
        event("SCAN with a huge COUNT",  &[KEYS],        "SCAN 0 COUNT {items} => <array>"),
        event("mass expiry",             &[KEYS],        "PING => +PONG").after("SET due:{item} x PXAT {due} => +OK").until(ALL_EXPIRED),
        event("FLUSHALL",                &[KEYS],        "FLUSHALL => +OK").spoils(),
        event("halving maxmemory",       &[KEYS],        "CONFIG SET maxmemory {half} => +OK").until(WITHIN_LIMIT)
            .spoils().then("CONFIG SET maxmemory 0"),
        event("shrinking of the keyspace", &[KEYS],      "DEL 100*( key:{key#} ) => :100").spoils(),
    ];
    [(BIG_KEYS, big_keys), (WITH_LOG, with_log), (MANY_KEYS, many_keys)]
}

/// Besides the usual, its scripts may have `{half}` and `{most}` for a part of the memory in use, `{second}`
/// for the second of the shifted items, and `{due}` for the instant at which the watch begins.
#[derive(Default)]
struct Event {
    name: &'static str,
    data: &'static [Fill],
    /// Whether the event is the loading of its data.
    loads: bool,
    spoils: bool,
    preparation: Option<&'static str>,
    script: &'static str,
    writer: Option<&'static str>,
    goal: Option<Goal>,
    cleanup: Option<&'static str>,
}

fn event(name: &'static str, data: &'static [Fill], script: &'static str) -> Event {
    Event { name, data, script, ..Event::default() }
}

fn growth(name: &'static str, data: &'static [Fill; 1]) -> Event {
    Event { loads: true, ..event(name, data, data[0].script) }
}

impl Event {
    fn after(self, script: &'static str) -> Self {
        Self { preparation: Some(script), ..self }
    }

    fn beside(self, script: &'static str) -> Self {
        Self { writer: Some(script), ..self }
    }

    fn until(self, goal: Goal) -> Self {
        Self { goal: Some(goal), ..self }
    }

    fn spoils(self) -> Self {
        Self { spoils: true, ..self }
    }

    fn then(self, command: &'static str) -> Self {
        Self { cleanup: Some(command), ..self }
    }

    fn watch(&self, lab: &Lab, server: &Server) -> Result<Findings> {
        let space = space(lab, if self.loads { self.data[0].size } else { Size::Usual });
        let due = SystemTime::now() + Duration::from_millis(lab.scaled(DUE_AFTER_MS));
        if let Some(script) = self.preparation {
            cover(
                server,
                &script.replace("{due}", &due.duration_since(UNIX_EPOCH)?.as_millis().to_string()),
                &space,
            )?;
            if script.contains("{due}") {
                let early = due - Duration::from_millis(5);
                thread::sleep(early.duration_since(SystemTime::now()).context("the keys fell due too soon")?);
            }
        }
        let used =
            Info::of(&mut server.client()?, "memory")?.number("used_memory").context("no used_memory")?;
        let script = self.script.replace("{half}", &(used / 2).to_string());
        let script = script.replace("{most}", &(used - used / 50).to_string());
        let script = script.replace("{second}", &format!("{:08}", space.items.end / 2 + 1));
        let writer = self.writer.map(|script| Party::connect(server, script, &space, Order::Random));
        let actor = Party::connect(server, &script, &space, Order::Counting)?;
        let findings = Watch::new(server, writer.transpose()?)?.run(actor, self.goal, &space);
        self.cleanup.map(|command| call(server, command)).transpose()?;
        findings
    }
}

fn call(server: &Server, command: &str) -> Result<()> {
    server.call(&command.split(' ').collect::<Vec<_>>()).map(drop)
}

fn space(lab: &Lab, size: Size) -> Space {
    let (keys, items) = (lab.scaled(KEY_COUNT), lab.scaled(ELEMENT_COUNT));
    match size {
        Size::Usual => Space { keys: 0..keys, items: 0..items, value_bytes: 20, seed: 0 },
        Size::Shifted => Space { items: items / 2..items / 2 + items, ..Space::default() },
        Size::LargeValues => Space { keys: 0..keys / 2000, items: 0..1, value_bytes: 100_000, seed: 0 },
        Size::HugeValue => {
            Space { keys: 0..1, items: 0..1, value_bytes: lab.scaled(HUGE_BYTES) as usize, seed: 0 }
        }
    }
}

/// The servers of the last event, and what they hold.
#[derive(Default)]
struct Stage {
    directives: Directives,
    servers: Vec<Server>,
    loaded: Vec<Fill>,
}

impl Stage {
    fn run(&mut self, lab: &Lab, directives: Directives, event: &Event) -> Result<Vec<Findings>> {
        if self.directives != directives {
            *self = Self { directives, servers: lab.start(directives)?, loaded: Vec::new() };
        }
        for fill in event.data.iter().filter(|fill| event.loads || !self.loaded.contains(fill)) {
            on_each(&self.servers, |server| {
                call(server, fill.clear)?;
                if event.loads { Ok(()) } else { cover(server, fill.script, &space(lab, fill.size)) }
            })?;
        }
        // After a failure, the data is in doubt.
        self.loaded.retain(|fill| !event.data.contains(fill));
        let findings = on_each(&self.servers, |server| {
            let others = self.servers.iter().filter(|other| !std::ptr::eq(*other, server));
            let _suspended = others.map(Server::suspend).collect::<Result<Vec<_>>>()?;
            event.watch(lab, server)
        })?;
        self.loaded.extend(event.data.iter().filter(|_| !event.spoils));
        Ok(findings)
    }
}

pub fn scenarios() -> Vec<Scenario> {
    let stage = Rc::new(RefCell::new(Stage::default()));
    let events = stages()
        .into_iter()
        .flat_map(|(directives, events)| events.into_iter().map(move |it| (directives, it)));
    let scenario_of = |(directives, event): (Directives, Event)| {
        let stage = Rc::clone(&stage);
        scenario(event.name, move |lab| {
            let findings = stage.borrow_mut().run(lab, directives, &event)?;
            let figure = |name, time: fn(&Findings) -> Option<Duration>| {
                let ms = |findings| time(findings).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3);
                Figure::new(name, Better::Lower, findings.iter().map(ms))
            };
            Ok(vec![
                figure("bystander's worst wait, ms", |findings| Some(findings.worst_wait)),
                figure("duration of the event, ms", |findings| Some(findings.duration)),
                figure("longest loop turn, ms", |findings| findings.longest_turn),
            ])
        })
    };
    events.map(scenario_of).collect()
}
