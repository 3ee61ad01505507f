//! Keys and values that are too large for a slab chunk.

use std::collections::BTreeSet;

use crate::bloom::Filter;
use crate::collections::*;
use crate::key::KeyHash;
use crate::layout::{Kind, OBJECT_ID_BYTES};
use crate::memory::{Blob, Reclaimer, give_way, note_unshared, prefetch};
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
    Stream(Box<Stream>),
    Filter(Box<Filter>),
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
        stream_mut: Self::Stream(stream) => stream as Stream;
        filter_mut: Self::Filter(filter) => filter as Filter;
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
            Self::Stream(stream) => Value::Stream(stream),
            Self::Filter(filter) => Value::Filter(filter),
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
                Self::Stream(stream) => stream.memory_bytes(),
                Self::Filter(filter) => filter.memory_bytes(),
            }
    }

    #[inline]
    pub fn prefetch(&self) {
        match self {
            Self::Bytes(_, blob) => blob.prefetch_owner(),
            Self::Hash(hash) => prefetch(&**hash),
            Self::List(list) => prefetch(&**list),
            Self::Set(set) => prefetch(&**set),
            Self::SortedSet(set) => prefetch(&**set),
            Self::Stream(stream) => prefetch(&**stream),
            Self::Filter(filter) => prefetch(&**filter),
        }
    }

    #[inline]
    fn stream_count(&self) -> usize {
        matches!(self, Self::Stream(_)).into()
    }

    #[inline]
    fn filter_count(&self) -> usize {
        matches!(self, Self::Filter(_)).into()
    }

    #[inline]
    fn needs_purge(&self) -> bool {
        matches!(self, Self::SortedSet(set) if set.needs_purge())
    }

    /// Drops the object, in the background if that would take long.
    pub fn discard(self, reclaimer: &mut Reclaimer) {
        let bytes = self.memory_bytes();
        note_unshared(bytes);
        match self {
            Self::Bytes(..) => reclaimer.discard_buffer(self, bytes),
            _ => reclaimer.discard_pages(self, bytes),
        }
    }
}

/// The list of objects grows by blocks, so that it is never copied.
const BLOCK_LEN: usize = 256;

/// Objects by the id that their item holds.
#[derive(Default)]
pub struct Heap {
    /// Each with the hash of its item's key.
    blocks: Vec<Vec<Option<(Object, KeyHash)>>>,
    free_ids: Vec<u32>,
    bytes: usize,
    stream_count: usize,
    filter_count: usize,
    by_size: BTreeSet<(u16, u32)>,
    /// Sorted sets that have lost a long range, and may have members to purge.
    to_purge: BTreeSet<u32>,
    /// Edits of sorted sets since one of them last paid for a step of that.
    unpaid_edits: usize,
}

#[inline]
fn number(id: &[u8]) -> u32 {
    u32::from_le_bytes([id[0], id[1], id[2], id[3]])
}

/// Rises with the size, eight times to each doubling, so that few writes reorder an object.
#[inline]
fn size_rank(bytes: usize) -> u16 {
    ((bytes as f32).to_bits() >> 20) as u16
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.blocks.drain(..).for_each(|_| give_way());
    }
}

