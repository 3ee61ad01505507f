//! Runs a client's input in batches: parse many requests, prefetch all their keys, then execute them.
//! The cache misses of a whole batch overlap, and that is where most of the pipelined speed comes from.

use std::mem;
use std::ops::Range;

use slabline_protocol::{Limits, Parsed, Partial, ProtocolError, parse_request};
use slabline_storage::{Blob, Key, KeyHash, Store};

use super::{Client, Context, Engine, Mode};
use crate::error::Error;
use crate::table::{Command, TABLE};

/// A batch ends at this many requests or keys. More would not stay in the first-level cache.
const BATCH_LEN: usize = 64;

/// Of one request, keys past this many are not prefetched.
const MAX_PREFETCHED_KEYS: usize = 4096;

/// A client's commands wait while this much of its output is unsent.
const LONG_OUTPUT_BYTES: usize = 1 << 20;

/// One connection's share of a turn of the loop.
const TURN_US: u64 = 500;

/// Why a client's commands stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// No whole request is left.
    Starved,
    /// It has had its share, and wants another turn.
    Yielded,
    /// It goes on once its output has been sent.
    Stalled,
}

struct Request {
    command: Option<&'static Command>,
    args: Range<usize>,
    /// Its end in the input.
    end: usize,
}

/// Kept from batch to batch, so that no request allocates.
#[derive(Default)]
pub struct Buffers<'a> {
    requests: Vec<Request>,
    args: Vec<&'a [u8]>,
    /// By position in `args`, and then just those of the keys.
    hashes: Vec<KeyHash>,
    key_hashes: Vec<KeyHash>,
    /// The positions in `args` of a key and of a member of it.
    members: Vec<(usize, usize)>,
}

/// What follows the last request of a batch.
enum Next {
    MoreInput,
    Partial(Partial),
    Quoted { len: usize, words: Vec<Vec<u8>> },
    Malformed(ProtocolError),
}

impl<'a> Buffers<'a> {
    /// The same memory, for arguments that borrow from elsewhere.
    #[inline]
    fn recycle<'b>(mut self) -> Buffers<'b> {
        if self.args.capacity() > 2 * MAX_PREFETCHED_KEYS {
            return Buffers::default();
        }
        self.args.clear();
        let args = self.args.into_iter().map(|_| &[][..]).collect();
        Buffers {
            requests: self.requests,
            args,
            hashes: self.hashes,
            key_hashes: self.key_hashes,
            members: self.members,
        }
    }

    /// Parses a batch that begins at `position`, and prefetches its keys.
    #[inline]
    fn fill(&mut self, input: &'a [u8], mut position: usize, limits: &Limits, store: &mut Store) -> Next {
        self.requests.clear();
        self.args.clear();
        self.hashes.clear();
        self.key_hashes.clear();
        self.members.clear();
        let table = &*TABLE;
        let next = loop {
            if position == input.len() || self.requests.len().max(self.key_hashes.len()) >= BATCH_LEN {
                break Next::MoreInput;
            }
            let first = self.args.len();
            match parse_request(&input[position..], limits, &mut self.args) {
                Ok(Parsed::Request { len }) => position += len,
                Ok(Parsed::Quoted { len, words }) => break Next::Quoted { len, words },
                Ok(Parsed::Partial(partial)) => break Next::Partial(partial),
                Err(error) => break Next::Malformed(error),
            }
            let request = &self.args[first..];
            let command = if request.is_empty() { None } else { table.resolve(request) };
            self.requests.push(Request { command, args: first..self.args.len(), end: position });
            if self.hashes.len() < self.args.len() {
                self.hashes.resize(self.args.len() + BATCH_LEN, KeyHash::default());
            }
            let mut prefetch = |at: usize| {
                if let Some(key) = request.get(at).filter(|_| self.key_hashes.len() < MAX_PREFETCHED_KEYS) {
                    let hash = KeyHash::of(key);
                    store.prefetch_bucket(hash);
                    self.hashes[first + at] = hash;
                    self.key_hashes.push(hash);
                }
            };
            match command {
                Some(&Command { only_key: Some(at), member, .. }) => {
                    prefetch(at);
                    self.members.extend(
                        member
                            .filter(|&member| member < request.len())
                            .map(|member| (first + at, first + member)),
                    );
                }
                Some(command) => _ = command.locate_keys(request, |at, _| prefetch(at)),
                None => {}
            }
        };
        if self.key_hashes.len() > 1 {
            store.prefetch_items(&self.key_hashes);
        }
        if self.members.len() > 1 {
            let member = |&(key, member): &(usize, usize)| {
                (Key::prehashed(self.args[key], self.hashes[key]), self.args[member])
            };
            store.prefetch_members(self.members.iter().map(member));
        }
        next
    }
}

