//! Which chains are trusted, and for how long. The verdicts are those of Redis 8.8, except where noted.

use std::time::{Duration, UNIX_EPOCH};
use std::{fs, thread};

use rustls::{ALL_VERSIONS, HandshakeKind};
use slabline_test_support::tls::rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_RSA_SHA256, RsaKeySize, date_time_ymd,
};
use slabline_test_support::tls::{Authority, Identity};
use slabline_test_support::{Server, TlsSite, wait_until};

type Edit = fn(&mut CertificateParams);

const EXPIRED: Edit = |params| params.not_after = date_time_ymd(2001, 1, 1);
const FOR_SERVERS: Edit = |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
const ONLY_SIGNS_DATA: Edit = |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];

fn trust(server: &Server, authorities: &[&Authority]) {
    let text: String = authorities.iter().map(|authority| &*authority.certificate).collect();
    fs::write(server.folder().join("ca.crt"), text).unwrap();
    server.connect().ok("CONFIG SET tls-ca-cert-file ca.crt");
}

#[track_caller]
fn is_admitted(site: &TlsSite, identity: &Identity) -> bool {
    let verdicts = ALL_VERSIONS.iter().map(|&version| {
        site.connect_with(site.authority.client_speaking(&[version], Some(identity))).is_served()
    });
    let verdicts: Vec<_> = verdicts.collect();
    assert_eq!(verdicts[0], verdicts[1], "the versions of TLS disagree");
    verdicts[0]
}

fn with_chain(intermediate: &Authority) -> Identity {
    let identity = intermediate.issue();
    Identity { certificate: identity.certificate + &intermediate.certificate, ..identity }
}

#[test]
fn a_root_vouches_only_for_what_its_own_certificate_allows() {
    let critical: Edit = |params| {
        params.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0])];
        params.custom_extensions[0].set_criticality(true);
    };
    // For the root itself, a certificate that it signed, and one that came through an intermediate.
    let cases: [(&str, Edit, [bool; 3]); 10] = [
        ("sound", |_| {}, [true; 3]),
        ("expired", EXPIRED, [false; 3]),
        ("not valid yet", |params| params.not_before = date_time_ymd(3000, 1, 1), [false; 3]),
        ("CA:FALSE", |params| params.is_ca = IsCa::ExplicitNoCa, [true, false, false]),
        ("no constraints", |params| params.is_ca = IsCa::NoCa, [true, false, false]),
        ("no keyCertSign", ONLY_SIGNS_DATA, [true, false, false]),
        ("for servers", FOR_SERVERS, [false; 3]),
        ("critical extension", critical, [false; 3]),
        (
            "pathlen:0",
            |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)),
            [true, true, false],
        ),
        ("pathlen:1", |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(1)), [true; 3]),
    ];
    let (site, server) = TlsSite::start("");
    for (name, edit, [itself, direct, indirect]) in cases {
        let root = Authority::certified("root", None, edit);
        let intermediate = root.intermediate();
        trust(&server, &[&root]);
        assert_eq!(is_admitted(&site, &root.own_identity()), itself, "{name}: itself");
        assert_eq!(is_admitted(&site, &root.issue()), direct, "{name}: direct");
        assert_eq!(is_admitted(&site, &root.as_version_1(root.issue())), direct, "{name}: version 1");
        assert_eq!(is_admitted(&site, &with_chain(&intermediate)), indirect, "{name}: indirect");
        trust(&server, &[&intermediate, &root]);
        for identity in [intermediate.issue(), intermediate.as_version_1(intermediate.issue())] {
            assert_eq!(is_admitted(&site, &identity), indirect, "{name}: a listed intermediate");
        }
    }
    assert!(server.output().contains("one of its authorities has expired"), "{}", server.output());
}

#[test]
fn the_uses_of_every_key_in_a_chain_count() {
    let (site, _server) = TlsSite::start("");
    let root = &site.authority;
    let refused = [
        with_chain(&Authority::certified("intermediate", Some(root), ONLY_SIGNS_DATA)),
        root.issue_with(FOR_SERVERS),
        root.issue_with(|params| {
            (params.is_ca, params.key_usages) = (IsCa::ExplicitNoCa, vec![KeyUsagePurpose::KeyEncipherment]);
        }),
    ];
    assert_eq!(refused.map(|identity| is_admitted(&site, &identity)), [false; 3]);
}

#[test]
fn a_security_level_bounds_the_rsa_keys_of_clients() {
    let (site, server) = TlsSite::start("");
    let key = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048).unwrap();
    let rsa = with_chain(&Authority::with_key(key, "rsa", Some(&site.authority), |_| {}));
    for (level, admits_rsa) in [(2, true), (3, false)] {
        server.connect().ok(&format!("CONFIG SET tls-ciphers DEFAULT@SECLEVEL={level}"));
        assert_eq!([is_admitted(&site, &rsa), is_admitted(&site, &site.identity)], [admits_rsa, true]);
    }
}

