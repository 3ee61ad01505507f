//! A tree whose entries begin with a stream id, and stand in its order.

use std::cmp::Ordering;
use std::ops::{Range, RangeInclusive};

use crate::collections::run::{Raw, Run, Span};
use crate::collections::tree::{AtRank, Direction, Elements, Seek, Shape, Tree};
use crate::element::Element;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const MIN: Self = Self { ms: 0, sequence: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };
    pub const ALL: RangeInclusive<Self> = Self::MIN..=Self::MAX;

    pub fn next(self) -> Option<Self> {
        self.as_number().checked_add(1).map(Self::from_number)
    }

    pub fn previous(self) -> Option<Self> {
        self.as_number().checked_sub(1).map(Self::from_number)
    }

    fn as_number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.sequence)
    }

    fn from_number(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }

    #[inline(always)]
    pub(super) fn of(entry: &[Element<'_>]) -> Self {
        Self { ms: entry[0].number() as u64, sequence: entry[1].number() as u64 }
    }

    /// Most sequence numbers are zero, which an empty string stands for in a byte less.
    #[inline(always)]
    pub(super) fn elements(self) -> [Element<'static>; 2] {
        [
            Element::Int(self.ms as i64),
            if self.sequence == 0 { Element::Bytes(b"") } else { Element::Int(self.sequence as i64) },
        ]
    }
}

#[derive(Clone, Default)]
pub struct IdShape<const ARITY: usize, const PAGE_BYTES: usize>;

impl<const ARITY: usize, const PAGE_BYTES: usize> Shape for IdShape<ARITY, PAGE_BYTES> {
    type Key = StreamId;
    const ARITY: usize = ARITY;
    const PAGE_BYTES: usize = PAGE_BYTES;
    const FEW_ENTRIES: usize = 8;

    #[inline]
    fn key(entries: Run<'_>) -> StreamId {
        StreamId::of(&<[_; 2]>::from(entries.pair()))
    }
}

/// Seeks the entry with this id, or else the place for it.
struct AtId(StreamId);

impl AtId {
    #[inline]
    fn pick<S: Shape<Key = StreamId>>(&self, children: &[Tree<S>]) -> usize {
        children[1..].partition_point(|child| child.key <= self.0)
    }

    /// The entries of a page from this id on. It is sought from the end that it is likely nearer to.
    #[inline]
    fn rest_of<'a, S: Shape<Key = StreamId>>(&self, run: Run<'a>) -> Run<'a> {
        if run.len() == 0 {
            return run;
        }
        let is_before = |ms: Raw<'_>, sequence: Raw<'_>| match (ms.decode().number() as u64).cmp(&self.0.ms) {
            Ordering::Equal => (sequence.decode().number() as u64) < self.0.sequence,
            order => order == Ordering::Less,
        };
        let [first, last] =
            [run, run.split_at(run.len() - S::ARITY).1].map(|entry| S::key(entry).as_number());
        run.skip_groups(S::ARITY, self.0.as_number() > first.midpoint(last), is_before)
    }
}

impl<S: Shape<Key = StreamId>> Seek<S> for AtId {
    #[inline]
    fn child(&mut self, children: &[Tree<S>], _: usize) -> usize {
        self.pick(children)
    }

    #[inline]
    fn span(&mut self, leaf: Run<'_>) -> Span {
        let mut rest = self.rest_of::<S>(leaf);
        let place = rest.span().front();
        rest.pop_group(S::ARITY).filter(|&entry| S::key(entry) == self.0).map_or(place, |entry| entry.span())
    }
}

#[derive(Clone, Default)]
pub struct ById<const ARITY: usize, const PAGE_BYTES: usize> {
    tree: Tree<IdShape<ARITY, PAGE_BYTES>>,
    /// No entry has a higher id, so one that has is appended without a search.
    highest: StreamId,
}

