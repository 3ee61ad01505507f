//! Each collection against a standard one, across its encoding limits. Frozen views taken on the way must
//! still show what they did when they were taken.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;
use slabline_storage::*;

type Bytes = Vec<u8>;

fn key() -> Key<'static> {
    Key::new(b"key")
}

fn owned(element: Element<'_>) -> Bytes {
    element.text().to_vec()
}

/// One of `range` distinct elements: mostly short, some integers, a few long.
fn element(rng: &mut Rng, range: usize, may_be_long: bool) -> Bytes {
    let number = rng.usize(..range);
    match number % 16 {
        0..5 => ((number as i64 - 40) << (number % 50)).to_string(),
        5 if may_be_long && number.is_multiple_of(7) => {
            format!("{number:x<0$}", [245, 246, 600, 9000, 40_000][number % 5])
        }
        _ => format!("e{number:0$}", number % 20),
    }
    .into()
}

fn some_range(rng: &mut Rng, len: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=len);
    let reach = if rng.u16(..300) == 0 { len } else { 3 };
    start..len.min(start + rng.usize(..=reach))
}

struct Run {
    rng: Rng,
    store: Store,
    range: usize,
    growing: bool,
}

impl Run {
    fn element(&mut self) -> Bytes {
        element(&mut self.rng, self.range, self.range > 100)
    }

    fn adds(&mut self) -> bool {
        self.rng.u8(..10) < if self.growing { 8 } else { 1 }
    }
}

