//! `slabline inspect`: what a snapshot holds, read as a stream in bounded memory.

mod expiries;
mod options;
mod output;
pub(crate) mod prefixes;
mod report;
mod scale;

use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::AddAssign;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub use options::Inspect;
use report::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub keys: u64,
    pub bytes: u64,
}

impl Tally {
    fn of_key(bytes: u64) -> Self {
        Self { keys: 1, bytes }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
    }
}

impl Inspect {
    /// Prints the report.
    pub fn run(&self) -> Result<(), Box<dyn Error>> {
        let report = self.read().map_err(|error| format!("{}: {error}", self.path.display()))?;
        let mut out = BufWriter::new(io::stdout().lock());
        match self.format.write(&report, &mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    fn read(&self) -> Result<Report, Box<dyn Error>> {
        let file = File::open(&self.path)?;
        // It draws on standard error, and only if that is a terminal.
        let progress = ProgressBar::new(file.metadata()?.len())
            .with_style(ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?)
            .with_finish(ProgressFinish::AndClear);
        Ok(Report::read(progress.wrap_read(file), self)?)
    }
}
