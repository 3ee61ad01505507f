//! The commands that a selector allows.

use indexmap::{IndexMap, IndexSet};

use super::rules::{SYNTAX, is_word};
use crate::table::flags::{NO_AUTH, category};
use crate::table::{Command, TABLE, absent};

const UNKNOWN: &str = "Unknown command or category name in ACL";

#[derive(Clone)]
pub struct Commands {
    /// A bit for each row's id.
    allowed: Box<[u64]>,
    /// Rows that are allowed only with a certain first argument, which is in lower case.
    first_args: IndexSet<(usize, Box<[u8]>)>,
    /// The rules that still count, to be shown: `@all` first, and whether each allows or forbids.
    rules: IndexMap<Vec<u8>, bool>,
}

impl Commands {
    /// All commands, or none.
    pub fn new(allows: bool) -> Self {
        let allowed = vec![if allows { u64::MAX } else { 0 }; TABLE.id_count().div_ceil(64)].into();
        Self { allowed, first_args: IndexSet::new(), rules: IndexMap::from([(b"@all".into(), allows)]) }
    }

    pub fn is_all(&self) -> bool {
        self.allowed.iter().all(|&word| word == u64::MAX)
    }

    /// Whether it is allowed whatever its arguments.
    #[inline(always)]
    pub fn contain(&self, command: &Command) -> bool {
        self.allowed[command.id / 64] >> (command.id % 64) & 1 != 0 || command.is(NO_AUTH)
    }

    pub fn allow(&self, command: &Command, request: &[&[u8]]) -> bool {
        let is_listed = |given: &&[u8]| {
            self.first_args.iter().any(|(id, arg)| *id == command.id && arg.eq_ignore_ascii_case(given))
        };
        self.contain(command) || request.get(1).is_some_and(is_listed)
    }

    /// Applies a rule that starts with `+` or `-`, given the rest of it.
    pub fn apply(&mut self, name: &[u8], allows: bool) -> Result<(), &'static str> {
        let name = name.to_ascii_lowercase();
        if name == b"@all" {
            *self = Self::new(allows);
            return Ok(());
        }
        if let Some(name) = name.strip_prefix(b"@") {
            let category = category::named(name).or(absent::is_category(name).then_some(0)).ok_or(UNKNOWN)?;
            self.set(TABLE.all().filter(|command| command.categories & category != 0), allows);
        } else if TABLE.named(&name).is_some() || absent::is_command(&name) {
            let command = TABLE.named(&name).into_iter();
            self.set(command.flat_map(|command| std::iter::once(command).chain(command.subcommands)), allows);
            self.rules
                .retain(|rule, _| !rule.strip_prefix(&*name).is_some_and(|rest| rest.starts_with(b"|")));
        } else if allows {
            self.add_first_arg(&name)?;
        } else {
            return Err(UNKNOWN);
        }
        self.rules.shift_remove(&name);
        self.rules.insert(name, allows);
        Ok(())
    }

    fn add_first_arg(&mut self, name: &[u8]) -> Result<(), &'static str> {
        let bar = memchr::memrchr(b'|', name).ok_or(UNKNOWN)?;
        let (command, arg) = (TABLE.named(&name[..bar]).ok_or(UNKNOWN)?, &name[bar + 1..]);
        if command.first_arg > 1 {
            Err("Allowing first-arg of a subcommand is not supported")
        } else if arg.is_empty() || !is_word(arg) {
            Err(SYNTAX)
        } else if !command.subcommands.is_empty() {
            Err(UNKNOWN)
        } else {
            self.first_args.insert((command.id, arg.into()));
            Ok(())
        }
    }

    fn set<'a>(&mut self, commands: impl Iterator<Item = &'a Command>, allows: bool) {
        for &Command { id, .. } in commands {
            let (word, bit) = (&mut self.allowed[id / 64], 1 << (id % 64));
            *word = if allows { *word | bit } else { *word & !bit };
            self.first_args.retain(|(other, _)| *other != id);
        }
    }

    pub fn rules(&self) -> Vec<Vec<u8>> {
        self.rules
            .iter()
            .map(|(name, &allows)| [if allows { b"+" } else { b"-" }, &name[..]].concat())
            .collect()
    }
}
