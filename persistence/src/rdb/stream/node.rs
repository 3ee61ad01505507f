//! A node: a listpack of entries whose ids and field names are relative to those of a master.
//!
//! ```text
//! node   live deleted name-count name* 0 entry*
//! entry  flags ms-delta sequence-delta (value* | field-count (name value)*) element-count
//! ```

use super::{Fields, Id};
use crate::rdb::Element;
use crate::rdb::packed::{Container, Packed, append_to_listpack, wrap_listpack};

const DELETED: i64 = 1;
const SAME_NAMES: i64 = 2;

/// Redis's defaults, by which it goes on to trim what it has loaded.
const MAX_ENTRIES: usize = 100;
const MAX_BYTES: usize = 4096;

/// The reader's place in a node, whose bytes the caller passes to each call. `None` means malformed.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    master_id: Id,
    names: Packed,
    name_count: u64,
    entries: Packed,
    live_left: u64,
    deleted_left: u64,
    /// What the master's names would take if each entry had them.
    pub repeated_bytes: u64,
}

#[inline]
fn int(packed: &mut Packed, bytes: &[u8]) -> Option<i64> {
    if let Element::Int(number) = packed.next(bytes)? { Some(number) } else { None }
}

#[inline]
fn count(packed: &mut Packed, bytes: &[u8]) -> Option<u64> {
    int(packed, bytes)?.try_into().ok()
}

#[inline]
fn text_bytes(element: Element<'_>) -> usize {
    if let Element::Bytes(bytes) = element { bytes.len() } else { 4 }
}

impl Node {
    pub fn open(master_id: &[u8], bytes: &[u8]) -> Option<Self> {
        let master_id = Id::from_bytes(master_id.try_into().ok()?);
        let mut entries = Packed::open(Container::Listpack, bytes)?;
        let (live_left, deleted_left) = (count(&mut entries, bytes)?, count(&mut entries, bytes)?);
        let (name_count, names) = (count(&mut entries, bytes)?, entries);
        let name_bytes =
            (0..name_count).try_fold(0, |sum, _| Some(sum + text_bytes(entries.next(bytes)?)))?;
        let repeated_bytes = live_left.saturating_mul(name_bytes as u64);
        (int(&mut entries, bytes)? == 0).then_some(Self {
            master_id,
            names,
            name_count,
            entries,
            live_left,
            deleted_left,
            repeated_bytes,
        })
    }

    /// Whether [`Self::next_live`] has an entry to give. If not, checks the rest of the node.
    #[inline]
    pub fn has_more(&mut self, bytes: &[u8]) -> Option<bool> {
        while self.live_left == 0 && self.deleted_left > 0 {
            self.next(bytes)?;
        }
        let has_more = self.live_left > 0;
        (has_more || (self.entries.is_exhausted() && self.entries.count_matches())).then_some(has_more)
    }

    #[inline]
    pub fn next_live<'a>(&mut self, bytes: &'a [u8]) -> Option<(Id, Fields<'a>)> {
        loop {
            if let (true, id, fields) = self.next(bytes)? {
                return Some((id, fields));
            }
        }
    }

    /// Whether the next entry is live, with its id and fields.
    #[inline]
    fn next<'a>(&mut self, bytes: &'a [u8]) -> Option<(bool, Id, Fields<'a>)> {
        let entries = &mut self.entries;
        let flags = int(entries, bytes)?;
        let ms = self.master_id.ms.wrapping_add_signed(int(entries, bytes)?);
        let sequence = self.master_id.sequence.wrapping_add_signed(int(entries, bytes)?);
        let (mut names, mut fields) = ((flags & SAME_NAMES != 0).then_some(self.names), Fields::new());
        let len = if names.is_some() { self.name_count } else { count(entries, bytes)? };
        for _ in 0..len {
            fields.push(names.as_mut().unwrap_or(entries).next(bytes)?);
            fields.push(entries.next(bytes)?);
        }
        let is_live = flags & DELETED == 0;
        let left = if is_live { &mut self.live_left } else { &mut self.deleted_left };
        *left = left.checked_sub(1)?;
        let is_whole = len > 0 && count(entries, bytes)? == element_count(len, names.is_some());
        is_whole.then_some((is_live, Id { ms, sequence }, fields))
    }
}

fn element_count(field_count: u64, has_same_names: bool) -> u64 {
    if has_same_names { 3 + field_count } else { 4 + 2 * field_count }
}

/// Decides where nodes begin, so that they can be counted before any is written.
#[derive(Default)]
pub struct Splitter {
    len: usize,
    bytes: usize,
}

impl Splitter {
    #[inline]
    pub fn begins_node<'a>(&mut self, fields: impl Iterator<Item = (Element<'a>, Element<'a>)>) -> bool {
        let bytes: usize = fields.map(|(name, value)| text_bytes(name) + text_bytes(value)).sum();
        let begins = self.len.is_multiple_of(MAX_ENTRIES) || self.bytes + bytes > MAX_BYTES;
        (self.len, self.bytes) = if begins { (1, bytes) } else { (self.len + 1, self.bytes + bytes) };
        begins
    }
}

/// A node that is being written. Its first entry is the master.
#[derive(Default)]
pub struct Draft<'a> {
    master_id: Id,
    names: Vec<Element<'a>>,
    len: usize,
    element_count: u64,
    entries: Vec<u8>,
    listpack: Vec<u8>,
}

impl<'a> Draft<'a> {
    #[inline]
    pub fn push(
        &mut self,
        id: Id,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
    ) {
        let (names, len) = (fields.clone().map(|(name, _)| name), fields.len() as u64);
        if self.len == 0 {
            self.master_id = id;
            self.names.extend(names.clone());
        }
        let has_same_names = names.eq(self.names.iter().copied());
        let mut append = |element| append_to_listpack(&mut self.entries, element);
        append(Element::Int(if has_same_names { SAME_NAMES } else { 0 }));
        append(Element::Int(id.ms.wrapping_sub(self.master_id.ms) as i64));
        append(Element::Int(id.sequence.wrapping_sub(self.master_id.sequence) as i64));
        if has_same_names {
            fields.for_each(|(_, value)| append(value));
        } else {
            append(Element::Int(len as i64));
            fields.flat_map(<[_; 2]>::from).for_each(&mut append);
        }
        append(Element::Int(element_count(len, has_same_names) as i64));
        self.element_count += element_count(len, has_same_names) + 1;
        self.len += 1;
    }

    /// The master's id and the listpack, unless there are no entries. The draft is then empty again.
    pub fn take(&mut self) -> Option<(Id, &[u8])> {
        let len = Some(std::mem::take(&mut self.len)).filter(|&len| len > 0)?;
        let count = std::mem::take(&mut self.element_count) + 4 + self.names.len() as u64;
        wrap_listpack(&mut self.listpack, count, |listpack| {
            let counts = [len, 0, self.names.len()].map(|count| Element::Int(count as i64));
            let master = counts.into_iter().chain(self.names.drain(..)).chain([Element::Int(0)]);
            master.for_each(|element| append_to_listpack(listpack, element));
            listpack.append(&mut self.entries);
        });
        Some((self.master_id, &self.listpack))
    }
}
