//! The writer of files and `DUMP` payloads.

use std::io::{self, Write};

use super::lzf::Compressor;
use super::{Attributes, Element, Item, codes};
use crate::window::WINDOW_BYTES;

/// Redis refuses a later deadline on a field. It lies in the year 10889.
const MAX_FIELD_DEADLINE_MS: u64 = (1 << 48) - 1;

/// The format versions that are worth writing: each is the lowest that holds some kind of data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Classic = 9,
    StreamCounters = 10,
    Streams = 11,
    /// Valkey does not load this one.
    FieldDeadlines = 12,
    /// Valkey 9's own, with its layout of field deadlines. Redis does not load it.
    Valkey = 80,
}

impl Version {
    pub fn lowest(has_field_deadlines: bool, has_streams: bool) -> Self {
        match (has_field_deadlines, has_streams) {
            (true, _) => Self::FieldDeadlines,
            (false, true) => Self::Streams,
            (false, false) => Self::Classic,
        }
    }
}

/// What a value is written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A string in pieces, whose length counts bytes.
    String,
    List,
    Set,
    Hash,
    /// No field's deadline may precede `earliest_ms`. The closer it is, the smaller the output.
    HashWithDeadlines {
        earliest_ms: u64,
    },
    SortedSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    File,
    Fragment,
    Payload,
}

/// Passes its output to the sink in pieces of about 128 KiB.
///
/// A call that would make the output unreadable fails with `InvalidInput`. After any error, discard the
/// output.
pub struct Writer<W> {
    pub(super) output: Output<W>,
    compressor: Option<Compressor>,
    target: Target,
    version: Version,
    shape: Shape,
    /// Items or bytes that the open value still lacks.
    pub(super) owed: u64,
}

impl<W: Write> Writer<W> {
    /// Starts a file.
    pub fn new(sink: W, version: Version) -> Self {
        let mut writer = Self::with_target(sink, version, Target::File);
        let header = match version {
            Version::Valkey => format!("VALKEY{:03}", version as u8),
            _ => format!("REDIS{:04}", version as u8),
        };
        writer.output.buffer.extend(header.bytes());
        writer
    }

    /// Starts a run of records without header or footer, for a file to take in through [`Self::splice`].
    pub fn fragment(sink: W, version: Version) -> Self {
        Self::with_target(sink, version, Target::Fragment)
    }

    /// Starts a `DUMP` payload. Write one value; its key is left out, and the version follows from it.
    pub fn payload(sink: W) -> Self {
        Self::with_target(sink, Version::Classic, Target::Payload)
    }

    fn with_target(sink: W, version: Version, target: Target) -> Self {
        let output = Output { sink, buffer: Vec::new(), digest: codes::checksum_digest(), passed_on: 0 };
        Self { output, compressor: None, target, version, shape: Shape::String, owed: 0 }
    }

    /// Compresses strings with LZF where that pays.
    pub fn with_compression(self, enabled: bool) -> Self {
        Self { compressor: enabled.then(Compressor::default), ..self }
    }

    /// The length of the output so far, buffered bytes included.
    pub fn offset(&self) -> u64 {
        self.output.passed_on + self.output.buffer.len() as u64
    }

    pub fn sink_mut(&mut self) -> &mut W {
        &mut self.output.sink
    }

    /// A payload has no place for named fields, and leaves them out.
    pub fn aux(&mut self, name: &[u8], value: Element<'_>) -> io::Result<()> {
        if self.target == Target::Payload {
            return Ok(());
        }
        self.code(codes::AUX)?;
        self.bytes(name)?;
        self.element(value)
    }

    /// Writes the source of a library of functions. A file needs [`Version::StreamCounters`] or later.
    pub fn library(&mut self, source: &[u8]) -> io::Result<()> {
        if self.target == Target::Payload {
            self.version = self.version.max(Version::Streams);
        } else if self.version < Version::StreamCounters {
            return Err(misuse("the version is too old for a library"));
        }
        self.code(codes::FUNCTIONS)?;
        self.bytes(source)
    }

    /// Sets the database of the keys that follow. A database may be selected more than once.
    pub fn select_db(&mut self, db: u64) -> io::Result<()> {
        self.code(codes::SELECT_DB)?;
        self.output.length(db);
        Ok(())
    }

    pub fn resize_db(&mut self, keys: u64, deadlines: u64) -> io::Result<()> {
        self.code(codes::RESIZE_DB)?;
        self.output.length(keys);
        self.output.length(deadlines);
        Ok(())
    }

    /// Writes a key that holds a string.
    #[inline]
    pub fn string(&mut self, key: &[u8], attributes: Attributes, value: Element<'_>) -> io::Result<()> {
        self.key(key, attributes, codes::STRING)?;
        self.element(value)
    }

