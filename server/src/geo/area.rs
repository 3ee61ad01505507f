//! The part of the Earth that a search asks for.

use std::f64::consts::{FRAC_PI_2, PI};

use super::{EARTH_RADIUS_M, LATITUDE, Origin, Point};

/// In metres.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle {
        radius: f64,
    },
    /// A point's distance from the middle meridian is measured from that meridian at its own latitude.
    Box {
        width: f64,
        height: f64,
    },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub(super) centre: Point,
    origin: Origin,
    shape: Shape,
}

impl Area {
    pub fn new(centre: Point, shape: Shape) -> Self {
        Self { centre, origin: Origin::new(centre), shape }
    }

    /// How far a point is from the centre, if it is inside.
    #[inline]
    pub fn distance_within(&self, point: Point) -> Option<f64> {
        match self.shape {
            Shape::Circle { radius } => Some(self.origin.distance_to(point)).filter(|&it| it <= radius),
            Shape::Box { width, height } => (self.origin.meridian_distance_to(point) <= height / 2.0
                && point.distance_to(Point { longitude: self.centre.longitude, ..point }) <= width / 2.0)
                .then(|| self.origin.distance_to(point)),
        }
    }

    /// From the centre to the farthest corner, as if the Earth were flat.
    pub(super) fn outer_radius(&self) -> f64 {
        match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { width, height } => width.hypot(height) / 2.0,
        }
    }

    /// No point inside is more degrees of longitude and of latitude from the centre than these.
    pub(super) fn reach(&self) -> [f64; 2] {
        let [across, along] = match self.shape {
            Shape::Circle { radius } => [radius; 2],
            Shape::Box { width, height } => [width / 2.0, height / 2.0],
        }
        .map(|metres| (metres / EARTH_RADIUS_M).min(PI));
        // By the haversine formula, a distance spans the most longitude at the latitude nearest to a pole.
        let poleward = (self.origin.latitude.abs() + along).min(LATITUDE.0.to_radians());
        let sine = (across / 2.0).sin() / poleward.cos();
        let half_span = if sine < 1.0 { sine.asin() } else { FRAC_PI_2 };
        [(2.0 * half_span).to_degrees(), along.to_degrees()]
    }
}
