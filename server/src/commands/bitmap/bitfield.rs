//! Integers of any width at any bit offset.

use slabline_storage::parse_int;
use smallvec::SmallVec;

use super::{bytes_of, flip_bits, parse_offset};
use crate::bits;
use crate::commands::prelude::*;

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
struct Field {
    is_signed: bool,
    width: usize,
    offset: usize,
}

impl Field {
    fn parse(cx: &Context<'_>, encoding: &[u8], offset: &[u8]) -> Outcome<Self> {
        let (is_signed, width) = match encoding.split_first().map(|(sign, width)| (sign, parse_int(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width as usize),
            Some((b'u', Some(width @ 1..=63))) => (false, width as usize),
            _ => {
                return Err(Error::fixed(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = match offset {
            [b'#', index @ ..] => parse_offset(cx, index, width)?,
            _ => parse_offset(cx, offset, 1)?,
        };
        Ok(Self { is_signed, width, offset })
    }

    /// The integer that the lowest bits of `bits` stand for.
    fn wrap(self, bits: u64) -> i64 {
        let unused = 64 - self.width;
        if self.is_signed { (bits << unused) as i64 >> unused } else { (bits << unused >> unused) as i64 }
    }

    fn read(self, bytes: &[u8]) -> i64 {
        self.wrap(bits::read(bytes, self.offset, self.width))
    }

    /// What the field holds when it is given `value`, or `None` if it refuses.
    fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let least = if self.is_signed { -1 << (self.width - 1) } else { 0 };
        let nearest = value.clamp(least, least + (1 << self.width) - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value as u64)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == value).then_some(value as i64),
        }
    }
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

type Steps = SmallVec<[(Field, Action); 8]>;

fn parse(cx: &Context<'_>, mut args: Args<'_>, steps: &mut Steps) -> Outcome {
    let mut overflow = Overflow::Wrap;
    while let Some(name) = args.keyword() {
        let args_left = args.len();
        let mut field = || Field::parse(cx, args.bytes()?, args.bytes()?);
        match (&*name, args_left) {
            (b"get", 2..) => steps.push((field()?, Action::Get)),
            (b"set", 3..) => steps.push((field()?, Action::Set(args.int()?, overflow))),
            (b"incrby", 3..) => steps.push((field()?, Action::Add(args.int()?, overflow))),
            (b"overflow", 1..) => {
                overflow = match args.keyword().as_deref() {
                    Some(b"wrap") => Overflow::Wrap,
                    Some(b"sat") => Overflow::Saturate,
                    Some(b"fail") => Overflow::Fail,
                    _ => return Err(Error::fixed("ERR Invalid OVERFLOW type specified")),
                }
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(())
}

pub fn run(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut steps) = (args.key()?, Steps::new());
    parse(cx, args, &mut steps)?;
    if steps.iter().all(|(_, action)| matches!(action, Action::Get)) {
        let bytes = bytes_of(cx.store.get(key))?;
        cx.reply.array(steps.len());
        steps.iter().for_each(|(field, _)| cx.reply.int(field.read(&bytes)));
        return Ok(());
    }
    if cx.command.is(READ) {
        return Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    let mut entry = cx.store.entry(key);
    entry.string()?;
    cx.reply.array(steps.len());
    for &(field, action) in &steps {
        let bytes = bytes_of(entry.item())?;
        let (old, len) = (field.read(&bytes), bytes.len());
        let new = match action {
            Action::Get => {
                cx.reply.int(old);
                continue;
            }
            Action::Set(value, overflow) if field.is_signed => field.fit(value.into(), overflow),
            // As in Redis, a negative value is a very large one to an unsigned field.
            Action::Set(value, overflow) => field.fit((value as u64).into(), overflow),
            Action::Add(step, overflow) => field.fit(i128::from(old) + i128::from(step), overflow),
        };
        let flips = (old ^ new.unwrap_or(old)) as u64 & (u64::MAX >> (64 - field.width));
        flip_bits(&mut entry, len, field.offset, field.width, flips)?;
        match (new, action) {
            (None, _) => cx.reply.null(),
            (Some(_), Action::Set(..)) => cx.reply.int(old),
            (Some(new), _) => cx.reply.int(new),
        }
    }
    Ok(())
}
