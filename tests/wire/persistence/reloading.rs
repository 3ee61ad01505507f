//! `DEBUG RELOAD` and `DEBUG LOADAOF`.

use slabline_test_support::{Folder, Reply};

use super::{damage, filled, keys_of};

const DEBUG: &str = "--enable-debug-command yes";

#[test]
fn all_data_comes_back_from_either_file() {
    let folder = Folder::default();
    let server = folder.start(DEBUG);
    let (contents, mut client) = (filled(&server, ""), server.connect());
    client.call(&["FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() return 7 end)"]);
    let digest = client.run("DEBUG DIGEST");
    for reload in ["DEBUG LOADAOF", "DEBUG RELOAD", "DEBUG RELOAD NOSAVE", "DEBUG LOADAOF"] {
        client.ok(reload);
        contents.assert_held_by(&mut server.connect());
        assert_eq!(
            client.pipeline(["DEBUG DIGEST", "FCALL f 0"]),
            [digest.clone(), Reply::Int(7)],
            "{reload}"
        );
    }
    // The log has this write, though its reply is not out yet.
    assert_eq!(client.pipeline(["INCR fresh", "DEBUG LOADAOF", "INCR fresh"])[2], Reply::Int(2));
    assert_eq!(server.restart().connect().run("GET fresh"), Reply::bulk("2"));
}

#[test]
fn an_older_snapshot_replaces_or_joins_the_data_and_the_log_follows() {
    for (options, keys) in [("", "old"), ("NOFLUSH MERGE", "new old")] {
        let folder = Folder::default();
        let server = folder.start(DEBUG);
        let mut client = server.connect();
        client.pipeline(["SET old 1", "SAVE", "DEL old", "SET new 1"]);
        client.ok(&format!("DEBUG RELOAD NOSAVE {options}"));
        assert_eq!(keys_of(&server), keys);
        assert_eq!(keys_of(&server.restart()), keys);
    }
}

#[test]
fn a_missing_or_damaged_file_changes_nothing() {
    let folder = Folder::default();
    let server = folder.start(&format!("{DEBUG} --appendonly no"));
    let mut client = server.connect();
    client.ok("SET k some-value");
    assert!(client.pipeline(["DEBUG LOADAOF", "DEBUG RELOAD NOSAVE"]).iter().all(Reply::is_error));
    client.ok("SAVE");
    damage(&folder, "dump.rdb", "some-value");
    assert!(client.run("DEBUG RELOAD NOSAVE").is_error());
    assert_eq!(client.run("GET k"), Reply::bulk("some-value"));
}
