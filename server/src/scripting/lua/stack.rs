//! Lua's stack, with every index and operand checked. A misuse panics; a script cannot cause one.
//!
//! The larger methods are inlined only in optimised builds. Otherwise the frames of the recursive codecs grow
//! until a thousand of them overflow the stack.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};

use super::layout::{NativeClosure, Payload, Slot, Text, luaC_step, thread};
use super::{Exit, Failure, Host, Location, Native, Raise, Return, Shared, Value, enter, strings};

/// A place on the stack, from 1, or one of the two constants.
pub type Index = c_int;

/// A table that scripts cannot reach. Its integer keys belong to [`Handle`]s.
pub const REGISTRY: Index = ffi::LUA_REGISTRYINDEX;

/// The value that the running native was made with.
pub const COMPANION: Index = ffi::lua_upvalueindex(2);

/// Always free above the top, for calls that need a little room while they work.
const SPARE_SLOTS: Index = 3;

/// Keeps a value alive until it is given to [`Stack::release`].
#[derive(Clone, Copy)]
pub struct Handle(c_int);

pub struct Stack<'a> {
    pub(super) state: *mut lua_State,
    pub(super) shared: &'a Shared,
    /// The strings among the arguments stay where they are, so they can be borrowed for `'a`.
    pub(super) arg_count: Index,
    /// Nothing up to here may be popped.
    pub(super) floor: Index,
    pub(super) top: Index,
    /// Lua has promised room up to here.
    room: Index,
    pub(super) is_walking: bool,
    pub(super) is_native: bool,
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` is the idle main thread of the interpreter of `shared`, and has no other user for `'a`.
    #[inline]
    pub(super) unsafe fn outermost(state: *mut lua_State, shared: &'a Shared) -> Self {
        // SAFETY: the caller's promise.
        let top = unsafe { (*thread(state)).top.offset_from_unsigned((*thread(state)).base) as Index };
        let room = ffi::LUA_MINSTACK.max(top + SPARE_SLOTS);
        Self { state, shared, arg_count: 0, floor: 0, top, room, is_walking: false, is_native: false }
    }

    /// # Safety
    /// Lua has just called a native, or else a hook, on `state`, which returns after `'a`.
    #[inline(always)]
    pub(super) unsafe fn in_call(state: *mut lua_State, shared: &'a Shared, is_native: bool) -> Self {
        // SAFETY: the caller's promise.
        let top = unsafe { (*thread(state)).top.offset_from_unsigned((*thread(state)).base) as Index };
        let room = top + ffi::LUA_MINSTACK;
        Self { state, shared, arg_count: top, floor: top, top, room, is_walking: false, is_native }
    }

    #[inline]
    pub fn arg_count(&self) -> Index {
        self.arg_count
    }

    #[inline]
    pub fn top(&self) -> Index {
        self.top
    }

    /// Fails unless scripts may use this much more memory.
    #[inline(always)]
    pub fn afford(&self, bytes: usize) -> Result<(), Raise> {
        if self.shared.memory.used_bytes.get().saturating_add(bytes) > self.shared.memory.limit_bytes.get() {
            self.shared.memory.has_refused.set(true);
            return Err(Raise::Memory);
        }
        Ok(())
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: there are no finalizers to run, and no allocation is refused.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
        self.shared.memory.has_refused.set(false);
        self.shared.memory.live_bytes.set(self.shared.memory.used_bytes.get());
    }

    #[inline(always)]
    pub(super) fn checked(&self, at: Index) -> Index {
        assert!((1..=self.top).contains(&at) || at == REGISTRY || (at == COMPANION && self.is_native));
        at
    }

    #[inline(always)]
    pub(super) fn slot(&self, at: Index) -> Slot {
        // SAFETY: the index is checked, and a native's closure has its companion.
        unsafe {
            let thread = thread(self.state);
            match self.checked(at) {
                1.. => *(*thread).base.add(at as usize - 1),
                REGISTRY => (*(*thread).global).registry,
                _ => (*NativeClosure::running(self.state)).companion,
            }
        }
    }

    /// # Safety
    /// A string at `at` stays there for `'v`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn read<'v>(&self, at: Index) -> Value<'v> {
        let Slot { payload, kind } = self.slot(at);
        // SAFETY: each value is read as its own type, and Lua never moves a string.
        unsafe {
            match kind {
                ffi::LUA_TSTRING => Value::String(Text::bytes(payload.text)),
                ffi::LUA_TNUMBER => Value::Number(payload.number),
                ffi::LUA_TBOOLEAN => Value::Bool(payload.flag != 0),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                _ => Value::Nil,
            }
        }
    }

    /// Makes all that is on the stack count as arguments.
    pub fn adopt_args(&mut self) {
        assert!(self.is_native && !self.is_walking);
        (self.arg_count, self.floor) = (self.top, self.top);
    }

    #[inline(always)]
    pub fn get(&self, at: Index) -> Value<'_> {
        // SAFETY: whatever removes a value borrows `self` mutably.
        unsafe { self.read(at) }
    }

    /// Nil if there are fewer.
    #[inline(always)]
    pub fn arg(&self, at: Index) -> Value<'a> {
        // SAFETY: no string among the arguments is ever removed.
        if (1..=self.arg_count).contains(&at) { unsafe { self.read(at) } } else { Value::Nil }
    }

    /// An argument that is a string or a number, which becomes a string.
    #[inline(always)]
    pub fn text_arg(&mut self, at: Index) -> Option<&'a [u8]> {
        if let Value::Number(_) = self.arg(at) {
            // SAFETY: the argument exists, and no allocation is refused.
            unsafe { ffi::lua_tolstring(self.state, at, null_mut()) };
        }
        if let Value::String(text) = self.arg(at) { Some(text) } else { None }
    }

    /// A number, or a string that spells one.
    #[inline(always)]
    pub fn number(&self, at: Index) -> Option<f64> {
        if let Value::Number(number) = self.get(at) {
            return Some(number);
        }
        // SAFETY: the index is checked, and neither call changes the value.
        unsafe {
            (ffi::lua_isnumber(self.state, self.checked(at)) != 0).then(|| ffi::lua_tonumber(self.state, at))
        }
    }

    /// Accounts for a value that the caller is about to push.
    #[inline(always)]
    pub(super) fn claim_slot(&mut self) -> Result<(), Raise> {
        if self.top + SPARE_SLOTS >= self.room {
            self.grow()?;
        }
        self.top += 1;
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<(), Raise> {
        // SAFETY: this reports failure instead of raising it.
        if unsafe { ffi::lua_checkstack(self.state, 2 * SPARE_SLOTS) } == 0 {
            return Err(Raise::located("stack overflow"));
        }
        self.room = self.top + 2 * SPARE_SLOTS;
        Ok(())
    }

    /// Accounts for values that the caller is about to pop.
    #[inline(always)]
    pub(super) fn yield_slots(&mut self, count: Index) {
        assert!((0..=self.top - self.floor).contains(&count));
        self.top -= count;
    }

    #[inline(always)]
    pub fn truncate(&mut self, top: Index) {
        self.yield_slots(self.top - top);
        // SAFETY: this is no higher than it was.
        unsafe { (*thread(self.state)).top = (*thread(self.state)).base.add(top as usize) };
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.truncate(self.top - 1);
    }

    /// Pushes nil, a boolean, a number, a string or null.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), Raise> {
        let (kind, payload) = match value {
            Value::Nil => return self.push_slot(Slot::NIL),
            Value::Bool(value) => (ffi::LUA_TBOOLEAN, Payload { flag: value.into() }),
            Value::Number(number) => (ffi::LUA_TNUMBER, Payload { number }),
            Value::String(text) => {
                self.prepare_to_allocate(text.len())?;
                // SAFETY: no allocation is refused.
                (ffi::LUA_TSTRING, Payload { text: unsafe { strings::intern(self.state, text) } })
            }
            Value::Null => (ffi::LUA_TLIGHTUSERDATA, Payload { object: null_mut() }),
            Value::Table | Value::Function | Value::Thread => unreachable!("not a plain value"),
        };
        self.push_slot(Slot { payload, kind })
    }

    /// Checks the limit, and gives the collector its turn.
    #[inline(always)]
    pub(super) fn prepare_to_allocate(&mut self, bytes: usize) -> Result<(), Raise> {
        // SAFETY: all that is borrowed is on the stack. There are no finalizers, and no allocation is refused.
        unsafe {
            let global = (*thread(self.state)).global;
            if (*global).total_bytes >= (*global).threshold_bytes {
                luaC_step(self.state);
            }
        }
        self.afford(bytes)
    }

    /// The collector has not run since `slot` was read or made, and making room does not run it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn push_slot(&mut self, slot: Slot) -> Result<(), Raise> {
        self.claim_slot()?;
        // SAFETY: there is room.
        unsafe {
            let top = (*thread(self.state)).top;
            top.write(slot);
            (*thread(self.state)).top = top.add(1);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_copy(&mut self, at: Index) -> Result<(), Raise> {
        self.push_slot(self.slot(at))
    }

    /// Whether the running native's caller takes any result.
    #[inline]
    pub fn is_result_wanted(&self) -> bool {
        // SAFETY: a thread always has a frame.
        unsafe { (*(*thread(self.state)).frame).wanted_results != 0 }
    }

    /// Replaces the value on top with a function that has it as its [`COMPANION`].
    pub fn push_closure(&mut self, native: Native) {
        assert!(self.top > self.floor);
        // SAFETY: there are spare slots, and no allocation is refused.
        unsafe {
            assert!(ffi::lua_getupvalue(self.state, self.top, 1).is_null(), "a delegate has no upvalues");
            ffi::lua_pushlightuserdata(self.state, native as *mut _);
            ffi::lua_insert(self.state, self.top);
            ffi::lua_pushcclosure(self.state, enter, 2);
        }
    }

    /// Pops a value into the registry.
    pub fn keep(&mut self) -> Handle {
        assert!(!self.is_walking);
        self.yield_slots(1);
        // SAFETY: there is a value and a spare slot, and no allocation is refused.
        Handle(unsafe { ffi::luaL_ref(self.state, REGISTRY) })
    }

    #[inline(always)]
    pub fn push_kept(&mut self, handle: Handle) -> Result<(), Raise> {
        self.push_item(REGISTRY, handle.0).map(drop)
    }

    pub fn release(&mut self, handle: Handle) {
        assert!(!self.is_walking);
        // SAFETY: there is a spare slot, and no allocation is refused.
        unsafe { ffi::luaL_unref(self.state, REGISTRY, handle.0) };
    }

    /// Pushes the function that `source` compiles to, or the error. Bytecode is not source.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> Result<(), Failure> {
        let source = if source.starts_with(&ffi::LUA_SIGNATURE[..1]) { b"\x01" } else { source };
        self.claim_slot().map_err(|_| Failure::Memory)?;
        // SAFETY: there is a slot, and the parser runs protected.
        Failure::of(self.in_lua(None, |state| unsafe {
            ffi::luaL_loadbuffer(state, source.as_ptr().cast(), source.len(), name.as_ptr())
        }))
    }

    /// Replaces a function and the arguments above it with its first result, or the error as the function
    /// at `handler` has left it.
    #[inline]
    pub fn call(&mut self, function: Index, handler: Index, host: &mut Host<'_, '_>) -> Result<(), Failure> {
        assert!(function > self.floor && self.checked(handler) > 0 && handler < function && !self.is_walking);
        let arg_count = self.top - function;
        self.yield_slots(arg_count);
        // SAFETY: the indexes are checked, and the call is protected.
        Failure::of(self.in_lua(Some(host), |state| unsafe { ffi::lua_pcall(state, arg_count, 1, handler) }))
    }

    /// Makes a protected call, during which Lua has `host` on loan and may be refused memory.
    #[inline(always)]
    pub(super) fn in_lua(
        &mut self,
        host: Option<&mut Host<'_, '_>>,
        protected: impl FnOnce(*mut lua_State) -> c_int,
    ) -> c_int {
        let outer_host =
            self.shared.host.replace(host.map_or(null_mut(), |host| std::ptr::from_mut(host).cast()));
        self.shared.memory.may_refuse.set(true);
        let status = protected(self.state);
        self.shared.memory.may_refuse.set(false);
        self.shared.host.set(outer_host);
        status
    }

    /// Where a function is: the running one at level 0, its caller at 1.
    pub fn location(&self, level: i32) -> Option<Location> {
        // SAFETY: the record is plain data, which these calls fill in; `source` is then a C string.
        unsafe {
            let mut frame: ffi::lua_Debug = std::mem::zeroed();
            let exists = ffi::lua_getstack(self.state, level, &mut frame) != 0
                && ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &mut frame) != 0;
            exists.then(|| Location {
                source: CStr::from_ptr(frame.source).to_bytes().into(),
                line: frame.currentline,
            })
        }
    }

    /// An error that is just this text.
    #[cold]
    pub fn raise(&mut self, message: &[u8]) -> Raise {
        self.push(Value::String(message)).err().unwrap_or(Raise::Top)
    }

    /// Moves what a native's result owns onto the stack.
    #[inline(always)]
    pub(super) fn prepare_exit(&mut self, result: Result<Return, Raise>) -> Exit {
        match result {
            Ok(Return::Values(count)) => {
                assert!((0..=self.top).contains(&count));
                Exit::Values(count)
            }
            Ok(Return::Delegate) => {
                self.truncate(self.arg_count);
                Exit::Delegate
            }
            Err(raise) => self.prepare_raise(raise),
        }
    }

    #[cold]
    fn prepare_raise(&mut self, raise: Raise) -> Exit {
        let (exit, message) = match raise {
            Raise::Top if self.top > 0 => return Exit::Raise,
            Raise::Again(status) if self.top > 0 => return Exit::Throw(status.0),
            Raise::Top | Raise::Again(_) | Raise::Memory => return Exit::Throw(ffi::LUA_ERRMEM),
            Raise::Located(message) => (Exit::Raise, message),
            Raise::Argument(at, message) => (Exit::RaiseForArgument(at), message.into_bytes()),
        };
        self.truncate(self.arg_count);
        // SAFETY: a C function has twenty slots above its arguments, and no allocation is refused.
        unsafe {
            ffi::luaL_where(self.state, 1);
            ffi::lua_pushlstring_(self.state, message.as_ptr().cast(), message.len());
            if let Exit::Raise = exit {
                ffi::lua_concat(self.state, 2);
            }
        }
        exit
    }
}
