//! A run: elements packed end to end, readable in both directions at one byte each.
//!
//! ```text
//! ┌────┬──────┬───────┬──────┬───────┬──────┬────┐
//! │ t₀ │ data │ t₀⊕t₁ │ data │ t₁⊕t₂ │ data │ t₂ │
//! └────┴──────┴───────┴──────┴───────┴──────┴────┘
//! ```
//!
//! An element's tag says how wide its data is. The byte between two elements is the exclusive or of their
//! tags, so whoever knows one has the other. Tags up to 245 are the length of a string; the next eight are
//! integers of one to eight bytes; the last two are longer strings, with their length before and after.

use std::ops::Range;

use crate::element::{Element, int_width, read_int, write_int};
use crate::key::same_bytes;

const MAX_SHORT: u8 = 245;
const LONG_16: u8 = 254;
const LONG_64: u8 = 255;

/// In an item's count of elements. See [`Run::is_outgrown`].
const OUTGROWN: u16 = 1 << 15;

#[inline(always)]
fn tag_of(element: Element<'_>) -> u8 {
    match element {
        Element::Int(value) => MAX_SHORT + int_width(value) as u8,
        Element::Bytes(bytes) if bytes.len() <= MAX_SHORT.into() => bytes.len() as u8,
        Element::Bytes(bytes) if bytes.len() <= i16::MAX as usize => LONG_16,
        Element::Bytes(_) => LONG_64,
    }
}

/// The width of each of a long string's two lengths.
#[inline(always)]
fn frame_width(tag: u8) -> usize {
    match tag {
        LONG_16 => 2,
        LONG_64 => 8,
        _ => 0,
    }
}

/// The width of an element's data. `frame` gives the bytes at one of its ends.
#[inline(always)]
fn width<'a>(tag: u8, frame: impl FnOnce(usize) -> &'a [u8]) -> usize {
    match tag {
        ..=MAX_SHORT => tag.into(),
        LONG_16.. => read_int(frame(frame_width(tag))) as usize + 2 * frame_width(tag),
        _ => (tag - MAX_SHORT).into(),
    }
}

/// The bytes that these elements add to a run.
#[inline]
pub fn encoded_len(elements: &[Element<'_>]) -> usize {
    let data_len = |element| match element {
        Element::Int(value) => int_width(value),
        Element::Bytes(bytes) => bytes.len() + 2 * frame_width(tag_of(element)),
    };
    elements.iter().map(|&element| 1 + data_len(element)).sum()
}

/// Writes `elements` between neighbours with the tags `before` and `after`. `out` has room for one more link.
#[inline]
pub fn encode<'a>(
    mut out: &mut [u8],
    mut before: u8,
    elements: impl Iterator<Item = Element<'a>>,
    after: u8,
) {
    for element in elements {
        let (tag, len) = (tag_of(element), encoded_len(&[element]));
        let (room, rest) = out.split_at_mut(len);
        room[0] = before ^ tag;
        match (element, frame_width(tag)) {
            (Element::Int(value), _) => write_int(&mut room[1..], value),
            (Element::Bytes(bytes), 0) => room[1..].copy_from_slice(bytes),
            (Element::Bytes(bytes), frame) => {
                write_int(&mut room[1..][..frame], bytes.len() as i64);
                room[1 + frame..len - frame].copy_from_slice(bytes);
                write_int(&mut room[len - frame..], bytes.len() as i64);
            }
        }
        (out, before) = (rest, tag);
    }
    out[0] = before ^ after;
}

/// Adds an element to the run with which `out` ends.
#[inline(always)]
pub fn push_encoded(out: &mut Vec<u8>, element: Element<'_>) {
    let (tag, link) = (tag_of(element), out.len() - 1);
    match element {
        Element::Int(value) => {
            out.extend_from_slice(&value.to_le_bytes());
            out.truncate(link + 1 + usize::from(tag - MAX_SHORT));
        }
        Element::Bytes(bytes) if tag <= MAX_SHORT => out.extend_from_slice(bytes),
        Element::Bytes(_) => {
            let before = out[link];
            out.resize(link + 1 + encoded_len(&[element]), 0);
            return encode(&mut out[link..], before, std::iter::once(element), 0);
        }
    }
    out[link] ^= tag;
    out.push(tag);
}

/// An element that has not been decoded.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    tag: u8,
    data: &'a [u8],
}

impl<'a> Raw<'a> {
    #[inline(always)]
    pub fn decode(self) -> Element<'a> {
        match self.tag {
            ..=MAX_SHORT => Element::Bytes(self.data),
            LONG_16.. => {
                Element::Bytes(&self.data[frame_width(self.tag)..self.data.len() - frame_width(self.tag)])
            }
            _ => Element::Int(read_int(self.data)),
        }
    }

    #[inline(always)]
    fn is(self, tag: u8, element: Element<'_>) -> bool {
        self.tag == tag
            && match (self.decode(), element) {
                (Element::Bytes(own), Element::Bytes(other)) => same_bytes(own, other),
                (own, other) => own == other,
            }
    }
}

