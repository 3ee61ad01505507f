//! The counted B+tree of large lists and sorted sets.
//!
//! Leaves are pages of entries, each a group of elements. Every node knows how many entries and bytes lie
//! under it, so finding a rank is logarithmic, and a range is removed by detaching whole subtrees.

use std::ops::Range;

use triomphe::Arc;

use super::page::Page;
use super::run::{Run, RunMut, Span, encoded_len};
use crate::element::Element;
use crate::memory::{allocation_bytes, prefetch, snug_len};

const MAX_CHILDREN: usize = 32;
const MAX_PAGE_BYTES: usize = 8192;

/// The pages at a tree's ends are likely to grow, and get room for one part in so many of its bytes.
const ROOM_PARTS: usize = 128;

/// What a tree holds.
pub trait Shape: Clone + Default {
    /// What a node remembers of its first entry, to steer a search without reading the page.
    type Key: Copy + Default + Send + Sync;
    /// Elements to an entry.
    const ARITY: usize;
    /// A page is no longer than this, unless it has one entry, or few.
    const PAGE_BYTES: usize;
    /// So many entries may take up to [`MAX_PAGE_BYTES`], so that long ones too share the cost of a page.
    const FEW_ENTRIES: usize = 1;

    fn key(entries: Run<'_>) -> Self::Key;
}

#[inline(always)]
fn fits_page<S: Shape>(entries: usize, bytes: usize) -> bool {
    bytes <= S::PAGE_BYTES || (entries <= S::FEW_ENTRIES && bytes <= MAX_PAGE_BYTES)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Clone)]
enum Body<S: Shape> {
    Leaf(Page),
    Branch(Arc<Vec<Tree<S>>>),
}

#[derive(Clone)]
pub struct Tree<S: Shape> {
    pub key: S::Key,
    len: usize,
    memory_bytes: usize,
    body: Body<S>,
}

impl<S: Shape> Default for Tree<S> {
    fn default() -> Self {
        Self::from(Body::Leaf(Page::default()))
    }
}

impl<S: Shape> From<Body<S>> for Tree<S> {
    fn from(body: Body<S>) -> Self {
        let mut tree = Self { key: S::Key::default(), len: 0, memory_bytes: 0, body };
        tree.recount();
        tree
    }
}

/// Leads an edit to its place.
pub trait Seek<S: Shape> {
    fn child(&mut self, children: &[Tree<S>], len: usize) -> usize;
    /// The entry to replace, or the empty span at which to insert.
    fn span(&mut self, leaf: Run<'_>) -> Span;
}

/// Seeks `len` entries at a rank. They must lie on one page.
pub struct AtRank {
    pub rank: usize,
    pub len: usize,
}

impl<S: Shape> Seek<S> for AtRank {
    #[inline]
    fn child(&mut self, children: &[Tree<S>], len: usize) -> usize {
        let position;
        (position, self.rank) = child_at(children, len, self.rank);
        position
    }

    #[inline]
    fn span(&mut self, leaf: Run<'_>) -> Span {
        leaf.slice(self.rank * S::ARITY..(self.rank + self.len) * S::ARITY).span()
    }
}

/// The child that holds a rank, sought from the nearer end, and the rank within it.
#[inline]
fn child_at<S: Shape>(children: &[Tree<S>], len: usize, rank: usize) -> (usize, usize) {
    let (mut position, mut start);
    if rank < len / 2 {
        (position, start) = (0, 0);
        while rank >= start + children[position].len {
            (position, start) = (position + 1, start + children[position].len);
        }
    } else {
        position = children.len() - 1;
        start = len - children[position].len;
        while rank < start {
            (position, start) = (position - 1, start - children[position - 1].len);
        }
    }
    (position, rank - start)
}

impl<S: Shape> Tree<S> {
    /// Builds a tree with full pages from the elements of entries that are in order.
    pub fn from_elements<'a>(elements: impl Iterator<Item = Element<'a>>) -> Self {
        Self::from_leaves(Self::leaves(elements))
    }

