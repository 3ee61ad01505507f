//! What every measurement shares: the programs to compare, their core, and the options.

use std::path;

use anyhow::{Result, bail, ensure};

use crate::options::Options;
use crate::server::{Persistence, Program, Server};
use crate::speed::Pace;
use crate::sys;

pub struct Lab {
    pub options: Options,
    pub programs: Vec<Program>,
    server_core: usize,
}

impl Lab {
    /// Finds the programs, and moves this process off the core that they will run on.
    pub fn set_up(options: Options) -> Result<Self> {
        let [.., load_core, server_core] = sys::allowed_cores()?[..] else {
            bail!("the benchmark needs two cores: one for the server and one for the load");
        };
        sys::pin_to(load_core)?;
        sys::raise_file_limit()?;
        sys::catch_interrupts()?;

        let find = |name: &String| {
            let (path, remedy) = match name.as_str() {
                "slabline" => (options.slabline.clone(), "build it, or pass --slabline"),
                "redis" | "valkey" => {
                    (options.peers.join(format!("{name}/bin/{name}-server")), "run scripts/install-peers")
                }
                _ => bail!("unknown server `{name}`: choose from slabline, redis, valkey and memcached"),
            };
            ensure!(path.is_file(), "{} is missing: {remedy}", path.display());
            Ok(Program {
                name: name.clone(),
                path: path::absolute(path)?,
                core: server_core,
                speaks_memcached: false,
            })
        };
        let programs =
            options.servers.iter().filter(|name| *name != "memcached").map(find).collect::<Result<_>>()?;
        Ok(Self { options, programs, server_core })
    }

    /// The same for memcached's protocols, with the `memcached` on `PATH` as the peer.
    pub fn for_memcached(&self) -> Self {
        let program = |name: &String| {
            let path = match name.as_str() {
                "slabline" => self.programs.iter().find(|program| !program.is_peer())?.path.clone(),
                "memcached" => name.into(),
                _ => return None,
            };
            Some(Program { name: name.clone(), path, core: self.server_core, speaks_memcached: true })
        };
        let programs = self.options.servers.iter().filter_map(program).collect();
        Self { options: self.options.clone(), programs, server_core: self.server_core }
    }

    /// Starts every program, empty, with these directives.
    pub fn start(&self, directives: &[(&str, &str)]) -> Result<Vec<Server>> {
        self.start_with(Persistence::Off, directives)
    }

    pub fn start_with(&self, persistence: Persistence, directives: &[(&str, &str)]) -> Result<Vec<Server>> {
        self.programs.iter().map(|program| Server::start_with(program, persistence, directives)).collect()
    }

    /// Applies `--scale` to a count. The result is round, so that it divides into whole batches.
    pub fn scaled(&self, count: u64) -> u64 {
        if count <= 1000 {
            return count;
        }
        ((count as f64 * self.options.scale / 100.0).round() as u64).max(1) * 100
    }

    /// Applies `--scale` to a `maxmemory`, leaving room for what an empty server uses.
    pub fn scaled_memory(&self, bytes: u64) -> u64 {
        ((bytes as f64 * self.options.scale) as u64).max(8 << 20)
    }

    pub fn pace(&self, default: Pace) -> Pace {
        Pace {
            rounds: self.options.rounds.unwrap_or(default.rounds),
            round_length: self.options.round_length.unwrap_or(default.round_length),
        }
    }
}
