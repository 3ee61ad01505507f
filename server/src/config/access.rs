//! CONFIG GET and CONFIG SET, and what the log says about a config.

use std::collections::BTreeSet;

use super::Config;
use super::directive::{Directive, Status, Traits};
use crate::glob;

impl Config {
    /// The names that match any of `patterns`, once each, with their values.
    pub fn get(&self, patterns: &[&[u8]]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let reply_for = |(name, directive): (&str, &Directive)| {
            // As in Redis, a name that was spelled out comes back in the caller's letter case.
            let shown_name = patterns.iter().find_map(|&pattern| {
                if pattern.eq_ignore_ascii_case(name.as_bytes()) {
                    return Some(pattern);
                }
                let is_listed = !directive.has(Traits::HIDDEN) && has_wildcard(pattern);
                (is_listed && glob::matches_ignore_case(pattern, name.as_bytes())).then_some(name.as_bytes())
            })?;
            Some((shown_name.to_vec(), directive.get(self)))
        };
        let is_shown = |(_, directive): &(&str, &Directive)| !directive.has(Traits::FILE_ONLY);
        match patterns {
            [name] if !has_wildcard(name) => {
                Vec::from_iter(Directive::find(name).filter(is_shown).and_then(reply_for))
            }
            _ => Directive::spellings().filter(is_shown).filter_map(reply_for).collect(),
        }
    }

    /// A copy with all of the changes, or the error reply for the first that cannot be made.
    pub fn with_changes(&self, pairs: &[(&[u8], &[u8])], client_is_local: bool) -> Result<Self, String> {
        let mut changes = Vec::new();
        let mut seen = BTreeSet::new();
        for &(given, value) in pairs {
            let found = Directive::find(given).filter(|(_, directive)| !directive.has(Traits::FILE_ONLY));
            let given = String::from_utf8_lossy(given).replace(['\r', '\n'], " ");
            let (name, directive) = found.ok_or_else(|| {
                format!("ERR Unknown option or number of arguments for CONFIG SET - '{given}'")
            })?;
            if directive.has(Traits::IMMUTABLE) {
                return Err(set_failure(&given, "can't set immutable config"));
            }
            if directive.has(Traits::PROTECTED) && !self.enable_protected_configs.allows(client_is_local) {
                return Err(set_failure(&given, "can't set protected config"));
            }
            if !seen.insert(name) {
                return Err(set_failure(&given, "duplicate parameter"));
            }
            changes.push((name, directive, value));
        }
        let mut changed = self.clone();
        for (name, directive, value) in changes {
            directive.set(&mut changed, value).map_err(|reason| set_failure(name, &reason))?;
        }
        Ok(changed)
    }

    /// The lines to log at start-up about directives that were accepted but do nothing.
    pub fn notices(&self) -> Vec<(log::Level, String)> {
        let defaults = Self::default();
        let notice = |level, text: &str, applies: &dyn Fn(&Directive) -> bool| {
            let names: Vec<_> = Directive::all().filter(|row| applies(row)).map(Directive::name).collect();
            (!names.is_empty()).then(|| (level, format!("{text}: {}", names.join(", "))))
        };
        let inert =
            notice(log::Level::Info, "These directives tune Redis's internals and have no effect", &|row| {
                row.status == Status::Inert && self.untyped.contains_key(row.name())
            });
        let coming = notice(
            log::Level::Warn,
            "These directives have no effect yet, as Slabline lacks their feature",
            &|row| row.status == Status::Coming && row.get(self) != row.get(&defaults),
        );
        inert.into_iter().chain(coming).collect()
    }
}

pub fn has_wildcard(pattern: &[u8]) -> bool {
    memchr::memchr3(b'*', b'?', b'[', pattern).is_some()
}

/// The error reply for a change that CONFIG SET could not make.
pub fn set_failure(name: &str, reason: &str) -> String {
    format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")
}

pub fn is_directive(name: &[u8]) -> bool {
    Directive::find(name).is_some()
}

/// Whether this directive's value must stay out of logs.
pub fn is_sensitive(name: &[u8]) -> bool {
    Directive::find(name).is_some_and(|(_, directive)| directive.has(Traits::SENSITIVE))
}