    /// As [`Self::leaves`], with a plain copy of a whole run that fits one page.
    pub fn leaves_of(run: Run<'_>) -> Vec<Self> {
        if run.len() > 0 && run.byte_len() < S::PAGE_BYTES {
            vec![Body::Leaf(Page::of_whole(run)).into()]
        } else {
            Self::leaves(run)
        }
    }

    /// Packs the elements of entries into full pages.
    pub fn leaves<'a>(mut elements: impl Iterator<Item = Element<'a>>) -> Vec<Self> {
        let (mut level, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
        loop {
            let whole = waiting.len();
            waiting.extend(elements.by_ref().take(S::ARITY));
            let (is_end, entry_bytes) = (waiting.len() == whole, encoded_len(&waiting[whole..]));
            if whole > 0 && (is_end || !fits_page::<S>(whole / S::ARITY + 1, waiting_bytes + entry_bytes + 1))
            {
                level.push(Self::leaf(&waiting[..whole]));
                waiting.drain(..whole);
                waiting_bytes = 0;
            }
            waiting_bytes += entry_bytes;
            if is_end {
                return level;
            }
        }
    }

    /// Joins leaves that are in order.
    pub fn from_leaves(mut level: Vec<Self>) -> Self {
        while level.len() > 1 {
            let mut nodes = level.into_iter().peekable();
            let next_branch =
                || nodes.peek().is_some().then(|| Self::branch(nodes.by_ref().take(MAX_CHILDREN).collect()));
            level = std::iter::from_fn(next_branch).collect();
        }
        level.pop().unwrap_or_default()
    }

    fn leaf(elements: &[Element<'_>]) -> Self {
        let mut page = Page::default();
        page.replace(page.run().span(), elements);
        Body::Leaf(page).into()
    }

    fn branch(children: Vec<Self>) -> Self {
        Body::Branch(Arc::new(children)).into()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    #[inline]
    pub fn prefetch(&self) {
        match &self.body {
            Body::Leaf(page) => page.prefetch(),
            Body::Branch(children) => prefetch(Arc::as_ptr(children)),
        }
    }

    /// Fetches the first and the last page. Each of the two steps needs the one before to have landed.
    #[inline]
    pub fn prefetch_ends(&self, second_step: bool) {
        for child in self.children().into_iter().flat_map(|all| [&all[0], &all[all.len() - 1]]).chain([self])
        {
            match &child.body {
                _ if !second_step => prefetch(child),
                Body::Leaf(page) => page.prefetch_ends(),
                Body::Branch(_) => {}
            }
        }
    }

    /// `None` for a leaf.
    #[inline]
    pub fn children(&self) -> Option<&[Self]> {
        if let Body::Branch(children) = &self.body { Some(children) } else { None }
    }

    /// The entries, if they are all on one page.
    #[inline]
    pub fn only_leaf(&self) -> Option<Run<'_>> {
        match &self.body {
            Body::Leaf(page) => Some(page.run()),
            Body::Branch(_) => None,
        }
    }

    #[inline]
    fn recount(&mut self) {
        match &self.body {
            Body::Leaf(page) => {
                (self.len, self.memory_bytes) = (page.len() / S::ARITY, page.memory_bytes());
                self.key = if page.len() > 0 { S::key(page.run()) } else { S::Key::default() };
            }
            Body::Branch(children) => {
                self.len = children.iter().map(Self::len).sum();
                let own_bytes = 32 + children.capacity() * size_of::<Self>();
                self.memory_bytes = own_bytes + children.iter().map(Self::memory_bytes).sum::<usize>();
                self.key = children.first().map(|first| first.key).unwrap_or_default();
            }
        }
    }

    /// The page that holds a rank, and the rank of its first entry.
    #[inline]
    pub fn leaf_at(&self, rank: usize) -> (Run<'_>, usize) {
        let (mut node, mut within) = (self, rank);
        loop {
            match &node.body {
                Body::Leaf(page) => return (page.run(), rank - within),
                Body::Branch(children) => {
                    let position;
                    (position, within) = child_at(children, node.len, within);
                    node = &children[position];
                }
            }
        }
    }

    /// The page that `pick`, given children and their count of entries, leads to, and the rank of its first entry.
    #[inline]
    pub fn leaf_by(&self, mut pick: impl FnMut(&[Self], usize) -> usize) -> (Run<'_>, usize) {
        let (mut node, mut rank) = (self, 0);
        loop {
            match &node.body {
                Body::Leaf(page) => {
                    page.prefetch();
                    return (page.run(), rank);
                }
                Body::Branch(children) => {
                    let position = pick(children, node.len);
                    rank += children[..position].iter().map(Self::len).sum::<usize>();
                    node = &children[position];
                }
            }
        }
    }

    /// Replaces what `seek` finds with one entry, with none, or with some of those found.
    #[inline]
    pub fn edit(&mut self, seek: &mut impl Seek<S>, entry: &[Element<'_>]) {
        let siblings = self.edit_below(seek, entry, self.memory_bytes / ROOM_PARTS);
        if !siblings.is_empty() {
            *self = Self::branch([std::mem::take(self)].into_iter().chain(siblings).collect());
        }
        self.shorten();
    }

    /// Returns the nodes that this one has had to be split into, besides itself.
    fn edit_below(&mut self, seek: &mut impl Seek<S>, entry: &[Element<'_>], room: usize) -> Vec<Self> {
        let children = match &mut self.body {
            Body::Leaf(page) => {
                let span = seek.span(page.run());
                let bytes = page.used_bytes() - page.run().part(span).byte_len() + encoded_len(entry);
                if !entry.is_empty() && !fits_page::<S>(self.len + 1, bytes) {
                    return self.split_leaf(span, entry);
                }
                if bytes > page.capacity() && room > bytes / 32 && self.len > 0 {
                    let full_bytes = (bytes / self.len * S::FEW_ENTRIES).clamp(S::PAGE_BYTES, MAX_PAGE_BYTES);
                    page.set_capacity((bytes + room).min(full_bytes).max(bytes));
                }
                page.replace(span, entry);
                if span.is_at_start() {
                    self.recount();
                } else {
                    (self.len, self.memory_bytes) = (page.len() / S::ARITY, page.memory_bytes());
                }
                return Vec::new();
            }
            Body::Branch(children) => Arc::make_mut(children),
        };
        let position = seek.child(children, self.len);
        let room = if position == 0 || position + 1 == children.len() { room } else { 0 };
        let child = &mut children[position];
        let (old_len, old_bytes) = (child.len, child.memory_bytes);
        let added = child.edit_below(seek, entry, room);
        if added.is_empty() && !(child.len < old_len && child.is_sparse()) {
            self.len = self.len - old_len + child.len;
            self.memory_bytes = self.memory_bytes - old_bytes + child.memory_bytes;
            self.key = children[0].key;
            return Vec::new();
        }
        let touched = position..=position + added.len();
        children.reserve_exact(added.len());
        children.splice(position + 1..position + 1, added);
        touched.rev().for_each(|position| Self::absorb(children, position));
        let upper = (children.len() > MAX_CHILDREN).then(|| {
            let upper = children.split_off(children.len() / 2);
            children.shrink_to_fit();
            Self::branch(upper)
        });
        self.recount();
        Vec::from_iter(upper)
    }

    /// Makes room for an entry that its page has none for.
    #[cold]
    fn split_leaf(&mut self, span: Span, entry: &[Element<'_>]) -> Vec<Self> {
        if let Some(added) = self.split_at_edge(span, entry) {
            return vec![added];
        }
        let old = std::mem::take(self);
        let run = old.only_leaf().expect("only leaves hold entries");
        let full_bytes = run.byte_len().max(S::PAGE_BYTES);
        let is_snug = old.memory_bytes <= allocation_bytes(run.byte_len() + run.byte_len() / 128 + 32);
        let (before, after) = run.around(span);
        let is_edge = before.len() == 0 || after.len() == 0;
        let mut pieces = if is_edge || encoded_len(entry) > full_bytes / 8 {
            // A page that is left whole is not copied, so pushing at either end leaves full pages behind.
            let piece = |part: Run<'_>| {
                if part.len() == run.len() && is_snug {
                    old.clone()
                } else {
                    Body::Leaf(Page::of(part)).into()
                }
            };
            vec![piece(before), Self::leaf(entry), piece(after)]
        } else {
            let elements: Vec<_> = before.chain(entry.iter().copied()).chain(after).collect();
            let mut bytes = 0;
            let in_first_half = |entry: &&[Element<'_>]| {
                bytes += encoded_len(entry);
                bytes <= full_bytes * 5 / 8
            };
            let (first, second) = elements
                .split_at(elements.chunks(S::ARITY).take_while(in_first_half).count().max(1) * S::ARITY);
            vec![Self::leaf(first), Self::leaf(second)]
        };
        pieces.retain(|piece| piece.len > 0);
        *self = pieces.remove(0);
        pieces
    }

    /// For a short entry that is added at either end of a full page. One neighbour goes with it to a new page,
    /// so that adding and removing entries there in turn does not make and free a page each time.
    fn split_at_edge(&mut self, span: Span, entry: &[Element<'_>]) -> Option<Self> {
        let run = self.only_leaf().filter(|run| self.len > 1 && run.part(span).len() == 0)?;
        let rank = if span.is_at_start() { 0 } else { run.is_at_end(span).then_some(self.len - 1)? };
        let neighbour = run.slice(rank * S::ARITY..(rank + 1) * S::ARITY);
        if neighbour.byte_len() + encoded_len(entry) > S::PAGE_BYTES / 8 {
            return None;
        }
        let mut elements = Vec::from_iter(neighbour.chain(entry.iter().copied()));
        elements.rotate_left(if rank == 0 { S::ARITY } else { 0 });
        let added = Self::leaf(&elements);
        self.edit_below(&mut AtRank { rank, len: 1 }, &[], 0);
        if let Body::Leaf(page) = &mut self.body
            && page.capacity() > snug_len(page.used_bytes() + page.used_bytes() / 128 + 32)
        {
            page.set_capacity(page.used_bytes());
            self.recount();
        }
        Some(if rank == 0 { std::mem::replace(self, added) } else { added })
    }

    /// How full the node is, where 256 is full.
    #[inline]
    fn fill(&self) -> usize {
        match &self.body {
            Body::Leaf(page) => {
                let as_few = (self.len * 256 / S::FEW_ENTRIES).max(page.used_bytes() * 256 / MAX_PAGE_BYTES);
                as_few.min(page.used_bytes() * 256 / S::PAGE_BYTES)
            }
            Body::Branch(children) => children.len() * 256 / MAX_CHILDREN,
        }
    }

    #[inline]
    fn is_sparse(&self) -> bool {
        self.fill() < 64
    }

    /// Removes a child that is empty, or joins a sparse one to a neighbour that has room.
    fn absorb(children: &mut Vec<Self>, position: usize) {
        let Some(child) = children.get(position).filter(|child| child.is_sparse()) else { return };
        if child.len == 0 {
            children.remove(position);
            return;
        }
        let has_room =
            |other: &usize| children.get(*other).is_some_and(|other| other.fill() + child.fill() <= 224);
        let Some(other) = [position.wrapping_sub(1), position + 1].into_iter().find(has_room) else { return };
        let right = children.remove(position.max(other));
        let left = &mut children[position.min(other)];
        match (&mut left.body, right.body) {
            (Body::Leaf(page), Body::Leaf(more)) => page.append(more.run()),
            (Body::Branch(own), Body::Branch(more)) => Arc::make_mut(own).extend(Arc::unwrap_or_clone(more)),
            _ => unreachable!("all leaves are equally deep"),
        }
        left.recount();
    }

    /// Drops levels at the top that have one child.
    #[inline]
    fn shorten(&mut self) {
        while let Body::Branch(children) = &self.body
            && children.len() <= 1
        {
            *self = children.first().cloned().unwrap_or_default();
        }
    }

    /// Removes a range of ranks, and returns its entries as subtrees. Only the pages at its ends are read.
    pub fn detach(&mut self, ranks: Range<usize>) -> Vec<Self> {
        let mut detached = Vec::new();
        self.detach_below(ranks, &mut detached);
        self.shorten();
        detached
    }

    fn detach_below(&mut self, ranks: Range<usize>, detached: &mut Vec<Self>) {
        if ranks.len() == self.len {
            return detached.push(std::mem::take(self));
        }
        match &mut self.body {
            Body::Leaf(page) => {
                let removed = page.run().slice(ranks.start * S::ARITY..ranks.end * S::ARITY);
                detached.push(Body::Leaf(Page::of(removed)).into());
                page.replace(removed.span(), &[]);
            }
            Body::Branch(children) => {
                let children = Arc::make_mut(children);
                let (first, mut start) = child_at(children, self.len, ranks.start);
                let (mut left, mut position) = (ranks.len(), first);
                while left > 0 {
                    let taken = left.min(children[position].len - start);
                    children[position].detach_below(start..start + taken, detached);
                    (left, start, position) = (left - taken, 0, position + 1);
                }
                children.retain(|child| child.len > 0);
                [first + 1, first].into_iter().for_each(|position| Self::absorb(children, position));
            }
        }
        self.recount();
    }
}

/// The elements of a range of ranks, in a small collection's run or a large one's tree.
#[derive(Clone)]
pub struct Elements<'a, S: Shape> {
    run: Run<'a>,
    tree: Option<&'a Tree<S>>,
    /// The ranks that are not in `run` yet.
    unread: Range<usize>,
    direction: Direction,
}

impl<'a, S: Shape> Elements<'a, S> {
    #[inline]
    pub fn of_run(run: Run<'a>, ranks: Range<usize>, direction: Direction) -> Self {
        Self {
            run: run
                .slice_to_read(ranks.start * S::ARITY..ranks.end * S::ARITY, direction == Direction::Forward),
            tree: None,
            unread: 0..0,
            direction,
        }
    }

    #[inline]
    pub fn of_tree(tree: &'a Tree<S>, ranks: Range<usize>, direction: Direction) -> Self {
        Self { run: Run::default(), tree: Some(tree), unread: ranks, direction }
    }

    /// The same, but first the elements of `run`.
    #[inline]
    pub fn after(self, run: Run<'a>) -> Self {
        Self { run, ..self }
    }

    fn load(&mut self) -> Option<()> {
        let tree = self.tree.filter(|_| !self.unread.is_empty())?;
        let is_forward = self.direction == Direction::Forward;
        let (leaf, first) = tree.leaf_at(if is_forward { self.unread.start } else { self.unread.end - 1 });
        let taken = self.unread.start.max(first)..self.unread.end.min(first + leaf.len() / S::ARITY);
        self.run =
            leaf.slice_to_read((taken.start - first) * S::ARITY..(taken.end - first) * S::ARITY, is_forward);
        self.unread = if is_forward { taken.end..self.unread.end } else { self.unread.start..taken.start };
        Some(())
    }
}

impl<'a, S: Shape> Iterator for Elements<'a, S> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.run.len() == 0 {
            self.load()?;
        }
        if self.direction == Direction::Forward { self.run.next() } else { self.run.next_back() }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.run.len() + self.unread.len() * S::ARITY;
        (len, Some(len))
    }
}

impl<S: Shape> ExactSizeIterator for Elements<'_, S> {}
