//! One set of commands, keys and channels. A request must fit wholly within one of its user's selectors.

use slabline_protocol::split_words;

use super::commands::Commands;
use super::denials::Reason;
use super::patterns::{Access, Patterns};
use super::rules::SYNTAX;
use crate::args::Keyword;
use crate::engine::Topic;
use crate::table::Command;
use crate::table::flags::{NOT_KEY, PUBLISHES};

const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does \
    not have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid \
    and does not have any effect. Try 'resetchannels' to start with an empty list of channels";

/// Of several selectors' denials, the greatest is reported: it is that of the one which came nearest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub reason: Reason,
    /// Of the key or channel in the request.
    pub position: usize,
}

#[derive(Clone)]
pub struct Selector {
    pub(super) commands: Commands,
    pub(super) keys: Patterns,
    channels: Patterns,
}

impl Selector {
    pub(super) fn new(has_all_channels: bool) -> Self {
        Self {
            commands: Commands::new(false),
            keys: Patterns::new(false),
            channels: Patterns::new(has_all_channels),
        }
    }

    /// From the text between its parentheses.
    pub(super) fn parse(text: &[u8], has_all_channels: bool) -> Result<Self, &'static str> {
        let mut selector = Self::new(has_all_channels);
        split_words(text).or(Err(SYNTAX))?.iter().try_for_each(|rule| selector.apply(rule))?;
        Ok(selector)
    }

    pub(super) fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match (&*Keyword::new(rule), rule) {
            (b"allkeys" | b"~*", _) => self.keys = Patterns::new(true),
            (b"resetkeys", _) => self.keys = Patterns::new(false),
            (b"allchannels" | b"&*", _) => self.channels = Patterns::new(true),
            (b"resetchannels", _) => self.channels = Patterns::new(false),
            // Valkey writes this for every user. Its rules that take databases away are refused.
            (b"alldbs", _) => {}
            (b"allcommands", _) => self.commands = Commands::new(true),
            (b"nocommands", _) => self.commands = Commands::new(false),
            (_, [b'~', pattern @ ..]) => self.keys.add(pattern, Access::all(), AFTER_ALL_KEYS)?,
            (_, [b'%', ..]) if self.keys.is_all() => return Err(AFTER_ALL_KEYS),
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let access = match &*Keyword::new(parts.next().unwrap_or_default()) {
                    b"r" => Access::READ,
                    b"w" => Access::WRITE,
                    b"rw" | b"wr" => Access::all(),
                    _ => return Err(SYNTAX),
                };
                self.keys.add(parts.next().unwrap_or_default(), access, AFTER_ALL_KEYS)?;
            }
            (_, [b'&', pattern @ ..]) => self.channels.add(pattern, Access::all(), AFTER_ALL_CHANNELS)?,
            (_, [sign @ (b'+' | b'-'), name @ ..]) => self.commands.apply(name, *sign == b'+')?,
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    pub(super) fn allows_everything(&self) -> bool {
        self.commands.is_all() && self.keys.is_all() && self.channels.is_all()
    }

    pub(super) fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        match topic {
            Topic::Pattern => self.channels.include(name, Access::empty()),
            Topic::Channel | Topic::Shard => self.channels.allow(name, Access::empty()),
        }
    }

    /// The short way for the usual request, which has one key. If false, only [`Self::check`] can tell.
    #[inline(always)]
    pub(super) fn plainly_allows(&self, command: &Command, request: &[&[u8]]) -> bool {
        let allows = |key: &&[u8]| self.keys.allow(key, Access::needed_for(command.keys[0].flags));
        self.commands.contain(command)
            && command.channels.is_none()
            && command.only_key.is_some_and(|at| request.get(at).is_some_and(allows))
    }

    pub(super) fn check(&self, command: &Command, request: &[&[u8]]) -> Result<(), Denial> {
        let deny = |reason, position: Option<usize>| {
            position.map_or(Ok(()), |position| Err(Denial { reason, position }))
        };
        deny(Reason::Command, (!self.commands.allow(command, request)).then_some(0))?;
        deny(Reason::Key, self.forbidden_key(command, request))?;
        deny(Reason::Channel, self.forbidden_channel(command, request))
    }

    fn forbidden_key(&self, command: &Command, request: &[&[u8]]) -> Option<usize> {
        if self.keys.is_all() {
            return None;
        }
        let mut forbidden = None;
        let mut check = |position: usize, flags: u32| {
            let needed = Access::needed_for(command.narrow_key_flags(request, flags));
            if forbidden.is_none() && flags & NOT_KEY == 0 && !self.keys.allow(request[position], needed) {
                forbidden = Some(position);
            }
        };
        // A malformed request should fail by itself, but whatever looks like a key in it is checked too.
        if !command.locate_keys(request, &mut check) {
            command
                .keys
                .iter()
                .for_each(|spec| _ = spec.locate(request, |position| check(position, spec.flags)));
        }
        forbidden
    }

    fn forbidden_channel(&self, command: &Command, request: &[&[u8]]) -> Option<usize> {
        let (topic, end) = (command.channels?, if command.is(PUBLISHES) { 2 } else { request.len() });
        (1..end).find(|&position| !self.allows_channel(topic, request[position]))
    }

    /// The rules for its commands, keys and channels, as `ACL GETUSER` names them.
    pub fn fields(&self) -> [(&'static str, Vec<Vec<u8>>); 3] {
        [
            ("commands", self.commands.rules()),
            ("keys", self.keys.rules(b'~')),
            ("channels", self.channels.rules(b'&')),
        ]
    }

    /// The rules that give it, whatever `acl-pubsub-default` says.
    pub(super) fn rules(&self) -> Vec<Vec<u8>> {
        let [commands, keys, channels] = self.fields().map(|(_, rules)| rules);
        let reset = Vec::from_iter((!self.channels.is_all()).then(|| b"resetchannels".to_vec()));
        [keys, reset, channels, commands].concat()
    }

    /// The rule that adds it to a user.
    pub(super) fn as_rule(&self) -> Vec<u8> {
        let spell = |rule: Vec<u8>| {
            let is_misread = rule.ends_with(b")") || rule.iter().any(|byte| b"\"'".contains(byte));
            if is_misread { format!("\"{}\"", rule.escape_ascii()).into() } else { rule }
        };
        [b"(", &self.rules().into_iter().map(spell).collect::<Vec<_>>().join(&b' ')[..], b")"].concat()
    }
}
