//! The versions and ciphers that may be spoken, from lists in OpenSSL's notation.

use std::sync::Arc;

use rustls::crypto::{self, CryptoProvider};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion, version};

use super::Setup;
use crate::config::TlsConfig;

pub struct Ciphers {
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub provider: Arc<CryptoProvider>,
    /// The shortest RSA key in the other end's chain. The other kinds of key suit every level that is accepted.
    pub min_rsa_bits: usize,
}

impl Ciphers {
    pub fn new(tls: &TlsConfig) -> Setup<Self> {
        let (mut provider, versions) = (crypto::aws_lc_rs::default_provider(), versions(tls)?);
        let known = std::mem::take(&mut provider.cipher_suites);
        let lists = [
            (&version::TLS13, "tls-ciphersuites", &tls.ciphersuites),
            (&version::TLS12, "tls-ciphers", &tls.ciphers),
        ];
        for (version, directive, list) in lists.into_iter().filter(|(version, ..)| versions.contains(version))
        {
            let known: Vec<_> = known.iter().filter(|suite| suite.version() == version).copied().collect();
            let suites = if list.is_empty() { known } else { chosen(&known, list) };
            if suites.is_empty() {
                return Err(format!(
                    "{directive} allows none of the ciphers that Slabline has: AES-GCM and ChaCha20, with ECDHE"
                )
                .into());
            }
            provider.cipher_suites.extend(suites);
        }
        Ok(Self { versions, provider: Arc::new(provider), min_rsa_bits: min_rsa_bits(&tls.ciphers)? })
    }
}

/// Versions before 1.2 may be listed, but are never spoken.
fn versions(tls: &TlsConfig) -> Setup<Vec<&'static SupportedProtocolVersion>> {
    const EXPECTED: &str = "tls-protocols takes TLSv1.2 and TLSv1.3";
    let listed = String::from_utf8_lossy(&tls.protocols).to_ascii_lowercase();
    if listed.trim().is_empty() {
        return Ok(rustls::DEFAULT_VERSIONS.to_vec());
    }
    let mut versions = Vec::new();
    for name in listed.split_ascii_whitespace() {
        match name {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => versions.push(&version::TLS12),
            "tlsv1.3" => versions.push(&version::TLS13),
            _ => return Err(EXPECTED.into()),
        }
    }
    if versions.is_empty() { Err(EXPECTED.into()) } else { Ok(versions) }
}

/// An entry that starts with `!` or `@` needs no separator before it.
fn entries(list: &[u8]) -> Vec<String> {
    let list = String::from_utf8_lossy(list).replace('!', ":!").replace('@', ":@");
    list.split([':', ',', ';', ' ']).map(String::from).collect()
}

/// What the last `@SECLEVEL` asks for, beyond what rustls demands anyway. It binds TLS 1.3 too.
fn min_rsa_bits(list: &[u8]) -> Setup<usize> {
    match entries(list).iter().rev().find_map(|entry| entry.strip_prefix("@SECLEVEL=")) {
        None | Some("0" | "1" | "2") => Ok(2048),
        Some("3") => Ok(3072),
        Some(_) => Err("tls-ciphers takes a @SECLEVEL from 0 to 3".into()),
    }
}

/// The suites that a list names, in its order.
fn chosen(known: &[SupportedCipherSuite], list: &[u8]) -> Vec<SupportedCipherSuite> {
    let (mut allowed, mut chosen) = (known.to_vec(), Vec::new());
    for entry in entries(list) {
        let words = entry.trim_start_matches(['!', '-', '+']).split('+');
        let is_named = |suite: &SupportedCipherSuite| words.clone().all(|word| describes(word, suite));
        match entry.chars().next() {
            _ if entry == "@STRENGTH" => chosen.sort_by_key(|suite| describes("AES128", suite)),
            Some('+') => chosen.sort_by_key(is_named),
            Some('-') => chosen.retain(|suite| !is_named(suite)),
            Some('!') => {
                [&mut allowed, &mut chosen].into_iter().for_each(|all| all.retain(|it| !is_named(it)))
            }
            _ => {
                let new = allowed.iter().filter(|suite| is_named(suite) && !chosen.contains(suite));
                chosen.extend(Vec::from_iter(new.copied()));
            }
        }
    }
    chosen
}

fn describes(word: &str, suite: &SupportedCipherSuite) -> bool {
    let standard_name = suite.suite().as_str().unwrap_or_default().replace("TLS13", "TLS");
    if word == standard_name || suite.tls13().is_some() {
        return word == standard_name;
    }
    // From TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 to ECDHE-RSA-AES128-GCM-SHA256.
    let name =
        standard_name.replace("TLS_", "").replace("WITH_", "").replace("AES_", "AES").replace('_', "-");
    let name = name.replace("POLY1305-SHA256", "POLY1305");
    match word {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" | "ECDH" | "ECDHE" | "EECDH" | "kECDHE" | "kEECDH" => true,
        "AES" | "AESGCM" | "FIPS" => name.contains("AES"),
        "AES128" | "AES256" | "CHACHA20" | "ECDSA" | "aECDSA" | "aRSA" => {
            name.contains(word.trim_start_matches('a'))
        }
        _ => word == name,
    }
}

#[cfg(test)]
#[test]
fn cipher_lists_read_as_in_openssl() {
    let read = |list: &str| {
        let tls = TlsConfig { ciphers: list.into(), protocols: "TLSv1.2".into(), ..TlsConfig::default() };
        let suites = Ciphers::new(&tls).ok()?.provider.cipher_suites.clone();
        let names =
            suites.iter().filter_map(|suite| suite.suite().as_str()?.strip_prefix("TLS_ECDHE_RSA_WITH_"));
        Some(Vec::from_iter(names.map(|name| &name[..7])).join(" "))
    };
    for (list, expected) in [
        ("DEFAULT:!MEDIUM", Some("AES_256 AES_128 CHACHA2")),
        ("DEFAULT@SECLEVEL=2", Some("AES_256 AES_128 CHACHA2")),
        ("ECDHE-RSA-CHACHA20-POLY1305:!AES128:EECDH+aRSA", Some("CHACHA2 AES_256")),
        ("ALL:-AES256:AES256", Some("AES_128 CHACHA2 AES_256")),
        ("HIGH:+AES128", Some("AES_256 CHACHA2 AES_128")),
        ("AES128:AES256@STRENGTH", Some("AES_256 AES_128")),
        ("ALL!AES", Some("CHACHA2")),
        ("ALL;!AES", Some("CHACHA2")),
        ("FIPS", Some("AES_256 AES_128")),
        ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", Some("AES_128")),
        ("CHACHA20+NOSUCH", None),
        ("DEFAULT:@SECLEVEL=4", None),
    ] {
        assert_eq!(read(list).as_deref(), expected, "{list}");
    }
}
