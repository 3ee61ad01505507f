//! A consumer group. Each pending entry is listed twice: in the group, and under its consumer.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use slab::Slab;

use super::by_id::{ById, StreamId};
use crate::collections::tree::Direction;
use crate::element::Element;

/// An entry that was delivered and has not been acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub id: StreamId,
    /// For [`Group::consumer`].
    pub consumer: usize,
    pub delivered_ms: i64,
    pub deliveries: u64,
}

impl Pending {
    #[inline]
    fn read(entry: [Element<'_>; 5]) -> Self {
        let [_, _, consumer, delivered_ms, deliveries] = entry.map(Element::number);
        Self {
            id: StreamId::of(&entry),
            consumer: consumer as usize,
            delivered_ms,
            deliveries: deliveries as u64,
        }
    }
}

#[derive(Clone)]
pub struct Consumer {
    name: Box<[u8]>,
    pub seen_ms: i64,
    /// When it was last given an entry.
    pub active_ms: Option<i64>,
    pending: ById<2, 248>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_ids(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamId> {
        self.pending.between(ids, Direction::Forward).map(|entry| StreamId::of(&entry))
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>() + 48 + 2 * self.name.len() + self.pending.memory_bytes()
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub last_delivered_id: StreamId,
    /// How many of the stream's entries come up to that id, if it is known.
    pub entries_read: Option<u64>,
    pending: ById<5, 504>,
    consumers: Slab<Consumer>,
    by_name: BTreeMap<Box<[u8]>, usize>,
    consumer_bytes: usize,
}

impl Group {
    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.pending.memory_bytes() + self.consumer_bytes
    }

    /// In order of name, each with its number.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (usize, &Consumer)> {
        self.by_name.values().map(|&number| (number, &self.consumers[number]))
    }

    #[inline]
    pub fn find_consumer(&self, name: &[u8]) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    #[inline]
    pub fn consumer(&self, number: usize) -> &Consumer {
        &self.consumers[number]
    }

    #[inline]
    pub fn edit_consumer<T>(&mut self, number: usize, edit: impl FnOnce(&mut Consumer) -> T) -> T {
        let consumer = &mut self.consumers[number];
        let before = consumer.memory_bytes();
        let outcome = edit(consumer);
        self.consumer_bytes = self.consumer_bytes - before + consumer.memory_bytes();
        outcome
    }

    /// Adds a consumer under a name that is free, and returns its number.
    pub fn add_consumer(&mut self, name: &[u8], now_ms: i64) -> usize {
        let consumer =
            Consumer { name: name.into(), seen_ms: now_ms, active_ms: None, pending: ById::default() };
        self.consumer_bytes += consumer.memory_bytes();
        let number = self.consumers.insert(consumer);
        self.by_name.insert(name.into(), number);
        number
    }

    /// Removes a consumer with its pending entries, and says how many those were.
    pub fn remove_consumer(&mut self, number: usize) -> usize {
        let consumer = self.consumers.remove(number);
        self.consumer_bytes -= consumer.memory_bytes();
        self.by_name.remove(&consumer.name);
        consumer.pending_ids(StreamId::ALL).filter(|&id| self.pending.remove(id)).count()
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    #[inline]
    pub fn pending(&self, id: StreamId) -> Option<Pending> {
        self.pending.get(id).map(Pending::read)
    }

    pub fn pending_between(
        &self,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
    ) -> impl Iterator<Item = Pending> {
        self.pending.between(ids, direction).map(Pending::read)
    }

    /// Records a delivery, taking the entry from any other consumer that had it.
    #[inline]
    pub fn set_pending(&mut self, new: Pending) {
        let [ms, sequence] = new.id.elements();
        let old_consumer = self.pending(new.id).map(|old| old.consumer);
        if old_consumer != Some(new.consumer) {
            old_consumer.map(|old| self.edit_consumer(old, |consumer| consumer.pending.remove(new.id)));
            self.edit_consumer(new.consumer, |consumer| consumer.pending.put([ms, sequence]));
        }
        let [consumer, delivered_ms, deliveries] =
            [new.consumer as i64, new.delivered_ms, new.deliveries as i64].map(Element::Int);
        self.pending.put([ms, sequence, consumer, delivered_ms, deliveries]);
    }

    /// True if the entry was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(Pending { consumer, .. }) = self.pending(id) else { return false };
        self.edit_consumer(consumer, |consumer| consumer.pending.remove(id));
        self.pending.remove(id)
    }
}
