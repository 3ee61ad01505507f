//! The command table. One row gives a command's lookup, arity, flags, keys, prefetch, ACL categories,
//! `COMMAND` replies and reference page.

pub mod absent;
pub mod flags;
pub mod key_spec;
#[cfg(test)]
mod reference;
mod renaming;
pub mod syntax;

use std::ops::Range;
use std::sync::LazyLock;

use ahash::AHashMap;
use flags::*;
use key_spec::{Begin, Find, KeySpec};

use crate::args::{Args, Keyword};
use crate::commands::FAMILIES;
use crate::engine::{Context, Topic};
use crate::error::{Error, Outcome};

pub type Handler = fn(&mut Context<'_>, Args<'_>) -> Outcome;

/// Whether the argument at a position of a request must be kept out of logs.
pub type SecretTest = fn(&[&[u8]], usize) -> bool;

/// The positions of a request's keys, or `None` if it is malformed.
pub type KeyFinder = fn(&[&[u8]]) -> Option<Range<usize>>;

/// The commands of one module.
pub struct Family {
    /// As in `COMMAND DOCS`.
    pub group: &'static str,
    /// The ACL categories of every row, besides those that its flags imply.
    pub categories: u32,
    pub rows: &'static [Command],
}

#[derive(Clone)]
pub struct Command {
    /// In lower case; `parent|child` for a subcommand.
    pub name: &'static str,
    /// The length of a request, name included. Negative means at least that.
    pub arity: i32,
    pub flags: u32,
    pub handler: Handler,
    pub keys: &'static [KeySpec],
    /// For a command whose key specs, which clients know, are not exact. Its keys have the first one's flags.
    pub key_finder: Option<KeyFinder>,
    /// The position of a field or member, to prefetch with the keys. A negative one counts from the end.
    pub member: Option<isize>,
    /// What its arguments name, if ACL must allow them as channels. One that publishes names only one.
    pub channels: Option<Topic>,
    pub categories: u32,
    /// Hints for proxies and cluster clients.
    pub tips: &'static [&'static str],
    pub is_secret: SecretTest,
    /// The Redis version that introduced the command.
    pub since: &'static str,
    /// The arguments, as in `key [NX|XX] [EX seconds] field value [field value ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,

    // The table fills in the rest.
    pub id: usize,
    pub group: &'static str,
    /// Where the handler's arguments begin: 1, or 2 in a subcommand.
    pub first_arg: usize,
    /// The position of the only key, which spares most requests the walk over `keys`.
    pub only_key: Option<usize>,
    pub subcommands: &'static [Command],
}

pub const fn row(name: &'static str, arity: i32, flags: u32, handler: Handler) -> Command {
    Command {
        name,
        arity,
        flags,
        handler,
        keys: &[],
        key_finder: None,
        member: None,
        channels: None,
        categories: 0,
        tips: &[],
        is_secret: |_, _| false,
        since: "",
        syntax: "",
        summary: "",
        id: 0,
        group: "",
        first_arg: 1,
        only_key: None,
        subcommands: &[],
    }
}

/// A command that only groups subcommands.
pub const fn container(name: &'static str) -> Command {
    row(name, -2, 0, |cx, _| Err(Error::arity(cx.command.name)))
}

impl Command {
    pub const fn keys(self, keys: &'static [KeySpec]) -> Self {
        Self { keys, ..self }
    }

    pub const fn keys_found_by(self, finder: KeyFinder) -> Self {
        Self { key_finder: Some(finder), ..self }
    }

    pub const fn member(self, position: isize) -> Self {
        Self { member: Some(position), ..self }
    }

    pub const fn channels(self, topic: Topic) -> Self {
        Self { channels: Some(topic), ..self }
    }

    pub const fn acl(self, categories: u32) -> Self {
        Self { categories, ..self }
    }

