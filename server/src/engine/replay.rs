//! Runs commands that come from the log, through the same batches and dispatcher as any client's.

use std::ops::Range;
use std::path::Path;

use slabline_protocol::{Limits, Parsed, parse_request};

use super::batch::{Next, Requests};
use super::{Client, Engine, Mode};
use crate::config::Config;
use crate::error::Error;

const LIMITS: Limits = Limits::new(usize::MAX / 2);

/// The log's side of the conversation: its database, and a transaction that spans chunks.
pub struct Replayer(Box<Client>);

impl Default for Replayer {
    fn default() -> Self {
        let mut client = Box::<Client>::default();
        (client.session.key, client.session.mode) = (usize::MAX, Mode::REPLAYING);
        Self(client)
    }
}

impl Replayer {
    pub fn begin_file(&mut self) {
        self.0.session.db = 0;
    }

    /// A log must not end in this state: the writes appended to it would be queued, and lost.
    pub fn is_in_transaction(&self) -> bool {
        self.0.session.mode.contains(Mode::MULTI)
    }

    /// The place of the first of these whole commands that `is_wanted`.
    pub fn find(
        commands: &[u8],
        mut is_wanted: impl FnMut(&Range<usize>, &[&[u8]]) -> bool,
    ) -> Option<Range<usize>> {
        let (mut request, mut place) = (Vec::new(), 0..0);
        while let Ok(Parsed::Request { len }) = parse_request(&commands[place.end..], &LIMITS, &mut request) {
            place = place.end..place.end + len;
            if is_wanted(&place, &request) {
                return Some(place);
            }
            request.clear();
        }
        None
    }

    /// Finds what would fail whatever the data: an unknown command, or a wrong number of arguments.
    pub fn verify(config: &Config, commands: &[u8]) -> Result<(), Failure> {
        let (table, mut error) = (config.commands.for_replay(), None);
        let mut announced = None;
        let found = Self::find(commands, |_, request| {
            let command = announced.take().or_else(|| table.resolve(request));
            announced = command.and_then(|command| super::renamed::announced(command, request.last()?));
            error = match command {
                None => Some(Error::fixed("ERR unknown command")),
                Some(command) => (!command.accepts_len(request.len())).then(|| Error::arity(command.name)),
            };
            error.is_some()
        });
        found
            .zip(error)
            .map_or(Ok(()), |(place, error)| Err(Failure::at(commands, place.start, place.end, error)))
    }

    /// Runs whole commands. One that fails ends the replay, since going on would lose its data unseen.
    pub fn run(&mut self, engine: &mut Engine<'_>, commands: &[u8]) -> Result<(), Failure> {
        let (mut requests, mut position) = (Requests::default(), 0);
        let table = engine.server.config.commands.for_replay();
        let mut cx = engine.context(&mut self.0, None);
        while position < commands.len() {
            requests.truncate(0);
            let first = position;
            let batch = requests.parse(commands, position, &LIMITS, &table, cx.store);
            if batch.requests.is_empty() && !matches!(batch.next, Next::MoreInput) {
                return Err(Failure::at(commands, first, first, Error::fixed("ERR malformed command")));
            }
            requests.prefetch(cx.store);
            let start = cx.reply.mark();
            requests.run(batch.requests, &mut cx, &mut position, u64::MAX);
            super::long_reply::discard_since(cx.reply, start, cx.store);
            if let Some(error) = cx.session.replay_error.take() {
                return Err(Failure::at(commands, first, position, error));
            }
            if cx.session.is_closing() {
                return Err(Failure::at(
                    commands,
                    first,
                    position,
                    Error::fixed("ERR it ends the connection"),
                ));
            }
        }
        Ok(())
    }
}

/// A command that failed, or that could not be read.
#[derive(Debug)]
pub struct Failure {
    /// Where it starts in the bytes that were run.
    start: usize,
    name: Vec<u8>,
    error: Error,
}

impl Failure {
    /// Of the command that ends at `end` or is the first to pass it, among those from `start` on.
    fn at(commands: &[u8], start: usize, end: usize, error: Error) -> Self {
        const MAX_NAME_BYTES: usize = 64;
        let (mut name, mut last_end) = (Vec::new(), start);
        let found = Replayer::find(&commands[start..], |command, request| {
            last_end = start + command.end;
            name = request.first().map_or(Vec::new(), |name| name[..name.len().min(MAX_NAME_BYTES)].to_vec());
            last_end >= end
        });
        match found {
            Some(command) => Self { start: start + command.start, name, error },
            None => Self { start: last_end, name: Vec::new(), error },
        }
    }

    /// `offset` is where the bytes that were run stand in their file.
    pub fn describe(&self, path: &Path, offset: u64) -> String {
        let (name, text) = (self.name.escape_ascii(), self.error.text());
        // That error goes on to quote the arguments, which are users' data.
        let cause = match () {
            _ if text.starts_with(b"ERR unknown command") => format!("{name} is an unknown command"),
            _ if self.name.is_empty() => text.escape_ascii().to_string(),
            _ if self.name.eq_ignore_ascii_case(b"exec") => {
                format!("a command of the transaction that ends here fails: {}", text.escape_ascii())
            }
            _ => format!("the command {name} fails: {}", text.escape_ascii()),
        };
        format!("{}, offset {}: {cause}", path.display(), offset + self.start as u64)
    }
}
