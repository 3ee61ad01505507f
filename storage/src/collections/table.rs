//! The hash table of large hashes, sets and sorted sets.
//!
//! An entry is a group of `ARITY` elements, found by the first. Each bucket is one page with about eight
//! entries packed in it, or fewer if they are long, so a lookup costs two cache misses and an entry no allocation of its own.

use triomphe::Arc;

use super::page::Page;
use super::run::{Run, RunMut, encoded_len};
use crate::element::Element;
use crate::key::KeyHash;
use crate::linear::Homes;
use crate::memory::{allocation_bytes, prefetch};

const GROW_ABOVE_LOAD: usize = 8;
const SHRINK_BELOW_LOAD: usize = 5;

/// Long entries split a bucket sooner, so that an insertion copies little, down to a load of two.
const GROW_ABOVE_BYTES: usize = 2048;
const SHRINK_BELOW_BYTES: usize = 1280;

/// A longer entry gets a page of its own, so that changing its neighbours never copies it.
const MAX_PACKED_BYTES: usize = 2048;

/// With its reference count, a full segment just fills 2 KB.
const SEGMENT_LEN: usize = 63;

type Segment = Arc<[Bucket]>;

#[derive(Clone, Default)]
struct Bucket {
    packed: Page,
    #[expect(clippy::box_collection, reason = "most buckets have none, and a box is a third of the size")]
    long: Option<Box<Vec<Page>>>,
}

const _: () = assert!(size_of::<[Bucket; SEGMENT_LEN]>() + size_of::<usize>() <= 2048);

impl Bucket {
    #[inline(always)]
    fn long(&self) -> &[Page] {
        self.long.as_deref().map_or(&[], Vec::as_slice)
    }

    #[inline]
    fn pages(&self) -> impl Iterator<Item = &Page> + Clone {
        std::iter::once(&self.packed).chain(self.long())
    }

    #[inline]
    fn element_count(&self, arity: usize) -> usize {
        self.packed.len() + self.long().len() * arity
    }

    #[inline]
    fn memory_bytes(&self) -> usize {
        let list = |pages: &Vec<Page>| {
            32 + allocation_bytes(size_of_val(pages.as_slice()))
                + pages.iter().map(Page::memory_bytes).sum::<usize>()
        };
        self.packed.memory_bytes() + self.long.as_deref().map_or(0, list)
    }

    fn add_long(&mut self, page: Page) {
        let long = self.long.get_or_insert_default();
        long.reserve_exact(1);
        long.push(page);
    }

    fn remove_long(&mut self, first: Element<'_>) -> bool {
        let Some(long) = &mut self.long else { return false };
        let position = long.iter().position(|page| page.run().next() == Some(first));
        if let Some(position) = position {
            long.swap_remove(position).note_if_shared();
        }
        self.long.take_if(|long| long.is_empty());
        position.is_some()
    }
}

#[derive(Clone)]
pub struct Table<const ARITY: usize> {
    /// The last may be short.
    segments: Arc<Vec<Segment>>,
    homes: Homes,
    len: usize,
    bucket_bytes: usize,
    /// No bucket has more elements than this.
    fullest: usize,
}

impl<const ARITY: usize> Default for Table<ARITY> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

#[cold]
fn unshare(segment: &mut Segment) {
    crate::memory::note_unshared(size_of_val(&**segment));
    *segment = segment.iter().cloned().collect();
}

/// The buckets to allocate for a table that uses `count`.
fn bucket_capacity(count: usize) -> usize {
    if count > 8 * SEGMENT_LEN {
        count.next_multiple_of(SEGMENT_LEN)
    } else {
        count | ((count.next_power_of_two() / 16).max(2) - 1)
    }
}

