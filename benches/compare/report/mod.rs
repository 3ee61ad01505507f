//! Results as Markdown tables, printed suite by suite, and as JSON.

mod footprints;
mod table;

use std::mem;

use anyhow::{Error, Result};
use serde_json::{Map, Value, json};

use self::footprints::FootprintRow;
pub use self::table::MIB;
use self::table::{cells, print_table, rate_text, ratio_text};
use crate::lab::Lab;
use crate::shape::Footprint;
use crate::speed::{Clock, Speed};
use crate::suites::Suite;

#[derive(Clone, Copy)]
pub enum Better {
    Higher,
    Lower,
}

/// One quantity that a scenario measured, with a value for each server.
pub struct Figure {
    scenario: String,
    name: String,
    better: Better,
    values: Vec<f64>,
}

impl Figure {
    /// The name ends with the unit. An infinite value means that the server never got there,
    /// and NaN that it cannot tell.
    pub fn new(name: impl Into<String>, better: Better, values: impl IntoIterator<Item = f64>) -> Self {
        Self { scenario: String::new(), name: name.into(), better, values: values.into_iter().collect() }
    }

    fn full_name(&self) -> String {
        format!("{}: {}", self.scenario, self.name)
    }
}

struct SpeedRow {
    name: String,
    speeds: Vec<Speed>,
    ratio: Option<f64>,
}

#[derive(Default)]
pub struct Report {
    versions: Map<String, Value>,
    scale: f64,
    seed: u64,
    failures: usize,
    finished_suites: Vec<Value>,
    // The suite in progress.
    servers: Vec<String>,
    clock: Clock,
    rows: Vec<SpeedRow>,
    footprints: Vec<FootprintRow>,
    figures: Vec<Figure>,
    errors: Vec<String>,
}

impl Report {
    pub fn begin(lab: &Lab) -> Self {
        let (scale, seed) = (lab.options.scale, lab.options.seed);
        println!("- scale: {scale}\n- seed: {seed}");
        Self { scale, seed, ..Self::default() }
    }

    pub fn begin_suite(&mut self, lab: &Lab, clock: Clock) -> Result<()> {
        self.clock = clock;
        self.servers = lab.programs.iter().map(|program| program.name.clone()).collect();
        for program in &lab.programs {
            if !self.versions.contains_key(&program.name) {
                let version = program.version()?;
                println!("- {}: {version}", program.name);
                self.versions.insert(program.name.clone(), json!(version));
            }
        }
        Ok(())
    }

    pub fn add_speeds(&mut self, name: &str, speeds: Vec<Speed>) {
        let rates: Vec<_> = speeds.iter().map(|speed| speed.rate(self.clock)).collect();
        let ratio = self.ratio(&rates, Better::Higher);
        eprintln!("{name}: {}", ratio.map_or_else(|| rate_text(rates[0]), |ratio| ratio_text(Some(ratio))));
        self.rows.push(SpeedRow { name: name.into(), speeds, ratio });
    }

    pub fn add_footprint(&mut self, name: &str, footprint: Footprint) {
        let ratio = self.ratio(&footprint.growths, Better::Lower);
        let overheads = Vec::from_iter(footprint.growths.iter().map(|growth| growth - footprint.payload));
        let row = FootprintRow {
            name: name.into(),
            ratio,
            overhead_ratio: self.ratio(&overheads, Better::Lower),
            overhead_share: self.ours().map(|ours| overheads[ours] / footprint.payload),
            footprint,
        };
        eprintln!("{name}: {}", ratio_text(ratio));
        self.footprints.push(row);
    }

    pub fn add_figures(&mut self, scenario: &str, figures: Vec<Figure>) {
        let named = |figure: Figure| Figure { scenario: scenario.into(), ..figure };
        self.figures.extend(figures.into_iter().map(named));
    }

    pub fn add_failure(&mut self, name: &str, error: &Error) {
        eprintln!("{name}: FAILED: {error:#}");
        self.errors.push(format!("{name}: {error:#}"));
        self.failures += 1;
    }

    pub fn failures(&self) -> usize {
        self.failures
    }

