//! The cache of sessions that clients may resume.
//!
//! Resuming skips the check of the client's certificate. So an entry ends at `tls-session-cache-timeout` after
//! the full handshake, or with the first certificate of the chain to expire, and resuming never puts that off.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, StoresServerSessions};

use crate::config::TlsConfig;

/// The cache's table is allocated whole.
const MAX_CACHED_SESSIONS: usize = 1 << 18;

/// What a timeout of zero means to OpenSSL, and so to Redis.
const TIMEOUT_FOR_ZERO_SECS: u32 = 7200;

pub struct Sessions {
    /// Each value ends with the eight bytes of its expiry time.
    cache: Arc<dyn StoresServerSessions>,
    timeout_secs: u32,
}

impl Sessions {
    pub fn new(tls: &TlsConfig) -> Self {
        let cache: Arc<dyn StoresServerSessions> = match tls.session_cache_size {
            _ if !tls.session_caching => Arc::new(NoServerSessionStorage {}),
            size @ 1..MAX_CACHED_SESSIONS => ServerSessionMemoryCache::new(size),
            _ => ServerSessionMemoryCache::new(MAX_CACHED_SESSIONS),
        };
        let timeout_secs = tls.session_timeout_secs;
        Self { cache, timeout_secs: if timeout_secs == 0 { TIMEOUT_FOR_ZERO_SECS } else { timeout_secs } }
    }

    pub fn begin(&self) -> Session {
        let expiry_ms = now_ms() + u64::from(self.timeout_secs) * 1000;
        Session { cache: self.cache.clone(), expiry_ms: expiry_ms.into() }
    }
}

fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// One connection's use of the cache.
#[derive(Debug)]
pub struct Session {
    cache: Arc<dyn StoresServerSessions>,
    /// In Unix time.
    expiry_ms: AtomicU64,
}

impl Session {
    pub fn end_by(&self, unix_time: Duration) {
        self.expiry_ms.fetch_min(unix_time.as_millis() as u64, Relaxed);
    }

    fn resume(&self, mut entry: Vec<u8>) -> Option<Vec<u8>> {
        let (state, expiry) = entry.split_last_chunk()?;
        let expiry_ms = Some(u64::from_le_bytes(*expiry)).filter(|&ms| now_ms() < ms)?;
        self.end_by(Duration::from_millis(expiry_ms));
        entry.truncate(state.len());
        Some(entry)
    }
}

impl StoresServerSessions for Session {
    fn put(&self, id: Vec<u8>, state: Vec<u8>) -> bool {
        self.cache.put(id, [&state[..], &self.expiry_ms.load(Relaxed).to_le_bytes()].concat())
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.resume(self.cache.get(id)?)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.resume(self.cache.take(id)?)
    }

    fn can_cache(&self) -> bool {
        self.cache.can_cache()
    }
}
