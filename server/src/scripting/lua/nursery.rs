//! Frees what a script made as soon as it ends, without looking at anything older.
//!
//! Lua's collector marks and sweeps all the compiled scripts each time that memory doubles, though nearly all
//! that a script makes dies with it. So between scripts the collector is run to the end of its marking, and left
//! there. That *opens* the nursery: all that is alive is black, and whatever is made from then on is white.
//!
//! Lua's write barriers now record each way in which a new object can outlive the script. An old table that is
//! given one goes on the `gray_again` list, and one that is put in an old upvalue is marked. If those tables and
//! the main stack hold nothing white when the script ends, the white new objects are garbage. Coroutines, open
//! upvalues and weak tables have no barriers, so the nursery does not open while there are old ones.
//!
//! In any other case it *closes*: nothing is freed, and the collector carries on from a state that is its own.
//! The nursery opens again after that cycle, by doing the next one's marking early.

use std::cell::Cell;
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};

use super::layout::*;
use super::strings;

/// A script may allocate this much before the collector moves on.
const ROOM_BYTES: usize = 256 << 10;

/// Opening marks the whole heap at once, so a larger one is left to the incremental collector.
const MAX_HEAP_BYTES: usize = 4 << 20;

/// How many values in old tables are checked after each script, at most.
const MAX_CHECKED_SLOTS: usize = 512;

/// Further new strings are left to the collector.
const MAX_TEXTS: usize = 1024;

pub struct Nursery {
    /// The newest old object, or null while closed.
    boundary: Cell<*mut Object>,
    /// A table that nothing writes to. Opening puts it on `gray_again`, where it stays until the marking ends.
    sentinel: Cell<*mut Table>,
    /// Strings are not on the list of objects.
    texts: [Cell<*mut Text>; MAX_TEXTS],
    text_count: Cell<usize>,
}

impl Default for Nursery {
    fn default() -> Self {
        Self {
            boundary: Cell::default(),
            sentinel: Cell::default(),
            texts: [const { Cell::new(null_mut()) }; MAX_TEXTS],
            text_count: MAX_TEXTS.into(),
        }
    }
}

impl Nursery {
    /// # Safety
    /// `state` is the idle main thread of this nursery's interpreter, and no allocation is refused.
    pub unsafe fn attach(&self, state: *mut lua_State) {
        // SAFETY: the caller's promise. The registry keeps the table, under a key that no handle has.
        unsafe {
            ffi::lua_createtable(state, 0, 0);
            self.sentinel.set((*(*thread(state)).top.sub(1)).payload.table);
            ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX);
        }
    }

    #[inline(always)]
    pub fn note(&self, text: *mut Text) {
        if let Some(place) = self.texts.get(self.text_count.get()) {
            place.set(text);
            self.text_count.update(|count| count + 1);
        }
    }

    /// Frees the new objects if none can be reached, or opens if that is cheap.
    ///
    /// # Safety
    /// As for [`Self::attach`], which has been called.
    #[inline]
    pub unsafe fn tidy(&self, state: *mut lua_State) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.boundary.get().is_null() {
                if self.holds_only_garbage(state) {
                    return self.empty(state);
                }
                self.boundary.set(null_mut());
                self.text_count.set(MAX_TEXTS);
            }
            let global = (*thread(state)).global;
            if (*global).phase == PAUSED && (*global).total_bytes <= MAX_HEAP_BYTES {
                self.open(state);
            }
        }
    }

    /// # Safety
    /// As for [`Self::tidy`], and the collector is between cycles.
    #[cold]
    unsafe fn open(&self, state: *mut lua_State) {
        // SAFETY: the caller's promise. At this rate a step looks into one object, so none gets past the marking.
        unsafe {
            let (main, global) = (thread(state), (*thread(state)).global);
            let (threshold_bytes, step_percent) = ((*global).threshold_bytes, (*global).step_percent);
            (*global).step_percent = 1;
            luaC_step(state);
            while !(*global).gray.is_null() {
                luaC_step(state);
            }
            assert!((*global).phase == MARKING);
            (*global).threshold_bytes = threshold_bytes.max((*global).total_bytes + ROOM_BYTES);
            ((*global).step_percent, (*global).debt_bytes) = (step_percent, 0);

            let has_one_thread = (*global).gray_again == main.cast() && (*main).next_gray.is_null();
            let has_open_upvalues = (*global).open_upvalues.after != &raw mut (*global).open_upvalues;
            if has_one_thread && !has_open_upvalues && (*global).weak_tables.is_null() {
                luaC_barrierback(state, self.sentinel.get());
                self.boundary.set((*global).objects);
                self.text_count.set(0);
            }
        }
    }

    /// # Safety
    /// As for [`Self::tidy`], and the nursery is open.
    #[inline]
    unsafe fn holds_only_garbage(&self, state: *mut lua_State) -> bool {
        // SAFETY: during marking nothing is freed, and the lists are whole. The boundary is followed only once the
        // sentinel has shown that it is the same marking.
        unsafe {
            let (main, global) = (thread(state), (*thread(state)).global);
            if (*global).phase != MARKING || !(*global).gray.is_null() || !(*global).weak_tables.is_null() {
                return false;
            }
            let (mut written, mut budget) = ((*global).gray_again.cast::<Table>(), MAX_CHECKED_SLOTS);
            while written != self.sentinel.get() {
                if written.is_null() || (*written).kind != ffi::LUA_TTABLE as u8 {
                    return false;
                }
                let (items, nodes) = (Table::items(written), Table::nodes(written));
                let Some(rest) = budget.checked_sub(items.len() + nodes.len()) else { return false };
                if (*written).metatable.as_ref().is_some_and(|metatable| metatable.marks & WHITES != 0)
                    || items.iter().any(|item| item.is_white())
                    || nodes.iter().any(|node| node.key.is_white() || node.value.is_white())
                {
                    return false;
                }
                (written, budget) = ((*written).next_gray.cast(), rest);
            }
            let stack =
                std::slice::from_raw_parts((*main).stack, (*main).top.offset_from_unsigned((*main).stack));
            let mut object = (*global).objects;
            while object != self.boundary.get() && (*object).marks & WHITES != 0 {
                object = (*object).next;
            }
            object == self.boundary.get()
                && !(*main).globals.is_white()
                && !stack.iter().any(|slot| slot.is_white())
        }
    }

    /// # Safety
    /// [`Self::holds_only_garbage`] has just said so.
    #[inline]
    unsafe fn empty(&self, state: *mut lua_State) {
        // SAFETY: the caller's promise. Freeing one object reads no other, but a thread adds its upvalues to the list.
        unsafe {
            let global = (*thread(state)).global;
            while (*global).objects != self.boundary.get() {
                let object = (*global).objects;
                (*global).objects = (*object).next;
                match (*object).kind.into() {
                    ffi::LUA_TFUNCTION => luaF_freeclosure(state, object),
                    ffi::LUA_TTABLE => luaH_free(state, object),
                    ffi::LUA_TTHREAD => luaE_freethread(state, object),
                    UPVALUE => luaF_freeupval(state, object),
                    PROTOTYPE => luaF_freeproto(state, object),
                    _ => unreachable!("the list holds no strings or userdata"),
                }
            }
            // The newest is first in its bucket.
            for text in self.texts[..self.text_count.replace(0)].iter().rev().map(Cell::get) {
                if (*text).marks & WHITES != 0 {
                    strings::free(state, text);
                }
            }
        }
    }
}
