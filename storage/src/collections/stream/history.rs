//! How far a group has read, and how far it is behind, by Redis's rules.
//!
//! A stream counts the entries that it has ever had, and a group those that it has read. Deleting an entry
//! from the middle spoils the difference until the group has passed the gap; it is then given as unknown.

use super::{Group, Stream, StreamId};

#[derive(Clone, Copy)]
pub struct History {
    len: u64,
    added: u64,
    first_id: StreamId,
    last_id: StreamId,
    max_deleted_id: StreamId,
}

impl Stream {
    #[inline]
    pub fn history(&self) -> History {
        History {
            len: self.entries.len() as u64,
            added: self.entries_added,
            first_id: self.entries.first_id().unwrap_or_default(),
            last_id: self.last_id,
            max_deleted_id: self.max_deleted_id,
        }
    }
}

impl History {
    #[inline]
    fn has_gap_from(&self, id: StreamId) -> bool {
        self.len > 0 && self.max_deleted_id != StreamId::MIN && self.max_deleted_id >= id
    }

    /// How many entries the stream has had up to this id, if that can be told.
    pub fn count_up_to(&self, id: StreamId) -> Option<u64> {
        if self.added == 0 || (self.len == 0 && id <= self.last_id) {
            Some(self.added)
        } else if id != StreamId::MIN && id < self.max_deleted_id {
            None
        } else if id >= self.last_id {
            (id == self.last_id).then_some(self.added)
        } else {
            let is_known = id <= self.first_id && !self.has_gap_from(self.first_id);
            is_known.then(|| self.added.saturating_sub(self.len) + u64::from(id == self.first_id))
        }
    }

    /// Moves a group on to the next entry, which has this id.
    #[inline]
    pub fn advance(&self, group: &mut Group, id: StreamId) {
        let old_id = std::mem::replace(&mut group.last_delivered_id, id);
        group.entries_read = match group.entries_read {
            Some(count) if old_id >= self.first_id && !self.has_gap_from(old_id) => Some(one_more(count)),
            _ => self.count_up_to(id),
        };
    }

    /// How many entries the group has yet to read. It is negative if the group was given too high a count.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        let id = group.last_delivered_id;
        if self.len == 0 || id.max(self.max_deleted_id) < self.first_id {
            return Some(self.len as i64);
        }
        let read = group.entries_read.filter(|_| !self.has_gap_from(id)).or_else(|| self.count_up_to(id))?;
        Some(self.added.wrapping_sub(read) as i64)
    }
}

/// Counters stop at the highest number that a reply can carry.
#[inline]
pub(super) fn one_more(count: u64) -> u64 {
    count.saturating_add(1).min(i64::MAX as u64)
}
