//! Batches: parse many requests, prefetch all their keys, then execute them. The cache misses of a whole
//! batch overlap, and that is where most of the pipelined speed comes from.

mod memcached;

use std::ops::Range;

use slabline_protocol::{Limits, Opening, Parsed, Partial, ProtocolError, parse_request, parse_whole_array};
use slabline_storage::{Key, KeyHash, Member, Store};

use super::{Context, Mode, Server};
use crate::table::flags::{BRIEF, FAST, NO_AUTH, WRITE, category};
use crate::table::{Command, Table};

/// A batch ends at this many requests or keys. More would not stay in the first-level cache.
const BATCH_LEN: usize = 64;

/// Keys past this many are not prefetched.
const MAX_PREFETCHED_KEYS: usize = 4096;

/// Reading the clock costs a quarter as much as a `GET`, so neighbouring requests that are short and always
/// quick are timed together, unless the slow log's threshold is so low that it could tell them apart.
const BRIEF_REQUEST_BYTES: usize = 256;
const BRIEF_BATCH_US: u64 = 1000;

struct Request {
    command: Option<&'static Command>,
    args: Range<usize>,
    /// Its end in the input.
    end: usize,
    is_brief: bool,
}

/// Requests that have been parsed, of one client or several. Its memory is kept, so no request allocates.
#[derive(Default)]
pub struct Requests<'a> {
    requests: Vec<Request>,
    args: Vec<&'a [u8]>,
    /// By position in `args`.
    hashes: Vec<KeyHash>,
    /// What is yet to be prefetched: keys, and the positions in `args` of a key and a member of it, with
    /// whether the command writes.
    key_hashes: Vec<KeyHash>,
    members: Vec<(usize, usize, bool)>,
}

/// Some of one client's requests.
pub struct Batch {
    pub requests: Range<usize>,
    pub next: Next,
    pub has_script: bool,
}

/// What follows the last request of a batch.
pub enum Next {
    MoreInput,
    Partial(Partial),
    Quoted { len: usize, words: Vec<Vec<u8>> },
    Decoded(Box<memcached::Decoded>),
    Malformed(ProtocolError),
}

impl<'a> Requests<'a> {
    /// The same memory, for arguments that borrow from elsewhere.
    #[inline]
    pub fn recycle<'b>(mut self) -> Requests<'b> {
        if self.args.capacity() > 2 * MAX_PREFETCHED_KEYS {
            return Requests::default();
        }
        self.truncate(0);
        let Self { requests, args, hashes, key_hashes, members } = self;
        Requests { requests, args: args.into_iter().map(|_| &[][..]).collect(), hashes, key_hashes, members }
    }

    /// Holds just one request, which ends at `end`.
    pub fn of_one(mut args: Vec<&'a [u8]>, end: usize, table: &Table) -> Self {
        let (command, _) = table.resolve_and_restore(&mut args);
        Self::of_resolved(command, args, end)
    }

