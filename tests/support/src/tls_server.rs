use std::sync::Arc;

use rustls::ClientConfig;

use crate::tls::{Authority, Identity};
use crate::{Client, Launch, Port, Server};

/// A TLS port, and what a server needs to serve on it.
pub struct TlsSite {
    pub authority: Authority,
    pub identity: Identity,
    pub port: Port,
}

impl TlsSite {
    pub const DIRECTIVES: [(&str, &str); 3] =
        [("tls-cert-file", "server.crt"), ("tls-key-file", "server.key"), ("tls-ca-cert-file", "ca.crt")];

    pub fn reserve() -> Self {
        let authority = Authority::new();
        Self { identity: authority.issue(), authority, port: Port::reserve() }
    }

    /// The names that [`Self::DIRECTIVES`] give, with their contents.
    pub fn files(&self) -> impl Iterator<Item = (&str, &String)> {
        let contents = [&self.identity.certificate, &self.identity.key, &self.authority.certificate];
        Self::DIRECTIVES.into_iter().map(|(_, name)| name).zip(contents)
    }

    /// Slabline, on its plain port as well. `args` are split at whitespace.
    pub fn launch(&self, args: &str) -> Launch {
        let launch =
            self.files().fold(Launch::slabline(), |launch, (name, content)| launch.file(name, content));
        launch
            .args(Self::DIRECTIVES.into_iter().flat_map(|(name, value)| [format!("--{name}"), value.into()]))
            .args(["--tls-port", &self.port.to_string()])
            .args(args.split_whitespace())
    }

    #[track_caller]
    pub fn start(args: &str) -> (Self, Server) {
        let site = Self::reserve();
        let server = site.launch(args).start();
        (site, server)
    }

    /// For a client with a good certificate.
    pub fn settings(&self) -> Arc<ClientConfig> {
        self.authority.client(Some(&self.authority.issue()))
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        self.connect_with(self.settings())
    }

    #[track_caller]
    pub fn connect_with(&self, settings: Arc<ClientConfig>) -> Client {
        Client::tls(self.port.address(), settings).expect("connecting to the server")
    }
}
