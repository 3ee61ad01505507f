//! The most requested keys, estimated from a sample of requests.
//!
//! Each request is sampled with the same chance, and then counts for as many as it stands for. The chance
//! follows the load: every request of a quiet server, one in 512 of a busy one. The gaps between samples
//! are drawn ahead, so all that the request path does is count one down.
//!
//! A database's samples go into 64 groups of 8 counters, each group a space-saving summary (Metwally and
//! others, 2005): a new key takes over the lowest counter with its count, so a key with more than an eighth of
//! its group's requests is never displaced. Counts decay exponentially.

use ahash::AHashMap;
use slabline_storage::{Key, Store};

use super::{Context, Mode};
use crate::table::Command;
use crate::table::flags::category::SCRIPTING;

const MAX_MEAN_GAP: u32 = 512;
/// The gap doubles after so many samples within a tick.
const SAMPLES_PER_TICK: u32 = 128;
/// A request with more keys has about this many of them sampled.
const KEYS_PER_SAMPLE: usize = 16;

const GROUPS: usize = 64;
const GROUP_LEN: usize = 8;
/// With these, a table takes 32 KB and at most 512 KB of names, and all of them 35 MB at the very worst.
const MAX_NAME_BYTES: usize = 1024;
const MAX_TABLES: usize = 64;

/// A count falls to 1/e in this time.
const DECAY_SECS: f64 = 4.0;
const FORGET_AFTER_MS: i64 = 15_000;
/// Fewer samples of a key are chance, not evidence.
const CONVINCING_SAMPLES: u8 = 3;

#[derive(Default)]
struct Counter {
    /// Of the whole key, of which `name` may be only the start.
    hash: u64,
    name: Vec<u8>,
    count: f32,
    /// The part of `count` that was taken over from other keys.
    inherited: f32,
    since_ms: i64,
    last_ms: i64,
    samples: u8,
    /// Samples at which the key did not exist.
    misses: u8,
}

#[derive(Default)]
struct Group {
    counters: [Counter; GROUP_LEN],
    decayed_ms: i64,
}

fn decay(elapsed_ms: i64) -> f64 {
    (elapsed_ms.max(0) as f64 / (-1000.0 * DECAY_SECS)).exp()
}

fn is_recent(then_ms: i64, now_ms: i64) -> bool {
    then_ms.abs_diff(now_ms) < FORGET_AFTER_MS as u64
}

impl Group {
    fn add(&mut self, key: &[u8], hash: u64, weight: f32, now_ms: i64) -> &mut Counter {
        if now_ms != self.decayed_ms {
            let factor = decay(now_ms - std::mem::replace(&mut self.decayed_ms, now_ms)) as f32;
            for counter in &mut self.counters {
                counter.count *= factor;
                counter.inherited *= factor;
            }
        }
        let rank = |counter: &&mut Counter| (counter.hash != hash, counter.count.to_bits());
        let counter = self.counters.iter_mut().min_by_key(rank).expect("a group has counters");
        if counter.hash != hash || !is_recent(counter.last_ms, now_ms) {
            counter.name.clear();
            counter.name.reserve_exact(key.len().min(MAX_NAME_BYTES));
            counter.name.extend_from_slice(&key[..key.len().min(MAX_NAME_BYTES)]);
            (counter.hash, counter.inherited, counter.since_ms) = (hash, counter.count, now_ms);
            (counter.samples, counter.misses) = (0, 0);
        }
        counter.count += weight;
        counter.last_ms = now_ms;
        counter.samples = counter.samples.saturating_add(1);
        counter
    }

    /// Requests per second. A counter that is new has had less time to fill, which is allowed for.
    fn rate(&self, counter: &Counter, now_ms: i64) -> f64 {
        let own = f64::from(counter.count - counter.inherited) * decay(now_ms - self.decayed_ms);
        own / (DECAY_SECS * (1.0 - decay((now_ms - counter.since_ms).max(1000))))
    }
}

struct Table {
    groups: Vec<Group>,
    last_ms: i64,
}

pub struct HotKeys {
    /// Requests to pass over before the next sample.
    countdown: usize,
    /// How many requests a sample stands for.
    mean_gap: u32,
    samples_at_this_gap: u32,
    requests_this_tick: u32,
    /// By database.
    tables: AHashMap<usize, Table>,
    hasher: ahash::RandomState,
    rng: fastrand::Rng,
}

impl Default for HotKeys {
    fn default() -> Self {
        let (tables, hasher, rng) = Default::default();
        Self { countdown: 0, mean_gap: 1, samples_at_this_gap: 0, requests_this_tick: 0, tables, hasher, rng }
    }
}

