//! Sets: sorted integers, a run in insertion order, or a table.

use super::holder::{Draft, Hold, Holder, Packed};
use super::int_set::IntSet;
use super::run::{Run, RunMut, encoded_len};
use super::table::Table;
use crate::element::{Element, int_width, parse_int, write_int};
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::layout::Kind;
use crate::settings::PackedLimits;
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) enum SetForm<'a> {
    Ints(IntSet<'a>),
    Packed(Run<'a>),
    Large(&'a Table<1>),
}

/// The default is an empty set, which a missing key stands for.
#[derive(Clone, Copy)]
pub struct Set<'a>(pub(crate) SetForm<'a>);

impl Default for Set<'_> {
    fn default() -> Self {
        Self(SetForm::Packed(Run::default()))
    }
}

impl<'a> Set<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            SetForm::Ints(ints) => ints.len(),
            SetForm::Packed(run) => run.len(),
            SetForm::Large(table) => table.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether the set is a table, whose order differs from one process to the next.
    pub fn is_large(self) -> bool {
        matches!(self.0, SetForm::Large(_))
    }

    #[inline]
    pub fn contains(self, member: Element<'_>) -> bool {
        match (self.0, member) {
            (SetForm::Ints(ints), Element::Int(value)) => ints.search(value).is_ok(),
            (SetForm::Ints(_), Element::Bytes(_)) => false,
            (SetForm::Packed(run), _) => run.find(member, 1).is_some(),
            (SetForm::Large(table), _) => table.get(member).is_some(),
        }
    }

    /// Starts fetching what looking up these members will need.
    pub fn prefetch(self, members: &[Element<'_>]) {
        if let SetForm::Large(table) = self.0 {
            table.prefetch_all(members);
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Element<'a>> + Clone {
        self.parts(0..self.part_count())
    }

    /// How many parts of a few entries each the set can be read in. A small one is a single part.
    #[inline]
    pub fn part_count(self) -> usize {
        if let SetForm::Large(table) = self.0 { table.bucket_count() } else { 1 }
    }

    /// The entries of at least one part.
    #[inline]
    pub fn parts(self, parts: std::ops::Range<usize>) -> impl Iterator<Item = Element<'a>> + Clone {
        let (ints, elements) = match self.0 {
            SetForm::Ints(ints) => (ints, Run::default().into()),
            SetForm::Packed(run) => (IntSet::in_payload(&[1]), run.into()),
            SetForm::Large(table) => (IntSet::in_payload(&[1]), table.elements(parts)),
        };
        ints.iter().map(Element::Int).chain(elements)
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor. A small set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Element<'a>)) -> u64 {
        let SetForm::Large(table) = self.0 else {
            self.iter().for_each(visit);
            return 0;
        };
        table.scan(cursor, count, |entry| entry.for_each(&mut visit))
    }

    /// Each member is equally likely.
    pub fn random(self, rng: &mut fastrand::Rng) -> Option<Element<'a>> {
        match self.0 {
            SetForm::Ints(ints) => Some(Element::Int(ints.get(rng.usize(..ints.len())))),
            SetForm::Packed(run) => run.split_at(rng.usize(..run.len().max(1))).1.next(),
            SetForm::Large(table) => table.random(rng).next(),
        }
    }
}

pub struct SetMut<H>(pub(crate) H);

impl SetMut<Draft> {
    pub fn draft(draft: Draft) -> Self {
        Self(draft)
    }

    /// Starts from the members of `set`. A large one is shared, not copied.
    pub fn copy_of(draft: Draft, set: Set<'_>) -> Self {
        let mut copy = Self(draft);
        match set.0 {
            SetForm::Large(table) => copy.0.put_object(Object::Set(Box::new(table.clone()))),
            _ => set.iter().for_each(|member| _ = copy.insert(member)),
        }
        copy
    }

    /// `None` if the set is empty.
    pub fn finish(self) -> Option<OwnedItem> {
        self.0.finish()
    }
}

