//! The options that give a deadline or put a condition on one, which many commands share.

use std::cmp::Ordering;

use slabline_storage::{Entry, Text};

use super::prelude::*;
use crate::engine::{Mode, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    /// The unit of `EX`, `PX`, `EXAT` or `PXAT`, given in lower case.
    #[inline]
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"ex" => Some(Self::Seconds),
            b"px" => Some(Self::Millis),
            b"exat" => Some(Self::UnixSeconds),
            b"pxat" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// In Unix milliseconds, unless that overflows.
    #[inline]
    pub fn deadline_ms(self, cx: &Context<'_>, key: Key<'_>, amount: i64) -> Option<i64> {
        let ms = if matches!(self, Self::Seconds | Self::UnixSeconds) {
            amount.checked_mul(1000)?
        } else {
            amount
        };
        if matches!(self, Self::Seconds | Self::Millis) { deadline_after(cx, key, ms) } else { Some(ms) }
    }

    /// For commands that take only a positive amount.
    #[inline]
    pub fn parse_deadline_ms(self, cx: &Context<'_>, key: Key<'_>, amount: &[u8]) -> Outcome<i64> {
        let amount = crate::args::int(amount)?;
        self.deadline_ms(cx, key, amount).filter(|_| amount > 0).ok_or_else(|| invalid_expire_time(cx))
    }
}

/// Jitter takes no deadline past the latest that a hash's field may have.
const MAX_JITTERED_MS: i64 = (1 << 46) - 1;

/// The deadline for a TTL, which the key's rule may lengthen.
#[inline]
fn deadline_after(cx: &Context<'_>, key: Key<'_>, ttl_ms: i64) -> Option<i64> {
    let deadline_ms = ttl_ms.checked_add(cx.store.now_ms())?;
    let rule =
        cx.server.config.key_rules.find(key.bytes).filter(|_| !cx.session.mode.contains(Mode::REPLAYING));
    Some(match rule.map_or(0, |rule| ttl_ms.saturating_mul(rule.jitter_percent.into()) / 100) {
        ..=0 => deadline_ms,
        most_ms => {
            deadline_ms.saturating_add(fastrand::i64(0..=most_ms)).min(MAX_JITTERED_MS).max(deadline_ms)
        }
    })
}

pub fn invalid_expire_time(cx: &Context<'_>) -> Error {
    Error::new(format!("ERR invalid expire time in '{}' command", cx.command.name))
}

/// What a command's options ask for a key's deadline.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TtlOption<'a> {
    #[default]
    Absent,
    KeepTtl,
    Persist,
    /// The amount is parsed later, because every syntax error takes precedence.
    Timed(TimeUnit, &'a [u8]),
}

impl<'a> TtlOption<'a> {
    /// Takes in `option`, which must be timed or else the one `untimed` kind that the command knows.
    /// An option may be repeated, and then the last counts, but two different ones conflict.
    #[inline(always)]
    pub fn read(&mut self, option: &[u8], args: &mut Args<'a>, untimed: Self) -> Outcome {
        let given = match (TimeUnit::of_option(option), option, untimed) {
            (Some(unit), ..) => Self::Timed(unit, args.bytes()?),
            (None, b"keepttl", Self::KeepTtl) | (None, b"persist", Self::Persist) => untimed,
            _ => return Err(Error::SYNTAX),
        };
        match (std::mem::replace(self, given), given) {
            (Self::Absent, _) => Ok(()),
            (Self::Timed(old, _), Self::Timed(new, _)) if old == new => Ok(()),
            (old, new) if old == new => Ok(()),
            _ => Err(Error::SYNTAX),
        }
    }

    #[inline(always)]
    pub fn resolve(self, cx: &Context<'_>, key: Key<'_>, if_absent: Expiry) -> Outcome<Fate> {
        Ok(match self {
            Self::Absent => Fate::Lives(if_absent),
            Self::KeepTtl => Fate::Lives(Expiry::Keep),
            Self::Persist => Fate::Lives(Expiry::Never),
            Self::Timed(unit, amount) => Fate::at(cx, unit.parse_deadline_ms(cx, key, amount)?),
        })
    }
}

