//! Turns the `tls-*` directives and their files into what `rustls` needs.

mod certificate;
mod ciphers;
mod files;
mod handshake;
mod sessions;
mod trust;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use certificate::common_name;
use ciphers::Ciphers;
use files::Files;
use handshake::Handshake;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ServerConfig, ServerConnection};
use sessions::Sessions;
use trust::Trust;

use crate::config::{ClientCertificates, Config, TlsConfig};

type Setup<T> = Result<T, Box<dyn Error>>;

/// Connections keep what they began with, so new files replace these without disturbing them.
pub struct TlsSetup {
    pub acceptor: Option<Acceptor>,
    /// For reaching a primary.
    pub client: Option<Arc<ClientConfig>>,
    read_at: Instant,
}

impl TlsSetup {
    pub fn load(config: &Config) -> Setup<Self> {
        let (tls, files) = (&config.tls, Files(&config.dir));
        Ok(Self {
            acceptor: (tls.port != 0).then(|| Acceptor::new(tls, files)).transpose()?,
            client: tls.replication.then(|| client_config(tls, files)).transpose()?.map(Arc::new),
            read_at: Instant::now(),
        })
    }

    /// Reads the files again if `tls-auto-reload-interval` has passed. Only a new connection can tell, so
    /// this runs before each, and needs no timer.
    pub fn refresh(&mut self, config: &Config) {
        let interval = Duration::from_secs(config.tls.auto_reload_secs.into());
        if interval.is_zero() || self.read_at.elapsed() < interval {
            return;
        }
        self.read_at = Instant::now();
        match Self::load(config) {
            Ok(renewed) => *self = renewed,
            Err(error) => log::warn!("Keeping the old TLS files: {error}"),
        }
    }
}

/// Begins the sessions of the TLS port.
pub struct Acceptor {
    ciphers: Ciphers,
    identity: Arc<SingleCertAndKey>,
    /// `None` if clients are not asked for a certificate.
    trust: Option<Arc<Trust>>,
    requires_certificate: bool,
    prefers_own_ciphers: bool,
    sessions: Arc<Sessions>,
}

impl Acceptor {
    fn new(tls: &TlsConfig, files: Files<'_>) -> Setup<Self> {
        let ciphers = Ciphers::new(tls)?;
        let identity =
            files.identity(&tls.cert_file, &tls.key_file, &tls.key_file_pass, &ciphers.provider)?;
        let trust = match tls.auth_clients {
            ClientCertificates::Ignored => None,
            _ => Some(Arc::new(Trust::new(files.authorities(tls)?, &ciphers)?)),
        };
        Ok(Self {
            ciphers,
            identity,
            trust,
            requires_certificate: tls.auth_clients == ClientCertificates::Required,
            prefers_own_ciphers: tls.prefer_server_ciphers,
            sessions: Arc::new(Sessions::new(tls)),
        })
    }

    /// Each connection has settings of its own, through which the cache learns when its certificates end.
    pub fn accept(&self) -> Result<ServerConnection, rustls::Error> {
        let session = Arc::new(self.sessions.begin());
        let builder = ServerConfig::builder_with_provider(self.ciphers.provider.clone())
            .with_protocol_versions(&self.ciphers.versions)?;
        let builder = match self.trust.clone() {
            None => builder.with_no_client_auth(),
            Some(trust) => builder.with_client_cert_verifier(Arc::new(Handshake {
                trust,
                requires_certificate: self.requires_certificate,
                session: session.clone(),
            })),
        };
        let mut config = builder.with_cert_resolver(self.identity.clone());
        (config.ignore_client_order, config.session_storage) = (self.prefers_own_ciphers, session);
        ServerConnection::new(Arc::new(config))
    }
}

fn client_config(tls: &TlsConfig, files: Files<'_>) -> Setup<ClientConfig> {
    let ciphers = Ciphers::new(tls)?;
    let (trust, provider) = (Trust::new(files.authorities(tls)?, &ciphers)?, ciphers.provider);
    let identity = if tls.client_cert_file.is_some() {
        files.identity(&tls.client_cert_file, &tls.client_key_file, &tls.client_key_file_pass, &provider)?
    } else {
        files.identity(&tls.cert_file, &tls.key_file, &tls.key_file_pass, &provider)?
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&ciphers.versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_client_cert_resolver(identity);
    // A resumed session would skip the check of the primary's certificate, which may have expired since.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config)
}
