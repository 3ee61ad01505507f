//! The containers that hold many elements in one RDB string.
//!
//! ```text
//! listpack  total:u32 count:u16          (encoding data back-length)*        0xff
//! ziplist   total:u32 tail:u32 count:u16 (previous-length encoding data)*    0xff
//! zipmap    count:u8                     (len name len spare value padding)* 0xff
//! intset    width:u32 count:u32          integer*
//! ```

use super::Element;

const TERMINATOR: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

/// A place in a container, whose bytes the caller passes to each call. `None` means malformed.
#[derive(Debug, Clone, Copy)]
pub struct Packed {
    container: Container,
    at: usize,
    end: usize,
    /// The number of elements, unless it overflowed the header.
    declared: Option<u64>,
    seen: u64,
    int_width: usize,
}

impl Packed {
    pub fn open(container: Container, bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let mut int_width = 0;
        let declared = match container {
            Container::Listpack | Container::Ziplist => {
                if u32::from_le_bytes(array(&mut rest)?) as usize != bytes.len() {
                    return None;
                }
                if container == Container::Ziplist {
                    array::<4>(&mut rest)?;
                }
                let count = u16::from_le_bytes(array(&mut rest)?);
                (count != u16::MAX).then_some(count.into())
            }
            Container::Zipmap => {
                let pairs = byte(&mut rest)?;
                (pairs < 254).then_some(2 * u64::from(pairs))
            }
            Container::Intset => {
                int_width = u32::from_le_bytes(array(&mut rest)?) as usize;
                if !matches!(int_width, 2 | 4 | 8) {
                    return None;
                }
                Some(u32::from_le_bytes(array(&mut rest)?).into())
            }
        };
        let at = bytes.len() - rest.len();
        if container != Container::Intset && *rest.split_off_last()? != TERMINATOR {
            return None;
        }
        Some(Self { container, at, end: at + rest.len(), declared, seen: 0, int_width })
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.at == self.end
    }

    pub fn count_matches(&self) -> bool {
        self.declared.is_none_or(|declared| declared == self.seen)
    }

    #[inline(always)]
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Option<Element<'a>> {
        let mut rest = bytes.get(self.at..self.end)?;
        let element = match self.container {
            Container::Listpack => listpack_entry(&mut rest),
            Container::Ziplist => ziplist_entry(&mut rest),
            Container::Zipmap => zipmap_entry(&mut rest, self.seen % 2 == 1),
            Container::Intset => int(&mut rest, self.int_width),
        }?;
        self.at = self.end - rest.len();
        self.seen += 1;
        Some(element)
    }
}

#[inline(always)]
fn array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[inline(always)]
fn byte(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}

#[inline(always)]
fn string<'a>(rest: &mut &'a [u8], len: usize) -> Option<Element<'a>> {
    rest.split_off(..len).map(Element::Bytes)
}

/// A signed little-endian integer of one to eight bytes.
#[inline(always)]
fn int<'a>(rest: &mut &[u8], width: usize) -> Option<Element<'a>> {
    let high_aligned = rest.split_off(..width)?.iter().fold(0, |sum, &byte| sum >> 8 | u64::from(byte) << 56);
    Some(Element::Int(high_aligned as i64 >> (64 - 8 * width)))
}

#[inline(always)]
fn listpack_entry<'a>(rest: &mut &'a [u8]) -> Option<Element<'a>> {
    let before = rest.len();
    let element = match byte(rest)? {
        first @ ..0x80 => Element::Int(first.into()),
        first @ 0x80..0xc0 => string(rest, usize::from(first & 0x3f))?,
        first @ 0xc0..0xe0 => Element::Int((i16::from_be_bytes([first, byte(rest)?]) << 3 >> 3).into()),
        first @ 0xe0..0xf0 => {
            let len = u16::from_be_bytes([first & 0x0f, byte(rest)?]);
            string(rest, len.into())?
        }
        0xf0 => {
            let len = u32::from_le_bytes(array(rest)?);
            string(rest, len as usize)?
        }
        0xf1 => int(rest, 2)?,
        0xf2 => int(rest, 3)?,
        0xf3 => int(rest, 4)?,
        0xf4 => int(rest, 8)?,
        _ => return None,
    };
    // The entry's length follows, seven bits a byte. Writers differ on whether a length that just fills
    // its bytes gets a leading zero, so read until the value is reached.
    let entry_len = (before - rest.len()) as u64;
    let mut back_len = u64::from(byte(rest)?);
    for _ in 0..4 {
        if back_len >= entry_len {
            break;
        }
        back_len = back_len << 7 | u64::from(byte(rest)? & 0x7f);
    }
    (back_len == entry_len).then_some(element)
}

