//! A safe face on Lua, and the only `unsafe` code in scripting.
//!
//! Lua raises errors with `longjmp`, which must not pass over a Rust frame that owns anything. So no Lua
//! call that Rust makes can raise one:
//!
//! - [`Stack`] offers only raw operations, whose operands it checks, and protected calls.
//! - The allocator refuses nothing while Rust runs. [`Stack`] compares with the limit itself.
//! - No value has a finalizer, so the collector runs no script.
//!
//! The interpreter is Lua 5.1.5 as released, but for its string table. For speed, some of this reads and writes
//! its structures in place; see [`layout`].
//!
//! A [`Native`] returns its error as a value. [`enter`] raises it after everything has been dropped.

#[deny(unsafe_code)]
mod bytecode;
mod callbacks;
mod hoisting;
mod layout;
mod memory;
mod nursery;
mod stack;
mod strings;
mod tables;
#[deny(unsafe_code)]
mod values;

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::RangeInclusive;
use std::ptr::NonNull;

use layout::{NativeClosure, luaD_throw, thread};
use memory::{Memory, allocate};
use mlua::ffi::{self, lua_State};
use nursery::Nursery;
pub use stack::{COMPANION, Handle, Index, REGISTRY, Stack};
pub use values::{Failure, Location, Native, Raise, Return, Value, truncate};

use super::host::Host;

/// The hook looks at the time after this many instructions. One instruction can scan a whole string or table,
/// so it comes sooner when there is a large one: before they can have scanned `MAX_BYTES_PER_TICK`.
const INSTRUCTIONS_PER_TICK: RangeInclusive<usize> = 32..=1000;
const MAX_BYTES_PER_TICK: usize = 1 << 30;

/// Making a string counts as an instruction for each this many bytes.
const BYTES_PER_INSTRUCTION: usize = 64;

/// What a finished script may leave for the incremental collector, which only runs while scripts do.
const TOLERATED_GARBAGE_BYTES: usize = 8 << 20;

/// Lua makes these strings outside any protected call, where it would end the process if their memory were
/// refused. So they are kept ready.
const UNPROTECTED_MESSAGES: [&CStr; 3] =
    [c"C stack overflow", c"cannot resume non-suspended coroutine", c"error in error handling"];

/// What the allocator and the callbacks share with the [`Vm`].
#[derive(Default)]
struct Shared {
    memory: Memory,
    nursery: Nursery,
    /// The [`Host`] that [`Stack::call`] has borrowed.
    host: Cell<*mut c_void>,
}

pub struct Vm {
    state: NonNull<lua_State>,
    shared: NonNull<Shared>,
}

