//! The command line.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use lexopt::prelude::*;

use crate::server::Persistence;

pub const USAGE: &str = "\
Usage: cargo bench --bench compare -- [OPTION]... [FILTER]...

A filter is a suite, a row's full name, or any part of `suite/row`. The default is `headline`.
`all` selects everything, and benches/README.md describes the suites.

  --list             print the rows that the filters select, and run nothing
  --servers LIST     which of slabline,redis,valkey,memcached to run (default: all that suit)
  --slabline PATH    the Slabline binary (default: the one built with this benchmark)
  --peers DIR        where scripts/install-peers put the peers (default: $SLABLINE_PEERS or .peers)
  --rounds N         rounds for each row and server (default: set by the suite)
  --seconds S        length of a round (default: set by the suite)
  --scale X          multiply the size of large data sets by 0.001 to 10 (default: 1)
  --seed N           what the random shapes and sizes are drawn from (default: 1)
  --shapes N         how many shapes to draw (default: 42)
  --log, --no-log    turn every server's AOF on or off in speed rows and shapes (default: set by the suite)
  --charts DIR       also draw each suite's ratios, as DIR/SUITE.svg
  --json FILE        also write the results as JSON
  --profile SECONDS  keep one row's load on the first server, and print its pid for a profiler
";

#[derive(Clone)]
pub struct Options {
    pub filters: Vec<String>,
    pub list: bool,
    pub servers: Vec<String>,
    pub slabline: PathBuf,
    pub peers: PathBuf,
    pub rounds: Option<usize>,
    pub round_length: Option<Duration>,
    pub scale: f64,
    pub seed: u64,
    pub shapes: usize,
    pub persistence: Option<Persistence>,
    pub charts: Option<PathBuf>,
    pub json: Option<PathBuf>,
    pub profile: Option<Duration>,
}

impl Options {
    /// Returns `None` when the usage text is wanted.
    pub fn from_args() -> Result<Option<Self>> {
        // `cargo bench` always passes `--bench`; `cargo test --all-targets` passes nothing.
        if env::args_os().len() == 1 {
            return Ok(None);
        }
        let default_peers = || concat!(env!("CARGO_MANIFEST_DIR"), "/.peers").into();
        let mut options = Self {
            filters: Vec::new(),
            list: false,
            servers: ["slabline", "redis", "valkey", "memcached"].map(String::from).into(),
            slabline: env!("CARGO_BIN_EXE_slabline").into(),
            peers: env::var_os("SLABLINE_PEERS").unwrap_or_else(default_peers).into(),
            rounds: None,
            round_length: None,
            scale: 1.0,
            seed: 1,
            shapes: 42,
            persistence: None,
            charts: None,
            json: None,
            profile: None,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Short('h') | Long("help") => return Ok(None),
                Long("bench") => {}
                Long("list") => options.list = true,
                Long("servers") => {
                    options.servers = parser.value()?.string()?.split(',').map(String::from).collect();
                }
                Long("slabline") => options.slabline = parser.value()?.into(),
                Long("peers") => options.peers = parser.value()?.into(),
                Long("rounds") => options.rounds = Some(parser.value()?.parse()?),
                Long("seconds") => options.round_length = Some(seconds(&mut parser)?),
                Long("scale") => options.scale = parser.value()?.parse()?,
                Long("seed") => options.seed = parser.value()?.parse()?,
                Long("shapes") => options.shapes = parser.value()?.parse()?,
                Long("log") => options.persistence = Some(Persistence::Aof),
                Long("no-log") => options.persistence = Some(Persistence::Off),
                Long("charts") => options.charts = Some(parser.value()?.into()),
                Long("json") => options.json = Some(parser.value()?.into()),
                Long("profile") => options.profile = Some(seconds(&mut parser)?),
                Value(filter) => options.filters.push(filter.string()?),
                _ => return Err(argument.unexpected().into()),
            }
        }
        ensure!((0.001..=10.0).contains(&options.scale), "--scale must be between 0.001 and 10");
        ensure!(options.rounds != Some(0), "--rounds must be at least 1");
        if options.filters.is_empty() {
            options.filters.push(if options.list { "all" } else { "headline" }.into());
        }
        Ok(Some(options))
    }
}

fn seconds(parser: &mut lexopt::Parser) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(parser.value()?.parse()?)?)
}
