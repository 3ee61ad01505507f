//! What one certificate says of itself: when it holds, and what its key may do.
//!
//! webpki reads none of this from an authority's certificate, and the key usage from none. OpenSSL, and so
//! Redis, holds every certificate of a chain to it.

use std::time::Duration;

use rustls::pki_types::{SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw, TbsCertificateInner};
use x509_cert::der::asn1::{BitStringRef, UintRef};
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};

/// An old extension that OpenSSL still obeys, and its bits.
const NETSCAPE_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
const NETSCAPE_CLIENT: u8 = 0x80;
const NETSCAPE_SERVER: u8 = 0x40;
const NETSCAPE_AUTHORITY: u8 = 0x04;

/// The extensions that may be marked as critical.
const UNDERSTOOD: [ObjectIdentifier; 11] = [
    NETSCAPE_TYPE,
    rfc5280::ID_CE_BASIC_CONSTRAINTS,
    rfc5280::ID_CE_CERTIFICATE_POLICIES,
    rfc5280::ID_CE_CRL_DISTRIBUTION_POINTS,
    rfc5280::ID_CE_EXT_KEY_USAGE,
    rfc5280::ID_CE_INHIBIT_ANY_POLICY,
    rfc5280::ID_CE_KEY_USAGE,
    rfc5280::ID_CE_NAME_CONSTRAINTS,
    rfc5280::ID_CE_POLICY_CONSTRAINTS,
    rfc5280::ID_CE_POLICY_MAPPINGS,
    rfc5280::ID_CE_SUBJECT_ALT_NAME,
];

/// Why a certificate cannot stand at its place in a chain.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot be read")]
    Malformed,
    #[error("is not valid yet")]
    NotValidYet,
    #[error("has expired")]
    Expired,
    #[error("has a critical extension that is unknown")]
    UnknownExtension,
    #[error("is meant for other uses")]
    Unfit,
    #[error("has a key that is too short for the @SECLEVEL of tls-ciphers")]
    WeakKey,
    #[error("signs another, but is not an authority's")]
    NoAuthority,
    #[error("allows fewer intermediates below it")]
    ChainTooLong,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

/// What every certificate of a chain is held to.
#[derive(Clone, Copy)]
pub struct Demands {
    pub side: Side,
    pub now: UnixTime,
    pub min_rsa_bits: usize,
}

#[derive(Debug)]
pub struct Certificate(CertificateInner<Raw>);

