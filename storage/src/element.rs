//! A byte string that is stored as an integer when it reads as one.

use std::ops::Deref;

use crate::key::KeyHash;

/// A member, field or value of a collection. Text that reads as an integer is always `Int`, so two
/// elements are equal exactly when their texts are; make one with `Element::from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline(always)]
    fn from(text: &'a [u8]) -> Self {
        parse_int(text).map_or(Self::Bytes(text), Self::Int)
    }
}

impl<'a> Element<'a> {
    #[inline]
    pub fn text(self) -> Text<'a> {
        match self {
            Self::Int(value) => value.into(),
            Self::Bytes(bytes) => Text::Borrowed(bytes),
        }
    }

    /// For an element that was stored as an integer.
    #[inline(always)]
    pub(crate) fn number(self) -> i64 {
        if let Self::Int(number) = self { number } else { 0 }
    }

    #[inline]
    pub(crate) fn len_at_most(self, limit: usize) -> bool {
        (matches!(self, Self::Int(_)) && limit >= 20) || self.text().len() <= limit
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> KeyHash {
        match self {
            Self::Int(value) => KeyHash::of(&value.to_le_bytes()),
            Self::Bytes(bytes) => KeyHash::of(bytes),
        }
    }
}

/// Parses an integer in the one form that prints back the same: no `+`, no leading zero, no `-0`.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => (false, text),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        _ => return None,
    };
    if digits.len() > 19 {
        return None;
    }
    let add_digit =
        |size: u64, digit: &u8| digit.is_ascii_digit().then(|| size * 10 + u64::from(digit - b'0'));
    let size = digits.iter().try_fold(0, add_digit)?;
    if negative { 0i64.checked_sub_unsigned(size) } else { i64::try_from(size).ok() }
}

/// The fewest bytes that hold `value` with its sign.
#[inline]
pub(crate) fn int_width(value: i64) -> usize {
    (72 - (value ^ value >> 63).leading_zeros() as usize) / 8
}

/// Reads 1 to 8 little-endian bytes as a signed integer.
#[inline(always)]
pub(crate) fn read_int(bytes: &[u8]) -> i64 {
    let len = bytes.len() as u32;
    // Two reads that may overlap cover any length without a loop.
    let value = match (bytes.first_chunk().zip(bytes.last_chunk()), bytes) {
        (Some((&low, &high)), _) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (len - 4))
        }
        (None, &[first, second, ..]) => {
            u64::from(u16::from_le_bytes([first, second]))
                | u64::from(bytes[bytes.len() - 1]) << (8 * (len - 1))
        }
        (None, _) => bytes[0].into(),
    };
    (value as i64) << (64 - 8 * len) >> (64 - 8 * len)
}

#[inline]
pub(crate) fn write_int(bytes: &mut [u8], value: i64) {
    bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(to, byte)| *to = byte);
}

/// The bytes of a stored string: borrowed, or the digits of an integer.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits { digits: [u8; 20], len: u8 },
}

impl From<i64> for Text<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; 20]);
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits { digits, len: text.len() as u8 }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Digits { digits, len } => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_round_trip_at_every_width() {
        for value in
            (0..64).flat_map(|bit| [1i64 << bit, (1i64 << bit).wrapping_sub(1), -1 << bit, !(1 << bit)])
        {
            let mut bytes = vec![0; int_width(value)];
            write_int(&mut bytes, value);
            assert_eq!(read_int(&bytes), value);
            assert_eq!(parse_int(&Text::from(value)), Some(value));
        }
    }

    #[test]
    fn other_spellings_stay_text() {
        for text in
            ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808", "-9223372036854775809"]
        {
            assert_eq!(parse_int(text.as_bytes()), None, "{text:?}");
        }
    }
}
