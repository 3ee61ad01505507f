//! Hashes: a run of fields and values in insertion order, or a table.
//!
//! Once a field has had a deadline, a run has a third element in each entry, which is zero for none.
//! Fields that are due are removed when the key is looked up, so nothing here sees them.

use super::holder::{Draft, Holder, Packed};
use super::large_hash::LargeHash;
use super::page::Page;
use super::run::{Run, RunMut, encoded_len};
use crate::element::Element;
use crate::entry::Expiry;
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::journal::Details;
use crate::layout::Kind;
use crate::settings::PackedLimits;
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) enum HashForm<'a> {
    /// With the number of elements to an entry.
    Packed(Run<'a>, usize),
    Large(&'a LargeHash),
}

/// The default is an empty hash, which a missing key stands for.
#[derive(Clone, Copy)]
pub struct Hash<'a>(pub(crate) HashForm<'a>);

impl Default for Hash<'_> {
    fn default() -> Self {
        Self(HashForm::Packed(Run::default(), 2))
    }
}

/// The deadline of an entry of a run.
#[inline]
fn packed_deadline(mut entry: Run<'_>) -> Option<i64> {
    match (entry.len(), entry.next_back()) {
        (3, Some(Element::Int(deadline_ms @ 1..))) => Some(deadline_ms),
        _ => None,
    }
}

/// Each lookup of such a hash asks, so this decodes nothing else.
#[inline(never)]
fn earliest_packed_deadline(mut run: Run<'_>) -> Option<i64> {
    // Less one, the zero that stands for none is the highest.
    let mut earliest = u64::MAX;
    while let (Some(_), Some(_), Some(Element::Int(deadline_ms))) =
        (run.pop_front(), run.pop_front(), run.next())
    {
        earliest = earliest.min((deadline_ms as u64).wrapping_sub(1));
    }
    earliest.checked_add(1).map(|deadline_ms| deadline_ms as i64)
}

