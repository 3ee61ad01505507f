//! The order of a sorted set: by score, and then by member.

use std::cmp::Ordering;

use crate::collections::run::{Run, Span};
use crate::collections::tree::{Direction, Elements, Seek, Shape, Tree};
use crate::element::Element;
use crate::memory::prefetch_all;

/// Branches with more entries under them are few, and stay in cache.
const MAX_COLD_BRANCH_LEN: usize = 4096;

/// A score as it is stored: whole numbers take fewer bytes as integers.
pub struct StoredScore([u8; 8]);

impl StoredScore {
    #[inline]
    pub fn new(score: f64) -> Self {
        Self(score.to_le_bytes())
    }

    #[inline]
    pub fn element(&self) -> Element<'_> {
        let whole = f64::from_le_bytes(self.0) as i64;
        if (whole as f64).to_le_bytes() == self.0 { Element::Int(whole) } else { Element::Bytes(&self.0) }
    }
}

#[inline(always)]
pub fn score_of(stored: Element<'_>) -> f64 {
    match stored {
        Element::Int(whole) => whole as f64,
        Element::Bytes(bytes) => bytes.try_into().map_or(f64::NAN, f64::from_le_bytes),
    }
}

/// A point in the order of a sorted set, given by which entries stand before it.
#[derive(Clone, Copy)]
pub struct Bound<S, M> {
    /// `Less` for a score whose entries are all before the point, and `Equal` to ask `by_member`.
    pub by_score: S,
    pub by_member: M,
}

impl<S: Fn(f64) -> Ordering, M: Fn(Element<'_>) -> bool> Bound<S, M> {
    #[inline(always)]
    fn is_after<'a>(&self, score: f64, member: impl FnOnce() -> Element<'a>) -> bool {
        match (self.by_score)(score) {
            Ordering::Equal => (self.by_member)(member()),
            order => order == Ordering::Less,
        }
    }

    /// How many entries of a run stand before the point, and the rest.
    #[inline(always)]
    pub fn split<'a>(&self, run: Run<'a>) -> (usize, Run<'a>) {
        let rest = run.skip_groups(
            2,
            self.is_in_later_half(run),
            #[inline(always)]
            |member, score| self.is_after(score_of(score.decode()), || member.decode()),
        );
        ((run.len() - rest.len()) / 2, rest)
    }

    /// A guess, from the scores at the ends of the run.
    #[inline(always)]
    fn is_in_later_half(&self, mut run: Run<'_>) -> bool {
        let ends = run.nth(1).zip(run.next_back());
        ends.is_some_and(|(low, high)| (self.by_score)(score_of(low).midpoint(score_of(high))).is_lt())
    }

    /// The last child whose first entry stands before the point.
    #[inline(always)]
    fn child(&self, children: &[Tree<ByScore>], len: usize) -> usize {
        if len <= MAX_COLD_BRANCH_LEN {
            prefetch_all(children);
        }
        let order = |child: &Tree<ByScore>| (self.by_score)(child.key.score);
        // Scores alone are searched without a branch.
        let lower = children[1..].partition_point(|child| order(child).is_lt());
        match &children[lower + 1..] {
            tied @ [first, ..] if order(first).is_eq() => {
                lower
                    + tied.partition_point(|child| order(child).is_eq() && self.is_after_first_member(child))
            }
            _ => lower,
        }
    }

    /// The start of the member mostly settles it, which spares reading the child's first page.
    #[inline]
    fn is_after_first_member(&self, child: &Tree<ByScore>) -> bool {
        let (start, is_after) =
            (child.key.member_start, |text: &[u8]| (self.by_member)(Element::Bytes(text)));
        is_after(&start.to_be_bytes()[..8 - start.trailing_zeros() as usize / 8])
            && (start.checked_add(1).is_some_and(|above| is_after(&above.to_be_bytes()))
                || (self.by_member)(child.leaf_at(0).0.pair().0))
    }
}

/// The point just after an entry, whether or not it exists.
#[inline(always)]
pub fn after_entry(
    member: Element<'_>,
    score: f64,
) -> Bound<impl Fn(f64) -> Ordering, impl Fn(Element<'_>) -> bool> {
    let text = member.text();
    Bound {
        by_score: move |other: f64| other.partial_cmp(&score).unwrap_or(Ordering::Equal),
        by_member: move |other: Element<'_>| is_at_most(&other.text(), &text),
    }
}