impl HotKeys {
    /// Counts these requests down, unless one of them is to be sampled.
    #[inline(always)]
    pub(super) fn passes_over(&mut self, requests: usize) -> bool {
        self.countdown.checked_sub(requests).map(|left| self.countdown = left).is_some()
    }

    /// Gaps are geometric, so no rhythm of requests can dodge the samples, and drawing anew adds no bias.
    fn draw_gap(&mut self) {
        let chance = 1.0 / self.mean_gap as f32;
        self.countdown = ((1.0 - self.rng.f32()).ln() / (-chance).ln_1p()) as usize;
    }

    /// Returns how many requests this sample stands for.
    fn take_sample(&mut self) -> f32 {
        let weight = self.mean_gap;
        self.requests_this_tick = self.requests_this_tick.saturating_add(weight);
        self.samples_at_this_gap += 1;
        if self.samples_at_this_gap == SAMPLES_PER_TICK {
            (self.mean_gap, self.samples_at_this_gap) = ((2 * weight).min(MAX_MEAN_GAP), 0);
        }
        self.draw_gap();
        weight as f32
    }

    /// Suits the gap to the load since the last tick.
    pub(super) fn tick(&mut self, now_ms: i64) {
        let requests = std::mem::take(&mut self.requests_this_tick);
        self.mean_gap = (2 * (requests / SAMPLES_PER_TICK)).clamp(1, MAX_MEAN_GAP);
        self.samples_at_this_gap = 0;
        self.draw_gap();
        self.tables.retain(|_, table| is_recent(table.last_ms, now_ms));
    }

    fn add(&mut self, db: usize, key: &[u8], weight: f32, store: &Store, now_ms: i64) {
        if self.tables.len() == MAX_TABLES && !self.tables.contains_key(&db) {
            return;
        }
        let empty = || Table { groups: (0..GROUPS).map(|_| Group::default()).collect(), last_ms: now_ms };
        let (table, hash) = (self.tables.entry(db).or_insert_with(empty), self.hasher.hash_one(key));
        table.last_ms = now_ms;
        let counter = table.groups[hash as usize % GROUPS].add(key, hash, weight, now_ms);
        if counter.samples > 1 && counter.misses < CONVINCING_SAMPLES {
            counter.misses +=
                u8::from(key.len() > MAX_NAME_BYTES || store.inspect_in(db, Key::new(key)).is_none());
        }
    }

    /// The selected database's keys with their requests per second, highest first. A key that does not exist
    /// is among them only if it was asked for in that state.
    pub fn hottest(&self, store: &Store, now_ms: i64) -> Vec<(&[u8], u64)> {
        let groups = self.tables.get(&store.selected()).into_iter().flat_map(|table| &table.groups);
        let mut keys: Vec<_> = groups
            .flat_map(|group| group.counters.iter().map(move |counter| (group, counter)))
            .filter(|(_, counter)| {
                counter.samples >= CONVINCING_SAMPLES && is_recent(counter.last_ms, now_ms)
            })
            .filter(|(_, counter)| {
                counter.misses >= CONVINCING_SAMPLES || store.inspect(Key::new(&counter.name)).is_some()
            })
            .map(|(group, counter)| (counter.name.as_slice(), group.rate(counter, now_ms).round() as u64))
            .filter(|&(_, rate)| rate > 0)
            .collect();
        keys.sort_unstable_by_key(|&(name, rate)| (std::cmp::Reverse(rate), name));
        keys
    }
}

impl Context<'_> {
    /// Counts one request down, and samples it if its turn has come.
    #[inline(always)]
    pub(super) fn count_for_hot_keys(&mut self, db: usize, command: Option<&Command>, request: &[&[u8]]) {
        if !self.server.hot_keys.passes_over(1) {
            self.sample_keys(db, command, request);
        }
    }

    #[cold]
    fn sample_keys(&mut self, db: usize, command: Option<&Command>, request: &[&[u8]]) {
        let (now_ms, hot_keys) = (self.server.now_ms(), &mut self.server.hot_keys);
        let weight = hot_keys.take_sample();
        // A script's keys are counted as it uses them.
        let command = command
            .filter(|command| command.accepts_len(request.len()) && command.categories & SCRIPTING == 0);
        let is_served =
            !self.session.mode.contains(Mode::REPLAYING) && !self.session.needs_password(&self.server.config);
        let Some(command) = command.filter(|_| is_served) else { return };
        let stride = request.len().div_ceil(KEYS_PER_SAMPLE);
        let mut skipped = hot_keys.rng.usize(..stride);
        command.locate_keys(request, |at, _| {
            skipped = skipped.checked_sub(1).unwrap_or_else(|| {
                hot_keys.add(db, request[at], weight * stride as f32, self.store, now_ms);
                stride - 1
            });
        });
    }
}
