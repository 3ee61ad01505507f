//! The bytes that a client has yet to be sent.
//!
//! Replies are written into an open buffer. When that is full it is queued and another begins,
//! so a long reply is never copied to grow, and large values are queued by reference.

use std::any::Any;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;

use bytes::Bytes;

const FULL_BUFFER_BYTES: usize = 128 * 1024;

enum Segment {
    Owned(Vec<u8>),
    Shared(Bytes),
    /// Stands for bytes that are yet to be made, and holds whatever will make them.
    Deferred(Box<dyn Any + Send>),
}

impl Segment {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            Self::Deferred(_) => &[],
        }
    }

    fn memory_bytes(&self) -> usize {
        match self {
            Self::Owned(bytes) => bytes.capacity(),
            Self::Shared(bytes) => bytes.len(),
            Self::Deferred(_) => 0,
        }
    }

    fn is_deferred(&self) -> bool {
        matches!(self, Self::Deferred(_))
    }

    fn into_maker(self) -> Option<Box<dyn Any + Send>> {
        if let Self::Deferred(maker) = self { Some(maker) } else { None }
    }
}

/// A place in the output. It holds until the next bytes are sent.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    segment: usize,
    offset: usize,
}

pub struct Output {
    /// Initialised to its full size, so that a reply checks for room once and then writes by position.
    open: Vec<u8>,
    open_len: usize,
    queue: VecDeque<Segment>,
    deferred_count: usize,
    queued_bytes: usize,
    queued_memory_bytes: usize,
    /// How much of the first segment, or of the open buffer if there is none, has been sent.
    sent_bytes: usize,
    limit_bytes: usize,
    overflowed: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            open: Vec::new(),
            open_len: 0,
            queue: VecDeque::new(),
            deferred_count: 0,
            queued_bytes: 0,
            queued_memory_bytes: 0,
            sent_bytes: 0,
            limit_bytes: usize::MAX,
            overflowed: false,
        }
    }
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.queued_bytes + self.open_len - self.sent_bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && self.deferred_count == 0
    }

    /// Whether more than about `len` bytes are unsent, or some are yet to be made, or were thrown away.
    #[inline(always)]
    pub fn is_longer_than(&self, len: usize) -> bool {
        (self.queued_bytes > len) | (self.deferred_count > 0) | self.overflowed
    }

    pub fn memory_bytes(&self) -> usize {
        self.queued_memory_bytes + self.open.capacity()
    }

    /// Past this length the output is thrown away, even in the middle of a reply.
    pub fn set_limit(&mut self, limit_bytes: usize) {
        self.limit_bytes = limit_bytes;
    }

    /// Whether the limit was passed. Nothing more can be sent then, so the client must go.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    /// Gives `fill` room for `max_len` bytes. It returns how many it wrote.
    #[inline(always)]
    pub(crate) fn write(&mut self, max_len: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        let start = self.open_len;
        match self.open.get_mut(start..start + max_len) {
            Some(room) => self.open_len = start + fill(room),
            None => self.grow_and_write(max_len, fill),
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_and_write(&mut self, max_len: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        self.make_room(max_len);
        self.open_len += fill(&mut self.open[self.open_len..][..max_len]);
    }

    fn make_room(&mut self, len: usize) {
        if self.open_len + len <= FULL_BUFFER_BYTES {
            return self.open.resize((self.open_len + len).next_power_of_two(), 0);
        }
        // Not zeros, for which the allocator would give its pages back and take a fault on each.
        let mut full = mem::replace(&mut self.open, vec![b' '; len.max(FULL_BUFFER_BYTES)]);
        full.truncate(mem::take(&mut self.open_len));
        self.enqueue(Segment::Owned(full));
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.write(bytes.len(), |room| {
            room.copy_from_slice(bytes);
            bytes.len()
        });
    }

    pub(crate) fn push_shared(&mut self, bytes: Bytes) {
        self.push(Segment::Shared(bytes));
    }

    /// Leaves a place for bytes that [`Self::fill_deferred`] will put there. Nothing behind it is sent until then.
    pub fn defer(&mut self, maker: Box<dyn Any + Send>) {
        self.push(Segment::Deferred(maker));
    }

    fn push(&mut self, segment: Segment) {
        let before = self.take_open();
        self.enqueue(before);
        self.enqueue(segment);
    }

    /// A copy, so that a buffer of mostly spare room is not queued.
    fn take_open(&mut self) -> Segment {
        Segment::Owned(self.open[..mem::take(&mut self.open_len)].to_vec())
    }

    #[inline]
    pub fn has_deferred(&self) -> bool {
        self.deferred_count > 0
    }

    /// What will make each of the deferred parts, in order.
    pub fn deferred(&mut self) -> impl Iterator<Item = &mut (dyn Any + Send)> {
        self.queue.iter_mut().filter_map(|segment| {
            if let Segment::Deferred(maker) = segment { Some(&mut **maker) } else { None }
        })
    }

    /// What will make the first deferred part.
    pub fn first_deferred(&mut self) -> Option<&mut (dyn Any + Send)> {
        self.has_deferred().then(|| self.deferred().next())?
    }

    /// Moves all of `made`, which has sent and deferred nothing, in front of the first deferred part.
    /// If `is_last`, that part is complete, and its maker is returned.
    pub fn fill_deferred(&mut self, made: &mut Self, is_last: bool) -> Option<Box<dyn Any + Send>> {
        debug_assert!(!made.has_deferred());
        let mut position = self.queue.iter().position(Segment::is_deferred)?;
        let last = made.take_open();
        for segment in made.queue.drain(..).chain([last]).filter(|segment| !segment.bytes().is_empty()) {
            self.remember(&segment);
            self.queue.insert(position, segment);
            position += 1;
        }
        (made.queued_bytes, made.queued_memory_bytes) = (0, 0);
        let finished = is_last.then(|| self.queue.remove(position)).flatten();
        finished.iter().for_each(|segment| self.forget(segment));
        self.obey_limit();
        finished.and_then(Segment::into_maker)
    }

    /// Moves the first buffer of `gathered`, which has sent nothing, here. False if that was its last.
    pub fn take_buffer_of(&mut self, gathered: &mut Self) -> bool {
        let Some(segment) = gathered.queue.pop_front() else {
            self.write_bytes(&gathered.open[..mem::take(&mut gathered.open_len)]);
            return false;
        };
        gathered.forget(&segment);
        self.push(segment);
        true
    }

    fn remember(&mut self, segment: &Segment) {
        self.queued_bytes += segment.bytes().len();
        self.queued_memory_bytes += segment.memory_bytes();
        self.deferred_count += usize::from(segment.is_deferred());
    }

    fn enqueue(&mut self, segment: Segment) {
        if !self.overflowed || segment.is_deferred() {
            self.remember(&segment);
            self.queue.push_back(segment);
            self.obey_limit();
        }
    }

    /// Makers stay, because they may take long to free.
    fn obey_limit(&mut self) {
        if self.len() > self.limit_bytes {
            self.queue.retain(Segment::is_deferred);
            (self.open_len, self.sent_bytes, self.queued_bytes, self.queued_memory_bytes) = (0, 0, 0, 0);
            (self.overflowed, self.limit_bytes) = (true, usize::MAX);
        }
    }

    fn forget(&mut self, segment: &Segment) {
        self.queued_bytes -= segment.bytes().len();
        self.queued_memory_bytes -= segment.memory_bytes();
        self.deferred_count -= usize::from(segment.is_deferred());
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { segment: self.queue.len(), offset: self.open_len }
    }

    pub(crate) fn insert_at(&mut self, mark: Mark, bytes: &[u8]) {
        if self.overflowed {
            return;
        }
        let insert = |buffer: &mut Vec<u8>, used_len: usize| {
            let missing = (used_len + bytes.len()).saturating_sub(buffer.len());
            buffer.reserve_exact(missing);
            buffer.resize(buffer.len() + missing, 0);
            buffer.copy_within(mark.offset..used_len, mark.offset + bytes.len());
            buffer[mark.offset..][..bytes.len()].copy_from_slice(bytes);
        };
        if let Some(Segment::Owned(buffer)) = self.queue.get_mut(mark.segment) {
            self.queued_memory_bytes -= buffer.capacity();
            insert(buffer, buffer.len());
            self.queued_memory_bytes += buffer.capacity();
            self.queued_bytes += bytes.len();
        } else {
            insert(&mut self.open, self.open_len);
            self.open_len += bytes.len();
        }
    }

    /// Takes back everything written since `mark`, and returns the makers of what was deferred.
    pub fn discard_since(&mut self, mark: Mark) -> Vec<Box<dyn Any + Send>> {
        let mut makers = Vec::new();
        while self.queue.len() > mark.segment {
            let Some(segment) = self.queue.pop_back() else { break };
            self.forget(&segment);
            match segment {
                Segment::Owned(buffer) => self.open = buffer,
                other => makers.extend(other.into_maker()),
            }
        }
        self.open_len = self.open.len().min(mark.offset);
        makers
    }

    /// All that is unsent, if it lies in one piece.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        self.queue.is_empty().then(|| &self.open[self.sent_bytes..self.open_len])
    }

    /// The unsent bytes, in order, up to any that are yet to be made.
    pub fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let mut skip = self.sent_bytes;
        let open = (self.deferred_count == 0).then(|| &self.open[..self.open_len]);
        let pieces =
            self.queue.iter().take_while(|segment| !segment.is_deferred()).map(Segment::bytes).chain(open);
        pieces.map(move |piece| IoSlice::new(&piece[mem::take(&mut skip)..]))
    }

    /// Drops the first `len` unsent bytes. Shared values that are done with go to `release`.
    #[inline]
    pub fn advance(&mut self, len: usize, mut release: impl FnMut(Bytes)) {
        self.sent_bytes += len;
        while let Some(segment) =
            self.queue.pop_front_if(|first| first.bytes().len() <= self.sent_bytes && !first.is_deferred())
        {
            self.sent_bytes -= segment.bytes().len();
            self.forget(&segment);
            if let Segment::Shared(bytes) = segment {
                release(bytes);
            }
        }
        if self.is_empty() {
            (self.open_len, self.sent_bytes) = (0, 0);
        }
    }

    /// Writes into `spare`, a buffer that all clients take turns with, if nothing is waiting.
    #[inline]
    pub fn borrow_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.open_len == 0 {
            self.open = mem::take(spare);
            self.open.resize(FULL_BUFFER_BYTES, 0);
        }
    }

    /// Gives the open buffer back and keeps only what is unsent, so idle clients hold no memory.
    #[inline]
    pub fn return_buffer(&mut self, spare: &mut Vec<u8>) {
        if spare.is_empty() && self.open.len() == FULL_BUFFER_BYTES {
            let unsent = self.open[..self.open_len].to_vec();
            *spare = mem::replace(&mut self.open, unsent);
        } else if self.open_len == 0 {
            self.open = Vec::new();
        }
        if self.queue.is_empty() {
            self.queue.shrink_to_fit();
        }
    }
}

