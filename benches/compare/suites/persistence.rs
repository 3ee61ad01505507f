//! What snapshots and the append-only log cost in time and memory.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::strings::{GET, SET, USUAL, strings};
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::{Until, cover};
use crate::report::{Better, Figure};
use crate::server::{Server, on_each, wait_for};
use crate::speed::{Data, Row, median, row};

const SAVED: Data = strings(2_000_000, 100);

/// Rewrites are off: one would run on into another server's round, and would leave nothing to replay.
const LOG: &[(&str, &str)] =
    &[("appendonly", "yes"), ("appendfsync", "everysec"), ("auto-aof-rewrite-percentage", "0")];

pub fn rows() -> Vec<Row> {
    vec![row("SET depth 64 with everysec", Data { directives: LOG, ..USUAL }, SET)]
}

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario("snapshot", snapshot),
        scenario("log replay", log_replay),
        scenario("BGSAVE under overwrites", background_save),
    ]
}

fn snapshot(lab: &Lab) -> Result<Vec<Figure>> {
    let mut servers = SAVED.load(lab, &lab.programs)?;
    let saving = timed(lab, "SAVE, ms", &mut servers, |server| {
        let start = Instant::now();
        server.call(&["SAVE"])?;
        Ok(start.elapsed())
    })?;
    Ok(vec![saving, timed_restarts(lab, &mut servers, SAVED)?])
}

fn log_replay(lab: &Lab) -> Result<Vec<Figure>> {
    let data = Data { scripts: &[SET], directives: LOG, ..SAVED };
    Ok(vec![timed_restarts(lab, &mut data.load(lab, &lab.programs)?, data)?])
}

fn timed_restarts(lab: &Lab, servers: &mut [Server], data: Data) -> Result<Figure> {
    let figure = timed(lab, "start until serving, ms", servers, Server::restart)?;
    on_each(servers, |server| cover(server, GET, &data.space(lab)))?;
    Ok(figure)
}

/// The median of interleaved rounds.
fn timed(
    lab: &Lab,
    name: &str,
    servers: &mut [Server],
    step: impl Fn(&mut Server) -> Result<Duration>,
) -> Result<Figure> {
    let mut times = vec![Vec::new(); servers.len()];
    for _ in 0..lab.options.rounds.unwrap_or(3) {
        for (server, times) in servers.iter_mut().zip(&mut times) {
            times.push(step(server).with_context(|| server.program.name.clone())?.as_secs_f64() * 1e3);
        }
    }
    Ok(Figure::new(name, Better::Lower, times.iter().map(|times| median(times))))
}

fn background_save(lab: &Lab) -> Result<Vec<Figure>> {
    const SLICE: Duration = Duration::from_millis(50);
    let overwrites = row("overwrites", SAVED, SET);
    let servers = SAVED.load(lab, &lab.programs)?;
    let results = on_each(&servers, |server| {
        let mut load = overwrites.connect(lab, server)?;
        load.run(Until::Elapsed(SLICE))?;
        let before = server.process().family_bytes()?;
        thread::scope(|scope| {
            let start = Instant::now();
            let watcher = scope.spawn(|| peak_during_save(server));
            let mut writes = 0;
            while !watcher.is_finished() {
                writes += load.run(Until::Elapsed(SLICE))?.requests;
            }
            let seconds = start.elapsed().as_secs_f64();
            let peak = watcher.join().expect("the watcher does not panic")?;
            Ok([100.0 * (peak as f64 / before as f64 - 1.0), seconds * 1e3, writes as f64 / seconds / 1e3])
        })
    })?;
    let column = |index: usize| results.iter().map(move |result| result[index]);
    Ok(vec![
        Figure::new("extra memory, %", Better::Lower, column(0)),
        Figure::new("duration, ms", Better::Lower, column(1)),
        Figure::new("writes meanwhile, thousands a second", Better::Higher, column(2)),
    ])
}

/// Runs BGSAVE to its end, and returns the most memory that the server and its child held together.
fn peak_during_save(server: &Server) -> Result<u64> {
    server.call(&["BGSAVE"])?;
    let mut peak = 0;
    let mut info = String::new();
    wait_for("BGSAVE to finish", || {
        peak = peak.max(server.process().family_bytes()?);
        // Looking walks the page tables, on the load generator's core.
        thread::sleep(Duration::from_millis(25));
        info = server.call(&["INFO", "persistence"])?.text();
        Ok(info.contains("rdb_bgsave_in_progress:0"))
    })?;
    ensure!(info.contains("rdb_last_bgsave_status:ok"), "BGSAVE failed");
    Ok(peak)
}
