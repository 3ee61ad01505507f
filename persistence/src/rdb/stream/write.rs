//! Writes a stream as the lowest type that holds it.

use std::io::{self, Write};

use super::node::{Draft, Splitter};
use super::{Consumer, Delivery, Group, Id, Summary};
use crate::rdb::{Attributes, Element, Version, Writer, codes};

/// The format gives the number of a stream's nodes before them, so its entries are walked once to count.
#[derive(Default)]
pub struct Tally {
    splitter: Splitter,
    node_count: u64,
    len: u64,
    first_id: Option<Id>,
}

impl Tally {
    pub fn add<'a>(
        &mut self,
        id: Id,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
    ) {
        self.node_count += u64::from(self.splitter.begins_node(fields));
        self.len += 1;
        self.first_id.get_or_insert(id);
    }
}

/// A stream whose entries are being written.
pub struct OpenStream<'a> {
    tally: Tally,
    draft: Draft<'a>,
    summary: Summary,
    is_plain: bool,
    group_count: u64,
}

impl<W: Write> Writer<W> {
    /// [`Self::stream_entry`] follows for each entry, then [`Self::end_entries`], and then
    /// [`Self::stream_group`] for each group.
    pub fn begin_stream<'a>(
        &mut self,
        key: &[u8],
        attributes: Attributes,
        tally: Tally,
        summary: Summary,
        (group_count, has_consumers): (usize, bool),
    ) -> io::Result<OpenStream<'a>> {
        let is_plain =
            group_count == 0 && summary.entries_added == tally.len && summary.max_deleted_id == Id::default();
        let (value_type, version) = match (has_consumers && self.keeps_consumer_activity(), is_plain) {
            (true, _) => (codes::STREAM_ACTIVITY, Version::Streams),
            (false, false) => (codes::STREAM_COUNTERS, Version::StreamCounters),
            (false, true) => (codes::STREAM, Version::Classic),
        };
        self.key(key, attributes, value_type)?;
        self.require(version)?;
        self.output.length(tally.node_count);
        let tally = Tally { splitter: Splitter::default(), ..tally };
        Ok(OpenStream { tally, draft: Draft::default(), summary, is_plain, group_count: group_count as u64 })
    }

    pub fn stream_entry<'a>(
        &mut self,
        stream: &mut OpenStream<'a>,
        id: Id,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
    ) -> io::Result<()> {
        if stream.tally.splitter.begins_node(fields.clone()) {
            self.node(&mut stream.draft)?;
        }
        stream.draft.push(id, fields);
        Ok(())
    }

    pub fn end_entries(&mut self, stream: &mut OpenStream<'_>) -> io::Result<()> {
        self.node(&mut stream.draft)?;
        self.output.length(stream.tally.len);
        self.id_in_lengths(stream.summary.last_id);
        if !stream.is_plain {
            self.id_in_lengths(stream.tally.first_id.unwrap_or_default());
            self.id_in_lengths(stream.summary.max_deleted_id);
            self.output.length(stream.summary.entries_added);
        }
        self.output.length(stream.group_count);
        self.owed = stream.group_count;
        Ok(())
    }

    /// Writes a group with its deliveries, in order of id. [`Self::stream_consumer`] follows for each consumer.
    pub fn stream_group(
        &mut self,
        group: Group<'_>,
        (delivery_count, mut deliveries): (usize, impl Iterator<Item = Delivery>),
        consumer_count: usize,
    ) -> io::Result<()> {
        self.pay(1)?;
        self.output.make_room()?;
        self.element(group.name)?;
        self.id_in_lengths(group.last_delivered_id);
        self.output.length(group.entries_read.unwrap_or(u64::MAX));
        self.output.length(delivery_count as u64);
        self.owed += (delivery_count + consumer_count) as u64;
        deliveries.try_for_each(|delivery| {
            self.pending_id(delivery.id)?;
            self.output.raw(&delivery.delivered_ms.to_le_bytes()).map(|()| self.output.length(delivery.count))
        })?;
        self.output.length(consumer_count as u64);
        Ok(())
    }

    /// Writes a consumer with the ids of its deliveries.
    pub fn stream_consumer(
        &mut self,
        consumer: Consumer<'_>,
        (id_count, mut ids): (usize, impl Iterator<Item = Id>),
    ) -> io::Result<()> {
        self.pay(1)?;
        self.output.make_room()?;
        self.element(consumer.name)?;
        self.output.raw(&consumer.seen_ms.to_le_bytes())?;
        if self.keeps_consumer_activity() {
            self.output.raw(&consumer.active_ms.unwrap_or(-1).to_le_bytes())?;
        }
        self.output.length(id_count as u64);
        self.owed += id_count as u64;
        ids.try_for_each(|id| self.pending_id(id))
    }

    fn node(&mut self, draft: &mut Draft<'_>) -> io::Result<()> {
        let Some((master_id, listpack)) = draft.take() else { return Ok(()) };
        self.output.make_room()?;
        self.bytes(&master_id.to_bytes())?;
        self.bytes(listpack)
    }

    fn pending_id(&mut self, id: Id) -> io::Result<()> {
        self.pay(1)?;
        self.output.make_room()?;
        self.output.raw(&id.to_bytes())
    }

    fn id_in_lengths(&mut self, id: Id) {
        self.output.length(id.ms);
        self.output.length(id.sequence);
    }
}
