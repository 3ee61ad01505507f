//! What every measurement shares: the programs to compare, their core, and the options.

use std::path;

use anyhow::{Result, bail, ensure};

use crate::options::Options;
use crate::server::{Program, Server};
use crate::speed::Pace;
use crate::sys;

pub struct Lab {
    pub options: Options,
    pub programs: Vec<Program>,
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
                _ => bail!("unknown server `{name}`: choose from slabline, redis and valkey"),
            };
            ensure!(path.is_file(), "{} is missing: {remedy}", path.display());
            Ok(Program { name: name.clone(), path: path::absolute(path)?, core: server_core })
        };
        let programs = options.servers.iter().map(find).collect::<Result<_>>()?;
        Ok(Self { options, programs })
    }

    /// Starts every program, empty, with these directives.
    pub fn start(&self, directives: &[(&str, &str)]) -> Result<Vec<Server>> {
        self.programs.iter().map(|program| Server::start(program, directives)).collect()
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
