//! The memory sweep: shapes of key drawn at random, and what a server full of each one weighs.

mod fill;
mod layout;

use anyhow::Result;
use fastrand::Rng;

use self::layout::{Layout, Type};
use crate::lab::Lab;
use crate::resident::resting_bytes;
use crate::server::Persistence;

const DEFAULT_DATABASES: usize = 16;

pub struct Shape {
    pub name: String,
    layout: Layout,
}

pub struct Footprint {
    pub keys: usize,
    /// The bytes of the keys' names and of their elements.
    pub payload: f64,
    /// For each server, its resident bytes over those that it had when empty.
    pub growths: Vec<f64>,
}

/// The types take turns. A shape depends on the seed and its number, and not on how many follow it.
///
/// Independent draws would often leave a type with no small keys or no long elements. So each type starts at
/// a random point of the square of counts and sizes, and steps on in a way that spreads any number of points.
pub fn draw(seed: u64, count: usize) -> Vec<Shape> {
    /// The first two powers of the plastic ratio's inverse, which make a low-discrepancy sequence.
    const STEP: [f64; 2] = [0.754_877_666, 0.569_840_291];
    let mut random = Rng::with_seed(seed);
    let starts = Type::ALL.map(|_| [random.f64(), random.f64()]);
    let shape = |index: usize| {
        let (kind, turn) = (Type::ALL[index % Type::ALL.len()], index / Type::ALL.len());
        let point = [0, 1].map(|axis| (starts[kind as usize][axis] + turn as f64 * STEP[axis]).fract());
        let layout = Layout::draw(kind, point, &mut random);
        Shape { name: format!("{kind} #{:03}: {layout}", index + 1), layout }
    };
    (0..count).map(shape).collect()
}

impl Shape {
    pub fn weigh(&self, lab: &Lab) -> Result<Footprint> {
        let databases = self.layout.databases.max(DEFAULT_DATABASES).to_string();
        let persistence = lab.options.persistence.unwrap_or(Persistence::Default);
        let servers = lab.start_with(persistence, &[("databases", &databases)])?;
        let empty = resting_bytes(&servers)?;
        let keys = ((self.layout.keys as f64 * lab.options.scale) as usize).max(self.layout.databases);
        let payload = fill::fill(&servers, &self.layout, keys)? as f64;
        let growths = resting_bytes(&servers)?.iter().zip(empty).map(|(full, empty)| full - empty).collect();
        Ok(Footprint { keys, payload, growths })
    }
}
