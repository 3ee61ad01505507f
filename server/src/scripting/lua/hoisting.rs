//! Makes a script's helper functions once, when it is compiled, and not in each run.
//!
//! Scripts cannot import code, so libraries such as BullMQ paste dozens of `local function`s before each one,
//! and Lua allocates a closure and an upvalue for each on every run. A function becomes a constant of the
//! script if it stands in no loop and all that it captures is constant: a variable that certainly holds a
//! literal, a library's member or another such function, and that nothing assigns to afterwards.
//!
//! A script cannot tell. The function has no state, a run would have made it at most once, and no run sees
//! another's values. The instructions keep their places, so errors keep their lines and names.

use mlua::ffi::{self, lua_State};

use super::bytecode::{self, Instruction, MAX_CONSTANTS, REGISTERS, Step};
use super::layout::*;
use super::{Stack, strings};

impl Stack<'_> {
    /// Rewrites the script on top, which has just been compiled. Globals that are tables or functions must never
    /// change, and nor may those tables.
    pub fn hoist_functions(&mut self) {
        let Slot { payload, kind } = self.slot(self.top);
        // SAFETY: it is a Lua function that is not running, as nothing runs outside a native. Its code is the
        // compiler's. No allocation is refused, and none runs the collector.
        unsafe {
            assert!(
                !self.is_native
                    && kind == ffi::LUA_TFUNCTION
                    && ffi::lua_iscfunction(self.state, self.top) == 0
            );
            let script = payload.object.cast::<LuaClosure>();
            assert!((*(*script).prototype).upvalue_count == 0);
            let hoisted = make_functions(self.state, script);
            rewrite(self.state, (*script).prototype, &hoisted);
        }
    }
}

/// A closure that stands in for the instruction at `place`.
struct Hoisted {
    place: usize,
    closure: *mut LuaClosure,
}

/// # Safety
/// `function` is alive and unchanged during `'p`.
unsafe fn steps<'p>(function: *const Prototype) -> impl Iterator<Item = Step<'p>> {
    // SAFETY: the caller's promise. All code ends in a return, and names only functions that exist.
    unsafe {
        let code = std::slice::from_raw_parts((*function).code, (*function).code_len as usize);
        bytecode::steps(code, move |inner| (**(*function).inner.add(inner)).upvalue_count.into())
    }
}

/// The operands of a step for the upvalues that its closure, or one inside that, assigns to.
///
/// # Safety
/// `step` is one of `function`'s.
unsafe fn assigned_captures<'p>(
    function: *const Prototype,
    step: &Step<'p>,
) -> impl Iterator<Item = Instruction> + use<'p> {
    // A function has at most 60 upvalues.
    let mut assigned = 0u64;
    if step.instruction.operation() == bytecode::CLOSURE {
        // SAFETY: the caller's promise.
        unsafe {
            let inner = *(*function).inner.add(step.instruction.wide());
            for step in steps(inner) {
                let direct = Some(step.instruction).filter(|own| own.operation() == bytecode::SET_UPVALUE);
                let passed = assigned_captures(inner, &step)
                    .filter(|capture| capture.operation() == bytecode::GET_UPVALUE);
                assigned = passed.chain(direct).fold(assigned, |bits, upvalue| bits | 1 << upvalue.b());
            }
        }
    }
    step.operands
        .iter()
        .enumerate()
        .filter(move |(at, _)| assigned >> at & 1 != 0)
        .map(|(_, &capture)| capture)
}

