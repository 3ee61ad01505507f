//! A user: how it logs in, and its selectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::rules::{RuleError, is_word, join_selectors};
use super::selector::{Denial, Selector};
use crate::args::Keyword;
use crate::table::Command;

pub const DEFAULT_USER: &[u8] = b"default";

const BAD_HASH: &str =
    "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";

/// A password's SHA-256 in hexadecimal, which is how rules spell it.
type Hash = [u8; 64];

fn hash_of(password: &[u8]) -> Hash {
    format!("{:x}", Sha256::digest(password)).into_bytes().try_into().expect("a digest has 32 bytes")
}

fn parse_hash(text: &[u8]) -> Result<Hash, &'static str> {
    let is_hex = |hash: &Hash| hash.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    text.try_into().ok().filter(is_hex).ok_or(BAD_HASH)
}

#[derive(Clone)]
pub struct User {
    pub name: Box<[u8]>,
    is_enabled: bool,
    takes_any_password: bool,
    /// Only kept to be shown: every payload is checked.
    skips_sanitizing: bool,
    pub password_hashes: IndexSet<Hash>,
    pub root: Selector,
    /// Those in parentheses.
    pub selectors: Vec<Selector>,
}

impl User {
    /// One that is off and may do nothing.
    pub fn new(name: &[u8], has_all_channels: bool) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            takes_any_password: false,
            skips_sanitizing: false,
            password_hashes: IndexSet::new(),
            root: Selector::new(has_all_channels),
            selectors: Vec::new(),
        }
    }

    pub fn check_name(name: &[u8]) -> Result<(), &'static str> {
        match name {
            [] => Err("Usernames can't be empty"),
            _ if is_word(name) => Ok(()),
            _ => Err("Usernames can't contain spaces or null characters"),
        }
    }

    /// `has_all_channels` is how new selectors start.
    pub fn with_rules(mut self, words: &[&[u8]], has_all_channels: bool) -> Result<Self, RuleError> {
        for rule in join_selectors(words)? {
            self.apply(&rule, has_all_channels).map_err(|problem| RuleError::new(&rule, problem))?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], has_all_channels: bool) -> Result<(), &'static str> {
        match (&*Keyword::new(rule), rule) {
            (b"", _) => {}
            (b"on", _) => self.is_enabled = true,
            (b"off", _) => self.is_enabled = false,
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"nopass", _) => self.forget_passwords(true),
            (b"resetpass", _) => self.forget_passwords(false),
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::new(&self.name, has_all_channels),
            (_, [b'>', password @ ..]) => self.add_password(hash_of(password)),
            (_, [b'#', hash @ ..]) => self.add_password(parse_hash(hash)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash_of(password))?,
            (_, [b'!', hash @ ..]) => self.remove_password(parse_hash(hash)?)?,
            (_, [b'(', rules @ .., b')']) => self.selectors.push(Selector::parse(rules, has_all_channels)?),
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn forget_passwords(&mut self, takes_any: bool) {
        self.password_hashes.clear();
        self.takes_any_password = takes_any;
    }

    fn add_password(&mut self, hash: Hash) {
        self.password_hashes.insert(hash);
        self.takes_any_password = false;
    }

    fn remove_password(&mut self, hash: Hash) -> Result<(), &'static str> {
        let was_there = self.password_hashes.shift_remove(&hash);
        was_there.then_some(()).ok_or("The password you are trying to remove from the user does not exist")
    }

    pub fn takes_any_password(&self) -> bool {
        self.takes_any_password
    }

    #[inline(always)]
    pub(super) fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.selectors)
    }

    pub(super) fn is_restricted(&self) -> bool {
        !self.all_selectors().any(Selector::allows_everything)
    }

    /// For a request of the right length.
    pub fn check(&self, command: &Command, request: &[&[u8]]) -> Result<(), Denial> {
        let Err(mut nearest) = self.root.check(command, request) else { return Ok(()) };
        for selector in &self.selectors {
            let Err(denial) = selector.check(command, request) else { return Ok(()) };
            nearest = nearest.max(denial);
        }
        Err(nearest)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let state = if self.is_enabled { "on" } else { "off" };
        let payloads = if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        [Some(state), self.takes_any_password.then_some("nopass"), Some(payloads)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The line that gives this user, in `ACL LIST` and in an ACL file.
    pub fn line(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.password_hashes.iter().map(|hash| [b"#", &hash[..]].concat()));
        words.extend(self.root.rules());
        words.extend(self.selectors.iter().map(Selector::as_rule));
        words.join(&b' ')
    }
}

/// All users. One of them is always the default user.
#[derive(Clone)]
pub struct Users {
    /// Shared, since every change to the config copies it.
    by_name: Arc<BTreeMap<Box<[u8]>, Arc<User>>>,
    default: Arc<User>,
}

impl Default for Users {
    fn default() -> Self {
        let rules: [&[u8]; 4] = [b"on", b"nopass", b"~*", b"+@all"];
        let default =
            Arc::new(User::new(DEFAULT_USER, true).with_rules(&rules, true).expect("they are valid"));
        Self { by_name: Arc::new([(DEFAULT_USER.into(), default.clone())].into()), default }
    }
}

impl Users {
    pub fn default_user(&self) -> &Arc<User> {
        &self.default
    }

    /// Whether a new client must log in before it can do anything.
    #[inline]
    pub fn require_login(&self) -> bool {
        !(self.default.is_enabled && self.default.takes_any_password)
    }

    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.by_name.get(name)
    }

    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &User> {
        self.by_name.values().map(|user| &**user)
    }

    pub fn insert(&mut self, user: User) {
        let user = Arc::new(user);
        if *user.name == *DEFAULT_USER {
            self.default = user.clone();
        }
        Arc::make_mut(&mut self.by_name).insert(user.name.clone(), user);
    }

    /// False if there is no such user, or it is the default one.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        name != DEFAULT_USER && Arc::make_mut(&mut self.by_name).remove(name).is_some()
    }

    /// What `requirepass` does. An empty password means that none is needed.
    pub fn set_default_password(&mut self, password: &[u8]) {
        let mut user = User::clone(&self.default);
        user.forget_passwords(true);
        if !password.is_empty() {
            user.add_password(hash_of(password));
        }
        self.insert(user);
    }

    /// For a client whose certificate stands in for a password.
    pub fn certified(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.get(name).filter(|user| user.is_enabled)
    }

    /// Hashes have one length and all are compared, so the time tells nothing of the right password.
    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        let given = hash_of(password);
        self.get(name).filter(|user| {
            let hashes = user.password_hashes.iter();
            let matches = hashes.fold(Choice::from(0), |matches, hash| matches | hash.ct_eq(&given));
            user.is_enabled && (user.takes_any_password || matches.into())
        })
    }
}
