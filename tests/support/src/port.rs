use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A TCP port kept free for a server that is yet to start.
///
/// A socket that is bound with `SO_REUSEADDR` but never listens stops the kernel from handing the port to
/// anyone else, while a server that asks for it by number, with the same option, may still bind it.
pub struct Port {
    number: u16,
    _reservation: Socket,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into()).unwrap();
        let number = socket.local_addr().unwrap().as_socket().unwrap().port();
        Self { number, _reservation: socket }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on the IPv4 loopback address.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
