//! `MONITOR`: a line for each command that runs.

use std::io::Write;

use slabline_protocol::Version;
use slabline_storage::KeyHash;

use super::{ClientKey, Context, Gates, Mode, Server, Session};
use crate::table::Command;
use crate::table::flags::{ADMIN, NO_AUTH, SKIP_MONITOR};

const KEPT_LINE_BYTES: usize = 16 * 1024;

/// Each answer of `HELLO`'s test for secrets walks its options, so a long request is not asked about.
const LAST_SHOWN_OF_HANDSHAKE: usize = 32;

#[derive(Default)]
pub struct Monitors {
    clients: Vec<ClientKey>,
    /// The client whose script is running.
    scripted: Option<ClientKey>,
    line: Vec<u8>,
}

impl Server {
    pub fn start_monitoring(&mut self, session: &mut Session) {
        session.mode |= Mode::MONITORING;
        self.monitors.clients.push(session.key);
        self.gates |= Gates::MONITORED;
    }

    pub fn stop_monitoring(&mut self, session: &mut Session) {
        if session.mode.contains(Mode::MONITORING) {
            session.mode -= Mode::MONITORING;
            self.monitors.clients.retain(|&key| key != session.key);
            self.gates.set(Gates::MONITORED, !self.monitors.clients.is_empty());
        }
    }
}

impl Context<'_> {
    /// A command is shown once it has run, so `EXEC` follows its commands. Only a script precedes its own.
    #[inline(never)]
    pub(super) fn run_monitored(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        // A blocked command was shown when it began to wait.
        let is_repeat = self.session.blocked.is_some() || self.session.mode.contains(Mode::REPLAYING);
        let outer = self.server.monitors.scripted;
        if command.is(SKIP_MONITOR) && command.group == "scripting" && !is_repeat {
            self.show(command, request);
            self.server.monitors.scripted = Some(self.session.key);
        }
        self.run(command, request, hashes);
        self.server.monitors.scripted = outer;
        if !command.is(SKIP_MONITOR | ADMIN) && !is_repeat {
            self.show(command, request);
        }
    }

    fn show(&mut self, command: &Command, request: &[&[u8]]) {
        let Server { monitors: Monitors { clients: monitors, scripted, line }, clients, now_us, .. } =
            self.server;
        let Session { key, db, peer, .. } = &*self.session;
        let [scheme, source] = match peer.address.strip_suffix(":0") {
            _ if *scripted == Some(*key) => ["", "lua"],
            Some(path) if peer.is_unix => ["unix:", path],
            _ => ["", &peer.address],
        };
        _ = write!(line, "+{}.{:06} [{db} {scheme}{source}]", *now_us / 1_000_000, *now_us % 1_000_000);
        for (position, arg) in request.iter().enumerate() {
            let is_secret = (position > LAST_SHOWN_OF_HANDSHAKE && command.is(NO_AUTH))
                || (position >= command.first_arg && (command.is_secret)(request, position));
            append_quoted(line, if is_secret { b"(redacted)" } else { arg });
        }
        line.extend_from_slice(b"\r\n");
        monitors.iter().for_each(|&monitor| clients.push(monitor, Version::Resp2, |reply| reply.raw(line)));
        line.clear();
        line.shrink_to(KEPT_LINE_BYTES);
    }
}

/// After a space, and in the form that an inline request reads back.
fn append_quoted(line: &mut Vec<u8>, arg: &[u8]) {
    line.extend_from_slice(b" \"");
    for &byte in arg {
        match byte {
            b'\x07' => line.extend_from_slice(b"\\a"),
            b'\x08' => line.extend_from_slice(b"\\b"),
            b'\'' => line.push(byte),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}
