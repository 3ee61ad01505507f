//! Writes replies in the client's RESP version.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;

use crate::double::DoubleText;
use crate::output::{Mark, Output};

/// Room for a type byte, any 64-bit number and two CRLFs.
pub(crate) const FRAME_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A client's output, and the version to write it in. Handlers say what a reply means
/// (a map, a double), and this picks the form.
#[derive(Default)]
pub struct Reply {
    output: Output,
    pub version: Version,
}

impl Deref for Reply {
    type Target = Output;

    #[inline]
    fn deref(&self) -> &Output {
        &self.output
    }
}

impl DerefMut for Reply {
    #[inline]
    fn deref_mut(&mut self) -> &mut Output {
        &mut self.output
    }
}

impl Reply {
    pub fn in_version(version: Version) -> Self {
        Self { version, output: Output::default() }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.version == Version::Resp3
    }

    /// Bytes that are already in RESP form.
    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.output.write(
            bytes.len(),
            #[inline(always)]
            |room| put(room, 0, bytes),
        );
    }

    /// The same, without a copy.
    pub fn raw_shared(&mut self, bytes: Bytes) {
        self.push_shared(bytes);
    }

    #[inline(always)]
    fn length(&mut self, sign: u8, len: usize) {
        self.output.write(
            FRAME_BYTES,
            #[inline(always)]
            |room| put_length(room, sign, len),
        );
    }

    /// A line break in the text would end the reply early, so it becomes a space.
    fn line(&mut self, sign: u8, text: &[u8]) {
        self.output.write(text.len() + 3, |room| {
            room[0] = sign;
            for (to, &byte) in room[1..].iter_mut().zip(text) {
                *to = if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
            }
            put(room, 1 + text.len(), b"\r\n")
        });
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(natural) => self.length(b':', natural),
            Err(_) => self.line(b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    /// A length or a number of things, as an integer.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.length(b':', count);
    }

    /// Yes or no, as the integer 1 or 0.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.output.write(
            bytes.len() + FRAME_BYTES,
            #[inline(always)]
            |room| put_bulk(room, bytes),
        );
    }

    /// An integer's digits, as a bulk string.
    #[inline]
    pub fn bulk_int(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    /// A bulk string that is sent from where it lies.
    pub fn bulk_shared(&mut self, bytes: Bytes) {
        self.open_bulk(bytes.len());
        self.output.push_shared(bytes);
        self.close_bulk();
    }

    /// Opens a bulk string; `len` raw bytes must follow, and then [`Self::close_bulk`].
    pub fn open_bulk(&mut self, len: usize) {
        self.length(b'$', len);
    }

    pub fn close_bulk(&mut self) {
        self.raw(b"\r\n");
    }

    /// Makes a bulk string of the `len` raw bytes written since `start`.
    pub fn bulk_since(&mut self, start: Mark, len: usize) {
        self.length_at(start, b'$', len);
        self.close_bulk();
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Text for people to read, such as `INFO`'s.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.length(b'=', text.len() + 4);
        for part in [b"txt:", text, b"\r\n"] {
            self.raw(part);
        }
    }

    #[inline]
    pub fn double(&mut self, value: f64) {
        let text = DoubleText::new(value);
        if self.is_resp3() { self.line(b',', &text) } else { self.bulk(&*text) }
    }

    #[inline]
    pub fn null(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"$-1\r\n") }
    }

    #[inline]
    pub fn null_array(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"*-1\r\n") }
    }

    /// Opens an array; `len` replies must follow.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.length(b'*', len);
    }

    /// Opens a map; `len` keys, each with its value, must follow.
    #[inline]
    pub fn map(&mut self, len: usize) {
        if self.is_resp3() { self.length(b'%', len) } else { self.array(len * 2) }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        self.length(self.set_sign(), len);
    }

    /// Opens something that the client did not ask for, such as a message; `len` parts must follow.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.length(self.push_sign(), len);
    }

    #[inline]
    pub fn encoded_push(&mut self, push: &Push) {
        let sign = self.push_sign();
        self.output.write(push.frame.len(), |room| {
            let len = put_short(room, 0, &push.frame);
            room[0] = sign;
            len
        });
        if let Some(payload) = &push.long_payload {
            self.bulk_shared(payload.clone());
        }
    }

    /// As [`Self::raw`], for a push that was written before the client's version was known.
    pub fn raw_push(&mut self, bytes: &[u8]) {
        match bytes {
            [b'>', rest @ ..] => [&[self.push_sign()], rest].iter().for_each(|part| self.raw(part)),
            _ => self.raw(bytes),
        }
    }

    #[inline]
    fn push_sign(&self) -> u8 {
        if self.is_resp3() { b'>' } else { b'*' }
    }

    fn set_sign(&self) -> u8 {
        if self.is_resp3() { b'~' } else { b'*' }
    }

    /// Makes an array of the `len` replies written since `start`, for when the length is not known ahead.
    pub fn array_since(&mut self, start: Mark, len: usize) {
        self.length_at(start, b'*', len);
    }

    /// As [`Self::map`], for the keys and values written since `start`.
    pub fn map_since(&mut self, start: Mark, len: usize) {
        if self.is_resp3() { self.length_at(start, b'%', len) } else { self.array_since(start, len * 2) }
    }

    pub fn set_since(&mut self, start: Mark, len: usize) {
        self.length_at(start, self.set_sign(), len);
    }

    /// Puts a bulk string before the replies written since `start`, for when it is known only after them.
    pub fn bulk_at(&mut self, start: Mark, bytes: impl AsRef<[u8]>) {
        let mut framed = vec![0; bytes.as_ref().len() + FRAME_BYTES];
        let len = put_bulk(&mut framed, bytes.as_ref());
        self.output.insert_at(start, &framed[..len]);
    }

    fn length_at(&mut self, start: Mark, sign: u8, len: usize) {
        let mut line = [0; FRAME_BYTES];
        let line_len = put_length(&mut line, sign, len);
        self.output.insert_at(start, &line[..line_len]);
    }
}