impl Vm {
    /// An interpreter with Lua's base, string, table and math libraries.
    pub fn new() -> Self {
        let shared = Box::<Shared>::default();
        shared.memory.limit_bytes.set(usize::MAX);
        let shared = NonNull::from(Box::leak(shared));
        // SAFETY: `shared` lives until the state is closed. Opening a library fails only for lack of
        // memory, and none is refused yet.
        unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            for open in [ffi::luaopen_base, ffi::luaopen_string, ffi::luaopen_table, ffi::luaopen_math] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            shared.as_ref().nursery.attach(state);
            for message in UNPROTECTED_MESSAGES {
                ffi::lua_pushstring_(state, message.as_ptr());
                ffi::luaL_ref(state, REGISTRY);
            }
            // It holds a weak table, which would keep the nursery closed.
            ffi::lua_pushnil(state);
            ffi::lua_setglobal(state, c"newproxy".as_ptr());
            ffi::lua_sethook(state, Some(tick), ffi::LUA_MASKCOUNT, shared.as_ref().tick_interval());
            Self { state: NonNull::new(state).expect("no allocation is refused"), shared }
        }
    }

    #[inline]
    fn shared(&self) -> &Shared {
        // SAFETY: it is freed only by `drop`, and is never borrowed mutably.
        unsafe { self.shared.as_ref() }
    }

    /// The main stack, as it was left.
    #[inline]
    pub fn stack(&mut self) -> Stack<'_> {
        // SAFETY: no script is running, since that would borrow `self`.
        unsafe { Stack::outermost(self.state.as_ptr(), self.shared()) }
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.shared().memory.used_bytes.get()
    }

    /// At most 2 GiB counts: within that, no table or token reaches a size at which Lua gives up.
    #[inline]
    pub fn set_limit(&mut self, bytes: usize) {
        self.shared().memory.limit_bytes.set(bytes.min(1 << 31));
    }

    /// Frees the garbage that is cheap to free, and the rest if there may be much of it.
    #[inline]
    pub fn tidy(&mut self) {
        let memory = &self.shared().memory;
        if self.used_bytes() > 2 * memory.live_bytes.get() + TOLERATED_GARBAGE_BYTES || memory.is_crowded() {
            self.stack().collect_garbage();
        }
        // SAFETY: no script is running, since that would borrow `self`.
        unsafe { self.shared().nursery.tidy(self.state.as_ptr()) };
    }

    /// Undoes what a script did with `collectgarbage`.
    pub fn reset_collector(&mut self) {
        for (setting, value) in
            [(ffi::LUA_GCSETPAUSE, 200), (ffi::LUA_GCSETSTEPMUL, 200), (ffi::LUA_GCRESTART, 0)]
        {
            // SAFETY: these only set a field of the state.
            unsafe { ffi::lua_gc(self.state.as_ptr(), setting, value) };
        }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both came from `new`, and the state is the last user of `shared`.
        unsafe {
            ffi::lua_close(self.state.as_ptr());
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

impl Shared {
    /// # Safety
    /// `state` belongs to a [`Vm`] that outlives `'a`.
    #[inline(always)]
    unsafe fn of<'a>(state: *mut lua_State) -> &'a Self {
        // SAFETY: `Vm::new` gave the allocator this pointer.
        unsafe { &*(*(*thread(state)).global).allocator_data.cast() }
    }

    fn tick_interval(&self) -> c_int {
        self.memory.largest_bytes.set(self.memory.largest_bytes.get().min(self.memory.used_bytes.get()));
        let (fewest, most) = INSTRUCTIONS_PER_TICK.into_inner();
        (MAX_BYTES_PER_TICK / self.memory.largest_bytes.get().max(1)).clamp(fewest, most) as c_int
    }
}

/// Runs Rust code on behalf of a script.
///
/// # Safety
/// Lua has just called a native, or else a hook, on `state`.
#[inline(always)]
unsafe fn in_rust<T>(
    state: *mut lua_State,
    is_native: bool,
    work: impl FnOnce(&mut Stack<'_>, &mut Host<'_, '_>) -> T,
) -> T {
    // SAFETY: Lua code runs only inside `Stack::call`, which lends its host for that long. `work` accepts
    // any lifetimes, so it can keep nothing of the host's nor put anything short-lived into it.
    unsafe {
        let shared = Shared::of(state);
        shared.memory.may_refuse.set(false);
        let result = work(&mut Stack::in_call(state, shared, is_native), &mut *shared.host.get().cast());
        shared.memory.may_refuse.set(true);
        result
    }
}

/// How a native ends, in a form that owns nothing.
#[derive(Clone, Copy)]
enum Exit {
    Values(Index),
    Delegate,
    Raise,
    RaiseForArgument(Index),
    /// Fails with this status, past the error handler.
    Throw(c_int),
}

/// The C function behind every native.
unsafe extern "C-unwind" fn enter(state: *mut lua_State) -> c_int {
    // SAFETY: `Stack::push_closure` made this closure, with a `Native` as its first upvalue and a
    // companion that needs no upvalues of its own. When Lua jumps, this frame holds only `Copy` values.
    unsafe {
        let native: Native = std::mem::transmute((*NativeClosure::running(state)).native.payload.object);
        let exit = in_rust(state, true, |stack, host| {
            let result = native(stack, host);
            stack.prepare_exit(result)
        });
        match exit {
            Exit::Values(count) => count,
            Exit::Delegate => ffi::lua_tocfunction(state, COMPANION).map_or(0, |original| original(state)),
            Exit::Raise => ffi::lua_error(state),
            Exit::RaiseForArgument(at) => ffi::luaL_argerror(state, at, ffi::lua_tostring(state, -1)),
            Exit::Throw(status) => luaD_throw(state, status),
        }
    }
}

/// The instruction hook. It stops a script with a memory error, since any other kind would run the
/// script's own handler, and with hooks off.
unsafe extern "C-unwind" fn tick(state: *mut lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: a hook may use the stack and raise errors. When Lua jumps, this frame holds nothing.
    unsafe {
        let must_stop = in_rust(state, false, |stack, host| {
            if Shared::of(state).memory.is_crowded() {
                stack.collect_garbage();
            }
            host.must_stop(stack)
        });
        // From now on every instruction fails, so `pcall` gains nothing.
        let interval = if must_stop { 1 } else { Shared::of(state).tick_interval() };
        ffi::lua_sethook(state, Some(tick), ffi::LUA_MASKCOUNT, interval);
        if must_stop {
            luaD_throw(state, ffi::LUA_ERRMEM);
        }
    }
}

/// Brings the hook nearer, for work that took as long as this many instructions.
///
/// # Safety
/// `state` is a live thread.
#[inline(always)]
unsafe fn charge(state: *mut lua_State, instructions: usize) {
    // SAFETY: the caller's promise. The hook runs when the count falls to zero.
    unsafe {
        let countdown = &raw mut (*thread(state)).hook_countdown;
        *countdown = (*countdown as usize).saturating_sub(instructions).max(1) as c_int;
    }
}
