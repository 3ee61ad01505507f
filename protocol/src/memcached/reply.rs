//! The parts that memcached's replies are made of.

use bytes::Bytes;

use crate::reply::{Reply, put, put_short};

/// Room for any 64-bit number.
const NUMBER_BYTES: usize = 20;

impl Reply {
    /// The line that comes before an item's data in the reply to `get`.
    #[inline(always)]
    pub fn value_line(&mut self, key: &[u8], flags: u32, len: usize, cas: Option<u64>) {
        self.write(
            "VALUE    \r\n".len() + key.len() + 3 * NUMBER_BYTES,
            #[inline(always)]
            |room| {
                let mut at = put(room, 0, b"VALUE ");
                at = put_short(room, at, key);
                at = put_number(room, at, b" ", flags.into());
                at = put_number(room, at, b" ", len as u64);
                at = cas.map_or(at, |cas| put_number(room, at, b" ", cas));
                put(room, at, b"\r\n")
            },
        );
    }

    /// A number, after the bytes of `lead`.
    #[inline(always)]
    pub fn number_after(&mut self, lead: &[u8], number: u64) {
        self.write(
            lead.len() + NUMBER_BYTES,
            #[inline(always)]
            |room| put_number(room, 0, lead, number),
        );
    }

    /// Data, or the last part of a line, and then the line's end.
    #[inline(always)]
    pub fn block(&mut self, bytes: &[u8]) {
        self.write(
            bytes.len() + 2,
            #[inline(always)]
            |room| {
                let end = put_short(room, 0, bytes);
                put(room, end, b"\r\n")
            },
        );
    }

    /// Data that is sent from where it lies.
    pub fn block_shared(&mut self, bytes: Bytes) {
        self.push_shared(bytes);
        self.raw(b"\r\n");
    }
}

#[inline(always)]
fn put_number(room: &mut [u8], at: usize, lead: &[u8], number: u64) -> usize {
    let at = put(room, at, lead);
    match number {
        0..10 => put(room, at, &[b'0' + number as u8]),
        10..100 => put(room, at, &[b'0' + number as u8 / 10, b'0' + number as u8 % 10]),
        _ => put_long_number(room, at, number),
    }
}

#[inline(never)]
fn put_long_number(room: &mut [u8], at: usize, number: u64) -> usize {
    put_short(room, at, itoa::Buffer::new().format(number).as_bytes())
}
