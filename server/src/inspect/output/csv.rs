//! One rectangular table, whose first column says what each row is.

use std::io;

use csv::{QuoteStyle, WriterBuilder};

use super::{as_text, utc};
use crate::inspect::Tally;
use crate::inspect::report::Report;

pub fn render(report: &Report) -> io::Result<Vec<u8>> {
    // Quoting all text keeps a name in one cell even where the separator is taken to be a semicolon.
    let mut csv = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
    csv.write_record(["section", "name", "estimated_bytes", "keys", "type", "elements", "db", "expires"])?;
    for key in &report.largest {
        let (weight, expires) = (key.weight.0, key.deadline_ms.map(|ms| utc(ms / 1000)));
        let name = inert(key.label());
        csv.serialize(("key", name, weight.bytes, 1, weight.type_name, weight.elements, key.db, expires))?;
    }
    let mut row = |section: &str, name: String, tally: Tally, expires: Option<String>| {
        csv.serialize((section, inert(name), tally.bytes, tally.keys, (), (), (), expires))
    };
    report.prefixes.iter().try_for_each(|(prefix, tally)| row("prefix", as_text(prefix), *tally, None))?;
    report.types.iter().try_for_each(|&(name, tally)| row("type", name.into(), tally, None))?;
    report.expiries.ranges().try_for_each(|(name, tally)| row("expiry", name.into(), tally, None))?;
    for peak in report.expiries.peaks() {
        row("expiry_peak", super::span(report.expiries.window_secs), peak.tally, Some(utc(peak.start_secs)))?;
    }
    row("total", as_text(&report.file_name), report.total, None)?;
    csv.into_inner().map_err(|error| error.into_error())
}

/// Puts an apostrophe before what a spreadsheet would run as a formula, and before an apostrophe.
fn inert(name: String) -> String {
    if name.trim_start().starts_with(['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠']) {
        format!("'{name}")
    } else {
        name
    }
}
