//! The pull reader for files and `DUMP` payloads.

use std::io::Read;
use std::mem;

use super::cursor::{Cursor, Input, Text};
use super::items::Items;
use super::stream::{Part, StreamParts};
use super::{Attributes, Element, Error, ErrorKind, Item, Kind, codes, filter};
use crate::window::{Stop, WINDOW_BYTES};

#[derive(Debug, Clone, PartialEq)]
pub enum Record<'a> {
    Key(Entry<'a>),
    Aux {
        name: Element<'a>,
        value: Element<'a>,
    },
    /// The sizes that the file claims for a database. Cap them before allocating.
    ResizeDb {
        db: u64,
        keys: u64,
        deadlines: u64,
    },
    /// The source of a library of functions.
    Library(Element<'a>),
    /// A module's state outside any key, which the reader passes over. Tell the user.
    ModuleState {
        module: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry<'a> {
    pub db: u64,
    pub key: &'a [u8],
    pub attributes: Attributes,
    pub value: Value<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    String(Element<'a>),
    /// The items come from [`Reader::next_item`]. There may be none, and they may repeat; the store is
    /// the one that can tell. `declared_len` is a claim, to be capped before allocating.
    Collection {
        kind: Kind,
        declared_len: Option<u64>,
    },
    /// The parts come from [`Reader::next_stream_part`].
    Stream,
    /// A Bloom filter, whose pieces come from [`Reader::next_filter_piece`].
    Filter,
}

/// What precedes the contents of a value other than a string.
#[derive(Clone, Copy)]
struct Opening {
    value_type: u8,
    items: Option<Items>,
    module_id: Option<u64>,
}

impl Opening {
    fn parse(cursor: &mut Cursor<'_>, value_type: u8, is_valkey: bool) -> Result<Self, Stop> {
        let module_id =
            matches!(value_type, codes::MODULE | codes::MODULE_DRAFT).then(|| cursor.length()).transpose()?;
        Ok(Self { value_type, items: Items::begin(cursor, value_type, is_valkey)?, module_id })
    }
}

/// Work that an earlier record left to do.
#[derive(Clone, Copy)]
enum State {
    Header,
    Between,
    InModule,
    KeyMetadata { classes_left: u64, in_class: bool },
    Checksum,
    Ended,
}

enum Ahead {
    String {
        key: Text,
        value: Text,
    },
    /// Any other type or opcode, not yet consumed.
    Code(u8),
}

/// Holds a fixed window of the input, or one whole item where that is larger.
pub struct Reader<R> {
    input: Input<R>,
    version: u16,
    state: State,
    items: Option<Items>,
    stream: Option<Box<StreamParts>>,
    is_in_filter: bool,
    db: u64,
    attributes: Attributes,
    next_key_has_metadata: bool,
    /// The key of the open collection, or the digits of a numeric key.
    key: Vec<u8>,
}

impl<'a> Reader<&'a [u8]> {
    /// Checks the footer of a `DUMP` payload, failing with `Version`, `Checksum` or `Truncated`.
    /// Go on with [`Self::payload_value`].
    pub fn payload(payload: &'a [u8]) -> Result<Self, Error> {
        let Some((body, &[low, high, ref checksum @ ..])) = payload.split_last_chunk::<10>() else {
            return Err(Error::new(0, ErrorKind::Truncated));
        };
        let version = u16::from_le_bytes([low, high]);
        if version > codes::NEWEST_REDIS_VERSION && version != codes::VALKEY_VERSION {
            return Err(Error::new(body.len() as u64, ErrorKind::Version(version)));
        }
        let mut digest = codes::checksum_digest();
        digest.update(&payload[..body.len() + 2]);
        // As in a file, zero stands for no checksum.
        if ![0, digest.finalize()].contains(&u64::from_le_bytes(*checksum)) {
            return Err(Error::new(body.len() as u64 + 2, ErrorKind::Checksum));
        }
        Ok(Self { version, state: State::Ended, ..Self::with_capacity(body, body.len()) })
    }

    /// The sources in a payload of `FUNCTION DUMP`, of at most `max_len` bytes in all. Anything else in it
    /// is `Unsupported`.
    pub fn payload_libraries(mut self, mut max_len: usize) -> Result<Vec<Vec<u8>>, Error> {
        let mut sources = Vec::new();
        loop {
            match self.input.parse(|cursor| cursor.byte()) {
                Ok(codes::FUNCTIONS) => self.set_max_string_len(max_len),
                Ok(_) => return Err(self.input.error(ErrorKind::Unsupported("a value as a library".into()))),
                // Only the end of the payload leaves no byte to read.
                Err(_) => return Ok(sources),
            }
            let source = self.input.parse(|cursor| cursor.string())?;
            let source = self.input.element(source).to_vec();
            max_len = max_len.saturating_sub(source.len());
            sources.push(source);
        }
    }

    /// The payload's one value. As in Redis, bytes between its end and the footer are ignored.
    pub fn payload_value(&mut self) -> Result<Value<'_>, Error> {
        match self.input.parse(|cursor| cursor.byte())? {
            codes::STRING => {
                let text = self.input.parse(|cursor| cursor.string())?;
                Ok(Value::String(self.input.element(text)))
            }
            value_type => {
                let is_valkey = self.is_valkey();
                let opening = self.input.parse(|cursor| Opening::parse(cursor, value_type, is_valkey))?;
                self.open_value(opening).ok_or_else(|| self.foreign_value(opening))
            }
        }
    }
}

impl<R: Read> Reader<R> {
    /// A reader of a whole file. It does its own buffering.
    pub fn new(source: R) -> Self {
        Self::with_capacity(source, WINDOW_BYTES)
    }

    fn with_capacity(source: R, capacity: usize) -> Self {
        Self {
            input: Input::new(source, capacity),
            version: 0,
            state: State::Header,
            items: None,
            stream: None,
            is_in_filter: false,
            db: 0,
            attributes: Attributes::default(),
            next_key_has_metadata: false,
            key: Vec::new(),
        }
    }

    /// Refuses strings longer than this, compressed ones before they are expanded. The default is 4 GiB.
    pub fn set_max_string_len(&mut self, len: usize) {
        self.input.max_string_len = len;
    }

    /// The format version, once a record has been asked for. Valkey's own is 80.
    pub fn version(&self) -> u16 {
        self.version
    }

    /// The bytes consumed so far. After the last record, this is the exact length of the RDB data.
    pub fn offset(&self) -> u64 {
        self.input.window.offset()
    }

    /// Bytes taken from the source beyond [`Self::offset`].
    pub fn read_ahead(&self) -> &[u8] {
        self.input.window.unparsed()
    }

    /// The key of the latest collection.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// An error at this place, for a fault that only the caller can see, such as a repeated field.
    pub fn corrupt(&self, reason: &'static str) -> Error {
        self.name_key(self.input.error(ErrorKind::Corrupt(reason)))
    }

    /// The next item of the latest collection.
    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        let Some(items) = &mut self.items else { return Ok(None) };
        let is_file = matches!(self.state, State::Between);
        items.next(&mut self.input).map_err(|error| if is_file { error.in_key(&self.key) } else { error })
    }

    /// The next part of the latest stream.
    pub fn next_stream_part(&mut self) -> Result<Option<Part<'_>>, Error> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let is_file = matches!(self.state, State::Between);
        stream.next(&mut self.input).map_err(|error| if is_file { error.in_key(&self.key) } else { error })
    }

    /// The next piece of the latest filter.
    pub fn next_filter_piece(&mut self) -> Result<Option<&[u8]>, Error> {
        if !self.is_in_filter {
            return Ok(None);
        }
        let piece = self.input.parse(filter::next_piece).map_err(|error| self.name_key(error))?;
        self.is_in_filter = piece.is_some();
        Ok(piece.map(|text| self.input.container(text)))
    }

    /// Checks and passes over what is left of the latest collection, stream or filter.
    pub fn skip_value(&mut self) -> Result<(), Error> {
        while self.next_item()?.is_some() {}
        while self.next_stream_part()?.is_some() {}
        while self.next_filter_piece()?.is_some() {}
        (self.items, self.stream) = (None, None);
        Ok(())
    }

    #[inline(always)]
    fn is_in_value(&self) -> bool {
        self.items.is_some() || self.stream.is_some() || self.is_in_filter
    }

    /// The next record, after checking any items left unread. `None` means that the checksum held.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        loop {
            if (self.is_in_value() || !matches!(self.state, State::Between)) && !self.catch_up()? {
                return Ok(None);
            }
            // Keys of strings, bare or with a deadline, are most of most files.
            let earlier_deadline_ms = self.attributes.deadline_ms;
            let takes_string = !self.next_key_has_metadata;
            let (deadline_ms, ahead) = self.input.parse(
                #[inline(always)]
                |cursor| {
                    let (mut code, mut deadline_ms) = (cursor.peek()?, earlier_deadline_ms);
                    if code == codes::DEADLINE_MS {
                        cursor.byte()?;
                        deadline_ms = cursor.deadline_ms()?;
                        code = cursor.peek()?;
                    }
                    if code != codes::STRING || !takes_string {
                        return Ok((deadline_ms, Ahead::Code(code)));
                    }
                    cursor.byte()?;
                    Ok((deadline_ms, Ahead::String { key: cursor.string()?, value: cursor.string()? }))
                },
            )?;
            self.attributes.deadline_ms = deadline_ms;
            match ahead {
                Ahead::String { key, value } => return Ok(Some(self.string_record(key, value))),
                Ahead::Code(code) if self.absorb(code)? => {}
                Ahead::Code(code) => return self.other_record(code).map(Some),
            }
        }
    }

    #[inline(always)]
    fn string_record(&mut self, key: Text, value: Text) -> Record<'_> {
        if matches!(key, Text::Int(_)) {
            self.keep_key(key);
        }
        let key = match self.input.element(key) {
            Element::Bytes(bytes) => bytes,
            Element::Int(_) => &self.key,
        };
        let value = Value::String(self.input.element(value));
        Record::Key(Entry { db: self.db, key, attributes: mem::take(&mut self.attributes), value })
    }

    /// Finishes what precedes the next opcode; false at the end of the data.
    #[inline(never)]
    fn catch_up(&mut self) -> Result<bool, Error> {
        self.skip_value()?;
        loop {
            self.state = match self.state {
                State::Between => return Ok(true),
                State::Ended => return Ok(false),
                State::Header => self.read_header().map(|()| State::Between)?,
                State::Checksum => self.verify_checksum().map(|()| State::Ended)?,
                State::InModule => match self.input.parse(|cursor| cursor.skip_module_field())? {
                    true => State::InModule,
                    false => State::Between,
                },
                State::KeyMetadata { classes_left, in_class: true } => {
                    let in_class = self.input.parse(|cursor| cursor.skip_module_field())?;
                    State::KeyMetadata { classes_left, in_class }
                }
                State::KeyMetadata { classes_left: 0, .. } => State::Between,
                State::KeyMetadata { classes_left, .. } => {
                    self.input.parse(|cursor| cursor.array::<4>())?;
                    State::KeyMetadata { classes_left: classes_left - 1, in_class: true }
                }
            }
        }
    }

    fn read_header(&mut self) -> Result<(), Error> {
        let header = self.input.parse(|cursor| cursor.array::<{ codes::HEADER_BYTES }>())?;
        let number = |magic: &[u8]| str::from_utf8(header.strip_prefix(magic)?).ok()?.parse::<u16>().ok();
        self.version = match (number(b"REDIS"), number(b"VALKEY")) {
            (Some(version @ 1..=codes::NEWEST_REDIS_VERSION), _) => version,
            (_, Some(codes::VALKEY_VERSION)) => codes::VALKEY_VERSION,
            (Some(version), _) | (_, Some(version)) => {
                return Err(Error::new(0, ErrorKind::Version(version)));
            }
            (None, None) => return Err(Error::new(0, ErrorKind::Corrupt("this is not an RDB file"))),
        };
        Ok(())
    }

    fn verify_checksum(&mut self) -> Result<(), Error> {
        if self.version < codes::FIRST_VERSION_WITH_CHECKSUM {
            return Ok(());
        }
        let (offset, actual) = (self.offset(), self.input.checksum());
        let stored = u64::from_le_bytes(self.input.parse(|cursor| cursor.array())?);
        // Zero is what `rdbchecksum no` writes.
        if stored != actual && stored != 0 {
            return Err(Error::new(offset, ErrorKind::Checksum));
        }
        Ok(())
    }

    /// Consumes the opcode ahead if it only changes the reader's state.
    #[inline(never)]
    fn absorb(&mut self, code: u8) -> Result<bool, Error> {
        match code {
            // The second of two in a row, which the caller's next round takes.
            codes::DEADLINE_MS => {}
            codes::DEADLINE_SECS => {
                let secs = i32::from_le_bytes(self.input.after_code(|cursor| cursor.array())?);
                self.attributes.deadline_ms = Some(secs.max(0) as u64 * 1000);
            }
            codes::IDLE => self.attributes.idle_secs = Some(self.input.after_code(|cursor| cursor.length())?),
            codes::FREQUENCY => {
                self.attributes.frequency = Some(self.input.after_code(|cursor| cursor.byte())?)
            }
            codes::SELECT_DB => self.db = self.input.after_code(|cursor| cursor.length())?,
            codes::SLOT_INFO => {
                self.input.after_code(|cursor| (0..3).try_for_each(|_| cursor.length().map(drop)))?;
            }
            codes::KEY_METADATA_OR_SLOT_IMPORT if !self.is_valkey() => {
                let classes_left = self.input.after_code(|cursor| cursor.length())?;
                self.next_key_has_metadata = classes_left > 0;
                self.state = State::KeyMetadata { classes_left, in_class: false };
            }
            codes::END => self.state = self.input.after_code(|_| Ok(State::Checksum))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline(never)]
    fn other_record(&mut self, code: u8) -> Result<Record<'_>, Error> {
        let offset = self.offset();
        let unsupported = |what: &str| Error::new(offset, ErrorKind::Unsupported(what.into()));
        match code {
            codes::AUX => {
                let (name, value) =
                    self.input.after_code(|cursor| Ok((cursor.string()?, cursor.string()?)))?;
                Ok(Record::Aux { name: self.input.element(name), value: self.input.element(value) })
            }
            codes::RESIZE_DB => {
                let (keys, deadlines) =
                    self.input.after_code(|cursor| Ok((cursor.length()?, cursor.length()?)))?;
                Ok(Record::ResizeDb { db: self.db, keys, deadlines })
            }
            codes::MODULE_AUX => {
                let module = module_name(self.input.after_code(|cursor| cursor.length())?);
                self.state = State::InModule;
                Ok(Record::ModuleState { module })
            }
            codes::FUNCTIONS => {
                let source = self.input.after_code(|cursor| cursor.string())?;
                Ok(Record::Library(self.input.element(source)))
            }
            codes::FUNCTIONS_DRAFT => {
                Err(unsupported("a function library of Redis 7.0's release candidates"))
            }
            codes::KEY_METADATA_OR_SLOT_IMPORT => Err(unsupported("a cluster's unfinished slot import")),
            value_type => {
                let is_valkey = self.is_valkey();
                let (key, opening) = self.input.after_code(|cursor| {
                    if value_type > codes::ARRAY {
                        return Err(Stop::Bad(UNKNOWN_TYPE));
                    }
                    Ok((cursor.string()?, Opening::parse(cursor, value_type, is_valkey)?))
                })?;
                self.keep_key(key);
                if self.next_key_has_metadata {
                    return Err(unsupported(KEY_METADATA).in_key(&self.key));
                }
                let Some(value) = self.open_value(opening) else {
                    return Err(Error { offset, ..self.foreign_value(opening) }.in_key(&self.key));
                };
                let attributes = mem::take(&mut self.attributes);
                Ok(Record::Key(Entry { db: self.db, key: &self.key, attributes, value }))
            }
        }
    }

    /// `None` if the value is not of our types.
    fn open_value(&mut self, Opening { value_type, items, module_id }: Opening) -> Option<Value<'static>> {
        self.is_in_filter = value_type == codes::MODULE && module_id == Some(filter::MODULE_ID);
        (self.items, self.stream) = (items, StreamParts::begin(value_type, self.is_valkey()));
        match items {
            Some(items) => Some(Value::Collection { kind: items.kind, declared_len: items.declared_len() }),
            None if self.is_in_filter => Some(Value::Filter),
            None => self.stream.is_some().then_some(Value::Stream),
        }
    }

    /// The error for a value that is not of our types.
    fn foreign_value(&self, opening: Opening) -> Error {
        let what = match (opening.value_type, opening.module_id.map(module_name).as_deref()) {
            (codes::ARRAY, _) => "an array".into(),
            (codes::KEY_METADATA_OR_SLOT_IMPORT, _) => KEY_METADATA.into(),
            (_, Some("MBbloom--")) => {
                "a filter made by RedisBloom, whose bits are laid out differently; add its items anew".into()
            }
            (_, Some(module)) => format!("a value of the module type {module}"),
            _ => return self.input.error(ErrorKind::Corrupt(UNKNOWN_TYPE)),
        };
        self.input.error(ErrorKind::Unsupported(what))
    }

    fn keep_key(&mut self, key: Text) {
        self.key.clear();
        self.key.extend_from_slice(self.input.element(key).as_bytes(&mut itoa::Buffer::new()));
    }

    fn name_key(&self, error: Error) -> Error {
        if self.is_in_value() && matches!(self.state, State::Between) {
            error.in_key(&self.key)
        } else {
            error
        }
    }

    fn is_valkey(&self) -> bool {
        self.version == codes::VALKEY_VERSION
    }
}

const UNKNOWN_TYPE: &str = "a value has an unknown type";
const KEY_METADATA: &str = "a key with a module's metadata";

/// A module type's id is nine characters of six bits, then ten bits of version.
fn module_name(id: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).map(|index| char::from(ALPHABET[(id >> (58 - 6 * index)) as usize % 64])).collect()
}
