//! Lists of rules, as `ACL SETUSER` and files give them, and their errors.

use std::borrow::Cow;

use crate::error::Error;

pub const SYNTAX: &str = "Syntax error";
const UNMATCHED: &str = "Unmatched parenthesis in acl selector";

/// Whether it can be written to a file as one word.
pub fn is_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}

/// Why a rule was refused. It never holds a password.
#[derive(Debug)]
pub struct RuleError {
    rule: Vec<u8>,
    problem: &'static str,
}

impl RuleError {
    pub(super) fn new(rule: &[u8], problem: &'static str) -> Self {
        let starts_word = |at: usize| at == 0 || (rule[0] == b'(' && b"( \t\"'".contains(&rule[at - 1]));
        let secret = (0..rule.len()).find(|&at| b"><#!".contains(&rule[at]) && starts_word(at));
        Self {
            rule: secret.map_or_else(|| rule.into(), |at| [&rule[..=at], b"(redacted)"].concat()),
            problem,
        }
    }

    /// For a message that may be logged. A stray word could be a password that lost its `>`.
    pub fn describe(&self) -> String {
        match self.rule.first() {
            Some(b'+' | b'-' | b'~' | b'%' | b'&') => {
                format!("Error in applying operation '{}': {}", self.rule.escape_ascii(), self.problem)
            }
            _ => self.problem.into(),
        }
    }
}

impl From<RuleError> for Error {
    fn from(RuleError { rule, problem }: RuleError) -> Self {
        if problem == UNMATCHED {
            Self::quoting(&format!("ERR {UNMATCHED} starting at '"), &rule, "'.")
        } else {
            Self::quoting("ERR Error in ACL SETUSER modifier '", &rule, &format!("': {problem}"))
        }
    }
}

/// Makes one rule of each selector that is spread over several words.
pub fn join_selectors<'a>(mut words: &[&'a [u8]]) -> Result<Vec<Cow<'a, [u8]>>, RuleError> {
    let mut rules = Vec::new();
    while let [first, ..] = *words {
        let last = if first.starts_with(b"(") {
            words.iter().position(|word| word.ends_with(b")"))
        } else {
            Some(0)
        };
        let (rule, rest) = words.split_at(last.ok_or_else(|| RuleError::new(first, UNMATCHED))? + 1);
        rules.push(if rule.len() == 1 { first.into() } else { rule.join(&b' ').into() });
        words = rest;
    }
    Ok(rules)
}
