//! Certificates and keys, from their files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pkcs8::der::pem::PemLabel;
use pkcs8::{EncryptedPrivateKeyInfo, SecretDocument};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::Setup;
use crate::config::{TlsConfig, check_encoding, read_text};

const CONVERT: &str = "convert it with 'openssl pkcs8 -topk8 -v2 aes256'";

/// Relative paths start from this folder.
#[derive(Clone, Copy)]
pub struct Files<'a>(pub &'a Path);

impl Files<'_> {
    fn read<T>(self, path: &Path, decode: impl FnOnce(&str) -> Setup<T>) -> Setup<T> {
        let path = self.0.join(path);
        let decoded = || {
            let bytes = read_text(File::open(&path)?)?;
            check_encoding(&bytes)?;
            decode(&tidied(&String::from_utf8_lossy(&bytes)))
        };
        decoded().map_err(|error| format!("{}: {error}", path.display()).into())
    }

    fn certificates(self, path: &Path) -> Setup<Vec<CertificateDer<'static>>> {
        self.read(path, |text| {
            let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
            let found = found.or(Err("its PEM is damaged or cut short"))?;
            if found.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(found) }
        })
    }

    pub fn authorities(self, tls: &TlsConfig) -> Setup<Vec<CertificateDer<'static>>> {
        let mut authorities =
            tls.ca_cert_file.as_ref().map_or(Ok(Vec::new()), |file| self.certificates(file))?;
        let Some(folder) = &tls.ca_cert_dir else { return Ok(authorities) };
        let entries = fs::read_dir(self.0.join(folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let paths = entries.map_err(|error| format!("{}: {error}", folder.display()))?;
        let paths: Vec<_> = paths.iter().map(fs::DirEntry::path).collect();
        // Redis reads only the names that `openssl rehash` makes, so renaming or unlinking one revokes it. Where
        // that leaves no authority at all, the files meant can only be those that the tool would link to.
        let is_rehashed = tls.ca_cert_file.is_some() || paths.iter().any(|path| has_hashed_name(path));
        for path in
            paths.iter().filter(|path| if is_rehashed { has_hashed_name(path) } else { has_pem_name(path) })
        {
            // A link may dangle, and a .pem may be a key.
            authorities.extend(self.certificates(path).unwrap_or_default());
        }
        Ok(authorities)
    }

    pub fn identity(
        self,
        chain: &Option<PathBuf>,
        key: &Option<PathBuf>,
        passphrase: &[u8],
        provider: &CryptoProvider,
    ) -> Setup<Arc<SingleCertAndKey>> {
        let (Some(chain), Some(key)) = (chain, key) else {
            return Err("TLS needs a certificate and its key: set tls-cert-file and tls-key-file".into());
        };
        let signer = |text: &str| {
            let signer = provider.key_provider.load_private_key(private_key(text, passphrase)?);
            Ok(signer
                .or(Err("the key must be RSA of 2048 to 8192 bits, ECDSA on a NIST curve, or Ed25519"))?)
        };
        let identity = CertifiedKey::new(self.certificates(chain)?, self.read(key, signer)?);
        // A search, since rustls cannot parse every certificate that the other end may accept.
        if identity
            .key
            .public_key()
            .is_some_and(|public| memchr::memmem::find(&identity.cert[0], &public).is_none())
        {
            return Err(format!("{} is not the key of {}", key.display(), chain.display()).into());
        }
        Ok(Arc::new(identity.into()))
    }
}

/// Eight hexadecimal digits, a dot and a number.
fn has_hashed_name(path: &Path) -> bool {
    let is_hash =
        |hash: &str| hash.len() == 8 && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, number)| is_hash(hash) && number.parse::<u32>().is_ok())
}

fn has_pem_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["pem", "crt", "cer"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Undoes what editors, pasting and `cat` do to PEM: marks, indents, blank lines and lost line ends.
fn tidied(text: &str) -> String {
    let text = text.replace('\u{feff}', "").replace("----------BEGIN", "-----\n-----BEGIN");
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn private_key(text: &str, passphrase: &[u8]) -> Setup<PrivateKeyDer<'static>> {
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(format!("the key is encrypted in OpenSSL's old way; {CONVERT}").into());
    }
    let [begin, end] =
        ["BEGIN", "END"].map(|edge| format!("-----{edge} {}-----", EncryptedPrivateKeyInfo::PEM_LABEL));
    let Some(start) = text.find(&begin) else {
        return Ok(PrivateKeyDer::from_pem_slice(text.as_bytes()).or(Err("it holds no key in PEM"))?);
    };
    let (_, document) =
        SecretDocument::from_pem(text[start..].split_inclusive(&end).next().unwrap_or_default())?;
    let encrypted = EncryptedPrivateKeyInfo::try_from(document.as_bytes()).ok();
    let encrypted = encrypted.filter(|key| key.encryption_algorithm.pbes2().is_some());
    let encrypted = encrypted.ok_or_else(|| format!("the key's cipher is not supported; {CONVERT}"))?;
    let key = encrypted
        .decrypt(passphrase)
        .or(Err("the key is encrypted, and its passphrase is missing or wrong"))?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}