#[test]
fn a_pinned_certificate_cannot_take_another_name() {
    let (site, server) = TlsSite::start("");
    let pinned = Authority::certified("reader", None, |params| params.is_ca = IsCa::ExplicitNoCa);
    trust(&server, &[&pinned]);
    assert!(!is_admitted(
        &site,
        &pinned.reissued("admin", |params| params.is_ca = IsCa::NoCa).own_identity()
    ));
}

#[test]
fn a_renewed_root_counts_beside_its_expired_certificate() {
    let (site, server) = TlsSite::start("");
    let old = Authority::certified("root", None, EXPIRED);
    let new = old.reissued("root", |_| {});
    for authorities in [[&old, &new], [&new, &old]] {
        trust(&server, &authorities);
        assert!(is_admitted(&site, &old.issue()) && is_admitted(&site, &old.as_version_1(old.issue())));
    }
}

#[test]
fn an_intermediate_needs_its_root_unless_no_root_is_listed() {
    let (site, server) = TlsSite::start("");
    let stray = Authority::new().intermediate();
    trust(&server, &[&site.authority, &stray]);
    assert!(!is_admitted(&site, &stray.issue()));
    // Redis would admit nobody at all.
    trust(&server, &[&stray]);
    assert!(is_admitted(&site, &stray.issue()));
}

#[test]
fn only_the_hashed_names_of_a_folder_count() {
    let (site, server) = TlsSite::start("");
    let names = ["0123abcd.0", "old.crt.disabled", "0123abcd.1.bak", "unlinked.crt"];
    let (authorities, folder) = (names.map(|_| Authority::new()), server.folder().join("authorities"));
    fs::create_dir(&folder).unwrap();
    for (name, authority) in names.iter().zip(&authorities) {
        fs::write(folder.join(name), &authority.certificate).unwrap();
    }
    let admitted_with = |file| {
        let request = ["CONFIG", "SET", "tls-ca-cert-dir", "authorities", "tls-ca-cert-file", file];
        assert!(!server.connect().call(&request).is_error());
        authorities.each_ref().map(|authority| is_admitted(&site, &authority.issue()))
    };
    assert_eq!(admitted_with(""), [true, false, false, false]);
    fs::remove_file(folder.join(names[0])).unwrap();
    assert_eq!(admitted_with("ca.crt"), [false; 4]);
    // Redis would admit nobody at all.
    assert_eq!(admitted_with(""), [false, false, false, true]);
}

#[test]
fn a_replica_refuses_a_primary_whose_authority_has_expired() {
    let authority = Authority::certified("root", None, EXPIRED);
    let site = TlsSite { identity: authority.issue(), authority, ..TlsSite::reserve() };
    let _primary = site.launch("--tls-auth-clients no").start();
    let args = format!("--tls-port 0 --tls-replication yes --replicaof 127.0.0.1 {}", site.port);
    let replica = site.launch(&args).start();
    wait_until("the refusal", || replica.output().contains("one of its authorities has expired"));
}

#[test]
fn files_are_read_again_after_the_reload_interval() {
    let (site, server) = TlsSite::start("--tls-auto-reload-interval 1");
    let other = Authority::new();
    fs::write(server.folder().join("ca.crt"), &other.certificate).unwrap();
    wait_until("the old authority to be dropped", || !site.connect().is_served());
    assert!(is_admitted(&site, &other.issue()));
}

#[test]
fn resuming_does_not_put_off_a_sessions_timeout() {
    let (site, _server) = TlsSite::start("--tls-session-cache-timeout 1");
    for &version in ALL_VERSIONS {
        let settings = site.authority.client_speaking(&[version], Some(&site.identity));
        site.connect_with(settings.clone()).ping();
        wait_until("a full handshake", || {
            let mut again = site.connect_with(settings.clone());
            again.ping();
            again.tls_session().handshake_kind() == Some(HandshakeKind::Full)
        });
    }
}

#[test]
fn a_session_ends_with_the_first_certificate_of_its_chain() {
    let (site, server) = TlsSite::start("");
    let now = || UNIX_EPOCH.elapsed().unwrap();
    // A machine that is too slow to connect before the end gets longer.
    let (end, clients) = (1..)
        .find_map(|attempt| {
            let end = Duration::from_secs(now().as_secs() + 2 * attempt);
            let ends = |params: &mut CertificateParams| params.not_after = date_time_ymd(1970, 1, 1) + end;
            let root = Authority::certified("brief", None, ends);
            trust(&server, &[&site.authority, &root]);
            let intermediate = Authority::certified("intermediate", Some(&site.authority), ends);
            let identities = [site.authority.issue_with(ends), with_chain(&intermediate), root.issue()];
            let clients = Vec::from_iter(identities.iter().flat_map(|identity| {
                ALL_VERSIONS.iter().map(|&version| site.authority.client_speaking(&[version], Some(identity)))
            }));
            let are_served = clients.iter().all(|settings| site.connect_with(settings.clone()).is_served());
            assert!(are_served || now() >= end);
            are_served.then_some((end, clients))
        })
        .unwrap();
    thread::sleep(end.saturating_sub(now()));
    assert!(clients.into_iter().all(|settings| !site.connect_with(settings).is_served()));
}
