//! Streams: entries in a tree by id, and consumer groups with trees of pending entries.
//!
//! An entry is three elements: its time since the stream's base, its sequence number, and a body. Field
//! names are kept once for each layout that the stream has seen, so a body is one byte that picks the
//! layout and a run of values. A lone value needs no run, and a lone integer in the first layout no byte either.

mod by_id;
mod group;
mod history;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use by_id::ById;
pub use by_id::StreamId;
pub use group::{Consumer, Group, Pending};
pub use history::History;
use smallvec::SmallVec;
use triomphe::Arc;

use super::holder::Hold;
use super::page::Page;
use super::run::{Run, RunMut, encode, encoded_len};
use super::tree::Direction;
use crate::element::Element;
use crate::entry::Entry;
use crate::heap::Object;
use crate::item::OwnedItem;
use crate::journal::{Details, Event};

const MAX_LAYOUTS: usize = 32;
const MAX_LAYOUT_BYTES: usize = 2048;

/// In place of a layout: the count of fields follows, and then names and values in turn.
const OWN_NAMES: u8 = u8::MAX;

#[derive(Clone, Default)]
pub struct Entries {
    tree: ById<3, 4088>,
    base_ms: u64,
    layouts: Arc<Vec<Page>>,
    layout_bytes: usize,
}

/// The names and values of one entry.
#[derive(Clone)]
pub struct Fields<'a> {
    names: Option<Run<'a>>,
    rest: Run<'a>,
    /// In place of `rest`.
    lone_value: Option<Element<'a>>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((
            self.names.as_mut().unwrap_or(&mut self.rest).next()?,
            self.lone_value.or_else(|| self.rest.next())?,
        ))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.names.map_or(self.rest.len() / 2, |names| names.len());
        (len, Some(len))
    }
}

impl ExactSizeIterator for Fields<'_> {}

