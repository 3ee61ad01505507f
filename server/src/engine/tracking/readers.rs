//! Which clients may have cached which keys. Like Redis's, the table takes no notice of databases.

use indexmap::IndexMap;
use smallvec::SmallVec;

/// Client ids, in order.
pub type Ids = SmallVec<[u64; 2]>;

/// About what an entry takes besides its key and its ids.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub struct Readers {
    by_key: IndexMap<Box<[u8]>, Ids, ahash::RandomState>,
    id_count: usize,
    key_bytes: usize,
}

impl Readers {
    pub fn key_count(&self) -> usize {
        self.by_key.len()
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
        let Some(ids) = self.by_key.get_mut(key) else {
            self.by_key.insert(key.into(), Ids::from_slice(&[id]));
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
        Some(self.take_at(self.by_key.get_index_of(key)?)?.1)
    }

    pub fn take_random(&mut self) -> Option<(Box<[u8]>, Ids)> {
        self.take_at(fastrand::usize(..self.key_count().max(1)))
    }

    fn take_at(&mut self, index: usize) -> Option<(Box<[u8]>, Ids)> {
        let (key, ids) = self.by_key.swap_remove_index(index)?;
        self.key_bytes -= key.len();
        self.id_count -= ids.len();
        Some((key, ids))
    }
}
