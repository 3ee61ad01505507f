//! The functions of Lua's `table` that loop up to a table's length, in forms that can be stopped. A table
//! with thirty keys can have a length of half a billion.

use crate::scripting::host::{Host, WORK_PER_VALUE};
use crate::scripting::lua::{Index, Native, Raise, Return, Stack, Value};

/// Lua's own loops are left alone up to this length.
const MAX_UNPACED_LEN: usize = 100;

const LIST: Index = 1;

pub fn open(stack: &mut Stack<'_>, library: Index) -> Result<(), Raise> {
    stack.set_natives(library, FUNCTIONS)
}

const FUNCTIONS: &[(&str, Native)] = &[("insert", insert), ("remove", remove)];

#[inline(always)]
fn list_len(stack: &Stack<'_>) -> Result<i32, Raise> {
    if stack.arg(LIST) == Value::Table {
        Ok(stack.len(LIST) as i32)
    } else {
        Err(stack.wrong_type(LIST, "table"))
    }
}

#[inline(always)]
fn move_item(stack: &mut Stack<'_>, host: &mut Host<'_, '_>, from: i32, to: i32) -> Result<(), Raise> {
    stack.push_item(LIST, from)?;
    stack.set_item(LIST, to)?;
    host.spend(stack, WORK_PER_VALUE)
}

fn insert(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let end = list_len(stack)?.wrapping_add(1);
    super::sealed::refuse(stack)?;
    let position = match stack.arg_count() {
        2 => end,
        3 => stack.expect_int(2)?,
        _ => return Err(Raise::located("wrong number of arguments to 'insert'")),
    };
    for from in (position..end).rev() {
        move_item(stack, host, from, from + 1)?;
    }
    stack.push_copy(stack.arg_count())?;
    stack.set_item(LIST, position)?;
    Ok(Return::Values(0))
}

fn remove(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let len = list_len(stack)?;
    let position = if stack.arg(2) == Value::Nil { len } else { stack.expect_int(2)? };
    if (1..=len).contains(&position) {
        stack.push_item(LIST, position)?;
        for to in position..len {
            move_item(stack, host, to + 1, to)?;
        }
        stack.push(Value::Nil)?;
        stack.set_item(LIST, len)?;
    }
    stack.give_pushed()
}

/// Stands before Lua's `sort`, whose worst case is quadratic. It still decides the order of ties.
pub fn guard_sort(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let len = list_len(stack)? as usize;
    host.spend(stack, len.saturating_mul(8 * WORK_PER_VALUE))?;
    if stack.arg(2) == Value::Nil && stack.sort_plain(LIST) {
        return Ok(Return::Values(0));
    }
    stack.pace_callback(2)?;
    Ok(Return::Delegate)
}

/// Stands before Lua's `foreachi`.
pub fn guard_each(stack: &mut Stack<'_>, _: &mut Host<'_, '_>) -> Result<Return, Raise> {
    if list_len(stack)? as usize > MAX_UNPACED_LEN && stack.arg(2) == Value::Function {
        stack.pace_callback(2)?;
    }
    Ok(Return::Delegate)
}
