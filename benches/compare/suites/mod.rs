//! The suites, and choosing among their rows.

mod applications;
mod breadth;
mod cache;
mod collections;
mod defences;
mod memcached;
mod memory;
mod mixes;
mod persistence;
mod pubsub;
mod real;
mod replication;
mod scripting;
mod security;
mod sketches_and_places;
mod stalls;
mod strings;
mod transactions;

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::lab::Lab;
use crate::options::Options;
use crate::report::Figure;
use crate::server::Persistence;
use crate::shape::{self, Shape};
use crate::speed::{Clock, Pace, Row};

fn all(options: &Options) -> Vec<Suite> {
    let mixes = |name, persistence, connections, depth| Suite {
        is_survey: true,
        ..Suite::new(name, mixes::rows(persistence, connections, depth), vec![]).paced(3, 500)
    };
    let real = |name, persistence| Suite {
        is_survey: true,
        ..Suite::new(name, vec![], real::scenarios(persistence))
    };
    vec![
        Suite::new("headline", strings::headline(), vec![]).paced(5, 250),
        real("real-defaults", Persistence::Default),
        real("real-aof", Persistence::Aof),
        mixes("mixes-pipelined", Persistence::Off, 50, 64),
        mixes("mixes-aof", Persistence::Aof, 8, 1),
        mixes("mixes-defaults", Persistence::Default, 8, 1),
        Suite { clock: Clock::Wall, ..mixes("mixes-writer", Persistence::Aof, 1, 1) },
        Suite::new("strings", strings::rows(), vec![]),
        Suite { shapes: shape::draw(options.seed, options.shapes), ..Suite::new("shapes", vec![], vec![]) },
        Suite::new("memory", vec![], memory::scenarios()),
        Suite::new("cache", vec![], cache::scenarios()),
        Suite::new("collections", collections::rows(), vec![]),
        Suite::new("sketches-and-places", sketches_and_places::rows(), vec![]),
        Suite {
            is_survey: true,
            ..Suite::new("breadth", breadth::rows(), breadth::scenarios()).paced(3, 20)
        },
        Suite::new("transactions", transactions::rows(), transactions::scenarios()),
        Suite::new("applications", applications::rows(), vec![]),
        Suite::new("defences", defences::rows(), vec![]),
        Suite::new("pubsub", vec![], pubsub::scenarios()),
        Suite::new("security", security::rows(), vec![]),
        Suite {
            speaks_memcached: true,
            ..Suite::new("memcached", memcached::rows(), memcached::scenarios())
        },
        // Long rounds, so that each one holds a sync of the log.
        Suite::new("persistence", persistence::rows(), persistence::scenarios()).paced(3, 1000),
        Suite::new("replication", vec![], replication::scenarios()),
        // Last, because its servers stay until the run ends.
        Suite::new("stalls", vec![], stalls::scenarios()),
    ]
}

pub struct Suite {
    pub name: &'static str,
    pub rows: Vec<Row>,
    pub shapes: Vec<Shape>,
    pub scenarios: Vec<Scenario>,
    pub pace: Pace,
    pub clock: Clock,
    /// A survey is printed worst ratio first, without the wall-clock table.
    pub is_survey: bool,
    /// The peer is then memcached.
    pub speaks_memcached: bool,
}

impl Suite {
    fn new(name: &'static str, rows: Vec<Row>, scenarios: Vec<Scenario>) -> Self {
        let pace = Pace { rounds: 3, round_length: Duration::from_millis(300) };
        Self {
            name,
            rows,
            shapes: vec![],
            scenarios,
            pace,
            clock: Clock::ServerCpu,
            is_survey: false,
            speaks_memcached: false,
        }
    }

    fn paced(self, rounds: usize, round_ms: u64) -> Self {
        Self { pace: Pace { rounds, round_length: Duration::from_millis(round_ms) }, ..self }
    }

    fn row_names(&self) -> impl Iterator<Item = &String> + Clone {
        let rows = self.rows.iter().map(|row| &row.name);
        rows.chain(self.shapes.iter().map(|shape| &shape.name))
            .chain(self.scenarios.iter().map(|scenario| &scenario.name))
    }

    pub fn row_paths(&self) -> impl Iterator<Item = String> {
        self.row_names().map(|name| path(self.name, name))
    }
}

type Procedure = Box<dyn Fn(&Lab) -> Result<Vec<Figure>>>;

/// A measurement with a procedure of its own.
pub struct Scenario {
    pub name: String,
    pub run: Procedure,
}

fn scenario(name: impl Into<String>, run: impl Fn(&Lab) -> Result<Vec<Figure>> + 'static) -> Scenario {
    Scenario { name: name.into(), run: Box::new(run) }
}

fn path(suite: &str, row: &str) -> String {
    format!("{suite}/{row}")
}

/// Keeps the rows that any filter selects. A filter that is a whole name selects only that, so that
/// `GET depth 1` leaves out `GET depth 16`.
pub fn select(options: &Options) -> Result<Vec<Suite>> {
    let mut suites = all(options);
    let rows = suites.iter().flat_map(|suite| suite.row_names().map(|row| (suite.name, row.as_str())));
    let mut chosen = Vec::new();
    for filter in &options.filters {
        let matching = |test: &dyn Fn(&str, &str) -> bool| -> Vec<_> {
            rows.clone()
                .filter(|(suite, row)| test(suite, row))
                .map(|(suite, row)| path(suite, row))
                .collect()
        };
        let mut paths = matching(&|suite, row| ["all", suite, row, &path(suite, row)].contains(&&**filter));
        if paths.is_empty() {
            paths = matching(&|suite, row| path(suite, row).to_lowercase().contains(&filter.to_lowercase()));
        }
        ensure!(!paths.is_empty(), "no suite or row matches `{filter}`; --list shows them");
        chosen.extend(paths);
    }
    drop(rows);

    for suite in &mut suites {
        suite.rows.retain(|row| chosen.contains(&path(suite.name, &row.name)));
        suite.shapes.retain(|shape| chosen.contains(&path(suite.name, &shape.name)));
        suite.scenarios.retain(|scenario| chosen.contains(&path(suite.name, &scenario.name)));
    }
    suites.retain(|suite| suite.row_names().next().is_some());
    Ok(suites)
}
