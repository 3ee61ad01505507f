//! The store against a map, under random writes, expiry, eviction, compaction, snapshots and listings.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use slabline_storage::{
    Event, EvictionPolicy, Expiry, Item, Key, KeyHash, ListingToken, Load, Settings, Store, Tag,
};

const DATABASES: usize = 3;

/// By database and key: the value, the deadline and the flags.
type Model = BTreeMap<Id, Held>;
type Id = (usize, Vec<u8>);
type Held = (Vec<u8>, Option<i64>, u32);

fn row(db: usize, item: Item<'_>) -> (Id, Held) {
    (
        (db, item.key().to_vec()),
        (item.string().unwrap().text().to_vec(), item.deadline_ms(), item.tag().flags),
    )
}

struct Run {
    rng: Rng,
    store: Store,
    model: Model,
    /// The model when the running snapshot began, less what the snapshot has produced.
    unsaved: Option<Model>,
    snapshots: usize,
    upcoming: Vec<Vec<u8>>,
    /// A listing, and the keys that it has yet to give.
    listing: Option<(ListingToken, BTreeSet<Vec<u8>>)>,
}

impl Run {
    fn key(&mut self) -> Vec<u8> {
        let number = self.rng.usize(..3000);
        let padding = if number.is_multiple_of(50) { 245 + number / 100 } else { number % 7 };
        format!("{number}{}", "k".repeat(padding)).into()
    }

    fn value(&mut self) -> Vec<u8> {
        let len = match self.rng.u8(..100) {
            ..20 => return (self.rng.i64(..) >> self.rng.u8(..64)).to_string().into(),
            20..90 => self.rng.usize(..200),
            90..99 => self.rng.usize(..3000),
            _ => self.rng.usize(15_000..17_000),
        };
        vec![self.rng.u8(..); len]
    }

    fn deadline(&mut self) -> Option<i64> {
        let reach = [0, 0, 300, 100_000, 1 << 60][self.rng.usize(..5)];
        (reach > 0).then(|| self.store.now_ms() + self.rng.i64(0..reach))
    }

    /// The store says what it removed by itself; the model checks that it was entitled to.
    fn follow_removals(&mut self) {
        let now_ms = self.store.now_ms();
        let spares_lasting_keys = self.store.settings().policy == EvictionPolicy::VolatileLru;
        for change in self.store.journal().changes() {
            let (_, deadline, _) = self.model.remove(&(change.db, change.key.to_vec())).unwrap();
            match change.event {
                Event::Expired => assert!(deadline.unwrap() < now_ms),
                _ => assert!(deadline.is_some() || !spares_lasting_keys),
            }
        }
        self.store.journal().clear();
    }

    /// Checks a key against the model, and returns it.
    fn checked_key(&mut self) -> Id {
        let (db, key) = (self.store.selected(), self.upcoming.pop().unwrap());
        let found = self.store.get(Key::new(&key)).map(|item| row(db, item).1);
        self.follow_removals();
        assert!(found.as_ref() == self.model.get(&(db, key.clone())));
        assert!(found.is_none_or(|(_, deadline, _)| deadline.is_none_or(|ms| ms >= self.store.now_ms())));
        (db, key)
    }

    fn write(&mut self) {
        _ = self.store.make_room(|| 0);
        self.follow_removals();
        // As in a pipeline, some keys are fetched well before they are used.
        if self.upcoming.len() < 2 {
            self.upcoming = (0..12).map(|_| self.key()).collect();
            let lookups = self.upcoming.rchunks(2).flat_map(|pair| [&pair[1], &pair[0], &pair[1]]);
            self.store.prefetch_items(&lookups.map(|key| KeyHash::of(key)).collect::<Vec<_>>());
        }
        let (id, other) = (self.checked_key(), self.checked_key());
        let (value, deadline, offset) = (self.value(), self.deadline(), self.rng.usize(..300));
        let cas = self
            .rng
            .bool()
            .then(|| self.store.get_with_cas(Key::new(&id.1)))
            .flatten()
            .map(|it| it.tag().cas);
        assert_ne!(cas, Some(0));
        let mut entry = self.store.entry(Key::new(&id.1));
        match self.rng.u8(..12) {
            ..3 => {
                entry.set_string(&value, deadline.into());
                self.model.insert(id, (value, deadline, 0));
            }
            3 => {
                entry.set_blob(value.clone().into(), Expiry::Keep);
                let held = self.model.entry(id).or_default();
                *held = (value, held.1, 0);
            }
            4 => {
                let range = offset..offset + value.len();
                entry.edit_string(range.clone(), |bytes| bytes.copy_from_slice(&value)).unwrap();
                assert_eq!(entry.item().unwrap().tag().cas, 0, "a write revokes the token");
                let (bytes, ..) = self.model.entry(id).or_default();
                bytes.resize(bytes.len().max(range.end), 0);
                bytes[range].copy_from_slice(&value);
            }
            5 => {
                entry.set_deadline(deadline);
                self.model.entry(id).and_modify(|held| held.1 = deadline);
            }
            6 => {
                let Some(moved) = entry.take() else { return };
                self.store.entry(Key::new(&other.1)).put(moved);
                let held = self.model.remove(&id).unwrap();
                self.model.insert(other, held);
            }
            7 => {
                let Some(copy) = entry.item().map(Item::to_owned) else { return };
                self.store.entry(Key::new(&other.1)).put(copy);
                self.model.insert(other, self.model[&id].clone());
            }
            8 | 9 => {
                let tag = Tag {
                    flags: self.rng.u32(..) >> self.rng.u8(..32),
                    cas: cas.unwrap_or(0),
                    is_stale: self.rng.bool(),
                    is_claimed: self.rng.bool(),
                    was_read: self.rng.bool(),
                };
                entry.set_tag(tag);
                assert!(entry.item().is_none_or(|item| item.tag() == tag));
                self.model.entry(id).and_modify(|held| held.2 = tag.flags);
            }
            _ => assert_eq!(entry.remove(), self.model.remove(&id).is_some()),
        }
    }

