//! Guards for the functions that ignore metatables, and so would see through a read-only table's stand-in.
//! `sandbox.lua` makes the stand-ins, and files their contents in the registry.

use crate::scripting::host::Host;
use crate::scripting::lua::{REGISTRY, Raise, Return, Stack, Value};

pub const READ_ONLY: &str = "Attempt to modify a readonly table";

/// Pushes the contents that the first argument stands in for, and tells whether there are any.
#[inline]
fn push_hidden(stack: &mut Stack<'_>) -> Result<bool, Raise> {
    if stack.arg(1) != Value::Table || !stack.has_metatable(1) {
        return Ok(false);
    }
    stack.push_copy(1)?;
    Ok(stack.look_up(REGISTRY) == Value::Table)
}

/// Fails if the first argument is read-only.
#[inline]
pub fn refuse(stack: &mut Stack<'_>) -> Result<(), Raise> {
    if push_hidden(stack)? { Err(stack.raise(READ_ONLY.as_bytes())) } else { Ok(()) }
}

pub fn guard_read(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if push_hidden(stack)? {
        stack.replace_table_arg(1);
    }
    Ok(Return::Delegate)
}

pub fn pairs(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if stack.arg(1) != Value::Table {
        return Err(stack.wrong_type(1, "table"));
    }
    let next = if push_hidden(stack)? { "sealed_next" } else { "next" };
    stack.push_field(REGISTRY, next)?;
    stack.push_copy(1)?;
    stack.push(Value::Nil)?;
    Ok(Return::Values(3))
}
