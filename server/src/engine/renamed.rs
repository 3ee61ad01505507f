//! How a command that `rename-command` has renamed travels in the AOF and to replicas.
//!
//! A Redis with the same config knows it only by its new name, so it goes under that. A server with another
//! config needs the original name, so a message that gives it comes first, in the same transaction.

use super::{Context, Mode, Server};
use crate::table::{Command, TABLE, Table};

const LEAD: &[u8] = b"slabline-renamed ";

pub(super) struct NewName {
    original: &'static str,
    name: Box<[u8]>,
    /// A command that only repeats its argument, and that argument.
    notice: (&'static [u8], Vec<u8>),
}

impl NewName {
    pub fn notice(&self) -> [&[u8]; 2] {
        [self.notice.0, &self.notice.1]
    }

    pub fn apply<'a>(&'a self, request: &[&'a [u8]]) -> Vec<&'a [u8]> {
        [&[&*self.name], &request[1..]].concat()
    }
}

#[derive(Default)]
pub(super) struct NewNames(Vec<NewName>);

impl NewNames {
    pub fn of(table: &Table) -> Self {
        let has_echo = table.find(b"echo").is_some_and(|command| command.name == "echo");
        let carrier = if has_echo { b"ECHO" } else { b"PING" };
        let new_names = table.new_names().map(|(name, command)| NewName {
            original: command.name,
            name: name.into(),
            notice: (carrier, [LEAD, command.name.as_bytes()].concat()),
        });
        Self(new_names.collect())
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<&NewName> {
        self.0.iter().find(|new_name| name.eq_ignore_ascii_case(new_name.original.as_bytes()))
    }
}

impl Server {
    /// Passes on a client's command that changes no data, and so has no place in the AOF.
    #[inline]
    pub fn send_to_replicas_only(&mut self, request: &[&[u8]]) {
        let Some(new_name) = self.effects.new_names.find(request[0]) else {
            return self.replication.send_aside(request);
        };
        let unit: [&[&[u8]]; 4] = [&[b"MULTI"], &new_name.notice(), &new_name.apply(request), &[b"EXEC"]];
        unit.into_iter().for_each(|request| self.replication.send_aside(request));
    }
}

/// The command that a notice says is next, given a request's command and its last argument.
#[inline]
pub(super) fn announced(carrier: &Command, message: &[u8]) -> Option<&'static Command> {
    TABLE.find(message.strip_prefix(LEAD).filter(|_| matches!(carrier.name, "echo" | "ping"))?)
}

impl Context<'_> {
    /// A replayed request under its original name, if the one before it gave that.
    #[inline]
    pub(super) fn under_original_name<'a>(&self, request: &[&'a [u8]]) -> Option<Vec<&'a [u8]>> {
        if !self.session.mode.contains(Mode::REPLAYING | Mode::MULTI) {
            return None;
        }
        let (carrier, message) = self.session.transaction.last_argument()?;
        Some([&[announced(carrier, message)?.name.as_bytes()], &request[1..]].concat())
    }
}
