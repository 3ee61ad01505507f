//! The table of the memory sweep.

use serde_json::{Map, Value, json};

use super::table::{MIB, cells, print_table, ratio_text};
use crate::shape::Footprint;

/// A shape is lean if its overhead is within either of these: of the better peer's, or of the payload.
const LEAN_RATIO: f64 = 0.6;
const LEAN_SHARE: f64 = 0.05;

/// Overhead is the growth of RSS less the payload. Ratios are Slabline's over the better peer's.
pub struct FootprintRow {
    pub name: String,
    pub footprint: Footprint,
    pub ratio: Option<f64>,
    pub overhead_ratio: Option<f64>,
    /// Slabline's overhead over the payload.
    pub overhead_share: Option<f64>,
}

impl FootprintRow {
    fn is_lean(&self) -> bool {
        self.overhead_ratio.is_some_and(|ratio| ratio <= LEAN_RATIO)
            || self.overhead_share.is_some_and(|share| share <= LEAN_SHARE)
    }

    fn cells(&self) -> Vec<String> {
        let Footprint { keys, payload, growths } = &self.footprint;
        let sizes = [payload].into_iter().chain(growths).map(|bytes| format!("{:.1}", bytes / MIB));
        let share = self.overhead_share.map(|share| format!("{:.1}%", share * 100.0)).unwrap_or_default();
        let verdict = if self.ratio.is_none() || self.is_lean() { "" } else { "no" };
        let last = [ratio_text(self.ratio), ratio_text(self.overhead_ratio), share, verdict.into()];
        cells(&self.name, [keys.to_string()].into_iter().chain(sizes), last)
    }

    pub fn to_json(&self, servers: &[String]) -> Value {
        let growths = self.footprint.growths.iter().map(|bytes| json!(bytes));
        json!({
            "name": self.name,
            "keys": self.footprint.keys,
            "payload_bytes": self.footprint.payload,
            "resident_growth_bytes": Map::from_iter(servers.iter().cloned().zip(growths)),
            "ratio": self.ratio,
            "overhead_ratio": self.overhead_ratio,
            "overhead_share": self.overhead_share,
        })
    }
}

/// Puts the worst ratio first.
pub fn print(rows: &mut [FootprintRow], servers: &[String]) {
    rows.sort_by(|a, b| b.ratio.unwrap_or(0.0).total_cmp(&a.ratio.unwrap_or(0.0)));
    let sizes = ["keys".into(), "payload".into()].into_iter().chain(servers.iter().cloned());
    let header = cells("growth of RSS, MiB", sizes, ["ratio", "overhead ratio", "of payload", "lean"]);
    print_table(header, rows.iter().map(FootprintRow::cells));

    let compared = Vec::from_iter(rows.iter().filter(|row| row.ratio.is_some()));
    if let Some(worst) = compared.first() {
        println!(
            "\nOf {} shapes, **{}** are larger than on the better peer, and the worst ratio is **{}**. **{}** are \
             lean: their overhead is at most {LEAN_RATIO}× that peer's, or {}% of the payload.",
            compared.len(),
            compared.iter().filter(|row| row.ratio > Some(1.0)).count(),
            ratio_text(worst.ratio),
            compared.iter().filter(|row| row.is_lean()).count(),
            LEAN_SHARE * 100.0,
        );
    }
}
