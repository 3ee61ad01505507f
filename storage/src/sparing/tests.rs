//! Writers that never wait for eviction, as when each request comes on a new connection.

use std::sync::Arc;

use super::*;
use crate::{EvictionPolicy, Expiry, KeyRule, KeyRules, Settings};

const LATER: Expiry = Expiry::At(1 << 40);

fn set(store: &mut Store, key: &str, expiry: Expiry) {
    store.entry(Key::new(key.as_bytes())).set_string(b"a value of some length", expiry);
}

/// `jobs` spared keys and `others` evictable ones, which just fit.
fn full_store(policy: EvictionPolicy, jobs: usize, others: usize) -> Store {
    let mut store = Store::new(16);
    (0..jobs).for_each(|number| set(&mut store, &format!("job:{number}"), LATER));
    store.within(5, |store| (0..others).for_each(|number| set(store, &format!("old:{number}"), LATER)));
    let rule = KeyRule { prefix: (*b"job:").into(), is_spared: true, ..KeyRule::default() };
    let rules = Arc::new(KeyRules::default().with(b"job:", Some(rule)));
    store.configure(Settings {
        policy,
        rules,
        memory_limit_bytes: store.memory_bytes(),
        ..Settings::default()
    });
    store
}

/// How many keys were searched for it, unless it was refused.
fn write(store: &mut Store, key: &str, expiry: Expiry) -> Option<usize> {
    store.pool.searched = 0;
    store.make_room(|| 0).ok()?;
    set(store, key, expiry);
    assert!(store.pool.searched < 3 * SEARCHED_PER_BATCH, "one step searched {} keys", store.pool.searched);
    Some(store.pool.searched)
}

#[test]
fn a_few_keys_among_millions_take_one_pass_to_find() {
    const JOBS: usize = 2_000_000;
    let mut store = full_store(EvictionPolicy::AllKeysLru, JOBS, 1000);
    let searched: usize =
        (0..10_000).map(|number| write(&mut store, &format!("new:{number}"), LATER).unwrap()).sum();
    assert!(searched < JOBS + JOBS / 10, "{searched}");
    assert!(store.excess_bytes() < 1000);

    let more_jobs = (JOBS..).take_while(|number| {
        assert!(store.excess_bytes() < 100_000, "memory runs away");
        write(&mut store, &format!("new:{number}"), LATER);
        write(&mut store, &format!("job:{number}"), LATER).is_some()
    });
    let jobs = JOBS + more_jobs.count();
    assert!(!store.can_evict());
    assert_eq!((store.summary(0).keys, store.summary(5).keys), (jobs, 0));
}

#[test]
fn writes_to_keys_without_deadlines_do_not_put_off_the_refusal() {
    let mut store = full_store(EvictionPolicy::VolatileLru, 50_000, 0);
    let is_refused = |number| {
        set(&mut store, "counter", Expiry::Never);
        write(&mut store, &format!("job:more:{number}"), LATER).is_none()
    };
    assert!((0..100).any(is_refused));
    store.entry(Key::new(b"counter")).set_deadline(Some(1 << 40));
    assert!(store.make_room(|| 0).is_err() && !store.contains(Key::new(b"counter")));
}

#[test]
fn a_large_excess_is_worked_off_in_short_steps_at_any_share_of_spared_keys() {
    for others in [50, 500, 5000, 50_000] {
        let mut store = full_store(EvictionPolicy::AllKeysRandom, 50_000, others);
        store.configure(Settings { memory_limit_bytes: 1000, ..store.settings().clone() });
        while write(&mut store, "job:0", LATER).is_some() {}
        assert_eq!((store.summary(0).keys, store.summary(5).keys), (50_000, 0));
    }
}

#[test]
fn keys_that_arrive_without_a_write_are_found() {
    let swap = |store: &mut Store| {
        store.within(3, |store| set(store, "other", LATER));
        store.swap(3, 4);
    };
    let reload = |store: &mut Store| {
        let mut twin = store.empty_twin();
        (0..10_000).for_each(|number| set(&mut twin, &format!("other:{number}"), LATER));
        store.replace_keys(twin);
    };
    for arrive in [swap, reload] {
        let mut store = full_store(EvictionPolicy::AllKeysLru, 5000, 0);
        (0..).find(|number| write(&mut store, &format!("job:more:{number}"), LATER).is_none());
        arrive(&mut store);
        while store.evict_step() == Ok(true) {}
        assert!(store.stats().evicted_keys > 0);
    }
}
