//! Members with scores, found by name or by order: a large sorted set, or the deadlines of a large hash.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use super::run::{Run, Span};
use super::table::Table;
use super::tree::{AtRank, Direction, Elements, Seek, Shape, Tree};
use crate::element::Element;
use crate::memory::{note_unshared, prefetch_all};

/// Removing a longer range leaves the table to be purged in the background.
const PURGED_AT_ONCE: usize = 256;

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
        if self.takes_entry { leaf.ending_at(point, 2) } else { point }
    }
}

#[derive(Clone, Copy, Default)]
pub struct FirstEntry {
    score: f64,
    /// The first eight bytes, padded with zeros.
    member_start: u64,
}

impl FirstEntry {
    /// Has no branch, so that several searches can be under way at once.
    #[inline(always)]
    fn is_at_most(self, limit: Self) -> bool {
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

    #[inline]
    fn key(entries: Run<'_>) -> FirstEntry {
        let ((member, score), mut start) = (entries.pair(), [0; 8]);
        start.iter_mut().zip(&*member.text()).for_each(|(to, byte)| *to = *byte);
        FirstEntry { score: score_of(score), member_start: u64::from_be_bytes(start) }
    }
}

/// The tree is the truth. The table finds a member's score, and may still hold the entries of `detached`.
#[derive(Clone, Default)]
pub struct ScoreIndex {
    pub table: Table<2>,
    tree: Tree<ByScore>,
    detached: Vec<Tree<ByScore>>,
    detached_bytes: usize,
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

impl ScoreIndex {
    /// From the elements of distinct entries, in order.
    pub fn from_elements<'a>(elements: impl Iterator<Item = Element<'a>>) -> Self {
        let tree = Tree::from_elements(elements);
        let mut table = Table::with_capacity(tree.len());
        table.extend(Elements::of_tree(&tree, 0..tree.len(), Direction::Forward));
        Self::from_parts(table, tree)
    }

    /// From a table and a tree of the same entries.
    pub fn from_parts(table: Table<2>, tree: Tree<ByScore>) -> Self {
        Self { table, tree, detached: Vec::new(), detached_bytes: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.table.memory_bytes() + self.tree.memory_bytes() + self.detached_bytes
    }

    pub fn lowest_score(&self) -> Option<f64> {
        (self.len() > 0).then_some(self.tree.key.score)
    }

    #[inline]
    pub fn elements(&self, ranks: Range<usize>, direction: Direction) -> Elements<'_, ByScore> {
        Elements::of_tree(&self.tree, ranks, direction)
    }

    #[inline]
    pub fn score(&self, member: Element<'_>) -> Option<f64> {
        let score = score_of(self.table.get(member)?.pair().1);
        self.is_live(member, score).then_some(score)
    }

    /// Fetches the pages of the tree that hold these members, once their places in the table have been fetched.
    /// All go down a level at a time, so that their cache misses overlap.
    pub fn prefetch_pages<'a>(members: impl Iterator<Item = (&'a Self, Element<'a>)>) {
        let start =
            |(index, member): (&'a Self, _)| Some((&index.tree, ByScore::key(index.table.get(member)?)));
        let mut descents: SmallVec<[_; 64]> = members.filter_map(start).collect();
        while !descents.is_empty() {
            descents.retain(|(node, entry)| {
                let Some(children) = node.children() else { return false };
                *node = &children[children[1..].partition_point(|child| child.key.is_at_most(*entry))];
                node.prefetch();
                true
            });
        }
    }

    /// Whether an entry of the table is in the tree too.
    #[inline]
    pub fn is_live(&self, member: Element<'_>, score: f64) -> bool {
        self.detached.is_empty() || self.tree_holds(member, score)
    }

    fn tree_holds(&self, member: Element<'_>, score: f64) -> bool {
        let Some(rank) = self.count_before(&after_entry(member, score)).checked_sub(1) else { return false };
        self.elements(rank..rank + 1, Direction::Forward).next() == Some(member)
    }

    #[inline]
    pub fn count_before(
        &self,
        bound: &Bound<impl Fn(f64) -> Ordering, impl Fn(Element<'_>) -> bool>,
    ) -> usize {
        let (leaf, first) = self.tree.leaf_by(|children, len| bound.child(children, len));
        first + bound.split(leaf).0
    }

    /// Gives a member a score. `old` is the one that it has.
    #[inline]
    pub fn insert(&mut self, member: Element<'_>, old: Option<f64>, score: f64) {
        if let Some(old) = old {
            self.tree.edit(&mut AtBound { bound: after_entry(member, old), takes_entry: true }, &[]);
        }
        let stored = StoredScore::new(score);
        let entry = [member, stored.element()];
        self.tree.edit(&mut AtBound { bound: after_entry(member, score), takes_entry: false }, &entry);
        self.table.insert(entry);
    }

    /// Removes a member that has this score.
    pub fn remove(&mut self, member: Element<'_>, score: f64) {
        self.tree.edit(&mut AtBound { bound: after_entry(member, score), takes_entry: true }, &[]);
        self.table.remove(member);
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if ranks.len() <= PURGED_AT_ONCE {
            let members = Elements::of_tree(&self.tree, ranks.clone(), Direction::Forward).step_by(2);
            members.for_each(|member| _ = self.table.remove(member));
            if ranks.len() == 1 {
                self.tree.edit(&mut AtRank { rank: ranks.start, len: 1 }, &[]);
            } else {
                note_unshared(self.tree.detach(ranks).iter().map(Tree::memory_bytes).sum());
            }
        } else {
            let detached = self.tree.detach(ranks);
            let bytes = detached.iter().map(Tree::memory_bytes).sum();
            note_unshared(bytes);
            self.detached_bytes += bytes;
            self.detached.extend(detached);
        }
    }

    #[inline]
    pub fn needs_purge(&self) -> bool {
        !self.detached.is_empty()
    }

    /// Takes some of the entries that the tree has lost out of the table.
    pub fn purge_step(&mut self) {
        let Some(mut part) = self.detached.pop() else { return };
        self.detached_bytes -= part.memory_bytes();
        let ranks = 0..part.len().min(PURGED_AT_ONCE / 4);
        let members: Vec<_> =
            Elements::of_tree(&part, ranks.clone(), Direction::Forward).step_by(2).collect();
        self.table.prefetch_all(&members);
        for member in members {
            // The member may have been added again since.
            if self.table.get(member).is_some_and(|entry| !self.tree_holds(member, score_of(entry.pair().1)))
            {
                self.table.remove(member);
            }
        }
        part.detach(ranks);
        if part.len() > 0 {
            self.detached_bytes += part.memory_bytes();
            self.detached.push(part);
        }
    }
}
