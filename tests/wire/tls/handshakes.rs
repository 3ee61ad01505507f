//! Who gets in, and on what terms.

use std::io::Write;
use std::net::TcpStream;

use rustls::version::{TLS12, TLS13};
use rustls::{ALL_VERSIONS, HandshakeKind};
use slabline_test_support::tls::{self, Authority, Identity};
use slabline_test_support::{Client, Port, TlsSite, wait_until};

#[test]
fn client_certificates_are_required_optional_or_ignored() {
    let (site, server) = TlsSite::start("");
    let intermediate = site.authority.intermediate();
    let mut chained = intermediate.issue();
    chained.certificate += &intermediate.certificate;
    let (foreign, expired) = (Authority::new().issue(), site.authority.issue_until(2001));
    let identities = [Some(&site.identity), Some(&chained), None, Some(&foreign), Some(&expired)];
    assert_eq!(server.connect().config("tls-auth-clients"), "yes");
    for (mode, admitted) in [("yes", 2), ("optional", 3), ("no", 5)] {
        server.connect().ok(&format!("CONFIG SET tls-auth-clients {mode}"));
        for &version in ALL_VERSIONS {
            for (index, identity) in identities.into_iter().enumerate() {
                let mut client = site.connect_with(site.authority.client_speaking(&[version], identity));
                assert_eq!(client.is_served(), index < admitted, "{mode}, {version:?}, identity {index}");
            }
        }
    }
    assert!(server.output().contains("certificate expired"), "{}", server.output());
}

#[test]
fn version_1_and_an_authoritys_own_certificate_need_its_signature_and_their_key() {
    let (site, _server) = TlsSite::start("");
    // The stranger has the same name as our authority.
    let (ours, stranger) = (&site.authority, Authority::new());
    let with_other_key = |identity| Identity { key: ours.issue().key, ..identity };
    let cases = [
        ("version 1", ours.as_version_1(ours.issue()), true),
        ("the authority", ours.own_identity(), true),
        ("expired", ours.as_version_1(ours.issue_until(2001)), false),
        ("signed by a stranger", stranger.as_version_1(ours.issue()), false),
        ("a stranger", stranger.own_identity(), false),
        ("an intermediate", ours.intermediate().own_identity(), false),
        ("version 1 without its key", with_other_key(ours.as_version_1(ours.issue())), false),
        ("the authority without its key", with_other_key(ours.own_identity()), false),
        ("version 3 without its key", with_other_key(ours.issue()), false),
    ];
    for (name, identity, is_admitted) in &cases {
        for &version in ALL_VERSIONS {
            let mut client = site.connect_with(ours.client_speaking(&[version], Some(identity)));
            assert_eq!(client.is_served(), *is_admitted, "{name}, {version:?}");
        }
    }
}

#[test]
fn stalled_handshakes_hold_up_nobody_and_leave_nothing_behind() {
    let (site, server) = TlsSite::start("");
    let mut hello = Vec::new();
    tls::session(site.settings()).write_tls(&mut hello).unwrap();
    let stall = |len| {
        let mut socket = TcpStream::connect(site.port.address()).unwrap();
        socket.write_all(&hello[..len]).unwrap();
        socket
    };
    let stalled = [0, 1, 5, hello.len() / 2, hello.len()].map(stall);
    let mut client = site.connect();
    wait_until("all to be accepted", || client.stat("connected_clients") == stalled.len() + 1);
    server.connect().ping();
    drop(stalled);
    wait_until("them to be gone", || client.stat("connected_clients") == 1);
}

#[test]
fn the_idle_timeout_ends_a_stalled_handshake() {
    let (site, _server) = TlsSite::start("--timeout 1");
    Client::tcp(site.port.address()).unwrap().read_to_close();
}

