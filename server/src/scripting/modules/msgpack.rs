//! `cmsgpack`: MessagePack, without the binary and extension types.

use crate::scripting::MAX_DEPTH;
use crate::scripting::host::{Host, WORK_PER_VALUE};
use crate::scripting::lua::{Index, Native, Raise, Return, Stack, Value};

/// Deeper tables are packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
// Each of these is followed by its wider forms.
const UINT_8: u8 = 0xcc;
const INT_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
// These hold a length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.set_field(library, "_NAME", Value::String(b"cmsgpack"))?;
    stack.set_field(library, "_VERSION", Value::String(b"lua-cmsgpack 0.4.0"))?;
    stack.set_natives(library, FUNCTIONS)
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", |stack, host| pack(stack, host)),
    ("unpack", |stack, host| unpack(stack, host, 0, 0)),
    ("unpack_one", |stack, host| unpack(stack, host, 1, stack.optional_int(2)?.unwrap_or(0))),
    ("unpack_limit", |stack, host| {
        unpack(stack, host, stack.expect_number(2)? as i64, stack.optional_int(3)?.unwrap_or(0))
    }),
];

fn pack(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if stack.arg_count() == 0 {
        return Err(Raise::Argument(0, "MessagePack pack needs input.".into()));
    }
    let mut out = Vec::with_capacity(256);
    (1..=stack.arg_count()).try_for_each(|at| write(&mut out, stack, host, at, 0))?;
    stack.give(Value::String(&out))
}

fn write(
    out: &mut Vec<u8>,
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    at: Index,
    depth: usize,
) -> Result<(), Raise> {
    match stack.get(at) {
        Value::Bool(value) => out.push(if value { TRUE } else { FALSE }),
        Value::Number(number) => write_number(out, number),
        Value::String(text) => {
            match text.len() {
                len @ ..32 => out.push(SHORT_STRING | len as u8),
                len => write_unsigned(out, STRING_8, 1, len as u64),
            }
            out.extend_from_slice(text);
        }
        Value::Table if depth < MAX_PACKED_DEPTH => write_table(out, stack, host, at, depth + 1)?,
        _ => out.push(NIL),
    }
    stack.afford(out.len())
}

/// Writes the narrowest form that fits, of a family whose first has this `code` and `width`.
fn write_narrowest(out: &mut Vec<u8>, mut code: u8, mut width: usize, bits: u32, value: u64) {
    while (width as u32) * 8 < bits {
        (code, width) = (code + 1, width * 2);
    }
    out.push(code);
    out.extend_from_slice(&value.to_be_bytes()[8 - width..]);
}

fn write_unsigned(out: &mut Vec<u8>, code: u8, width: usize, value: u64) {
    write_narrowest(out, code, width, u64::BITS - value.leading_zeros(), value);
}

fn write_number(out: &mut Vec<u8>, number: f64) {
    let int = number as i64;
    if int as f64 == number && int != i64::MAX {
        match int {
            -32..128 => out.push(int as u8),
            128.. => write_unsigned(out, UINT_8, 1, int as u64),
            _ => write_narrowest(out, INT_8, 1, i64::BITS + 1 - int.leading_ones(), int as u64),
        }
    } else if f64::from(number as f32) == number {
        out.push(FLOAT_32);
        out.extend((number as f32).to_be_bytes());
    } else {
        out.push(FLOAT_64);
        out.extend(number.to_be_bytes());
    }
}

/// A table is an array if its keys are exactly 1 to some number.
fn write_table(
    out: &mut Vec<u8>,
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    table: Index,
    depth: usize,
) -> Result<(), Raise> {
    host.spend(stack, (1 + stack.capacity(table)) * WORK_PER_VALUE)?;
    let (mut len, mut highest) = (0u32, 0f64);
    stack.for_each(table, |stack, key| {
        len += 1;
        highest = match stack.get(key) {
            Value::Number(key) if key >= 1.0 && key.fract() == 0.0 => highest.max(key),
            _ => f64::INFINITY,
        };
        Ok(())
    })?;
    let is_array = highest == f64::from(len);
    let (short, long) = if is_array { (SHORT_ARRAY, ARRAY_16) } else { (SHORT_MAP, MAP_16) };
    if len < 16 {
        out.push(short | len as u8)
    } else {
        write_unsigned(out, long, 2, len.into())
    }
    if !is_array {
        return stack.for_each(table, |stack, key| {
            (key..=key + 1).try_for_each(|at| write(out, stack, host, at, depth))
        });
    }
    for position in 1..=len {
        stack.push_item(table, position as i32)?;
        write(out, stack, host, stack.top(), depth)?;
        stack.pop();
    }
    Ok(())
}

