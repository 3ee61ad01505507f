//! Floating-point numbers in Redis's text: the x86 `long double` of INCRBYFLOAT, and sorted-set scores.

use std::io::Write;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};

const MAX_TEXT_LEN: usize = 5 * 1024 - 1;
/// Redis prints 17 decimal places.
const PLACES: usize = 17;
const PLACES_SCALE: u128 = 10u128.pow(PLACES as u32);
/// A value is its 64-bit significand times two to the power of its stored exponent less this.
const EXPONENT_BIAS: i32 = 16383 + 63;
/// 5^27 is the last power of five under 2^63.
const MAX_EXACT_POWER: u64 = 27;

/// An 80-bit float, which gives the same digits on every machine.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    /// Takes decimal and hexadecimal floats and infinity, but no spaces, NaN, or number out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_LEN {
            return None;
        }
        let (is_negative, unsigned) = split_sign(text);
        let magnitude = if is_infinity(unsigned) {
            X87DoubleExtended::INFINITY
        } else {
            let literal = Literal::scan(unsigned)?;
            literal.round_short_decimal().or_else(|| literal.round())?
        };
        Some(Self(if is_negative { -magnitude } else { magnitude }))
    }

    pub fn from_i64(value: i64) -> Self {
        let magnitude = nearest(value.unsigned_abs().into(), false, 0);
        Self(if value < 0 { -magnitude } else { magnitude })
    }

    /// The least and the greatest finite value.
    pub fn limits() -> (Self, Self) {
        (Self(-X87DoubleExtended::largest()), Self(X87DoubleExtended::largest()))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// Rounds to 17 decimal places, and prints them with no exponent and no trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        if self.0.is_nan() {
            return b"nan".to_vec();
        }
        let mut text = Vec::with_capacity(40);
        if self.0.is_negative() {
            text.push(b'-');
        }
        let bits = self.0.abs().to_bits();
        let (significand, exponent) = (bits as u64, (bits >> 64) as i32 - EXPONENT_BIAS);
        if self.0.is_infinite() {
            text.extend_from_slice(b"inf");
        } else if exponent >= 0 {
            push_huge_integer(&mut text, significand, exponent.unsigned_abs());
        } else {
            match shift_rounding(u128::from(significand) * PLACES_SCALE, exponent.unsigned_abs(), false) {
                0 => return b"0".to_vec(),
                scaled => push_fixed_point(&mut text, scaled),
            }
        }
        text
    }
}

impl std::ops::Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl std::ops::Sub for LongDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }
}

/// Reads a sorted-set score: the syntax of [`LongDouble::parse`], at any length, in the range of `f64`.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    slabline_storage::parse_int(text).map(|whole| whole as f64).or_else(|| parse_any_double(text))
}

fn parse_any_double(text: &[u8]) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    let magnitude = match str::from_utf8(text).ok()?.parse::<f64>() {
        Ok(value) if value.is_finite() && value != 0.0 => return Some(value),
        Ok(_) if is_infinity(unsigned) => f64::INFINITY,
        Ok(limit) => Literal::scan(unsigned)?.may_round_to_zero_or_infinity().then_some(limit.abs())?,
        Err(_) => f64::from_bits(Literal::scan(unsigned)?.round::<Double>()?.to_bits() as u64),
    };
    Some(if is_negative { -magnitude } else { magnitude })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

fn is_infinity(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"inf") || text.eq_ignore_ascii_case(b"infinity")
}

