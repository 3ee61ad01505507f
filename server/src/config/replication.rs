//! The directives of replication.

use std::fmt;

use super::syntax::{integer, words};
use super::values::{SyncLoad, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// A host goes into `INFO` and the config file, so it is one plain word.
    pub fn parse_host(host: &[u8]) -> Option<String> {
        let is_plain = (1..256).contains(&host.len())
            && host.iter().all(|byte| byte.is_ascii_graphic() && *byte != b',');
        is_plain.then(|| String::from_utf8_lossy(host).into())
    }

    pub fn parse(host: &[u8], port: &[u8]) -> Result<Self, &'static str> {
        let port = integer(port).ok_or("Invalid master port")?;
        Ok(Self { host: Self::parse_host(host).ok_or("Invalid master host")?, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

impl Value for Option<Address> {
    fn text(&self) -> Vec<u8> {
        self.as_ref().map(|Address { host, port }| format!("{host} {port}").into()).unwrap_or_default()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = match words(text)[..] {
            _ if text.is_empty() || text.eq_ignore_ascii_case(b"no one") => None,
            [host, port] => Some(Address::parse(host, port)?),
            _ => return Err("wrong number of arguments".into()),
        };
        Ok(())
    }
}

#[derive(Clone)]
pub struct ReplicationConfig {
    pub primary: Option<Address>,
    pub primary_user: Vec<u8>,
    pub primary_password: Vec<u8>,
    pub read_only: bool,
    pub serve_stale_data: bool,
    pub priority: u32,
    pub is_announced: bool,
    pub announce_ip: Vec<u8>,
    pub announce_port: u16,
    pub min_replicas: usize,
    pub max_lag_secs: u32,
    pub backlog_bytes: u64,
    pub backlog_ttl_secs: i64,
    pub timeout_secs: u32,
    pub ping_period_secs: u32,
    pub disable_tcp_nodelay: bool,
    pub sync_delay_secs: u32,
    pub sync_max_replicas: usize,
    pub sync_load: SyncLoad,
    pub assumed_rdb_version: u32,
    pub shutdown_timeout_secs: u32,
}

impl ReplicationConfig {
    pub fn loads_beside_old_data(&self) -> bool {
        self.sync_load == SyncLoad::SwapDb
    }
}

impl Default for ReplicationConfig {
    fn default() -> Self {
        Self {
            primary: None,
            primary_user: Vec::new(),
            primary_password: Vec::new(),
            read_only: true,
            serve_stale_data: true,
            priority: 100,
            is_announced: true,
            announce_ip: Vec::new(),
            announce_port: 0,
            min_replicas: 0,
            max_lag_secs: 10,
            backlog_bytes: 1 << 20,
            backlog_ttl_secs: 3600,
            timeout_secs: 60,
            ping_period_secs: 10,
            disable_tcp_nodelay: false,
            sync_delay_secs: 0,
            sync_max_replicas: 0,
            sync_load: SyncLoad::Disabled,
            assumed_rdb_version: 10,
            shutdown_timeout_secs: 10,
        }
    }
}
