//! The listening sockets.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::LISTENER;
use super::tls::{Acceptor, TlsSetup};
use super::transport::Transport;
use crate::config::{Config, set_failure};
use crate::engine::{Peer, Service};
use crate::system::retrying;

pub struct Listeners {
    registry: Registry,
    tcp: Vec<(Socket, SocketAddr, Service)>,
    pub(super) tls: TlsSetup,
    unix: Option<(Socket, PathBuf)>,
    /// Given up when descriptors run out, so that a waiting client can still be told and closed.
    reserve: Option<File>,
    next: usize,
}

pub enum Accepted {
    Client(Transport, Peer),
    /// There is no descriptor to keep it with.
    Surplus(Socket),
    /// The system is short of something; connections may still be waiting.
    Failed(io::Error),
    Nobody,
}

impl Listeners {
    pub fn open(config: &Config, registry: &Registry) -> io::Result<Self> {
        let tls = TlsSetup::load(config).map_err(|error| io::Error::other(error.to_string()))?;
        let mut listeners = Self {
            registry: registry.try_clone()?,
            tcp: Vec::new(),
            tls,
            unix: None,
            reserve: None,
            next: 0,
        };
        listeners.open_tcp(config)?;
        if let Some(path) = &config.unixsocket {
            let socket =
                listeners.open_unix(path, config).map_err(|error| cannot_listen(path.display(), &error))?;
            listeners.unix = Some((socket, path.clone()));
        }
        if listeners.tcp.is_empty() && listeners.unix.is_none() {
            return Err(io::Error::other(
                "there is nowhere to listen: set a port and an address, or a unixsocket",
            ));
        }
        Ok(listeners)
    }

    /// Where clients can connect.
    pub fn addresses(&self) -> Vec<String> {
        let tcp = self.tcp.iter().map(|(_, address, service)| match service {
            Service::Plain => address.to_string(),
            Service::Tls => format!("{address} (TLS)"),
            Service::Memcached => format!("{address} (memcached)"),
        });
        tcp.chain(self.unix.iter().map(|(_, path)| path.display().to_string())).collect()
    }

    /// Follows a change of ports, `bind` or certificates, or keeps the old ones and returns `CONFIG SET`'s error.
    pub fn rebind(&mut self, old: &Config, new: &Config) -> Result<(), String> {
        let tls = (old.tls.revision != new.tls.revision).then(|| TlsSetup::load(new)).transpose();
        let tls = tls.map_err(|error| {
            format!("ERR CONFIG SET failed - Unable to update TLS configuration: {error}")
        })?;
        let changed_port = ports(old).into_iter().zip(ports(new)).find(|(old, new)| old != new);
        if (changed_port.is_some() || old.bind != new.bind)
            && let Err(error) = self.open_tcp(new)
        {
            log::warn!("{error}");
            if let Err(error) = self.open_tcp(old) {
                log::error!("{error}");
            }
            return Err(match changed_port {
                Some(((name, ..), _)) => {
                    set_failure(name, "Unable to listen on this port. Check server logs.")
                }
                None => set_failure("bind", "Failed to bind to specified addresses."),
            });
        }
        if let Some(tls) = tls {
            self.tls = tls;
        }
        Ok(())
    }

    fn open_tcp(&mut self, config: &Config) -> io::Result<()> {
        self.tcp.clear();
        let ports = ports(config).into_iter().filter(|&(_, port, _)| port != 0);
        for (bind, (_, port, service)) in
            ports.flat_map(|port| config.bind.iter().map(move |bind| (bind, port)))
        {
            let address = SocketAddr::new(bind.ip, port);
            let open = || {
                let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
                socket.set_reuse_address(true)?;
                if address.is_ipv6() {
                    socket.set_only_v6(true)?;
                }
                #[cfg(target_os = "linux")]
                if config.socket_mark != 0 {
                    let explain = |error| io::Error::other(format!("socket-mark-id: {error}"));
                    socket.set_mark(config.socket_mark).map_err(explain)?;
                }
                socket.bind(&address.into())?;
                self.listen(socket, config)
            };
            match open() {
                Ok(socket) => self.tcp.push((socket, address, service)),
                Err(error) if bind.optional && is_unavailable(&error) => {
                    log::info!("Skipping {address}: {error}")
                }
                Err(error) => return Err(cannot_listen(address, &error)),
            }
        }
        Ok(())
    }

    fn open_unix(&self, path: &Path, config: &Config) -> io::Result<Socket> {
        // Only the leftover of a dead server is removed: never a live socket, or another kind of file.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let is_dead = || {
            std::os::unix::net::UnixStream::connect(path)
                .is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
        };
        if is_socket && is_dead() {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        if !config.unixsocketgroup.is_empty() {
            let unknown =
                || io::Error::other(format!("there is no group '{}'", config.unixsocketgroup.escape_ascii()));
            let group = crate::system::group_id(&config.unixsocketgroup).ok_or_else(unknown)?;
            std::os::unix::fs::chown(path, None, Some(group))?;
        }
        if config.unixsocketperm != 0 {
            fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
        }
        self.listen(socket, config)
    }

