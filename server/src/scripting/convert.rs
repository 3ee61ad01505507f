//! Replies to Lua values, and back.

use slabline_protocol::Reply;

use super::lua::{Index, Raise, Stack, Value, truncate};
use super::{MAX_DEPTH, api, before_nul};
use crate::engine::Context;
use crate::error::Error;

/// Pushes the first reply of `input`, which the server itself wrote, and passes over it.
pub fn push_reply(stack: &mut Stack<'_>, input: &mut &[u8]) -> Result<(), Raise> {
    let line_len = input.iter().position(|&byte| byte == b'\r').expect("a reply has a first line");
    let (sign, line) = (input[0], &input[1..line_len]);
    *input = &input[line_len + 2..];
    let len = || line.iter().fold(0, |len, digit| len * 10 + usize::from(digit - b'0'));
    let mut take_bulk = || {
        let (bulk, rest) = input.split_at(len());
        *input = &rest[2..];
        bulk
    };
    match (sign, line) {
        (b'$' | b'*', b"-1") => stack.push(Value::Bool(false)),
        (b'$', _) => stack.push_text(take_bulk()),
        (b':', _) => stack.push(Value::Number(slabline_storage::parse_int(line).unwrap_or_default() as f64)),
        (b'+', _) => stack.push_record("ok", Value::String(line)).map(drop),
        (b'-', _) => api::push_command_error(stack, line),
        (b'*' | b'>', _) => {
            let list = stack.push_table(len(), 0)?;
            (1..=len()).try_for_each(|position| {
                push_reply(stack, input)?;
                stack.set_item(list, position as i32)
            })
        }
        (b'%' | b'~', _) => {
            let wrapper = stack.push_table(0, 1)?;
            stack.push_text(if sign == b'%' { "map" } else { "set" })?;
            let table = stack.push_table(0, 0)?;
            for _ in 0..len() {
                push_reply(stack, input)?;
                if sign == b'%' {
                    push_reply(stack, input)?
                } else {
                    stack.push(Value::Bool(true))?
                }
                stack.set(table)?;
            }
            stack.set(wrapper)
        }
        (b',', _) => {
            let number = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            stack.push_record("double", Value::Number(number.unwrap_or(f64::NAN))).map(drop)
        }
        (b'=', _) => {
            let (format, text) = take_bulk().split_at(4);
            let wrapper = stack.push_table(0, 1)?;
            stack.push_text("verbatim_string")?;
            let table = stack.push_record("format", Value::String(&format[..3]))?;
            stack.set_field(table, "string", Value::String(text))?;
            stack.set(wrapper)
        }
        (b'(', _) => stack.push_record("big_number", Value::String(line)).map(drop),
        // Attributes are passed over.
        (b'|', _) => {
            (0..2 * len()).try_for_each(|_| push_reply(stack, input).map(|()| stack.pop()))?;
            push_reply(stack, input)
        }
        (b'#', _) => stack.push(Value::Bool(line == b"t")),
        _ => stack.push(Value::Nil),
    }
}

/// Writes a script's result as its client's reply.
pub struct Replier<'r, 'c> {
    pub cx: &'r mut Context<'c>,
    /// Whether the script has asked for RESP3, in which booleans are a type of their own.
    pub has_booleans: bool,
    /// A table can hold another many times over, so a small result can make a reply of any length.
    pub max_len: usize,
    pub has_failed: bool,
}

impl Replier<'_, '_> {
    #[inline]
    pub fn write(&mut self, stack: &mut Stack<'_>, at: Index, depth: usize) -> Result<(), Raise> {
        let reply = &mut *self.cx.reply;
        match stack.get(at) {
            Value::String(text) => reply.bulk(text),
            Value::Number(number) => reply.int(truncate(number)),
            Value::Bool(value) if self.has_booleans && reply.is_resp3() => {
                reply.raw(if value { b"#t\r\n" } else { b"#f\r\n" });
            }
            Value::Bool(value) if self.has_booleans || value => reply.flag(value),
            Value::Table if depth >= MAX_DEPTH => self.fail(b"ERR reached lua stack limit", false),
            Value::Table => {
                self.write_table(stack, at, depth + 1)?;
            }
            _ => reply.null(),
        }
        if self.cx.reply.is_longer_than(self.max_len) { Err(Raise::Memory) } else { Ok(()) }
    }

