//! Sorted sets: a run of members and scores in order, or a [`ScoreIndex`].

use std::cmp::Ordering;
use std::ops::Range;

use super::holder::{Draft, Hold, Holder, Packed};
use super::run::{Run, RunMut, encoded_len};
use super::score_index::{Bound, ScoreIndex, StoredScore, after_entry, entries, score_of};
use super::tree::{Direction, Elements};
use crate::element::Element;
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::layout::Kind;
use crate::settings::PackedLimits;
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) enum SortedSetForm<'a> {
    Packed(Run<'a>),
    Large(&'a ScoreIndex),
}

/// The default is an empty sorted set, which a missing key stands for.
#[derive(Clone, Copy)]
pub struct SortedSet<'a>(pub(crate) SortedSetForm<'a>);

impl Default for SortedSet<'_> {
    fn default() -> Self {
        Self(SortedSetForm::Packed(Run::default()))
    }
}

impl<'a> SortedSet<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            SortedSetForm::Packed(run) => run.len() / 2,
            SortedSetForm::Large(index) => index.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, member: Element<'_>) -> Option<f64> {
        match self.0 {
            SortedSetForm::Packed(run) => run.find(member, 2).map(|entry| score_of(entry.pair().1)),
            SortedSetForm::Large(index) => index.score(member),
        }
    }

    /// Starts fetching what looking up these members will need.
    pub fn prefetch(self, members: &[Element<'_>]) {
        if let SortedSetForm::Large(index) = self.0 {
            index.prefetch_all(members);
        }
    }

    /// How many entries stand before a member, and its score.
    #[inline]
    pub fn rank(self, member: Element<'_>) -> Option<(usize, f64)> {
        let score = self.score(member)?;
        Some((self.count_before(&after_entry(member, score)) - 1, score))
    }

    #[inline]
    fn count_before(self, bound: &Bound<impl Fn(f64) -> Ordering, impl Fn(Element<'_>) -> bool>) -> usize {
        match self.0 {
            SortedSetForm::Packed(run) => bound.split(run).0,
            SortedSetForm::Large(index) => index.order().count_before(bound),
        }
    }

    /// How many entries have a score that `is_low`, which must hold up to some score and not after.
    #[inline]
    pub fn count_by_score(self, is_low: impl Fn(f64) -> bool) -> usize {
        let by_score = |score| if is_low(score) { Ordering::Less } else { Ordering::Greater };
        self.count_before(&Bound { by_score, by_member: |_: Element<'_>| false })
    }

    /// The same by member, for a set whose scores are all equal.
    #[inline]
    pub fn count_by_member(self, is_low: impl Fn(&[u8]) -> bool) -> usize {
        self.count_before(&Bound {
            by_score: |_| Ordering::Equal,
            by_member: |member: Element<'_>| is_low(&member.text()),
        })
    }

    /// The entries of `ranks`, which must lie within the set.
    #[inline]
    pub fn range(
        self,
        ranks: Range<usize>,
        direction: Direction,
    ) -> impl ExactSizeIterator<Item = (Element<'a>, f64)> + Clone {
        let elements = match self.0 {
            SortedSetForm::Packed(run) => Elements::of_run(run, ranks, direction),
            SortedSetForm::Large(index) => Elements::of_tree(index.order(), ranks, direction),
        };
        entries(elements, direction)
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = (Element<'a>, f64)> + Clone {
        self.range(0..self.len(), Direction::Forward)
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor. A small set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Element<'a>, f64)) -> u64 {
        let SortedSetForm::Large(index) = self.0 else {
            self.iter().for_each(|(member, score)| visit(member, score));
            return 0;
        };
        index.scan(cursor, count, visit)
    }

    /// Each entry is equally likely.
    pub fn random(self, rng: &mut fastrand::Rng) -> Option<(Element<'a>, f64)> {
        let rank = rng.usize(..self.len().max(1));
        self.range(rank..self.len().min(rank + 1), Direction::Forward).next()
    }
}

pub struct SortedSetMut<H>(pub(crate) H);

impl SortedSetMut<Draft> {
    pub fn draft(draft: Draft) -> Self {
        Self(draft)
    }

    /// Builds the set at once from distinct members in order of score and then name, far faster than
    /// inserting each would.
    pub fn from_sorted(mut draft: Draft, sorted: &[(Element<'_>, f64)]) -> Self {
        let limits = draft.limits();
        let is_outgrown = sorted.len() > limits.sorted_set_entries
            || !sorted.iter().all(|(member, _)| member.len_at_most(limits.sorted_set_value_bytes));
        let stored = |&(_, score): &(_, f64)| StoredScore::new(if is_outgrown { score } else { score + 0.0 });
        let scores: Vec<_> = sorted.iter().map(stored).collect();
        let elements = sorted.iter().zip(&scores).flat_map(|((member, _), score)| [*member, score.element()]);
        let byte_len = || elements.clone().map(|element| encoded_len(&[element])).sum();
        let packs_anyway =
            || PackedLimits::packs_anyway(sorted.len(), 0) && PackedLimits::packs_anyway(0, byte_len());
        if is_outgrown && !packs_anyway() {
            draft.put_object(Object::SortedSet(Box::new(ScoreIndex::from_elements(elements))));
        } else if !sorted.is_empty() {
            Packed(&mut draft).put_as(Kind::SortedSet, &elements.collect::<Vec<_>>(), is_outgrown);
        }
        Self(draft)
    }

    /// `None` if the set is empty.
    pub fn finish(self) -> Option<OwnedItem> {
        self.0.finish()
    }
}

impl<H: Holder> SortedSetMut<H> {
    #[inline]
    pub fn view(&self) -> SortedSet<'_> {
        match self.0.value() {
            Some(Value::SortedSet(set)) => set,
            _ => SortedSet::default(),
        }
    }

    /// Says that `count` members are about to be given scores, so that a set that will be large starts so.
    /// If the key is missing, an insertion must follow.
    #[inline]
    pub fn expect(&mut self, count: usize) {
        let is_outgrown = || matches!(self.view().0, SortedSetForm::Packed(run) if run.is_outgrown());
        if count > self.0.limits().sorted_set_entries && !is_outgrown() {
            self.make_large();
        }
    }

    fn make_large(&mut self) {
        if let SortedSetForm::Packed(run) = self.view().0 {
            self.0.put_object(Object::SortedSet(Box::new(ScoreIndex::from_elements(run))));
        }
    }

    /// Gives a member the score that `decide` makes of its present one, if it makes any. It must not be NaN.
    /// Returns the score that the member had.
    #[inline]
    pub fn update(
        &mut self,
        member: Element<'_>,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let (set, limits) = (self.view(), self.0.limits());
        let old = set.score(member);
        let Some(score) = decide(old).filter(|&score| Some(score) != old) else { return old };
        if let SortedSetForm::Packed(run) = set.0 {
            let is_outgrown = run.is_outgrown()
                || (old.is_none()
                    && (set.len() >= limits.sorted_set_entries
                        || !member.len_at_most(limits.sorted_set_value_bytes)));
            let byte_len = || run.byte_len() + encoded_len(&[member]);
            if !is_outgrown || old.is_some() || PackedLimits::packs_anyway(set.len() + 1, byte_len()) {
                // As in Redis, a small set has no negative zero.
                let score = if is_outgrown { score } else { score + 0.0 };
                self.update_packed(member, old.is_some(), score, is_outgrown);
                return old;
            }
            self.make_large();
        }
        self.0.change_object(|object| object.sorted_set_mut().insert(member, old, score));
        old
    }

    fn update_packed(&mut self, member: Element<'_>, is_present: bool, score: f64, is_outgrown: bool) {
        let stored = StoredScore::new(score);
        let entry = [member, stored.element()];
        if self.view().len() == usize::from(is_present) {
            return Packed(&mut self.0).put_as(Kind::SortedSet, &entry, is_outgrown);
        }
        if is_present {
            self.remove(member);
        }
        let mut packed = Packed(&mut self.0);
        packed.replace(after_entry(member, score).split(packed.run()).1.span().front(), &entry);
        if is_outgrown {
            packed.mark_outgrown();
        }
    }

    /// True if the member was there.
    pub fn remove(&mut self, member: Element<'_>) -> bool {
        match self.view().0 {
            SortedSetForm::Packed(run) => {
                let Some(span) = run.find(member, 2).map(|entry| entry.span()) else { return false };
                Packed(&mut self.0).replace(span, &[]);
            }
            SortedSetForm::Large(index) => match index.score(member) {
                None => return false,
                Some(_) if index.len() == 1 => self.0.clear(),
                Some(score) => self.0.change_object(|object| object.sorted_set_mut().remove(member, score)),
            },
        }
        true
    }

    /// Removes the entries of `ranks`, which must lie within the set.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let set = self.view();
        match set.0 {
            _ if ranks.is_empty() => {}
            _ if ranks.len() == set.len() => self.0.clear(),
            SortedSetForm::Packed(run) => {
                let span = run.slice(2 * ranks.start..2 * ranks.end).span();
                Packed(&mut self.0).replace(span, &[]);
            }
            SortedSetForm::Large(_) => {
                self.0.change_object(|object| object.sorted_set_mut().remove_ranks(ranks))
            }
        }
    }
}
