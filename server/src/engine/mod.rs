//! The server without its sockets: it is handed bytes and the time, and leaves replies in each client.

mod batch;
mod client;
mod clients;
mod context;
mod dispatch;
mod effects;
mod input;
pub mod slowlog;
pub mod stats;
mod tasks;
mod turn;

pub use client::{Client, Mode, Peer, Session};
pub use clients::{ClientKey, Clients};
pub use context::{Context, ReplyStored, Source};
pub use effects::Effects;
pub use input::Input;
use slabline_storage::{PackedLimits, Settings, Store};
use slowlog::Slowlog;
use stats::Stats;
pub use turn::Progress;

use crate::config::Config;
use crate::net::Listeners;
use crate::stopwatch::Stopwatch;
use crate::system;

pub struct Engine {
    pub store: Store,
    pub server: Server,
    group: turn::Group,
    tasks: tasks::Schedule,
}

/// All that commands can reach besides the store and their own client.
pub struct Server {
    pub config: Config,
    pub clients: Clients,
    pub effects: Effects,
    pub stats: Stats,
    pub slowlog: Slowlog,
    pub stopwatch: Stopwatch,
    /// Absent when the engine is driven without sockets.
    pub listeners: Option<Listeners>,
    /// Unix time, read once for each batch of commands.
    pub now_us: i64,
    pub started_us: i64,
    pub run_id: String,
    pub stopping: bool,
    /// `slowlog-log-slower-than`, on the stopwatch.
    slow_ticks: u64,
}

impl Engine {
    pub fn new(config: Config, now_us: i64) -> Self {
        let mut store = Store::new(config.databases);
        let mut server = Server {
            config,
            clients: Clients::default(),
            effects: Effects::default(),
            stats: Stats::new(),
            slowlog: Slowlog::default(),
            stopwatch: Stopwatch::new(),
            listeners: None,
            now_us,
            started_us: now_us,
            run_id: std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect(),
            stopping: false,
            slow_ticks: u64::MAX,
        };
        server.apply_config(&mut store);
        store.set_time(now_us / 1000);
        Self { store, server, group: turn::Group::default(), tasks: tasks::Schedule::default() }
    }

    #[inline]
    pub fn set_time(&mut self, now_us: i64) {
        self.server.now_us = now_us;
        self.store.set_time(now_us / 1000);
    }

    /// Admits a connection, or gives the error to send before closing it.
    pub fn connect(&mut self, peer: Peer) -> Result<ClientKey, &'static str> {
        let Server { config, clients, stats, .. } = &mut self.server;
        let refusal = if clients.len() >= config.maxclients {
            Some(TOO_MANY_CLIENTS)
        } else {
            (config.protected_mode && config.requirepass.is_empty() && !peer.is_local).then_some(PROTECTED)
        };
        if let Some(refusal) = refusal {
            stats.rejected_connections += 1;
            return Err(refusal);
        }
        stats.connections_received += 1;
        let mode = if config.requirepass.is_empty() { Mode::empty() } else { Mode::UNAUTHENTICATED };
        Ok(clients.add(peer, mode, self.store.now_ms()))
    }

    /// Forgets a client that was checked out.
    pub fn disconnect(&mut self, client: Box<Client>) {
        self.server.clients.remove(&client);
        let bytes = client.memory_bytes();
        self.store.reclaimer().discard_buffer(client, bytes);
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
        if let Some(listeners) = &mut self.listeners {
            listeners.rebind(&self.config, &config)?;
        }
        self.config = config;
        self.apply_config(store);
        Ok(())
    }

    fn apply_config(&mut self, store: &mut Store) {
        let config = &self.config;
        store.configure(Settings {
            memory_limit_bytes: if config.maxmemory == 0 { usize::MAX } else { config.maxmemory as usize },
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
        });
        let slower_than_us = u64::try_from(config.slowlog_log_slower_than_us);
        self.slow_ticks = slower_than_us.map_or(u64::MAX, |us| self.stopwatch.ticks_in(us));
        self.slowlog.set_max_len(config.slowlog_max_len);
        // Without a budget, one request that names a value many times could exhaust the machine.
        let default_budget =
            || (system::physical_memory_bytes() / 4).max(2 * config.client_query_buffer_limit);
        self.clients
            .set_budget(config.client_memory_budget().map_or_else(default_budget, |bytes| bytes as usize));
        log::set_max_level(config.log_filter());
    }
}