/// Follows the script's code from its start, keeping the values that its registers certainly have.
///
/// # Safety
/// As in [`Stack::hoist_functions`].
unsafe fn make_functions(state: *mut lua_State, script: *mut LuaClosure) -> Vec<Hoisted> {
    // SAFETY: the caller's promise. Operands name only constants and functions that exist.
    unsafe {
        let (main, globals) = ((*script).prototype, (*script).environment);
        let (mut last_write, mut is_shared) = ([0; REGISTERS], [false; REGISTERS]);
        // For each place, the end of the longest loop that starts there.
        let mut loop_ends = vec![0; (*main).code_len as usize];
        for step in steps(main) {
            last_write[step.instruction.written()].fill(step.place);
            assigned_captures(main, &step).for_each(|capture| is_shared[capture.b()] = true);
            if let Some(target) = step.instruction.target(step.place).filter(|&target| target <= step.place) {
                loop_ends[target] = step.place + 1;
            }
        }

        let (mut known, mut hoisted) = ([None::<Slot>; REGISTERS], Vec::new());
        // Code before these places may be repeated, or skipped.
        let (mut loop_end, mut branch_end) = (0, 0);
        let constant = |index: usize| *(*main).constants.add(index);
        for Step { place, instruction, operands } in steps(main) {
            loop_end = loop_end.max(loop_ends[place]);
            let (register, is_certain) = (instruction.a(), place >= loop_end.max(branch_end));
            let can_know = |register: usize| is_certain && !is_shared[register];
            let is_constant = |captured: usize| {
                last_write[captured] <= place
                    && if captured == register { can_know(captured) } else { known[captured].is_some() }
            };
            let value = match instruction.operation() {
                bytecode::LOAD_CONSTANT => Some(constant(instruction.wide())),
                bytecode::GET_GLOBAL => member(state, globals, constant(instruction.wide())),
                bytecode::GET_FIELD => {
                    known[instruction.b()].filter(|table| table.kind == ffi::LUA_TTABLE).and_then(|table| {
                        member(state, table.payload.table, constant(instruction.c_constant()?))
                    })
                }
                bytecode::CLOSURE
                    if place >= loop_end
                        && ((*main).constant_count as usize + hoisted.len()) < MAX_CONSTANTS
                        && operands.iter().all(|capture| is_constant(capture.b())) =>
                {
                    let closure = luaF_newLclosure(state, operands.len() as _, globals);
                    (*closure).prototype = *(*main).inner.add(instruction.wide());
                    known[register] = Some(function_slot(closure));
                    for (at, capture) in operands.iter().enumerate() {
                        let upvalue = luaF_newupval(state);
                        *(*upvalue).value = known[capture.b()].expect("it is constant");
                        closure.add(1).cast::<*mut Upvalue>().add(at).write(upvalue);
                    }
                    hoisted.push(Hoisted { place, closure });
                    known[register]
                }
                _ => None,
            };
            known[instruction.written()].fill(None);
            if value.is_some() && can_know(register) {
                known[register] = value;
            }
            branch_end = branch_end.max(instruction.target(place).unwrap_or(0));
        }
        hoisted
    }
}

fn function_slot(closure: *mut LuaClosure) -> Slot {
    Slot { payload: Payload { object: closure.cast() }, kind: ffi::LUA_TFUNCTION }
}

/// The table or function that a read-only table's stand-in gives for a key.
///
/// # Safety
/// As in [`Stack::hoist_functions`], and both are alive.
unsafe fn member(state: *mut lua_State, stand_in: *mut Table, key: Slot) -> Option<Slot> {
    // SAFETY: the caller's promise. Each value is read as its own type.
    unsafe {
        let index =
            Slot { payload: Payload { text: strings::intern(state, b"__index") }, kind: ffi::LUA_TSTRING };
        let metatable = Some((*stand_in).metatable).filter(|metatable| !metatable.is_null())?;
        let contents =
            Some(*luaH_get(metatable, &index)).filter(|contents| contents.kind == ffi::LUA_TTABLE)?;
        Some(*luaH_get(contents.payload.table, &key))
            .filter(|value| matches!(value.kind, ffi::LUA_TTABLE | ffi::LUA_TFUNCTION))
    }
}

/// # Safety
/// As in [`Stack::hoist_functions`], and `hoisted` was made for `main`.
unsafe fn rewrite(state: *mut lua_State, main: *mut Prototype, hoisted: &[Hoisted]) {
    // SAFETY: the caller's promise. Each new constant is filled in, and the collector is told of it.
    unsafe {
        let first = (*main).constant_count as usize;
        let [old_len, len] = [first, first + hoisted.len()].map(|count| count * size_of::<Slot>());
        (*main).constants = luaM_realloc_(state, (*main).constants.cast(), old_len, len).cast();
        (*main).constant_count += hoisted.len() as i32;
        for (constant, &Hoisted { place, closure }) in (first..).zip(hoisted) {
            (*main).constants.add(constant).write(function_slot(closure));
            if (*main).header.marks & BLACK != 0 {
                luaC_barrierf(state, main.cast(), closure.cast());
            }
            let instruction = (*main).code.add(place);
            *instruction = Instruction::load_constant((*instruction).a(), constant);
            if let Some(rest) = (*(*closure).prototype).upvalue_count.checked_sub(1) {
                *instruction.add(1) = Instruction::skip(rest.into());
            }
        }
    }
}
