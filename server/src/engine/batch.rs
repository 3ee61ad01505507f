//! Runs a client's input in batches: parse many requests, prefetch all their keys, then execute them.
//! The cache misses of a whole batch overlap, and that is where most of the pipelined speed comes from.

use std::mem;
use std::ops::Range;

use slabline_protocol::{Limits, Parsed, Partial, ProtocolError, parse_request, parse_whole_array};
use slabline_storage::{Blob, Key, KeyHash, Store};

use super::{Client, Context, Engine, Mode};
use crate::error::Error;
use crate::table::flags::{BRIEF, FAST};
use crate::table::{Command, TABLE};

/// A batch ends at this many requests or keys. More would not stay in the first-level cache.
const BATCH_LEN: usize = 64;

/// Of one request, keys past this many are not prefetched.
const MAX_PREFETCHED_KEYS: usize = 4096;

/// A client's commands wait while this much of its output is unsent.
const LONG_OUTPUT_BYTES: usize = 1 << 20;

/// One connection's share of a turn of the loop.
const TURN_US: u64 = 500;

/// Reading the clock costs a third as much as a `GET`, so neighbouring requests that are short and always
/// quick are timed together, unless the slow log's threshold is so low that it could tell them apart.
const BRIEF_REQUEST_BYTES: usize = 256;
const BRIEF_BATCH_US: u64 = 1000;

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
    is_brief: bool,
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
    #[inline(never)]
    fn fill(&mut self, input: &'a [u8], mut position: usize, limits: &Limits, store: &mut Store) -> Next {
        self.requests.clear();
        self.args.clear();
        self.hashes.clear();
        self.key_hashes.clear();
        self.members.clear();
        let table = &*TABLE;
        let next = loop {
            let rest = &input[position..];
            if rest.is_empty() || self.requests.len() >= BATCH_LEN || self.key_hashes.len() >= BATCH_LEN {
                break Next::MoreInput;
            }
            let first = self.args.len();
            let len = match parse_whole_array(rest, limits, &mut self.args) {
                Some(len) => len,
                None => match parse_request(rest, limits, &mut self.args) {
                    Ok(Parsed::Request { len }) => len,
                    Ok(Parsed::Quoted { len, words }) => break Next::Quoted { len, words },
                    Ok(Parsed::Partial(partial)) => break Next::Partial(partial),
                    Err(error) => break Next::Malformed(error),
                },
            };
            position += len;
            let request = &self.args[first..];
            let command = if request.is_empty() { None } else { table.resolve(request) };
            let is_brief =
                len <= BRIEF_REQUEST_BYTES && command.is_some_and(|command| command.is(FAST | BRIEF));
            self.requests.push(Request { command, args: first..self.args.len(), end: position, is_brief });
            if self.hashes.len() < self.args.len() {
                self.hashes.resize(self.args.len() + BATCH_LEN, KeyHash::default());
            }
            match command {
                Some(&Command { only_key: Some(at), member, .. }) if at < request.len() => {
                    let hash = KeyHash::of(request[at]);
                    store.prefetch_bucket(hash);
                    self.hashes[first + at] = hash;
                    self.key_hashes.push(hash);
                    if let Some(member) = member.filter(|&member| member < request.len()) {
                        self.members.push((first + at, first + member));
                    }
                }
                Some(command) if !command.keys.is_empty() => self.prefetch_buckets(command, first, store),
                _ => {}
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

    /// For the last request, whose arguments begin at `first`.
    #[inline(never)]
    fn prefetch_buckets(&mut self, command: &Command, first: usize, store: &Store) {
        let request = &self.args[first..];
        command.locate_keys(request, |at, _| {
            if self.key_hashes.len() < MAX_PREFETCHED_KEYS {
                let hash = KeyHash::of(request[at]);
                store.prefetch_bucket(hash);
                self.hashes[first + at] = hash;
                self.key_hashes.push(hash);
            }
        });
    }

    /// Runs the batch, and moves `position` past what it ran. False if the client's turn is over.
    #[inline(never)]
    fn run(&self, cx: &mut Context<'_>, position: &mut usize, turn_end: u64) -> bool {
        let times_together = cx.server.slow_ticks >= cx.server.stopwatch.ticks_in(BRIEF_BATCH_US);
        let mut first_untimed = 0;
        cx.last_tick = cx.server.stopwatch.now();
        for (number, request) in self.requests.iter().enumerate() {
            let args = &self.args[request.args.clone()];
            if !args.is_empty() {
                cx.dispatch(request.command, args, &self.hashes[request.args.clone()]);
            }
            let must_pause = cx.must_pause();
            let next_is_brief = self.requests.get(number + 1).is_some_and(|next| next.is_brief);
            if request.is_brief & next_is_brief & times_together & !must_pause {
                continue;
            }
            cx.charge_time(self.requests[first_untimed..=number].iter().map(|request| request.command), args);
            (first_untimed, *position) = (number + 1, request.end);
            if must_pause || cx.last_tick > turn_end {
                return false;
            }
        }
        true
    }
}

impl Engine {
    /// Runs what the client has sent, for as long as its share of the turn lasts.
    pub fn run_input(&mut self, client: &mut Client) -> Progress {
        if client.input.is_starved() && client.input.partial.is_none() {
            return Progress::Starved;
        }
        if self.output_is_held(client)
            || client.reply.is_longer_than(LONG_OUTPUT_BYTES)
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
        let partial = loop {
            let limits = cx.server.request_limits(cx.session);
            let next = batch.fill(input, position, &limits, cx.store);
            if !batch.run(&mut cx, &mut position, turn_end) {
                break None;
            }
            match next {
                Next::MoreInput if position == input.len() => break None,
                Next::MoreInput => {}
                Next::Partial(partial) => break Some(partial),
                Next::Quoted { len, words } => {
                    let args: Vec<_> = words.iter().map(Vec::as_slice).collect();
                    let command = args.first().and_then(|_| TABLE.resolve(&args));
                    let request =
                        Request { command, args: 0..args.len(), end: position + len, is_brief: false };
                    let hashes = vec![KeyHash::default(); args.len()];
                    let alone = Buffers { requests: vec![request], args, hashes, ..Buffers::default() };
                    if !alone.run(&mut cx, &mut position, turn_end) {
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
    fn must_pause(&self) -> bool {
        self.reply.is_longer_than(LONG_OUTPUT_BYTES) | self.session.is_closing()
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