    fn step_snapshot(&mut self) {
        let more = self.store.snapshot_step();
        let saved = std::mem::take(self.store.saved_items());
        for (id, held) in saved.iter().map(|(db, item)| row(db, item)) {
            assert!(self.unsaved.as_mut().unwrap().remove(&id) == Some(held), "saved once, as it was");
        }
        if !more {
            self.snapshots += usize::from(self.unsaved.is_some());
            assert!(self.unsaved.replace(self.model.clone()).is_none_or(|unsaved| unsaved.is_empty()));
            self.store.begin_snapshot(usize::MAX);
        }
    }

    fn step_listing(&mut self) {
        if let Some((token, unlisted)) = &mut self.listing {
            if self
                .store
                .listing_step(token, |key| assert!(unlisted.remove(key), "listed once, if it was there"))
            {
                return;
            }
            assert!(unlisted.is_empty());
        }
        let is_listed = |(id, held): &(&Id, &Held)| {
            id.0 == self.store.selected() && held.1.is_none_or(|ms| ms >= self.store.now_ms())
        };
        let keys = self.model.iter().filter(is_listed).map(|(id, _)| id.1.clone()).collect();
        self.listing = Some((self.store.begin_listing(), keys));
    }

    fn step(&mut self) {
        let (db, other) = (self.store.selected(), self.rng.usize(..DATABASES));
        match self.rng.u32(..20_000) {
            0 => {
                self.store.flush();
                self.model.retain(|id, _| id.0 != db);
            }
            1 => {
                self.store.abandon_snapshot();
                self.unsaved = None;
            }
            2..8 => {
                self.store.swap(db, other);
                let swapped = |held_in| {
                    if held_in == db {
                        other
                    } else if held_in == other {
                        db
                    } else {
                        held_in
                    }
                };
                let model = std::mem::take(&mut self.model).into_iter();
                self.model = model.map(|((held_in, key), held)| ((swapped(held_in), key), held)).collect();
            }
            8..400 => self.store.select(other),
            400..800 => self.store.set_time(self.store.now_ms() + self.rng.i64(0..100)),
            800..1200 => _ = self.store.maintain(Load::Idle),
            1200..3000 => self.step_snapshot(),
            3000..3200 => self.step_listing(),
            _ => self.write(),
        }
        self.follow_removals();
    }

    fn check_everything(&mut self) {
        self.store.set_time(self.store.now_ms() + 100);
        let settled_ms = self.store.now_ms() - 100;
        while self.store.maintain(Load::Idle) {}
        self.follow_removals();
        let earliest_ms = self.model.values().filter_map(|held| held.1).min();
        assert!(earliest_ms.is_none_or(|ms| ms >= settled_ms), "{earliest_ms:?} outlived {settled_ms}");
        self.store.pause_expiry(true);
        let (mut found, mut bytes) = (Model::new(), 0);
        for db in 0..DATABASES {
            self.store.within(db, |store| store.scan(0, usize::MAX, |item| found.extend([row(db, item)])));
            let summary = self.store.summary(db);
            let deadlines = self.model.iter().filter(|(id, _)| id.0 == db).map(|(_, held)| held.1);
            assert_eq!(summary.keys, deadlines.clone().count());
            assert_eq!(summary.expiring_keys, deadlines.flatten().count());
            bytes += summary.item_bytes + summary.index_bytes + summary.wheel_bytes;
        }
        let mut sizes = Vec::new();
        self.store.scan(0, usize::MAX, |item| sizes.push(item.memory_bytes()));
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        assert!(self.store.largest(20).iter().map(|item| item.memory_bytes()).eq(sizes.into_iter().take(20)));
        self.store.pause_expiry(false);
        assert!(found == self.model);
        assert_eq!(self.store.memory_bytes(), bytes);
    }
}

