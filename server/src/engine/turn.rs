//! Clients' turns. Several clients take theirs as a group, so that the keys of all their first batches
//! are fetched together, even if none of them pipelines.

use std::cell::Cell;
use std::mem;

use slabline_protocol::{Limits, Partial};
use slabline_storage::Blob;

use super::batch::{Batch, Next, Requests};
use super::input::LARGE_REQUEST_BYTES;
use super::{Client, ClientKey, Context, Engine, Input, Mode, Server, Session};
use crate::durability::MIN_STAGED_BYTES;
use crate::error::Error;

/// A client's commands wait while this much of its output is unsent.
const LONG_OUTPUT_BYTES: usize = 1 << 20;

/// One client's share of a turn of the loop.
pub(super) const TURN_US: u64 = 500;

/// Why a client's commands stopped running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// No whole request is left.
    #[default]
    Starved,
    /// It has had its share, and wants another turn.
    Yielded,
    /// It goes on once its output has been sent.
    Stalled,
    /// It waits to be woken, and closing its side of the connection gives up the wait.
    Blocked,
    /// It waits to be woken when the disk has caught up.
    Throttled,
}

/// A client's input, taken out of it so that parsed requests can borrow it while commands reach the client.
pub(super) struct Turn {
    key: ClientKey,
    db: usize,
    limits: Limits,
    is_alone: bool,
    pub input: Input,
    /// In place of the input's buffer, if that is one large request.
    pub shared: Option<Blob>,
    /// Where the first request that was not run begins, and how much of it is there if not all.
    pub reached: Cell<(usize, Option<Partial>)>,
    pub ran_count: Cell<u64>,
}

impl Turn {
    #[inline]
    pub fn begin(session: &mut Session, input: &mut Input, limits: Limits, is_alone: bool) -> Self {
        let mut input = mem::take(input);
        (session.input_len, session.input_memory_bytes) = (input.len(), input.memory_bytes());
        let shared = input.is_dedicated().then(|| mem::take(&mut input.buffer).into());
        let (reached, ran_count) = (Cell::new((input.start, None)), Cell::new(0));
        Self { key: session.key, db: session.db, limits, is_alone, shared, reached, ran_count, input }
    }

    pub fn bytes(&self) -> &[u8] {
        self.shared.as_deref().unwrap_or(&self.input.buffer)
    }
}

/// Memory that is kept from group to group.
#[derive(Default)]
pub struct Group {
    turns: Vec<Turn>,
    batches: Vec<Batch>,
    requests: Requests<'static>,
}