impl<const ARITY: usize> Table<ARITY> {
    /// Room for `len` short entries without splitting.
    pub fn with_capacity(len: usize) -> Self {
        let homes = Homes::new((len / GROW_ABOVE_LOAD).max(1));
        let segment = |first: usize| {
            (first..homes.count().min(first + SEGMENT_LEN)).map(|_| Bucket::default()).collect()
        };
        let segments = (0..homes.count()).step_by(SEGMENT_LEN).map(segment).collect();
        Self { segments: Arc::new(segments), homes, len: 0, bucket_bytes: 0, fullest: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bucket_bytes + self.homes.count() * size_of::<Bucket>() + (self.segments.len() + 1) * 32
    }

    #[inline(always)]
    fn bucket(&self, home: u32) -> &Bucket {
        &self.segments[home as usize / SEGMENT_LEN][home as usize % SEGMENT_LEN]
    }

    #[inline(always)]
    fn edit_bucket<T>(&mut self, home: u32, edit: impl FnOnce(&mut Bucket) -> T) -> T {
        let segment = &mut Arc::make_mut(&mut self.segments)[home as usize / SEGMENT_LEN];
        if !segment.is_unique() {
            unshare(segment);
        }
        let bucket = &mut Arc::get_mut(segment).expect("it is not shared")[home as usize % SEGMENT_LEN];
        let before = bucket.memory_bytes();
        let outcome = edit(bucket);
        self.bucket_bytes = self.bucket_bytes - before + bucket.memory_bytes();
        self.fullest = self.fullest.max(bucket.element_count(ARITY));
        outcome
    }

    /// The two steps of fetching an entry ahead of its use, each needing the one before to have landed.
    #[inline]
    pub fn prefetch(&self, hash: KeyHash, second_step: bool) {
        let bucket = self.bucket(self.homes.of(hash));
        if second_step {
            bucket.packed.prefetch();
        } else {
            prefetch(&bucket.packed);
            prefetch(&bucket.long);
        }
    }

    #[inline]
    pub fn prefetch_all(&self, firsts: &[Element<'_>]) {
        for second_step in [false, true] {
            firsts.iter().for_each(|first| self.prefetch(first.hash(), second_step));
        }
    }

    /// Inserts the entries that these elements make up, in batches whose cache misses overlap.
    pub fn extend<'a>(&mut self, mut elements: impl Iterator<Item = Element<'a>>) {
        let mut batch = Vec::new();
        loop {
            batch.clear();
            batch.extend(elements.by_ref().take(32 * ARITY));
            let (entries @ [_, ..], _) = batch.as_chunks::<ARITY>() else { return };
            for second_step in [false, true] {
                entries.iter().for_each(|entry| self.prefetch(entry[0].hash(), second_step));
            }
            entries.iter().for_each(|&entry| _ = self.insert(entry));
        }
    }

    #[inline(always)]
    pub fn get(&self, first: Element<'_>) -> Option<Run<'_>> {
        let bucket = self.bucket(self.homes.of(first.hash()));
        let among_long = || bucket.long().iter().find_map(|page| page.run().find(first, ARITY));
        bucket.packed.run().find(first, ARITY).or_else(among_long)
    }

    /// Adds an entry, or replaces the one with the same first element. True if it is new.
    #[inline]
    pub fn insert(&mut self, entry: [Element<'_>; ARITY]) -> bool {
        let is_new = self.edit_bucket(self.homes.of(entry[0].hash()), |bucket| {
            let run = bucket.packed.run();
            let found = run.find(entry[0], ARITY).map(|found| found.span());
            let span = found.unwrap_or(run.span().back());
            let was_long = found.is_none() && bucket.remove_long(entry[0]);
            if encoded_len(&entry) <= MAX_PACKED_BYTES {
                bucket.packed.replace(span, &entry);
            } else {
                bucket.packed.replace(span, &[]);
                let mut page = Page::default();
                page.replace(page.run().span(), &entry);
                bucket.add_long(page);
            }
            found.is_none() && !was_long
        });
        self.len += usize::from(is_new);
        let count = self.homes.count();
        if self.len > count * if self.bucket_bytes > count * GROW_ABOVE_BYTES { 2 } else { GROW_ABOVE_LOAD } {
            self.split();
        }
        is_new
    }

    /// Replaces the last element of an entry, if there is one, with a short one.
    pub fn set_last(&mut self, first: Element<'_>, last: Element<'_>) {
        self.edit_bucket(self.homes.of(first.hash()), |Bucket { packed, long }| {
            for page in std::iter::once(packed).chain(long.iter_mut().flat_map(|long| long.iter_mut())) {
                if let Some(entry) = page.run().find(first, ARITY) {
                    return page.replace(entry.slice(ARITY - 1..ARITY).span(), &[last]);
                }
            }
        });
    }

    /// The entries of the bucket that this hash belongs in.
    pub fn entries_near(&self, hash: KeyHash) -> impl Iterator<Item = Run<'_>> {
        self.bucket(self.homes.of(hash)).pages().flat_map(|page| page.run().groups(ARITY))
    }

    pub fn remove(&mut self, first: Element<'_>) -> bool {
        let removed = self.edit_bucket(self.homes.of(first.hash()), |bucket| {
            let found = bucket.packed.run().find(first, ARITY).map(|found| found.span());
            found.map(|span| bucket.packed.replace(span, &[])).is_some() || bucket.remove_long(first)
        });
        self.len -= usize::from(removed);
        let fewer = self.homes.count() - 1;
        if self.len
            < fewer * if self.bucket_bytes < fewer * SHRINK_BELOW_BYTES { SHRINK_BELOW_LOAD } else { 1 }
        {
            self.merge();
        }
        removed
    }

    /// Gives the last segment room for one more bucket, or adds a segment.
    fn add_bucket(&mut self) {
        let (count, segments) = (self.homes.count(), Arc::make_mut(&mut self.segments));
        let len = (bucket_capacity(count + 1) - count / SEGMENT_LEN * SEGMENT_LEN).min(SEGMENT_LEN);
        let blanks = |kept| (kept..len).map(|_| Bucket::default());
        match segments.get_mut(count / SEGMENT_LEN) {
            None => segments.push(blanks(0).collect()),
            Some(last) if count % SEGMENT_LEN < last.len() => {}
            Some(last) => {
                let added = blanks(last.len());
                *last = match Arc::get_mut(last) {
                    Some(buckets) => buckets.iter_mut().map(std::mem::take).chain(added).collect(),
                    None => last.iter().cloned().chain(added).collect(),
                };
            }
        }
        self.homes = Homes::new(count + 1);
    }

    fn split(&mut self) {
        let added = self.homes.count() as u32;
        self.add_bucket();
        let (sibling, homes) = (Homes::sibling(added), self.homes);
        let old = self.edit_bucket(sibling, std::mem::take);
        let half_of = |mut entry: Run<'_>| {
            usize::from(entry.next().is_some_and(|first| homes.of(first.hash()) == added))
        };
        let mut elements = [(); 2].map(|()| Vec::with_capacity(old.packed.len()));
        old.packed.run().groups(ARITY).for_each(|entry| elements[half_of(entry)].extend(entry));
        for (half, home) in [sibling, added].into_iter().enumerate() {
            self.edit_bucket(home, |bucket| {
                bucket.packed.replace(bucket.packed.run().span(), &elements[half]);
                old.long()
                    .iter()
                    .filter(|page| half_of(page.run()) == half)
                    .for_each(|page| bucket.add_long(page.clone()));
            });
        }
        self.bucket(Homes::sibling(added + 1)).packed.prefetch();
    }

    fn merge(&mut self) {
        let last = self.homes.count() as u32 - 1;
        let old = self.edit_bucket(last, std::mem::take);
        self.edit_bucket(Homes::sibling(last), |bucket| {
            bucket.packed.append(old.packed.run());
            old.long().iter().for_each(|page| bucket.add_long(page.clone()));
        });
        self.homes = Homes::new(last as usize);
        Arc::make_mut(&mut self.segments).truncate(self.homes.count().div_ceil(SEGMENT_LEN));
    }

    /// Visits about `count` entries from `cursor` on, with the promise of [`Homes::scan`].
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Run<'a>)) -> u64 {
        let (mut cursor, mut visited) = (cursor as u32, 0);
        loop {
            let (home, next) = self.homes.scan(cursor);
            self.bucket(self.homes.scan(next).0).packed.prefetch();
            self.bucket(home).pages().flat_map(|page| page.run().groups(ARITY)).for_each(&mut visit);
            (cursor, visited) = (next, visited + self.bucket(home).element_count(ARITY) / ARITY);
            if cursor == 0 || visited >= count {
                return cursor.into();
            }
        }
    }

