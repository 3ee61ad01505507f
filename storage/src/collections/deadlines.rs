//! The order in which the fields of a large hash expire.
//!
//! An entry is a deadline and the field's hash, which leads to its bucket. The field's own entry has the deadline
//! too, so names are not stored again. Both hold it as a short distance from the first deadline that was set.

use super::run::{Run, Span};
use super::tree::{Direction, Elements, Seek, Shape, Tree};
use crate::element::Element;
use crate::key::KeyHash;

/// The distance from the base, and the hash. Two fields may share both.
type Point = (i64, i64);

#[derive(Clone, Default)]
struct ByDeadline;

impl Shape for ByDeadline {
    type Key = Point;
    const ARITY: usize = 2;
    const PAGE_BYTES: usize = 640 - size_of::<usize>();

    #[inline]
    fn key(entries: Run<'_>) -> Point {
        let (distance, hash) = entries.pair();
        (distance.number(), hash.number())
    }
}

/// Seeks the place after the entries up to a point, or the last of them if `takes_entry`.
struct After {
    point: Point,
    takes_entry: bool,
}

impl After {
    fn rest_of<'a>(&self, leaf: Run<'a>) -> Run<'a> {
        leaf.skip_groups(
            2,
            self.point.0 > leaf.clone().next().map_or(0, Element::number),
            |distance, hash| (distance.decode().number(), hash.decode().number()) <= self.point,
        )
    }
}

impl Seek<ByDeadline> for After {
    #[inline]
    fn child(&mut self, children: &[Tree<ByDeadline>], _: usize) -> usize {
        children[1..].partition_point(|child| child.key <= self.point)
    }

    #[inline]
    fn span(&mut self, leaf: Run<'_>) -> Span {
        let place = self.rest_of(leaf).span().front();
        if self.takes_entry { leaf.ending_at(place, 2) } else { place }
    }
}

#[derive(Clone)]
pub struct Deadlines {
    base_ms: i64,
    tree: Tree<ByDeadline>,
}

impl Deadlines {
    /// What a field without a deadline has in its place.
    pub const NONE: Element<'static> = Element::Bytes(b"");

    pub fn around(base_ms: i64) -> Self {
        Self { base_ms, tree: Tree::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.tree.memory_bytes()
    }

    /// A deadline as it stands in the field's entry.
    #[inline]
    pub fn stored(&self, deadline_ms: i64) -> Element<'static> {
        Element::Int(deadline_ms - self.base_ms)
    }

    #[inline]
    pub fn read(&self, stored: Element<'_>) -> Option<i64> {
        if let Element::Int(distance) = stored { Some(self.base_ms + distance) } else { None }
    }

    #[inline]
    pub fn earliest_ms(&self) -> i64 {
        self.base_ms + self.tree.key.0
    }

    fn point(&self, deadline_ms: i64, field: KeyHash) -> Point {
        (deadline_ms - self.base_ms, (field.0 as i32).into())
    }

    pub fn insert(&mut self, deadline_ms: i64, field: KeyHash) {
        let point = self.point(deadline_ms, field);
        self.tree.edit(&mut After { point, takes_entry: false }, &[point.0, point.1].map(Element::Int));
    }

    /// The entry must be there.
    pub fn remove(&mut self, deadline_ms: i64, field: KeyHash) {
        self.tree.edit(&mut After { point: self.point(deadline_ms, field), takes_entry: true }, &[]);
    }

    pub fn count_before(&self, now_ms: i64) -> usize {
        let mut seek = After { point: (now_ms - self.base_ms, i64::MIN), takes_entry: false };
        let (leaf, first) = self.tree.leaf_by(|children, len| seek.child(children, len));
        first + (leaf.len() - seek.rest_of(leaf).len()) / 2
    }

    /// Deadlines with the hashes of their fields, earliest first, from a rank on.
    pub fn starting_at(&self, rank: usize) -> impl Iterator<Item = (i64, KeyHash)> {
        let mut elements = Elements::of_tree(&self.tree, rank..self.len(), Direction::Forward);
        std::iter::from_fn(move || {
            Some((self.read(elements.next()?)?, KeyHash(elements.next()?.number() as u32)))
        })
    }
}
