use std::collections::HashSet;

use super::*;

/// Hashes a handle itself, keeping only the bits of the mask so that chains can be made long.
struct Masked(u32);

impl Items for Masked {
    fn hash(&self, handle: Handle) -> KeyHash {
        KeyHash((handle.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 & self.0)
    }

    fn prefetch(&self, _: Handle) {}
}

/// Inserts or removes one entry, in the index and the model. Returns what it removed.
fn step(
    index: &mut Index,
    model: &mut Vec<Handle>,
    items: &Masked,
    grow: bool,
    rng: &mut fastrand::Rng,
) -> Option<Handle> {
    if model.is_empty() || (rng.u8(..10) < 8) == grow {
        let handle = Handle(rng.u64(..1 << Handle::BITS));
        index.insert(items.hash(handle), handle, items);
        model.push(handle);
        return None;
    }
    let handle = model.swap_remove(rng.usize(..model.len()));
    index.remove(index.slot_of(items.hash(handle), handle).expect("the entry is found"));
    assert!(index.slot_of(items.hash(handle), handle).is_none());
    Some(handle)
}

#[test]
fn the_index_matches_a_set_and_scans_miss_nothing_across_resizing() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let items = Masked([u32::MAX, 0x0300_00f1][seed as usize % 2]);
        let (mut index, mut model) = (Index::with_capacity(seed as usize * 50), Vec::new());
        for round in 0..6 {
            let mut unseen: HashSet<Handle> = model.iter().copied().collect();
            let (mut cursor, mut steps_left) = (0, 4000);
            loop {
                cursor = index.scan(cursor, |handle| _ = unseen.remove(&handle));
                for _ in 0..if cursor == 0 { steps_left } else { steps_left.min(rng.usize(..40)) } {
                    steps_left -= 1;
                    if let Some(removed) = step(&mut index, &mut model, &items, round % 3 < 2, &mut rng) {
                        unseen.remove(&removed);
                    }
                }
                if cursor == 0 {
                    break;
                }
            }
            assert!(unseen.is_empty(), "seed {seed}");
            let held: Vec<_> =
                (0..index.bucket_count()).flat_map(|number| index.handles_in(number)).collect();
            assert_eq!((held.len(), index.len()), (model.len(), model.len()));
            assert!(model.iter().all(|&handle| index.slot_of(items.hash(handle), handle).is_some()));
        }
    }
}

#[test]
fn bytes_per_key_stay_even_and_fall_with_the_keys() {
    let (mut index, items, mut rng) = (Index::default(), Masked(u32::MAX), fastrand::Rng::with_seed(1));
    let handles: Vec<_> = (0..200_000).map(|_| Handle(rng.u64(..1 << Handle::BITS))).collect();
    for &handle in &handles {
        index.insert(items.hash(handle), handle, &items);
        assert!(index.memory_bytes() <= index.len() * 17 / 2 + 2048);
    }
    for &handle in &handles {
        index.remove(index.slot_of(items.hash(handle), handle).unwrap());
        assert!(index.memory_bytes() <= index.len() * 11 + 2048);
    }
}

#[test]
fn random_picks_are_uniform() {
    let (mut index, items, mut rng) = (Index::default(), Masked(0x11), fastrand::Rng::with_seed(1));
    for handle in (0..100).map(Handle) {
        index.insert(items.hash(handle), handle, &items);
    }
    let mut picks = [0; 100];
    (0..100_000).for_each(|_| picks[index.random(&mut rng).unwrap().0 as usize] += 1);
    assert!(picks.iter().all(|count| (850..1150).contains(count)), "{picks:?}");
}
