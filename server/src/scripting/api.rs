//! The `redis` table.

use slabline_protocol::{DoubleText, Reply, Version};
use smallvec::SmallVec;

use super::convert::push_reply;
use super::host::{Host, Run, WORK_PER_CHECK};
use super::lua::{Index, Native, Raise, Return, Stack, Value};
use super::{Flags, Sha};
use crate::REDIS_VERSION;
use crate::error::{Error, Outcome};
use crate::table::Command;
use crate::table::flags::{FAST, GROWS, MAY_WRITE, NO_SCRIPT, PUBLISHES, WRITE};

/// Marks an error table that the statistics have counted.
const IS_COUNTED: &str = "ignore_error_stats_update";

/// A scratch buffer that has grown past this is not kept.
const KEPT_SCRATCH_BYTES: usize = 128 << 10;

/// What each argument of a fast command counts as. Any other command may have taken any time.
const WORK_PER_ARG: usize = 64;

const CONSTANTS: &[(&str, u8)] = &[
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_REPLICA", 2),
    ("REPL_SLAVE", 2),
    ("REPL_ALL", 3),
];

const FUNCTIONS: &[(&str, Native)] = &[
    ("call", |stack, host| if call(stack, host)? { Ok(Return::Values(1)) } else { Err(Raise::Top) }),
    ("pcall", |stack, host| call(stack, host).map(|_| Return::Values(1))),
    ("error_reply", |stack, _| make_reply(stack, true)),
    ("status_reply", |stack, _| make_reply(stack, false)),
    ("sha1hex", sha1hex),
    ("log", log),
    ("setresp", setresp),
    ("set_repl", set_repl),
    ("acl_check_cmd", acl_check_cmd),
    // A script is always logged as its effects.
    ("replicate_commands", |stack, _| stack.give(Value::Bool(true))),
    // As in Redis outside its debugger.
    ("breakpoint", |stack, _| stack.give(Value::Bool(false))),
    ("debug", |_, _| Ok(Return::Values(0))),
];

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    for &(name, value) in CONSTANTS {
        stack.set_field(library, name, Value::Number(value.into()))?;
    }
    let parts = REDIS_VERSION.split('.').map(|part| part.parse::<f64>().expect("it is dotted integers"));
    stack.set_field(
        library,
        "REDIS_VERSION_NUM",
        Value::Number(parts.fold(0.0, |sum, part| sum * 256.0 + part)),
    )?;
    stack.set_field(library, "REDIS_VERSION", Value::String(REDIS_VERSION.as_bytes()))?;
    stack.set_natives(library, FUNCTIONS)
}

/// Raises `{err = text}`.
#[cold]
pub fn raise(stack: &mut Stack<'_>, text: impl AsRef<[u8]>) -> Raise {
    stack.push_record("err", Value::String(text.as_ref())).err().unwrap_or(Raise::Top)
}

#[cold]
pub fn push_command_error(stack: &mut Stack<'_>, text: &[u8]) -> Result<(), Raise> {
    let table = stack.push_record("err", Value::String(text))?;
    stack.set_field(table, IS_COUNTED, Value::Bool(true))
}

pub fn is_counted(stack: &mut Stack<'_>, error: Index) -> Result<bool, Raise> {
    Ok(stack.push_field(error, IS_COUNTED)? == Value::Bool(true))
}

/// Gives `work` the arguments as a request.
#[inline(always)]
fn with_request<T>(stack: &Stack<'_>, work: impl FnOnce(&mut [&[u8]]) -> Outcome<T>) -> Outcome<T> {
    let mut numbers = SmallVec::<[DoubleText; 8]>::new();
    for at in 1..=stack.arg_count() {
        match stack.arg(at) {
            Value::String(_) => {}
            // Adding zero takes the sign off a zero.
            Value::Number(number) => numbers.push(DoubleText::new(number + 0.0)),
            _ => return Err(Error::fixed("ERR Lua redis lib command arguments must be strings or integers")),
        }
    }
    if stack.arg_count() == 0 {
        return Err(Error::fixed("ERR Please specify at least one argument for this redis lib call"));
    }
    let (mut request, mut numbers) = (SmallVec::<[&[u8]; 32]>::new(), numbers.iter());
    request.extend((1..stack.arg_count() + 1).map(|at| match stack.arg(at) {
        Value::String(text) => text,
        _ => numbers.next().expect("all the others are numbers"),
    }));
    work(&mut request)
}

