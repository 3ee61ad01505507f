//! The server's log: one line an event, on standard output or in `logfile`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use env_logger::Target;

use crate::config::Config;

/// Opens the file for each line, so that another tool can rotate it.
struct LogFile(PathBuf);

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        open(&self.0)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(config: &Config) -> io::Result<()> {
    let target = match config.logfile.clone() {
        Some(path) => {
            open(&path).map_err(|error| {
                io::Error::other(format!("cannot open logfile {}: {error}", path.display()))
            })?;
            Target::Pipe(Box::new(LogFile(path)))
        }
        None => Target::Stdout,
    };
    env_logger::Builder::new()
        .filter_module("slabline", log::LevelFilter::Trace)
        .target(target)
        .format(|line, record| {
            writeln!(line, "{} {:<5} {}", line.timestamp_millis(), record.level(), record.args())
        })
        .init();
    log::set_max_level(config.log_filter());
    Ok(())
}
