//! Real applications under load. Their programs are in `benches/applications`.
//!
//! A program's `fill` phase makes a job or a visitor of each line of `payloads.txt`, and its `work` phase
//! serves them all and checks them.

use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, iter, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use slabline_test_support::{Process, copy_files};
use tempfile::TempDir;

use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::random::log_uniform;
use crate::report::{Better, Figure, MIB};
use crate::resident::resting_bytes;
use crate::server::{Persistence, Server};
use crate::speed::median;
use crate::sys;

const PHASE_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
struct Application {
    name: &'static str,
    payloads: u64,
    /// Jobs or requests for each payload.
    jobs_per_payload: u64,
    /// The command lines of the two phases.
    phases: [&'static str; 2],
}

#[rustfmt::skip]
const APPLICATIONS: [Application; 5] = [
    Application { name: "BullMQ",  payloads: 20_000, jobs_per_payload: 1, phases: ["node bullmq.mjs fill", "node bullmq.mjs work"] },
    Application { name: "Sidekiq", payloads: 10_000, jobs_per_payload: 1, phases: ["ruby sidekiq_app.rb", "sidekiq -r ./sidekiq_app.rb"] },
    Application { name: "Celery",  payloads: 2500,   jobs_per_payload: 1, phases: ["python celery_app.py fill", "python celery_app.py work"] },
    Application { name: "RQ",      payloads: 1500,   jobs_per_payload: 1, phases: ["python rq_app.py fill", "python rq_app.py work"] },
    Application { name: "Django",  payloads: 2500,   jobs_per_payload: 2, phases: ["python django_app.py fill", "python django_app.py work"] },
];

pub fn scenarios(persistence: Persistence) -> Vec<Scenario> {
    APPLICATIONS
        .map(|application| scenario(application.name, move |lab| application.figures(lab, persistence)))
        .into()
}

/// What one run of an application cost one server.
#[derive(Default)]
struct Cost {
    cpu: Duration,
    /// Resident bytes at the start, and after each phase.
    resident: Vec<f64>,
}

impl Application {
    fn figures(self, lab: &Lab, persistence: Persistence) -> Result<Vec<Figure>> {
        let rounds = (0..lab.options.rounds.unwrap_or(1)).map(|_| self.run(lab, persistence));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let figure = |name, better, value: &dyn Fn(&Cost) -> f64| {
            let of_server = |index| median(&Vec::from_iter(rounds.iter().map(|costs| value(&costs[index]))));
            Figure::new(name, better, (0..lab.programs.len()).map(of_server))
        };
        let jobs = (lab.scaled(self.payloads) * self.jobs_per_payload) as f64;
        let growth = |cost: &Cost| cost.resident[1].max(cost.resident[2]) - cost.resident[0];
        Ok(vec![
            figure("thousands of jobs per second of CPU", Better::Higher, &|cost| {
                jobs / cost.cpu.as_secs_f64() / 1e3
            }),
            figure("server CPU per job, µs", Better::Lower, &|cost| cost.cpu.as_secs_f64() * 1e6 / jobs),
            figure("RSS with all jobs queued, MiB", Better::Lower, &|cost| cost.resident[1] / MIB),
            figure("RSS with all jobs done, MiB", Better::Lower, &|cost| cost.resident[2] / MIB),
            figure("most growth of RSS per job, bytes", Better::Lower, &|cost| growth(cost) / jobs),
        ])
    }

    /// The servers take turns at each phase, so that a change in the machine's speed falls on all of them.
    fn run(self, lab: &Lab, persistence: Persistence) -> Result<Vec<Cost>> {
        let payloads = payloads(lab.options.seed, lab.scaled(self.payloads));
        let servers = lab.start_with(persistence, &[])?;
        let sites =
            servers.iter().map(|server| Site::new(lab, server, &payloads)).collect::<Result<Vec<_>>>()?;
        let empty = |bytes| Cost { resident: vec![bytes], ..Cost::default() };
        let mut costs = Vec::from_iter(resting_bytes(&servers)?.into_iter().map(empty));
        for phase in self.phases {
            for (site, cost) in sites.iter().zip(&mut costs) {
                cost.cpu += site.run(phase).with_context(|| site.server.program.name.clone())?;
            }
            costs
                .iter_mut()
                .zip(resting_bytes(&servers)?)
                .for_each(|(cost, bytes)| cost.resident.push(bytes));
        }
        Ok(costs)
    }
}

/// Lines of 50 to 1,000 random letters.
fn payloads(seed: u64, count: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let mut lines = String::new();
    for _ in 0..count {
        let length = log_uniform(&mut random, 50..=1000);
        lines.extend(iter::repeat_with(|| random.alphabetic()).take(length).chain(['\n']));
    }
    lines
}

/// A copy of the programs, set up to run against one server.
struct Site<'a> {
    server: &'a Server,
    folder: TempDir,
    search_path: String,
}

impl<'a> Site<'a> {
    fn new(lab: &Lab, server: &'a Server, payloads: &str) -> Result<Self> {
        let clients = path::absolute(lab.options.peers.join("clients"))?;
        ensure!(clients.is_dir(), "{} is missing: run scripts/install-clients", clients.display());
        let folder = TempDir::with_prefix("slabline-bench-")?;
        copy_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/applications"), folder.path());
        // Node.js looks for packages only beside and above the program.
        symlink(clients.join("javascript/node_modules"), folder.path().join("node_modules"))?;
        fs::write(folder.path().join("payloads.txt"), payloads)?;
        let search_path = format!("{}:{}", clients.join("python/bin").display(), env::var("PATH")?);
        Ok(Self { server, folder, search_path })
    }

    /// Runs a command line to its end, and returns the server's CPU time.
    fn run(&self, line: &str) -> Result<Duration> {
        // Through `env`, a missing interpreter is an ordinary failure with a message.
        let mut command = Command::new("env");
        // A variable such as CELERY_BROKER_URL would send the work to the user's own server.
        command.env_clear().env("PATH", &self.search_path).env("LANG", "C.UTF-8");
        command.env("SERVER_PORT", self.server.port.to_string());
        command.args(line.split(' ')).current_dir(&self.folder).stdin(Stdio::null());
        sys::confine(&mut command, sys::allowed_cores()?[0]);

        let cpu_before = self.server.process().cpu_time_at_rest()?;
        let (mut program, start) = (Process::spawn(&mut command), Instant::now());
        let status = loop {
            if let Some(status) = program.exit_status() {
                break status;
            }
            sys::check_interrupt()?;
            ensure!(start.elapsed() < PHASE_PATIENCE, "`{line}` did not end:\n{}", program.output());
            thread::sleep(Duration::from_millis(50));
        };
        ensure!(status.success(), "`{line}` ended with {status}:\n{}", program.output());
        self.server.wait_for_rewrite()?;
        Ok(self.server.process().cpu_time_at_rest()?.saturating_sub(cpu_before))
    }
}
