//! An interpreter whose scripts reach nothing outside it and can change nothing that they share.
//! `sandbox.lua` arranges the globals; the natives here close the ways around it.

use std::ffi::{CStr, CString};

use slabline_protocol::Reply;

use super::host::Host;
use super::lua::{Failure, Handle, Index, Native, REGISTRY, Raise, Return, Stack, Value, Vm};
use super::modules::{sealed, tables};
use super::{api, modules, registration};

// The bottom of the main stack always holds these.
const ERROR_HANDLER: Index = 1;
const KEYS_NAME: Index = 2;
const ARGV_NAME: Index = 3;
const GLOBALS: Index = 4;
const LOADING_GLOBALS: Index = 5;
const GLOBALS_METATABLE: Index = 6;
const RESIDENTS: Index = 6;

pub struct Sandbox {
    pub vm: Vm,
    /// Takes the replies of a script's commands.
    pub scratch: Reply,
}

/// Why a script did not compile or finish.
pub enum Fault {
    /// An error reply. `is_counted` if a command gave it, so that the statistics have it already.
    Error {
        text: Vec<u8>,
        is_counted: bool,
    },
    Memory,
}

impl Sandbox {
    #[cold]
    pub fn new() -> Box<Self> {
        let mut vm = Vm::new();
        furnish(&mut vm.stack()).expect("there is no limit yet");
        vm.stack().collect_garbage();
        Box::new(Self { vm, scratch: Reply::default() })
    }

    /// On a syntax error, the fault's text is Lua's message. A library's code runs once, and sees other globals.
    pub fn compile(&mut self, source: &[u8], name: &CStr, runs_often: bool) -> Result<Handle, Fault> {
        let mut stack = self.vm.stack();
        let compiled = match stack.compile(source, name) {
            Ok(()) => {
                if runs_often {
                    stack.hoist_functions();
                }
                Ok(stack.keep())
            }
            Err(Failure::Memory) => Err(Fault::Memory),
            Err(Failure::Error) => {
                Err(Fault::Error { text: to_text(stack.get(stack.top())), is_counted: false })
            }
        };
        self.clear();
        compiled
    }

    /// Empties the stack after a call.
    #[inline]
    pub fn clear(&mut self) {
        self.vm.stack().truncate(RESIDENTS);
        self.vm.tidy();
    }
}

/// Pushes a script's lists of keys and arguments, or with `as_globals` makes them `KEYS` and `ARGV`.
#[inline]
pub fn pass_lists(stack: &mut Stack<'_>, lists: [&[&[u8]]; 2], as_globals: bool) -> Result<(), Raise> {
    for (name, list) in [KEYS_NAME, ARGV_NAME].into_iter().zip(lists) {
        if as_globals {
            stack.push_copy(name)?;
        }
        let table = stack.push_table(list.len(), 0)?;
        for (position, item) in (1..).zip(list) {
            stack.push_text(item)?;
            stack.set_item(table, position)?;
        }
        if as_globals {
            stack.set(GLOBALS)?;
        }
    }
    Ok(())
}

/// Lets go of the last script's `KEYS` and `ARGV`, and all that it hung on them.
#[inline]
pub fn forget_lists(stack: &mut Stack<'_>) {
    stack.truncate(RESIDENTS);
    for name in [KEYS_NAME, ARGV_NAME] {
        // This allocates nothing, so it takes effect even when it reports that memory is short.
        let _ = stack
            .push_copy(name)
            .and_then(|()| stack.push(Value::Bool(false)))
            .and_then(|()| stack.set(GLOBALS));
    }
}

/// Runs a library's code with the few globals that it may see while it loads.
pub fn run_library(stack: &mut Stack<'_>, code: Handle, host: &mut Host<'_, '_>) -> Result<(), Fault> {
    stack.push_text("__index")?;
    let key = stack.top();
    let show = |stack: &mut Stack<'_>, globals| {
        stack.truncate(key);
        stack.push_copy(key)?;
        stack.push_copy(globals)?;
        stack.set(GLOBALS_METATABLE)
    };
    let result = (|| {
        show(stack, LOADING_GLOBALS)?;
        stack.push_kept(code)?;
        call(stack, key + 1, host)
    })();
    result.and(show(stack, GLOBALS).map_err(Fault::from))
}

/// Calls the function at `function` with all above it, and leaves its result there.
#[inline]
pub fn call(stack: &mut Stack<'_>, function: Index, host: &mut Host<'_, '_>) -> Result<(), Fault> {
    match stack.call(function, ERROR_HANDLER, host) {
        Ok(()) => Ok(()),
        Err(Failure::Memory) => Err(Fault::Memory),
        Err(Failure::Error) => Err(describe_error(stack)?),
    }
}

#[cold]
fn describe_error(stack: &mut Stack<'_>) -> Result<Fault, Raise> {
    let error = stack.top();
    if stack.get(error) != Value::Table {
        return Ok(Fault::Error { text: [b"ERR ", &*to_text(stack.get(error))].concat(), is_counted: false });
    }
    let text = match stack.push_field(error, "err")? {
        text @ (Value::String(_) | Value::Number(_)) => to_text(text),
        _ => b"ERR unknown error".into(),
    };
    Ok(Fault::Error { text, is_counted: api::is_counted(stack, error)? })
}

