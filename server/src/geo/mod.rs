//! Places on a spherical Earth, and the scores that stand for them in a sorted set.
//!
//! A score is a cell of a grid of 2^26 by 2^26, with the bits of its column and row interleaved (a Morton
//! code). The last longitude and the last latitude fall just outside, in a column and a row of their own.

mod area;
mod cover;

pub use area::{Area, Shape};
pub use cover::Cover;

const EARTH_RADIUS_M: f64 = 6_372_797.560856;
const GRID_BITS: u32 = 26;
const GRID: i64 = 1 << GRID_BITS;

/// Coordinates that run from minus this many degrees to plus.
#[derive(Clone, Copy)]
struct Axis(f64);

const LONGITUDE: Axis = Axis(180.0);
/// As far as a Web Mercator map goes.
const LATITUDE: Axis = Axis(85.05112878);
const GEOHASH_LATITUDE: Axis = Axis(90.0);

impl Axis {
    /// Beyond the axis, the cells go on.
    #[inline]
    fn cell(self, degrees: f64) -> i64 {
        let cells = (degrees + self.0) / (2.0 * self.0) * GRID as f64;
        cells as i64 - i64::from(cells < 0.0)
    }

    #[inline]
    fn middle(self, cell: u32) -> f64 {
        let edge = |cell: f64| cell / GRID as f64 * (2.0 * self.0) - self.0;
        ((edge(cell.into()) + edge(f64::from(cell) + 1.0)) / 2.0).min(self.0)
    }
}

const ROW_BITS: u64 = 0x5555_5555_5555_5555;
const COLUMN_BITS: u64 = !ROW_BITS;
/// The bits that a number keeps to as it is spread out, in groups of 32, 16, 8, 4, 2 and 1.
const SPREAD: [u64; 6] = [
    0x0000_0000_ffff_ffff,
    0x0000_ffff_0000_ffff,
    0x00ff_00ff_00ff_00ff,
    0x0f0f_0f0f_0f0f_0f0f,
    0x3333_3333_3333_3333,
    ROW_BITS,
];

#[inline]
fn interleave(column: i64, row: i64) -> u64 {
    let spread =
        |bits: i64| (1..6).fold(bits as u64, |bits, step| (bits | bits << (32 >> step)) & SPREAD[step]);
    spread(column) << 1 | spread(row)
}

/// The column and the row.
#[inline]
fn deinterleave(code: u64) -> [u32; 2] {
    let gather =
        |bits: u64| (0..5).rfold(bits & ROW_BITS, |bits, step| (bits | bits >> (16 >> step)) & SPREAD[step]);
    [gather(code >> 1) as u32, gather(code) as u32]
}

/// In degrees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    #[inline]
    pub fn is_on_map(self) -> bool {
        self.longitude.abs() <= LONGITUDE.0 && self.latitude.abs() <= LATITUDE.0
    }

    /// The middle of a score's cell. Any score that `ZADD` gave is somewhere on the map too.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let code = match score {
            ..0.0 => score as i64 as u64,
            _ if score < u64::MAX as f64 => score as u64,
            _ => 0,
        };
        let [column, row] = deinterleave(code);
        Self { longitude: LONGITUDE.middle(column), latitude: LATITUDE.middle(row) }
    }

    #[inline]
    fn code(self, latitude: Axis) -> u64 {
        interleave(LONGITUDE.cell(self.longitude), latitude.cell(self.latitude))
    }

    #[inline]
    pub fn score(self) -> f64 {
        self.code(LATITUDE) as f64
    }

    /// The standard geohash. There are bits for ten letters, and the eleventh is always zero.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let code = self.code(GEOHASH_LATITUDE) >> 2 << 5;
        std::array::from_fn(|at| LETTERS[(code >> (50 - 5 * at)) as usize % 32])
    }

    /// Along a great circle, in metres.
    #[inline]
    pub fn distance_to(self, other: Self) -> f64 {
        Origin::new(self).distance_to(other)
    }
}

/// A point to measure from, in radians.
#[derive(Clone, Copy)]
struct Origin {
    longitude: f64,
    latitude: f64,
    cos_latitude: f64,
}

impl Origin {
    #[inline]
    fn new(point: Point) -> Self {
        let latitude = point.latitude.to_radians();
        Self { longitude: point.longitude.to_radians(), latitude, cos_latitude: latitude.cos() }
    }

    #[inline]
    fn meridian_distance_to(self, point: Point) -> f64 {
        EARTH_RADIUS_M * (point.latitude.to_radians() - self.latitude).abs()
    }

    /// The haversine formula. `STOREDIST` shows every bit of the result, so the order of operations matters.
    #[inline]
    fn distance_to(self, point: Point) -> f64 {
        let across = ((point.longitude.to_radians() - self.longitude) / 2.0).sin();
        if across == 0.0 {
            return self.meridian_distance_to(point);
        }
        let latitude = point.latitude.to_radians();
        let along = ((latitude - self.latitude) / 2.0).sin();
        let haversine = along * along + self.cos_latitude * latitude.cos() * across * across;
        2.0 * EARTH_RADIUS_M * haversine.min(1.0).sqrt().asin()
    }
}
