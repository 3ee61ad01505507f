//! The scripts of `EVAL` and `SCRIPT LOAD`, by digest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::AHashMap;
use sha1::{Digest, Sha1};

use super::lua::Handle;
use super::sandbox::Fault;
use super::{Flags, Interpreter, OUT_OF_MEMORY, Scripting, flags, hex_digits};
use crate::config::Config;
use crate::error::{Error, Outcome};

/// How many scripts are kept that only `EVAL` has brought.
const MAX_EVICTABLE: usize = 500;

/// Their source is also kept under this part of the memory limit, so that they cannot crowd out the rest.
const EVICTABLE_SHARE: usize = 16;

/// A SHA-1 digest, in lower-case hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha(pub [u8; 40]);

impl Sha {
    pub fn of(source: &[u8]) -> Self {
        let pairs = <[u8; 20]>::from(Sha1::digest(source)).map(hex_digits);
        Self(pairs.as_flattened().try_into().expect("two digits a byte"))
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

struct Script {
    code: Handle,
    flags: Flags,
    /// The length of its source, while it may be evicted.
    evictable_len: Option<usize>,
    last_use: u64,
}

#[derive(Default)]
pub struct Scripts {
    pub interpreter: Interpreter,
    by_sha: AHashMap<Sha, Script>,
    /// Evictable scripts by a time at which they were used. One used since is filed again when it comes up.
    by_age: BinaryHeap<Reverse<(u64, Sha)>>,
    evictable_len: usize,
    uses: u64,
}

impl Scripts {
    pub fn count(&self) -> usize {
        self.by_sha.len()
    }

    /// What they take outside the interpreter.
    pub fn overhead_bytes(&self) -> usize {
        self.by_sha.capacity() * size_of::<(Sha, Script)>() + self.by_age.capacity() * size_of::<(u64, Sha)>()
    }

    pub fn contains(&self, sha: &Sha) -> bool {
        self.by_sha.contains_key(sha)
    }

    /// A script's code and flags. This counts as a use.
    #[inline]
    pub fn find(&mut self, sha: &Sha) -> Option<(Handle, Flags)> {
        let script = self.by_sha.get_mut(sha)?;
        self.uses += 1;
        script.last_use = self.uses;
        Some((script.code, script.flags))
    }

    /// Keeps a script until `SCRIPT FLUSH`.
    pub fn pin(&mut self, sha: &Sha) {
        if let Some(len) = self.by_sha.get_mut(sha).and_then(|script| script.evictable_len.take()) {
            self.evictable_len -= len;
            self.by_age.retain(|Reverse((_, other))| other != sha);
        }
    }

    /// Evicts the least recently used scripts until one of `len` bytes fits, and counts them.
    fn make_room(&mut self, len: usize, max_len: usize) -> u64 {
        let mut evicted = 0;
        while (self.by_age.len() >= MAX_EVICTABLE || self.evictable_len + len > max_len)
            && let Some(Reverse((filed_use, sha))) = self.by_age.pop()
        {
            let Script { code, evictable_len, last_use, .. } = self.by_sha[&sha];
            if last_use != filed_use {
                self.by_age.push(Reverse((last_use, sha)));
                continue;
            }
            self.by_sha.remove(&sha);
            self.interpreter.release(code);
            self.evictable_len -= evictable_len.unwrap_or_default();
            evicted += 1;
        }
        evicted
    }
}

impl Scripting {
    /// Compiles a script that is not yet known, and tells how many were evicted for it.
    pub fn add_script(
        &mut self,
        sha: Sha,
        source: &[u8],
        is_evictable: bool,
        config: &Config,
    ) -> Outcome<u64> {
        let (flags, code) = flags::parse_script(source)?;
        let (interpreter, limit_bytes) = self.interpreter(false, config);
        let compiled = interpreter.with(limit_bytes, |sandbox| sandbox.compile(code, c"@user_script", true));
        let code = compiled.map_err(|fault| match fault {
            Fault::Error { text, .. } => {
                Error::quoting("ERR Error compiling script (new function): ", &text, "")
            }
            Fault::Memory => OUT_OF_MEMORY,
        })?;
        let (scripts, mut evicted) = (&mut self.scripts, 0);
        if is_evictable {
            evicted = scripts.make_room(source.len(), limit_bytes / EVICTABLE_SHARE);
            scripts.by_age.push(Reverse((0, sha)));
            scripts.evictable_len += source.len();
        }
        scripts.by_sha.insert(
            sha,
            Script { code, flags, evictable_len: is_evictable.then_some(source.len()), last_use: 0 },
        );
        Ok(evicted)
    }
}