    fn listen(&self, socket: Socket, config: &Config) -> io::Result<Socket> {
        socket.set_nonblocking(true)?;
        socket.listen(config.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
        self.registry.register(&mut SourceFd(&socket.as_raw_fd()), LISTENER, Interest::READABLE)?;
        Ok(socket)
    }

    /// Takes one waiting connection, from each listener in turn.
    pub fn accept(&mut self, config: &Config) -> Accepted {
        self.reserve = self.reserve.take().or_else(|| File::open("/dev/null").ok());
        let count = self.tcp.len() + usize::from(self.unix.is_some());
        for _ in 0..count {
            self.next = (self.next + 1) % count;
            let tcp = self.tcp.get(self.next).map(|(socket, _, service)| (socket, *service));
            let unix = self.unix.as_ref().map(|(socket, _)| (socket, Service::Plain));
            let Some((listener, service)) = tcp.or(unix) else { continue };
            let accepted = match retrying(|| listener.accept()) {
                Ok((socket, address)) => self.welcome(socket, &address, service, config),
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                    self.reserve = None;
                    let surplus = listener.accept().map(|(socket, _)| Accepted::Surplus(socket));
                    self.reserve = surplus.is_err().then(|| File::open("/dev/null").ok()).flatten();
                    surplus
                }
                Err(error) => Err(error),
            };
            match accepted {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Accepted::Failed(error),
            }
        }
        Accepted::Nobody
    }

    fn welcome(
        &mut self,
        socket: Socket,
        address: &SockAddr,
        service: Service,
        config: &Config,
    ) -> io::Result<Accepted> {
        let peer = Peer { service, ..describe(&socket, address, config)? };
        if service == Service::Tls {
            self.tls.refresh(config);
        }
        let acceptor = self.tls.acceptor.as_ref().filter(|_| service == Service::Tls);
        let session = acceptor.map(Acceptor::accept).transpose().map_err(io::Error::other)?;
        Ok(Accepted::Client(Transport::new(socket, session.map(Into::into)), peer))
    }

    /// For a connection that this server has made to its primary.
    pub fn wrap_outgoing(&mut self, socket: Socket, config: &Config) -> io::Result<(Transport, Peer)> {
        let address = socket.peer_addr()?;
        let peer = describe(&socket, &address, config)?;
        let host =
            config.replication.primary.as_ref().and_then(|primary| primary.host.clone().try_into().ok());
        let name = host.or_else(|| Some(address.as_socket()?.ip().into())).ok_or(ErrorKind::InvalidInput)?;
        self.tls.refresh(config);
        let session = self.tls.client.clone().map(|tls| rustls::ClientConnection::new(tls, name));
        let session = session.transpose().map_err(io::Error::other)?;
        Ok((Transport::new(socket, session.map(Into::into)), peer))
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.unix
            && let Err(error) = fs::remove_file(path)
        {
            log::warn!("Cannot remove {}: {error}", path.display());
        }
    }
}

/// Each with the name of its directive.
fn ports(config: &Config) -> [(&'static str, u16, Service); 3] {
    [
        ("port", config.port, Service::Plain),
        ("tls-port", config.tls.port, Service::Tls),
        ("memcached-port", config.memcached_port, Service::Memcached),
    ]
}

/// Sets a new connection's options, and says who is at its ends.
fn describe(socket: &Socket, address: &SockAddr, config: &Config) -> io::Result<Peer> {
    socket.set_nonblocking(true)?;
    let descriptor = socket.as_raw_fd();
    let Some(remote) = address.as_socket() else {
        let address = format!("{}:0", config.unixsocket.as_deref().unwrap_or(Path::new("")).display());
        return Ok(Peer {
            local_address: address.clone(),
            address,
            descriptor,
            is_local: true,
            is_unix: true,
            ..Peer::default()
        });
    };
    socket.set_tcp_nodelay(true)?;
    if config.tcp_keepalive_secs > 0 {
        // Linux takes no more than this.
        let idle_secs = u64::from(config.tcp_keepalive_secs).min(32_767);
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(idle_secs));
        socket.set_tcp_keepalive(
            &probes.with_interval(Duration::from_secs(idle_secs.div_ceil(3))).with_retries(3),
        )?;
    }
    let local_address = socket.local_addr()?.as_socket().map(|local| local.to_string()).unwrap_or_default();
    let is_local = remote.ip().to_canonical().is_loopback();
    Ok(Peer { address: remote.to_string(), local_address, descriptor, is_local, ..Peer::default() })
}

/// Whether the machine lacks the address or its whole family, as against somebody else having the port.
fn is_unavailable(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT)
    )
}

fn cannot_listen(address: impl std::fmt::Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
}
