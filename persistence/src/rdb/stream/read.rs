//! Turns every type of stream into a sequence of [`Part`]s.

use std::io::Read;

use super::node::Node;
use super::{Consumer, Delivery, Group, Id, Part, Summary};
use crate::rdb::cursor::{Cursor, Input, Text};
use crate::rdb::{Error, ErrorKind, codes};
use crate::window::Stop;

const MALFORMED: ErrorKind = ErrorKind::Corrupt("a stream's node is malformed");

/// The store may copy names into each entry, so a small node could otherwise ask for any amount of memory.
const MAX_EXPANSION: u64 = 1024;

/// What comes next, and how many of them. `None` is a count that has yet to be read.
#[derive(Debug, Clone, Copy)]
enum Next {
    Nodes(Option<u64>),
    Groups,
    Deliveries(u64),
    Consumers,
    Owned(u64),
    Nothing,
}

/// The reader's place inside a stream. It moves only after a successful parse.
#[derive(Debug)]
pub struct StreamParts {
    value_type: u8,
    next: Next,
    node: Option<(Text, Node)>,
    len: u64,
    /// Of the latest entry, or the latest delivery in the group.
    latest_id: Option<Id>,
    groups_left: u64,
    consumers_left: u64,
}

fn id_in_lengths(cursor: &mut Cursor<'_>) -> Result<Id, Stop> {
    Ok(Id { ms: cursor.length()?, sequence: cursor.length()? })
}

fn time(cursor: &mut Cursor<'_>) -> Result<i64, Stop> {
    cursor.array().map(i64::from_le_bytes)
}

fn counter(cursor: &mut Cursor<'_>) -> Result<u64, Stop> {
    Ok(cursor.length()?.min(i64::MAX as u64))
}

fn unsupported<R: Read>(input: &Input<R>, what: &str) -> Error {
    input.error(ErrorKind::Unsupported(format!("a stream {what}")))
}

impl StreamParts {
    /// `None` if the type is not that of a stream.
    pub fn begin(value_type: u8, is_valkey: bool) -> Option<Box<Self>> {
        let is_stream = match value_type {
            codes::STREAM | codes::STREAM_COUNTERS | codes::STREAM_ACTIVITY => true,
            codes::STREAM_PRODUCERS | codes::STREAM_RELEASES => !is_valkey,
            _ => false,
        };
        let next = Next::Nodes(None);
        is_stream.then(|| {
            Box::new(Self {
                value_type,
                next,
                node: None,
                len: 0,
                latest_id: None,
                groups_left: 0,
                consumers_left: 0,
            })
        })
    }

