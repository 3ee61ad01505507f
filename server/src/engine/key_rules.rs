//! Key rules that `KEYRULE` has changed. They belong to the data, as functions do: a snapshot has a named field
//! for each, and the AOF and replicas get an `ECHO`. Redis and Valkey pass over both.
//!
//! A change overrides the config's rule for its prefix, and is stored with the rule that it overrode. So a start
//! can tell that the config has been edited since, and then the config wins.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use slabline_persistence::rdb::{Element, Record, Writer};
use slabline_storage::{KeyRule, KeyRules, Store};

use super::{Context, Mode, Server};

const LEAD: &[u8] = b"slabline-key-rule ";
const CHANGE_FIELD: &[u8] = b"slabline-key-rule";
/// Tells a snapshot that has no changes from one whose writer knows of none.
const COUNT_FIELD: &[u8] = b"slabline-key-rules";

pub(super) struct ChangedRules {
    /// What a start would take from the config.
    configured: Arc<KeyRules>,
    prefixes: BTreeSet<Box<[u8]>>,
}

impl ChangedRules {
    pub fn none_since(configured: &Arc<KeyRules>) -> Self {
        Self { configured: Arc::clone(configured), prefixes: BTreeSet::new() }
    }
}

/// Its text is the two rules and the prefix, with spaces between. A rule is `-`, or four numbers with commas.
struct Change<'a> {
    prefix: &'a [u8],
    rule: Option<KeyRule>,
    overridden: Option<KeyRule>,
}

impl<'a> Change<'a> {
    fn text(&self) -> Vec<u8> {
        let [rule, overridden] = [&self.rule, &self.overridden].map(|rule| {
            let Some(rule) = rule else { return "-".into() };
            let [bytes, elements] = [rule.max_bytes, rule.max_elements].map(Option::unwrap_or_default);
            format!("{},{bytes},{elements},{}", rule.jitter_percent, u8::from(rule.is_spared))
        });
        [format!("{rule} {overridden} ").as_bytes(), self.prefix].concat()
    }

    fn parse(text: &'a [u8]) -> Option<Self> {
        let mut words = text.splitn(3, |&byte| byte == b' ');
        let (rule, overridden, prefix) = (words.next()?, words.next()?, words.next()?);
        let parse_rule = |word: &[u8]| {
            if word == b"-" {
                return Some(None);
            }
            let numbers = word.split(|&byte| byte == b',').map(slabline_storage::parse_int);
            let numbers: Option<Vec<usize>> = numbers.map(|number| number?.try_into().ok()).collect();
            let [jitter @ ..=1000, bytes, elements, spared] = numbers?[..] else { return None };
            let [max_bytes, max_elements] = [bytes, elements].map(|limit| (limit > 0).then_some(limit));
            let (jitter_percent, is_spared) = (jitter as u32, spared > 0);
            Some(Some(KeyRule { prefix: prefix.into(), jitter_percent, max_bytes, max_elements, is_spared }))
        };
        Some(Self { prefix, rule: parse_rule(rule)?, overridden: parse_rule(overridden)? })
    }
}

fn rule_for(rules: &KeyRules, prefix: &[u8]) -> Option<KeyRule> {
    rules.find(prefix).filter(|rule| *rule.prefix == *prefix).cloned()
}

/// The changes in a snapshot. `None` if its writer knows of no such thing.
#[derive(Default)]
pub struct SavedRules(Option<Vec<Vec<u8>>>);

impl SavedRules {
    pub fn take_field(&mut self, record: &Record<'_>) {
        match record {
            Record::Aux { name: Element::Bytes(COUNT_FIELD), .. } => _ = self.0.get_or_insert_default(),
            Record::Aux { name: Element::Bytes(CHANGE_FIELD), value } => {
                self.0.get_or_insert_default().push(value.to_vec())
            }
            _ => {}
        }
    }

    pub fn write<W: Write>(&self, writer: &mut Writer<W>) -> io::Result<()> {
        let Some(changes) = &self.0 else { return Ok(()) };
        writer.aux(COUNT_FIELD, Element::Int(changes.len() as i64))?;
        changes.iter().try_for_each(|text| writer.aux(CHANGE_FIELD, Element::Bytes(text)))
    }

    fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.0.iter().flatten().filter_map(|text| Change::parse(text))
    }
}

impl Server {
    fn text_of_change(&self, prefix: &[u8]) -> Vec<u8> {
        let (rule, overridden) =
            (rule_for(&self.config.key_rules, prefix), rule_for(&self.changed_rules.configured, prefix));
        Change { prefix, rule, overridden }.text()
    }

    /// [`Self::apply_config`] must follow.
    fn override_rule(&mut self, prefix: &[u8], rule: Option<KeyRule>) {
        let ChangedRules { configured, prefixes } = &mut self.changed_rules;
        if rule.is_some() || rule_for(configured, prefix).is_some() {
            prefixes.insert(prefix.into());
        } else {
            prefixes.remove(prefix);
        }
        self.config.key_rules = self.config.key_rules.with(prefix, rule).into();
    }

    /// For a change from this server's own files. [`Self::apply_config`] must follow.
    fn restore_rule(&mut self, Change { prefix, rule, overridden }: Change<'_>) {
        let configured = rule_for(&self.changed_rules.configured, prefix);
        if configured.is_some() && configured != overridden && configured != rule {
            self.override_rule(prefix, configured);
            self.changed_rules.prefixes.remove(prefix);
        } else {
            self.override_rule(prefix, rule);
        }
    }

    pub fn saved_rules(&self) -> SavedRules {
        SavedRules(Some(
            self.changed_rules.prefixes.iter().map(|prefix| self.text_of_change(prefix)).collect(),
        ))
    }

    /// For those of a snapshot that is loaded at the start.
    pub fn load_rules(&mut self, saved: &SavedRules, store: &mut Store) {
        if saved.0.is_some() {
            saved.changes().for_each(|change| self.restore_rule(change));
            self.apply_config(store);
        }
    }

    /// After a full sync, the primary's changes take the place of this server's. Redis has none to give.
    pub fn take_primarys_rules(&mut self, saved: &SavedRules, store: &mut Store) {
        if saved.0.is_some() {
            self.config.key_rules = Arc::clone(&self.changed_rules.configured);
            self.changed_rules.prefixes.clear();
            saved.changes().for_each(|change| self.override_rule(change.prefix, change.rule));
            self.apply_config(store);
        }
        // The files now hold the primary's snapshot, which says nothing of this server's config.
        for text in self.saved_rules().0.into_iter().flatten() {
            self.effects.append_alone(&[b"ECHO", &[LEAD, &text].concat()]);
            store.journal().count_write();
        }
    }

    /// Comes after `CONFIG REWRITE`, which has put the running rules in the config file.
    pub fn note_rules_rewritten(&mut self) {
        let (rules, changed) = (&self.config.key_rules, &mut self.changed_rules);
        changed.configured = Arc::clone(rules);
        changed.prefixes.retain(|prefix| rule_for(rules, prefix).is_some());
    }
}

impl Context<'_> {
    /// Adds, replaces or removes the rule for a prefix. False if there was none, and is none.
    pub fn change_key_rule(&mut self, prefix: &[u8], rule: Option<KeyRule>) -> bool {
        if rule.is_none() && rule_for(&self.server.config.key_rules, prefix).is_none() {
            return false;
        }
        self.server.override_rule(prefix, rule);
        self.server.apply_config(self.store);
        self.store.journal().count_write();
        self.log(&[b"ECHO", &[LEAD, &self.server.text_of_change(prefix)].concat()]);
        true
    }

    /// Acts on the message of an `ECHO`, if it is a change of rule and comes from the AOF or from a primary.
    #[inline]
    pub fn replay_key_rule(&mut self, message: &[u8]) -> Option<()> {
        let text = message.strip_prefix(LEAD).filter(|_| self.session.mode.contains(Mode::REPLAYING))?;
        let change = Change::parse(text)?;
        if self.session.mode.contains(Mode::PRIMARY) {
            self.change_key_rule(change.prefix, change.rule);
        } else {
            self.server.restore_rule(change);
            self.server.apply_config(self.store);
        }
        Some(())
    }
}