impl Certificate {
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        CertificateInner::from_der(bytes).map(Self).or(Err(Fault::Malformed))
    }

    /// One in X.509 version 1, which webpki does not read. It must encode to the same bytes again, so that its
    /// signature is checked over what was sent.
    pub fn parse_version_1(bytes: &[u8]) -> Option<Self> {
        let is_plain = |it: &Self| it.fields().version == Version::V1 && it.fields().extensions.is_none();
        Self::parse(bytes).ok().filter(|it| is_plain(it) && it.0.to_der().is_ok_and(|again| again == bytes))
    }

    pub fn fields(&self) -> &TbsCertificateInner<Raw> {
        &self.0.tbs_certificate
    }

    pub fn signature(&self) -> &[u8] {
        self.0.signature.raw_bytes()
    }

    pub fn key(&self) -> Option<SubjectPublicKeyInfoDer<'static>> {
        self.fields().subject_public_key_info.to_der().ok().map(Into::into)
    }

    pub fn is_self_issued(&self) -> bool {
        self.fields().issuer == self.fields().subject
    }

    /// In Unix time.
    pub fn expiry(&self) -> Duration {
        self.fields().validity.not_after.to_unix_duration()
    }

    /// For the certificate of the other end itself.
    pub fn check_as_peer(&self, demands: Demands) -> Result<(), Fault> {
        self.check(demands)?;
        let is_server = demands.side == Side::Server;
        let suits = |usage: KeyUsage| {
            usage.digital_signature() || usage.key_agreement() || (is_server && usage.key_encipherment())
        };
        let netscape_bit = if is_server { NETSCAPE_SERVER } else { NETSCAPE_CLIENT };
        let is_fit = self.extension()?.is_none_or(suits)
            && self.netscape_type().is_none_or(|bits| bits & netscape_bit != 0);
        if is_fit { Ok(()) } else { Err(Fault::Unfit) }
    }

    /// For an authority that has `depth` intermediates between itself and the other end.
    pub fn check_as_issuer(&self, depth: usize, demands: Demands) -> Result<(), Fault> {
        self.check(demands)?;
        let (usage, constraints) = (self.extension::<KeyUsage>()?, self.extension::<BasicConstraints>()?);
        // Roots from before basic constraints show what they are in other ways.
        let is_old_root = || {
            self.is_self_issued()
                && (self.fields().version == Version::V1
                    || usage.is_some()
                    || self.netscape_type().is_some_and(|bits| bits & NETSCAPE_AUTHORITY != 0))
        };
        let is_authority = constraints.as_ref().map_or_else(is_old_root, |constraints| constraints.ca);
        match constraints.and_then(|constraints| constraints.path_len_constraint) {
            _ if !is_authority || usage.is_some_and(|usage| !usage.key_cert_sign()) => {
                Err(Fault::NoAuthority)
            }
            Some(max_depth) if depth > max_depth.into() => Err(Fault::ChainTooLong),
            _ => Ok(()),
        }
    }

    fn check(&self, Demands { side, now, min_rsa_bits }: Demands) -> Result<(), Fault> {
        let start = self.fields().validity.not_before.to_unix_duration();
        let [not_before, not_after] = [start, self.expiry()].map(UnixTime::since_unix_epoch);
        let purpose =
            if side == Side::Client { rfc5280::ID_KP_CLIENT_AUTH } else { rfc5280::ID_KP_SERVER_AUTH };
        let mut extensions = self.fields().extensions.iter().flatten();
        if now < not_before {
            Err(Fault::NotValidYet)
        } else if now >= not_after {
            Err(Fault::Expired)
        } else if extensions.any(|it| it.critical && !UNDERSTOOD.contains(&it.extn_id)) {
            Err(Fault::UnknownExtension)
        } else if self.extension()?.is_some_and(|ExtendedKeyUsage(purposes)| !purposes.contains(&purpose)) {
            Err(Fault::Unfit)
        } else if self.rsa_bits().is_some_and(|bits| bits < min_rsa_bits) {
            Err(Fault::WeakKey)
        } else {
            Ok(())
        }
    }

    fn extension<T: for<'a> Decode<'a> + AssociatedOid>(&self) -> Result<Option<T>, Fault> {
        let found = self.fields().get().or(Err(Fault::Malformed))?;
        Ok(found.map(|(_is_critical, extension)| extension))
    }

    fn netscape_type(&self) -> Option<u8> {
        let found = self.fields().extensions.iter().flatten().find(|it| it.extn_id == NETSCAPE_TYPE)?;
        let bits = BitStringRef::from_der(found.extn_value.as_bytes()).ok();
        Some(bits.and_then(|bits| bits.raw_bytes().first().copied()).unwrap_or(0))
    }

    fn rsa_bits(&self) -> Option<usize> {
        let key = &self.fields().subject_public_key_info;
        let [modulus, _exponent] = <[UintRef<'_>; 2]>::from_der(key.subject_public_key.raw_bytes()).ok()?;
        (key.algorithm.oid == rfc5912::RSA_ENCRYPTION).then(|| 8 * modulus.as_bytes().len())
    }
}

/// The first common name of a certificate's subject, as its bytes.
pub fn common_name(certificate: &[u8]) -> Option<Vec<u8>> {
    let certificate = Certificate::parse(certificate).ok()?;
    let mut attributes = certificate.fields().subject.0.iter().flat_map(|part| part.0.iter());
    attributes.find(|attribute| attribute.oid == rfc4519::CN).map(|name| name.value.value().to_vec())
}
