//! Every command of the table, on small values and on large ones.
//!
//! One connection keeps the order of commands fixed, so a command that changes a key is followed by one
//! that undoes it. Rows that cannot restore a key's exact content come last in their table.

mod collections;
mod keys;
mod server;

use anyhow::{Result, ensure};

use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::report::Figure;
use crate::server::Server;
use crate::speed::{Data, Row, row};

/// Scenarios of other suites time the first line. The rest end a connection, reach another server, only
/// refuse, or are for debugging.
const WITHOUT_ROW: &str = "save bgsave bgrewriteaof psync sync replconf replicaof slaveof \
    quit shutdown monitor failover migrate asking readonly readwrite cluster debug pfdebug pfselftest lolwut \
    restore-asking bf.scandump bf.loadchunk";

pub fn rows() -> Vec<Row> {
    [collections::rows(), keys::rows(), server::rows()].into_iter().flatten().collect()
}

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario("every command has a row", check_coverage)]
}

/// A row is named after its script, without the replies.
fn rows_of(
    scripts: &'static [&'static str],
    label: &str,
    data: Data,
    depth: usize,
) -> impl Iterator<Item = Row> {
    scripts.iter().map(move |script| {
        let commands: Vec<_> = script.split(" ; ").filter_map(|step| step.split(" => ").next()).collect();
        row(format!("{}{label}", commands.join("; ").replace('`', "")), data, script)
            .connections(1)
            .depth(depth)
    })
}

fn check_coverage(lab: &Lab) -> Result<Vec<Figure>> {
    let rows = rows();
    for program in lab.programs.iter().filter(|program| !program.is_peer()) {
        let names = Server::start(program, &[])?.call(&["COMMAND", "LIST"])?;
        let mut names = Vec::from_iter(names.items().iter().map(|name| name.text()));
        names.retain(|name| {
            let is_run = |row: &Row| row.name.to_lowercase().split([' ', ';', '\'']).any(|word| word == name);
            !name.contains('|')
                && !WITHOUT_ROW.split(' ').any(|known| known == name)
                && !rows.iter().any(is_run)
        });
        ensure!(names.is_empty(), "no row runs {}", names.join(", "));
    }
    Ok(Vec::new())
}
