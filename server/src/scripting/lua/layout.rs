//! The structures of Lua 5.1.5, as its C compiler lays them out, and the internal functions that we call.
//!
//! That version is final. Lua allocates all of these; those that we never size end at the last field we use.

use std::ffi::{c_int, c_void};

use mlua::ffi::{self, lua_State};

use super::bytecode::Instruction;

/// The two colours of an object that the collector has not reached. They swap meaning with each cycle.
pub const WHITES: u8 = 0b11;
/// The colour of one that it has looked into.
pub const BLACK: u8 = 0b100;

/// What every collectable object begins with.
#[repr(C)]
pub struct Object {
    pub next: *mut Object,
    pub kind: u8,
    pub marks: u8,
}

/// Its bytes follow, and then a NUL.
#[repr(C)]
pub struct Text {
    pub next: *mut Text,
    pub kind: u8,
    pub marks: u8,
    pub reserved_word: u8,
    pub hash: u32,
    pub len: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union Payload {
    pub object: *mut Object,
    pub text: *mut Text,
    pub table: *mut Table,
    pub number: f64,
    pub flag: c_int,
}

/// A value on a stack or in a table.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slot {
    pub payload: Payload,
    pub kind: c_int,
}

#[repr(C)]
pub struct Node {
    pub value: Slot,
    pub key: Slot,
    pub next: *mut Node,
}

#[repr(C)]
pub struct Table {
    pub next: *mut Object,
    pub kind: u8,
    pub marks: u8,
    pub absent_metamethods: u8,
    pub node_count_log2: u8,
    pub metatable: *mut Table,
    pub items: *mut Slot,
    pub nodes: *mut Node,
    pub last_free: *mut Node,
    pub next_gray: *mut Object,
    pub item_count: c_int,
}

/// A C closure with the two upvalues that each of our natives has.
#[repr(C)]
pub struct NativeClosure {
    pub next: *mut Object,
    pub header: [u8; 4],
    pub next_gray: *mut Object,
    pub environment: *mut Table,
    pub entry: *const c_void,
    pub native: Slot,
    pub companion: Slot,
}

/// Pointers to its upvalues follow.
#[repr(C)]
pub struct LuaClosure {
    pub header: Object,
    pub next_gray: *mut Object,
    pub environment: *mut Table,
    pub prototype: *mut Prototype,
}

/// A compiled function.
#[repr(C)]
pub struct Prototype {
    pub header: Object,
    pub constants: *mut Slot,
    pub code: *mut Instruction,
    /// The functions that it defines.
    pub inner: *mut *mut Prototype,
    pub debug_lists: [*const c_void; 4],
    pub upvalue_name_count: c_int,
    pub constant_count: c_int,
    pub code_len: c_int,
    pub other_counts: [c_int; 5],
    pub next_gray: *mut Object,
    pub upvalue_count: u8,
}

/// Once it is closed, its value takes the place of the links.
#[repr(C)]
pub struct Upvalue {
    pub header: Object,
    pub value: *mut Slot,
    pub before: *mut Upvalue,
    pub after: *mut Upvalue,
}

#[repr(C)]
pub struct Frame {
    pub base: *mut Slot,
    pub function: *mut Slot,
    pub top: *mut Slot,
    pub saved_pc: *const u32,
    /// How many results the caller takes, or -1 for all.
    pub wanted_results: c_int,
}

/// What `lua_State` points to.
#[repr(C)]
pub struct Thread {
    pub next: *mut Object,
    pub kind: u8,
    pub marks: u8,
    pub status: u8,
    pub top: *mut Slot,
    pub base: *mut Slot,
    pub global: *mut Global,
    pub frame: *mut Frame,
    pub saved_pc: *const u32,
    pub stack_last: *mut Slot,
    pub stack: *mut Slot,
    pub frame_bounds: [*mut Frame; 2],
    pub sizes: [c_int; 2],
    pub c_depths: [u16; 2],
    pub hook_flags: [u8; 2],
    pub hook_interval: c_int,
    /// Instructions until the hook runs.
    pub hook_countdown: c_int,
    pub hook: *const c_void,
    pub globals: Slot,
    pub environment: Slot,
    pub open_upvalues: *mut Object,
    pub next_gray: *mut Object,
    pub error_jump: *mut c_void,
    /// Where the error handler is, in bytes from the start of the stack.
    pub error_handler: isize,
}

/// What the threads of one interpreter share.
#[repr(C)]
pub struct Global {
    pub buckets: *mut *mut Text,
    pub text_count: u32,
    pub bucket_count: c_int,
    pub allocator: *const c_void,
    pub allocator_data: *mut c_void,
    pub current_white: u8,
    pub phase: u8,
    pub swept_buckets: c_int,
    /// All objects but strings and open upvalues, newest first.
    pub objects: *mut Object,
    pub sweep_position: *mut *mut Object,
    /// Reached, and not yet looked into.
    pub gray: *mut Object,
    /// Threads, and tables that were written to after the collector had looked into them.
    pub gray_again: *mut Object,
    pub weak_tables: *mut Object,
    pub finalizing: *mut Object,
    pub concat_buffer: [usize; 3],
    /// The collector takes a step when `total_bytes` reaches this.
    pub threshold_bytes: usize,
    pub total_bytes: usize,
    pub estimated_bytes: usize,
    pub debt_bytes: usize,
    pub pause_percent: c_int,
    pub step_percent: c_int,
    pub panic: *const c_void,
    pub registry: Slot,
    pub main_thread: *mut Thread,
    /// The head of a ring.
    pub open_upvalues: Upvalue,
}

