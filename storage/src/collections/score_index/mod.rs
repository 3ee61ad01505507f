//! A large sorted set: members with scores, found by name or by order.

mod names;
mod order;

use std::ops::Range;

use names::Names;
pub use names::is_long;
use order::FirstEntry;
pub use order::{Bound, ByScore, StoredScore, after_entry, entries, score_of};
use smallvec::SmallVec;

use super::table::Table;
use super::tree::{AtRank, Direction, Elements, Tree};
use crate::element::Element;
use crate::memory::note_unshared;

/// Removing a longer range leaves its names to be purged later.
const PURGED_AT_ONCE: usize = 256;

/// The tree is the truth. The names may still include those of `detached`.
#[derive(Clone, Default)]
pub struct ScoreIndex {
    names: Names,
    tree: Tree<ByScore>,
    detached: Vec<Tree<ByScore>>,
    detached_bytes: usize,
}

impl ScoreIndex {
    /// How many names a step purges.
    pub const PURGE_STEP_LEN: usize = 64;

    /// From the elements of distinct entries, in order.
    pub fn from_elements<'a>(elements: impl Iterator<Item = Element<'a>>) -> Self {
        let tree = Tree::from_elements(elements);
        Self { names: Names::of(&tree), tree, detached: Vec::new(), detached_bytes: 0 }
    }

    /// From a table and a tree of the same entries, of which none [`is_long`].
    pub fn from_parts(table: Table<2>, tree: Tree<ByScore>) -> Self {
        Self { names: table.into(), tree, detached: Vec::new(), detached_bytes: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.names.memory_bytes() + self.tree.memory_bytes() + self.detached_bytes
    }

    #[inline]
    pub fn order(&self) -> &Tree<ByScore> {
        &self.tree
    }

    #[inline]
    pub fn score(&self, member: Element<'_>) -> Option<f64> {
        let (score, is_whole) = self.names.likely_score(member)?;
        ((is_whole && self.detached.is_empty()) || self.tree.holds(member, score)).then_some(score)
    }

    /// See [`Table::scan`].
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Element<'a>, f64)) -> u64 {
        self.names.scan(&self.tree, self.needs_purge(), (cursor, count), visit)
    }

    /// See [`Table::prefetch`].
    #[inline]
    pub fn prefetch(&self, member: Element<'_>, second_step: bool) {
        self.names.prefetch(member, second_step);
    }

    pub fn prefetch_all(&self, members: &[Element<'_>]) {
        for second_step in [false, true] {
            members.iter().for_each(|&member| self.prefetch(member, second_step));
        }
    }

    /// Fetches the pages of the tree that hold these members, once their names have been fetched.
    /// All go down a level at a time, so that their cache misses overlap.
    pub fn prefetch_pages<'a>(members: impl Iterator<Item = (&'a Self, Element<'a>)>) {
        let start = |(index, member): (&'a Self, _)| {
            Some((&index.tree, FirstEntry::new(member, index.names.likely_score(member)?.0)))
        };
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

    /// Gives a member a score. `old` is the one that it has.
    #[inline]
    pub fn insert(&mut self, member: Element<'_>, old: Option<f64>, score: f64) {
        if let Some(old) = old {
            self.take_from_tree(member, old);
        }
        let follows_tie = self.tree.insert(member, score);
        self.names.insert(&self.tree, member, score, old.is_none(), follows_tie);
    }

    /// Removes a member that has this score.
    pub fn remove(&mut self, member: Element<'_>, score: f64) {
        self.take_from_tree(member, score);
        self.names.remove(member);
    }

    #[inline]
    fn take_from_tree(&mut self, member: Element<'_>, score: f64) {
        self.tree.remove(member, score);
        if self.names.labels_depend_on(member) {
            self.names.relabel(&self.tree, self.tree.count_before(&after_entry(member, score)));
        }
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let (start, mut may_lose_anchor) = (ranks.start, ranks.len() > PURGED_AT_ONCE);
        if ranks.len() <= PURGED_AT_ONCE {
            for member in Elements::of_tree(&self.tree, ranks.clone(), Direction::Forward).step_by(2) {
                may_lose_anchor |= self.names.remove(member);
            }
            if ranks.len() == 1 {
                self.tree.edit(&mut AtRank { rank: start, len: 1 }, &[]);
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
        if may_lose_anchor {
            self.names.relabel(&self.tree, start);
        }
    }

    #[inline]
    pub fn needs_purge(&self) -> bool {
        !self.detached.is_empty()
    }

    /// Forgets the names of some of the entries that the tree has lost.
    pub fn purge_step(&mut self) {
        let Some(mut part) = self.detached.pop() else { return };
        self.detached_bytes -= part.memory_bytes();
        let ranks = 0..part.len().min(Self::PURGE_STEP_LEN);
        let members: Vec<_> =
            Elements::of_tree(&part, ranks.clone(), Direction::Forward).step_by(2).collect();
        self.prefetch_all(&members);
        members.into_iter().for_each(|member| self.names.purge(&self.tree, member));
        part.detach(ranks);
        if part.len() > 0 {
            self.detached_bytes += part.memory_bytes();
            self.detached.push(part);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn long_members_are_found_and_scanned_through_ties_collisions_and_purges() {
        for seed in 0..6 {
            let (mut rng, mut index) = (fastrand::Rng::with_seed(seed), ScoreIndex::default());
            let mut model = BTreeMap::<Vec<u8>, f64>::new();
            for step in 0..20_000 {
                let number = rng.usize(..2500);
                let name = format!("{number:x>0$}", [8, 17, 40, 300][number % 4]).into_bytes();
                let (member, score) =
                    (Element::from(&name[..]), rng.u32(..[1, 3, 1000][seed as usize % 3]).into());
                let old = index.score(member);
                assert_eq!(old.as_ref(), model.get(&name), "seed {seed}, step {step}");
                match (rng.u16(..1000), old) {
                    (..700, _) if old != Some(score) => {
                        index.insert(member, old, score);
                        model.insert(name, score);
                    }
                    (..950, Some(old)) => {
                        index.remove(member, old);
                        model.remove(&name);
                    }
                    (950..960, _) => index.purge_step(),
                    (choice @ 990.., _) if index.len() > 500 => {
                        let len = if choice < 998 { rng.usize(1..9) } else { rng.usize(200..400) };
                        let start = rng.usize(..index.len() - len);
                        for member in
                            Elements::of_tree(&index.tree, start..start + len, Direction::Forward).step_by(2)
                        {
                            model.remove(&*member.text());
                        }
                        index.remove_ranks(start..start + len);
                    }
                    _ => {}
                }
                if step == 10_000 {
                    let all = Elements::of_tree(&index.tree, 0..index.len(), Direction::Forward);
                    index = ScoreIndex::from_elements(all);
                }
                if step % 1000 == 0 {
                    let (mut found, mut cursor) = (Vec::new(), None);
                    while cursor != Some(0) {
                        let visit = |member: Element<'_>, score| found.push((member.text().to_vec(), score));
                        cursor = Some(index.scan(cursor.unwrap_or(0), 10, visit));
                    }
                    found.sort_by(|left, right| left.0.cmp(&right.0));
                    assert!(found == Vec::from_iter(model.clone()), "seed {seed}, step {step}");
                }
            }
            index.remove_ranks(0..index.len());
            while index.needs_purge() {
                index.purge_step();
            }
            assert_eq!(index.memory_bytes(), ScoreIndex::default().memory_bytes(), "seed {seed}");
        }
    }
}
