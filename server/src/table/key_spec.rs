//! Where a command's keys stand among its arguments.

use slabline_storage::parse_int;

use super::Command;
use super::flags::*;
use crate::args::Keyword;

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub flags: u32,
    pub begin: Begin,
    pub find: Find,
}

#[derive(Clone, Copy, Debug)]
pub enum Begin {
    At(usize),
    /// After a keyword, which is sought from a position on, or backwards if that is negative.
    After {
        keyword: &'static str,
        from: isize,
    },
    /// The positions take the command's own rules to find.
    Custom(fn(&[&[u8]]) -> Vec<usize>),
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// `last` is relative to the beginning, or to the end if negative. A `share` of 2 stops halfway.
    Range { last: isize, step: usize, share: usize },
    /// The first argument says how many keys follow it.
    Counted { step: usize },
}

/// One key.
pub const fn key(at: usize, flags: u32) -> KeySpec {
    keys(at, 0, 1, flags)
}

/// Every `step`th argument from `at` to `last`, where -1 is the final argument.
pub const fn keys(at: usize, last: isize, step: usize, flags: u32) -> KeySpec {
    KeySpec { flags, begin: Begin::At(at), find: Find::Range { last, step, share: 0 } }
}

/// A count at `at`, then that many keys, `step` apart.
pub const fn counted_keys(at: usize, step: usize, flags: u32) -> KeySpec {
    KeySpec { flags, begin: Begin::At(at), find: Find::Counted { step } }
}

impl KeySpec {
    /// Whether the keys stand in the same places in every request.
    pub fn is_fixed(&self) -> bool {
        matches!((self.begin, self.find), (Begin::At(_), Find::Range { .. }))
    }

    /// Reports the position of each key. False, with none reported, if the request does not fit the spec.
    pub fn locate(&self, request: &[&[u8]], on_key: impl FnMut(usize)) -> bool {
        let is_keyword = |keyword: &str, at: usize| request[at].eq_ignore_ascii_case(keyword.as_bytes());
        let before_first = match self.begin {
            Begin::At(at) => Some(at - 1),
            Begin::After { keyword, from: from @ 0.. } => {
                let mut keywords = (from as usize..request.len() - 1).filter(|&at| is_keyword(keyword, at));
                if let Find::Range { last: 0, .. } = self.find {
                    // An option with one key can be repeated, and the last one wins, so each counts.
                    keywords.map(|at| at + 1).for_each(on_key);
                    return true;
                }
                keywords.next()
            }
            Begin::After { keyword, from } => {
                (1..=request.len().saturating_add_signed(from)).rfind(|&at| is_keyword(keyword, at))
            }
            Begin::Custom(find) => {
                find(request).into_iter().for_each(on_key);
                return true;
            }
        };
        let Some(before_first) = before_first else { return true };
        let positions = self.find.positions(request, before_first + 1);
        positions.map(|positions| positions.for_each(on_key)).is_some()
    }
}

impl Find {
    fn positions(self, request: &[&[u8]], begin: usize) -> Option<impl Iterator<Item = usize>> {
        let available = request.len().checked_sub(begin)?;
        let (first, end, step) = match self {
            Self::Range { last: last @ 0.., step, .. } => (begin, begin + last as usize + 1, step),
            Self::Range { last, step, share } => {
                (begin, (begin + available / share.max(1)).checked_add_signed(last + 1)?, step)
            }
            Self::Counted { step } => {
                let count = usize::try_from(parse_int(request.get(begin)?)?).ok()?;
                (begin + 1, count.checked_mul(step)?.checked_add(begin + 1)?, step)
            }
        };
        (end <= request.len()).then(|| (first..end).step_by(step))
    }
}

impl Command {
    /// A key spec with variable flags gives the most that its command can do. Options decide what it does.
    #[inline]
    pub fn narrow_key_flags(&self, request: &[&[u8]], flags: u32) -> u32 {
        const CONDITIONS: &[&str] = &["ifeq", "ifne", "ifdeq", "ifdne"];
        if flags & VARIABLE == 0 {
            return flags;
        }
        let options = request.get(self.arity.unsigned_abs() as usize..).unwrap_or_default();
        let has = |names: &[&str]| {
            options.iter().any(|option| names.iter().any(|name| option.eq_ignore_ascii_case(name.as_bytes())))
        };
        match self.name {
            "set" if !has(&["get"]) => UPDATE | if has(CONDITIONS) { RW } else { OW },
            "delex" => DELETE | if has(CONDITIONS) { RW } else { RM },
            "bitfield" if only_gets_fields(options) => RO | ACCESS,
            _ => flags & !VARIABLE,
        }
    }
}

fn only_gets_fields(mut operations: &[&[u8]]) -> bool {
    while let [name, rest @ ..] = operations {
        operations = match (&*Keyword::new(name), rest) {
            (b"get", [_, _, rest @ ..]) | (b"overflow", [_, rest @ ..]) => rest,
            _ => return false,
        };
    }
    true
}
