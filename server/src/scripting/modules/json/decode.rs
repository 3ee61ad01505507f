//! JSON as Lua values. Like Redis's decoder, it also takes the numbers that C's `strtod` does.

use super::Setting::*;
use super::{ON, Settings};
use crate::scripting::host::{Host, WORK_PER_VALUE};
use crate::scripting::lua::{REGISTRY, Raise, Stack, Value};
use crate::scripting::{MAX_DEPTH, before_nul};

pub fn decode(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, settings: Settings) -> Result<(), Raise> {
    let text = stack.expect_text(1)?;
    if text.first_chunk::<2>().is_some_and(|start| start.contains(&0)) {
        return Err(Raise::located("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder =
        Decoder { text: before_nul(text), at: 0, token_start: 0, unescaped: Vec::new(), settings, host };
    let first = decoder.token();
    decoder.value(stack, first, 0)?;
    match decoder.token() {
        Token::End => Ok(()),
        other => Err(decoder.unexpected("the end", other)),
    }
}

#[derive(Clone, Copy)]
enum Token<'a> {
    Mark(u8),
    Plain(Value<'a>),
    /// A string that is in `unescaped`.
    Escaped,
    End,
    Invalid(&'static str),
}

struct Decoder<'a, 'h, 'c> {
    host: &'a mut Host<'h, 'c>,
    text: &'a [u8],
    at: usize,
    /// Or where an invalid token went wrong.
    token_start: usize,
    unescaped: Vec<u8>,
    settings: Settings,
}

impl<'a> Decoder<'a, '_, '_> {
    #[cold]
    fn unexpected(&self, expected: &str, token: Token<'_>) -> Raise {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Plain(Value::String(_)) | Token::Escaped => "T_STRING",
            Token::Plain(Value::Number(_)) => "T_NUMBER",
            Token::Plain(Value::Bool(_)) => "T_BOOLEAN",
            Token::Plain(_) => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(reason) => reason,
        };
        Raise::located(format!("Expected {expected} but found {found} at character {}", self.token_start + 1))
    }

    fn value(&mut self, stack: &mut Stack<'_>, token: Token<'_>, depth: usize) -> Result<(), Raise> {
        self.host.spend(stack, WORK_PER_VALUE)?;
        match token {
            Token::Plain(value) => stack.push(value),
            Token::Escaped => stack.push_text(&self.unescaped),
            Token::Mark(b'{' | b'[') if depth >= MAX_DEPTH.min(self.settings[DecodeDepth] as usize) => {
                let (depth, at) = (depth + 1, self.at);
                Err(Raise::located(format!(
                    "Found too many nested data structures ({depth}) at character {at}"
                )))
            }
            Token::Mark(b'{') => self.object(stack, depth + 1),
            Token::Mark(b'[') => self.array(stack, depth + 1),
            other => Err(self.unexpected("value", other)),
        }
    }

    /// The token that begins a container's next entry, or `None` at its end.
    fn entry(&mut self, is_first: bool, end: u8) -> Result<Option<Token<'a>>, Raise> {
        match self.token() {
            Token::Mark(mark) if mark == end => Ok(None),
            token if is_first => Ok(Some(token)),
            Token::Mark(b',') => Ok(Some(self.token())),
            other => Err(self
                .unexpected(if end == b']' { "comma or array end" } else { "comma or object end" }, other)),
        }
    }

    fn array(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raise> {
        let (array, mut len) = (stack.push_table(0, 0)?, 0);
        if self.settings[MarksArrays] == ON {
            stack.push_field(REGISTRY, "json_array")?;
            stack.set_metatable(array);
        }
        while let Some(token) = self.entry(len == 0, b']')? {
            self.value(stack, token, depth)?;
            len += 1;
            stack.set_item(array, len)?;
        }
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raise> {
        let (object, mut is_first) = (stack.push_table(0, 0)?, true);
        while let Some(name) = self.entry(std::mem::take(&mut is_first), b'}')? {
            if !matches!(name, Token::Plain(Value::String(_)) | Token::Escaped) {
                return Err(self.unexpected("object key string", name));
            }
            self.value(stack, name, depth)?;
            let token = match self.token() {
                Token::Mark(b':') => self.token(),
                other => return Err(self.unexpected("colon", other)),
            };
            self.value(stack, token, depth)?;
            stack.set(object)?;
        }
        Ok(())
    }

    fn token(&mut self) -> Token<'a> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let rest = &self.text[self.at..];
        let is_lenient = self.settings[DecodesInvalid] == ON;
        let (token, len) = match rest {
            [] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => return self.string(),
            [b't', b'r', b'u', b'e', ..] => (Token::Plain(Value::Bool(true)), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Plain(Value::Bool(false)), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Plain(Value::Null), 4),
            [b'-' | b'0'..=b'9', ..] if !is_lenient && is_irregular(rest) => (INVALID_NUMBER, 0),
            [b'-' | b'0'..=b'9', ..] => number(rest),
            _ if is_lenient && is_irregular(rest) => number(rest),
            _ => (Token::Invalid("invalid token"), 0),
        };
        self.at += len;
        token
    }

    fn string(&mut self) -> Token<'a> {
        self.at += 1;
        self.unescaped.clear();
        loop {
            let rest = &self.text[self.at..];
            let plain = &rest[..memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len())];
            self.at += plain.len();
            let stop = rest.get(plain.len());
            if stop == Some(&b'"') && self.unescaped.is_empty() {
                self.at += 1;
                return Token::Plain(Value::String(plain));
            }
            self.unescaped.extend_from_slice(plain);
            let escape = match stop {
                Some(b'"') => {
                    self.at += 1;
                    return Token::Escaped;
                }
                Some(_) => unescape(&self.text[self.at..]),
                None => Err("unexpected end of string"),
            };
            match escape {
                Ok((character, len)) => {
                    self.unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.at += len;
                }
                Err(reason) => {
                    self.token_start = self.at;
                    return Token::Invalid(reason);
                }
            }
        }
    }
}

