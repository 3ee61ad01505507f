//! The store through RDB and back, without a server.

use fastrand::Rng;
use slabline::rdb_value::{LoadError, Loader, digest, same_data, write_item};
use slabline_persistence::rdb::{self, Attributes, Reader, Record, Shape, Version, Writer};
use slabline_storage::{Direction, Element, End, Expiry, Key, PackedLimits, Settings, Store};

const NOW_MS: i64 = 2_000_000_000_000;

fn new_store(packed: PackedLimits) -> Store {
    let mut store = Store::new(4);
    store.configure(Settings { packed, ..Settings::default() });
    store.set_time(NOW_MS);
    store
}

fn file(write: impl FnOnce(&mut Writer<Vec<u8>>) -> std::io::Result<()>) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Version::FieldDeadlines);
    write(&mut writer).and_then(|()| writer.finish()).unwrap()
}

/// Returns the loader, and the number of steps that it took.
fn load(file: &[u8], store: &mut Store) -> Result<(Loader, usize), LoadError> {
    let (mut loader, mut reader, mut steps) = (Loader::default(), Reader::new(file), 1);
    loader.max_keys_hint = file.len();
    while loader.step(&mut reader, store, |_| {})? {
        steps += 1;
    }
    Ok((loader, steps))
}

fn fill_key(store: &mut Store, key: Key<'_>, rng: &mut Rng) {
    let (kind, style) = (rng.u8(..6), rng.u8(..4));
    let len = rng.choice([1, 2, 9, 128, 129, 256, 257, 512, 513, 1500]).unwrap();
    for _ in 0..len {
        let text = match (style, rng.u16(..300)) {
            (0, _) | (_, 100..200) => (rng.i64(..) >> rng.u8(..50)).to_string(),
            (1, 0) => "x".repeat(rng.choice([0, 64, 65, 600, 9000, 70_000]).unwrap()),
            _ => format!("m{}", rng.u32(..)),
        };
        let (element, mut entry) = (Element::from(text.as_bytes()), store.entry(key));
        let expiry = Expiry::from((kind == 5 && rng.u8(..4) == 0).then(|| NOW_MS + rng.i64(1..10_000)));
        let score = [0.0, -0.0, rng.f64(), rng.i8(..).into(), f64::INFINITY][rng.usize(..5)];
        match kind {
            0 => entry.set_string(text.as_bytes(), Expiry::Never),
            1 => entry.list().unwrap().push(End::Tail, element),
            2 => _ = entry.set().unwrap().insert(element),
            3 => _ = entry.sorted_set().unwrap().update(element, |_| Some(score)),
            _ => _ = entry.hash().unwrap().insert(element, Element::Int(rng.i64(..9)), expiry),
        }
    }
    store.entry(key).set_deadline(rng.bool().then(|| NOW_MS + rng.i64(1..10_000)));
}

#[test]
fn random_stores_come_back_the_same_under_any_limits() {
    let tiny =
        PackedLimits { hash_entries: 2, set_ints: 1, set_entries: 0, list_size: 2, ..Default::default() };
    let roomy =
        PackedLimits { set_entries: 1000, sorted_set_entries: 1000, list_size: -5, ..Default::default() };
    for seed in 0..9 {
        let mut rng = Rng::with_seed(seed);
        let limits = [PackedLimits::default(), tiny, roomy][seed as usize % 3];
        let (mut original, mut loaded) = (new_store(limits), new_store(limits));
        let names: Vec<_> =
            (0..40).map(|n| (rng.usize(..4), n.to_string().repeat(1 + n / 39 * 200))).collect();
        let bytes = file(|writer| {
            names.iter().try_for_each(|(db, name)| {
                original.select(*db);
                fill_key(&mut original, Key::new(name.as_bytes()), &mut rng);
                writer.select_db(*db as u64)?;
                write_item(writer, original.peek(Key::new(name.as_bytes())).unwrap())
            })
        });
        assert_eq!(load(&bytes, &mut loaded).unwrap().0.keys_loaded, 40);
        assert!(same_data(&mut original, &mut loaded), "seed {seed}");
        assert_eq!(original.has_field_deadlines(), loaded.has_field_deadlines());
        for (db, name) in &names {
            let [before, after] = [&mut original, &mut loaded].map(|store| {
                store.select(*db);
                store.peek(Key::new(name.as_bytes())).unwrap()
            });
            assert_eq!(digest(before), digest(after), "seed {seed}, key {name}");
            if let (Ok(before), Ok(after)) = (before.sorted_set(), after.sorted_set()) {
                assert!(before.iter().eq(after.iter()), "seed {seed}, key {name}");
            }
            // A set that outgrew the limit on integers stays a table, even if it would pack as text.
            if seed % 3 == 0 {
                assert_eq!(before.encoding_name(), after.encoding_name(), "seed {seed}, key {name}");
            }
        }
        loaded.entry(Key::new(names[39].1.as_bytes())).set_deadline(Some(NOW_MS + 20_000));
        assert!(!same_data(&mut original, &mut loaded));
    }
}

