//! One page that needs nothing else, and whose policy lets it run and fetch nothing.

use indicatif::{HumanBytes, HumanCount};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{ESTIMATE_NOTE, as_text, prefix_label, share, span};
use crate::inspect::Tally;
use crate::inspect::report::Report;

const TIMELINE_STEPS: i64 = 150;

pub fn render(report: &Report) -> Markup {
    let (name, expiries, peaks) = (as_text(&report.file_name), &report.expiries, report.expiries.peaks());
    let lasting_keys = expiries.ranges().last().map_or(0, |(_, never)| never.keys);
    let figures = [
        ("Keys", HumanCount(report.total.keys).to_string()),
        ("Estimated memory", HumanBytes(report.total.bytes).to_string()),
        ("Keys with a TTL", share(report.total.keys - lasting_keys, report.total.keys)),
        (&report.peaks_title(), HumanCount(peaks.first().map_or(0, |peak| peak.tally.keys)).to_string()),
    ];
    let prefixes = report.prefixes.iter().map(|(prefix, tally)| (prefix_label(prefix), *tally));
    let ranges = expiries.ranges().filter(|(_, tally)| tally.keys > 0);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) " - Slabline" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { h1 { (name) } p { (report.description()) " " (ESTIMATE_NOTE) } }
                dl { @for (label, figure) in figures { div { dt { (label) } dd { (figure) } } } }
                section { h2 { "Memory by prefix" } (tallies(report, "Prefix", prefixes)) }
                section { h2 { "Memory by type" } (tallies(report, "Type", report.types.iter().copied())) }
                section {
                    h2 { "When keys fall due" }
                    (timeline(report))
                    (tallies(report, "After the snapshot", ranges))
                }
                @if !peaks.is_empty() {
                    section {
                        h2 { (report.peaks_title()) }
                        (tallies(report, "From", peaks.iter().map(|peak| (report.moment(peak), peak.tally))))
                    }
                }
                section { h2 { (report.largest_title()) } (largest(report)) }
            }
        }
    }
}

fn bar(part: u64, whole: u64) -> Markup {
    html! { td.bar { svg aria-hidden="true" { rect width=(share(part, whole)) height="100%" rx="3" {} } } }
}

fn tallies(
    report: &Report,
    subject: &str,
    rows: impl Iterator<Item = (impl AsRef<str>, Tally)> + Clone,
) -> Markup {
    let most_bytes = rows.clone().map(|(_, tally)| tally.bytes).fold(0, u64::max);
    html! {
        table {
            tr { th { (subject) } th { "Keys" } th { "Bytes" } th { "Share" } th.bar {} }
            @for (name, tally) in rows {
                tr {
                    td { (name.as_ref()) }
                    td { (HumanCount(tally.keys)) }
                    td { (HumanBytes(tally.bytes)) }
                    td { (share(tally.bytes, report.total.bytes)) }
                    (bar(tally.bytes, most_bytes))
                }
            }
        }
    }
}

fn largest(report: &Report) -> Markup {
    let most_bytes = report.largest.first().map_or(0, |key| key.weight.0.bytes);
    html! {
        table {
            tr {
                @for head in ["Key", "DB", "Type", "TTL", "Elements", "Bytes"] { th { (head) } }
                th.bar {}
            }
            @for key in &report.largest {
                @let weight = key.weight.0;
                tr {
                    td { (key.label()) }
                    td { (key.db) }
                    td { (weight.type_name) }
                    td { (report.ttl(key)) }
                    td { (HumanCount(weight.elements)) }
                    td { (HumanBytes(weight.bytes)) }
                    (bar(weight.bytes, most_bytes))
                }
            }
        }
    }
}

fn timeline(report: &Report) -> Markup {
    const HEIGHT: f64 = 150.0;
    const TOP: f64 = 22.0;
    let (steps, step_secs) = report.expiries.timeline(TIMELINE_STEPS);
    let Some(most_keys) = steps.iter().map(|step| step.tally.keys).max() else { return html! {} };
    let across = |steps_in: f64| format!("{:.3}%", 100.0 * steps_in / steps.len() as f64);
    let caption = format!("Keys falling due in each {}, by time after the snapshot", span(step_secs));
    html! {
        figure {
            svg role="img" aria-label=(caption) height=(TOP + HEIGHT + 24.0) {
                @for y in [TOP, TOP + HEIGHT / 2.0, TOP + HEIGHT] { line x2="100%" y1=(y) y2=(y) {} }
                text y=(TOP - 6.0) { (HumanCount(most_keys)) " keys" }
                @for (number, step) in steps.iter().enumerate().filter(|(_, step)| step.tally.keys > 0) {
                    @let height = (HEIGHT * step.tally.keys as f64 / most_keys as f64).ceil();
                    rect.peak[step.tally.keys == most_keys]
                        x=(across(number as f64)) y=(TOP + HEIGHT - height) width=(across(0.8)) height=(height) {
                        title { (report.moment(step)) ": " (HumanCount(step.tally.keys)) " keys" }
                    }
                }
                @for number in (0..steps.len() * 9 / 10).step_by(steps.len().div_ceil(36) * 6) {
                    text x=(across(number as f64)) y=(TOP + HEIGHT + 18.0) { (span(number as i64 * step_secs)) }
                }
            }
            figcaption { (caption) }
        }
    }
}
