//! Server processes and a blocking RESP client for end-to-end tests.
//!
//! The client shares no code with the server, so a fault in one cannot hide in the other. Whatever a test
//! does not expect to fail panics instead of returning an error.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLABLINE_BINARY` | The server under test, as an absolute path | The one that Cargo built |
//! | `SLABLINE_PEERS` | The folder that holds `redis`, `valkey` and `rdbtools` | `.peers` in the project |

mod client;
pub mod data;
mod folder;
pub mod memcached;
mod port;
mod process;
mod relay;
mod replication;
mod reply;
mod server;
pub mod tls;
mod tls_server;
#[cfg(target_os = "linux")]
mod usage;
mod wait;

use std::env;
use std::path::{Path, PathBuf};

pub use client::{Client, encode};
pub use folder::{Files, Folder, copy_files};
pub use port::Port;
pub use process::Process;
pub use relay::Relay;
pub use reply::{Reply, quote};
pub use rustix::process::Signal;
pub use server::{Launch, Server};
pub use tls_server::TlsSite;
pub use wait::{PATIENCE, wait_for, wait_until};

/// The server under test.
pub fn slabline_binary() -> PathBuf {
    env::var_os("SLABLINE_BINARY")
        .or_else(|| env::var_os("CARGO_BIN_EXE_slabline"))
        .expect("run the tests through Cargo, or set SLABLINE_BINARY")
        .into()
}

/// A peer's program, such as `redis-cli` or `valkey-server`. A missing one fails the test.
pub fn peer_binary(name: &str) -> PathBuf {
    let (peer, _) = name.split_once('-').expect("a peer's programs start with its name");
    peer_path(&format!("{peer}/bin/{name}"))
}

/// A file in the peers' folder. A missing one fails the test.
pub fn peer_path(name: &str) -> PathBuf {
    let peers = env::var_os("SLABLINE_PEERS")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.peers"), PathBuf::from);
    // Links stay as they are: a checker is the server's program under another name.
    let path = std::path::absolute(peers.join(name)).unwrap();
    assert!(path.exists(), "{} is missing; scripts/interop installs the peers", path.display());
    path
}
