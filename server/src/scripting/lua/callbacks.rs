//! Calls back into a script from the middle of a library function.

use std::ffi::{c_int, c_void};

use mlua::ffi::{self, lua_State};

use super::layout::{Protected, luaD_pcall, luaD_throw, thread};
use super::{Host, Index, Raise, Stack, Value, in_rust};

impl Stack<'_> {
    /// Replaces a function and the arguments above it with its first result. `held_bytes` is what the native
    /// holds meanwhile, which counts against the limit.
    pub fn call_back(
        &mut self,
        function: Index,
        held_bytes: usize,
        host: &mut Host<'_, '_>,
    ) -> Result<(), Raise> {
        unsafe extern "C-unwind" fn call(state: *mut lua_State, arg_count: *mut c_void) {
            // SAFETY: the call is protected, and the function and its arguments are on top.
            unsafe { ffi::lua_call(state, arg_count.addr() as c_int, 1) }
        }
        self.reenter(call, function, self.top - function, held_bytes, host)
    }

    /// Replaces the key on top with its value in the table, by way of any metamethod.
    pub fn index_back(
        &mut self,
        table: Index,
        held_bytes: usize,
        host: &mut Host<'_, '_>,
    ) -> Result<(), Raise> {
        unsafe extern "C-unwind" fn index(state: *mut lua_State, table: *mut c_void) {
            // SAFETY: the call is protected, and the key is on top.
            unsafe { ffi::lua_gettable_(state, table.addr() as c_int) }
        }
        self.reenter(index, self.top, self.checked(table), held_bytes, host)
    }

    /// Runs `work`, which leaves one value at `first`. An error meets the script's handler where it is raised,
    /// and then waits here until the native has dropped what it owns.
    fn reenter(
        &mut self,
        work: Protected,
        first: Index,
        operand: Index,
        held_bytes: usize,
        host: &mut Host<'_, '_>,
    ) -> Result<(), Raise> {
        assert!(first > self.floor && self.is_native && !self.is_walking);
        self.yield_slots(self.top - first);
        let used_bytes = &self.shared.memory.used_bytes;
        used_bytes.set(used_bytes.get() + held_bytes);
        // SAFETY: `first` is on the stack, above all that is borrowed, and the call is protected.
        let status = self.in_lua(Some(host), |state| unsafe {
            let thread = thread(state);
            let old_top = (*thread).base.add(first as usize - 1).byte_offset_from((*thread).stack);
            luaD_pcall(state, work, operand as usize as *mut c_void, old_top, (*thread).error_handler)
        });
        used_bytes.set(used_bytes.get() - held_bytes);
        if status == ffi::LUA_OK { Ok(()) } else { Err(Raise::Again(Status(status))) }
    }

    /// Lua's loops in C run no instructions, so they cannot be stopped unless they call Lua code. This puts a
    /// function that notices time in place of an argument that is a C function, or nil for `<`.
    pub fn pace_callback(&mut self, at: Index) -> Result<(), Raise> {
        assert!((1..=self.arg_count + 1).contains(&at) && self.top == self.arg_count);
        // SAFETY: the argument exists.
        let is_in_c = self.arg(at) == Value::Function && unsafe { ffi::lua_iscfunction(self.state, at) } != 0;
        if is_in_c {
            self.push_copy(at)?;
        } else if self.arg(at) == Value::Nil {
            self.push(Value::Nil)?;
        } else {
            return Ok(());
        }
        // SAFETY: the upvalue is on top, and no allocation is refused. What is replaced is no string.
        unsafe {
            ffi::lua_pushcclosure(self.state, paced, 1);
            if at < self.top {
                self.yield_slots(1);
                ffi::lua_replace(self.state, at);
            }
        }
        self.adopt_args();
        Ok(())
    }

    /// Whether the function at this level is one that [`Self::pace_callback`] made.
    pub fn is_pacer(&mut self, level: i32) -> bool {
        // SAFETY: the record is plain data, and there is a spare slot for the function.
        unsafe {
            let mut frame: ffi::lua_Debug = std::mem::zeroed();
            ffi::lua_getstack(self.state, level, &mut frame) != 0 && {
                ffi::lua_getinfo(self.state, c"f".as_ptr(), &mut frame);
                let function = ffi::lua_tocfunction(self.state, -1);
                ffi::lua_settop(self.state, self.top);
                function.is_some_and(|function| std::ptr::fn_addr_eq(function, paced as ffi::lua_CFunction))
            }
        }
    }
}

/// How a callback failed. Its error is on top of the stack.
#[derive(Clone, Copy, Debug)]
pub struct Status(pub(super) c_int);

unsafe extern "C-unwind" fn paced(state: *mut lua_State) -> c_int {
    const FUNCTION: Index = ffi::lua_upvalueindex(1);
    // SAFETY: `pace_callback` made this closure, and Lua gives it two arguments. This frame owns nothing.
    unsafe {
        if in_rust(state, false, |stack, host| host.must_stop(stack)) {
            luaD_throw(state, ffi::LUA_ERRMEM);
        }
        if ffi::lua_type(state, FUNCTION) == ffi::LUA_TNIL {
            ffi::lua_pushboolean(state, ffi::lua_lessthan(state, 1, 2));
        } else {
            ffi::lua_pushvalue(state, FUNCTION);
            ffi::lua_insert(state, 1);
            ffi::lua_call(state, ffi::lua_gettop(state) - 1, 1);
        }
    }
    1
}
