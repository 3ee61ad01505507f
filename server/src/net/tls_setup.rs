//! Turns the `tls-*` directives and their files into what `rustls` needs.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, ServerConfig, SignatureScheme,
    SupportedCipherSuite, SupportedProtocolVersion, version,
};

use crate::config::{ClientCertificates, Config, TlsConfig};

type Setup<T> = Result<T, Box<dyn Error>>;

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
    let provider = Arc::new(provider(tls));
    let verifier = |files: Files<'_>| -> Setup<_> {
        Ok(WebPkiClientVerifier::builder_with_provider(files.authorities(tls)?.into(), provider.clone()))
    };
    let verifier = match tls.auth_clients {
        ClientCertificates::Ignored => WebPkiClientVerifier::no_client_auth(),
        ClientCertificates::Required => verifier(files)?.build()?,
        ClientCertificates::Optional => verifier(files)?.allow_unauthenticated().build()?,
    };
    let identity = files.identity(&tls.cert_file, &tls.key_file, &tls.key_file_pass, &provider)?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(tls)?)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity);
    config.ignore_client_order = tls.prefer_server_ciphers;
    config.session_storage = match tls.session_cache_size {
        size @ 1.. if tls.session_caching => ServerSessionMemoryCache::new(size),
        _ => Arc::new(NoServerSessionStorage {}),
    };
    Ok(config)
}

fn client_config(tls: &TlsConfig, files: Files<'_>) -> Setup<ClientConfig> {
    let provider = Arc::new(provider(tls));
    let verifier = SignedByAuthority(files.authorities(tls)?, provider.signature_verification_algorithms);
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
    let listed = String::from_utf8_lossy(&tls.protocols).to_ascii_lowercase();
    let mut versions = Vec::new();
    for name in listed.split_ascii_whitespace() {
        match name {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => versions.push(&version::TLS12),
            "tlsv1.3" => versions.push(&version::TLS13),
            _ => return Err("tls-protocols takes TLSv1.2 and TLSv1.3".into()),
        }
    }
    Ok(if listed.trim().is_empty() { rustls::DEFAULT_VERSIONS.to_vec() } else { versions })
}

fn provider(tls: &TlsConfig) -> CryptoProvider {
    let mut provider = crypto::aws_lc_rs::default_provider();
    let (old, new) = provider.cipher_suites.iter().partition(|suite| suite.tls13().is_none());
    provider.cipher_suites = [chosen(new, &tls.ciphersuites), chosen(old, &tls.ciphers)].concat();
    provider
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

/// Relative paths start from this folder.
#[derive(Clone, Copy)]
struct Files<'a>(&'a Path);

impl Files<'_> {
    fn read<T>(self, path: &Path, decode: impl FnOnce(&[u8]) -> Setup<T>) -> Setup<T> {
        let path = self.0.join(path);
        let decoded = fs::read(&path)
            .map_err(Into::into)
            .and_then(|text| decode(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)));
        decoded.map_err(|error| format!("{}: {error}", path.display()).into())
    }

    fn certificates(self, path: &Path) -> Setup<Vec<CertificateDer<'static>>> {
        self.read(path, |text| {
            let found = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
            if found.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(found) }
        })
    }

    fn authorities(self, tls: &TlsConfig) -> Setup<RootCertStore> {
        let mut authorities = RootCertStore::empty();
        if let Some(file) = &tls.ca_cert_file {
            authorities.add_parsable_certificates(self.certificates(file)?);
        }
        if let Some(folder) = &tls.ca_cert_dir {
            let entries = fs::read_dir(self.0.join(folder));
            for entry in entries.map_err(|error| format!("{}: {error}", folder.display()))? {
                // Such a folder often holds other files too.
                authorities.add_parsable_certificates(self.certificates(&entry?.path()).unwrap_or_default());
            }
        }
        if authorities.is_empty() {
            return Err("tls-auth-clients and tls-replication need an authority to trust: \
                        set tls-ca-cert-file or tls-ca-cert-dir"
                .into());
        }
        Ok(authorities)
    }

    fn identity(
        self,
        chain: &Option<PathBuf>,
        key: &Option<PathBuf>,
        passphrase: &[u8],
        provider: &CryptoProvider,
    ) -> Setup<Arc<SingleCertAndKey>> {
        let (Some(chain), Some(key)) = (chain, key) else {
            return Err("TLS needs a certificate and its key: set tls-cert-file and tls-key-file".into());
        };
        let signer =
            |text: &[u8]| Ok(provider.key_provider.load_private_key(private_key(text, passphrase)?)?);
        let identity = CertifiedKey::new(self.certificates(chain)?, self.read(key, signer)?);
        // Whether the certificate is otherwise good is for the other end to say.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(format!("{} is not the key of {}", key.display(), chain.display()).into());
        }
        Ok(Arc::new(identity.into()))
    }
}

fn private_key(text: &[u8], passphrase: &[u8]) -> Setup<PrivateKeyDer<'static>> {
    const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let text = String::from_utf8_lossy(text);
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(
            "this key is encrypted in OpenSSL's old way; convert it with 'openssl pkcs8 -topk8'".into()
        );
    }
    let Some((start, end)) = text.find(BEGIN).zip(text.find(END)).filter(|(start, end)| start < end) else {
        return PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| "it holds no key in PEM".into());
    };
    let (_, document) = pkcs8::SecretDocument::from_pem(&text[start..end + END.len()])?;
    let key = pkcs8::EncryptedPrivateKeyInfo::try_from(document.as_bytes())?.decrypt(passphrase);
    let key = key.map_err(|_| "the key is encrypted, and its passphrase is missing or wrong")?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

/// Trusts a primary whose certificate an authority has signed, whatever name it bears. Redis does the same,
/// since Sentinel moves replicas between bare addresses.
#[derive(Debug)]
struct SignedByAuthority(RootCertStore, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for SignedByAuthority {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (Self(authorities, algorithms), certificate) = (self, certificate.try_into()?);
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &certificate,
            authorities,
            intermediates,
            now,
            algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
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
        Vec::from_iter(provider(&tls).cipher_suites.iter().filter_map(|suite| suite.suite().as_str()))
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
