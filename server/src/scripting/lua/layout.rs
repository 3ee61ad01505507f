//! The structures of Lua 5.1.5, as its C compiler lays them out, and the internal functions that we call.
//!
//! That version is final. Lua allocates all of these; those that we never size end at the last field we use.

use std::ffi::{c_int, c_void};

use mlua::ffi::lua_State;

/// The two colours of an object that the collector has not reached. They swap meaning with each cycle.
pub const WHITES: u8 = 0b11;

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
}

/// A value of [`Global::phase`].
pub const SWEEPING_STRINGS: u8 = 2;

pub type Protected = unsafe extern "C-unwind" fn(*mut lua_State, *mut c_void);

unsafe extern "C-unwind" {
    pub fn luaM_realloc_(
        state: *mut lua_State,
        block: *mut c_void,
        old_len: usize,
        len: usize,
    ) -> *mut c_void;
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
