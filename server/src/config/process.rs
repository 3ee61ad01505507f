//! The choices for the log, the service manager and the OOM killer.

use super::syntax::{integer, join, words};
use super::values::{Choice, Value, choices};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

choices!(LogLevel:
    "debug" => Debug, "verbose" => Verbose, "notice" => Notice, "warning" => Warning, "nothing" => Nothing,
);

impl From<LogLevel> for log::LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Debug => Self::Trace,
            LogLevel::Verbose => Self::Debug,
            LogLevel::Notice => Self::Info,
            LogLevel::Warning => Self::Warn,
            LogLevel::Nothing => Self::Off,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Plain,
    Logfmt,
    Json,
}

choices!(LogFormat: "legacy" => Plain, "logfmt" => Logfmt, "json" => Json);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogTimestamps {
    Legacy,
    Iso8601,
    Milliseconds,
}

choices!(LogTimestamps: "legacy" => Legacy, "iso8601" => Iso8601, "milliseconds" => Milliseconds);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum SyslogFacility {
    User = libc::LOG_USER,
    Local0 = libc::LOG_LOCAL0,
    Local1 = libc::LOG_LOCAL1,
    Local2 = libc::LOG_LOCAL2,
    Local3 = libc::LOG_LOCAL3,
    Local4 = libc::LOG_LOCAL4,
    Local5 = libc::LOG_LOCAL5,
    Local6 = libc::LOG_LOCAL6,
    Local7 = libc::LOG_LOCAL7,
}

choices!(SyslogFacility:
    "user" => User, "local0" => Local0, "local1" => Local1, "local2" => Local2, "local3" => Local3,
    "local4" => Local4, "local5" => Local5, "local6" => Local6, "local7" => Local7,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervised {
    Upstart,
    Systemd,
    Auto,
    No,
}

choices!(Supervised: "upstart" => Upstart, "systemd" => Systemd, "auto" => Auto, "no" => No);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomScore {
    Unchanged,
    /// To the score that the process started with.
    Relative,
    Absolute,
}

impl Choice for OomScore {
    const NAMES: &[&str] = &["no", "yes", "relative", "absolute"];
    const VALUES: &[Self] = &[Self::Unchanged, Self::Relative, Self::Relative, Self::Absolute];

    fn name(self) -> &'static str {
        ["no", "yes", "absolute"][self as usize]
    }
}

impl Value for [i32; 3] {
    fn text(&self) -> Vec<u8> {
        join(self).into()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        let numbers: Vec<_> = words(text).into_iter().filter_map(integer).collect();
        *self = numbers.try_into().or(Err("wrong number of arguments"))?;
        Ok(())
    }
}
