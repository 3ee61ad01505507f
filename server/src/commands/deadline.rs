//! The four ways to give a key's deadline, which many commands share.

use super::prelude::*;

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
    pub fn deadline_ms(self, amount: i64, now_ms: i64) -> Option<i64> {
        match self {
            Self::Seconds => amount.checked_mul(1000)?.checked_add(now_ms),
            Self::Millis => amount.checked_add(now_ms),
            Self::UnixSeconds => amount.checked_mul(1000),
            Self::UnixMillis => Some(amount),
        }
    }

    /// For commands that take only a positive amount.
    #[inline]
    pub fn parse_deadline_ms(self, cx: &Context<'_>, amount: &[u8]) -> Outcome<i64> {
        let amount = crate::args::int(amount)?;
        self.deadline_ms(amount, cx.store.now_ms())
            .filter(|_| amount > 0)
            .ok_or_else(|| invalid_expire_time(cx))
    }
}

pub fn invalid_expire_time(cx: &Context<'_>) -> Error {
    Error::new(format!("ERR invalid expire time in '{}' command", cx.command.name))
}
