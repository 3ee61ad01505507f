//! A filter's bits: a long array of blocks, kept as a tree of shared pages.
//!
//! A page is allocated when it is first written, so making or lengthening the array takes no time. A clone
//! copies nothing and never changes, because a writer copies the path to the page that it touches.

use std::ops::Range;

use triomphe::Arc;

use crate::memory::{allocation_bytes, note_unshared, prefetch};

/// With its reference count, a whole page fills 4 KiB.
pub const PAGE_LEN: usize = 63;
const FANOUT_BITS: usize = 6;
const FANOUT: usize = 1 << FANOUT_BITS;

/// One cache line.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(align(64))]
pub struct Block(pub [u64; 8]);

/// The last node of each level is only as long as it must be. Whatever is missing reads as zeros.
#[derive(Clone, Default)]
enum Node {
    #[default]
    Untouched,
    Page(Arc<[Block]>),
    Branch(Arc<[Node]>),
}

#[derive(Clone, Default)]
pub struct Blocks {
    root: Node,
    /// The levels of branches.
    height: usize,
    len: usize,
}

impl Blocks {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn lengthen(&mut self, added: usize) {
        self.len += added;
        while self.len > PAGE_LEN << (FANOUT_BITS * self.height) {
            self.root = Node::Branch([std::mem::take(&mut self.root)].into_iter().collect());
            self.height += 1;
        }
    }

    /// What the array takes once every page has been touched.
    pub fn memory_bytes(&self) -> usize {
        let level_bytes = |len: usize, node_len: usize, each_bytes: usize, header_bytes: usize| {
            let node_bytes =
                |len| if len == 0 { 0 } else { allocation_bytes(header_bytes + len * each_bytes) };
            len / node_len * node_bytes(node_len) + node_bytes(len % node_len)
        };
        let branches = (0..self.height).map(|level| {
            let children = self.len.div_ceil(PAGE_LEN << (FANOUT_BITS * level));
            level_bytes(children, FANOUT, size_of::<Node>(), size_of::<usize>())
        });
        level_bytes(self.len, PAGE_LEN, size_of::<Block>(), align_of::<Block>()) + branches.sum::<usize>()
    }

    /// The node of a page, not yet read; or else the span, in pages, of the untouched node above it.
    #[inline(always)]
    fn leaf(&self, page: usize) -> Result<&Node, usize> {
        let mut node = &self.root;
        for level in (0..self.height).rev() {
            let shift = FANOUT_BITS * level;
            let Node::Branch(children) = node else { return Err(FANOUT << shift) };
            node = children.get((page >> shift) % FANOUT).ok_or(1_usize << shift)?;
        }
        Ok(node)
    }

    /// `None` stands for zeros.
    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&Block> {
        let Ok(Node::Page(blocks)) = self.leaf(number / PAGE_LEN) else { return None };
        blocks.get(number % PAGE_LEN)
    }

    /// The first step fetches the pointer to the block's page, and the second the block.
    #[inline(always)]
    pub fn prefetch(&self, number: usize, second_step: bool) {
        if second_step {
            self.get(number).inspect(|block| prefetch(*block));
        } else if let Ok(leaf) = self.leaf(number / PAGE_LEN) {
            prefetch(leaf);
        }
    }

    #[inline]
    pub fn get_mut(&mut self, number: usize) -> &mut Block {
        let (page, mut node) = (number / PAGE_LEN, &mut self.root);
        for level in (0..self.height).rev() {
            let shift = FANOUT_BITS * level;
            if matches!(node, Node::Untouched) {
                *node = Node::Branch(std::iter::empty().collect());
            }
            let Node::Branch(children) = node else { unreachable!("pages are at the lowest level") };
            node = own(children, page >> shift, FANOUT, self.len.div_ceil(PAGE_LEN << shift));
        }
        if matches!(node, Node::Untouched) {
            *node = Node::Page(std::iter::empty().collect());
        }
        let Node::Page(blocks) = node else { unreachable!("branches are above the lowest level") };
        own(blocks, number, PAGE_LEN, self.len)
    }

    /// The parts of `range` that lie on touched pages, each with the number of its first block.
    pub fn touched(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &[Block])> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            while next < range.end {
                let (first, page) = (next, next / PAGE_LEN);
                let leaf = self.leaf(page);
                next = (page + 1).next_multiple_of(leaf.err().unwrap_or(1)) * PAGE_LEN;
                if let Ok(Node::Page(blocks)) = leaf
                    && let Some(part) =
                        blocks.get(first % PAGE_LEN..blocks.len().min(range.end - page * PAGE_LEN))
                {
                    return Some((first, part));
                }
            }
            None
        })
    }
}

/// Element `number` of a level of `level_len`, from its node, which is first copied if it is shared or short.
#[inline(always)]
fn own<T: Clone + Default>(node: &mut Arc<[T]>, number: usize, node_len: usize, level_len: usize) -> &mut T {
    let index = number % node_len;
    if index >= node.len() || !node.is_unique() {
        copy(node, node_len.min(level_len - (number - index)));
    }
    &mut Arc::get_mut(node).expect("a copy is not shared")[index]
}

#[cold]
fn copy<T: Clone + Default>(node: &mut Arc<[T]>, len: usize) {
    if !node.is_unique() {
        note_unshared(size_of_val::<[T]>(node));
    }
    *node = (0..len).map(|index| node.get(index).cloned().unwrap_or_default()).collect();
}
