//! One client: what it has sent, what it is owed, and the state of its conversation.

use slabline_protocol::Reply;

use super::clients::ClientKey;
use super::input::Input;
use super::turn::Progress;
use crate::config::Config;
use crate::table::Command;

pub struct Client {
    pub session: Session,
    pub input: Input,
    pub reply: Reply,
}

impl Client {
    /// The bytes of its buffers.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.input.memory_bytes() + self.reply.memory_bytes()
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
    }
}

#[derive(Default)]
pub struct Session {
    /// Never reused, unlike `key`.
    pub id: u64,
    pub key: ClientKey,
    pub peer: Peer,
    pub mode: Mode,
    pub progress: Progress,
    pub db: usize,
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
    /// Since when its output has been past the soft limit.
    pub over_soft_limit_ms: Option<i64>,
    /// Its share of [`super::Clients::memory_bytes`].
    pub counted_bytes: usize,
}

impl Session {
    #[inline]
    pub fn needs_password(&self, config: &Config) -> bool {
        self.mode.contains(Mode::UNAUTHENTICATED) && !config.requirepass.is_empty()
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        self.mode.intersects(Mode::CLOSING | Mode::KILLED)
    }
}
