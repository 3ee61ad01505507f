//! A counter with bounds and a deadline.

use std::ops::Deref;

use slabline_protocol::Reply;
use slabline_storage::{Str, Text, parse_int};

use super::counter::{COUNTER, stored_float, stored_int};
use super::deadline::{Fate, TtlOption};
use super::prelude::*;
use crate::decimal::LongDouble;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("increx", -2, WRITE | GROWS | FAST, increx).keys(COUNTER)
        .doc("8.8.0", "key [BYFLOAT float|BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] \
            [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST] [ENX]",
            "Adds to a number within bounds and sets its deadline. Returns the number and how much it changed."),
]};

enum Step {
    Int(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    /// The bounds are of the step's type, which may be given after them.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    ttl: TtlOption<'a>,
    keeps_old_deadline: bool,
}

fn increx(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut step, mut options) = (args.key()?, None, Options::default());
    while let Some(option) = args.keyword() {
        match &*option {
            b"byint" if step.is_none() => step = Some(Step::Int(argument("Increment", args.bytes()?)?)),
            b"byfloat" if step.is_none() => match argument::<LongDouble>("Increment", args.bytes()?)? {
                float if float.is_finite() => step = Some(Step::Float(float)),
                _ => return Err(Error::fixed("ERR BYFLOAT increment cannot be Infinity")),
            },
            b"lbound" if options.lower.is_none() => options.lower = Some(args.bytes()?),
            b"ubound" if options.upper.is_none() => options.upper = Some(args.bytes()?),
            b"saturate" if !options.saturates => options.saturates = true,
            b"enx" if !options.keeps_old_deadline => options.keeps_old_deadline = true,
            other if options.ttl == TtlOption::Absent => {
                options.ttl.read(other, &mut args, TtlOption::Persist)?;
            }
            _ => return Err(Error::SYNTAX),
        }
        if options.keeps_old_deadline && options.ttl == TtlOption::Persist {
            return Err(Error::SYNTAX);
        }
    }
    match step.unwrap_or(Step::Int(1)) {
        Step::Int(step) => add(cx, key, step, &options),
        Step::Float(step) => add(cx, key, step, &options),
    }
}

fn argument<N: Number>(name: &str, text: &[u8]) -> Outcome<N> {
    N::parse(text).ok_or_else(|| Error::new(format!("ERR {name} is not {}", N::EXPECTED)))
}

fn add<N: Number>(cx: &mut Context<'_>, key: Key<'_>, step: N, options: &Options<'_>) -> Outcome {
    let (least, greatest) = N::limits();
    let lower = options.lower.map_or(Ok(least), |text| argument("LBOUND", text))?;
    let upper = options.upper.map_or(Ok(greatest), |text| argument("UBOUND", text))?;
    if lower > upper {
        return Err(Error::fixed("ERR LBOUND can't be greater than UBOUND"));
    }
    if options.keeps_old_deadline && options.ttl == TtlOption::Absent {
        return Err(Error::fixed("ERR ENX flag requires an expiration"));
    }
    let mut fate = options.ttl.resolve(cx, key, Expiry::Keep)?;

    let mut entry = cx.store.entry(key);
    let old = N::stored(entry.string()?)?;
    let new = match old.checked_add(step) {
        Some(sum) if (lower..=upper).contains(&sum) => sum,
        _ if !options.saturates => {
            reply_pair(cx.reply, old, N::zero());
            return Ok(());
        }
        Some(sum) if sum < lower => lower,
        None if step < N::zero() => lower,
        _ => upper,
    };
    let applied = new.difference(old)?;
    if options.keeps_old_deadline && entry.deadline_ms().is_some() {
        fate = Fate::Lives(Expiry::Keep);
    }
    let text = new.text();
    if fate.store(cx.source, &mut entry, &text) {
        fate.log_stored(cx, key, &text);
    }
    reply_pair(cx.reply, new, applied);
    Ok(())
}

fn reply_pair<N: Number>(reply: &mut Reply, value: N, applied: N) {
    reply.array(2);
    value.reply(reply);
    applied.reply(reply);
}

trait Number: Copy + PartialOrd {
    /// Ends the error for an argument that does not parse.
    const EXPECTED: &str;

    fn zero() -> Self;
    fn limits() -> (Self, Self);
    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(string: Option<Str<'_>>) -> Outcome<Self>;
    fn checked_add(self, step: Self) -> Option<Self>;
    fn difference(self, old: Self) -> Outcome<Self>;
    fn text(self) -> impl Deref<Target = [u8]>;
    fn reply(self, reply: &mut Reply);
}

impl Number for i64 {
    const EXPECTED: &str = "an integer or out of range";

    fn zero() -> Self {
        0
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_int(text)
    }

    fn stored(string: Option<Str<'_>>) -> Outcome<Self> {
        stored_int(string)
    }

    fn checked_add(self, step: Self) -> Option<Self> {
        self.checked_add(step)
    }

    fn difference(self, old: Self) -> Outcome<Self> {
        self.checked_sub(old).ok_or(Error::fixed("ERR applied increment would overflow"))
    }

    fn text(self) -> impl Deref<Target = [u8]> {
        Text::from(self)
    }

    fn reply(self, reply: &mut Reply) {
        reply.int(self);
    }
}

impl Number for LongDouble {
    const EXPECTED: &str = "a valid float";

    fn zero() -> Self {
        Self::from_i64(0)
    }

    fn limits() -> (Self, Self) {
        Self::limits()
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored(string: Option<Str<'_>>) -> Outcome<Self> {
        finite(stored_float(string)?).ok_or(Error::fixed("ERR value cannot be Infinity"))
    }

    fn checked_add(self, step: Self) -> Option<Self> {
        finite(self + step)
    }

    fn difference(self, old: Self) -> Outcome<Self> {
        finite(self - old).ok_or(Error::fixed("ERR applied increment would be Infinity"))
    }

    fn text(self) -> impl Deref<Target = [u8]> {
        self.to_text()
    }

    /// With all its digits, which an `f64` would not hold.
    fn reply(self, reply: &mut Reply) {
        let text = self.to_text();
        if reply.is_resp3() { reply.raw(&[b",", &text[..], b"\r\n"].concat()) } else { reply.bulk(text) }
    }
}

fn finite(value: LongDouble) -> Option<LongDouble> {
    value.is_finite().then_some(value)
}
