//! Certificates that are made on the spot, and the client's side of TLS.

use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;

pub use rcgen;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};
use x509_cert::der::asn1::BitString;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{DecodePem, Encode, EncodePem};
use x509_cert::{Certificate, Version};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// In PEM.
    pub certificate: String,
}

/// For a client, or for a server at 127.0.0.1. Both parts are in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    #[expect(clippy::new_without_default, reason = "each has a key of its own")]
    pub fn new() -> Self {
        Self::certified("root", None, |_| {})
    }

    pub fn intermediate(&self) -> Self {
        Self::certified("intermediate", Some(self), |_| {})
    }

    pub fn certified(name: &str, parent: Option<&Self>, edit: impl FnOnce(&mut CertificateParams)) -> Self {
        Self::with_key(KeyPair::generate().unwrap(), name, parent, edit)
    }

    /// Another self-signed certificate for the same key.
    pub fn reissued(&self, name: &str, edit: impl FnOnce(&mut CertificateParams)) -> Self {
        Self::with_key(KeyPair::from_pem(&self.issuer.key().serialize_pem()).unwrap(), name, None, edit)
    }

    pub fn with_key(
        key: KeyPair,
        name: &str,
        parent: Option<&Self>,
        edit: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        edit(&mut params);
        let certificate =
            parent.map_or_else(|| params.self_signed(&key), |parent| params.signed_by(&key, &parent.issuer));
        Self { certificate: certificate.unwrap().pem(), issuer: Issuer::new(params, key) }
    }

    pub fn issue(&self) -> Identity {
        self.issue_until(4000)
    }

    pub fn issue_until(&self, year: i32) -> Identity {
        self.issue_with(|params| params.not_after = rcgen::date_time_ymd(year, 1, 1))
    }

    pub fn issue_with(&self, edit: impl FnOnce(&mut CertificateParams)) -> Identity {
        let (mut params, key) =
            (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        edit(&mut params);
        Identity {
            certificate: params.signed_by(&key, &self.issuer).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// The same certificate in X.509 version 1, as `openssl x509 -req` long made them, signed by this authority.
    pub fn as_version_1(&self, identity: Identity) -> Identity {
        let mut certificate = Certificate::from_pem(&identity.certificate).unwrap();
        (certificate.tbs_certificate.version, certificate.tbs_certificate.extensions) = (Version::V1, None);
        let signature = self.issuer.key().sign(&certificate.tbs_certificate.to_der().unwrap()).unwrap();
        certificate.signature = BitString::from_bytes(&signature).unwrap();
        Identity { certificate: certificate.to_pem(LineEnding::LF).unwrap(), ..identity }
    }

    pub fn own_identity(&self) -> Identity {
        Identity { certificate: self.certificate.clone(), key: self.issuer.key().serialize_pem() }
    }

    /// For a client that trusts this authority.
    pub fn client(&self, identity: Option<&Identity>) -> Arc<ClientConfig> {
        self.client_speaking(rustls::DEFAULT_VERSIONS, identity)
    }

    pub fn client_speaking(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        identity: Option<&Identity>,
    ) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.certificate));
        let builder =
            ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_protocol_versions(versions).unwrap().with_root_certificates(roots);
        Arc::new(match identity {
            None => builder.with_no_client_auth(),
            Some(Identity { certificate, key }) => {
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
                // Unchecked, so that tests can show any certificate with any key.
                let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).unwrap();
                let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(certificate), key));
                builder.with_client_cert_resolver(Arc::new(identity))
            }
        })
    }
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

pub fn session(settings: Arc<ClientConfig>) -> ClientConnection {
    ClientConnection::new(settings, Ipv4Addr::LOCALHOST.into()).unwrap()
}

/// A socket's bytes, plain or through TLS. What is written may need a flush.
pub enum Wire<S: Read + Write> {
    Plain(S),
    Tls(Box<StreamOwned<ClientConnection, S>>),
}

impl<S: Read + Write> Wire<S> {
    /// The handshake comes with the first read or write.
    pub fn new(socket: S, settings: Option<Arc<ClientConfig>>) -> Self {
        match settings {
            None => Self::Plain(socket),
            Some(settings) => Self::Tls(Box::new(StreamOwned::new(session(settings), socket))),
        }
    }

    pub fn socket(&self) -> &S {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => &stream.sock,
        }
    }
}

impl<S: Read + Write> Read for Wire<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl<S: Read + Write> Write for Wire<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Self::Tls(stream) = self { stream.flush() } else { Ok(()) }
    }
}
