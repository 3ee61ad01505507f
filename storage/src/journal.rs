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
    /// A read found no such key.
    Missed,
    /// A command changed only the consumer groups of a stream.
    Regrouped,
    /// A command would have removed the key, had it existed.
    DeletedInVain,
}

impl Event {
    /// False for those that trip no `WATCH` and wake nobody.
    #[inline]
    pub fn is_change(self) -> bool {
        !matches!(self, Self::Missed | Self::Regrouped | Self::DeletedInVain)
    }
}

bitflags::bitflags! {
    /// What a change consisted of, where the command's name does not tell.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Details: u8 {
        const CREATED = 1;
        /// The key, or a field, was given a deadline.
        const TIMED = 1 << 1;
        /// The key, or a field, lost its deadline.
        const UNTIMED = 1 << 2;
        /// A hash lost fields, or a stream entries.
        const SHRUNK = 1 << 3;
        /// A stream's group gained a consumer.
        const CONSUMER_ADDED = 1 << 4;
        const CONSUMER_REMOVED = 1 << 5;
        /// The field that expired was the last.
        const EMPTIED = 1 << 6;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub event: Event,
    pub db: usize,
    pub key: &'a [u8],
    /// Empty but for [`Event::FieldExpired`].
    pub field: &'a [u8],
    pub details: Details,
}

#[derive(Default)]
pub struct Journal {
    write_count: u64,
    /// A bit for each event that somebody listens to.
    interest: u16,
    records: Vec<(Event, Details, usize, [Range<usize>; 2])>,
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

    /// Counts all the changes since the count was `before` as one.
    pub fn count_as_one_since(&mut self, before: u64) {
        self.write_count = self.write_count.min(before + 1);
    }

    pub fn mark(&self) -> (u64, usize) {
        (self.write_count, self.records.len())
    }

    /// For writes that have been undone. What expired meanwhile stays gone.
    pub fn forget_writes_since(&mut self, (write_count, len): (u64, usize)) {
        self.write_count = write_count;
        let is_undone = |event| !matches!(event, Event::Expired | Event::FieldExpired);
        self.records.extract_if(len.., |(event, ..)| is_undone(*event)).for_each(drop);
    }

    /// Records these events from now on, and no others.
    pub fn listen_to<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) {
        self.interest = events.into_iter().fold(0, |bits, &event| bits | 1 << event as u8);
    }

    #[inline(always)]
    pub(crate) fn listens_to(&self, event: Event) -> bool {
        self.interest & 1 << event as u8 != 0
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, event: Event, db: usize, key: &[u8]) {
        self.write_count += u64::from(matches!(event, Event::Written | Event::Deleted | Event::Replaced));
        if self.listens_to(event) {
            self.push(event, db, key, b"", Details::empty());
        }
    }

    /// Describes a write that has begun, or is about to.
    #[inline(always)]
    pub(crate) fn record_details(&mut self, details: Details, db: usize, key: &[u8]) {
        if self.listens_to(Event::Written) {
            self.push(Event::Written, db, key, b"", details);
        }
    }

    pub(crate) fn record_expired_field(&mut self, db: usize, key: &[u8], field: &[u8], details: Details) {
        if self.listens_to(Event::FieldExpired) {
            self.push(Event::FieldExpired, db, key, field, details);
        }
    }

    /// A change that repeats the last one only adds its details.
    pub(crate) fn push(&mut self, event: Event, db: usize, key: &[u8], field: &[u8], details: Details) {
        let is_same =
            |last: Change<'_>| (last.event, last.db, last.key, last.field) == (event, db, key, field);
        if event != Event::Missed
            && self.changes().next_back().is_some_and(is_same)
            && let Some((_, known, ..)) = self.records.last_mut()
        {
            return known.insert(details);
        }
        let names = [key, field].map(|name| {
            self.names.extend_from_slice(name);
            self.names.len() - name.len()..self.names.len()
        });
        self.records.push((event, details, db, names));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// What was recorded since the last [`Self::clear`], in order.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.changes_from(0)
    }

    /// The same without the first `start`, which cost nothing to pass.
    pub fn changes_from(&self, start: usize) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.records.get(start..).unwrap_or_default().iter().map(|(event, details, db, names)| {
            let [key, field] = names.clone().map(|name| &self.names[name]);
            Change { event: *event, db: *db, key, field, details: *details }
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
