//! The server's settings. One table of directives drives the config file, the command line, CONFIG and
//! `redis.conf.example`.

mod access;
mod directive;
#[cfg(test)]
mod example;
mod invocation;
mod key_rules;
mod load;
mod process;
mod replication;
mod rewrite;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;

use slabline_storage::{EvictionPolicy, KeyRules};

pub use access::{is_directive, is_sensitive, set_failure};
pub use invocation::{Invocation, USAGE};
pub use load::{ConfigError, Loader};
pub(crate) use load::{check_encoding, leading_name, lines, read_text, without_byte_order_mark};
pub use process::{LogFormat, LogLevel, LogTimestamps, OomScore, Supervised, SyslogFacility};
pub use replication::{Address, ReplicationConfig};
pub(crate) use rewrite::replace_file;
pub use syntax::size as parse_size;
pub use tls::{TlsConfig, UserField};
pub use values::{
    AppendFsync, BindAddress, ChannelDefault, ClientCertificates, ClientMemory, Exposure, OutputLimit,
    OutputLimits, SavePoint,
};
pub(crate) use values::{Choice, os_message};

use crate::acl::Users;
use crate::table::{TABLE, Table};

/// The value of every directive. The table in `table.rs` says what each one means.
#[derive(Clone)]
pub struct Config {
    /// The absolute path of the config file, if there is one.
    pub file: Option<PathBuf>,

    pub bind: Vec<BindAddress>,
    pub port: u16,
    pub unixsocket: Option<PathBuf>,
    pub unixsocketperm: u32,
    pub unixsocketgroup: Vec<u8>,
    pub bind_source_addr: Vec<u8>,
    pub socket_mark: u32,
    pub tcp_backlog: u32,
    pub tcp_keepalive_secs: u32,
    pub timeout_secs: u32,
    pub tls: TlsConfig,

    pub protected_mode: bool,
    /// As it was last set. What counts is the default user's password, in `users`.
    pub requirepass: Vec<u8>,
    pub users: Users,
    pub aclfile: Option<PathBuf>,
    pub acl_pubsub_default: ChannelDefault,
    pub acllog_max_len: usize,
    /// The commands under the names that clients use.
    pub commands: Cow<'static, Table>,
    pub enable_protected_configs: Exposure,
    pub enable_debug_command: Exposure,
    pub enable_module_command: Exposure,

    pub databases: usize,
    /// Absolute. The process does not move there; loading joins it to the other relative paths instead.
    pub dir: PathBuf,
    pub pidfile: Option<PathBuf>,
    pub logfile: Option<PathBuf>,
    pub loglevel: LogLevel,
    pub log_format: LogFormat,
    pub log_timestamps: LogTimestamps,
    pub hides_user_data: bool,
    pub syslog_enabled: bool,
    pub syslog_ident: Vec<u8>,
    pub syslog_facility: SyslogFacility,
    pub daemonize: bool,
    pub supervised: Supervised,
    pub oom_score: OomScore,
    /// For a primary, a replica, and the forks that only Redis has.
    pub oom_score_values: [i32; 3],
    pub slowlog_log_slower_than_us: i64,
    pub slowlog_max_len: usize,
    pub slowlog_max_args: usize,
    pub slowlog_max_arg_bytes: usize,
    /// A letter for each class of events.
    pub notify_keyspace_events: Vec<u8>,
    pub latency_monitor_threshold_ms: u64,
    pub latency_tracking: bool,
    pub latency_percentiles: Vec<f64>,
    pub tracking_table_max_keys: usize,

    pub maxclients: usize,
    pub maxmemory_clients: ClientMemory,
    pub proto_max_bulk_len: usize,
    pub memcached_port: u16,
    pub memcached_max_item_size: usize,
    pub client_query_buffer_limit: usize,
    pub output_limits: OutputLimits,
    pub busy_reply_threshold_ms: u64,
    pub script_memory_limit: usize,

    pub maxmemory: u64,
    pub maxmemory_policy: EvictionPolicy,
    pub maxmemory_samples: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
    pub key_rules: Arc<KeyRules>,

    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    pub list_max_listpack_size: i64,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub hll_sparse_max_bytes: usize,
    pub stream_node_max_entries: usize,

    pub save: Vec<SavePoint>,
    pub dbfilename: PathBuf,
    pub rdbcompression: bool,
    pub stop_writes_on_bgsave_error: bool,
    pub appendonly: bool,
    /// It is unset and there are no save points, so it is off unless the start finds an AOF.
    pub appendonly_follows_folder: bool,
    pub appendfsync: AppendFsync,
    pub appendfilename: PathBuf,
    pub appenddirname: PathBuf,
    pub no_appendfsync_on_rewrite: bool,
    pub auto_aof_rewrite_percentage: u32,
    pub auto_aof_rewrite_min_size: u64,
    pub aof_load_truncated: bool,
    pub aof_timestamps: bool,
    /// The options of `SHUTDOWN`.
    pub shutdown_on_sigint: Vec<u8>,
    pub shutdown_on_sigterm: Vec<u8>,

    pub replication: ReplicationConfig,

    /// The directives that were set and have no field, by name.
    untyped: BTreeMap<&'static str, Vec<u8>>,
}

