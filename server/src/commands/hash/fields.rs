//! The fields that a request names.

use slabline_storage::{Element, Hash, parse_int};

use crate::args::Keyword;
use crate::commands::expire::as_shown;
use crate::commands::prelude::*;

const PREFETCH_BATCH: usize = 32;
/// A hash this short is fetched whole by its first few lookups.
const SHORT_LEN: usize = 64;

/// Goes through fields, each alone or followed by its value, and prefetches them a batch at a time.
#[derive(Clone)]
pub struct Fields<'a, const ARITY: usize = 1> {
    rest: &'a [&'a [u8]],
    /// How many of the coming fields have been prefetched.
    prefetched: usize,
}

pub type Pairs<'a> = Fields<'a, 2>;

impl<'a, const ARITY: usize> Fields<'a, ARITY> {
    #[inline(always)]
    pub fn new(args: &'a [&'a [u8]]) -> Self {
        Self { rest: args, prefetched: 0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rest.len() / ARITY
    }

    pub fn names(&self) -> impl Iterator<Item = &'a [u8]> + use<'a, ARITY> {
        self.rest.iter().step_by(ARITY).copied()
    }

    pub fn args(&self) -> &'a [&'a [u8]] {
        self.rest
    }

    /// The hash is asked for anew each time, so that the caller may change it between fields.
    #[inline(always)]
    pub fn next<'h>(&mut self, hash: impl FnOnce() -> Hash<'h>) -> Option<[Element<'a>; ARITY]> {
        if self.prefetched == 0 && self.len() > 1 {
            self.prefetch(hash());
        }
        self.prefetched = self.prefetched.saturating_sub(1);
        let (entry, rest) = self.rest.split_first_chunk::<ARITY>()?;
        self.rest = rest;
        Some(std::array::from_fn(|at| Element::from(entry[at])))
    }

    fn prefetch(&mut self, hash: Hash<'_>) {
        self.prefetched = self.len().min(PREFETCH_BATCH);
        if hash.len() > SHORT_LEN {
            let mut batch = [Element::Int(0); PREFETCH_BATCH];
            batch.iter_mut().zip(self.names()).for_each(|(field, name)| *field = name.into());
            hash.prefetch(&batch[..self.prefetched]);
        }
    }
}

impl<'a> Fields<'a> {
    /// Reads `FIELDS numfields field [field ...]`, which must be all that is left.
    pub fn parse_last(mut args: Args<'a>) -> Outcome<Self> {
        if !args.take_keyword("fields") {
            return Err(Error::fixed(
                "ERR Mandatory argument FIELDS is missing or not at the right position",
            ));
        }
        match parse_int(args.bytes()?) {
            Some(count) if count == args.len() as i64 => Ok(Self::new(args.rest())),
            Some(1..) => {
                Err(Error::fixed("ERR The `numfields` parameter must match the number of arguments"))
            }
            _ => Err(Error::fixed("ERR Number of fields must be a positive integer")),
        }
    }
}

/// Commands differ in how they refuse a `FIELDS` clause that is cut short or has a bad count.
#[derive(Clone, Copy)]
pub enum Wording {
    Expire,
    GetOrSet { command: &'static str },
}

impl Wording {
    /// Reads the `numfields` that follows `FIELDS`.
    #[inline]
    fn parse_count(self, args: &mut Args<'_>) -> Outcome<usize> {
        let refusal = match (self, args.len()) {
            (Self::Expire, ..2) => {
                return Err(Error::fixed("ERR FIELDS requires at least numfields and one field argument"));
            }
            (Self::GetOrSet { command }, 0) => return Err(Error::arity(command)),
            (Self::Expire, _) => "ERR Parameter `numFields` should be greater than 0",
            (Self::GetOrSet { .. }, _) => "ERR invalid number of fields",
        };
        let count = args.int().ok().filter(|count| (1..=i32::MAX.into()).contains(count));
        Ok(count.ok_or(Error::fixed(refusal))? as usize)
    }
}

impl<'a, const ARITY: usize> Fields<'a, ARITY> {
    /// Reads a `FIELDS` clause with options on either side of it. `take_option` is offered each of those
    /// in lower case, and says whether the command knows it.
    #[inline]
    pub fn parse_among_options(
        mut args: Args<'a>,
        wording: Wording,
        mut take_option: impl FnMut(&[u8], &mut Args<'a>) -> Outcome<bool>,
    ) -> Outcome<Self> {
        let mut fields = None;
        while let Some(word) = args.next() {
            match &*Keyword::new(word) {
                b"fields" if fields.is_some() => {
                    return Err(Error::fixed("ERR FIELDS keyword specified multiple times"));
                }
                b"fields" => {
                    let count = wording.parse_count(&mut args)?;
                    let clause = args
                        .take_args(count * ARITY)
                        .or(Err(Error::fixed("ERR wrong number of arguments")))?;
                    fields = Some(Self::new(clause.rest()));
                }
                option if take_option(option, &mut args)? => {}
                _ => return Err(Error::quoting("ERR unknown argument: ", as_shown(word), "")),
            }
        }
        fields.ok_or(Error::fixed("ERR missing FIELDS argument"))
    }
}
