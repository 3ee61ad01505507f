//! The ring of the latest slow commands.

use std::collections::VecDeque;

use super::Session;
use crate::config::Config;
use crate::table::Command;

pub struct SlowCommand {
    pub id: u64,
    pub unix_seconds: i64,
    pub duration_us: u64,
    /// Shortened, and without secrets.
    pub request: Vec<Vec<u8>>,
    pub client_address: String,
    pub client_name: Vec<u8>,
}

#[derive(Default)]
pub struct Slowlog {
    /// The latest is first.
    pub entries: VecDeque<SlowCommand>,
    max_len: usize,
    max_args: usize,
    max_arg_bytes: usize,
    next_id: u64,
}

impl Slowlog {
    pub(super) fn configure(&mut self, config: &Config) {
        self.max_len = config.slowlog_max_len;
        (self.max_args, self.max_arg_bytes) = (config.slowlog_max_args, config.slowlog_max_arg_bytes);
        self.entries.truncate(self.max_len);
    }

    #[cold]
    pub(super) fn record(
        &mut self,
        command: &Command,
        request: &[&[u8]],
        session: &Session,
        now_us: i64,
        duration_us: u64,
    ) {
        let shown_len = if request.len() > self.max_args { self.max_args - 1 } else { request.len() };
        let show = |position: usize| match request[position].split_at_checked(self.max_arg_bytes) {
            _ if position >= command.first_arg && (command.is_secret)(request, position) => {
                b"(redacted)".to_vec()
            }
            Some((start, rest @ [_, ..])) => {
                [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => request[position].to_vec(),
        };
        let mut shown: Vec<_> = (0..shown_len).map(show).collect();
        if shown_len < request.len() {
            shown.push(format!("... ({} more arguments)", request.len() - shown_len).into());
        }
        self.entries.push_front(SlowCommand {
            id: self.next_id,
            unix_seconds: now_us / 1_000_000,
            duration_us,
            request: shown,
            client_address: session.peer.address.clone(),
            client_name: session.name.clone(),
        });
        self.next_id += 1;
        self.entries.truncate(self.max_len);
    }
}
