//! What `ACL LOG` shows.

use std::collections::VecDeque;

/// A denial is counted with a like one among this many of the latest, if that was this recent.
const GROUPED_AMONG: usize = 10;
const GROUPED_WITHIN_MS: i64 = 60_000;

/// Clients choose these texts, so only their start is kept.
const KEPT_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Login,
    Command,
    Key,
    Channel,
    /// A certificate named no user that is on.
    Certificate,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["auth", "command", "key", "channel", "tls-cert"][self as usize]
    }
}

#[derive(PartialEq, Eq)]
pub struct Incident {
    pub reason: Reason,
    /// `toplevel`, `multi` or `lua`.
    pub context: &'static str,
    /// The command, key or channel.
    pub object: Box<[u8]>,
    pub user: Box<[u8]>,
}

pub struct Entry {
    pub id: u64,
    pub incident: Incident,
    pub count: u64,
    /// The latest client's line of `CLIENT LIST`.
    pub client: Box<[u8]>,
    pub first_ms: i64,
    pub last_ms: i64,
}

#[derive(Default)]
pub struct DenialLog {
    /// The latest is first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

pub(super) fn kept(text: &[u8]) -> Box<[u8]> {
    text[..text.len().min(KEPT_TEXT_BYTES)].into()
}

impl DenialLog {
    pub(super) fn record(&mut self, incident: Incident, client: &[u8], now_ms: i64, max_len: usize) {
        let is_like =
            |entry: &Entry| entry.incident == incident && now_ms - entry.last_ms <= GROUPED_WITHIN_MS;
        let like = self.entries.iter().take(GROUPED_AMONG).position(is_like);
        let (id, count, first_ms) = match like.and_then(|at| self.entries.remove(at)) {
            Some(entry) => (entry.id, entry.count + 1, entry.first_ms),
            None => {
                self.next_id += 1;
                (self.next_id - 1, 1, now_ms)
            }
        };
        self.entries.push_front(Entry {
            id,
            incident,
            count,
            client: kept(client),
            first_ms,
            last_ms: now_ms,
        });
        self.entries.truncate(max_len);
    }
}
