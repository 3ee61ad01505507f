//! How well a server behaves as a cache: fragmentation, returning memory, hit ratio and expiry.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Result, ensure};
use slabline_test_support::Reply;

use super::strings::{SET_EX, strings};
use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::load::cover;
use crate::report::{Better, Figure, MIB};
use crate::resident::resident_bytes;
use crate::script::Space;
use crate::server::{Server, on_each, pipeline};
use crate::speed::Data;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario("size shift", size_shift),
        scenario("mass deletion", mass_deletion),
        scenario("Zipf trace", zipf_trace),
        scenario("due keys", due_keys),
    ]
}

fn start_lru_caches(lab: &Lab, maxmemory: u64) -> Result<Vec<Server>> {
    lab.start(&[("maxmemory", &maxmemory.to_string()), ("maxmemory-policy", "allkeys-lru")])
}

const PHASE_VALUE_BYTES: [usize; 4] = [60, 700, 5000, 200];
/// The first key of each group is hot.
const GROUP_KEYS: u64 = 50;

/// Each phase writes one and a half times `maxmemory` in values of a new size. A hot key
/// is read again after every step, in all later phases too, and so pins the memory around it.
fn size_shift(lab: &Lab) -> Result<Vec<Figure>> {
    const STEPS: u64 = 12;
    const KEY_BYTES: usize = "h0:00000000".len();
    // The peers' LRU clocks tick once a second. If the cache turned over faster, no key would look hot.
    let step_length = Duration::from_millis(400).mul_f64(lab.options.scale.min(1.0));
    let maxmemory = lab.scaled_memory(256 << 20);
    let servers = start_lru_caches(lab, maxmemory)?;

    let mut figures = Vec::new();
    let mut hot_counts = Vec::new();
    let mut refusals = vec![0.0; servers.len()];
    for (phase, value_bytes) in PHASE_VALUE_BYTES.into_iter().enumerate() {
        let group_bytes = GROUP_KEYS * (KEY_BYTES + value_bytes) as u64;
        let step_groups = (maxmemory / 8 / group_bytes).next_multiple_of(10);
        hot_counts.push(0);
        for _ in 0..STEPS {
            let start = Instant::now();
            let groups = hot_counts[phase]..hot_counts[phase] + step_groups;
            hot_counts[phase] = groups.end;
            let refused = on_each(&servers, |server| write_groups(server, phase, groups.clone()))?;
            iter::zip(&mut refusals, refused).for_each(|(total, refused)| *total += refused as f64);
            for (phase, &count) in hot_counts.iter().enumerate() {
                let read = format!("MGET 10*( h{phase}:{{item#}} ) => <any>");
                let hot = Space { items: 0..count, ..Space::default() };
                on_each(&servers, |server| cover(server, &read, &hot))?;
            }
            thread::sleep(step_length.saturating_sub(start.elapsed()));
        }

        let held = on_each(&servers, survivors)?;
        let filled = held.iter().map(|held| 100.0 * held.payload_bytes as f64 / maxmemory as f64);
        figures.push(Figure::new(format!("filled after {value_bytes} B, %"), Better::Higher, filled));
        if hot_counts.len() == PHASE_VALUE_BYTES.len() {
            let written = hot_counts.iter().sum::<u64>() as f64;
            let kept = held.iter().map(|held| 100.0 * held.hot_keys as f64 / written);
            figures.push(Figure::new("hot keys kept, %", Better::Higher, kept));
        }
    }
    figures.push(Figure::new("writes refused as out of memory", Better::Lower, refusals));
    let peaks = on_each(&servers, |server| Ok(server.process().peak_resident_bytes()? as f64))?;
    figures.push(Figure::new(
        "peak RSS / maxmemory",
        Better::Lower,
        peaks.iter().map(|peak| peak / maxmemory as f64),
    ));
    Ok(figures)
}

