//! What a replica costs its primary, and how fast it follows. Each primary is followed by its own kind, which
//! runs on the load's core.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::strings::{GET, SET, USUAL, strings};
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::{Until, cover};
use crate::report::{Better, Figure};
use crate::server::{Program, Server, on_each, pipeline, wait_for};
use crate::speed::{Clock, Data, Pace, measure, median, row};
use crate::stall::Info;
use crate::sys;

/// The peers at their fastest: no delay, no file, no compression, and no limit that would end a sync.
const DIRECTIVES: &[(&str, &str)] = &[
    ("repl-diskless-sync-delay", "0"),
    ("repl-diskless-load", "on-empty-db"),
    ("rdbcompression", "no"),
    ("client-output-buffer-limit", "replica 0 0 0"),
];
const SYNCED: Data = Data { directives: DIRECTIVES, ..strings(5_000_000, 40) };
const STREAMED: Data = Data { directives: DIRECTIVES, ..USUAL };

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario("full sync", full_sync),
        scenario("full sync under overwrites", full_sync_under_overwrites),
        scenario("SET depth 64 with a replica", streaming),
    ]
}

fn start_replica(primary: &Server) -> Result<Server> {
    let core = *sys::allowed_cores()?.first().context("no core")?;
    Server::start(&Program { core, ..primary.program.clone() }, DIRECTIVES)
}

fn number(server: &Server, section: &str, field: &str) -> Result<u64> {
    Info::of(&mut server.client()?, section)?.number(field).with_context(|| format!("INFO has no {field}"))
}

/// Returns how long it takes until the replica serves the primary's data.
fn sync(replica: &Server, primary: &Server) -> Result<Duration> {
    let start = Instant::now();
    replica.call(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()])?;
    wait_for("the full sync", || {
        thread::sleep(Duration::from_millis(5));
        Ok(replica.call(&["INFO", "replication"])?.text().contains("master_link_status:up"))
    })?;
    Ok(start.elapsed())
}

/// Syncs a new replica, and repeats `step` meanwhile.
fn sync_during(primary: &Server, mut step: impl FnMut() -> Result<()>) -> Result<Duration> {
    let replica = start_replica(primary)?;
    let duration = thread::scope(|scope| {
        let syncing = scope.spawn(|| sync(&replica, primary));
        while !syncing.is_finished() {
            step()?;
        }
        syncing.join().expect("waiting does not panic")
    })?;
    ensure!(replica.key_count()? == primary.key_count()?, "the replica lacks keys");
    Ok(duration)
}

