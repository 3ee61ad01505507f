//! Comparing a string, or its digest, before changing it.

use slabline_storage::Str;
use xxhash_rust::xxh3::xxh3_64;

use super::prelude::*;
use crate::args::Keyword;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("delex", -2, WRITE | FAST, delex).keys(&[key(1, RW | DELETE | VARIABLE)])
        .doc("8.4.0", "key [IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest]",
            "Deletes a key if its string, or the string's digest, passes a comparison."),
    row("digest", 2, READ | FAST, digest).keys(&[key(1, RO | ACCESS)])
        .doc("8.4.0", "key", "Returns the 64-bit XXH3 hash of a string, in hexadecimal."),
]};

const DIGEST_LEN: usize = 16;

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    of_digest: bool,
    wants_equal: bool,
}

impl Comparison {
    /// The comparison of an option given in lower case.
    #[inline]
    pub fn of_option(option: &[u8]) -> Option<Self> {
        let (of_digest, wants_equal) = match option {
            b"ifeq" => (false, true),
            b"ifne" => (false, false),
            b"ifdeq" => (true, true),
            b"ifdne" => (true, false),
            _ => return None,
        };
        Some(Self { of_digest, wants_equal })
    }

    /// A missing string equals nothing.
    pub fn holds(self, string: Option<Str<'_>>, operand: &[u8]) -> Outcome<bool> {
        let is_equal = match string {
            None => false,
            Some(string) if !self.of_digest => *string.text() == *operand,
            Some(string) if operand.len() == DIGEST_LEN => digest_of(string).eq_ignore_ascii_case(operand),
            Some(_) => return Err(Error::fixed("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(is_equal == self.wants_equal)
    }
}

fn digest_of(string: Str<'_>) -> [u8; DIGEST_LEN] {
    let hash = xxh3_64(&string.text());
    std::array::from_fn(|at| b"0123456789abcdef"[(hash << (4 * at) >> 60) as usize])
}

fn digest(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.store.get(args.key()?).map(Item::string).transpose()?.map(digest_of));
    Ok(())
}

fn delex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let condition = match args.rest() {
        [] => None,
        [option, operand] => Some((Comparison::of_option(&Keyword::new(option)), operand)),
        _ => return Err(Error::arity(cx.command.name)),
    };
    let mut entry = cx.store.entry(key);
    let mut deletes = entry.exists();
    if let Some((comparison, operand)) = condition {
        const NOT_A_STRING: Error =
            Error::fixed("ERR Key should be of string type if conditions are specified");
        const UNKNOWN: Error = Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
        entry.count_as_read();
        let string = entry.string().or(Err(NOT_A_STRING))?;
        deletes = deletes && comparison.ok_or(UNKNOWN)?.holds(string, operand)?;
    }
    if deletes {
        entry.remove();
        cx.log(&[b"DEL", key.bytes]);
    }
    cx.reply.flag(deletes);
    Ok(())
}