impl io::Write for Output {
    /// Takes what fits, so that no buffer is queued part empty.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(FULL_BUFFER_BYTES - self.open_len % FULL_BUFFER_BYTES);
        self.write_bytes(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn unsent(output: &Output) -> Vec<u8> {
        output.pieces().map(|piece| piece.to_vec()).collect::<Vec<_>>().concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn output_matches_one_long_buffer(steps in prop::collection::vec((0u8..9, 0usize..90_000), 0..40)) {
            let (mut output, mut model, mut spare, mut mark) = (Output::default(), vec![], vec![], None);
            for (fill, (step, len)) in (0u8..).zip(steps) {
                let bytes = vec![fill; len];
                match (step, mark) {
                    (0..=2, _) => output.write(len, |room| { room.fill(fill); len }),
                    (3, _) => output.push_shared(bytes.clone().into()),
                    (4, _) => mark = Some((output.mark(), model.len())),
                    (5, Some((place, at))) => {
                        output.insert_at(place, b"*3");
                        model.splice(at..at, *b"*3");
                    }
                    (6, Some((place, at))) => {
                        output.discard_since(place);
                        model.truncate(at);
                    }
                    _ => {
                        output.advance(model.drain(..len.min(model.len())).len(), drop);
                        output.return_buffer(&mut spare);
                        output.borrow_buffer(&mut spare);
                        mark = None;
                    }
                }
                if step <= 3 {
                    model.extend_from_slice(&bytes);
                }
                prop_assert_eq!(output.len(), model.len());
                prop_assert!(unsent(&output) == model);
            }
        }
    }

    #[test]
    fn nothing_passes_a_deferred_part() {
        let put = |output: &mut Output, byte: u8| output.write_bytes(&[byte]);
        let (mut output, mut made) = (Output::default(), Output::default());
        put(&mut output, b'a');
        output.defer(Box::new(1));
        put(&mut output, b'd');
        let mark = output.mark();
        output.defer(Box::new(2));
        assert_eq!(output.discard_since(mark).len(), 1);
        for (byte, is_last, expected) in [(b'b', false, "ab"), (b'c', true, "cd")] {
            put(&mut made, byte);
            assert_eq!(output.fill_deferred(&mut made, is_last).is_some(), is_last);
            assert_eq!(unsent(&output), expected.as_bytes());
            output.advance(expected.len(), drop);
        }
        assert!(output.is_empty());
    }

    #[test]
    fn output_past_the_limit_is_not_kept() {
        let mut output = Output::default();
        output.set_limit(1 << 20);
        for _ in 0..1000 {
            output.write(10_000, |room| room.len());
            assert!(output.memory_bytes() < 2 << 20);
        }
        assert!(output.has_overflowed());
    }
}
