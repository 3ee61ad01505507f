//! Builds collections from a stream of entries, as when a file is loaded.
//!
//! Entries are appended to a run. If the collection stays small, that run is its payload. If not, the run
//! is emptied into a table or a tree each time it holds a batch, so no call does much work.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};

use super::deadlines::Deadlines;
use super::hash::Hash;
use super::int_set::IntSet;
use super::large_hash::LargeHash;
use super::list::{LargeList, ListShape};
use super::run::{Run, encoded_len, push_encoded};
use super::score_index::{ByScore, ScoreIndex, StoredScore, is_long, score_of};
use super::table::Table;
use super::tree::{Shape, Tree};
use crate::element::Element;
use crate::entry::{Entry, Expiry};
use crate::heap::Object;
use crate::key::KeyHash;
use crate::layout::Kind;
use crate::settings::PackedLimits;

const BATCH_ENTRIES: usize = 256;
const BATCH_BYTES: usize = 64 * 1024;

/// A field or member came twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeated;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Collection {
    #[default]
    List,
    Set,
    Hash,
    SortedSet,
}

/// A run that grows at its end, laid out as a payload.
struct Staged {
    payload: Vec<u8>,
    len: usize,
}

impl Default for Staged {
    fn default() -> Self {
        Self { payload: Run::EMPTY_PAYLOAD.to_vec(), len: 0 }
    }
}

impl Staged {
    #[inline(always)]
    fn push<const N: usize>(&mut self, elements: [Element<'_>; N]) {
        for element in elements {
            push_encoded(&mut self.payload, element);
        }
        self.len += N;
    }

    #[inline]
    fn run(&self) -> Run<'_> {
        Run::new(&self.payload[2..], self.len)
    }

    fn finish(&mut self, is_outgrown: bool) -> &[u8] {
        self.payload[..2].copy_from_slice(&Run::header(self.len, is_outgrown));
        &self.payload
    }

    fn clear(&mut self) {
        self.payload.clear();
        self.payload.shrink_to(4 * BATCH_BYTES);
        self.payload.extend_from_slice(Run::EMPTY_PAYLOAD);
        self.len = 0;
    }
}

enum Large {
    List(Vec<LargeList>),
    Set(Table<1>),
    Hash(LargeHash),
    /// A sorted set of short members, whose batches have each come before, or after, all the others.
    Ordered(Table<2>, VecDeque<Tree<ByScore>>),
    Shuffled(ScoreIndex),
}

/// Serves one collection after another, keeping its buffers. Call [`Self::begin`], the `push` that suits
/// the collection, and [`Self::finish`].
#[derive(Default)]
pub struct Builder {
    collection: Collection,
    limits: PackedLimits,
    expected_len: usize,
    len: usize,
    staged: Staged,
    /// Of the staged fields, with zero for none. It ends with the last field that has one.
    deadlines: Vec<i64>,
    has_long_element: bool,
    has_text: bool,
    large: Option<Large>,
    /// Of the fields or members, until the collection is large.
    hashes: Vec<KeyHash>,
    last_score: Option<f64>,
    /// Whether a score was a negative zero, or no higher than the one before.
    may_need_sorting: bool,
}

