//! What passes between Lua and Rust, and the safe conveniences over [`Stack`].

use mlua::ffi;

use super::callbacks::Status;
use super::{Host, Index, Stack};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Nil,
    Bool(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    Thread,
    /// `cjson.null`, the only userdata there is.
    Null,
}

impl Value<'_> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
            Self::Null => "userdata",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The error is on top of the stack.
    Error,
    Memory,
}

impl Failure {
    #[inline(always)]
    pub(super) fn of(status: std::ffi::c_int) -> Result<(), Self> {
        match status {
            ffi::LUA_OK => Ok(()),
            ffi::LUA_ERRMEM => Err(Self::Memory),
            _ => Err(Self::Error),
        }
    }
}

pub struct Location {
    pub source: Vec<u8>,
    /// -1 outside Lua code.
    pub line: i32,
}

/// A function that scripts can call.
pub type Native = fn(&mut Stack<'_>, &mut Host<'_, '_>) -> Result<Return, Raise>;

pub enum Return {
    /// This many values from the top of the stack.
    Values(Index),
    /// Whatever the C function at [`super::COMPANION`] makes of the arguments.
    Delegate,
}

#[derive(Debug)]
pub enum Raise {
    /// A message, after the caller's source and line.
    Located(Vec<u8>),
    /// What is wrong with an argument.
    Argument(Index, String),
    /// The value on top of the stack.
    Top,
    /// The same, from a callback, whose error has met the handler already.
    Again(Status),
    /// Lua's memory error, which passes error handlers by.
    Memory,
}

impl Raise {
    #[cold]
    pub fn located(message: impl Into<Vec<u8>>) -> Self {
        Self::Located(message.into())
    }
}

/// What does not fit becomes the lowest integer, as in Redis on x86-64.
#[inline]
pub fn truncate(number: f64) -> i64 {
    if number.abs() < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

impl<'a> Stack<'a> {
    #[cold]
    pub fn wrong_type(&self, at: Index, expected: &str) -> Raise {
        let found = if at > self.arg_count() { "no value" } else { self.arg(at).type_name() };
        Raise::Argument(at, format!("{expected} expected, got {found}"))
    }

    #[inline(always)]
    pub fn expect_text(&mut self, at: Index) -> Result<&'a [u8], Raise> {
        self.text_arg(at).ok_or_else(|| self.wrong_type(at, "string"))
    }

    #[inline(always)]
    pub fn number_arg(&self, at: Index) -> Option<f64> {
        if at <= self.arg_count() { self.number(at) } else { None }
    }

    #[inline(always)]
    pub fn expect_number(&self, at: Index) -> Result<f64, Raise> {
        self.number_arg(at).ok_or_else(|| self.wrong_type(at, "number"))
    }

    /// A number as Lua's libraries make a C `int` of it.
    #[inline(always)]
    pub fn expect_int(&self, at: Index) -> Result<i32, Raise> {
        self.expect_number(at).map(|number| truncate(number) as i32)
    }

    /// A number without its fraction, or `None` for nil.
    pub fn optional_int(&self, at: Index) -> Result<Option<i64>, Raise> {
        (self.arg(at) != Value::Nil).then(|| self.expect_number(at).map(|number| number as i64)).transpose()
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: impl AsRef<[u8]>) -> Result<(), Raise> {
        self.push(Value::String(text.as_ref()))
    }

    pub fn push_native(&mut self, native: Native) -> Result<(), Raise> {
        self.push(Value::Nil)?;
        self.push_closure(native);
        Ok(())
    }

    /// Pushes `table[name]`.
    #[inline(always)]
    pub fn push_field(&mut self, table: Index, name: &str) -> Result<Value<'_>, Raise> {
        self.push_text(name)?;
        Ok(self.look_up(table))
    }

    #[inline(always)]
    pub fn set_field(&mut self, table: Index, name: &str, value: Value<'_>) -> Result<(), Raise> {
        self.push_text(name)?;
        self.push(value)?;
        self.set(table)
    }

    pub fn set_natives(&mut self, table: Index, natives: &[(&str, Native)]) -> Result<(), Raise> {
        natives.iter().try_for_each(|&(name, native)| {
            self.push_text(name)?;
            self.push_native(native)?;
            self.set(table)
        })
    }

    /// Pushes `{name = value}`.
    #[inline(always)]
    pub fn push_record(&mut self, name: &str, value: Value<'_>) -> Result<Index, Raise> {
        let table = self.push_table(0, 1)?;
        self.set_field(table, name, value)?;
        Ok(table)
    }

    /// Ends a native with one result.
    #[inline]
    pub fn give(&mut self, value: Value<'_>) -> Result<Return, Raise> {
        self.push(value)?;
        Ok(Return::Values(1))
    }

    /// Ends a native with all that it has pushed.
    #[inline(always)]
    pub fn give_pushed(&self) -> Result<Return, Raise> {
        Ok(Return::Values(self.top() - self.arg_count()))
    }
}
