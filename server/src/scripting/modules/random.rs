//! `math.random`, over POSIX's `lrand48`, so that a seed gives the same numbers as in Redis.

use crate::scripting::host::Host;
use crate::scripting::lua::{Raise, Return, Stack, Value};

const LARGEST: u64 = i32::MAX as u64;

pub struct Random(u64);

impl Default for Random {
    fn default() -> Self {
        Self::seeded(fastrand::u32(..))
    }
}

impl Random {
    fn seeded(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    /// From 0, and below 1.
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(11) & ((1 << 48) - 1);
        ((self.0 >> 17) % LARGEST) as f64 / LARGEST as f64
    }
}

fn int(stack: &Stack<'_>, at: i32) -> Result<i32, Raise> {
    Ok(stack.expect_number(at)? as i64 as i32)
}

pub fn random(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let fraction = host.run()?.cx.server.scripting.random.fraction();
    let (low, high) = match stack.arg_count() {
        0 => return stack.give(Value::Number(fraction)),
        1 => (1, int(stack, 1)?),
        2 => (int(stack, 1)?, int(stack, 2)?),
        _ => return Err(Raise::located("wrong number of arguments")),
    };
    if low > high {
        return Err(Raise::Argument(stack.arg_count(), "interval is empty".into()));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    stack.give(Value::Number((fraction * (high - low + 1.0)).floor() + low))
}

pub fn seed(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    host.run()?.cx.server.scripting.random = Random::seeded(int(stack, 1)? as u32);
    Ok(Return::Values(0))
}