/// What a write does to a key, given the deadline that it asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Lives(Expiry),
    /// The deadline has passed already.
    Deleted,
}

impl Fate {
    #[inline(always)]
    pub fn at(cx: &Context<'_>, deadline_ms: i64) -> Self {
        if cx.store.is_past(deadline_ms) { Self::Deleted } else { Self::Lives(Expiry::At(deadline_ms)) }
    }

    /// Applies to a key that exists and keeps its value. False if that changes nothing.
    #[inline]
    pub fn apply(self, entry: &mut Entry<'_>) -> bool {
        match self {
            Self::Lives(Expiry::At(deadline_ms)) => entry.set_deadline(Some(deadline_ms)),
            Self::Lives(Expiry::Never) if entry.deadline_ms().is_some() => entry.set_deadline(None),
            Self::Lives(_) => return false,
            Self::Deleted => return entry.remove(),
        }
        true
    }

    /// Logs the change that [`Self::apply`] made.
    #[inline]
    pub fn log(self, cx: &mut Context<'_>, key: Key<'_>) {
        match self {
            _ if !cx.is_logging() => {}
            Self::Lives(Expiry::At(deadline_ms)) => {
                cx.log(&[b"PEXPIREAT", key.bytes, &Text::from(deadline_ms)]);
            }
            Self::Lives(Expiry::Never) => cx.log(&[b"PERSIST", key.bytes]),
            Self::Lives(Expiry::Keep) => {}
            Self::Deleted => cx.log(&[b"DEL", key.bytes]),
        }
    }

    /// Stores a string with this fate. False if that changes nothing.
    #[inline(always)]
    pub fn store(self, source: Source<'_>, entry: &mut Entry<'_>, value: &[u8]) -> bool {
        let Self::Lives(expiry) = self else { return entry.remove() };
        source.store(entry, value, expiry);
        true
    }

    /// Logs the change that [`Self::store`] made.
    #[inline(always)]
    pub fn log_stored(self, cx: &mut Context<'_>, key: Key<'_>, value: &[u8]) {
        match self {
            _ if !cx.is_logging() => {}
            Self::Lives(Expiry::At(deadline_ms)) => {
                cx.log(&[b"SET", key.bytes, value, b"PXAT", &Text::from(deadline_ms)]);
            }
            Self::Lives(Expiry::Never) => cx.log(&[b"SET", key.bytes, value]),
            Self::Lives(Expiry::Keep) => cx.log(&[b"SET", key.bytes, value, b"KEEPTTL"]),
            Self::Deleted => self.log(cx, key),
        }
    }
}

bitflags::bitflags! {
    /// When a new deadline may replace the old one. Every flag that is set must agree.
    #[derive(Clone, Copy, Default)]
    pub struct Condition: u8 {
        const NX = 1;
        const XX = 2;
        const GT = 4;
        const LT = 8;
    }
}

impl Condition {
    /// The condition of an option given in lower case.
    #[inline]
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"nx" => Some(Self::NX),
            b"xx" => Some(Self::XX),
            b"gt" => Some(Self::GT),
            b"lt" => Some(Self::LT),
            _ => None,
        }
    }

    /// Having no deadline counts as having the latest.
    #[inline]
    pub fn allows(self, old_ms: Option<i64>, new_ms: i64) -> bool {
        let met = match old_ms.map(|old_ms| new_ms.cmp(&old_ms)) {
            None => Self::NX | Self::LT,
            Some(Ordering::Less) => Self::XX | Self::LT,
            Some(Ordering::Equal) => Self::XX,
            Some(Ordering::Greater) => Self::XX | Self::GT,
        };
        met.contains(self)
    }
}