    /// Each entry is equally likely. The table must not be empty.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Run<'_> {
        loop {
            let bucket = self.bucket(rng.u32(..self.homes.count() as u32));
            let position = rng.usize(..self.fullest / ARITY) * ARITY;
            match position.checked_sub(bucket.packed.len()) {
                None => return bucket.packed.run().slice(position..position + ARITY),
                Some(past) if past / ARITY < bucket.long().len() => return bucket.long()[past / ARITY].run(),
                Some(_) => {}
            }
        }
    }
}

/// The runs of a table, in the order of its buckets.
#[derive(Clone)]
struct Runs<'a, const ARITY: usize> {
    table: &'a Table<ARITY>,
    homes: std::ops::Range<usize>,
    long: std::slice::Iter<'a, Page>,
}

impl<'a, const ARITY: usize> Iterator for Runs<'a, ARITY> {
    type Item = Run<'a>;

    #[inline]
    fn next(&mut self) -> Option<Run<'a>> {
        const LOOK_AHEAD: usize = 6;
        if let Some(page) = self.long.next() {
            return Some(page.run());
        }
        let home = self.homes.next()?;
        self.table.bucket((home + LOOK_AHEAD).min(self.homes.end - 1) as u32).packed.prefetch();
        let bucket = self.table.bucket(home as u32);
        self.long = bucket.long().iter();
        Some(bucket.packed.run())
    }
}

/// The elements of a small collection's run, or of a large one's table.
#[derive(Clone)]
pub struct Elements<'a, const ARITY: usize> {
    run: Run<'a>,
    rest: Option<Runs<'a, ARITY>>,
}

impl<'a, const ARITY: usize> From<Run<'a>> for Elements<'a, ARITY> {
    fn from(run: Run<'a>) -> Self {
        Self { run, rest: None }
    }
}

impl<const ARITY: usize> Table<ARITY> {
    #[inline]
    pub fn bucket_count(&self) -> usize {
        self.homes.count()
    }

    #[inline]
    pub fn elements(&self, homes: std::ops::Range<usize>) -> Elements<'_, ARITY> {
        Elements { run: Run::default(), rest: Some(Runs { table: self, homes, long: [].iter() }) }
    }
}

impl<'a, const ARITY: usize> Iterator for Elements<'a, ARITY> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        while self.run.len() == 0 {
            self.run = self.rest.as_mut()?.next()?;
        }
        self.run.next()
    }
}
