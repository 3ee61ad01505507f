//! Transactions, and handing elements to blocked clients.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use slabline_test_support::{Client, Reply, encode};

use super::strings::COUNTERS;
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::report::{Better, Figure};
use crate::server::{Server, on_each};
use crate::speed::{Pace, Row, median, row};

const UP_AND_DOWN: &str =
    "MULTI => +OK ; INCR count:{key} => +QUEUED ; DECR count:{key} => +QUEUED ; EXEC => [ <int> <int> ]";

pub fn rows() -> Vec<Row> {
    let watched = "WATCH guard:{key} => +OK ; MULTI => +OK ; INCR count:{key} => +QUEUED ; EXEC => [ <int> ]";
    vec![row("MULTI of 2", COUNTERS, UP_AND_DOWN), row("WATCH and MULTI of 1", COUNTERS, watched)]
}

pub fn scenarios() -> Vec<Scenario> {
    [1, 50]
        .map(|workers| scenario(format!("BRPOP hand-off to {workers}"), move |lab| hand_off(lab, workers)))
        .into()
}

fn hand_off(lab: &Lab, workers: usize) -> Result<Vec<Figure>> {
    let pace = lab.pace(Pace { rounds: 3, round_length: Duration::from_millis(300) });
    let servers = lab.start(&[])?;
    let mut pools =
        on_each(&servers, |server| (0..workers).map(|_| server.client()).collect::<Result<Vec<_>>>())?;
    let mut rates = vec![Vec::new(); servers.len()];
    for _ in 0..pace.rounds {
        for ((server, pool), rates) in servers.iter().zip(&mut pools).zip(&mut rates) {
            rates.push(round(server, pool, pace)?);
        }
    }
    let thousands = rates.iter().map(|rates| median(rates) / 1e3);
    Ok(vec![Figure::new("hand-offs, thousands per second of CPU", Better::Higher, thousands)])
}

/// A worker's `PING` is answered in the turn in which it blocks, so no push can come before the wait.
fn round(server: &Server, pool: &mut [Client], pace: Pace) -> Result<f64> {
    let (mut wait, mut delivery) = (Vec::new(), Vec::new());
    encode(&mut wait, &["PING"]);
    encode(&mut wait, &["BRPOP", "jobs", "5"]);
    encode(&mut delivery, &["jobs", "job"]);
    let mut producer = server.client()?;
    let (cpu_before, start, mut count) = (server.process().cpu_time_at_rest()?, Instant::now(), 0);
    while count == 0 || start.elapsed() < pace.round_length {
        pool.iter_mut().for_each(|worker| worker.write(&wait));
        pool.iter_mut().for_each(|worker| worker.expect(b"+PONG\r\n"));
        let replies = producer.pipeline(vec!["LPUSH jobs job"; pool.len()]);
        ensure!(replies.iter().all(|reply| *reply == Reply::Int(1)), "{replies:?}");
        pool.iter_mut().for_each(|worker| worker.expect(&delivery));
        count += pool.len();
    }
    Ok(count as f64 / server.process().cpu_time_at_rest()?.saturating_sub(cpu_before).as_secs_f64())
}
