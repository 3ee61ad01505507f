//! Requests: a line of words, and after a storage command a block of data, which becomes the last argument.
//!
//! Data is never read as a command. A storage command that is refused has its data skipped, and one that leaves
//! the end of its data in doubt ends the connection.

use super::{BAD_LINE, MAX_KEY_BYTES, UNKNOWN};
use crate::request::{Limits, Partial, ProtocolError};

const MAX_LINE_BYTES: usize = 8 << 10;
/// For the commands that take any number of keys.
const MAX_KEYS_LINE_BYTES: usize = 16 << 20;
const MAX_ANNOUNCED_BYTES: u64 = i32::MAX as u64 - 2;

/// The first byte of every request in the binary protocol.
const BINARY_MAGIC: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Gets,
    Gat,
    Gats,
    Set,
    Add,
    Replace,
    Append,
    Prepend,
    Cas,
    Delete,
    Incr,
    Decr,
    Touch,
    FlushAll,
    Stats,
    Version,
    Verbosity,
    Quit,
    MetaGet,
    MetaSet,
    MetaDelete,
    MetaArithmetic,
    MetaDebug,
    MetaNoop,
}

impl Verb {
    #[inline(always)]
    fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"get" => Self::Get,
            b"gets" => Self::Gets,
            b"gat" => Self::Gat,
            b"gats" => Self::Gats,
            b"set" => Self::Set,
            b"add" => Self::Add,
            b"replace" => Self::Replace,
            b"append" => Self::Append,
            b"prepend" => Self::Prepend,
            b"cas" => Self::Cas,
            b"delete" => Self::Delete,
            b"incr" => Self::Incr,
            b"decr" => Self::Decr,
            b"touch" => Self::Touch,
            b"flush_all" => Self::FlushAll,
            b"stats" => Self::Stats,
            b"version" => Self::Version,
            b"verbosity" => Self::Verbosity,
            b"quit" => Self::Quit,
            b"mg" => Self::MetaGet,
            b"ms" => Self::MetaSet,
            b"md" => Self::MetaDelete,
            b"ma" => Self::MetaArithmetic,
            b"me" => Self::MetaDebug,
            b"mn" => Self::MetaNoop,
            _ => return None,
        })
    }

    #[inline(always)]
    fn takes_many_keys(self) -> bool {
        matches!(self, Self::Get | Self::Gets | Self::Gat | Self::Gats)
    }

    /// Which word of its line gives the length of its data.
    #[inline(always)]
    fn length_position(self) -> Option<usize> {
        match self {
            Self::Set | Self::Add | Self::Replace | Self::Append | Self::Prepend | Self::Cas => Some(4),
            Self::MetaSet => Some(2),
            _ => None,
        }
    }

    /// The fewest and the most words on its line, and whether `noreply` may end that.
    #[inline(always)]
    fn shape(self) -> (usize, usize, bool) {
        use Verb::*;
        match self {
            Set | Add | Replace | Append | Prepend => (5, 6, true),
            Cas => (6, 7, true),
            Delete => (2, 4, true),
            Incr | Decr | Touch => (3, 4, true),
            FlushAll => (1, 3, true),
            Verbosity => (2, 3, true),
            Get | Gets | Gat | Gats | MetaGet | MetaSet | MetaDelete | MetaArithmetic | MetaDebug => {
                (2, usize::MAX, false)
            }
            Stats | Version | Quit | MetaNoop => (1, usize::MAX, false),
        }
    }
}

/// What stands at the front of the input. A `len` may reach past the input's end, over data that is unwanted.
#[derive(Debug, PartialEq, Eq)]
pub enum Framed {
    /// Its words were appended, and then its data if it has any.
    Request {
        verb: Verb,
        noreply: bool,
        len: usize,
    },
    /// A storage command whose data is past the limit. Its words were appended.
    Oversized {
        verb: Verb,
        noreply: bool,
        len: usize,
    },
    /// Its words were appended, and it is answered with the line `error`.
    Refused {
        error: &'static str,
        noreply: bool,
        len: usize,
    },
    Partial(Partial),
}

