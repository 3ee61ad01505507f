//! `DUMP` payloads.

use std::io;

use slabline_persistence::rdb::{self, ErrorKind, Reader, Version, Writer};
use slabline_storage::{Builder, Entry, Expiry, Filter, Item, Repeated, Store};

use super::load::{REPEATED_ENTRY, begin, read_items, set_string};
use super::stream::StreamBuilder;
use super::{filter, write_item};

/// A value as `DUMP` gives it.
pub fn dump(item: Item<'_>, compresses: bool) -> Vec<u8> {
    let mut writer = Writer::payload(Vec::new()).with_compression(compresses);
    write_item(&mut writer, item).and_then(|()| writer.finish()).expect("writing to memory cannot fail")
}

/// A payload whose footer is right.
pub struct Payload<'a> {
    reader: Reader<&'a [u8]>,
    len: usize,
}

/// The value of a payload, not yet in the store.
pub enum Decoded<'a> {
    String(rdb::Element<'a>),
    Collection(Box<Builder>),
    Stream(Box<StreamBuilder>),
    Filter(Filter),
}

impl<'a> Payload<'a> {
    pub fn verify(bytes: &'a [u8], max_string_len: usize) -> Result<Self, rdb::Error> {
        let mut reader = Reader::payload(bytes)?;
        reader.set_max_string_len(max_string_len);
        Ok(Self { reader, len: bytes.len() })
    }

    /// Whether both Redis and Valkey read it.
    pub fn is_portable(&self) -> bool {
        self.reader.version() <= Version::Streams as u16
    }

    /// Hands the value to `take`, which fails only by way of [`Decoded::put`].
    ///
    /// A short payload can hold a large filter, so one whose size is not what `fits` is refused before it is
    /// allocated, with the I/O error `OutOfMemory`.
    pub fn decode<T>(
        mut self,
        store: &mut Store,
        fits: impl FnOnce(&Store, usize) -> bool,
        take: impl FnOnce(&mut Store, Decoded<'_>) -> Result<T, Repeated>,
    ) -> Result<T, rdb::Error> {
        let decoded = match self.reader.payload_value()? {
            rdb::Value::String(string) => Decoded::String(string),
            rdb::Value::Stream => {
                let mut builder = Box::<StreamBuilder>::default();
                builder.read(&mut self.reader, usize::MAX)?;
                Decoded::Stream(builder)
            }
            rdb::Value::Filter => {
                let mut filter = filter::read_header(&mut self.reader)?;
                if !fits(store, filter.memory_bytes()) {
                    let kind = Box::new(ErrorKind::Io(io::ErrorKind::OutOfMemory.into()));
                    return Err(rdb::Error { offset: self.reader.offset(), key: None, kind });
                }
                while filter::read_chunk(&mut self.reader, &mut filter)?.is_some() {}
                Decoded::Filter(filter)
            }
            rdb::Value::Collection { kind, declared_len } => {
                let mut builder = Box::<Builder>::default();
                begin(&mut builder, kind, declared_len, self.len, store);
                if read_items(&mut self.reader, &mut builder, usize::MAX)? == 0 {
                    return Err(self.reader.corrupt("the collection is empty"));
                }
                Decoded::Collection(builder)
            }
        };
        take(store, decoded).map_err(|Repeated| self.reader.corrupt(REPEATED_ENTRY))
    }
}

impl Decoded<'_> {
    /// Replaces any value of the key. On an error, the key is as it was.
    pub fn put(self, entry: &mut Entry<'_>, expiry: Expiry) -> Result<(), Repeated> {
        match self {
            Self::String(string) => set_string(entry, string, expiry),
            Self::Stream(builder) => builder.finish(entry, expiry),
            Self::Filter(filter) => filter::put(filter, entry, expiry),
            Self::Collection(mut builder) => builder.finish(entry, expiry)?,
        }
        Ok(())
    }
}
