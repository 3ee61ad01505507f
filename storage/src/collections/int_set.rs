//! A small set of integers: one byte for their width, then the integers in order, all of that width.

use crate::element::{int_width, read_int, write_int};

#[derive(Clone, Copy)]
pub struct IntSet<'a> {
    width: usize,
    values: &'a [u8],
}

impl<'a> IntSet<'a> {
    #[inline]
    pub fn in_payload(payload: &'a [u8]) -> Self {
        Self { width: payload[0].into(), values: &payload[1..] }
    }

    /// The payload for integers that are in order.
    pub fn payload_of(values: &[i64]) -> Vec<u8> {
        let width = values.iter().map(|&value| int_width(value)).max().unwrap_or(1);
        let mut payload = vec![width as u8; 1 + values.len() * width];
        payload[1..].chunks_exact_mut(width).zip(values).for_each(|(room, &value)| write_int(room, value));
        payload
    }

    #[inline]
    pub fn len(self) -> usize {
        self.values.len() / self.width
    }

    #[inline]
    pub fn width(self) -> usize {
        self.width
    }

    #[inline]
    pub fn get(self, position: usize) -> i64 {
        read_int(&self.values[position * self.width..][..self.width])
    }

    /// Where `value` stands, or else where it would go.
    #[inline]
    pub fn search(self, value: i64) -> Result<usize, usize> {
        let (mut low, mut len) = (0, self.len());
        while len > 1 {
            let middle = low + len / 2;
            low = std::hint::select_unpredictable(self.get(middle) <= value, middle, low);
            len -= len / 2;
        }
        let nearest = self.get(low);
        if nearest == value { Ok(low) } else { Err(low + usize::from(nearest < value)) }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = i64> + Clone {
        self.values.chunks_exact(self.width).map(read_int)
    }
}
