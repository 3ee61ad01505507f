//! The command line of `slabline inspect`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use lexopt::prelude::*;

use super::output::Format;
use super::prefixes::{DEFAULT_DEPTH, MAX_DEPTH};
use crate::config::parse_size;

const DEFAULT_ROWS: usize = 20;
const MAX_LARGEST: usize = 100_000;
pub(super) const MAX_PREFIXES: usize = 10_000;

const TYPES: [&str; 7] = ["string", "list", "set", "zset", "hash", "stream", "MBbloom--"];

pub struct Inspect {
    pub(super) path: PathBuf,
    pub(super) format: Format,
    /// How many keys to list, of those that have `min_bytes` and one of `types`.
    pub(super) largest: usize,
    pub(super) min_bytes: u64,
    /// Empty for any.
    pub(super) types: Vec<&'static str>,
    pub(super) prefixes: usize,
    pub(super) depth: usize,
}

impl Inspect {
    /// Takes the arguments after `inspect`. `None` asks for help.
    pub fn parse(args: impl Iterator<Item = OsString>) -> Result<Option<Self>, lexopt::Error> {
        let (mut path, mut largest, mut min_bytes, mut types) = (None, None, None, Vec::new());
        let (mut format, mut prefixes, mut depth) = (Format::Table, DEFAULT_ROWS, DEFAULT_DEPTH);
        let mut parser = lexopt::Parser::from_args(args);
        while let Some(arg) = parser.next()? {
            match arg {
                Short('h') | Long("help") => return Ok(None),
                Long("largest") => largest = Some(number(parser.value()?, "--largest", 0..=MAX_LARGEST)?),
                Long("prefixes") => prefixes = number(parser.value()?, "--prefixes", 0..=MAX_PREFIXES)?,
                Long("depth") => depth = number(parser.value()?, "--depth", 1..=MAX_DEPTH)?,
                Long("bytes") => {
                    let size = parse_size(parser.value()?.as_encoded_bytes());
                    min_bytes = Some(size.ok_or("--bytes takes a size, such as 4096 or 10mb")?);
                }
                Long("type") => {
                    types.push(choice(parser.value()?, "--type", &TYPES.map(|name| (name, name)))?)
                }
                Long("format") => format = choice(parser.value()?, "--format", &Format::BY_NAME)?,
                Value(file) if path.is_none() => path = Some(file.into()),
                _ => return Err(format!("{}; see --help", arg.unexpected()).into()),
            }
        }
        let path = path.ok_or("expected: slabline inspect FILE [options]")?;
        let largest = largest.unwrap_or(if min_bytes.is_some() { MAX_LARGEST } else { DEFAULT_ROWS });
        Ok(Some(Self { path, format, largest, min_bytes: min_bytes.unwrap_or(0), types, prefixes, depth }))
    }
}

fn number(value: OsString, option: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = value.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{option} takes a number from {} to {}", range.start(), range.end()))
}

fn choice<T: Copy>(value: OsString, option: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let chosen = choices.iter().find(|(name, _)| value.eq_ignore_ascii_case(name));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| format!("{option} takes one of: {}", names()))
}
