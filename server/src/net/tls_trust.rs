//! Whose certificates are trusted: clients', and a primary's.
//!
//! rustls decides, but for two kinds that it refuses and that the usual `openssl` recipes make: a certificate in
//! X.509 version 1, and an authority's own. Those are trusted if one of our authorities has signed them directly.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor,
    UnixTime,
};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
};
use x509_cert::der::{AnyRef, Decode, Encode, Tag};
use x509_cert::{Certificate, Version};

use super::tls_setup::Setup;

#[derive(Debug)]
pub struct Trust {
    authorities: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
    of_clients: Arc<dyn ClientCertVerifier>,
    pub requires_certificate: bool,
}

/// Only if it encodes to the same bytes again, so that no other parser can see other contents.
fn parse(bytes: &[u8]) -> Option<Certificate> {
    Certificate::from_der(bytes).ok().filter(|parsed| parsed.to_der().is_ok_and(|encoded| encoded == bytes))
}

fn key_of_version_1(bytes: &[u8]) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let signed = parse(bytes)?.tbs_certificate;
    signed.subject_public_key_info.to_der().ok().filter(|_| signed.version == Version::V1).map(Into::into)
}

/// An authority's fields come without their outer tag and length.
fn as_sequence(contents: &[u8]) -> Option<Vec<u8>> {
    AnyRef::new(Tag::Sequence, contents).ok()?.to_der().ok()
}

fn has_signed<'a>(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

impl Trust {
    pub fn new(authorities: RootCertStore, provider: &Arc<CryptoProvider>) -> Setup<Self> {
        let authorities = Arc::new(authorities);
        let of_clients =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider.clone()).build()?;
        let algorithms = provider.signature_verification_algorithms;
        Ok(Self { authorities, algorithms, of_clients, requires_certificate: true })
    }

    /// The verdict on a certificate that rustls has refused.
    fn reconsider(&self, bytes: &[u8], now: UnixTime, refusal: Error) -> Result<(), Error> {
        let is_signed = |certificate: &Certificate| {
            self.authorities
                .roots
                .iter()
                .any(|authority| self.vouches_for(authority, certificate) == Some(true))
        };
        let validity = parse(bytes).filter(is_signed).ok_or(refusal)?.tbs_certificate.validity;
        match [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs()) {
            [start, _] if now.as_secs() < start => Err(CertificateError::NotValidYet.into()),
            [_, end] if now.as_secs() > end => Err(CertificateError::Expired.into()),
            _ => Ok(()),
        }
    }

    /// Neither kind has extensions that matter: one has none, and who holds the other's key could issue any.
    fn vouches_for(&self, authority: &TrustAnchor<'_>, certificate: &Certificate) -> Option<bool> {
        let (signed, key) = (&certificate.tbs_certificate, as_sequence(&authority.subject_public_key_info)?);
        let is_plain = signed.version == Version::V1 && signed.extensions.is_none();
        let named = signed.signature.to_der().ok()?;
        let algorithms =
            self.algorithms.all.iter().filter(|known| named.ends_with(&known.signature_alg_id()));
        Some(
            (is_plain || signed.subject_public_key_info.to_der().ok()? == key)
                && authority.name_constraints.is_none()
                && signed.issuer.to_der().ok()? == as_sequence(&authority.subject)?
                && has_signed(
                    &key.into(),
                    algorithms,
                    &signed.to_der().ok()?,
                    certificate.signature.as_bytes()?,
                ),
        )
    }

    fn check_tls12_handshake(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = key_of_version_1(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        has_signed(&key, of_scheme.flat_map(|(_, algorithms)| *algorithms), message, signed.signature())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn check_tls13_handshake(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match key_of_version_1(certificate) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms),
            None => crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }
}

/// The methods that rustls's two traits have alike.
macro_rules! handshake_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.check_tls12_handshake(message, certificate, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.check_tls13_handshake(message, certificate, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    /// As in Redis, the authorities go unnamed: a system's whole list would swell each handshake.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.of_clients.verify_client_cert(certificate, intermediates, now).or_else(|refusal| {
            self.reconsider(certificate, now, refusal).map(|()| ClientCertVerified::assertion())
        })
    }

    handshake_checks!();
}

impl ServerCertVerifier for Trust {
    /// A primary may bear any name. Redis allows the same, since Sentinel moves replicas between bare addresses.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify = |parsed| {
            let (authorities, algorithms) = (&self.authorities, self.algorithms.all);
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                authorities,
                intermediates,
                now,
                algorithms,
            )
        };
        certificate
            .try_into()
            .and_then(verify)
            .or_else(|refusal| self.reconsider(certificate, now, refusal))?;
        Ok(ServerCertVerified::assertion())
    }

    handshake_checks!();
}