impl Entries {
    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.tree.memory_bytes() + self.layout_bytes
    }

    #[inline]
    pub fn first_id(&self) -> Option<StreamId> {
        self.tree.first_id().map(|id| self.full_id(id))
    }

    #[inline]
    pub fn last_id(&self) -> Option<StreamId> {
        self.tree.last_id().map(|id| self.full_id(id))
    }

    #[inline]
    fn full_id(&self, stored: StreamId) -> StreamId {
        StreamId { ms: stored.ms + self.base_ms, ..stored }
    }

    /// `None` for an id before the base, and so before every entry.
    #[inline]
    fn stored_id(&self, id: StreamId) -> Option<StreamId> {
        Some(StreamId { ms: id.ms.checked_sub(self.base_ms)?, ..id })
    }

    #[inline]
    fn read<'a>(&'a self, stored: [Element<'a>; 3]) -> (StreamId, Fields<'a>) {
        let lone =
            |names, value| Fields { names: Some(names), rest: Run::default(), lone_value: Some(value) };
        let fields = match stored[2] {
            Element::Bytes([OWN_NAMES, a, b, c, d, run @ ..]) => {
                let rest = Run::new(run, u32::from_le_bytes([*a, *b, *c, *d]) as usize);
                Fields { names: None, rest, lone_value: None }
            }
            Element::Bytes([layout, values @ ..]) => match self.layouts[usize::from(*layout)].run() {
                names if names.len() == 1 => lone(names, values.into()),
                names => Fields { names: Some(names), rest: Run::new(values, names.len()), lone_value: None },
            },
            integer => lone(self.layouts[0].run(), integer),
        };
        (self.full_id(StreamId::of(&stored)), fields)
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<Fields<'_>> {
        self.tree.get(self.stored_id(id)?).map(|stored| self.read(stored).1)
    }

    /// How many entries have a lower id.
    pub fn count_before(&self, id: StreamId) -> usize {
        self.stored_id(id).map_or(0, |id| self.tree.count_before(id))
    }

    #[inline]
    pub fn between(
        &self,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
    ) -> impl Iterator<Item = (StreamId, Fields<'_>)> {
        let start = self.stored_id(*ids.start()).unwrap_or_default();
        let found = self.stored_id(*ids.end()).map(|end| self.tree.between(start..=end, direction));
        found.into_iter().flatten().map(|stored| self.read(stored))
    }

    /// The entries of `ranks`, which must lie within the stream.
    #[inline]
    pub fn range(
        &self,
        ranks: std::ops::Range<usize>,
        direction: Direction,
    ) -> impl Iterator<Item = (StreamId, Fields<'_>)> {
        self.tree.range(ranks, direction).map(|stored| self.read(stored))
    }

    /// Adds an entry whose id is above all others. `fields` has names and values in turn.
    #[inline]
    pub fn push(&mut self, id: StreamId, fields: &[Element<'_>]) {
        if self.is_empty() {
            self.base_ms = id.ms;
        }
        let (layout, [ms, sequence]) =
            (self.layout_of(fields), self.stored_id(id).expect("ids only rise").elements());
        let mut body = SmallVec::<[u8; 512]>::from_elem(layout.unwrap_or(OWN_NAMES), 1);
        match (layout, fields) {
            (Some(0), &[_, integer @ Element::Int(_)]) => return self.tree.put([ms, sequence, integer]),
            (Some(_), [_, value]) => body.extend_from_slice(&value.text()),
            _ => {
                let values: SmallVec<[_; 16]> = fields.iter().copied().skip(1).step_by(2).collect();
                if layout.is_none() {
                    body.extend_from_slice(&(fields.len() as u32).to_le_bytes());
                }
                let (elements, start) = (if layout.is_some() { &values } else { fields }, body.len());
                body.resize(start + encoded_len(elements) + 1, 0);
                encode(&mut body[start..], 0, elements.iter().copied(), 0);
            }
        }
        self.tree.put([ms, sequence, Element::Bytes(&body)]);
    }

    #[inline]
    fn layout_of(&mut self, fields: &[Element<'_>]) -> Option<u8> {
        let names = fields.iter().copied().step_by(2);
        if let Some(known) = self.layouts.iter().rposition(|layout| layout.run().eq(names.clone())) {
            return Some(known as u8);
        }
        let names: Vec<_> = names.collect();
        (self.layouts.len() < MAX_LAYOUTS && encoded_len(&names) <= MAX_LAYOUT_BYTES).then(|| {
            let mut layout = Page::default();
            layout.replace(layout.run().span(), &names);
            self.layout_bytes += layout.memory_bytes() + size_of::<Page>();
            let layouts = Arc::make_mut(&mut self.layouts);
            layouts.reserve_exact(1);
            layouts.push(layout);
            self.layouts.len() as u8 - 1
        })
    }

    /// True if the entry was there.
    pub fn remove(&mut self, id: StreamId) -> bool {
        self.stored_id(id).is_some_and(|id| self.tree.remove(id))
    }
}

#[derive(Clone, Default)]
pub struct Stream {
    pub entries: Entries,
    /// The highest id that an entry has had.
    pub last_id: StreamId,
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
    groups: Arc<BTreeMap<Box<[u8]>, Arc<Group>>>,
    group_bytes: usize,
}

fn group_bytes(name: &[u8], group: &Group) -> usize {
    name.len() + 64 + group.memory_bytes()
}

impl Stream {
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.entries.memory_bytes() + self.group_bytes
    }

    /// Adds an entry whose id is above the last. `fields` has names and values in turn.
    #[inline]
    pub fn append(&mut self, id: StreamId, fields: &[Element<'_>]) {
        self.entries.push(id, fields);
        (self.last_id, self.entries_added) = (id, history::one_more(self.entries_added));
    }

    /// Removes an entry, and remembers the gap.
    pub fn delete(&mut self, id: StreamId) {
        if self.entries.remove(id) {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
    }

    /// Whether any group has yet to read or to acknowledge an id.
    pub fn is_referenced(&self, id: StreamId) -> bool {
        self.groups.values().any(|group| group.last_delivered_id < id || group.pending(id).is_some())
    }

    /// Acknowledges a range of ids in every group, and reports each. Ids without an entry may be spared.
    pub fn drop_references(
        &mut self,
        ids: RangeInclusive<StreamId>,
        spares_deleted: bool,
        mut on_drop: impl FnMut(&[u8], StreamId),
    ) {
        for (name, group) in Arc::make_mut(&mut self.groups) {
            let pending = group.pending_between(ids.clone(), Direction::Forward).map(|pending| pending.id);
            let dropped: SmallVec<[_; 4]> =
                pending.filter(|&id| !spares_deleted || self.entries.get(id).is_some()).collect();
            let before = group.memory_bytes();
            for id in dropped {
                Arc::make_mut(group).acknowledge(id);
                on_drop(name, id);
            }
            self.group_bytes = self.group_bytes - before + group.memory_bytes();
        }
    }

    /// In order of name.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, &**group))
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name).map(|group| &**group)
    }

    /// Adds a group under a name that is free.
    pub fn add_group(&mut self, name: &[u8], group: Group) {
        self.group_bytes += group_bytes(name, &group);
        Arc::make_mut(&mut self.groups).insert(name.into(), Arc::new(group));
    }

    /// `None` if there is no such group.
    #[inline]
    pub fn edit_group<T>(&mut self, name: &[u8], edit: impl FnOnce(&mut Group, &Entries) -> T) -> Option<T> {
        let group = Arc::make_mut(Arc::make_mut(&mut self.groups).get_mut(name)?);
        let before = group.memory_bytes();
        let outcome = edit(group, &self.entries);
        self.group_bytes = self.group_bytes - before + group.memory_bytes();
        Some(outcome)
    }
}

