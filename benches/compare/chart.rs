//! A suite's ratios as an SVG chart.

use maud::{Markup, html};

const WIDTH: f64 = 720.0;
const LINE: f64 = 20.0;
const MAX_NAMED_ROWS: usize = 30;
const INK: &str = "#24292f";
const GRID: &str = "#d0d7de";

/// Blue for ahead and orange for behind, which colour-blind readers can tell apart.
fn colour(ratio: f64) -> &'static str {
    if ratio >= 1.0 { "#0969da" } else { "#d1600a" }
}

/// A few rows get a named bar each. Many are shown from worst to best, without names.
pub fn draw(suite: &str, unit: &str, rows: &[(&str, f64)]) -> String {
    let (height, body) = if rows.len() <= MAX_NAMED_ROWS { bars(rows) } else { distribution(rows) };
    let title = format!("{suite}: {unit}, over the better of Redis and Valkey");
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) font-family="sans-serif" font-size="12" fill=(INK) {
            title { (title) }
            rect width="100%" height="100%" fill="white" {}
            text x="10" y=(LINE) font-weight="bold" { (title) }
            (body)
        }
    };
    chart.into_string() + "\n"
}

fn bars(rows: &[(&str, f64)]) -> (f64, Markup) {
    let (left, top, bottom) = (220.0, 2.0 * LINE, (rows.len() + 2) as f64 * LINE);
    let unit = (WIDTH - left - 60.0) / rows.iter().map(|&(_, ratio)| ratio).fold(1.0, f64::max);
    let body = html! {
        @for (number, &(name, ratio)) in rows.iter().enumerate() {
            @let (y, width) = (top + number as f64 * LINE, (ratio * unit).round());
            text x=(left - 8.0) y=(y + 12.0) text-anchor="end" { (name) }
            rect x=(left) y=(y) width=(width) height="15" fill=(colour(ratio)) {}
            text x=(left + width.max(unit.round()) + 6.0) y=(y + 12.0) { (format!("{ratio:.2}×")) }
        }
        path d=(format!("M{:.0} {top}V{bottom}", left + unit)) stroke=(INK) {}
        text x=((left + unit).round()) y=(bottom + 14.0) text-anchor="middle" { "1×" }
    };
    (bottom + 1.2 * LINE, body)
}

fn distribution(rows: &[(&str, f64)]) -> (f64, Markup) {
    let mut ratios = Vec::from_iter(rows.iter().map(|&(_, ratio)| ratio));
    ratios.sort_by(f64::total_cmp);
    let (lowest, highest) =
        (ratios[0].log2().floor().min(0.0), ratios[ratios.len() - 1].log2().ceil().max(1.0));
    let (left, top, bottom) = (50.0, 2.0 * LINE, 14.0 * LINE);
    let y_of = |ratio: f64| (bottom - (ratio.log2() - lowest) / (highest - lowest) * (bottom - top)).round();
    let step = (WIDTH - left - 10.0) / ratios.len() as f64;
    let body = html! {
        @for line in (lowest as i32..=highest as i32).map(|power| 2f64.powi(power)) {
            path d=(format!("M{left} {}H{}", y_of(line), WIDTH - 10.0)) stroke=(if line == 1.0 { INK } else { GRID }) {}
            text x=(left - 6.0) y=(y_of(line) + 4.0) text-anchor="end" { (line) "×" }
        }
        @for is_ahead in [false, true] {
            @let side = ratios.iter().enumerate().filter(|(_, ratio)| (**ratio >= 1.0) == is_ahead);
            @let strokes = side.map(|(number, &ratio)| format!("M{:.1} {}V{}", left + (number as f64 + 0.5) * step, y_of(1.0), y_of(ratio)));
            path d=(strokes.collect::<String>()) stroke=(colour(f64::from(u8::from(is_ahead)))) stroke-width=(format!("{step:.1}")) {}
        }
        text x=(left) y=(bottom + LINE) { (ratios.len()) " rows, from the worst to the best" }
    };
    (bottom + 1.5 * LINE, body)
}
