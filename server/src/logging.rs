//! The server's log: one line an event, on standard output or in `logfile`, and in syslog if asked.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{panic, process};

use env_logger::Target;
use jiff::Timestamp;
use log::Level;

use crate::config::{Config, LogFormat, LogTimestamps};
use crate::system::Syslog;

static LAYOUT: Mutex<(LogFormat, LogTimestamps)> = Mutex::new((LogFormat::Plain, LogTimestamps::Legacy));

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
    let syslog =
        config.syslog_enabled.then(|| Syslog::open(&config.syslog_ident, config.syslog_facility as _));
    let syslog = syslog.transpose()?;
    env_logger::Builder::new()
        .filter_module("slabline", log::LevelFilter::Trace)
        .target(target)
        .format(move |out, record| {
            let message = record.args().to_string();
            if let Some(syslog) = &syslog {
                syslog.write(describe(record.level()).1, &on_one_line(&message))?;
            }
            write_line(out, record.level(), &message)
        })
        .init();
    configure(config);
    if is_kept_elsewhere(config) {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            print(panic);
            log::error!("{panic}");
        }));
    }
    Ok(())
}

/// Applies what `CONFIG SET` can change.
pub fn configure(config: &Config) {
    log::set_max_level(config.loglevel.into());
    slabline_persistence::rdb::hide_keys_in_errors(config.hides_user_data);
    *LAYOUT.lock().unwrap_or_else(PoisonError::into_inner) = (config.log_format, config.log_timestamps);
}

/// Whether a reader of the log would miss what goes only to standard error.
pub fn is_kept_elsewhere(config: &Config) -> bool {
    config.logfile.is_some() || config.syslog_enabled
}

/// A level's name in the words of `loglevel`, and its priority in syslog.
fn describe(level: Level) -> (&'static str, libc::c_int) {
    match level {
        Level::Error => ("error", libc::LOG_ERR),
        Level::Warn => ("warning", libc::LOG_WARNING),
        Level::Info => ("notice", libc::LOG_NOTICE),
        Level::Debug => ("verbose", libc::LOG_INFO),
        Level::Trace => ("debug", libc::LOG_DEBUG),
    }
}

/// So that a name within a message can neither forge a line nor drive a terminal.
fn on_one_line(message: &str) -> String {
    message.replace(char::is_control, " ")
}

fn write_line(out: &mut impl Write, level: Level, message: &str) -> io::Result<()> {
    let (format, timestamps) = *LAYOUT.lock().unwrap_or_else(PoisonError::into_inner);
    let time = match timestamps {
        LogTimestamps::Legacy | LogTimestamps::Iso8601 => format!("{:.3}", Timestamp::now()),
        LogTimestamps::Milliseconds => Timestamp::now().as_millisecond().to_string(),
    };
    let (pid, name, quoted) = (process::id(), describe(level).0, serde_json::Value::from(message));
    match format {
        LogFormat::Plain => writeln!(out, "{time} {level:<5} {}", on_one_line(message)),
        LogFormat::Logfmt => writeln!(out, r#"pid={pid} timestamp="{time}" level={name} message={quoted}"#),
        LogFormat::Json => {
            writeln!(out, r#"{{"pid":{pid},"timestamp":"{time}","level":"{name}","message":{quoted}}}"#)
        }
    }
}