impl Engine {
    /// Runs what the client has sent, for as long as its share of the turn lasts.
    pub fn run_input(&mut self, client: &mut Client) -> Progress {
        if client.input.is_starved() && client.input.partial.is_none() {
            return Progress::Starved;
        }
        if self.output_is_held(client)
            || client.reply.len() >= LONG_OUTPUT_BYTES
            || client.session.is_closing()
        {
            return Progress::Stalled;
        }
        if let Some(awaited) = client.session.awaited_excess_bytes
            && self.store.excess_bytes() > awaited
            && self.store.can_evict()
        {
            return Progress::Yielded;
        }
        client.input.refill();
        let limits = self.server.request_limits(&client.session);
        let input = &mut client.input;
        if input
            .partial
            .as_mut()
            .is_some_and(|partial| !partial.advance(&input.buffer[input.start..], &limits))
        {
            return if input.is_starved() { Progress::Starved } else { Progress::Yielded };
        }

        let excess_before = self.store.excess_bytes();
        let mut input = mem::take(&mut client.input);
        (client.session.input_len, client.session.input_memory_bytes) = (input.len(), input.memory_bytes());
        if input.is_dedicated() {
            let blob = Blob::from(mem::take(&mut input.buffer));
            let (end, partial) = self.run_batches(client, &blob, 0, Some(&blob));
            (input.buffer, input.partial) = (blob.into_tail(end, self.store.reclaimer()), partial);
        } else {
            (input.start, input.partial) = self.run_batches(client, &input.buffer, input.start, None);
        }
        client.input = input;
        client.session.awaited_excess_bytes =
            (self.store.excess_bytes() > excess_before).then_some(excess_before);
        self.tasks.note_commands(&self.store);
        if client.input.is_starved() { Progress::Starved } else { Progress::Yielded }
    }

    /// Whether the client has written something that the log does not hold yet.
    #[inline]
    pub fn output_is_held(&self, client: &Client) -> bool {
        client.session.awaited_offset > self.server.effects.logged_offset
    }

    /// Returns where the first request that was not run begins, and how much of it is there if not all.
    fn run_batches(
        &mut self,
        client: &mut Client,
        input: &[u8],
        mut position: usize,
        source: Option<&Blob>,
    ) -> (usize, Option<Partial>) {
        let mut batch = mem::take(&mut self.batch).recycle();
        let mut cx = Context::new(&mut self.store, &mut self.server, client, source);
        let turn_end = cx.server.stopwatch.after_us(TURN_US);
        let partial = 'turn: loop {
            let limits = cx.server.request_limits(cx.session);
            let next = batch.fill(input, position, &limits, cx.store);
            cx.last_tick = cx.server.stopwatch.now();
            for request in &batch.requests {
                if !request.args.is_empty() {
                    cx.dispatch(
                        request.command,
                        &batch.args[request.args.clone()],
                        &batch.hashes[request.args.clone()],
                    );
                }
                position = request.end;
                if cx.must_pause(turn_end) {
                    break 'turn None;
                }
            }
            match next {
                Next::MoreInput if position == input.len() => break None,
                Next::MoreInput => {}
                Next::Partial(partial) => break Some(partial),
                Next::Quoted { len, words } => {
                    let request: Vec<_> = words.iter().map(Vec::as_slice).collect();
                    if !request.is_empty() {
                        cx.dispatch(TABLE.resolve(&request), &request, &[]);
                    }
                    position += len;
                    if cx.must_pause(turn_end) {
                        break None;
                    }
                }
                // The batch may have raised the limits, by authenticating.
                Next::Malformed(_) if !batch.requests.is_empty() => {}
                Next::Malformed(error) => {
                    log::debug!("Protocol error from {}: {error}", cx.session.peer.address);
                    cx.fail(&Error::new(format!("ERR Protocol error: {error}")));
                    cx.session.mode |= Mode::CLOSING;
                    break None;
                }
            }
        };
        self.batch = batch.recycle();
        (position, partial)
    }
}

impl Context<'_> {
    #[inline(always)]
    fn must_pause(&self, turn_end: u64) -> bool {
        (self.last_tick > turn_end)
            | (self.reply.len() >= LONG_OUTPUT_BYTES)
            | self.reply.has_overflowed()
            | self.session.is_closing()
    }
}

impl super::Server {
    #[inline]
    fn request_limits(&self, session: &super::Session) -> Limits {
        if self.demands_password(session) {
            Limits::UNAUTHENTICATED
        } else {
            Limits::new(self.config.proto_max_bulk_len)
        }
    }
}