    /// Writes a key that holds a collection.
    pub fn collection<'a>(
        &mut self,
        key: &[u8],
        attributes: Attributes,
        shape: Shape,
        items: impl IntoIterator<Item = Item<'a>, IntoIter: ExactSizeIterator>,
    ) -> io::Result<()> {
        let items = items.into_iter();
        self.begin(key, attributes, shape, items.len() as u64)?;
        self.items(items)
    }

    /// Opens a value, whose `len` items or bytes then come in any number of calls.
    pub fn begin(&mut self, key: &[u8], attributes: Attributes, shape: Shape, len: u64) -> io::Result<()> {
        let value_type = match shape {
            Shape::String => codes::STRING,
            Shape::List => codes::LIST,
            Shape::Set => codes::SET,
            Shape::Hash => codes::HASH,
            Shape::HashWithDeadlines { .. } if self.version == Version::Valkey => {
                codes::HASH_DEADLINES_BY_DIALECT
            }
            Shape::HashWithDeadlines { .. } => codes::HASH_DEADLINES,
            Shape::SortedSet => codes::ZSET,
        };
        self.key(key, attributes, value_type)?;
        if let Shape::HashWithDeadlines { earliest_ms } = shape
            && self.version != Version::Valkey
        {
            self.require(Version::FieldDeadlines)?;
            self.output.buffer.extend(earliest_ms.min(MAX_FIELD_DEADLINE_MS).to_le_bytes());
        }
        self.output.length(len);
        (self.shape, self.owed) = (shape, len);
        Ok(())
    }

    #[inline]
    pub fn items<'a>(&mut self, items: impl IntoIterator<Item = Item<'a>>) -> io::Result<()> {
        items.into_iter().try_for_each(|item| self.item(item))
    }

    #[inline(always)]
    pub fn item(&mut self, item: Item<'_>) -> io::Result<()> {
        self.pay(1)?;
        self.output.make_room()?;
        match (item, self.shape) {
            (Item::Element(element), Shape::List | Shape::Set) => self.element(element),
            (Item::Field { name, value, deadline_ms: None }, Shape::Hash) => {
                self.element(name)?;
                self.element(value)
            }
            (Item::Field { name, value, deadline_ms }, Shape::HashWithDeadlines { .. })
                if self.version == Version::Valkey =>
            {
                self.element(name)?;
                self.element(value)?;
                self.output
                    .raw(&deadline_ms.map_or(-1, |time| time.min(i64::MAX as u64) as i64).to_le_bytes())
            }
            (Item::Field { name, value, deadline_ms }, Shape::HashWithDeadlines { earliest_ms }) => {
                self.output.length(match deadline_ms {
                    None => 0,
                    Some(time) if time < earliest_ms => {
                        return Err(misuse("a deadline precedes the earliest"));
                    }
                    Some(time) => {
                        time.min(MAX_FIELD_DEADLINE_MS) - earliest_ms.min(MAX_FIELD_DEADLINE_MS) + 1
                    }
                });
                self.element(name)?;
                self.element(value)
            }
            (Item::Scored { member, score }, Shape::SortedSet) if !score.is_nan() => {
                self.element(member)?;
                self.output.buffer.extend_from_slice(&score.to_le_bytes());
                Ok(())
            }
            _ => Err(misuse("an item does not fit its collection")),
        }
    }

    /// Continues a value opened as [`Shape::String`].
    pub fn string_piece(&mut self, piece: &[u8]) -> io::Result<()> {
        if self.shape != Shape::String {
            return Err(misuse("the open value is not a string"));
        }
        self.pay(piece.len() as u64)?;
        self.output.make_room()?;
        self.output.raw(piece)
    }

    /// Takes in the next bytes of a fragment, between keys. Its `select_db` calls stay in force.
    pub fn splice(&mut self, fragment: &[u8]) -> io::Result<()> {
        self.expect_closed()?;
        self.output.make_room()?;
        self.output.raw(fragment)
    }

    /// Passes all buffered bytes to the sink, without flushing the sink itself.
    pub fn drain(&mut self) -> io::Result<()> {
        self.output.pass_on(&[])
    }

    /// Writes the footer and returns the flushed sink.
    pub fn finish(mut self) -> io::Result<W> {
        self.expect_closed()?;
        let Output { sink, buffer, digest, .. } = &mut self.output;
        match self.target {
            Target::File => buffer.push(codes::END),
            Target::Payload => buffer.extend((self.version as u16).to_le_bytes()),
            Target::Fragment => {}
        }
        if self.target != Target::Fragment {
            digest.update(buffer);
            buffer.extend(digest.finalize().to_le_bytes());
        }
        sink.write_all(buffer)?;
        sink.flush()?;
        Ok(self.output.sink)
    }

    /// False for a file that is too old to say when a stream's consumers last got an entry.
    pub(super) fn keeps_consumer_activity(&self) -> bool {
        self.target == Target::Payload || self.version >= Version::Streams
    }

    /// A payload's version rises to what its value needs; a file's was fixed at its start.
    pub(super) fn require(&mut self, version: Version) -> io::Result<()> {
        if self.target != Target::Payload && self.version < version {
            return Err(misuse("the file's version cannot hold the value"));
        }
        self.version = self.version.max(version);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pay(&mut self, amount: u64) -> io::Result<()> {
        self.owed = self.owed.checked_sub(amount).ok_or_else(|| misuse("a value exceeds its length"))?;
        Ok(())
    }

    #[inline(always)]
    fn expect_closed(&self) -> io::Result<()> {
        if self.owed == 0 { Ok(()) } else { Err(misuse("a value falls short of its length")) }
    }

    #[inline(always)]
    fn code(&mut self, code: u8) -> io::Result<()> {
        self.expect_closed()?;
        self.output.make_room()?;
        self.output.buffer.push(code);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn key(&mut self, key: &[u8], attributes: Attributes, value_type: u8) -> io::Result<()> {
        if self.target == Target::Payload {
            return self.code(value_type);
        }
        if let Some(time) = attributes.deadline_ms {
            self.code(codes::DEADLINE_MS)?;
            self.output.buffer.extend_from_slice(&time.min(i64::MAX as u64).to_le_bytes());
        }
        if let Some(secs) = attributes.idle_secs {
            self.code(codes::IDLE)?;
            self.output.length(secs);
        }
        if let Some(frequency) = attributes.frequency {
            self.code(codes::FREQUENCY)?;
            self.output.buffer.push(frequency);
        }
        self.code(value_type)?;
        self.bytes(key)
    }

    #[inline(always)]
    pub(super) fn element(&mut self, element: Element<'_>) -> io::Result<()> {
        match element {
            Element::Bytes(bytes) => self.bytes(bytes),
            Element::Int(number) => {
                self.output.int(number);
                Ok(())
            }
        }
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let compressed = self.compressor.as_mut().and_then(|compressor| compressor.compress(bytes));
        if let Some(compressed) = compressed {
            self.output.buffer.push(codes::LZF);
            self.output.length(compressed.len() as u64);
        }
        self.output.length(bytes.len() as u64);
        self.output.raw(compressed.unwrap_or(bytes))
    }
}

#[cold]
fn misuse(reason: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}

pub(super) struct Output<W> {
    sink: W,
    buffer: Vec<u8>,
    digest: crc_fast::Digest,
    passed_on: u64,
}

impl<W: Write> Output<W> {
    #[inline(always)]
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        if self.buffer.len() < WINDOW_BYTES { Ok(()) } else { self.pass_on(&[]) }
    }

    #[inline(always)]
    pub(super) fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() >= WINDOW_BYTES / 2 {
            return self.pass_on(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes the buffer and then `more`, which is thus never copied.
    #[cold]
    fn pass_on(&mut self, more: &[u8]) -> io::Result<()> {
        for bytes in [&self.buffer[..], more] {
            self.digest.update(bytes);
            self.sink.write_all(bytes)?;
            self.passed_on += bytes.len() as u64;
        }
        self.buffer.clear();
        Ok(())
    }

    #[inline(always)]
    pub(super) fn length(&mut self, len: u64) {
        match len {
            ..0x40 => self.buffer.push(len as u8),
            0x40..0x4000 => self.tagged(codes::LEN_14_BITS | (len >> 8) as u8, [len as u8]),
            0x4000..=0xffff_ffff => self.tagged(codes::LEN_32_BITS, (len as u32).to_be_bytes()),
            _ => self.tagged(codes::LEN_64_BITS, len.to_be_bytes()),
        }
    }

    #[inline]
    fn int(&mut self, number: i64) {
        if let Ok(number) = i8::try_from(number) {
            self.tagged(codes::INT_8, number.to_le_bytes());
        } else if let Ok(number) = i16::try_from(number) {
            self.tagged(codes::INT_16, number.to_le_bytes());
        } else if let Ok(number) = i32::try_from(number) {
            self.tagged(codes::INT_32, number.to_le_bytes());
        } else {
            let mut digits = itoa::Buffer::new();
            let text = digits.format(number);
            self.length(text.len() as u64);
            self.buffer.extend_from_slice(text.as_bytes());
        }
    }

    #[inline(always)]
    fn tagged<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) {
        self.buffer.push(tag);
        self.buffer.extend_from_slice(&bytes);
    }
}
