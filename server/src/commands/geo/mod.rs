//! Places: the members of a sorted set, with their positions as scores.

mod hits;
mod query;
mod search;

use slabline_protocol::Reply;

use self::query::Form;
use super::prelude::*;
use super::sorted_set::members::{self, AddOptions};
use super::sorted_set::view;
use crate::args::Keyword;
use crate::decimal::parse_double;
use crate::geo::Point;

const SOURCE: KeySpec = key(1, RO | ACCESS);
const READS: &[KeySpec] = &[SOURCE];

const fn stored_after(keyword: &'static str, from: isize) -> KeySpec {
    KeySpec { begin: Begin::After { keyword, from }, ..key(1, OW | UPDATE) }
}

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "geo", categories: category::GEO, rows: &[
    row("geoadd", -5, WRITE | GROWS | BRIEF, geoadd).keys(&[key(1, RW | UPDATE)]).member(-1)
        .doc("3.2.0", "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]",
            "Gives members their positions, and counts those that are new."),
    row("geopos", -2, READ | BRIEF, geopos).keys(READS).member(2)
        .doc("3.2.0", "key [member [member ...]]", "Returns members' longitudes and latitudes, with null for each that is missing."),
    row("geohash", -2, READ | BRIEF, geohash).keys(READS).member(2)
        .doc("3.2.0", "key [member [member ...]]", "Returns members' positions as standard geohashes."),
    row("geodist", -4, READ | BRIEF, geodist).keys(READS).member(2)
        .doc("3.2.0", "key member1 member2 [M|KM|FT|MI]", "Returns the distance between two members."),
    row("geosearch", -7, READ, |cx, args| search::run(cx, args, Form::Search)).keys(READS)
        .doc("6.2.0", "key <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> \
            [ASC|DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
            "Lists the members within a circle or a box."),
    row("geosearchstore", -8, WRITE | GROWS, |cx, args| search::run(cx, args, Form::Search)).keys(&[key(1, OW | UPDATE), key(2, RO | ACCESS)])
        .doc("6.2.0", "destination source <FROMMEMBER member|FROMLONLAT longitude latitude> \
            <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [ASC|DESC] [COUNT count [ANY]] [STOREDIST]",
            "Stores the result of GEOSEARCH in place of any value, with positions or distances as scores."),
    row("georadius", -6, WRITE | GROWS, |cx, args| search::run(cx, args, Form::AroundPoint))
        .keys(&[SOURCE, stored_after("STORE", 6), stored_after("STOREDIST", 6)])
        .doc("3.2.0", "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] \
            [STORE key|STOREDIST key]",
            "Lists or stores the members within some distance of a point."),
    row("georadius_ro", -6, READ, |cx, args| search::run(cx, args, Form::AroundPoint)).keys(READS)
        .doc("3.2.10", "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]",
            "GEORADIUS, but it cannot store."),
    row("georadiusbymember", -5, WRITE | GROWS, |cx, args| search::run(cx, args, Form::AroundMember)).member(2)
        .keys(&[SOURCE, stored_after("STORE", 5), stored_after("STOREDIST", 5)])
        .doc("3.2.0", "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] \
            [STORE key|STOREDIST key]",
            "Lists or stores the members within some distance of a member."),
    row("georadiusbymember_ro", -5, READ, |cx, args| search::run(cx, args, Form::AroundMember)).keys(READS).member(2)
        .doc("3.2.10", "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]",
            "GEORADIUSBYMEMBER, but it cannot store."),
]};

#[inline]
fn parse_point(longitude: &[u8], latitude: &[u8]) -> Outcome<Point> {
    let (longitude, latitude) =
        parse_double(longitude).zip(parse_double(latitude)).ok_or(Error::NOT_A_FLOAT)?;
    Some(Point { longitude, latitude }).filter(|point| point.is_on_map()).ok_or_else(|| {
        Error::new(format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
    })
}

/// The metres in a unit.
fn parse_unit(unit: &[u8]) -> Outcome<f64> {
    match &*Keyword::new(unit) {
        b"m" => Ok(1.0),
        b"km" => Ok(1000.0),
        b"ft" => Ok(0.3048),
        b"mi" => Ok(1609.34),
        _ => Err(Error::fixed("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// With four decimals, and as text in RESP3 too.
fn reply_distance(reply: &mut Reply, distance: f64) {
    let (mut text, mut left) = ([b'.'; 24], (distance * 1e4).round_ties_even() as u64);
    let (mut start, point) = (text.len(), text.len() - 5);
    while left > 0 || start >= point {
        start -= 1;
        if start != point {
            (text[start], left) = (b'0' + (left % 10) as u8, left / 10);
        }
    }
    reply.bulk(&text[start..]);
}

fn geoadd(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut options) = (args.key()?, AddOptions::default());
    loop {
        *match () {
            _ if args.take_keyword("nx") => &mut options.only_new,
            _ if args.take_keyword("xx") => &mut options.only_present,
            _ if args.take_keyword("ch") => &mut options.counts_changes,
            _ => break,
        } = true;
    }
    match args.rest().as_chunks() {
        (places @ [_, ..], []) if !(options.only_new && options.only_present) => {
            members::add_all(cx, key, options, places, |[longitude, latitude, _]| {
                parse_point(longitude, latitude).map(Point::score)
            })
        }
        _ => Err(Error::SYNTAX),
    }
}

fn geopos(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    members::reply_for_each(cx, args, |reply, score| match score {
        Some(score) => reply_point(reply, Point::from_score(score)),
        None => reply.null_array(),
    })
}

fn geohash(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    members::reply_for_each(cx, args, |reply, score| {
        reply.bulk_or_null(score.map(|score| Point::from_score(score).geohash()))
    })
}

fn geodist(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, members) = (args.key()?, [args.bytes()?.into(), args.bytes()?.into()]);
    let unit = args.next();
    args.finish()?;
    let unit_metres = unit.map_or(Ok(1.0), parse_unit)?;
    let set = view(cx.store.get(key))?;
    set.prefetch(&members[1..]);
    match members.map(|member| set.score(member).map(Point::from_score)) {
        [Some(from), Some(to)] => reply_distance(cx.reply, from.distance_to(to) / unit_metres),
        _ => cx.reply.null(),
    }
    Ok(())
}