    pub fn end_suite(&mut self, suite: &Suite) {
        println!("\n## {}", suite.name);
        if suite.is_survey {
            self.rows.sort_by(|a, b| a.ratio.unwrap_or(f64::MAX).total_cmp(&b.ratio.unwrap_or(f64::MAX)));
        }
        if !self.rows.is_empty() {
            self.print_rates();
            if !suite.is_survey {
                self.print_details();
            }
        }
        if !self.footprints.is_empty() {
            footprints::print(&mut self.footprints, &self.servers);
        }
        if !self.figures.is_empty() {
            self.print_figures(suite.is_survey);
        }
        for error in &self.errors {
            println!("\n**Failed:** {error}");
        }

        let summary = json!({
            "suite": suite.name,
            "geometric_mean": self.geometric_mean(),
            "rows": self.rows.iter().map(|row| self.row_json(row)).collect::<Value>(),
            "shapes": self.footprints.iter().map(|row| row.to_json(&self.servers)).collect::<Value>(),
            "figures": self.figures.iter().map(|figure| self.figure_json(figure)).collect::<Value>(),
            "failures": mem::take(&mut self.errors),
        });
        self.finished_suites.push(summary);
        self.rows.clear();
        self.footprints.clear();
        self.figures.clear();
    }

    pub fn to_json(&self) -> String {
        let Self { versions, scale, seed, finished_suites, .. } = self;
        format!(
            "{:#}\n",
            json!({ "servers": versions, "scale": scale, "seed": seed, "suites": finished_suites })
        )
    }

    fn ours(&self) -> Option<usize> {
        self.servers.iter().position(|name| name == "slabline")
    }

    /// Slabline's value over the better peer's.
    fn ratio(&self, values: &[f64], better: Better) -> Option<f64> {
        let ours = self.ours()?;
        let peers = values.iter().enumerate().filter(|&(index, _)| index != ours).map(|(_, &value)| value);
        let best = peers.reduce(match better {
            Better::Higher => f64::max,
            Better::Lower => f64::min,
        })?;
        (best > 0.0 && best.is_finite()).then(|| values[ours] / best)
    }

    /// How many times better Slabline is than the better peer.
    fn lead(&self, figure: &Figure) -> f64 {
        self.ratio(&figure.values, figure.better).map_or(f64::MAX, |ratio| match figure.better {
            Better::Higher => ratio,
            Better::Lower => ratio.recip(),
        })
    }

    /// Of the rows of the suite in progress that a peer ran too.
    pub fn ratios(&self) -> Vec<(&str, f64)> {
        self.rows.iter().filter_map(|row| Some((&*row.name, row.ratio?))).collect()
    }

    fn geometric_mean(&self) -> Option<f64> {
        let ratios = self.ratios();
        let logs: f64 = ratios.iter().map(|(_, ratio)| ratio.ln()).sum();
        (!ratios.is_empty()).then(|| (logs / ratios.len() as f64).exp())
    }

    /// The lowest and highest ratio within a round, which shows how noisy the machine was.
    fn spread(&self, row: &SpeedRow) -> Option<String> {
        let in_round = |round: usize| {
            let rates: Vec<_> = row.speeds.iter().map(|speed| speed.rates(self.clock)[round]).collect();
            self.ratio(&rates, Better::Higher)
        };
        let ratios = (0..row.speeds[0].rates(self.clock).len()).filter_map(in_round);
        Some(format!("{:.2} to {:.2}", ratios.clone().reduce(f64::min)?, ratios.reduce(f64::max)?))
    }

    fn print_rates(&self) {
        let line = |row: &SpeedRow| {
            let rates = row.speeds.iter().map(|speed| rate_text(speed.rate(self.clock)));
            cells(&row.name, rates, [ratio_text(row.ratio), self.spread(row).unwrap_or_default()])
        };
        let header = cells(self.clock.unit(), self.servers.clone(), ["ratio", "by round"]);
        print_table(header, self.rows.iter().map(line));
        if let Some(mean) = self.geometric_mean() {
            let worst = self.ratios().iter().map(|&(_, ratio)| ratio).reduce(f64::min);
            let [mean, worst] = [Some(mean), worst].map(ratio_text);
            println!(
                "\nGeometric mean of the ratios to the better peer: **{mean}**. The worst: **{worst}**."
            );
        }
    }

