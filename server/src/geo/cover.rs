//! Which entries of a sorted set a search must look at.
//!
//! An area lies within a rectangle of cells, or two if it crosses the date line. All codes of a rectangle lie
//! between those of its corners, but so do others. A rectangle whose range of codes is mostly those others,
//! and holds many entries, is cut where the corners' codes first differ, which drops the longest stretch of
//! them. So the set's density decides how closely the area is followed.
//!
//! The rectangles are first cut along a grid of coarse tiles. That is only for the order of the results,
//! which is Redis's: the centre's tile and then its neighbours, each by score.

use std::ops::Range;

use slabline_storage::SortedSet;
use smallvec::SmallVec;

use super::{Area, COLUMN_BITS, GRID, GRID_BITS, LATITUDE, LONGITUDE, ROW_BITS, deinterleave, interleave};

/// Passing over this many entries costs about as much as the two descents of a cut.
const FEW_ENTRIES: usize = 48;
const MAX_CUTS_DEEP: u32 = 6;

/// Steps east and north.
const TILE_ORDER: [[i64; 2]; 9] =
    [[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];

/// The codes of the south-west and the north-east cell.
#[derive(Clone, Copy)]
pub struct Rectangle {
    low: u64,
    high: u64,
}

impl Rectangle {
    fn new(columns: Range<i64>, rows: Range<i64>) -> Option<Self> {
        (!columns.is_empty() && !rows.is_empty()).then(|| Self {
            low: interleave(columns.start, rows.start),
            high: interleave(columns.end - 1, rows.end - 1),
        })
    }

    /// For a score between those of the corners.
    #[inline(always)]
    pub fn contains(self, score: f64) -> bool {
        let code = score as i64 as u64;
        let is_between = |bits: u64| (self.low & bits <= code & bits) & (code & bits <= self.high & bits);
        is_between(COLUMN_BITS) & is_between(ROW_BITS)
    }

    fn fills_most_of_its_range(self) -> bool {
        let ([west, south], [east, north]) = (deinterleave(self.low), deinterleave(self.high));
        u64::from(east - west + 1) * u64::from(north - south + 1) > (self.high - self.low) / 4 * 3
    }

    fn halves(self) -> [Self; 2] {
        let bit = (self.low ^ self.high).ilog2();
        let lower_bits = (ROW_BITS << (bit % 2)) & ((1 << bit) - 1);
        [
            Self { high: (self.high ^ 1 << bit) | lower_bits, ..self },
            Self { low: (self.low | 1 << bit) & !lower_bits, ..self },
        ]
    }

    /// The rank of the first entry in its range.
    fn start_in(self, set: SortedSet<'_>) -> usize {
        let low = self.low as f64;
        set.count_by_score(|score| score < low)
    }

    /// Above 2^53 only even codes are scores, so `high + 1` may not be one.
    fn end_in(self, set: SortedSet<'_>) -> usize {
        set.count_by_score(|score| score as i64 <= self.high as i64)
    }
}

/// Ranges of ranks, each with the rectangle that it is searched for. No cell is in two.
#[derive(Default)]
pub struct Cover(SmallVec<[(Range<usize>, Rectangle); 16]>);

impl Cover {
    pub fn new(set: SortedSet<'_>, area: &Area) -> Self {
        let mut cover = Self::default();
        for_each_rectangle(area, |it| cover.add(set, it, it.start_in(set)..it.end_in(set), MAX_CUTS_DEEP));
        cover
    }

    fn add(&mut self, set: SortedSet<'_>, rectangle: Rectangle, ranks: Range<usize>, cuts_left: u32) {
        if ranks.len() > FEW_ENTRIES && cuts_left > 0 && !rectangle.fills_most_of_its_range() {
            let [first, second] = rectangle.halves();
            self.add(set, first, ranks.start..first.end_in(set), cuts_left - 1);
            self.add(set, second, second.start_in(set)..ranks.end, cuts_left - 1);
        } else if !ranks.is_empty() {
            self.0.push((ranks, rectangle));
        }
    }

    pub fn parts(&self) -> &[(Range<usize>, Rectangle)] {
        &self.0
    }

    pub fn entry_count(&self) -> usize {
        self.0.iter().map(|(ranks, _)| ranks.len()).sum()
    }
}

fn overlap(first: &Range<i64>, second: &Range<i64>) -> Range<i64> {
    first.start.max(second.start)..first.end.min(second.end)
}

fn for_each_rectangle(area: &Area, mut visit: impl FnMut(Rectangle)) {
    let (centre, reach) = (area.centre, area.reach());
    let axes = [(LONGITUDE, centre.longitude, reach[0]), (LATITUDE, centre.latitude, reach[1])];
    // A spare cell on each side absorbs rounding.
    let spans =
        axes.map(|(axis, middle, reach)| axis.cell(middle - reach) - 1..axis.cell(middle + reach) + 2);
    let centre_cell = axes.map(|(axis, middle, _)| axis.cell(middle).min(GRID - 1));
    let shift = tile_shift(area, centre_cell, &spans);

    let [columns, rows] = spans;
    let columns = if columns.end - columns.start > GRID / 2 { 0..GRID + 1 } else { columns };
    let wrapped = [-GRID, 0, GRID].map(|turn| columns.start + turn..columns.end + turn);
    let wrapped = if columns == (0..GRID + 1) { &wrapped[1..2] } else { &wrapped };
    let mut visit_within = |tile_columns: Range<i64>, tile_rows: Range<i64>| {
        let parts = wrapped.iter().map(|columns| overlap(columns, &tile_columns));
        parts.filter_map(|columns| Rectangle::new(columns, overlap(&rows, &tile_rows))).for_each(&mut visit);
    };

    let tiles = TILE_ORDER.map(|steps| [0, 1].map(|axis| neighbour(centre_cell[axis], steps[axis], shift)));
    for (at, &[column, row]) in tiles.iter().enumerate() {
        // With two tiles to an axis, the neighbours on both sides are the same.
        if shift < GRID_BITS - 1 || !tiles[..at].contains(&[column, row]) {
            visit_within(column..column + (1 << shift), row..row + (1 << shift));
        }
    }
    visit_within(0..GRID, GRID..GRID + 1);
    visit_within(GRID..GRID + 1, 0..GRID + 1);
}

/// Where the tile begins that is some steps from a cell's own, around the edge of the grid if need be.
fn neighbour(cell: i64, steps: i64, shift: u32) -> i64 {
    (((cell >> shift) + steps) << shift).rem_euclid(GRID)
}

/// A tile is `2^shift` cells each way. Nine of them hold the spans, and they are Redis's if those do.
fn tile_shift(area: &Area, centre_cell: [i64; 2], spans: &[Range<i64>; 2]) -> u32 {
    const HALF_EQUATOR_M: f64 = 20_037_726.37;
    const WIDEST: u32 = GRID_BITS - 1;
    let radius = area.outer_radius();
    // At the equator, this makes a tile two to four radii wide.
    let doublings = (HALF_EQUATOR_M / radius).log2().ceil().clamp(0.0, 64.0) as u32;
    let narrowings = [66.0, 80.0].iter().filter(|&&limit| area.centre.latitude.abs() > limit).count() as u32;
    let shift = GRID_BITS - doublings.saturating_sub(1 + narrowings).clamp(1, GRID_BITS);

    let ends_short = |axis: usize| {
        let [before, after] = [-1, 1].map(|steps| neighbour(centre_cell[axis], steps, shift));
        before > spans[axis].start + 1 || after + (1 << shift) < spans[axis].end - 1
    };
    let holds_spans = |shift: &u32| {
        let on_grid = [spans[0].clone(), overlap(&spans[1], &(0..GRID))];
        on_grid.iter().zip(centre_cell).all(|(span, cell)| {
            (cell >> shift) - (span.start >> shift) <= 1 && ((span.end - 1) >> shift) - (cell >> shift) <= 1
        })
    };
    (shift + u32::from(ends_short(0) || ends_short(1))..WIDEST).find(holds_spans).unwrap_or(WIDEST)
}
