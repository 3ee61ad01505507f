//! `bit`: operations on 32-bit integers.

use crate::scripting::lua::{Index, Native, Raise, Return, Stack, Value};

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.set_natives(library, FUNCTIONS)
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("tobit", |stack, _| map(stack, |bits| bits)),
    ("bnot", |stack, _| map(stack, |bits| !bits)),
    ("bswap", |stack, _| map(stack, u32::swap_bytes)),
    ("band", |stack, _| fold(stack, |left, right| left & right)),
    ("bor", |stack, _| fold(stack, |left, right| left | right)),
    ("bxor", |stack, _| fold(stack, |left, right| left ^ right)),
    ("lshift", |stack, _| shift(stack, u32::wrapping_shl)),
    ("rshift", |stack, _| shift(stack, u32::wrapping_shr)),
    ("arshift", |stack, _| shift(stack, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
    ("rol", |stack, _| shift(stack, u32::rotate_left)),
    ("ror", |stack, _| shift(stack, u32::rotate_right)),
    ("tohex", |stack, _| to_hex(stack)),
];

/// Adding this leaves a number's low bits, rounded to even, at the bottom of the mantissa.
const ALIGNER: f64 = (3u64 << 51) as f64;

fn bits(stack: &Stack<'_>, at: Index) -> Result<u32, Raise> {
    Ok((stack.expect_number(at)? + ALIGNER).to_bits() as u32)
}

fn map(stack: &mut Stack<'_>, change: impl FnOnce(u32) -> u32) -> Result<Return, Raise> {
    let result = change(bits(stack, 1)?);
    stack.give(Value::Number((result as i32).into()))
}

fn fold(stack: &mut Stack<'_>, join: fn(u32, u32) -> u32) -> Result<Return, Raise> {
    let result =
        (2..=stack.arg_count()).try_fold(bits(stack, 1)?, |sum, at| Ok(join(sum, bits(stack, at)?)))?;
    map(stack, |_| result)
}

fn shift(stack: &mut Stack<'_>, shift: fn(u32, u32) -> u32) -> Result<Return, Raise> {
    let result = shift(bits(stack, 1)?, bits(stack, 2)?);
    map(stack, |_| result)
}

/// A negative width asks for capitals.
fn to_hex(stack: &mut Stack<'_>) -> Result<Return, Raise> {
    let value = bits(stack, 1)?;
    let width = if stack.arg_count() < 2 { 8 } else { bits(stack, 2)? as i32 };
    let digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.give(Value::String(&digits.as_bytes()[8 - width.unsigned_abs().min(8) as usize..]))
}
