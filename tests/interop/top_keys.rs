//! `TOPKEYS` among millions of keys. It needs no peer, but takes too long for the everyday tests.

use slabline_test_support::{Client, Server, wait_until};

const KEYS: usize = 2_000_000;

fn names(client: &mut Client, request: &str) -> Vec<String> {
    client.run(request).items().iter().map(|row| row.items()[0].text()).collect()
}

/// One request in ten is for the hot key.
fn request_until_hottest(client: &mut Client, hot: &str) {
    let mut rng = fastrand::Rng::with_seed(1);
    wait_until("the hot key to lead", || {
        let key = |n: usize| {
            if n.is_multiple_of(10) { hot.into() } else { format!("user:{}:name", rng.usize(..KEYS)) }
        };
        client.pipeline((0..50_000).map(key).map(|key| format!("GET {key}")));
        names(client, "TOPKEYS HOT COUNT 1") == [hot]
    });
}

#[test]
fn planted_keys_are_found_among_millions_also_after_a_restart() {
    let server = Server::start("--appendonly no");
    let mut client = server.connect();
    let words = |start: usize, word: fn(usize) -> String| (start..start + 1000).map(word).collect::<String>();
    for start in (0..KEYS).step_by(1000) {
        client.ok(&format!("MSET{}", words(start, |n| format!(" user:{n}:name v"))));
        if start.is_multiple_of(20_000) {
            client.run(&format!("SADD big:set{}", words(start, |n| format!(" member-{n}"))));
        }
    }
    client.pipeline(["SETRANGE big:text 500000 x", "SETRANGE big:slab 300 x"]);
    let planted = ["big:set", "big:text", "big:slab"];
    assert_eq!(names(&mut client, "TOPKEYS BIG COUNT 3"), planted);
    request_until_hottest(&mut client, "user:7:name");

    client.ok("SAVE");
    let server = server.restart();
    let mut client = server.connect();
    assert_eq!(names(&mut client, "TOPKEYS BIG COUNT 3"), planted);
    request_until_hottest(&mut client, "user:8:name");
    let prefixes = client.run("TOPKEYS PREFIX");
    let counts: Vec<_> =
        prefixes.items().iter().map(|row| (row.items()[0].text(), row.items()[1].int())).collect();
    assert_eq!(counts, [("user:".into(), KEYS as i64), ("big:".into(), 3)]);

    client.pipeline(["DEL big:set user:8:name", "SET big:text small"]);
    assert_eq!(names(&mut client, "TOPKEYS BIG COUNT 1"), ["big:slab"]);
    assert!(!names(&mut client, "TOPKEYS HOT").contains(&"user:8:name".into()));
}
