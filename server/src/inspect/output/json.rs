//! For programs, which get a name exactly as it is unless it is not UTF-8.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{ESTIMATE_NOTE, as_text, is_hidden, utc};
use crate::inspect::Tally;
use crate::inspect::report::Report;

fn named(field: &str, name: &[u8], mut row: Value) -> Value {
    row[field] = match str::from_utf8(name) {
        Ok(name) => name.into(),
        Err(_) => {
            row["escaped"] = true.into();
            as_text(name).into()
        }
    };
    row
}

fn tallied(field: &str, name: impl AsRef<[u8]>, tally: Tally) -> Value {
    named(field, name.as_ref(), json!({ "keys": tally.keys, "bytes": tally.bytes }))
}

pub fn render(report: &Report) -> String {
    let largest = report.largest.iter().map(|key| {
        let weight = key.weight.0;
        let mut row = json!({
            "db": key.db,
            "type": weight.type_name,
            "bytes": weight.bytes,
            "elements": weight.elements,
            "expires_unix_ms": key.deadline_ms,
        });
        if key.is_cut {
            row["cut"] = true.into();
        }
        named("key", &key.name, row)
    });
    let (expiries, peaks) = (&report.expiries, report.expiries.peaks());
    let whole = json!({
        "note": ESTIMATE_NOTE,
        "file_bytes": report.file_bytes,
        "rdb_version": report.rdb_version,
        "taken": utc(expiries.taken_secs),
        "keys": report.total.keys,
        "bytes": report.total.bytes,
        "matching_keys": report.matching_keys,
        "largest": Value::from_iter(largest),
        "prefixes": Value::from_iter(report.prefixes.iter().map(|(prefix, tally)| tallied("prefix", prefix, *tally))),
        "types": Value::from_iter(report.types.iter().map(|&(name, tally)| tallied("type", name, tally))),
        "expiry": Value::from_iter(expiries.ranges().map(|(name, tally)| tallied("when", name, tally))),
        "expiry_peak_seconds": expiries.window_secs,
        "expiry_peaks": Value::from_iter(peaks.iter().map(|peak| tallied("from", utc(peak.start_secs), peak.tally))),
    });
    // JSON lets most hidden characters stand as they are, but it is read on terminals too.
    format!("{:#}", named("file", &report.file_name, whole)).chars().fold(
        String::new(),
        |mut text, character| {
            if is_hidden(character) && character != '\n' {
                _ = write!(text, "\\u{:04x}", u32::from(character));
            } else {
                text.push(character);
            }
            text
        },
    )
}
