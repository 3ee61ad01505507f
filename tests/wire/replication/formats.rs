//! Each replica is offered a snapshot that it can read, or none. The handshakes are those of the real servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use slabline_test_support::data::{fill_field_deadlines, fill_streams};
use slabline_test_support::{PATIENCE, Server};

use super::NO_FILES;

const REDIS_7: &str = "capa eof capa psync2";
const REDIS_8: &str = "capa eof capa psync2 capa rdb-channel-repl";
const VALKEY_8: &str = "capa eof capa psync2 version 8.1.3";
const VALKEY_9: &str = "capa eof capa psync2 version 9.1.0";
const SLABLINE_0_1: &str = "capa eof capa psync2 version 9.0.0";
const BACKUP: &str = "capa eof rdb-only 1";

/// The snapshot's header for each of these replicas, which all ask at once, or `refused`.
fn offers(primary: &Server, settings: &[&str]) -> String {
    let ask = |settings| {
        let mut link = TcpStream::connect(primary.port().address()).unwrap();
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        link.write_all(format!("REPLCONF {settings}\r\nPSYNC ? -1\r\n").as_bytes()).unwrap();
        BufReader::new(link)
    };
    let read_offer = |mut link: BufReader<TcpStream>| {
        let line = link.by_ref().lines().map(Result::unwrap).find(|line| line.starts_with(['$', '-']));
        if line.unwrap().starts_with("-NOMASTERLINK") {
            return "refused".into();
        }
        std::io::read_to_string(link.take(9)).unwrap()
    };
    let links = Vec::from_iter(settings.iter().map(ask));
    Vec::from_iter(links.into_iter().map(read_offer)).join(" ")
}

#[test]
fn the_format_follows_the_data_and_the_replica() {
    let primary = Server::start(NO_FILES);
    let mut client = primary.connect();
    let all = || offers(&primary, &[REDIS_7, REDIS_8, VALKEY_8, VALKEY_9, SLABLINE_0_1, BACKUP]);
    assert_eq!(all(), ["REDIS0009"; 6].join(" "));
    client.call(&["FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)"]);
    assert_eq!(offers(&primary, &[REDIS_7]), "REDIS0010");
    fill_streams(&mut client, "");
    assert_eq!(all(), "REDIS0010 REDIS0011 REDIS0011 REDIS0011 REDIS0011 REDIS0011");
    client.ok("CONFIG SET repl-assumed-rdb-version 9");
    assert_eq!(offers(&primary, &[REDIS_7]), "refused");
    client.ok("CONFIG SET repl-assumed-rdb-version 11");
    assert_eq!(offers(&primary, &[REDIS_7]), "REDIS0011");
    fill_field_deadlines(&mut client, "");
    assert_eq!(all(), "refused REDIS0012 refused VALKEY080 VALKEY080 REDIS0012");
    client.ok("CONFIG SET repl-assumed-rdb-version 12");
    assert_eq!(offers(&primary, &[REDIS_7]), "REDIS0012");
    client.run("BF.ADD filter item");
    assert_eq!(all(), "refused refused refused refused VALKEY080 REDIS0012");
    client.run("DEL filter");
    assert_eq!(offers(&primary, &[REDIS_8]), "REDIS0012");
}

#[test]
fn a_replica_is_let_go_if_the_data_changes_while_it_waits() {
    let primary = Server::start(&format!("--repl-diskless-sync-delay 1000 {NO_FILES}"));
    let (mut client, mut replica) = (primary.connect(), primary.connect());
    replica.ok(&format!("REPLCONF {REDIS_7}"));
    replica.write(b"PSYNC ? -1\r\n");
    primary.wait_for_info("state=wait_bgsave");
    fill_field_deadlines(&mut client, "");
    client.ok("CONFIG SET repl-diskless-sync-delay 0");
    assert_eq!(replica.read_to_close().trim_ascii(), b"");
}
