//! What Redis makes of the files of a server that has used Bloom filters or `CL.THROTTLE`.

use slabline_test_support::{Folder, Launch, peer_binary};

#[test]
fn a_peer_refuses_a_snapshot_with_a_filter_and_names_the_type() {
    let folder = Folder::default();
    let server = folder.start("--appendonly no");
    server.connect().run("BF.ADD filter item");
    server.shut_down("SAVE");
    for peer in ["redis-server", "valkey-server"] {
        // Its own check then finds the file sound, and that gives the exit status.
        let (_, output) = folder.run(peer_binary(peer), "--port 0 --unixsocket socket");
        assert!(output.contains("no matching module type 'SlabBloom'"), "{output}");
    }
}

#[test]
fn redis_replays_the_log_of_a_rate_limiter() {
    let (folder, state) = (Folder::default(), ["GET limit", "PEXPIRETIME limit"]);
    let server = folder.start("");
    assert_eq!(server.connect().run("CL.THROTTLE limit 5 1 3600").items()[2].int(), 5);
    let expected = server.connect().pipeline(state);
    server.shut_down("NOSAVE");
    let redis = folder.launch(Launch::peer("redis-server"), "--appendonly yes").start();
    assert_eq!(redis.connect().pipeline(state), expected);
}
