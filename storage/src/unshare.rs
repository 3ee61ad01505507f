//! Before a huge string is changed in place it may need a new buffer: readers still hold the old one, or
//! that is full. Here the copy is made in steps while the writer waits, so that nobody else has to.

use crate::heap::Object;
use crate::key::Key;
use crate::keyspace::Keyspace;
use crate::layout::{self, Kind};
use crate::memory::{Blob, roomy_len};
use crate::store::{Common, Store};
use crate::value::Str;

/// A shorter string is copied within a slice anyway.
const HUGE_BYTES: usize = 1 << 20;
const STEP_BYTES: usize = 64 * 1024;

pub struct Unsharing {
    key: Box<[u8]>,
    source: Blob,
    copy: Vec<u8>,
}

impl Keyspace {
    fn long_string(&self, key: Key<'_>) -> Option<&Blob> {
        if let Str::Long(blob) = self.contents.item(self.find(key)?.chunk).string().ok()? {
            Some(blob)
        } else {
            None
        }
    }

    /// False if no copy is being made.
    pub(crate) fn unshare_step(&mut self, common: &mut Common) -> bool {
        let Some(Unsharing { source, copy, .. }) = self.unsharing.last_mut() else { return false };
        copy.extend_from_slice(&source[copy.len()..source.len().min(copy.len() + STEP_BYTES)]);
        let Some(Unsharing { key, source, mut copy }) =
            self.unsharing.pop_if(|it| it.copy.len() == it.source.len())
        else {
            return true;
        };
        // A write since then would have left the source as it was, and the key with another buffer.
        let key = Key::new(&key);
        if let Some(place) =
            self.find(key).filter(|_| self.long_string(key).is_some_and(|now| std::ptr::eq(&**now, &*source)))
        {
            let (chunk, heap) = (self.contents.slab.bytes(place.chunk), &mut self.contents.heap);
            let owned = Object::Bytes(Kind::String, std::mem::take(&mut copy).into());
            heap.edit(&chunk[layout::payload_range(chunk)], |object| std::mem::replace(object, owned))
                .discard(&mut common.reclaimer);
        }
        common.reclaimer.discard((source, copy));
        true
    }
}

impl Store {
    #[inline]
    pub fn may_have_huge_strings(&self) -> bool {
        self.keyspace().contents.heap.memory_bytes() >= HUGE_BYTES
    }

    /// Whether changing a string, and adding up to `added_bytes`, would have to copy a huge buffer. If so,
    /// [`Self::maintain`] makes the copy; ask again when [`Self::is_unsharing`] is false.
    pub fn must_unshare(&mut self, key: Key<'_>, added_bytes: usize) -> bool {
        let keyspace = self.parts().0;
        let needs_copy = |blob: &&Blob| blob.len() >= HUGE_BYTES && !blob.can_grow_in_place(added_bytes);
        let Some(source) = keyspace.long_string(key).filter(needs_copy).cloned() else { return false };
        if keyspace.unsharing.iter().all(|unsharing| *unsharing.key != *key.bytes) {
            let copy = Vec::with_capacity(roomy_len(source.len() + added_bytes + 1024));
            keyspace.unsharing.push(Unsharing { key: key.bytes.into(), source, copy });
        }
        true
    }

    pub fn is_unsharing(&self) -> bool {
        self.keyspaces.iter().any(|keyspace| !keyspace.unsharing.is_empty())
    }
}
