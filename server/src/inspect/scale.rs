//! Weighs a file's keys by loading each into a store and removing it again, so that the figures are the
//! store's own. A collection is loaded a part at a time, and the parts are added up.

use std::io::Read;

use slabline_persistence::rdb::stream::{Delivery, Part};
use slabline_persistence::rdb::{self, Element, Kind, Reader};
use slabline_storage::{Builder, Entry, Expiry, Group, Key, Pending, Store, Stream};
use smallvec::SmallVec;

use crate::rdb_value::{
    REPEATED_ENTRY, StreamBuilder, begin, filter, read_items, set_string, stored, stored_id,
};

/// A part ends at this many elements, or bytes of the file.
const PART_LEN: usize = 1 << 16;
const PART_BYTES: u64 = 1 << 20;
const ITEMS_PER_READ: usize = 16;

/// Removed keys stay in the expiry wheel, so the store is emptied after this many.
const KEYS_PER_FLUSH: usize = 1 << 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub bytes: u64,
    /// The length, for a string.
    pub elements: u64,
    pub type_name: &'static str,
}

pub struct Scale {
    store: Store,
    builder: Builder,
    weighed: usize,
}

impl Scale {
    pub fn new() -> Self {
        let mut store = Store::new(1);
        store.pause_expiry(true);
        Self { store, builder: Builder::default(), weighed: 0 }
    }

    pub fn string(&mut self, key: &[u8], value: Element<'_>, expiry: Expiry) -> Weight {
        let (part, rest_len) = match value {
            Element::Bytes(text) => {
                let (part, rest) = text.split_at(text.len().min(PART_BYTES as usize));
                (Element::Bytes(part), rest.len() as u64)
            }
            int => (int, 0),
        };
        self.flush_if_due();
        let mut entry = self.store.entry(Key::new(key));
        set_string(&mut entry, part, expiry);
        let weight = take_weight(entry);
        Weight { bytes: weight.bytes + rest_len, elements: weight.elements + rest_len, ..weight }
    }

    /// Reads the collection that the reader has just begun. An empty one weighs nothing.
    pub fn collection<R: Read>(
        &mut self,
        reader: &mut Reader<R>,
        kind: Kind,
        declared_len: Option<u64>,
        expiry: Expiry,
    ) -> Result<Weight, rdb::Error> {
        let (mut total, mut has_more) = (Weight::default(), true);
        while has_more {
            self.flush_if_due();
            let len_left = declared_len.map(|len| len.saturating_sub(total.elements));
            begin(&mut self.builder, kind, len_left, PART_LEN, &self.store);
            let (end_offset, mut len) = (reader.offset() + PART_BYTES, 0);
            while has_more && len < PART_LEN && reader.offset() < end_offset {
                has_more = read_items(reader, &mut self.builder, ITEMS_PER_READ)? == ITEMS_PER_READ;
                len += ITEMS_PER_READ;
            }
            let mut entry = self.store.entry(Key::new(reader.key()));
            self.builder.finish(&mut entry, expiry).map_err(|_| reader.corrupt(REPEATED_ENTRY))?;
            let part = take_weight(entry);
            total = Weight {
                bytes: total.bytes + part.bytes,
                elements: total.elements + part.elements,
                type_name: total.type_name.max(part.type_name),
            };
        }
        Ok(total)
    }

    /// Reads the stream that the reader has just begun.
    pub fn stream<R: Read>(&mut self, reader: &mut Reader<R>, expiry: Expiry) -> Result<Weight, rdb::Error> {
        self.flush_if_due();
        let mut entry = self.store.entry(Key::new(reader.key()));
        StreamBuilder::default().finish(&mut entry, expiry);
        let (mut total, mut has_more) = (take_weight(entry), true);
        while has_more {
            let (mut stream, mut group) = (Stream::default(), Group::default());
            let (end_offset, mut len) = (reader.offset() + PART_BYTES, 0_usize);
            while has_more && len < PART_LEN && reader.offset() < end_offset {
                len += 1;
                // Neither the names of groups nor who has which delivery changes the weight much.
                match reader.next_stream_part()? {
                    Some(Part::Entry(id, fields)) => {
                        let fields: SmallVec<[_; 8]> = fields.iter().copied().map(stored).collect();
                        stream.entries.push(stored_id(id), &fields);
                    }
                    Some(Part::Delivery(Delivery { id, delivered_ms, count: deliveries })) => {
                        let consumer = consumer_named(&mut group, b"");
                        group.set_pending(Pending { id: stored_id(id), consumer, delivered_ms, deliveries });
                    }
                    Some(Part::Consumer(consumer)) => _ = consumer_named(&mut group, &consumer.name.to_vec()),
                    Some(Part::GroupEnd) => stream.add_group(&len.to_le_bytes(), std::mem::take(&mut group)),
                    Some(_) => {}
                    None => has_more = false,
                }
            }
            if group.consumers().len() > 0 {
                stream.add_group(b"", group);
            }
            total.bytes += (stream.memory_bytes() - Stream::default().memory_bytes()) as u64;
            total.elements += stream.entries.len() as u64;
        }
        Ok(total)
    }

    /// Reads the header of the filter that the reader has just begun, which tells its whole weight.
    pub fn filter<R: Read>(&mut self, reader: &mut Reader<R>, expiry: Expiry) -> Result<Weight, rdb::Error> {
        self.flush_if_due();
        let filter = filter::read_header(reader)?;
        let mut entry = self.store.entry(Key::new(reader.key()));
        filter::put(filter, &mut entry, expiry);
        Ok(take_weight(entry))
    }

    fn flush_if_due(&mut self) {
        self.weighed += 1;
        if self.weighed.is_multiple_of(KEYS_PER_FLUSH) {
            self.store.flush();
        }
    }
}

fn consumer_named(group: &mut Group, name: &[u8]) -> usize {
    group.find_consumer(name).unwrap_or_else(|| group.add_consumer(name, 0))
}

fn take_weight(mut entry: Entry<'_>) -> Weight {
    let weight = entry.item().map(|item| Weight {
        bytes: item.memory_bytes() as u64,
        elements: item.value().size() as u64,
        type_name: item.type_name(),
    });
    // Taken rather than removed, so that it is freed here and no backlog of parts can build up.
    drop(entry.take());
    weight.unwrap_or_default()
}
