//! Which snapshot a replica can read.
//!
//! Redis empties itself before it finds that it cannot read a snapshot. So a replica is given only what its
//! handshake shows that it can read, and is otherwise refused before the sync begins.

use slabline_persistence::rdb::Version;
use slabline_storage::Store;

use super::Introduction;
use crate::engine::Server;

/// Valkey sends its hashes' field TTLs only to a replica that claims this version. Slabline claims just that.
pub(super) const VALKEY_VERSION: &[u8] = b"9.0.0";

/// What a replica's `REPLCONF`s show it to be. A later variant is more telling than an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    /// Redis before 8, whose versions all say the same.
    #[default]
    Unknown,
    Redis8,
    Valkey8,
    Valkey9,
    /// Slabline 0.1.0 says no more than Valkey 9.0.0 does.
    Valkey9OrSlabline,
    Slabline,
}

impl Product {
    /// For `REPLCONF version`, which Redis does not send.
    pub fn with_version(version: &[u8]) -> Self {
        let major = version.split(|&byte| byte == b'.').next().and_then(slabline_storage::parse_int);
        match major {
            _ if version == VALKEY_VERSION => Self::Valkey9OrSlabline,
            Some(9..) => Self::Valkey9,
            Some(8) => Self::Valkey8,
            _ => Self::Unknown,
        }
    }
}

/// What the data holds that not every replica can read.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    filters: bool,
    field_deadlines: bool,
    streams_or_functions: bool,
}

impl Needs {
    pub fn of(store: &Store, server: &Server) -> Self {
        Self {
            filters: store.has_filters(),
            field_deadlines: store.has_field_deadlines(),
            streams_or_functions: store.has_streams() || server.scripting.libraries.iter().len() > 0,
        }
    }

    /// The format for a replica, or why there is none. `assumed` is the newest that an unknown one reads.
    pub fn version_for(
        self,
        replica: &Introduction,
        sent_psync: bool,
        assumed: u32,
    ) -> Result<Version, &'static str> {
        let whole = Version::lowest(self.field_deadlines, self.streams_or_functions);
        let is_backup = replica.wants_snapshot_only || !(sent_psync || replica.knows_ids);
        match replica.product {
            product if is_backup || product == Product::Slabline => Ok(whole),
            product if self.filters && product != Product::Valkey9OrSlabline => {
                Err("the data has Bloom filters, which only Slabline can read")
            }
            Product::Valkey9 | Product::Valkey9OrSlabline if self.field_deadlines => Ok(Version::Valkey),
            Product::Valkey8 if self.field_deadlines => {
                Err("the data has hash fields with TTLs, which Valkey cannot read before version 9")
            }
            Product::Unknown if assumed < whole as u32 => match assumed {
                _ if self.field_deadlines => Err(
                    "the data has hash fields with TTLs, which need RDB 12. If the replica is Redis 7.4 or later, \
                     set repl-assumed-rdb-version to 12 on the primary",
                ),
                10.. => Ok(Version::StreamCounters),
                _ => Err("the data has streams or functions, and repl-assumed-rdb-version is below 10"),
            },
            _ => Ok(whole),
        }
    }
}
