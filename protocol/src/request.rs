//! Requests: an array of bulk strings, or one inline line, parsed into borrowed arguments.

use crate::reply::{FRAME_BYTES, put_bulk, put_length};
use crate::words::split_words;

/// The longest inline command or length line.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// What a client may announce.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    max_args: usize,
    pub(crate) max_arg_bytes: usize,
    pub(crate) authenticated: bool,
    is_memcached: bool,
}

impl Limits {
    /// Enough for `HELLO 3 AUTH user password SETNAME name`, and little more.
    pub const UNAUTHENTICATED: Self =
        Self { max_args: 10, max_arg_bytes: 16 * 1024, authenticated: false, is_memcached: false };

    pub const fn new(max_arg_bytes: usize) -> Self {
        Self { max_args: i32::MAX as usize, max_arg_bytes, authenticated: true, is_memcached: false }
    }

    /// The same for a client of memcached's protocols, whose input is never an array.
    pub const fn for_memcached(self, max_item_bytes: usize) -> Self {
        let max_arg_bytes = if self.authenticated { max_item_bytes } else { self.max_arg_bytes };
        Self { max_args: 0, max_arg_bytes, is_memcached: true, ..self }
    }

    #[inline]
    pub fn is_memcached(&self) -> bool {
        self.is_memcached
    }

    #[inline]
    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }
}

/// A request that cannot be framed. The connection cannot go on after one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArrayLength,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedArrayLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedBulkLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("too big mbulk count string")]
    ArrayLineTooLong,
    #[error("too big bulk count string")]
    BulkLineTooLong,
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("line too long")]
    LineTooLong,
    #[error("the binary protocol is not supported; set the client to the text or meta protocol")]
    BinaryMemcached,
    /// A storage command does not tell where its data ends.
    #[error("bad command line format")]
    DataLength,
    /// Its data does not end where it said.
    #[error("bad data chunk")]
    DataChunk,
}

/// What stands at the front of the input.
#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// A request of `len` bytes, whose arguments were appended. An empty request appends none.
    Request { len: usize },
    /// An inline request with quotes, whose arguments cannot borrow the input.
    Quoted { len: usize, words: Vec<Vec<u8>> },
    /// The start of a request.
    Partial(Partial),
}

/// How far an unfinished request was checked, so that one arriving in many pieces costs linear time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Partial {
    next_arg_at: usize,
    args_left: usize,
    needed_bytes: usize,
    /// If not zero, the end of a line is awaited, or else this many bytes.
    max_line_bytes: u32,
    /// The rest of a request that was refused, which comes first.
    unwanted_bytes: u32,
}

impl Partial {
    pub(crate) fn of_len(needed_bytes: usize) -> Self {
        Self { needed_bytes, ..Self::default() }
    }

    /// A line that does not end within the `len` bytes that have arrived.
    pub(crate) fn of_line(len: usize, max_line_bytes: usize) -> Self {
        Self { max_line_bytes: max_line_bytes as u32, ..Self::of_len(len + 1) }
    }

    /// Whatever follows the next `unwanted_bytes`.
    pub fn after(unwanted_bytes: usize) -> Self {
        Self { unwanted_bytes: unwanted_bytes as u32, ..Self::of_len(1) }
    }

    /// Says how many of the `len` bytes that have arrived are to be thrown away. Comes before [`Self::advance`].
    #[inline]
    pub fn skip(&mut self, len: usize) -> usize {
        let skipped = len.min(self.unwanted_bytes as usize);
        self.unwanted_bytes -= skipped as u32;
        skipped
    }

    /// The least that the whole request can measure.
    pub fn needed_bytes(&self) -> usize {
        self.needed_bytes
    }

    /// Checks the bytes that have arrived since, and says whether parsing again could get further.
    pub fn advance(&mut self, input: &[u8], limits: &Limits) -> bool {
        if self.max_line_bytes > 0 {
            let unseen = &input[std::mem::replace(&mut self.needed_bytes, input.len() + 1) - 1..];
            let is_ready =
                input.len() >= self.max_line_bytes as usize || memchr::memchr(b'\n', unseen).is_some();
            if is_ready {
                *self = Self::default();
            }
            return is_ready;
        }
        input.len() >= self.needed_bytes && self.scan(input, limits, |_| {}) != Ok(false)
    }

    /// Passes over whole arguments; `true` once the last is behind.
    #[inline(always)]
    fn scan<'a>(
        &mut self,
        input: &'a [u8],
        limits: &Limits,
        mut on_arg: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        while self.args_left > 0 {
            let Some((len, line_len)) = bulk_line(&input[self.next_arg_at..], limits)? else {
                self.needed_bytes = input.len() + 1;
                return Ok(false);
            };
            let start = self.next_arg_at + line_len;
            let end = start + len + 2;
            if end > input.len() {
                self.needed_bytes = end;
                return Ok(false);
            }
            on_arg(&input[start..start + len]);
            self.next_arg_at = end;
            self.args_left -= 1;
        }
        Ok(true)
    }
}

