//! Which clients may have cached which keys. Like Redis's, the table takes no notice of databases.

use smallvec::SmallVec;

use crate::engine::sharded::Sharded;

/// Client ids, in order.
pub type Ids = SmallVec<[u64; 2]>;

/// About what an entry takes besides its key and its ids.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub struct Readers {
    by_key: Sharded<Box<[u8]>, Ids>,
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
            self.by_key.get_or_insert_with(key.into(), || Ids::from_slice(&[id]));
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
        self.by_key.remove(key).inspect(|ids| self.uncount(key, ids))
    }

    pub fn take_random(&mut self) -> Option<(Box<[u8]>, Ids)> {
        self.by_key.remove_random().inspect(|(key, ids)| self.uncount(key, ids))
    }

    fn uncount(&mut self, key: &[u8], ids: &Ids) {
        self.key_bytes -= key.len();
        self.id_count -= ids.len();
    }
}
