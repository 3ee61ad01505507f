//! What a command did to a stream and its groups, put in the commands that every Redis since 7.0 replays.

use std::collections::BTreeMap;

use slabline_storage::{Pending, StreamId, Text};
use smallvec::SmallVec;

use super::id::{self, IdText, Ids};
use crate::engine::Context;

/// Keeps a logged command short, however much was done.
const IDS_PER_COMMAND: usize = 1000;

/// Gathered while the stream is borrowed, and logged afterwards.
#[derive(Default)]
pub struct Record {
    is_logging: bool,
    has_changes: bool,
    deliveries: SmallVec<[Pending; 4]>,
    acknowledged: BTreeMap<Box<[u8]>, Ids>,
    deleted: Vec<StreamId>,
}

impl Record {
    #[inline]
    pub fn new(cx: &Context<'_>) -> Self {
        Self { is_logging: cx.is_logging(), ..Self::default() }
    }

    /// Notes that something changed, and says whether the details are wanted.
    #[inline]
    fn wants_details(&mut self) -> bool {
        self.has_changes = true;
        self.is_logging
    }

    #[inline]
    pub fn delivered(&mut self, pending: Pending) {
        if self.wants_details() {
            self.deliveries.push(pending);
        }
    }

    #[inline]
    pub fn acknowledged(&mut self, group: &[u8], id: StreamId) {
        if self.wants_details() {
            match self.acknowledged.get_mut(group) {
                Some(ids) => ids.push(id),
                None => _ = self.acknowledged.insert(group.into(), Ids::from_slice(&[id])),
            }
        }
    }

    #[inline]
    pub fn deleted(&mut self, id: StreamId) {
        if self.wants_details() {
            self.deleted.push(id);
        }
    }

    /// Logs the deliveries, which all went to one consumer. `last_id` is the group's.
    #[inline]
    pub fn log_deliveries(
        &self,
        cx: &mut Context<'_>,
        [key, group, consumer]: [&[u8]; 3],
        last_id: StreamId,
    ) {
        for alike in
            self.deliveries.chunk_by(|a, b| (a.delivered_ms, a.deliveries) == (b.delivered_ms, b.deliveries))
        {
            let [time, count] = [alike[0].delivered_ms, alike[0].deliveries as i64].map(Text::from);
            let last_id = id::text(last_id);
            let options: [&[u8]; _] =
                [b"TIME", &time, b"RETRYCOUNT", &count, b"FORCE", b"JUSTID", b"LASTID", &last_id];
            log_ids(cx, &[b"XCLAIM", key, group, consumer, b"0"], alike, |pending| pending.id, &options);
        }
    }

    /// Logs the acknowledgements and deletions, and counts any change as unsaved.
    #[inline]
    pub fn finish(&self, cx: &mut Context<'_>, key: &[u8]) {
        if self.has_changes {
            cx.store.journal().count_write();
            for (group, ids) in &self.acknowledged {
                log_ids(cx, &[b"XACK", key, group], ids, |&id| id, &[]);
            }
            log_ids(cx, &[b"XDEL", key], &self.deleted, |&id| id, &[]);
        }
    }
}

#[inline]
fn log_ids<T>(
    cx: &mut Context<'_>,
    before: &[&[u8]],
    items: &[T],
    id_of: fn(&T) -> StreamId,
    after: &[&[u8]],
) {
    for items in items.chunks(IDS_PER_COMMAND) {
        let texts: SmallVec<[IdText; 16]> = items.iter().map(|item| id::text(id_of(item))).collect();
        let mut request = SmallVec::<[&[u8]; 32]>::from_slice(before);
        request.extend(texts.iter().map(|text| &**text));
        request.extend_from_slice(after);
        cx.log(&request);
    }
}
