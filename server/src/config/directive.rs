//! A row of the table: how one directive is found, read and changed.

use std::sync::LazyLock;

use ahash::AHashMap;

use super::Config;
use super::syntax::Syntax;
use super::table::SECTIONS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Working,
    /// Tunes internals that Slabline does not have: accepted, with no effect.
    Inert,
    /// Belongs to a feature still to come: accepted, with a warning unless it has its default.
    Coming,
    /// Ignoring it would lose data or open access, so only its default is accepted.
    Refused,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Traits: u8 {
        /// CONFIG SET cannot change it.
        const IMMUTABLE = 1;
        /// CONFIG SET needs `enable-protected-configs`.
        const PROTECTED = 1 << 1;
        /// Its value stays out of messages and logs.
        const SENSITIVE = 1 << 2;
        /// CONFIG GET shows it by name, but not for a pattern.
        const HIDDEN = 1 << 3;
        /// CONFIG does not know it.
        const FILE_ONLY = 1 << 4;
        /// Each line of a file adds to the earlier ones, and an empty value clears them.
        const CUMULATIVE = 1 << 5;
        /// Its value is lines, each spelled as in a file.
        const LINES = 1 << 6;
    }
}

/// Where a directive's value lives.
pub enum Slot {
    /// As text, with this default.
    Kept(&'static str),
    /// In a field of [`Config`], which has the default too.
    Field { get: fn(&Config) -> Vec<u8>, set: fn(&mut Config, &[u8]) -> Result<(), String> },
}

pub struct Directive {
    /// The name, then any aliases, between spaces.
    pub names: &'static str,
    pub status: Status,
    pub syntax: Syntax,
    pub slot: Slot,
    pub traits: Traits,
    #[cfg(test)]
    pub help: &'static str,
}

impl Directive {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SECTIONS.iter().flat_map(|(_title, directives)| *directives)
    }

    /// Every name and alias, with its directive.
    pub fn spellings() -> impl Iterator<Item = (&'static str, &'static Self)> {
        Self::all().flat_map(|directive| directive.names.split(' ').map(move |name| (name, directive)))
    }

    pub fn find(name: &[u8]) -> Option<(&'static str, &'static Self)> {
        static BY_NAME: LazyLock<AHashMap<&[u8], (&str, &Directive)>> =
            LazyLock::new(|| Directive::spellings().map(|found| (found.0.as_bytes(), found)).collect());
        BY_NAME.get(name).or_else(|| BY_NAME.get(&*name.to_ascii_lowercase())).copied()
    }

    pub const fn with(mut self, traits: Traits) -> Self {
        self.traits = self.traits.union(traits);
        self
    }

    pub fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    pub fn name(&self) -> &'static str {
        self.names.split_once(' ').map_or(self.names, |(name, _aliases)| name)
    }

    /// The value as CONFIG GET shows it.
    pub fn get(&self, config: &Config) -> Vec<u8> {
        match self.slot {
            Slot::Kept(default) => config.untyped.get(self.name()).cloned().unwrap_or_else(|| default.into()),
            Slot::Field { get, .. } => get(config),
        }
    }

    /// After an error, `config` is to be thrown away.
    pub fn set(&self, config: &mut Config, value: &[u8]) -> Result<(), String> {
        let value = self.syntax.normalize(value)?;
        if self.status == Status::Refused && value != self.get(&Config::default()) {
            return Err("Slabline does not have this feature yet, and it is not safe to ignore".into());
        }
        match self.slot {
            Slot::Kept(_) => {
                config.untyped.insert(self.name(), value);
                Ok(())
            }
            Slot::Field { set, .. } => set(config, &value),
        }
    }
}
