//! Bloom filters through files and dumps.

use slabline_test_support::{Client, Folder, Reply, Server, slabline_binary};

use super::NO_LOG;

/// Name, settings and items: one that grows, one of many full pages, one nearly empty and one quite so.
const FILTERS: [(&str, &str, usize); 4] = [
    ("grown", "0.01 50", 5000),
    ("dense", "1e-100 10000", 10_000),
    ("sparse", "0.01 100000000", 1000),
    ("empty", "0.01 100 NONSCALING", 0),
];

fn for_items(command: &str, key: &str, count: usize) -> impl Iterator<Item = String> {
    let thousand = |first: usize| (first..first + 1000).map(|n| format!(" item-{n}")).collect::<String>();
    (0..count).step_by(1000).map(move |first| format!("{command} {key}{}", thousand(first)))
}

fn fill(client: &mut Client) -> Vec<Reply> {
    for (key, settings, count) in FILTERS {
        client.ok(&format!("BF.RESERVE {key} {settings}"));
        client.pipeline(for_items("BF.MADD", key, count));
    }
    client.run("EXPIRE grown 100000");
    payloads(client)
}

/// Also asserts that no item is missing.
#[track_caller]
fn payloads(client: &mut Client) -> Vec<Reply> {
    let payload = |(key, _, count)| {
        let answers = client.pipeline(for_items("BF.MEXISTS", key, count));
        assert_eq!(answers.iter().flat_map(Reply::items).map(Reply::int).sum::<i64>(), count as i64, "{key}");
        client.call(&["DUMP", key])
    };
    FILTERS.map(payload).into()
}

#[test]
fn filters_come_back_from_the_log_its_base_and_a_snapshot() {
    let folder = Folder::default();
    let expected = fill(&mut folder.start("").connect());
    let server = folder.start("");
    assert!(payloads(&mut server.connect()) == expected);
    server.connect().rewrite_log();
    server.shut_down("SAVE");
    for args in ["", NO_LOG] {
        let server = folder.start(args);
        assert!(payloads(&mut server.connect()) == expected && server.connect().run("TTL grown").int() > 0);
    }

    let (code, output) = folder.run(slabline_binary(), "check dump.rdb");
    assert!(code == Some(0) && output.contains("4 keys"), "{output}");
    let (_, output) = folder.run(slabline_binary(), "inspect dump.rdb --type MBbloom-- --format json");
    let largest = &serde_json::from_str::<serde_json::Value>(&output).unwrap()["largest"][0];
    let bytes = folder.start("").connect().run("MEMORY USAGE sparse").int();
    assert!(
        largest["key"] == "sparse" && largest["bytes"] == bytes && largest["elements"] == 1000,
        "{largest}"
    );
}

#[test]
fn filters_move_in_bounded_chunks_or_as_payloads() {
    let (source, target) = (Server::start(NO_LOG), Server::start(""));
    let (mut from, mut to) = (source.connect(), target.connect());
    let expected = fill(&mut from);
    for (key, ..) in FILTERS {
        let mut iterator = 0;
        while let [Reply::Int(next @ 1..), Reply::Bulk(piece)] =
            from.run(&format!("BF.SCANDUMP {key} {iterator}")).items()
        {
            iterator = *next;
            let reply = to.call(&[b"BF.LOADCHUNK", key.as_bytes(), next.to_string().as_bytes(), piece]);
            assert!(!reply.is_error() && piece.len() < 300_000, "{reply:?}");
        }
    }
    to.ok("SELECT 1");
    for ((key, ..), payload) in FILTERS.iter().zip(&expected) {
        assert!(!to.call(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes()]).is_error());
    }
    let target = target.restart();
    let mut to = target.connect();
    for db in 0..2 {
        to.ok(&format!("SELECT {db}"));
        assert!(payloads(&mut to) == expected);
    }
}

/// The fixture was worked out from `docs/formats.md`, apart from the server.
#[test]
fn the_hash_and_the_layout_are_those_of_the_format() {
    let fixture = include_bytes!("../../fixtures/bloom-filter.dump");
    let (server, items) = (Server::start(NO_LOG), ["a", "", "user:12345678901234567890"]);
    let mut client = server.connect();
    client.ok("BF.RESERVE made 0.000001 2 EXPANSION 50");
    client.call(&[&["BF.MADD", "made"][..], &items].concat());
    assert_eq!(client.run("DUMP made").bytes(), fixture);
    client.call(&[&b"RESTORE"[..], b"loaded", b"0", fixture]);
    assert_eq!(
        client.call(&[&["BF.MEXISTS", "loaded"][..], &items].concat()).items(),
        [1; 3].map(Reply::Int)
    );
}
