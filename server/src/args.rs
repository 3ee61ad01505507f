//! A cursor over a request's arguments.

use std::ops::Deref;

use slabline_storage::{Key, KeyHash, parse_int};

use crate::error::{Error, Outcome};

/// Starts after the command's name. A read past the end is a syntax error.
#[derive(Clone)]
pub struct Args<'a> {
    request: &'a [&'a [u8]],
    /// By position in the request, for the keys that were hashed in order to prefetch them.
    hashes: &'a [KeyHash],
    next: usize,
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(request: &'a [&'a [u8]], hashes: &'a [KeyHash], first: usize) -> Self {
        Self { request, hashes, next: first }
    }

    /// The whole request, with the command's name.
    #[inline]
    pub fn request(&self) -> &'a [&'a [u8]] {
        self.request
    }

    /// The arguments that have not been read.
    #[inline]
    pub fn rest(&self) -> &'a [&'a [u8]] {
        &self.request[self.next..]
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.next == self.request.len()
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Outcome<&'a [u8]> {
        match self.next() {
            Some(arg) => Ok(arg),
            None => Err(Error::SYNTAX),
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Outcome<Key<'a>> {
        let hash = self.hashes.get(self.next).copied().unwrap_or_default();
        Ok(Key::prehashed(self.bytes()?, hash))
    }

    /// By its position in the whole request.
    #[inline]
    pub fn key_at(&self, position: usize) -> Key<'a> {
        Key::prehashed(self.request[position], self.hashes.get(position).copied().unwrap_or_default())
    }

    /// The remaining arguments, as keys.
    #[inline]
    pub fn keys(mut self) -> impl ExactSizeIterator<Item = Key<'a>> + Clone {
        (0..self.len()).map(move |_| self.key().expect("as many are read as there are"))
    }

    #[inline]
    pub fn int(&mut self) -> Outcome<i64> {
        int(self.bytes()?)
    }

    /// The next argument in lower case, for a `match` over options.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.next().map(Keyword::new)
    }

    /// Passes over the next argument if it is `keyword`, in any case.
    #[inline]
    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        let found = self.rest().first().is_some_and(|arg| arg.eq_ignore_ascii_case(keyword.as_bytes()));
        self.next += usize::from(found);
        found
    }

    /// Splits off the next `count` arguments.
    #[inline]
    pub fn take_args(&mut self, count: usize) -> Outcome<Self> {
        if count > self.len() {
            return Err(Error::SYNTAX);
        }
        self.next += count;
        Ok(Self { request: &self.request[..self.next], hashes: self.hashes, next: self.next - count })
    }

    /// Refuses arguments that are left over.
    #[inline]
    pub fn finish(&self) -> Outcome {
        if self.is_empty() { Ok(()) } else { Err(Error::SYNTAX) }
    }
}

#[inline]
pub fn int(arg: &[u8]) -> Outcome<i64> {
    match parse_int(arg) {
        Some(value) => Ok(value),
        None => Err(Error::NOT_AN_INTEGER),
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let arg = self.request.get(self.next)?;
        self.next += 1;
        Some(arg)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.rest().len(), Some(self.rest().len()))
    }
}

impl ExactSizeIterator for Args<'_> {}

/// A word in lower case. One that is too long to be a keyword is cut, and so matches none.
pub struct Keyword {
    bytes: [u8; 32],
    len: usize,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.iter_mut().zip(word).for_each(|(to, byte)| *to = byte.to_ascii_lowercase());
        Self { bytes, len: word.len().min(bytes.len()) }
    }
}

impl Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
