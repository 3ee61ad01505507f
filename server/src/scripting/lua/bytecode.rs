//! Reads the instructions that Lua 5.1's compiler writes.

use std::ops::Range;

pub const LOAD_CONSTANT: u8 = 1;
const LOAD_NIL: u8 = 3;
pub const GET_UPVALUE: u8 = 4;
pub const GET_GLOBAL: u8 = 5;
pub const GET_FIELD: u8 = 6;
const SET_GLOBAL: u8 = 7;
pub const SET_UPVALUE: u8 = 8;
const SET_FIELD: u8 = 9;
const GET_METHOD: u8 = 11;
const CONCAT: u8 = 21;
const JUMP: u8 = 22;
const TEST: u8 = 26;
const CALL: u8 = 28;
const RETURN: u8 = 30;
const FOR_LOOP: u8 = 31;
const FOR_PREPARE: u8 = 32;
const FOR_ITERATE: u8 = 33;
const SET_LIST: u8 = 34;
const CLOSE: u8 = 35;
pub const CLOSURE: u8 = 36;
const VARARG: u8 = 37;

pub const REGISTERS: usize = 256;
pub const MAX_CONSTANTS: usize = 1 << 18;

/// What a jump's operand is when it goes to the next instruction.
const JUMP_BIAS: usize = MAX_CONSTANTS / 2 - 1;

/// From the lowest bit: the operation in 6 bits, A in 8, C in 9 and B in 9. C and B can be one wide operand.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Instruction(u32);

impl Instruction {
    pub fn load_constant(register: usize, constant: usize) -> Self {
        Self(u32::from(LOAD_CONSTANT) | (register << 6 | constant << 14) as u32)
    }

    pub fn skip(count: usize) -> Self {
        Self(u32::from(JUMP) | ((JUMP_BIAS + count) << 14) as u32)
    }

    pub fn operation(self) -> u8 {
        self.0 as u8 & 63
    }

    pub fn a(self) -> usize {
        self.0 as usize >> 6 & 255
    }

    pub fn b(self) -> usize {
        self.0 as usize >> 23
    }

    fn c(self) -> usize {
        self.wide() & 511
    }

    pub fn wide(self) -> usize {
        self.0 as usize >> 14
    }

    /// The constant that C names, unless it is a register.
    pub fn c_constant(self) -> Option<usize> {
        self.c().checked_sub(REGISTERS)
    }

    /// Where it may go, if it stands at `place`. A test only ever skips a jump, or the loading of a boolean.
    pub fn target(self, place: usize) -> Option<usize> {
        matches!(self.operation(), JUMP | FOR_LOOP | FOR_PREPARE).then(|| place + 1 + self.wide() - JUMP_BIAS)
    }

    /// The registers that it may change, and perhaps more.
    pub fn written(self) -> Range<usize> {
        match self.operation() {
            SET_GLOBAL | SET_UPVALUE | SET_FIELD | JUMP..=TEST | RETURN | SET_LIST | CLOSE => 0..0,
            LOAD_NIL => self.a()..self.b() + 1,
            CONCAT => self.a().min(self.b())..self.a().max(self.c()) + 1,
            GET_METHOD | CALL..=FOR_ITERATE | VARARG => self.a()..REGISTERS,
            _ => self.a()..self.a() + 1,
        }
    }
}

/// An instruction, with the words that belong to it.
pub struct Step<'c> {
    pub place: usize,
    pub instruction: Instruction,
    /// After a closure, one for each upvalue. Its B is a register, or for `GET_UPVALUE` an upvalue.
    pub operands: &'c [Instruction],
}

/// `upvalue_count` is asked about the functions that `code` defines, by number.
pub fn steps(code: &[Instruction], upvalue_count: impl Fn(usize) -> usize) -> impl Iterator<Item = Step<'_>> {
    let mut place = 0;
    std::iter::from_fn(move || {
        let instruction = *code.get(place)?;
        let len = match instruction.operation() {
            CLOSURE => upvalue_count(instruction.wide()),
            SET_LIST => usize::from(instruction.c() == 0),
            _ => 0,
        };
        let step = Step { place, instruction, operands: &code[place + 1..][..len] };
        place += 1 + len;
        Some(step)
    })
}