// Values of `Global::phase`.
pub const PAUSED: u8 = 0;
pub const MARKING: u8 = 1;
pub const SWEEPING_STRINGS: u8 = 2;

// The kinds of object that are not values.
pub const PROTOTYPE: c_int = 9;
pub const UPVALUE: c_int = 10;

pub type Protected = unsafe extern "C-unwind" fn(*mut lua_State, *mut c_void);

unsafe extern "C-unwind" {
    pub fn luaM_realloc_(
        state: *mut lua_State,
        block: *mut c_void,
        old_len: usize,
        len: usize,
    ) -> *mut c_void;
    pub fn luaC_step(state: *mut lua_State);
    /// Moves a black table to `gray_again`.
    pub fn luaC_barrierback(state: *mut lua_State, table: *mut Table);
    /// Tells the collector that a black object now refers to a white one.
    pub fn luaC_barrierf(state: *mut lua_State, holder: *mut Object, held: *mut Object);
    pub fn luaF_newLclosure(state: *mut lua_State, upvalues: c_int, globals: *mut Table) -> *mut LuaClosure;
    pub fn luaF_newupval(state: *mut lua_State) -> *mut Upvalue;
    pub fn luaH_new(state: *mut lua_State, items: c_int, fields: c_int) -> *mut Table;
    pub fn luaH_get(table: *mut Table, key: *const Slot) -> *const Slot;
    pub fn luaH_getnum(table: *mut Table, position: c_int) -> *const Slot;
    pub fn luaH_getn(table: *mut Table) -> c_int;
    pub fn luaH_free(state: *mut lua_State, table: *mut Object);
    pub fn luaF_freeclosure(state: *mut lua_State, closure: *mut Object);
    pub fn luaF_freeupval(state: *mut lua_State, upvalue: *mut Object);
    pub fn luaF_freeproto(state: *mut lua_State, prototype: *mut Object);
    pub fn luaE_freethread(state: *mut lua_State, thread: *mut Object);
    /// Unwinds to the nearest protected call, without running its error handler.
    pub fn luaD_throw(state: *mut lua_State, status: c_int) -> !;
    pub fn luaD_pcall(
        state: *mut lua_State,
        work: Protected,
        data: *mut c_void,
        old_top: isize,
        error_handler: isize,
    ) -> c_int;
}

#[inline(always)]
pub fn thread(state: *mut lua_State) -> *mut Thread {
    state.cast()
}

impl Slot {
    pub const NIL: Self = Self { payload: Payload { flag: 0 }, kind: ffi::LUA_TNIL };

    /// # Safety
    /// The slot holds nothing that has been freed, unless as a dead key.
    #[inline(always)]
    pub unsafe fn is_white(&self) -> bool {
        // SAFETY: the caller's promise.
        (ffi::LUA_TSTRING..=ffi::LUA_TTHREAD).contains(&self.kind)
            && unsafe { (*self.payload.object).marks } & WHITES != 0
    }
}

impl Table {
    /// # Safety
    /// `table` is alive and unchanged during `'a`.
    #[inline(always)]
    pub unsafe fn items<'a>(table: *const Self) -> &'a [Slot] {
        // SAFETY: the caller's promise. Without items, the pointer is null.
        unsafe {
            match (*table).item_count {
                0 => &[],
                count => std::slice::from_raw_parts((*table).items, count as usize),
            }
        }
    }

    /// # Safety
    /// As for [`Self::items`].
    #[inline(always)]
    pub unsafe fn nodes<'a>(table: *const Self) -> &'a [Node] {
        // SAFETY: the caller's promise. Tables without fields share one empty node.
        unsafe { std::slice::from_raw_parts((*table).nodes, 1 << (*table).node_count_log2) }
    }
}

impl NativeClosure {
    /// # Safety
    /// `state` is running a native.
    #[inline(always)]
    pub unsafe fn running(state: *mut lua_State) -> *const Self {
        // SAFETY: the caller's promise.
        unsafe { (*(*(*thread(state)).frame).function).payload.object.cast() }
    }
}

impl Text {
    /// # Safety
    /// `text` is a string that is not collected during `'a`.
    #[inline(always)]
    pub unsafe fn bytes<'a>(text: *const Self) -> &'a [u8] {
        // SAFETY: the caller's promise. A string never changes.
        unsafe { std::slice::from_raw_parts(text.add(1).cast(), (*text).len) }
    }
}

const _: () = assert!(size_of::<Text>().is_multiple_of(8));
