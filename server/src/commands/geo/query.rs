//! The arguments of the six searching commands.

use slabline_storage::{Direction, SortedSet};

use super::{parse_point, parse_unit};
use crate::commands::prelude::*;
use crate::decimal::parse_double;
use crate::geo::{Area, Point, Shape};

/// How a command gives its area.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// In options.
    Search,
    AroundPoint,
    AroundMember,
}

/// What a reply tells of each member, besides its name.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub distance: bool,
    pub score: bool,
    pub point: bool,
}

impl Extras {
    pub fn count(self) -> usize {
        usize::from(self.distance) + usize::from(self.score) + usize::from(self.point)
    }
}

#[derive(Clone, Copy)]
pub struct Query {
    pub area: Area,
    pub unit_metres: f64,
    /// By distance.
    pub order: Option<Direction>,
    pub limit: usize,
    /// Whether the first members found will do, in place of the first in order.
    pub takes_any: bool,
    pub extras: Extras,
}

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub key: Key<'a>,
    pub takes_distances: bool,
}

/// A missing key has no members to find, so any centre will do.
fn read_member(args: &mut Args<'_>, set: SortedSet<'_>) -> Outcome<Point> {
    match set.score(args.bytes()?.into()) {
        Some(score) => Ok(Point::from_score(score)),
        None if set.is_empty() => Ok(Point::default()),
        None => Err(Error::fixed("ERR could not decode requested zset member")),
    }
}

fn read_point(args: &mut Args<'_>) -> Outcome<Point> {
    parse_point(args.bytes()?, args.bytes()?)
}

fn read_length(args: &mut Args<'_>, name: &str) -> Outcome<f64> {
    parse_double(args.bytes()?).ok_or_else(|| Error::new(format!("ERR need numeric {name}")))
}

/// The shape, and the metres in its unit.
fn read_circle(args: &mut Args<'_>) -> Outcome<(Shape, f64)> {
    let radius = read_length(args, "radius")?;
    if radius < 0.0 {
        return Err(Error::fixed("ERR radius cannot be negative"));
    }
    parse_unit(args.bytes()?).map(|unit| (Shape::Circle { radius: radius.abs() * unit }, unit))
}

fn read_box(args: &mut Args<'_>) -> Outcome<(Shape, f64)> {
    let (width, height) = (read_length(args, "width")?, read_length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(Error::fixed("ERR height or width cannot be negative"));
    }
    parse_unit(args.bytes()?).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}

impl Query {
    /// Reads what follows the key of `set`. An option may give the command a destination, or change it.
    pub fn parse<'a>(
        mut args: Args<'a>,
        command: &Command,
        form: Form,
        set: SortedSet<'_>,
        destination: &mut Option<Destination<'a>>,
    ) -> Outcome<Self> {
        let (mut centre, mut extent) = match form {
            Form::Search => (None, None),
            Form::AroundPoint => (Some(read_point(&mut args)?), Some(read_circle(&mut args)?)),
            // Redis does not read the radius then.
            Form::AroundMember if set.is_empty() => {
                args.take_args(3)?;
                (Some(Point::default()), Some((Shape::Circle { radius: 0.0 }, 1.0)))
            }
            Form::AroundMember => (Some(read_member(&mut args, set)?), Some(read_circle(&mut args)?)),
        };
        let (mut extras, mut order, mut limit, mut takes_any) = (Extras::default(), None, None, false);
        let (is_search, mut is_from_member) = (form == Form::Search, None);
        while let Some(option) = args.keyword() {
            let is_box = extent.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
            match (&*option, args.len()) {
                (b"withdist", _) => extras.distance = true,
                (b"withhash", _) => extras.score = true,
                (b"withcoord", _) => extras.point = true,
                (b"any", _) => takes_any = true,
                (b"asc", _) => order = Some(Direction::Forward),
                (b"desc", _) => order = Some(Direction::Backward),
                (b"count", _) => match args.int()? {
                    count @ 1.. => limit = Some(count as usize),
                    _ => return Err(Error::fixed("ERR COUNT must be > 0")),
                },
                (b"store" | b"storedist", _) if !is_search && command.is(WRITE) => {
                    *destination =
                        Some(Destination { key: args.key()?, takes_distances: *option != *b"store" });
                }
                _ if !is_search => return Err(Error::SYNTAX),
                (b"storedist", _) => destination.as_mut().ok_or(Error::SYNTAX)?.takes_distances = true,
                (b"frommember", _) if is_from_member != Some(false) => {
                    (centre, is_from_member) = (Some(read_member(&mut args, set)?), Some(true));
                }
                (b"fromlonlat", _) if is_from_member != Some(true) => {
                    (centre, is_from_member) = (Some(read_point(&mut args)?), Some(false));
                }
                (b"byradius", 2..) if is_box != Some(true) => extent = Some(read_circle(&mut args)?),
                (b"bybox", 3..) if is_box != Some(false) => extent = Some(read_box(&mut args)?),
                _ => return Err(Error::SYNTAX),
            }
        }

        if destination.is_some() && extras.count() > 0 {
            let store = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            return Err(Error::new(format!(
                "ERR {store} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let lacks = |options: &str| {
            Error::quoting(
                &format!("ERR exactly one of {options} can be specified for "),
                args.request()[0],
                "",
            )
        };
        let centre = centre.ok_or_else(|| lacks("FROMMEMBER or FROMLONLAT"))?;
        let (shape, unit_metres) = extent.ok_or_else(|| lacks("BYRADIUS and BYBOX"))?;
        if takes_any && limit.is_none() {
            return Err(Error::fixed("ERR the ANY argument requires COUNT argument"));
        }
        Ok(Self {
            area: Area::new(centre, shape),
            unit_metres,
            order: order.or((limit.is_some() && !takes_any).then_some(Direction::Forward)),
            limit: limit.unwrap_or(usize::MAX),
            takes_any,
            extras,
        })
    }
}
