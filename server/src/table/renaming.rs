//! `rename-command`. A renamed command gets its own name back as its request is parsed, so that no
//! handler knows of the new one.

use std::borrow::Cow;

use super::{Command, TABLE, Table};

impl Table {
    /// An empty `new_name` removes the command.
    pub fn rename(&mut self, name: &[u8], new_name: &[u8]) -> Result<(), &'static str> {
        let command = self.find(name).ok_or("No such command in rename-command")?;
        self.names.remove(command.name.as_bytes());
        self.renamed.retain(|(_, renamed)| renamed.id != command.id);
        self.index_short_names();
        if self.find(new_name).is_some() {
            return Err("Target command name already exists");
        }
        if !new_name.is_empty() {
            self.renamed.push((new_name.into(), command));
        }
        Ok(())
    }

    /// The table for a log: every command's own name, and the new ones too, which a log of Redis's has.
    pub fn for_replay(&self) -> Cow<'static, Self> {
        if self.renamed.is_empty() {
            return Cow::Borrowed(&TABLE);
        }
        let renamed = self.renamed.iter().filter(|(name, _)| TABLE.find(name).is_none());
        Cow::Owned(Self { renamed: renamed.cloned().collect(), ..TABLE.clone() })
    }

    /// Each renamed command, with its new name.
    pub fn new_names(&self) -> impl Iterator<Item = (&[u8], &'static Command)> {
        self.renamed.iter().map(|(name, command)| (&**name, *command))
    }

    #[inline]
    pub(super) fn find_renamed(&self, name: &[u8]) -> Option<&'static Command> {
        self.renamed
            .iter()
            .find(|(new_name, _)| new_name.eq_ignore_ascii_case(name))
            .map(|(_, command)| *command)
    }

    /// The command's own name, if `name` is a new one.
    #[inline]
    pub fn original_name(&self, name: &[u8]) -> Option<&'static [u8]> {
        self.find_renamed(name).map(|command| command.name.as_bytes())
    }

    /// Resolves a request, which may be empty, and says whether it had to put the command's own name in it.
    #[inline(always)]
    pub fn resolve_and_restore(&self, request: &mut [&[u8]]) -> (Option<&'static Command>, bool) {
        let command = if request.is_empty() { None } else { self.resolve(request) };
        let name = command.and_then(|_| self.original_name(request[0]));
        (command, name.inspect(|name| request[0] = name).is_some())
    }

    /// How many commands clients can reach, without subcommands.
    pub fn offered_count(&self) -> usize {
        self.names.len() + self.renamed.len()
    }

    /// Whether every command is there under its own name.
    pub fn offers_all(&self) -> bool {
        self.names.len() == self.commands.len()
    }

    /// Whether clients can reach a command or subcommand, by any name.
    pub fn offers(&self, command: &Command) -> bool {
        if self.offers_all() {
            return true;
        }
        let parent = command.name.split('|').next().unwrap_or_default();
        self.names.contains_key(parent.as_bytes())
            || self.renamed.iter().any(|(_, renamed)| renamed.name == parent)
    }
}