    pub fn next<'a, R: Read>(&mut self, input: &'a mut Input<R>) -> Result<Option<Part<'a>>, Error> {
        loop {
            if let Some((text, node)) = &mut self.node {
                if node.has_more(input.container(*text)).ok_or_else(|| input.error(MALFORMED))? {
                    let (id, fields) =
                        node.next_live(input.container(*text)).ok_or_else(|| input.error(MALFORMED))?;
                    self.len += 1;
                    return self.check_order(id, input).map(|()| Some(Part::Entry(id, fields)));
                }
                self.node = None;
            }
            self.next = match self.next {
                Next::Nodes(None) => Next::Nodes(Some(input.parse(|cursor| cursor.length())?)),
                Next::Nodes(Some(0)) => return self.summary(input).map(Some),
                Next::Nodes(Some(left)) => self.open_node(input).map(|()| Next::Nodes(Some(left - 1)))?,
                Next::Groups if self.groups_left == 0 => {
                    self.pass_producers(input).map(|()| Next::Nothing)?
                }
                Next::Groups => return self.group(input).map(Some),
                Next::Deliveries(0) => {
                    self.consumers_left = input.parse(|cursor| cursor.length())?;
                    Next::Consumers
                }
                Next::Deliveries(left) => {
                    let delivery = input.parse(|cursor| {
                        Ok(Delivery {
                            id: Id::from_bytes(cursor.array()?),
                            delivered_ms: time(cursor)?,
                            count: counter(cursor)?,
                        })
                    })?;
                    self.next = Next::Deliveries(left - 1);
                    return self.check_order(delivery.id, input).map(|()| Some(Part::Delivery(delivery)));
                }
                Next::Consumers if self.consumers_left == 0 => return self.end_group(input).map(Some),
                Next::Consumers => return self.consumer(input).map(Some),
                Next::Owned(0) => Next::Consumers,
                Next::Owned(left) => {
                    let id = Id::from_bytes(input.parse(|cursor| cursor.array())?);
                    self.next = Next::Owned(left - 1);
                    return Ok(Some(Part::Owned(id)));
                }
                Next::Nothing => return Ok(None),
            };
        }
    }

    fn check_order<R: Read>(&mut self, id: Id, input: &Input<R>) -> Result<(), Error> {
        if self.latest_id.replace(id) >= Some(id) {
            return Err(input.error(ErrorKind::Corrupt("a stream's ids are out of order")));
        }
        Ok(())
    }

    fn open_node<R: Read>(&mut self, input: &mut Input<R>) -> Result<(), Error> {
        let (master_id, text) = input.parse(|cursor| Ok((cursor.string()?, cursor.string()?)))?;
        let bytes = input.container(text);
        let node = Node::open(input.container(master_id), bytes).ok_or_else(|| input.error(MALFORMED))?;
        if node.repeated_bytes / MAX_EXPANSION > bytes.len() as u64 {
            return Err(unsupported(input, "with over a thousand entries with long field names in one node"));
        }
        self.node = Some((text, node));
        Ok(())
    }

    fn summary<'a, R: Read>(&mut self, input: &mut Input<R>) -> Result<Part<'a>, Error> {
        let summary;
        (summary, self.groups_left) = input.parse(|cursor| {
            let (len, last_id) = (cursor.length()?, id_in_lengths(cursor)?);
            let mut summary = Summary { last_id, max_deleted_id: Id::default(), entries_added: len };
            if self.value_type >= codes::STREAM_COUNTERS {
                let _first_id = id_in_lengths(cursor)?;
                (summary.max_deleted_id, summary.entries_added) = (id_in_lengths(cursor)?, counter(cursor)?);
            }
            if len != self.len || summary.entries_added < len || Some(last_id) < self.latest_id {
                return Err(Stop::Bad("a stream's length or last id does not match its entries"));
            }
            Ok((summary, cursor.length()?))
        })?;
        self.next = Next::Groups;
        Ok(Part::Summary(summary))
    }

    fn group<'a, R: Read>(&mut self, input: &'a mut Input<R>) -> Result<Part<'a>, Error> {
        let has_counter = self.value_type >= codes::STREAM_COUNTERS;
        let (name, last_delivered_id, entries_read, deliveries) = input.parse(|cursor| {
            let (name, id) = (cursor.string()?, id_in_lengths(cursor)?);
            Ok((name, id, has_counter.then(|| cursor.length()).transpose()?, cursor.length()?))
        })?;
        (self.next, self.latest_id, self.groups_left) =
            (Next::Deliveries(deliveries), None, self.groups_left - 1);
        let entries_read = entries_read.filter(|&count| count as i64 >= 0);
        Ok(Part::Group {
            group: Group { name: input.element(name), last_delivered_id, entries_read },
            has_counter,
        })
    }

    fn consumer<'a, R: Read>(&mut self, input: &'a mut Input<R>) -> Result<Part<'a>, Error> {
        let (name, seen_ms, active_ms, owned) = input.parse(|cursor| {
            let (name, seen_ms) = (cursor.string()?, time(cursor)?);
            let active_ms = if self.value_type >= codes::STREAM_ACTIVITY { time(cursor)? } else { seen_ms };
            Ok((name, seen_ms, active_ms, cursor.length()?))
        })?;
        (self.next, self.consumers_left) = (Next::Owned(owned), self.consumers_left - 1);
        let active_ms = (active_ms != -1).then_some(active_ms);
        Ok(Part::Consumer(Consumer { name: input.element(name), seen_ms, active_ms }))
    }

    fn end_group<'a, R: Read>(&mut self, input: &mut Input<R>) -> Result<Part<'a>, Error> {
        if self.value_type >= codes::STREAM_RELEASES && input.parse(|cursor| cursor.length())? > 0 {
            return Err(unsupported(
                input,
                "with entries released by XNACK; claim or acknowledge them first",
            ));
        }
        self.next = Next::Groups;
        Ok(Part::GroupEnd)
    }

    /// Without producers, the limits before them and the statistics after them say nothing of the data.
    fn pass_producers<R: Read>(&self, input: &mut Input<R>) -> Result<(), Error> {
        let has_producers = |cursor: &mut Cursor<'_>| {
            let (_duration, _max_size) = (cursor.length()?, cursor.length()?);
            Ok(cursor.length()? > 0 || cursor.length().and_then(|_| cursor.length()).map(|_| false)?)
        };
        if self.value_type >= codes::STREAM_PRODUCERS && input.parse(has_producers)? {
            return Err(unsupported(input, "that remembers XADD IDMP requests; let them expire first"));
        }
        Ok(())
    }
}
