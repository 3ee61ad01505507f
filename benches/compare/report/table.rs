//! Markdown tables, and the numbers in them.

use std::iter;

pub const MIB: f64 = (1 << 20) as f64;

pub fn rate_text(rate: f64) -> String {
    match rate {
        _ if rate.is_nan() => String::new(),
        1e6.. => format!("{:.2}M", rate / 1e6),
        1e3.. => format!("{:.1}k", rate / 1e3),
        _ => format!("{rate:.1}"),
    }
}

pub fn ratio_text(ratio: Option<f64>) -> String {
    ratio.map(|ratio| format!("{ratio:.*}×", if ratio < 0.1 { 3 } else { 2 })).unwrap_or_default()
}

pub fn cells(
    first: &str,
    middle: impl IntoIterator<Item = String>,
    last: impl IntoIterator<Item = impl Into<String>>,
) -> Vec<String> {
    iter::once(first.into()).chain(middle).chain(last.into_iter().map(Into::into)).collect()
}

/// Pads the cells, so that the table also reads well in a terminal.
pub fn print_table(header: Vec<String>, lines: impl Iterator<Item = Vec<String>>) {
    let mut lines: Vec<_> = iter::once(header).chain(lines).collect();
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
    let widths: Vec<_> = (0..lines[0].len()).map(widest).collect();
    let rules = widths[1..].iter().map(|width| format!("{:->width$}", ":"));
    lines.insert(1, iter::once("-".repeat(widths[0])).chain(rules).collect());

    println!();
    for line in lines {
        print!("| {:1$} |", line[0], widths[0]);
        line.iter().zip(&widths).skip(1).for_each(|(cell, width)| print!(" {cell:>width$} |"));
        println!();
    }
}
