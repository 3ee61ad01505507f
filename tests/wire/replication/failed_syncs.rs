//! A mock primary sends snapshots that are of no use, and the replica keeps all that it had.

use std::fs;
use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};

use slabline_test_support::data::fill;
use slabline_test_support::{Folder, PATIENCE, Reply, Server, wait_for, wait_until};

use super::{NO_FILES, filled, set_megabytes};

const MARK: &[u8; 40] = &[b'm'; 40];

/// Makes `replica` follow a mock, which answers its `PSYNC` with a full sync that goes on with `payload`.
#[track_caller]
fn offer(replica: &Server, payload: &[&[u8]]) -> TcpStream {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    replica.follow(listener.local_addr().unwrap().port());
    let (mut link, _) = wait_for("the replica to connect", || listener.accept().ok());
    link.set_nonblocking(false).unwrap();
    link.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut requests = BufReader::new(link.try_clone().unwrap());
    while Reply::read(&mut requests).unwrap().items()[0].text() != "PSYNC" {
        link.write_all(b"+OK\r\n").unwrap();
    }
    let verdict = format!("\n+FULLRESYNC {} 1000\r\n\n", "a".repeat(40));
    // The replica may hang up at the first bad byte.
    _ = link.write_all(&[verdict.as_bytes(), &payload.concat()].concat());
    link
}

#[track_caller]
fn snapshot_of(server: &Server) -> Vec<u8> {
    server.connect().ok("SAVE");
    fs::read(server.folder().join("dump.rdb")).unwrap()
}

#[track_caller]
fn assert_survives_bad_syncs(args: &str, megabytes: usize) {
    let source = filled(NO_FILES);
    let good = snapshot_of(&source);
    let (length, marked) = (format!("${}\r\n", good.len()), [b"$EOF:", &MARK[..], b"\r\n"].concat());
    let (length, half) = (length.as_bytes(), &good[..good.len() / 2]);
    let mut corrupt = good.clone();
    corrupt[memchr::memmem::find(&good, b"hello").unwrap()] ^= 1;
    let too_wide = Server::start("--databases 99");
    too_wide.connect().pipeline(["SELECT 50", "SET key value"]);
    let too_wide = snapshot_of(&too_wide);

    let folder = Folder::default();
    let replica = folder.start(&format!("--enable-debug-command yes --auto-aof-rewrite-percentage 0 {args}"));
    let mut client = replica.connect();
    fill(&mut client, "old:");
    set_megabytes(&mut client, megabytes, b'x');
    client.ok("SAVE");
    let (digest, files) = (client.run("DEBUG DIGEST"), folder.files());
    let payloads: [(&[&[u8]], &str); 7] = [
        (&[b"-ERR no\r\n"], "it answered PSYNC"),
        (&[length, half], "the connection was closed"),
        (&[&marked, &good, &MARK[1..]], "the connection was closed"),
        (&[length, &corrupt], "checksum"),
        (&[&marked, half, MARK], "cannot be loaded"),
        (&[&marked, &good, b"surplus", MARK], "past its end"),
        (&[&marked, &too_wide, MARK], "'databases'"),
    ];
    for (payload, cause) in payloads {
        let seen = replica.output().len();
        let mut link = offer(&replica, payload);
        _ = link.shutdown(Shutdown::Write);
        _ = link.read_to_end(&mut Vec::new());
        wait_until(cause, || replica.output()[seen..].contains(cause));
        wait_until("the unfinished file to go", || folder.names().len() == files.len());
        assert_eq!(client.run("GET old:text"), Reply::bulk("hello"));
    }
    assert_eq!(client.run("DEBUG DIGEST"), digest);
    assert!(folder.files() == files, "the files have changed");

    let _link = offer(&replica, &[length, &good, b"*2\r\n$3\r\nDEL\r\n$4\r\ntext\r\n"]);
    replica.wait_for_info("master_repl_offset:1023");
    source.connect().run("DEL text");
    let contents = slabline_test_support::data::Contents::of(&mut source.connect());
    contents.assert_held_by(&mut client);
    replica.shut_down("");
    contents.assert_held_by(&mut folder.start(args).connect());
}

#[test]
fn a_small_replica_survives_bad_syncs() {
    assert_survives_bad_syncs("", 0);
    assert_survives_bad_syncs("--appendonly no", 0);
}

#[test]
fn a_large_replica_survives_bad_syncs() {
    assert_survives_bad_syncs("", 66);
}

#[test]
fn a_large_replica_loads_from_a_file_unless_told_to_swap() {
    let primary = filled(NO_FILES);
    for (mode, loads_file) in [("disabled", true), ("swapdb", false)] {
        let folder = Folder::default();
        let replica = folder.start(&format!("--repl-diskless-load {mode} {NO_FILES}"));
        set_megabytes(&mut replica.connect(), 66, b'x');
        replica.follow(primary.port());
        replica.assert_mirrors(&primary);
        assert_eq!(replica.output().contains("Loaded the primary's snapshot"), loads_file);
        wait_until("the file to go", || folder.names().is_empty());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_sync_that_the_disk_refuses_is_tried_again() {
    let (primary, replica) = (filled(""), Server::start(""));
    replica.connect().ok("SET old 1");
    replica.limit_file_size(Some(10_000));
    replica.follow(primary.port());
    replica.wait_for_info("master_link_error:its snapshot");
    assert_eq!(replica.connect().run("GET old"), Reply::bulk("1"));
    replica.limit_file_size(None);
    replica.assert_mirrors(&primary);
}

#[test]
fn a_stream_that_is_not_understood_halts_the_link() {
    let (replica, empty) = (Server::start(""), snapshot_of(&Server::start("")));
    let length = format!("${}\r\n", empty.len());
    for (stream, cause) in
        [("*1\r\n$6\r\nNOSUCH\r\n", "unknown command 'NOSUCH'"), ("*1\r\n:1\r\n", "malformed")]
    {
        let _link = offer(&replica, &[length.as_bytes(), &empty, stream.as_bytes()]);
        replica.wait_for_info("master_link_halted:1");
        let error = replica.info("master_link_error");
        assert!(error.contains(cause), "{error}");
    }
}
