//! Lua values as JSON.

use super::Setting::*;
use super::{AS_NULL, OFF, Settings};
use crate::scripting::MAX_DEPTH;
use crate::scripting::host::{Host, WORK_PER_VALUE};
use crate::scripting::lua::{Index, REGISTRY, Raise, Stack, Value};
use crate::scripting::modules::write_number;

pub fn encode(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, settings: Settings) -> Result<(), Raise> {
    let mut encoder = Encoder { out: Vec::with_capacity(256), settings, host };
    encoder.value(stack, 1, 0)?;
    stack.push_text(encoder.out)
}

struct Encoder<'e, 'h, 'c> {
    host: &'e mut Host<'h, 'c>,
    out: Vec<u8>,
    settings: Settings,
}

fn refusal(value: Value<'_>, reason: &str) -> Raise {
    Raise::located(format!("Cannot serialise {}: {reason}", value.type_name()))
}

impl Encoder<'_, '_, '_> {
    fn value(&mut self, stack: &mut Stack<'_>, at: Index, depth: usize) -> Result<(), Raise> {
        match stack.get(at) {
            Value::String(text) => self.string(stack, text)?,
            Value::Number(number) => self.number(number)?,
            Value::Bool(true) => self.out.extend(b"true"),
            Value::Bool(false) => self.out.extend(b"false"),
            Value::Nil | Value::Null => self.out.extend(b"null"),
            Value::Table => self.table(stack, at, depth + 1)?,
            other => return Err(refusal(other, "type not supported")),
        }
        stack.afford(self.out.len())
    }

    fn number(&mut self, number: f64) -> Result<(), Raise> {
        match (number.is_finite(), self.settings[EncodesInvalid]) {
            (false, OFF) => return Err(refusal(Value::Number(number), "must not be NaN or Inf")),
            (false, AS_NULL) => self.out.extend(b"null"),
            _ => write_number(&mut self.out, number, self.settings[Precision]),
        }
        Ok(())
    }

    fn string(&mut self, stack: &Stack<'_>, mut text: &[u8]) -> Result<(), Raise> {
        self.out.push(b'"');
        while let Some(at) = text.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7f))
        {
            self.out.extend_from_slice(&text[..at]);
            self.out.push(b'\\');
            match text[at] {
                byte @ (b'"' | b'\\' | b'/') => self.out.push(byte),
                0x08 => self.out.push(b'b'),
                b'\t' => self.out.push(b't'),
                b'\n' => self.out.push(b'n'),
                0x0c => self.out.push(b'f'),
                b'\r' => self.out.push(b'r'),
                byte => self.out.extend(b"u00".iter().chain(&crate::scripting::hex_digits(byte))),
            }
            text = &text[at + 1..];
            stack.afford(self.out.len())?;
        }
        self.out.extend_from_slice(text);
        self.out.push(b'"');
        Ok(())
    }

    fn table(&mut self, stack: &mut Stack<'_>, table: Index, depth: usize) -> Result<(), Raise> {
        if depth > MAX_DEPTH.min(self.settings[EncodeDepth] as usize) {
            return Err(Raise::located(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        self.host.spend(stack, (1 + stack.capacity(table)) * WORK_PER_VALUE)?;
        let Some(len) = self.array_len(stack, table)? else { return self.object(stack, table, depth) };
        self.out.push(b'[');
        for position in 1..=len {
            self.out.extend((position > 1).then_some(b','));
            stack.push_item(table, position)?;
            self.value(stack, stack.top(), depth)?;
            stack.pop();
            self.host.spend(stack, WORK_PER_VALUE)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack<'_>, table: Index, depth: usize) -> Result<(), Raise> {
        self.out.push(b'{');
        let start = self.out.len();
        stack.for_each(table, |stack, key| {
            self.out.extend((self.out.len() > start).then_some(b','));
            match stack.get(key) {
                Value::String(name) => self.string(stack, name)?,
                Value::Number(number) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                other => return Err(refusal(other, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(stack, key + 1, depth)
        })?;
        self.out.push(b'}');
        Ok(())
    }

    /// A table is an array if it is marked as one, or if it has keys and all are positive integers.
    fn array_len(&self, stack: &mut Stack<'_>, table: Index) -> Result<Option<i32>, Raise> {
        if is_marked_array(stack, table)? {
            return Ok(Some(stack.len(table) as i32));
        }
        let (mut count, mut highest, mut is_object) = (0i64, 0, false);
        // The error only ends the walk early.
        let walk = stack.for_each(table, |stack, key| match stack.get(key) {
            Value::Number(key) if key >= 1.0 && f64::from(key as i32) == key => {
                (count, highest) = (count + 1, highest.max(key as i32));
                Ok(())
            }
            _ => {
                is_object = true;
                Err(Raise::Top)
            }
        });
        if is_object {
            return Ok(None);
        }
        walk?;
        let ratio = i64::from(self.settings[SparseRatio]);
        let is_sparse =
            ratio > 0 && i64::from(highest) > count * ratio && highest > self.settings[SparseSafeLen];
        if is_sparse && self.settings[ConvertsSparse] == OFF {
            return Err(refusal(Value::Table, "excessively sparse array"));
        }
        Ok((count > 0 && !is_sparse).then_some(highest))
    }
}

fn is_marked_array(stack: &mut Stack<'_>, table: Index) -> Result<bool, Raise> {
    let top = stack.top();
    let is_marked = stack.push_metatable(table)? == Value::Table && {
        // The decoder's mark is a sealed table.
        stack.push_copy(top + 1)?;
        let metatable = if stack.look_up(REGISTRY) == Value::Table { top + 2 } else { top + 1 };
        !matches!(stack.push_field(metatable, "__is_cjson_array")?, Value::Nil | Value::Bool(false))
    };
    stack.truncate(top);
    Ok(is_marked)
}
