//! Putting entries in order of score and then name, without one long sort: runs are sorted as they fill,
//! and merged as they are read.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::{mem, vec};

use super::Scored;
use crate::engine::gather::Pace;

/// Sorting this many takes about 100 microseconds at worst, which is when their scores tie.
const RUN_LEN: usize = 1024;

/// The least entry that is left of a sorted run.
struct Head<'a> {
    entry: Scored<'a>,
    leading_bytes: u128,
    run: usize,
}

impl<'a> Head<'a> {
    #[inline]
    fn new(entry: Scored<'a>, run: usize) -> Self {
        Self { entry, leading_bytes: leading_bytes(&entry.0.text()), run }
    }
}

impl Ord for Head<'_> {
    /// Reversed, since a heap gives its greatest first.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        by_score(&other.entry, &self.entry)
            .then(other.leading_bytes.cmp(&self.leading_bytes))
            .then_with(|| by_name(&other.entry, &self.entry))
    }
}

impl PartialOrd for Head<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}

/// Takes entries in any order.
pub struct Ranking<'a> {
    open: Vec<Scored<'a>>,
    run_len: usize,
    sealed: Ranked<'a>,
}

impl<'a> Ranking<'a> {
    pub fn new(pace: &Pace) -> Self {
        Self { open: Vec::new(), run_len: pace.piece_len(RUN_LEN), sealed: Ranked::default() }
    }

    pub fn expect(&mut self, len: usize) {
        self.open.reserve(len.min(self.run_len));
    }

    /// Returns the work that it took.
    #[inline]
    pub fn push(&mut self, entry: Scored<'a>, pace: &Pace) -> usize {
        self.open.push(entry);
        if self.open.len() < self.run_len {
            return 0;
        }
        pace.hold(size_of_val(self.open.as_slice()));
        self.sealed.add_run(sorted(mem::replace(&mut self.open, Vec::with_capacity(RUN_LEN))));
        RUN_LEN
    }

    pub fn finish(self) -> Ranked<'a> {
        let (mut ranked, last) = (self.sealed, sorted(self.open));
        if ranked.runs.is_empty() {
            (ranked.len, ranked.only_run) = (last.len(), last.into_iter());
        } else {
            ranked.add_run(last);
        }
        ranked
    }
}

/// Gives them in order.
#[derive(Default)]
pub struct Ranked<'a> {
    /// In place of `runs` and `heads`, if there is nothing to merge.
    only_run: vec::IntoIter<Scored<'a>>,
    runs: Vec<vec::IntoIter<Scored<'a>>>,
    heads: BinaryHeap<Head<'a>>,
    len: usize,
}

impl<'a> Ranked<'a> {
    fn add_run(&mut self, run: Vec<Scored<'a>>) {
        self.len += run.len();
        let mut run = run.into_iter();
        self.heads.extend(run.next().map(|first| Head::new(first, self.runs.len())));
        self.runs.push(run);
    }

    pub fn into_vec(self) -> Vec<Scored<'a>> {
        if self.runs.is_empty() { self.only_run.collect() } else { self.collect() }
    }

    fn merge_next(&mut self) -> Option<Scored<'a>> {
        let mut head = self.heads.peek_mut()?;
        let Head { entry, run, .. } = *head;
        match self.runs[run].next() {
            Some(next) => *head = Head::new(next, run),
            None => self.runs[PeekMut::pop(head).run] = vec::IntoIter::default(),
        }
        Some(entry)
    }
}

impl<'a> Iterator for Ranked<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        self.len = self.len.checked_sub(1)?;
        self.only_run.next().or_else(|| self.merge_next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Ranked<'_> {}

#[inline]
fn by_score(a: &Scored<'_>, b: &Scored<'_>) -> Ordering {
    a.1.partial_cmp(&b.1).unwrap_or(Ordering::Equal)
}

#[inline]
fn by_name(a: &Scored<'_>, b: &Scored<'_>) -> Ordering {
    a.0.text().cmp(&b.0.text())
}

pub fn sorted(mut entries: Vec<Scored<'_>>) -> Vec<Scored<'_>> {
    const MANY_TIES: usize = 32;
    entries.sort_unstable_by(by_score);
    for ties in entries.chunk_by_mut(|a, b| a.1 == b.1) {
        if ties.len() >= MANY_TIES {
            // This settles most names without printing an integer or visiting a page for each comparison.
            ties.sort_by_cached_key(|(member, _)| leading_bytes(&member.text()));
        }
        ties.sort_by(by_name);
    }
    entries
}

/// A number whose order never contradicts that of the names.
fn leading_bytes(name: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    let len = name.len().min(bytes.len());
    bytes[..len].copy_from_slice(&name[..len]);
    u128::from_be_bytes(bytes)
}
