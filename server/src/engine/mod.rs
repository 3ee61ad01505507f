//! The server without its sockets: it is handed bytes and the time, and leaves replies in each client.

mod admission;
mod batch;
mod blocking;
mod changes;
mod client;
mod clients;
mod context;
mod dispatch;
mod effects;
mod following;
pub mod gather;
mod hot_keys;
mod input;
mod key_clients;
mod key_limits;
pub mod latency;
mod leases;
mod long_reply;
mod monitor;
mod notifications;
mod pause;
mod pubsub;
mod replay;
mod sharded;
pub mod slowlog;
pub mod stats;
mod tags;
mod tasks;
mod tracking;
mod transaction;
mod turn;

pub use admission::{Busy, Gates, LOADING};
pub use blocking::Wait;
pub use client::{Client, Mode, Peer, Service, Session};
pub use clients::{ClientKey, Clients};
pub use context::{Context, ReplyStored, Source};
pub use effects::Effects;
pub use input::Input;
pub use leases::Lease;
pub use long_reply::{ReplyLater, Task};
pub use pubsub::Topic;
pub use replay::Replayer;
use slabline_storage::{PackedLimits, Settings, Store};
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
use crate::system;
use slabline_persistence::disk::Disk;
use std::sync::Arc;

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
            config,
            clients: Clients::default(),
            effects: Effects::default(),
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

    /// Admits a connection, or gives the error to send before closing it.
    pub fn connect(&mut self, peer: Peer) -> Result<ClientKey, &'static str> {
        let Self { config, clients, stats, .. } = self;
        let refusal = if clients.len() >= config.maxclients {
            Some(TOO_MANY_CLIENTS)
        } else {
            (config.protected_mode && config.users.default_user().takes_any_password() && !peer.is_local)
                .then_some(PROTECTED)
        };
        if let Some(refusal) = refusal {
            stats.rejected_connections += 1;
            return Err(refusal);
        }
        stats.connections_received += 1;
        Ok(clients.add(peer, &config.users, self.now_us / 1000))
    }

    /// Adds a connection that this server has made itself, which no limit refuses.
    pub fn add_connection(&mut self, peer: Peer) -> ClientKey {
        self.clients.add(peer, &self.config.users, self.now_us / 1000)
    }

    /// Keeps a connection just until it can be told why it is refused.
    pub fn connect_to_refuse(&mut self, peer: Peer, refusal: &str) -> ClientKey {
        let key = self.add_connection(peer);
        if let Some(client) = self.clients.get_mut(key) {
            client.session.mode |= Mode::CLOSING;
            client.reply.raw(refusal.as_bytes());
        }
        key
    }

    /// Forgets a client that was checked out.
    pub fn disconnect(&mut self, mut client: Box<Client>, store: &mut Store) {
        self.forget_blocked(&mut client.session, store);
        self.unwatch(&mut client.session, store);
        self.stop_monitoring(&mut client.session);
        self.unsubscribe_all(&mut client.session, store);
        self.forget_tracker(&mut client.session, store);
        self.postponed.retain(|&key| key != client.session.key);
        self.durability.forget_client(client.session.key);
        self.forget_link(client.session.key);
        self.clients.remove(&client);
        let bytes = if client.reply.has_deferred() { usize::MAX } else { client.memory_bytes() };
        store.reclaimer().discard_buffer(client, bytes);
    }
}

pub const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";

const PROTECTED: &str = "-DENIED Slabline is running in protected mode: it has no password, so it serves only \
    connections from its own machine. Set a password with 'requirepass', or, on a network that you trust, set \
    'protected-mode no'. Either works in the config file, on the command line, or by CONFIG SET from this machine.\r\n";

impl Server {
    #[inline]
    pub fn now_ms(&self) -> i64 {
        self.now_us / 1000
    }

    /// Switches to a changed config. On an error, which is `CONFIG SET`'s reply, the old one stays.
    pub fn reconfigure(&mut self, config: Config, store: &mut Store) -> Result<(), String> {
        if config.maxclients > self.config.maxclients {
            let possible = system::allow_clients(config.maxclients);
            if possible < config.maxclients {
                let reason = format!(
                    "The operating system is not able to handle the specified number of clients, try with {possible}"
                );
                return Err(crate::config::set_failure("maxclients", &reason));
            }
        }
        self.durability.prepare_for(&self.config, &config)?;
        if let Some(listeners) = &mut self.listeners {
            listeners.rebind(&self.config, &config)?;
        }
        self.config = config;
        self.apply_config(store);
        Ok(())
    }

    pub fn apply_config(&mut self, store: &mut Store) {
        let config = &self.config;
        store.configure(Settings {
            memory_limit_bytes: if config.maxmemory == 0 || self.replication.is_replica() {
                usize::MAX
            } else {
                config.maxmemory as usize
            },
            policy: config.maxmemory_policy,
            eviction_samples: config.maxmemory_samples,
            lfu_log_factor: config.lfu_log_factor,
            lfu_decay_minutes: config.lfu_decay_minutes,
            packed: PackedLimits {
                hash_entries: config.hash_max_listpack_entries,
                hash_value_bytes: config.hash_max_listpack_value,
                set_ints: config.set_max_intset_entries,
                set_entries: config.set_max_listpack_entries,
                set_value_bytes: config.set_max_listpack_value,
                sorted_set_entries: config.zset_max_listpack_entries,
                sorted_set_value_bytes: config.zset_max_listpack_value,
                list_size: config.list_max_listpack_size,
            },
            rules: Arc::clone(&config.key_rules),
        });
        self.limited_flags = if config.key_rules.has_limits() { crate::table::flags::WRITE } else { 0 };
        let slower_than_us = u64::try_from(config.slowlog_log_slower_than_us);
        self.slow_ticks = slower_than_us.map_or(u64::MAX, |us| self.stopwatch.ticks_in(us));
        self.slowlog.set_max_len(config.slowlog_max_len);
        // Without a budget, one request that names a value many times could exhaust the machine.
        let default_budget =
            || (system::physical_memory_bytes() / 4).max(2 * config.client_query_buffer_limit);
        self.clients
            .set_budget(config.client_memory_budget().map_or_else(default_budget, |bytes| bytes as usize));
        self.renew_output_limits();
        self.notifications.configure(&self.config.notify_keyspace_events);
        self.update_listeners(store);
        self.apply_latency_threshold();
        self.update_replication_gates();
        crate::logging::configure(&self.config);
    }
}
