//! The `tls-*` directives.

use std::path::PathBuf;

use super::values::{Choice, ClientCertificates, choices};

/// The field of a client's certificate that names its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserField {
    CommonName,
    Off,
}

choices!(UserField: "CN" => CommonName, "off" => Off);

#[derive(Clone)]
pub struct TlsConfig {
    /// Rises whenever one of these is set, even to what it was: that is how files are read again.
    pub revision: u64,
    pub port: u16,
    pub replication: bool,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub key_file_pass: Vec<u8>,
    pub client_cert_file: Option<PathBuf>,
    pub client_key_file: Option<PathBuf>,
    pub client_key_file_pass: Vec<u8>,
    pub ca_cert_file: Option<PathBuf>,
    pub ca_cert_dir: Option<PathBuf>,
    pub auth_clients: ClientCertificates,
    pub user_field: UserField,
    pub protocols: Vec<u8>,
    pub ciphers: Vec<u8>,
    pub ciphersuites: Vec<u8>,
    pub prefer_server_ciphers: bool,
    pub session_caching: bool,
    pub session_cache_size: usize,
    pub session_timeout_secs: u32,
    pub auto_reload_secs: u32,
}

impl Default for TlsConfig {
    fn default() -> Self {
        Self {
            revision: 0,
            port: 0,
            replication: false,
            cert_file: None,
            key_file: None,
            key_file_pass: Vec::new(),
            client_cert_file: None,
            client_key_file: None,
            client_key_file_pass: Vec::new(),
            ca_cert_file: None,
            ca_cert_dir: None,
            auth_clients: ClientCertificates::Required,
            user_field: UserField::Off,
            protocols: Vec::new(),
            ciphers: Vec::new(),
            ciphersuites: Vec::new(),
            prefer_server_ciphers: false,
            session_caching: true,
            session_cache_size: 20_480,
            session_timeout_secs: 300,
            auto_reload_secs: 0,
        }
    }
}
