//! Batches of memcached's requests. Once parsed, they are prefetched and run like any others.

use slabline_protocol::Limits;
use slabline_protocol::memcached::{Framed, TOO_LARGE, UNKNOWN, parse_request};
use slabline_storage::Store;

use super::{BATCH_LEN, Batch, Next, Requests};
use crate::engine::Context;
use crate::memcached::{self, ROWS};
use crate::table::{Command, Table};

/// A request whose key came in base64, so that its arguments cannot borrow the input. It runs by itself.
pub struct Decoded {
    command: &'static Command,
    words: Vec<Vec<u8>>,
    end: usize,
}

impl Decoded {
    /// As [`Requests::run`].
    pub fn run(&self, cx: &mut Context<'_>, position: &mut usize, turn_end: u64) -> bool {
        let args = self.words.iter().map(Vec::as_slice).collect();
        Requests::of_resolved(Some(self.command), args, self.end).run(0..1, cx, position, turn_end)
    }
}

impl<'a> Requests<'a> {
    /// As [`Self::parse`]. The last request may end past the input, if its data is to be skipped.
    #[inline(never)]
    pub(super) fn parse_memcached(
        &mut self,
        input: &'a [u8],
        mut position: usize,
        limits: &Limits,
        table: &Table,
        store: &Store,
    ) -> Batch {
        let (start, max_keys) = (self.requests.len(), self.key_hashes.len() + BATCH_LEN);
        // A login changes how the next request is read.
        let max_requests = start + if limits.is_authenticated() { BATCH_LEN } else { 1 };
        let (rows, mut offered_id) = (&*ROWS, usize::MAX);
        let next = loop {
            if position >= input.len()
                || self.requests.len() >= max_requests
                || self.key_hashes.len() >= max_keys
            {
                break Next::MoreInput;
            }
            let first = self.args.len();
            let (found, noreply, len) = match parse_request(&input[position..], limits, &mut self.args) {
                Ok(Framed::Request { verb, noreply, len }) => (
                    Ok(memcached::choose(verb, &self.args[first..], limits.is_authenticated())),
                    noreply,
                    len,
                ),
                Ok(Framed::Oversized { verb, noreply, len }) => (
                    memcached::choose_for_oversized(verb, &self.args[first..]).ok_or(TOO_LARGE),
                    noreply,
                    len,
                ),
                Ok(Framed::Refused { error, noreply, len }) => (Err(error), noreply, len),
                Ok(Framed::Partial(partial)) => break Next::Partial(partial),
                Err(error) => break Next::Malformed(error),
            };
            position += len;
            let mut found = found.map(|choice| (rows.get(choice.row, noreply), choice.has_encoded_key));
            if let Ok((command, _)) = found
                && command.id != offered_id
            {
                if memcached::is_offered(command, table) {
                    offered_id = command.id;
                } else {
                    found = Err(UNKNOWN);
                }
            }
            if let Ok((command, true)) = found {
                match memcached::with_decoded_key(&self.args[first..]) {
                    Ok(words) => {
                        self.args.truncate(first);
                        break Next::Decoded(Box::new(Decoded { command, words, end: position }));
                    }
                    Err(error) => found = Err(error),
                }
            }
            if let Err(error) = found {
                // See `Context::refusal_of_memcached_request`.
                self.args.push(if noreply { b"" } else { error.as_bytes() });
            }
            let command = found.ok().map(|(command, _)| command);
            self.push(command, first, len, position);
            match command {
                Some(&Command { only_key: Some(at), .. }) => self.prefetch_bucket(first + at, store),
                Some(command) => self.prefetch_buckets(command, first, store),
                None => {}
            }
        };
        Batch { requests: start..self.requests.len(), next, has_script: false }
    }
}
