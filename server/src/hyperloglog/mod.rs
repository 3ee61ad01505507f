//! HyperLogLog sketches, as the strings that Redis keeps them in. `docs/formats.md` has the layout.
//!
//! Clients can write any bytes into such a string, so nothing here trusts one.

mod dense;
mod estimate;
mod hash;
mod self_test;
pub mod sparse;

use std::ops::Range;

pub use dense::Registers;
use estimate::Tally;
pub use hash::observe;
pub use self_test::self_test;
use sparse::Position;

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// What an element gets if the rest of its hash is all zeros.
const MAX_RANK: usize = (64 - INDEX_BITS + 1) as usize;

const MAGIC: &[u8] = b"HYLL";
const ENCODING_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
/// Little-endian. Its top bit says that it is out of date.
const CACHED_COUNT: Range<usize> = 8..HEADER_BYTES;
const HEADER_BYTES: usize = 16;

pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The string is of some other kind.
    Foreign,
    Corrupt,
}

/// A register, and a value that it must reach.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub index: usize,
    pub rank: u8,
}

/// A string whose header is that of a sketch.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    #[inline]
    pub fn new(string: &'a [u8]) -> Result<Self, Fault> {
        match string.split_at_checked(HEADER_BYTES) {
            Some((header, body)) if header.starts_with(MAGIC) => match header[ENCODING_AT] {
                DENSE if body.len() == dense::BYTES => Ok(Self(string)),
                SPARSE => Ok(Self(string)),
                _ => Err(Fault::Foreign),
            },
            _ => Err(Fault::Foreign),
        }
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.0[ENCODING_AT] == DENSE
    }

    #[inline]
    fn body(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..]
    }

    /// `None` for a dense sketch.
    #[inline]
    pub fn runs(self) -> Result<Option<sparse::Runs<'a>>, Fault> {
        (!self.is_dense()).then(|| sparse::Runs::checked(self.body())).transpose()
    }

    #[inline]
    pub fn cached_count(self) -> Option<i64> {
        self.0[CACHED_COUNT].try_into().ok().map(i64::from_le_bytes).filter(|&count| count >= 0)
    }

    pub fn count(self) -> Result<i64, Fault> {
        let Some(runs) = self.runs()? else { return self.with_registers(Registers::count)? };
        let mut tally = Tally { empty: 0, saturated: 0, weight: 0 };
        for run in runs {
            tally.empty += u32::from(run.rank == 0) * run.len as u32;
            tally.weight += estimate::weight(run.rank) * run.len as u64;
        }
        tally.cardinality()
    }

    /// Raises each of `registers` to this sketch's.
    pub fn merge_into(self, registers: &mut Registers) -> Result<(), Fault> {
        let Some(runs) = self.runs()? else {
            registers.merge(self.body());
            return Ok(());
        };
        let mut first = 0;
        for run in runs {
            if run.rank > 0 {
                (first..first + run.len)
                    .for_each(|index| registers.raise(Observation { index, rank: run.rank }));
            }
            first += run.len;
        }
        Ok(())
    }

    pub fn with_registers<T>(self, read: impl FnOnce(&Registers) -> T) -> Result<T, Fault> {
        let mut registers = Registers::new();
        self.merge_into(&mut registers)?;
        Ok(read(&registers))
    }
}

/// Where the string of a sketch is kept. An edit that fails has changed nothing.
pub trait SketchMut {
    fn bytes(&self) -> &[u8];

