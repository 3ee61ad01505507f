//! What a directive's value may look like, and its one normal spelling. The error texts are Redis's.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::decimal::parse_double;

/// Checks a value and returns its normal spelling.
type Normalizer = fn(&[u8]) -> Result<Vec<u8>, String>;

pub enum Syntax {
    YesNo,
    Integer(i64, i64),
    /// Bytes, with an optional unit.
    Size(u64, u64),
    OneOf(&'static [&'static str]),
    /// One word of any bytes.
    Text,
    Word(Normalizer),
    /// Any number of words, between single spaces.
    Words(Normalizer),
}

/// Largest first, as a size is best written.
#[rustfmt::skip]
const UNITS: [(&str, u64); 8] = [
    ("gb", 1 << 30), ("mb", 1 << 20), ("kb", 1 << 10), ("", 1),
    ("g", 1_000_000_000), ("m", 1_000_000), ("k", 1_000), ("b", 1),
];

impl Syntax {
    pub fn normalize(&self, value: &[u8]) -> Result<Vec<u8>, String> {
        match *self {
            Self::YesNo => match value.to_ascii_lowercase() {
                answer if answer == b"yes" || answer == b"no" => Ok(answer),
                _ => Err("argument must be 'yes' or 'no'".into()),
            },
            Self::Integer(min, max) => {
                within(integer(value).ok_or("argument couldn't be parsed into an integer")?, min..=max)
            }
            Self::Size(min, max) => within(size(value).ok_or("argument must be a memory value")?, min..=max),
            Self::OneOf(names) => Ok(names[position_in(names, value)?].into()),
            Self::Text => Ok(value.to_vec()),
            Self::Word(normalize) | Self::Words(normalize) => normalize(value),
        }
    }

    /// Writes a normal value so that a config file reads it back.
    pub fn spell(&self, value: &[u8]) -> String {
        match (self, integer::<u64>(value)) {
            (Self::Size(..), Some(bytes @ 1..)) => {
                let (unit, scale) =
                    UNITS.into_iter().find(|(_, scale)| bytes % scale == 0).unwrap_or(("", 1));
                format!("{}{unit}", bytes / scale)
            }
            (Self::Words(_), _) if !value.is_empty() => join(words(value).into_iter().map(quote)),
            _ => quote(value),
        }
    }
}

fn within<T: Display + PartialOrd>(number: T, range: RangeInclusive<T>) -> Result<Vec<u8>, String> {
    if !range.contains(&number) {
        return Err(format!("argument must be between {} and {} inclusive", range.start(), range.end()));
    }
    Ok(number.to_string().into())
}

fn quote(word: &[u8]) -> String {
    let escaped = word.escape_ascii().to_string();
    if word.is_empty() || escaped.contains([' ', '\\']) { format!("\"{escaped}\"") } else { escaped }
}

/// Reads an integer that has no plus sign or leading zero.
pub fn integer<T: FromStr + ToString>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number: &T| number.to_string().as_bytes() == text)
}

pub fn size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (_, scale) = UNITS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(unit))?;
    str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(*scale)
}

pub fn position_in(names: &[&str], word: &[u8]) -> Result<usize, String> {
    let position = names.iter().position(|name| name.as_bytes().eq_ignore_ascii_case(word));
    position.ok_or_else(|| format!("argument(s) must be one of the following: {}", names.join(", ")))
}

pub fn words(value: &[u8]) -> Vec<&[u8]> {
    if value.is_empty() { Vec::new() } else { value.split(|&byte| byte == b' ').collect() }
}

pub fn join(words: impl IntoIterator<Item = impl ToString>) -> String {
    words.into_iter().map(|word| word.to_string()).collect::<Vec<_>>().join(" ")
}

/// For lists that their field checks, or that nothing reads.
pub fn unchecked(value: &[u8]) -> Result<Vec<u8>, String> {
    Ok(value.to_vec())
}

pub fn file_name(directive: &str, value: &[u8]) -> Result<Vec<u8>, String> {
    if value.is_empty() {
        Err(format!("{directive} can't be empty"))
    } else if value.contains(&b'/') || value.contains(&b'\\') {
        let kind = if directive.ends_with("dirname") { "dirname" } else { "filename" };
        Err(format!("{directive} can't be a path, just a {kind}"))
    } else {
        Ok(value.to_vec())
    }
}

pub fn keyspace_events(value: &[u8]) -> Result<Vec<u8>, String> {
    /// The classes that `A` stands for, then the rest.
    const COMMON: &[u8] = b"g$lshzxetda";
    const OTHERS: &[u8] = b"nocKEmSTIV";
    if !value.iter().all(|class| *class == b'A' || COMMON.contains(class) || OTHERS.contains(class)) {
        return Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.".into());
    }
    let chosen = |classes: &[u8]| classes.iter().copied().filter(|class| value.contains(class)).collect();
    let common: Vec<u8> = chosen(COMMON);
    let common = if value.contains(&b'A') || common == COMMON { b"A".to_vec() } else { common };
    Ok([common, chosen(OTHERS)].concat())
}

pub fn percentiles(value: &[u8]) -> Result<Vec<u8>, String> {
    let percentile = |word| match parse_double(word) {
        Some(percentile @ 0.0..=100.0) => Ok(percentile),
        Some(_) => Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]"),
        None => Err("Invalid latency-tracking-info-percentiles parameters"),
    };
    Ok(join(words(value).into_iter().map(percentile).collect::<Result<Vec<_>, _>>()?).into())
}

/// A choice of `names`, in their order, where the first name stands for none.
pub fn any_of(names: &[&'static str], value: &[u8]) -> Result<Vec<u8>, String> {
    let chosen = value.split(|&byte| byte == b' ').map(|word| position_in(names, word));
    let chosen = chosen.collect::<Result<std::collections::BTreeSet<_>, _>>()?;
    let text = join(chosen.range(1..).map(|&position| names[position]));
    Ok(if text.is_empty() { names[0].into() } else { text.into() })
}

pub fn shutdown_options(value: &[u8]) -> Result<Vec<u8>, String> {
    let options = any_of(&["default", "save", "nosave", "now", "force"], value)?;
    if options.starts_with(b"save nosave") {
        return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
    }
    Ok(options)
}

pub fn oom_scores(value: &[u8]) -> Result<Vec<u8>, String> {
    let scores = words(value);
    if scores.len() != 3 {
        return Err("wrong number of arguments".into());
    }
    if !scores.into_iter().all(|score| matches!(integer(score), Some(-2000..=2000i64))) {
        return Err("Invalid oom-score-adj-values, elements must be between -2000 and 2000.".into());
    }
    Ok(value.to_vec())
}
