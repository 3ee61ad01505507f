//! Keys and bytes by prefix, in a table of bounded size.
//!
//! A key's prefix runs up to its `depth`th colon, or its last if it has fewer. When the table is full, the
//! lighter half of it is folded into shorter prefixes: `user:1:` and `user:2:` into `user:`, and that into
//! the empty one. So every key is counted in exactly one row, whose prefix it has.

use std::cmp::Reverse;

use ahash::AHashMap;

use super::Tally;

pub const DEFAULT_DEPTH: usize = 2;
pub const MAX_DEPTH: usize = 8;

const SEPARATOR: u8 = b':';
const MAX_PREFIX_BYTES: usize = 256;

/// In the end, a prefix joins those that were folded before it unless it has this share of their bytes.
const NOTABLE_SHARE: u64 = 500;

#[derive(Default)]
struct Row {
    tally: Tally,
    /// The bytes that came from longer prefixes.
    folded_bytes: u64,
}

pub struct Prefixes {
    rows: AHashMap<Box<[u8]>, Row>,
    depth: usize,
    capacity: usize,
}

fn through_last_separator(name: &[u8]) -> &[u8] {
    &name[..memchr::memrchr(SEPARATOR, name).map_or(0, |at| at + 1)]
}

fn parent(prefix: &[u8]) -> Option<&[u8]> {
    prefix.split_last().map(|(_, rest)| through_last_separator(rest))
}

impl Prefixes {
    pub fn new(depth: usize, capacity: usize) -> Self {
        Self { rows: AHashMap::new(), depth, capacity }
    }

    pub fn add(&mut self, key: &[u8], bytes: u64) {
        let start = &key[..key.len().min(MAX_PREFIX_BYTES)];
        let end = memchr::memchr_iter(SEPARATOR, start).take(self.depth).fold(0, |_, at| at + 1);
        self.update(&key[..end], |row| row.tally += Tally::of_key(bytes));
        if self.rows.len() > self.capacity {
            self.make_room();
        }
    }

    fn update(&mut self, prefix: &[u8], change: impl FnOnce(&mut Row)) {
        match self.rows.get_mut(prefix) {
            Some(row) => change(row),
            None => change(self.rows.entry(prefix.into()).or_default()),
        }
    }

    fn fold(&mut self, prefix: &[u8], tally: Tally) {
        self.update(parent(prefix).unwrap_or_default(), |row| {
            row.tally += tally;
            row.folded_bytes += tally.bytes;
        });
    }

    /// Each round shortens prefixes, so there are only a few.
    #[cold]
    fn make_room(&mut self) {
        while self.rows.len() > self.capacity * 3 / 4 {
            let mut rows: Vec<_> = self.rows.drain().collect();
            let kept = self.capacity / 2;
            rows.select_nth_unstable_by_key(kept, |(prefix, row)| {
                Reverse((prefix.is_empty(), row.tally.bytes))
            });
            self.rows.extend(rows.drain(..kept));
            rows.into_iter().for_each(|(prefix, row)| self.fold(&prefix, row.tally));
        }
    }

    /// Empties the table into its `count` largest rows.
    pub fn take_largest(&mut self, count: usize) -> Vec<(Box<[u8]>, Tally)> {
        let is_straggler = |prefix: &[u8], row: &Row| {
            let ancestors = std::iter::successors(parent(prefix), |prefix| parent(prefix));
            let mut sums = ancestors.filter_map(|ancestor| self.rows.get_key_value(ancestor));
            sums.find(|(_, sum)| sum.folded_bytes / NOTABLE_SHARE > row.tally.bytes)
                .map(|(name, _)| name.len())
        };
        let mut sums = AHashMap::<&[u8], Tally>::with_capacity(self.rows.len());
        for (prefix, row) in &self.rows {
            *sums.entry(&prefix[..is_straggler(prefix, row).unwrap_or(prefix.len())]).or_default() +=
                row.tally;
        }
        let mut rows: Vec<_> = sums.into_iter().collect();
        rows.sort_unstable_by_key(|&(prefix, tally)| (Reverse(tally.bytes), prefix));
        let largest = rows.into_iter().take(count).map(|(prefix, tally)| (prefix.into(), tally)).collect();
        self.rows = AHashMap::new();
        largest
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_key_is_counted_once_under_a_prefix_that_it_has(
            keys in prop::collection::vec(("[ab:]{0,9}", 1..2000_u64), 0..300),
            depth in 1..=MAX_DEPTH,
            capacity in 4..64_usize,
        ) {
            let mut prefixes = Prefixes::new(depth, capacity);
            for (key, bytes) in &keys {
                prefixes.add(key.as_bytes(), *bytes);
                prop_assert!(prefixes.rows.len() <= capacity);
            }
            let rows = prefixes.take_largest(usize::MAX);
            // Whatever is at or below a prefix can only have moved up and out of it.
            for prefix in rows.iter().map(|(prefix, _)| &**prefix).chain([&b""[..]]) {
                let counted = rows.iter().filter(|(row, _)| row.starts_with(prefix)).map(|(_, tally)| tally.bytes);
                let real = keys.iter().filter(|(key, _)| key.as_bytes().starts_with(prefix)).map(|(_, bytes)| bytes);
                let (counted, real): (u64, u64) = (counted.sum(), real.sum());
                let is_right = if prefix.is_empty() { counted == real } else { counted <= real };
                prop_assert!(is_right);
            }
        }
    }

    #[test]
    fn countless_small_prefixes_add_up_under_their_parent() {
        let mut prefixes = Prefixes::new(2, 2000);
        for n in 0..50_000 {
            prefixes.add(format!("user:{n}:name").as_bytes(), 10);
            prefixes.add(format!("{n}:x:y").as_bytes(), 5);
            if n % 50 == 0 {
                prefixes.add(format!("login:user:{n}").as_bytes(), 10);
            }
        }
        let expected = [("user:", 50_000, 500_000), ("", 50_000, 250_000), ("login:user:", 1000, 10_000)];
        let expected =
            expected.map(|(prefix, keys, bytes)| (prefix.as_bytes().into(), Tally { keys, bytes }));
        assert_eq!(prefixes.take_largest(10), expected);
    }
}
