//! Certificates and keys: as people save them, when they are wrong, and when they change.

use std::fs;

use pkcs8::der::pem;
use pkcs8::pkcs5::pbes2::{EncryptionScheme, Parameters, Pbkdf2Params};
use pkcs8::{LineEnding, PrivateKeyInfo, SecretDocument};
use slabline_test_support::tls::Authority;
use slabline_test_support::{Launch, TlsSite};

const AES: EncryptionScheme<'_> = EncryptionScheme::Aes256Cbc { iv: &[1; 16] };

fn encrypted(key: &str, encryption: EncryptionScheme<'_>) -> String {
    let kdf = Pbkdf2Params::hmac_with_sha256(2048, b"any salt").unwrap().into();
    let (_, plain) = SecretDocument::from_pem(key).unwrap();
    let key = plain
        .decode_msg::<PrivateKeyInfo<'_>>()
        .unwrap()
        .encrypt_with_params(Parameters { kdf, encryption }, "sesame");
    key.unwrap().to_pem("ENCRYPTED PRIVATE KEY", LineEnding::LF).unwrap().to_string()
}

/// A certificate that says it is X.509 version 1, which rustls does not parse.
fn as_version_1(certificate: &str) -> String {
    let (label, mut der) = pem::decode_vec(certificate.as_bytes()).unwrap();
    let version = memchr::memmem::find(&der, &[0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version] = 0;
    pem::encode_string(label, LineEnding::LF, &der).unwrap()
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let manglings: [fn(&str) -> String; 6] = [
        |pem| pem.replace('\n', "\r\n"),
        |pem| format!("\u{feff}{pem}"),
        |pem| pem.trim_end().into(),
        |pem| pem.lines().map(|line| format!("    {line} \n\n")).collect(),
        |pem| format!("Bag Attributes\n    friendlyName: caf\u{e9}\nsubject=CN = x\n{pem}# the end\n"),
        |pem| format!("-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{pem}"),
    ];
    for mangle in manglings {
        let site = TlsSite::reserve();
        let intermediate = site.authority.intermediate();
        let identity = intermediate.issue();
        for key in [encrypted(&identity.key, AES), identity.key.clone()] {
            let all =
                [&identity.certificate, &intermediate.certificate, &key].map(|pem| mangle(pem)).concat();
            let authorities = mangle(&Authority::new().certificate) + &mangle(&site.authority.certificate);
            let launch = site.launch("--tls-key-file server.crt --tls-key-file-pass sesame");
            let _server = launch.file("server.crt", all).file("ca.crt", authorities).start();
            site.connect().ping();
        }
    }
}

#[test]
fn an_encrypted_key_needs_its_passphrase() {
    // The second is what `openssl req` writes.
    for cipher in [AES, EncryptionScheme::DesEde3Cbc { iv: &[1; 8] }] {
        let site = TlsSite::reserve();
        let launch = |args| site.launch(args).file("server.key", encrypted(&site.identity.key, cipher));
        for args in ["", "--tls-key-file-pass barley"] {
            let message = launch(args).refused();
            assert!(
                message.contains("passphrase is missing or wrong") && !message.contains("barley"),
                "{message}"
            );
        }
        let _server = launch("--tls-key-file-pass sesame").start();
        site.connect().ping();
    }
}

#[test]
fn authorities_may_be_in_a_folder_among_other_files() {
    let site = TlsSite::reserve();
    let _server =
        site.launch("--tls-ca-cert-dir .").args(["--tls-ca-cert-file", ""]).file("README", "x").start();
    site.connect().ping();
}

#[test]
fn a_start_that_fails_names_the_cause() {
    let site = TlsSite::reserve();
    let (certificate, file) =
        (&site.identity.certificate, |name, content: &[u8]| site.launch("").file(name, content));
    let utf16: Vec<_> = certificate.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let old_key = site.identity.key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\n", 1);
    for (launch, cause) in [
        (
            Launch::slabline().args(["--tls-port", &site.port.to_string()]),
            "set tls-cert-file and tls-key-file",
        ),
        (site.launch("").args(["--tls-ca-cert-file", ""]), "set tls-ca-cert-file"),
        (site.launch("--tls-cert-file absent.crt"), "absent.crt: No such file"),
        (site.launch("--tls-ca-cert-dir absent"), "absent: No such file"),
        (site.launch("--tls-cert-file server.key"), "server.key: it holds no certificate in PEM"),
        (site.launch("--tls-key-file server.crt"), "server.crt: it holds no key in PEM"),
        (file("server.crt", &utf16), "server.crt: this looks like UTF-16"),
        (file("server.crt", &certificate.as_bytes()[..200]), "server.crt: its PEM is damaged or cut short"),
        (file("server.key", site.authority.issue().key.as_bytes()), "server.key is not the key of"),
        (
            file("server.crt", as_version_1(&site.authority.issue().certificate).as_bytes()),
            "is not the key of",
        ),
        (file("server.key", old_key.as_bytes()), "openssl pkcs8 -topk8"),
    ] {
        let message = launch.refused();
        assert!(message.contains(cause), "no `{cause}` in: {message}");
    }
}

#[test]
fn config_set_reads_the_files_again_and_keeps_the_old_ones_if_they_are_bad() {
    let (site, server) = TlsSite::start("");
    let mut client = site.connect();
    client.ping();
    let renewed = TlsSite::reserve();
    let is_served_as = |other: &TlsSite| site.connect_with(other.settings()).is_served();
    for (name, content) in renewed.files() {
        assert!(is_served_as(&site) && !is_served_as(&renewed));
        fs::write(server.folder().join(name), content).unwrap();
        if name == "server.crt" {
            let refusal = client.run("CONFIG SET tls-cert-file server.crt");
            assert!(format!("{refusal:?}").contains("Unable to update TLS configuration"), "{refusal:?}");
        }
    }
    client.ok("CONFIG SET tls-cert-file server.crt");
    assert!(is_served_as(&renewed) && !is_served_as(&site));

    assert!(client.run("CONFIG SET tls-cert-file absent.crt").is_error());
    assert_eq!(client.config("tls-cert-file"), "server.crt");
    assert!(is_served_as(&renewed));

    let moved = renewed.authority.issue();
    fs::write(server.folder().join("moved.pem"), moved.certificate + &moved.key).unwrap();
    fs::remove_file(server.folder().join("server.key")).unwrap();
    client.ok("CONFIG SET tls-cert-file moved.pem tls-key-file moved.pem");
    assert!(is_served_as(&renewed));
}
