//! Bloom filters: no false negative, a measured rate under the promised one, and a format that stays.

use proptest::prelude::*;
use slabline_storage::{Filter, FilterSpec, Key, Store};

struct Subject(Store);

impl Subject {
    fn new(error_rate: f64, capacity: u64, expansion: u64) -> Self {
        let (mut store, filter) =
            (Store::new(1), Filter::new(FilterSpec { error_rate, capacity, expansion }));
        store.entry(Key::new(b"k")).filter().unwrap().put(filter.unwrap());
        Self(store)
    }

    fn filter(&self) -> &Filter {
        self.0.inspect(Key::new(b"k")).unwrap().filter().unwrap()
    }

    fn add(&mut self, item: &[u8]) {
        let mut target = self.0.entry(Key::new(b"k")).filter().unwrap();
        while target.add(item).is_none() {
            target.grow(target.view().unwrap().grown().unwrap());
        }
    }

    /// Adds numbers from `next` on until so many have counted as new.
    fn fill_to(&mut self, item_count: u64, next: &mut u64) {
        while self.filter().item_count() < item_count {
            self.add(itoa::Buffer::new().format(*next).as_bytes());
            *next += 1;
        }
    }

    /// From enough lookups for a few hundred false positives, were the rate as high as it may be.
    #[track_caller]
    fn assert_rate_is_kept(&self) {
        let (filter, spec) = (self.filter(), self.filter().spec());
        let lookups = (400.0 / spec.error_rate) as i64;
        let matches = (1..=lookups).filter(|n| filter.contains(itoa::Buffer::new().format(-n).as_bytes()));
        let rate = matches.count() as f64 / lookups as f64;
        println!("{spec:?} with {} items: {:.2} of the rate", filter.item_count(), rate / spec.error_rate);
        assert!(rate <= spec.error_rate, "{spec:?} with {} items errs at {rate}", filter.item_count());
    }
}

fn chunks(filter: &Filter) -> Vec<Vec<u8>> {
    let mut blocks = 0..filter.block_count();
    std::iter::from_fn(|| filter.next_chunk(&mut blocks)).collect()
}

#[test]
fn a_full_filter_of_any_size_keeps_its_rate() {
    let mut next = 0;
    let small = (1..=300).step_by(7).flat_map(|capacity| [(0.25, capacity), (0.01, capacity)]);
    for (error_rate, capacity) in small.chain([0.25, 0.01, 0.001, 0.00009].map(|rate| (rate, 50_000))) {
        let mut subject = Subject::new(error_rate, capacity, 0);
        subject.fill_to(capacity, &mut next);
        subject.assert_rate_is_kept();
        assert!(subject.filter().grown().is_none());
    }
}

#[test]
fn a_filter_keeps_its_rate_and_its_items_as_it_grows_a_hundredfold() {
    for (error_rate, capacity, expansion) in
        [(0.01, 100, 2), (0.01, 2000, 2), (0.002, 500, 4), (0.05, 500, 1)]
    {
        let (mut subject, mut next) = (Subject::new(error_rate, capacity, expansion), 0);
        for times in [1, 10, 100] {
            subject.fill_to(times * capacity, &mut next);
            subject.assert_rate_is_kept();
        }
        assert!((0..next).all(|n| subject.filter().contains(itoa::Buffer::new().format(n).as_bytes())));
    }
}

/// A log replays to other bits, and so loses items, if any of these changes.
#[test]
fn the_sizes_are_those_of_the_format() {
    for (capacity, error_rate, blocks) in [
        (1, 0.25, 1),
        (100, 0.005, 3),
        (1000, 0.01, 23),
        (1000, 1e-300, 3620),
        (1_000_000, 0.25, 12_013),
        (1_000_000, 0.01, 20_615),
        (1_000_000, 1e-4, 47_624),
        (1_000_000, 5e-5, 43_481),
        (1 << 30, 1e-9, 100_663_297),
    ] {
        assert_eq!(
            Subject::new(error_rate, capacity, 0).filter().block_count(),
            blocks,
            "{capacity} at {error_rate}"
        );
    }
}

#[test]
fn a_huge_filter_is_counted_whole_and_dumped_in_small_chunks() {
    let mut subject = Subject::new(0.01, 1 << 30, 2);
    let bits_bytes = subject.filter().block_count() * 64;
    assert!(bits_bytes > 1 << 30 && (bits_bytes..bits_bytes / 100 * 103).contains(&subject.0.memory_bytes()));
    subject.fill_to(640, &mut 0);
    let chunks = chunks(subject.filter());
    assert!((10..=11).contains(&chunks.len()) && chunks.iter().all(|chunk| chunk.len() <= 65 * 72));
    subject.0.entry(Key::new(b"k")).remove();
    assert!(subject.0.memory_bytes() < 1 << 20);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_clone_stays_as_it_was_and_a_dump_loses_nothing(
        error_rate in prop::sample::select(vec![0.25, 0.01, 1e-7, 1e-40, f64::from_bits(1)]),
        (capacity, expansion) in prop::sample::select(vec![(1, 2), (7, 1), (3, 300), (20, 32_768), (9_000_000, 2)]),
        items in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..20), 0..120),
    ) {
        let mut subject = Subject::new(error_rate, capacity, expansion);
        let (early, late) = items.split_at(items.len() / 2);
        early.iter().for_each(|item| subject.add(item));
        let (frozen, frozen_chunks) = (subject.filter().clone(), chunks(subject.filter()));
        late.iter().for_each(|item| subject.add(item));
        prop_assert!(chunks(&frozen) == frozen_chunks);

        let (filter, mut copy) = (subject.filter(), Filter::from_header(&subject.filter().header()).unwrap());
        chunks(filter).iter().for_each(|bytes| copy.load(&copy.check_chunk(bytes).unwrap()));
        prop_assert!(items.iter().all(|item| filter.contains(item) && copy.contains(item)));
        prop_assert!(chunks(&copy) == chunks(filter) && copy.memory_bytes() == filter.memory_bytes());
    }

    #[test]
    fn a_damaged_piece_is_refused_or_gives_a_working_filter(
        header_damage in (0..40_usize, any::<u8>()),
        chunk_damage in (0..8_usize, any::<u8>()),
    ) {
        let mut subject = Subject::new(0.01, 100, 2);
        subject.fill_to(1000, &mut 0);
        let (mut header, mut chunk) = (subject.filter().header(), chunks(subject.filter()).remove(0));
        (header[header_damage.0], chunk[chunk_damage.0]) = (header_damage.1, chunk_damage.1);
        if let Some(mut filter) = Filter::from_header(&header) {
            prop_assert!(filter.header() == header && filter.item_count() <= filter.capacity());
            if let Some(chunk) = filter.check_chunk(&chunk) {
                filter.load(&chunk);
            }
            subject.0.entry(Key::new(b"k")).put(filter.into());
            let is_taken = subject.0.entry(Key::new(b"k")).filter().unwrap().add(b"new").is_some();
            prop_assert_eq!(subject.filter().contains(b"new"), is_taken);
        }
    }
}
