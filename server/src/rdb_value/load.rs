//! From RDB to the store.

use std::io::Read;

use slabline_persistence::rdb::{self, Attributes, ErrorKind, Kind, Reader, Record};
use slabline_storage::{
    Builder, Collection, Element, Entry, Expiry, Filter, Key, KeyHash, Repeated, Store, Tag,
};

use super::filter;
use super::stream::StreamBuilder;

/// The work of a step, in units of about 50 ns: one element, or 256 bytes.
const STEP_WORK: usize = 2048;
const BYTES_PER_WORK: usize = 256;
const KEY_WORK: usize = 2;
/// Each few bytes of a sparse filter's chunk can take a new page.
const CHUNK_BYTES_PER_WORK: usize = 4;

/// So many strings wait for their buckets to arrive from memory. Longer ones are not worth copying.
const BATCH_LEN: usize = 32;
const MAX_BATCHED_BYTES: usize = 1024;

const REPEATED_KEY: &str = "the key comes twice";
pub(crate) const REPEATED_ENTRY: &str = "a field or member comes twice";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Rdb(#[from] rdb::Error),
    #[error("offset {offset}: there are keys in database {db}, but 'databases' is {databases}; raise it")]
    NoSuchDatabase { offset: u64, db: u64, databases: usize },
}

/// A string whose key, and then value, end at these places in the batch's bytes.
struct Waiting {
    hash: KeyHash,
    key_end: usize,
    value_end: usize,
    int: Option<i64>,
    attributes: (Attributes, Option<Tag>),
    offset: u64,
}

/// The collection that the reader is in.
struct Open {
    hash: KeyHash,
    attributes: Attributes,
    /// False if it has expired, and is only read past.
    is_kept: bool,
    contents: Contents,
}

enum Contents {
    /// In the loader's builder.
    Collection,
    Stream(Box<StreamBuilder>),
    /// Once its header has been read.
    Filter(Option<Filter>),
}

/// Loads one file, in steps. It changes which database is selected.
#[derive(Default)]
pub struct Loader {
    /// The most keys, or entries of a collection, to make room for on the file's word.
    pub max_keys_hint: usize,
    pub keys_loaded: u64,
    pub keys_expired: u64,
    keys_reserved: usize,
    db: usize,
    waiting: Vec<Waiting>,
    waiting_bytes: Vec<u8>,
    open: Option<Open>,
    next_tag: Option<Tag>,
    builder: Builder,
}

