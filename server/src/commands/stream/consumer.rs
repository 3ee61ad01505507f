//! A consumer's visit to its group: what reading and claiming have in common.

use slabline_protocol::Reply;
use slabline_storage::{Entries, Group, History, Pending, StreamId, Text};

use super::id;
use super::record::Record;
use crate::commands::prelude::*;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

pub struct Visit<'a> {
    pub group: &'a mut Group,
    pub history: History,
    pub consumer: usize,
    pub now_ms: i64,
    /// Whether the consumer has been given an entry that it did not just have.
    pub is_active: bool,
    group_name: &'a [u8],
    record: &'a mut Record,
}

impl Visit<'_> {
    /// Makes an entry pending for the consumer.
    #[inline]
    pub fn deliver(&mut self, id: StreamId, delivered_ms: i64, deliveries: u64) {
        // The count must stay a number that RESP and the log can carry.
        let deliveries = deliveries.min(i64::MAX as u64);
        let pending = Pending { id, consumer: self.consumer, delivered_ms, deliveries };
        self.group.set_pending(pending);
        self.record.delivered(pending);
    }

    /// Drops what is pending of an entry that has been deleted.
    pub fn forget(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.record.acknowledged(self.group_name, id);
        }
    }
}

impl Member<'_> {
    /// Runs `work` for the consumer, which is created if need be, and logs what it did. The group must exist.
    #[inline]
    pub fn visit<T>(
        self,
        cx: &mut Context<'_>,
        key: Key<'_>,
        work: impl FnOnce(&mut Visit<'_>, &Entries, &mut Reply) -> T,
    ) -> Outcome<T> {
        let (now_ms, mut record) = (cx.store.now_ms(), Record::new(cx));
        let mut stream = cx.store.entry(key).stream()?;
        let history = stream.view().ok_or(Error::NO_SUCH_KEY)?.history();
        let (outcome, is_new, old_id, last_id, entries_read) =
            stream.edit_group(self.group, |group, entries| {
                let (known, old_id) = (group.find_consumer(self.consumer), group.last_delivered_id);
                let consumer = known.unwrap_or_else(|| group.add_consumer(self.consumer, now_ms));
                let (group_name, record) = (self.group, &mut record);
                let mut visit =
                    Visit { group, history, consumer, now_ms, is_active: false, group_name, record };
                let (outcome, is_active) = (work(&mut visit, entries, cx.reply), visit.is_active);
                group.edit_consumer(consumer, |consumer| {
                    consumer.seen_ms = now_ms;
                    consumer.active_ms = is_active.then_some(now_ms).or(consumer.active_ms);
                });
                (outcome, known.is_none(), old_id, group.last_delivered_id, group.entries_read)
            });

        if is_new || last_id != old_id {
            cx.store.journal().count_write();
        }
        if is_new {
            cx.log(&[b"XGROUP", b"CREATECONSUMER", key.bytes, self.group, self.consumer]);
        }
        record.log_deliveries(cx, [key.bytes, self.group, self.consumer], last_id);
        if last_id != old_id && cx.is_logging() {
            let entries_read = Text::from(entries_read.map_or(-1, |count| count as i64));
            cx.log(&[
                b"XGROUP",
                b"SETID",
                key.bytes,
                self.group,
                &id::text(last_id),
                b"ENTRIESREAD",
                &entries_read,
            ]);
        }
        record.finish(cx, key.bytes);
        Ok(outcome)
    }
}
