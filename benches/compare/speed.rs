//! Speed rows: what describes one, and how it is timed.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::lab::Lab;
use crate::load::{self, Load, Traffic, Until};
use crate::script::{Order, Space};
use crate::server::{Persistence, Program, Server, on_each};

/// A data set, and the configuration of the servers that hold it.
#[derive(Clone, Copy, PartialEq)]
pub struct Data {
    /// Each of these runs once for each key or, if it has no `{key}`, each item.
    pub scripts: &'static [&'static str],
    /// After those, Slabline runs the first of these lists and the peers the second.
    pub own_scripts: &'static [&'static str],
    pub peer_scripts: &'static [&'static str],
    pub keys: u64,
    pub items: u64,
    pub value_bytes: usize,
    pub directives: &'static [(&'static str, &'static str)],
    /// Unless an option says otherwise.
    pub persistence: Persistence,
    /// Apart from the other directives because it follows `--scale`.
    pub maxmemory: Option<u64>,
}

impl Data {
    pub const EMPTY: Self = Self {
        scripts: &[],
        own_scripts: &[],
        peer_scripts: &[],
        keys: 0,
        items: 0,
        value_bytes: 40,
        directives: &[],
        persistence: Persistence::Off,
        maxmemory: None,
    };

    pub fn space(&self, lab: &Lab) -> Space {
        Space {
            keys: 0..lab.scaled(self.keys),
            items: 0..lab.scaled(self.items),
            value_bytes: self.value_bytes,
            seed: lab.options.seed,
        }
    }

    /// Starts the programs and fills them.
    pub fn load(&self, lab: &Lab, programs: &[Program]) -> Result<Vec<Server>> {
        let maxmemory = self.maxmemory.map(|bytes| lab.scaled_memory(bytes).to_string());
        let mut directives = self.directives.to_vec();
        directives.extend(maxmemory.as_deref().map(|bytes| ("maxmemory", bytes)));
        let persistence = lab.options.persistence.unwrap_or(self.persistence);
        let start = |program| Server::start_with(program, persistence, &directives);
        let servers = programs.iter().map(start).collect::<Result<Vec<_>>>()?;
        on_each(&servers, |server| {
            let extra = if server.program.is_peer() { self.peer_scripts } else { self.own_scripts };
            self.scripts
                .iter()
                .chain(extra)
                .try_for_each(|script| load::cover(server, script, &self.space(lab)))
        })?;
        Ok(servers)
    }
}

/// Neighbouring rows with equal data share their servers, so a row must leave what later ones expect.
pub struct Row {
    pub name: String,
    pub data: Data,
    script: &'static str,
    peer_script: &'static str,
    traffic: Traffic,
}

/// A row of 50 connections at depth 64, in RESP2, on random keys.
pub fn row(name: impl Into<String>, data: Data, script: &'static str) -> Row {
    let traffic =
        Traffic { connections: 50, depth: 64, is_mix: false, resp3: false, tls: false, order: Order::Random };
    Row { name: name.into(), data, script, peer_script: script, traffic }
}

impl Row {
    pub fn connections(mut self, connections: usize) -> Self {
        self.traffic.connections = connections;
        self
    }

    pub fn depth(mut self, depth: usize) -> Self {
        self.traffic.depth = depth;
        self
    }

    /// Sends exactly `depth` commands at a time, with sizes that vary, on keys that no other connection uses.
    pub fn mixed(mut self) -> Self {
        self.traffic.is_mix = true;
        self
    }

    /// What the peers run in place of a command that they lack.
    pub fn on_peers(self, peer_script: &'static str) -> Self {
        Self { peer_script, ..self }
    }

    pub fn resp3(mut self) -> Self {
        self.traffic.resp3 = true;
        self
    }

    pub fn over_tls(mut self) -> Self {
        self.traffic.tls = true;
        self
    }

    /// Each round empties the server and then counts once through the keys, however long that takes, so
    /// that a fast server does not end up with more keys than a slow one.
    pub fn filling(mut self) -> Self {
        self.traffic.order = Order::Counting;
        self
    }

    pub fn connect(&self, lab: &Lab, server: &Server) -> Result<Load> {
        Load::connect(server, self.script_for(server), &self.data.space(lab), self.traffic)
    }

    fn script_for(&self, server: &Server) -> &'static str {
        if server.program.is_peer() { self.peer_script } else { self.script }
    }

    /// False for a peer that lacks one of the commands.
    fn runs_on(&self, server: &Server) -> Result<bool> {
        if !server.program.is_peer() || server.program.speaks_memcached {
            return Ok(true);
        }
        let names = self.script_for(server).split(" ; ").filter_map(|step| step.split(' ').next());
        let known = server.call(&Vec::from_iter(["COMMAND", "INFO"].into_iter().chain(names)))?;
        Ok(known.items().iter().all(|command| command.as_items().is_some()))
    }

    fn round(&self, server: &Server, load: &mut Load, length: Duration) -> Result<Round> {
        let mut until = Until::Elapsed(length);
        if self.traffic.order == Order::Counting {
            server.call(&["FLUSHALL", "SYNC"])?;
            until = Until::Covered;
        }
        let cpu_before = server.process().cpu_time_at_rest()?;
        let tally = load.run(until)?;
        // A rewrite is this round's cost, and must not run on into another server's.
        if self.traffic.is_mix {
            server.wait_for_rewrite()?;
        }
        let cpu = server.process().cpu_time_at_rest()?.saturating_sub(cpu_before);
        Ok(Round { tally, cpu })
    }
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: usize,
    pub round_length: Duration,
}