/// A place between two elements.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    offset: usize,
    tag_before: u8,
}

/// Some neighbouring elements of a run, or all of them. Iterating takes them off either end.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    bytes: &'a [u8],
    span: Span,
    is_outgrown: bool,
}

/// Which elements those are, without the borrow. It holds until the run is next edited.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: Cursor,
    end: Cursor,
    len: usize,
}

impl Span {
    #[inline]
    pub fn is_at_start(self) -> bool {
        self.start.offset == 0
    }

    /// The empty span just before this one.
    #[inline]
    pub fn front(self) -> Self {
        Self { end: self.start, len: 0, ..self }
    }

    #[inline]
    pub fn back(self) -> Self {
        Self { start: self.end, len: 0, ..self }
    }
}

impl Default for Run<'_> {
    fn default() -> Self {
        Self::new(&[0], 0)
    }
}

impl<'a> Run<'a> {
    /// An empty run in an item: a count of zero, and one link.
    pub const EMPTY_PAYLOAD: &'static [u8] = &[0; 3];

    #[inline(always)]
    pub fn new(bytes: &'a [u8], len: usize) -> Self {
        let offset = bytes.len() - 1;
        Self {
            bytes,
            span: Span { start: Cursor::default(), end: Cursor { offset, tag_before: bytes[offset] }, len },
            is_outgrown: false,
        }
    }

    /// In an item, a run follows the count of its elements.
    #[inline(always)]
    pub fn in_payload(payload: &'a [u8]) -> Self {
        let header = u16::from_le_bytes([payload[0], payload[1]]);
        Self { is_outgrown: header & OUTGROWN != 0, ..Self::new(&payload[2..], (header & !OUTGROWN).into()) }
    }

    #[inline]
    pub fn header(count: usize, is_outgrown: bool) -> [u8; 2] {
        assert!(count < OUTGROWN.into(), "the packed limits are bounded");
        (count as u16 | if is_outgrown { OUTGROWN } else { 0 }).to_le_bytes()
    }

    /// Whether the collection in an item has passed the configured limits, so that Redis would have made a table
    /// of it. It stays a run while it has [few entries](crate::PackedLimits::packs_anyway).
    #[inline(always)]
    pub fn is_outgrown(&self) -> bool {
        self.is_outgrown
    }

    #[inline(always)]
    pub fn span(&self) -> Span {
        self.span
    }

    #[inline]
    pub fn part(&self, span: Span) -> Self {
        Self { span, ..*self }
    }

    #[inline]
    pub fn is_at_end(&self, span: Span) -> bool {
        span.end.offset == self.span.end.offset
    }