impl Builder {
    /// A large collection gets room for `expected_len` entries at once.
    pub fn begin(&mut self, collection: Collection, expected_len: usize, limits: PackedLimits) {
        (self.collection, self.expected_len, self.limits) = (collection, expected_len, limits);
        (self.len, self.has_long_element, self.has_text, self.large) = (0, false, false, None);
        self.staged.clear();
        self.deadlines.clear();
        self.hashes.clear();
        (self.last_score, self.may_need_sorting) = (None, false);
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds to a list or a set.
    #[inline(always)]
    pub fn push(&mut self, element: Element<'_>) -> Result<(), Repeated> {
        if self.collection == Collection::List {
            let byte_len = self.staged.payload.len() + encoded_len(&[element]);
            if byte_len > ListShape::PAGE_BYTES && !self.packs() {
                self.flush()?;
            }
            self.staged.push([element]);
            self.len += 1;
            return Ok(());
        }
        self.has_text |= matches!(element, Element::Bytes(_));
        self.has_long_element |= !element.len_at_most(self.limits.set_value_bytes);
        self.stage([element])
    }

    #[inline(always)]
    pub fn push_field(
        &mut self,
        field: Element<'_>,
        value: Element<'_>,
        deadline_ms: Option<i64>,
    ) -> Result<(), Repeated> {
        if let Some(deadline_ms) = deadline_ms {
            self.deadlines.resize(self.staged.len / 2, 0);
            self.deadlines.push(deadline_ms.clamp(1, Hash::MAX_DEADLINE_MS));
        }
        let limit = self.limits.hash_value_bytes;
        self.has_long_element |= !field.len_at_most(limit) || !value.len_at_most(limit);
        self.stage([field, value])
    }

    /// Any order will do, but rising and falling ones are far faster. The score must not be NaN.
    #[inline(always)]
    pub fn push_scored(&mut self, member: Element<'_>, score: f64) -> Result<(), Repeated> {
        self.has_long_element |= !member.len_at_most(self.limits.sorted_set_value_bytes);
        self.may_need_sorting |= self.last_score.replace(score) >= Some(score) || is_negative_zero(score);
        self.stage([member, StoredScore::new(score).element()])
    }

    #[inline(always)]
    fn stage<const N: usize>(&mut self, entry: [Element<'_>; N]) -> Result<(), Repeated> {
        if self.large.is_none() {
            self.hashes.push(entry[0].hash());
        }
        self.staged.push(entry);
        self.len += 1;
        let is_batch = self.staged.len >= N * BATCH_ENTRIES || self.staged.payload.len() >= BATCH_BYTES;
        if is_batch && !self.packs() { self.flush() } else { Ok(()) }
    }

    fn is_int_set(&self) -> bool {
        self.collection == Collection::Set && !self.has_text && self.len <= self.limits.set_ints
    }

    #[inline]
    fn packs(&self) -> bool {
        let may_outgrow = self.large.is_none() && self.collection != Collection::List;
        self.is_within_limits()
            || (may_outgrow && PackedLimits::packs_anyway(self.len, self.staged.payload.len()))
    }

    #[inline]
    fn is_within_limits(&self) -> bool {
        let fits = |max_len| self.len <= max_len && !self.has_long_element;
        self.large.is_none()
            && match self.collection {
                Collection::List => self.limits.packs_list(self.len, self.staged.run().byte_len()),
                // As in Redis, a set that is loaded past the limit for integers is large at once.
                Collection::Set => {
                    self.is_int_set()
                        || (self.has_text
                            && fits(self.limits.set_entries)
                            && self.expected_len <= self.limits.set_ints)
                }
                Collection::Hash => fits(self.limits.hash_entries),
                Collection::SortedSet => fits(self.limits.sorted_set_entries),
            }
    }

    /// Moves the staged entries into the large form.
    #[inline(never)]
    fn flush(&mut self) -> Result<(), Repeated> {
        let (run, capacity) = (self.staged.run(), self.expected_len.max(self.len));
        let large = self.large.get_or_insert_with(|| match self.collection {
            Collection::List => Large::List(Vec::new()),
            Collection::Set => Large::Set(Table::with_capacity(capacity)),
            Collection::Hash => Large::Hash(LargeHash::with_capacity(capacity)),
            Collection::SortedSet => Large::Ordered(Table::with_capacity(capacity), VecDeque::new()),
        });
        let distinct = match large {
            Large::List(leaves) => {
                leaves.extend(Tree::leaves_of(run));
                self.len
            }
            Large::Set(table) => {
                table.extend(run);
                table.len()
            }
            Large::Hash(hash) => {
                if self.deadlines.is_empty() {
                    hash.fields.extend(pairs(run).flat_map(|[field, value]| [field, value, Deadlines::NONE]));
                } else {
                    self.deadlines.resize(run.len() / 2, 0);
                    for ([field, value], deadline_ms) in pairs(run).zip(self.deadlines.drain(..)) {
                        hash.insert(field, value, (deadline_ms > 0).then_some(deadline_ms));
                    }
                }
                hash.fields.len()
            }
            Large::Ordered(..) | Large::Shuffled(_) => large.add_scored(run),
        };
        self.staged.clear();
        if distinct == self.len { Ok(()) } else { Err(Repeated) }
    }

    /// Replaces any value of the key with the collection, unless that is empty or an error is returned.
    pub fn finish(&mut self, entry: &mut Entry<'_>, expiry: Expiry) -> Result<(), Repeated> {
        if self.is_empty() {
            return Ok(());
        }
        if self.packs() {
            self.put_packed(entry, expiry)?;
        } else {
            self.flush()?;
            entry.set_object(self.large.take().expect("a flush makes it").into_object(), expiry);
        }
        if self.collection == Collection::Hash {
            entry.watch_field_deadlines();
        }
        Ok(())
    }

    fn put_packed(&mut self, entry: &mut Entry<'_>, expiry: Expiry) -> Result<(), Repeated> {
        if self.is_int_set() {
            let as_int = |element| if let Element::Int(value) = element { value } else { 0 };
            let mut values: Vec<_> = self.staged.run().map(as_int).collect();
            values.sort_unstable();
            if !values.is_sorted_by(|left, right| left < right) {
                return Err(Repeated);
            }
            entry.set_payload(Kind::IntSet, &IntSet::payload_of(&values), expiry);
            return Ok(());
        }
        let is_outgrown = !self.is_within_limits();
        let kind = match self.collection {
            Collection::List => Kind::List,
            Collection::Set => self.check_distinct(1).map(|()| Kind::Set)?,
            Collection::Hash => self.check_distinct(2).map(|()| self.interleave_deadlines())?,
            Collection::SortedSet => self.check_distinct(2).map(|()| self.sort_packed(is_outgrown))?,
        };
        entry.set_payload(kind, self.staged.finish(is_outgrown), expiry);
        Ok(())
    }

    fn check_distinct(&mut self, arity: usize) -> Result<(), Repeated> {
        const MAX_PAIRWISE_LEN: usize = 16;
        let hashes = &mut self.hashes;
        let hashes_differ = if hashes.len() <= MAX_PAIRWISE_LEN {
            (1..hashes.len()).all(|end| !hashes[..end].contains(&hashes[end]))
        } else {
            hashes.sort_unstable();
            hashes.is_sorted_by(|left, right| left < right)
        };
        let is_distinct =
            hashes_differ || self.staged.run().step_by(arity).collect::<HashSet<_>>().len() == self.len;
        if is_distinct { Ok(()) } else { Err(Repeated) }
    }

    fn interleave_deadlines(&mut self) -> Kind {
        if self.deadlines.is_empty() {
            return Kind::Hash;
        }
        self.deadlines.resize(self.len, 0);
        let plain = std::mem::take(&mut self.staged);
        for ([field, value], &deadline_ms) in pairs(plain.run()).zip(&self.deadlines) {
            self.staged.push([field, value, Element::Int(deadline_ms)]);
        }
        Kind::TimedHash
    }

    fn sort_packed(&mut self, keeps_negative_zero: bool) -> Kind {
        let run = self.staged.run();
        if self.may_need_sorting && !is_packed_order(run) {
            let unsorted = std::mem::take(&mut self.staged);
            for [member, score] in sorted_pairs(unsorted.run()) {
                let score = if keeps_negative_zero { score_of(score) } else { score_of(score) + 0.0 };
                self.staged.push([member, StoredScore::new(score).element()]);
            }
        }
        Kind::SortedSet
    }
}

type Pair<'a> = [Element<'a>; 2];

#[inline(always)]
fn pairs(mut run: Run<'_>) -> impl Iterator<Item = Pair<'_>> {
    std::iter::from_fn(
        #[inline(always)]
        move || Some([run.next()?, run.next()?]),
    )
}

#[inline(always)]
fn is_negative_zero(score: f64) -> bool {
    score.to_bits() == (-0.0f64).to_bits()
}

/// Whether these entries can be a small sorted set, which, as in Redis, has no negative zero.
fn is_packed_order(run: Run<'_>) -> bool {
    let mut last = None;
    pairs(run).all(|entry| {
        !is_negative_zero(score_of(entry[1]))
            && last.replace(entry).is_none_or(|last| by_score(&last, &entry).is_le())
    })
}

#[inline(always)]
fn by_score(left: &Pair<'_>, right: &Pair<'_>) -> Ordering {
    let order = score_of(left[1]).partial_cmp(&score_of(right[1])).unwrap_or(Ordering::Equal);
    order.then_with(|| left[0].text().cmp(&right[0].text()))
}

fn sorted_pairs(run: Run<'_>) -> Vec<Pair<'_>> {
    let mut sorted = Vec::with_capacity(run.len() / 2);
    sorted.extend(pairs(run));
    sorted.sort_unstable_by(by_score);
    sorted
}

fn pair_of(leaf: &Tree<ByScore>, rank: usize) -> Pair<'_> {
    leaf.leaf_at(rank).0.slice(2 * rank..2 * rank + 2).pair().into()
}

impl Large {
    /// Returns the number of distinct members so far.
    fn add_scored(&mut self, run: Run<'_>) -> usize {
        let sorted = sorted_pairs(run);
        if let Self::Ordered(table, leaves) = self {
            let (Some(lowest), Some(highest)) = (sorted.first(), sorted.last()) else { return table.len() };
            let is_after =
                leaves.back().is_none_or(|leaf| by_score(&pair_of(leaf, leaf.len() - 1), lowest).is_lt());
            let is_before = leaves.front().is_some_and(|leaf| by_score(highest, &pair_of(leaf, 0)).is_lt());
            if (is_after || is_before) && !sorted.iter().any(|entry| is_long(entry[0])) {
                let added = Tree::leaves(sorted.as_flattened().iter().copied());
                if is_after {
                    leaves.extend(added);
                } else {
                    added.into_iter().rev().for_each(|leaf| leaves.push_front(leaf));
                }
                table.extend(sorted.as_flattened().iter().copied());
                return table.len();
            }
            if table.len() == 0 {
                *table = Table::default();
            }
            let tree = Tree::from_leaves(std::mem::take(leaves).into());
            *self = Self::Shuffled(ScoreIndex::from_parts(std::mem::take(table), tree));
        }
        let Self::Shuffled(index) = self else { unreachable!("the collection is a sorted set") };
        for [member, score] in sorted {
            index.insert(member, index.score(member), score_of(score));
        }
        index.len()
    }

    fn into_object(self) -> Object {
        match self {
            Self::List(leaves) => Object::List(Box::new(Tree::from_leaves(leaves))),
            Self::Set(table) => Object::Set(Box::new(table)),
            Self::Hash(hash) => Object::Hash(Box::new(hash)),
            Self::Ordered(table, leaves) => {
                Object::SortedSet(Box::new(ScoreIndex::from_parts(table, Tree::from_leaves(leaves.into()))))
            }
            Self::Shuffled(index) => Object::SortedSet(Box::new(index)),
        }
    }
}
