//! The format's primitives, and the input that they are parsed from.

use std::io::Read;

use super::{Element, Error, ErrorKind, codes, lzf};
use crate::window::{Stop, WINDOW_BYTES, Window};

/// Where a parsed string lies. Unlike a borrow, this can be kept while the reader changes state.
#[derive(Debug, Clone, Copy)]
pub enum Text {
    InWindow(usize, usize),
    Expanded(usize, usize),
    Int(i64),
}

pub struct Input<R> {
    pub window: Window<R>,
    /// The compressed strings of the latest `parse`, expanded.
    expanded: Vec<u8>,
    /// Covers the bytes that have left the window.
    digest: crc_fast::Digest,
    pub max_string_len: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R, capacity: usize) -> Self {
        Self {
            window: Window::new(source, 0, capacity),
            expanded: Vec::new(),
            digest: codes::checksum_digest(),
            max_string_len: u32::MAX as usize,
        }
    }

    /// Runs `parser` until it has enough bytes. It consumes all of them or none.
    #[inline(always)]
    pub fn parse<T>(&mut self, parser: impl Fn(&mut Cursor<'_>) -> Result<T, Stop>) -> Result<T, Error> {
        loop {
            self.expanded.clear();
            let mut cursor = Cursor {
                bytes: self.window.bytes(),
                at: self.window.parsed,
                expanded: &mut self.expanded,
                max_string_len: self.max_string_len,
            };
            let outcome = parser(&mut cursor);
            let at = cursor.at;
            match outcome {
                Ok(parsed) => {
                    self.window.parsed = at;
                    return Ok(parsed);
                }
                Err(stop) => self.recover(stop, at)?,
            }
        }
    }

    /// Parses what follows the type or opcode ahead, and consumes both.
    pub fn after_code<T>(&mut self, parser: impl Fn(&mut Cursor<'_>) -> Result<T, Stop>) -> Result<T, Error> {
        self.parse(|cursor| cursor.byte().and_then(|_| parser(cursor)))
    }

    #[cold]
    fn recover(&mut self, stop: Stop, at: usize) -> Result<(), Error> {
        let offset = self.window.offset_of(at);
        let kind = match stop {
            Stop::Bad(reason) => ErrorKind::Corrupt(reason),
            Stop::Short(len) => {
                self.expanded.clear();
                self.expanded.shrink_to(8 * WINDOW_BYTES);
                self.digest.update(&self.window.bytes()[..self.window.parsed]);
                match self.window.fill(len - self.window.parsed) {
                    Ok(true) => return Ok(()),
                    Ok(false) => ErrorKind::Truncated,
                    Err(error) => ErrorKind::Io(error),
                }
            }
        };
        Err(Error::new(offset, kind))
    }

    /// The checksum of all that was parsed.
    pub fn checksum(&self) -> u64 {
        let mut digest = self.digest;
        digest.update(&self.window.bytes()[..self.window.parsed]);
        digest.finalize()
    }

    /// Resolves a string of the latest `parse`.
    #[inline(always)]
    pub fn element(&self, text: Text) -> Element<'_> {
        match text {
            Text::InWindow(from, to) => Element::Bytes(&self.window.bytes()[from..to]),
            Text::Expanded(from, to) => Element::Bytes(&self.expanded[from..to]),
            Text::Int(number) => Element::Int(number),
        }
    }

    /// Resolves a string that must be a container. A number gives no bytes, which no container accepts.
    #[inline(always)]
    pub fn container(&self, text: Text) -> &[u8] {
        match self.element(text) {
            Element::Bytes(bytes) => bytes,
            Element::Int(_) => &[],
        }
    }

    #[cold]
    pub fn error(&self, kind: ErrorKind) -> Error {
        Error::new(self.window.offset(), kind)
    }
}

pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    expanded: &'a mut Vec<u8>,
    max_string_len: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Stop> {
        let end = self.at.saturating_add(len);
        let taken = self.bytes.get(self.at..end).ok_or(Stop::Short(end))?;
        self.at = end;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Stop> {
        self.array().map(|[byte]| byte)
    }

    #[inline(always)]
    pub fn peek(&self) -> Result<u8, Stop> {
        self.bytes.get(self.at).copied().ok_or(Stop::Short(self.at + 1))
    }

    #[inline(always)]
    pub fn length(&mut self) -> Result<u64, Stop> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline(always)]
    fn length_from(&mut self, first: u8) -> Result<u64, Stop> {
        match first {
            ..codes::LEN_14_BITS => Ok(first.into()),
            codes::LEN_14_BITS..codes::LEN_32_BITS => {
                Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into())
            }
            codes::LEN_32_BITS => Ok(u32::from_be_bytes(self.array()?).into()),
            codes::LEN_64_BITS => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Stop::Bad("a length has an unknown encoding")),
        }
    }

    #[inline(always)]
    fn string_length_from(&mut self, first: u8) -> Result<usize, Stop> {
        let len = usize::try_from(self.length_from(first)?).ok().filter(|&len| len <= self.max_string_len);
        len.ok_or(Stop::Bad("a string is longer than allowed"))
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Text, Stop> {
        match self.byte()? {
            first @ ..codes::INT_8 => {
                let len = self.string_length_from(first)?;
                self.take(len)?;
                Ok(Text::InWindow(self.at - len, self.at))
            }
            codes::INT_8 => Ok(Text::Int(i8::from_le_bytes(self.array()?).into())),
            codes::INT_16 => Ok(Text::Int(i16::from_le_bytes(self.array()?).into())),
            codes::INT_32 => Ok(Text::Int(i32::from_le_bytes(self.array()?).into())),
            codes::LZF => {
                let packed_len = self.byte().and_then(|first| self.string_length_from(first))?;
                let len = self.byte().and_then(|first| self.string_length_from(first))?;
                let from = self.expanded.len();
                lzf::expand(self.take(packed_len)?, len, self.expanded)
                    .ok_or(Stop::Bad("a compressed string does not expand to its length"))?;
                Ok(Text::Expanded(from, from + len))
            }
            _ => Err(Stop::Bad("a string has an unknown encoding")),
        }
    }

    /// A signed Unix time in which -1 means none. Any other time before 1970 is simply past.
    #[inline(always)]
    pub fn deadline_ms(&mut self) -> Result<Option<u64>, Stop> {
        let time = i64::from_le_bytes(self.array()?);
        Ok((time != -1).then_some(time.max(0) as u64))
    }

    /// Passes over one tagged field of a module's data; false at the closing tag.
    pub fn skip_module_field(&mut self) -> Result<bool, Stop> {
        match self.length()? {
            0 => return Ok(false),
            1 | 2 => _ = self.length()?,
            3 => _ = self.take(size_of::<f32>())?,
            4 => _ = self.take(size_of::<f64>())?,
            5 => _ = self.string()?,
            _ => return Err(Stop::Bad("a module's data has an unknown tag")),
        }
        Ok(true)
    }
}
