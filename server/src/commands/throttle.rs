//! Rate limiting by the generic cell rate algorithm, with the command and reply of redis-cell.
//!
//! A key holds the instant, in Unix nanoseconds, at which its bucket is full again, and expires then.
//! The time until that instant is its *debt*.

use slabline_storage::Text;

use super::deadline::Fate;
use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "rate-limiting", categories: category::STRING, rows: &[
    row("cl.throttle", -5, WRITE | GROWS | FAST, throttle).keys(&[key(1, RW | ACCESS | UPDATE)])
        .doc("7.4.0", "key max-burst count period [quantity]",
            "Takes tokens from a bucket that gains count of them in period seconds, unless it has too few."),
]};

const NS_PER_SECOND: u64 = 1_000_000_000;
const NS_PER_MS: u64 = 1_000_000;

const BAD_BURST: Error = Error::fixed("ERR max_burst must be from -1 to 9223372036854775806");
const BAD_RATE: Error = Error::fixed("ERR count and period must be positive");
const BAD_QUANTITY: Error = Error::fixed("ERR quantity must not be negative");
const TOO_SLOW: Error =
    Error::fixed("ERR the rate is too low: the limit would not reset before the year 2262");

/// Its numbers are below 2^63, and `period_ns` below 2^93. A token is worth `period_ns / count`, which is
/// never rounded on its own: the product comes first.
struct Bucket {
    limit: u64,
    count: u128,
    period_ns: u128,
}

impl Bucket {
    /// The whole tokens that a debt stands for.
    #[inline]
    fn missing_tokens(&self, debt_ns: u64) -> u128 {
        (u128::from(debt_ns) * self.count).div_ceil(self.period_ns)
    }

    /// How long so many tokens take to come back, rounded down. It saturates only beyond any debt.
    #[inline]
    fn refill_ns(&self, tokens: u64) -> u64 {
        (u128::from(tokens).saturating_mul(self.period_ns) / self.count).try_into().unwrap_or(u64::MAX)
    }
}

#[inline]
fn at_least(least: u64, number: i64, error: Error) -> Outcome<u64> {
    u64::try_from(number).ok().filter(|&number| number >= least).ok_or(error)
}

fn throttle(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    if args.len() > 5 {
        return Err(Error::arity(cx.command.name));
    }
    let key = args.key()?;
    let bucket = Bucket {
        limit: at_least(0, args.int()?.wrapping_add(1), BAD_BURST)?,
        count: at_least(1, args.int()?, BAD_RATE)?.into(),
        period_ns: u128::from(at_least(1, args.int()?, BAD_RATE)?) * u128::from(NS_PER_SECOND),
    };
    let quantity = if args.is_empty() { 1 } else { at_least(0, args.int()?, BAD_QUANTITY)? };

    let (now_ns, mut entry) = (cx.server.now_us.saturating_mul(1000), cx.store.entry(key));
    let full_ns =
        entry.string()?.map_or(Some(now_ns), |state| state.to_int()).ok_or(Error::NOT_AN_INTEGER)?;
    let mut debt_ns = full_ns.max(now_ns).abs_diff(now_ns);
    // Negative if the key was last used with a larger bucket.
    let mut tokens = i128::from(bucket.limit) - bucket.missing_tokens(debt_ns) as i128;
    let (is_refused, mut retry_secs) = (tokens < quantity.into(), -1);
    if is_refused {
        if let Some(spare) = bucket.limit.checked_sub(quantity) {
            retry_secs = (debt_ns - bucket.refill_ns(spare)).div_ceil(NS_PER_SECOND) as i64;
        }
    } else if quantity > 0 {
        (tokens, debt_ns) =
            (tokens - i128::from(quantity), debt_ns.saturating_add(bucket.refill_ns(quantity)));
        let full_ns = now_ns.checked_add_unsigned(debt_ns).ok_or(TOO_SLOW)?;
        let expiry = Expiry::At((full_ns as u64 / NS_PER_MS + 1) as i64);
        entry.set_int(full_ns, expiry);
        if cx.is_logging() {
            Fate::Lives(expiry).log_stored(cx, key, &Text::from(full_ns));
        }
    }
    cx.reply.array(5);
    cx.reply.flag(is_refused);
    cx.reply.count(bucket.limit as usize);
    cx.reply.count(tokens.max(0) as usize);
    cx.reply.int(retry_secs);
    cx.reply.count(debt_ns.div_ceil(NS_PER_SECOND) as usize);
    Ok(())
}
