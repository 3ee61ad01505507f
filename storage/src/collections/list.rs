//! Lists: a run, or a tree of runs.

use std::ops::Range;

use super::holder::{Draft, Holder, Packed};
use super::page::Page;
use super::run::{Run, RunMut, encoded_len};
use super::tree::{AtRank, Direction, Elements, Shape, Tree};
use crate::element::Element;
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::layout::Kind;
use crate::value::Value;

#[derive(Clone, Default)]
pub(crate) struct ListShape;

impl Shape for ListShape {
    type Key = ();
    const ARITY: usize = 1;
    /// With its reference count, a page just fills 4 KB.
    const PAGE_BYTES: usize = 4096 - size_of::<usize>();
    const FEW_ENTRIES: usize = 4;

    fn key(_: Run<'_>) {}
}

pub(crate) type LargeList = Tree<ListShape>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Head,
    Tail,
}

#[derive(Clone, Copy)]
pub(crate) enum ListForm<'a> {
    Packed(Run<'a>),
    Large(&'a LargeList),
}

/// The default is an empty list, which a missing key stands for.
#[derive(Clone, Copy)]
pub struct List<'a>(pub(crate) ListForm<'a>);

impl Default for List<'_> {
    fn default() -> Self {
        Self(ListForm::Packed(Run::default()))
    }
}

impl<'a> List<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            ListForm::Packed(run) => run.len(),
            ListForm::Large(tree) => tree.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The elements at `positions`, which must lie within the list.
    #[inline]
    pub fn range(
        self,
        positions: Range<usize>,
        direction: Direction,
    ) -> impl ExactSizeIterator<Item = Element<'a>> + Clone {
        match self.0 {
            ListForm::Packed(run) => Elements::of_run(run, positions, direction),
            ListForm::Large(tree) => Elements::of_tree(tree, positions, direction),
        }
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Element<'a>> + Clone {
        self.range(0..self.len(), Direction::Forward)
    }

    #[inline]
    pub fn get(self, position: usize) -> Option<Element<'a>> {
        (position < self.len()).then(|| self.range(position..position + 1, Direction::Forward).next())?
    }
}

pub struct ListMut<H>(pub(crate) H);

impl ListMut<Draft> {
    pub fn draft(draft: Draft) -> Self {
        Self(draft)
    }

    /// `None` if the list is empty.
    pub fn finish(self) -> Option<OwnedItem> {
        self.0.finish()
    }
}

impl<H: Holder> ListMut<H> {
    #[inline]
    pub fn view(&self) -> List<'_> {
        match self.0.value() {
            Some(Value::List(list)) => list,
            _ => List::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, end: End, element: Element<'_>) {
        let position = if end == End::Head { 0 } else { self.view().len() };
        self.insert(position, element);
    }

    #[inline]
    pub fn insert(&mut self, position: usize, element: Element<'_>) {
        self.replace(AtRank { rank: position, len: 0 }, element);
    }

    pub fn set(&mut self, position: usize, element: Element<'_>) {
        self.replace(AtRank { rank: position, len: 1 }, element);
        self.pack_if_small();
    }

    #[inline]
    fn replace(&mut self, mut at: AtRank, element: Element<'_>) {
        if let ListForm::Packed(run) = self.view().0 {
            let old = run.slice(at.rank..at.rank + at.len);
            let byte_len = run.byte_len() - old.byte_len() + encoded_len(&[element]);
            if !self.0.limits().packs_list(run.len() - at.len + 1, byte_len) {
                self.0.put_object(Object::List(Box::new(Tree::from_elements(run))));
            } else if run.len() == 0 {
                return Packed(&mut self.0).put(Kind::List, &[element]);
            } else {
                let span = old.span();
                return Packed(&mut self.0).replace(span, &[element]);
            }
        }
        self.0.change_object(|object| object.list_mut().edit(&mut at, &[element]));
    }

    /// Removes the elements at `positions`, which must lie within the list.
    #[inline]
    pub fn remove(&mut self, positions: Range<usize>) {
        let list = self.view();
        match list.0 {
            _ if positions.is_empty() => return,
            _ if positions.len() == list.len() => return self.0.clear(),
            ListForm::Packed(run) => {
                let span = run.slice(positions).span();
                return Packed(&mut self.0).replace(span, &[]);
            }
            ListForm::Large(_) if positions.len() == 1 => {
                self.0.change_object(|object| {
                    object.list_mut().edit(&mut AtRank { rank: positions.start, len: 1 }, &[])
                });
            }
            ListForm::Large(_) => {
                let detached = self.0.change_object(|object| object.list_mut().detach(positions));
                let bytes = detached.iter().map(Tree::memory_bytes).sum();
                self.0.discard(detached, bytes);
            }
        }
        self.pack_if_small();
    }

    /// Removes the elements at `positions`, which must be in rising order. Each page is rewritten once.
    pub fn remove_each(&mut self, mut positions: &[usize]) {
        while let Some(&last) = positions.last() {
            let (run, first) = match self.view().0 {
                ListForm::Packed(run) => (run, 0),
                ListForm::Large(tree) => tree.leaf_at(last),
            };
            let on_page;
            (positions, on_page) =
                positions.split_at(positions.partition_point(|&position| position < first));
            let stretch = on_page[0]..last + 1;
            if on_page.len() == stretch.len() {
                self.remove(stretch);
                continue;
            }
            let old = run.slice(stretch.start - first..stretch.end - first);
            let (span, copy, mut removed) = (old.span(), Page::of(old), on_page.iter().peekable());
            let keep = |(position, element)| removed.next_if_eq(&&position).is_none().then_some(element);
            let kept: Vec<_> = stretch.clone().zip(copy.run()).filter_map(keep).collect();
            if let ListForm::Packed(_) = self.view().0 {
                return Packed(&mut self.0).replace(span, &kept);
            }
            let mut at = AtRank { rank: stretch.start, len: stretch.len() };
            self.0.change_object(|object| object.list_mut().edit(&mut at, &kept));
            self.pack_if_small();
        }
    }

    /// Only at half the limit, so that a list that wavers around it is not converted to and fro.
    #[inline]
    fn pack_if_small(&mut self) {
        if let ListForm::Large(tree) = self.view().0
            && let Some(run) = tree.only_leaf()
            && self.0.limits().packs_list(2 * run.len(), 2 * run.byte_len())
        {
            let copy = Page::of(run);
            Packed(&mut self.0).put(Kind::List, &copy.run().collect::<Vec<_>>());
        }
    }
}
