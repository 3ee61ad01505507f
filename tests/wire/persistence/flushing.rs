//! Flushed data stays gone.

use slabline_test_support::{Folder, Launch, Server};

use super::{NO_LOG, keys_of};

#[test]
fn flushall_is_saved_before_its_reply_if_there_are_save_points() {
    let script = r#"EVAL redis.call('flushall');redis.call('set','new','v') 0"#;
    for (requests, kept) in [
        (&["FLUSHALL"][..], ""),
        (&["FLUSHALL ASYNC"], ""),
        (&["BGSAVE", "FLUSHALL"], ""),
        (&["MULTI", "FLUSHALL", "SET new v", "EXEC"], "new"),
        (&[script], "new"),
        (&["CONFIG SET appendonly yes", "BGREWRITEAOF", "FLUSHALL"], ""),
    ] {
        let server = Server::start(NO_LOG);
        let mut client = server.connect();
        client.pipeline(["SET old v", "SAVE"]);
        client.pipeline(requests);
        let snapshot = std::fs::read(server.folder().join("dump.rdb")).unwrap();
        assert_eq!(keys_of(&Launch::slabline().file("dump.rdb", snapshot).start()), kept, "{requests:?}");
        assert_eq!(client.stat("rdb_changes_since_last_save"), 0);
    }
}

#[test]
fn flushall_saves_nothing_without_save_points() {
    let folder = Folder::default();
    let server = folder.launch(Launch::slabline(), NO_LOG).args(["--save", ""]).start();
    server.connect().pipeline(["SET old v", "FLUSHALL"]);
    assert!(folder.names().is_empty());
}

#[test]
fn each_flushed_key_counts_as_a_change() {
    let server = Launch::slabline().args(["--save", ""]).start();
    let mut client = server.connect();
    client.pipeline(["MSET a 1 b 2 c 3", "SELECT 1", "MSET a 1 b 2", "SELECT 2", "MSET a 1 b 2", "SAVE"]);
    for (request, changes) in [("FLUSHDB", 2), ("FLUSHDB", 2), ("FLUSHALL", 7), ("FLUSHALL", 7), ("SAVE", 0)]
    {
        client.ok(request);
        assert_eq!(client.stat("rdb_changes_since_last_save"), changes, "{request}");
    }
}