/// Runs `step` through phases of growing and shrinking, and compares `read` of the value with the model.
fn check<M: Clone + Debug + Default + PartialEq>(
    encodings: &[&str],
    step: impl Fn(&mut Run, &mut M),
    read: impl Fn(Value<'_>) -> M,
) {
    let mut seen = BTreeSet::new();
    for (seed, range) in (0..).zip([4, 5, 12, 40, 90, 400, 3000, 30_000]) {
        let mut run = Run { rng: Rng::with_seed(seed), store: Store::new(1), range, growing: true };
        let small = PackedLimits {
            hash_entries: 9,
            set_ints: 3,
            set_entries: 9,
            sorted_set_entries: 9,
            list_size: 9,
            ..Default::default()
        };
        let roomy = PackedLimits {
            hash_value_bytes: 50_000,
            set_value_bytes: 50_000,
            sorted_set_value_bytes: 50_000,
            set_entries: 512,
            sorted_set_entries: 512,
            list_size: -5,
            ..Default::default()
        };
        let packed = if seed % 2 == 0 {
            small
        } else if seed == 5 {
            roomy
        } else {
            PackedLimits::default()
        };
        run.store.configure(Settings { packed, ..Settings::default() });
        run.store.set_time(1000);
        let (mut model, mut frozen) = (M::default(), Vec::new());
        for round in 0..40 {
            run.growing = round % 20 < 9;
            (0..range / 20 + 5).for_each(|_| step(&mut run, &mut model));
            run.store.maintain(Load::Idle);
            let item = run.store.get(key());
            assert!(item.map(|item| read(item.value())).unwrap_or_default() == model, "seed {seed}");
            assert_eq!(item.is_some(), model != M::default());
            let is_timed =
                item.is_some_and(|item| item.hash().is_ok_and(|hash| hash.earliest_deadline_ms().is_some()));
            seen.extend(item.map(Item::encoding_name));
            frozen.extend(item.filter(|_| round % 3 == 0).map(|item| (item.to_owned(), model.clone())));
            assert_eq!(run.store.has_field_deadlines(), is_timed);
        }
        assert!(frozen.iter().all(|(view, then)| read(view.value()) == *then), "seed {seed}");
        run.store.entry(key()).remove();
        assert_eq!((run.store.summary(0).item_bytes, run.store.has_field_deadlines()), (0, false));
    }
    assert!(seen.iter().eq(encodings), "{seen:?}");
}

/// What a scan visits, from zero back to zero.
fn scanned<T: Ord>(mut scan: impl FnMut(u64, &mut BTreeSet<T>) -> u64) -> BTreeSet<T> {
    let mut found = BTreeSet::new();
    std::iter::successors(Some(0), |&cursor| Some(scan(cursor, &mut found)).filter(|&next| next != 0))
        .count();
    found
}

#[test]
fn sets() {
    let step = |run: &mut Run, model: &mut BTreeSet<Bytes>| {
        let (mut member, adds) = (run.element(), run.adds());
        let mut set = run.store.entry(key()).set().unwrap();
        if !adds && run.rng.bool() {
            member = set.view().random(&mut run.rng).map_or(member, owned);
        }
        assert_eq!(set.view().contains(member[..].into()), model.contains(&member));
        if adds {
            assert_eq!(set.insert(member[..].into()), model.insert(member));
        } else {
            assert_eq!(set.remove(member[..].into()), model.remove(&member));
        }
        assert_eq!(set.view().len(), model.len());
    };
    check(&["hashtable", "intset", "listpack"], step, |value| {
        let Value::Set(set) = value else { panic!("not a set") };
        let members: BTreeSet<_> = set.iter().map(owned).collect();
        assert!(
            members == scanned(|cursor, found| set.scan(cursor, 7, |member| _ = found.insert(owned(member))))
        );
        members
    });
}

#[test]
fn hashes_with_field_deadlines() {
    let step = |run: &mut Run, model: &mut BTreeMap<Bytes, (Bytes, Option<i64>)>| {
        let now_ms = run.store.now_ms() + 1;
        if run.rng.u8(..50) == 0 {
            run.store.set_time(now_ms + 20);
            model.retain(|_, (_, deadline)| deadline.is_none_or(|ms| ms >= now_ms + 20));
            return;
        }
        let (mut field, value, adds) = (run.element(), run.element(), run.adds());
        let deadline = (run.rng.u8(..8) == 0).then(|| now_ms + run.rng.i64(0..3000));
        let mut hash = run.store.entry(key()).hash().unwrap();
        if !adds {
            field = hash.view().random(&mut run.rng).map_or(field, |(field, _)| owned(field));
        }
        let (name, held) = (Element::from(&field[..]), model.get(&field).cloned());
        assert_eq!(hash.view().get(name).map(|value| (owned(value), hash.view().deadline_ms(name))), held);
        match (adds, run.rng.u8(..6)) {
            (_, 0) => {
                hash.set_deadline(name, deadline.filter(|_| held.is_some()));
                model.entry(field).and_modify(|held| held.1 = deadline);
            }
            (true, 1) => {
                assert_eq!(hash.insert(name, value[..].into(), Expiry::Keep), held.is_none());
                model.entry(field).or_default().0 = value;
            }
            (true, _) => {
                assert_eq!(hash.insert(name, value[..].into(), deadline.into()), held.is_none());
                model.insert(field, (value, deadline));
            }
            (false, _) => assert_eq!(hash.remove(name), model.remove(&field).is_some()),
        }
        assert_eq!(hash.view().len(), model.len());
    };
    check(&["hashtable", "listpack", "listpackex"], step, |value| {
        let Value::Hash(hash) = value else { panic!("not a hash") };
        let found = scanned(|cursor, found| hash.scan(cursor, 7, |field, _| _ = found.insert(owned(field))));
        assert_eq!(found.len(), hash.len());
        hash.iter().map(|(field, value)| (owned(field), (owned(value), hash.deadline_ms(field)))).collect()
    });
}

#[test]
fn lists() {
    let step = |run: &mut Run, model: &mut Vec<Bytes>| {
        let (added, adds, range) = (run.element(), run.adds(), some_range(&mut run.rng, model.len()));
        let mut list = run.store.entry(key()).list().unwrap();
        let position = [0, model.len(), range.start][run.rng.usize(..3)];
        assert!(
            list.view()
                .range(range.clone(), Direction::Backward)
                .map(owned)
                .eq(model[range.clone()].iter().rev().cloned())
        );
        match (adds, run.rng.u8(..8)) {
            (_, 0) if position < model.len() => {
                list.set(position, added[..].into());
                model[position] = added;
            }
            (true, _) => {
                list.insert(position, added[..].into());
                model.insert(position, added);
            }
            (false, choice) => {
                let range = if choice < 4 {
                    range
                } else {
                    position.saturating_sub(1)..position.max(1).min(model.len())
                };
                list.remove(range.clone());
                model.drain(range);
            }
        }
        assert_eq!(list.view().get(position).map(owned).as_ref(), model.get(position));
    };
    check(&["listpack", "quicklist"], step, |value| {
        let Value::List(list) = value else { panic!("not a list") };
        list.iter().map(owned).collect()
    });
}

#[test]
fn sorted_sets() {
    let step = |run: &mut Run, model: &mut Vec<(f64, Bytes)>| {
        let (member, adds, range) = (run.element(), run.adds(), some_range(&mut run.rng, model.len()));
        let score =
            [7.0, run.rng.i32(-300..300).into(), run.rng.f64(), f64::INFINITY, 1e19][run.rng.usize(..5)];
        let mut set = run.store.entry(key()).sorted_set().unwrap();
        let (name, view) = (Element::from(&member[..]), set.view());
        let held = view
            .score(name)
            .map(|score| (model.partition_point(|entry| (entry.0, &entry.1) < (score, &member)), score));
        assert_eq!(view.rank(name), held);
        assert!(held.is_none_or(|(rank, score)| model[rank] == (score, member.clone())));
        assert_eq!(
            view.count_by_score(|other| other <= score),
            model.partition_point(|entry| entry.0 <= score)
        );
        let backward =
            view.range(range.clone(), Direction::Backward).map(|(member, score)| (score, owned(member)));
        assert!(backward.eq(model[range.clone()].iter().rev().cloned()));
        if !adds && run.rng.bool() {
            set.remove_ranks(range.clone());
            model.drain(range);
            return;
        }
        held.map(|(rank, _)| model.remove(rank));
        if adds {
            assert_eq!(set.update(name, |_| Some(score)), held.map(|(_, score)| score));
            model.insert(
                model.partition_point(|entry| (entry.0, &entry.1) < (score, &member)),
                (score, member),
            );
        } else {
            assert_eq!(set.remove(name), held.is_some());
        }
    };
    check(&["listpack", "skiplist"], step, |value| {
        let Value::SortedSet(set) = value else { panic!("not a sorted set") };
        let found = scanned(|cursor, found| set.scan(cursor, 7, |member, _| _ = found.insert(owned(member))));
        assert_eq!(found.len(), set.len());
        assert!(set.iter().all(|(member, score)| set.score(member) == Some(score)));
        set.iter().map(|(member, score)| (score, owned(member))).collect()
    });
}

#[test]
fn large_collections_give_memory_back_as_they_shrink() {
    let mut store = Store::new(1);
    let names: Vec<_> = (0..100_000).map(|number| format!("member:{number}")).collect();
    let sorted: Vec<_> =
        names.iter().zip(0..).map(|(name, score)| (name.as_bytes().into(), f64::from(score))).collect();
    let built = SortedSetMut::from_sorted(store.draft(), &sorted).finish().unwrap();
    store.entry(key()).put(built);
    let full_bytes = store.memory_bytes();
    store.entry(key()).sorted_set().unwrap().remove_ranks(100..99_000);
    while store.maintain(Load::Idle) {}
    assert!(store.memory_bytes() < full_bytes / 50, "{} of {full_bytes}", store.memory_bytes());
    assert_eq!(store.get(key()).unwrap().sorted_set().unwrap().rank(sorted[99_001].0), Some((101, 99_001.0)));
}

#[test]
fn fields_that_nobody_reads_expire_and_are_recorded() {
    let mut store = Store::new(1);
    store.journal().listen_to(&[Event::FieldExpired]);
    for number in 0..5000 {
        let field = Element::Int(number);
        store.entry(key()).hash().unwrap().insert(field, field, Expiry::At(100_000 - number));
    }
    let moved = store.entry(key()).take().unwrap();
    store.entry(Key::new(b"renamed")).put(moved);
    store.set_time(100_100);
    while store.maintain(Load::Idle) {}
    assert_eq!((store.summary(0).keys, store.journal().changes().count()), (0, 5000));
    assert!(!store.has_field_deadlines());
}

#[test]
fn a_store_that_keeps_all_keys_hides_expired_fields_without_copying_the_hash() {
    let mut store = Store::new(1);
    for number in 0..20_000 {
        let (field, expiry) = (Element::Int(number), Expiry::At(if number < 19_990 { 1000 } else { 9000 }));
        store.entry(key()).hash().unwrap().insert(field, field, expiry);
    }
    store.keep_all_keys(true);
    store.set_time(2000);
    let copied_before = unshared_bytes();
    for _ in 0..1000 {
        assert_eq!(store.get(key()).unwrap().hash().unwrap().get(Element::Int(5)), None);
    }
    // Other tests add to this figure too, but far less than a thousand copies would.
    assert!(unshared_bytes() - copied_before < 100 * store.memory_bytes());
    let hash = store.get(key()).unwrap().hash().unwrap();
    assert_eq!((hash.len(), hash.iter().count(), hash.earliest_deadline_ms()), (10, 10, Some(9000)));
    assert_eq!(scanned(|at, found| hash.scan(at, 99, |field, _| _ = found.insert(owned(field)))).len(), 10);
    assert!(matches!(hash.random(&mut Rng::with_seed(1)), Some((Element::Int(19_990..), _))));
    store.set_time(9001);
    assert!(store.get(key()).is_none() && store.summary(0).timed_hashes == 1);
}

/// Nothing here maintains the store, just as nothing may get to during a load or under a flood of writes.
#[test]
fn dead_memory_goes_before_any_live_key() {
    for policy in [EvictionPolicy::AllKeysLru, EvictionPolicy::NoEviction] {
        let mut store = Store::new(2);
        store.configure(Settings { memory_limit_bytes: 3 << 20, policy, ..Settings::default() });
        for number in 0..10_000 {
            store.entry(Key::new(format!("kept:{number}").as_bytes())).set_string(&[7; 200], Expiry::Never);
        }
        store.select(1);
        for round in 0..200 {
            store.set_time(1000 * round);
            for number in 1000 * round..1000 * (round + 1) {
                let name = format!("{number:x>0$}", [9, 60][number as usize % 2]);
                store.make_room(|| 100).unwrap();
                store
                    .entry(key())
                    .sorted_set()
                    .unwrap()
                    .update(name.as_bytes().into(), |_| Some(number as f64));
                store.entry(Key::new(name.as_bytes())).set_string(b"brief", Expiry::At(1000 * round + 500));
            }
            let mut set = store.entry(key()).sorted_set().unwrap();
            set.remove_ranks(0..set.view().len().saturating_sub(2000));
        }
        assert_eq!((store.stats().evicted_keys, store.summary(0).keys), (0, 10_000));
    }
}

#[test]
fn a_collection_with_a_long_element_costs_little_more_than_its_bytes_and_is_named_as_in_redis() {
    let (mut store, long) = (Store::new(1), Element::Bytes(&[b'x'; 70]));
    let [hash, set, sorted] = [b"h", b"s", b"z"].map(|name| Key::new(name));
    for element in [long, Element::Int(1)] {
        store.entry(hash).hash().unwrap().insert(element, Element::Int(1), Expiry::At(5000));
        store.entry(set).set().unwrap().insert(element);
        store.entry(sorted).sorted_set().unwrap().update(element, |_| Some(1.0));
    }
    assert!([hash, set, sorted].iter().all(|&key| store.get(key).unwrap().memory_bytes() < 112));
    store.entry(hash).hash().unwrap().remove(long);
    store.entry(set).set().unwrap().remove(long);
    store.entry(sorted).sorted_set().unwrap().remove(long);
    let names = [hash, set, sorted].map(|key| store.get(key).unwrap().encoding_name());
    assert_eq!(names, ["hashtable", "hashtable", "skiplist"]);
}

#[test]
fn random_members_of_a_table_are_uniform() {
    let (mut set, mut rng) = (SetMut::draft(Store::new(1).draft()), Rng::with_seed(1));
    (0..200)
        .for_each(|number| _ = set.insert(format!("{number:x<0$}", 5 + number % 2 * 600).as_bytes().into()));
    let mut picks = BTreeMap::new();
    (0..200_000).for_each(|_| *picks.entry(owned(set.view().random(&mut rng).unwrap())).or_insert(0) += 1);
    assert!(picks.len() == 200 && picks.values().all(|count| (820..1180).contains(count)));
}

/// A stream's entries, and its group's pending entries with their consumers.
type StreamModel = (BTreeMap<StreamId, Vec<Bytes>>, BTreeMap<StreamId, usize>);

fn read_stream(stream: &Stream) -> StreamModel {
    let (all, group) = (StreamId::default()..=StreamId::MAX, stream.group(b"g").unwrap());
    let flat = |fields: Fields<'_>| fields.flat_map(|(name, value)| [owned(name), owned(value)]).collect();
    let pending = group
        .pending_between(all.clone(), Direction::Backward)
        .map(|entry| (entry.id, entry.consumer))
        .collect();
    let by_consumer = group
        .consumers()
        .flat_map(|(number, consumer)| consumer.pending_ids(all.clone()).map(move |id| (id, number)));
    assert!(by_consumer.collect::<BTreeMap<_, _>>() == pending);
    (
        stream
            .entries
            .between(all.clone(), Direction::Forward)
            .map(|(id, fields)| (id, flat(fields)))
            .collect(),
        pending,
    )
}

#[test]
fn streams_and_their_groups() {
    let (mut rng, mut store, mut model, mut frozen) =
        (Rng::with_seed(1), Store::new(1), StreamModel::default(), Vec::new());
    let mut group = Group::default();
    (0..3).for_each(|name| _ = group.add_consumer(&[name], 0));
    store.entry(key()).stream().unwrap().change(|stream| stream.add_group(b"g", group));
    let mut last = StreamId { ms: (1 << 63) - 3000, sequence: 0 };
    for step in 0..20_000 {
        let mut some_id = || StreamId { ms: last.ms - rng.u64(..1500), sequence: rng.u64(..3) };
        let (id, other) = (some_id(), some_id());
        let mut stream = store.entry(key()).stream().unwrap();
        let (entries, ids) = (&stream.view().unwrap().entries, id.min(other)..=id.max(other));
        assert!(
            entries.between(ids.clone(), Direction::Backward).map(|entry| entry.0).take(5).eq(model
                .0
                .range(ids)
                .rev()
                .take(5)
                .map(|entry| *entry.0))
        );
        assert_eq!(entries.get(id).is_some(), model.0.contains_key(&id));
        match rng.u16(..1000) {
            ..500 => {
                last =
                    if rng.bool() { last.next().unwrap() } else { StreamId { ms: last.ms + 1, sequence: 0 } };
                let fields: Vec<_> =
                    (0..2 * rng.usize(1..3)).map(|at| element(&mut rng, [7, 9000][at % 2], true)).collect();
                stream.change(|stream| {
                    stream
                        .entries
                        .push(last, &fields.iter().map(|field| field[..].into()).collect::<Vec<_>>())
                });
                model.0.insert(last, fields);
            }
            500..600 => {
                assert_eq!(stream.change(|stream| stream.entries.remove(id)), model.0.remove(&id).is_some())
            }
            600..800 => {
                let new = Pending { id, consumer: rng.usize(..3), delivered_ms: step, deliveries: 1 };
                stream.change_quietly(|stream| stream.edit_group(b"g", |group, _| group.set_pending(new)));
                model.1.insert(id, new.consumer);
            }
            800..998 => {
                let was_pending =
                    stream.change_quietly(|stream| stream.edit_group(b"g", |group, _| group.acknowledge(id)));
                assert_eq!(was_pending, Some(model.1.remove(&id).is_some()));
            }
            _ => {
                let count = entries.count_before(id);
                stream.trim(count);
                model.0 = model.0.split_off(&id);
                frozen.push((store.get(key()).unwrap().to_owned(), model.clone()));
            }
        }
    }
    assert!(read_stream(store.get(key()).unwrap().stream().unwrap()) == model);
    assert!(
        frozen.iter().all(
            |(view, then)| matches!(view.value(), Value::Stream(stream) if read_stream(stream) == *then)
        )
    );
}