/// The point before all entries with this score.
pub fn before_score(score: f64) -> Bound<impl Fn(f64) -> Ordering, impl Fn(Element<'_>) -> bool> {
    let by_score = move |other: f64| if other < score { Ordering::Less } else { Ordering::Greater };
    Bound { by_score, by_member: |_: Element<'_>| false }
}

/// The first eight bytes mostly settle it, without a call.
#[inline(always)]
fn is_at_most(text: &[u8], limit: &[u8]) -> bool {
    match (text.first_chunk(), limit.first_chunk()) {
        (Some(&start), Some(&other)) if start != other => {
            u64::from_be_bytes(start) < u64::from_be_bytes(other)
        }
        _ => text <= limit,
    }
}

/// Seeks the entry before a point if `takes_entry`, and else the point itself.
struct AtBound<S, M> {
    bound: Bound<S, M>,
    takes_entry: bool,
    /// Found on the way to the point itself.
    score_before: Option<f64>,
}

impl<S: Fn(f64) -> Ordering, M: Fn(Element<'_>) -> bool> Seek<ByScore> for AtBound<S, M> {
    #[inline]
    fn child(&mut self, children: &[Tree<ByScore>], len: usize) -> usize {
        let position = self.bound.child(children, len);
        children[position].prefetch();
        position
    }

    #[inline]
    fn span(&mut self, leaf: Run<'_>) -> Span {
        let point = self.bound.split(leaf).1.span().front();
        if self.takes_entry {
            return leaf.ending_at(point, 2);
        }
        self.score_before = entry_before(leaf, point).map(|(_, score)| score);
        point
    }
}

#[derive(Clone, Copy, Default)]
pub struct FirstEntry {
    score: f64,
    /// The first eight bytes, padded with zeros.
    member_start: u64,
}

impl FirstEntry {
    #[inline]
    pub fn new(member: Element<'_>, score: f64) -> Self {
        let mut start = [0; 8];
        start.iter_mut().zip(&*member.text()).for_each(|(to, byte)| *to = *byte);
        Self { score, member_start: u64::from_be_bytes(start) }
    }

    /// Has no branch, so that several searches can be under way at once.
    #[inline(always)]
    pub fn is_at_most(self, limit: Self) -> bool {
        (self.score < limit.score) | ((self.score == limit.score) & (self.member_start <= limit.member_start))
    }
}

#[derive(Clone, Default)]
pub struct ByScore;

impl Shape for ByScore {
    type Key = FirstEntry;
    const ARITY: usize = 2;
    /// A page is searched from its start, so it is kept short.
    const PAGE_BYTES: usize = 768 - size_of::<usize>();
    const FEW_ENTRIES: usize = 24;

    #[inline]
    fn key(entries: Run<'_>) -> FirstEntry {
        let (member, score) = entries.pair();
        FirstEntry::new(member, score_of(score))
    }
}

/// The entries of some elements that are in the order of a run, or in the opposite one.
#[inline(always)]
pub fn entries<'a>(
    mut elements: Elements<'a, ByScore>,
    direction: Direction,
) -> impl ExactSizeIterator<Item = (Element<'a>, f64)> + Clone {
    (0..elements.len() / 2).map(move |_| {
        let (first, second) = elements.next().zip(elements.next()).expect("elements come in pairs");
        if direction == Direction::Forward { (first, score_of(second)) } else { (second, score_of(first)) }
    })
}

impl Tree<ByScore> {
    #[inline]
    pub fn count_before(
        &self,
        bound: &Bound<impl Fn(f64) -> Ordering, impl Fn(Element<'_>) -> bool>,
    ) -> usize {
        let (leaf, first) = self.leaf_by(|children, len| bound.child(children, len));
        first + bound.split(leaf).0
    }

    pub fn holds(&self, member: Element<'_>, score: f64) -> bool {
        let bound = after_entry(member, score);
        let leaf = self.leaf_by(|children, len| bound.child(children, len)).0;
        let found = entry_before(leaf, bound.split(leaf).1.span().front());
        found.is_some_and(|found| found == (member, score))
    }

    /// Adds an entry that is not there. True if the one before it has the same score.
    #[inline]
    pub fn insert(&mut self, member: Element<'_>, score: f64) -> bool {
        let mut seek = AtBound { bound: after_entry(member, score), takes_entry: false, score_before: None };
        self.edit(&mut seek, &[member, StoredScore::new(score).element()]);
        seek.score_before == Some(score)
    }

    /// Removes an entry that is there.
    #[inline]
    pub fn remove(&mut self, member: Element<'_>, score: f64) {
        self.edit(
            &mut AtBound { bound: after_entry(member, score), takes_entry: true, score_before: None },
            &[],
        );
    }
}

#[inline(always)]
fn entry_before(leaf: Run<'_>, point: Span) -> Option<(Element<'_>, f64)> {
    let (member, score) = (!point.is_at_start()).then(|| leaf.part(leaf.ending_at(point, 2)).pair())?;
    Some((member, score_of(score)))
}
