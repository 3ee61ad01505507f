//! Keys and values that are too large for a slab chunk.

use crate::layout::{Kind, OBJECT_ID_BYTES};
use crate::memory::{Blob, Reclaimer};

/// Cloning an object is cheap and freezes it: the clone never sees later writes.
#[derive(Clone)]
pub enum Object {
    /// What would be a chunk's payload, or its key, were it shorter.
    Bytes(Kind, Blob),
}

impl Object {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Bytes(_, blob) => blob.memory_bytes(),
            }
    }

    /// Drops the object, in the background if that would take long.
    pub fn discard(self, reclaimer: &mut Reclaimer) {
        let bytes = self.memory_bytes();
        reclaimer.discard_buffer(self, bytes);
    }
}

/// Objects by the id that their item holds.
#[derive(Default)]
pub struct Heap {
    objects: slab::Slab<Object>,
    bytes: usize,
}

#[inline]
fn position(id: &[u8]) -> usize {
    u32::from_le_bytes([id[0], id[1], id[2], id[3]]) as usize
}

impl Heap {
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, object: Object) -> [u8; OBJECT_ID_BYTES] {
        self.bytes += object.memory_bytes();
        (self.objects.insert(object) as u32).to_le_bytes()
    }

    pub fn remove(&mut self, id: &[u8]) -> Object {
        let object = self.objects.remove(position(id));
        self.bytes -= object.memory_bytes();
        object
    }

    #[inline]
    pub fn get(&self, id: &[u8]) -> &Object {
        &self.objects[position(id)]
    }

    /// The only way to change an object, so that the count of bytes stays right.
    #[inline]
    pub fn edit<T>(&mut self, id: &[u8], edit: impl FnOnce(&mut Object) -> T) -> T {
        let object = &mut self.objects[position(id)];
        let before = object.memory_bytes();
        let outcome = edit(object);
        self.bytes = self.bytes - before + object.memory_bytes();
        outcome
    }
}