/// Groups elements into entries. Read backwards, each entry's come reversed.
#[inline(always)]
fn entries<'a, const ARITY: usize>(
    mut elements: impl Iterator<Item = Element<'a>>,
    direction: Direction,
) -> impl Iterator<Item = [Element<'a>; ARITY]> {
    std::iter::from_fn(move || {
        let mut entry = [Element::Int(0); ARITY];
        for position in 0..ARITY {
            entry[if direction == Direction::Forward { position } else { ARITY - 1 - position }] =
                elements.next()?;
        }
        Some(entry)
    })
}

impl<const ARITY: usize, const PAGE_BYTES: usize> ById<ARITY, PAGE_BYTES> {
    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.tree.memory_bytes()
    }

    #[inline]
    pub fn first_id(&self) -> Option<StreamId> {
        (self.len() > 0).then_some(self.tree.key)
    }

    #[inline]
    pub fn last_id(&self) -> Option<StreamId> {
        let (leaf, _) = self.tree.leaf_at(self.len().checked_sub(1)?);
        Some(IdShape::<ARITY, PAGE_BYTES>::key(leaf.slice(leaf.len() - ARITY..leaf.len())))
    }

    /// What is left of the page at which `id` stands, and the rank at which that begins.
    #[inline]
    fn seek(&self, id: StreamId) -> (Run<'_>, usize) {
        if id > self.highest {
            return (Run::default(), self.len());
        }
        let (leaf, first) = self.tree.leaf_by(|children, _| AtId(id).pick(children));
        let rest = AtId(id).rest_of::<IdShape<ARITY, PAGE_BYTES>>(leaf);
        (rest, first + (leaf.len() - rest.len()) / ARITY)
    }

    pub fn count_before(&self, id: StreamId) -> usize {
        self.seek(id).1
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<[Element<'_>; ARITY]> {
        entries(self.seek(id).0, Direction::Forward)
            .next()
            .filter(|entry: &[_; ARITY]| StreamId::of(entry) == id)
    }

    #[inline]
    pub fn range(
        &self,
        ranks: Range<usize>,
        direction: Direction,
    ) -> impl Iterator<Item = [Element<'_>; ARITY]> {
        entries(Elements::of_tree(&self.tree, ranks, direction), direction)
    }

    /// Seeks only the end at which it starts.
    #[inline]
    pub fn between(
        &self,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
    ) -> impl Iterator<Item = [Element<'_>; ARITY]> {
        let (start, ranks) = if direction == Direction::Forward {
            let (rest, rank) = self.seek(*ids.start());
            (rest, rank + rest.len() / ARITY..self.len())
        } else {
            (Run::default(), 0..ids.end().next().map_or(self.len(), |after| self.count_before(after)))
        };
        let elements = Elements::of_tree(&self.tree, ranks, direction).after(start);
        entries(elements, direction).take_while(move |entry: &[_; ARITY]| ids.contains(&StreamId::of(entry)))
    }

    /// Adds an entry, or replaces the one with its id.
    #[inline]
    pub fn put(&mut self, entry: [Element<'_>; ARITY]) {
        let id = StreamId::of(&entry);
        if id > self.highest || self.len() == 0 {
            self.highest = id;
            self.tree.edit(&mut AtRank { rank: self.len(), len: 0 }, &entry);
        } else {
            self.tree.edit(&mut AtId(id), &entry);
        }
    }

    /// True if the entry was there.
    #[inline]
    pub fn remove(&mut self, id: StreamId) -> bool {
        let len = self.len();
        self.tree.edit(&mut AtId(id), &[]);
        self.len() < len
    }

    /// Returns what was removed, to be freed, and its size.
    pub fn detach_first(&mut self, count: usize) -> (Vec<Tree<IdShape<ARITY, PAGE_BYTES>>>, usize) {
        let before = self.memory_bytes();
        let detached = if count == 1 {
            self.tree.edit(&mut AtRank { rank: 0, len: 1 }, &[]);
            Vec::new()
        } else {
            self.tree.detach(0..count)
        };
        (detached, before.saturating_sub(self.memory_bytes()))
    }
}