/// Runs the arguments as a command and pushes its reply. False if that is an error.
#[inline]
fn call(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<bool, Raise> {
    let run = host.run()?;
    let work = match with_request(stack, |request| run.command(request)) {
        Ok(work) => work,
        Err(refusal) => {
            run.cx.server.stats.count_error(refusal.code());
            return push_command_error(stack, refusal.text()).map(|()| false);
        }
    };
    let scratch = &mut *run.scratch;
    let mut push = |mut reply: &[u8]| {
        let is_success = reply[0] != b'-';
        // Most writes are called as statements.
        if is_success && !stack.is_result_wanted() {
            return stack.push(Value::Nil).map(|()| true);
        }
        push_reply(stack, &mut reply).map(|()| is_success)
    };
    let pushed = match scratch.contiguous() {
        _ if scratch.has_overflowed()
            || scratch.len() > run.cx.client_limit(run.cx.server.config.script_memory_limit) =>
        {
            Err(Raise::Memory)
        }
        Some([]) => push(b"_\r\n"),
        Some(reply) => push(reply),
        None => {
            let mut joined = Vec::with_capacity(scratch.len());
            scratch.pieces().for_each(|piece| joined.extend_from_slice(&piece));
            push(&joined)
        }
    };
    let len = scratch.len();
    scratch.advance(len, drop);
    if scratch.has_overflowed() || scratch.memory_bytes() > KEPT_SCRATCH_BYTES {
        **scratch = Default::default();
        scratch.set_limit(run.cx.client_limit(run.cx.server.config.script_memory_limit));
    }
    host.spend(stack, work + len).and(pushed)
}

impl Run<'_, '_> {
    /// Leaves the command's reply in the scratch buffer, or refuses to run it. Gives the work to count for it.
    #[inline]
    fn command(&mut self, request: &mut [&[u8]]) -> Outcome<usize> {
        let (command, _) = self.cx.server.config.commands.resolve_and_restore(request);
        let command = command.ok_or(Error::fixed("ERR Unknown Redis command called from script"))?;
        self.admit(command, request)
            .inspect_err(|_| self.cx.server.stats.commands[command.id].rejected += 1)?;
        self.has_written |= command.is(WRITE);
        if self.is_logged || !self.cx.is_logging() {
            self.cx.call(command, request, self.scratch);
        } else {
            self.cx.server.effects.omits_commands = true;
            self.cx.call(command, request, self.scratch);
            self.cx.server.effects.omits_commands = false;
        }
        Ok(if command.is(FAST) { request.len() * WORK_PER_ARG } else { WORK_PER_CHECK })
    }

    #[inline]
    fn admit(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if !command.accepts_len(request.len()) {
            Err(Error::fixed("ERR Wrong number of args calling Redis command from script"))
        } else if command.is(NO_SCRIPT) && !self.is_permitted_debug(command) {
            Err(Error::fixed("ERR This Redis command is not allowed from script"))
        } else if let denied @ Err(_) = self.cx.authorize_for_script(command, request) {
            denied
        } else if self.flags.contains(Flags::NO_WRITES) && command.is(WRITE | MAY_WRITE | PUBLISHES) {
            Err(Error::fixed("ERR Write commands are not allowed from read-only scripts."))
        } else if self.must_not_grow && command.is(GROWS) && !self.has_written {
            // After its first write a script goes on, so that it is not left half done.
            Err(Error::OUT_OF_MEMORY)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn is_permitted_debug(&self, command: &Command) -> bool {
        self.cx.server.scripting.may_call_debug
            && command.name == "debug"
            && self.cx.check_exposure(command).is_ok()
    }
}

/// An error without a space has no code, so it gets the usual one.
fn make_reply(stack: &mut Stack<'_>, is_error: bool) -> Result<Return, Raise> {
    match (stack.arg_count(), stack.arg(1)) {
        (1, Value::String(text)) if is_error => {
            let text = super::before_nul(text.strip_prefix(b"-").unwrap_or(text));
            let (code, mut message) =
                memchr::memchr(b' ', text).map_or((&b"ERR "[..], text), |at| text.split_at(at + 1));
            while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
                message = rest;
            }
            stack.push_record("err", Value::String(&[code, message].concat()))?
        }
        (1, text @ Value::String(_)) => stack.push_record("ok", text)?,
        _ => stack.push_record("err", Value::String(b"ERR wrong number or type of arguments"))?,
    };
    Ok(Return::Values(1))
}

fn sha1hex(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if stack.arg_count() != 1 {
        return Err(raise(stack, "ERR wrong number of arguments"));
    }
    let sha = Sha::of(stack.text_arg(1).unwrap_or_default());
    stack.give(Value::String(&sha.0))
}

fn log(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let level = match stack.number_arg(1).map(|level| level as i64) {
        _ if stack.arg_count() < 2 => {
            return Err(raise(stack, "ERR redis.log() requires two arguments or more."));
        }
        None => return Err(raise(stack, "ERR First argument must be a number (log level).")),
        Some(0) => log::Level::Trace,
        Some(1) => log::Level::Debug,
        Some(2) => log::Level::Info,
        Some(3) => log::Level::Warn,
        Some(_) => return Err(raise(stack, "ERR Invalid log level.")),
    };
    if log::log_enabled!(level) {
        const MAX_LINE_BYTES: usize = 1024;
        let words = (2..=stack.arg_count()).filter_map(|at| stack.text_arg(at));
        let line: Vec<u8> =
            words.flat_map(|word| b" ".iter().chain(word)).skip(1).take(MAX_LINE_BYTES).copied().collect();
        log::log!(level, "{}", String::from_utf8_lossy(&line));
    }
    Ok(Return::Values(0))
}

fn only_int(stack: &mut Stack<'_>, function: &str) -> Result<i64, Raise> {
    if stack.arg_count() != 1 {
        return Err(raise(stack, format!("ERR redis.{function}() requires one argument.")));
    }
    Ok(stack.number(1).unwrap_or_default() as i64)
}

fn setresp(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let scratch: &mut Reply = host.run()?.scratch;
    scratch.version = match only_int(stack, "setresp")? {
        2 => Version::Resp2,
        3 => Version::Resp3,
        _ => return Err(raise(stack, "ERR RESP version must be 2 or 3.")),
    };
    Ok(Return::Values(0))
}

/// The log and replicas share one stream, so a write that either is to get goes to both.
fn set_repl(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    host.run()?.is_logged = match only_int(stack, "set_repl")? {
        0 => false,
        1..=3 => true,
        _ => {
            return Err(raise(
                stack,
                "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
            ));
        }
    };
    Ok(Return::Values(0))
}

fn acl_check_cmd(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let cx = &*host.run()?.cx;
    let checked = with_request(stack, |request| match cx.server.config.commands.resolve(request) {
        Some(command) if command.accepts_len(request.len()) => Ok(cx.session.may_run(command, request)),
        Some(_) => Err(Error::fixed("ERR Wrong number of args for redis.acl_check_cmd()")),
        None => Err(Error::fixed("ERR Invalid command passed to redis.acl_check_cmd()")),
    });
    match checked {
        Ok(is_allowed) => stack.give(Value::Bool(is_allowed)),
        Err(error) => Err(raise(stack, error.text())),
    }
}
