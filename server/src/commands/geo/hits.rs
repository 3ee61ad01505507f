//! Finding the members in an area and putting them in order, with no step longer than a slice.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use slabline_storage::{Direction, Element, SortedSet};
use smallvec::SmallVec;

use super::query::Query;
use crate::engine::gather::Pace;
use crate::geo::{Cover, Point};

/// How many hits are sorted at a time.
const RUN_LEN: usize = 2048;

#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub member: Element<'a>,
    pub score: f64,
    pub metres: f64,
}

pub struct Hits<'a> {
    query: &'a Query,
    /// Sorted runs of `run_len`, if there is an order.
    found: SmallVec<[Hit<'a>; 32]>,
    run_len: usize,
    /// The key and place of the next hit of each run, if there are several.
    heads: BinaryHeap<Reverse<(u64, usize)>>,
    taken: usize,
}

/// Distances are not negative, so their bits are in their order.
#[inline(always)]
fn sort_key(hit: &Hit<'_>, direction: Direction) -> u64 {
    if direction == Direction::Forward { hit.metres.to_bits() } else { !hit.metres.to_bits() }
}

impl<'a> Hits<'a> {
    pub fn new(query: &'a Query, pace: &Pace) -> Self {
        let run_len = pace.piece_len(RUN_LEN);
        Self { query, found: SmallVec::new(), run_len, heads: BinaryHeap::new(), taken: 0 }
    }

    pub async fn find(&mut self, set: SortedSet<'a>, cover: &Cover, pace: &Pace) {
        self.collect(set, cover, pace).await;
        let Some(direction) = self.query.order else { return };
        let has_several_runs = self.found.len() > self.run_len;
        for (at, run) in self.found.chunks_mut(self.run_len).enumerate() {
            run.sort_by_key(|hit| sort_key(hit, direction));
            if has_several_runs {
                self.heads.push(Reverse((sort_key(&run[0], direction), at * self.run_len)));
            }
            pace.spend(run.len()).await;
        }
    }

    async fn collect(&mut self, set: SortedSet<'a>, cover: &Cover, pace: &Pace) {
        let Query { area, order, limit, takes_any, .. } = *self.query;
        // Where only the best few are wanted, the rest are dropped as they pile up.
        let pruned_len = Some(limit.saturating_mul(2).max(32)).filter(|&len| len <= self.run_len);
        let (pruning, mut worst_key) = (order.zip(pruned_len).filter(|_| !takes_any), u64::MAX);
        let most_kept = if takes_any { limit } else { pruning.map_or(usize::MAX, |(_, len)| len) };
        if cover.entry_count() > RUN_LEN {
            // Growing would copy them all in one step.
            self.found.reserve_exact(cover.entry_count().min(most_kept));
        }
        for (ranks, rectangle) in cover.parts() {
            let mut entries = set.range(ranks.clone(), Direction::Forward);
            while let len @ 1.. = entries.len().min(256) {
                let held = self.found.len();
                for (member, score) in entries.by_ref().take(len).filter(|entry| rectangle.contains(entry.1))
                {
                    let Some(metres) = area.distance_within(Point::from_score(score)) else { continue };
                    let hit = Hit { member, score, metres };
                    if pruning.is_some_and(|(direction, _)| sort_key(&hit, direction) > worst_key) {
                        continue;
                    }
                    self.found.push(hit);
                    if self.found.len() == most_kept {
                        let Some((direction, _)) = pruning else { return };
                        self.found.sort_by_key(|hit| sort_key(hit, direction));
                        self.found.truncate(limit);
                        worst_key = sort_key(&self.found[limit - 1], direction);
                    }
                }
                if pruning.is_none() {
                    pace.hold(size_of_val(&self.found[held..]));
                }
                pace.spend(len).await;
            }
        }
    }
}

impl<'a> Iterator for Hits<'a> {
    type Item = Hit<'a>;

    #[inline]
    fn next(&mut self) -> Option<Hit<'a>> {
        if self.len() == 0 {
            return None;
        }
        self.taken += 1;
        let Some((mut head, direction)) = self.heads.peek_mut().zip(self.query.order) else {
            return Some(self.found[self.taken - 1]);
        };
        let Reverse((_, at)) = *head;
        match self.found.get(at + 1).filter(|_| !(at + 1).is_multiple_of(self.run_len)) {
            Some(next) => *head = Reverse((sort_key(next, direction), at + 1)),
            None => _ = PeekMut::pop(head),
        }
        Some(self.found[at])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.found.len().min(self.query.limit) - self.taken;
        (len, Some(len))
    }
}

impl ExactSizeIterator for Hits<'_> {}