/// [`parse_request`] for the usual case, a whole array, whose length it returns.
#[inline(always)]
pub fn parse_whole_array<'a>(input: &'a [u8], limits: &Limits, args: &mut Vec<&'a [u8]>) -> Option<usize> {
    let (count, line_len) = short_line(input, b'*').filter(|line| line.0 <= limits.max_args)?;
    Some(line_len + parse_whole_args(&input[line_len..], count, limits, args)?)
}

/// Appends `count` bulk strings and returns their length, if all are there and well formed.
#[inline(always)]
fn parse_whole_args<'a>(
    input: &'a [u8],
    count: usize,
    limits: &Limits,
    args: &mut Vec<&'a [u8]>,
) -> Option<usize> {
    let (first_arg, mut rest) = (args.len(), input);
    for _ in 0..count {
        let line = bulk_line(rest, limits).ok().flatten();
        let Some(((len, line_len), (framed, after))) =
            line.and_then(|line| Some((line, rest.split_at_checked(line.1 + line.0 + 2)?)))
        else {
            args.truncate(first_arg);
            return None;
        };
        args.push(&framed[line_len..line_len + len]);
        rest = after;
    }
    Some(input.len() - rest.len())
}

/// How a request began: its count and its name. The next in a pipeline mostly begins the same way, and one
/// comparison then stands for parsing both and looking the command up.
#[derive(Clone, Copy)]
pub struct Opening {
    bytes: u128,
    mask: u128,
    /// The same for the next eight bytes, which only a long name reaches.
    later_bytes: u64,
    later_mask: u64,
    name_at: usize,
    name_len: usize,
    count: usize,
}

impl Opening {
    /// Matches no input.
    pub const NONE: Self =
        Self { bytes: 1, mask: 0, later_bytes: 0, later_mask: 0, name_at: 0, name_len: 0, count: 0 };

    /// Of a whole array that was parsed from `input`, if it begins briefly enough.
    #[inline(always)]
    pub fn of(input: &[u8], request: &[&[u8]]) -> Self {
        let (Some(&first), [name, ..], count @ ..10) = (input.first_chunk(), request, request.len()) else {
            return Self::NONE;
        };
        let (bytes, name_len) = (u128::from_le_bytes(first), name.len());
        let name_at = "*1\r\n$1\r\n".len() + usize::from(name_len >= 10);
        let named = Self { bytes, mask: u128::MAX, name_at, name_len, count, ..Self::NONE };
        match (name_at + name_len, Self::later_bytes_of(input)) {
            (end @ ..=16, _) => {
                let mask = u128::MAX >> (8 * (16 - end));
                Self { bytes: bytes & mask, mask, ..named }
            }
            (end @ ..=24, Some(later_bytes)) => {
                let later_mask = u64::MAX >> (8 * (24 - end));
                Self { later_bytes: later_bytes & later_mask, later_mask, ..named }
            }
            _ => Self::NONE,
        }
    }

    #[inline(always)]
    fn later_bytes_of(input: &[u8]) -> Option<u64> {
        Some(u64::from_le_bytes(*input.get(16..)?.first_chunk()?))
    }

    /// As [`parse_whole_array`], for a request that begins in this way.
    #[inline(always)]
    pub fn parse<'a>(&self, input: &'a [u8], limits: &Limits, args: &mut Vec<&'a [u8]>) -> Option<usize> {
        if u128::from_le_bytes(*input.first_chunk()?) & self.mask != self.bytes
            || (self.later_mask != 0 && Self::later_bytes_of(input)? & self.later_mask != self.later_bytes)
        {
            return None;
        }
        let (head, rest) = input.split_at_checked(self.name_at + self.name_len + 2)?;
        args.push(&head[self.name_at..][..self.name_len]);
        let len = parse_whole_args(rest, self.count - 1, limits, args);
        if len.is_none() {
            args.pop();
        }
        Some(head.len() + len?)
    }
}

/// Parses the request at the front of `input`. `args` grows only by the arguments of a whole request.
pub fn parse_request<'a>(
    input: &'a [u8],
    limits: &Limits,
    args: &mut Vec<&'a [u8]>,
) -> Result<Parsed, ProtocolError> {
    let awaiting_line = Partial::of_len(input.len() + 1);
    if input.first() != Some(&b'*') {
        return Ok(parse_inline(input, args)?.unwrap_or(Parsed::Partial(awaiting_line)));
    }
    let Some((args_left, next_arg_at)) = array_line(input, limits)? else {
        return Ok(Parsed::Partial(awaiting_line));
    };
    let first_arg = args.len();
    let mut partial = Partial { next_arg_at, args_left, ..Partial::default() };
    let outcome = partial.scan(input, limits, |arg| args.push(arg));
    if outcome == Ok(true) {
        return Ok(Parsed::Request { len: partial.next_arg_at });
    }
    args.truncate(first_arg);
    outcome.map(|_| Parsed::Partial(partial))
}

