//! Speed of HyperLogLog and geo commands.

use crate::speed::{Data, Row, row};

/// Strews the items evenly over a square of one degree, where a million make 130 to a square kilometre.
pub const FILL_PLACES: &str = "EVAL `for n = 0, {last} do redis.call('GEOADD', KEYS[1], \
    13 + n * 0.7548776662 % 1, 52 + n * 0.5698402910 % 1, string.format('m%08d', n)) end` 1 places => nil";

/// About 1 KB each. Rows add only what is there already, so that they stay sparse.
const SPARSE: Data =
    Data { scripts: &["PFADD p:{key} 500*( {key}:{#} ) => :1"], keys: 1000, items: 500, ..Data::EMPTY };
const DENSE: Data = Data { scripts: &["PFADD p:{key} 20000*( {key}:{#} ) => :1"], keys: 200, ..Data::EMPTY };
/// `{key}` is here a second number in the range of the items.
const PLACES: Data = Data { scripts: &[FILL_PLACES], keys: 1_000_000, items: 1_000_000, ..Data::EMPTY };

/// Whether a new element changes a sketch is chance, so this marks its cached count as out of date.
const RECOUNT: &str = "SETBIT p:{key} 120 1 => <int> ; PFCOUNT p:{key} => <int>";
const COUNT_THREE: &str = "PFCOUNT 3*( p:{key#} ) => <int>";

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let slow = |name, data, script| row(name, data, script).connections(4).depth(16);
    vec![
        row("PFADD sparse",                    SPARSE, "PFADD p:{key} {key}:{item} => :0"),
        slow("PFCOUNT sparse, after a change", SPARSE, RECOUNT),
        slow("PFCOUNT of 3 sparse",            SPARSE, COUNT_THREE),
        slow("PFMERGE of 2 sparse",            SPARSE, "DEL union => <int> ; PFMERGE union 2*( p:{key#} ) => +OK").depth(1),
        row("PFADD dense",                     DENSE,  "PFADD p:{key} {serial} => <int>"),
        row("PFCOUNT cached",                  DENSE,  "PFCOUNT p:{key} => <int>"),
        slow("PFCOUNT dense, after a change",  DENSE,  RECOUNT),
        slow("PFCOUNT of 3 dense",             DENSE,  COUNT_THREE),
        slow("PFMERGE of 3 dense",             DENSE,  "PFMERGE union 3*( p:{key#} ) => +OK"),
        row("GEOPOS",                          PLACES, "GEOPOS places m{item} => [ <array:2> ]"),
        row("GEODIST",                         PLACES, "GEODIST places m{item} m{key} km => <bulk>"),
        slow("GEOSEARCH for 16",               PLACES, "GEOSEARCH places FROMMEMBER m{item} BYRADIUS 200 m ASC WITHDIST WITHCOORD => <array>"),
        slow("GEOSEARCH for 10 of 400",        PLACES, "GEOSEARCH places FROMMEMBER m{item} BYRADIUS 1 km COUNT 10 => <array>"),
        slow("GEOSEARCH for 13,000",           PLACES, "GEOSEARCH places FROMMEMBER m{item} BYBOX 10 10 km ASC => <array>").depth(1),
        row("GEOADD, moving a member",         PLACES, "GEOADD places 13.{index} 52.{index#} m{key} => :0"),
    ]
}
