//! The `#` lines that Slabline adds to an increment, and that Redis and Valkey skip.
//!
//! ```text
//! #L <id:16> <offset:16> <crc:8>    a mark: the log's position at this point
//! #B <length:10> <crc:8>            opens a batch of that many bytes of commands
//! #E <crc:8>                        closes it, with the checksum of those bytes
//! ```
//!
//! Marks and openings carry a checksum of their own text, so a damaged length cannot pass for a tear.

use super::LogPosition;
use crate::window::Stop;

pub const MARK_BYTES: usize = 47;
pub const OPENING_BYTES: usize = 24;
pub const CLOSING_BYTES: usize = 13;
/// The longest line that the peers skip.
pub const MAX_LINE_BYTES: usize = 1023;
/// How Redis and Valkey open their appends, after a `#TS:` line if those are on.
pub const PEER_SELECT: &[u8] = b"*2\r\n$6\r\nSELECT\r\n";

pub enum Line {
    Mark(LogPosition),
    Opening {
        len: usize,
    },
    Closing,
    /// Anybody else's, such as Redis's `#TS:`.
    Annotation,
}

pub fn mark(position: LogPosition) -> [u8; MARK_BYTES] {
    let mut line = *b"#L 0000000000000000 0000000000000000 00000000\r\n";
    put_hex(&mut line[3..19], position.id);
    put_hex(&mut line[20..36], position.offset);
    sealed(line)
}

pub fn opening(len: u64) -> [u8; OPENING_BYTES] {
    let mut line = *b"#B 0000000000 00000000\r\n";
    put_hex(&mut line[3..13], len);
    sealed(line)
}

pub fn closing(checksum: u32) -> [u8; CLOSING_BYTES] {
    let mut line = *b"#E 00000000\r\n";
    put_hex(&mut line[3..11], checksum.into());
    line
}

/// Redis's note of the time, at which `redis-check-aof --truncate-to-timestamp` can cut.
pub fn timestamp(unix_secs: Option<u64>) -> Vec<u8> {
    unix_secs.map_or_else(Vec::new, |secs| format!("#TS:{secs}\r\n").into())
}

/// Lines that say nothing, of `len` bytes in all. No line is as short as one or two.
pub fn padding(mut len: usize) -> Option<Vec<u8>> {
    let mut lines = Vec::with_capacity(len);
    while len > 0 {
        let line_len = if len > MAX_LINE_BYTES { MAX_LINE_BYTES / 2 } else { len };
        lines.extend([&b"#"[..], &b" ".repeat(line_len.checked_sub(3)?), b"\r\n"].concat());
        len -= line_len;
    }
    Some(lines)
}

fn sealed<const N: usize>(mut line: [u8; N]) -> [u8; N] {
    let (text, rest) = line.split_at_mut(N - 10);
    put_hex(&mut rest[..8], crc32fast::hash(text).into());
    line
}

fn put_hex(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[number as usize % 16];
        number /= 16;
    }
}

/// Parses the `#` line at `at`, and returns it with its end.
pub fn line(bytes: &[u8], at: usize, reaches_file_end: bool) -> Result<(Line, usize), Stop> {
    let parsed = whole_line(bytes, at);
    let is_last = reaches_file_end && matches!(parsed, Ok((Line::Annotation, end)) if end == bytes.len());
    if matches!(parsed, Ok((Line::Opening { .. } | Line::Mark(_), _))) {
        return parsed;
    }
    // A peer that starts on a torn line leaves it there, and appends right behind it.
    for end in (at + 1..bytes.len().min(at + MARK_BYTES)).take_while(|&end| bytes[end] != b'\n') {
        if bytes[end..].starts_with(PEER_SELECT) || bytes[end..].starts_with(b"#TS:") {
            return Ok((Line::Annotation, end));
        }
        if PEER_SELECT.starts_with(&bytes[end..]) && !is_last {
            return Err(Stop::Short(end + PEER_SELECT.len()));
        }
    }
    parsed
}

fn whole_line(bytes: &[u8], at: usize) -> Result<(Line, usize), Stop> {
    const DAMAGED: Stop = Stop::Bad("a # line is damaged");
    let rest = &bytes[at..bytes.len().min(at + MAX_LINE_BYTES)];
    let text_len = rest.iter().position(u8::is_ascii_control).unwrap_or(rest.len());
    let whole = match &rest[text_len..] {
        [b'\r', b'\n', ..] => &rest[..text_len + 2],
        [] | [b'\r'] if rest.len() < MAX_LINE_BYTES => return Err(Stop::Short(bytes.len() + 1)),
        _ => return Err(DAMAGED),
    };
    let line = match whole {
        [b'#', b'B', b' ', fields @ ..] => {
            let len =
                fields.get(..10).and_then(|hex| usize::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
            Line::Opening { len: len.filter(|&len| opening(len as u64) == whole).ok_or(DAMAGED)? }
        }
        [b'#', b'L', b' ', fields @ ..] => {
            let position = fields.get(..33).and_then(LogPosition::parse);
            Line::Mark(position.filter(|&position| mark(position) == whole).ok_or(DAMAGED)?)
        }
        [b'#', b'E', b' ', ..] => Line::Closing,
        _ => Line::Annotation,
    };
    Ok((line, at + whole.len()))
}
