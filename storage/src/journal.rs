//! The record of changes, from which the server logs, wakes and notifies.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A command created or changed the key.
    Written,
    /// A command removed the key.
    Deleted,
    Expired,
    Evicted,
    /// A field of a hash expired. The key went with it if it was the last.
    FieldExpired,
    /// Every key of the database was removed or swapped. The key is empty.
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub event: Event,
    pub db: usize,
    pub key: &'a [u8],
    /// Empty but for [`Event::FieldExpired`].
    pub field: &'a [u8],
}

#[derive(Default)]
pub struct Journal {
    write_count: u64,
    /// A bit for each event that somebody listens to.
    interest: u8,
    records: Vec<(Event, usize, [Range<usize>; 2])>,
    names: Vec<u8>,
}

impl Journal {
    /// Rises with each change that a command makes, whether or not anybody listens.
    #[inline]
    pub fn write_count(&self) -> u64 {
        self.write_count
    }

    /// Counts a change to something that is kept beside the keys.
    pub fn count_write(&mut self) {
        self.write_count += 1;
    }

    /// Records these events from now on, and no others.
    pub fn listen_to<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) {
        self.interest = events.into_iter().fold(0, |bits, &event| bits | 1 << event as u8);
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, event: Event, db: usize, key: &[u8]) {
        self.write_count += u64::from(matches!(event, Event::Written | Event::Deleted | Event::Replaced));
        if self.interest & 1 << event as u8 != 0 {
            self.push(Change { event, db, key, field: b"" });
        }
    }

    pub(crate) fn record_expired_field(&mut self, db: usize, key: &[u8], field: &[u8]) {
        if self.interest & 1 << Event::FieldExpired as u8 != 0 {
            self.push(Change { event: Event::FieldExpired, db, key, field });
        }
    }

    fn push(&mut self, change: Change<'_>) {
        if self.changes().next_back() != Some(change) {
            let names = [change.key, change.field].map(|name| {
                self.names.extend_from_slice(name);
                self.names.len() - name.len()..self.names.len()
            });
            self.records.push((change.event, change.db, names));
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// What was recorded since the last [`Self::clear`], in order.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.records.iter().map(|(event, db, names)| {
            let [key, field] = names.clone().map(|name| &self.names[name]);
            Change { event: *event, db: *db, key, field }
        })
    }

    /// Takes the records out, to be read while the store is in use. [`Self::give_back`] keeps their memory.
    pub fn take(&mut self) -> Self {
        Self { records: std::mem::take(&mut self.records), names: std::mem::take(&mut self.names), ..*self }
    }

    pub fn give_back(&mut self, cleared: Self) {
        if self.is_empty() {
            (self.records, self.names) = (cleared.records, cleared.names);
        }
    }

    pub fn clear(&mut self) {
        const KEPT_LEN: usize = 4096;
        self.records.clear();
        self.records.shrink_to(KEPT_LEN);
        self.names.clear();
        self.names.shrink_to(KEPT_LEN);
    }
}