impl Heap {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.by_size.len()
    }

    #[inline]
    pub fn prefetch(&self, id: &[u8]) {
        prefetch(self.slot(number(id)));
    }

    pub fn stream_count(&self) -> usize {
        self.stream_count
    }

    pub fn filter_count(&self) -> usize {
        self.filter_count
    }

    #[inline]
    fn slot(&self, number: u32) -> &Option<(Object, KeyHash)> {
        &self.blocks[number as usize / BLOCK_LEN][number as usize % BLOCK_LEN]
    }

    #[inline]
    fn slot_mut(&mut self, number: u32) -> &mut Option<(Object, KeyHash)> {
        &mut self.blocks[number as usize / BLOCK_LEN][number as usize % BLOCK_LEN]
    }

    pub fn insert(&mut self, object: Object, owner: KeyHash) -> [u8; OBJECT_ID_BYTES] {
        let number = self.free_ids.pop().unwrap_or_else(|| {
            if self.blocks.last().is_none_or(|block| block.len() == BLOCK_LEN) {
                self.blocks.push(Vec::new());
            }
            let last = self.blocks.len() - 1;
            self.blocks[last].push(None);
            (last * BLOCK_LEN + self.blocks[last].len() - 1) as u32
        });
        self.bytes += object.memory_bytes();
        self.stream_count += object.stream_count();
        self.filter_count += object.filter_count();
        self.by_size.insert((size_rank(object.memory_bytes()), number));
        self.to_purge.extend(object.needs_purge().then_some(number));
        *self.slot_mut(number) = Some((object, owner));
        number.to_le_bytes()
    }

    pub fn remove(&mut self, id: &[u8]) -> Object {
        let (object, _) = self.slot_mut(number(id)).take().expect("an item's object exists");
        self.free_ids.push(number(id));
        self.bytes -= object.memory_bytes();
        self.stream_count -= object.stream_count();
        self.filter_count -= object.filter_count();
        self.by_size.remove(&(size_rank(object.memory_bytes()), number(id)));
        object
    }

    #[inline]
    pub fn get(&self, id: &[u8]) -> &Object {
        &self.slot(number(id)).as_ref().expect("an item's object exists").0
    }

    /// The only way to change an object, so that the count of bytes stays right.
    #[inline]
    pub fn edit<T>(&mut self, id: &[u8], edit: impl FnOnce(&mut Object) -> T) -> T {
        if self.needs_purge() {
            self.pay_for_purge(id);
        }
        self.edit_unpaid(id, edit)
    }

    /// Members are purged faster than they can be added, so dead ones never pile up, even during a load.
    #[cold]
    fn pay_for_purge(&mut self, id: &[u8]) {
        self.unpaid_edits += usize::from(matches!(self.get(id), Object::SortedSet(_)));
        if self.unpaid_edits >= ScoreIndex::PURGE_STEP_LEN / 4 {
            self.unpaid_edits = 0;
            self.purge_step();
        }
    }

    #[inline]
    pub fn needs_purge(&self) -> bool {
        !self.to_purge.is_empty()
    }

    #[inline]
    fn edit_unpaid<T>(&mut self, id: &[u8], edit: impl FnOnce(&mut Object) -> T) -> T {
        let (object, _) = self.slot_mut(number(id)).as_mut().expect("an item's object exists");
        let (before, streams_before) = (object.memory_bytes(), object.stream_count());
        let filters_before = object.filter_count();
        let outcome = edit(object);
        let filters = object.filter_count();
        let (after, streams, needs_purge) =
            (object.memory_bytes(), object.stream_count(), object.needs_purge());
        self.stream_count = self.stream_count - streams_before + streams;
        self.filter_count = self.filter_count - filters_before + filters;
        self.bytes = self.bytes - before + after;
        if size_rank(before) != size_rank(after) {
            self.by_size.remove(&(size_rank(before), number(id)));
            self.by_size.insert((size_rank(after), number(id)));
        }
        if needs_purge {
            self.to_purge.insert(number(id));
        }
        outcome
    }

    /// The owner's hash and the id of each object, in about the order of their sizes.
    pub fn largest_first(&self) -> impl Iterator<Item = (KeyHash, [u8; OBJECT_ID_BYTES])> {
        self.by_size
            .iter()
            .rev()
            .filter_map(|&(_, number)| Some((self.slot(number).as_ref()?.1, number.to_le_bytes())))
    }

    /// Purges a little, which changes no value that a reader sees. False if there is nothing to purge.
    pub fn purge_step(&mut self) -> bool {
        let Some(number) = self.to_purge.pop_first() else { return false };
        if self.slot(number).as_ref().is_some_and(|(object, _)| object.needs_purge()) {
            self.edit_unpaid(&number.to_le_bytes(), |object| object.sorted_set_mut().purge_step());
        }
        true
    }
}
