//! `cjson`: its table and its settings.

mod decode;
mod encode;

use std::ops;

use crate::scripting::host::Host;
use crate::scripting::lua::{COMPANION, Index, Native, Raise, Return, Stack, Value};

#[derive(Clone, Copy)]
enum Setting {
    ConvertsSparse,
    SparseRatio,
    SparseSafeLen,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// Scripts may set and read it, but there is no buffer to keep.
    KeepsBuffer,
    EncodesInvalid,
    DecodesInvalid,
    MarksArrays,
}

use Setting::*;

const OFF: i32 = 0;
const ON: i32 = 1;
/// The third choice of `encode_invalid_numbers`.
const AS_NULL: i32 = 2;

/// Those of `cjson` itself last for one run of a script. Those of a `cjson.new()` are in a table that
/// its functions share.
#[derive(Clone, Copy)]
pub struct Settings([i32; 10]);

impl Default for Settings {
    fn default() -> Self {
        Self([OFF, 2, 10, 1000, 1000, 14, ON, OFF, ON, OFF])
    }
}

impl ops::Index<Setting> for Settings {
    type Output = i32;

    fn index(&self, setting: Setting) -> &i32 {
        &self.0[setting as usize]
    }
}

impl Settings {
    fn current(stack: &mut Stack<'_>, host: &Host<'_, '_>) -> Result<Self, Raise> {
        if stack.get(COMPANION) != Value::Table {
            return Ok(host.json);
        }
        let mut settings = Self::default();
        for (position, setting) in (1..).zip(&mut settings.0) {
            if let Value::Number(value) = stack.push_item(COMPANION, position)? {
                *setting = value as i32;
            }
            stack.pop();
        }
        Ok(settings)
    }
}

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.push(Value::Nil)?;
    fill(stack, library)
}

/// Pops the functions' companion.
fn fill(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    let companion = stack.top();
    for &(name, native) in FUNCTIONS {
        stack.push_text(name)?;
        stack.push_copy(companion)?;
        stack.push_closure(native);
        stack.set(library)?;
    }
    stack.pop();
    stack.set_field(library, "null", Value::Null)?;
    stack.set_field(library, "_NAME", Value::String(b"cjson"))?;
    stack.set_field(library, "_VERSION", Value::String(b"2.1.0"))
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("encode", |stack, host| convert(stack, host, encode::encode)),
    ("decode", |stack, host| convert(stack, host, decode::decode)),
    ("encode_sparse_array", |stack, host| {
        configure(stack, host, &[ConvertsSparse, SparseRatio, SparseSafeLen])
    }),
    ("encode_max_depth", |stack, host| configure(stack, host, &[EncodeDepth])),
    ("decode_max_depth", |stack, host| configure(stack, host, &[DecodeDepth])),
    ("encode_number_precision", |stack, host| configure(stack, host, &[Precision])),
    ("encode_keep_buffer", |stack, host| configure(stack, host, &[KeepsBuffer])),
    ("encode_invalid_numbers", |stack, host| configure(stack, host, &[EncodesInvalid])),
    ("decode_invalid_numbers", |stack, host| configure(stack, host, &[DecodesInvalid])),
    ("decode_array_with_array_mt", |stack, host| configure(stack, host, &[MarksArrays])),
    ("new", |stack, _| {
        let library = stack.push_table(0, 0)?;
        stack.push_table(0, 0)?;
        fill(stack, library)?;
        Ok(Return::Values(1))
    }),
];

/// `push` pushes what the only argument converts to.
fn convert(
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    push: fn(&mut Stack<'_>, &mut Host<'_, '_>, Settings) -> Result<(), Raise>,
) -> Result<Return, Raise> {
    if stack.arg_count() != 1 {
        return Err(Raise::Argument(1, "expected 1 argument".into()));
    }
    let settings = Settings::current(stack, host)?;
    push(stack, host, settings)?;
    Ok(Return::Values(1))
}

/// Sets those of `settings` that have an argument, and gives them all.
fn configure(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, settings: &[Setting]) -> Result<Return, Raise> {
    if stack.arg_count() as usize > settings.len() {
        return Err(Raise::Argument(settings.len() as Index + 1, "found too many arguments".into()));
    }
    let current = Settings::current(stack, host)?;
    for (at, &setting) in (1..).zip(settings) {
        let range = match setting {
            SparseRatio | SparseSafeLen => Some(0..=i32::MAX),
            EncodeDepth | DecodeDepth => Some(1..=i32::MAX),
            Precision => Some(1..=14),
            _ => None,
        };
        let value = match (stack.arg(at), &range) {
            (Value::Nil, _) => current[setting],
            (_, Some(range)) => Some(stack.expect_number(at)? as i32)
                .filter(|value| range.contains(value))
                .ok_or_else(|| {
                Raise::Argument(1, format!("expected integer between {} and {}", range.start(), range.end()))
            })?,
            (Value::Bool(value), None) => value.into(),
            (_, None) => match (stack.expect_text(at)?, setting) {
                (b"off", _) => OFF,
                (b"on", _) => ON,
                (b"null", EncodesInvalid) => AS_NULL,
                (other, _) => {
                    return Err(Raise::Argument(at, format!("invalid option '{}'", other.escape_ascii())));
                }
            },
        };
        if stack.get(COMPANION) == Value::Table {
            stack.push(Value::Number(value.into()))?;
            stack.set_item(COMPANION, setting as i32 + 1)?;
        } else {
            host.json.0[setting as usize] = value;
        }
        stack.push(match (range, value) {
            (Some(_), _) => Value::Number(value.into()),
            (None, AS_NULL) => Value::String(b"null"),
            (None, _) => Value::Bool(value == ON),
        })?;
    }
    stack.give_pushed()
}