/// Returns how many of the writes got an OOM error.
fn write_groups(server: &Server, phase: usize, groups: Range<u64>) -> Result<usize> {
    let mut client = server.client()?;
    let value = "v".repeat(PHASE_VALUE_BYTES[phase]);
    let mut refused = 0;
    for group in groups {
        let cold = (1..GROUP_KEYS).map(|place| format!("c{phase}:{:08}", group * GROUP_KEYS + place));
        let keys: Vec<_> = iter::once(format!("h{phase}:{group:08}")).chain(cold).collect();
        for reply in pipeline(&mut client, keys.iter().map(|key| ["SET", key, &value]))? {
            match reply {
                Reply::Error(text) if text.starts_with(b"OOM") => refused += 1,
                reply => ensure!(reply == Reply::status("OK"), "SET got {reply:?}"),
            }
        }
    }
    Ok(refused)
}

#[derive(Default)]
struct Survivors {
    payload_bytes: usize,
    hot_keys: usize,
}

fn survivors(server: &Server) -> Result<Survivors> {
    let mut client = server.client()?;
    let mut keys = Vec::new();
    let mut cursor = "0".to_owned();
    loop {
        let page = client.call(&["SCAN", &cursor, "COUNT", "1000"]);
        cursor = page.items()[0].text();
        keys.extend(page.items()[1].items().iter().map(Reply::text));
        if cursor == "0" {
            break;
        }
    }
    // SCAN may return a key twice.
    keys.sort_unstable();
    keys.dedup();
    let mut survivors = Survivors::default();
    for key in keys {
        survivors.payload_bytes += key.len() + PHASE_VALUE_BYTES[key[1..2].parse::<usize>()?];
        survivors.hot_keys += usize::from(key.starts_with('h'));
    }
    Ok(survivors)
}

/// Deletes nine keys in ten, evenly spread over the memory.
fn mass_deletion(lab: &Lab) -> Result<Vec<Figure>> {
    let data = Data {
        scripts: &["MSET 9*( drop:{key#} {value#} ) keep:{item} {value#} => +OK"],
        items: 300_000,
        ..strings(2_700_000, 100)
    };
    let servers = data.load(lab, &lab.programs)?;
    let before = resident_bytes(&servers)?;
    on_each(&servers, |server| cover(server, "DEL 9*( drop:{key#} ) => :9", &data.space(lab)))?;
    // The peers' allocator takes ten seconds to give back the pages that it can.
    thread::sleep(Duration::from_secs(12).mul_f64(lab.options.scale.min(1.0)));
    let after = resident_bytes(&servers)?;
    Ok([("before", before), ("after", after)]
        .map(|(when, bytes)| {
            Figure::new(format!("RSS {when}, MiB"), Better::Lower, bytes.iter().map(|b| b / MIB))
        })
        .into())
}

/// Requests that a client pipelines before it fills in their misses.
const TRACE_BATCH: usize = 100;

/// A client reads keys and stores those that it missed. The first half of the trace warms the cache.
fn zipf_trace(lab: &Lab) -> Result<Vec<Figure>> {
    let key_count = lab.scaled(2_000_000) as usize;
    let trace = zipf_sample(key_count, lab.scaled(4_000_000) as usize);
    let servers = start_lru_caches(lab, lab.scaled_memory(32 << 20))?;
    let value = "v".repeat(100);

    let results = on_each(&servers, |server| {
        let mut client = server.client()?;
        let measured = hit_percentage(&trace, |batch| {
            let keys: Vec<_> = batch.iter().map(|key| format!("key:{key:08}")).collect();
            let mut stores = Vec::new();
            for (key, reply) in iter::zip(&keys, pipeline(&mut client, keys.iter().map(|key| ["GET", key]))?)
            {
                match reply {
                    Reply::NullBulk => stores.push(["SET", key, &value]),
                    reply => ensure!(reply == Reply::bulk(&value), "GET got {reply:?}"),
                }
            }
            for reply in pipeline(&mut client, &stores)? {
                ensure!(reply == Reply::status("OK"), "SET got {reply:?}");
            }
            Ok(stores.len())
        })?;
        let held = server.key_count()? as usize;
        let mut exact = ExactLru::new(key_count, held);
        Ok((measured, hit_percentage(&trace, |batch| Ok(exact.serve(batch)))?, held))
    })?;
    Ok(vec![
        Figure::new(
            "keys held, thousands",
            Better::Higher,
            results.iter().map(|&(.., held)| held as f64 / 1e3),
        ),
        Figure::new("hit ratio, %", Better::Higher, results.iter().map(|&(measured, ..)| measured)),
        Figure::new(
            "points below exact LRU of as many keys",
            Better::Lower,
            results.iter().map(|(measured, exact, _)| exact - measured),
        ),
    ])
}

