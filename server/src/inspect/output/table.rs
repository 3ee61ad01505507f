//! For a terminal. Names come last on their lines, so that no length or script of theirs upsets the columns.

use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};

use super::{ESTIMATE_NOTE, as_text, prefix_label, share};
use crate::inspect::Tally;
use crate::inspect::report::Report;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Tally { keys, bytes } = report.total;
    writeln!(out, "{}: {} keys, {}", as_text(&report.file_name), HumanCount(keys), HumanBytes(bytes))?;
    writeln!(out, "{}\n{ESTIMATE_NOTE}", report.description())?;

    let largest = report.largest.iter().map(|key| {
        let weight = key.weight.0;
        let (bytes, elements) =
            (HumanBytes(weight.bytes).to_string(), HumanCount(weight.elements).to_string());
        [bytes, elements, weight.type_name.into(), key.db.to_string(), report.ttl(key), key.label()]
    });
    section(out, &report.largest_title(), ["BYTES", "ELEMENTS", "TYPE", "DB", "TTL", "KEY"], largest)?;

    let mut tallies = |title: &str, subject: &str, rows: Vec<(String, Tally)>| {
        let rows = rows.into_iter().map(|(name, tally)| {
            let (size, keys) = (HumanBytes(tally.bytes).to_string(), HumanCount(tally.keys).to_string());
            [size, share(tally.bytes, bytes), keys, name]
        });
        section(out, title, ["BYTES", "SHARE", "KEYS", subject], rows)
    };
    let prefixes = report.prefixes.iter().map(|(prefix, tally)| (prefix_label(prefix), *tally));
    tallies("Memory by prefix", "PREFIX", prefixes.collect())?;
    tallies(
        "Memory by type",
        "TYPE",
        report.types.iter().map(|&(name, tally)| (name.into(), tally)).collect(),
    )?;
    let ranges = report.expiries.ranges().filter(|(_, tally)| tally.keys > 0);
    tallies("When keys fall due", "WHEN", ranges.map(|(name, tally)| (name.into(), tally)).collect())?;
    let peaks = report.expiries.peaks().into_iter().map(|window| (report.moment(&window), window.tally));
    tallies(&report.peaks_title(), "FROM", peaks.collect())
}

/// Writes nothing if there are no rows.
fn section<const N: usize>(
    out: &mut impl Write,
    title: &str,
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = std::iter::once(heads.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).fold(0, usize::max));
    writeln!(out, "\n{title}")?;
    for row in &rows {
        row[..N - 1].iter().zip(widths).try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
        writeln!(out, "  {}", row[N - 1])?;
    }
    Ok(())
}
