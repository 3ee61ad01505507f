//! Whose certificates are trusted: clients', and a primary's.
//!
//! webpki finds the chains and checks their signatures, and each certificate of one must then suit its place.
//! Two kinds that webpki refuses, and that the usual `openssl` recipes make, are trusted too: a self-signed
//! certificate that is itself among the authorities, and one in X.509 version 1 that an authority has signed.

use std::cell::Cell;
use std::time::Duration;

use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime,
};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_cert::der::Encode;

use super::Setup;
use super::certificate::{Certificate, Demands, Fault, Side};
use super::ciphers::Ciphers;

/// The most intermediates in a chain, as in webpki.
const MAX_DEPTH: usize = 6;

#[derive(Debug)]
struct Authority {
    bytes: CertificateDer<'static>,
    certificate: Certificate,
    anchor: TrustAnchor<'static>,
    /// Whether a chain may end here.
    is_root: bool,
}

#[derive(Debug)]
pub struct Trust {
    authorities: Vec<Authority>,
    /// Those of the roots.
    anchors: Vec<TrustAnchor<'static>>,
    pub algorithms: WebPkiSupportedAlgorithms,
    min_rsa_bits: usize,
}

/// The Unix time at which a chain expires, or why there is none.
type Verdict = Result<Duration, Refusal>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("its certificate {0}")]
    Own(Fault),
    #[error("the certificate of one of its authorities {0}")]
    Issuer(Fault),
    #[error("its chain of certificates is refused: {0}")]
    Chain(webpki::Error),
}

impl Trust {
    pub fn new(certificates: Vec<CertificateDer<'static>>, ciphers: &Ciphers) -> Setup<Self> {
        let read = |bytes: CertificateDer<'static>| {
            let anchor = webpki::anchor_from_trusted_cert(&bytes).ok()?.to_owned();
            let certificate = Certificate::parse(&bytes).ok()?;
            Some(Authority { is_root: certificate.is_self_issued(), bytes, certificate, anchor })
        };
        let mut authorities: Vec<_> = certificates.into_iter().filter_map(read).collect();
        if authorities.is_empty() {
            return Err("tls-auth-clients and tls-replication need an authority to trust: \
                        set tls-ca-cert-file or tls-ca-cert-dir"
                .into());
        }
        // Beside a root, an intermediate only completes chains. With none, it can only be meant as their end.
        if !authorities.iter().any(|authority| authority.is_root) {
            authorities.iter_mut().for_each(|authority| authority.is_root = true);
        }
        let anchors = authorities.iter().filter(|it| it.is_root).map(|it| it.anchor.clone()).collect();
        let algorithms = ciphers.provider.signature_verification_algorithms;
        Ok(Self { authorities, anchors, algorithms, min_rsa_bits: ciphers.min_rsa_bits })
    }

    pub fn verify(
        &self,
        side: Side,
        bytes: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Verdict {
        let demands = Demands { side, now, min_rsa_bits: self.min_rsa_bits };
        let certificate = Certificate::parse(bytes).map_err(Refusal::Own)?;
        certificate.check_as_peer(demands).map_err(Refusal::Own)?;
        let issuers_expiry =
            if certificate.is_self_issued() && self.authorities.iter().any(|it| it.bytes == *bytes) {
                Duration::MAX
            } else if let Some(old) = Certificate::parse_version_1(bytes) {
                self.chain_among_authorities(&old, 0, demands)?
            } else {
                self.chain(bytes, intermediates, demands)?
            };
        Ok(issuers_expiry.min(certificate.expiry()))
    }

    fn chain(&self, bytes: &CertificateDer<'_>, sent: &[CertificateDer<'_>], demands: Demands) -> Verdict {
        let known = self.authorities.iter().filter(|it| !it.is_root).map(|it| &it.bytes);
        let intermediates: Vec<_> = known.chain(sent).map(|bytes| CertificateDer::from(&**bytes)).collect();
        // On an error webpki tries the next chain, as through a root that was renewed.
        let last_verdict = Cell::new(None);
        let judge = |path: &VerifiedPath<'_>| {
            let verdict = self.check_issuers(path, demands).map_err(Refusal::Issuer);
            let outcome = if verdict.is_ok() { Ok(()) } else { Err(webpki::Error::UnknownIssuer) };
            last_verdict.set(Some(verdict));
            outcome
        };
        let usage =
            if demands.side == Side::Client { KeyUsage::client_auth() } else { KeyUsage::server_auth() };
        let peer = EndEntityCert::try_from(bytes).map_err(Refusal::Chain)?;
        let (algorithms, now) = (self.algorithms.all, demands.now);
        let search =
            peer.verify_for_usage(algorithms, &self.anchors, &intermediates, now, usage, None, Some(&judge));
        let unjudged = search.err().unwrap_or(webpki::Error::UnknownIssuer);
        last_verdict.take().unwrap_or(Err(Refusal::Chain(unjudged)))
    }

    fn check_issuers(&self, path: &VerifiedPath<'_>, demands: Demands) -> Result<Duration, Fault> {
        let intermediates = path.intermediate_certificates().map(|it| Certificate::parse(&it.der()));
        let intermediates = intermediates.collect::<Result<Vec<_>, _>>()?;
        let roots = self.authorities.iter().filter(|authority| authority.is_root).zip(&self.anchors);
        // Two roots may differ only in their dates, so it is the place that tells which this is.
        let root = roots.filter(|(_, anchor)| std::ptr::eq(*anchor, path.anchor())).map(|(root, _)| root);
        let mut issuers = intermediates.iter().chain(root.map(|root| &root.certificate)).enumerate();
        issuers.try_fold(Duration::MAX, |expiry, (depth, issuer)| {
            issuer.check_as_issuer(depth, demands).map(|()| expiry.min(issuer.expiry()))
        })
    }

    /// Only webpki can apply name constraints, so an authority that has any is passed over.
    fn chain_among_authorities(&self, certificate: &Certificate, depth: usize, demands: Demands) -> Verdict {
        let mut verdict = Err(Refusal::Chain(webpki::Error::UnknownIssuer));
        let candidates = self.authorities.iter().filter(|it| it.anchor.name_constraints.is_none());
        for authority in
            candidates.filter(|it| depth <= MAX_DEPTH && self.has_issued(&it.certificate, certificate))
        {
            let issuer = &authority.certificate;
            verdict = issuer.check_as_issuer(depth, demands).map_err(Refusal::Issuer).and_then(|()| {
                if authority.is_root {
                    Ok(Duration::MAX)
                } else {
                    self.chain_among_authorities(issuer, depth + 1, demands)
                }
            });
            if let Ok(expiry) = verdict {
                return Ok(expiry.min(issuer.expiry()));
            }
        }
        verdict
    }

    fn has_issued(&self, issuer: &Certificate, certificate: &Certificate) -> bool {
        let signed = certificate.fields();
        let is_genuine = || {
            let named = signed.signature.to_der().ok()?;
            let algorithms =
                self.algorithms.all.iter().filter(|known| named.ends_with(&known.signature_alg_id()));
            Some(has_signed(&issuer.key()?, algorithms, &signed.to_der().ok()?, certificate.signature()))
        };
        signed.issuer == issuer.fields().subject && is_genuine() == Some(true)
    }
}

pub fn has_signed<'a>(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}