#[test]
fn the_store_and_its_snapshots_match_the_model() {
    use EvictionPolicy::*;
    for (seed, policy) in
        (0..).zip([NoEviction, AllKeysLru, VolatileLru, AllKeysLfu, AllKeysRandom, NoEviction])
    {
        let mut store = Store::new(DATABASES);
        let memory_limit_bytes = if policy == NoEviction { usize::MAX } else { 1 << 20 };
        store.configure(Settings { policy, memory_limit_bytes, ..Settings::default() });
        store.set_time(1_700_000_000_000);
        store.journal().listen_to(&[Event::Expired, Event::Evicted]);
        let mut run = Run {
            rng: Rng::with_seed(seed),
            store,
            model: Model::new(),
            unsaved: None,
            snapshots: 0,
            upcoming: Vec::new(),
            listing: None,
        };
        for _ in 0..6 {
            (0..10_000).for_each(|_| run.step());
            run.check_everything();
        }
        assert!(run.snapshots > 3 && run.store.stats().expired_keys > 0, "seed {seed}");
        assert_eq!(run.store.stats().evicted_keys > 0, policy != NoEviction);
    }
}

#[test]
fn a_step_of_a_snapshot_pins_little_however_large_the_values_are() {
    let mut store = Store::new(1);
    for number in 0..=200 {
        let len = if number == 100 { 8 << 20 } else { 100_000 };
        store.entry(Key::new(&numbered(number))).set_string(&vec![b'x'; len], Expiry::Never);
    }
    store.begin_snapshot(1 << 20);
    let mut are_huge = Vec::new();
    while store.snapshot_step() {
        let saved = store.saved_items().take();
        assert!(saved.pinned_bytes() < 300_000, "{} bytes", saved.pinned_bytes());
        are_huge.extend(saved.iter().map(|(_, item)| saved.is_huge(item)));
    }
    assert_eq!((are_huge.len(), are_huge.iter().filter(|&&is_huge| is_huge).count()), (201, 1));
}

fn numbered(number: usize) -> [u8; 8] {
    number.to_le_bytes()
}

#[test]
fn deleting_most_keys_returns_their_pages_and_wheel_entries() {
    let mut store = Store::new(1);
    for number in 0..200_000 {
        store.entry(Key::new(&numbered(number))).set_string(&[b'v'; 50], Expiry::At(1_000_000));
    }
    let full = store.summary(0);
    for number in (0..200_000).filter(|number| number % 10 != 0) {
        store.entry(Key::new(&numbered(number))).remove();
    }
    while store.maintain(Load::Idle) {}
    let left = store.summary(0);
    assert!(left.item_bytes + left.slack_bytes < full.item_bytes / 8, "{left:?}");
    assert!(left.wheel_bytes < full.wheel_bytes / 8, "{left:?}");

    store.set_time(1_000_100);
    while store.maintain(Load::Busy) {}
    assert_eq!((store.summary(0).keys, store.stats().expired_keys), (0, 20_000));
}

#[test]
fn rare_deadlines_are_found_for_eviction_and_lasting_keys_spared() {
    let mut store = Store::new(1);
    for number in 0..50_000 {
        let expiry = if number % 100 == 0 { Expiry::At(1_000_000) } else { Expiry::Never };
        store.entry(Key::new(&numbered(number))).set_int(1, expiry);
    }
    store.configure(Settings {
        policy: EvictionPolicy::VolatileTtl,
        memory_limit_bytes: 1,
        ..Settings::default()
    });
    while store.make_room(|| 0).is_ok() {}
    assert_eq!((store.summary(0).keys, store.stats().evicted_keys), (49_500, 500));
}

#[test]
fn lru_spares_keys_in_use_even_within_one_second() {
    let mut store = Store::new(1);
    let policy = EvictionPolicy::AllKeysLru;
    store.configure(Settings { policy, memory_limit_bytes: 1 << 20, ..Settings::default() });
    for number in 0..200_000 {
        store.make_room(|| 0).unwrap();
        store.entry(Key::new(&numbered(number))).set_string(&[b'v'; 50], Expiry::Never);
        assert!(store.get(Key::new(&numbered(number % 1000))).is_some(), "after {number} keys");
    }
    assert!(store.stats().evicted_keys > 150_000);
}