/// A push of bulk strings, encoded once for any number of clients of either version.
#[derive(Default)]
pub struct Push {
    frame: Vec<u8>,
    /// The last string, if it is worth sharing instead of copying. It is not in `frame` then.
    long_payload: Option<Bytes>,
}

impl Push {
    const LONG_BYTES: usize = 4096;

    /// The payload must be the same in every call, until [`Self::forget_payload`].
    #[inline]
    pub fn encode(&mut self, head: &[&[u8]], payload: &[u8]) {
        let is_long = payload.len() >= Self::LONG_BYTES;
        if is_long && self.long_payload.is_none() {
            self.long_payload = Some(Bytes::copy_from_slice(payload));
        }
        let parts = head.iter().copied().chain((!is_long).then_some(payload));
        self.frame.resize(parts.clone().map(|part| part.len() + FRAME_BYTES).sum::<usize>() + FRAME_BYTES, 0);
        let start = put_length(&mut self.frame, b'>', head.len() + 1);
        let len = parts.fold(start, |at, part| at + put_bulk(&mut self.frame[at..], part));
        self.frame.truncate(len);
    }

    #[inline]
    pub fn forget_payload(&mut self) {
        self.long_payload = None;
        if self.frame.capacity() > 4 * Self::LONG_BYTES {
            self.frame = Vec::new();
        }
    }
}

#[inline(always)]
pub(crate) fn put(room: &mut [u8], at: usize, bytes: &[u8]) -> usize {
    room[at..][..bytes.len()].copy_from_slice(bytes);
    at + bytes.len()
}

/// Like the others here, this writes at the start of `room` and returns how much it wrote.
#[inline(always)]
pub(crate) fn put_length(room: &mut [u8], sign: u8, len: usize) -> usize {
    let digit = |value: u8| b'0' + value;
    match len {
        0..10 => put(room, 0, &[sign, digit(len as u8), b'\r', b'\n']),
        10..100 => put(room, 0, &[sign, digit(len as u8 / 10), digit(len as u8 % 10), b'\r', b'\n']),
        _ => put_long_length(room, sign, len),
    }
}

#[inline(never)]
fn put_long_length(room: &mut [u8], sign: u8, len: usize) -> usize {
    room[0] = sign;
    let end = put_short(room, 1, itoa::Buffer::new().format(len).as_bytes());
    put(room, end, b"\r\n")
}

/// As [`put`], without a call for the few bytes that most strings have.
#[inline(always)]
pub(crate) fn put_short(room: &mut [u8], at: usize, bytes: &[u8]) -> usize {
    #[inline(always)]
    fn put_ends<const N: usize>(to: &mut [u8], bytes: &[u8]) {
        put(to, 0, &bytes[..N]);
        put(to, bytes.len() - N, &bytes[bytes.len() - N..]);
    }
    let to = &mut room[at..][..bytes.len()];
    match bytes.len() {
        65.. => to.copy_from_slice(bytes),
        32.. => put_ends::<32>(to, bytes),
        16.. => put_ends::<16>(to, bytes),
        8.. => put_ends::<8>(to, bytes),
        4.. => put_ends::<4>(to, bytes),
        2.. => put_ends::<2>(to, bytes),
        1 => to[0] = bytes[0],
        0 => {}
    }
    at + bytes.len()
}

#[inline(always)]
pub(crate) fn put_bulk(room: &mut [u8], bytes: &[u8]) -> usize {
    let start = put_length(room, b'$', bytes.len());
    let end = put_short(room, start, bytes);
    put(room, end, b"\r\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(version: Version) -> String {
        let mut reply = Reply { version, ..Reply::default() };
        let start = reply.mark();
        reply.map(1);
        reply.bulk_shared(Bytes::from_static(b"key"));
        reply.double(1.5);
        reply.set(1);
        reply.int(-120);
        reply.null_array();
        reply.verbatim("hi");
        reply.error("ERR a\r\nb");
        reply.array_since(start, 5);
        reply.pieces().map(|piece| String::from_utf8_lossy(&piece).replace("\r\n", "|")).collect()
    }

    #[test]
    fn each_version_gets_its_own_forms() {
        assert_eq!(written(Version::Resp2), "*5|*2|$3|key|$3|1.5|*1|:-120|*-1|$2|hi|-ERR a  b|");
        assert_eq!(written(Version::Resp3), "*5|%1|$3|key|,1.5|~1|:-120|_|=6|txt:hi|-ERR a  b|");
    }
}
