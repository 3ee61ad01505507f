//! The server without its sockets: it is handed bytes and the time, and leaves replies in each client.

mod admission;
mod batch;
mod blocking;
mod changes;
mod client;
mod clients;
mod configuring;
mod connecting;
mod context;
mod dispatch;
mod effects;
mod following;
pub mod gather;
mod hot_keys;
mod input;
mod key_clients;
mod key_limits;
mod key_rules;
pub mod latency;
mod leases;
mod long_reply;
mod monitor;
mod notifications;
mod pause;
mod pubsub;
mod renamed;
mod replay;
mod sharded;
pub mod slowlog;
pub mod stats;
mod tags;
mod tasks;
mod tracking;
mod transaction;
mod turn;

use std::sync::Arc;

use slabline_persistence::disk::Disk;
use slabline_storage::Store;

pub use admission::{Busy, Gates, LOADING};
pub use blocking::Wait;
pub use client::{Client, Mode, Peer, Service, Session};
pub use clients::{ClientKey, Clients};
pub use connecting::TOO_MANY_CLIENTS;
pub use context::{Context, ReplyStored, Source};
pub use effects::Effects;
pub use input::Input;
pub use key_rules::SavedRules;
pub use leases::Lease;
pub use long_reply::{ReplyLater, Task};
pub use pubsub::Topic;
pub use replay::Replayer;
use slowlog::Slowlog;
use stats::Stats;
pub(crate) use tasks::elapses;
pub use tracking::{Scope, Tracker};
pub use turn::Progress;

use crate::config::Config;
use crate::durability::{Durability, Wake};
use crate::net::Listeners;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::stopwatch::Stopwatch;

/// The store and the server at work. It only borrows them, so that a long script can let the loop in again.
pub struct Engine<'a> {
    pub store: &'a mut Store,
    pub server: &'a mut Server,
    pub sockets: &'a mut dyn Sockets,
}

/// The little that commands need of the network.
pub trait Sockets {
    /// False if the client has hung up, even if the loop has not heard yet.
    fn is_connected(&mut self, client: ClientKey) -> bool;

    /// Gives ready connections one turn, without waiting.
    fn serve_while_busy(&mut self, store: &mut Store, server: &mut Server);

    /// Makes a client of a connection to a primary.
    fn adopt(&mut self, socket: socket2::Socket, server: &mut Server) -> std::io::Result<ClientKey>;

    /// Sends some of a client's output outside its turn, and says how much.
    fn send_now(&mut self, client: ClientKey, store: &mut Store, server: &mut Server) -> usize;

    /// Lets the system gather a client's output into fewer packets.
    fn allow_delay(&mut self, client: ClientKey);
}

/// For an engine that is driven by hand.
pub struct NoSockets;

impl Sockets for NoSockets {
    fn is_connected(&mut self, _: ClientKey) -> bool {
        true
    }

    fn serve_while_busy(&mut self, _: &mut Store, _: &mut Server) {}

    fn adopt(&mut self, _: socket2::Socket, _: &mut Server) -> std::io::Result<ClientKey> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn send_now(&mut self, _: ClientKey, _: &mut Store, _: &mut Server) -> usize {
        0
    }

    fn allow_delay(&mut self, _: ClientKey) {}
}

/// All that commands can reach besides the store and their own client.
pub struct Server {
    pub config: Config,
    pub clients: Clients,
    pub effects: Effects,
    pub stats: Stats,
    pub slowlog: Slowlog,
    pub denials: crate::acl::DenialLog,
    pub latency: latency::LatencyMonitor,
    pub hot_keys: hot_keys::HotKeys,
    pub stopwatch: Stopwatch,
    /// Absent when the engine is driven without sockets.
    pub listeners: Option<Listeners>,
    /// Unix time, read once for each batch of commands.
    pub now_us: i64,
    pub started_us: i64,
    /// What the process had allocated before it held any data.
    pub startup_bytes: usize,
    pub run_id: String,
    pub durability: Durability,
    pub replication: Replication,
    /// The commands under the names that a primary uses.
    replay_table: std::rc::Rc<std::borrow::Cow<'static, crate::table::Table>>,
    pub gates: Gates,
    pub blocking: blocking::Blocking,
    pub watchers: transaction::Watchers,
    pub leases: leases::Leases,
    /// When a delayed `flush_all` empties database 0.
    pub flush_due_ms: Option<i64>,
    pub pubsub: pubsub::PubSub,
    notifications: notifications::Notifications,
    monitors: monitor::Monitors,
    pub scripting: Scripting,
    pub tracking: tracking::Tracking,
    pub busy: Option<Busy>,
    /// Asks the script that is busy to stop.
    pub kill_script: bool,
    /// Whether anybody follows what commands do.
    has_listeners: bool,
    changed_rules: key_rules::ChangedRules,
    /// The flags of the commands that key rules may refuse.
    limited_flags: u32,
    /// How many transactions and scripts are running, one inside the other.
    atomic_depth: usize,
    postponed: Vec<ClientKey>,
    pause_end_us: Option<i64>,
    spare_transaction: transaction::Transaction,
    group: turn::Group,
    tasks: tasks::Schedule,
    /// `slowlog-log-slower-than`, on the stopwatch.
    slow_ticks: u64,
}

impl Server {
    /// An empty store, and the server for it. Its files are on `disk`, and `wake` interrupts the loop's sleep.
    pub fn new(config: Config, now_us: i64, disk: Arc<dyn Disk>, wake: Wake) -> (Store, Self) {
        let mut store = Store::new(config.databases);
        let mut server = Self {
            durability: Durability::new(disk, wake, now_us / 1000),
            replication: Replication::default(),
            replay_table: config.commands.for_replay().into(),
            effects: Effects::new(&config.commands),
            changed_rules: key_rules::ChangedRules::none_since(&config.key_rules),
            config,
            clients: Clients::default(),
            stats: Stats::new(),
            slowlog: Slowlog::default(),
            denials: Default::default(),
            latency: Default::default(),
            hot_keys: Default::default(),
            stopwatch: Stopwatch::new(),
            listeners: None,
            now_us,
            started_us: now_us,
            startup_bytes: 0,
            run_id: crate::replication::random_id(),
            gates: Gates::empty(),
            blocking: Default::default(),
            watchers: Default::default(),
            leases: Default::default(),
            flush_due_ms: None,
            pubsub: Default::default(),
            notifications: Default::default(),
            monitors: Default::default(),
            scripting: Scripting::default(),
            tracking: Default::default(),
            busy: None,
            kill_script: false,
            has_listeners: false,
            limited_flags: 0,
            atomic_depth: 0,
            postponed: Vec::new(),
            pause_end_us: None,
            spare_transaction: Default::default(),
            group: Default::default(),
            tasks: Default::default(),
            slow_ticks: u64::MAX,
        };
        server.apply_config(&mut store);
        server.set_time(now_us, &mut store);
        (store, server)
    }

    /// For the store, time stands still during a script.
    #[inline]
    pub fn set_time(&mut self, now_us: i64, store: &mut Store) {
        self.now_us = now_us;
        if self.busy.is_none() {
            store.set_time(now_us / 1000);
        }
    }

    #[inline]
    pub fn now_ms(&self) -> i64 {
        self.now_us / 1000
    }
}