impl Engine<'_> {
    /// Runs what each of these clients has sent, for as long as its share lasts, and leaves the outcome in
    /// its `progress`. The last one keeps `spare_output` to write into, until it is told to return it.
    pub fn run_inputs(&mut self, keys: &[ClientKey], spare_output: &mut Vec<u8>) {
        let Group { mut turns, mut batches, requests } = mem::take(&mut self.server.group);
        turns.extend(keys.iter().filter_map(|&key| self.begin_turn(key, keys.len() == 1)));
        let mut requests = requests.recycle();
        for turn in &turns {
            if turn.db != self.store.selected() {
                requests.prefetch(self.store);
                self.store.select(turn.db);
            }
            batches.push(requests.parse(
                turn.bytes(),
                turn.input.start,
                &turn.limits,
                &self.server.config.commands,
                self.store,
            ));
        }
        requests.prefetch(self.store);

        let (start_us, start_tick) = (self.server.now_us, self.server.stopwatch.now());
        let mut tick = start_tick;
        for (turn, batch) in turns.iter().zip(batches.drain(..)) {
            let Some(mut client) = self.server.clients.check_out(turn.key) else { continue };
            if tick - start_tick > self.server.stopwatch.ticks_in(TURN_US) {
                self.server
                    .set_time(start_us + self.server.stopwatch.micros(tick - start_tick) as i64, self.store);
            }
            client.reply.borrow_buffer(spare_output);
            tick = self.take_turn(&mut client, turn, batch, &mut requests, tick).max(tick);
            if keys.last() != Some(&turn.key) {
                client.reply.return_buffer(spare_output);
            }
            self.server.clients.check_in(client);
        }
        let requests = requests.recycle();
        if !turns.is_empty() {
            self.server.tasks.note_commands(self.store);
        }
        turns.drain(..).for_each(|turn| self.end_client_turn(turn));
        self.server.send_invalidations();
        self.server.group = Group { turns, batches, requests };
    }

    /// `None` if the client has nothing that can run now.
    #[inline]
    fn begin_turn(&mut self, key: ClientKey, is_alone: bool) -> Option<Turn> {
        let client = self.server.clients.get_mut(key)?;
        if client.session.mode.contains(Mode::PRIMARY) {
            self.take_primary_turn(key);
            return None;
        }
        if client.reply.has_deferred() && self.server.busy.is_none() {
            self.continue_reply(key);
        }
        let Server { clients, effects, config, durability, .. } = &mut *self.server;
        let Client { session, input, reply } = clients.get_mut(key)?;
        let limits = session.request_limits(config);
        let waits_for_room = |awaited| self.store.excess_bytes() > awaited && self.store.can_evict();
        session.progress = if session.mode.intersects(Mode::BLOCKED | Mode::POSTPONED | Mode::STAGING) {
            Progress::Blocked
        } else if input.is_empty() {
            Progress::Starved
        } else if session.awaited_offset > effects.logged_offset
            || reply.is_longer_than(LONG_OUTPUT_BYTES)
            || session.is_closing()
        {
            Progress::Stalled
        } else if session.awaited_excess_bytes.is_some_and(waits_for_room) {
            Progress::Yielded
        } else if session.awaits_snapshot && durability.wait_for_snapshot(key) {
            Progress::Throttled
        } else if !input.has_request(&limits) {
            input.progress()
        } else if input.buffer.len() >= MIN_STAGED_BYTES && durability.stages(session, input, config) {
            Progress::Blocked
        } else {
            return Some(Turn::begin(session, input, limits, is_alone));
        };
        None
    }

    #[inline]
    pub(super) fn end_client_turn(&mut self, Turn { key, mut input, shared, reached, ran_count, .. }: Turn) {
        let ran_bytes = reached.get().0 - input.start;
        if ran_bytes > 0 {
            input.expected_bytes =
                if ran_bytes >= LARGE_REQUEST_BYTES && ran_count.get() == 1 { ran_bytes } else { 0 };
        }
        (input.start, input.partial) = reached.get();
        if let Some(blob) = shared {
            input.buffer = blob.into_tail(mem::take(&mut input.start), self.store.reclaimer());
        }
        if let Some(client) = self.server.clients.get_mut(key) {
            let is_blocked = client.session.mode.intersects(Mode::BLOCKED | Mode::POSTPONED);
            client.session.progress = if is_blocked { Progress::Blocked } else { input.progress() };
            client.input = input;
        }
        self.save_after_flush();
    }

    /// Runs `batch`, and then as many more as there is time for. Takes and returns the stopwatch's reading.
    #[inline]
    fn take_turn<'a>(
        &mut self,
        client: &mut Client,
        turn: &'a Turn,
        mut batch: Batch,
        requests: &mut Requests<'a>,
        tick: u64,
    ) -> u64 {
        let (input, mut position) = (turn.bytes(), turn.input.start);
        let (parsed_for_group, excess_before) = (requests.len(), self.store.excess_bytes());
        let saved_before = self.store.saved_items().pinned_bytes();
        let mut cx = self.context(client, turn.shared.as_ref());
        let turn_end = tick + cx.server.stopwatch.ticks_in(TURN_US);
        cx.last_tick = tick;
        let ran_before = cx.session.commands_run;
        if let Some(staged) = turn.shared.as_ref().and_then(|_| cx.session.staged.take()?) {
            cx.server.submit_effects();
            cx.server.effects.expect_value(staged);
        }
        let partial = loop {
            cx.session.runs_scripts |= batch.has_script;
            if cx.must_pause()
                || (cx.session.runs_scripts && !turn.is_alone)
                || !requests.run(batch.requests.clone(), &mut cx, &mut position, turn_end)
            {
                break None;
            }
            match batch.next {
                Next::MoreInput if position >= input.len() => break None,
                Next::MoreInput => {}
                Next::Partial(partial) => break Some(partial),
                Next::Quoted { len, words } => {
                    let alone = Requests::of_one(
                        words.iter().map(Vec::as_slice).collect(),
                        position + len,
                        &cx.server.config.commands,
                    );
                    if !alone.run(0..1, &mut cx, &mut position, turn_end) {
                        break None;
                    }
                }
                Next::Decoded(request) if request.run(&mut cx, &mut position, turn_end) => {}
                Next::Decoded(_) => break None,
                // The batch may have raised the limits.
                Next::Malformed(_) if !batch.requests.is_empty() => {}
                Next::Malformed(error) if turn.limits.is_memcached() => {
                    cx.hang_up_in_memcached(error);
                    break None;
                }
                Next::Malformed(error) => {
                    log::debug!("Protocol error from {}: {error}", cx.session.peer.address);
                    cx.fail(&Error::new(format!("ERR Protocol error: {error}")));
                    cx.session.mode |= Mode::CLOSING;
                    break None;
                }
            }
            requests.truncate(parsed_for_group);
            batch = requests.parse(
                input,
                position,
                &cx.session.request_limits(&cx.server.config),
                &cx.server.config.commands,
                cx.store,
            );
            requests.prefetch(cx.store);
            cx.last_tick = cx.server.stopwatch.now();
        };
        if let Some(unused) = cx.server.effects.staged.take() {
            cx.store.reclaimer().discard(unused);
        }
        // A request that was refused for its size may end in input that is yet to come.
        let unwanted = (position > input.len()).then(|| Partial::after(position - input.len()));
        turn.reached.set((position.min(input.len()), unwanted.or(partial)));
        turn.ran_count.set(cx.session.commands_run - ran_before);
        cx.session.awaited_excess_bytes = (cx.store.excess_bytes() > excess_before).then_some(excess_before);
        let saved_bytes = cx.store.saved_items().pinned_bytes().saturating_sub(saved_before);
        cx.session.awaits_snapshot =
            saved_bytes > 0 && cx.server.durability.must_throttle(saved_bytes, cx.store);
        cx.last_tick
    }
}

impl Context<'_> {
    #[inline(always)]
    pub(super) fn must_pause(&self) -> bool {
        self.reply.is_longer_than(LONG_OUTPUT_BYTES) | self.session.mode.intersects(Mode::HALTED)
    }
}

impl Session {
    #[inline]
    pub fn request_limits(&self, config: &crate::config::Config) -> Limits {
        let limits = if self.needs_password(config) {
            Limits::UNAUTHENTICATED
        } else {
            Limits::new(config.proto_max_bulk_len)
        };
        if self.speaks_memcached() { limits.for_memcached(config.memcached_item_limit()) } else { limits }
    }
}
