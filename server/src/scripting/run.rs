//! Runs a script or function for a client, and replies.

use slabline_protocol::Version;
use slabline_storage::Store;

use super::convert::Replier;
use super::host::{Host, Run, Task};
use super::lua::{Handle, Location, Stack};
use super::sandbox::{self, Fault, Sandbox};
use super::{Flags, OUT_OF_MEMORY};
use crate::engine::Context;
use crate::error::{Error, Outcome};
use crate::table::flags::READ;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub code: Handle,
    pub flags: Flags,
    pub is_function: bool,
    /// A function's name, or a script's digest.
    pub name: &'a [u8],
    pub request: &'a [&'a [u8]],
    /// They start at the request's fourth word, and the other arguments follow.
    pub key_count: usize,
}

#[inline]
pub fn run(cx: &mut Context<'_>, call: &Call<'_>) -> Outcome {
    let mut flags = call.flags;
    let may_write = !flags.intersects(Flags::NO_WRITES | Flags::UNDECLARED);
    if cx.command.is(READ) {
        if may_write {
            return Err(Error::fixed("ERR Can not execute a script with write flag using *_ro command."));
        }
        flags |= Flags::NO_WRITES;
    }
    let is_replayed = cx.session.mode.contains(crate::engine::Mode::REPLAYING);
    if !cx.server.gates.is_empty() && !is_replayed {
        cx.server.check_state(may_write, flags.contains(Flags::ALLOW_STALE))?;
    }
    let must_not_grow =
        !is_replayed && !flags.contains(Flags::ALLOW_OOM) && is_memory_full(cx.store, call.request);
    if must_not_grow && may_write {
        return Err(Error::OUT_OF_MEMORY);
    }

    let (interpreter, limit_bytes) = cx.server.scripting.interpreter(call.is_function, &cx.server.config);
    let limit_bytes =
        if is_replayed { limit_bytes.max(crate::system::physical_memory_bytes()) } else { limit_bytes };
    let mut sandbox = interpreter.take(limit_bytes);
    let (db, started_tick) = (cx.session.db, cx.server.stopwatch.now());
    cx.server.scripting.is_running = true;
    let Sandbox { vm, scratch } = &mut *sandbox;
    scratch.version = Version::Resp2;
    scratch.set_limit(limit_bytes);
    let (outcome, has_touched_collector) = cx.atomically(|cx| {
        let run = Run {
            cx,
            call,
            flags,
            scratch,
            must_not_grow,
            has_written: false,
            is_logged: true,
            started_tick,
            due_tick: None,
        };
        let host = &mut Host::new(Task::Run(run));
        let stack = &mut vm.stack();
        let outcome = execute(stack, call, host).or_else(|fault| report(fault, call, host));
        if !call.is_function {
            sandbox::forget_lists(stack);
        }
        (outcome, host.has_touched_collector)
    });
    if has_touched_collector {
        vm.reset_collector();
    }
    sandbox.clear();
    cx.select(db);
    (cx.server.scripting.is_running, cx.server.scripting.running) = (false, None);
    cx.server.scripting.interpreter(call.is_function, &cx.server.config).0.put_back(sandbox);
    outcome
}

/// Whether the dispatcher would have refused a plain write of this size, after evicting what it could.
#[inline]
fn is_memory_full(store: &Store, request: &[&[u8]]) -> bool {
    let limit_bytes = store.settings().memory_limit_bytes;
    limit_bytes != usize::MAX
        && (request.iter().map(|arg| arg.len()).sum::<usize>() > limit_bytes
            || (store.excess_bytes() > 0 && !store.can_evict()))
}

#[inline]
fn execute(stack: &mut Stack<'_>, call: &Call<'_>, host: &mut Host<'_, '_>) -> Result<(), Fault> {
    stack.push_kept(call.code)?;
    let function = stack.top();
    sandbox::pass_lists(stack, call.request[3..].split_at(call.key_count).into(), !call.is_function)?;
    sandbox::call(stack, function, host)?;

    let Run { cx, scratch, .. } = host.run()?;
    let (start, max_len) = (cx.reply.mark(), cx.reply.len() + cx.server.config.script_memory_limit);
    let mut replier = Replier { cx, has_booleans: scratch.is_resp3(), max_len, has_failed: false };
    let written = replier.write(stack, function, 0);
    let has_failed = replier.has_failed;
    if written.is_ok() {
        cx.server.stats.commands[cx.command.id].failed += u64::from(has_failed);
    } else {
        cx.reply.discard_since(start);
    }
    Ok(written?)
}

#[cold]
fn report(fault: Fault, call: &Call<'_>, host: &mut Host<'_, '_>) -> Outcome {
    let (mut text, is_counted) = match fault {
        _ if host.is_stopped => {
            let command = if call.is_function { "FUNCTION" } else { "SCRIPT" };
            (format!("ERR Script killed by user with {command} KILL...").into(), false)
        }
        Fault::Memory => return Err(OUT_OF_MEMORY),
        Fault::Error { text, is_counted } => (text, is_counted),
    };
    if let Some(Location { source, line }) = &host.error_location {
        text.extend([b" script: ", call.name, b", on ", source, format!(":{line}.").as_bytes()].concat());
    }
    match &mut host.task {
        Task::Run(Run { cx, .. }) if is_counted => {
            cx.server.stats.commands[cx.command.id].failed += 1;
            cx.reply.error(text);
            Ok(())
        }
        _ => Err(Error::new(text)),
    }
}