impl<H: Holder> SetMut<H> {
    #[inline]
    pub fn view(&self) -> Set<'_> {
        match self.0.value() {
            Some(Value::Set(set)) => set,
            _ => Set::default(),
        }
    }

    /// Says that `count` members are about to be inserted, `first` first, so that the set starts in the
    /// form that it will need. If the key is missing, an insertion must follow.
    pub fn expect(&mut self, count: usize, first: Element<'_>) {
        let limits = self.0.limits();
        let limit = match (self.view().0, first) {
            (SetForm::Large(_), _) => return,
            (SetForm::Packed(run), _) if run.is_outgrown() => return,
            (SetForm::Ints(_), _) => limits.set_ints,
            (SetForm::Packed(run), Element::Int(_)) if run.len() == 0 && count <= limits.set_ints => return,
            (SetForm::Packed(run), Element::Int(_)) if run.len() == 0 && count <= limits.set_entries => {
                return self.0.put_payload(Kind::Set, Run::EMPTY_PAYLOAD);
            }
            (SetForm::Packed(_), _) => limits.set_entries,
        };
        if count > limit {
            self.make_large(count);
        }
    }

    /// A quick way to give a missing key a few members. False if it does not apply.
    #[inline]
    pub fn create(&mut self, members: &[&[u8]]) -> bool {
        let &PackedLimits { set_entries, set_value_bytes, .. } = self.0.limits();
        members.first().is_some_and(|first| parse_int(first).is_none())
            && Packed(&mut self.0).create::<1>(Kind::Set, members, (set_entries, set_value_bytes))
    }

    fn make_large(&mut self, capacity: usize) {
        let mut table = Table::with_capacity(capacity);
        self.view().iter().for_each(|member| _ = table.insert([member]));
        self.0.put_object(Object::Set(Box::new(table)));
    }

    /// True if the member is new.
    #[inline]
    pub fn insert(&mut self, member: Element<'_>) -> bool {
        let (set, limits) = (self.view(), self.0.limits());
        if set.contains(member) {
            return false;
        }
        let is_short = |member: Element<'_>| member.len_at_most(limits.set_value_bytes);
        let is_outgrown = set.len() >= limits.set_entries || !is_short(member);
        let packs_anyway = |bytes| PackedLimits::packs_anyway(set.len() + 1, bytes + encoded_len(&[member]));
        match (set.0, member) {
            (SetForm::Large(_), _) => self.insert_large(member),
            (SetForm::Ints(ints), Element::Int(value)) if ints.len() < limits.set_ints => {
                self.insert_int(value)
            }
            (SetForm::Packed(_), Element::Int(value)) if self.0.value().is_none() && limits.set_ints > 0 => {
                self.0.put_payload(Kind::IntSet, &IntSet::payload_of(&[value]));
            }
            (SetForm::Packed(_), _) if set.is_empty() && (!is_outgrown || packs_anyway(0)) => {
                Packed(&mut self.0).put_as(Kind::Set, &[member], is_outgrown)
            }
            (SetForm::Packed(run), _)
                if !(is_outgrown || run.is_outgrown()) || packs_anyway(run.byte_len()) =>
            {
                let (end, was_outgrown) = (run.span().back(), run.is_outgrown());
                Packed(&mut self.0).replace(end, &[member]);
                if is_outgrown && !was_outgrown {
                    Packed(&mut self.0).mark_outgrown();
                }
            }
            (SetForm::Ints(ints), Element::Bytes(_))
                if (!is_outgrown && set.iter().all(is_short)) || packs_anyway(0) =>
            {
                let is_outgrown = is_outgrown || !set.iter().all(is_short);
                let members: Vec<_> = ints.iter().map(Element::Int).chain([member]).collect();
                Packed(&mut self.0).put_as(Kind::Set, &members, is_outgrown);
            }
            _ => {
                self.make_large(set.len());
                self.insert_large(member);
            }
        }
        true
    }

    #[inline]
    fn insert_large(&mut self, member: Element<'_>) {
        self.0.change_object(|object| object.set_mut().insert([member]));
    }

    fn insert_int(&mut self, value: i64) {
        let ints = IntSet::in_payload(self.0.payload());
        let (Ok(position) | Err(position)) = ints.search(value);
        if int_width(value) <= ints.width() {
            let at = 1 + position * ints.width();
            self.0.splice_payload(at..at, ints.width(), |room| write_int(room, value));
        } else {
            let mut values: Vec<_> = ints.iter().collect();
            values.insert(position, value);
            self.0.put_payload(Kind::IntSet, &IntSet::payload_of(&values));
        }
    }

    /// True if the member was there.
    pub fn remove(&mut self, member: Element<'_>) -> bool {
        let set = self.view();
        if !set.contains(member) {
            return false;
        }
        match (set.0, member) {
            _ if set.len() == 1 => self.0.clear(),
            (SetForm::Ints(ints), Element::Int(value)) => {
                let (Ok(position) | Err(position)) = ints.search(value);
                let at = 1 + position * ints.width();
                self.0.splice_payload(at..at + ints.width(), 0, |_| {});
            }
            (SetForm::Packed(run), _) => {
                let span = run.find(member, 1).map_or(run.span().back(), |found| found.span());
                Packed(&mut self.0).replace(span, &[]);
            }
            _ => _ = self.0.change_object(|object| object.set_mut().remove(member)),
        }
        true
    }
}