/// The character of the escape that begins `text`, and the escape's length.
fn unescape(text: &[u8]) -> Result<(char, usize), &'static str> {
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b't') => '\t',
        Some(b'n') => '\n',
        Some(b'f') => '\x0c',
        Some(b'r') => '\r',
        Some(b'u') => {
            let units = text.as_chunks::<6>().0.iter().map_while(|escape| {
                let digits = escape.strip_prefix(b"\\u")?;
                digits
                    .iter()
                    .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
            });
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            return character
                .map(|character| (character, 6 * character.len_utf16()))
                .ok_or("invalid unicode escape code");
        }
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}

const INVALID_NUMBER: Token<'static> = Token::Invalid("invalid number");

fn has_prefix(text: &[u8], prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Whether `text` begins like a number that C takes and JSON does not.
fn is_irregular(text: &[u8]) -> bool {
    let size = text.strip_prefix(b"-").unwrap_or(text);
    text[0] == b'+'
        || matches!(size, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || has_prefix(size, "inf")
        || has_prefix(size, "nan")
}

/// The longest number that begins `text`, and its length.
fn number(text: &[u8]) -> (Token<'static>, usize) {
    let after_sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let after_digits = |at: usize| at + text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let start = after_sign(0);
    if let [b'0', b'x' | b'X', digits @ ..] = &text[start..]
        && digits.first().is_some_and(u8::is_ascii_hexdigit)
    {
        let digits = digits.iter().map_while(|&digit| char::from(digit).to_digit(16));
        let (size, end) =
            digits.fold((0.0, start + 2), |(size, end), digit| (size * 16.0 + f64::from(digit), end + 1));
        return (Token::Plain(Value::Number(if text[0] == b'-' { -size } else { size })), end);
    }
    let mut end = after_digits(start);
    if text.get(end) == Some(&b'.') {
        end = after_digits(end + 1);
    }
    if end == start {
        end += ["infinity", "inf", "nan"]
            .iter()
            .find(|word| has_prefix(&text[start..], word))
            .map_or(0, |word| word.len());
    } else if matches!(text.get(end), Some(b'e' | b'E'))
        && text.get(after_sign(end + 1)).is_some_and(u8::is_ascii_digit)
    {
        end = after_digits(after_sign(end + 1));
    }
    let value = str::from_utf8(&text[..end]).ok().and_then(|digits| digits.parse().ok());
    value.map_or((INVALID_NUMBER, 0), |value| (Token::Plain(Value::Number(value)), end))
}