/// Returns how long it takes until the replica has applied all that the primary has.
fn catch_up(replica: &Server, primary: &Server) -> Result<Duration> {
    let start = Instant::now();
    let goal = number(primary, "replication", "master_repl_offset")?;
    wait_for(
        "the replica to catch up",
        || Ok(number(replica, "replication", "master_repl_offset")? >= goal),
    )?;
    Ok(start.elapsed())
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Each figure is the median of its rounds.
fn figures<const N: usize>(
    lab: &Lab,
    servers: &[Server],
    names: [(&str, Better); N],
    default_rounds: usize,
    mut round: impl FnMut(&Server) -> Result<[f64; N]>,
) -> Result<Vec<Figure>> {
    let rounds = (0..lab.options.rounds.unwrap_or(default_rounds)).map(|_| on_each(servers, &mut round));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let of =
        |server: usize, figure: usize| median(&Vec::from_iter(rounds.iter().map(|it| it[server][figure])));
    let figure =
        |(figure, (name, better))| Figure::new(name, better, (0..servers.len()).map(|it| of(it, figure)));
    Ok(names.into_iter().enumerate().map(figure).collect())
}

fn full_sync(lab: &Lab) -> Result<Vec<Figure>> {
    let names = [
        ("duration, ms", Better::Lower),
        ("worst wait on the primary, ms", Better::Lower),
        ("primary's longest turn, ms", Better::Lower),
    ];
    figures(lab, &SYNCED.load(lab, &lab.programs)?, names, 3, |primary| {
        let (mut bystander, mut worst_wait) = (primary.client()?, Duration::ZERO);
        primary.call(&["SET", "bystander", "0"])?;
        primary.call(&["CONFIG", "RESETSTAT"])?;
        // It sleeps between its requests, since it shares the replica's core.
        let duration = sync_during(primary, || {
            thread::sleep(Duration::from_millis(1));
            let asked = Instant::now();
            pipeline(&mut bystander, [["INCR", "bystander"]])?;
            worst_wait = worst_wait.max(asked.elapsed());
            Ok(())
        })?;
        let turn_us = Info::of(&mut bystander, "all")?.number("eventloop_duration_max");
        Ok([ms(duration), ms(worst_wait), turn_us.map_or(f64::NAN, |us| us as f64 / 1e3)])
    })
}

/// Every server gets 100,000 writes a second.
fn full_sync_under_overwrites(lab: &Lab) -> Result<Vec<Figure>> {
    const BATCH_PERIOD: Duration = Duration::from_millis(32);
    let names = [
        ("duration, ms", Better::Lower),
        ("primary's extra memory beyond buffered writes, %", Better::Lower),
    ];
    figures(lab, &SYNCED.load(lab, &lab.programs)?, names, 1, |primary| {
        let mut load = row("overwrites", SYNCED, SET).connect(lab, primary)?;
        load.run(Until::Elapsed(Duration::ZERO))?;
        let (before, start) = (primary.process().family_bytes()?, Instant::now());
        let (mut peak, mut batches) = (before, 0);
        let duration = sync_during(primary, || {
            load.run(Until::Elapsed(Duration::ZERO))?;
            batches += 1;
            // Looking walks the page tables, on the replica's core.
            if batches % 3 == 0 {
                let buffered = number(primary, "replication", "repl_backlog_histlen")?;
                peak = peak.max(primary.process().family_bytes()?.saturating_sub(buffered));
            }
            thread::sleep((BATCH_PERIOD * batches).saturating_sub(start.elapsed()));
            Ok(())
        })?;
        Ok([ms(duration), 100.0 * (peak as f64 / before as f64 - 1.0)])
    })
}

fn streaming(lab: &Lab) -> Result<Vec<Figure>> {
    let (writes, pace) =
        (row("writes", STREAMED, SET), Pace { rounds: 1, round_length: Duration::from_millis(400) });
    let primaries = STREAMED.load(lab, &lab.programs)?;
    let replicas = on_each(&primaries, |primary| {
        let replica = start_replica(primary)?;
        sync(&replica, primary)?;
        wait_for("the replica to be online", || Ok(primary.call(&["ROLE"])?.items()[2].items().len() == 1))?;
        Ok(replica)
    })?;
    let names = [
        ("thousands per second of the primary's CPU", Better::Higher),
        ("replica's lag as the writes end, ms", Better::Lower),
        ("time to apply a saturated primary's second of writes, ms", Better::Lower),
    ];
    let mut turns = replicas.iter().cycle();
    let figures = figures(lab, &primaries, names, 3, |primary| {
        let replica = turns.next().context("no replica")?;
        let speed = measure(lab, &writes, std::slice::from_ref(primary), pace)?.remove(0);
        let mut load = writes.connect(lab, primary)?;
        load.run(Until::Elapsed(pace.round_length))?;
        let lag = catch_up(replica, primary)?;
        // Only with the replica off the load's core is the primary saturated, so the two take turns.
        let suspension = replica.suspend()?;
        let cpu_before = primary.process().cpu_time_at_rest()?;
        load.run(Until::Elapsed(pace.round_length))?;
        let cpu = primary.process().cpu_time_at_rest()? - cpu_before;
        drop(suspension);
        Ok([
            speed.rate(Clock::ServerCpu) / 1e3,
            ms(lag),
            1e3 * catch_up(replica, primary)?.div_duration_f64(cpu),
        ])
    })?;
    on_each(&primaries, |primary| {
        ensure!(number(primary, "stats", "sync_full")? == 1, "the replica needed another full sync");
        Ok(())
    })?;
    on_each(&replicas, |replica| cover(replica, GET, &STREAMED.space(lab)))?;
    Ok(figures)
}
