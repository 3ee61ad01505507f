//! The keys or the channels that a selector allows.

use indexmap::IndexMap;

use super::rules::{SYNTAX, is_word};
use crate::glob;
use crate::table::flags::{ACCESS, DELETE, INSERT, UPDATE};

bitflags::bitflags! {
    /// A command that needs neither, such as `EXISTS`, may use a key that has either.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

impl Access {
    /// What it takes to use a key that has these flags in its row.
    #[inline(always)]
    pub fn needed_for(key_flags: u32) -> Self {
        let mut needed = Self::empty();
        needed.set(Self::READ, key_flags & ACCESS != 0);
        needed.set(Self::WRITE, key_flags & (INSERT | UPDATE | DELETE) != 0);
        needed
    }
}

/// Most patterns need no glob matching, which is found out once.
#[derive(Clone, Copy)]
enum Shape {
    Exact,
    /// Plain text, then `*`.
    Prefix,
    Glob,
}

impl Shape {
    fn of(pattern: &[u8]) -> Self {
        match pattern.iter().position(|byte| b"*?[\\".contains(byte)).map(|at| &pattern[at..]) {
            None => Self::Exact,
            Some(b"*") => Self::Prefix,
            Some(_) => Self::Glob,
        }
    }

    #[inline(always)]
    fn matches(self, pattern: &[u8], name: &[u8]) -> bool {
        match self {
            Self::Exact => name == pattern,
            // Prefixes are short, so a loop beats a call to `memcmp`.
            Self::Prefix => {
                let prefix = &pattern[..pattern.len() - 1];
                name.len() >= prefix.len() && prefix.iter().zip(name).all(|(wanted, byte)| wanted == byte)
            }
            Self::Glob => glob::matches(pattern, name),
        }
    }
}

#[derive(Clone, Default)]
pub struct Patterns {
    is_all: bool,
    listed: IndexMap<Box<[u8]>, (Shape, Access)>,
}

impl Patterns {
    pub fn new(is_all: bool) -> Self {
        Self { is_all, ..Self::default() }
    }

    pub fn is_all(&self) -> bool {
        self.is_all
    }

    /// `if_all` is the problem with adding to everything.
    pub fn add(&mut self, pattern: &[u8], access: Access, if_all: &'static str) -> Result<(), &'static str> {
        if self.is_all {
            return Err(if_all);
        }
        if !is_word(pattern) {
            return Err(SYNTAX);
        }
        self.listed.entry(pattern.into()).or_insert((Shape::of(pattern), access)).1 |= access;
        Ok(())
    }

    #[inline(always)]
    pub fn allow(&self, name: &[u8], needed: Access) -> bool {
        self.is_all
            || (self.listed.iter())
                .any(|(pattern, (shape, access))| access.contains(needed) && shape.matches(pattern, name))
    }

    /// Whether everything that `pattern` can match is sure to be allowed: it must be listed as it is.
    pub fn include(&self, pattern: &[u8], needed: Access) -> bool {
        self.is_all || self.listed.get(pattern).is_some_and(|(_, access)| access.contains(needed))
    }

    /// The rules that give them. `mark` is `~` for keys and `&` for channels.
    pub fn rules(&self, mark: u8) -> Vec<Vec<u8>> {
        if self.is_all {
            return vec![vec![mark, b'*']];
        }
        let rule = |pattern: &[u8], access| {
            let limit: &[u8] = match access {
                Access::READ => b"%R",
                Access::WRITE => b"%W",
                // No pattern may follow a plain `~*`.
                _ if pattern == b"*" && self.listed.len() > 1 => b"%RW",
                _ => b"",
            };
            [limit, &[mark], pattern].concat()
        };
        self.listed.iter().map(|(pattern, &(_, access))| rule(pattern, access)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_matches_as_a_glob_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |alphabet: &[u8]| -> Vec<u8> {
            (0..rng.usize(..5)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        for _ in 0..50_000 {
            let (pattern, name) = (draw(b"aaab**?[]\\"), draw(b"aaab*]"));
            let expected = glob::matches(&pattern, &name);
            assert_eq!(Shape::of(&pattern).matches(&pattern, &name), expected, "{pattern:?} {name:?}");
        }
    }
}
