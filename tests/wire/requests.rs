//! Well-formed requests, however they are framed and cut.

use slabline_test_support::{Reply, Server, encode};

use crate::{KB, MB};

const MIXED_REQUESTS: &[u8] = b"*3\r\n$3\r\nSET\r\n$4\r\nk\r\n\0\r\n$12\r\n*1\r\n$2\r\nhi\r\n\r\n\
    ECHO \"a b\"\r\n\r\n*0\r\n*2\r\n$3\r\nget\r\n$4\r\nk\r\n\0\r\n*2\r\n$4\r\nECHO\r\n$0\r\n\r\nPING\n";
const MIXED_REPLIES: &[u8] = b"+OK\r\n$3\r\na b\r\n$12\r\n*1\r\n$2\r\nhi\r\n\r\n$0\r\n\r\n+PONG\r\n";

#[test]
fn requests_may_be_cut_at_any_byte() {
    let server = Server::start("");
    let (mut client, mut barrier) = (server.connect(), server.connect());
    for cut in 1..MIXED_REQUESTS.len() {
        client.write(&MIXED_REQUESTS[..cut]);
        barrier.ping();
        client.write(&MIXED_REQUESTS[cut..]);
        client.expect(MIXED_REPLIES);
    }
}

#[test]
fn requests_may_arrive_a_byte_at_a_time() {
    let server = Server::start("");
    let (mut client, mut barrier) = (server.connect(), server.connect());
    for byte in MIXED_REQUESTS {
        client.write(&[*byte]);
        barrier.ping();
    }
    client.expect(MIXED_REPLIES);
}

#[test]
fn inline_commands_take_quotes_and_escapes() {
    let server = Server::start("");
    let mut client = server.connect();
    for (request, echoed) in [
        ("ECHO plain\n", "plain"),
        ("  echo\tspaced  \r\n", "spaced"),
        ("ECHO \"\"\r\n", ""),
        ("ECHO \"a\\x41\\n\\\"\"\r\n", "aA\n\""),
        ("ECHO 'it\\'s \\n'\r\n", "it's \\n"),
    ] {
        client.write(request.as_bytes());
        assert_eq!(client.read(), Reply::bulk(echoed), "{request}");
    }
}

#[test]
fn empty_requests_get_no_reply() {
    let server = Server::start("");
    let mut client = server.connect();
    client.write(b"\r\n\n   \r\n*0\r\n*-1\r\n*-5\r\nECHO first\r\n");
    client.expect(b"$5\r\nfirst\r\n");
}

#[test]
fn the_protocol_switches_within_a_pipeline_and_for_one_client() {
    let server = Server::start("");
    let mut client = server.connect();
    let replies = client.pipeline(["GET none", "HELLO 3", "GET none", "CONFIG GET timeout", "INFO server"]);
    assert_eq!(replies[0], Reply::NullBulk);
    assert!(matches!(replies[1], Reply::Map(_)));
    assert_eq!(replies[2], Reply::Null);
    assert_eq!(replies[3], Reply::Map(vec![Reply::bulk("timeout"), Reply::bulk("0")]));
    assert!(matches!(&replies[4], Reply::Verbatim(text) if text.starts_with(b"txt:# Server\r\n")));
    assert_eq!(server.connect().run("GET none"), Reply::NullBulk);

    let replies = client.pipeline(["HELLO 2", "GET none"]);
    assert!(matches!(replies[..], [Reply::Array(_), Reply::NullBulk]), "{replies:?}");
}

#[test]
fn each_client_selects_one_of_sixteen_databases() {
    let server = Server::start("");
    let mut clients: Vec<_> = (0..16).map(|_| server.connect()).collect();
    for (db, client) in clients.iter_mut().enumerate() {
        client.ok(&format!("SELECT {db}"));
        client.ok(&format!("SET key {db}"));
    }
    for (db, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.run("GET key"), Reply::bulk(db.to_string()));
    }
    assert_eq!(clients[0].run("SELECT 16"), Reply::error("ERR DB index is out of range"));
}

#[test]
fn large_values_arrive_in_pieces_and_come_back_whole() {
    let server = Server::start("");
    let (mut client, mut other) = (server.connect(), server.connect());
    // A prime period, so that a piece in the wrong place shows.
    let mut period = vec![0; 65_521];
    fastrand::Rng::with_seed(1).fill(&mut period);
    for (len, piece_len) in [(MB, 7 * KB + 1), (50 * MB, MB - 1)] {
        let value = &period.repeat(len / period.len() + 1)[..len];
        let mut requests = Vec::new();
        encode(&mut requests, &[b"SET", b"big", value]);
        requests.extend_from_slice(b"GET big\r\nDEL big\r\n");
        for piece in requests.chunks(piece_len) {
            client.write(piece);
            other.ping();
        }
        client.expect(format!("+OK\r\n${len}\r\n").as_bytes());
        client.expect(value);
        client.expect(b"\r\n:1\r\n");
    }
}

#[test]
fn a_reply_under_way_is_not_changed_by_later_writes() {
    let server = Server::start("");
    let (mut reader, mut writer) = (server.connect(), server.connect());
    let value = "a".repeat(16 * MB);
    assert_eq!(writer.call(&["SET", "big", &value]), Reply::status("OK"));
    reader.send(&["GET", "big"]);
    reader.expect(format!("${}\r\n", value.len()).as_bytes());

    assert_eq!(writer.run(&format!("SETRANGE big {} b", value.len() - 1)).int(), value.len() as i64);
    writer.ok("FLUSHALL");
    reader.expect(value.as_bytes());
}

#[test]
fn one_command_may_have_a_hundred_thousand_arguments() {
    let server = Server::start("");
    let mut client = server.connect();
    let pairs: String = (0..50_000).map(|n| format!(" key:{n} {n}")).collect();
    client.ok(&format!("MSET{pairs}"));
    assert_eq!(client.pipeline(["DBSIZE", "GET key:49999"]), [Reply::Int(50_000), Reply::bulk("49999")]);
}