/// An unsigned, finite number in C's syntax.
struct Literal<'a> {
    is_hex: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Literal<'a> {
    /// Far outside any float's range, and safe from overflow in `rustc_apfloat`.
    const MAX_EXPONENT: i64 = 1 << 29;

    fn scan(text: &'a [u8]) -> Option<Self> {
        let (radix, exponent_mark, text) = match text {
            [b'0', b'x' | b'X', rest @ ..] => (16, b'p', rest),
            _ => (10, b'e', text),
        };
        let split_digits = |text: &'a [u8]| {
            text.split_at(text.iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count())
        };
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [mark, signed @ ..] if mark.to_ascii_lowercase() == exponent_mark => Self::scan_exponent(signed)?,
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { is_hex: radix == 16, whole, fraction, exponent })
    }

    fn scan_exponent(text: &[u8]) -> Option<i64> {
        let (is_negative, digits) = split_sign(text);
        let magnitude = digits.iter().try_fold(0, |value, &digit| {
            Some(Self::MAX_EXPONENT.min(value * 10 + i64::from(char::from(digit).to_digit(10)?)))
        })?;
        (!digits.is_empty()).then_some(if is_negative { -magnitude } else { magnitude })
    }

    fn is_zero(&self) -> bool {
        self.whole.iter().chain(self.fraction).all(|&digit| digit == b'0')
    }

    /// The power of ten of a decimal's last digit.
    fn power(&self) -> i64 {
        self.exponent - self.fraction.len() as i64
    }

    /// Redis 8.8 checks the range of a score only if it has many digits or an extreme exponent.
    fn may_round_to_zero_or_infinity(&self) -> bool {
        let digits = self.whole.iter().chain(self.fraction).skip_while(|&&digit| digit == b'0').count();
        digits == 0 || (digits <= 19 && (-342..=308).contains(&self.power()))
    }

    /// The nearest float, unless the number overflows or vanishes.
    fn round<F: Float>(&self) -> Option<F> {
        let (whole, fraction) = (str::from_utf8(self.whole).ok()?, str::from_utf8(self.fraction).ok()?);
        let (prefix, mark) = if self.is_hex { ("0x", 'p') } else { ("", 'e') };
        let value: F = format!("{prefix}{whole}.{fraction}{mark}{}", self.exponent).parse().ok()?;
        (value.is_finite() && value.is_zero() == self.is_zero()).then_some(value)
    }

    /// The result of [`Self::round`] by one multiplication or division, where 128 bits are enough.
    fn round_short_decimal(&self) -> Option<X87DoubleExtended> {
        let power = self.power();
        let digit_count = self.whole.len() + self.fraction.len();
        if self.is_hex || digit_count > u128::MAX.ilog10() as usize || power.unsigned_abs() > MAX_EXACT_POWER
        {
            return None;
        }
        let digits = self
            .whole
            .iter()
            .chain(self.fraction)
            .fold(0, |value, digit| value * 10 + u128::from(digit - b'0'));
        let fives = u128::from(5u64.pow(power.unsigned_abs() as u32));
        if power >= 0 || digits == 0 {
            return Some(nearest(digits.checked_mul(fives)?, false, power as i32));
        }
        // A full 128 bits over at most 63 leave the 65 that rounding needs.
        let shift = digits.leading_zeros();
        let (dividend, twos) = (digits << shift, power as i32 - shift.cast_signed());
        let quotient = dividend / fives;
        Some(nearest(quotient, quotient * fives != dividend, twos))
    }
}

/// The float nearest to `value` × 2^`twos`, which must be in the normal range.
fn nearest(value: u128, has_remainder: bool, twos: i32) -> X87DoubleExtended {
    if value == 0 {
        return X87DoubleExtended::ZERO;
    }
    let shift = value.leading_zeros();
    let rounded = shift_rounding(value << shift, 64, has_remainder);
    let carry = (rounded >> 64) as i32;
    let exponent = twos + 64 - shift.cast_signed() + carry + EXPONENT_BIAS;
    X87DoubleExtended::from_bits((exponent as u128) << 64 | rounded >> carry)
}

/// Drops the low `count` bits, rounding ties to even. With `has_remainder`, a seeming tie is above one.
fn shift_rounding(value: u128, count: u32, has_remainder: bool) -> u128 {
    let Some(kept) = value.checked_shr(count) else { return 0 };
    let (dropped, half) = (value - (kept << count), 1 << (count - 1));
    kept + u128::from(dropped > half || (dropped == half && (has_remainder || kept & 1 == 1)))
}

/// Prints `scaled` / 10^17.
fn push_fixed_point(text: &mut Vec<u8>, scaled: u128) {
    let mut buffer = itoa::Buffer::new();
    text.extend_from_slice(buffer.format((scaled / PLACES_SCALE) as u64).as_bytes());
    let fraction = scaled % PLACES_SCALE;
    if fraction != 0 {
        // The added 1 keeps the leading zeros.
        let places = &buffer.format((PLACES_SCALE + fraction) as u64)[1..];
        text.push(b'.');
        text.extend_from_slice(places.trim_end_matches('0').as_bytes());
    }
}

