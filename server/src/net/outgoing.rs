//! Connections that the server makes itself.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

use crate::config::Config;

/// A socket that is ready to connect to `target`, from `bind-source-addr` if that is set.
pub fn socket_towards(target: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(target), Type::STREAM, None)?;
    if !config.bind_source_addr.is_empty() {
        let mut sources = (&*String::from_utf8_lossy(&config.bind_source_addr), 0).to_socket_addrs()?;
        let source = sources.find(|source| source.is_ipv4() == target.is_ipv4());
        socket.bind(&source.ok_or(io::ErrorKind::AddrNotAvailable)?.into())?;
    }
    Ok(socket)
}