    fn of_resolved(command: Option<&'static Command>, args: Vec<&'a [u8]>, end: usize) -> Self {
        let requests = vec![Request { command, args: 0..args.len(), end, is_brief: false }];
        Self { requests, hashes: vec![KeyHash::default(); args.len()], args, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.requests.truncate(len);
        self.args.truncate(self.requests.last().map_or(0, |last| last.args.end));
        self.hashes.truncate(self.args.len());
    }

    /// Where the last request for a command begins, among those that lie in this part of the input. If there is
    /// none, where the part does.
    pub fn start_of_last(&self, name: &str, part: Range<usize>) -> usize {
        let within = &self.requests[..self.requests.partition_point(|request| request.end <= part.end)];
        let last =
            within.iter().rposition(|request| request.command.is_some_and(|command| command.name == name));
        last.and_then(|number| within[..number].last()).map_or(part.start, |before| before.end)
    }

    /// Adds the batch that begins at `position`, and starts fetching the buckets of its keys.
    #[inline(never)]
    pub fn parse(
        &mut self,
        input: &'a [u8],
        mut position: usize,
        limits: &Limits,
        table: &Table,
        store: &Store,
    ) -> Batch {
        if limits.is_memcached() {
            return self.parse_memcached(input, position, limits, table, store);
        }
        let (start, max_keys) = (self.requests.len(), self.key_hashes.len() + BATCH_LEN);
        let (mut opening, mut command, mut categories) = (Opening::NONE, None, 0);
        let mut max_requests = start + BATCH_LEN;
        let next = loop {
            let rest = &input[position..];
            if rest.is_empty() || self.requests.len() >= max_requests || self.key_hashes.len() >= max_keys {
                break Next::MoreInput;
            }
            let first = self.args.len();
            let len = match opening.parse(rest, limits, &mut self.args) {
                Some(len) => len,
                None => {
                    let whole = parse_whole_array(rest, limits, &mut self.args);
                    let len = match whole.map_or_else(
                        || parse_request(rest, limits, &mut self.args),
                        |len| Ok(Parsed::Request { len }),
                    ) {
                        Ok(Parsed::Request { len }) => len,
                        Ok(Parsed::Quoted { len, words }) => break Next::Quoted { len, words },
                        Ok(Parsed::Partial(partial)) => break Next::Partial(partial),
                        Err(error) => break Next::Malformed(error),
                    };
                    let is_renamed;
                    (command, is_renamed) = table.resolve_and_restore(&mut self.args[first..]);
                    let request = &self.args[first..];
                    categories |= command.map_or(0, |command| command.categories);
                    // Logging in or out changes the limits on the requests that follow.
                    if command.is_some_and(|command| command.is(NO_AUTH)) {
                        max_requests = 0;
                    }
                    let is_named_by_opening = whole.is_some()
                        && !is_renamed
                        && command.is_some_and(|command| command.first_arg == 1);
                    opening = if is_named_by_opening { Opening::of(rest, request) } else { Opening::NONE };
                    len
                }
            };
            position += len;
            self.push(command, first, len, position);
            let request = &self.args[first..];
            match command {
                Some(command @ &Command { only_key: Some(at), .. }) if at < request.len() => {
                    let member = command.member_position(request.len());
                    self.prefetch_bucket(first + at, store);
                    if let Some(member) = member {
                        self.members.push((first + at, first + member, command.is(WRITE)));
                    }
                }
                Some(command) if !command.keys.is_empty() => self.prefetch_buckets(command, first, store),
                _ => {}
            }
        };
        // A request with quotes has not been looked at.
        let has_script = categories & category::SCRIPTING != 0 || matches!(next, Next::Quoted { .. });
        Batch { requests: start..self.requests.len(), next, has_script }
    }

    /// Adds a request of `len` bytes that ends at `end`. Its arguments are those from `first` on.
    #[inline(always)]
    fn push(&mut self, command: Option<&'static Command>, first: usize, len: usize, end: usize) {
        let is_brief = len <= BRIEF_REQUEST_BYTES && command.is_some_and(|command| command.is(FAST | BRIEF));
        self.requests.push(Request { command, args: first..self.args.len(), end, is_brief });
        if self.hashes.len() < self.args.len() {
            self.hashes.resize(self.args.len() + BATCH_LEN, KeyHash::default());
        }
    }

    /// For the key at this position in `args`.
    #[inline(always)]
    fn prefetch_bucket(&mut self, at: usize, store: &Store) {
        let hash = KeyHash::of(self.args[at]);
        store.prefetch_bucket(hash);
        self.hashes[at] = hash;
        self.key_hashes.push(hash);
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
                self.members.extend(
                    command
                        .member_position(request.len())
                        .map(|member| (first + at, first + member, command.is(WRITE))),
                );
            }
        });
    }

    /// Fetches the items, and members, of all that was parsed since the last call.
    pub fn prefetch(&mut self, store: &mut Store) {
        if self.key_hashes.len() > 1 {
            store.prefetch_items(&self.key_hashes);
        }
        if self.members.len() > 1 {
            store.prefetch_members(self.members.iter().map(|&(key_at, name_at, is_written)| {
                let key = Key::prehashed(self.args[key_at], self.hashes[key_at]);
                Member { key, name: self.args[name_at], is_written }
            }));
        }
        self.key_hashes.clear();
        self.members.clear();
    }

    /// Runs some of the requests, and moves `position` past those that ran. False if the client's turn is over.
    #[inline(never)]
    pub fn run(
        &self,
        which: Range<usize>,
        cx: &mut Context<'_>,
        position: &mut usize,
        turn_end: u64,
    ) -> bool {
        let times_together = cx.server.times_brief_commands_together();
        let (requests, mut first_untimed) = (&self.requests[which], 0);
        let (first_db, mut goes_on) = (cx.session.db, true);
        for (number, request) in requests.iter().enumerate() {
            let args = &self.args[request.args.clone()];
            if !args.is_empty() {
                cx.dispatch(request.command, args, &self.hashes[request.args.clone()]);
            }
            let must_pause = cx.must_pause();
            let next_is_brief = requests.get(number + 1).is_some_and(|next| next.is_brief);
            if request.is_brief & next_is_brief & times_together & !must_pause {
                continue;
            }
            let timed = &requests[first_untimed..=number];
            let repeats = timed.chunk_by(|one, next| {
                one.command.map(std::ptr::from_ref) == next.command.map(std::ptr::from_ref)
            });
            cx.charge_time_among(timed.len(), repeats.map(|same| (same[0].command, same.len() as u64)), args);
            let ran = number + usize::from(!cx.session.mode.contains(Mode::POSTPONED));
            (first_untimed, *position) = (ran, requests[..ran].last().map_or(*position, |last| last.end));
            if must_pause || cx.last_tick > turn_end {
                goes_on = false;
                break;
            }
        }
        if !cx.server.hot_keys.passes_over(first_untimed) {
            self.sample(&requests[..first_untimed], first_db, cx);
        }
        goes_on
    }

    /// Shows requests that have run, the first of them in `db`, to the count of hot keys.
    #[cold]
    fn sample(&self, requests: &[Request], mut db: usize, cx: &mut Context<'_>) {
        for request in requests {
            let args = &self.args[request.args.clone()];
            cx.count_for_hot_keys(db, request.command, args);
            if let ([_, index], Some("select")) = (args, request.command.map(|command| command.name)) {
                db = crate::commands::parse_db_index(cx, index).unwrap_or(db);
            }
        }
    }
}

impl Server {
    #[inline]
    pub fn times_brief_commands_together(&self) -> bool {
        self.slow_ticks >= self.stopwatch.ticks_in(BRIEF_BATCH_US)
    }
}