impl<'a> Hash<'a> {
    /// Field deadlines must be positive and no later than this.
    pub const MAX_DEADLINE_MS: i64 = (1 << 48) - 1;

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            HashForm::Packed(run, 2) => run.len() / 2,
            HashForm::Packed(run, _) => run.len() / 3,
            HashForm::Large(hash) => hash.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn entry(self, field: Element<'_>) -> Option<Run<'a>> {
        match self.0 {
            HashForm::Packed(run, 2) => run.find(field, 2),
            HashForm::Packed(run, _) => run.find(field, 3),
            HashForm::Large(hash) => hash.entry(field),
        }
    }

    #[inline]
    pub fn get(self, field: Element<'_>) -> Option<Element<'a>> {
        self.entry(field).map(|entry| entry.pair().1)
    }

    /// Starts fetching what looking up these fields will need.
    pub fn prefetch(self, fields: &[Element<'_>]) {
        if let HashForm::Large(hash) = self.0 {
            hash.fields.prefetch_all(fields);
        }
    }

    /// The deadline of a field, if it exists and has one.
    pub fn deadline_ms(self, field: Element<'_>) -> Option<i64> {
        match self.0 {
            HashForm::Packed(_, 2) => None,
            HashForm::Packed(..) => packed_deadline(self.entry(field)?),
            HashForm::Large(hash) => hash.deadline_ms(field),
        }
    }

    #[inline]
    pub fn earliest_deadline_ms(self) -> Option<i64> {
        match self.0 {
            HashForm::Packed(_, 2) => None,
            HashForm::Packed(run, _) => earliest_packed_deadline(run),
            HashForm::Large(hash) => hash.earliest_deadline_ms(),
        }
    }

    /// About `limit` of the fields whose deadlines are before `now_ms`.
    pub(crate) fn due_fields(self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        let owned = |field: Element<'_>| field.text().to_vec();
        match self.0 {
            HashForm::Packed(run, arity) => run
                .groups(arity)
                .filter(|&entry| packed_deadline(entry).is_some_and(|deadline_ms| deadline_ms < now_ms))
                .map(|entry| owned(entry.pair().0))
                .collect(),
            HashForm::Large(hash) => hash.due_fields(now_ms, limit).map(owned).collect(),
        }
    }

    /// Fields with their values.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (Element<'a>, Element<'a>)> + Clone {
        self.parts(0..self.part_count())
    }

    /// How many parts of a few entries each the hash can be read in. A small one is a single part.
    #[inline]
    pub fn part_count(self) -> usize {
        if let HashForm::Large(hash) = self.0 { hash.fields.bucket_count() } else { 1 }
    }

    /// The entries of at least one part.
    #[inline]
    pub fn parts(
        self,
        parts: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (Element<'a>, Element<'a>)> + Clone {
        self.parts_with_deadlines(parts).map(|(field, value, _)| (field, value))
    }

    /// Fields with their values and deadlines.
    pub fn iter_with_deadlines(self) -> impl Iterator<Item = (Element<'a>, Element<'a>, Option<i64>)> {
        self.parts_with_deadlines(0..self.part_count())
    }

    #[inline]
    pub fn parts_with_deadlines(
        self,
        parts: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (Element<'a>, Element<'a>, Option<i64>)> + Clone {
        let mut elements = match self.0 {
            HashForm::Packed(run, _) => run.into(),
            HashForm::Large(hash) => hash.fields.elements(parts),
        };
        std::iter::from_fn(
            #[inline(always)]
            move || loop {
                let (field, value) = (elements.next()?, elements.next()?);
                let deadline_ms = match self.0 {
                    HashForm::Packed(_, 2) => None,
                    HashForm::Packed(..) => Some(elements.next()?.number()).filter(|&ms| ms > 0),
                    HashForm::Large(hash) => match hash.deadline_of(elements.next()?) {
                        deadline_ms if hash.hides(deadline_ms) => continue,
                        deadline_ms => deadline_ms,
                    },
                };
                return Some((field, value, deadline_ms));
            },
        )
    }

    /// Visits about `count` fields from `cursor` on, and returns the next cursor. A small hash is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Element<'a>, Element<'a>)) -> u64 {
        let HashForm::Large(hash) = self.0 else {
            self.iter().for_each(|(field, value)| visit(field, value));
            return 0;
        };
        hash.fields.scan(cursor, count, |entry| {
            if hash.shows(entry) {
                visit(entry.pair().0, entry.pair().1);
            }
        })
    }

    /// Each field is equally likely.
    pub fn random(self, rng: &mut fastrand::Rng) -> Option<(Element<'a>, Element<'a>)> {
        match self.0 {
            _ if self.is_empty() => None,
            HashForm::Packed(run, arity) => Some(run.split_at(rng.usize(..self.len()) * arity).1.pair()),
            HashForm::Large(hash) => std::iter::repeat_with(|| hash.fields.random(rng))
                .find(|&entry| hash.shows(entry))
                .map(Run::pair),
        }
    }
}

pub struct HashMut<H>(pub(crate) H);

impl HashMut<Draft> {
    pub fn draft(draft: Draft) -> Self {
        Self(draft)
    }

    /// `None` if the hash is empty.
    pub fn finish(self) -> Option<OwnedItem> {
        self.0.finish()
    }
}

impl<H: Holder> HashMut<H> {
    #[inline(always)]
    pub fn view(&self) -> Hash<'_> {
        match self.0.value() {
            Some(Value::Hash(hash)) => hash,
            _ => Hash::default(),
        }
    }

    /// Says that `count` fields are about to be set, so that a hash that will be large starts so.
    /// If the key is missing, an insertion must follow.
    #[inline]
    pub fn expect(&mut self, count: usize) {
        if count > self.0.limits().hash_entries {
            self.counting(None, |hash| hash.make_large(count));
        }
    }

    /// A quick way to give a missing key a few fields and values, which come in turn. False if it does not apply.
    #[inline]
    pub fn create(&mut self, args: &[&[u8]]) -> bool {
        let &PackedLimits { hash_entries, hash_value_bytes, .. } = self.0.limits();
        Packed(&mut self.0).create::<2>(Kind::Hash, args, (hash_entries, hash_value_bytes))
    }

    fn make_large(&mut self, capacity: usize) {
        let HashForm::Packed(run, arity) = self.view().0 else { return };
        let mut hash = LargeHash::with_capacity(capacity);
        for entry in run.groups(arity) {
            hash.insert(entry.pair().0, entry.pair().1, packed_deadline(entry));
        }
        self.0.put_object(Object::Hash(Box::new(hash)));
    }

    /// Sets a field, with `expiry` for its own deadline. True if the field is new.
    #[inline]
    pub fn insert(&mut self, field: Element<'_>, value: Element<'_>, expiry: Expiry) -> bool {
        let added_ms = if let Expiry::At(deadline_ms) = expiry { Some(deadline_ms) } else { None };
        self.counting(added_ms, |hash| hash.put(field, value, expiry))
    }

    /// Makes an edit that gives a field the deadline `added_ms`, if any. It tells the wheel, and keeps the
    /// store's count of hashes with field deadlines right.
    #[inline(always)]
    fn counting<T>(&mut self, added_ms: Option<i64>, edit: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.0.timed_hashes().map_or(0, |count| *count);
        let earliest_ms = if count > 0 { self.view().earliest_deadline_ms() } else { None };
        if let Some(added_ms) = added_ms.filter(|&added_ms| earliest_ms.is_none_or(|ms| added_ms < ms)) {
            self.0.remind_at(added_ms.min(Hash::MAX_DEADLINE_MS));
        }
        let outcome = edit(self);
        let is_timed =
            added_ms.is_some() || (earliest_ms.is_some() && self.view().earliest_deadline_ms().is_some());
        if let Some(stored) = self.0.timed_hashes() {
            *stored = count - usize::from(earliest_ms.is_some()) + usize::from(is_timed);
        }
        outcome
    }

    #[inline]
    fn put(&mut self, field: Element<'_>, value: Element<'_>, expiry: Expiry) -> bool {
        let deadline_ms = match expiry {
            Expiry::Never => None,
            Expiry::Keep => self.view().deadline_ms(field),
            Expiry::At(deadline_ms) => Some(self.allow_deadline(deadline_ms)),
        };
        let (hash, limits) = (self.view(), self.0.limits());
        if let HashForm::Packed(run, arity) = hash.0 {
            let found = hash.entry(field);
            let (len, is_new) = (hash.len() + usize::from(found.is_none()), found.is_none());
            let is_outgrown = run.is_outgrown()
                || (is_new && len > limits.hash_entries)
                || !field.len_at_most(limits.hash_value_bytes)
                || !value.len_at_most(limits.hash_value_bytes);
            let entry = [field, value, Element::Int(deadline_ms.unwrap_or(0))];
            let byte_len =
                || run.byte_len() - found.map_or(0, |old| old.byte_len()) + encoded_len(&entry[..arity]);
            if !is_outgrown || PackedLimits::packs_anyway(len, byte_len()) {
                let (span, was_outgrown) =
                    (found.map_or(run.span().back(), |old| old.span()), run.is_outgrown());
                match (hash.is_empty(), deadline_ms) {
                    (true, None) => Packed(&mut self.0).put_as(Kind::Hash, &entry[..2], is_outgrown),
                    (true, Some(_)) => Packed(&mut self.0).put_as(Kind::TimedHash, &entry, is_outgrown),
                    (false, _) => {
                        Packed(&mut self.0).replace(span, &entry[..arity]);
                        if is_outgrown && !was_outgrown {
                            Packed(&mut self.0).mark_outgrown();
                        }
                    }
                }
                return is_new;
            }
            self.make_large(hash.len());
        }
        self.0.change_object(|object| object.hash_mut().insert(field, value, deadline_ms))
    }

    /// Gets the hash ready for a field to have this deadline. Returns it within range.
    fn allow_deadline(&mut self, deadline_ms: i64) -> i64 {
        self.0.describe(Details::TIMED);
        let deadline_ms = deadline_ms.clamp(1, Hash::MAX_DEADLINE_MS);

        if let HashForm::Packed(run, 2) = self.view().0
            && run.len() > 0
        {
            let (copy, is_outgrown) = (Page::of(run), run.is_outgrown());
            let entries = copy.run().groups(2).flat_map(|entry| entry.chain([Element::Int(0)]));
            Packed(&mut self.0).put_as(Kind::TimedHash, &entries.collect::<Vec<_>>(), is_outgrown);
        }
        deadline_ms
    }

    /// Sets or clears the deadline of a field that exists.
    pub fn set_deadline(&mut self, field: Element<'_>, deadline_ms: Option<i64>) {
        debug_assert!(deadline_ms.is_none() || self.view().get(field).is_some());
        self.counting(deadline_ms, |hash| hash.put_deadline(field, deadline_ms));
    }

    fn put_deadline(&mut self, field: Element<'_>, deadline_ms: Option<i64>) {
        if deadline_ms.is_none() {
            self.0.describe(Details::UNTIMED);
        }
        let deadline_ms = deadline_ms.map(|deadline_ms| self.allow_deadline(deadline_ms));
        let hash = self.view();
        match hash.0 {
            HashForm::Packed(_, 3) => {
                let Some(span) = hash.entry(field).map(|entry| entry.slice(2..3).span()) else { return };
                Packed(&mut self.0).replace(span, &[Element::Int(deadline_ms.unwrap_or(0))]);
            }
            HashForm::Large(_) if deadline_ms.is_some() || hash.entry(field).is_some() => {
                self.0.change_object(|object| object.hash_mut().set_deadline(field, deadline_ms))
            }
            _ => {}
        }
    }

    /// True if the field was there.
    pub fn remove(&mut self, field: Element<'_>) -> bool {
        self.counting(None, |hash| hash.take_out(field))
    }

    fn take_out(&mut self, field: Element<'_>) -> bool {
        let Some(span) = self.view().entry(field).map(|entry| entry.span()) else { return false };
        self.0.describe(Details::SHRUNK);
        let hash = self.view();
        match hash.0 {
            _ if hash.len() == 1 => self.0.clear(),
            HashForm::Packed(..) => Packed(&mut self.0).replace(span, &[]),
            HashForm::Large(_) => self.0.change_object(|object| object.hash_mut().remove(field)),
        }
        true
    }
}