fn zipf_sample(key_count: usize, length: usize) -> Vec<usize> {
    const SKEW: f64 = 0.99;
    let mut total = 0.0;
    let accumulate = |rank: usize| {
        total += (rank as f64).powf(-SKEW);
        total
    };
    let cumulative: Vec<_> = (1..=key_count).map(accumulate).collect();
    let mut random = fastrand::Rng::with_seed(3);
    let points = (0..length).map(|_| random.f64() * total);
    points.map(|point| cumulative.partition_point(|&sum| sum < point)).collect()
}

/// `serve` returns the number of misses in a batch.
fn hit_percentage(trace: &[usize], mut serve: impl FnMut(&[usize]) -> Result<usize>) -> Result<f64> {
    let mut misses = |part: &[usize]| part.chunks(TRACE_BATCH).map(&mut serve).sum::<Result<usize>>();
    let (warm_up, counted) = trace.split_at(trace.len() / 2);
    misses(warm_up)?;
    Ok(100.0 - 100.0 * misses(counted)? as f64 / counted.len() as f64)
}

/// Queues every use. A key is held for as long as any of its uses is in the queue.
struct ExactLru {
    uses: VecDeque<usize>,
    queued_uses: Vec<u32>,
    held: usize,
    capacity: usize,
}

impl ExactLru {
    fn new(key_count: usize, capacity: usize) -> Self {
        Self { uses: VecDeque::new(), queued_uses: vec![0; key_count], held: 0, capacity }
    }

    /// Like the client, looks the whole batch up before storing its misses.
    fn serve(&mut self, batch: &[usize]) -> usize {
        let (hits, misses): (Vec<usize>, Vec<usize>) =
            batch.iter().partition(|&&key| self.queued_uses[key] > 0);
        for &key in hits.iter().chain(&misses) {
            self.held += usize::from(self.queued_uses[key] == 0);
            self.queued_uses[key] += 1;
            self.uses.push_back(key);
        }
        while self.held > self.capacity
            && let Some(oldest) = self.uses.pop_front()
        {
            self.queued_uses[oldest] -= 1;
            self.held -= usize::from(self.queued_uses[oldest] == 0);
        }
        misses.len()
    }
}

/// A few keys fall due among many that live for an hour, and nobody asks for them.
fn due_keys(lab: &Lab) -> Result<Vec<Figure>> {
    const LIFE: Duration = Duration::from_millis(200);
    const PROMPT: Duration = Duration::from_secs(1);
    const LIMIT: Duration = Duration::from_secs(3);
    let data = Data { scripts: &[SET_EX], items: 20_000, ..strings(2_000_000, 40) };
    let space = data.space(lab);
    let servers = data.load(lab, &lab.programs)?;

    let results = on_each(&servers, |server| {
        cover(server, &format!("SET due:{{item}} x PX {} => +OK", LIFE.as_millis()), &space)?;
        thread::sleep(LIFE);
        let all_due = Instant::now();
        let mut held_late = 0.0;
        while all_due.elapsed() < LIMIT {
            let held = server.key_count()?.saturating_sub(space.keys.end);
            if held == 0 {
                return Ok((held_late, all_due.elapsed().as_secs_f64() * 1e3));
            }
            if all_due.elapsed() >= PROMPT {
                held_late = f64::max(held_late, 100.0 * held as f64 / space.items.end as f64);
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok((held_late, f64::INFINITY))
    })?;
    let (held_late, delays): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    Ok(vec![
        Figure::new(format!("still held after {PROMPT:?}, %"), Better::Lower, held_late),
        Figure::new(format!("all freed (watched for {LIMIT:?}), ms"), Better::Lower, delays),
    ])
}
