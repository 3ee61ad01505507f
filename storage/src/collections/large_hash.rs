//! A large hash: a table of fields, values and deadlines, and the order of those deadlines.

use super::deadlines::Deadlines;
use super::run::Run;
use super::table::Table;
use crate::element::Element;

#[derive(Clone, Default)]
pub(crate) struct LargeHash {
    pub fields: Table<3>,
    timed: Option<Box<Timed>>,
}

#[derive(Clone)]
struct Timed {
    deadlines: Deadlines,
    /// In a copy for reading, the fields that expired before this time are as good as gone.
    hidden_before_ms: i64,
    hidden_len: usize,
}

impl LargeHash {
    pub fn with_capacity(len: usize) -> Self {
        Self { fields: Table::with_capacity(len), timed: None }
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.fields.memory_bytes() + self.timed.as_ref().map_or(0, |timed| timed.deadlines.memory_bytes())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.fields.len() - self.timed.as_ref().map_or(0, |timed| timed.hidden_len)
    }

    /// Makes reads pass over the fields that have expired, in time that does not grow with their number.
    /// The hash must not be changed afterwards.
    pub fn hide_expired(&mut self, now_ms: i64) {
        if let Some(timed) = &mut self.timed {
            (timed.hidden_before_ms, timed.hidden_len) = (now_ms, timed.deadlines.count_before(now_ms));
        }
    }

    /// The deadline that an entry's third element stands for.
    #[inline]
    pub fn deadline_of(&self, stored: Element<'_>) -> Option<i64> {
        self.timed.as_ref()?.deadlines.read(stored)
    }

    #[inline(always)]
    pub fn hides(&self, deadline_ms: Option<i64>) -> bool {
        deadline_ms.zip(self.timed.as_ref()).is_some_and(|(ms, timed)| ms < timed.hidden_before_ms)
    }

    #[inline(always)]
    pub fn shows(&self, mut entry: Run<'_>) -> bool {
        self.timed.is_none() || !self.hides(entry.next_back().and_then(|stored| self.deadline_of(stored)))
    }

    #[inline(always)]
    pub fn entry(&self, field: Element<'_>) -> Option<Run<'_>> {
        self.fields.get(field).filter(|&entry| self.shows(entry))
    }

    #[inline]
    pub fn deadline_ms(&self, field: Element<'_>) -> Option<i64> {
        self.timed.as_ref()?.deadlines.read(self.entry(field)?.next_back()?)
    }

    #[inline]
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        match self.timed.as_deref()? {
            Timed { deadlines, hidden_len: 0, .. } => Some(deadlines.earliest_ms()),
            Timed { deadlines, hidden_len, .. } => {
                deadlines.starting_at(*hidden_len).next().map(|(ms, _)| ms)
            }
        }
    }

    /// About `limit` of the fields whose deadlines are before `now_ms`.
    pub fn due_fields(&self, now_ms: i64, limit: usize) -> impl Iterator<Item = Element<'_>> {
        let all = self.timed.iter().flat_map(|timed| timed.deadlines.starting_at(0));
        let mut last = None;
        let due = all.take(limit).take_while(move |&(ms, _)| ms < now_ms);
        due.filter(move |&point| last.replace(point) != Some(point)).flat_map(move |(due_ms, hash)| {
            self.fields.entries_near(hash).filter_map(move |mut entry| {
                let is_due = self.deadline_of(entry.next_back()?) == Some(due_ms);
                entry.next().filter(|field| is_due && field.hash() == hash)
            })
        })
    }

    /// Brings the order up to date, and returns what the field's entry must hold.
    #[inline]
    fn reorder(&mut self, field: Element<'_>, new_ms: Option<i64>) -> Element<'static> {
        let old_ms = self.deadline_ms(field);
        let Some(base_ms) = new_ms.or(old_ms) else { return Deadlines::NONE };
        let new =
            || Timed { deadlines: Deadlines::around(base_ms), hidden_before_ms: i64::MIN, hidden_len: 0 };
        let deadlines = &mut self.timed.get_or_insert_with(|| Box::new(new())).deadlines;
        if old_ms != new_ms {
            if let Some(old_ms) = old_ms {
                deadlines.remove(old_ms, field.hash());
            }
            if let Some(new_ms) = new_ms {
                deadlines.insert(new_ms, field.hash());
            }
        }
        let stored = new_ms.map_or(Deadlines::NONE, |new_ms| deadlines.stored(new_ms));
        self.timed.take_if(|timed| timed.deadlines.len() == 0);
        stored
    }

    /// True if the field is new.
    #[inline]
    pub fn insert(&mut self, field: Element<'_>, value: Element<'_>, deadline_ms: Option<i64>) -> bool {
        let stored = self.reorder(field, deadline_ms);
        self.fields.insert([field, value, stored])
    }

    /// The field must exist.
    pub fn set_deadline(&mut self, field: Element<'_>, deadline_ms: Option<i64>) {
        let stored = self.reorder(field, deadline_ms);
        self.fields.set_last(field, stored);
    }

    pub fn remove(&mut self, field: Element<'_>) {
        self.reorder(field, None);
        self.fields.remove(field);
    }
}
