//! The words of a key rule, which the `key-rule` directive and `KEYRULE SET` share.

use std::sync::Arc;

use slabline_storage::KeyRule;

use super::Config;
use super::directive::Slot;
use super::syntax::{Syntax, integer, size};
use crate::args::Keyword;

const MAX_RULES: usize = 1000;
const MAX_PREFIX_BYTES: usize = 1024;
const MAX_JITTER_PERCENT: u32 = 1000;

/// A line for each rule. The loader sets them one by one.
pub const KEY_RULES: Slot = Slot::Field {
    get: |config| Vec::from_iter(config.key_rules.iter().map(spell)).join("\n").into(),
    set: |config, _| {
        config.key_rules = Arc::default();
        Ok(())
    },
};

fn spell(rule: &KeyRule) -> String {
    let mut words = vec![Syntax::Text.spell(&rule.prefix)];
    // A lone word would be split again when it is read.
    let needs_jitter = rule.jitter_percent > 0 || !(rule.has_limit() || rule.is_spared);
    words.extend(needs_jitter.then(|| format!("jitter {}", rule.jitter_percent)));
    let as_size = |bytes: usize| Syntax::Size(0, u64::MAX).spell(bytes.to_string().as_bytes());
    words.extend(rule.max_bytes.map(|bytes| format!("max-bytes {}", as_size(bytes))));
    words.extend(rule.max_elements.map(|count| format!("max-elements {count}")));
    words.extend(rule.is_spared.then(|| "evict no".into()));
    words.join(" ")
}

impl Config {
    /// Adds a rule, or replaces the one with the same prefix.
    pub fn set_key_rule(&mut self, prefix: &[u8], options: &[impl AsRef<[u8]>]) -> Result<(), String> {
        self.key_rules = self.key_rules.with(prefix, Some(self.parse_key_rule(prefix, options)?)).into();
        Ok(())
    }

    /// A rule that may join those that there are.
    pub fn parse_key_rule(&self, prefix: &[u8], options: &[impl AsRef<[u8]>]) -> Result<KeyRule, String> {
        if prefix.len() > MAX_PREFIX_BYTES {
            return Err(format!("a prefix may have at most {MAX_PREFIX_BYTES} bytes"));
        }
        let mut rule = KeyRule { prefix: prefix.into(), ..KeyRule::default() };
        for pair in options.chunks(2) {
            let value = pair.get(1).map_or(&[][..], AsRef::as_ref);
            match &*Keyword::new(pair[0].as_ref()) {
                b"jitter" => {
                    let percent = integer(value.strip_suffix(b"%").unwrap_or(value));
                    rule.jitter_percent = percent
                        .filter(|&percent| percent <= MAX_JITTER_PERCENT)
                        .ok_or_else(|| format!("jitter takes a percentage from 0 to {MAX_JITTER_PERCENT}"))?;
                }
                b"max-bytes" => {
                    rule.max_bytes = limit(size(value).ok_or("max-bytes takes a size, such as 64kb")?)
                }
                b"max-elements" => {
                    rule.max_elements = limit(integer(value).ok_or("max-elements takes a count")?)
                }
                b"evict" => {
                    rule.is_spared =
                        Syntax::YesNo.normalize(value).or(Err("evict takes yes or no"))? == b"no";
                }
                _ => return Err("a rule's options are jitter, max-bytes, max-elements and evict".into()),
            }
        }
        if self.key_rules.iter().filter(|other| other.prefix != rule.prefix).count() >= MAX_RULES {
            return Err(format!("there may be at most {MAX_RULES} key rules"));
        }
        Ok(rule)
    }
}

/// Zero is no limit, as in every other directive.
fn limit(number: u64) -> Option<usize> {
    (number > 0).then_some(number.min(isize::MAX as u64) as usize)
}
