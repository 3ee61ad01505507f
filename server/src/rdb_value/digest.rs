//! Digests that depend on the data alone, not on its encoding or the order of a table.

use slabline_storage::{Direction, Element, Item, Store, Stream, StreamId, Value};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// A digest of a sequence of byte strings.
#[derive(Clone, Copy, Default)]
struct Chain(u128);

impl Chain {
    fn bytes(self, bytes: &[u8]) -> Self {
        Self(xxh3_128_with_seed(bytes, self.0 as u64) ^ self.0 >> 64)
    }

    fn element(self, element: Element<'_>) -> Self {
        self.bytes(&element.text())
    }

    fn deadline(self, deadline_ms: Option<i64>) -> Self {
        self.bytes(&deadline_ms.unwrap_or(-1).to_le_bytes())
    }

    fn id(self, id: StreamId) -> Self {
        self.bytes([id.ms, id.sequence].map(u64::to_le_bytes).as_flattened())
    }

    /// Leaves out times, delivery counts and idle consumers, which Redis does not always log.
    fn stream(self, stream: &Stream) -> Self {
        let entries =
            stream.entries.between(StreamId::ALL, Direction::Forward).fold(self, |chain, (id, fields)| {
                fields.fold(chain.id(id), |chain, (name, value)| chain.element(name).element(value))
            });
        stream.groups().fold(entries.id(stream.last_id), |chain, (name, group)| {
            let pending = group.pending_between(StreamId::ALL, Direction::Forward);
            pending.fold(chain.bytes(name).id(group.last_delivered_id), |chain, pending| {
                chain.id(pending.id).bytes(group.consumer(pending.consumer).name())
            })
        })
    }

    /// The same for any order of the parts. `None` if there are none.
    fn unordered(self, parts: impl Iterator<Item = Self>) -> Option<Self> {
        Some(self.bytes(&parts.map(|part| part.0).reduce(u128::wrapping_add)?.to_le_bytes()))
    }
}

/// Covers a key's type, value and deadlines, but not its name.
pub fn digest(item: Item<'_>) -> u128 {
    live_digest(item, |_| false).unwrap_or_default().0
}

/// As [`digest`], of what lives at `now_ms`, if anything does.
pub fn digest_at(item: Item<'_>, now_ms: i64) -> Option<u128> {
    live_digest(item, |deadline_ms| deadline_ms <= now_ms).map(|chain| chain.0)
}

/// Leaves out whatever has a deadline that `is_past`. `None` if that is everything.
fn live_digest(item: Item<'_>, is_past: impl Fn(i64) -> bool) -> Option<Chain> {
    if item.deadline_ms().is_some_and(&is_past) {
        return None;
    }
    let head = Chain::default().bytes(item.type_name().as_bytes()).deadline(item.deadline_ms());
    let part = |element| Chain::default().element(element);
    match item.value() {
        Value::String(string) => Some(head.bytes(&string.text())),
        Value::Stream(stream) => Some(head.stream(stream)),
        Value::Filter(filter) => {
            let mut blocks = 0..filter.block_count();
            let chunks = std::iter::from_fn(|| filter.next_chunk(&mut blocks));
            Some(chunks.fold(head.bytes(&filter.header()), |chain, chunk| chain.bytes(&chunk)))
        }
        Value::List(list) => Some(list.iter().fold(head, Chain::element)),
        Value::Set(set) => head.unordered(set.iter().map(part)),
        Value::Hash(hash) => {
            let live = hash.iter_with_deadlines().filter(|(_, _, ms)| !ms.is_some_and(&is_past));
            head.unordered(live.map(|(field, value, ms)| part(field).element(value).deadline(ms)))
        }
        Value::SortedSet(set) => {
            // Only a large set keeps the sign of a zero.
            head.unordered(set.iter().map(|(member, score)| part(member).bytes(&(score + 0.0).to_le_bytes())))
        }
    }
}

/// Whether two stores hold the same, apart from keys and fields that have expired by either's clock.
pub fn same_data(a: &mut Store, b: &mut Store) -> bool {
    let now_ms = a.now_ms().max(b.now_ms());
    store_digest(a, now_ms) == store_digest(b, now_ms)
}

/// Zero if no key lives at `now_ms`.
pub fn store_digest(store: &mut Store, now_ms: i64) -> u128 {
    let mut sum = 0u128;
    for db in 0..store.databases() {
        store.within(db, |store| {
            store.scan(0, usize::MAX, |item| {
                if let Some(value) = live_digest(item, |deadline_ms| deadline_ms <= now_ms) {
                    sum = sum.wrapping_add(value.bytes(item.key()).bytes(&db.to_le_bytes()).0);
                }
            })
        });
    }
    sum
}
