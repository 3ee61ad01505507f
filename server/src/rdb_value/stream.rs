//! Streams, to RDB and back.

use std::io::{self, Read};

use slabline_persistence::rdb::stream::{self as saved, Delivery, Id, OpenStream, Part, Summary, Tally};
use slabline_persistence::rdb::{self, Attributes, Reader, Writer};
use slabline_storage::{Direction, Entry, Expiry, Group, Pending, Stream, StreamId};
use smallvec::SmallVec;

use super::load::stored;
use super::write::encoded;

fn saved_id(StreamId { ms, sequence }: StreamId) -> Id {
    Id { ms, sequence }
}

pub fn stored_id(Id { ms, sequence }: Id) -> StreamId {
    StreamId { ms, sequence }
}

/// Writes a stream in as many steps as the caller likes.
#[derive(Default)]
pub struct StreamEncoder<'a> {
    next_rank: usize,
    tally: Tally,
    open: Option<OpenStream<'a>>,
}

impl<'a> StreamEncoder<'a> {
    /// Counts or writes up to `step_len` entries. False once the stream and its groups are written.
    pub fn step<W: io::Write>(
        &mut self,
        writer: &mut Writer<W>,
        (key, attributes): (&[u8], Attributes),
        stream: &'a Stream,
        step_len: usize,
    ) -> io::Result<bool> {
        let ranks = self.next_rank..stream.entries.len().min(self.next_rank.saturating_add(step_len));
        self.next_rank = ranks.end;
        let is_last = ranks.end == stream.entries.len();
        let mut entries = stream
            .entries
            .range(ranks, Direction::Forward)
            .map(|(id, fields)| (saved_id(id), fields.map(|(name, value)| (encoded(name), encoded(value)))));
        let Some(open) = &mut self.open else {
            entries.for_each(|(id, fields)| self.tally.add(id, fields));
            if is_last {
                let [last_id, max_deleted_id] = [stream.last_id, stream.max_deleted_id].map(saved_id);
                let summary = Summary { last_id, max_deleted_id, entries_added: stream.entries_added };
                let groups =
                    (stream.groups().len(), stream.groups().any(|(_, group)| group.consumers().len() > 0));
                self.open = Some(writer.begin_stream(
                    key,
                    attributes,
                    std::mem::take(&mut self.tally),
                    summary,
                    groups,
                )?);
                self.next_rank = 0;
            }
            return Ok(true);
        };
        entries.try_for_each(|(id, fields)| writer.stream_entry(open, id, fields))?;
        if is_last {
            writer.end_entries(open)?;
            stream.groups().try_for_each(|(name, group)| write_group(writer, name, group))?;
        }
        Ok(!is_last)
    }
}

fn write_group<W: io::Write>(writer: &mut Writer<W>, name: &[u8], group: &Group) -> io::Result<()> {
    let (name, last_delivered_id) = (rdb::Element::Bytes(name), saved_id(group.last_delivered_id));
    let deliveries = group.pending_between(StreamId::ALL, Direction::Forward).map(|pending| Delivery {
        id: saved_id(pending.id),
        delivered_ms: pending.delivered_ms,
        count: pending.deliveries,
    });
    writer.stream_group(
        saved::Group { name, last_delivered_id, entries_read: group.entries_read },
        (group.pending_len(), deliveries),
        group.consumers().len(),
    )?;
    group.consumers().try_for_each(|(_, consumer)| {
        let name = rdb::Element::Bytes(consumer.name());
        writer.stream_consumer(
            saved::Consumer { name, seen_ms: consumer.seen_ms, active_ms: consumer.active_ms },
            (consumer.pending_len(), consumer.pending_ids(StreamId::ALL).map(saved_id)),
        )
    })
}

/// Builds a stream from its parts, in as many steps as the caller likes.
#[derive(Default)]
pub struct StreamBuilder {
    stream: Stream,
    group_name: Vec<u8>,
    group: Group,
    /// The open group's. Each becomes pending when its consumer is known.
    deliveries: Vec<Delivery>,
    consumer: usize,
}

impl StreamBuilder {
    /// Takes up to `limit` parts, and counts them. Fewer means that the stream has ended.
    pub fn read<R: Read>(&mut self, reader: &mut Reader<R>, limit: usize) -> Result<usize, rdb::Error> {
        for count in 0..limit {
            let Some(outcome) = reader.next_stream_part()?.map(|part| self.take(part)) else {
                return Ok(count);
            };
            outcome.map_err(|reason| reader.corrupt(reason))?;
        }
        Ok(limit)
    }

    fn take(&mut self, part: Part<'_>) -> Result<(), &'static str> {
        let Self { stream, group, .. } = self;
        match part {
            Part::Entry(id, fields) => {
                let fields: SmallVec<[_; 8]> = fields.iter().copied().map(stored).collect();
                stream.entries.push(stored_id(id), &fields);
            }
            Part::Summary(Summary { last_id, max_deleted_id, entries_added }) => {
                (stream.last_id, stream.max_deleted_id) = (stored_id(last_id), stored_id(max_deleted_id));
                stream.entries_added = entries_added;
            }
            Part::Group { group: saved::Group { name, last_delivered_id, entries_read }, has_counter } => {
                (self.group_name, group.last_delivered_id) = (name.to_vec(), stored_id(last_delivered_id));
                group.entries_read = if has_counter {
                    entries_read
                } else {
                    stream.history().count_up_to(group.last_delivered_id)
                };
            }
            Part::Delivery(delivery) => self.deliveries.push(delivery),
            Part::Consumer(saved::Consumer { name, seen_ms, active_ms }) => {
                let name = name.to_vec();
                if group.find_consumer(&name).is_some() {
                    return Err("a consumer comes twice");
                }
                self.consumer = group.add_consumer(&name, seen_ms);
                group.edit_consumer(self.consumer, |consumer| consumer.active_ms = active_ms);
            }
            Part::Owned(id) => {
                let found = self.deliveries.binary_search_by_key(&id, |delivery| delivery.id);
                let delivery =
                    self.deliveries[found.or(Err("a consumer has an entry that is not pending"))?];
                let (id, len) = (stored_id(id), group.pending_len());
                let Delivery { delivered_ms, count: deliveries, .. } = delivery;
                group.set_pending(Pending { id, consumer: self.consumer, delivered_ms, deliveries });
                if group.pending_len() == len {
                    return Err("a pending entry is given out twice");
                }
            }
            Part::GroupEnd => {
                if group.pending_len() != std::mem::take(&mut self.deliveries).len() {
                    return Err("a pending entry has no consumer");
                }
                if stream.group(&self.group_name).is_some() {
                    return Err("a consumer group comes twice");
                }
                stream.add_group(&self.group_name, std::mem::take(group));
            }
        }
        Ok(())
    }

    /// Replaces any value and deadline of the key.
    pub fn finish(self, entry: &mut Entry<'_>, expiry: Expiry) {
        entry.put(self.stream.into());
        if let Expiry::At(deadline_ms) = expiry {
            entry.set_deadline(Some(deadline_ms));
        }
    }
}
