//! `struct`: values to and from the bytes that a format string describes.

use crate::scripting::before_nul;
use crate::scripting::lua::{Index, Native, Raise, Return, Stack, Value, truncate};

const MAX_INT_BYTES: usize = 32;

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.set_natives(library, FUNCTIONS)
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", |stack, _| pack(stack)),
    ("unpack", |stack, _| unpack(stack)),
    ("size", |stack, _| size(stack)),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Int {
        is_signed: bool,
    },
    Float,
    Padding,
    /// Of a given length. A length of zero stands for the string's own.
    Chars,
    /// Ended by a NUL.
    Terminated,
}

struct Field {
    kind: Kind,
    len: usize,
    /// The bytes before it that align it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
    /// `struct.size` passes over letters and digits that mean nothing.
    is_lenient: bool,
}

impl<'a> Format<'a> {
    fn of(stack: &mut Stack<'a>) -> Result<Self, Raise> {
        Ok(Self {
            rest: before_nul(stack.expect_text(1)?),
            is_big_endian: cfg!(target_endian = "big"),
            alignment: 1,
            is_lenient: false,
        })
    }

    fn number_or(&mut self, default: usize) -> Result<usize, Raise> {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let number = digits
            .iter()
            .try_fold(0i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        number.map(|number| number as usize).ok_or_else(|| Raise::located("integral size overflow"))
    }

    /// The next field, which would begin at `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<Field>, Raise> {
        while let Some(&option) = self.rest.split_off_first() {
            let int = Kind::Int { is_signed: option.is_ascii_lowercase() };
            let (kind, len) = match option {
                b'b' | b'B' => (int, 1),
                b'h' | b'H' => (int, 2),
                b'l' | b'L' | b'T' => (int, 8),
                b'i' | b'I' => match self.number_or(4)? {
                    len @ ..=MAX_INT_BYTES => (int, len),
                    len => {
                        return Err(Raise::located(format!(
                            "integral size {len} is larger than limit of {MAX_INT_BYTES}"
                        )));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.apply(option)?;
                    continue;
                }
            };
            let boundary = if kind == Kind::Chars { 1 } else { len.clamp(1, self.alignment) };
            let gap = (boundary - (offset & (boundary - 1))) & (boundary - 1);
            return Ok(Some(Field { kind, len, gap }));
        }
        Ok(None)
    }

    fn apply(&mut self, option: u8) -> Result<(), Raise> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return Err(Raise::located(format!("alignment {other} is not a power of 2"))),
            },
            _ if self.is_lenient && option.is_ascii_alphanumeric() => {}
            _ => return Err(Raise::Argument(1, format!("invalid format option '{}'", char::from(option)))),
        }
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>, bits: u64, len: usize) {
        let start = out.len();
        out.extend(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(len));
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

fn pack(stack: &mut Stack<'_>) -> Result<Return, Raise> {
    let (mut format, mut out, mut at) = (Format::of(stack)?, Vec::new(), 1);
    while let Some(Field { kind, len, gap }) = format.next(out.len())? {
        out.resize(out.len() + gap, 0);
        at += Index::from(kind != Kind::Padding);
        let wrong = |stack: &Stack<'_>, expected| {
            Raise::Argument(at, format!("{expected} expected, got {}", stack.arg(at).type_name()))
        };
        match kind {
            Kind::Padding => out.push(0),
            Kind::Int { .. } | Kind::Float => {
                let bits = match (kind, stack.number_arg(at).ok_or_else(|| wrong(stack, "number"))?) {
                    (Kind::Float, number) if len == 4 => (number as f32).to_bits().into(),
                    (Kind::Float, number) => number.to_bits(),
                    (_, number) if number < 0.0 => truncate(number) as u64,
                    (_, number) => number as u64,
                };
                format.write(&mut out, bits, len);
            }
            Kind::Chars | Kind::Terminated => {
                let text = stack.text_arg(at).ok_or_else(|| wrong(stack, "string"))?;
                let text = if len == 0 { Some(text) } else { text.get(..len) };
                out.extend_from_slice(
                    text.ok_or_else(|| Raise::Argument(at + 1, "string too short".into()))?,
                );
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
        stack.afford(out.len())?;
    }
    stack.give(Value::String(&out))
}

/// Gives the values, and then the position after them.
fn unpack(stack: &mut Stack<'_>) -> Result<Return, Raise> {
    let (mut format, data) = (Format::of(stack)?, stack.expect_text(2)?);
    let mut offset = match stack.optional_int(3)?.unwrap_or(1) {
        0 => return Err(Raise::Argument(3, "offset must be 1 or greater".into())),
        position => position as usize - 1,
    };
    while let Some(Field { kind, mut len, gap }) = format.next(offset)? {
        let too_short = || Raise::Argument(2, "data string too short".into());
        let rest = data.get(offset.saturating_add(gap)..).ok_or_else(too_short)?;
        if kind == Kind::Terminated {
            len = 1 + memchr::memchr(0, rest).ok_or_else(|| Raise::located("unfinished string in data"))?;
        } else if kind == Kind::Chars && len == 0 {
            let previous = stack.number(stack.top()).filter(|_| stack.top() > stack.arg_count());
            let previous = previous.ok_or_else(|| Raise::located("format 'c0' needs a previous size"))?;
            len = usize::try_from(previous as i64).map_err(|_| too_short())?;
            stack.pop();
        }
        let bytes = rest.get(..len).ok_or_else(too_short)?;
        offset += gap + len;
        stack.push(match kind {
            Kind::Padding => continue,
            Kind::Chars => Value::String(bytes),
            Kind::Terminated => Value::String(&bytes[..len - 1]),
            Kind::Float if len == 4 => Value::Number(f32::from_bits(format.read(bytes) as u32).into()),
            Kind::Float => Value::Number(f64::from_bits(format.read(bytes))),
            Kind::Int { is_signed: false } => Value::Number(format.read(bytes) as f64),
            Kind::Int { is_signed: true } => {
                let unused_bits = 64 - 8 * len.clamp(1, 8);
                Value::Number(((format.read(bytes) << unused_bits) as i64 >> unused_bits) as f64)
            }
        })?;
    }
    stack.push(Value::Number(offset as f64 + 1.0))?;
    stack.give_pushed()
}

fn size(stack: &mut Stack<'_>) -> Result<Return, Raise> {
    let (mut format, mut total) = (Format { is_lenient: true, ..Format::of(stack)? }, 0);
    while let Some(Field { kind, len, gap }) = format.next(total)? {
        match (kind, len) {
            (Kind::Terminated, _) => return Err(Raise::Argument(1, "option 's' has no fixed size".into())),
            (Kind::Chars, 0) => return Err(Raise::Argument(1, "option 'c0' has no fixed size".into())),
            _ => total += gap + len,
        }
    }
    stack.give(Value::Number(total as f64))
}