/// Prints all digits of `significand` × 2^`twos`, which can be thousands.
fn push_huge_integer(text: &mut Vec<u8>, significand: u64, mut twos: u32) {
    // Groups of 17 digits, lowest first.
    let mut groups = vec![u128::from(significand)];
    loop {
        let step = twos.min(63);
        let mut carry = 0;
        for group in &mut groups {
            let value = (*group << step) + carry;
            (*group, carry) = (value % PLACES_SCALE, value / PLACES_SCALE);
        }
        while carry > 0 {
            groups.push(carry % PLACES_SCALE);
            carry /= PLACES_SCALE;
        }
        twos -= step;
        if twos == 0 {
            break;
        }
    }
    for (index, group) in groups.iter().rev().enumerate() {
        let width = if index == 0 { 0 } else { PLACES };
        write!(text, "{group:0width$}").expect("a Vec takes every write");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> LongDouble {
        LongDouble::parse(text.as_bytes()).unwrap()
    }

    fn printed(value: LongDouble) -> String {
        String::from_utf8(value.to_text()).unwrap()
    }

    #[test]
    fn sums_have_the_digits_of_redis_on_x86() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("1e20", "8", "100000000000000000008"),
            ("5.0e3", "-2.0E2", "4800"),
            ("0x.8p1", "0X10", "17"),
            ("-1e-30", "-0", "0"),
            ("1e-4940", "-.5", "-0.5"),
            ("-inf", "5.", "-inf"),
            ("+INFINITY", "-inf", "nan"),
        ] {
            assert_eq!(printed(number(a) + number(b)), sum, "{a} + {b}");
        }
        assert!(printed(number("1e4932")).starts_with("10000000000000000000060189493879638913"));
        assert!(!(number("1e4932") + number("1e4932")).is_finite());
    }

    #[test]
    fn refuses_what_redis_refuses() {
        let malformed =
            ["", " 1", "1 ", ".", "1e", "1e+", "0x", "0x1p", "infinit", "nan", "1\0", "--1", "+-1"];
        let out_of_range = ["2e4932", "1e-4951", "1e99999999999999999999", "0x1p-99999999999999999999"];
        for text in malformed.iter().chain(&out_of_range) {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text:?}");
            assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
        }
        let padded_one = |len: usize| format!("{:0<len$}", "1.").into_bytes();
        assert_eq!(LongDouble::parse(&padded_one(5119)), Some(LongDouble::from_i64(1)));
        assert_eq!(LongDouble::parse(&padded_one(5120)), None);
        assert_eq!(parse_double(&padded_one(9000)), Some(1.0));
    }

    #[test]
    fn scores_stay_in_the_range_of_a_double() {
        for (text, score) in [
            ("1.5", Some(1.5)),
            ("-0", Some(-0.0)),
            ("0e99999", Some(0.0)),
            ("-Inf", Some(f64::NEG_INFINITY)),
            ("1e-320", Some(1e-320)),
            ("-0x1p-1074", Some(-5e-324)),
            ("2e308", Some(f64::INFINITY)),
            ("2.0000000000000000000e308", None),
            ("1e309", None),
            ("1e-342", Some(0.0)),
            ("1e-343", None),
            ("0x1p1024", None),
        ] {
            assert_eq!(parse_double(text.as_bytes()).map(f64::to_bits), score.map(f64::to_bits), "{text}");
        }
    }

    #[test]
    fn integer_paths_agree_with_general_ones() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text = format!("{}e{}", rng.u128(..) >> rng.u32(..128), rng.i32(-30..30));
            assert_eq!(number(&text).0, text.parse().unwrap(), "{text}");

            let integer = rng.i64(..) >> rng.u32(..64);
            assert_eq!(printed(LongDouble::from_i64(integer)), integer.to_string());

            // The standard library prints a double exactly, and every double is a long double.
            let (significand, twos) = (rng.u64(1..1 << 53) >> rng.u32(..53), rng.i32(-120..200));
            let exact = format!("{:.17}", significand as f64 * f64::from_bits(((1023 + twos) as u64) << 52));
            let expected = exact.trim_end_matches('0').trim_end_matches('.');
            assert_eq!(printed(number(&format!("{significand:#x}p{twos}"))), expected);
        }
    }
}
