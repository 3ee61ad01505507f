//! The libraries that Redis adds to Lua, and the functions of Lua's own that it replaces.

mod bit;
mod json;
mod msgpack;
mod packing;
mod random;
pub mod sealed;
mod strings;
pub mod tables;

use std::io::Write;

pub use json::Settings as JsonSettings;
pub use random::Random;

use super::lua::{Index, Native, Raise, Stack, Value};
use crate::system;

/// Fills in a library's table.
pub type Open = fn(&mut Stack<'_>, Index) -> Result<(), Raise>;

pub const ALL: &[(&str, Open)] = &[
    ("bit", bit::open),
    ("cjson", json::open),
    ("cmsgpack", msgpack::open),
    ("struct", packing::open),
    ("string", strings::open),
    ("table", tables::open),
];

pub const REPLACEMENTS: &[(&str, Native)] = &[
    ("random", random::random),
    ("randomseed", random::seed),
    ("clock", |stack, _| {
        let time = system::cpu_time(libc::RUSAGE_SELF);
        stack.give(Value::Number(time.map_or(0.0, |time| time.user_secs + time.system_secs)))
    }),
];

/// As C's `%.*g`, for a precision from 1 to 17.
pub fn write_number(out: &mut Vec<u8>, number: f64, precision: i32) {
    if number.is_nan() {
        return out.extend(b"nan");
    }
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let size = number.abs();
    if size.is_infinite() {
        return out.extend(b"inf");
    }
    if size as u64 as f64 == size && (size as u64) < 10u64.pow(precision as u32) {
        return out.extend(itoa::Buffer::new().format(size as u64).bytes());
    }
    let scientific = format!("{size:.*e}", precision as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("it was asked for");
    let exponent: i32 = exponent.parse().expect("it is a number");
    let trimmed = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').len(),
        false => digits.len(),
    };
    if (-4..precision).contains(&exponent) {
        let plain = format!("{size:.*}", (precision - 1 - exponent) as usize);
        out.extend(plain[..trimmed(&plain)].bytes());
    } else {
        write!(out, "{}e{exponent:+03}", &mantissa[..trimmed(mantissa)]).expect("a vector takes it all");
    }
}
