//! Which clients may have cached which keys. Like Redis's, the table takes no notice of databases.

use indexmap::IndexMap;
use slabline_storage::KeyHash;
use smallvec::SmallVec;

/// Client ids, in order.
pub type Ids = SmallVec<[u64; 2]>;

/// About what an entry takes besides its key and its ids.
const ENTRY_BYTES: usize = 64;

/// A map grows by moving all its entries, so each holds few enough for that to be quick.
const SHARD_COUNT: usize = 1024;

type Shard = IndexMap<Box<[u8]>, Ids, ahash::RandomState>;

fn shard_of(key: &[u8]) -> usize {
    KeyHash::of(key).below(SHARD_COUNT)
}

#[derive(Default)]
pub struct Readers {
    /// Empty until the first key comes.
    shards: Vec<Shard>,
    key_count: usize,
    id_count: usize,
    key_bytes: usize,
}

impl Readers {
    pub fn key_count(&self) -> usize {
        self.key_count
    }

    pub fn id_count(&self) -> usize {
        self.id_count
    }

    pub fn memory_bytes(&self) -> usize {
        self.key_bytes + self.key_count() * ENTRY_BYTES + self.id_count * size_of::<u64>()
    }

    /// Clients that have left are dropped from a key when its list would otherwise grow.
    #[inline]
    pub fn add(&mut self, key: &[u8], id: u64, is_tracking: impl Fn(u64) -> bool) {
        self.shards.resize_with(SHARD_COUNT, Shard::default);
        let shard = &mut self.shards[shard_of(key)];
        let Some(ids) = shard.get_mut(key) else {
            shard.insert(key.into(), Ids::from_slice(&[id]));
            self.key_count += 1;
            self.key_bytes += key.len();
            self.id_count += 1;
            return;
        };
        if ids.binary_search(&id).is_ok() {
            return;
        }
        self.id_count -= ids.len();
        if ids.len() == ids.capacity() {
            ids.retain(|id| is_tracking(*id));
            ids.reserve(ids.len());
        }
        ids.insert(ids.partition_point(|&other| other < id), id);
        self.id_count += ids.len();
    }

    #[inline]
    pub fn take(&mut self, key: &[u8]) -> Option<Ids> {
        let shard = shard_of(key);
        Some(self.take_at(shard, self.shards.get(shard)?.get_index_of(key)?)?.1)
    }

    pub fn take_random(&mut self) -> Option<(Box<[u8]>, Ids)> {
        let first = fastrand::usize(..SHARD_COUNT);
        let mut shards = (first..SHARD_COUNT).chain(0..first);
        let shard = shards.find(|&shard| self.shards.get(shard).is_some_and(|keys| !keys.is_empty()))?;
        self.take_at(shard, fastrand::usize(..self.shards[shard].len()))
    }

    fn take_at(&mut self, shard: usize, index: usize) -> Option<(Box<[u8]>, Ids)> {
        let (key, ids) = self.shards[shard].swap_remove_index(index)?;
        self.key_count -= 1;
        self.key_bytes -= key.len();
        self.id_count -= ids.len();
        Some((key, ids))
    }
}
