//! Writes a stream as the lowest type that holds it.

use std::io::{self, Write};

use super::node::{Draft, Splitter};
use super::{Consumer, Delivery, Group, Id, Summary};
use crate::rdb::{Attributes, Element, Version, Writer, codes};

impl<W: Write> Writer<W> {
    /// Writes a stream's entries, which are walked twice. [`Self::stream_group`] follows for each group.
    pub fn stream<'a, E, F>(
        &mut self,
        key: &[u8],
        attributes: Attributes,
        entries: impl Fn() -> E,
        summary: Summary,
        (group_count, has_consumers): (usize, bool),
    ) -> io::Result<()>
    where
        E: Iterator<Item = (Id, F)>,
        F: ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
    {
        let (mut splitter, mut node_count, mut len) = (Splitter::default(), 0, 0);
        for (_, fields) in entries() {
            (node_count, len) = (node_count + u64::from(splitter.begins_node(fields)), len + 1);
        }
        let is_plain =
            group_count == 0 && summary.entries_added == len && summary.max_deleted_id == Id::default();
        let (value_type, version) = match (has_consumers, is_plain) {
            (true, _) => (codes::STREAM_ACTIVITY, Version::Streams),
            (false, false) => (codes::STREAM_COUNTERS, Version::StreamCounters),
            (false, true) => (codes::STREAM, Version::Classic),
        };
        self.key(key, attributes, value_type)?;
        self.require(version)?;

        self.output.length(node_count);
        let (mut splitter, mut draft) = (Splitter::default(), Draft::default());
        for (id, fields) in entries() {
            if splitter.begins_node(fields.clone()) {
                self.node(&mut draft)?;
            }
            draft.push(id, fields);
        }
        self.node(&mut draft)?;

        self.output.length(len);
        self.id_in_lengths(summary.last_id);
        if value_type != codes::STREAM {
            self.id_in_lengths(entries().next().map(|(id, _)| id).unwrap_or_default());
            self.id_in_lengths(summary.max_deleted_id);
            self.output.length(summary.entries_added);
        }
        self.output.length(group_count as u64);
        self.owed = group_count as u64;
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
        self.output.raw(&consumer.active_ms.unwrap_or(-1).to_le_bytes())?;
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
