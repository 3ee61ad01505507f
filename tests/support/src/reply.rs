use std::fmt;
use std::io::{self, BufRead, ErrorKind};

/// A RESP2 or RESP3 reply. Only canonical framing is read, so equal replies were equal bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Status(Vec<u8>),
    Error(Vec<u8>),
    Int(i64),
    Bulk(Vec<u8>),
    NullBulk,
    NullArray,
    Null,
    Bool(bool),
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    /// With its format prefix, such as `txt:`.
    Verbatim(Vec<u8>),
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    /// Keys and values in turn, as RESP2 has them.
    Map(Vec<Reply>),
    Push(Vec<Reply>),
}

impl Reply {
    pub fn status(text: &str) -> Self {
        Self::Status(text.into())
    }

    pub fn error(text: &str) -> Self {
        Self::Error(text.into())
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// The elements of any aggregate.
    pub fn as_items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Map(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let Some(items) = self.as_items() else { panic!("expected an aggregate, got {self:?}") };
        items
    }

    /// The value under `name` in a map, or in the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks_exact(2).find(|pair| pair[0].bytes() == name.as_bytes());
        let Some(pair) = pair else { panic!("no field {name} in {self:?}") };
        &pair[1]
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        let Self::Int(value) = self else { panic!("expected an integer, got {self:?}") };
        *value
    }

    /// The content of a string of any kind, but not of an error.
    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Status(bytes) | Self::Bulk(bytes) => bytes,
            Self::Verbatim(bytes) => &bytes["txt:".len()..],
            _ => panic!("expected a string, got {self:?}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let Some([kind, rest @ ..]) = line.strip_suffix(b"\r\n") else { return Err(malformed(&line)) };
        Ok(match (kind, rest) {
            (b'+', _) => Self::Status(rest.to_vec()),
            (b'-', _) => Self::Error(rest.to_vec()),
            (b':', _) => Self::Int(number(rest)?),
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t" | b"f") => Self::Bool(rest == b"t"),
            (b',', _) => Self::Double(rest.to_vec()),
            (b'(', _) => Self::BigNumber(rest.to_vec()),
            (b'$', _) => Self::Bulk(read_blob(input, number(rest)?)?),
            (b'=', _) => Self::Verbatim(read_blob(input, number(rest)?)?),
            (b'*', _) => Self::Array(read_items(input, number(rest)?)?),
            (b'~', _) => Self::Set(read_items(input, number(rest)?)?),
            (b'>', _) => Self::Push(read_items(input, number(rest)?)?),
            (b'%', _) => Self::Map(read_items(input, 2 * number::<usize>(rest)?)?),
            _ => return Err(malformed(&line)),
        })
    }
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Reply>> {
    (0..count).map(|_| Reply::read(input)).collect()
}

fn read_blob(input: &mut impl BufRead, len: usize) -> io::Result<Vec<u8>> {
    let mut blob = vec![0; len + 2];
    input.read_exact(&mut blob)?;
    if !blob.ends_with(b"\r\n") {
        return Err(malformed(&blob));
    }
    blob.truncate(len);
    Ok(blob)
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> io::Result<T> {
    let canonical = matches!(digits, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let value = str::from_utf8(digits).ok().and_then(|text| text.parse().ok());
    value.filter(|_| canonical).ok_or_else(|| malformed(digits))
}

fn malformed(bytes: &[u8]) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("malformed reply at {}", quote(bytes)))
}

/// Bytes in quotes, as `redis-cli` reads them, with a long tail left out.
pub fn quote(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 160;
    if bytes.len() <= SHOWN_BYTES {
        format!("\"{}\"", bytes.escape_ascii())
    } else {
        format!("\"{}\"...({} bytes)", bytes[..SHOWN_BYTES / 4].escape_ascii(), bytes.len())
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_ITEMS: usize = 40;
        let (kind, items) = match self {
            Self::Status(text) => return write!(f, "+{}", text.escape_ascii()),
            Self::Error(text) => return write!(f, "-{}", text.escape_ascii()),
            Self::Int(value) => return write!(f, ":{value}"),
            Self::Bulk(bytes) => return f.write_str(&quote(bytes)),
            Self::NullBulk => return f.write_str("$-1"),
            Self::NullArray => return f.write_str("*-1"),
            Self::Null => return f.write_str("_"),
            Self::Bool(value) => return write!(f, "#{value}"),
            Self::Double(text) => return write!(f, ",{}", text.escape_ascii()),
            Self::BigNumber(text) => return write!(f, "({}", text.escape_ascii()),
            Self::Verbatim(bytes) => return write!(f, "={}", quote(bytes)),
            Self::Array(items) => ('*', items),
            Self::Set(items) => ('~', items),
            Self::Map(items) => ('%', items),
            Self::Push(items) => ('>', items),
        };
        match items.len() {
            ..=SHOWN_ITEMS => write!(f, "{kind}{items:?}"),
            len => write!(f, "{kind}{:?}...({len} items)", &items[..SHOWN_ITEMS]),
        }
    }
}
