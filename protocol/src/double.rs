//! A double as text: the shortest digits that read back the same, laid out as Redis lays them out.

use std::ops::Deref;

/// Whole numbers up to this size are printed in full.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

#[derive(Default)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl Deref for DoubleText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self::default();
        if value.is_sign_negative() && !value.is_nan() {
            text.push(b"-");
        }
        let size = value.abs();
        if size <= MAX_PLAIN_INTEGER && size as i64 as f64 == size {
            text.push(itoa::Buffer::new().format(size as i64).as_bytes());
        } else if size.is_finite() {
            let mut shortest = ryu::Buffer::new();
            let shortest = shortest.format_finite(size);
            // In this range both lay the digits out alike.
            if (1e-3..1e4).contains(&size) { text.push(shortest.as_bytes()) } else { text.lay_out(shortest) }
        } else {
            text.push(if size.is_nan() { b"nan" } else { b"inf" });
        }
        text
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn push_zeros(&mut self, count: i32) {
        (0..count).for_each(|_| self.push(b"0"));
    }

    fn lay_out(&mut self, shortest: &str) {
        let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut joined = Self::default();
        joined.push(whole.as_bytes());
        joined.push(fraction.as_bytes());
        let first = joined.iter().take_while(|&&digit| digit == b'0').count();
        let trailing = joined.iter().rev().take_while(|&&digit| digit == b'0').count();
        let digits = &joined[first..joined.len() - trailing];
        // How many of the digits stand before the point, and how many places follow it.
        let point = whole.len() as i32 - first as i32 + exponent.parse::<i32>().unwrap_or(0);
        let places = digits.len() as i32 - point;

        if (-7..=0).contains(&places) {
            self.push(digits);
            self.push_zeros(-places);
        } else if (1..7).contains(&places) {
            let (before, after) = digits.split_at(point.max(0) as usize);
            self.push(if before.is_empty() { b"0" } else { before });
            self.push(b".");
            self.push_zeros(-point);
            self.push(after);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if point > 0 { b"e+" } else { b"e" });
            self.push(itoa::Buffer::new().format(point - 1).as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_redis_prints_them() {
        let texts = "0 -0 inf -inf 4000000000000000000 5e+18 1e+30 123456789012345690000000 1.5e+300 \
            0.00001 0.000001 1e-7 2.5e-7 1.2345678e-5 1234567.125 -0.1234567890123456 5e-324 \
            0.0012345678 12345678901234.566 12345678901234567000 1.23451234567e+4";
        for text in texts.split(' ') {
            assert_eq!(&*DoubleText::new(text.parse().unwrap()), text.as_bytes(), "{text}");
        }
    }
}