    #[cold]
    fn fail(&mut self, text: &[u8], is_counted: bool) {
        self.has_failed = true;
        if is_counted { self.cx.reply.error(text) } else { self.cx.fail(&Error::new(text)) }
    }

    fn write_table(&mut self, stack: &mut Stack<'_>, table: Index, depth: usize) -> Result<(), Raise> {
        let top = stack.top();
        if !(stack.may_have_fields(table) && self.write_tagged(stack, table, depth)?) {
            stack.truncate(top);
            self.write_list(stack, table, depth)?;
        }
        stack.truncate(top);
        Ok(())
    }

    /// A list ends at its first nil.
    fn write_list(&mut self, stack: &mut Stack<'_>, list: Index, depth: usize) -> Result<(), Raise> {
        let mut len = 0;
        while stack.push_item(list, len + 1)? != Value::Nil {
            stack.pop();
            len += 1;
        }
        self.cx.reply.array(len as usize);
        for position in 1..=len {
            stack.push_item(list, position)?;
            self.write(stack, stack.top(), depth)?;
            stack.pop();
        }
        Ok(())
    }

    /// Writes a table such as `{ok = "FINE"}`, whose field names a type of reply. False if it is none.
    fn write_tagged(&mut self, stack: &mut Stack<'_>, table: Index, depth: usize) -> Result<bool, Raise> {
        let top = stack.top();
        if let Value::String(text) = stack.push_field(table, "err")? {
            let text = before_nul(text).to_vec();
            self.fail(&text, api::is_counted(stack, table)?);
            return Ok(true);
        }
        let reply = &mut *self.cx.reply;
        if let Value::String(text) = stack.push_field(table, "ok")? {
            reply.status(before_nul(text));
        } else if let Value::Number(number) = stack.push_field(table, "double")? {
            reply.double(number);
        } else if let Value::String(digits) = stack.push_field(table, "big_number")? {
            write_big_number(reply, digits);
        } else if !(stack.push_field(table, "verbatim_string")? == Value::Table
            && write_verbatim(reply, stack)?)
        {
            // Deep nesting needs the room.
            stack.truncate(top);
            let is_map = stack.push_field(table, "map")? == Value::Table;
            if !is_map && stack.push_field(table, "set")? != Value::Table {
                return Ok(false);
            }
            self.write_entries(stack, stack.top(), is_map, depth)?;
        }
        Ok(true)
    }

    fn write_entries(
        &mut self,
        stack: &mut Stack<'_>,
        table: Index,
        is_map: bool,
        depth: usize,
    ) -> Result<(), Raise> {
        let mut len = 0;
        stack.for_each(table, |_, _| {
            len += 1;
            Ok(())
        })?;
        // An emptied table takes as long to walk as a full one, so its empty places count as reply.
        self.max_len = self.max_len.checked_sub(stack.capacity(table) - len).ok_or(Raise::Memory)?;
        if is_map {
            self.cx.reply.map(len)
        } else {
            self.cx.reply.set(len)
        }
        stack.for_each(table, |stack, key| {
            self.write(stack, key, depth)?;
            if is_map { self.write(stack, key + 1, depth) } else { Ok(()) }
        })
    }
}

fn write_big_number(reply: &mut Reply, digits: &[u8]) {
    let digits: Vec<u8> =
        digits.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
    if reply.is_resp3() { reply.raw(&[b"(", &*digits, b"\r\n"].concat()) } else { reply.bulk(digits) }
}

/// Writes the `{format, string}` on top of the stack, if it is one.
fn write_verbatim(reply: &mut Reply, stack: &mut Stack<'_>) -> Result<bool, Raise> {
    let table = stack.top();
    stack.push_field(table, "format")?;
    stack.push_field(table, "string")?;
    let (Value::String(format), Value::String(text)) = (stack.get(table + 1), stack.get(table + 2)) else {
        stack.truncate(table);
        return Ok(false);
    };
    if reply.is_resp3() {
        let format = [before_nul(format), b"   "].concat();
        for part in [format!("={}\r\n", text.len() + 4).as_bytes(), &format[..3], b":", text, b"\r\n"] {
            reply.raw(part);
        }
    } else {
        reply.bulk(text);
    }
    Ok(true)
}
