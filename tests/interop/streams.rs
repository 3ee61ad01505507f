//! What only streams need on their way to Redis and Valkey and back. `persistence.rs` carries ordinary ones.

use slabline_test_support::data::{Contents, fill_streams};
use slabline_test_support::{Client, Folder, Launch, Reply, Server};

fn carry(from: &mut Client, to: &mut Client, key: &str) -> Reply {
    let payload = from.call(&["DUMP", key]);
    to.call(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes(), b"REPLACE"])
}

#[track_caller]
fn run_all(client: &mut Client, lines: &[&str]) {
    let replies = client.pipeline(lines.iter().map(|&line| line.to_owned()));
    assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
}

#[test]
fn a_peer_accepts_our_nodes_under_its_strictest_checks() {
    for peer in ["redis-server", "valkey-server"] {
        let theirs = Launch::peer(peer).args(["--sanitize-dump-payload", "yes"]).start();
        let ours = Server::start("");
        let (mut source, mut target) = (ours.connect(), theirs.connect());
        fill_streams(&mut source, "");
        // An entry can stay pending after it has been deleted.
        run_all(&mut source, &["XDEL stream 34-1", "PERSIST stream"]);
        // Each of these is at an edge of the encodings of a listpack's lengths.
        for len in [63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 2_097_146, 2_097_147] {
            source.call(&["XADD", "edges", "*", "text", &"x".repeat(len)]);
        }
        source.run(&format!("XADD edges * {}", "name value ".repeat(40_000)));
        for key in source.run("KEYS *").items().iter().map(Reply::text) {
            assert_eq!(carry(&mut source, &mut target, &key), Reply::status("OK"), "{key}");
            let backwards = format!("XREVRANGE {key} + -");
            assert!(source.run(&backwards) == target.run(&backwards), "{key}");
        }
        Contents::of(&mut source).assert_held_by(&mut target);
    }
}

#[test]
fn the_options_for_references_replay_from_either_log() {
    let changes = [
        "XACKDEL stream readers ACKED IDS 2 10-1 11-1",
        "XACKDEL stream readers DELREF IDS 1 12-1",
        "XDELEX stream DELREF IDS 2 13-1 200-1",
        "XDELEX stream ACKED IDS 2 14-1 201-1",
        "XTRIM stream MINID 20 DELREF",
        "XACK stream readers 20-1 22-1",
        "XADD stream ACKED MAXLEN 1 * n 1",
        "XTRIM stream MAXLEN ~ 100 LIMIT 150",
    ];
    let start = |folder: &Folder, program: &str| match program {
        "slabline" => folder.start(""),
        peer => folder.launch(Launch::peer(peer), "--appendonly yes").start(),
    };
    for (writer, reader) in
        [("redis-server", "slabline"), ("slabline", "redis-server"), ("slabline", "valkey-server")]
    {
        let folder = Folder::default();
        let server = start(&folder, writer);
        let mut client = server.connect();
        fill_streams(&mut client, "");
        run_all(&mut client, &changes);
        let contents = Contents::of(&mut client);
        server.shut_down("NOSAVE");
        contents.assert_held_by(&mut start(&folder, reader).connect());
    }
}

#[test]
fn state_of_redis_8_that_we_lack_is_refused_unless_it_is_empty() {
    let (theirs, ours) = (Launch::peer("redis-server").start(), Server::start(""));
    let (mut source, mut target) = (theirs.connect(), ours.connect());
    for (changes, refusal) in [
        (&["XADD s 1 n a", "XGROUP CREATE s g 0", "XREADGROUP GROUP g c STREAMS s >"][..], None),
        (&["XNACK s g FAIL IDS 1 1"], Some("XNACK")),
        (&["XCLAIM s g c 0 1"], None),
        (&["XADD s IDMP producer request * n b"], Some("IDMP")),
        (&["XCFGSET s IDMP-DURATION 5"], None),
    ] {
        run_all(&mut source, changes);
        let reply = carry(&mut source, &mut target, "s");
        match refusal {
            Some(cause) => assert!(reply.is_error() && format!("{reply:?}").contains(cause), "{reply:?}"),
            None => Contents::of(&mut source).assert_held_by(&mut target),
        }
    }

    let folder = Folder::default();
    let server = folder.launch(Launch::peer("redis-server"), "").start();
    run_all(&mut server.connect(), &["XADD orders IDMP producer request * n a"]);
    server.shut_down("SAVE");
    folder.assert_refused("", &["\"orders\"", "IDMP"]);
}