impl Loader {
    /// Does about 100 microseconds of work. False at the end of the file.
    pub fn step<R: Read>(
        &mut self,
        reader: &mut Reader<R>,
        store: &mut Store,
        mut on_other: impl FnMut(Record<'_>),
    ) -> Result<bool, LoadError> {
        store.select(self.db);
        let (start, mut work, mut has_more) = (reader.offset(), 0, true);
        while has_more && work + (reader.offset() - start) as usize / BYTES_PER_WORK < STEP_WORK {
            if self.open.is_some() {
                work += self.continue_collection(reader, store)?;
                continue;
            }
            work += KEY_WORK;
            let offset = reader.offset();
            match reader.next_record()? {
                Some(Record::Key(entry)) => self.take_key(entry, offset, store)?,
                Some(Record::ResizeDb { db, keys, .. }) => self.reserve(db, keys, store),
                Some(Record::Aux { name: rdb::Element::Bytes(super::TAG_FIELD), value }) => {
                    self.next_tag = match stored(value) {
                        Element::Int(tag) => Some(Tag::from_stored(tag)),
                        Element::Bytes(_) => return Err(reader.corrupt("a tag is not a number").into()),
                    };
                }
                Some(other) => on_other(other),
                None => has_more = false,
            }
        }
        self.insert_waiting(store)?;
        Ok(has_more)
    }

    fn reserve(&mut self, db: u64, keys: u64, store: &mut Store) {
        let keys = keys.min(self.max_keys_hint.saturating_sub(self.keys_reserved) as u64) as usize;
        if db < store.databases() as u64 && keys > 0 {
            self.keys_reserved += keys;
            store.within(db as usize, |store| store.reserve(keys));
        }
    }

    #[inline(always)]
    fn take_key(&mut self, entry: rdb::Entry<'_>, offset: u64, store: &mut Store) -> Result<(), LoadError> {
        let rdb::Entry { db, key, attributes, value } = entry;
        if db != self.db as u64 {
            self.switch_to(db, offset, store)?;
        }
        let is_kept = !deadline_ms(attributes).is_some_and(|deadline_ms| store.is_past(deadline_ms));
        self.keys_expired += u64::from(!is_kept);
        let (hash, tag) = (KeyHash::of(key), self.next_tag.take());
        store.prefetch_bucket(hash);
        let (text, int) = match value {
            rdb::Value::Collection { kind, declared_len } => {
                begin(&mut self.builder, kind, declared_len, self.max_keys_hint, store);
                self.open = Some(Open { hash, attributes, is_kept, contents: Contents::Collection });
                return Ok(());
            }
            rdb::Value::Stream => {
                self.open =
                    Some(Open { hash, attributes, is_kept, contents: Contents::Stream(Box::default()) });
                return Ok(());
            }
            rdb::Value::Filter => {
                self.open = Some(Open { hash, attributes, is_kept, contents: Contents::Filter(None) });
                return Ok(());
            }
            rdb::Value::String(_) if !is_kept => return Ok(()),
            rdb::Value::String(rdb::Element::Bytes(text)) => (text, None),
            rdb::Value::String(rdb::Element::Int(int)) => (&[][..], Some(int)),
        };
        self.keys_loaded += 1;
        if key.len() + text.len() > MAX_BATCHED_BYTES {
            return Ok(insert_string(
                store,
                Key::prehashed(key, hash),
                text,
                int,
                (attributes, tag),
                offset,
            )?);
        }
        self.waiting_bytes.extend_from_slice(key);
        let key_end = self.waiting_bytes.len();
        self.waiting_bytes.extend_from_slice(text);
        self.waiting.push(Waiting {
            hash,
            key_end,
            value_end: key_end + text.len(),
            int,
            attributes: (attributes, tag),
            offset,
        });
        if self.waiting.len() == BATCH_LEN {
            self.insert_waiting(store)?;
        }
        Ok(())
    }

    #[cold]
    fn switch_to(&mut self, db: u64, offset: u64, store: &mut Store) -> Result<(), LoadError> {
        if db >= store.databases() as u64 {
            return Err(LoadError::NoSuchDatabase { offset, db, databases: store.databases() });
        }
        self.insert_waiting(store)?;
        self.db = db as usize;
        store.select(self.db);
        Ok(())
    }

    fn insert_waiting(&mut self, store: &mut Store) -> Result<(), rdb::Error> {
        let mut start = 0;
        for Waiting { hash, key_end, value_end, int, attributes, offset } in self.waiting.drain(..) {
            let key = Key::prehashed(&self.waiting_bytes[start..key_end], hash);
            insert_string(store, key, &self.waiting_bytes[key_end..value_end], int, attributes, offset)?;
            start = value_end;
        }
        self.waiting_bytes.clear();
        Ok(())
    }

    /// Returns the work done.
    fn continue_collection<R: Read>(
        &mut self,
        reader: &mut Reader<R>,
        store: &mut Store,
    ) -> Result<usize, rdb::Error> {
        const SLICE_LEN: usize = 256;
        let count = match &mut self.open.as_mut().expect("a value is open").contents {
            Contents::Collection => read_items(reader, &mut self.builder, SLICE_LEN)?,
            Contents::Stream(stream) => stream.read(reader, SLICE_LEN)?,
            Contents::Filter(Some(filter)) => {
                filter::read_chunk(reader, filter)?.map_or(0, |len| SLICE_LEN + len / CHUNK_BYTES_PER_WORK)
            }
            Contents::Filter(unread) => {
                *unread = Some(filter::read_header(reader)?);
                return Ok(KEY_WORK);
            }
        };
        let Some(Open { hash, attributes, is_kept, contents }) = self.open.take_if(|_| count < SLICE_LEN)
        else {
            return Ok(count);
        };
        if is_kept && !(matches!(contents, Contents::Collection) && self.builder.is_empty()) {
            let mut entry = store.entry(Key::prehashed(reader.key(), hash));
            if entry.exists() {
                return Err(reader.corrupt(REPEATED_KEY));
            }
            let expiry = deadline_ms(attributes).into();
            match contents {
                Contents::Stream(stream) => stream.finish(&mut entry, expiry),
                Contents::Filter(filter) => {
                    filter::put(filter.expect("its header was read"), &mut entry, expiry)
                }
                Contents::Collection => self
                    .builder
                    .finish(&mut entry, expiry)
                    .map_err(|Repeated| reader.corrupt(REPEATED_ENTRY))?,
            }
            entry.set_usage(attributes.idle_secs, attributes.frequency);
            self.keys_loaded += 1;
        }
        Ok(count)
    }
}

#[inline(always)]
fn deadline_ms(attributes: Attributes) -> Option<i64> {
    attributes.deadline_ms.map(|ms| ms.min(i64::MAX as u64) as i64)
}

#[inline(always)]
fn insert_string(
    store: &mut Store,
    key: Key<'_>,
    text: &[u8],
    int: Option<i64>,
    (attributes, tag): (Attributes, Option<Tag>),
    offset: u64,
) -> Result<(), rdb::Error> {
    let mut entry = store.entry(key);
    if entry.exists() {
        let kind = Box::new(ErrorKind::Corrupt(REPEATED_KEY));
        return Err(rdb::Error { offset, key: Some(key.bytes.into()), kind });
    }
    set_string(
        &mut entry,
        int.map_or(rdb::Element::Bytes(text), rdb::Element::Int),
        deadline_ms(attributes).into(),
    );
    entry.set_usage(attributes.idle_secs, attributes.frequency);
    tag.into_iter().for_each(|tag| entry.set_tag(tag));
    Ok(())
}

#[inline(always)]
pub(crate) fn set_string(entry: &mut Entry<'_>, value: rdb::Element<'_>, expiry: Expiry) {
    match value {
        rdb::Element::Int(int) => entry.set_int(int, expiry),
        rdb::Element::Bytes(text) => entry.set_string(text, expiry),
    }
}

pub(crate) fn begin(
    builder: &mut Builder,
    kind: Kind,
    declared_len: Option<u64>,
    max_len: usize,
    store: &Store,
) {
    let collection = match kind {
        Kind::List => Collection::List,
        Kind::Set => Collection::Set,
        Kind::Hash => Collection::Hash,
        Kind::SortedSet => Collection::SortedSet,
    };
    let expected_len = declared_len.unwrap_or(0).min(max_len as u64) as usize;
    builder.begin(collection, expected_len, store.settings().packed);
}

#[inline(always)]
pub(crate) fn stored(element: rdb::Element<'_>) -> Element<'_> {
    match element {
        rdb::Element::Int(value) => Element::Int(value),
        rdb::Element::Bytes(text) => text.into(),
    }
}

/// Moves up to `limit` items to the builder, and counts them. Fewer means that the collection has ended.
pub(crate) fn read_items<R: Read>(
    reader: &mut Reader<R>,
    builder: &mut Builder,
    limit: usize,
) -> Result<usize, rdb::Error> {
    for count in 0..limit {
        let pushed = match reader.next_item()? {
            None => return Ok(count),
            Some(rdb::Item::Element(element)) => builder.push(stored(element)),
            Some(rdb::Item::Scored { member, score }) => builder.push_scored(stored(member), score),
            Some(rdb::Item::Field { name, value, deadline_ms }) => {
                builder.push_field(stored(name), stored(value), deadline_ms.map(|ms| ms as i64))
            }
        };
        pushed.map_err(|Repeated| reader.corrupt(REPEATED_ENTRY))?;
    }
    Ok(limit)
}
