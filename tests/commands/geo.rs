use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn positions_have_the_scores_and_texts_of_redis() {
    transcript(
        r#"
        GEOADD g 13.361389 38.115556 P 15.087269 37.502669 C => :2
        GEOADD g XX CH 180 0 east     => :0
        GEOADD g NX 180 0 east 1 1 P  => :1
        GEOADD g 1 1 a 181 0 b        => -ERR invalid longitude,latitude pair 181.000000,0.000000
        GEOADD g NX XX 1 1 a          => -ERR syntax error
        @restart
        ZMSCORE g P east a            => *["3479099956230698", "10133099161583616", $-1]
        GEOPOS g P                    => *[*["13.361389338970184", "38.1155563954963"]]
        GEOHASH g P east a            => *["sqc8b49rny0", "80000000000", $-1]
        GEODIST g P C KM              => "166.2742"
        GEODIST g P P                 => "0.0000"
        GEODIST g P a                 => $-1
        GEOSEARCH g FROMMEMBER P BYRADIUS 200 km DESC WITHHASH WITHDIST => *[*["C", "166.2742", :3479447370796909], *["P", "0.0000", :3479099956230698]]
        GEOSEARCH g FROMLONLAT -179.9 0 BYBOX 30 1 km => *["east"]
        GEOSEARCH g FROMMEMBER a BYRADIUS 1 km        => -ERR could not decode requested zset member
        "#,
    );
}

#[test]
fn a_stored_result_replaces_any_value() {
    transcript(
        r#"
        GEOADD g 10 50 near 10.5 50 far
        SET out stale EX 100
        GEORADIUS g 10 50 100 km COUNT 1 STORE out  => :1
        GEOSEARCHSTORE km g FROMMEMBER far BYRADIUS 100 km STOREDIST => :2
        @restart
        ZRANGE out 0 -1                             => *["near"]
        TTL out                                     => :-1
        ZRANGE km 0 -1 WITHSCORES                   => *["far", "0", "near", "35.74..."]
        GEORADIUSBYMEMBER missing m 1 km STORE out  => :0
        @restart
        EXISTS out                                  => :0
        GEORADIUS_RO g 10 50 1 km STORE out         => -ERR syntax error
        # The last destination is the one written, so access rules must see it.
        COMMAND GETKEYS GEORADIUS g 10 50 1 km STORE a STORE b => *["g", "a", "b"]
        "#,
    );
}

type Point = [f64; 2];

const RADIUS_M: f64 = 6_372_797.560856;
const MAX_LATITUDE: f64 = 85.05112878;

/// From the angle between unit vectors, which has nothing in common with the server's formula.
fn metres(from: Point, to: Point) -> f64 {
    let [a, b] = [from, to].map(|point| {
        let [longitude, latitude] = point.map(f64::to_radians);
        [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()]
    });
    let length = |sign: f64| (0..3).map(|axis| (a[axis] + sign * b[axis]).powi(2)).sum::<f64>().sqrt();
    2.0 * RADIUS_M * length(-1.0).atan2(length(1.0))
}

/// Near a pole, the date line or the grid's main divisions, at every scale, and now and then right on them.
fn awkward_point(rng: &mut fastrand::Rng) -> Point {
    let scale = 10f64.powi(rng.i32(-5..3));
    [180.0, MAX_LATITUDE].map(|limit| {
        let anchor = [-limit, 0.0, limit][rng.usize(..3)];
        (anchor + (rng.f64() - 0.5) * 3.0 * scale).clamp(-limit, limit)
    })
}

fn number(reply: &Reply) -> f64 {
    reply.text().parse().unwrap()
}

#[test]
fn searches_find_what_trying_every_member_finds() {
    const ROUNDING_M: f64 = 1e-6;
    // The largest set is searched in slices, and sorted in several runs.
    for (seed, len, searches) in [(1, 100, 600), (2, 1500, 300), (3, 5000, 60)] {
        let (mut rng, mut conversation) = (fastrand::Rng::with_seed(seed), Conversation::new());
        let places: Vec<Point> = (0..len)
            .map(|member| {
                let [longitude, latitude] = awkward_point(&mut rng);
                conversation.run(&format!("GEOADD g {longitude} {latitude} {member}"));
                let position = conversation.run(&format!("GEOPOS g {member}"));
                [0, 1].map(|axis| number(&position.items()[0].items()[axis]))
            })
            .collect();
        for _ in 0..searches {
            let (centre, is_box) = (awkward_point(&mut rng), rng.bool());
            let scale = [rng.f64() * 7.0, 6.0 + rng.f64() * 1.8][rng.usize(..2)];
            let [width, height] = [0.0, rng.f64() * 2.0 - 1.0].map(|skew| 10f64.powf(scale + skew));
            let margin = |place: Point| match is_box {
                true => (width / 2.0 - metres(place, [centre[0], place[1]]))
                    .min(height / 2.0 - metres(centre, [centre[0], place[1]])),
                false => width - metres(centre, place),
            };
            let shape = if is_box { format!("BYBOX {width} {height}") } else { format!("BYRADIUS {width}") };
            let request = format!("GEOSEARCH g FROMLONLAT {} {} {shape} m", centre[0], centre[1]);
            let mut search = |options: &str| -> Vec<usize> {
                let reply = conversation.run(&format!("{request} {options}"));
                reply.items().iter().map(|member| number(member) as usize).collect()
            };

            let (found, mut times_found) = (search(""), vec![0; len]);
            found.iter().for_each(|&member| times_found[member] += 1);
            for (&place, times) in places.iter().zip(times_found) {
                let margin = margin(place);
                assert!(
                    times == i32::from(margin > 0.0) || margin.abs() < ROUNDING_M,
                    "{request}: {place:?}"
                );
            }

            let (order, sign) = [("ASC", 1.0), ("DESC", -1.0)][rng.usize(..2)];
            let count = [1, 20, 700, 3000, len][rng.usize(..5)];
            let key = |member: &usize| sign * metres(centre, places[*member]);
            let mut expected: Vec<_> = found.iter().map(key).collect();
            expected.sort_by(f64::total_cmp);
            expected.truncate(count);
            let best = search(&format!("{order} COUNT {count}"));
            assert_eq!(best.len(), expected.len(), "{request}");
            // The haversine formula blurs the last metre before the antipode.
            let is_near = |(member, expected): (_, f64)| {
                (key(member) - expected).abs() <= expected.abs() * 1e-7 + ROUNDING_M
            };
            assert!(best.iter().zip(expected).all(is_near), "{request} {order} COUNT {count}");
            assert_eq!(search(&format!("COUNT {count} ANY")), found[..best.len()], "{request}");
        }
    }
}
