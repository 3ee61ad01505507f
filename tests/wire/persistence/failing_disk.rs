//! A limit on the size of files stands in for a full disk.

use std::fs;

use slabline_test_support::{Client, Folder, Reply, Server, wait_until};

use super::{NO_LOG, has_litter, keys_of};
use crate::KB;

const LIMIT_BYTES: usize = 64 * KB;

#[track_caller]
fn assert_only_reads_work(client: &mut Client) {
    let refusal = format!("{:?}", client.run("SET refused value"));
    assert!(refusal.starts_with("-MISCONF"), "{refusal}");
    assert_eq!(client.run("GET early"), Reply::bulk("value"));
}

/// Returns the client whose write the log has no room for.
fn overfill_log(server: &Server) -> Client {
    let (mut writer, mut reader) = (server.connect(), server.connect());
    writer.ok("SET early value");
    server.limit_file_size(Some(LIMIT_BYTES));
    writer.send(&["SET", "large", &"x".repeat(2 * LIMIT_BYTES)]);
    wait_until("the write to fail", || reader.info("aof_last_write_status") == "err");
    assert_only_reads_work(&mut reader);
    writer
}

#[test]
fn a_write_that_cannot_be_logged_is_not_acknowledged() {
    for policy in ["always", "everysec", "no"] {
        let server = Server::start(&format!("--appendfsync {policy}"));
        let mut writer = overfill_log(&server);
        let server = server.restart();
        writer.expect_close();
        assert_eq!(keys_of(&server), "early", "{policy}");
    }
}

#[test]
fn writes_resume_once_the_log_has_room() {
    for policy in ["always", "everysec"] {
        let server = Server::start(&format!("--appendfsync {policy}"));
        let mut writer = overfill_log(&server);
        server.limit_file_size(None);
        assert_eq!(writer.read(), Reply::status("OK"));
        wait_until("writes to resume", || !writer.run("SET later value").is_error());
        assert_eq!(keys_of(&server.restart()), "early large later", "{policy}");
    }
}

#[test]
fn a_failed_save_keeps_the_old_snapshot_and_the_server() {
    let folder = Folder::default();
    let server = folder.start("--appendonly no --rdbcompression no");
    let mut client = server.connect();
    client.pipeline(["SET early value", "SAVE", &format!("SETRANGE large {} x", 2 * LIMIT_BYTES)]);
    let old = fs::read(folder.path("dump.rdb")).unwrap();
    server.limit_file_size(Some(LIMIT_BYTES));
    assert!(client.run("SAVE").is_error());
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    assert_only_reads_work(&mut client);
    assert_eq!(client.run("SHUTDOWN"), Reply::error("ERR Errors trying to SHUTDOWN. Check logs."));
    assert_eq!(fs::read(folder.path("dump.rdb")).unwrap(), old);

    server.limit_file_size(None);
    wait_until("writes to resume", || !client.run("SET later value").is_error());
    assert!(!has_litter(&folder));
    server.shut_down("");
    assert_eq!(keys_of(&folder.start(NO_LOG)), "early large later");
}

#[test]
fn a_failed_rewrite_keeps_the_log_going() {
    let server = Server::start("--rdbcompression no");
    let mut client = server.connect();
    client.run(&format!("SETRANGE large {} x", 2 * LIMIT_BYTES));
    server.limit_file_size(Some(LIMIT_BYTES));
    client.run("BGREWRITEAOF");
    client.wait_for_files();
    assert_eq!(client.info("aof_last_bgrewrite_status"), "err");
    client.ok("SET later value");
    assert_eq!(keys_of(&server.restart()), "large later");
}