/// Gives up to `limit` values from `offset` on, after the offset of the rest, or -1 if there is none.
/// With neither, it gives just the values, and all of them.
fn unpack(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, limit: i64, offset: i64) -> Result<Return, Raise> {
    let whole = stack.expect_text(1)?;
    let len = whole.len();
    if offset < 0 || limit < 0 {
        return Err(Raise::located(format!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let too_far = || Raise::located(format!("Start offset {offset} greater than input length {len}."));
    let mut input = whole.get(offset as usize..).ok_or_else(too_far)?;
    let wants_all = limit == 0 && offset == 0;
    let mut count = 0;
    while !input.is_empty() && (wants_all || i64::from(count) < limit) {
        read(stack, host, &mut input, 0)?;
        count += 1;
    }
    if wants_all {
        return Ok(Return::Values(count));
    }
    let first = stack.arg_count() + 1;
    stack.push(Value::Number(if input.is_empty() { -1.0 } else { (len - input.len()) as f64 }))?;
    (first..first + count).try_for_each(|at| stack.push_copy(at))?;
    Ok(Return::Values(count + 1))
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Raise> {
    input.split_off(..len).ok_or_else(|| Raise::located("Missing bytes in input."))
}

fn take_unsigned(input: &mut &[u8], width: usize) -> Result<u64, Raise> {
    Ok(take(input, width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn read(
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), Raise> {
    if depth > MAX_DEPTH {
        return Err(Raise::located("stack overflow (too many nested data structures)"));
    }
    host.spend(stack, WORK_PER_VALUE)?;
    let code = take(input, 1)?[0];
    let value = match code {
        ..SHORT_MAP | 0xe0.. => Value::Number((code as i8).into()),
        SHORT_MAP..SHORT_ARRAY => return read_map(stack, host, (code - SHORT_MAP).into(), input, depth),
        SHORT_ARRAY..SHORT_STRING => {
            return read_array(stack, host, (code - SHORT_ARRAY).into(), input, depth);
        }
        SHORT_STRING..NIL => Value::String(take(input, (code - SHORT_STRING).into())?),
        NIL => Value::Nil,
        FALSE | TRUE => Value::Bool(code == TRUE),
        FLOAT_32 => Value::Number(f32::from_bits(take_unsigned(input, 4)? as u32).into()),
        FLOAT_64 => Value::Number(f64::from_bits(take_unsigned(input, 8)?)),
        // As in Redis, the top half of the 64-bit range comes out negative.
        UINT_8..INT_8 => Value::Number(take_unsigned(input, 1 << (code - UINT_8))? as i64 as f64),
        INT_8..=0xd3 => {
            let width = 1 << (code - INT_8);
            let unused_bits = 64 - 8 * width;
            Value::Number(((take_unsigned(input, width)? << unused_bits) as i64 >> unused_bits) as f64)
        }
        STRING_8..ARRAY_16 => {
            let len = take_unsigned(input, 1 << (code - STRING_8))?;
            Value::String(take(input, len as usize)?)
        }
        ARRAY_16..MAP_16 => {
            return read_array(stack, host, take_unsigned(input, 2 << (code - ARRAY_16))?, input, depth);
        }
        MAP_16..0xe0 => {
            return read_map(stack, host, take_unsigned(input, 2 << (code - MAP_16))?, input, depth);
        }
        _ => return Err(Raise::located("Bad data format in input.")),
    };
    stack.push(value)
}

fn read_array(
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    len: u64,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), Raise> {
    // No room is set aside: it would change what `#` says of an array with nils.
    let array = stack.push_table(0, 0)?;
    (1..=len).try_for_each(|position| {
        read(stack, host, input, depth + 1)?;
        stack.set_item(array, position as i32)
    })
}

fn read_map(
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    len: u64,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), Raise> {
    let map = stack.push_table(0, 0)?;
    (0..len).try_for_each(|_| {
        read(stack, host, input, depth + 1)?;
        read(stack, host, input, depth + 1)?;
        stack.set(map)
    })
}
