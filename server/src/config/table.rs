//! Every directive of Redis 7.4, Redis 8.8 and Valkey 9.1.
//!
//! A row's first word is its [`Status`]; then come its name and aliases, its syntax, its field or
//! default, and its help. After a change, `UPDATE_DOCS=1 cargo test --lib generated` writes
//! `redis.conf.example` again.

use slabline_storage::EvictionPolicy;

use super::directive::Slot::{self, Kept};
use super::directive::{Directive, Status, Traits};
use super::key_rules::KEY_RULES;
use super::process::{LogFormat, LogLevel, LogTimestamps, OomScore, Supervised, SyslogFacility};
use super::syntax::Syntax::{self, Integer, OneOf, Size, Text, Word, Words, YesNo};
use super::syntax::{
    any_of, file_name, keyspace_events, oom_scores, percentiles, shutdown_options, unchecked,
};
use super::tls::UserField;
use super::values::{
    AppendFsync, ChannelDefault, Choice, ClientCertificates, DIR, Exposure, REQUIREPASS, SOCKET_PERMISSIONS,
    SyncLoad, Value,
};

macro_rules! row_constructors {
    ($($constructor:ident: $status:ident),*) => {$(
        const fn $constructor(names: &'static str, syntax: Syntax, slot: Slot, _help: &'static str) -> Directive {
            Directive {
                names,
                status: Status::$status,
                syntax,
                slot,
                traits: Traits::empty(),
                #[cfg(test)]
                help: _help,
            }
        }
    )*};
}

row_constructors!(working: Working, inert: Inert, coming: Coming, refused: Refused);

macro_rules! field {
    ($($field:ident).+) => {
        Slot::Field { get: |config| config.$($field).+.text(), set: |config, text| config.$($field).+.assign(text) }
    };
}

macro_rules! tls {
    ($field:ident) => {
        Slot::Field {
            get: |config| config.tls.$field.text(),
            set: |config, text| config.tls.$field.assign(text).map(|()| config.tls.revision += 1),
        }
    };
}

const IMMUTABLE: Traits = Traits::IMMUTABLE;
const PROTECTED: Traits = Traits::PROTECTED;
const SENSITIVE: Traits = Traits::SENSITIVE;
const HIDDEN: Traits = Traits::HIDDEN;
const FILE_ONLY: Traits = Traits::FILE_ONLY;

const INT_MAX: i64 = i32::MAX as i64;
const INT: Syntax = Integer(0, INT_MAX);
const POSITIVE_INT: Syntax = Integer(1, INT_MAX);
const SIGNED_INT: Syntax = Integer(i32::MIN as i64, INT_MAX);
const LONG: Syntax = Integer(0, i64::MAX);
const POSITIVE_LONG: Syntax = Integer(1, i64::MAX);
const LONG_OR_OFF: Syntax = Integer(-1, i64::MAX);
const PORT: Syntax = Integer(0, 65535);
const BYTES: Syntax = Size(0, i64::MAX as u64);
const POSITIVE_BYTES: Syntax = Size(1, i64::MAX as u64);
const MEGABYTE_OR_MORE: Syntax = Size(1 << 20, i64::MAX as u64);
const LIST: Syntax = Words(unchecked);

const YES: Slot = Kept("yes");
const NO: Slot = Kept("no");
const ZERO: Slot = Kept("0");
const EMPTY: Slot = Kept("");