impl From<Stream> for OwnedItem {
    fn from(stream: Stream) -> Self {
        Self::of(Object::Stream(Box::new(stream)))
    }
}

/// Unlike other collections, a stream stays when it is empty.
pub struct StreamMut<'a>(pub(crate) Entry<'a>);

impl StreamMut<'_> {
    #[inline]
    pub fn view(&self) -> Option<&Stream> {
        self.0.item()?.stream().ok()
    }

    /// Changes the stream, creating it if the key is missing.
    #[inline]
    pub fn change<T>(&mut self, edit: impl FnOnce(&mut Stream) -> T) -> T {
        if !self.0.exists() {
            self.0.put_object(Object::Stream(Box::default()));
        }
        self.0.begin_change();
        self.edit(Event::Written, edit)
    }

    /// Changes the groups of a stream that exists. As in Redis, that trips no `WATCH` and wakes nobody, and
    /// the handler says what to log.
    #[inline]
    pub fn change_quietly<T>(&mut self, edit: impl FnOnce(&mut Stream) -> T) -> T {
        self.0.keyspace.preserve(self.0.place.expect("the stream exists").chunk, self.0.common);
        self.edit(Event::Regrouped, edit)
    }

    /// Tells those who follow groups what an edit did, from the counts before and after.
    #[inline]
    fn edit<T>(&mut self, event: Event, edit: impl FnOnce(&mut Stream) -> T) -> T {
        let counts = |stream: &Stream| {
            (stream.entries.len(), stream.groups().map(|(_, group)| group.consumers().len()).sum::<usize>())
        };
        let is_followed = self.0.common.journal.listens_to(Event::Regrouped);
        let before = if is_followed { self.view().map(counts) } else { None };
        let outcome = self.0.edit_object(|object| edit(object.stream_mut()));
        if let Some(before) = before {
            let (after, mut details) = (self.view().map_or(before, counts), Details::empty());
            details.set(Details::SHRUNK, after.0 < before.0);
            details.set(Details::CONSUMER_ADDED, after.1 > before.1);
            details.set(Details::CONSUMER_REMOVED, after.1 < before.1);
            self.0.common.journal.push(event, self.0.common.selected, self.0.key.bytes, b"", details);
        }
        outcome
    }

    /// Quietly changes a group that exists.
    #[inline]
    pub fn edit_group<T>(&mut self, name: &[u8], edit: impl FnOnce(&mut Group, &Entries) -> T) -> T {
        self.change_quietly(|stream| stream.edit_group(name, edit)).expect("the group exists")
    }

    /// Removes the first `count` entries, in time that does not grow with their number.
    pub fn trim(&mut self, count: usize) {
        if count > 0 {
            let (detached, bytes) = self.change(|stream| stream.entries.tree.detach_first(count));
            self.0.discard(detached, bytes);
        }
    }

    /// True if there was such a group.
    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        let Some(bytes) =
            self.view().and_then(|stream| stream.group(name)).map(|group| group_bytes(name, group))
        else {
            return false;
        };
        let group = self.change(|stream| {
            stream.group_bytes -= bytes;
            Arc::make_mut(&mut stream.groups).remove(name)
        });
        self.0.discard(group, bytes);
        true
    }
}
