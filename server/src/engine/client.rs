//! One client: what it has sent, what it is owed, and the state of its conversation.

use std::sync::Arc;

use slabline_persistence::log::Staged;
use slabline_protocol::Reply;

use super::blocking::Blocked;
use super::clients::ClientKey;
use super::input::Input;
use super::pubsub::Subscriptions;
use super::transaction::Transaction;
use super::turn::Progress;
use crate::acl::User;
use crate::config::{Config, OutputLimit};
use crate::error::Error;
use crate::replication::Introduction;
use crate::table::Command;

#[derive(Default)]
pub struct Client {
    pub session: Session,
    pub input: Input,
    pub reply: Reply,
}

impl Client {
    /// The bytes of its buffers.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.input.memory_bytes() + self.reply.memory_bytes() + self.session.memory_bytes()
    }
}

/// The other end of a connection.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// `ip:port`, or `path:0` on a Unix socket.
    pub address: String,
    pub local_address: String,
    pub descriptor: i32,
    /// On loopback or a Unix socket.
    pub is_local: bool,
    pub is_unix: bool,
    pub service: Service,
}

/// What is spoken on a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Service {
    #[default]
    Plain,
    Tls,
    Memcached,
}

bitflags::bitflags! {
    /// States that change how a client's commands are handled. An ordinary client is in none,
    /// so one test lets its commands straight through.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Mode: u32 {
        const UNAUTHENTICATED = 1;
        /// Runs no more commands, and is closed once its replies are sent.
        const CLOSING = 1 << 1;
        /// Is closed without sending anything more.
        const KILLED = 1 << 2;
        const MULTI = 1 << 3;
        /// Its command waits for a key, or for the server's own work.
        const BLOCKED = 1 << 4;
        /// Its next command waits for a gate to open.
        const POSTPONED = 1 << 5;
        /// It is the log, whose commands were admitted when they first ran.
        const REPLAYING = 1 << 6;
        const SUBSCRIBED = 1 << 7;
        const NO_REPLIES = 1 << 8;
        const SKIP_REPLY = 1 << 9;
        /// Its next request is away, while its value is written to the log's disk.
        const STAGING = 1 << 20;
        /// It is sent the stream of replication, and no replies.
        const REPLICA = 1 << 10;
        /// It is the link to this server's primary.
        const PRIMARY = 1 << 11;
        const MONITORING = 1 << 12;
        const TRACKING = 1 << 16;
        /// `CLIENT CACHING` has marked its next command or transaction.
        const CACHING = 1 << 17;
        /// Its user may not do everything.
        const RESTRICTED = 1 << 27;

        const SILENT = Self::NO_REPLIES.bits() | Self::SKIP_REPLY.bits();
        /// No command runs in these.
        const HALTED = Self::CLOSING.bits() | Self::KILLED.bits() | Self::BLOCKED.bits() | Self::POSTPONED.bits();
    }
}

#[derive(Default)]
pub struct Session {
    /// Never reused, unlike `key`.
    pub id: u64,
    pub key: ClientKey,
    pub peer: Peer,
    pub mode: Mode,
    /// None for the log, which may do everything.
    pub user: Option<Arc<User>>,
    pub progress: Progress,
    pub db: usize,
    pub transaction: Transaction,
    pub subscriptions: Subscriptions,
    pub blocked: Option<Box<Blocked>>,
    /// What it takes to remember the keys that it watches or waits on, and the prefixes that it tracks.
    pub interest_bytes: usize,
    pub introduction: Option<Box<Introduction>>,
    /// The first error of a replay.
    pub replay_error: Option<Error>,
    /// It takes its turns alone, since the rest of a group could not be served during a long script.
    pub runs_scripts: bool,
    /// Whether it is listed to be given a turn.
    pub is_woken: bool,
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    pub no_evict: bool,
    pub no_touch: bool,
    pub connected_ms: i64,
    pub last_active_ms: i64,
    pub last_command: Option<&'static Command>,
    pub commands_run: u64,
    pub bytes_received: u64,
    pub bytes_sent: u64,
    /// Input that is waiting to be run, and the memory that holds it, as of the last read.
    pub input_len: usize,
    pub input_memory_bytes: usize,
    /// Its replies are held until the log has reached this offset.
    pub awaited_offset: u64,
    /// It took the store further past its limit, and waits until the excess is back down to this.
    pub awaited_excess_bytes: Option<usize>,
    /// It made a snapshot that is already behind save more, and waits for that to catch up.
    pub awaits_snapshot: bool,
    /// What came of staging the value of its next request.
    pub staged: Option<Option<Box<Staged>>>,
    /// Since when its output has been past the soft limit.
    pub over_soft_limit_ms: Option<i64>,
    /// Its share of [`super::Clients::memory_bytes`].
    pub counted_bytes: usize,
}

impl Session {
    /// The bytes that it makes the server keep, besides its input and output.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.transaction.memory_bytes() + self.subscriptions.memory_bytes + self.interest_bytes
    }

    #[inline]
    pub fn output_limit<'a>(&self, config: &'a Config) -> &'a OutputLimit {
        let limits = &config.output_limits;
        match self.mode {
            // What a replica has yet to get is in the backlog, which has bounds of its own.
            mode if mode.intersects(Mode::REPLICA | Mode::PRIMARY) => {
                &OutputLimit { hard_bytes: 0, soft_bytes: 0, soft_secs: 0 }
            }
            mode if mode.contains(Mode::SUBSCRIBED) => &limits.pubsub,
            _ => &limits.normal,
        }
    }

    #[inline]
    pub fn needs_password(&self, config: &Config) -> bool {
        self.mode.contains(Mode::UNAUTHENTICATED) && config.users.require_login()
    }

    #[inline]
    pub fn speaks_memcached(&self) -> bool {
        self.peer.service == Service::Memcached
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        self.mode.intersects(Mode::CLOSING | Mode::KILLED)
    }
}

#[test]
fn no_two_modes_share_a_bit() {
    let modes = <Mode as bitflags::Flags>::FLAGS.iter().filter(|mode| mode.value().bits().is_power_of_two());
    assert_eq!(modes.count(), Mode::all().bits().count_ones() as usize);
}
