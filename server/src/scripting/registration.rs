//! `redis.register_function`.

use super::flags::{BAD_NAME, parse_name};
use super::host::{Host, Task};
use super::lua::{Handle, Index, Raise, Return, Stack, Value};
use super::{Flags, api};

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    pub callback: Handle,
}

pub fn register_function(stack: &mut Stack<'_>, host: &mut Host<'_, '_>) -> Result<Return, Raise> {
    let Task::Load { functions, .. } = &mut host.task else {
        return Err(api::raise(
            stack,
            "ERR redis.register_function can only be called on FUNCTION LOAD command",
        ));
    };
    let mut draft = Draft::default();
    match (stack.arg_count(), stack.arg(1)) {
        (1, Value::Table) => draft.read_named(stack)?,
        (1, _) => {
            let text = "ERR calling redis.register_function with a single argument is only applicable to Lua \
                table (representing named arguments).";
            return Err(api::raise(stack, text));
        }
        (2, _) => {
            let name = stack.text_arg(1);
            draft.name = Some(name.ok_or_else(|| wrong(stack, "first argument to", "a string"))?.into());
            if stack.arg(2) != Value::Function {
                return Err(wrong(stack, "second argument to", "a function"));
            }
            stack.push_copy(2)?;
        }
        _ => return Err(api::raise(stack, "ERR wrong number of arguments to redis.register_function")),
    }
    let refusal = match draft.name.as_deref().map(parse_name) {
        None => "ERR redis.register_function must get a function name argument",
        _ if stack.get(stack.top()) != Value::Function => {
            "ERR redis.register_function must get a callback argument"
        }
        Some(None) => BAD_NAME,
        Some(Some(name)) if functions.iter().any(|other| other.name.eq_ignore_ascii_case(name)) => {
            "ERR Function already exists in the library"
        }
        Some(Some(name)) => {
            let Draft { description, flags, .. } = draft;
            functions.push(Function { name: name.into(), description, flags, callback: stack.keep() });
            return Ok(Return::Values(0));
        }
    };
    Err(api::raise(stack, refusal))
}

fn wrong(stack: &mut Stack<'_>, argument: &str, expected: &str) -> Raise {
    api::raise(stack, format!("ERR {argument} redis.register_function must be {expected}"))
}

#[derive(Default)]
struct Draft {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: Flags,
}

impl Draft {
    /// Reads the table that is the only argument, and pushes its callback.
    fn read_named(&mut self, stack: &mut Stack<'_>) -> Result<(), Raise> {
        let mut has_odd_key = false;
        let mut names = Vec::new();
        stack.for_each(1, |stack, key| {
            match stack.get(key) {
                Value::String(name) => names.push(name.to_vec()),
                Value::Number(_) => names.push(Vec::new()),
                _ => has_odd_key = true,
            }
            Ok(())
        })?;
        if has_odd_key {
            return Err(api::raise(
                stack,
                "ERR named argument key given to redis.register_function is not a string",
            ));
        }
        let mut callback = None;
        for name in names {
            stack.push_text(&name)?;
            stack.look_up(1);
            let at = stack.top();
            let text = match stack.get(at) {
                value @ (Value::String(_) | Value::Number(_)) => Some(super::sandbox::to_text(value)),
                _ => None,
            };
            match &*name.to_ascii_lowercase() {
                b"function_name" if text.is_some() => self.name = text,
                b"function_name" => return Err(wrong(stack, "function_name argument given to", "a string")),
                b"description" if text.is_some() => self.description = text,
                b"description" => return Err(wrong(stack, "description argument given to", "a string")),
                b"callback" if stack.get(at) == Value::Function => callback = Some(at),
                b"callback" => return Err(wrong(stack, "callback argument given to", "a function")),
                b"flags" if stack.get(at) == Value::Table => self.read_flags(stack, at)?,
                b"flags" => {
                    return Err(wrong(stack, "flags argument to", "a table representing function flags"));
                }
                _ => return Err(api::raise(stack, "ERR unknown argument given to redis.register_function")),
            }
        }
        match callback {
            Some(at) => stack.push_copy(at),
            None => stack.push(Value::Nil),
        }
    }

    fn read_flags(&mut self, stack: &mut Stack<'_>, list: Index) -> Result<(), Raise> {
        for position in 1.. {
            let flag = match stack.push_item(list, position)? {
                Value::Nil => break,
                Value::String(name) => Flags::named(&name.to_ascii_lowercase()),
                _ => None,
            };
            self.flags |= flag.ok_or_else(|| api::raise(stack, "ERR unknown flag given"))?;
            stack.pop();
        }
        Ok(())
    }
}