#[rustfmt::skip]
pub static SECTIONS: &[(&str, &[Directive])] = &[
("Network", &[
    working("bind", LIST, field!(bind),
        "Addresses or host names to listen on. * is every IPv4 address and ::* every IPv6 one. With a \
         leading -, an address that this machine lacks is skipped."),
    working("port", PORT, field!(port), "The TCP port, or 0 for no TCP."),
    working("unixsocket", Text, field!(unixsocket), "Listen on a Unix socket at this path too.").with(IMMUTABLE),
    working("unixsocketperm", Text, SOCKET_PERMISSIONS,
        "The Unix socket's permissions in octal, such as 770. 0 leaves them to the umask.").with(IMMUTABLE),
    working("tcp-backlog", INT, field!(tcp_backlog),
        "How many connections may wait to be accepted. The kernel caps it at somaxconn.").with(IMMUTABLE),
    working("tcp-keepalive", INT, field!(tcp_keepalive_secs),
        "Seconds of silence before TCP checks that a client is still there; 0 for never."),
    working("timeout", INT, field!(timeout_secs), "Seconds after which an idle client is closed; 0 for never."),
    working("unixsocketgroup", Text, field!(unixsocketgroup), "The name of the group that owns the Unix socket.")
        .with(IMMUTABLE).with(HIDDEN),
    working("bind-source-addr", Text, field!(bind_source_addr), "The local address of outgoing connections."),
    working("socket-mark-id", Integer(0, u32::MAX as i64), field!(socket_mark),
        "A firewall mark for the listeners and their connections. It needs Linux, and CAP_NET_ADMIN.").with(IMMUTABLE),
]),
("Security", &[
    working("protected-mode", YesNo, field!(protected_mode),
        "While the default user has no password, serve only clients on loopback or the Unix socket."),
    working("requirepass", Text, REQUIREPASS, "The default user's password; empty for none.")
        .with(SENSITIVE),
    working("enable-protected-configs", OneOf(Exposure::NAMES), field!(enable_protected_configs),
        "Who may change dir and dbfilename with CONFIG SET, and so choose where files go.").with(IMMUTABLE),
    working("enable-debug-command", OneOf(Exposure::NAMES), field!(enable_debug_command), "Who may run DEBUG.")
        .with(IMMUTABLE),
    working("user", LIST, EMPTY, "A user: a name, then ACL rules. Each user has one line.").with(FILE_ONLY).with(SENSITIVE),
    working("aclfile", Text, field!(aclfile), "A file of user lines, for ACL LOAD and ACL SAVE. The config may then have none.")
        .with(IMMUTABLE),
    working("rename-command", LIST, EMPTY, "A command, then its new name, or \"\" to remove it.").with(FILE_ONLY)
        .with(SENSITIVE),
    working("acl-pubsub-default", OneOf(ChannelDefault::NAMES), field!(acl_pubsub_default),
        "Whether a new user starts with every channel or none."),
    working("acllog-max-len", LONG, field!(acllog_max_len), "How many entries ACL LOG keeps."),
    working("hide-user-data-from-log", YesNo, field!(hides_user_data),
        "Keep keys and values out of the server log, which otherwise quotes them to say where a file is damaged or \
         which replicated command failed. Scripts and DEBUG LOG can still log anything."),
]),
("Process and log", &[
    working("include", Text, EMPTY,
        "Read another config file at this point. A pattern such as conf.d/*.conf reads each match in order \
         of name.").with(FILE_ONLY),
    working("databases", Integer(1, 65_536), field!(databases), "How many databases SELECT offers, up to 65536.")
        .with(IMMUTABLE),
    working("dir", Text, DIR, "The folder for data files, and the start of relative paths. It must exist.")
        .with(PROTECTED),
    working("pidfile", Text, field!(pidfile), "A file that holds the process id while the server runs.")
        .with(IMMUTABLE),
    working("logfile", Text, field!(logfile), "The file to log to; empty for the console.").with(IMMUTABLE),
    working("loglevel", OneOf(LogLevel::NAMES), field!(loglevel), "The least important kind of message to log."),
    working("daemonize", YesNo, field!(daemonize),
        "Run in the background, unless supervised. The starting command returns once the server is ready or has failed.")
        .with(IMMUTABLE),
    working("supervised", OneOf(Supervised::NAMES), field!(supervised),
        "The service manager to tell when the server is ready. With auto, the environment decides.").with(IMMUTABLE),
    working("syslog-enabled", YesNo, field!(syslog_enabled), "Log to syslog too.").with(IMMUTABLE),
    working("syslog-ident", Text, field!(syslog_ident), "The program name in syslog.").with(IMMUTABLE),
    working("syslog-facility", OneOf(SyslogFacility::NAMES), field!(syslog_facility), "The syslog facility.").with(IMMUTABLE),
    working("log-format", OneOf(LogFormat::NAMES), field!(log_format), "The layout of log lines; legacy is plain text.")
        .with(HIDDEN),
    working("log-timestamp-format", OneOf(LogTimestamps::NAMES), field!(log_timestamps),
        "Times in the log are ISO 8601 in UTC, or with milliseconds, Unix time.").with(HIDDEN),
    working("shutdown-on-sigint", Words(shutdown_options), field!(shutdown_on_sigint), "The options of SHUTDOWN for SIGINT."),
    working("shutdown-on-sigterm", Words(shutdown_options), field!(shutdown_on_sigterm), "The options of SHUTDOWN for SIGTERM."),
    working("shutdown-timeout", INT, field!(replication.shutdown_timeout_secs), "Seconds that a shutdown waits for replicas to catch up."),
    working("oom-score-adj", OneOf(OomScore::NAMES), field!(oom_score),
        "Rank the server for Linux's OOM killer: relative to the score that it started with (or yes), or absolute."),
    working("oom-score-adj-values", Words(oom_scores), field!(oom_score_values),
        "The ranks of a primary and of a replica. The third is for Redis's forks."),
    coming("locale-collate", Text, EMPTY, "The locale by which SORT and scripts compare text."),
    coming("availability-zone", Text, EMPTY, "A zone name for clients that prefer near servers.").with(HIDDEN),
]),
("Clients", &[
    working("maxclients", Integer(1, u32::MAX as i64), field!(maxclients), "Connections beyond this many are refused."),
    working("maxmemory-clients", Text, field!(maxmemory_clients),
        "The most that all clients' buffers may hold before the largest are disconnected: a size, or a \
         share of maxmemory such as 10%. 0 means twice client-query-buffer-limit, but from a quarter to half of \
         the machine's memory, or of its cgroup's limit."),
    working("proto-max-bulk-len", MEGABYTE_OR_MORE, field!(proto_max_bulk_len), "The longest argument or string."),
    working("client-query-buffer-limit", MEGABYTE_OR_MORE, field!(client_query_buffer_limit),
        "A client with more unprocessed input than this is disconnected."),
    working("client-output-buffer-limit", LIST, field!(output_limits),
        "A class (normal, replica or pubsub), a hard size, a soft size and seconds. A client is disconnected \
         when its unsent replies pass the hard size, or stay over the soft one that long. 0 sets no limit. \
         A replica is kept instead, and what it has yet to get beyond the smaller size waits on the disk."),
    working("tracking-table-max-keys", LONG, field!(tracking_table_max_keys),
        "How many keys client-side caching may track; 0 for no limit. Past that, or past the budget of \
         maxmemory-clients, keys are invalidated at random."),
    working("notify-keyspace-events", Word(keyspace_events), field!(notify_keyspace_events),
        "Which changes to publish. K and E choose the __keyspace@ and __keyevent@ channels. The events are g generic, \
         $ string, l list, s set, h hash, z sorted set, t stream, x expired and e evicted (A is all of those), \
         n new key and m missed key. Redis's other letters are accepted and have no effect."),
    working("busy-reply-threshold lua-time-limit", LONG, field!(busy_reply_threshold_ms),
        "Milliseconds that a script runs before other clients get BUSY and it can be killed; 0 for never."),
    working("script-memory-limit", Size(1 << 20, 1 << 31), field!(script_memory_limit),
        "The memory that Lua may use, from 1mb to 2gb: compiled scripts, function libraries and a running \
         script's values. It is apart from maxmemory, and only Slabline has it."),
    coming("lua-enable-deprecated-api", YesNo, NO, "Give scripts getfenv and setfenv.").with(IMMUTABLE).with(HIDDEN),
]),
("Memory", &[
    working("maxmemory", Size(0, u64::MAX), field!(maxmemory),
        "The memory that keys, values and their index may use, not counting clients' buffers; 0 for no limit."),
    working("maxmemory-policy", OneOf(EvictionPolicy::NAMES), field!(maxmemory_policy),
        "What to evict at maxmemory: among keys with a TTL (volatile) or all keys, the least recently used \
         (lru), least often used (lfu), least recently modified (lrm), soonest to expire (ttl) or any \
         (random). With noeviction, writes that need memory fail."),
    working("maxmemory-samples", Integer(1, 64), field!(maxmemory_samples),
        "How widely eviction looks for a victim. More is slower and more exact."),
    working("key-rule", LIST, KEY_RULES,
        "A prefix, then any of: jitter PERCENT, max-bytes SIZE, max-elements N, evict no. Each rule has one line, \
         and the longest prefix wins. KEYRULE changes them at run time.").with(FILE_ONLY).with(Traits::CUMULATIVE).with(Traits::LINES),
    working("lfu-log-factor", INT, field!(lfu_log_factor),
        "How slowly a key's use counter climbs. Higher values tell very hot keys apart."),
    working("lfu-decay-time", INT, field!(lfu_decay_minutes),
        "Idle minutes that take one off a key's use counter; 0 for never."),
]),
("Monitoring", &[
    working("slowlog-log-slower-than commandlog-execution-slower-than", LONG_OR_OFF, field!(slowlog_log_slower_than_us),
        "Microseconds from which a command enters SLOWLOG. 0 records all and -1 none."),
    working("slowlog-max-len commandlog-slow-execution-max-len", LONG, field!(slowlog_max_len),
        "How many entries SLOWLOG keeps."),
    working("slowlog-entry-max-argc", Integer(2, INT_MAX), field!(slowlog_max_args), "How many arguments a SLOWLOG entry keeps."),
    working("slowlog-entry-max-string-len", POSITIVE_LONG, field!(slowlog_max_arg_bytes), "How many bytes of each argument it keeps."),
    working("latency-monitor-threshold", LONG, field!(latency_monitor_threshold_ms),
        "Milliseconds from which LATENCY records an event; 0 for never."),
    working("latency-tracking", YesNo, field!(latency_tracking), "Keep a latency histogram for each command."),
    working("latency-tracking-info-percentiles", Words(percentiles), field!(latency_percentiles),
        "The percentiles that INFO latencystats shows."),
    coming("key-memory-histograms", YesNo, NO, "Count keys by their size in memory, for INFO."),
    coming("commandlog-request-larger-than", LONG_OR_OFF, Kept("1048576"), "Bytes that make a request large.").with(HIDDEN),
    coming("commandlog-reply-larger-than", LONG_OR_OFF, Kept("1048576"), "Bytes that make a reply large.").with(HIDDEN),
    coming("commandlog-large-request-max-len", LONG, Kept("128"), "How many large requests to record.").with(HIDDEN),
    coming("commandlog-large-reply-max-len", LONG, Kept("128"), "How many large replies to record.").with(HIDDEN),
]),
("Collections", &[
    working("hash-max-listpack-entries hash-max-ziplist-entries", LONG, field!(hash_max_listpack_entries),
        "The most fields in a packed hash."),
    working("hash-max-listpack-value hash-max-ziplist-value", BYTES, field!(hash_max_listpack_value),
        "The longest field or value in a packed hash."),
    working("list-max-listpack-size list-max-ziplist-size", SIGNED_INT, field!(list_max_listpack_size),
        "The most elements in a packed list, or -1 to -5 for 4, 8, 16, 32 or 64 KB."),
    working("set-max-intset-entries", LONG, field!(set_max_intset_entries), "The most members in a packed set of integers."),
    working("set-max-listpack-entries", LONG, field!(set_max_listpack_entries), "The most members in any other packed set."),
    working("set-max-listpack-value", LONG, field!(set_max_listpack_value), "The longest member in a packed set."),
    working("zset-max-listpack-entries zset-max-ziplist-entries", LONG, field!(zset_max_listpack_entries),
        "The most members in a packed sorted set."),
    working("zset-max-listpack-value zset-max-ziplist-value", BYTES, field!(zset_max_listpack_value),
        "The longest member in a packed sorted set."),
    working("hll-sparse-max-bytes", BYTES, field!(hll_sparse_max_bytes), "The size at which a HyperLogLog turns dense."),
    inert("stream-node-max-bytes", BYTES, Kept("4096"), "The most bytes in a node of a Redis stream."),
    working("stream-node-max-entries", LONG, field!(stream_node_max_entries),
        "Trimming a stream with ~ removes a multiple of this many entries; 0 means 100."),
    coming("stream-idmp-duration", Integer(1, 86400), Kept("100"), "Seconds that a stream remembers a producer's message id."),
    coming("stream-idmp-maxsize", Integer(1, 10000), Kept("100"), "How many such ids it remembers for each producer."),
]),
("Persistence", &[
    working("save", LIST, field!(save),
        "Pairs of seconds and changes: take a snapshot once both have been reached since the last one. \
         Lines add up, and \"\" clears them.").with(Traits::CUMULATIVE),
    working("dbfilename", Word(|name| file_name("dbfilename", name)), field!(dbfilename), "The snapshot's name in dir.")
        .with(PROTECTED),
    working("rdbcompression", YesNo, field!(rdbcompression), "Compress long strings in snapshots."),
    inert("rdbchecksum", YesNo, YES, "Redis can leave the checksum out of snapshots.").with(IMMUTABLE),
    working("stop-writes-on-bgsave-error", YesNo, field!(stop_writes_on_bgsave_error),
        "Refuse writes while snapshots are failing."),
    inert("sanitize-dump-payload", OneOf(&["no", "yes", "clients"]), NO,
        "When Redis checks loaded values in depth. Slabline always does."),
    inert("rdb-version-check", OneOf(&["strict", "relaxed"]), Kept("strict"),
        "Whether to try a snapshot of an unknown version.").with(HIDDEN),
    working("appendonly", YesNo, field!(appendonly),
        "Append every write to the AOF, and replay that at start-up. Left unset, it is off if there are no save \
         points and the folder has no AOF."),
    working("appendfsync", OneOf(AppendFsync::NAMES), field!(appendfsync),
        "When the log is synced to disk: each second, before each reply, or when the kernel chooses."),
    working("appendfilename", Word(|name| file_name("appendfilename", name)), field!(appendfilename),
        "How the names of the log's files begin.").with(IMMUTABLE),
    working("appenddirname", Word(|name| file_name("appenddirname", name)), field!(appenddirname),
        "The log's folder in dir.").with(IMMUTABLE),
    working("no-appendfsync-on-rewrite", YesNo, field!(no_appendfsync_on_rewrite),
        "Do not sync the log during a snapshot or rewrite."),
    working("auto-aof-rewrite-percentage", INT, field!(auto_aof_rewrite_percentage),
        "Rewrite the log when it has grown by this much since the last rewrite; 0 for never."),
    working("auto-aof-rewrite-min-size", BYTES, field!(auto_aof_rewrite_min_size), "A smaller log is not rewritten unasked."),
    working("aof-load-truncated", YesNo, field!(aof_load_truncated), "Start even if the log's last write was cut short."),
    inert("aof-load-corrupt-tail-max-size", LONG, ZERO, "How many damaged bytes may be cut off the log's end."),
    inert("aof-use-rdb-preamble", YesNo, YES, "Begin a rewritten log with a snapshot instead of commands."),
    working("aof-timestamp-enabled", YesNo, field!(aof_timestamps),
        "Note the time in the AOF, so that redis-check-aof --truncate-to-timestamp can cut it at a moment."),
]),
("Replication", &[
    working("replicaof slaveof", LIST, field!(replication.primary), "The host and port of a primary to follow.").with(IMMUTABLE),
    working("masterauth primaryauth", Text, field!(replication.primary_password), "The password to give the primary.").with(SENSITIVE),
    working("masteruser primaryuser", Text, field!(replication.primary_user), "The user to log in as on the primary.").with(SENSITIVE),
    working("replica-read-only slave-read-only", YesNo, field!(replication.read_only), "A replica refuses its clients' writes."),
    working("replica-serve-stale-data slave-serve-stale-data", YesNo, field!(replication.serve_stale_data), "A replica answers while its link is down."),
    working("replica-priority slave-priority", INT, field!(replication.priority), "Sentinel promotes the lowest first, and never 0."),
    working("replica-announced", YesNo, field!(replication.is_announced), "Sentinel tells clients about this replica."),
    working("replica-announce-ip slave-announce-ip", Text, field!(replication.announce_ip), "The address that a replica reports as its own."),
    working("replica-announce-port slave-announce-port", PORT, field!(replication.announce_port), "The port that a replica reports as its own."),
    coming("replica-ignore-maxmemory slave-ignore-maxmemory", YesNo, YES, 
        "A replica leaves eviction to its primary, as Slabline's always does."),
    coming("replica-ignore-disk-write-errors", YesNo, NO, "A replica goes on when it cannot log a write. Slabline's waits for the disk."),
    inert("replica-full-sync-buffer-limit", BYTES, ZERO, "The writes that a Redis replica buffers during a full sync."),
    working("min-replicas-to-write min-slaves-to-write", INT, field!(replication.min_replicas), "Refuse writes with fewer healthy replicas than this."),
    working("min-replicas-max-lag min-slaves-max-lag", INT, field!(replication.max_lag_secs), "Seconds that a healthy replica may be silent."),
    working("repl-backlog-size", POSITIVE_BYTES, field!(replication.backlog_bytes), "The recent writes kept for replicas that reconnect."),
    working("repl-backlog-ttl", LONG, field!(replication.backlog_ttl_secs), "Seconds without replicas after which the backlog is freed."),
    working("repl-timeout", POSITIVE_INT, field!(replication.timeout_secs), "Seconds of silence that end a replication link."),
    working("repl-ping-replica-period repl-ping-slave-period", POSITIVE_INT, field!(replication.ping_period_secs), "Seconds between pings to replicas."),
    working("repl-disable-tcp-nodelay", YesNo, field!(replication.disable_tcp_nodelay), "Send replicas fewer packets, a little later."),
    inert("repl-diskless-sync", YesNo, YES, "Redis streams a full sync without a file, as Slabline always does."),
    working("repl-diskless-sync-delay", INT, field!(replication.sync_delay_secs), "Seconds to wait for more replicas to share a full sync."),
    working("repl-diskless-sync-max-replicas", INT, field!(replication.sync_max_replicas), "Stop that wait once this many have come."),
    working("repl-assumed-rdb-version", Integer(9, 14), field!(replication.assumed_rdb_version),
        "The newest snapshot format for a replica that does not show what it is: 10 for Redis 7.0, 11 for 7.2, 12 for 7.4."),
    working("repl-diskless-load", OneOf(SyncLoad::NAMES), field!(replication.sync_load),
        "With swapdb, a replica serves its old data during a full sync, however much memory that takes."),
    inert("rdb-del-sync-files", YesNo, NO, "Redis deletes a full sync's file when persistence is off."),
    inert("propagation-error-behavior", OneOf(&["ignore", "panic", "panic-on-replicas"]), Kept("ignore"),
        "What Redis does when a replicated or logged command fails. Slabline always stops the link, or the start."),
    refused("import-mode", YesNo, NO, "Pause expiry and eviction while a tool copies data in.").with(HIDDEN),
]),
("memcached", &[
    working("memcached-port", PORT, field!(memcached_port),
        "The port for memcached's text and meta protocols, or 0 for none. It serves database 0."),
    working("memcached-max-item-size", Size(1 << 10, 1 << 30), field!(memcached_max_item_size),
        "The longest value that a memcached client may store, up to proto-max-bulk-len."),
]),
("TLS", &[
    working("tls-port", PORT, tls!(port), "The port for TLS connections, or 0 for none."),
    working("tls-replication", YesNo, tls!(replication), "Reach the primary over TLS."),
    refused("tls-cluster", YesNo, NO, "Reach other cluster nodes over TLS."),
    working("tls-cert-file", Text, tls!(cert_file), "The server's certificate chain, in PEM."),
    working("tls-key-file", Text, tls!(key_file), "The server's private key, in PEM."),
    working("tls-key-file-pass", Text, tls!(key_file_pass), "The passphrase of the server's key.").with(SENSITIVE),
    working("tls-client-cert-file", Text, tls!(client_cert_file), "Another certificate, for outgoing connections."),
    working("tls-client-key-file", Text, tls!(client_key_file), "The private key for outgoing connections."),
    working("tls-client-key-file-pass", Text, tls!(client_key_file_pass), "The passphrase of that key.").with(SENSITIVE),
    working("tls-ca-cert-file", Text, tls!(ca_cert_file), "A file of the authorities to trust."),
    working("tls-ca-cert-dir", Text, tls!(ca_cert_dir), 
        "A folder of the authorities to trust, under the names that 'openssl rehash' gives them."),
    working("tls-auth-clients", OneOf(ClientCertificates::NAMES), tls!(auth_clients), "Whether clients must show a certificate."),
    working("tls-auth-clients-user", OneOf(UserField::NAMES), field!(tls.user_field),
        "With CN, a client starts as the user that its certificate's common name gives."),
    working("tls-protocols", Text, tls!(protocols), "The TLS versions to allow."),
    working("tls-ciphers", Text, tls!(ciphers), "The ciphers to allow up to TLS 1.2."),
    working("tls-ciphersuites", Text, tls!(ciphersuites), "The ciphers to allow in TLS 1.3."),
    working("tls-prefer-server-ciphers", YesNo, tls!(prefer_server_ciphers), "Choose a cipher by the server's order, not the client's."),
    inert("tls-dh-params-file", Text, EMPTY, "Parameters for finite-field Diffie-Hellman."),
    working("tls-session-caching", YesNo, tls!(session_caching), "Let clients resume sessions."),
    working("tls-session-cache-size", INT, tls!(session_cache_size), "How many sessions to remember, up to 262144; 0 means that many."),
    working("tls-session-cache-timeout", INT, tls!(session_timeout_secs), "Seconds for which a session can be resumed; 0 means 7200."),
    working("tls-auto-reload-interval", INT, field!(tls.auto_reload_secs),
        "Seconds after which the TLS files are read again; 0 for never.").with(HIDDEN),
]),
("Cluster, Sentinel, modules and RDMA", &[
    refused("cluster-enabled", YesNo, NO, "Run as a node of a cluster.").with(IMMUTABLE),
    refused("sentinel", LIST, EMPTY, "A setting of a Sentinel process.").with(FILE_ONLY).with(SENSITIVE),
    refused("loadmodule", LIST, EMPTY, "A module's library, then its arguments.").with(FILE_ONLY),
    refused("rdma-port", PORT, ZERO, "The port for RDMA connections, or 0 for none.").with(HIDDEN),
    working("enable-module-command", OneOf(Exposure::NAMES), field!(enable_module_command),
        "Who may run MODULE LOAD and MODULE UNLOAD.").with(IMMUTABLE),
    coming("rdma-bind", LIST, EMPTY, "The addresses for RDMA.").with(HIDDEN),
    coming("rdma-rx-size", BYTES, Kept("1048576"), "The size of an RDMA receive buffer.").with(HIDDEN),
    coming("rdma-completion-vector", SIGNED_INT, Kept("-1"), "The interrupt vector for RDMA.").with(HIDDEN),
    coming("cluster-config-file", Text, Kept("nodes.conf"), "Where a node stores its view of the cluster.").with(IMMUTABLE),
    coming("cluster-port", PORT, ZERO, "The port for traffic between nodes.").with(IMMUTABLE),
    coming("cluster-node-timeout", LONG, Kept("15000"), "Milliseconds of silence that make a node suspect."),
    coming("cluster-require-full-coverage", YesNo, YES, "Stop serving while any slot has no node."),
    coming("cluster-allow-reads-when-down", YesNo, NO, "Serve reads while the cluster is down."),
    coming("cluster-allow-pubsubshard-when-down", YesNo, YES, "Serve shard channels while the cluster is down."),
    coming("cluster-allow-replica-migration", YesNo, YES, "Let replicas move to a primary that has none."),
    coming("cluster-migration-barrier", INT, Kept("1"), "How many replicas must stay behind when one moves."),
    coming("cluster-replica-no-failover cluster-slave-no-failover", YesNo, NO, "This replica never takes over unasked."),
    coming("cluster-replica-validity-factor cluster-slave-validity-factor", INT, Kept("10"),
        "How many node timeouts out of date a replica may be and still take over."),
    coming("cluster-announce-ip", Text, EMPTY, "The address that a node advertises."),
    coming("cluster-announce-hostname", Text, EMPTY, "The host name that a node advertises."),
    coming("cluster-announce-human-nodename", Text, EMPTY, "A node's name in logs."),
    coming("cluster-announce-port", PORT, ZERO, "The plain port that a node advertises."),
    coming("cluster-announce-tls-port", PORT, ZERO, "The TLS port that a node advertises."),
    coming("cluster-announce-bus-port", PORT, ZERO, "The port that a node advertises to its peers."),
    coming("cluster-announce-client-ipv4", Text, EMPTY, "The IPv4 address advertised to clients alone.").with(HIDDEN),
    coming("cluster-announce-client-ipv6", Text, EMPTY, "The IPv6 address advertised to clients alone.").with(HIDDEN),
    coming("cluster-announce-client-port", PORT, ZERO, "The plain port advertised to clients alone.").with(HIDDEN),
    coming("cluster-announce-client-tls-port", PORT, ZERO, "The TLS port advertised to clients alone.").with(HIDDEN),
    coming("cluster-preferred-endpoint-type", OneOf(&["ip", "hostname", "unknown-endpoint"]), Kept("ip"),
        "How redirections name a node."),
    coming("cluster-link-sendbuf-limit", BYTES, ZERO, "The most unsent bytes for one peer."),
    coming("cluster-compatibility-sample-ratio", Integer(0, 100), ZERO, "The percentage of commands checked for cluster fitness."),
    coming("cluster-slot-stats-enabled", Words(|kinds| any_of(&["no", "yes", "cpu", "net", "mem"], kinds)), NO,
        "Which statistics to keep for each slot."),
    coming("cluster-slot-migration-handoff-max-lag-bytes", BYTES, Kept("1048576"), "The lag at which a moving slot changes hands."),
    coming("cluster-slot-migration-write-pause-timeout", LONG, Kept("10000"), "Milliseconds that this handover may pause writes."),
    coming("cluster-slot-migration-sync-buffer-drain-timeout", LONG, Kept("60000"),
        "Milliseconds that a slot's new node has to catch up.").with(HIDDEN),
    coming("cluster-slot-migration-max-archived-tasks", POSITIVE_INT, Kept("32"), "How many slot moves Redis remembers.").with(HIDDEN),
    coming("cluster-slot-migration-log-max-len", LONG, Kept("1000"), "How many slot moves Valkey remembers.").with(HIDDEN),
    coming("slot-migration-max-failover-repl-bytes", Text, ZERO, "The lag at which Valkey hands a slot over.").with(HIDDEN),
    coming("cluster-ping-interval", LONG, ZERO, "Milliseconds between pings to a peer.").with(HIDDEN),
    coming("cluster-blacklist-ttl", LONG, Kept("60"), "Seconds that a forgotten node stays out.").with(HIDDEN),
    coming("cluster-manual-failover-timeout", POSITIVE_INT, Kept("5000"), "Milliseconds allowed for a manual failover.").with(HIDDEN),
    coming("cluster-databases", POSITIVE_INT, Kept("1"), "How many databases a cluster has.").with(IMMUTABLE).with(HIDDEN),
    coming("cluster-config-save-behavior", OneOf(&["sync", "best-effort"]), Kept("sync"),
        "Whether a node stops if it cannot store its view.").with(HIDDEN),
]),
("Internals of Redis and Valkey", &[
    inert("hz", INT, Kept("10"), "How many times a second Redis does its chores."),
    inert("dynamic-hz", YesNo, YES, "Redis raises hz with the number of clients."),
    inert("io-threads", POSITIVE_INT, Kept("1"), "Redis's threads for sockets.").with(IMMUTABLE),
    inert("io-threads-do-reads", YesNo, NO, "Those threads read as well as write.").with(IMMUTABLE).with(HIDDEN),
    inert("events-per-io-thread", INT, Kept("2"), "The load at which Valkey wakes another thread.").with(HIDDEN),
    inert("lookahead", POSITIVE_INT, Kept("16"), "How many pipelined commands Redis parses ahead."),
    inert("prefetch-batch-max-size", Integer(0, 128), Kept("16"), "How many keys Redis prefetches together.").with(HIDDEN),
    inert("max-new-connections-per-cycle", Integer(1, 1000), Kept("10"), "Connections that Redis accepts in one turn."),
    inert("max-new-tls-connections-per-cycle", Integer(1, 1000), Kept("1"), "TLS connections that Redis accepts in one turn."),
    inert("mptcp", YesNo, NO, "Valkey offers clients multipath TCP.").with(IMMUTABLE).with(HIDDEN),
    inert("repl-mptcp", YesNo, NO, "Valkey replicates over multipath TCP.").with(IMMUTABLE).with(HIDDEN),
    inert("repl-rdb-channel", YesNo, YES, "Redis sends a full sync on a second connection.").with(HIDDEN),
    inert("dual-channel-replication-enabled", YesNo, NO, "Valkey sends a full sync on a second connection.").with(HIDDEN),
    inert("lazyfree-lazy-eviction", YesNo, NO, "Redis frees evicted values in the background."),
    inert("lazyfree-lazy-expire", YesNo, NO, "Redis frees expired values in the background."),
    inert("lazyfree-lazy-server-del", YesNo, NO, "Redis frees overwritten values in the background."),
    inert("lazyfree-lazy-user-del", YesNo, NO, "Redis treats DEL as UNLINK."),
    inert("lazyfree-lazy-user-flush", YesNo, NO, "Redis flushes in the background."),
    inert("replica-lazy-flush slave-lazy-flush", YesNo, NO, "Redis frees a replica's old data in the background."),
    inert("lazyexpire-nested-arbitrary-keys", YesNo, YES, "Redis expires keys that SCAN meets in a script.").with(HIDDEN),
    inert("active-expire-effort", Integer(1, 10), Kept("1"), "How hard Redis looks for expired keys."),
    inert("maxmemory-eviction-tenacity", Integer(0, 100), Kept("10"), "How long Redis evicts before it serves again."),
    inert("activerehashing", YesNo, YES, "Redis resizes tables in idle time."),
    inert("hash-seed", Text, EMPTY, "A fixed seed for Valkey's tables.").with(IMMUTABLE).with(HIDDEN),
    inert("activedefrag", YesNo, NO, "Redis defragments its heap."),
    inert("active-defrag-ignore-bytes", POSITIVE_BYTES, Kept("104857600"), "The waste below which Redis does not defragment."),
    inert("active-defrag-threshold-lower", Integer(0, 1000), Kept("10"), "The percentage of waste at which it begins."),
    inert("active-defrag-threshold-upper", Integer(0, 1000), Kept("100"), "The percentage of waste at which it works hardest."),
    inert("active-defrag-cycle-min", Integer(1, 99), Kept("1"), "The least percentage of CPU for defragmenting."),
    inert("active-defrag-cycle-max", Integer(1, 99), Kept("25"), "The greatest percentage of CPU for defragmenting."),
    inert("active-defrag-cycle-us", INT, Kept("500"), "Microseconds in one step of defragmenting.").with(HIDDEN),
    inert("active-defrag-max-scan-fields", POSITIVE_LONG, Kept("1000"), "The largest collection defragmented in one step."),
    inert("jemalloc-bg-thread", YesNo, YES, "Redis's allocator returns memory from a thread."),
    inert("disable-thp", YesNo, YES, "Redis turns huge pages off, to keep forks cheap.").with(IMMUTABLE),
    inert("server-cpulist server_cpulist", Text, EMPTY, "The CPUs for Redis's main and socket threads.").with(IMMUTABLE),
    inert("bio-cpulist bio_cpulist", Text, EMPTY, "The CPUs for Redis's background threads.").with(IMMUTABLE),
    inert("aof-rewrite-cpulist aof_rewrite_cpulist", Text, EMPTY, "The CPUs for Redis's rewrite fork.").with(IMMUTABLE),
    inert("bgsave-cpulist bgsave_cpulist", Text, EMPTY, "The CPUs for Redis's snapshot fork.").with(IMMUTABLE),
    inert("aof-rewrite-incremental-fsync", YesNo, YES, "Redis syncs a rewritten log piece by piece."),
    inert("rdb-save-incremental-fsync", YesNo, YES, "Redis syncs a snapshot piece by piece."),
    inert("list-compress-depth", INT, ZERO, "Redis compresses a list but for this many nodes at each end."),
    inert("array-slice-size", Integer(256, 65536), Kept("4096"), "The elements in a slice of a Redis array."),
    inert("array-sparse-kmax", Integer(0, 256), Kept("10"), "The elements above which a slice turns dense."),
    inert("array-sparse-kmin", Integer(0, 256), Kept("5"), "The elements below which a slice turns sparse."),
    inert("vset-force-single-threaded-execution", YesNo, NO, "Redis searches vector sets on its main thread."),
    inert("always-show-logo", YesNo, NO, "Redis draws its logo in log files too.").with(IMMUTABLE),
    inert("set-proc-title", YesNo, YES, "Redis changes its title in ps. Slabline always hides the secrets there.").with(IMMUTABLE),
    inert("proc-title-template", Text, Kept("{title} {listen-addr} {server-mode}"), "Redis's title in ps."),
    inert("ignore-warnings", Text, EMPTY, "Kernel faults despite which Redis starts."),
    inert("extended-redis-compatibility", YesNo, NO, "Valkey calls itself Redis.").with(HIDDEN),
    inert("crash-log-enabled", YesNo, YES, "Redis writes a report when it crashes."),
    inert("crash-memcheck-enabled", YesNo, YES, "Redis tests memory for that report."),
    inert("use-exit-on-panic", YesNo, NO, "Redis exits on a panic instead of aborting.").with(HIDDEN),
    inert("watchdog-period", INT, ZERO, "Milliseconds of stall after which Redis logs its stack.").with(HIDDEN),
    inert("aof-disable-auto-gc", YesNo, NO, "Redis keeps old log files, for its tests.").with(HIDDEN),
    inert("rdb-key-save-delay", SIGNED_INT, ZERO, "Redis saves slowly, for its tests.").with(HIDDEN),
    inert("key-load-delay", SIGNED_INT, ZERO, "Redis loads slowly, for its tests.").with(HIDDEN),
    inert("loading-process-events-interval-bytes", Integer(1024, INT_MAX), Kept("524288"),
        "Bytes that Redis loads between looks at its clients.").with(HIDDEN),
    inert("list-max-ziplist-entries", Text, EMPTY, "A list limit that Redis itself ignores.").with(FILE_ONLY),
    inert("list-max-ziplist-value", Text, EMPTY, "Another list limit that Redis itself ignores.").with(FILE_ONLY),
    inert("lua-replicate-commands", Text, EMPTY, "A script setting that Redis itself ignores.").with(FILE_ONLY),
]),
];