    pub const fn tips(self, tips: &'static [&'static str]) -> Self {
        Self { tips, ..self }
    }

    pub const fn secrets(self, is_secret: SecretTest) -> Self {
        Self { is_secret, ..self }
    }

    pub const fn doc(self, since: &'static str, syntax: &'static str, summary: &'static str) -> Self {
        Self { since, syntax, summary, ..self }
    }

    #[inline(always)]
    pub fn is(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    #[inline(always)]
    pub fn accepts_len(&self, len: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        len == least || (self.arity < 0 && len > least)
    }

    #[inline(always)]
    pub fn member_position(&self, request_len: usize) -> Option<usize> {
        let position =
            usize::try_from(self.member?).ok().or_else(|| request_len.checked_add_signed(self.member?));
        position.filter(|&position| position < request_len)
    }

    /// Reports the position and flags of each key. False if the request does not fit the key specs.
    pub fn locate_keys(&self, request: &[&[u8]], mut on_key: impl FnMut(usize, u32)) -> bool {
        if let Some(find) = self.key_finder {
            return find(request).map(|keys| keys.for_each(|at| on_key(at, self.keys[0].flags))).is_some();
        }
        self.keys.iter().all(|spec| spec.locate(request, |position| on_key(position, spec.flags)))
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Command> {
        let name = Keyword::new(name);
        self.subcommands.iter().find(|child| child.name.as_bytes()[self.name.len() + 1..] == *name)
    }

    /// The row with everything that can be derived from it.
    fn completed(&self, family: &Family, id: &mut usize) -> Self {
        let is_container = self.arity == -2 && self.flags == 0;
        let mut categories = self.categories | if is_container { 0 } else { family.categories };
        for (flag, implied) in [
            (WRITE, category::WRITE),
            (READ, if categories & category::SCRIPTING == 0 { category::READ } else { 0 }),
            (ADMIN, category::ADMIN | category::DANGEROUS),
            (PUBSUB, category::PUBSUB),
            (BLOCKING, category::BLOCKING),
        ] {
            categories |= if self.is(flag) { implied } else { 0 };
        }
        let is_protected =
            ["debug", "module|load", "module|unload"].iter().any(|start| self.name.starts_with(start));
        *id += 1;
        Self {
            id: *id - 1,
            group: family.group,
            flags: self.flags
                | if self.keys.iter().all(KeySpec::is_fixed) { 0 } else { MOVABLE_KEYS }
                | if is_protected { PROTECTED } else { 0 },
            categories: categories | if self.is(FAST) { category::FAST } else { category::SLOW },
            first_arg: self.name.split('|').count(),
            only_key: match self.keys {
                [KeySpec { begin: Begin::At(at), find: Find::Range { last: 0, .. }, .. }]
                    if self.key_finder.is_none() =>
                {
                    Some(*at)
                }
                _ => None,
            },
            ..self.clone()
        }
    }
}

const SHORT_NAME_SLOTS: usize = 1024;

#[derive(Clone)]
pub struct Table {
    commands: &'static [Command],
    id_count: usize,
    /// Most names are short, and are tried as integers in this open-addressed table first.
    short_names: Box<[(u64, Option<&'static Command>); SHORT_NAME_SLOTS]>,
    names: AHashMap<&'static [u8], &'static Command>,
    /// The names that `rename-command` gave.
    renamed: Vec<(Box<[u8]>, &'static Command)>,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(Table::new);

/// A name of three to eight letters as an integer, whatever their case, and the slot to seek it from.
#[inline(always)]
fn pack(name: &[u8]) -> Option<(u64, usize)> {
    let ends = match *name {
        [first, second, third] => u64::from_le_bytes([first, second, third, 0, 0, 0, 0, 0]),
        _ if name.len() > 8 => return None,
        _ => {
            u64::from(u32::from_le_bytes(*name.first_chunk()?)) << 32
                | u64::from(u32::from_le_bytes(*name.last_chunk()?))
        }
    };
    let packed = ends | 0x2020_2020_2020_2020;
    Some((packed, (packed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize))
}

impl Table {
    fn new() -> Self {
        let rows = || FAMILIES.iter().flat_map(|family| family.rows.iter().map(move |row| (family, row)));
        let mut id_count = 0;
        let mut commands = Vec::new();
        for (family, parent) in rows().filter(|(_, row)| !row.name.contains('|')) {
            let children = rows()
                .filter(|(_, row)| row.name.split_once('|').is_some_and(|(name, _)| name == parent.name));
            let children: Vec<_> =
                children.map(|(family, child)| child.completed(family, &mut id_count)).collect();
            commands
                .push(Command { subcommands: children.leak(), ..parent.completed(family, &mut id_count) });
        }
        let commands = &*commands.leak();
        let short_names = Box::new([(0, None); SHORT_NAME_SLOTS]);
        let mut table = Self { commands, id_count, short_names, names: AHashMap::new(), renamed: Vec::new() };
        for command in commands {
            assert!(
                table.names.insert(command.name.as_bytes(), command).is_none(),
                "{} has two rows",
                command.name
            );
        }
        table.index_short_names();
        table
    }

    fn index_short_names(&mut self) {
        self.short_names.fill((0, None));
        for command in self.commands {
            let name = command.name.as_bytes();
            let is_indexed = name.iter().all(u8::is_ascii_lowercase) && self.names.contains_key(name);
            if let Some((packed, slot)) = pack(name).filter(|_| is_indexed) {
                self.short_names[self.probe(packed, slot)] = (packed, Some(command));
            }
        }
    }

    /// Every command that is not a subcommand.
    pub fn commands(&self) -> &'static [Command] {
        self.commands
    }

    /// Every command and subcommand.
    pub fn all(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.commands.iter().flat_map(|command| std::iter::once(command).chain(command.subcommands))
    }

    /// Ids are below this.
    pub fn id_count(&self) -> usize {
        self.id_count
    }

    #[inline(always)]
    fn probe(&self, packed: u64, mut slot: usize) -> usize {
        while self.short_names[slot].0 != packed && self.short_names[slot].1.is_some() {
            slot = (slot + 1) % SHORT_NAME_SLOTS;
        }
        slot
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        let short = pack(name).and_then(|(packed, slot)| self.short_names[self.probe(packed, slot)].1);
        short.filter(|command| command.name.len() == name.len()).or_else(|| self.find_any(name))
    }

    #[inline(never)]
    fn find_any(&self, name: &[u8]) -> Option<&'static Command> {
        self.names.get(&*Keyword::new(name)).copied().or_else(|| self.find_renamed(name))
    }

    /// The command or subcommand with a name such as `get` or `config|get`.
    pub fn named(&self, name: &[u8]) -> Option<&'static Command> {
        match memchr::memchr(b'|', name) {
            Some(bar) => self.find(&name[..bar])?.subcommand(&name[bar + 1..]),
            None => self.find(name),
        }
    }

    /// The command, or subcommand, that a request names.
    #[inline(always)]
    pub fn resolve(&self, request: &[&[u8]]) -> Option<&'static Command> {
        let command = self.find(request[0])?;
        match request.get(1) {
            Some(name) if !command.subcommands.is_empty() => command.subcommand(name),
            _ => Some(command),
        }
    }

    /// The error for a request that [`Self::resolve`] knows nothing of.
    #[cold]
    pub fn unknown(&self, request: &[&[u8]]) -> Error {
        const SHOWN_BYTES: usize = 128;
        fn shown(text: &[u8], limit: usize) -> &[u8] {
            let text = &text[..text.len().min(limit)];
            &text[..memchr::memchr(0, text).unwrap_or(text.len())]
        }
        if self.find(request[0]).is_some() {
            let hint = format!("'. Try {} HELP.", request[0].to_ascii_uppercase().escape_ascii());
            return Error::quoting("ERR unknown subcommand '", shown(request[1], SHOWN_BYTES), &hint);
        }
        let mut args = Vec::new();
        for arg in &request[1..] {
            let Some(room @ 1..) = SHOWN_BYTES.checked_sub(args.len()) else { break };
            args.extend([b"'", shown(arg, room), b"' "].concat());
        }
        let lead: &[u8] = if args.is_empty() { b"'" } else { b"', with args beginning with: " };
        Error::new([b"ERR unknown command '", shown(request[0], SHOWN_BYTES), lead, &args].concat())
    }
}
