//! The commands that concern the connection.

use slabline_protocol::memcached::{BAD_LINE, UNKNOWN, unsigned};

use super::VERSION;
use super::text::{answer, operands};
use crate::args::Args;
use crate::engine::{Context, Mode};
use crate::error::{Error, Outcome};

/// A `set` whose data is a user's name, a space and a password.
pub fn log_in(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let credentials = args.last().unwrap_or_default();
    let space = memchr::memchr(b' ', credentials)
        .ok_or(Error::fixed("CLIENT_ERROR bad authentication token format"))?;
    cx.server.stats.memcached.auth_cmds += 1;
    if cx.log_in(b"AUTH", &credentials[..space], &credentials[space + 1..]).is_err() {
        cx.server.stats.memcached.auth_errors += 1;
        return Err(Error::fixed("CLIENT_ERROR authentication failure"));
    }
    answer(cx, b"STORED\r\n")
}

pub fn quit(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.mode |= Mode::CLOSING;
    Ok(())
}

/// For what any user may run.
fn answer_if_logged_in(cx: &mut Context<'_>, line: &[u8]) -> Outcome {
    if cx.session.needs_password(&cx.server.config) {
        Err(Error::NOT_AUTHENTICATED)
    } else {
        answer(cx, line)
    }
}

pub fn version(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    answer_if_logged_in(cx, format!("VERSION {VERSION}\r\n").as_bytes())
}

/// The log follows `loglevel` alone.
pub fn verbosity(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let level = operands(cx, &args).first().ok_or(Error::fixed(UNKNOWN))?;
    unsigned(level).ok_or(Error::fixed(BAD_LINE))?;
    answer_if_logged_in(cx, b"OK\r\n")
}

pub fn noop(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    answer_if_logged_in(cx, b"MN\r\n")
}
