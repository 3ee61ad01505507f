//! Function libraries.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::host::{Host, Task};
use super::registration::Function;
use super::sandbox::{self, Fault, Sandbox};
use super::{Interpreter, OUT_OF_MEMORY, Scripting, flags};
use crate::config::Config;
use crate::error::{Error, Outcome};
use crate::system::physical_memory_bytes;

/// How long a library's own code may run when a client loads it.
const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Library {
    pub name: String,
    pub source: Arc<[u8]>,
    pub functions: Vec<Rc<Function>>,
}

/// What becomes of the libraries that are there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Append,
    Replace,
    Flush,
}

#[derive(Default)]
pub struct Libraries {
    pub interpreter: Interpreter,
    by_name: BTreeMap<Vec<u8>, Library>,
    /// By name in lower case.
    functions: AHashMap<Vec<u8>, Rc<Function>>,
}

impl Libraries {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> + Clone {
        self.by_name.values()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn source_bytes(&self) -> usize {
        self.iter().map(|library| library.source.len()).sum()
    }

    #[inline]
    pub fn function(&self, name: &[u8]) -> Option<Rc<Function>> {
        let mut name = SmallVec::<[u8; 64]>::from_slice(name);
        name.make_ascii_lowercase();
        self.functions.get(&*name).cloned()
    }

    /// False if there is no such library.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        for function in &library.functions {
            self.functions.remove(&key_of(function));
        }
        self.release(&library);
        true
    }

    fn release(&mut self, library: &Library) {
        library.functions.iter().for_each(|function| self.interpreter.release(function.callback));
    }

    /// Checks that `new` can join the libraries that stay, and gives the names of those that go.
    fn displaced_by(&self, new: &[Library], policy: Policy) -> Outcome<Vec<Vec<u8>>> {
        let mut names = AHashSet::new();
        for Library { name, .. } in new {
            if !names.insert(name) || (policy == Policy::Append && self.by_name.contains_key(name.as_bytes()))
            {
                return Err(Error::new(format!("ERR Library {name} already exists")));
            }
        }
        let going: Vec<_> =
            self.iter().filter(|library| policy == Policy::Flush || names.contains(&library.name)).collect();
        let freed: AHashSet<_> =
            going.iter().flat_map(|library| &library.functions).map(|old| key_of(old)).collect();
        let mut taken = AHashSet::new();
        for function in new.iter().flat_map(|library| &library.functions) {
            let key = key_of(function);
            if (self.functions.contains_key(&key) && !freed.contains(&key)) || !taken.insert(key) {
                return Err(Error::new(format!("ERR Function {} already exists", function.name)));
            }
        }
        Ok(going.iter().map(|library| library.name.clone().into()).collect())
    }
}

fn key_of(function: &Function) -> Vec<u8> {
    function.name.to_ascii_lowercase().into()
}

impl Scripting {
    /// Loads all of these libraries, or none. Those that a server has loaded before take the time and
    /// memory they need.
    pub fn load_libraries(
        &mut self,
        sources: &[impl AsRef<[u8]>],
        policy: Policy,
        is_timed: bool,
        config: &Config,
    ) -> Outcome {
        let mut new = Vec::new();
        let source_bytes =
            self.libraries.source_bytes() + sources.iter().map(|source| source.as_ref().len()).sum::<usize>();
        let (interpreter, limit_bytes) = self.interpreter(true, config);
        let limit_bytes = if is_timed { limit_bytes } else { limit_bytes.max(physical_memory_bytes()) };
        let compiled = interpreter.with(limit_bytes.saturating_sub(source_bytes), |sandbox| {
            sources.iter().try_for_each(|source| compile(sandbox, source.as_ref(), is_timed, &mut new))
        });
        let libraries = &mut self.libraries;
        let displaced = compiled.and_then(|()| libraries.displaced_by(&new, policy));
        for name in displaced.inspect_err(|_| new.iter().for_each(|library| libraries.release(library)))? {
            libraries.delete(&name);
        }
        for library in new {
            libraries
                .functions
                .extend(library.functions.iter().map(|function| (key_of(function), function.clone())));
            libraries.by_name.insert(library.name.clone().into(), library);
        }
        Ok(())
    }

    /// Loads a client's library, and gives its name.
    pub fn load_library(
        &mut self,
        source: &[u8],
        policy: Policy,
        is_timed: bool,
        config: &Config,
    ) -> Outcome<String> {
        let (name, _) = flags::parse_library(source)?;
        if policy == Policy::Append && self.libraries.by_name.contains_key(name.as_bytes()) {
            return Err(Error::new(format!("ERR Library '{name}' already exists")));
        }
        self.load_libraries(&[source], policy, is_timed, config).map(|()| name)
    }
}

/// Adds the library to `new` even if it fails, with whatever it had registered by then.
fn compile(sandbox: &mut Sandbox, source: &[u8], is_timed: bool, new: &mut Vec<Library>) -> Outcome {
    let explain = |step| {
        move |fault| match fault {
            Fault::Error { text, .. } => Error::quoting(step, &text, ""),
            Fault::Memory => OUT_OF_MEMORY,
        }
    };
    let (name, code) = flags::parse_library(source)?;
    let code =
        sandbox.compile(code, c"@user_function", false).map_err(explain("ERR Error compiling function: "))?;
    let mut host = Host::loading(is_timed.then(|| Instant::now() + LOAD_TIMEOUT));
    let mut outcome = sandbox::run_library(&mut sandbox.vm.stack(), code, &mut host);
    sandbox.vm.stack().release(code);
    sandbox.clear();
    if host.is_stopped {
        outcome = Err(Fault::Error { text: b"ERR FUNCTION LOAD timeout".into(), is_counted: false });
    }
    let Task::Load { functions, .. } = host.task else { unreachable!("a host keeps its task") };
    let is_empty = functions.is_empty();
    new.push(Library {
        name,
        source: source.into(),
        functions: functions.into_iter().map(Rc::new).collect(),
    });
    outcome.map_err(explain("ERR Error registering functions: "))?;
    if is_empty { Err(Error::fixed("ERR No functions registered")) } else { Ok(()) }
}
