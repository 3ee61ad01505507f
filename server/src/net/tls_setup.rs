//! Turns the `tls-*` directives and their files into what `rustls` needs.

use std::error::Error;
use std::sync::Arc;

use rustls::crypto::{self, CryptoProvider};
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, WebPkiClientVerifier};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion, version};

use super::tls_files::Files;
use super::tls_trust::Trust;
use crate::config::{ClientCertificates, Config, TlsConfig};

pub type Setup<T> = Result<T, Box<dyn Error>>;

/// The cache's table is allocated whole.
const MAX_CACHED_SESSIONS: usize = 1 << 18;

/// Connections keep what they began with, so new files replace these without disturbing them.
#[derive(Clone, Default)]
pub struct TlsSetup {
    pub server: Option<Arc<ServerConfig>>,
    /// For reaching a primary.
    pub client: Option<Arc<ClientConfig>>,
}

impl TlsSetup {
    pub fn load(config: &Config) -> Setup<Self> {
        let (tls, files) = (&config.tls, Files(&config.dir));
        Ok(Self {
            server: (tls.port != 0).then(|| server_config(tls, files)).transpose()?.map(Arc::new),
            client: tls.replication.then(|| client_config(tls, files)).transpose()?.map(Arc::new),
        })
    }
}

fn server_config(tls: &TlsConfig, files: Files<'_>) -> Setup<ServerConfig> {
    let provider = Arc::new(provider(tls)?);
    let identity = files.identity(&tls.cert_file, &tls.key_file, &tls.key_file_pass, &provider)?;
    let verifier = if tls.auth_clients == ClientCertificates::Ignored {
        WebPkiClientVerifier::no_client_auth()
    } else {
        let mut trust = Trust::new(files.authorities(tls)?, &provider)?;
        trust.requires_certificate = tls.auth_clients == ClientCertificates::Required;
        Arc::new(trust)
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(tls)?)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity);
    config.ignore_client_order = tls.prefer_server_ciphers;
    config.session_storage = match tls.session_cache_size {
        _ if !tls.session_caching => Arc::new(NoServerSessionStorage {}),
        size @ 1..MAX_CACHED_SESSIONS => ServerSessionMemoryCache::new(size),
        _ => ServerSessionMemoryCache::new(MAX_CACHED_SESSIONS),
    };
    Ok(config)
}

fn client_config(tls: &TlsConfig, files: Files<'_>) -> Setup<ClientConfig> {
    let provider = Arc::new(provider(tls)?);
    let verifier = Trust::new(files.authorities(tls)?, &provider)?;
    let identity = if tls.client_cert_file.is_some() {
        files.identity(&tls.client_cert_file, &tls.client_key_file, &tls.client_key_file_pass, &provider)?
    } else {
        files.identity(&tls.cert_file, &tls.key_file, &tls.key_file_pass, &provider)?
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(tls)?)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(identity))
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

fn provider(tls: &TlsConfig) -> Setup<CryptoProvider> {
    let (mut provider, spoken) = (crypto::aws_lc_rs::default_provider(), versions(tls)?);
    let known = std::mem::take(&mut provider.cipher_suites);
    let lists = [
        (&version::TLS13, "tls-ciphersuites", &tls.ciphersuites),
        (&version::TLS12, "tls-ciphers", &tls.ciphers),
    ];
    for (version, directive, list) in lists.into_iter().filter(|(version, ..)| spoken.contains(version)) {
        let suites = chosen(known.iter().filter(|suite| suite.version() == version).copied().collect(), list);
        if suites.is_empty() {
            return Err(format!(
                "{directive} allows none of the ciphers that Slabline has: AES-GCM and ChaCha20, with ECDHE"
            )
            .into());
        }
        provider.cipher_suites.extend(suites);
    }
    Ok(provider)
}

/// The suites that a list in OpenSSL's notation names, in its order.
fn chosen(known: Vec<SupportedCipherSuite>, list: &[u8]) -> Vec<SupportedCipherSuite> {
    if list.is_empty() {
        return known;
    }
    let (list, mut chosen, mut banned) = (String::from_utf8_lossy(list), Vec::new(), Vec::new());
    for entry in list.split([':', ',', ' ']) {
        let words = entry.trim_start_matches(['!', '-']).split('+');
        let named = known.iter().filter(|suite| words.clone().all(|word| describes(word, suite)));
        let named: Vec<_> = named.copied().collect();
        if entry.starts_with(['!', '-']) {
            chosen.retain(|suite| !named.contains(suite));
            banned.extend(named.iter().filter(|_| entry.starts_with('!')).copied());
        } else {
            let is_new = |suite: &SupportedCipherSuite| !chosen.contains(suite) && !banned.contains(suite);
            chosen.extend(named.into_iter().filter(is_new).collect::<Vec<_>>());
        }
    }
    chosen
}

fn describes(word: &str, suite: &SupportedCipherSuite) -> bool {
    let name = suite.suite().as_str().unwrap_or_default();
    if suite.tls13().is_some() {
        return word == name.replace("TLS13", "TLS");
    }
    // From TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 to ECDHE-RSA-AES128-GCM-SHA256.
    let name = name.replace("TLS_", "").replace("WITH_", "").replace("AES_", "AES").replace('_', "-");
    let name = name.replace("POLY1305-SHA256", "POLY1305");
    match word {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" | "ECDH" | "ECDHE" | "EECDH" | "kECDHE" | "kEECDH" => true,
        "AES" | "AESGCM" => name.contains("AES"),
        "AES128" | "AES256" | "CHACHA20" | "ECDSA" | "aECDSA" | "aRSA" => {
            name.contains(word.trim_start_matches('a'))
        }
        _ => word == name,
    }
}

#[cfg(test)]
#[test]
fn cipher_lists_read_as_in_openssl() {
    let names = |ciphers: &str| {
        let tls = TlsConfig {
            ciphers: ciphers.into(),
            ciphersuites: "TLS_AES_128_GCM_SHA256".into(),
            ..TlsConfig::default()
        };
        Vec::from_iter(
            provider(&tls).unwrap().cipher_suites.iter().filter_map(|suite| suite.suite().as_str()),
        )
    };
    assert_eq!(names("DEFAULT:!MEDIUM").len(), 7);
    assert_eq!(
        names("ECDHE-RSA-CHACHA20-POLY1305:!AES128:EECDH+aRSA"),
        [
            "TLS13_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
        ]
    );
}
