//! The functions of Lua's `string` whose own versions can run for hours without a look at the time.

mod pattern;

use pattern::{Capture, Kind, Pattern, is_special};

use crate::scripting::before_nul;
use crate::scripting::host::Host;
use crate::scripting::lua::{COMPANION, Index, Native, Raise, Return, Stack, Value, truncate};

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.set_natives(library, FUNCTIONS)
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("find", |stack, host| search(stack, host, true)),
    ("match", |stack, host| search(stack, host, false)),
    ("gmatch", gmatch),
    ("gsub", gsub),
    ("rep", repeat),
];

#[inline(always)]
fn compile<'p>(
    pattern: &mut Pattern<'p>,
    stack: &Stack<'_>,
    source: &'p [u8],
    may_anchor: bool,
) -> Result<(), Raise> {
    stack.afford(pattern::max_bytes(source))?;
    pattern.compile(before_nul(source), may_anchor);
    Ok(())
}

/// `find`, which gives the match's ends before its captures, or `match`.
fn search(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, gives_ends: bool) -> Result<Return, Raise> {
    let (text, source) = (stack.expect_text(1)?, stack.expect_text(2)?);
    let from = match if stack.arg(3) == Value::Nil { 1 } else { truncate(stack.expect_number(3)?) } {
        position @ 0.. => (position as usize).saturating_sub(1).min(text.len()),
        from_end => text.len().saturating_sub(from_end.unsigned_abs() as usize),
    };
    host.spend(stack, source.len())?;
    let push_ends = |stack: &mut Stack<'_>, start: usize, end: usize| {
        [start + 1, end].into_iter().try_for_each(|end| stack.push(Value::Number(end as f64)))
    };
    if gives_ends
        && (!matches!(stack.arg(4), Value::Nil | Value::Bool(false))
            || !before_nul(source).iter().any(is_special))
    {
        let found = memchr::memmem::find(&text[from..], source);
        host.spend(stack, found.unwrap_or(text.len() - from))?;
        let Some(skipped) = found else { return stack.give(Value::Nil) };
        push_ends(stack, from + skipped, from + skipped + source.len())?;
        return stack.give_pushed();
    }
    let mut pattern = Pattern::default();
    compile(&mut pattern, stack, source, true)?;
    let Some((start, end)) = pattern.find(text, from, |work| host.spend(stack, work))? else {
        return stack.give(Value::Nil);
    };
    if gives_ends {
        push_ends(stack, start, end)?;
    }
    if !(gives_ends && pattern.captures.is_empty()) {
        Match { text, start, end, captures: &pattern.captures }.push_all(stack)?;
    }
    stack.give_pushed()
}

struct Match<'m> {
    text: &'m [u8],
    start: usize,
    end: usize,
    captures: &'m [Capture],
}

impl Match<'_> {
    #[inline(always)]
    fn whole(&self) -> &[u8] {
        &self.text[self.start..self.end]
    }

    /// In a pattern without captures, the whole match stands for the first.
    #[inline(always)]
    fn capture(&self, index: usize) -> Result<Value<'_>, Raise> {
        match self.captures.get(index) {
            Some(&Capture { kind: Kind::Text, start, end }) => Ok(Value::String(&self.text[start..end])),
            Some(&Capture { kind: Kind::Position, start, .. }) => Ok(Value::Number(start as f64 + 1.0)),
            Some(_) => Err(Raise::located("unfinished capture")),
            None if index == 0 => Ok(Value::String(self.whole())),
            None => Err(Raise::located("invalid capture index")),
        }
    }

    fn push_all(&self, stack: &mut Stack<'_>) -> Result<(), Raise> {
        (0..self.captures.len().max(1)).try_for_each(|index| stack.push(self.capture(index)?))
    }
}

// An iterator's companion is a list of these.
const TEXT: Index = 1;
const PATTERN: Index = 2;
const OFFSET: Index = 3;

fn gmatch(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let state = stack.push_table(3, 0)?;
    for at in [TEXT, PATTERN] {
        stack.expect_text(at)?;
        stack.push_copy(at)?;
        stack.set_item(state, at)?;
    }
    stack.push_closure(next_match);
    Ok(Return::Values(1))
}