    fn print_details(&self) {
        let lines = self.rows.iter().flat_map(|row| {
            row.speeds.iter().zip(&self.servers).map(|(speed, server)| {
                let load = [
                    server.clone(),
                    rate_text(speed.rate(Clock::Wall)),
                    format!("{:.0}%", speed.busy * 100.0),
                ];
                let latencies = speed.latencies.map(|latency| format!("{:.3}", latency.as_secs_f64() * 1e3));
                let resident = format!("{:.0}", speed.resident_bytes as f64 / MIB);
                cells(&row.name, load.into_iter().chain(latencies), [resident])
            })
        });
        let titles = ["server", "requests/s", "busy", "p50 ms", "p99 ms", "p99.9 ms", "RSS MiB"];
        print_table(cells("by the wall clock", [], titles), lines);
    }

    /// Several scenarios that all measure the same quantities get a table for each quantity.
    fn print_figures(&self, is_survey: bool) {
        let mut scenarios = self.figures.chunk_by(|a, b| a.scenario == b.scenario);
        let names = |figures: &[Figure]| figures.iter().map(|figure| figure.name.clone()).collect::<Vec<_>>();
        let quantities = scenarios.next().map(names).unwrap_or_default();
        if quantities.len() == self.figures.len() || scenarios.any(|figures| names(figures) != quantities) {
            return self.print_figure_table("figure", self.figures.iter().map(|it| (it.full_name(), it)));
        }
        for quantity in quantities {
            let mut figures = Vec::from_iter(self.figures.iter().filter(|figure| figure.name == quantity));
            if is_survey {
                figures.sort_by(|a, b| self.lead(a).total_cmp(&self.lead(b)));
            }
            self.print_figure_table(
                &quantity,
                figures.into_iter().map(|figure| (figure.scenario.clone(), figure)),
            );
        }
    }

    fn print_figure_table<'a>(&self, title: &str, figures: impl Iterator<Item = (String, &'a Figure)>) {
        let text = |value: &f64| match value {
            _ if value.is_finite() => format!("{value:.2}"),
            _ if value.is_nan() => String::new(),
            _ => "never".into(),
        };
        let line = |(name, figure): (String, &Figure)| {
            let ratio = ratio_text(self.ratio(&figure.values, figure.better));
            cells(&name, figure.values.iter().map(text), [&ratio, better_text(figure.better)])
        };
        print_table(cells(title, self.servers.clone(), ["ratio", "better"]), figures.map(line));
    }

    fn by_server(&self, values: impl Iterator<Item = Value>) -> Map<String, Value> {
        self.servers.iter().cloned().zip(values).collect()
    }

    fn row_json(&self, row: &SpeedRow) -> Value {
        let speed_json = |speed: &Speed| {
            let [p50, p99, p999] = speed.latencies.map(|latency| latency.as_secs_f64());
            json!({
                "requests_per_cpu_second": speed.rate(Clock::ServerCpu),
                "rounds": speed.rates(self.clock),
                "requests_per_second": speed.rate(Clock::Wall),
                "busy": speed.busy,
                "latency_seconds": { "p50": p50, "p99": p99, "p99.9": p999 },
                "resident_bytes": speed.resident_bytes,
            })
        };
        json!({ "name": row.name, "ratio": row.ratio, "servers": self.by_server(row.speeds.iter().map(speed_json)) })
    }

    fn figure_json(&self, figure: &Figure) -> Value {
        json!({
            "name": figure.full_name(),
            "better": better_text(figure.better),
            "ratio": self.ratio(&figure.values, figure.better),
            "servers": self.by_server(figure.values.iter().map(|value| json!(value))),
        })
    }
}

fn better_text(better: Better) -> &'static str {
    match better {
        Better::Higher => "higher",
        Better::Lower => "lower",
    }
}