/// Appends a request in the form that clients send and the log holds.
#[inline]
pub fn write_request(out: &mut Vec<u8>, args: &[&[u8]]) {
    let mut end = out.len();
    out.resize(end + FRAME_BYTES + args.iter().map(|arg| arg.len() + FRAME_BYTES).sum::<usize>(), 0);
    end += put_length(&mut out[end..], b'*', args.len());
    for arg in args {
        end += put_bulk(&mut out[end..], arg);
    }
    out.truncate(end);
}

/// As [`write_request`], but leaves out the bytes of each argument that `keep_apart` takes. That is told
/// where in `out` they belong.
pub fn write_request_around(
    out: &mut Vec<u8>,
    args: &[&[u8]],
    mut keep_apart: impl FnMut(&[u8], usize) -> bool,
) {
    let mut line = [0; FRAME_BYTES];
    let mut write_length = |out: &mut Vec<u8>, sign, len| {
        let line_len = put_length(&mut line, sign, len);
        out.extend_from_slice(&line[..line_len]);
    };
    write_length(out, b'*', args.len());
    for arg in args {
        write_length(out, b'$', arg.len());
        if !keep_apart(arg, out.len()) {
            out.extend_from_slice(arg);
        }
        out.extend_from_slice(b"\r\n");
    }
}

/// The number on a length line, and the bytes that the line takes; `None` until it is whole.
type LengthLine = Result<Option<(usize, usize)>, ProtocolError>;

/// The usual length line: `sign`, one or two digits, CRLF.
#[inline(always)]
fn short_line(input: &[u8], sign: u8) -> Option<(usize, usize)> {
    match *input.first_chunk()? {
        [first, ones @ b'0'..=b'9', b'\r', _, _] if first == sign => Some((usize::from(ones - b'0'), 4)),
        [first, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _] if first == sign => {
            Some((usize::from(tens - b'0') * 10 + usize::from(ones - b'0'), 5))
        }
        _ => None,
    }
}

#[inline(always)]
fn array_line(input: &[u8], limits: &Limits) -> LengthLine {
    match short_line(input, b'*') {
        Some(line) if line.0 <= limits.max_args => Ok(Some(line)),
        _ => any_array_line(input, limits),
    }
}

#[inline(always)]
fn bulk_line(input: &[u8], limits: &Limits) -> LengthLine {
    match short_line(input, b'$') {
        Some(line) => Ok(Some(line)),
        None => any_bulk_line(input, limits),
    }
}

fn any_array_line(input: &[u8], limits: &Limits) -> LengthLine {
    let Some(end) = line_end(input, ProtocolError::ArrayLineTooLong)? else { return Ok(None) };
    let count = match &input[1..end] {
        [b'-', digits @ ..] => natural(digits).filter(|&count| count > 0).map(|_| 0),
        digits => natural(digits).filter(|&count| count <= i32::MAX as usize),
    };
    match count {
        None => Err(ProtocolError::ArrayLength),
        Some(count) if count > limits.max_args => Err(ProtocolError::UnauthenticatedArrayLength),
        Some(count) => Ok(Some((count, end + 2))),
    }
}

#[inline(never)]
fn any_bulk_line(input: &[u8], limits: &Limits) -> LengthLine {
    let Some(end) = line_end(input, ProtocolError::BulkLineTooLong)? else { return Ok(None) };
    if input[0] != b'$' {
        return Err(ProtocolError::NotBulk(input[0]));
    }
    match natural(&input[1..end]) {
        Some(len) if len <= limits.max_arg_bytes => Ok(Some((len, end + 2))),
        Some(_) if !limits.authenticated => Err(ProtocolError::UnauthenticatedBulkLength),
        _ => Err(ProtocolError::BulkLength),
    }
}

/// Where the line's CR stands, once the byte after it has arrived too.
fn line_end(input: &[u8], too_long: ProtocolError) -> Result<Option<usize>, ProtocolError> {
    // A length is a few digits; only a malformed one needs a real search.
    let near = input.iter().take(8).position(|&byte| byte == b'\r');
    match near.or_else(|| memchr::memchr(b'\r', &input[..input.len().min(MAX_LINE_BYTES + 1)])) {
        Some(end) => Ok((end + 1 < input.len()).then_some(end)),
        None if input.len() > MAX_LINE_BYTES => Err(too_long),
        None => Ok(None),
    }
}

/// Decimal digits without a leading zero, up to `i64::MAX`.
fn natural(digits: &[u8]) -> Option<usize> {
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    let add_digit =
        |value: i64, &digit: &u8| value.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into());
    digits.iter().try_fold(0, add_digit)?.try_into().ok()
}

fn parse_inline<'a>(input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Result<Option<Parsed>, ProtocolError> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE_BYTES + 1)]) else {
        return if input.len() > MAX_LINE_BYTES { Err(ProtocolError::InlineTooLong) } else { Ok(None) };
    };
    let (line, len) = (&input[..end], end + 1);
    if line.iter().any(|byte| b"\"'\x0b\x0c".contains(byte)) {
        let words = split_words(line).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        return Ok(Some(Parsed::Quoted { len, words }));
    }
    args.extend(line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    Ok(Some(Parsed::Request { len }))
}

#[cfg(test)]
mod tests;
