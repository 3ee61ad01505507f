//! Keys and values that are too large for a slab chunk.

use std::collections::BTreeSet;

use crate::collections::*;
use crate::layout::{Kind, OBJECT_ID_BYTES};
use crate::memory::{Blob, Reclaimer};
use crate::value::{Str, Value};

/// Cloning an object is cheap and freezes it: the clone never sees later writes.
#[derive(Clone)]
pub enum Object {
    /// What would be a chunk's payload, or its key, were it shorter.
    Bytes(Kind, Blob),
    Hash(Box<LargeHash>),
    List(Box<LargeList>),
    Set(Box<Table<1>>),
    SortedSet(Box<ScoreIndex>),
}

/// Accessors for a caller that has already seen which variant it is.
macro_rules! variant_mut {
    ($($name:ident: $pattern:pat => $inner:ident as $type:ty;)*) => {$(
        #[inline]
        pub fn $name(&mut self) -> &mut $type {
            let $pattern = self else { unreachable!("the caller has checked the type") };
            $inner
        }
    )*};
}

impl Object {
    variant_mut! {
        blob_mut: Self::Bytes(_, blob) => blob as Blob;
        hash_mut: Self::Hash(hash) => hash as LargeHash;
        list_mut: Self::List(list) => list as LargeList;
        set_mut: Self::Set(set) => set as Table<1>;
        sorted_set_mut: Self::SortedSet(set) => set as ScoreIndex;
    }

    pub fn bytes(&self) -> &[u8] {
        let Self::Bytes(_, blob) = self else { unreachable!("the caller has checked the type") };
        blob
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Bytes(Kind::String, blob) => Value::String(Str::Long(blob)),
            Self::Bytes(kind, blob) => Value::in_payload(*kind, blob),
            Self::Hash(hash) => Value::Hash(Hash(HashForm::Large(hash))),
            Self::List(list) => Value::List(List(ListForm::Large(list))),
            Self::Set(set) => Value::Set(Set(SetForm::Large(set))),
            Self::SortedSet(set) => Value::SortedSet(SortedSet(SortedSetForm::Large(set))),
        }
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Bytes(_, blob) => blob.memory_bytes(),
                Self::Hash(hash) => size_of::<LargeHash>() + hash.memory_bytes(),
                Self::List(list) => size_of::<LargeList>() + list.memory_bytes(),
                Self::Set(set) => size_of::<Table<1>>() + set.memory_bytes(),
                Self::SortedSet(set) => size_of::<ScoreIndex>() + set.memory_bytes(),
            }
    }

    #[inline]
    fn needs_purge(&self) -> bool {
        matches!(self, Self::SortedSet(set) if set.needs_purge())
    }

    /// Drops the object, in the background if that would take long.
    pub fn discard(self, reclaimer: &mut Reclaimer) {
        let bytes = self.memory_bytes();
        match self {
            Self::Bytes(..) => reclaimer.discard_buffer(self, bytes),
            _ => reclaimer.discard_pages(self, bytes),
        }
    }
}

/// Objects by the id that their item holds.
#[derive(Default)]
pub struct Heap {
    objects: slab::Slab<Object>,
    bytes: usize,
    /// Sorted sets that have lost a long range, and may have members to purge.
    to_purge: BTreeSet<usize>,
}

#[inline]
fn position(id: &[u8]) -> usize {
    u32::from_le_bytes([id[0], id[1], id[2], id[3]]) as usize
}

impl Heap {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, object: Object) -> [u8; OBJECT_ID_BYTES] {
        self.bytes += object.memory_bytes();
        self.to_purge.extend(object.needs_purge().then(|| self.objects.vacant_key()));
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
        if object.needs_purge() {
            self.to_purge.insert(position(id));
        }
        outcome
    }

    /// Purges a little, which changes no value that a reader sees. False if there is nothing to purge.
    pub fn purge_step(&mut self) -> bool {
        let Some(position) = self.to_purge.pop_first() else { return false };
        if self.objects.get(position).is_some_and(Object::needs_purge) {
            self.edit(&(position as u32).to_le_bytes(), |object| object.sorted_set_mut().purge_step());
        }
        true
    }
}
