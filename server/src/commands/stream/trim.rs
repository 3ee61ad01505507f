//! Removing the oldest entries.
//!
//! With `~`, Redis removes whole nodes of its tree. Our pages have other sizes, so we stop where the
//! number of entries that the stream has lost is a multiple of `stream-node-max-entries`. That is where a
//! node would end.

use slabline_storage::{Direction, Stream, StreamId, StreamMut, Text};

use super::record::Record;
use super::remove::References;
use super::{id, read_natural};
use crate::args::Keyword;
use crate::commands::prelude::*;
use crate::engine::Mode;

/// Without `LIMIT`, `~` removes at most this many steps, and at most this many entries.
const DEFAULT_STEPS: usize = 100;
const MAX_DEFAULT_LIMIT: usize = 1_000_000;

#[derive(Clone, Copy)]
enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads the option that `word` begins. False if it begins none.
    #[inline]
    pub fn read(&mut self, word: &[u8], args: &mut Args<'_>) -> Outcome<bool> {
        match &*Keyword::new(word) {
            kind @ (b"maxlen" | b"minid") if !args.rest().is_empty() => {
                if self.threshold.is_some() {
                    return Err(misuse("MAXLEN and MINID options at the same time are not compatible"));
                }
                self.is_approximate = args.len() > 1 && !args.take_keyword("=") && args.take_keyword("~");
                self.threshold = Some(match kind {
                    b"maxlen" => {
                        Threshold::MaxLen(read_natural(args, "ERR The MAXLEN argument must be >= 0.")?)
                    }
                    _ => Threshold::MinId(id::parse(args.bytes()?)?),
                });
            }
            b"limit" if !args.rest().is_empty() => {
                self.limit = Some(read_natural(args, "ERR The LIMIT argument must be >= 0.")?);
            }
            word => return Ok(References::read(word, &mut self.references)),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(&self, cx: &Context<'_>, needs_threshold: bool) -> Outcome<Option<Trim>> {
        if self.threshold.is_none() && self.limit > Some(0) {
            return Err(misuse("LIMIT cannot be used without specifying a trimming strategy"));
        }
        if self.threshold.is_none() && needs_threshold {
            return Err(misuse("XTRIM must be called with a trimming strategy"));
        }
        // Redis logs `~` as `=`, and leaves the limit standing.
        if self.limit.is_some() && !self.is_approximate && !cx.session.mode.contains(Mode::REPLAYING) {
            return Err(misuse("LIMIT cannot be used without the special ~ option"));
        }
        Ok(self.threshold.map(|threshold| {
            let references = self.references.unwrap_or_default();
            if !self.is_approximate {
                return Trim { threshold, references, step: 1, limit: usize::MAX };
            }
            let step = node_entries(cx);
            let limit =
                self.limit.unwrap_or(step.saturating_mul(DEFAULT_STEPS).min(MAX_DEFAULT_LIMIT.max(step)));
            // As in Redis, entries whose references matter are taken one by one.
            let step = if references == References::Keep { step } else { 1 };
            Trim { threshold, references, step, limit: if limit == 0 { usize::MAX } else { limit } }
        }))
    }
}

/// How many entries Redis would keep in a node.
#[inline]
pub fn node_entries(cx: &Context<'_>) -> usize {
    match cx.server.config.stream_node_max_entries {
        0 => 100,
        entries => entries,
    }
}

fn misuse(how: &str) -> Error {
    Error::new(format!("ERR syntax error, {how}"))
}

#[derive(Clone, Copy)]
pub struct Trim {
    threshold: Threshold,
    references: References,
    step: usize,
    limit: usize,
}

#[derive(Default)]
pub struct Trimmed {
    pub count: usize,
    /// The `MAXLEN` to log, before the record, if entries were cut off the front.
    pub kept_len: Option<usize>,
}

impl Trim {
    /// How many entries are to go.
    #[inline]
    fn excess(&self, stream: &Stream) -> usize {
        let excess = match self.threshold {
            Threshold::MaxLen(len) => stream.entries.len().saturating_sub(len),
            Threshold::MinId(id) => stream.entries.count_before(id),
        };
        match excess.min(self.limit) {
            all if all == stream.entries.len() => all,
            some => {
                let gone = stream.entries_added.saturating_sub(stream.entries.len() as u64);
                some.saturating_sub(((gone + some as u64) % self.step as u64) as usize)
            }
        }
    }

    #[inline]
    pub fn apply(&self, stream: &mut StreamMut<'_>, record: &mut Record) -> Trimmed {
        let Some(view) = stream.view() else { return Trimmed::default() };
        let (len, mut front @ 1.., mut scattered) = (view.entries.len(), self.excess(view), Vec::new())
        else {
            return Trimmed::default();
        };
        match self.references {
            References::Delete if view.groups().len() > 0 => stream.change(|stream| {
                let last = stream.entries.range(front - 1..front, Direction::Forward).next();
                let ids = StreamId::MIN..=last.map_or(StreamId::MIN, |(id, _)| id);
                stream.drop_references(ids, true, |group, id| record.acknowledged(group, id));
            }),
            References::Respect if view.groups().len() > 0 => {
                (front, scattered) = self.unreferenced(view, front)
            }
            _ => {}
        }
        stream.trim(front);
        for &id in &scattered {
            stream.change(|stream| stream.delete(id));
            record.deleted(id);
        }
        Trimmed { count: front + scattered.len(), kept_len: (front > 0).then_some(len - front) }
    }

    /// Up to `count` entries that no group needs: how many stand at the front, and the ids of the others.
    fn unreferenced(&self, stream: &Stream, count: usize) -> (usize, Vec<StreamId>) {
        let read_by_all = stream.groups().map(|(_, group)| group.last_delivered_id).min().unwrap_or_default();
        let ids = stream.entries.between(StreamId::MIN..=read_by_all, Direction::Forward).map(|(id, _)| id);
        let free = ids
            .take_while(|&id| !matches!(self.threshold, Threshold::MinId(least) if id >= least))
            .enumerate()
            .filter(|&(_, id)| !stream.is_referenced(id));
        let (mut front, mut scattered) = (0, Vec::new());
        for (rank, id) in free.take(count) {
            if rank == front { front += 1 } else { scattered.push(id) }
        }
        (front, scattered)
    }
}

pub fn xtrim(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut options) = (args.key()?, TrimOptions::default());
    while let Some(word) = args.next() {
        if !options.read(word, &mut args)? {
            return Err(Error::SYNTAX);
        }
    }
    let (trim, mut record) = (options.finish(cx, true)?, Record::new(cx));
    let mut stream = cx.store.entry(key).stream()?;
    let trimmed = trim.map(|trim| trim.apply(&mut stream, &mut record)).unwrap_or_default();
    if let Some(len) = trimmed.kept_len {
        cx.log(&[b"XTRIM", key.bytes, b"MAXLEN", b"=", &Text::from(len as i64)]);
    }
    record.finish(cx, key.bytes);
    cx.reply.count(trimmed.count);
    Ok(())
}
