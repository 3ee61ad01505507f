//! Measures Slabline beside Redis and Valkey. `benches/README.md` describes the method.

mod chart;
mod lab;
mod load;
mod options;
mod process;
mod random;
mod report;
mod resident;
mod script;
mod server;
mod shape;
mod speed;
mod stall;
mod suites;
mod sys;
mod verify;

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::lab::Lab;
use crate::options::Options;
use crate::report::Report;
use crate::server::Persistence;
use crate::suites::Suite;

fn main() -> Result<()> {
    let Some(options) = Options::from_args()? else {
        print!("{}", options::USAGE);
        return Ok(());
    };
    let suites = suites::select(&options)?;
    if options.list {
        suites.iter().flat_map(Suite::row_paths).for_each(|path| println!("{path}"));
        return Ok(());
    }

    let lab = Lab::set_up(options)?;
    let memcached_lab = lab.for_memcached();
    let lab_for = |suite: &Suite| if suite.speaks_memcached { &memcached_lab } else { &lab };
    if let Some(duration) = lab.options.profile {
        let rows: Vec<_> =
            suites.iter().flat_map(|suite| suite.rows.iter().map(move |row| (suite, row))).collect();
        let [(suite, row)] = rows[..] else {
            bail!("--profile needs exactly one speed row, not {}; --list shows their names", rows.len());
        };
        return speed::keep_running(lab_for(suite), row, suite.clock, duration);
    }

    let mut report = Report::begin(&lab);
    for suite in &suites {
        run_suite(lab_for(suite), suite, &mut report)?;
    }
    if let Some(path) = &lab.options.json {
        fs::write(path, report.to_json()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(report.failures() == 0, "{} of the rows failed", report.failures());
    Ok(())
}

/// A row that fails is reported, and the others still run.
fn run_suite(lab: &Lab, suite: &Suite, report: &mut Report) -> Result<()> {
    ensure!(!lab.programs.is_empty(), "none of the servers can run the suite {}", suite.name);
    report.begin_suite(lab, suite.clock)?;
    let pace = lab.pace(suite.pace);
    for rows in suite.rows.chunk_by(|a, b| a.data == b.data) {
        let mut loaded = None;
        for row in rows {
            sys::check_interrupt()?;
            // A failure may have left the data changed, so the next row starts afresh.
            let servers = match loaded.take().map_or_else(|| row.data.load(lab, &lab.programs), Ok) {
                Ok(servers) => servers,
                Err(error) => {
                    report.add_failure(&format!("{} and the later rows on its data", row.name), &error);
                    break;
                }
            };
            match speed::measure(lab, row, &servers, pace) {
                Ok(speeds) => {
                    report.add_speeds(&row.name, speeds);
                    loaded = Some(servers);
                }
                Err(error) => report.add_failure(&row.name, &error),
            }
        }
    }
    for shape in &suite.shapes {
        sys::check_interrupt()?;
        match shape.weigh(lab) {
            Ok(footprint) => report.add_footprint(&shape.name, footprint),
            Err(error) => report.add_failure(&shape.name, &error),
        }
    }
    for scenario in &suite.scenarios {
        sys::check_interrupt()?;
        eprintln!("{} ...", scenario.name);
        match (scenario.run)(lab) {
            Ok(figures) => report.add_figures(&scenario.name, figures),
            Err(error) => report.add_failure(&scenario.name, &error),
        }
    }
    if let (Some(folder), ratios @ [_, ..]) = (&lab.options.charts, &report.ratios()[..]) {
        let keeps_log = lab.options.persistence == Some(Persistence::Aof);
        let name = format!("{}{}", suite.name, if keeps_log { "-with-log" } else { "" });
        let path = folder.join(format!("{name}.svg"));
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, chart::draw(&name, suite.clock.unit(), ratios)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    report.end_suite(suite);
    Ok(())
}