#[test]
fn plain_text_on_the_tls_port_is_not_run() {
    let (site, server) = TlsSite::start("--tls-auth-clients no");
    let mut plain = Client::tcp(site.port.address()).unwrap();
    plain.send(&["SET", "k", "v"]);
    assert!(!plain.read_to_close().starts_with(b"+"));
    assert_eq!(site.connect().run("EXISTS k").int(), 0);
    assert!(server.output().contains("does not speak TLS"), "{}", server.output());
}

#[test]
fn a_new_client_can_kill_a_busy_script() {
    let (site, server) = TlsSite::start("--busy-reply-threshold 5");
    let mut runner = site.connect();
    runner.send(&["EVAL", "while true do end", "0"]);
    wait_until("the server to be busy", || server.output().contains("busy-reply-threshold"));
    site.connect().ok("SCRIPT KILL");
    assert!(runner.read().is_error());
}

#[test]
fn a_client_past_maxclients_is_closed() {
    let (site, _server) = TlsSite::start("");
    let mut first = site.connect();
    first.ok("CONFIG SET maxclients 1");
    assert!(!site.connect().is_served());
    assert_eq!(first.stat("rejected_connections"), 1);
}

#[test]
fn protocol_and_cipher_lists_decide_what_is_spoken() {
    let (site, server) = TlsSite::start("");
    let set = |name, value| server.connect().call(&["CONFIG", "SET", name, value]);
    let suites = || {
        [&TLS12, &TLS13].map(|version| {
            let mut client =
                site.connect_with(site.authority.client_speaking(&[version], Some(&site.identity)));
            let is_served = client.is_served();
            client.tls_session().negotiated_cipher_suite().filter(|_| is_served)?.suite().as_str()
        })
    };
    for (protocols, spoken) in
        [("TLSv1.2", [true, false]), ("tlsv1.3", [false, true]), ("TLSv1.1 TLSv1.2 TLSv1.3", [true; 2])]
    {
        assert!(!set("tls-protocols", protocols).is_error());
        assert_eq!(suites().map(|suite| suite.is_some()), spoken, "{protocols}");
    }

    set("tls-ciphers", "ECDHE-ECDSA-CHACHA20-POLY1305:EECDH+AESGCM:!AES256:!aNULL");
    set("tls-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256");
    assert_eq!(suites(), ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS13_AES_128_GCM_SHA256"].map(Some));
    set("tls-prefer-server-ciphers", "yes");
    let preferred =
        ["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "TLS13_CHACHA20_POLY1305_SHA256"].map(Some);
    assert_eq!(suites(), preferred);

    for (name, value) in [
        ("tls-protocols", "TLSv1.1"),
        ("tls-protocols", "SSLv3"),
        ("tls-ciphers", "RC4-MD5"),
        ("tls-ciphersuites", "x"),
    ] {
        assert!(format!("{:?}", set(name, value)).contains(name), "{name} {value}");
    }
    assert_eq!(suites(), preferred);
}

#[test]
fn sessions_resume_while_caching_is_on() {
    let (site, server) = TlsSite::start("");
    for (setting, kind) in [
        ("tls-session-cache-size 0", HandshakeKind::Resumed),
        ("tls-session-cache-size 2147483647", HandshakeKind::Resumed),
        ("tls-session-caching no", HandshakeKind::Full),
    ] {
        server.connect().ok(&format!("CONFIG SET {setting}"));
        let settings = site.settings();
        site.connect_with(settings.clone()).ping();
        let mut again = site.connect_with(settings);
        again.ping();
        assert_eq!(again.tls_session().handshake_kind(), Some(kind), "{setting}");
    }
}

#[test]
fn tls_can_move_to_another_port_and_be_the_only_way_in() {
    let (mut site, server) = TlsSite::start("");
    let mut client = site.connect();
    client.ping();
    let old_port = std::mem::replace(&mut site.port, Port::reserve());
    client.ok(&format!("CONFIG SET port 0 tls-port {}", site.port));
    assert_eq!(site.connect().info("tcp_port"), site.port.to_string());
    assert!([&old_port, server.port()].iter().all(|port| Client::tcp(port.address()).is_err()));
}
