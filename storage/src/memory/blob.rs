//! A byte string too large for the slab.

use std::ops::{Deref, Range};

use triomphe::Arc;

use super::{Reclaimer, allocation_bytes, note_unshared, roomy_len};

/// Part of a shared buffer. Cloning is cheap, and a clone never changes: a write copies first.
/// So a value is sent to clients, and taken from a request, without being copied.
#[derive(Clone, Debug)]
pub struct Blob {
    buffer: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl From<Vec<u8>> for Blob {
    fn from(buffer: Vec<u8>) -> Self {
        Self { range: 0..buffer.len(), buffer: Arc::new(buffer) }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Blob {
    /// A blob of `part` that keeps this buffer, if `part` lies in it and a copy would be little smaller.
    pub fn share(&self, part: &[u8]) -> Option<Self> {
        let start = part.as_ptr().addr().checked_sub(self.buffer.as_slice().as_ptr().addr())?;
        let range = start..start + part.len();
        let fills_buffer = part.len() >= self.buffer.capacity() / 16 * 15;
        (range.end <= self.buffer.len() && fills_buffer).then(|| Self { buffer: self.buffer.clone(), range })
    }

    /// The bytes from `start` on. What is left of the buffer is freed, unless another blob keeps it.
    pub fn into_tail(self, start: usize, reclaimer: &mut Reclaimer) -> Vec<u8> {
        let tail = self.range.start + start..self.range.end;
        match Arc::try_unwrap(self.buffer) {
            Ok(buffer) if tail == (0..buffer.len()) => buffer,
            Ok(buffer) => {
                let (tail, capacity) = (buffer[tail].to_vec(), buffer.capacity());
                reclaimer.discard_buffer(buffer, capacity);
                tail
            }
            Err(shared) => shared[tail].to_vec(),
        }
    }

    #[inline]
    pub(crate) fn prefetch_owner(&self) {
        super::prefetch(Arc::as_ptr(&self.buffer));
    }

    pub(crate) fn can_grow_in_place(&self, added_bytes: usize) -> bool {
        self.buffer.is_unique() && self.range.end + added_bytes <= self.buffer.capacity()
    }

    pub fn memory_bytes(&self) -> usize {
        allocation_bytes(size_of::<Vec<u8>>() + size_of::<usize>()) + allocation_bytes(self.buffer.capacity())
    }

    /// Replaces `removed` with `len` bytes, and returns them. Those past the old end are zero.
    pub(crate) fn splice(&mut self, removed: Range<usize>, len: usize) -> &mut [u8] {
        let (old_len, new_len) = (self.len(), self.len() - removed.len() + len);
        let spare = self.buffer.capacity() - self.range.start;
        if !self.buffer.is_unique() || new_len > 2 * spare || new_len < spare / 4 {
            if !self.buffer.is_unique() {
                note_unshared(self.memory_bytes());
            }
            let buffer = if new_len <= old_len {
                self.to_vec()
            } else {
                // Zeroed memory comes untouched from the system, so a sparse bitmap costs nothing to make.
                let mut buffer = vec![0; new_len];
                buffer[..old_len].copy_from_slice(self);
                buffer
            };
            *self = Self { buffer: Arc::new(buffer), range: 0..old_len };
        } else if new_len > old_len {
            let buffer = Arc::make_mut(&mut self.buffer);
            buffer.truncate(self.range.end);
            if self.range.start + new_len > buffer.capacity() {
                buffer.reserve_exact(roomy_len(self.range.start + new_len) - buffer.len());
            }
            buffer.resize(self.range.start + new_len, 0);
        }
        self.range.end = self.range.start + new_len;
        let bytes = &mut Arc::make_mut(&mut self.buffer)[self.range.start..];
        if len != removed.len() {
            bytes.copy_within(removed.end..old_len, removed.start + len);
        }
        &mut bytes[removed.start..][..len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_shares_the_buffer_only_if_it_lies_in_it_and_nearly_fills_it() {
        let whole = Blob::from(vec![7; 1000]);
        assert!(std::ptr::eq(&*whole.share(&whole[20..990]).unwrap(), &whole[20..990]));
        assert!(whole.share(&whole[20..500]).is_none() && whole.share(&[7; 990]).is_none());
    }
}
