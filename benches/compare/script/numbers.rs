//! The numbers that go into a batch's holes.

use std::ops::Range;

/// A number as eight decimal digits.
pub type Digits = [u8; WIDTH];
pub const WIDTH: usize = 8;
pub const NUMBER_LIMIT: u64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    Key,
    Item,
    Serial,
    Later,
}

/// How `{key}` and `{item}` move through their ranges.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Random,
    Counting,
}

/// The numbers that a batch needs drawn.
#[derive(Default)]
pub struct Draws {
    /// How many it takes over from the batches before it in its cycle.
    pub kept: usize,
    pub new: Vec<Variable>,
    /// The numbers that each `Variable` takes.
    pub ranges: [Range<u64>; 4],
}

/// One of so many equal parts of the keys.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u64,
    pub of: u64,
}

impl Share {
    pub const ALL: Self = Self { index: 0, of: 1 };

    fn within(self, range: &Range<u64>) -> Range<u64> {
        let bound = |index| range.start + (range.end - range.start) * index / self.of;
        bound(self.index)..bound(self.index + 1)
    }
}

pub struct Numbers {
    order: Order,
    random: fastrand::Rng,
    counters: [u64; 4],
}

impl Numbers {
    /// The seed is fixed, so that every server gets the same requests.
    pub fn new(order: Order) -> Self {
        Self { order, random: fastrand::Rng::with_seed(1), counters: [0; 4] }
    }

    /// A random `{key}` comes from the share.
    pub fn draw(&mut self, draws: &Draws, share: Share, numbers: &mut Vec<Digits>) {
        let keys = share.within(&draws.ranges[Variable::Key as usize]);
        numbers.truncate(draws.kept);
        numbers.extend(draws.new.iter().map(|&variable| {
            let range = &draws.ranges[variable as usize];
            digits(match (self.order, variable) {
                (Order::Random, Variable::Key) => self.random.u64(keys.clone()),
                (Order::Random, Variable::Item) => self.random.u64(range.clone()),
                _ => {
                    let counter = &mut self.counters[variable as usize];
                    let number = range.start + *counter;
                    *counter = if number + 1 == range.end { 0 } else { *counter + 1 };
                    number
                }
            })
        }));
    }
}

/// Splits the number into two lanes of four digits, then four of two, then eight of one. Each
/// multiplication and shift divides all the lanes at once, by 100 and then by 10.
pub fn digits(number: u64) -> Digits {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    let ones = tens | ((twos - tens * 10) << 8);
    (ones | u64::from_le_bytes([b'0'; WIDTH])).to_le_bytes()
}
