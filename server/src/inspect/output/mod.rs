//! The report's four formats, and the wording that they share.

mod csv;
mod html;
mod json;
mod table;

use std::fmt::Write as _;
use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;

use super::expiries::Window;
use super::report::{LargeKey, Report};

const ESTIMATE_NOTE: &str = "Bytes are estimates of what the keys would take in Slabline's memory.";

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Csv,
    Json,
    Html,
}

impl Format {
    pub const BY_NAME: [(&str, Self); 4] =
        [("table", Self::Table), ("csv", Self::Csv), ("json", Self::Json), ("html", Self::Html)];

    pub fn write(self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Table => table::write(report, out),
            Self::Csv => out.write_all(&csv::render(report)?),
            Self::Json => writeln!(out, "{}", json::render(report)),
            Self::Html => writeln!(out, "{}", html::render(report).into_string()),
        }
    }
}

/// Whether a character would steer a terminal, reorder the text around it, or not show.
fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// Any bytes as one line of visible text, with the escapes that `redis-cli` reads between double quotes.
fn as_text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_hidden(character) || character == '\\' {
                _ = write!(text, "{}", character.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii());
            } else {
                text.push(character);
            }
        }
        _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

fn prefix_label(prefix: &[u8]) -> String {
    if prefix.is_empty() { "(other keys)".into() } else { as_text(prefix) }
}

/// In RFC 3339, whose years end with 9999.
fn utc(unix_secs: i64) -> String {
    format!("{:.0}", Timestamp::from_second(unix_secs).unwrap_or(Timestamp::MAX))
}

/// As in `2h 5m`: the largest unit, and the next unless there is none of it.
fn span(secs: i64) -> String {
    let parts = [(secs / 86_400, 'd'), (secs / 3600 % 24, 'h'), (secs / 60 % 60, 'm'), (secs % 60, 's')];
    let first = parts.iter().position(|&(count, _)| count > 0).unwrap_or(3);
    match parts[first..] {
        [(count, unit), (rest @ 1.., small_unit), ..] => format!("{count}{unit} {rest}{small_unit}"),
        _ => format!("{}{}", parts[first].0.max(0), parts[first].1),
    }
}

fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

impl LargeKey {
    fn label(&self) -> String {
        as_text(&self.name) + if self.is_cut { "\\..." } else { "" }
    }
}

impl Report {
    fn description(&self) -> String {
        let (size, version, taken) =
            (HumanBytes(self.file_bytes), self.rdb_version, utc(self.expiries.taken_secs));
        format!("{size} on disk, RDB version {version}. TTLs count from {taken}.")
    }

    fn largest_title(&self) -> String {
        format!(
            "Largest keys: {} of {}",
            HumanCount(self.largest.len() as u64),
            HumanCount(self.matching_keys)
        )
    }

    fn peaks_title(&self) -> String {
        format!("Most keys falling due within {}", span(self.expiries.window_secs))
    }

    fn ttl(&self, key: &LargeKey) -> String {
        match key.deadline_ms.map(|ms| ms / 1000 - self.expiries.taken_secs) {
            None => "none".into(),
            Some(..0) => "due".into(),
            Some(secs) => span(secs),
        }
    }

    fn moment(&self, window: &Window) -> String {
        format!("{} (after {})", utc(window.start_secs), span(window.start_secs - self.expiries.taken_secs))
    }
}
