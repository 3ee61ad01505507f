//! The bytes that a client has sent and that have not been run yet.
//!
//! Reads normally land in one buffer that all clients take turns with. A client keeps memory of its own
//! only for an unfinished request, or for a backlog while it is not being served.

use std::collections::VecDeque;
use std::mem;

use slabline_protocol::{Limits, Partial};

use super::Progress;

/// The most that one read takes, unless it is filling a large request.
const READ_BYTES: usize = 128 * 1024;

/// From this size on, copying a value costs more than giving it a buffer of its own.
pub(super) const LARGE_REQUEST_BYTES: usize = 32 * 1024;

/// The most that is set aside for a request before any of it has arrived.
const MAX_EXPECTED_BYTES: usize = 2 << 20;

/// Room after a large argument, so that a few options behind it do not move it.
const TRAILER_BYTES: usize = 256;

/// How many times larger than what has arrived a request's buffer may be. The rest is address space
/// alone, so an announced length costs no memory.
const MAX_GROWTH: usize = 512;

#[derive(Default)]
pub struct Input {
    pub(super) buffer: Vec<u8>,
    /// Where the first request that has not been run begins.
    pub(super) start: usize,
    /// Set when that request is known to be unfinished.
    pub(super) partial: Option<Partial>,
    /// What arrived while whole requests were still waiting, in pieces so that it is never copied to grow.
    backlog: VecDeque<Vec<u8>>,
    backlog_bytes: usize,
    /// The size of the last large request. The next is likely to be the same, and is read into a buffer that
    /// its value can keep.
    pub(super) expected_bytes: usize,
}

impl Input {
    #[inline]
    pub fn len(&self) -> usize {
        self.buffer.len() - self.start + self.backlog_bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.buffer.len() + self.backlog_bytes
    }

    /// Whether nothing more can be run until more is read.
    #[inline]
    pub fn is_starved(&self) -> bool {
        self.front_is_starved() && self.backlog.is_empty()
    }

    #[inline]
    fn front_is_starved(&self) -> bool {
        self.start == self.buffer.len() || self.partial.is_some()
    }

    /// Whether the buffer was made for one large request, whose value may then keep it.
    #[inline]
    pub(super) fn is_dedicated(&self) -> bool {
        self.start == 0
            && self.buffer.capacity() != READ_BYTES
            && self.buffer.capacity() >= LARGE_REQUEST_BYTES
    }

    pub fn large_request(&self) -> Option<&[u8]> {
        self.is_dedicated().then_some(&self.buffer)
    }

    /// Takes a large request away. Reading may go on, but nothing may run until it is back.
    pub fn lend_buffer(&mut self) -> Vec<u8> {
        (self.partial, self.expected_bytes) = (None, 0);
        mem::take(&mut self.buffer)
    }

    /// Takes the first piece of what has arrived, which need not be requests.
    pub fn take_front(&mut self) -> Vec<u8> {
        self.refill();
        let start = mem::replace(&mut self.start, self.buffer.len());
        self.buffer[start..].to_vec()
    }

    /// Puts bytes that were lent or taken in front of all that has arrived since.
    pub fn put_back(&mut self, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let mut arrived = mem::replace(&mut self.buffer, bytes);
        arrived.drain(..mem::take(&mut self.start));
        if !arrived.is_empty() {
            self.backlog_bytes += arrived.len();
            self.backlog.push_front(arrived);
        }
    }

    /// Keeps more from being read for an unfinished request, until it is next looked at.
    pub fn stop_reading(&mut self) {
        self.partial = None;
    }

    /// Lets `read` append to a buffer, within the room that it has.
    #[inline]
    pub fn receive<T>(&mut self, spare: &mut Vec<u8>, read: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.is_starved() {
            self.make_room(spare);
            return read(&mut self.buffer);
        }
        spare.reserve_exact(READ_BYTES);
        let outcome = read(spare);
        self.backlog_bytes += spare.len();
        match self.backlog.back_mut() {
            Some(last) if last.len() + spare.len() <= READ_BYTES => last.extend_from_slice(spare),
            _ if spare.is_empty() => {}
            _ => self.backlog.push_back(spare.clone()),
        }
        spare.clear();
        outcome
    }

    #[inline]
    fn make_room(&mut self, spare: &mut Vec<u8>) {
        let len = self.buffer.len() - self.start;
        if len < TRAILER_BYTES * 2 && self.expected_bytes > 0 && !self.is_dedicated() {
            let mut own = Vec::with_capacity(self.expected_bytes.min(MAX_EXPECTED_BYTES) + TRAILER_BYTES);
            own.extend_from_slice(&self.buffer[self.start..]);
            (self.buffer, self.start) = (own, 0);
        } else if len <= READ_BYTES / 2 && !self.is_dedicated() {
            let mut shared = mem::take(spare);
            shared.reserve_exact(READ_BYTES);
            shared.extend_from_slice(&self.buffer[self.start..]);
            (self.buffer, self.start) = (shared, 0);
        } else {
            self.grow(1);
        }
    }

    /// Makes room for at least `more` bytes of an unfinished request.
    fn grow(&mut self, more: usize) {
        self.buffer.drain(..mem::take(&mut self.start));
        let len = self.buffer.len();
        if self.buffer.capacity() - len >= more {
            return;
        }
        let needed = self.partial.map_or(0, |partial| partial.needed_bytes());
        let mut wanted = if needed > len + len / 4 { needed + TRAILER_BYTES } else { len + len / 2 };
        // Stepping down from the final size keeps the last copy to a small part of it.
        while wanted > len * MAX_GROWTH {
            wanted /= MAX_GROWTH;
        }
        self.buffer.reserve_exact(wanted.max(len + more) - len);
    }

    /// What the client does next, once all that could be run has been.
    #[inline]
    pub(super) fn progress(&self) -> Progress {
        if self.is_starved() { Progress::Starved } else { Progress::Yielded }
    }

    /// Whether parsing the buffer may give a request, or an error.
    #[inline]
    pub(super) fn has_request(&mut self, limits: &Limits) -> bool {
        self.refill();
        let Some(partial) = &mut self.partial else { return true };
        self.start += partial.skip(self.buffer.len() - self.start);
        partial.advance(&self.buffer[self.start..], limits)
    }

    /// Moves the next piece of the backlog into the buffer, if the buffer needs it.
    #[inline]
    fn refill(&mut self) {
        if !self.front_is_starved() {
            return;
        }
        let Some(piece) = self.backlog.pop_front() else { return };
        self.backlog_bytes -= piece.len();
        if self.start == self.buffer.len() {
            (self.buffer, self.start) = (piece, 0);
        } else {
            self.grow(piece.len());
            self.buffer.extend_from_slice(&piece);
        }
    }

    /// Gives the shared buffer back, keeping only what has not been run.
    #[inline]
    pub fn return_buffer(&mut self, spare: &mut Vec<u8>) {
        let is_shared = spare.capacity() == 0 && self.buffer.capacity() == READ_BYTES;
        if is_shared || self.start == self.buffer.len() {
            let rest = self.buffer[mem::take(&mut self.start)..].to_vec();
            let mut used = mem::replace(&mut self.buffer, rest);
            if is_shared {
                used.clear();
                *spare = used;
            }
        }
        if self.backlog.is_empty() {
            self.backlog.shrink_to_fit();
        }
    }
}
