//! Connections that the server makes itself.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

/// A socket that is ready to connect to `target`, from `source` unless that is empty.
pub fn socket_towards(target: SocketAddr, source: &[u8]) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(target), Type::STREAM, None)?;
    if !source.is_empty() {
        let mut sources = (&*String::from_utf8_lossy(source), 0).to_socket_addrs()?;
        let source = sources.find(|source| source.is_ipv4() == target.is_ipv4());
        socket.bind(&source.ok_or(io::ErrorKind::AddrNotAvailable)?.into())?;
    }
    Ok(socket)
}
