//! Error replies. Those that several commands share are here; the rest stand beside their handlers.

use std::borrow::Cow;

use slabline_storage::{OutOfMemory, WrongType};

/// What a handler returns. On an error it has changed nothing and replied nothing.
pub type Outcome<T = ()> = Result<T, Error>;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const NOT_AN_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_A_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const OVERFLOW: Self = Self::fixed("ERR increment or decrement would overflow");
    pub const NOT_NEGATABLE: Self = Self::fixed(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    );
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const OUT_OF_MEMORY: Self = Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");
    pub const NOT_AUTHENTICATED: Self = Self::fixed("NOAUTH Authentication required.");

    pub const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    #[cold]
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self(Cow::Owned(text.into()))
    }

    /// For a text that quotes the client, whose bytes need not be UTF-8.
    #[cold]
    pub fn quoting(before: &str, quoted: &[u8], after: &str) -> Self {
        Self::new([before.as_bytes(), quoted, after.as_bytes()].concat())
    }

    #[cold]
    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// For the server log under `hide-user-data-from-log`. Any text that is not fixed may quote a key or a value.
    pub fn without_user_data(&self) -> Self {
        match &self.0 {
            Cow::Borrowed(_) => self.clone(),
            Cow::Owned(text) if text.starts_with(b"ERR unknown command") => {
                Self::new(without_arguments(text))
            }
            Cow::Owned(_) => Self::new([self.code(), b" (redacted)"].concat()),
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    /// The first word, such as `ERR` or `WRONGTYPE`.
    pub fn code(&self) -> &[u8] {
        self.0.split(|&byte| byte == b' ').next().unwrap_or_default()
    }
}

/// Leaves out the arguments that the error for an unknown command quotes.
pub fn without_arguments(text: &[u8]) -> &[u8] {
    &text[..memchr::memmem::find(text, b", with args").unwrap_or(text.len())]
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self::OUT_OF_MEMORY
    }
}
