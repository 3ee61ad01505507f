//! Lua scripts and functions.
//!
//! [`Scripts`] and [`Libraries`] each keep compiled code in a [`sandbox::Sandbox`] of their own, made on
//! first use. [`run`] runs one piece of it for a client.

mod api;
mod convert;
mod flags;
mod host;
mod libraries;
#[allow(unsafe_code)]
mod lua;
mod modules;
mod registration;
mod run;
mod sandbox;
mod scripts;

pub use flags::Flags;
pub use host::Running;
pub use libraries::{Libraries, Policy};
pub use run::{Call, run};
pub use scripts::{Scripts, Sha};

use crate::config::Config;
use crate::error::Error;
use sandbox::Sandbox;

/// How deeply tables may nest in a reply, JSON or MessagePack.
const MAX_DEPTH: usize = 1000;

const OUT_OF_MEMORY: Error = Error::fixed("ERR not enough memory: Lua has reached 'script-memory-limit'");

#[derive(Default)]
pub struct Scripting {
    pub scripts: Scripts,
    pub libraries: Libraries,
    pub is_running: bool,
    /// Set by `DEBUG SET-DISABLE-DENY-SCRIPTS`.
    pub may_call_debug: bool,
    /// The script that is running, once it has made the server busy.
    pub running: Option<Running>,
    random: modules::Random,
}

impl Scripting {
    /// Whether a request runs a script or a function that has the `no-writes` flag.
    pub fn promises_no_writes(&mut self, command: &str, request: &[&[u8]]) -> bool {
        let flags = match command {
            "eval" => flags::parse_script(request[1]).ok().map(|(flags, _)| flags),
            "evalsha" => {
                Sha::parse(request[1]).and_then(|sha| self.scripts.find(&sha)).map(|(_, flags)| flags)
            }
            "fcall" => self.libraries.function(request[1]).map(|function| function.flags),
            _ => None,
        };
        flags.is_some_and(|flags| flags.contains(flags::Flags::NO_WRITES))
    }

    /// The interpreter of the functions or of the scripts, and the memory that the other leaves for it.
    #[inline]
    fn interpreter(&mut self, of_functions: bool, config: &Config) -> (&mut Interpreter, usize) {
        let (scripts, functions) = (&mut self.scripts.interpreter, &mut self.libraries.interpreter);
        let (own, other) = if of_functions { (functions, scripts) } else { (scripts, functions) };
        (own, config.script_memory_limit.saturating_sub(other.used_bytes))
    }
}

/// Holds a sandbox between uses. It is taken out to run a script, which needs the rest of the server.
#[derive(Default)]
pub struct Interpreter {
    sandbox: Option<Box<Sandbox>>,
    /// As of its last use.
    pub used_bytes: usize,
}

impl Interpreter {
    #[inline]
    fn take(&mut self, limit_bytes: usize) -> Box<Sandbox> {
        let mut sandbox = self.sandbox.take().unwrap_or_else(Sandbox::new);
        sandbox.vm.set_limit(limit_bytes);
        sandbox
    }

    #[inline]
    fn put_back(&mut self, sandbox: Box<Sandbox>) {
        self.used_bytes = sandbox.vm.used_bytes();
        self.sandbox = Some(sandbox);
    }

    fn with<T>(&mut self, limit_bytes: usize, work: impl FnOnce(&mut Sandbox) -> T) -> T {
        let mut sandbox = self.take(limit_bytes);
        let result = work(&mut sandbox);
        self.put_back(sandbox);
        result
    }

    fn release(&mut self, code: lua::Handle) {
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.vm.stack().release(code);
        }
    }
}

/// Redis reads some of a script's strings as C strings.
fn before_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}