    /// The bytes of a run that is no part of a longer one.
    #[inline]
    pub fn whole_bytes(&self) -> &'a [u8] {
        debug_assert_eq!(self.byte_len() + 1, self.bytes.len());
        self.bytes
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.span.end.offset - self.span.start.offset
    }

    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<Raw<'a>> {
        self.span.len = self.span.len.checked_sub(1)?;
        let Cursor { offset, tag_before } = self.span.start;
        let (tag, rest) = (self.bytes[offset] ^ tag_before, &self.bytes[offset + 1..]);
        let data = &rest[..width(tag, |frame| &rest[..frame])];
        self.span.start = Cursor { offset: offset + 1 + data.len(), tag_before: tag };
        Some(Raw { tag, data })
    }

    #[inline(always)]
    pub fn pop_back(&mut self) -> Option<Raw<'a>> {
        self.span.len = self.span.len.checked_sub(1)?;
        let Cursor { offset: end, tag_before: tag } = self.span.end;
        let start = end - width(tag, |frame| &self.bytes[end - frame..end]);
        self.span.end = Cursor { offset: start - 1, tag_before: self.bytes[start - 1] ^ tag };
        Some(Raw { tag, data: &self.bytes[start..end] })
    }

    /// The elements before `position`, and the rest. It is sought from the nearer end.
    #[inline]
    pub fn split_at(self, position: usize) -> (Self, Self) {
        let (mut before, mut after) = (self, self);
        if position <= self.len() / 2 {
            (0..position).for_each(|_| _ = after.pop_front());
            before.span = Span { end: after.span.start, len: position, ..self.span };
        } else {
            (position..self.len()).for_each(|_| _ = before.pop_back());
            after.span = Span { start: before.span.end, len: self.len() - position, ..self.span };
        }
        (before, after)
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.split_at(range.start).1.split_at(range.len()).0
    }

    /// As [`Self::slice`], for a caller that only takes elements off one end. The other end is not sought.
    #[inline]
    pub fn slice_to_read(self, range: Range<usize>, from_front: bool) -> Self {
        let mut part = if from_front { self.split_at(range.start).1 } else { self.split_at(range.end).0 };
        part.span.len = range.len();
        part
    }

    /// The elements before a span of this whole run, and those after it.
    pub fn around(self, span: Span) -> (Self, Self) {
        let mut after = self;
        while after.span.start.offset < span.start.offset {
            after.pop_front();
        }
        (self.split_at(self.len() - after.len()).0, after.split_at(span.len).1)
    }

    /// The `len` elements before a point of this whole run.
    #[inline]
    pub fn ending_at(self, point: Span, len: usize) -> Span {
        let mut before = self.part(Span { end: point.start, len, ..self.span });
        while before.pop_back().is_some() {}
        Span { start: before.span.end, end: point.start, len }
    }

    /// Finds the group of `arity` elements that starts with `first`.
    #[inline(always)]
    pub fn find(mut self, first: Element<'_>, arity: usize) -> Option<Self> {
        let tag = tag_of(first);
        loop {
            let start = self.span.start;
            let is_found = self.pop_front()?.is(tag, first);
            (1..arity).for_each(|_| _ = self.pop_front());
            if is_found {
                return Some(self.part(Span { start, end: self.span.start, len: arity }));
            }
        }
    }

    /// The groups of `arity` elements from the first one that fails `test`, which sees the first two of each.
    /// All that pass must come first, so it can be sought from either end.
    #[inline(always)]
    pub fn skip_groups(self, arity: usize, from_end: bool, test: impl Fn(Raw<'a>, Raw<'a>) -> bool) -> Self {
        let (mut kept, mut probe) = (self, self);
        if !from_end {
            while let (Some(first), Some(second)) = (probe.pop_front(), probe.pop_front())
                && test(first, second)
            {
                (2..arity).for_each(|_| _ = probe.pop_front());
                kept = probe;
            }
            return kept;
        }
        loop {
            (2..arity).for_each(|_| _ = probe.pop_back());
            match (probe.pop_back(), probe.pop_back()) {
                (Some(second), Some(first)) if !test(first, second) => kept = probe,
                _ => break,
            }
        }
        self.part(Span { start: kept.span.end, len: self.len() - kept.len(), ..self.span })
    }

    /// Takes a group of `arity` elements off the front.
    #[inline(always)]
    pub fn pop_group(&mut self, arity: usize) -> Option<Self> {
        let start = self.span.start;
        (0..arity).try_for_each(|_| self.pop_front().map(drop))?;
        Some(self.part(Span { start, end: self.span.start, len: arity }))
    }

    /// Its entries of `arity` elements each.
    #[inline]
    pub fn groups(mut self, arity: usize) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || self.pop_group(arity))
    }

    /// The first two elements. There must be so many.
    #[inline(always)]
    pub fn pair(mut self) -> (Element<'a>, Element<'a>) {
        self.next().zip(self.next()).expect("elements come in whole groups")
    }
}

impl<'a> Iterator for Run<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.pop_front().map(Raw::decode)
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.span.len, Some(self.span.len))
    }
}

impl DoubleEndedIterator for Run<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.pop_back().map(Raw::decode)
    }
}

impl ExactSizeIterator for Run<'_> {}

/// Somewhere that a run is kept: a page, or an item.
pub trait RunMut {
    fn run(&self) -> Run<'_>;

    /// Replaces the bytes `removed` with `len` others, after which the run has `count` elements.
    fn splice(&mut self, removed: Range<usize>, len: usize, count: usize, fill: impl FnOnce(&mut [u8]));

    /// Replaces the elements of `span`.
    #[inline]
    fn replace(&mut self, span: Span, elements: &[Element<'_>]) {
        self.replace_with(span, elements.iter().copied(), encoded_len(elements));
    }

    /// Adds the elements of another run at the end.
    fn append(&mut self, other: Run<'_>) {
        self.replace_with(self.run().span().back(), other, other.byte_len());
    }

    #[inline]
    fn replace_with<'a>(
        &mut self,
        span: Span,
        elements: impl ExactSizeIterator<Item = Element<'a>>,
        byte_len: usize,
    ) {
        let run = self.run();
        let tag_after = run.bytes[span.end.offset] ^ span.end.tag_before;
        let count = run.len() - span.len + elements.len();
        let fill = |out: &mut [u8]| encode(out, span.start.tag_before, elements, tag_after);
        self.splice(span.start.offset..span.end.offset + 1, byte_len + 1, count, fill);
    }
}