impl Default for Config {
    fn default() -> Self {
        const MB: u64 = 1 << 20;
        Self {
            file: None,

            bind: vec![
                BindAddress { ip: Ipv4Addr::LOCALHOST.into(), optional: false },
                BindAddress { ip: Ipv6Addr::LOCALHOST.into(), optional: true },
            ],
            port: 6379,
            unixsocket: None,
            unixsocketperm: 0,
            unixsocketgroup: Vec::new(),
            bind_source_addr: Vec::new(),
            socket_mark: 0,
            tcp_backlog: 511,
            tcp_keepalive_secs: 300,
            timeout_secs: 0,
            tls: TlsConfig::default(),

            protected_mode: true,
            requirepass: Vec::new(),
            users: Users::default(),
            aclfile: None,
            acl_pubsub_default: ChannelDefault::None,
            acllog_max_len: 128,
            commands: Cow::Borrowed(&TABLE),
            enable_protected_configs: Exposure::No,
            enable_debug_command: Exposure::No,
            enable_module_command: Exposure::No,

            databases: 16,
            dir: std::env::current_dir().unwrap_or_else(|_| ".".into()),
            pidfile: None,
            logfile: None,
            loglevel: LogLevel::Notice,
            log_format: LogFormat::Plain,
            log_timestamps: LogTimestamps::Legacy,
            hides_user_data: false,
            syslog_enabled: false,
            syslog_ident: "redis".into(),
            syslog_facility: SyslogFacility::Local0,
            daemonize: false,
            supervised: Supervised::No,
            oom_score: OomScore::Unchanged,
            oom_score_values: [0, 200, 800],
            slowlog_log_slower_than_us: 10_000,
            slowlog_max_len: 128,
            slowlog_max_args: 32,
            slowlog_max_arg_bytes: 128,
            notify_keyspace_events: Vec::new(),
            latency_monitor_threshold_ms: 0,
            latency_tracking: true,
            latency_percentiles: vec![50.0, 99.0, 99.9],
            tracking_table_max_keys: 1_000_000,

            maxclients: 10_000,
            maxmemory_clients: ClientMemory::Bytes(0),
            proto_max_bulk_len: 512 << 20,
            memcached_port: 0,
            memcached_max_item_size: 1 << 20,
            client_query_buffer_limit: 1 << 30,
            output_limits: OutputLimits {
                normal: OutputLimit::default(),
                replica: OutputLimit { hard_bytes: 256 * MB, soft_bytes: 64 * MB, soft_secs: 60 },
                pubsub: OutputLimit { hard_bytes: 32 * MB, soft_bytes: 8 * MB, soft_secs: 60 },
            },
            busy_reply_threshold_ms: 5000,
            script_memory_limit: 512 << 20,

            maxmemory: 0,
            maxmemory_policy: EvictionPolicy::NoEviction,
            maxmemory_samples: 5,
            lfu_log_factor: 10,
            lfu_decay_minutes: 1,
            key_rules: Arc::default(),

            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            hll_sparse_max_bytes: 3000,
            stream_node_max_entries: 100,

            save: [(3600, 1), (300, 100), (60, 10_000)]
                .map(|(secs, changes)| SavePoint { secs, changes })
                .into(),
            dbfilename: "dump.rdb".into(),
            rdbcompression: true,
            stop_writes_on_bgsave_error: true,
            appendonly: true,
            appendonly_follows_folder: false,
            appendfsync: AppendFsync::EverySecond,
            appendfilename: "appendonly.aof".into(),
            appenddirname: "appendonlydir".into(),
            no_appendfsync_on_rewrite: false,
            auto_aof_rewrite_percentage: 100,
            auto_aof_rewrite_min_size: 64 * MB,
            aof_load_truncated: true,
            aof_timestamps: false,
            shutdown_on_sigint: "default".into(),
            shutdown_on_sigterm: "default".into(),

            replication: ReplicationConfig::default(),

            untyped: BTreeMap::new(),
        }
    }
}

impl Config {
    /// An item is a string too, and must be one that the log can replay.
    #[inline]
    pub fn memcached_item_limit(&self) -> usize {
        self.memcached_max_item_size.min(self.proto_max_bulk_len)
    }

    /// The bytes that all clients' buffers may hold together, unless the machine's memory is to decide.
    pub fn client_memory_budget(&self) -> Option<u64> {
        let bytes = match self.maxmemory_clients {
            ClientMemory::Bytes(bytes) => bytes,
            ClientMemory::Percent(percent) => (u128::from(self.maxmemory) * u128::from(percent) / 100) as u64,
        };
        (bytes > 0).then_some(bytes)
    }

    /// The budget when none is set. It has room for the largest request, if the memory has.
    pub fn default_client_memory_budget(&self, memory_bytes: usize) -> usize {
        self.client_query_buffer_limit.saturating_mul(2).clamp(memory_bytes / 4, memory_bytes / 2)
    }

    /// Whether a new user or selector starts with every channel.
    pub fn grants_all_channels(&self) -> bool {
        self.acl_pubsub_default == ChannelDefault::All
    }

    pub fn policy_name(&self) -> &'static str {
        self.maxmemory_policy.name()
    }
}