/// About what `tostring` gives, up to any NUL.
pub fn to_text(value: Value<'_>) -> Vec<u8> {
    match value {
        Value::String(text) => super::before_nul(text).into(),
        Value::Number(number) => {
            let mut text = Vec::new();
            modules::write_number(&mut text, number, 14);
            text
        }
        Value::Bool(value) => value.to_string().into(),
        other => other.type_name().into(),
    }
}

/// Outside a native, the stack is shallow and the keys are strings, so only memory can run out.
impl From<Raise> for Fault {
    fn from(_: Raise) -> Self {
        Self::Memory
    }
}

fn furnish(stack: &mut Stack<'_>) -> Result<(), Raise> {
    stack.push_native(note_location)?;
    stack.push_text("KEYS")?;
    stack.push_text("ARGV")?;

    stack.compile(include_bytes!("sandbox.lua"), c"=sandbox").expect("the sandbox compiles");
    let setup = stack.top();
    stack.push_copy(REGISTRY)?;
    let natives = stack.push_table(0, 0)?;
    stack.set_natives(natives, NATIVES)?;
    stack.set_natives(natives, modules::REPLACEMENTS)?;
    for (name, open) in modules::ALL.iter().chain(&[("redis", api::open as modules::Open)]) {
        stack.push_text(name)?;
        let library = stack.push_table(0, 0)?;
        open(stack, library)?;
        stack.set(natives)?;
    }
    stack.push_native(guard)?;
    stack.call(setup, ERROR_HANDLER, &mut Host::loading(None)).expect("the sandbox runs");

    let parts = stack.keep();
    for position in 1..=4 {
        stack.push_kept(parts)?;
        stack.push_item(stack.top(), position)?;
        let part = stack.keep();
        stack.pop();
        stack.push_kept(part)?;
    }
    stack.set_globals();
    Ok(())
}

const NATIVES: &[(&str, Native)] = &[
    ("refuse_write", |_, _| Err(Raise::located(sealed::READ_ONLY))),
    ("refuse_read", refuse_read),
    ("pairs", sealed::pairs),
    ("loadstring", loadstring),
    ("register_function", registration::register_function),
];

/// The error handler. An error in a native is placed at its caller.
fn note_location(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let level = if stack.is_pacer(1) { 2 } else { 1 };
    let raiser = stack.location(level);
    host.error_location =
        raiser.filter(|place| place.source != b"=[C]").or_else(|| stack.location(level + 1));
    Ok(Return::Values(1))
}

fn refuse_read(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    Err(Raise::located(match stack.text_arg(2) {
        Some(name) => [b"Script attempted to access nonexistent global variable '", name, b"'"].concat(),
        None => b"Second argument to luaProtectedTableError must be a string or number".into(),
    }))
}

fn loadstring(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let source = stack.expect_text(1)?;
    let name = if stack.arg(2) == Value::Nil { source } else { stack.expect_text(2)? };
    let name = CString::new(super::before_nul(name)).expect("it ends before any NUL");
    host.check_time(stack)?;
    stack.push(Value::Nil)?;
    match stack.compile(source, &name) {
        Ok(()) => Ok(Return::Values(1)),
        Err(Failure::Error) => Ok(Return::Values(2)),
        Err(Failure::Memory) => Err(Raise::Memory),
    }
}

/// `guard(name, original)` gives one of Lua's own functions behind the check that it needs.
fn guard(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let check: Native = match stack.expect_text(1)? {
        b"rawset" | b"setmetatable" => |stack, _| sealed::refuse(stack).map(|()| Return::Delegate),
        b"next" | b"rawget" => sealed::guard_read,
        b"unpack" => bound_range,
        b"sort" => tables::guard_sort,
        b"foreachi" => tables::guard_each,
        // A new coroutine counts its instructions from zero, so a tree of short ones would never tick.
        b"create" | b"wrap" => |stack, host| host.check_time(stack).map(|()| Return::Delegate),
        b"collectgarbage" => |stack, host| {
            host.has_touched_collector = true;
            host.check_time(stack).map(|()| Return::Delegate)
        },
        _ => unreachable!("the sandbox names only these"),
    };
    stack.push_copy(2)?;
    stack.push_closure(check);
    Ok(Return::Values(1))
}

/// Lua's `unpack` works out the number of results in an `int`, which a wide range overflows.
fn bound_range(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if stack.arg_count() > 1 && stack.arg(1) == Value::Table {
        let first = stack.optional_int(2)?.unwrap_or(1);
        let last = stack.optional_int(3)?.unwrap_or_else(|| stack.len(1) as i64);
        if first > last {
            return Ok(Return::Values(0));
        }
        if i32::try_from(first).is_err() || i32::try_from(last).is_err() || last - first >= i32::MAX.into() {
            return Err(Raise::located("too many results to unpack"));
        }
    }
    Ok(Return::Delegate)
}