/// Parses the request at the front of `input`, which is not empty.
#[inline(always)]
pub fn parse_request<'a>(
    input: &'a [u8],
    limits: &Limits,
    args: &mut Vec<&'a [u8]>,
) -> Result<Framed, ProtocolError> {
    if input[0] == BINARY_MAGIC {
        return Err(ProtocolError::BinaryMemcached);
    }
    let first = args.len();
    let short_len = split_line(&input[..input.len().min(MAX_LINE_BYTES)], args);
    let verb = args.get(first).and_then(|name| Verb::named(name));
    let line_len = match short_len {
        Some(len) => len,
        None => {
            args.truncate(first);
            let may_be_long = limits.authenticated && verb.is_some_and(Verb::takes_many_keys);
            let max_bytes = if may_be_long { MAX_KEYS_LINE_BYTES } else { MAX_LINE_BYTES };
            match split_long_line(&input[..input.len().min(max_bytes)], args) {
                Some(len) => len,
                None if input.len() >= max_bytes => return Err(ProtocolError::LineTooLong),
                None => return Ok(Framed::Partial(Partial::of_line(input.len(), max_bytes))),
            }
        }
    };

    let words = &args[first..];
    let Some(verb) = verb.filter(|verb| (verb.shape().0..=verb.shape().1).contains(&words.len())) else {
        let meant = words.first().and_then(|name| Verb::named(&name.to_ascii_lowercase()));
        if meant.and_then(Verb::length_position).is_some_and(|position| may_announce_data(words, position)) {
            return Err(ProtocolError::DataLength);
        }
        return Ok(Framed::Refused { error: UNKNOWN, noreply: false, len: line_len });
    };
    // A key may be called `noreply`.
    let key_count = usize::from(verb == Verb::Delete);
    let noreply = verb.shape().2 && words.len() > 1 + key_count && words[words.len() - 1] == b"noreply";
    let refused = |error, len| Ok(Framed::Refused { error, noreply, len });
    let keys = if verb.takes_many_keys() { &words[1..] } else { words.get(1..2).unwrap_or_default() };
    let has_long_key = line_len > MAX_KEY_BYTES && keys.iter().any(|key| key.len() > MAX_KEY_BYTES);

    let Some(length_position) = verb.length_position() else {
        return if has_long_key {
            refused(BAD_LINE, line_len)
        } else {
            Ok(Framed::Request { verb, noreply, len: line_len })
        };
    };
    if words.len() <= length_position && !may_announce_data(words, length_position) {
        return refused(BAD_LINE, line_len);
    }
    let data_len = words.get(length_position).and_then(|word| unsigned(word));
    let data_len =
        data_len.filter(|&len| len <= MAX_ANNOUNCED_BYTES).ok_or(ProtocolError::DataLength)? as usize;
    let len = line_len + data_len + 2;
    let is_sound = !has_long_key && (verb == Verb::MetaSet || has_sound_numbers(verb, words));
    if !is_sound || data_len > limits.max_arg_bytes {
        // A word too many may come of a space in the key, and then the length is some other number.
        if verb != Verb::MetaSet && words.len() > verb.shape().0 && !noreply {
            return Err(ProtocolError::DataLength);
        }
        return if is_sound { Ok(Framed::Oversized { verb, noreply, len }) } else { refused(BAD_LINE, len) };
    }
    match input.get(line_len..len) {
        Some([data @ .., b'\r', b'\n']) => {
            args.push(data);
            Ok(Framed::Request { verb, noreply, len })
        }
        Some(_) => Err(ProtocolError::DataChunk),
        None => {
            args.truncate(first);
            Ok(Framed::Partial(Partial::of_len(len)))
        }
    }
}

/// False for a storage command that stops short of its length, and has no other number that could be one.
#[cold]
fn may_announce_data(words: &[&[u8]], length_position: usize) -> bool {
    words.len() > length_position || words.iter().any(|word| unsigned(word) > Some(0))
}

/// Whether the flags, the expiry and any CAS token of a storage command are in range.
#[inline(always)]
fn has_sound_numbers(verb: Verb, words: &[&[u8]]) -> bool {
    unsigned(words[2]).is_some_and(|flags| flags <= u32::MAX.into())
        && signed(words[3]).is_some()
        && (verb != Verb::Cas || unsigned(words[5]).is_some())
}

/// Appends the words of the first line, and returns its length if it is whole.
#[inline(always)]
fn split_line<'a>(input: &'a [u8], words: &mut Vec<&'a [u8]>) -> Option<usize> {
    let (mut start, mut at) = (0, 0);
    loop {
        at += find_space_or_control(&input[at..])?;
        let line_len = match input[at..] {
            [b' ', ..] => None,
            [b'\r', b'\n', ..] => Some(at + 2),
            [b'\n', ..] => Some(at + 1),
            _ => {
                at += 1;
                continue;
            }
        };
        if at > start {
            words.push(&input[start..at]);
        }
        if line_len.is_some() {
            return line_len;
        }
        at += 1;
        start = at;
    }
}

/// Appends nothing unless the line is whole.
#[inline(never)]
fn split_long_line<'a>(input: &'a [u8], words: &mut Vec<&'a [u8]>) -> Option<usize> {
    split_line(&input[..=memchr::memchr(b'\n', input)?], words)
}

/// Eight bytes at a time: words are too short to repay a call to `memchr`.
#[inline(always)]
fn find_space_or_control(input: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (chunks, tail) = input.as_chunks();
    for (number, &chunk) in chunks.iter().enumerate() {
        let bytes = u64::from_le_bytes(chunk);
        // A borrow can mark a byte wrongly, but only above one that is marked rightly.
        let marks = bytes.wrapping_sub(ONES * 0x21) & !bytes & (ONES * 0x80);
        if marks != 0 {
            return Some(8 * number + marks.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&byte| byte <= b' ').map(|at| 8 * chunks.len() + at)
}

/// Decimal digits, which may follow a plus sign or zeros.
#[inline(always)]
pub fn unsigned(word: &[u8]) -> Option<u64> {
    let digits = Some(word.strip_prefix(b"+").unwrap_or(word)).filter(|digits| !digits.is_empty())?;
    digits.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}

#[inline(always)]
pub fn signed(word: &[u8]) -> Option<i64> {
    match word {
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(unsigned(digits)?),
        _ => unsigned(word)?.try_into().ok(),
    }
}
