//! What [`Stack`] does with tables. None of it runs a metamethod.

use std::ffi::c_int;

use mlua::ffi;

use super::layout::{BLACK, Payload, Slot, Table, Text, luaH_get, luaH_getn, luaH_getnum, luaH_new};
use super::{Index, Raise, Stack, Value};

/// Strings of more bytes than this in all are sorted in a way that can be stopped.
const MAX_SORTED_BYTES: usize = 64 << 20;

impl Stack<'_> {
    #[inline(always)]
    fn table(&self, at: Index) -> *mut Table {
        let slot = self.slot(at);
        assert!(slot.kind == ffi::LUA_TTABLE);
        // SAFETY: it is a table.
        unsafe { slot.payload.table }
    }

    #[inline(always)]
    pub fn has_metatable(&self, table: Index) -> bool {
        // SAFETY: the stack keeps the table alive.
        unsafe { !(*self.table(table)).metatable.is_null() }
    }

    /// How many places a walk over the table looks at. A table that is emptied keeps them.
    #[inline]
    pub fn capacity(&self, table: Index) -> usize {
        let table = self.table(table);
        // SAFETY: the stack keeps the table alive.
        unsafe { (*table).item_count as usize + (1 << (*table).node_count_log2) }
    }

    /// False if the table certainly has only items.
    #[inline]
    pub fn may_have_fields(&self, table: Index) -> bool {
        // SAFETY: the stack keeps the table alive.
        !matches!(unsafe { Table::nodes(self.table(table)) }, [only] if only.value.kind == ffi::LUA_TNIL)
    }

    /// Sorts a list of only numbers or only strings, whose ties cannot be told apart. False if it is not one.
    pub fn sort_plain(&mut self, list: Index) -> bool {
        let (table, len) = (self.table(list), self.len(list));
        assert!(!self.is_walking);
        // SAFETY: the items are within the array, which nothing else touches meanwhile, and each is read as its
        // own type. The table holds the same values afterwards, so the collector need not know.
        unsafe {
            if len < 2 || len > (*table).item_count as usize {
                return len < 2;
            }
            let items = std::slice::from_raw_parts_mut((*table).items, len);
            let (number, text) =
                (|item: &Slot| item.payload.number, |item: &Slot| Text::bytes(item.payload.text));
            let is_ordered = |number: f64| !number.is_nan() && number.to_bits() != (-0f64).to_bits();
            if items.iter().all(|item| item.kind == ffi::LUA_TNUMBER && is_ordered(number(item))) {
                items.sort_unstable_by(|left, right| number(left).total_cmp(&number(right)));
            } else if items.iter().all(|item| item.kind == ffi::LUA_TSTRING)
                && items.iter().map(|item| text(item).len()).sum::<usize>() <= MAX_SORTED_BYTES
            {
                items.sort_unstable_by_key(text);
            } else {
                return false;
            }
        }
        true
    }

    /// Pushes an empty table with room for this many items and fields, and gives its place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push_table(&mut self, items: usize, fields: u8) -> Result<Index, Raise> {
        self.prepare_to_allocate(items.saturating_mul(size_of::<Slot>()))?;
        // SAFETY: no allocation is refused.
        let table = unsafe { luaH_new(self.state, items.min(1 << 26) as c_int, fields.into()) };
        self.push_slot(Slot { payload: Payload { table }, kind: ffi::LUA_TTABLE })?;
        Ok(self.top)
    }

    /// Pushes `table[position]`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push_item(&mut self, table: Index, position: i32) -> Result<Value<'_>, Raise> {
        // SAFETY: it is a table, and a missing item reads as nil.
        self.push_slot(unsafe { *luaH_getnum(self.table(table), position) })?;
        Ok(self.get(self.top))
    }

    /// Replaces the key on top with its value in the table.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn look_up(&mut self, table: Index) -> Value<'_> {
        // SAFETY: it is a table, and a missing field reads as nil.
        let value = unsafe { *luaH_get(self.table(table), &self.slot(self.top)) };
        self.pop();
        self.push_slot(value).expect("the key had room");
        self.get(self.top)
    }

    /// Pops a value into `table[position]`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set_item(&mut self, table: Index, position: i32) -> Result<(), Raise> {
        let (list, value) = (self.table(table), self.slot(self.top));
        assert!(!self.is_walking);
        // SAFETY: it is a table, there is a value, and no allocation is refused. Only a black table has a barrier.
        unsafe {
            if (1..=(*list).item_count).contains(&position) && (*list).marks & BLACK == 0 {
                self.pop();
                (*list).items.add(position as usize - 1).write(value);
                return Ok(());
            }
            self.yield_slots(1);
            ffi::lua_rawseti_(self.state, table, position);
        }
        self.afford(0)
    }

    /// Pops a value and the key under it into the table.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set(&mut self, table: Index) -> Result<(), Raise> {
        match self.get(self.top - 1) {
            Value::Nil => return Err(self.raise(b"table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(self.raise(b"table index is NaN")),
            _ => assert!(!self.is_walking),
        }
        self.table(table);
        self.yield_slots(2);
        // SAFETY: it is a table, the key is a valid one, and no allocation is refused.
        unsafe { ffi::lua_rawset(self.state, table) };
        self.afford(0)
    }

    /// Lua's `#`.
    #[inline(always)]
    pub fn len(&self, table: Index) -> usize {
        // SAFETY: it is a table.
        unsafe { luaH_getn(self.table(table)) as usize }
    }

    /// Gives `visit` the place of each key, whose value is in the next. It may change no table.
    #[inline]
    pub fn for_each(
        &mut self,
        table: Index,
        mut visit: impl FnMut(&mut Self, Index) -> Result<(), Raise>,
    ) -> Result<(), Raise> {
        let (places, table) = (self.capacity(table), self.table(table));
        let (top, outer) = (self.top, (self.floor, self.is_walking));
        (self.floor, self.is_walking) = (top, true);
        let result = (0..places).try_for_each(|place| {
            // SAFETY: the floor guards the table, which keeps its size because nothing is set or called in a walk.
            let (items, nodes) = unsafe { (Table::items(table), Table::nodes(table)) };
            let (key, value) = match place.checked_sub(items.len()) {
                None => (
                    Slot { payload: Payload { number: (place + 1) as f64 }, kind: ffi::LUA_TNUMBER },
                    items[place],
                ),
                Some(node) => (nodes[node].key, nodes[node].value),
            };
            if value.kind == ffi::LUA_TNIL {
                return Ok(());
            }
            self.truncate(top);
            self.push_slot(key)?;
            self.push_slot(value)?;
            visit(self, top + 1)
        });
        self.truncate(top);
        (self.floor, self.is_walking) = outer;
        result
    }

    /// Pushes a value's metatable, or nil.
    pub fn push_metatable(&mut self, at: Index) -> Result<Value<'_>, Raise> {
        self.checked(at);
        self.claim_slot()?;
        // SAFETY: the index is checked, and one of the two fills the slot.
        unsafe {
            if ffi::lua_getmetatable(self.state, at) == 0 {
                ffi::lua_pushnil(self.state);
            }
        }
        Ok(self.get(self.top))
    }

    /// Pops a table to be the metatable of another.
    pub fn set_metatable(&mut self, table: Index) {
        self.table(table);
        self.table(self.top);
        self.yield_slots(1);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// Pops a table to stand in for an argument that is one.
    pub fn replace_table_arg(&mut self, at: Index) {
        assert!(self.arg(at) == Value::Table && !self.is_walking);
        self.table(self.top);
        self.yield_slots(1);
        // SAFETY: no string is removed.
        unsafe { ffi::lua_replace(self.state, at) };
    }

    /// Pops a table to be the globals of all that is compiled from now on.
    pub fn set_globals(&mut self) {
        self.table(self.top);
        self.yield_slots(1);
        // SAFETY: it is a table.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) };
    }
}
