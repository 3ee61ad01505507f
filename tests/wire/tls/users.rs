//! `tls-auth-clients-user`.

use rustls::{ALL_VERSIONS, HandshakeKind};
use slabline_test_support::tls::rcgen::DnType;
use slabline_test_support::{Reply, TlsSite};

const USERS: &str = "--tls-auth-clients-user CN --tls-auth-clients optional \
                     --user reader on >unused ~* +@read +acl|whoami --user former off ~* +@all";

#[test]
fn a_client_starts_as_the_user_that_its_certificate_names() {
    let (site, _server) = TlsSite::start(&format!("{USERS} --requirepass sesame"));
    let identity =
        site.authority.issue_with(|params| params.distinguished_name.push(DnType::CommonName, "reader"));
    for &version in ALL_VERSIONS {
        let settings = site.authority.client_speaking(&[version], Some(&identity));
        for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
            let mut client = site.connect_with(settings.clone());
            assert!(format!("{:?}", client.run("FLUSHALL")).starts_with("-NOPERM"));
            assert_eq!(client.run("ACL WHOAMI"), Reply::bulk("reader"));
            assert_eq!(client.tls_session().handshake_kind(), Some(kind));
        }
    }
}

#[test]
fn any_other_client_starts_as_the_default_user() {
    let (site, server) = TlsSite::start(USERS);
    let who_is = |name: Option<&str>| {
        let named =
            |name| site.authority.issue_with(|it| it.distinguished_name.push(DnType::CommonName, name));
        site.connect_with(site.authority.client(name.map(named).as_ref())).run("ACL WHOAMI")
    };
    for name in [None, Some("former"), Some("Reader"), Some("reader\0")] {
        assert_eq!(who_is(name), Reply::bulk("default"), "{name:?}");
    }
    let mut admin = server.connect();
    let denials = admin.run("ACL LOG");
    let first = denials.items().last().unwrap();
    assert_eq!([first.field("reason").text(), first.field("username").text()], ["tls-cert", "former"]);
    assert_eq!(admin.stat("acl_access_denied_tls_cert"), 3);

    admin.ok("CONFIG SET tls-auth-clients-user off");
    assert_eq!(who_is(Some("reader")), Reply::bulk("default"));
    admin.ok("CONFIG SET tls-auth-clients-user CN requirepass sesame");
    assert!(format!("{:?}", who_is(Some("former"))).starts_with("-NOAUTH"));
}
