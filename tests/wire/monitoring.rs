//! What only a running loop can report.

use slabline_test_support::Relay;
use slabline_test_support::Server;

#[test]
fn info_has_the_turns_of_the_loop_and_the_memory_it_started_with() {
    let server = Server::start("");
    let mut client = server.connect();
    client.pipeline((0..1000).map(|n| format!("SET {n} v")));
    assert!(client.stat("eventloop_duration_max") > 0);
    assert!(client.stat("eventloop_duration_max") <= client.stat("eventloop_duration_sum"));
    let reset = client.pipeline(["MULTI", "CONFIG RESETSTAT", "INFO stats", "EXEC"]);
    assert!(reset[3].items()[1].text().contains("eventloop_duration_max:0\r\n"));
    assert!((100_000..client.stat("used_memory")).contains(&client.stat("used_memory_startup")));

    // The limit is on the store alone.
    client.ok("FLUSHALL");
    client.ok("CONFIG SET maxmemory 100000");
    client.ok("SET k v");
}

#[test]
fn hot_keys_are_counted_in_the_database_that_a_pipeline_had_selected() {
    let server = Server::start("");
    let mut client = server.connect();
    client.pipeline((0..5000).flat_map(|_| ["SELECT 1", "INCR one", "SELECT 2", "INCR two"]));
    for (db, key) in [(1, "one"), (2, "two")] {
        client.ok(&format!("SELECT {db}"));
        let names: Vec<_> =
            client.run("TOPKEYS HOT").items().iter().map(|row| row.items()[0].text()).collect();
        assert_eq!(names, [key]);
    }
}

#[test]
fn counts_of_saves_and_rewrites_start_afresh_with_the_rest() {
    let server = Server::start("");
    let mut client = server.connect();
    client.ok("SAVE");
    client.rewrite_log();
    assert!(client.stat("rdb_saves") > 0 && client.stat("aof_rewrites") > 0);
    client.ok("CONFIG RESETSTAT");
    assert_eq!([client.stat("rdb_saves"), client.stat("aof_rewrites")], [0, 0]);
}

#[test]
fn async_loading_shows_while_a_snapshot_is_loaded_beside_the_old_data() {
    let (primary, replica) = (Server::start(""), Server::start("--repl-diskless-load swapdb"));
    primary.connect().pipeline((0..2000).map(|number| format!("SET key:{number} value")));
    let relay = Relay::to(&primary);
    relay.allow(Some(1000));
    replica.follow(relay.port());
    replica.wait_for_info("async_loading:1");
    relay.allow(None);
    replica.catch_up_with(&primary);
    assert_eq!(replica.info("async_loading"), "0");
}