/// The length of ziplists and zipmaps: one byte, or 254 and four more.
fn short_or_long_len(rest: &mut &[u8]) -> Option<usize> {
    match byte(rest)? {
        TERMINATOR => None,
        254 => Some(u32::from_le_bytes(array(rest)?) as usize),
        len => Some(len.into()),
    }
}

fn ziplist_entry<'a>(rest: &mut &'a [u8]) -> Option<Element<'a>> {
    short_or_long_len(rest)?;
    let len = match byte(rest)? {
        first @ ..0x40 => first.into(),
        first @ 0x40..0x80 => u16::from_be_bytes([first & 0x3f, byte(rest)?]).into(),
        0x80..0xc0 => u32::from_be_bytes(array(rest)?) as usize,
        0xc0 => return int(rest, 2),
        0xd0 => return int(rest, 4),
        0xe0 => return int(rest, 8),
        0xf0 => return int(rest, 3),
        0xfe => return int(rest, 1),
        first @ 0xf1..=0xfd => return Some(Element::Int((first - 0xf1).into())),
        _ => return None,
    };
    string(rest, len)
}

fn zipmap_entry<'a>(rest: &mut &'a [u8], is_value: bool) -> Option<Element<'a>> {
    let len = short_or_long_len(rest)?;
    let padding = if is_value { byte(rest)? } else { 0 };
    let element = string(rest, len)?;
    rest.split_off(..usize::from(padding))?;
    Some(element)
}

/// Makes `listpack` of the `count` elements that `fill` appends.
pub fn wrap_listpack(listpack: &mut Vec<u8>, count: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    listpack.clear();
    listpack.extend([0; 4]);
    listpack.extend(u16::try_from(count).unwrap_or(u16::MAX).to_le_bytes());
    fill(listpack);
    listpack.push(TERMINATOR);
    let total = listpack.len() as u32;
    listpack[..4].copy_from_slice(&total.to_le_bytes());
}

#[inline]
pub fn append_to_listpack(listpack: &mut Vec<u8>, element: Element<'_>) {
    let start = listpack.len();
    match element {
        Element::Int(number @ 0..0x80) => listpack.push(number as u8),
        Element::Int(number @ -0x1000..0x1000) => {
            listpack.extend((0xc000 | number as u16 & 0x1fff).to_be_bytes())
        }
        Element::Int(number) => {
            let (tag, width) = match number {
                -0x8000..0x8000 => (0xf1, 2),
                -0x80_0000..0x80_0000 => (0xf2, 3),
                -0x8000_0000..0x8000_0000 => (0xf3, 4),
                _ => (0xf4, 8),
            };
            listpack.push(tag);
            listpack.extend_from_slice(&number.to_le_bytes()[..width]);
        }
        Element::Bytes(bytes) => {
            match bytes.len() {
                len @ ..0x40 => listpack.push(0x80 | len as u8),
                len @ ..0x1000 => listpack.extend((0xe000 | len as u16).to_be_bytes()),
                len => listpack.extend([0xf0].into_iter().chain((len as u32).to_le_bytes())),
            }
            listpack.extend_from_slice(bytes);
        }
    }
    let len = listpack.len() - start;
    let more_bytes = len.ilog2() / 7;
    listpack.push((len >> (7 * more_bytes)) as u8);
    listpack.extend((0..more_bytes).rev().map(|place| 0x80 | (len >> (7 * place)) as u8));
}