struct Round {
    tally: load::Tally,
    cpu: Duration,
}

/// The seconds by which a suite's rates are compared.
#[derive(Clone, Copy, Default)]
pub enum Clock {
    #[default]
    ServerCpu,
    Wall,
}

impl Clock {
    pub fn unit(self) -> &'static str {
        match self {
            Self::ServerCpu => "requests per second of CPU",
            Self::Wall => "requests per second",
        }
    }
}

/// One server's result on one row.
pub struct Speed {
    cpu_rates: Vec<f64>,
    wall_rates: Vec<f64>,
    /// The share of the time for which the server was on its core.
    pub busy: f64,
    /// The 50th, 99th and 99.9th percentiles.
    pub latencies: [Duration; 3],
    pub resident_bytes: u64,
}

impl Speed {
    fn of(rounds: &[Round], server: &Server) -> Result<Self> {
        let each = |figure: fn(&Round) -> f64| rounds.iter().map(figure).collect::<Vec<_>>();
        let mut latencies: Vec<_> = rounds.iter().flat_map(|round| &round.tally.latencies).collect();
        latencies.sort_unstable();
        Ok(Self {
            cpu_rates: each(|round| round.tally.requests as f64 / round.cpu.as_secs_f64()),
            wall_rates: each(|round| round.tally.requests as f64 / round.tally.elapsed.as_secs_f64()),
            busy: median(&each(|round| round.cpu.div_duration_f64(round.tally.elapsed))),
            latencies: [500, 990, 999].map(|permille| *latencies[latencies.len() * permille / 1000]),
            resident_bytes: server.process().resident_bytes()?,
        })
    }

    /// For a server that cannot run the row.
    fn absent(rounds: usize) -> Self {
        let (latencies, resident_bytes) = Default::default();
        let rates = vec![f64::NAN; rounds];
        Self { cpu_rates: rates.clone(), wall_rates: rates, busy: 0.0, latencies, resident_bytes }
    }

    /// Requests per second, round by round.
    pub fn rates(&self, clock: Clock) -> &[f64] {
        match clock {
            Clock::ServerCpu => &self.cpu_rates,
            Clock::Wall => &self.wall_rates,
        }
    }

    pub fn rate(&self, clock: Clock) -> f64 {
        median(self.rates(clock))
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub fn measure(lab: &Lab, row: &Row, servers: &[Server], pace: Pace) -> Result<Vec<Speed>> {
    let takes_part = on_each(servers, |server| row.runs_on(server))?;
    let able =
        servers.iter().zip(&takes_part).filter_map(|(server, takes_part)| takes_part.then_some(server));
    let speeds = take_turns(lab, row, &Vec::from_iter(able), pace)?;
    let (rounds, mut speeds) = (speeds.first().map_or(1, |speed| speed.cpu_rates.len()), speeds.into_iter());
    let speed = |&takes_part: &bool| if takes_part { speeds.next() } else { Some(Speed::absent(rounds)) };
    Ok(takes_part.iter().filter_map(speed).collect())
}

/// Times a row in interleaved rounds, so that a change in the machine's speed falls on all servers alike.
fn take_turns(lab: &Lab, row: &Row, servers: &[&Server], pace: Pace) -> Result<Vec<Speed>> {
    let connect = |server: &&Server| row.connect(lab, server).with_context(|| server.program.name.clone());
    let mut loads = servers.iter().map(connect).collect::<Result<Vec<_>>>()?;
    let mut round_on = |index: usize, length| {
        let server = servers[index];
        row.round(server, &mut loads[index], length).with_context(|| server.program.name.clone())
    };

    let mut slowest_warm_up = Duration::ZERO;
    for index in 0..servers.len() {
        slowest_warm_up = slowest_warm_up.max(round_on(index, pace.round_length / 5)?.tally.elapsed);
    }
    // When one batch outlasts all the rounds together, it is timed once, unless rounds were asked for.
    let is_slow = slowest_warm_up > pace.round_length * pace.rounds as u32 && lab.options.rounds.is_none();

    let mut rounds: Vec<Vec<Round>> = servers.iter().map(|_| Vec::new()).collect();
    for round in 0..if is_slow { 1 } else { pace.rounds } {
        for index in (0..servers.len()).map(|turn| (round + turn) % servers.len()) {
            rounds[index].push(round_on(index, pace.round_length)?);
        }
    }
    rounds.iter().zip(servers).map(|(rounds, server)| Speed::of(rounds, server)).collect()
}

/// Keeps the row's load on the first server, for a profiler to watch.
pub fn keep_running(lab: &Lab, row: &Row, clock: Clock, duration: Duration) -> Result<()> {
    let server = row.data.load(lab, &lab.programs[..1])?.remove(0);
    let mut load = row.connect(lab, &server)?;
    println!("{}", server.process().pid);
    let mut left = duration;
    while !left.is_zero() {
        let round = row.round(&server, &mut load, left.min(Duration::from_secs(1)))?;
        left = left.saturating_sub(round.tally.elapsed);
        eprintln!("{:.0} {}", Speed::of(&[round], &server)?.rate(clock), clock.unit());
    }
    Ok(())
}