fn next_match(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let base = stack.top();
    for position in [TEXT, PATTERN, OFFSET] {
        stack.push_item(COMPANION, position)?;
    }
    stack.adopt_args();
    let (text, source) = (stack.expect_text(base + TEXT)?, stack.expect_text(base + PATTERN)?);
    let from = stack.number(base + OFFSET).unwrap_or_default() as usize;
    host.spend(stack, source.len())?;
    let mut pattern = Pattern::default();
    compile(&mut pattern, stack, source, false)?;
    if let Some((start, end)) = pattern.find(text, from, |work| host.spend(stack, work))? {
        stack.push(Value::Number(end.max(start + 1) as f64))?;
        stack.set_item(COMPANION, OFFSET)?;
        Match { text, start, end, captures: &pattern.captures }.push_all(stack)?;
    }
    stack.give_pushed()
}

const REPLACEMENT: Index = 3;

fn gsub(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let (text, source) = (stack.expect_text(1)?, stack.expect_text(2)?);
    let max_count = if stack.arg(4) == Value::Nil { i32::MAX } else { stack.expect_int(4)? };
    let template = stack.text_arg(REPLACEMENT);
    if template.is_none() && !matches!(stack.arg(REPLACEMENT), Value::Function | Value::Table) {
        return Err(Raise::Argument(REPLACEMENT, "string/function/table expected".into()));
    }
    host.spend(stack, source.len())?;
    let mut pattern = Pattern::default();
    compile(&mut pattern, stack, source, true)?;
    let pattern_bytes = pattern::max_bytes(source);
    let (mut out, mut copied, mut from, mut count) = (Vec::new(), 0, 0, 0);
    while count < max_count
        && !(pattern.is_anchored && count > 0)
        && let Some((start, end)) = pattern.find(text, from, |work| host.spend(stack, work))?
    {
        out.extend_from_slice(&text[copied..start]);
        let found = Match { text, start, end, captures: &pattern.captures };
        match template {
            Some(template) => expand(&mut out, stack, template, &found)?,
            None => substitute(&mut out, stack, host, &found, pattern_bytes)?,
        }
        stack.afford(out.len())?;
        host.spend(stack, template.map_or(0, <[u8]>::len))?;
        (copied, from, count) = (end, end.max(start + 1), count + 1);
    }
    if count == 0 {
        stack.push_copy(1)?;
    } else {
        out.extend_from_slice(&text[copied..]);
        stack.push_text(out)?;
    }
    stack.push(Value::Number(count.into()))?;
    Ok(Return::Values(2))
}

/// False unless the value is a string or a number.
fn append(out: &mut Vec<u8>, value: Value<'_>) -> bool {
    match value {
        Value::String(text) => out.extend_from_slice(text),
        Value::Number(number) => {
            // C writes the sign of a NaN too.
            out.extend((number.is_nan() && number.is_sign_negative()).then_some(b'-'));
            super::write_number(out, number, 14);
        }
        _ => return false,
    }
    true
}

fn expand(out: &mut Vec<u8>, stack: &Stack<'_>, mut template: &[u8], found: &Match<'_>) -> Result<(), Raise> {
    while let Some(at) = memchr::memchr(b'%', template) {
        out.extend_from_slice(&template[..at]);
        // A `%` at the end escapes the NUL that ends a string in C.
        match *template.get(at + 1).unwrap_or(&0) {
            b'0' => out.extend_from_slice(found.whole()),
            digit @ b'1'..=b'9' => _ = append(out, found.capture(usize::from(digit - b'1'))?),
            byte => out.push(byte),
        }
        stack.afford(out.len())?;
        template = template.get(at + 2..).unwrap_or_default();
    }
    out.extend_from_slice(template);
    Ok(())
}

/// Appends what a function or a table makes of a match.
fn substitute(
    out: &mut Vec<u8>,
    stack: &mut Stack<'_>,
    host: &mut Host<'_, '_>,
    found: &Match<'_>,
    pattern_bytes: usize,
) -> Result<(), Raise> {
    let (result, held_bytes) = (stack.top() + 1, out.len() + pattern_bytes);
    if stack.arg(REPLACEMENT) == Value::Table {
        stack.push(found.capture(0)?)?;
        stack.index_back(REPLACEMENT, held_bytes, host)?;
    } else {
        stack.push_copy(REPLACEMENT)?;
        found.push_all(stack)?;
        stack.call_back(result, held_bytes, host)?;
    }
    let value = match stack.get(result) {
        Value::Nil | Value::Bool(false) => Value::String(found.whole()),
        value => value,
    };
    if !append(out, value) {
        return Err(Raise::located(format!("invalid replacement value (a {})", value.type_name())));
    }
    stack.pop();
    Ok(())
}

fn repeat(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let (text, count) = (stack.expect_text(1)?, stack.expect_int(2)?.max(0) as usize);
    stack.afford(text.len().saturating_mul(count))?;
    stack.give(Value::String(&text.repeat(count)))
}