    /// Replaces `removed` with `len` bytes for `fill` to write. If the lengths are equal, it sees the old ones.
    fn splice(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8]));

    /// True if any register rose. A sparse string that would grow past `max_sparse_bytes` turns dense.
    #[inline]
    fn add(
        &mut self,
        mut observations: impl Iterator<Item = Observation>,
        max_sparse_bytes: usize,
    ) -> Result<bool, Fault> {
        let mut has_risen = false;
        if Sketch::new(self.bytes())?.runs()?.is_some() {
            let mut position = Position::default();
            for observation in observations.by_ref() {
                let (len, body) = (self.bytes().len(), &self.bytes()[HEADER_BYTES..]);
                let Some(edit) = sparse::raise(body, &mut position, observation) else { continue };
                has_risen = true;
                if observation.rank > sparse::MAX_RANK
                    || (edit.growth > 0 && len + edit.growth > max_sparse_bytes)
                {
                    self.make_dense()?;
                    self.splice(HEADER_BYTES..HEADER_BYTES + dense::BYTES, dense::BYTES, |body| {
                        dense::raise(body, observation)
                    });
                    break;
                }
                let removed = HEADER_BYTES + edit.removed.start..HEADER_BYTES + edit.removed.end;
                self.splice(removed, edit.codes().len(), |codes| codes.copy_from_slice(edit.codes()));
            }
        }
        let body = &self.bytes()[HEADER_BYTES..];
        if let Some(first) = observations.find(|it| dense::get(body, it.index) < it.rank) {
            has_risen = true;
            self.splice(HEADER_BYTES..HEADER_BYTES + dense::BYTES, dense::BYTES, |body| {
                dense::raise(body, first);
                observations.for_each(|observation| dense::raise(body, observation));
            });
        }
        if has_risen {
            self.forget_count();
        }
        Ok(has_risen)
    }

    /// True if it was sparse.
    fn make_dense(&mut self) -> Result<bool, Fault> {
        let sketch = Sketch::new(self.bytes())?;
        if sketch.is_dense() {
            return Ok(false);
        }
        let mut registers = Registers::new();
        sketch.merge_into(&mut registers)?;
        self.set_dense(&registers);
        Ok(true)
    }

    /// Replaces all registers, and leaves the cached count.
    fn set_dense(&mut self, registers: &Registers) {
        self.splice(HEADER_BYTES..self.bytes().len(), dense::BYTES, |body| registers.pack(body));
        self.splice(ENCODING_AT..ENCODING_AT + 1, 1, |encoding| encoding[0] = DENSE);
    }

    fn cache_count(&mut self, count: i64) {
        self.splice(CACHED_COUNT, CACHED_COUNT.len(), |cached| cached.copy_from_slice(&count.to_le_bytes()));
    }

    #[inline]
    fn forget_count(&mut self) {
        self.splice(CACHED_COUNT.end - 1..CACHED_COUNT.end, 1, |top| top[0] |= 0x80);
    }
}

impl SketchMut for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn splice(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8])) {
        if removed.len() != len {
            Vec::splice(self, removed.clone(), std::iter::repeat_n(0, len));
        }
        fill(&mut self[removed.start..][..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observation(rng: &mut fastrand::Rng, spread: usize) -> Observation {
        let rank = if rng.u16(..2000) == 0 { rng.u8(1..=MAX_RANK as u8) } else { rng.u8(1..4) };
        Observation { index: (rng.usize(..spread) + REGISTERS - 40) % REGISTERS, rank }
    }

    fn ranks(string: &[u8]) -> Result<Vec<u8>, Fault> {
        Sketch::new(string)?.with_registers(|registers| registers.ranks().collect())
    }

    #[test]
    fn a_sketch_holds_the_highest_rank_of_each_register() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (spread, limit) = ([80, 2000, REGISTERS][seed as usize % 3], rng.usize(..4000));
            let (mut string, mut model) = (EMPTY.to_vec(), vec![0; REGISTERS]);
            for _ in 0..200 {
                let batch: Vec<_> = (0..rng.usize(..8)).map(|_| observation(&mut rng, spread)).collect();
                let rises = batch.iter().any(|it| model[it.index] < it.rank);
                batch.iter().for_each(|it| model[it.index] = it.rank.max(model[it.index]));
                assert_eq!(string.add(batch.into_iter(), limit), Ok(rises), "seed {seed}");
            }
            assert_eq!(ranks(&string), Ok(model), "seed {seed}");
        }
    }

    /// Other writers may use codes that Redis never puts side by side.
    #[test]
    fn any_spelling_of_the_runs_can_be_edited_and_any_damage_is_refused() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut string, mut model) = (EMPTY[..HEADER_BYTES].to_vec(), Vec::new());
            while let left @ 1.. = REGISTERS - model.len() {
                let (kind, rank) = (rng.u8(..3), rng.u8(1..=32));
                let len = rng.usize(1..=left.min([4, 64, 300][usize::from(kind)]));
                match kind {
                    0 => string.push(0x80 | (rank - 1) << 2 | (len - 1) as u8),
                    1 => string.push((len - 1) as u8),
                    _ => string.extend((0x4000 | (len - 1) as u16).to_be_bytes()),
                }
                model.resize(model.len() + len, if kind == 0 { rank } else { 0 });
            }
            let added: Vec<_> = (0..20).map(|_| observation(&mut rng, REGISTERS)).collect();
            let mut damaged = string.clone();
            added.iter().for_each(|it| model[it.index] = it.rank.max(model[it.index]));
            string.add(added.iter().copied(), usize::MAX).unwrap();
            assert_eq!(ranks(&string), Ok(model), "seed {seed}");

            match seed % 3 {
                0 => damaged.truncate(rng.usize(HEADER_BYTES..damaged.len())),
                1 => damaged.push(rng.u8(..)),
                _ => damaged.insert(HEADER_BYTES, rng.u8(0x80..)),
            }
            let before = damaged.clone();
            assert_eq!(damaged.add(added.into_iter(), usize::MAX), Err(Fault::Corrupt), "seed {seed}");
            assert_eq!((Sketch(&damaged).count(), &damaged), (Err(Fault::Corrupt), &before), "seed {seed}");
        }
    }
}