fn scored(entries: &[(i64, f64)]) -> Vec<u8> {
    let items =
        entries.iter().map(|&(member, score)| rdb::Item::Scored { member: rdb::Element::Int(member), score });
    file(|writer| writer.collection(b"k", Attributes::default(), Shape::SortedSet, items))
}

#[test]
fn a_large_sorted_set_loads_in_steps_from_any_order() {
    let rising: Vec<_> = (10_000..30_000).map(|member| (member, (member / 3) as f64)).collect();
    let mut orders = [(); 4].map(|()| rising.clone());
    orders[1].reverse();
    orders[2].swap(15_000, 19_000);
    Rng::with_seed(1).shuffle(&mut orders[3]);
    for order in orders {
        let mut store = new_store(PackedLimits::default());
        assert!(load(&scored(&order), &mut store).unwrap().1 >= 9);
        let set = store.peek(Key::new(b"k")).unwrap().sorted_set().unwrap();
        let expected = rising.iter().map(|&(member, score)| (Element::Int(member), score));
        assert!(set.range(0..set.len(), Direction::Forward).eq(expected.clone()));
        assert!(expected.enumerate().all(|(rank, (member, score))| set.rank(member) == Some((rank, score))));
    }
}

#[track_caller]
fn assert_refused(file: &[u8], expected: &str) {
    let error = load(file, &mut new_store(PackedLimits::default())).err().expect("an error").to_string();
    assert!(error.starts_with("offset ") && error.contains(expected), "{error}");
}

#[test]
fn what_comes_twice_is_refused_by_name() {
    const TWICE: &str = "key \"k\": a field or member comes twice";
    let plain = Attributes::default();
    for len in [2, 100, 3000] {
        let members = || (0..len as i32).map(|n| i64::from(n) % (len - 1));
        assert_refused(&scored(&members().zip((0..).map(f64::from)).collect::<Vec<_>>()), TWICE);
        let set = members().map(|n| rdb::Item::Element(rdb::Element::Int(n)));
        assert_refused(&file(|writer| writer.collection(b"k", plain, Shape::Set, set)), TWICE);
        let hash = members().map(rdb::Element::Int).map(|name| rdb::Item::Field {
            name,
            value: name,
            deadline_ms: None,
        });
        assert_refused(&file(|writer| writer.collection(b"k", plain, Shape::Hash, hash)), TWICE);
    }
    let one = rdb::Element::Int(1);
    for lists in [[false, false], [false, true], [true, false], [true, true]] {
        let bytes = file(|writer| {
            lists.into_iter().try_for_each(|is_list| match is_list {
                true => writer.collection(b"k", plain, Shape::List, [rdb::Item::Element(one)]),
                false => writer.string(b"k", plain, one),
            })
        });
        assert_refused(&bytes, "key \"k\": the key comes twice");
    }
}

#[test]
fn a_database_that_the_store_lacks_is_refused() {
    let bytes = file(|writer| {
        writer.select_db(4).and(writer.string(b"k", Attributes::default(), rdb::Element::Int(1)))
    });
    assert_refused(&bytes, "database 4, but 'databases' is 4");
}

#[test]
fn expired_and_empty_keys_are_dropped_and_false_sizes_are_capped() {
    let one = rdb::Element::Int(1);
    let past = Attributes { deadline_ms: Some(NOW_MS as u64 - 1), ..Attributes::default() };
    let bytes = file(|writer| {
        writer.aux(b"ctime", one)?;
        writer.resize_db(u64::MAX, u64::MAX)?;
        writer.string(b"past", past, one)?;
        writer.collection(b"past list", past, Shape::List, [rdb::Item::Element(one)])?;
        writer.collection(b"empty", Attributes::default(), Shape::Set, [])?;
        writer.string(b"idle", Attributes { idle_secs: Some(77), ..Attributes::default() }, one)
    });
    let [mut live, mut replaying] = [(); 2].map(|()| new_store(PackedLimits::default()));
    replaying.pause_expiry(true);
    for (store, loaded, expired) in [(&mut live, 1, 2), (&mut replaying, 3, 0)] {
        let (loader, _) = load(&bytes, store).unwrap();
        assert_eq!(
            (loader.keys_loaded, loader.keys_expired, store.summary(0).keys as u64),
            (loaded, expired, loaded)
        );
        assert_eq!(store.idle_seconds(Key::new(b"idle")), Some(77));
        assert!(store.memory_bytes() < 1 << 20);
    }
    assert!(same_data(&mut live, &mut replaying));

    let mut others = 0;
    let count = |record: Record<'_>| {
        others += usize::from(record == Record::Aux { name: rdb::Element::Bytes(b"ctime"), value: one })
    };
    Loader::default().step(&mut Reader::new(&bytes[..]), &mut Store::new(1), count).unwrap();
    assert_eq!(others, 1);
}
